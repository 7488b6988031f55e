//! The functions as the manual lists them.

use super::{ALIASES, Function, GROUPS, Gives, Takes, all};

/// Those of other dialects too.
pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|function| function.name).chain(ALIASES.iter().flat_map(|(_, others)| others.iter().copied()))
}

/// Each heading, with a line for each of its functions.
pub fn usages() -> impl Iterator<Item = (&'static str, Vec<String>)> {
    GROUPS.iter().map(|&(heading, lists)| (heading, lists.iter().copied().flatten().map(usage).collect()))
}

fn usage(function: &Function) -> String {
    let word = |takes: &Takes| match takes {
        Takes::Any => "any",
        Takes::Number => "number",
        Takes::Text => "text",
        Takes::Time | Takes::TimeOrDate | Takes::Clock | Takes::Calendar => "time",
        Takes::Boolean => "boolean",
        Takes::Nested => "nested",
        Takes::Element => "element",
    };
    let mut parameters = String::new();
    for (index, takes) in function.takes.iter().enumerate() {
        let word = format!("{}{}", if index == 0 { "" } else { ", " }, word(takes));
        parameters += &if index < function.fewest { word } else { format!("[{word}]") };
    }
    if function.most > function.takes.len() {
        parameters += ", …";
    }
    let result = match function.gives {
        Gives::Bound(words) => words.into(),
        Gives::Same => "the same".into(),
        fixed => fixed.field_type(&millrace_data::FieldType::Null).to_string(),
    };
    let others = ALIASES.iter().find(|(own, _)| *own == function.name);
    let others = others.map_or(String::new(), |(_, others)| format!("; also {}", others.join(", ")));
    format!("{}({parameters}) → {result}{others}", function.name)
}
