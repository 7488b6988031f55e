//! Arrays, structs and maps, which columns hold as JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plugin_shared::datum::json::{elements, members};
use serde_json::value::RawValue;

use crate::{Field, FieldType};

/// An array or an object without the spaces between its parts, so that equal values are equal text.
/// `None` if the text is no such JSON.
pub fn compact(text: &str) -> Option<Cow<'_, str>> {
    let json = serde_json::from_str::<&RawValue>(text).ok()?.get();
    json.starts_with(['[', '{']).then(|| plugin_shared::json::compacted(json))
}

/// Whether some JSON has the shape of a type. What JSON has no form of its own for, such as a date, is a string.
pub fn has_shape(json: &str, ty: &FieldType) -> bool {
    let members = || serde_json::from_str::<BTreeMap<Cow<str>, &RawValue>>(json);
    match ty {
        _ if json == "null" => true,
        FieldType::Any => true,
        FieldType::Null => false,
        FieldType::Boolean => json == "true" || json == "false",
        FieldType::Whole => json.parse::<i128>().is_ok(),
        FieldType::Float | FieldType::Number | FieldType::Decimal { .. } | FieldType::Interval => {
            json.parse::<f64>().is_ok()
        }
        FieldType::Text | FieldType::Bytes | FieldType::Date | FieldType::TimeOfDay | FieldType::Time => {
            json.starts_with('"')
        }
        FieldType::Array(element) => serde_json::from_str::<Vec<&RawValue>>(json)
            .is_ok_and(|elements| elements.iter().all(|one| has_shape(one.get(), element))),
        FieldType::Map(value) => members().is_ok_and(|members| members.values().all(|one| has_shape(one.get(), value))),
        FieldType::Struct(fields) => members().is_ok_and(|members| {
            members.iter().all(|(name, member)| {
                fields.iter().any(|field| field.name == *name && has_shape(member.get(), &field.ty))
            })
        }),
    }
}

/// A value that [has the shape](has_shape) of a type, with all the members of each struct, in the type's order.
pub fn with_members_in_order<'a>(json: &'a str, ty: &FieldType) -> Cow<'a, str> {
    let part = |value: &RawValue, ty: &FieldType| with_members_in_order(value.get(), ty).into_owned();
    let member = |name: &str, value: String| format!("{}:{value}", serde_json::Value::from(name));
    let object = |members: Vec<String>| format!("{{{}}}", members.join(",")).into();
    match ty {
        _ if !has_struct(ty) => json.into(),
        FieldType::Array(element) if let Some(elements) = elements(json) => {
            format!("[{}]", Vec::from_iter(elements.iter().map(|one| part(one, element))).join(",")).into()
        }
        FieldType::Map(value) if let Some(members) = members(json) => {
            object(members.iter().map(|(name, one)| member(name, part(one, value))).collect())
        }
        FieldType::Struct(fields) if let Some(members) = members(json) => {
            let members = BTreeMap::from_iter(members);
            let value = |field: &Field| members.get(&field.name).map_or("null".into(), |one| part(one, &field.ty));
            object(fields.iter().map(|field| member(&field.name, value(field))).collect())
        }
        _ => json.into(),
    }
}

fn has_struct(ty: &FieldType) -> bool {
    match ty {
        FieldType::Array(inner) | FieldType::Map(inner) => has_struct(inner),
        other => matches!(other, FieldType::Struct(_)),
    }
}

/// The type of what lies at a path such as `a.b.0` in values of a type.
pub fn type_at(ty: &FieldType, path: &str) -> FieldType {
    if path.is_empty() {
        return ty.clone();
    }
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match ty {
        FieldType::Array(inner) | FieldType::Map(inner) => type_at(inner, rest),
        FieldType::Struct(fields) => {
            fields.iter().find(|field| field.name == first).map_or(FieldType::Any, |field| type_at(&field.ty, rest))
        }
        _ => FieldType::Any,
    }
}
