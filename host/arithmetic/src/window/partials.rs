//! Partial results: what crosses from stage one to stage two.

use std::ops::Range;

use millrace_data::{KeyList, KeyTable, Rows, Time, owner};
use serde::{Deserialize, Serialize};

use super::{Grid, Input, Window};
use crate::aggregate::States;

#[derive(Clone, Serialize, Deserialize)]
pub struct Partials {
    /// The frame of them all, unless they have spans.
    pub(super) frame: i64,
    /// For sessions and for what is restored, the times that each covers.
    pub(super) spans: Vec<Range<Time>>,
    pub(super) keys: KeyList,
    /// For each aggregate, a state per entry of `keys`, which may repeat.
    pub(super) states: Vec<States>,
}

impl Partials {
    /// Only for totals that have a [witness](crate::aggregate::AggregateSpec::witness).
    pub fn witness_mut(&mut self) -> Option<&mut States> {
        self.states.last_mut()
    }

    pub(super) fn empty(window: &Window, frame: i64) -> Self {
        Self { frame, spans: Vec::new(), keys: KeyList::default(), states: window.states() }
    }

    /// For totals with no key: a result that no event has gone into, which makes sure that there is a row.
    pub fn of_no_events(window: &Window) -> Self {
        let mut partials = Self::empty(window, Grid::TOTALS.frame_at(Time(0)).0);
        partials.keys.extend(&[], &[0]);
        partials.states.iter_mut().for_each(|states| states.store.resize(1));
        partials
    }

    /// Gives each row a result of its own.
    pub(super) fn append(&mut self, input: &Input, rows: &[u32]) {
        let slots = Vec::from_iter(self.len() as u32..(self.len() + rows.len()) as u32);
        self.keys.extend(&input.keys, rows);
        add_rows(&mut self.states, self.keys.len(), &slots, rows, input);
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn keys(&self) -> &KeyList {
        &self.keys
    }

    /// Empty if they are all of one frame.
    pub fn spans(&self) -> &[Range<Time>] {
        &self.spans
    }

    /// The start of the frame or the session of each.
    pub fn starts(&self, grid: &Grid) -> impl Iterator<Item = Time> {
        let of_frame = std::iter::repeat_n(grid.start_of(self.frame), self.len() - self.spans.len());
        self.spans.iter().map(|span| span.start).chain(of_frame)
    }

    /// Merges each result into the one that `slots` gives at its index. The merged ones have no keys.
    pub fn folded(&self, window: &Window, slots: &[u32], count: usize) -> Self {
        let mut folded = Self::empty(window, self.frame);
        for (states, more) in folded.states.iter_mut().zip(&self.states) {
            states.store.resize(count);
            states.store.merge(slots, &*more.store, 0);
        }
        folded
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Does the work that its aggregates have put off.
    pub fn settle(&mut self) {
        self.states.iter_mut().for_each(|states| states.store.settle());
    }

    /// Shares the results out by the owners of their keys.
    pub fn split(mut self, workers: usize) -> Vec<(usize, Self)> {
        if workers == 1 {
            return vec![(0, self)];
        }
        let mut shares = Vec::from_iter((0..workers).map(|_| Vec::with_capacity(self.len() * 9 / 8 / workers)));
        (0..).zip(self.keys.partitions()).for_each(|(index, partition)| shares[owner(partition, workers)].push(index));
        let shares = shares.iter().enumerate().filter(|(_, share)| !share.is_empty());
        shares.map(|(worker, share)| (worker, self.move_out(share))).collect()
    }

    /// Leaves empty states in their places.
    fn move_out(&mut self, indexes: &[u32]) -> Self {
        let states = self.states.iter_mut().map(|states| states.take(indexes)).collect();
        self.with_states(indexes, states)
    }

    /// Only the results whose keys are in these partitions.
    pub fn within(self, partitions: &Range<u32>) -> Self {
        let inside = (0..).zip(self.keys.partitions()).filter(|(_, partition)| partitions.contains(partition));
        let indexes = Vec::from_iter(inside.map(|(index, _)| index));
        if indexes.len() == self.len() { self } else { self.take(&indexes) }
    }

    pub(super) fn take(&self, indexes: &[u32]) -> Self {
        self.with_states(indexes, self.states.iter().map(|states| states.copy(indexes)).collect())
    }

    fn with_states(&self, indexes: &[u32], states: Vec<States>) -> Self {
        Self {
            frame: self.frame,
            spans: indexes.iter().map_while(|&index| self.spans.get(index as usize).cloned()).collect(),
            keys: self.keys.take(indexes),
            states,
        }
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + 16 * self.spans.len() + self.keys.size() + size_of_states(&self.states)
    }
}

pub(super) fn size_of_states(states: &[States]) -> usize {
    states.iter().map(|states| 64 + states.store.size()).sum()
}

/// Adds each of `rows` to the slot at the same index, of `slot_count` in all.
pub(super) fn add_rows(states: &mut [States], slot_count: usize, slots: &[u32], rows: &[u32], input: &Input) {
    states.iter_mut().for_each(|states| states.store.resize(slot_count));
    for (states, events) in states.iter_mut().zip(&input.events) {
        states.store.add(slots, rows, events);
    }
}

/// The states of one frame, by key.
pub struct Groups {
    pub(super) keys: KeyTable,
    pub(super) states: Vec<States>,
}

impl Groups {
    /// `keys` is empty.
    pub fn new(window: &Window, keys: KeyTable) -> Self {
        Self { keys, states: window.states() }
    }

    pub fn add(&mut self, input: &Input, rows: Rows) {
        let slots = self.keys.intern_rows(&input.keys, rows);
        add_rows(&mut self.states, self.keys.list.len(), &slots, rows.indexes, input);
    }

    pub fn merge(&mut self, partials: &Partials) {
        self.merge_some(partials, |_| true);
    }

    /// Only the aggregates whose indexes pass a test.
    pub fn merge_some(&mut self, partials: &Partials, is_wanted: impl Fn(usize) -> bool) {
        let slots = self.keys.intern(&partials.keys);
        let pairs = self.states.iter_mut().zip(&partials.states).enumerate();
        for (_, (states, more)) in pairs.filter(|&(index, _)| is_wanted(index)) {
            states.store.resize(self.keys.list.len());
            states.store.merge(&slots, &*more.store, 0);
        }
    }

    /// For when no more will come of the shards that its states have had.
    pub fn close_shards(&mut self) {
        self.states.iter_mut().for_each(|states| states.store.close_shards());
    }

    /// Follows the last shard, if any have been closed. Gives the indexes of the aggregates that need them all again.
    pub fn end_pass(&mut self, window: &Window) -> Vec<usize> {
        let pairs = self.states.iter_mut().zip(&window.aggregates).enumerate();
        pairs.filter_map(|(index, (states, spec))| states.store.end_pass(spec.parameter).then_some(index)).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.keys.list.len()
    }

    /// Gives up its table, emptied, for another frame. No more can be added after this.
    pub fn take_table(&mut self) -> KeyTable {
        let mut table = std::mem::take(&mut self.keys);
        self.keys.list = table.take();
        table
    }

    pub fn into_partials(self, frame: i64) -> Partials {
        Partials { frame, spans: Vec::new(), keys: self.keys.list, states: self.states }
    }

    pub fn size(&self) -> usize {
        // The tree that holds a frame has half-empty nodes.
        2 * size_of::<Self>() + self.keys.size() + size_of_states(&self.states)
    }
}
