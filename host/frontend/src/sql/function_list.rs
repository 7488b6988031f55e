//! What `host functions` prints, and what the shell completes.

use millrace_expression::function_usages;

use super::{aggregate_call, over_call};

const CLAUSES: &str = "ALL AND AS ASC ASOF BETWEEN BIGINT BOOLEAN BY CASE CAST CREATE CUMULATE DATE DECIMAL DESC DESCRIBE \
    DISTINCT DOUBLE ELSE END EXCEPT EXISTS FILTER FROM FULL GROUP HAVING HOP IN INSERT INTERSECT INTERVAL INTO IS JOIN \
    LEFT LIKE LIMIT NOT NULL ON OR ORDER OVER PARTITION QUALIFY RIGHT SELECT SESSION SET TABLE TEXT THEN TIMESTAMP TUMBLE \
    UNION UNNEST USING VALUES VIEW WHEN WHERE WITH window_end window_start";

/// The keywords and the names of functions that a shell may complete.
pub fn words() -> Vec<String> {
    let aggregates = aggregate_call::FUNCTIONS.iter().flat_map(|(names, ..)| names.iter().copied());
    let over_rows = over_call::USAGES.iter().map(|(name, _)| *name);
    CLAUSES
        .split(' ')
        .chain(aggregates)
        .chain(over_rows)
        .chain(millrace_expression::function_names())
        .map(Into::into)
        .collect()
}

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
