//! One value that stands for several in an order.

use millrace_data::Value;

use super::Takes::Any;
use super::{Call, Function, Gives, Outcome, require_room};

/// Each value is followed by whether its order falls, and whether its nulls come first.
pub static ALL: &[Function] = &[Function::new("sort_key", &[Any], Gives::Bytes, sort_key).of_list().seeing_null()];

fn sort_key(call: &mut Call) -> Outcome {
    let (keys, []) = call.values.as_chunks() else { return Err("each value needs two booleans".into()) };
    let mut bytes = Vec::new();
    for &[value, falls, nulls_come_first] in keys {
        let is_true = |flag| flag == Value::Boolean(true);
        millrace_data::sort_key::push(value, is_true(falls), is_true(nulls_come_first), &mut bytes);
        require_room(bytes.len())?;
    }
    call.give(&bytes[..])
}
