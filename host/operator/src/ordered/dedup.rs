//! Keeps the first row of each key, for a while or for good.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::ordered::SeenKeys;
use millrace_checkpoint::stored::state::{SeenKey, SeenKeyList};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::Duration;
use millrace_data::{Batch, KeyList, Time, partition_of_hash};
use millrace_state::{Access, Entries, Storage};

use super::InOrder;
use crate::cold::{ColdKeys, key_entry};
use crate::{Context, Layout, Port};

/// Keys are kept for up to this long after they could be forgotten, to judge the rows that come below the watermark.
const LONGEST_GRACE: Duration = Duration::MINUTE;

pub struct Dedup {
    keys: Vec<usize>,
    passes_nulls: bool,
    seen: SeenKeys,
    /// An entry has no value, and expires at the time of the row that was kept.
    cold: ColdKeys,
    /// `None` if keys are kept for good.
    span: Option<Duration>,
}

impl Dedup {
    pub fn new(keys: Vec<usize>, span: Option<Duration>, passes_nulls: bool, storage: &Arc<Storage>) -> Self {
        Self { keys, passes_nulls, seen: SeenKeys::new(span), cold: ColdKeys::new(Access::Searched, storage), span }
    }

    fn fetch(&mut self, keys: &KeyList) -> Result<()> {
        self.cold.fetch(keys, &self.seen.missing(keys), |entry| {
            self.seen.admit_bytes(entry.position.partition(), entry.key, entry.expiry).map(drop)
        })
    }

    fn seal(&mut self) -> Result<()> {
        let (logs, has_times) = (self.seen.seal(), self.span.is_some());
        self.cold.spine.seal(move |writer| {
            let mut entries = Entries::default();
            for log in logs {
                log.drain(has_times, |key, time| entries.push(key_entry(key, time, &[])));
                writer.push_all(&mut entries)?;
            }
            Ok(())
        })
    }
}

impl InOrder for Dedup {
    /// A copy that comes too late to be the first is a duplicate like any other.
    fn earliest_open(&self, _: Port, watermark: Time) -> Time {
        let span = self.span.filter(|_| watermark > Time::START);
        span.map_or(Time::START, |span| watermark.plus(-span.min(LONGEST_GRACE).0))
    }

    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (keys, mut repeats) = (KeyList::matching(&batch.table, &self.keys), Vec::new());
        if self.cold.has_evicted() {
            self.fetch(&keys)?;
        }
        for row in batch.table.rows() {
            let has_no_value = self.passes_nulls && self.keys.iter().all(|&key| row.exact(key).is_null());
            if !has_no_value && !self.seen.admit(&keys, row.index(), row.time())? {
                repeats.push(row.index() as u32);
            }
        }
        context.emit(batch.without(repeats));
        Ok(())
    }

    fn advance(&mut self, watermark: Time) -> Time {
        if watermark == Time::END {
            self.cold.spine.clear();
        } else if let Some(span) = self.span {
            let earliest = self.earliest_open(Port(0), watermark);
            self.seen.expire(earliest);
            self.cold.expire_before(earliest.plus(1 - span.0));
        }
        watermark
    }

    fn size(&self) -> usize {
        self.seen.size()
    }

    fn spill(&mut self) -> Result<()> {
        self.seal()?;
        self.seen = SeenKeys::new(self.span);
        self.cold.evict()
    }

    fn tend(&mut self) -> Result<u64> {
        self.cold.spine.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        if !self.cold.saves_whole(self.size()) {
            self.seal()?;
            self.cold.spine.save(state);
            return Ok(());
        }
        for shard in self.seen.shards() {
            let store = |(key, time): (&[u8], Time)| SeenKey { key: key.to_vec(), time: time.0 };
            let blob = SeenKeyList(shard.into_iter().map(store).collect());
            state
                .write_keyed(&blob, blob.0.iter().map(|seen| partition_of_hash(KeyList::hash_of_encoded(&seen.key))))?;
        }
        Ok(())
    }

    fn restore(&mut self, state: &StateReader, layout: &Layout) -> Result<()> {
        self.cold.restore(state)?;
        for blob in state.read::<SeenKeyList>() {
            for SeenKey { key, time } in blob?.0 {
                let keys = layout.saved_keys(KeyList::of_encoded(&key), state)?;
                if keys.partitions().all(|partition| state.partitions.contains(&partition)) {
                    self.seen.admit(&keys, 0, Time(time))?;
                }
            }
        }
        Ok(())
    }
}
