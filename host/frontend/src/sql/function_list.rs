//! What `host functions` prints.

use millrace_expression::function_usages;

use super::{aggregate_call, over_call};

/// Every function that is built in, a line each, under headings.
pub fn function_list() -> String {
    let of_aggregate = |(names, _, parameters): &(&[&str], &str, &[&str])| {
        let others = if names.len() > 1 { format!("; also {}", names[1..].join(", ")) } else { String::new() };
        format!("{}({}){others}", names[0], parameters.join(", "))
    };
    let mut groups = function_usages();
    groups.push(("Aggregates", aggregate_call::FUNCTIONS.iter().map(of_aggregate).collect()));
    groups.push((
        "Over rows",
        over_call::USAGES.iter().map(|(name, parameters)| format!("{name}({parameters})")).collect(),
    ));
    let section = |(heading, lines): &(&str, Vec<String>)| format!("{heading}\n  {}\n", lines.join("\n  "));
    Vec::from_iter(groups.iter().map(section)).join("\n")
}
