//! Functions of JSON text, and of arrays, structs and maps.

use std::borrow::Cow;
use std::collections::BTreeMap;

use millrace_data::{FieldType, Value};
use plugin_shared::json;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Takes::{Any, Nested, Text};
use super::{Call, Function, Gives, Outcome};

/// The second argument of `json_extract` and its kin has been through [`DOTTED_PATH`].
pub static ALL: &[Function] = &[
    Function::new("json_extract", &[Text, Text], Gives::Json, |call| extract(call, &FieldType::Any)),
    Function::new("json_extract_string", &[Text, Text], Gives::Text, |call| extract(call, &FieldType::Text)),
    Function::new("json_exists", &[Text, Text], Gives::Boolean, |call| {
        call.give(json::at_path(parse(call.text(0))?, call.text(1)).is_some())
    }),
    Function::new("json_get", &[Any, Any], Gives::Json, |call| step(call, &FieldType::Any)),
    Function::new("json_get_string", &[Any, Any], Gives::Text, |call| step(call, &FieldType::Text)),
    Function::new("json_valid", &[Text], Gives::Boolean, |call| call.give(parse::<IgnoredAny>(call.text(0)).is_ok())),
    Function::new("cardinality", &[Nested], Gives::Whole, cardinality),
];

/// A call of its own, so that a written path is read only once.
pub static DOTTED_PATH: Function =
    Function::new("dotted path", &[Text], Gives::Text, |call| call.give(&dotted_path(call.text(0))?));

pub static IS_ARRAY: Function = Function::new("is an array", &[Any], Gives::Boolean, |call| {
    call.give(matches!(call.values[0], Value::Json(json) if json.starts_with('[')))
});

pub static PARSE_JSON: Function = Function::new("parse JSON", &[Text], Gives::Json, |call| match call.text(0).trim() {
    "" => call.give(Value::Null),
    text => json::push(Some(parse(text)?), &FieldType::Any, call.results),
});

/// An array's element, counted from 1, or an object's member. Null if there is none.
pub static MEMBER: Function =
    Function::new("member", &[Nested, Any], Gives::Json, |call| member(call, &FieldType::Any));

/// Like [`MEMBER`], but as text, in which a number has all its digits.
pub static MEMBER_AS_TEXT: Function =
    Function::new("member as text", &[Nested, Any], Gives::Text, |call| member(call, &FieldType::Text));

/// Makes `a.b.0` of `$.a.b[0]`.
fn dotted_path(written: &str) -> Outcome<String> {
    let written = written.strip_prefix("lax ").unwrap_or(written);
    let is_index = |rest: &str| {
        rest.split_once(']').is_some_and(|(index, _)| index.starts_with('"') || index.parse::<u32>().is_ok())
    };
    if written.starts_with('/')
        || written.contains("..")
        || written.contains(".*")
        || !written.split('[').skip(1).all(is_index)
    {
        return Err(format!(
            "the path `{written:.80}` is not supported; it has only names and indexes from 0, as in $.a.b[0]"
        ));
    }
    let path = written.replace('[', ".").replace([']', '"'], "");
    Ok(path.strip_prefix('$').unwrap_or(&path).trim_start_matches('.').into())
}

pub fn check_path(path: &str) -> Outcome {
    dotted_path(path).map(drop)
}

fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Outcome<T> {
    serde_json::from_str(text).map_err(|error| format!("`{text:.80}` is not JSON: {error}"))
}

fn extract(call: &mut Call, ty: &FieldType) -> Outcome {
    json::push(json::at_path(parse(call.text(0))?, call.text(1)), ty, call.results)
}

fn member(call: &mut Call, ty: &FieldType) -> Outcome {
    let found = match (call.values[0], call.values[1].canonical()) {
        (Value::Json(array), Value::Whole(place)) if array.starts_with('[') => {
            let elements: Vec<&RawValue> = parse(array)?;
            let index = if place < 0 { place + elements.len() as i128 } else { place - 1 };
            usize::try_from(index).ok().and_then(|index| elements.get(index).copied())
        }
        (Value::Json(object), key) if object.starts_with('{') => {
            let members: BTreeMap<Cow<str>, &RawValue> = parse(object)?;
            members.get(&key.as_text().map_or_else(|| Cow::Owned(key.to_string()), Cow::Borrowed)).copied()
        }
        _ => None,
    };
    json::push(found, ty, call.results)
}

/// `->` and `->>`. An index counts from 0, or from -1 at the end, and text that starts with `$` is a path.
fn step(call: &mut Call, ty: &FieldType) -> Outcome {
    let Value::Json(nested) = call.values[0] else { return call.give(Value::Null) };
    let found = match call.values[1].canonical() {
        Value::Whole(index) => json::elements(parse(nested)?).and_then(|elements| {
            let index = if index < 0 { index + elements.len() as i128 } else { index };
            elements.get(usize::try_from(index).ok()?).copied()
        }),
        Value::Text(path) if path.starts_with("$.") || path.starts_with("$[") => {
            json::at_path(parse(nested)?, &dotted_path(path)?)
        }
        _ => return member(call, ty),
    };
    json::push(found, ty, call.results)
}

fn cardinality(call: &mut Call) -> Outcome {
    let count = match call.values[0] {
        Value::Json(array) if array.starts_with('[') => parse::<Vec<IgnoredAny>>(array)?.len(),
        Value::Json(object) => parse::<BTreeMap<Cow<str>, IgnoredAny>>(object)?.len(),
        other => return Err(format!("`{:.80}` is not an array or a map", other.to_string())),
    };
    call.give(count as u64)
}
