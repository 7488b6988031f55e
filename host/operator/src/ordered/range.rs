//! Where rows lie in the sort key that a `RANGE` measures.

use millrace_arithmetic::ordered::SortKey;
use millrace_data::{Batch, Decimal, Field, PreciseTime, Problem, Value};

/// A `RANGE` measures in floats, which beyond this cannot tell one whole number from the next.
const LARGEST_POSITION: u128 = 1 << 53;
/// A decimal of so many digits comes back from its float as it was.
const MOST_DIGITS: u8 = 15;

/// Where a row lies in its first sort key. Positions rise in the order of the rows.
pub fn position(key: &SortKey<usize>, value: Value) -> Option<f64> {
    let position = match value {
        Value::Null => return Some(if key.nulls_come_first { f64::NEG_INFINITY } else { f64::INFINITY }),
        Value::Time(time) => time.0 as f64,
        Value::PreciseTime(PreciseTime { time, nanos }) => {
            time.0 as f64 + f64::from(nanos) / f64::from(PreciseTime::NANOS)
        }
        Value::Date(date) => date.0.into(),
        Value::Text(text) => Value::parse_number(text)?.as_f64()?,
        number => number.as_f64()?,
    };
    Some(if key.is_descending { -position } else { position })
}

/// Why a `RANGE` cannot measure from a value, if it cannot.
fn problem(key: &SortKey<usize>, value: Value) -> Option<&'static str> {
    let number = match value {
        Value::Text(text) => Value::parse_number(text),
        other => Some(other),
    };
    if matches!(number, Some(Value::Whole(whole)) if whole.unsigned_abs() > LARGEST_POSITION) {
        Some("is over 2^53, where RANGE is not exact; if it is a time, declare it as a TIMESTAMP")
    } else if matches!(value, Value::Decimal(decimal) if !decimal.trimmed().fits(MOST_DIGITS)) {
        Some("has over 15 digits, where RANGE is not exact")
    } else if position(key, value).is_none() {
        Some("is no number or time, which RANGE needs")
    } else {
        None
    }
}

/// The rows that have no exact place.
pub fn problems(key: &SortKey<usize>, batch: &Batch, fields: &[Field]) -> Vec<Problem> {
    let name = &fields[key.field].name;
    let of_row = |(index, value)| Some(Problem { index, message: format!("field `{name}` {}", problem(key, value)?) });
    (0..).zip(batch.table.columns[key.field].iter()).filter_map(of_row).collect()
}

/// In floats, 0.4 less 0.1 is over 0.3, which would leave that decimal out of a frame.
pub fn moved(position: f64, distance: f64, is_decimal: bool) -> f64 {
    let exactly = || Some(Decimal::from_f64(position)?.checked_add(Decimal::from_f64(distance)?)?.to_f64());
    if is_decimal { exactly().unwrap_or(position + distance) } else { position + distance }
}
