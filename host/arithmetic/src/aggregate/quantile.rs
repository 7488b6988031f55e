use std::sync::{Mutex, MutexGuard, PoisonError};

use millrace_data::{EventOrder, OwnedValue, Value};

use super::ranked_floats::{Ordinal, RankedFloats, float_of, ordinal_of};
use super::selection::Selection;
use super::{Aggregate, shards, stored};

/// So many values may always wait to be sorted, and so many more for each different one that has been.
const FEWEST_UNSORTED: usize = 256;
const UNSORTED_PER_SORTED: usize = 32;
/// Its shards may have values in common, so a small state need not be cut up.
const VALUES_PER_SHARD: usize = 256;

#[derive(Clone, Default)]
struct Values {
    sorted: RankedFloats,
    /// To sort many at once is far quicker than to find the place of each.
    unsorted: Vec<Ordinal>,
    /// Once it has been told of more values than it may keep.
    selection: Option<Box<Selection>>,
}

impl Values {
    fn sort(&mut self) -> &mut RankedFloats {
        let mut unsorted = std::mem::take(&mut self.unsorted);
        unsorted.sort_unstable();
        self.sorted.add_sorted(unsorted.iter().map(|&value| (value, 1)), unsorted.len());
        &mut self.sorted
    }

    /// Keeps the memory in proportion to the different values.
    #[inline]
    fn sort_if_many(&mut self) {
        if self.unsorted.len() > FEWEST_UNSORTED + UNSORTED_PER_SORTED * self.sorted.len() {
            self.sort();
        }
    }

    fn counts(&self) -> impl Iterator<Item = (Ordinal, u64)> {
        self.sorted.counts().chain(self.unsorted.iter().map(|&value| (value, 1)))
    }
}

/// The value that far from the lowest to the highest, or one between two in proportion. It is exact, so it keeps every
/// distinct value. The lock is there only so that a result can sort them.
#[derive(Default)]
pub struct Quantile(Mutex<Values>);

impl Quantile {
    fn values(&self) -> MutexGuard<'_, Values> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn values_mut(&mut self) -> &mut Values {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// As a rank from 0, which may lie between two.
fn place_of(percent: f64, total: u64) -> f64 {
    total.saturating_sub(1) as f64 * percent / 100.0
}

impl Clone for Quantile {
    fn clone(&self) -> Self {
        Self(self.values().clone().into())
    }
}

fn stored_counts(counts: impl Iterator<Item = (Ordinal, u64)>) -> stored::Tally {
    stored::Tally(counts.map(|(value, count)| (Value::Float(float_of(value)).canonical().into(), count)).collect())
}

impl Aggregate for Quantile {
    type Stored = stored::Tally;

    const DEDUCTS: bool = true;
    const SELECTS: bool = true;

    #[inline]
    fn add(&mut self, value: Value, _: EventOrder) {
        let values = self.values_mut();
        values.unsorted.extend(value.as_f64().map(ordinal_of));
        values.sort_if_many();
    }

    fn merge(&mut self, other: &Self) {
        let (values, other) = (self.values_mut(), other.values());
        if let Some(selection) = &mut values.selection {
            return other.counts().for_each(|(value, count)| selection.add(value, count));
        }
        values.sorted.add_sorted(other.sorted.counts(), other.sorted.len());
        values.unsorted.extend(&other.unsorted);
        values.sort_if_many();
    }

    fn deduct(&mut self, part: &Self) {
        let sorted = self.values_mut().sort();
        part.values().counts().for_each(|(value, count)| sorted.change(value, -(count as i64)));
    }

    fn result(&self, percent: f64) -> Value<'_> {
        let mut values = self.values();
        let sorted = values.sort();
        let place = place_of(percent, sorted.total());
        let between = |(lower, upper): (f64, f64)| match place.fract() {
            0.0 | 0.5 => lower.midpoint(upper),
            share => lower + (upper - lower) * share,
        };
        sorted.at(place as u64).zip(sorted.at(place.ceil() as u64)).map(between).into()
    }

    fn merge_cost(&self) -> usize {
        let values = self.values();
        values.sorted.len() + values.unsorted.len()
    }

    fn heap_size(&self) -> usize {
        let values = self.values();
        values.sorted.heap_size() + values.unsorted.capacity() * size_of::<Ordinal>()
    }

    fn shards(&self) -> Option<impl Iterator<Item = (u16, Self::Stored)>> {
        let mut counts = Vec::from_iter(self.values().sort().counts()).into_iter().peekable();
        let mut bytes = Vec::new();
        Some(std::iter::from_fn(move || {
            let shard = shards::shard_of(float_of(counts.peek()?.0).into(), &mut bytes);
            Some((shard, stored_counts(counts.by_ref().take(VALUES_PER_SHARD))))
        }))
    }

    fn close_shards(&mut self) {
        let mut values = std::mem::take(self.values_mut());
        let mut selection = values.selection.take().unwrap_or_default();
        values.counts().for_each(|(value, count)| selection.add(value, count));
        self.values_mut().selection = Some(selection);
    }

    fn end_pass(&mut self, percent: f64) -> bool {
        self.close_shards();
        let Some(mut selection) = self.values_mut().selection.take().filter(|selection| selection.total() > 0) else {
            return false;
        };
        let total = selection.total();
        let rank = place_of(percent, total) as u64;
        let Some([lower, upper]) = selection.end_pass(rank) else {
            self.values_mut().selection = Some(selection);
            return true;
        };
        // These two give the result that all the values would.
        let counts = [(lower, rank + 1), (upper, total - rank - 1)];
        self.values_mut().sorted.add_sorted(counts.into_iter().filter(|&(_, count)| count > 0), counts.len());
        false
    }

    fn store(&self) -> Self::Stored {
        stored_counts(self.values().sort().counts())
    }

    fn load(stored: Self::Stored) -> Self {
        let load = |(value, count)| Some((ordinal_of(OwnedValue::from(value).get().as_f64()?), count));
        let mut counts = Vec::from_iter(stored.0.into_iter().filter_map(load));
        counts.sort_unstable();
        let mut values = Values::default();
        values.sorted.add_sorted(counts.iter().copied(), counts.len());
        Self(values.into())
    }
}
