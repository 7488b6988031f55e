use millrace_data::{EventOrder, Value};

use super::{Aggregate, stored};

/// A running mean, kept relative to the first value so that a large common part costs no precision.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    base: f64,
    above_base: f64,
}

impl Mean {
    pub fn of(value: f64) -> Self {
        Self { base: value, above_base: 0.0 }
    }

    /// Moves by `share` of the way to `other`, and returns how far that was.
    #[inline]
    pub fn approach(&mut self, other: Self, share: f64) -> f64 {
        let distance = (other.base - self.base) + (other.above_base - self.above_base);
        self.above_base += distance * share;
        distance
    }

    pub fn store(self) -> stored::Mean {
        stored::Mean { base: self.base, above_base: self.above_base }
    }

    pub fn load(stored: stored::Mean) -> Self {
        Self { base: stored.base, above_base: stored.above_base }
    }
}

/// The standard deviation if `ROOT`, else the variance: of a `SAMPLE`, or else of the whole population.
#[derive(Clone, Default)]
pub struct Spread<const ROOT: bool, const SAMPLE: bool> {
    count: f64,
    mean: Mean,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl<const ROOT: bool, const SAMPLE: bool> Aggregate for Spread<ROOT, SAMPLE> {
    type Stored = stored::Spread;

    #[inline]
    fn add(&mut self, value: Value, _: EventOrder) {
        self.merge(&Self { count: 1.0, mean: Mean::of(value.as_f64().unwrap_or_default()), squares: 0.0 });
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        if self.count == 0.0 {
            self.clone_from(other);
        } else if other.count > 0.0 {
            let share = other.count / (self.count + other.count);
            let distance = self.mean.approach(other.mean, share);
            self.squares += other.squares + distance * distance * self.count * share;
            self.count += other.count;
        }
    }

    fn result(&self, _: f64) -> Value<'_> {
        let freedom = self.count - f64::from(SAMPLE);
        let variance = (freedom > 0.0).then(|| self.squares / freedom);
        variance.map(|variance| if ROOT { variance.sqrt() } else { variance }).into()
    }

    fn store(&self) -> Self::Stored {
        stored::Spread { count: self.count, mean: self.mean.store(), squares: self.squares }
    }

    fn load(stored: Self::Stored) -> Self {
        Self { count: stored.count, mean: Mean::load(stored.mean), squares: stored.squares }
    }
}
