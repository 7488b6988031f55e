//! One function's states for many keys, as a column. Each call does a batch, so the type is looked up once.

use std::any::Any;

use millrace_data::{Column, Decimal, EventOrder, Kind, Origins, Time, Value, Words, make_room, prefetch};
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::rolling::{Frames, Rolling};
use super::sliding::{Sliding, Stacks};
use super::{Aggregate, AggregateSpec, Function, Outcome, push_result};

/// States that take more than this are fetched from memory ahead of their use, so many at a time.
const CACHED_BYTES: usize = 256 << 10;
const FETCHED_AT_ONCE: usize = 64;

/// What a function reads of a batch.
pub struct Events<'a> {
    /// `None` for a count of events.
    pub values: Option<&'a Column>,
    /// For a function that has a second field.
    pub ranks: Option<&'a Column>,
    pub times: &'a [Time],
    /// Empty if all are zero.
    pub nanos: &'a [u32],
    pub origins: &'a Origins,
}

/// What it reads of one row.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// True for a count of events.
    pub value: Value<'a>,
    pub rank: Option<Value<'a>>,
    pub order: EventOrder,
}

impl Event<'_> {
    /// Does nothing if it has a null.
    #[inline(always)]
    pub(super) fn add_to<A: Aggregate>(self, state: &mut A) {
        match (self.value, self.rank) {
            (Value::Null, _) | (_, Some(Value::Null)) => {}
            (value, None) => state.add(value, self.order),
            (value, Some(rank)) => state.add_ranked(value, rank, self.order),
        }
    }
}

impl<'a> Events<'a> {
    /// Only the functions that use it pay for it.
    #[inline(always)]
    fn order_of(&self, row: usize) -> EventOrder {
        let time = self.times.get(row).copied().unwrap_or_default();
        let nanos = self.nanos.get(row).copied().unwrap_or_default();
        EventOrder { time, nanos, origin: self.origins.get(row).unwrap_or_default() }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Event<'a> {
        let value = self.values.map_or(Value::Boolean(true), |values| values.get(row));
        Event { value, rank: self.ranks.map(|ranks| ranks.get(row)), order: self.order_of(row) }
    }
}

/// Its number, and its stored form.
pub type Shard = (u16, Vec<u8>);

/// States are addressed by slot.
pub trait Store: Any + Send + Sync {
    /// New slots start empty.
    fn resize(&mut self, slots: usize);
    /// Adds each of `rows` to the slot at the same index.
    fn add(&mut self, slots: &[u32], rows: &[u32], events: &Events);
    /// Whether rows can be taken out of a state again.
    fn deducts(&self) -> bool {
        false
    }
    /// Adds each row to its slot as often as its weight says. It must be able to [deduct](Self::deducts).
    fn add_weighted(&mut self, _slots: &[u32], _weights: &[i64], _events: &Events) {
        unreachable!("the values of a function that cannot deduct are kept instead")
    }
    /// Merges the states of `other`, from the slot `first` on, into `slots`.
    fn merge(&mut self, slots: &[u32], other: &dyn Store, first: usize);
    /// Empties the slot `from`, and merges what it held into `into`.
    fn clear(&mut self, from: u32, into: Option<u32>);
    /// Does any work that it has put off.
    fn settle(&mut self) {}
    fn results(&self, slots: &[u32], parameter: f64, results: &mut Column);
    fn copy(&self, slots: &[u32]) -> Box<dyn Store>;
    /// The same, for states that are not needed here again.
    fn take(&mut self, slots: &[u32]) -> Box<dyn Store> {
        self.copy(slots)
    }
    fn duplicate(&self) -> Box<dyn Store>;
    fn sliding(&self, parameter: f64) -> Box<dyn Sliding>;
    fn rolling(&self, parameter: f64) -> Box<dyn Rolling>;
    fn size(&self) -> usize;
    /// Appends a state in its stored form.
    fn encode(&self, slot: u32, bytes: &mut Vec<u8>) -> bincode::Result<()>;
    /// The stored forms of a state's [shards](Aggregate::shards), if it has those.
    fn encode_shards(&self, _slot: u32) -> bincode::Result<Option<Vec<Shard>>> {
        Ok(None)
    }
    fn close_shards(&mut self) {}
    /// Answers whether any state [needs its shards again](Aggregate::end_pass).
    fn end_pass(&mut self, _parameter: f64) -> bool {
        false
    }
    /// Adds a slot for each of the stored states.
    fn decode(&mut self, bytes: &[u8]) -> bincode::Result<()>;
    fn slot_count(&self) -> usize;
}

pub(super) fn typed<A: Aggregate>(store: &dyn Store) -> &[A] {
    (store as &dyn Any).downcast_ref::<Vec<A>>().expect("both stages of a window have the same aggregates")
}

fn add_rows<A: Aggregate>(states: &mut [A], slots: &[u32], rows: &[u32], events: &Events) {
    let pairs = slots.iter().zip(rows).map(|(&slot, &row)| (slot as usize, row as usize));
    let Some(column) = events.values else {
        return pairs.for_each(|(slot, row)| states[slot].add(Value::Boolean(true), events.order_of(row)));
    };
    // A loop for each usual kind, in which the function's own match on the kind is compiled away.
    match column.as_words().filter(|_| events.ranks.is_none()) {
        Some(words @ Words { kind: Kind::Whole, .. }) => add_words(states, pairs, words, events, Value::from),
        Some(words @ Words { kind: Kind::Float, .. }) => {
            add_words(states, pairs, words, events, |bits| Value::Float(f64::from_bits(bits as u64)))
        }
        Some(words @ Words { kind: Kind::Decimal, scale, .. }) if let Some(zero) = Decimal::new(0, scale) => {
            add_words(states, pairs, words, events, |units| {
                Value::Decimal(Decimal::new(units.into(), scale).unwrap_or(zero))
            })
        }
        _ => pairs.for_each(|(slot, row)| events.get(row).add_to(&mut states[slot])),
    }
}

/// A state may lie across two lines of the cache.
#[inline(always)]
fn fetch_states<A>(states: &[A], slots: &[u32]) {
    for &slot in slots {
        states
            .get(slot as usize..)
            .unwrap_or_default()
            .iter()
            .take(1 + usize::from(size_of::<A>() > 16))
            .for_each(prefetch);
    }
}

/// Takes pairs of a slot and a row.
#[inline(never)]
fn add_words<A: Aggregate>(
    states: &mut [A],
    pairs: impl Iterator<Item = (usize, usize)>,
    words: Words,
    events: &Events,
    value: impl Fn(i64) -> Value<'static>,
) {
    for (slot, row) in pairs {
        if !words.is_null(row) {
            states[slot].add(value(words.words[row]), events.order_of(row));
        }
    }
}

impl<A: Aggregate> Store for Vec<A> {
    fn resize(&mut self, slots: usize) {
        make_room(self, slots.saturating_sub(self.len()));
        self.resize_with(slots, A::default);
    }

    fn add(&mut self, slots: &[u32], rows: &[u32], events: &Events) {
        if !A::FETCHES && size_of_val(&self[..]) <= CACHED_BYTES {
            return add_rows(self, slots, rows, events);
        }
        for (slots, rows) in slots.chunks(FETCHED_AT_ONCE).zip(rows.chunks(FETCHED_AT_ONCE)) {
            fetch_states(self, slots);
            if let Some(values) = events.values.filter(|_| A::FETCHES) {
                slots.iter().zip(rows).for_each(|(&slot, &row)| self[slot as usize].fetch(values.get(row as usize)));
            }
            add_rows(self, slots, rows, events);
        }
    }

    fn deducts(&self) -> bool {
        A::DEDUCTS
    }

    fn add_weighted(&mut self, slots: &[u32], weights: &[i64], events: &Events) {
        for (row, (&slot, &weight)) in slots.iter().zip(weights).enumerate() {
            let state = &mut self[slot as usize];
            if weight == 1 {
                events.get(row).add_to(state);
                continue;
            }
            // It is doubled for each bit of the weight.
            let mut copies = A::default();
            events.get(row).add_to(&mut copies);
            let mut bits = weight.unsigned_abs();
            while bits > 0 {
                match (bits & 1 == 1, weight > 0) {
                    (true, true) => state.include(&copies),
                    (true, false) => state.deduct(&copies),
                    (false, _) => {}
                }
                bits >>= 1;
                if bits > 0 {
                    copies.merge(&copies.clone());
                }
            }
        }
    }

    fn merge(&mut self, slots: &[u32], other: &dyn Store, first: usize) {
        for (slots, others) in slots.chunks(FETCHED_AT_ONCE).zip(typed::<A>(other)[first..].chunks(FETCHED_AT_ONCE)) {
            fetch_states(self, slots);
            slots.iter().zip(others).for_each(|(&slot, state)| self[slot as usize].merge(state));
        }
    }

    fn clear(&mut self, from: u32, into: Option<u32>) {
        let mut state = std::mem::take(&mut self[from as usize]);
        if let Some(into) = into {
            let kept = &mut self[into as usize];
            if state.merge_cost() > kept.merge_cost() {
                std::mem::swap(kept, &mut state);
            }
            kept.merge(&state);
        }
    }

    fn results(&self, slots: &[u32], parameter: f64, results: &mut Column) {
        slots.iter().for_each(|&slot| push_result::<A>(self[slot as usize].result(parameter).get(), results));
    }

    fn copy(&self, slots: &[u32]) -> Box<dyn Store> {
        Box::new(Vec::from_iter(slots.iter().map(|&slot| self[slot as usize].clone())))
    }

    fn take(&mut self, slots: &[u32]) -> Box<dyn Store> {
        Box::new(Vec::from_iter(slots.iter().map(|&slot| std::mem::take(&mut self[slot as usize]))))
    }

    fn duplicate(&self) -> Box<dyn Store> {
        Box::new(self.clone())
    }

    fn sliding(&self, parameter: f64) -> Box<dyn Sliding> {
        Box::new(Stacks::<A>::new(parameter))
    }

    fn rolling(&self, parameter: f64) -> Box<dyn Rolling> {
        Box::new(Frames::<A>::new(parameter))
    }

    fn size(&self) -> usize {
        self.capacity() * size_of::<A>() + self.iter().map(A::heap_size).sum::<usize>()
    }

    fn encode(&self, slot: u32, bytes: &mut Vec<u8>) -> bincode::Result<()> {
        bincode::serialize_into(bytes, &self[slot as usize].store())
    }

    fn encode_shards(&self, slot: u32) -> bincode::Result<Option<Vec<Shard>>> {
        let encode = |(shard, state)| Ok((shard, bincode::serialize(&state)?));
        self[slot as usize].shards().map(|shards| shards.map(encode).collect()).transpose()
    }

    fn close_shards(&mut self) {
        self.iter_mut().for_each(A::close_shards);
    }

    fn end_pass(&mut self, parameter: f64) -> bool {
        self.iter_mut().fold(false, |needs_more, state| state.end_pass(parameter) | needs_more)
    }

    fn decode(&mut self, mut bytes: &[u8]) -> bincode::Result<()> {
        while !bytes.is_empty() {
            self.push(A::load(bincode::deserialize_from(&mut bytes)?));
        }
        Ok(())
    }

    fn slot_count(&self) -> usize {
        self.len()
    }
}

/// A [`Store`] that knows its function, so that it can be sent.
pub struct States {
    function: &'static Function,
    pub store: Box<dyn Store>,
}

impl States {
    pub fn new(AggregateSpec { function, opaque, .. }: &AggregateSpec) -> Self {
        Self { function, store: opaque.as_ref().map_or_else(function.new, |opaque| Box::new(opaque.store())) }
    }

    pub fn copy(&self, slots: &[u32]) -> Self {
        Self { function: self.function, store: self.store.copy(slots) }
    }

    pub fn take(&mut self, slots: &[u32]) -> Self {
        Self { function: self.function, store: self.store.take(slots) }
    }
}

impl Clone for States {
    fn clone(&self) -> Self {
        Self { function: self.function, store: self.store.duplicate() }
    }
}

impl Serialize for States {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        for slot in 0..self.store.slot_count() as u32 {
            self.store.encode(slot, &mut bytes).map_err(S::Error::custom)?;
        }
        (self.function.name, serde_bytes::Bytes::new(&bytes)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for States {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, bytes) = <(String, serde_bytes::ByteBuf)>::deserialize(deserializer)?;
        let function = Function::sent_as(&name).ok_or_else(|| D::Error::custom("unknown aggregate"))?;
        let mut states = Self { function, store: (function.new)() };
        states.store.decode(&bytes).map_err(D::Error::custom)?;
        Ok(states)
    }
}
