use hashbrown::HashMap;
use millrace_data::{EventOrder, KeyList, OwnedValue, Value, group_key, heap_size, key};

use super::{Aggregate, SHARDS, stored};

#[derive(Clone, Default)]
pub struct Distinct {
    /// Each value as a key, with the number of times that it occurs. Most are whole numbers, which need a third of the room.
    wholes: HashMap<i64, u64>,
    others: HashMap<OwnedValue, u64>,
    /// How many more there were in shards that have been closed.
    closed: u64,
    /// The bytes that the values have beside their own.
    on_heap: usize,
}

impl Distinct {
    fn len(&self) -> usize {
        self.wholes.len() + self.others.len()
    }

    fn counts(&self) -> impl Iterator<Item = (Value<'_>, u64)> {
        let wholes = self.wholes.iter().map(|(&whole, &count)| (whole.into(), count));
        wholes.chain(self.others.iter().map(|(value, &count)| (value.get(), count)))
    }

    #[inline]
    fn count(&mut self, key: Value, times: u64) {
        if let Value::Whole(whole) = key.canonical()
            && let Ok(whole) = whole.try_into()
        {
            return *self.wholes.entry(whole).or_default() += times;
        }
        let value = OwnedValue::from(key);
        let bytes = heap_size(&value);
        *self.others.entry(value).or_insert_with(|| {
            self.on_heap += bytes;
            0
        }) += times;
    }
}

impl Aggregate for Distinct {
    type Stored = stored::Tally;

    const DEDUCTS: bool = true;

    fn add(&mut self, value: Value, _: EventOrder) {
        self.count(group_key(value), 1);
    }

    fn merge(&mut self, other: &Self) {
        other.counts().for_each(|(value, times)| self.count(value, times));
        self.closed += other.closed;
    }

    fn deduct(&mut self, other: &Self) {
        for (whole, count) in &other.wholes {
            match self.wholes.get_mut(whole) {
                Some(held) if *held > *count => *held -= count,
                _ => _ = self.wholes.remove(whole),
            }
        }
        for (value, count) in &other.others {
            match self.others.get_mut(value) {
                Some(held) if *held > *count => *held -= count,
                _ => self.on_heap -= self.others.remove_entry(value).map_or(0, |(value, _)| heap_size(&value)),
            }
        }
        self.wholes.shrink_to(4 * self.wholes.len());
        self.others.shrink_to(4 * self.others.len());
    }

    fn result(&self, _: f64) -> Value<'_> {
        (self.len() as u64 + self.closed).into()
    }

    fn merge_cost(&self) -> usize {
        self.len()
    }

    fn heap_size(&self) -> usize {
        self.wholes.allocation_size() + self.others.allocation_size() + self.on_heap
    }

    fn shards(&self) -> Option<Vec<(u16, Self::Stored)>> {
        let mut bytes = Vec::new();
        let mut shard_of = |value: Value| {
            bytes.clear();
            // Equal numbers may be of different kinds.
            let number = matches!(value, Value::Whole(_) | Value::Decimal(_)).then(|| value.as_f64());
            key::encode(number.map_or(value, Value::from), &mut bytes);
            KeyList::hash_of_encoded(&bytes) as u16 % SHARDS
        };
        let mut values = Vec::from_iter(self.counts().map(|(value, count)| (shard_of(value), value, count)));
        values.sort_unstable_by_key(|&(shard, ..)| shard);
        let store = |shard: &[(u16, Value, u64)]| {
            (shard[0].0, stored::Tally(shard.iter().map(|&(_, value, count)| (value.into(), count)).collect()))
        };
        Some(values.chunk_by(|one, next| one.0 == next.0).map(store).collect())
    }

    fn close_shards(&mut self) {
        *self = Self { closed: self.closed + self.len() as u64, ..Self::default() };
    }

    fn store(&self) -> Self::Stored {
        stored::Tally(self.counts().map(|(value, count)| (value.into(), count)).collect())
    }

    fn load(stored: Self::Stored) -> Self {
        let mut state = Self::default();
        for (value, count) in stored.0 {
            state.count(group_key(OwnedValue::from(value).get()), count);
        }
        state
    }
}
