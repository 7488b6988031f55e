use std::marker::PhantomData;

use millrace_data::{EventOrder, OwnedValue, Value, heap_size};

use super::tally::Tally;
use super::{Aggregate, Event, Outcome, stored};

/// Another function, of each different value or pair of values once. It takes them in rising order.
#[derive(Clone, Default)]
pub struct OfDistinct<A> {
    /// The second of a pair is null for a function of one field.
    seen: Tally<(OwnedValue, OwnedValue)>,
    function: PhantomData<A>,
}

impl<A: Aggregate> Aggregate for OfDistinct<A> {
    type Stored = stored::PairTally;

    const DEDUCTS: bool = true;
    const COLLECTS: bool = A::COLLECTS;

    fn add(&mut self, value: Value, event: EventOrder) {
        self.add_ranked(value, Value::Null, event);
    }

    fn add_ranked(&mut self, value: Value, rank: Value, _: EventOrder) {
        self.seen.add((value.into(), rank.into()), 1);
    }

    fn merge(&mut self, other: &Self) {
        self.seen.merge(&other.seen);
    }

    fn deduct(&mut self, part: &Self) {
        self.seen.deduct(&part.seen);
    }

    fn result(&self, parameter: f64) -> OwnedValue {
        let mut state = A::default();
        for (value, rank) in self.seen.0.keys() {
            let rank = Some(rank.get()).filter(|rank| !rank.is_null());
            Event { value: value.get(), rank, order: EventOrder::default() }.add_to(&mut state);
        }
        state.result(parameter).get().into()
    }

    fn merge_cost(&self) -> usize {
        self.seen.0.len()
    }

    fn heap_size(&self) -> usize {
        self.seen.heap_size()
            + self.seen.0.keys().map(|(value, rank)| heap_size(value) + heap_size(rank)).sum::<usize>()
    }

    fn store(&self) -> Self::Stored {
        stored::PairTally(
            self.seen.0.iter().map(|((value, rank), &count)| (value.get().into(), rank.get().into(), count)).collect(),
        )
    }

    fn load(stored: Self::Stored) -> Self {
        let seen = stored.0.into_iter().map(|(value, rank, count)| ((value.into(), rank.into()), count));
        Self { seen: Tally(seen.collect()), function: PhantomData }
    }
}
