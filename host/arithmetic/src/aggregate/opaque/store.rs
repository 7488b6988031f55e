//! A column of opaque states, with the rows and states that are still to be folded into them.

use std::any::Any;
use std::sync::Arc;

use millrace_data::{Batch, Column, Kind, Table, make_room};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::sliding::OpaqueStacks;
use super::{CALL_BYTES, Calls, Groups, Rows};
use crate::aggregate::states::Store;
use crate::aggregate::{Events, Rolling, Sliding, stored};

/// Work waits until it is this many times as large as the states, each of which a call decodes and encodes.
const WAITING_PER_STATE: usize = 16;
const LEAST_WAITING: usize = 16 << 10;
const UNNUMBERED: u32 = u32::MAX;

pub(super) type State = SmallVec<[u8; 24]>;

/// What is still to be folded in. Its owners are slots, or indexes into a list of slots.
#[derive(Default)]
struct Work {
    merges: Groups,
    rows: Vec<Rows>,
    bytes_of_rows: usize,
}

impl Work {
    fn size(&self) -> usize {
        self.merges.size() + self.bytes_of_rows
    }

    fn entries(&self) -> usize {
        self.merges.owners.len() + self.rows.iter().map(|rows| rows.owners.len()).sum::<usize>()
    }

    fn owners(&mut self) -> impl Iterator<Item = &mut u32> {
        self.merges.owners.iter_mut().chain(self.rows.iter_mut().flat_map(|rows| &mut rows.owners))
    }

    /// That of some owners, which are numbered from the first of them.
    fn part(&self, owners: std::ops::Range<u32>) -> Self {
        let mut part = Self::default();
        let merges = self.merges.owners.iter().zip(self.merges.states.iter());
        merges
            .filter(|(owner, _)| owners.contains(owner))
            .for_each(|(owner, state)| part.merges.push(owner - owners.start, state));
        for rows in &self.rows {
            let (indexes, owners): (Vec<u32>, _) = (0..)
                .zip(&rows.owners)
                .filter(|(_, owner)| owners.contains(owner))
                .map(|(index, owner)| (index, owner - owners.start))
                .unzip();
            if !indexes.is_empty() {
                let columns = rows.table.columns.iter().map(|column| column.take(&indexes)).collect();
                let times = indexes.iter().map_while(|&index| rows.table.times.get(index as usize).copied()).collect();
                part.rows.push(Rows { table: Table { times, columns }, owners, are_retracted: rows.are_retracted });
            }
        }
        part
    }
}

#[derive(Default)]
pub(super) struct Slots {
    /// `None` in states that came from another node, which are only read.
    pub calls: Option<Arc<Calls>>,
    pub states: Vec<State>,
    waiting: Work,
    /// By slot, while those that have work are being numbered.
    numbers: Vec<u32>,
}

impl Slots {
    pub fn new(calls: Option<Arc<Calls>>) -> Self {
        Self { calls, ..Self::default() }
    }

    pub fn resize(&mut self, slots: usize) {
        let more = slots.saturating_sub(self.states.len());
        make_room(&mut self.states, more);
        self.states.resize_with(slots, State::new);
    }

    pub fn merge<'a>(&mut self, states: impl Iterator<Item = (u32, &'a State)>) {
        let patience = self.patience();
        for (slot, state) in states {
            match &mut self.states[slot as usize] {
                empty if empty.is_empty() => *empty = State::from_slice(state),
                _ => self.waiting.merges.push(slot, state),
            }
            if self.waiting.size() >= patience {
                self.settle();
            }
        }
    }

    /// How many bytes of work may wait.
    fn patience(&self) -> usize {
        let typical = self.calls.as_ref().map_or(0, |calls| calls.typical_state());
        (WAITING_PER_STATE * typical * self.states.len()).clamp(LEAST_WAITING, CALL_BYTES)
    }

    /// Does the work that waits.
    pub fn settle(&mut self) {
        if self.waiting.size() == 0 {
            return;
        }
        let mut work = std::mem::take(&mut self.waiting);
        let slots = match work.entries() >= self.states.len() {
            true => Vec::from_iter(0..self.states.len() as u32),
            false => self.number_owners(&mut work),
        };
        self.fold(&slots, work);
    }

    /// Returns the slots that have work, whose owners become indexes into those.
    fn number_owners(&mut self, work: &mut Work) -> Vec<u32> {
        self.numbers.resize(self.states.len(), UNNUMBERED);
        let mut slots = Vec::new();
        for owner in work.owners() {
            let number = &mut self.numbers[*owner as usize];
            if *number == UNNUMBERED {
                *number = slots.len() as u32;
                slots.push(*owner);
            }
            *owner = *number;
        }
        slots.iter().for_each(|&slot| self.numbers[slot as usize] = UNNUMBERED);
        slots
    }

    fn fold(&mut self, slots: &[u32], mut work: Work) {
        let Some(calls) = self.calls.clone() else { return };
        let held: usize = slots.iter().map(|&slot| self.states[slot as usize].len()).sum();
        if slots.len() > 1 && held.max(slots.len() * calls.typical_state()) > CALL_BYTES {
            let (half, all) = (slots.len() / 2, slots.len());
            let halves = [0..half, half..all].map(|range| (work.part(range.start as u32..range.end as u32), range));
            drop(work);
            return halves.into_iter().for_each(|(work, range)| self.fold(&slots[range], work));
        }
        (0..).zip(slots).for_each(|(owner, &slot)| work.merges.push(owner, &self.states[slot as usize]));
        let states = calls.update(Groups { count: slots.len() as u32, ..work.merges }, work.rows).unwrap_or_default();
        slots
            .iter()
            .zip(states.iter())
            .for_each(|(&slot, state)| self.states[slot as usize] = State::from_slice(state));
    }

    pub fn size(&self) -> usize {
        size_of_states(&self.states) + self.waiting.size() + 4 * self.numbers.len()
    }
}

pub(super) fn size_of_states(states: &Vec<State>) -> usize {
    let spilled = states.iter().filter(|state| state.spilled()).map(State::capacity);
    states.capacity() * size_of::<State>() + spilled.sum::<usize>()
}

/// To read it is to settle it, hence the lock.
#[derive(Default)]
pub struct OpaqueStore(Mutex<Slots>);

impl OpaqueStore {
    pub(super) fn new(calls: Option<Arc<Calls>>) -> Self {
        Self(Slots::new(calls).into())
    }

    fn take_rows(&mut self, slots: &[u32], rows: &[u32], events: &Events, are_retracted: bool) {
        let (own, columns) = (self.0.get_mut(), Vec::from_iter(events.values.into_iter().chain(events.ranks)));
        let (mut owners, mut rows, whole_rows) = (slots.to_vec(), rows, &mut Vec::new());
        if columns.iter().any(|column| column.has(|kind| kind == Kind::Null)) {
            let is_whole = |&(_, row): &(u32, u32)| columns.iter().all(|column| !column.get(row as usize).is_null());
            (owners, *whole_rows) = slots.iter().copied().zip(rows.iter().copied()).filter(is_whole).unzip();
            rows = whole_rows;
        }
        if rows.is_empty() {
            return;
        }
        let mut table = Table { times: Vec::new(), columns: columns.iter().map(|column| column.take(rows)).collect() };
        if own.calls.as_ref().is_some_and(|calls| calls.needs_time) {
            table.times.extend(rows.iter().map(|&row| events.times[row as usize]));
        }
        own.waiting.bytes_of_rows +=
            size_of::<Rows>() + columns.len() * size_of::<Column>() + table.size() + 4 * rows.len();
        own.waiting.rows.push(Rows { table, owners, are_retracted });
        if own.waiting.size() >= own.patience() {
            own.settle();
        }
    }

    fn settled(&self) -> MutexGuard<'_, Slots> {
        let mut slots = self.0.lock();
        slots.settle();
        slots
    }
}

pub(super) fn settled(store: &dyn Store) -> MutexGuard<'_, Slots> {
    (store as &dyn Any)
        .downcast_ref::<OpaqueStore>()
        .expect("both stages of a window have the same aggregates")
        .settled()
}

impl Store for OpaqueStore {
    fn resize(&mut self, slots: usize) {
        self.0.get_mut().resize(slots);
    }

    fn add(&mut self, slots: &[u32], rows: &[u32], events: &Events) {
        self.take_rows(slots, rows, events, false);
    }

    fn deducts(&self) -> bool {
        self.0.lock().calls.as_ref().is_some_and(|calls| calls.retracts)
    }

    /// Rows come before any go, since one may do both.
    fn add_weighted(&mut self, slots: &[u32], weights: &[i64], events: &Events) {
        for sign in [1, -1] {
            let copies = |(row, weight): (u32, &i64)| std::iter::repeat_n(row, (sign * weight).max(0) as usize);
            let mut rows = (0..).zip(weights).flat_map(copies).peekable();
            while rows.peek().is_some() {
                let some = Vec::from_iter(rows.by_ref().take(Batch::ROWS));
                self.take_rows(&Vec::from_iter(some.iter().map(|&row| slots[row as usize])), &some, events, sign < 0);
            }
        }
    }

    fn merge(&mut self, slots: &[u32], other: &dyn Store, first: usize) {
        self.0.get_mut().merge(slots.iter().copied().zip(&settled(other).states[first..]));
    }

    fn clear(&mut self, from: u32, into: Option<u32>) {
        let own = self.0.get_mut();
        own.settle();
        let state = std::mem::take(&mut own.states[from as usize]);
        own.merge(into.map(|into| (into, &state)).into_iter());
    }

    fn settle(&mut self) {
        self.0.get_mut().settle();
    }

    fn results(&self, slots: &[u32], _: f64, results: &mut Column) {
        let Slots { calls: Some(calls), states, .. } = &*self.settled() else { return };
        calls.results(slots.iter().map(|&slot| [&states[slot as usize][..]]), results);
    }

    fn copy(&self, slots: &[u32]) -> Box<dyn Store> {
        let own = self.settled();
        let states = slots.iter().map(|&slot| State::from_slice(&own.states[slot as usize])).collect();
        Box::new(Self(Slots { states, ..Slots::new(own.calls.clone()) }.into()))
    }

    fn duplicate(&self) -> Box<dyn Store> {
        self.copy(&Vec::from_iter(0..self.slot_count() as u32))
    }

    fn sliding(&self, _: f64) -> Box<dyn Sliding> {
        Box::new(OpaqueStacks::new(self.0.lock().calls.clone()))
    }

    fn rolling(&self, _: f64) -> Box<dyn Rolling> {
        unreachable!("the planner refuses a plugin's aggregate over rows")
    }

    fn size(&self) -> usize {
        self.0.lock().size()
    }

    fn encode(&self, slot: u32, bytes: &mut Vec<u8>) -> bincode::Result<()> {
        bincode::serialize_into(bytes, &stored::Opaque(self.settled().states[slot as usize].to_vec()))
    }

    fn decode(&mut self, mut bytes: &[u8]) -> bincode::Result<()> {
        while !bytes.is_empty() {
            let stored::Opaque(state) = bincode::deserialize_from(&mut bytes)?;
            self.0.get_mut().states.push(State::from_slice(&state));
        }
        Ok(())
    }

    fn slot_count(&self) -> usize {
        self.0.lock().states.len()
    }
}
