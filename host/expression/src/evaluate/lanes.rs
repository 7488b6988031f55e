//! The operands of loops over words. A constant stays one word.

use std::borrow::Cow;

use millrace_data::PreciseTime;

use super::vector::{Encoding, Vector, Words};

/// A float holds any number of up to 15 digits, and tells it from all others.
const EXACT_IN_FLOAT: u64 = 1_000_000_000_000_000;

pub enum Lane<'a> {
    Each(Cow<'a, [i64]>),
    Same(i64),
}

pub struct Lanes<'a> {
    pub encoding: Encoding,
    pub lane: Lane<'a>,
    pub valid: Option<&'a [bool]>,
}

impl<'a> Lanes<'a> {
    pub fn of(vector: &'a Vector) -> Option<Self> {
        match vector {
            Vector::Words(Words { encoding, words, valid }) => {
                Some(Self { encoding: *encoding, lane: Lane::Each(Cow::Borrowed(words)), valid: valid.as_deref() })
            }
            Vector::Constant(value) => {
                Encoding::encode(*value).map(|(encoding, word)| Self { encoding, lane: Lane::Same(word), valid: None })
            }
            Vector::Truths(_) | Vector::Column(_) => None,
        }
    }

    pub fn words(&self) -> &[i64] {
        match &self.lane {
            Lane::Each(words) => words,
            Lane::Same(word) => std::slice::from_ref(word),
        }
    }

    /// The digits after the point, if the words are those of exact numbers.
    pub fn scale(&self) -> Option<u8> {
        match self.encoding {
            Encoding::Whole => Some(0),
            Encoding::Decimal(scale) => Some(scale),
            _ => None,
        }
    }

    /// Whether no word is as far from zero as `limit`.
    pub fn is_within(&self, limit: u64) -> bool {
        self.words().iter().fold(true, |is_within, word| is_within & (word.unsigned_abs() < limit))
    }

    /// `change` also tells whether it failed, and then there is no result.
    #[inline(always)]
    pub fn map(&self, encoding: Encoding, change: impl Fn(i64) -> (i64, bool)) -> Option<Self> {
        let mut has_failed = false;
        let changed = Vec::from_iter(self.words().iter().map(|&word| {
            let (result, fails) = change(word);
            has_failed |= fails;
            result
        }));
        let lane = if let Lane::Same(_) = self.lane { Lane::Same(changed[0]) } else { Lane::Each(changed.into()) };
        (!has_failed).then_some(Self { encoding, lane, valid: self.valid })
    }

    /// The same exact numbers, with at least as many digits after the point.
    pub fn rescaled(self, scale: u8) -> Option<Self> {
        let encoding = Encoding::Decimal(scale);
        match 10i64.checked_pow(scale.checked_sub(self.scale()?)?.into())? {
            1 => Some(Self { encoding, ..self }),
            factor => self.map(encoding, |units| units.overflowing_mul(factor)),
        }
    }

    pub fn into_nanos(self) -> Option<Self> {
        match self.encoding {
            Encoding::Nanos => Some(self),
            Encoding::Millis => self.map(Encoding::Nanos, |millis| millis.overflowing_mul(PreciseTime::NANOS.into())),
            _ => None,
        }
    }

    /// The float that is nearest to each number.
    pub fn into_floats(self) -> Option<Self> {
        let word = |float: f64| (float.to_bits() as i64, false);
        match self.encoding {
            Encoding::Float => Some(self),
            Encoding::Whole => self.map(Encoding::Float, |whole| word(whole as f64)),
            // A float holds both of these exactly, so their quotient is rounded only once.
            Encoding::Decimal(scale) if self.is_within(1 << f64::MANTISSA_DIGITS) => {
                let one = 10i64.checked_pow(scale.into())? as f64;
                self.map(Encoding::Float, |units| word(units as f64 / one))
            }
            _ => None,
        }
    }

    /// Floats that compare with any other as the numbers themselves do.
    pub fn into_comparable_floats(self) -> Option<Self> {
        if self.encoding == Encoding::Float || self.is_within(EXACT_IN_FLOAT) { self.into_floats() } else { None }
    }

    /// `None` for a constant.
    pub fn into_vector(self) -> Option<Vector<'static>> {
        let Lane::Each(words) = self.lane else { return None };
        Some(Vector::of_words(self.encoding, words.into_owned(), self.valid.map(<[bool]>::to_vec)))
    }
}

/// The rows in which both have a value, unless all do.
pub fn both_valid(left: &Lanes, right: &Lanes) -> Option<Vec<bool>> {
    match (left.valid, right.valid) {
        (Some(left), Some(right)) => Some(left.iter().zip(right).map(|(left, right)| left & right).collect()),
        (left, right) => left.or(right).map(<[bool]>::to_vec),
    }
}

/// A result for each row. `None` for two constants. Plain x86-64 has no vector instruction that compares words.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub fn zip<T: Copy>(left: &Lanes, right: &Lanes, mut operate: impl FnMut(i64, i64) -> T) -> Option<Vec<T>> {
    let rows = if let Lane::Each(words) = &left.lane { words.len() } else { right.words().len() };
    let mut filled = Vec::with_capacity(rows);
    let results = &mut filled.spare_capacity_mut()[..rows];
    match (&left.lane, &right.lane) {
        (Lane::Each(left), Lane::Each(right)) => {
            for ((result, &a), &b) in results.iter_mut().zip(&**left).zip(&right[..rows]) {
                result.write(operate(a, b));
            }
        }
        (Lane::Each(left), &Lane::Same(b)) => {
            for (result, &a) in results.iter_mut().zip(&**left) {
                result.write(operate(a, b));
            }
        }
        (&Lane::Same(a), Lane::Each(right)) => {
            for (result, &b) in results.iter_mut().zip(&**right) {
                result.write(operate(a, b));
            }
        }
        (Lane::Same(_), Lane::Same(_)) => return None,
    }
    // SAFETY: each loop has filled all the rows.
    unsafe { filled.set_len(rows) };
    Some(filled)
}
