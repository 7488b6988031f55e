use std::sync::{Mutex, MutexGuard, PoisonError};

use millrace_data::{EventOrder, OwnedValue, Value};

use super::ranked_floats::{Ordinal, RankedFloats, float_of, ordinal_of};
use super::{Aggregate, stored};

/// So many values may always wait to be sorted, and so many more for each different one that has been.
const FEWEST_UNSORTED: usize = 256;
const UNSORTED_PER_SORTED: usize = 32;

#[derive(Clone, Default)]
struct Values {
    sorted: RankedFloats,
    /// To sort many at once is far quicker than to find the place of each.
    unsorted: Vec<Ordinal>,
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

impl Clone for Quantile {
    fn clone(&self) -> Self {
        Self(self.values().clone().into())
    }
}

impl Aggregate for Quantile {
    type Stored = stored::Tally;

    const DEDUCTS: bool = true;

    #[inline]
    fn add(&mut self, value: Value, _: EventOrder) {
        let values = self.values_mut();
        values.unsorted.extend(value.as_f64().map(ordinal_of));
        values.sort_if_many();
    }

    fn merge(&mut self, other: &Self) {
        let (values, other) = (self.values_mut(), other.values());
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
        let place = sorted.total().saturating_sub(1) as f64 * percent / 100.0;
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

    fn store(&self) -> Self::Stored {
        let store = |(value, count)| (Value::Float(float_of(value)).canonical().into(), count);
        stored::Tally(self.values().sort().counts().map(store).collect())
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
