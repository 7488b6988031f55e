use millrace_data::{EventOrder, Value};
use millrace_sdk::Decimal;

use super::{Aggregate, stored};

/// Floats are summed apart, so that whole numbers and decimals stay exact.
#[derive(Clone, Default)]
pub struct Sum {
    whole: i128,
    float: f64,
    /// What rounding has taken from `float`.
    lost: f64,
    count: u64,
    has_floats: bool,
    /// Once it has had a decimal: how many digits of `whole` follow the point.
    scale: Option<u8>,
    has_overflowed: bool,
}

impl Sum {
    #[inline]
    fn add_whole(&mut self, whole: i128) {
        match self.whole.checked_add(whole) {
            _ if self.scale.is_some() => self.add_any_decimal(whole, 0),
            Some(sum) => self.whole = sum,
            None => self.add_float(Value::Whole(whole).as_f64().unwrap_or_default()),
        }
    }

    #[inline(always)]
    fn add_decimal(&mut self, units: i128, scale: u8) {
        match self.whole.checked_add(units) {
            Some(sum) if self.scale == Some(scale) => self.whole = sum,
            _ => self.add_any_decimal(units, scale),
        }
    }

    #[inline(never)]
    fn add_any_decimal(&mut self, units: i128, scale: u8) {
        let own_scale = self.scale.unwrap_or(0);
        let common = own_scale.max(scale);
        let aligned = |units: i128, scale: u8| match common - scale {
            0 => Some(units),
            shift => units.checked_mul(10i128.checked_pow(shift.into())?),
        };
        let sum = aligned(self.whole, own_scale).zip(aligned(units, scale)).and_then(|(a, b)| a.checked_add(b));
        self.has_overflowed |= sum.is_none();
        (self.whole, self.scale) = (sum.unwrap_or(0), Some(common));
    }

    /// All but the floats; `None` if that has too many digits.
    fn exact_part(&self) -> Option<Value<'static>> {
        match self.scale {
            None => Some(self.whole.into()),
            Some(scale) => Decimal::new(self.whole, scale).filter(|_| !self.has_overflowed).map(Into::into),
        }
    }

    #[inline]
    fn add_float(&mut self, float: f64) {
        let sum = self.float + float;
        let taken = sum - self.float;
        self.lost += (self.float - (sum - taken)) + (float - taken);
        (self.float, self.has_floats) = (sum, true);
    }

    /// Takes back whole numbers and decimals.
    pub(super) fn subtract(&mut self, other: &Self) {
        let count = self.count.saturating_sub(other.count);
        self.merge(&Self { whole: other.whole.saturating_neg(), ..other.clone() });
        *self = if count == 0 { Self::default() } else { Self { count, ..self.clone() } };
    }

    /// Takes the sum of so many floats.
    pub(super) fn add_floats(&mut self, sum: f64, count: u64) {
        self.count += count;
        if count > 0 {
            self.add_float(sum);
        }
    }

    pub(super) fn mean(&self) -> Value<'static> {
        if self.exact_part().is_none() {
            return Decimal::OVERFLOW.into();
        }
        (self.count > 0).then(|| self.as_float() / self.count as f64).into()
    }

    fn as_float(&self) -> f64 {
        let whole = self.exact_part().and_then(Value::as_f64).unwrap_or(f64::NAN);
        if self.float.is_finite() { whole + self.float + self.lost } else { self.float }
    }
}

impl Aggregate for Sum {
    type Stored = stored::Sum;

    #[inline(always)]
    fn add(&mut self, value: Value, _: EventOrder) {
        self.count += 1;
        match value {
            Value::Whole(whole) => self.add_whole(whole),
            Value::Decimal(decimal) => self.add_decimal(decimal.units(), decimal.scale()),
            _ => self.add_float(value.as_f64().unwrap_or_default()),
        }
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        match other.scale {
            None => self.add_whole(other.whole),
            Some(scale) => self.add_decimal(other.whole, scale),
        }
        self.has_overflowed |= other.has_overflowed;
        if other.has_floats {
            self.add_float(other.float);
            self.lost += other.lost;
        }
    }

    #[inline]
    fn result(&self, _: f64) -> Value<'_> {
        match self {
            Self { count: 0, .. } => Value::Null,
            Self { has_floats: false, scale: None, .. } => self.whole.into(),
            _ if self.exact_part().is_none() => Decimal::OVERFLOW.into(),
            // Zeros, as `coalesce(amount, 0.0)` gives, leave decimals exact.
            Self { scale: Some(_), float: 0.0, lost: 0.0, .. } => self.exact_part().into(),
            _ => self.as_float().into(),
        }
    }

    fn store(&self) -> Self::Stored {
        let Self { whole, float, lost, count, has_floats, scale, has_overflowed } = *self;
        let form = scale.map_or(0, |scale| scale + 1) << 2 | u8::from(has_overflowed) << 1 | u8::from(has_floats);
        stored::Sum { whole, float, lost, count, form }
    }

    fn load(stored: Self::Stored) -> Self {
        let stored::Sum { whole, float, lost, count, form } = stored;
        let (has_floats, has_overflowed) = (form & 1 != 0, form & 2 != 0);
        Self { whole, float, lost, count, has_floats, scale: (form >> 2).checked_sub(1), has_overflowed }
    }
}

#[derive(Clone, Default)]
pub struct Average(Sum);

impl Aggregate for Average {
    type Stored = stored::Sum;

    #[inline(always)]
    fn add(&mut self, value: Value, event: EventOrder) {
        self.0.add(value, event);
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn result(&self, _: f64) -> Value<'_> {
        self.0.mean()
    }

    fn store(&self) -> Self::Stored {
        self.0.store()
    }

    fn load(stored: Self::Stored) -> Self {
        Self(Sum::load(stored))
    }
}
