use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use hashbrown::{DefaultHashBuilder, HashMap};
use millrace_data::{EventOrder, KeyList, OwnedValue, Value, group_key, heap_size, key};

use super::{Aggregate, SHARDS, stored};

/// All sets have one random seed, so that a merge goes through both in the order of their memory.
#[derive(Clone, Copy, Default)]
struct SharedSeed;

impl BuildHasher for SharedSeed {
    type Hasher = <DefaultHashBuilder as BuildHasher>::Hasher;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        static SEEDED: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);
        SEEDED.build_hasher()
    }
}

/// Each value, with the number of times that it occurs.
type Counts<T> = HashMap<T, u64, SharedSeed>;

/// Text of up to 15 bytes, as a key has it.
type ShortText = [u8; 16];

fn merge_counts<T: Hash + Eq + Copy>(counts: &mut Counts<T>, other: &Counts<T>) {
    if counts.is_empty() && 2 * other.len() > other.capacity() / 2 {
        return counts.clone_from(other);
    }
    // A smaller table that is filled in the order of a larger one's hashes would crowd at its start.
    counts.reserve(other.len().saturating_sub(counts.len() / 2));
    other.iter().for_each(|(&value, count)| *counts.entry(value).or_default() += count);
}

/// `forget` takes each value that no longer occurs.
fn deduct_counts<T: Hash + Eq>(counts: &mut Counts<T>, other: &Counts<T>, mut forget: impl FnMut(T)) {
    for (value, count) in other {
        match counts.get_mut(value) {
            Some(held) if *held > *count => *held -= count,
            _ => counts.remove_entry(value).into_iter().for_each(|(value, _)| forget(value)),
        }
    }
    counts.shrink_to(4 * counts.len());
}

/// Most values are whole numbers or short texts, which need less room and no memory of their own.
#[derive(Clone, Default)]
pub struct Distinct {
    wholes: Counts<i64>,
    short_texts: Counts<ShortText>,
    others: Counts<OwnedValue>,
    /// How many more there were in shards that have been closed.
    closed: u64,
    /// The bytes that the values have beside their own.
    on_heap: usize,
}

impl Distinct {
    fn len(&self) -> usize {
        self.wholes.len() + self.short_texts.len() + self.others.len()
    }

    fn counts(&self) -> impl Iterator<Item = (Value<'_>, u64)> {
        let wholes = self.wholes.iter().map(|(&whole, &count)| (whole.into(), count));
        let short_texts = self.short_texts.iter().map(|(code, &count)| (key::decode(&mut &code[..]), count));
        wholes.chain(short_texts).chain(self.others.iter().map(|(value, &count)| (value.get(), count)))
    }

    /// Takes a [`group_key`], which is never empty text.
    #[inline(always)]
    fn count(&mut self, value: Value, times: u64) {
        match value {
            Value::Whole(whole) if let Ok(whole) = whole.try_into() => *self.wholes.entry(whole).or_default() += times,
            Value::Text(text) if let Some(code) = key::code_of_text(text.as_bytes()) => {
                *self.short_texts.entry(code.to_le_bytes()).or_default() += times;
            }
            _ => self.count_any(value, times),
        }
    }

    fn count_any(&mut self, key: Value, times: u64) {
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

    #[inline]
    fn add(&mut self, value: Value, _: EventOrder) {
        self.count(group_key(value), 1);
    }

    fn merge(&mut self, other: &Self) {
        merge_counts(&mut self.wholes, &other.wholes);
        merge_counts(&mut self.short_texts, &other.short_texts);
        self.others.reserve(other.others.len().saturating_sub(self.others.len() / 2));
        for (value, &times) in &other.others {
            match self.others.get_mut(value) {
                Some(count) => *count += times,
                None => self.count_any(value.get(), times),
            }
        }
        self.closed += other.closed;
    }

    fn deduct(&mut self, other: &Self) {
        deduct_counts(&mut self.wholes, &other.wholes, drop);
        deduct_counts(&mut self.short_texts, &other.short_texts, drop);
        deduct_counts(&mut self.others, &other.others, |value| self.on_heap -= heap_size(&value));
    }

    fn result(&self, _: f64) -> Value<'_> {
        (self.len() as u64 + self.closed).into()
    }

    fn merge_cost(&self) -> usize {
        self.len()
    }

    fn heap_size(&self) -> usize {
        self.wholes.allocation_size()
            + self.short_texts.allocation_size()
            + self.others.allocation_size()
            + self.on_heap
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
