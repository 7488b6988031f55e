//! Frames with only a few keys each, in one table, since a table for each would be mostly overhead.

use std::collections::BTreeMap;

use anyhow::Result;
use millrace_data::KeyTable;

use super::partials::size_of_states;
use super::snapshot::Entry;
use super::{Grid, Partials, Snapshot, Window};
use crate::aggregate::States;

/// A frame with up to this many keys counts as sparse.
pub(super) const FEW_KEYS: usize = 16;

pub(super) struct SparseFrames {
    keys: KeyTable,
    /// For each key, how many frames hold it.
    holders: Vec<u32>,
    /// The slot in `states` of each frame and key.
    slots: BTreeMap<(i64, u32), u32>,
    states: Vec<States>,
    free: Vec<u32>,
}

impl SparseFrames {
    pub fn new(window: &Window) -> Self {
        let (keys, holders, slots, free) = Default::default();
        Self { keys, holders, slots, states: window.states(), free }
    }

    pub fn add(&mut self, partials: &Partials) {
        let mut slots = self.keys.intern(&partials.keys);
        self.holders.resize(self.keys.list.len(), 0);
        for slot in &mut slots {
            let (key, unused) = (*slot, self.slots.len() as u32);
            *slot = *self.slots.entry((partials.frame, key)).or_insert_with(|| {
                self.holders[key as usize] += 1;
                self.free.pop().unwrap_or(unused)
            });
        }
        for (states, more) in self.states.iter_mut().zip(&partials.states) {
            states.store.resize(self.slots.len() + self.free.len());
            states.store.merge(&slots, &*more.store, 0);
        }
    }

    pub fn oldest(&self) -> Option<i64> {
        self.slots.first_key_value().map(|(&(frame, _), _)| frame)
    }

    pub fn newest(&self) -> Option<i64> {
        self.slots.last_key_value().map(|(&(frame, _), _)| frame)
    }

    /// Gives up a frame, if it is the oldest.
    pub fn pop(&mut self, frame: i64) -> Option<Partials> {
        let (mut keys, mut slots) = (Vec::new(), Vec::new());
        while let Some(entry) = self.slots.first_entry().filter(|entry| entry.key().0 == frame) {
            keys.push(entry.key().1);
            slots.push(entry.remove());
        }
        if keys.is_empty() {
            return None;
        }
        let states = self.states.iter().map(|states| states.copy(&slots)).collect();
        let partials = Partials { frame, spans: Vec::new(), keys: self.keys.list.take(&keys), states };
        for (key, slot) in keys.into_iter().zip(slots) {
            for states in &mut self.states {
                states.store.clear(slot, None);
            }
            self.free.push(slot);
            self.holders[key as usize] -= 1;
            if self.holders[key as usize] == 0 {
                self.keys.remove(key);
            }
        }
        Some(partials)
    }

    pub fn into_partials(self, grid: &Grid) -> Partials {
        let (keys, slots): (Vec<u32>, Vec<u32>) = self.slots.iter().map(|(&(_, key), &slot)| (key, slot)).unzip();
        Partials {
            frame: 0,
            spans: self.slots.keys().map(|&(frame, _)| grid.times_of(frame)).collect(),
            keys: self.keys.list.take(&keys),
            states: self.states.iter().map(|states| states.copy(&slots)).collect(),
        }
    }

    pub fn save(&self, grid: &Grid, snapshot: &mut Snapshot) -> Result<()> {
        let entries = self.slots.iter().map(|(&(frame, key), &slot)| Entry { span: grid.times_of(frame), key, slot });
        snapshot.add(&self.keys.list, &self.states, entries)
    }

    pub fn size(&self) -> usize {
        self.keys.size()
            + 4 * (self.holders.len() + self.free.len())
            + 40 * self.slots.len()
            + size_of_states(&self.states)
    }
}
