//! The server's types, and its text for their values.

use millrace_connector::nested::push_part;
use millrace_data::changes::{UNCHANGED_JSON, UNCHANGED_TEXT};
use millrace_data::{Caster, Column, Decimal, FieldType, Value};
use plugin_shared::datum::json::{write_text, write_value};
use plugin_shared::{digits, exact_number};
use serde_json::value::RawValue;

use super::log::Cell;

/// What a column is read as, by the name and the modifier of its type, or of its elements' type. Any other is text.
pub fn field_type(name: &str, modifier: i32, is_array: bool) -> FieldType {
    let ty = match name {
        "bool" => FieldType::Boolean,
        "int2" | "int4" | "int8" | "oid" => FieldType::Whole,
        "float4" | "float8" => FieldType::Float,
        // A modifier has the precision above the scale, after a header of four.
        "numeric" => match ((modifier - 4) >> 16, (modifier - 4) & 0x7ff) {
            (precision @ 1..=38, scale) if scale <= precision => {
                FieldType::Decimal { precision: precision as u8, scale: scale as u8 }
            }
            // No number would hold all its digits.
            (39.., _) => FieldType::Text,
            _ => FieldType::Number,
        },
        "bytea" => FieldType::Bytes,
        "date" => FieldType::Date,
        "time" => FieldType::TimeOfDay,
        "timestamp" | "timestamptz" => FieldType::Time,
        "json" | "jsonb" => FieldType::Any,
        _ => FieldType::Text,
    };
    if is_array { FieldType::Array(ty.into()) } else { ty }
}

/// A value that does not fit, such as an infinite date, is left as text, and makes its row bad.
pub fn push(cell: Cell, ty: &FieldType, caster: &mut Caster, column: &mut Column) {
    match (cell, ty) {
        (Cell::Null, _) => column.push(Value::Null),
        (Cell::Unchanged, FieldType::Bytes) => column.push(Value::Bytes(UNCHANGED_TEXT.as_bytes())),
        (Cell::Unchanged, FieldType::Any | FieldType::Array(_)) => column.push(Value::Json(UNCHANGED_JSON)),
        (Cell::Unchanged, _) => column.push(Value::Text(UNCHANGED_TEXT)),
        (Cell::Text(bytes), _) => match str::from_utf8(bytes) {
            Ok(text) => push_text(text, ty, caster, column).unwrap_or_else(|| column.push(Value::Text(text))),
            Err(_) => column.push(Value::Bytes(bytes)),
        },
    }
}

fn push_text(text: &str, ty: &FieldType, caster: &mut Caster, column: &mut Column) -> Option<()> {
    match ty {
        FieldType::Text => column.push(Value::Text(text)),
        FieldType::Boolean => column.push((text == "t").into()),
        FieldType::Whole => column.push(digits(text).or_else(|| text.parse().ok())?.into()),
        FieldType::Float => column.push(Value::Float(text.parse().ok()?)),
        FieldType::Number
            if text.contains('.')
                && let Some(decimal) = Decimal::parse(text) =>
        {
            column.push(decimal.into())
        }
        FieldType::Number => {
            let is_whole = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
            column.push(exact_number(text).or_else(|| text.parse().ok().filter(|_| !is_whole).map(Value::Float))?)
        }
        FieldType::Bytes => column.push(Value::Bytes(&hex::decode(text.strip_prefix("\\x")?).ok()?)),
        FieldType::Any => push_part(Some(serde_json::from_str::<&RawValue>(text).ok()?), ty, caster, column),
        FieldType::Array(element) => column.push(Value::Json(&array_as_json(text, element, caster)?)),
        FieldType::Date | FieldType::Time if text.ends_with(" BC") => return None,
        _ => caster.push(Value::Text(text), ty, column).ok()?,
    }
    Some(())
}

/// Reads an array such as `{1,NULL}` or `{"a b",c}`, which may start with its bounds, as in `[0:1]=`.
fn array_as_json(text: &str, element: &FieldType, caster: &mut Caster) -> Option<String> {
    let (mut json, mut letters) = (String::new(), text[text.find('{')?..].chars().peekable());
    while let Some(letter) = letters.next() {
        let mut written = String::new();
        match letter {
            '{' => json.push('['),
            '}' => json.push(']'),
            ',' => json.push(','),
            '"' => {
                while let Some(letter) = letters.next().filter(|&letter| letter != '"') {
                    written.push(if letter == '\\' { letters.next()? } else { letter });
                }
                write_element(&written, element, caster, &mut json)?;
            }
            first => {
                written.push(first);
                written.extend(std::iter::from_fn(|| letters.next_if(|letter| !matches!(letter, ',' | '}'))));
                match written.as_str() {
                    "NULL" => json.push_str("null"),
                    _ => write_element(&written, element, caster, &mut json)?,
                }
            }
        }
    }
    Some(json)
}

fn write_element(text: &str, ty: &FieldType, caster: &mut Caster, json: &mut String) -> Option<()> {
    if *ty == FieldType::Text {
        write_text(text, json);
        return Some(());
    }
    let mut value = Column::default();
    push_text(text, ty, caster, &mut value)?;
    write_value(value.get(0), json);
    Some(())
}
