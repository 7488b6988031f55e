//! One value that stands for several in an order. Checkpoints hold these, so their bytes must never change.

use millrace_data::Value;

use super::Takes::Any;
use super::{Call, Function, Gives, Outcome, require_room};

/// Each value is followed by whether its order falls, and whether its nulls come first.
pub static ALL: &[Function] = &[Function::new("sort_key", &[Any], Gives::Bytes, sort_key).of_list().seeing_null()];

/// From here on, a float no longer tells one whole number from the next.
const EXACT_BELOW: f64 = (1u64 << 53) as f64;

fn sort_key(call: &mut Call) -> Outcome {
    let (keys, []) = call.values.as_chunks() else { return Err("each value needs two booleans".into()) };
    let mut bytes = Vec::new();
    for &[value, falls, nulls_come_first] in keys {
        if value.is_null() {
            bytes.push(if nulls_come_first == Value::Boolean(true) { 0 } else { u8::MAX });
            continue;
        }
        let start = bytes.len();
        bytes.push(1 + value.kind().rank());
        write(value, &mut bytes)?;
        if falls == Value::Boolean(true) {
            bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
        require_room(bytes.len())?;
    }
    call.give(&bytes[..])
}

fn write(value: Value, bytes: &mut Vec<u8>) -> Outcome {
    let signed = |number: i128| (number ^ i128::MIN).to_be_bytes();
    match value {
        Value::Null => {}
        Value::Json(_) => return Err("an array or an object cannot give the order within an aggregate".into()),
        Value::Boolean(truth) => bytes.push(truth.into()),
        Value::Date(date) => bytes.extend(signed(date.0.into())),
        Value::TimeOfDay(time) => bytes.extend(signed(time.0.into())),
        Value::Time(_) | Value::PreciseTime(_) => bytes.extend(signed(value.as_time().unwrap_or_default().as_nanos())),
        Value::Text(text) => write_terminated(text.as_bytes(), bytes),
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
    Ok(())
}

/// Text must come before all that it is the start of, whatever follows it.
fn write_terminated(text: &[u8], bytes: &mut Vec<u8>) {
    for &byte in text {
        bytes.push(byte);
        bytes.extend((byte == 0).then_some(1));
    }
    bytes.extend([0, 0]);
}
