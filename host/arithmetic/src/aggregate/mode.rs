use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::OnceLock;

use millrace_data::{EventOrder, OwnedValue, Value, heap_size};

use super::tally::Tally;
use super::{Aggregate, shards, stored};

/// The commonest of fewer values than this is found by looking at them all.
const FEWEST_INDEXED: usize = 32;

/// The commonest value. Of several that are level, the lowest.
#[derive(Clone, Default)]
pub struct Mode {
    tally: Tally<OwnedValue>,
    /// The same, commonest first. It is made for the first result, since more may then be asked for after each row.
    by_count: OnceLock<BTreeSet<(Reverse<u64>, OwnedValue)>>,
    /// The bytes that the values have beside their own.
    on_heap: usize,
}

impl Mode {
    fn change(&mut self, value: OwnedValue, by: i64) {
        let before = self.tally.0.get(&value).copied().unwrap_or(0);
        let after = before.saturating_add_signed(by);
        self.on_heap += if after > 0 { heap_size(&value) } else { 0 };
        self.on_heap -= if before > 0 { heap_size(&value) } else { 0 };
        if let Some(by_count) = self.by_count.get_mut() {
            let held = by_count.take(&(Reverse(before), value.clone())).map_or_else(|| value.clone(), |(_, held)| held);
            by_count.extend((after > 0).then_some((Reverse(after), held)));
        }
        if after > 0 {
            self.tally.0.insert(value, after)
        } else {
            self.tally.0.remove(&value)
        };
    }
}

impl Aggregate for Mode {
    type Stored = stored::Tally;

    const DEDUCTS: bool = true;

    fn add(&mut self, value: Value, _: EventOrder) {
        self.change(value.into(), 1);
    }

    fn merge(&mut self, other: &Self) {
        other.tally.0.iter().for_each(|(value, &count)| self.change(value.clone(), count as i64));
    }

    fn deduct(&mut self, part: &Self) {
        part.tally.0.iter().for_each(|(value, &count)| self.change(value.clone(), -(count as i64)));
    }

    fn result(&self, _: f64) -> Value<'_> {
        let counts = self.tally.0.iter();
        if counts.len() < FEWEST_INDEXED {
            return counts.min_by_key(|(_, count)| Reverse(**count)).map(|(value, _)| value.get()).into();
        }
        let by_count =
            self.by_count.get_or_init(|| counts.map(|(value, &count)| (Reverse(count), value.clone())).collect());
        by_count.first().map(|(_, value)| value.get()).into()
    }

    fn merge_cost(&self) -> usize {
        self.tally.0.len()
    }

    fn heap_size(&self) -> usize {
        (self.tally.heap_size() + self.on_heap) * (1 + usize::from(self.by_count.get().is_some()))
    }

    fn shards(&self) -> Option<impl Iterator<Item = (u16, Self::Stored)>> {
        let counts = self.tally.0.iter().map(|(value, &count)| (value.get(), (value.get().into(), count)));
        Some(shards::by_value(counts, stored::Tally))
    }

    fn close_shards(&mut self) {
        let counts = std::mem::take(self).tally.0.into_iter();
        if let Some((value, count)) = counts.min_by_key(|&(_, count)| Reverse(count)) {
            self.change(value, count as i64);
        }
    }

    fn store(&self) -> Self::Stored {
        self.tally.store()
    }

    fn load(stored: Self::Stored) -> Self {
        let tally = Tally::load(stored);
        Self { on_heap: tally.0.keys().map(heap_size).sum(), tally, by_count: OnceLock::new() }
    }
}
