//! Builds structs, maps and JSON, and takes maps apart.

use millrace_data::{OwnedValue, Value};
use plugin_shared::datum::json::{members, write_text, write_value};
use serde_json::value::RawValue;

use super::Takes::{Any, Nested, Number, Text};
use super::arrays::{decode, elements, give_array, give_elements, write_list};
use super::{Call, Function, Gives, Outcome};

const A_STRUCT: Gives = Gives::Bound("a struct");
const A_MAP: Gives = Gives::Bound("a map");

/// Where the binder works out the type, it also puts the call together from [`OBJECT`] and its kin.
pub static ALL: &[Function] = &[
    Function::new("named_struct", &[Text, Any], A_STRUCT, object).of_list().seeing_null(),
    Function::new("row", &[Any], A_STRUCT, object).of_list().seeing_null(),
    Function::new("struct_extract_at", &[Nested, Number], Gives::Bound("a member"), object),
    Function::new("map_of", &[Text, Any], A_MAP, object).of_list().seeing_null(),
    Function::new("map_from_arrays", &[Nested, Nested], A_MAP, map_from_arrays),
    Function::new("str_to_map", &[Text, Text, Text], A_MAP, map_from_text).last_optional().last_optional(),
    Function::new("map_keys", &[Nested], Gives::Texts, |call| {
        give_array(call, entries(call.values[0])?.iter().map(|(key, _)| Value::Text(key)))
    }),
    Function::new("map_values", &[Nested], Gives::Bound("an array"), |call| {
        give_elements(call, entries(call.values[0])?.into_iter().map(|(_, value)| value))
    }),
    Function::new("json_object", &[Any], Gives::Json, object).last_optional().of_list().seeing_null(),
    Function::new("json_array", &[Any], Gives::Json, |call| {
        give_array(call, call.values.iter().copied().filter(|value| !value.is_null()))
    })
    .last_optional()
    .of_list()
    .seeing_null(),
    Function::new("json_build_array", &[Any], Gives::Json, |call| give_array(call, call.values.iter().copied()))
        .last_optional()
        .of_list()
        .seeing_null(),
    Function::new("to_json", &[Any], Gives::Json, |call| call.give(call.values[0])),
    Function::new("json_string", &[Any], Gives::Text, |call| {
        let value = call.values[0];
        call.give_text(|json| {
            write_value(value, json);
            Ok(())
        })
    }),
];

/// Takes names and values in turn.
pub static OBJECT: Function = Function::new("object", &[Any], Gives::Json, object).seeing_null();

fn entries(map: Value<'_>) -> Outcome<Vec<(String, &RawValue)>> {
    let found = if let Value::Json(json) = map { members(json) } else { None };
    found.ok_or_else(|| format!("`{:.80}` is not a map", map.to_string()))
}

/// Of several values with one name, the last counts.
fn give_object<'v>(call: &mut Call, pairs: impl DoubleEndedIterator<Item = (Value<'v>, Value<'v>)>) -> Outcome {
    let mut seen = hashbrown::HashSet::new();
    let mut kept = Vec::new();
    for (key, value) in pairs.rev() {
        if key.is_null() {
            return Err("a key cannot be null".into());
        }
        let name = millrace_data::spell(key, call.zone());
        if seen.insert(name.clone()) {
            kept.push((name, value));
        }
    }
    call.give_json(|json| {
        write_list(json, ['{', '}'], kept.into_iter().rev(), |(name, value), json| {
            write_text(&name, json);
            json.push(':');
            write_value(value, json);
            Ok(())
        })
    })
}

fn object(call: &mut Call) -> Outcome {
    let (pairs, []) = call.values.as_chunks() else { return Err("each key needs a value".into()) };
    give_object(call, pairs.iter().map(|&[key, value]| (key, value)))
}

fn map_from_arrays(call: &mut Call) -> Outcome {
    let keys: Vec<OwnedValue> = elements(call.values[0])?.iter().map(|key| decode(key.get())).collect();
    let values = elements(call.values[1])?;
    if keys.len() != values.len() {
        return Err(format!("a map cannot have {} keys and {} values", keys.len(), values.len()));
    }
    give_object(call, keys.iter().zip(values).map(|(key, value)| (key.get(), Value::Json(value.get()))))
}

/// Takes text such as `a=1,b=2`, and then any other marks than those.
fn map_from_text(call: &mut Call) -> Outcome {
    let between = call.text_or(2, "=");
    let pairs = Vec::from_iter(call.text(0).split(call.text_or(1, ",")));
    let entries = pairs.into_iter().map(|pair| match pair.split_once(between) {
        Some((key, value)) => (key.into(), value.into()),
        None => (pair.into(), Value::Null),
    });
    give_object(call, entries)
}
