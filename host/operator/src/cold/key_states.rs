//! A state for each key, which may be on disk, and is restored on any workers.

use std::sync::Arc;

use anyhow::{Context, Result};
use bincode::Options as _;
use millrace_arithmetic::ordered::RecentKeys;
use millrace_checkpoint::stored::state::{KeyState, KeyStates};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{KeyList, Time};
use millrace_state::{Access, Entries, Entry, Storage};

use crate::Layout;
use crate::cold::{ColdKeys, key_entry};

pub struct Keys {
    pub recent: RecentKeys,
    /// An entry's value is a [time](Keyed::times_on_disk) and its key's state, in bincode with numbers of varying length.
    pub cold: ColdKeys,
}

impl Keys {
    /// Frees the keys whose last rows were before a time, and those that are vacant and need not tell the disk so.
    pub fn sweep(&mut self, before: Time, is_vacant: impl Fn(u32) -> bool) -> Vec<u32> {
        self.cold.expire_before(before);
        let has_runs = !self.cold.spine.is_empty();
        self.recent
            .sweep_by_change(|key, latest, is_changed| latest < before || is_vacant(key) && !(is_changed && has_runs))
    }

    pub fn new(storage: &Arc<Storage>) -> Self {
        Self { recent: RecentKeys::default(), cold: ColdKeys::new(Access::Updated, storage) }
    }
}

/// What remembers something for each of its keys' numbers.
pub trait Keyed {
    type Stored: KeyState;

    fn keys(&self) -> &Keys;

    fn keys_mut(&mut self) -> &mut Keys;

    fn store(&self, key: u32) -> Result<Self::Stored>;

    /// Takes the states of keys that have just been numbered, each with the time that was stored with it.
    fn load(&mut self, states: Vec<(u32, Time, Self::Stored)>) -> Result<()>;

    /// Forgets all that it has for the keys, whose numbers are about to be used anew.
    fn clear(&mut self);

    /// Whether a key has nothing to remember, so that its entry on disk can go.
    fn is_vacant(&self, _key: u32) -> bool {
        false
    }

    /// The time that is stored with a key's state, and the one at which its entry expires, which must never fall.
    fn times_on_disk(&self, _key: u32, latest: Time) -> (Time, Time) {
        (latest, latest)
    }

    /// The number of each row's key. The states of those that are on disk are loaded first.
    fn intern(&mut self, keys: &KeyList, times: &[Time]) -> Result<Vec<u32>> {
        self.fetch(keys)?;
        Ok(self.keys_mut().recent.intern(keys, times))
    }

    fn fetch(&mut self, wanted: &KeyList) -> Result<()> {
        let Keys { recent, cold } = self.keys_mut();
        if !cold.has_evicted() {
            return Ok(());
        }
        let (mut found, mut states) = (KeyList::default(), Vec::new());
        cold.fetch(wanted, &recent.missing(wanted), |entry| {
            if !entry.value.is_empty() {
                found.push_encoded(entry.key);
                states.push(decode_state(entry)?);
            }
            Ok(())
        })?;
        self.adopt(&found, states)
    }

    fn adopt(&mut self, keys: &KeyList, states: Vec<(i64, Self::Stored)>) -> Result<()> {
        let times = Vec::from_iter(states.iter().map(|&(time, _)| Time(time)));
        let numbers = self.keys_mut().recent.intern(keys, &times);
        self.load(numbers.into_iter().zip(states).map(|(key, (time, state))| (key, Time(time), state)).collect())
    }

    /// Writes the states that have changed, and returns the numbers of their keys.
    fn seal(&mut self) -> Result<Vec<u32>> {
        let changed = self.keys_mut().recent.take_changed();
        let (mut entries, mut value) = (Entries::default(), Vec::new());
        for &(number, latest) in &changed {
            let (time, expiry) = self.times_on_disk(number, latest);
            value.clear();
            if !self.is_vacant(number) {
                bincode::options().serialize_into(&mut value, &(time.0, self.store(number)?))?;
            }
            self.keys().recent.list().with_trimmed(number, |key| entries.push(key_entry(key, expiry, &value)));
        }
        self.keys_mut().cold.spine.seal(move |writer| writer.push_all(&mut entries))?;
        Ok(changed.into_iter().map(|(number, _)| number).collect())
    }

    /// Empties the memory, all of which must have been sealed.
    fn evict(&mut self) -> Result<()> {
        self.clear();
        let keys = self.keys_mut();
        keys.recent = RecentKeys::default();
        keys.cold.evict()
    }

    /// `size` is that of all that it has in memory.
    fn save_keys(&mut self, size: usize, state: &mut StateWriter) -> Result<()> {
        if self.keys().cold.saves_whole(size) {
            return self.save_whole(state);
        }
        self.seal()?;
        self.keys().cold.spine.save(state);
        Ok(())
    }

    /// For state that is small enough to be [saved whole](ColdKeys::saves_whole), and so makes one blob.
    fn save_whole(&self, state: &mut StateWriter) -> Result<()> {
        let keys = &self.keys().recent;
        let (mut numbers, mut states) = (Vec::new(), Vec::new());
        for (number, latest) in keys.all().filter(|&(number, _)| !self.is_vacant(number)) {
            let (time, _) = self.times_on_disk(number, latest);
            numbers.push(number);
            states.push((time.0, self.store(number)?));
        }
        let list = keys.list().take(&numbers);
        let partitions = Vec::from_iter(list.partitions());
        state.write_keyed(&KeyStates { keys: list.into(), states }, partitions.into_iter())
    }

    /// `migrate` gives a saved state the form that the job now has. With `is_changed`, those on disk need it too.
    fn restore_keys(
        &mut self,
        state: &StateReader,
        layout: &Layout,
        is_changed: bool,
        migrate: impl Fn(&mut Self::Stored),
    ) -> Result<()> {
        let cold = &mut self.keys_mut().cold;
        cold.restore(state)?;
        if is_changed {
            cold.spine.rewrite(|entries, writer| {
                entries.iter().try_for_each(|entry| {
                    let mut saved = decode_state::<Self::Stored>(entry)?;
                    migrate(&mut saved.1);
                    writer.push(Entry { value: &bincode::options().serialize(&saved)?, ..entry })
                })
            })?;
        }
        for blob in state.read::<KeyStates<Self::Stored>>() {
            let blob = blob?;
            let list = layout.saved_keys(blob.keys.into(), state)?;
            let (mut indexes, mut states) = (Vec::new(), Vec::new());
            for ((index, partition), mut own) in (0..).zip(list.partitions()).zip(blob.states) {
                if state.partitions.contains(&partition) {
                    migrate(&mut own.1);
                    indexes.push(index);
                    states.push(own);
                }
            }
            self.adopt(&list.take(&indexes), states)?;
        }
        Ok(())
    }
}

pub fn decode_state<S: KeyState>(entry: Entry) -> Result<(i64, S)> {
    bincode::options().deserialize(entry.value).with_context(|| format!("`{}` on disk cannot be read", S::KIND))
}
