//! Functions of numbers.

use millrace_data::{Decimal, Value};

use super::Gives::{Float, Json, Same, Whole};
use super::Takes::{Any, Number};
use super::arithmetic::{TOO_LONG, TOO_WIDE, finite};
use super::{Call, Function, Kernel, Outcome};

macro_rules! float_function {
    ($name:literal, $function:expr) => {
        Function::new($name, &[Number], Float, |call| of_float(call, $function)).with_kernel(Kernel::OfFloat($function))
    };
}

pub static ALL: &[Function] = &[
    Function::new("abs", &[Number], Same, |call| match call.values[0] {
        Value::Whole(whole) => call.give(whole.checked_abs().ok_or(TOO_WIDE)?),
        Value::Decimal(decimal) => call.give(Decimal::new(decimal.units().abs(), decimal.scale())),
        _ => call.give(call.float(0).abs()),
    })
    .with_kernel(Kernel::Abs),
    Function::new("sign", &[Number], Whole, |call| {
        call.give(call.float(0).partial_cmp(&0.0).map(|ordering| ordering as i8))
    }),
    Function::new("ceil", &[Number], Whole, |call| call.give(Rounding::Up.to_whole(call.values[0])?)),
    Function::new("floor", &[Number], Whole, |call| call.give(Rounding::Down.to_whole(call.values[0])?)),
    // With digits, the binder works out the type.
    Function::new("trunc", &[Number, Number], Whole, truncate).last_optional(),
    Function::new("round", &[Number, Number], Whole, round).last_optional(),
    float_function!("sqrt", f64::sqrt),
    float_function!("cbrt", f64::cbrt),
    float_function!("exp", f64::exp),
    float_function!("ln", f64::ln),
    float_function!("log10", f64::log10),
    float_function!("log2", f64::log2),
    float_function!("sin", f64::sin),
    float_function!("cos", f64::cos),
    float_function!("tan", f64::tan),
    float_function!("asin", f64::asin),
    float_function!("acos", f64::acos),
    float_function!("atan", f64::atan),
    float_function!("sinh", f64::sinh),
    float_function!("cosh", f64::cosh),
    float_function!("tanh", f64::tanh),
    float_function!("cot", |angle| 1.0 / angle.tan()),
    float_function!("degrees", f64::to_degrees),
    float_function!("radians", f64::to_radians),
    Function::new("atan2", &[Number, Number], Float, |call| call.give(finite(call.float(0).atan2(call.float(1))))),
    Function::new("log", &[Number, Number], Float, logarithm).last_optional(),
    Function::new("pi", &[], Float, |call| call.give(std::f64::consts::PI)),
    Function::new("e", &[], Float, |call| call.give(std::f64::consts::E)),
    Function::new("power", &[Number, Number], Float, |call| call.give(finite(call.float(0).powf(call.float(1))))),
    Function::new("as_read", &[Any], Json, |call| {
        call.give(call.values[0].as_text().map_or(call.values[0], plugin_shared::infer))
    }),
];

#[inline(always)]
fn of_float(call: &mut Call, function: impl Fn(f64) -> f64) -> Outcome {
    call.give(finite(function(call.float(0))))
}

/// The base comes first, and is 10 if it is left out.
fn logarithm(call: &mut Call) -> Outcome {
    match call.values.len() {
        1 => of_float(call, f64::log10),
        _ if call.float(0) == 0.0 => call.give(Value::Null),
        _ => call.give(finite(call.float(1).log10() / call.float(0).log10())),
    }
}

/// A float is cut as it is written, so that 0.29 keeps both its digits.
fn truncate(call: &mut Call) -> Outcome {
    if call.values.len() == 1 {
        return call.give(Rounding::TowardZero.to_whole(call.values[0])?);
    }
    let digits = call.whole(1).clamp(-100, 100);
    let cut = |units: i128, scale: u8| {
        let unit = 10i128.checked_pow((i64::from(scale) - digits).max(0) as u32);
        unit.map_or(0, |unit| units - units % unit)
    };
    let cut_decimal = |decimal: Decimal| Decimal::new(cut(decimal.units(), decimal.scale()), decimal.scale());
    match call.values[0] {
        Value::Whole(whole) => call.give(cut(whole, 0)),
        Value::Decimal(decimal) => call.give(cut_decimal(decimal)),
        _ => match Decimal::from_f64(call.float(0)).and_then(cut_decimal) {
            Some(decimal) => call.give(decimal.to_f64()),
            None => of_float(call, |float| {
                if float.abs() < 1.0 {
                    (float * 10f64.powi(digits as i32)).trunc() / 10f64.powi(digits as i32)
                } else {
                    float
                }
            }),
        },
    }
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Up,
    Down,
    TowardZero,
    HalfAway,
    /// For floats. To SQL, a decimal's half always goes away from zero.
    HalfToEven,
}

impl Rounding {
    /// Takes a number or null. A float that is not finite has no whole number, and gives null.
    #[inline]
    pub fn to_whole(self, number: Value) -> Outcome<Value<'static>> {
        match number {
            Value::Whole(whole) => Ok(whole.into()),
            Value::Decimal(decimal) => Ok(self.of_decimal(decimal).ok_or(TOO_LONG)?.into()),
            Value::Float(float) if float.is_finite() => match self.of_float(float) {
                // Converting to 128 bits is a library call.
                small if small.abs() < i64::MAX as f64 => Ok((small as i64).into()),
                wide if wide.abs() < i128::MAX as f64 => Ok((wide as i128).into()),
                _ => Err(TOO_WIDE.into()),
            },
            _ => Ok(Value::Null),
        }
    }

    #[inline]
    fn of_float(self, float: f64) -> f64 {
        match self {
            Self::Up => float.ceil(),
            Self::Down => float.floor(),
            Self::TowardZero => float.trunc(),
            Self::HalfAway => float.round(),
            Self::HalfToEven => float.round_ties_even(),
        }
    }

    fn of_decimal(self, decimal: Decimal) -> Option<i128> {
        let (floor, rest) = decimal.floor_and_rest();
        Some(match self {
            Self::Up => floor + i128::from(rest > 0),
            Self::Down => floor,
            Self::TowardZero => floor + i128::from(rest > 0 && floor < 0),
            Self::HalfAway | Self::HalfToEven => decimal.rescale(0)?.units(),
        })
    }
}

/// With digits, the result is the same kind of number as the argument.
fn round(call: &mut Call) -> Outcome {
    if call.values.len() == 1 {
        return call.give(Rounding::HalfAway.to_whole(call.values[0])?);
    }
    let digits = call.whole(1).clamp((-f64::MAX_10_EXP).into(), f64::MAX_10_EXP.into()) as i32;
    match call.values[0] {
        Value::Whole(whole) => call.give(round_whole(whole, digits.min(0).unsigned_abs()).ok_or(TOO_WIDE)?),
        Value::Decimal(decimal) => call.give(round_decimal(decimal, digits).ok_or(TOO_LONG)?),
        _ => call.give(finite(round_float(call.float(0), digits))),
    }
}

fn round_float(float: f64, digits: i32) -> f64 {
    // A float holds 1000 exactly, but not 0.001.
    let places = digits.unsigned_abs();
    let scale = 10u64.checked_pow(places).map_or_else(|| 10f64.powf(places.into()), |exact| exact as f64);
    match float * scale {
        _ if digits < 0 => (float / scale).round() * scale,
        scaled if scaled.is_finite() => scaled.round() / scale,
        _ => float,
    }
}

fn round_decimal(decimal: Decimal, digits: i32) -> Option<Decimal> {
    if digits >= 0 {
        return decimal.rescale(digits.min(decimal.scale().into()) as u8);
    }
    let whole = Rounding::TowardZero.of_decimal(decimal)?;
    Decimal::new(round_whole(whole, digits.unsigned_abs())?, 0)
}

/// Rounds to a number that ends in so many zeros, a half away from zero.
fn round_whole(whole: i128, zeros: u32) -> Option<i128> {
    let Some(unit) = 10i128.checked_pow(zeros) else { return Some(0) };
    let rest = whole % unit;
    let goes_away = rest.abs() >= unit - rest.abs();
    (whole - rest).checked_add(if goes_away { unit * whole.signum() } else { 0 })
}
