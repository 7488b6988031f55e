use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

const POWERS_OF_TEN: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// An exact number with a fixed count of digits after its point. It compares by value, and displays every digit.
///
/// ```
/// use millrace_sdk::Decimal;
///
/// let price = Decimal::parse("8.165").unwrap();
/// assert_eq!(price.rescale(2).unwrap().to_string(), "8.17");
/// assert_eq!(price.checked_mul(price).unwrap().to_string(), "66.667225");
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
// So that it makes a `Value` no larger.
#[repr(C, packed(8))]
pub struct Decimal {
    units: i128,
    scale: u8,
}

impl Decimal {
    /// The most digits in all, and after the point.
    pub const MOST_DIGITS: u8 = 38;

    /// Stands for a result that has too many digits, which [`fits`](Self::fits) no precision.
    #[doc(hidden)]
    pub const OVERFLOW: Self = Self { units: i128::MAX, scale: 0 };

    /// `units` with the point moved `scale` digits to the left, unless that has too many digits.
    #[inline]
    pub fn new(units: i128, scale: u8) -> Option<Self> {
        Some(Self { units, scale }).filter(|decimal| scale <= Self::MOST_DIGITS && decimal.fits(Self::MOST_DIGITS))
    }

    /// Its digits, without the point.
    #[inline]
    pub fn units(self) -> i128 {
        self.units
    }

    /// How many of them follow the point.
    #[inline]
    pub fn scale(self) -> u8 {
        self.scale
    }

    /// Whether it has at most that many digits.
    #[inline]
    pub fn fits(self, precision: u8) -> bool {
        self.units.unsigned_abs() < POWERS_OF_TEN[usize::from(precision.min(Self::MOST_DIGITS))] as u128
    }

    /// Reads a number such as `-12.50` or `1.5e3`, with all its digits.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_to(text, None)
    }

    /// Reads a number with any count of digits, and rounds it to `scale`, a half away from zero.
    pub fn parse_rounded(text: &str, scale: u8) -> Option<Self> {
        Self::parse_to(text, Some(scale))
    }

    fn parse_to(text: &str, scale: Option<u8>) -> Option<Self> {
        let (digits, exponent) = match text.split_once(['e', 'E']) {
            Some((digits, exponent)) => (digits, i64::from(exponent.parse::<i16>().ok()?)),
            None => (text, 0),
        };
        let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(digits);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let figures = || whole.bytes().chain(fraction.bytes());
        if whole.len() + fraction.len() == 0 || !figures().all(|figure| figure.is_ascii_digit()) {
            return None;
        }
        let scale = scale.or_else(|| u8::try_from((fraction.len() as i64 - exponent).max(0)).ok())?;
        let mut units = 0i128;
        if let Ok(kept) = usize::try_from(whole.len() as i64 + exponent + i64::from(scale)) {
            let mut padded = figures().chain(std::iter::repeat(b'0'));
            for figure in padded.by_ref().take(kept) {
                if units >= POWERS_OF_TEN[37] {
                    return None;
                }
                units = 10 * units + i128::from(figure - b'0');
            }
            units += i128::from(padded.next()? >= b'5');
        }
        Self::new(if digits.starts_with('-') { -units } else { units }, scale)
    }

    /// The shortest decimal that reads as this float.
    pub fn from_f64(float: f64) -> Option<Self> {
        Self::parse(&format!("{float:e}"))
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        // A float holds both of these exactly, so their quotient is rounded only once.
        if self.units.unsigned_abs() < 1 << 53 && self.scale <= 18 {
            return self.units as i64 as f64 / POWERS_OF_TEN[usize::from(self.scale)] as i64 as f64;
        }
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// With that many digits after the point. A half is rounded away from zero.
    #[inline]
    pub fn rescale(self, scale: u8) -> Option<Self> {
        let factor = *POWERS_OF_TEN.get(usize::from(scale.abs_diff(self.scale)))?;
        match scale.cmp(&self.scale) {
            Ordering::Equal => Some(self),
            Ordering::Greater => Self::new(self.units.checked_mul(factor)?, scale),
            Ordering::Less => {
                let rest = (self.units % factor).abs();
                Self::new(self.units / factor + if rest >= factor - rest { self.units.signum() } else { 0 }, scale)
            }
        }
    }

    /// The whole number at or below it, and what is left, in its units.
    pub fn floor_and_rest(self) -> (i128, i128) {
        let one = POWERS_OF_TEN[usize::from(self.scale)];
        (self.units.div_euclid(one), self.units.rem_euclid(one))
    }

    /// The same number without zeros at its end.
    pub fn trimmed(mut self) -> Self {
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self { units: self.units / 10, scale: self.scale - 1 };
        }
        self
    }

    #[inline]
    fn aligned(self, other: Self, operate: impl FnOnce(i128, i128) -> Option<i128>) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Self::new(operate(self.rescale(scale)?.units, other.rescale(scale)?.units)?, scale)
    }

    /// `None` if the result has too many digits, as for the other operations.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.aligned(other, i128::checked_add)
    }

    /// The difference, at the larger scale.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.aligned(other, i128::checked_sub)
    }

    /// The remainder, which has this number's sign. `None` also for a divisor of zero.
    pub fn checked_rem(self, other: Self) -> Option<Self> {
        self.aligned(other, i128::checked_rem)
    }

    /// The product, at the sum of the scales.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        // Testing a product of 128 bits for overflow is slow in WebAssembly.
        let units = match (i64::try_from(self.units), i64::try_from(other.units)) {
            (Ok(a), Ok(b)) => i128::from(a) * i128::from(b),
            _ => self.units.checked_mul(other.units)?,
        };
        Self::new(units, self.scale + other.scale)
    }

    /// Its form in a column.
    #[inline]
    pub fn to_bytes(self) -> [u8; 17] {
        let mut bytes = [self.scale; 17];
        bytes[..16].copy_from_slice(&self.units.to_le_bytes());
        bytes
    }

    /// Undoes [`to_bytes`](Self::to_bytes). The result may still not [fit](Self::fits).
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&units, &[scale @ ..=Self::MOST_DIGITS]) = bytes.split_first_chunk()? else { return None };
        Some(Self { units: i128::from_le_bytes(units), scale })
    }

    /// Gives its text, a part at a time.
    #[inline]
    pub(crate) fn spell(self, mut put: impl FnMut(&str)) {
        const ZEROS: &str = "00000000000000000000000000000000000000";
        let (mut buffer, scale) = (itoa::Buffer::new(), usize::from(self.scale));
        let size = self.units.unsigned_abs();
        let digits = if let Ok(small) = u64::try_from(size) { buffer.format(small) } else { buffer.format(size) };
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        if self.units < 0 {
            put("-");
        }
        put(if whole.is_empty() { "0" } else { whole });
        if scale > 0 {
            put(".");
            put(&ZEROS[..scale - fraction.len()]);
            put(fraction);
        }
    }

    pub(super) fn compare_with_whole(self, whole: i128) -> Ordering {
        self.floor_and_rest().cmp(&(whole, 0))
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.scale == other.scale {
            return self.units().cmp(&other.units());
        }
        let parts = |decimal: &Self| {
            let (floor, rest) = decimal.floor_and_rest();
            (floor, rest * POWERS_OF_TEN[usize::from(Self::MOST_DIGITS - decimal.scale)])
        };
        parts(self).cmp(&parts(other))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.spell(|part| result = result.and_then(|()| f.write_str(part)));
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Decimal {
        Decimal::parse(text).unwrap()
    }

    #[test]
    fn digits_are_kept_as_written() {
        for text in ["0", "-0.05", "12.50", "99999999999999999999999999999999999.999"] {
            assert_eq!(decimal(text).to_string(), text);
        }
        assert_eq!(["1.5e3", "+.5", "25e-4"].map(|text| decimal(text).to_string()), ["1500", "0.5", "0.0025"]);
        for text in ["", "-", ".", "1.2.3", "1e", "NaN", "1e38", "1 2"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }

    #[test]
    fn halves_round_away_from_zero() {
        for (text, rounded) in [("8.165", "8.17"), ("-8.165", "-8.17"), ("0.00499", "0.00"), ("9.995", "10.00")] {
            assert_eq!(decimal(text).rescale(2).unwrap().to_string(), rounded);
            assert_eq!(Decimal::parse_rounded(text, 2).unwrap().to_string(), rounded);
        }
        assert_eq!(Decimal::parse_rounded("1e-50", 2), Some(decimal("0")));
    }

    #[test]
    fn order_is_by_value_at_any_scales() {
        let rising = ["-1e37", "-1.5", "-1.25", "0", "0.00000000000000000000000000000000000001", "1.1", "1e37"];
        assert!(rising.map(decimal).is_sorted_by(|a, b| a < b));
        assert_eq!(decimal("1.50"), decimal("1.5"));
    }

    #[test]
    fn a_result_with_too_many_digits_is_none() {
        assert_eq!(decimal("6e37").checked_add(decimal("4e37")), None);
        assert_eq!(decimal("1e20").checked_mul(decimal("1e18")), None);
    }
}
