use std::hash::{Hash, Hasher};

use hashbrown::HashMap;
use millrace_data::{EventOrder, OwnedValue, Value, group_key, heap_size, key};

use super::counts::Counts;
use super::{Aggregate, shards, stored};

/// Text of up to 15 bytes, as a key has it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ShortText([u8; 16]);

impl ShortText {
    #[inline(always)]
    fn of(text: &str) -> Option<Self> {
        key::code_of_text(text.as_bytes()).map(|code| Self(code.to_le_bytes()))
    }
}

impl Hash for ShortText {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(u128::from_ne_bytes(self.0));
    }
}

/// Most values are whole numbers or short texts, which need less room and no memory of their own.
#[derive(Clone, Default)]
pub struct Distinct {
    wholes: Counts<i64>,
    short_texts: Counts<ShortText>,
    others: HashMap<OwnedValue, u64>,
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
        let wholes = self.wholes.iter().map(|&(whole, count)| (whole.into(), count));
        let short_texts = self.short_texts.iter().map(|(ShortText(code), count)| (key::decode(&mut &code[..]), *count));
        wholes.chain(short_texts).chain(self.others.iter().map(|(value, &count)| (value.get(), count)))
    }

    /// Takes a [`group_key`], which is never empty text.
    #[inline(always)]
    fn count(&mut self, value: Value, times: u64) {
        match value {
            Value::Whole(whole) if let Ok(whole) = whole.try_into() => self.wholes.add(whole, times),
            Value::Text(text) if let Some(text) = ShortText::of(text) => self.short_texts.add(text, times),
            _ => self.count_any(value, times),
        }
    }

    fn count_any(&mut self, key: Value, times: u64) {
        if let Value::Whole(whole) = key.canonical()
            && let Ok(whole) = whole.try_into()
        {
            return self.wholes.add(whole, times);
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
    const FETCHES: bool = true;

    #[inline(always)]
    fn fetch(&self, value: Value) {
        match value {
            Value::Whole(whole) => self.wholes.fetch(whole as i64),
            Value::Text(text) if let Some(text) = ShortText::of(text) => self.short_texts.fetch(text),
            _ => {}
        }
    }

    #[inline]
    fn add(&mut self, value: Value, _: EventOrder) {
        self.count(group_key(value), 1);
    }

    fn merge(&mut self, other: &Self) {
        self.wholes.merge(&other.wholes);
        self.short_texts.merge(&other.short_texts);
        for (value, &times) in &other.others {
            match self.others.get_mut(value) {
                Some(count) => *count += times,
                None => self.count_any(value.get(), times),
            }
        }
        self.closed += other.closed;
    }

    fn deduct(&mut self, other: &Self) {
        self.wholes.deduct(&other.wholes);
        self.short_texts.deduct(&other.short_texts);
        for (value, count) in &other.others {
            match self.others.get_mut(value) {
                Some(held) if *held > *count => *held -= count,
                _ => self.on_heap -= self.others.remove_entry(value).map_or(0, |(value, _)| heap_size(&value)),
            }
        }
        self.others.shrink_to(4 * self.others.len());
    }

    fn result(&self, _: f64) -> Value<'_> {
        (self.len() as u64 + self.closed).into()
    }

    fn merge_cost(&self) -> usize {
        self.len()
    }

    fn heap_size(&self) -> usize {
        self.wholes.heap_size() + self.short_texts.heap_size() + self.others.allocation_size() + self.on_heap
    }

    fn shards(&self) -> Option<impl Iterator<Item = (u16, Self::Stored)>> {
        Some(shards::by_value(self.counts().map(|(value, count)| (value, (value.into(), count))), stored::Tally))
    }

    fn close_shards(&mut self) {
        *self = Self { closed: self.closed + self.len() as u64, ..Self::default() };
    }

    fn store(&self) -> Self::Stored {
        stored::Tally(self.counts().map(|(value, count)| (value.into(), count)).collect())
    }

    fn load(stored: Self::Stored) -> Self {
        let mut state = Self::default();
        let counts = Vec::from_iter(stored.0.into_iter().map(|(value, count)| (OwnedValue::from(value), count)));
        let keys = || counts.iter().map(|(value, count)| (group_key(value.get()), *count));
        state.wholes.reserve(keys().filter(|(key, _)| matches!(key, Value::Whole(_))).count());
        state.short_texts.reserve(keys().filter_map(|(key, _)| ShortText::of(key.as_text()?)).count());
        for (key, count) in keys() {
            state.count(key, count);
        }
        state
    }
}
