//! Values as the text that the server reads for a column's type.

use std::error::Error;
use std::fmt::Write;

use bytes::{BufMut, BytesMut};
use jiff::SignedDuration;
use jiff::civil::date;
use millrace_connector::nested::push_part;
use millrace_connector::postgres::TableSpec;
use millrace_data::time::{TimeZone, offset_at};
use millrace_data::{Caster, Column, FieldType, PreciseTime, Table, TimeOfDay, Value};
use plugin_shared::datum::json::{elements, write_value};
use plugin_shared::logical::Unit;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::table::{self, Layout};

/// One column's values, end to end.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Texts {
    data: String,
    /// Where each starts and ends, unless it is null.
    spans: Vec<Option<(u32, u32)>>,
}

impl Texts {
    /// For each field.
    pub fn of_table(table: &Table, layout: &Layout, spec: &TableSpec) -> Vec<Self> {
        let mut caster = Caster::new(spec.zone.clone());
        let fields = table.columns.iter().zip(&spec.fields).zip(&layout.columns);
        fields.map(|((values, field), column)| Self::of_column(values, &field.ty, column, &mut caster)).collect()
    }

    /// `ty` is the type of the field that the values are of.
    fn of_column(values: &Column, ty: &FieldType, column: &table::Column, caster: &mut Caster) -> Self {
        let mut texts = Self::default();
        let mut previous = Value::Null;
        for value in values.iter() {
            let span = match (value, texts.spans.last()) {
                (Value::Null, _) => None,
                // The rows of a window repeat its bounds.
                (Value::Time(_), Some(&span)) if value == previous => span,
                _ => {
                    let start = texts.data.len() as u32;
                    write_any(value, ty, column, caster, &mut texts.data);
                    Some((start, texts.data.len() as u32))
                }
            };
            texts.spans.push(span);
            previous = value;
        }
        texts
    }

    pub fn get(&self, row: u32) -> Option<&str> {
        self.spans[row as usize].map(|(start, end)| &self.data[start as usize..end as usize])
    }

    pub fn of_rows<'a>(&'a self, rows: &'a [u32]) -> TextArray<'a> {
        TextArray { texts: self, rows }
    }
}

/// Some of a column's values as a parameter of the type `text[]`.
#[derive(Debug)]
pub struct TextArray<'a> {
    texts: &'a Texts,
    rows: &'a [u32],
}

impl ToSql for TextArray<'_> {
    /// An array's binary form: its dimensions, whether it has nulls, its elements' type, its length, its first index, and then
    /// each element after its length.
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        [1, 1, Type::TEXT.oid(), self.rows.len() as u32, 1].into_iter().for_each(|word| out.put_u32(word));
        for text in self.rows.iter().map(|&row| self.texts.get(row)) {
            out.put_i32(text.map_or(Ok(-1), |text| text.len().try_into())?);
            out.put_slice(text.unwrap_or_default().as_bytes());
        }
        Ok(IsNull::No)
    }

    fn accepts(ty: &Type) -> bool {
        *ty == Type::TEXT_ARRAY
    }

    to_sql_checked!();
}

fn write_any(value: Value, ty: &FieldType, column: &table::Column, caster: &mut Caster, text: &mut String) {
    match value {
        // A field of text may hold JSON for the server to read.
        _ if column.is_json() && *ty != FieldType::Text => write_value(value, text),
        Value::Json(json) if column.is_array() => write_array(json, ty, column, caster, text),
        _ if column.is_interval() && *ty == FieldType::Interval => _ = write!(text, "{value} milliseconds"),
        _ => write_single(value, column, caster.parser.zone(), text),
    }
}

/// Times lose their nanoseconds here. The server would round them, and could so make one key of two.
fn write_single(value: Value, column: &table::Column, zone: &TimeZone, text: &mut String) {
    _ = match value {
        Value::Text(own) => text.write_str(own),
        _ if let Some(time) = value.as_time() => write_time(time, column, zone, text),
        Value::TimeOfDay(time) => write!(text, "{}", TimeOfDay(time.0 - time.0 % 1000)),
        Value::Bytes(_) => write!(text, "\\x{value}"),
        // These suit a column of whole numbers too.
        Value::Float(float) if float.abs() < 1e15 && float.fract() == 0.0 => write!(text, "{float}"),
        Value::Decimal(decimal) if column.is_whole() => write!(text, "{}", Value::Decimal(decimal.trimmed())),
        _ => write!(text, "{value}"),
    };
}

/// A column with no zone takes the clock's time, and ignores the offset.
fn write_time(time: PreciseTime, column: &table::Column, zone: &TimeZone, text: &mut String) -> std::fmt::Result {
    let offset = if column.is_civil() || column.is_text() { offset_at(zone, time.time) } else { 0 };
    let micros = Unit::Micros.ticks(PreciseTime { time: time.time.plus(offset), ..time }).unwrap_or_default();
    let clock = date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(SignedDuration::from_micros(micros));
    // The server has no year 0, which the clocks in the west show as year 1 begins.
    let (clock, era) = match clock.with().year(1).build() {
        Ok(in_year_1) if clock.year() == 0 => (in_year_1, " BC"),
        _ => (clock, ""),
    };
    let seconds = offset.abs() / 1000;
    write!(text, "{clock}{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, seconds / 3600, seconds / 60 % 60)?;
    if seconds % 60 != 0 {
        write!(text, ":{:02}", seconds % 60)?;
    }
    text.write_str(era)
}

/// As in `{"1",NULL}`. JSON that is no array is left for the server to refuse.
fn write_array(json: &str, ty: &FieldType, column: &table::Column, caster: &mut Caster, text: &mut String) {
    let Some(found) = elements(json) else { return text.push_str(&format!("JSON {json}")) };
    let element_type = if let FieldType::Array(element) = ty { element } else { &FieldType::Any };
    let mut values = Column::default();
    found.into_iter().for_each(|element| push_part(Some(element), element_type, caster, &mut values));
    text.push('{');
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        match value {
            Value::Null => text.push_str("NULL"),
            Value::Json(inner) if matches!(element_type, FieldType::Array(_)) => {
                write_array(inner, element_type, column, caster, text)
            }
            _ => {
                let mut element = String::new();
                write_single(value, column, caster.parser.zone(), &mut element);
                _ = write!(text, "\"{}\"", element.replace('\\', "\\\\").replace('"', "\\\""));
            }
        }
    }
    text.push('}');
}
