//! Compares rows by value.

use std::collections::{BTreeMap, HashMap};

use millrace_data::{Column, Decimal, FieldType, Table, Value};
use serde_json::value::RawValue;

use super::capture::Captured;

const MOST_SHOWN: usize = 20;

/// One spelling for each value, and another for any other.
fn spell(value: Value) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Value::Json(json) => with_sorted_members(json),
        other => other.canonical().to_string(),
    }
}

/// Some types are read as text, so that nothing of what is expected is rounded away.
fn spell_expected(value: Value, ty: &FieldType) -> String {
    match (value, ty) {
        (Value::Text(text), FieldType::Decimal { .. }) if let Some(exact) = Decimal::parse(text) => {
            spell(Value::Decimal(exact))
        }
        (Value::Text(text), FieldType::Date) => text.into(),
        (Value::Text(hexadecimal), FieldType::Bytes) => hexadecimal.to_lowercase(),
        _ => spell(value),
    }
}

/// Numbers keep all their digits.
fn with_sorted_members(json: &str) -> String {
    if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        let members = members.iter().map(|(name, member)| format!("{name:?}:{}", with_sorted_members(member.get())));
        format!("{{{}}}", Vec::from_iter(members).join(","))
    } else if let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(json) {
        format!("[{}]", Vec::from_iter(elements.iter().map(|element| with_sorted_members(element.get()))).join(","))
    } else {
        json.strip_suffix(".0").unwrap_or(json).into()
    }
}

fn spell_row<'a>(values: impl Iterator<Item = Value<'a>>) -> String {
    Vec::from_iter(values.map(spell)).join(", ")
}

/// The rows of some changes that have not been taken back.
pub fn standing(changes: &Table, weights: &Column) -> Vec<u32> {
    let mut copies: HashMap<String, Vec<u32>> = HashMap::new();
    for (row, weight) in changes.rows().zip(weights.iter()) {
        let own = copies.entry(spell_row(row.exact_values())).or_default();
        let weight = weight.as_f64().unwrap_or(1.0) as isize;
        own.resize(own.len().saturating_add_signed(weight), row.index() as u32);
    }
    let mut rows = Vec::from_iter(copies.into_values().flatten());
    rows.sort_unstable();
    rows
}

/// The rows of `one` that are left when each of `other` has taken away one that is the same.
fn beyond<'a>(one: &'a [String], other: &[String]) -> Vec<&'a String> {
    let mut unmatched: HashMap<&String, isize> = HashMap::new();
    other.iter().for_each(|row| *unmatched.entry(row).or_default() += 1);
    let is_left = |row: &&String| {
        let Some(count) = unmatched.get_mut(*row) else { return true };
        *count -= 1;
        *count < 0
    };
    one.iter().filter(is_left).collect()
}

fn marked(mark: char, rows: &[&String]) -> Vec<String> {
    let more = (rows.len() > MOST_SHOWN).then(|| format!("{mark} and {} more", rows.len() - MOST_SHOWN));
    rows.iter().take(MOST_SHOWN).map(|row| format!("{mark} {row}")).chain(more).collect()
}

/// The lines that show how they differ. There are none if they agree.
pub fn differences(actual: &Captured, expected: &Captured) -> Vec<String> {
    let names = |rows: &Captured| Vec::from_iter(rows.fields.iter().map(|field| field.name.clone()));
    let (own_names, expected_names) = (names(actual), names(expected));
    let place = |name: &String| {
        let exact = expected_names.iter().position(|other| other == name);
        exact.or_else(|| expected_names.iter().position(|other| other.eq_ignore_ascii_case(name)))
    };
    let places: Option<Vec<usize>> = own_names.iter().map(place).collect();
    let Some(places) = places.filter(|places| places.len() == expected_names.len()) else {
        return vec![
            format!("- the columns {}", expected_names.join(", ")),
            format!("+ the columns {}", own_names.join(", ")),
        ];
    };
    let given = Vec::from_iter(actual.rows().map(|row| spell_row(row.into_iter())));
    let columns = Vec::from_iter(places.into_iter().zip(&actual.fields));
    let wanted = Vec::from_iter(expected.rows().map(|row| {
        Vec::from_iter(columns.iter().map(|&(place, field)| spell_expected(row[place], &field.ty))).join(", ")
    }));
    let mut lines = [marked('-', &beyond(&wanted, &given)), marked('+', &beyond(&given, &wanted))].concat();
    if lines.is_empty()
        && actual.is_ordered
        && let Some(row) = (0..given.len()).find(|&row| given[row] != wanted[row])
    {
        lines = vec![
            format!("- {}", wanted[row]),
            format!("+ {}", given[row]),
            format!("  as row {}: the query orders its rows, and they are in another order", row + 1),
        ];
    }
    if !lines.is_empty() {
        lines.insert(0, format!("  {}", own_names.join(", ")));
    }
    lines
}
