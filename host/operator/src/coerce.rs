//! Reads a column as an aggregate or a plugin needs it.

use std::borrow::Cow;

use millrace_data::{Caster, Column, FieldType, Kind, Problem, Value};

fn is_number(kind: Kind) -> bool {
    matches!(kind, Kind::Null | Kind::Whole | Kind::Float | Kind::Wide | Kind::Decimal)
}

fn convert<'a>(
    column: &'a Column,
    field: &str,
    problems: &mut Vec<Problem>,
    mut convert: impl FnMut(Value<'a>) -> Result<Value<'a>, &'static str>,
) -> Cow<'a, Column> {
    let mut fail = |index, value: Value, cause| {
        problems.push(Problem { index, message: format!("field `{field}`: `{:.80}` {cause}", value.to_string()) })
    };
    Cow::Owned(
        (0..)
            .zip(column.iter())
            .map(|(row, value)| convert(value).map_err(|cause| fail(row, value, cause)).unwrap_or_default())
            .collect(),
    )
}

fn not_a_number(text: &str) -> &'static str {
    if text.contains(|letter: char| letter.is_ascii_digit()) {
        "is not a number; to drop a unit or a sign, use an expression such as replace(price, '$', '')"
    } else {
        "is not a number; if it stands for a missing value, name it with --set csv.null=TEXT"
    }
}

fn read_number(text: &str) -> Option<Value<'static>> {
    if text.trim().is_empty() {
        Some(Value::Null)
    } else {
        Value::parse_number(text.trim()).or_else(|| plugin_shared::truth_as_number(text.trim()))
    }
}

/// Text is read as a number. If `strict`, true is 1 and nothing else passes.
pub fn numbers<'a>(column: &'a Column, field: &str, strict: bool, problems: &mut Vec<Problem>) -> Cow<'a, Column> {
    if !column.has(|kind| kind == Kind::Text || strict && !is_number(kind)) {
        return Cow::Borrowed(column);
    }
    convert(column, field, problems, |value| match value {
        Value::Text(text) => read_number(text).ok_or_else(|| not_a_number(text)),
        Value::Boolean(truth) if strict => Ok(u8::from(truth).into()),
        _ if !strict || is_number(value.kind()) => Ok(value),
        _ => Err("is not a number"),
    })
}

/// To an aggregate, NaN is a missing value.
pub fn without_nan(column: Cow<Column>) -> Cow<Column> {
    let is_nan = |value| matches!(value, Value::Float(float) if float.is_nan());
    let has_nan = match column.as_words().filter(|words| words.kind == Kind::Float) {
        // A fold without an early exit is vectorised.
        Some(floats) => floats.words.iter().fold(false, |any, &bits| any | f64::from_bits(bits as u64).is_nan()),
        None => column.has(|kind| kind == Kind::Float) && column.iter().any(is_nan),
    };
    if !has_nan {
        return column;
    }
    Cow::Owned(column.iter().map(|value| if is_nan(value) { Value::Null } else { value }).collect())
}

pub fn cast<'a>(
    column: &'a Column,
    field: &str,
    ty: &FieldType,
    caster: &mut Caster,
    problems: &mut Vec<Problem>,
) -> Cow<'a, Column> {
    caster.column(column, ty, |row, cause| {
        problems.push(Problem { index: row as u32, message: format!("field `{field}`: {cause}") })
    })
}

/// Puts one value in the place of another.
pub fn replaced<'a>(column: &'a Column, old: Value, new: Value<'static>) -> Cow<'a, Column> {
    let has_old = match column.texts() {
        Some(texts) => old.as_text().is_some_and(|old| texts.iter().any(|text| text == old.as_bytes())),
        None => column.has(|kind| kind == old.kind()) && column.iter().any(|value| value == old),
    };
    if !has_old {
        return Cow::Borrowed(column);
    }
    Cow::Owned(column.iter().map(|value| if value == old { new } else { value }).collect())
}

/// For `min` and `max` of JSON, which compare numbers, or else text. The first value says which, in
/// `is_numeric`, so that a stray word among numbers cannot pass for the highest.
pub fn comparables<'a>(
    column: &'a Column,
    field: &str,
    is_numeric: &mut Option<bool>,
    problems: &mut Vec<Problem>,
) -> Cow<'a, Column> {
    if !column.has(|kind| kind == Kind::Text) && *is_numeric != Some(false) {
        *is_numeric = is_numeric.or(column.has(|kind| kind != Kind::Null).then_some(true));
        return Cow::Borrowed(column);
    }
    convert(column, field, problems, |value| match value.as_text().and_then(read_number).unwrap_or(value) {
        Value::Null => Ok(Value::Null),
        read => match (*is_numeric.get_or_insert(read.as_text().is_none()), read) {
            (true, Value::Text(_)) => Err("is not a number, as earlier values are"),
            (false, Value::Text(_)) | (true, _) => Ok(read),
            (false, _) => Err("is a number, but earlier values are text"),
        },
    })
}

pub fn mixed_kinds(field: &str) -> String {
    format!(
        "field `{field}` holds both numbers and text, which min and max cannot compare. Make a marker for missing \
         values null, as with --set csv.null=TEXT, or make all text bad with CAST({field} AS DOUBLE)"
    )
}

/// Text that has figures, which sort otherwise than their letters do, unless they are a date from its year down or a time of day.
pub fn figures(column: &Column) -> Option<&str> {
    let is_date = |text: &str| {
        matches!(text.as_bytes(), [b'0'..=b'9', _, _, b'0'..=b'9', b'-' | b'/', ..] | [_, b'0'..=b'9', b':', ..])
    };
    let has_figures = |text: &&str| text.contains(|letter: char| letter.is_ascii_digit()) && !is_date(text);
    column.iter().filter_map(Value::as_text).find(has_figures)
}
