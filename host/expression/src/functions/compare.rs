//! Comparisons, and the order of values whose kinds are known only when they come.

use std::cmp::Ordering;

use millrace_data::time::read_time_of_day;
use millrace_data::{Caster, Value};
use serde::{Deserialize, Serialize};

use super::{Call, Function, Gives, Outcome, Takes, number};

/// Each is the set of orderings for which it holds, as bits: less, equal, greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

    /// The same test with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Below => Self::Above,
            Self::AtMost => Self::AtLeast,
            Self::Above => Self::Below,
            Self::AtLeast => Self::AtMost,
            Self::Equal | Self::Unequal => self,
        }
    }
}

pub static ALL: &[Function] = &[
    Function::new("least", &[Takes::Any], Gives::Same, |call| extreme(call, Ordering::Less)).of_many().seeing_null(),
    Function::new("greatest", &[Takes::Any], Gives::Same, |call| extreme(call, Ordering::Greater))
        .of_many()
        .seeing_null(),
    Function::new("error", &[Takes::Text], Gives::Null, |call| Err(format!("{:.400}", call.text(0)))),
];

/// -1, 0 or 1, as the first argument is below, at or above the second.
pub static ORDER: Function = Function::new("order", &[Takes::Any, Takes::Any], Gives::Whole, |call| {
    let ordering = order(call.values[0], call.values[1], &mut call.scratch.caster)?;
    call.give(ordering.map(|ordering| ordering as i8))
});

/// Text is read as the kind of value that it meets. `None` if either value is null.
fn order(left: Value, right: Value, caster: &mut Caster) -> Outcome<Option<Ordering>> {
    use Value::{Boolean, Date, Null, PreciseTime, Text, Time, TimeOfDay};
    Ok(match (left, right) {
        (Null, _) | (_, Null) => None,
        _ if left.kind().rank() == right.kind().rank() => Some(left.compare(right)),
        (Time(_) | PreciseTime(_) | Date(_), Time(_) | PreciseTime(_) | Date(_) | Text(_)) => {
            Some(caster.time(left)?.cmp(&caster.time(right)?))
        }
        (TimeOfDay(known), Text(text)) => {
            Some(known.cmp(&read_time_of_day(text).ok_or_else(|| format!("`{text:.80}` is not a time of day"))?))
        }
        (Boolean(known), Text(text)) => {
            Some(known.cmp(&plugin_shared::truth(text).ok_or_else(|| format!("`{text:.80}` is not true or false"))?))
        }
        (Text(_), Time(_) | PreciseTime(_) | Date(_) | TimeOfDay(_) | Boolean(_)) => {
            order(right, left, caster)?.map(Ordering::reverse)
        }
        _ => order(number(left)?, number(right)?, caster)?,
    })
}

fn extreme(call: &mut Call, better: Ordering) -> Outcome {
    let mut best = Value::Null;
    for &value in call.values {
        if best.is_null() || order(value, best, &mut call.scratch.caster)? == Some(better) {
            best = value;
        }
    }
    call.give(best)
}
