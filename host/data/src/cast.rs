//! Gives values a type: one that was declared, one that a plugin asks for, or that of the column that they join.

use std::borrow::Cow;

use plugin_shared::decimal;

use crate::time::{TimeParser, TimeZone, date_at, offset_at, read_date, read_time_of_day, start_of, time_of_day_at};
use crate::{Column, FieldType, Kind, PreciseTime, Value, fits, json};

/// Any value as text, with a time on the zone's clock.
pub fn spell<'a>(value: Value<'a>, zone: &TimeZone) -> Cow<'a, str> {
    if let Some(PreciseTime { time, nanos }) = value.as_time() {
        let local = millrace_sdk::LocalTime { time, offset_seconds: (offset_at(zone, time) / 1000) as i32 };
        return local.with_nanos(nanos).to_string().into();
    }
    match value {
        Value::Text(text) | Value::Json(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Nothing is rounded but a decimal's last places, and a time's hours on its way to a date.
#[derive(Clone)]
pub struct Caster {
    pub parser: TimeParser,
}

impl Caster {
    pub fn new(zone: TimeZone) -> Self {
        Self { parser: TimeParser::new(Vec::new(), zone) }
    }

    /// `fail` takes the row of each value that does not fit, which becomes null, and the cause.
    pub fn column<'a>(
        &mut self,
        column: &'a Column,
        ty: &FieldType,
        mut fail: impl FnMut(usize, String),
    ) -> Cow<'a, Column> {
        if fits(column, ty) {
            return Cow::Borrowed(column);
        }
        if let (Some(wholes), FieldType::Float) = (column.words(Kind::Whole), ty) {
            return Cow::Owned(Column::of_floats(wholes.iter().map(|&whole| whole as f64)));
        }
        let mut cast = Column::with_capacity(column.len());
        for (row, value) in column.iter().enumerate() {
            if let Err(cause) = self.push(value, ty, &mut cast) {
                cast.push(Value::Null);
                fail(row, cause);
            }
        }
        Cow::Owned(cast)
    }

    /// Appends a value as one of a type, unless it does not fit. An error is the message for a bad record.
    #[inline]
    pub fn push(&mut self, value: Value, ty: &FieldType, column: &mut Column) -> Result<(), String> {
        let misfit = |what: &str| format!("`{:.80}` is not {what}", value.to_string());
        match ty {
            _ if value.is_null() => column.push(value),
            FieldType::Any => column.push(value),

            FieldType::Text => column.push(Value::Text(&spell(value, self.parser.zone()))),
            FieldType::Bytes if let Value::Bytes(_) = value => column.push(value),
            FieldType::Bytes => column.push(Value::Bytes(spell(value, self.parser.zone()).as_bytes())),
            _ if value.as_text().is_some_and(|text| text.trim_ascii().is_empty()) => column.push(Value::Null),
            FieldType::Null => return Err(misfit("null")),
            FieldType::Boolean if let Value::Boolean(_) = value => column.push(value),
            FieldType::Boolean => {
                column.push(plugin_shared::truth(&value.to_string()).ok_or_else(|| misfit("true or false"))?.into());
            }
            FieldType::Whole => match number(value).ok_or_else(|| misfit("a number"))?.canonical() {
                whole @ Value::Whole(_) => column.push(whole),
                _ => return Err(misfit("a whole number")),
            },
            FieldType::Float => column.push(number(value).ok_or_else(|| misfit("a number"))?.as_f64().into()),
            FieldType::Number => column.push(number(value).ok_or_else(|| misfit("a number"))?),
            FieldType::Interval => match number(value).ok_or_else(|| misfit("a number of milliseconds"))?.canonical() {
                whole @ Value::Whole(_) => column.push(whole),
                fraction => column.push(fraction.as_f64().map_or(Value::Null, to_nanoseconds)),
            },
            &FieldType::Decimal { precision, scale } => column.push(decimal::cast(value, precision, scale)?),
            FieldType::Time => column.push(self.time(value)?.into()),
            FieldType::Date => match value {
                Value::Date(_) => column.push(value),
                Value::Text(text) if let Some(date) = read_date(text) => column.push(date.into()),
                _ => column.push(date_at(self.time(value)?.time, self.parser.zone()).into()),
            },
            FieldType::TimeOfDay => match value {
                Value::TimeOfDay(_) => column.push(value),
                Value::Text(text) if let Some(time) = read_time_of_day(text.trim_ascii()) => column.push(time.into()),
                _ => {
                    let time = self.time(value).map_err(|_| misfit("a time of day such as 09:30:00"))?;
                    column.push(time_of_day_at(time, self.parser.zone()).into());
                }
            },
            FieldType::Array(_) | FieldType::Struct(_) | FieldType::Map(_) => {
                let nested = value.plain().as_text().and_then(json::compact).filter(|text| json::has_shape(text, ty));
                let nested = nested.ok_or_else(|| misfit(&format!("of the type {ty}")))?;
                column.push(Value::Json(&json::with_members_in_order(&nested, ty)));
            }
        }
        Ok(())
    }

    /// Text and numbers are read as `--time` reads them, and a date is the start of its day.
    #[inline]
    pub fn time(&mut self, value: Value) -> Result<PreciseTime, String> {
        match value {
            Value::Date(date) => Ok(start_of(date, self.parser.zone()).into()),
            _ => self.parser.read_precisely(value),
        }
    }
}

/// Text is read as a number, and true is 1.
#[inline]
fn number(value: Value) -> Option<Value> {
    match value {
        Value::Whole(_) | Value::Float(_) | Value::Decimal(_) => Some(value),
        Value::Boolean(truth) => Some(u8::from(truth).into()),
        Value::Text(text) => Value::parse_number(text.trim()).or_else(|| plugin_shared::truth_as_number(text.trim())),
        _ => None,
    }
}

/// A sum of fractions of a millisecond is a little off as a float. Past a billion, a float has no digits to spare.
fn to_nanoseconds(millis: f64) -> Value<'static> {
    let rounded = if millis.abs() < 1e9 { (millis * 1e6).round() / 1e6 } else { millis };
    if rounded.fract() == 0.0 && rounded.abs() < 1e9 { Value::Whole(rounded as i128) } else { Value::Float(rounded) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decimal_type;

    fn cast(text: &str, ty: &FieldType) -> Result<String, String> {
        let mut column = Column::default();
        Caster::new(crate::time::zone("Europe/Berlin").unwrap()).push(Value::Text(text), ty, &mut column)?;
        assert!(fits(&column, ty));
        Ok(column.get(0).to_string())
    }

    #[test]
    fn text_is_read_as_each_type() {
        for (text, ty, printed) in [
            ("17.0", FieldType::Whole, "17"),
            ("17", FieldType::Float, "17.0"),
            ("0.125", decimal_type(2, 2), "0.13"),
            ("TRUE", FieldType::Boolean, "true"),
            ("2024-03-01", FieldType::Date, "2024-03-01"),
            ("2024-02-29T23:30:00Z", FieldType::Date, "2024-03-01"),
            ("2024-03-01 10:00:00.000250", FieldType::Time, "2024-03-01T09:00:00.000250Z"),
            ("9999-12-31 23:59:59.999999999", FieldType::Time, "9999-12-31T22:59:59.999999999Z"),
            ("09:30", FieldType::TimeOfDay, "09:30:00"),
            ("[1, 2]", FieldType::Array(FieldType::Whole.into()), "[1,2]"),
        ] {
            assert_eq!(cast(text, &ty).unwrap(), printed, "{text} as {ty}");
        }
    }

    #[test]
    fn a_value_that_would_lose_something_does_not_fit() {
        for (text, ty) in [
            ("2.5", FieldType::Whole),
            ("100", decimal_type(2, 2)),
            ("2024-02-30", FieldType::Date),
            ("[1, \"a\"]", FieldType::Array(FieldType::Whole.into())),
        ] {
            assert!(cast(text, &ty).unwrap_err().contains(text), "{text} as {ty}");
        }
    }
}
