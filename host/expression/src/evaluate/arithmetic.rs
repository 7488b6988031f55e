//! Loops for arithmetic on words.

use millrace_data::time::Duration;
use millrace_data::{Decimal, Time};

use super::lanes::{Lane, Lanes, both_valid, zip};
use super::vector::{Encoding, Vector, float};
use crate::functions::Arithmetic;

/// `None` unless each result fits a word, and none fails.
pub fn calculate(operator: Arithmetic, left: &Vector, right: &Vector) -> Option<Vector<'static>> {
    let left = Lanes::of(left)?;
    let right = Lanes::of(right)?;
    let valid = both_valid(&left, &right);
    let subtracts = operator == Arithmetic::Subtract;
    let (encoding, words) = match (left.encoding, right.encoding) {
        (Encoding::Millis, Encoding::Millis) | (Encoding::Date, Encoding::Date) if subtracts => {
            (Encoding::Whole, on_integers(operator, &left, &right)?)
        }
        (Encoding::Millis, Encoding::Whole) if operator.is_sum() => {
            (Encoding::Millis, within(on_integers(operator, &left, &right)?, Time::EARLIEST.0, Time::LATEST.0)?)
        }
        (Encoding::Date, Encoding::Whole) if operator.is_sum() => {
            let [first, last] = [Time::EARLIEST, Time::LATEST].map(|time| time.0 / Duration::DAY.0);
            (Encoding::Date, within(on_integers(operator, &left, &right)?, first, last)?)
        }
        (Encoding::Float, _) | (_, Encoding::Float) => return on_floats(operator, left, right, valid),
        _ if operator == Arithmetic::Divide => return on_floats(operator, left, right, valid),
        (Encoding::Whole, Encoding::Whole) => (Encoding::Whole, on_integers(operator, &left, &right)?),
        _ if operator == Arithmetic::Multiply => {
            let scale = Some(left.scale()? + right.scale()?).filter(|&scale| scale <= Decimal::MOST_DIGITS)?;
            (Encoding::Decimal(scale), on_integers(operator, &left, &right)?)
        }
        _ => {
            let scale = left.scale()?.max(right.scale()?);
            (Encoding::Decimal(scale), on_integers(operator, &left.rescaled(scale)?, &right.rescaled(scale)?)?)
        }
    };
    Some(Vector::of_words(encoding, words, valid))
}

fn within(words: Vec<i64>, first: i64, last: i64) -> Option<Vec<i64>> {
    let signs = words.iter().fold(0, |signs, word| signs | word.wrapping_sub(first) | last.wrapping_sub(*word));
    (signs >= 0).then_some(words)
}

/// `operate` also gives a word that is negative if it has failed. Unlike a flag, that is vectorised.
#[inline(always)]
fn checked(left: &Lanes, right: &Lanes, operate: impl Fn(i64, i64) -> (i64, i64)) -> Option<Vec<i64>> {
    let mut signs = 0;
    let results = zip(left, right, |a, b| {
        let (result, sign) = operate(a, b);
        signs |= sign;
        result
    });
    if signs < 0 { None } else { results }
}

fn on_integers(operator: Arithmetic, left: &Lanes, right: &Lanes) -> Option<Vec<i64>> {
    match (operator, &right.lane) {
        (Arithmetic::Add, _) => checked(left, right, |a, b| {
            let sum = a.wrapping_add(b);
            (sum, (a ^ sum) & (b ^ sum))
        }),
        (Arithmetic::Subtract, _) => checked(left, right, |a, b| {
            let difference = a.wrapping_sub(b);
            (difference, (a ^ b) & (a ^ difference))
        }),
        (Arithmetic::Multiply, _) => checked(left, right, |a, b| {
            let (product, overflows) = a.overflowing_mul(b);
            (product, -i64::from(overflows))
        }),
        (Arithmetic::Remainder, &Lane::Same(divisor)) if divisor != 0 => {
            let divisor = Divisor::new(divisor.unsigned_abs());
            zip(left, right, |a, _| divisor.remainder_of(a))
        }
        (Arithmetic::Remainder, _) => checked(left, right, |a, b| a.checked_rem(b).map_or((0, -1), |rest| (rest, 0))),
        (Arithmetic::Divide, _) => None,
    }
}

/// Divides by multiplying, which is several times as fast (Barrett reduction).
#[derive(Clone, Copy)]
struct Divisor {
    divisor: u64,
    reciprocal: u64,
}

impl Divisor {
    fn new(divisor: u64) -> Self {
        Self { divisor, reciprocal: u64::MAX / divisor }
    }

    /// It has the sign of the dividend.
    #[inline(always)]
    fn remainder_of(self, dividend: i64) -> i64 {
        let size = dividend.unsigned_abs();
        // The quotient is at most one too small.
        let quotient = ((u128::from(size) * u128::from(self.reciprocal)) >> u64::BITS) as u64;
        let rest = size.wrapping_sub(quotient.wrapping_mul(self.divisor));
        let rest = rest.min(rest.wrapping_sub(self.divisor)) as i64;
        if dividend < 0 { rest.wrapping_neg() } else { rest }
    }
}

/// A result that is not finite is null.
fn on_floats(operator: Arithmetic, left: Lanes, right: Lanes, valid: Option<Vec<bool>>) -> Option<Vector<'static>> {
    #[inline(always)]
    fn each(operator: Arithmetic, left: &Lanes, right: &Lanes) -> Option<Vec<i64>> {
        zip(left, right, |a, b| operator.on_floats(float(a), float(b)).to_bits() as i64)
    }
    let left = left.into_floats()?;
    let right = right.into_floats()?;
    // A loop for each operator, so that it is vectorised.
    let words = match operator {
        Arithmetic::Add => each(Arithmetic::Add, &left, &right),
        Arithmetic::Subtract => each(Arithmetic::Subtract, &left, &right),
        Arithmetic::Multiply => each(Arithmetic::Multiply, &left, &right),
        Arithmetic::Divide => each(Arithmetic::Divide, &left, &right),
        Arithmetic::Remainder => each(Arithmetic::Remainder, &left, &right),
    }?;
    Some(finite_floats(words, valid))
}

/// The others are null.
pub fn finite_floats(words: Vec<i64>, valid: Option<Vec<bool>>) -> Vector<'static> {
    if words.iter().fold(true, |are_finite, &word| are_finite & float(word).is_finite()) {
        return Vector::of_words(Encoding::Float, words, valid);
    }
    let mut valid = valid.unwrap_or_else(|| vec![true; words.len()]);
    for (is_valid, &word) in valid.iter_mut().zip(&words) {
        *is_valid &= float(word).is_finite();
    }
    Vector::of_words(Encoding::Float, words, Some(valid))
}
