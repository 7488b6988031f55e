//! Gives values, which are valid JSON, the form that their field calls for.

use millrace_sdk::{Column, Field, FieldType, Result, Value, bulk};
use plugin_shared::json::compacted;
use plugin_shared::plain::{self, Span};
use plugin_shared::scan::{equal, first_marked};
use plugin_shared::{digits, exact_number, not_a_number, typed};

/// Where a field is in a record that does not mention it.
pub const ABSENT: Span = [0, 0];

#[inline(never)]
pub fn unescaped(field: &Field, string: &str) -> Result<String> {
    Ok(serde_json::from_str(string).map_err(|error| format!("field `{}`: {error}", field.name))?)
}

#[inline(always)]
pub fn read(field: &Field, raw: &str, has_escapes: bool, give: impl FnOnce(Value)) -> Result<()> {
    let string = |text| if field.ty == FieldType::Any { Ok(Value::Text(text)) } else { typed(field, text) };
    let (text, json);
    give(match (raw.as_bytes()[0], &field.ty) {
        (b'"', _) if has_escapes && raw.contains('\\') => {
            text = unescaped(field, raw)?;
            string(&text)?
        }
        (b'"', _) => string(&raw[1..raw.len() - 1])?,
        (b'n', _) => Value::Null,
        (b't' | b'f', FieldType::Number) => u8::from(raw == "true").into(),
        (b't' | b'f', FieldType::Any) => Value::Boolean(raw == "true"),
        (_, FieldType::Number | FieldType::Any) if let Some(whole) = digits(raw) => whole.into(),
        (b'[' | b'{', FieldType::Any) => {
            json = compacted(raw);
            Value::Json(&json)
        }
        (_, FieldType::Number) | (b'-' | b'0'..=b'9', FieldType::Any) => {
            exact_number(raw).ok_or_else(|| not_a_number(&field.name, raw))?
        }
        _ => Value::Text(raw),
    });
    Ok(())
}

/// Takes where the field's value is in each record of a batch. `None` if one is bad, or if all are absent.
#[inline(never)]
pub fn column(field: &Field, text: &[u8], spans: &[Span], has_escapes: bool) -> Option<Column> {
    spans.iter().find(|&&span| span != ABSENT)?;
    let push = |raw: &[u8], column: &mut Column| {
        let raw = if raw.is_empty() { "null" } else { str::from_utf8(raw).ok()? };
        read(field, raw, has_escapes, |value| column.push(value)).ok()
    };
    let first = spans.iter().map(|&span| plain::cell(text, span)).find(|raw| !matches!(raw, [] | [b'n', ..]));
    let is_string = matches!(first, Some([b'"', ..]));
    if field.ty == FieldType::Number || field.ty == FieldType::Any && !is_string {
        return plain::wholes(text, spans).or_else(|| plain::numbers(text, spans, push));
    }
    plain_strings(text, spans, has_escapes).or_else(|| {
        let mut column = Column::with_capacity(spans.len());
        spans.iter().try_for_each(|&span| push(plain::cell(text, span), &mut column))?;
        Some(column)
    })
}

/// `None` unless each value is null, or a string with no escape.
#[inline(never)]
fn plain_strings(text: &[u8], spans: &[Span], has_escapes: bool) -> Option<Column> {
    let mut are_plain = true;
    let insides = bulk::map(
        spans,
        #[inline(always)]
        |&[start, end]| match plain::cell(text, [start, end]) {
            [b'"', ..] => {
                let rest = &text[..end as usize];
                are_plain &=
                    !has_escapes || first_marked(rest, start as usize, |block| equal(block, b'\\')) == rest.len();
                [start + 1, end - 1]
            }
            other => {
                are_plain &= matches!(other, [] | [b'n', ..]);
                ABSENT
            }
        },
    );
    are_plain.then(|| plain::texts_and_nulls(text, &insides, |[start, _]| start == 0))?
}
