//! Arithmetic and comparison of single values.

use std::cmp::Ordering;

use millrace_sdk::{CivilTime, Time, Value, Zone};

/// A failure is the message for a bad record.
pub type Outcome<T> = Result<T, String>;

/// A whole number or a float. Text is read as one, and true is 1.
pub fn number(value: Value) -> Outcome<Value<'static>> {
    Ok(match value {
        Value::Null => Value::Null,
        Value::Whole(whole) => Value::Whole(whole),
        Value::Float(float) => Value::Float(float),
        Value::Boolean(truth) => u8::from(truth).into(),
        // It may have been written in another unit.
        Value::Time(_) => return Err("a time is not a number; epoch_ms(…) gives its milliseconds since 1970".into()),
        Value::Text(text) if text.trim().is_empty() => Value::Null,
        Value::Text(text) => Value::parse_number(text.trim()).ok_or_else(|| format!("`{text:.80}` is not a number"))?,
        Value::Bytes(_) => return Err("bytes are not a number".into()),
    })
}

/// A result that has no value, such as a division by zero, is null.
pub fn finite(float: f64) -> Value<'static> {
    float.is_finite().then_some(float).into()
}

pub fn truth(value: Value) -> Outcome<Option<bool>> {
    match value {
        Value::Null => Ok(None),
        Value::Boolean(truth) => Ok(Some(truth)),
        Value::Whole(whole @ (0 | 1)) => Ok(Some(whole == 1)),
        other => {
            other.to_string().to_lowercase().parse().map(Some).map_err(|_| format!("`{other}` is not true or false"))
        }
    }
}

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn apply(self, left: Value, right: Value) -> Outcome<Value<'static>> {
        let (a, b) = match (self, left, right) {
            (Self::Subtract, Value::Time(a), Value::Time(b)) => (a.0.into(), b.0.into()),
            (Self::Add | Self::Subtract, Value::Time(time), _) => (time.0.into(), number(right)?),
            _ => (number(left)?, number(right)?),
        };
        let whole = match (self, a, b) {
            (Self::Add, Value::Whole(a), Value::Whole(b)) => a.checked_add(b),
            (Self::Subtract, Value::Whole(a), Value::Whole(b)) => a.checked_sub(b),
            (Self::Multiply, Value::Whole(a), Value::Whole(b)) => a.checked_mul(b),
            (Self::Remainder, Value::Whole(a), Value::Whole(b)) => return Ok(a.checked_rem(b).into()),
            _ => return Ok(a.as_f64().zip(b.as_f64()).map_or(Value::Null, |(a, b)| finite(self.on_floats(a, b)))),
        };
        let whole = whole.ok_or("the result is past 128 bits")?;
        let is_time = |value| matches!(value, Value::Time(_));
        if matches!(self, Self::Add | Self::Subtract) && is_time(left) && !is_time(right) {
            let time = i64::try_from(whole).ok().map(Time).filter(|time| time.is_in_range());
            return Ok(time.ok_or("the time is outside the years 1 to 9999")?.into());
        }
        Ok(whole.into())
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        }
    }
}

/// Each is the set of orderings for which it holds, as bits: less, equal, greater.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Below = 0b001,
    Equal = 0b010,
    AtMost = 0b011,
    Above = 0b100,
    Unequal = 0b101,
    AtLeast = 0b110,
}

impl Comparison {
    #[inline]
    pub fn holds(self, ordering: Ordering) -> bool {
        (self as u8 >> (ordering as i8 + 1)) & 1 == 1
    }
}

/// `None` if either value is null.
pub fn order(left: Value, right: Value, zone: &Zone) -> Outcome<Option<Ordering>> {
    Ok(match (left, right) {
        (Value::Null, _) | (_, Value::Null) => None,
        _ if left.kind().rank() == right.kind().rank() => Some(left.compare(right)),
        (Value::Time(time), Value::Text(text)) => Some(order_by_clock(time, text, zone)?),
        (Value::Boolean(known), Value::Text(_)) => truth(right)?.map(|other| known.cmp(&other)),
        (Value::Text(_), Value::Time(_) | Value::Boolean(_)) => order(right, left, zone)?.map(Ordering::reverse),
        _ => order(number(left)?, number(right)?, zone)?,
    })
}

/// Like [`order`], for two fields. Their numbers arrive as text if the job also uses them as that.
pub fn order_fields(left: Value, right: Value, zone: &Zone) -> Outcome<Option<Ordering>> {
    let plain = |value: Value| {
        let is_plain = |text: &&str| text.len() <= 38 && !text.contains(char::is_alphabetic);
        value.as_text().filter(is_plain).and_then(Value::parse_number)
    };
    plain(left).zip(plain(right)).map_or_else(|| order(left, right, zone), |(a, b)| Ok(Some(a.compare(b))))
}

const SHAPE: &str = "0000-00-00 00:00:00.000";

/// Text such as `2024-03-01T10:30Z` in the full shape of a clock's reading, if it is one.
pub fn as_clock(text: &str) -> Option<String> {
    let clock = text.strip_suffix('Z').unwrap_or(text).replacen('T', " ", 1);
    let shape = clock.replace(|letter: char| letter.is_ascii_digit(), "0");
    (SHAPE.starts_with(&shape) && [10, 16, 19, 21, 22, 23].contains(&shape.len()))
        .then(|| clock + &SHAPE[shape.len()..])
}

/// Compares a time with text, on the job's clock or, after a `Z`, in UTC.
fn order_by_clock(time: Time, text: &str, zone: &Zone) -> Outcome<Ordering> {
    let clock = as_clock(text)
        .ok_or_else(|| format!("`{text:.80}` is not a time such as '2024-03-01' or '2024-03-01 10:30:00'"))?;
    let local = if text.ends_with('Z') { Zone::UTC.local(time) } else { zone.local(time) };
    let CivilTime { year, month, day, hour, minute, second, millisecond } = local.civil();
    let shown = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{millisecond:03}");
    Ok(shown.cmp(&clock))
}
