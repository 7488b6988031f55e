//! Sums of floats without rounding, so that a value which is taken back leaves no trace.

use millrace_data::{EventOrder, OwnedValue, Value};

use super::sum::Sum;
use super::tally::Tally;
use super::{Aggregate, Outcome, stored};

/// From here on, a sum or a square might overflow.
const HUGE: f64 = 1e140;

/// A number as floats that have no bits in common, smallest first, as in Shewchuk's "Adaptive Precision Floating-Point
/// Arithmetic".
#[derive(Clone, Default)]
struct Expansion(Vec<f64>);

impl Expansion {
    fn add(&mut self, mut carried: f64) {
        self.0.retain_mut(|part| {
            let sum = carried + *part;
            let taken = sum - carried;
            *part = (carried - (sum - taken)) + (*part - taken);
            carried = sum;
            *part != 0.0
        });
        self.0.extend((carried != 0.0).then_some(carried));
    }

    fn add_product(&mut self, one: f64, other: f64) {
        let product = one * other;
        self.add(one.mul_add(other, -product));
        self.add(product);
    }

    fn add_all(&mut self, other: &Self, sign: f64) {
        other.0.iter().for_each(|part| self.add(sign * part));
    }

    fn rounded(&self) -> f64 {
        self.0.iter().fold(0.0, |sum, part| sum + part)
    }
}

#[derive(Clone, Default)]
struct Floats {
    count: u64,
    sum: Expansion,
    /// Empty unless a function needs it.
    squares: Expansion,
    /// The values that are kept as they are.
    huge: Tally<OwnedValue>,
}

impl Floats {
    /// Answers whether the value has gone into the sum.
    fn add(&mut self, float: f64) -> bool {
        self.count += 1;
        let is_ordinary = float.abs() < HUGE;
        if is_ordinary {
            self.sum.add(float)
        } else {
            self.huge.add(OwnedValue::Float(float), 1)
        }
        is_ordinary
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum.add_all(&other.sum, 1.0);
        self.squares.add_all(&other.squares, 1.0);
        self.huge.merge(&other.huge);
    }

    fn deduct(&mut self, other: &Self) {
        self.count = self.count.saturating_sub(other.count);
        self.sum.add_all(&other.sum, -1.0);
        self.squares.add_all(&other.squares, -1.0);
        self.huge.deduct(&other.huge);
    }

    fn huge_values(&self) -> impl Iterator<Item = (f64, f64)> {
        self.huge.0.iter().map(|(value, &count)| (value.get().as_f64().unwrap_or_default(), count as f64))
    }

    fn total(&self) -> f64 {
        self.huge_values().fold(0.0, |sum, (value, count)| sum + value * count) + self.sum.rounded()
    }

    /// The sum of the squared distances from the mean.
    fn spread(&self) -> f64 {
        let count = self.count as f64;
        if !self.huge.0.is_empty() {
            let mean = self
                .huge_values()
                .fold(self.sum.rounded() / count, |mean, (value, times)| mean + value * (times / count));
            let ordinary = count - self.huge.total() as f64;
            let of_huge: f64 = self.huge_values().map(|(value, count)| count * (value - mean).powi(2)).sum();
            if of_huge.is_infinite() {
                return of_huge;
            }
            return of_huge + self.squares.rounded() + mean * (ordinary * mean - 2.0 * self.sum.rounded());
        }
        let mut scaled = Expansion::default();
        self.squares.0.iter().for_each(|&part| scaled.add_product(part, count));
        for &one in &self.sum.0 {
            self.sum.0.iter().for_each(|&other| scaled.add_product(-one, other));
        }
        (scaled.rounded() / count).max(0.0)
    }

    fn heap_size(&self) -> usize {
        8 * (self.sum.0.capacity() + self.squares.0.capacity()) + self.huge.heap_size()
    }

    fn store(&self) -> stored::ExactFloats {
        let Self { count, sum, squares, huge } = self;
        stored::ExactFloats { count: *count, sum: sum.0.clone(), squares: squares.0.clone(), huge: huge.store() }
    }

    fn load(stored::ExactFloats { count, sum, squares, huge }: stored::ExactFloats) -> Self {
        Self { count, sum: Expansion(sum), squares: Expansion(squares), huge: Tally::load(huge) }
    }
}

/// `avg` if `MEAN`, else `sum`.
#[derive(Clone, Default)]
pub struct ExactSum<const MEAN: bool> {
    /// Of the whole numbers and the decimals.
    exact: Sum,
    floats: Floats,
}

impl<const MEAN: bool> Aggregate for ExactSum<MEAN> {
    type Stored = (stored::Sum, stored::ExactFloats);

    const DEDUCTS: bool = true;

    #[inline]
    fn add(&mut self, value: Value, event: EventOrder) {
        match value {
            Value::Float(float) => _ = self.floats.add(float),
            _ => self.exact.add(value, event),
        }
    }

    fn merge(&mut self, other: &Self) {
        self.exact.merge(&other.exact);
        self.floats.merge(&other.floats);
    }

    fn deduct(&mut self, other: &Self) {
        self.exact.subtract(&other.exact);
        self.floats.deduct(&other.floats);
    }

    fn result(&self, parameter: f64) -> OwnedValue {
        let mut all = self.exact.clone();
        all.add_floats(self.floats.total(), self.floats.count);
        if MEAN { all.mean().into() } else { all.result(parameter).get().into() }
    }

    fn heap_size(&self) -> usize {
        self.floats.heap_size()
    }

    fn store(&self) -> Self::Stored {
        (self.exact.store(), self.floats.store())
    }

    fn load((exact, floats): Self::Stored) -> Self {
        Self { exact: Sum::load(exact), floats: Floats::load(floats) }
    }
}

/// As [`Spread`](super::spread::Spread).
#[derive(Clone, Default)]
pub struct ExactSpread<const ROOT: bool, const SAMPLE: bool>(Floats);

impl<const ROOT: bool, const SAMPLE: bool> Aggregate for ExactSpread<ROOT, SAMPLE> {
    type Stored = stored::ExactFloats;

    const DEDUCTS: bool = true;

    fn add(&mut self, value: Value, _: EventOrder) {
        let float = value.as_f64().unwrap_or_default();
        if self.0.add(float) {
            self.0.squares.add_product(float, float);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn deduct(&mut self, other: &Self) {
        self.0.deduct(&other.0);
    }

    fn result(&self, _: f64) -> Value<'_> {
        let freedom = self.0.count as f64 - f64::from(SAMPLE);
        let variance = (freedom > 0.0).then(|| self.0.spread() / freedom);
        variance.map(|variance| if ROOT { variance.sqrt() } else { variance }).into()
    }

    fn heap_size(&self) -> usize {
        self.0.heap_size()
    }

    fn store(&self) -> Self::Stored {
        self.0.store()
    }

    fn load(stored: Self::Stored) -> Self {
        Self(Floats::load(stored))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_taking_back<A: Aggregate>(staying: &[f64], passing: &[f64]) -> OwnedValue {
        let of = |values: &[f64]| {
            let mut state = A::default();
            values.iter().for_each(|&value| state.add(value.into(), EventOrder::default()));
            state
        };
        let mut state = of(&[passing, staying].concat());
        passing.iter().for_each(|&value| state.deduct(&of(&[value])));
        state.result(0.0).get().into()
    }

    #[test]
    fn values_that_are_taken_back_leave_no_trace() {
        let passing = [1e100, 0.1, f64::INFINITY, -3e-50, 1e308, 1e308, 7e20];
        assert_eq!(after_taking_back::<ExactSum<false>>(&[0.25, 0.5], &passing), OwnedValue::Float(0.75));
        assert_eq!(after_taking_back::<ExactSum<true>>(&[], &passing), OwnedValue::Null);
        let staying = [1e9 + 1.0, 1e9 + 2.0, 1e9 + 3.0];
        assert_eq!(after_taking_back::<ExactSpread<false, true>>(&staying, &passing), OwnedValue::Float(1.0));
    }
}
