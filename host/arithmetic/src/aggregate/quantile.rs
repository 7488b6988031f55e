use millrace_data::{EventOrder, OwnedValue, Value};

use super::tally::Tally;
use super::{Aggregate, stored};

/// The value that far from the lowest to the highest, or one between two in proportion. It is exact, so it keeps every distinct value.
#[derive(Clone, Default)]
pub struct Quantile(Tally<OwnedValue>);

impl Aggregate for Quantile {
    type Stored = stored::Tally;

    const DEDUCTS: bool = true;

    fn add(&mut self, value: Value, _: EventOrder) {
        self.0.add(value.canonical().into(), 1);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn deduct(&mut self, part: &Self) {
        self.0.deduct(&part.0);
    }

    fn result(&self, percent: f64) -> Value<'_> {
        let place = self.0.total().saturating_sub(1) as f64 * percent / 100.0;
        let at = |place: f64| self.0.at_rank(place as u64 + 1)?.get().as_f64();
        let between = |(lower, upper): (f64, f64)| match place.fract() {
            0.0 | 0.5 => lower.midpoint(upper),
            share => lower + (upper - lower) * share,
        };
        at(place).zip(at(place.ceil())).map(between).into()
    }

    fn merge_cost(&self) -> usize {
        self.0.0.len()
    }

    fn heap_size(&self) -> usize {
        self.0.heap_size()
    }

    fn store(&self) -> Self::Stored {
        self.0.store()
    }

    fn load(stored: Self::Stored) -> Self {
        Self(Tally::load(stored))
    }
}
