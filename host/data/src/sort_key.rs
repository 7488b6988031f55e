//! Values as bytes that order as they do. Checkpoints hold these, so the bytes must never change.

use millrace_sdk::nested_order;

use crate::Value;

/// From here on, a float no longer tells one whole number from the next.
const EXACT_BELOW: f64 = (1u64 << 53) as f64;

/// Appends one of a row's keys.
pub fn push(value: Value, is_descending: bool, nulls_come_first: bool, bytes: &mut Vec<u8>) {
    if value.is_null() {
        return bytes.push(if nulls_come_first { 0 } else { u8::MAX });
    }
    let start = bytes.len();
    bytes.push(1 + value.kind().rank());
    write(value, bytes);
    if is_descending {
        bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

fn write(value: Value, bytes: &mut Vec<u8>) {
    let signed = |number: i128| (number ^ i128::MIN).to_be_bytes();
    match value {
        Value::Null => {}
        Value::Boolean(truth) => bytes.push(truth.into()),
        Value::Date(date) => bytes.extend(signed(date.0.into())),
        Value::TimeOfDay(time) => bytes.extend(signed(time.0.into())),
        Value::Time(_) | Value::PreciseTime(_) => bytes.extend(signed(value.as_time().unwrap_or_default().as_nanos())),
        Value::Text(text) => write_terminated(text.as_bytes(), bytes),
        Value::Json(json) => write_nested(&nested_order::canonical(json), bytes),
        Value::Bytes(own) => write_terminated(own, bytes),
        // A float comes first, so that the keys of a column still agree once it has widened.
        Value::Whole(_) | Value::Float(_) | Value::Decimal(_) => {
            let float = value.as_f64().unwrap_or_default() + 0.0;
            bytes.extend(if float < 0.0 { !float.to_bits() } else { float.to_bits() | 1 << 63 }.to_be_bytes());
            match value {
                Value::Decimal(decimal) => bytes.extend(signed(decimal.units())),
                _ if float.abs() < EXACT_BELOW => {}
                Value::Whole(whole) => bytes.extend(signed(whole)),
                _ => bytes.extend(signed(float as i128)),
            }
        }
    }
}

fn write_nested(json: &str, bytes: &mut Vec<u8>) {
    for token in nested_order::tokens(json) {
        bytes.push(nested_order::rank(token));
        match Value::parse_number(token) {
            Some(number) => write(number, bytes),
            None => write_terminated(nested_order::unquoted(token).as_bytes(), bytes),
        }
    }
    // Numbers may differ in more digits than a float has.
    write_terminated(json.as_bytes(), bytes);
}

/// Text must come before all that it is the start of, whatever follows it.
fn write_terminated(text: &[u8], bytes: &mut Vec<u8>) {
    if text.contains(&0) {
        text.iter().for_each(|&byte| bytes.extend([byte].into_iter().chain((byte == 0).then_some(1))));
    } else {
        bytes.extend_from_slice(text);
    }
    bytes.extend([0, 0]);
}
