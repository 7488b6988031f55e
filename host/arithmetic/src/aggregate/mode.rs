use std::cmp::Reverse;

use millrace_data::{EventOrder, OwnedValue, Value, heap_size};

use super::tally::Tally;
use super::{Aggregate, stored};

/// The commonest value. Of several that are level, the lowest.
#[derive(Clone, Default)]
pub struct Mode(Tally<OwnedValue>);

impl Aggregate for Mode {
    type Stored = stored::Tally;

    const DEDUCTS: bool = true;

    fn add(&mut self, value: Value, _: EventOrder) {
        self.0.add(value.into(), 1);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn deduct(&mut self, part: &Self) {
        self.0.deduct(&part.0);
    }

    fn result(&self, _: f64) -> Value<'_> {
        self.0.0.iter().min_by_key(|(_, count)| Reverse(**count)).map(|(value, _)| value.get()).into()
    }

    fn merge_cost(&self) -> usize {
        self.0.0.len()
    }

    fn heap_size(&self) -> usize {
        self.0.heap_size() + self.0.0.keys().map(heap_size).sum::<usize>()
    }

    fn store(&self) -> Self::Stored {
        self.0.store()
    }

    fn load(stored: Self::Stored) -> Self {
        Self(Tally::load(stored))
    }
}
