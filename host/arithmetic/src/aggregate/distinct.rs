use hashbrown::HashMap;
use millrace_data::{EventOrder, KeyList, OwnedValue, Value, group_key, heap_size, key};

use super::{Aggregate, SHARDS, stored};

#[derive(Clone, Default)]
pub struct Distinct {
    /// Each value as a key, with the number of times that it occurs.
    counts: HashMap<OwnedValue, u64>,
    /// How many more there were in shards that have been closed.
    closed: u64,
    /// The bytes that the values have beside their own.
    on_heap: usize,
}

impl Distinct {
    fn count(&mut self, value: OwnedValue, times: u64) {
        let bytes = heap_size(&value);
        *self.counts.entry(value).or_insert_with(|| {
            self.on_heap += bytes;
            0
        }) += times;
    }
}

impl Aggregate for Distinct {
    type Stored = stored::Tally;

    const DEDUCTS: bool = true;

    fn add(&mut self, value: Value, _: EventOrder) {
        self.count(group_key(value).into(), 1);
    }

    fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|(value, &times)| self.count(value.clone(), times));
        self.closed += other.closed;
    }

    fn deduct(&mut self, other: &Self) {
        for (value, count) in &other.counts {
            match self.counts.get_mut(value) {
                Some(held) if *held > *count => *held -= count,
                _ => self.on_heap -= self.counts.remove_entry(value).map_or(0, |(value, _)| heap_size(&value)),
            }
        }
        self.counts.shrink_to(4 * self.counts.len());
    }

    fn result(&self, _: f64) -> Value<'_> {
        (self.counts.len() as u64 + self.closed).into()
    }

    fn merge_cost(&self) -> usize {
        self.counts.len()
    }

    fn heap_size(&self) -> usize {
        self.counts.allocation_size() + self.on_heap
    }

    fn shards(&self) -> Option<Vec<(u16, Self::Stored)>> {
        let mut bytes = Vec::new();
        let mut shard_of = |value: &OwnedValue| {
            bytes.clear();
            // Equal numbers may be of different kinds.
            let number = matches!(value, OwnedValue::Whole(_) | OwnedValue::Decimal(_)).then(|| value.get().as_f64());
            key::encode(number.map_or(value.get(), Value::from), &mut bytes);
            KeyList::hash_of_encoded(&bytes) as u16 % SHARDS
        };
        let mut values = Vec::from_iter(self.counts.iter().map(|(value, &count)| (shard_of(value), value, count)));
        values.sort_unstable_by_key(|&(shard, ..)| shard);
        let store = |shard: &[(u16, &OwnedValue, u64)]| {
            (shard[0].0, stored::Tally(shard.iter().map(|&(_, value, count)| (value.get().into(), count)).collect()))
        };
        Some(values.chunk_by(|one, next| one.0 == next.0).map(store).collect())
    }

    fn close_shards(&mut self) {
        *self = Self { closed: self.closed + self.counts.len() as u64, ..Self::default() };
    }

    fn store(&self) -> Self::Stored {
        stored::Tally(self.counts.iter().map(|(value, &count)| (value.get().into(), count)).collect())
    }

    fn load(stored: Self::Stored) -> Self {
        let mut state = Self { counts: HashMap::with_capacity(stored.0.len()), ..Self::default() };
        for (value, count) in stored.0 {
            state.count(group_key(OwnedValue::from(value).get()).into(), count);
        }
        state
    }
}
