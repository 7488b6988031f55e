//! One function's states in groups whose results are asked for again and again, and whose rows may be taken back.

use millrace_data::{Column, Origins, OwnedValue, Time, Value, heap_size};

use super::exact::{ExactSpread, ExactSum};
use super::states::Store;
use super::{AggregateSpec, Events, States, stored};
use crate::changes::SortedMap;

/// Which of a group's values decide a result.
#[derive(Clone, Copy, PartialEq)]
enum Deciding {
    All,
    Lowest,
    Highest,
    Earliest,
    Latest,
}

/// A value that is kept since it cannot be deducted. Those that decide are at one end of the order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Kept {
    /// Null unless the function has a second field.
    rank: OwnedValue,
    /// Zero unless it matters to the function.
    time: (Time, u32),
    value: OwnedValue,
}

impl Kept {
    fn size(&self) -> usize {
        3 * size_of::<(Self, i64)>() / 2 + heap_size(&self.rank) + heap_size(&self.value)
    }
}

enum Form {
    Folded(Box<dyn Store>),
    Kept { values: Vec<SortedMap<Kept, i64>>, deciding: Deciding, bytes: usize },
}

pub struct RunningStates {
    spec: AggregateSpec,
    takes_back: bool,
    form: Form,
}

/// Groups that each have the slots of one result.
#[derive(Default)]
pub struct SlotGroups {
    slots: Vec<u32>,
    /// The group of each slot.
    owners: Vec<u32>,
    count: usize,
}

impl SlotGroups {
    /// It may have no slots.
    pub fn push(&mut self, slots: impl Iterator<Item = u32>) {
        self.slots.extend(slots);
        self.owners.resize(self.slots.len(), self.count as u32);
        self.count += 1;
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    fn have_one_each(&self) -> bool {
        self.owners.iter().copied().eq(0..self.count as u32)
    }
}

/// `None` for a function whose states cannot have rows deducted.
fn new_store(spec: &AggregateSpec, takes_back: bool) -> Option<Box<dyn Store>> {
    let own = States::new(spec).store;
    Some(match spec.function.name {
        _ if !takes_back || own.deducts() => own,
        "sum" => Box::<Vec<ExactSum<false>>>::default(),
        "avg" => Box::<Vec<ExactSum<true>>>::default(),
        "stddev" => Box::<Vec<ExactSpread<true, true>>>::default(),
        "var" => Box::<Vec<ExactSpread<false, true>>>::default(),
        "stddev_pop" => Box::<Vec<ExactSpread<true, false>>>::default(),
        "var_pop" => Box::<Vec<ExactSpread<false, false>>>::default(),
        _ => return None,
    })
}

impl RunningStates {
    /// Without `takes_back`, every weight is 1.
    pub fn new(spec: &AggregateSpec, takes_back: bool) -> Self {
        let deciding = match spec.function.name {
            "min" | "min_text" | "arg_min" => Deciding::Lowest,
            "max" | "max_text" | "arg_max" => Deciding::Highest,
            "first" => Deciding::Earliest,
            "last" => Deciding::Latest,
            _ => Deciding::All,
        };
        let form =
            new_store(spec, takes_back).map_or(Form::Kept { values: Vec::new(), deciding, bytes: 0 }, Form::Folded);
        Self { spec: spec.clone(), takes_back, form }
    }

    fn empty_store(&self) -> Box<dyn Store> {
        new_store(&self.spec, self.takes_back).unwrap_or_else(|| States::new(&self.spec).store)
    }

    pub fn resize(&mut self, slots: usize) {
        match &mut self.form {
            Form::Folded(store) => store.resize(slots),
            Form::Kept { values, .. } => values.resize_with(slots, SortedMap::default),
        }
    }

    /// Takes a slot for each row, and a weight unless all are 1.
    pub fn change(&mut self, slots: &[u32], weights: &[i64], events: &Events) {
        let needs_time = self.spec.needs_time() || self.spec.function.needs_nanos() && events.ranks.is_none();
        match &mut self.form {
            Form::Folded(store) if weights.is_empty() => {
                store.add(slots, &Vec::from_iter(0..slots.len() as u32), events)
            }
            Form::Folded(store) => store.add_weighted(slots, weights, events),
            Form::Kept { values, bytes, .. } => {
                for (row, &slot) in slots.iter().enumerate() {
                    let event = events.get(row);
                    if event.value.is_null() || event.rank.is_some_and(Value::is_null) {
                        continue;
                    }
                    let time = if needs_time { (event.order.time, event.order.nanos) } else { Default::default() };
                    let kept = Kept { rank: event.rank.unwrap_or_default().into(), time, value: event.value.into() };
                    keep(&mut values[slot as usize], kept, weights.get(row).copied().unwrap_or(1), bytes);
                }
            }
        }
    }

    /// Empties a slot. With `into`, that slot gains what it had.
    pub fn clear(&mut self, slot: u32, into: Option<u32>) {
        match &mut self.form {
            Form::Folded(store) => store.clear(slot, into),
            Form::Kept { values, bytes, .. } => {
                for (kept, copies) in std::mem::take(&mut values[slot as usize]).into_entries() {
                    *bytes -= kept.size();
                    if let Some(into) = into {
                        keep(&mut values[into as usize], kept, copies, bytes);
                    }
                }
            }
        }
    }

    pub fn results(&self, groups: &SlotGroups) -> Column {
        let mut results = Column::default();
        if let Form::Folded(store) = &self.form
            && groups.have_one_each()
        {
            store.results(&groups.slots, self.spec.parameter, &mut results);
            return results;
        }
        let mut merged = self.empty_store();
        merged.resize(groups.count);
        match &self.form {
            Form::Folded(store) => merged.merge(&groups.owners, &*store.copy(&groups.slots), 0),
            Form::Kept { values, deciding, .. } => {
                let mut rows = KeptRows::default();
                for (&slot, &owner) in groups.slots.iter().zip(&groups.owners) {
                    let values = &values[slot as usize];
                    let end = match deciding {
                        Deciding::Lowest | Deciding::Earliest => values.iter().next(),
                        Deciding::Highest | Deciding::Latest => values.iter().next_back(),
                        Deciding::All => None,
                    };
                    let all = values.iter().take_while(|_| *deciding == Deciding::All);
                    for (kept, &copies) in end.map(|(kept, _)| (kept, &1)).into_iter().chain(all) {
                        (0..copies).for_each(|_| rows.push(owner, kept, &self.spec, &mut *merged));
                    }
                }
                rows.add_to(&self.spec, &mut *merged);
            }
        }
        merged.results(&Vec::from_iter(0..groups.count as u32), self.spec.parameter, &mut results);
        results
    }

    pub fn size(&self) -> usize {
        match &self.form {
            Form::Folded(store) => store.size(),
            Form::Kept { values, bytes, .. } => size_of_val(&values[..]) + bytes,
        }
    }

    /// Appends a slot's state.
    pub fn encode(&self, slot: u32, bytes: &mut Vec<u8>) -> bincode::Result<()> {
        match &self.form {
            Form::Folded(store) => store.encode(slot, bytes),
            Form::Kept { values, .. } => {
                let store = |(Kept { rank, time: (time, nanos), value }, &copies): (&Kept, &i64)| stored::KeptValue {
                    rank: rank.get().into(),
                    time: time.0,
                    nanos: *nanos,
                    value: value.get().into(),
                    copies,
                };
                bincode::serialize_into(bytes, &Vec::from_iter(values[slot as usize].iter().map(store)))
            }
        }
    }

    /// Fills empty slots from what was [encoded](Self::encode) of as many, one after another.
    pub fn decode(&mut self, slots: &[u32], mut encoded: &[u8]) -> bincode::Result<()> {
        let mut decoded = self.empty_store();
        match &mut self.form {
            Form::Folded(store) => {
                decoded.decode(encoded)?;
                store.merge(slots, &*decoded, 0);
            }
            Form::Kept { values, bytes, .. } => {
                for &slot in slots {
                    for saved in bincode::deserialize_from::<_, Vec<stored::KeptValue>>(&mut encoded)? {
                        let time = (Time(saved.time), saved.nanos);
                        let kept = Kept { rank: saved.rank.into(), time, value: saved.value.into() };
                        keep(&mut values[slot as usize], kept, saved.copies, bytes);
                    }
                }
            }
        }
        Ok(())
    }
}

fn keep(values: &mut SortedMap<Kept, i64>, kept: Kept, weight: i64, bytes: &mut usize) {
    let size = kept.size();
    values.update(kept, |copies| {
        *bytes -= if *copies > 0 { size } else { 0 };
        *copies += weight;
        *bytes += if *copies > 0 { size } else { 0 };
        *copies > 0
    });
}

/// Kept values on their way into a function.
#[derive(Default)]
struct KeptRows {
    owners: Vec<u32>,
    values: Column,
    ranks: Column,
    times: Vec<Time>,
    nanos: Vec<u32>,
}

impl KeptRows {
    fn push(&mut self, owner: u32, kept: &Kept, spec: &AggregateSpec, store: &mut dyn Store) {
        self.owners.push(owner);
        self.values.push(kept.value.get());
        self.ranks.push(kept.rank.get());
        self.times.push(kept.time.0);
        self.nanos.push(kept.time.1);
        if millrace_data::Batch::is_full(self.owners.len(), self.values.size() + self.ranks.size()) {
            std::mem::take(self).add_to(spec, store);
        }
    }

    fn add_to(self, spec: &AggregateSpec, store: &mut dyn Store) {
        let events = Events {
            values: Some(&self.values),
            ranks: spec.rank.is_some().then_some(&self.ranks),
            times: &self.times,
            nanos: &self.nanos,
            origins: &Origins::None,
        };
        store.add(&self.owners, &Vec::from_iter(0..self.owners.len() as u32), &events);
    }
}
