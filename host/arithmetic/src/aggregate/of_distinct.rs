use std::sync::OnceLock;

use millrace_data::{EventOrder, OwnedValue, Value, heap_size};

use super::tally::Tally;
use super::{Aggregate, Event, Outcome, shards, stored};

/// Another function, of each different value or pair of values once. It takes them in rising order.
#[derive(Clone, Default)]
pub struct OfDistinct<A> {
    /// The second of a pair is null for a function of one field.
    seen: Tally<(OwnedValue, OwnedValue)>,
    /// The function's state. It is made for the first result and then kept current, since more may be asked for after
    /// each row.
    state: OnceLock<A>,
    /// The function's state over the values of the shards that have been closed.
    closed: Option<A>,
}

/// Fewer values than this are not worth a state that is kept.
const FEWEST_FOR_STATE: usize = 32;

fn add_pair<A: Aggregate>((value, rank): &(OwnedValue, OwnedValue), state: &mut A) {
    let rank = Some(rank.get()).filter(|rank| !rank.is_null());
    Event { value: value.get(), rank, order: EventOrder::default() }.add_to(state);
}

fn state_of<'a, A: Aggregate>(pairs: impl IntoIterator<Item = &'a (OwnedValue, OwnedValue)>) -> A {
    let mut state = A::default();
    pairs.into_iter().for_each(|pair| add_pair(pair, &mut state));
    state
}

impl<A: Aggregate> OfDistinct<A> {
    fn count(&mut self, pair: (OwnedValue, OwnedValue), times: u64) {
        if let Some(state) = self.state.get_mut().filter(|_| !self.seen.0.contains_key(&pair)) {
            state.include(&state_of([&pair]));
        }
        self.seen.add(pair, times);
    }
}

impl<A: Aggregate> Aggregate for OfDistinct<A> {
    type Stored = stored::PairTally;

    const DEDUCTS: bool = true;
    const COLLECTS: bool = A::COLLECTS;

    fn add(&mut self, value: Value, event: EventOrder) {
        self.add_ranked(value, Value::Null, event);
    }

    fn add_ranked(&mut self, value: Value, rank: Value, _: EventOrder) {
        self.count((value.into(), rank.into()), 1);
    }

    fn merge(&mut self, other: &Self) {
        other.seen.0.iter().for_each(|(pair, &times)| self.count(pair.clone(), times));
        if let Some(closed) = &other.closed {
            self.closed.get_or_insert_default().merge(closed);
        }
    }

    fn deduct(&mut self, part: &Self) {
        for (pair, &times) in &part.seen.0 {
            let is_last = self.seen.0.get(pair).is_some_and(|&held| held <= times);
            match self.state.get_mut().filter(|_| is_last) {
                Some(state) if A::DEDUCTS => state.deduct(&state_of([pair])),
                Some(_) => self.state = OnceLock::new(),
                None => {}
            }
            self.seen.remove(pair, times);
        }
    }

    fn result(&self, parameter: f64) -> OwnedValue {
        let pairs = self.seen.0.keys();
        if let Some(mut all) = self.closed.clone() {
            all.merge(&state_of(pairs));
            return all.result(parameter).get().into();
        }
        if A::COLLECTS || pairs.len() < FEWEST_FOR_STATE {
            return state_of::<A>(pairs).result(parameter).get().into();
        }
        let one_by_one = || {
            let mut state = A::default();
            pairs.for_each(|pair| state.include(&state_of([pair])));
            state
        };
        self.state.get_or_init(one_by_one).result(parameter).get().into()
    }

    fn merge_cost(&self) -> usize {
        self.seen.0.len()
    }

    fn heap_size(&self) -> usize {
        self.seen.heap_size()
            + self.state.get().map_or(0, A::heap_size)
            + self.seen.0.keys().map(|(value, rank)| heap_size(value) + heap_size(rank)).sum::<usize>()
    }

    fn shards(&self) -> Option<impl Iterator<Item = (u16, Self::Stored)>> {
        let pairs = self
            .seen
            .0
            .iter()
            .map(|((value, rank), &count)| (value.get(), (value.get().into(), rank.get().into(), count)));
        (!A::COLLECTS && !A::SELECTS).then(|| shards::by_value(pairs, stored::PairTally))
    }

    fn close_shards(&mut self) {
        if !A::COLLECTS && !A::SELECTS {
            let Self { seen, closed, .. } = std::mem::take(self);
            self.closed.insert(closed.unwrap_or_default()).merge(&state_of(seen.0.keys()));
        }
    }

    fn store(&self) -> Self::Stored {
        stored::PairTally(
            self.seen.0.iter().map(|((value, rank), &count)| (value.get().into(), rank.get().into(), count)).collect(),
        )
    }

    fn load(stored: Self::Stored) -> Self {
        let seen = stored.0.into_iter().map(|(value, rank, count)| ((value.into(), rank.into()), count));
        Self { seen: Tally(seen.collect()), ..Self::default() }
    }
}
