//! An entry for each key. A key that is in memory is up to date there, and any other is fetched before it is used.

use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::StateReader;
use millrace_data::{KeyList, Time};
use millrace_state::{Access, Entry, Position, Spine, Storage};

pub struct ColdKeys {
    pub spine: Spine,
    /// Until then, the spine only mirrors the memory for checkpoints.
    has_evicted: bool,
}

/// `key` is as [`KeyList::with_trimmed`] gives it.
pub fn key_entry<'a>(key: &'a [u8], expiry: Time, value: &'a [u8]) -> Entry<'a> {
    Entry { position: Position::of_hash(KeyList::hash_of_encoded(key)), expiry, key, value }
}

impl ColdKeys {
    pub fn new(access: Access, storage: &Arc<Storage>) -> Self {
        Self { spine: Spine::new("keys", access, storage), has_evicted: false }
    }

    /// Whether there may be keys that are not in memory.
    pub fn has_evicted(&self) -> bool {
        self.has_evicted && !self.spine.is_empty()
    }

    /// Whether a checkpoint should have what is in memory as it is, and no runs.
    pub fn saves_whole(&self, size: usize) -> bool {
        self.spine.is_empty() && size <= self.spine.storage().most_saved_whole()
    }

    /// For when all has been sealed, and the memory is about to be emptied.
    pub fn evict(&mut self) -> Result<()> {
        self.has_evicted = true;
        self.spine.settle()
    }

    /// Gives `take` the entries of some of a list's keys, each once.
    pub fn fetch(&mut self, keys: &KeyList, indexes: &[u32], mut take: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut wanted = Vec::from_iter(indexes.iter().map(|&index| (keys.hash_of(keys.codes[index as usize]), index)));
        wanted.sort_unstable();
        let mut reader = self.spine.reader()?;
        let (storage, mut sought, mut bytes) = (self.spine.storage(), Vec::new(), 0);
        for of_hash in wanted.chunk_by(|one, next| one.0 == next.0) {
            sought.clear();
            sought.extend(of_hash.iter().map(|&(_, index)| index));
            reader.find_newest(of_hash[0].0, |entry| {
                let before = sought.len();
                sought.retain(|&index| keys.with_trimmed(index, |key| key != entry.key));
                if sought.len() < before {
                    bytes += entry.value.len();
                    storage.require_batch_fits(bytes)?;
                    take(entry)?;
                }
                Ok(!sought.is_empty())
            })?;
        }
        Ok(())
    }

    pub fn expire_before(&mut self, time: Time) {
        self.spine.expire_before(time);
        self.has_evicted &= !self.spine.is_empty();
    }

    pub fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.spine.restore(state)?;
        self.has_evicted = !self.spine.is_empty();
        Ok(())
    }
}
