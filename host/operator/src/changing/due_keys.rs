//! Keys that are to be looked at when the watermark has passed a time, wherever their state then is.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, KeyList, Time};
use millrace_state::Storage;

use crate::cold::Timers;

/// About what a timer takes in memory, beside a long key.
const TIMER_BYTES: usize = 64;

pub struct DueKeys {
    near: BTreeMap<Time, KeyList>,
    bytes: usize,
    cold: Timers,
}

/// A key may be there several times.
#[derive(Default)]
pub struct Due {
    pub times: Vec<Time>,
    pub keys: KeyList,
}

fn size_of_timer(keys: &KeyList, code: u128) -> usize {
    TIMER_BYTES + keys.long_bytes(code).map_or(0, <[u8]>::len)
}

impl Due {
    fn push(&mut self, time: Time, keys: &KeyList, code: u128) {
        let code = self.keys.adopt(keys, code);
        self.keys.codes.push(code);
        self.times.push(time);
    }
}

impl DueKeys {
    pub fn new(name: &'static str, storage: &Arc<Storage>) -> Self {
        Self { near: BTreeMap::new(), bytes: 0, cold: Timers::new(name, storage) }
    }

    pub fn set(&mut self, time: Time, keys: &KeyList, index: u32) {
        let (own, code) = (self.near.entry(time).or_default(), keys.codes[index as usize]);
        self.bytes += size_of_timer(keys, code);
        let code = own.adopt(keys, code);
        own.codes.push(code);
    }

    pub fn has_any_before(&self, time: Time) -> bool {
        self.near.keys().next().copied().into_iter().chain(self.cold.earliest()).any(|earliest| earliest < time)
    }

    /// About one batch of those that are before a time.
    pub fn take_before(&mut self, time: Time) -> Result<Due> {
        let mut due = Due::default();
        for entry in self.cold.next_due(time)?.iter().flat_map(|entries| entries.iter()) {
            due.keys.push_encoded(entry.key);
            due.times.push(entry.position.time);
        }
        while due.times.len() < Batch::ROWS
            && let Some(mut entry) = self.near.first_entry().filter(|entry| *entry.key() < time)
        {
            let (time, keys) = (*entry.key(), entry.get_mut());
            for code in keys.codes.split_off(keys.len().saturating_sub(Batch::ROWS)) {
                self.bytes -= size_of_timer(keys, code);
                due.push(time, keys, code);
            }
            if keys.is_empty() {
                entry.remove();
            }
        }
        Ok(due)
    }

    pub fn size(&self) -> usize {
        self.bytes
    }

    pub fn spill(&mut self) -> Result<()> {
        let mut all = Due::default();
        for (time, keys) in std::mem::take(&mut self.near) {
            keys.codes.iter().for_each(|&code| all.push(time, &keys, code));
        }
        self.bytes = 0;
        self.cold.seal_keys(&all.keys, all.times.into_iter().zip(0..))
    }

    pub fn tend(&mut self) -> Result<u64> {
        self.cold.spine.tend()
    }

    pub fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.spill()?;
        self.cold.spine.save(state);
        Ok(())
    }

    pub fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.cold.restore(state)
    }
}
