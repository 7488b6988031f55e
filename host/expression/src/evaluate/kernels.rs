//! Loops for the functions that have one. Each gives `None` for operands that it does not know, or if a row would fail.

use std::borrow::Cow;

use millrace_data::time::{Duration, TimeZone};
use millrace_data::{Column, Packed, Value};

use super::arithmetic::finite_floats;
use super::lanes::Lanes;
use super::vector::{Encoding, Vector, float};
use crate::functions::Kernel;

pub fn call(kernel: Option<Kernel>, operands: &[&Vector], zone: &TimeZone) -> Option<Vector<'static>> {
    match (kernel?, operands) {
        (Kernel::OfFloat(function), [number @ Vector::Words(_)]) => {
            let floats = Lanes::of(number)?.into_floats()?;
            let results = floats.words().iter().map(|&word| function(float(word)).to_bits() as i64);
            Some(finite_floats(results.collect(), floats.valid.map(<[bool]>::to_vec)))
        }
        (Kernel::Abs, [number]) => {
            let lanes = Lanes::of(number)?;
            match lanes.encoding {
                Encoding::Float => lanes.map(Encoding::Float, |bits| (bits & i64::MAX, false)),
                exact @ (Encoding::Whole | Encoding::Decimal(_)) => lanes.map(exact, i64::overflowing_abs),
                _ => None,
            }?
            .into_vector()
        }
        (Kernel::Truncate, [Vector::Constant(Value::Text(unit)), times]) if *zone == TimeZone::UTC => {
            let lanes = Lanes::of(times).filter(|lanes| lanes.encoding == Encoding::Millis)?;
            // A loop for each unit, which divides by a constant.
            fn down_to<const UNIT: i64>(millis: i64) -> (i64, bool) {
                (millis - millis.rem_euclid(UNIT), false)
            }
            match *unit {
                "second" => lanes.map(Encoding::Millis, down_to::<1000>),
                "minute" => lanes.map(Encoding::Millis, down_to::<60_000>),
                "hour" => lanes.map(Encoding::Millis, down_to::<3_600_000>),
                "day" => lanes.map(Encoding::Millis, down_to::<{ Duration::DAY.0 }>),
                _ => None,
            }?
            .into_vector()
        }
        (Kernel::Length, [texts]) => {
            let lengths = ascii_texts(texts)?.iter().map(|text| text.len() as i64);
            Some(Vector::of_words(Encoding::Whole, lengths.collect(), None))
        }
        (Kernel::OfAscii(change), [texts]) => {
            let (mut data, ends) = ascii_texts(texts)?.clone().into_parts();
            change(&mut data);
            Some(Vector::Column(Cow::Owned(Column::of_texts(Packed::from_own_parts(data, ends))?)))
        }
        _ => None,
    }
}

fn ascii_texts<'a>(vector: &'a Vector) -> Option<&'a Packed> {
    let Vector::Column(column) = vector else { return None };
    column.texts().filter(|texts| texts.data().is_ascii())
}
