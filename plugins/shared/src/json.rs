//! Finds values in JSON text, and keeps their digits as written.

use std::borrow::Cow;
use std::collections::BTreeMap;

use millrace_sdk::{Column, FieldType, Value, nested_order};
use serde_json::value::RawValue;

use crate::scan::{below, equal, first_marked};

/// As deep as the `json` extractor reads.
const MOST_STEPS: usize = 128;

/// The value at a path such as `a.b.0`. As in the `json` extractor, a dot may also be part of a name.
pub fn at_path<'a>(json: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    descend(json, path, MOST_STEPS)
}

fn descend<'a>(json: &'a RawValue, path: &str, steps_left: usize) -> Option<&'a RawValue> {
    if path.is_empty() {
        return Some(json);
    }
    let steps_left = steps_left.checked_sub(1)?;
    if let Some(elements) = elements(json) {
        let (index, rest) = path.split_once('.').unwrap_or((path, ""));
        return descend(elements.get(index.parse::<usize>().ok()?)?, rest, steps_left);
    }
    let members: BTreeMap<Cow<str>, &RawValue> = serde_json::from_str(json.get()).ok()?;
    let mut cuts = path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..])).chain([(path, "")]);
    cuts.find_map(|(name, rest)| descend(members.get(name)?, rest, steps_left))
}

/// `None` unless it is an array.
pub fn elements(json: &RawValue) -> Option<Vec<&RawValue>> {
    json.get().starts_with('[').then(|| serde_json::from_str(json.get()).ok())?
}

/// Valid JSON without the spaces between its parts, and with no escapes but those that it needs.
pub fn compacted(json: &str) -> Cow<'_, str> {
    if first_marked(json.as_bytes(), 0, |block| below(block, b'!') | equal(block, b'\\')) == json.len() {
        return json.into();
    }
    let dense = without_spaces(json);
    if !dense.contains('\\') {
        return dense.into();
    }
    String::from_iter(nested_order::tokens(&dense).map(with_fewest_escapes)).into()
}

/// Half a surrogate pair stays as it is.
fn with_fewest_escapes(token: &str) -> Cow<'_, str> {
    if token.contains('\\')
        && let Ok(text) = serde_json::from_str::<String>(token)
    {
        return serde_json::Value::from(text).to_string().into();
    }
    token.into()
}

fn without_spaces(json: &str) -> String {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let is_kept = |&letter: &char| {
        if letter == '"' && !is_escaped {
            is_in_string = !is_in_string;
        }
        is_escaped = letter == '\\' && !is_escaped;
        is_in_string || letter > ' '
    };
    json.chars().filter(is_kept).collect()
}

/// Takes a valid string, with its quotes.
fn unquoted(string: &str) -> serde_json::Result<Cow<'_, str>> {
    if first_marked(string.as_bytes(), 0, |block| equal(block, b'\\')) == string.len() {
        return Ok(string[1..string.len() - 1].into());
    }
    serde_json::from_str::<String>(string).map(Into::into)
}

/// Appends a value as the `json` extractor would give it for a field of this type, unless it is bad.
pub fn push(json: Option<&RawValue>, ty: &FieldType, column: &mut Column) -> Result<(), String> {
    let raw = json.map_or("null", RawValue::get);
    let unquoted = raw.starts_with('"').then(|| unquoted(raw)).transpose();
    let unquoted = unquoted.map_err(|error| error.to_string())?;
    let number = |text: &str| Value::parse_number(text.trim()).ok_or_else(|| format!("`{text:.80}` is not a number"));
    if *ty == FieldType::Any && raw.starts_with(['[', '{']) {
        column.push(Value::Json(&compacted(raw)));
        return Ok(());
    }
    column.push(match (unquoted.as_deref(), raw, ty) {
        (None, "null", _) | (Some(""), _, FieldType::Number) => Value::Null,
        (None, "true" | "false", FieldType::Any) => Value::Boolean(raw == "true"),
        (None, "true" | "false", FieldType::Number) => u8::from(raw == "true").into(),
        (text, _, FieldType::Number) => number(text.unwrap_or(raw))?,
        (None, _, FieldType::Any) => crate::exact_number(raw).unwrap_or(Value::Text(raw)),
        (text, ..) => Value::Text(text.unwrap_or(raw)),
    });
    Ok(())
}
