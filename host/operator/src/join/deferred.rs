//! The rows of a join that has outgrown its memory, and whose results nobody needs before its inputs end.
//!
//! To look each up on disk as it came would cost a read. They are only sorted by hash instead, and probe at the end in
//! that order, when each key's rows come together.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::join::{LEFT, RIGHT};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Time};
use millrace_state::{Access, Entry, Position, Reader, RunWriter, Spine, Storage};

use super::JoinSpec;
use crate::Layout;
use crate::cold::{RowCodec, RowMigration, save_fields};

const NAMES: [&str; 2] = ["left-deferred", "right-deferred"];

/// The next rows of each side.
pub struct Replayed {
    pub batches: [Batch; 2],
    /// No later row has a hash of theirs.
    pub ends_hashes: bool,
}

pub struct Deferred {
    spec: Arc<JoinSpec>,
    /// For each side.
    unsealed: [Vec<Batch>; 2],
    unsealed_bytes: usize,
    spines: [Spine; 2],
    /// Once they are being replayed.
    readers: Option<[Reader; 2]>,
}

fn write(batches: &[Batch], layout: &Layout, writer: &mut RunWriter) -> Result<()> {
    let mut order = Vec::with_capacity(batches.iter().map(|batch| batch.table.len()).sum());
    for (part, batch) in (0u32..).zip(batches) {
        order.extend(layout.keys_of(&batch.table).hashes().zip(0u32..).map(|(hash, row)| (hash, part, row)));
    }
    order.sort_unstable_by_key(|&(hash, ..)| hash);
    let (codec, mut value) = (RowCodec::new(layout), Vec::new());
    for (hash, part, row) in order {
        codec.encode(&batches[part as usize], row as usize, false, &mut value);
        writer.push(Entry { position: Position::of_hash(hash), expiry: Time(0), key: &[], value: &value })?;
    }
    Ok(())
}

impl Deferred {
    pub fn new(spec: &Arc<JoinSpec>, storage: &Arc<Storage>) -> Self {
        let spines = NAMES.map(|name| Spine::new(name, Access::Logged, storage));
        Self { spec: spec.clone(), unsealed: Default::default(), unsealed_bytes: 0, spines, readers: None }
    }

    pub fn is_empty(&self) -> bool {
        self.unsealed_bytes == 0 && self.spines.iter().all(Spine::is_empty)
    }

    pub fn push(&mut self, side: usize, batch: Batch) {
        // To sort a row takes two words, and a seal copies nothing else.
        self.unsealed_bytes += batch.size() + 8 * batch.table.len();
        self.unsealed[side].push(batch);
    }

    pub fn size(&self) -> usize {
        self.unsealed_bytes
    }

    pub fn seal(&mut self) -> Result<()> {
        self.unsealed_bytes = 0;
        for (side, batches) in std::mem::take(&mut self.unsealed).into_iter().enumerate() {
            let spec = self.spec.clone();
            if !batches.is_empty() {
                self.spines[side].seal(move |writer| write(&batches, &spec.sides[side], writer))?;
            }
        }
        Ok(())
    }

    pub fn settle(&mut self) -> Result<()> {
        self.spines.iter_mut().try_for_each(Spine::settle)
    }

    pub fn tend(&mut self) -> Result<u64> {
        self.spines.iter_mut().map(|spine| if self.readers.is_some() { Ok(spine.bytes()) } else { spine.tend() }).sum()
    }

    fn start_replay(&mut self) -> Result<[Reader; 2]> {
        self.seal()?;
        let mut readers = [self.spines[LEFT].reader()?, self.spines[RIGHT].reader()?];
        readers.iter_mut().try_for_each(|reader| reader.seek(Position::FIRST, Position::LAST))?;
        Ok(readers)
    }

    /// No more may be pushed until it is empty.
    pub fn replay_some(&mut self) -> Result<Replayed> {
        let mut readers = self.readers.take().map_or_else(|| self.start_replay(), Ok)?;
        let most = self.spines[LEFT].storage().chunk_bytes();
        let mut decoders = self.spec.sides.each_ref().map(|layout| RowCodec::new(layout).decoder());
        let mut last = None;
        let next = loop {
            let heads = [LEFT, RIGHT].into_iter().filter_map(|side| Some((readers[side].peek()?, side)));
            let Some((entry, side)) = heads.min_by_key(|(entry, _)| entry.position) else { break None };
            let bytes = decoders[LEFT].bytes() + decoders[RIGHT].bytes();
            if bytes >= if last == Some(entry.position) { 2 * most } else { most } {
                break Some(entry.position);
            }
            last = Some(entry.position);
            decoders[side].push(entry.value)?;
            readers[side].advance()?;
        };
        match next {
            Some(_) => self.readers = Some(readers),
            None => self.spines.iter_mut().for_each(Spine::clear),
        }
        Ok(Replayed { batches: decoders.map(|decoder| decoder.finish()), ends_hashes: next.is_none() || next != last })
    }

    pub fn save(&self, state: &mut StateWriter) -> Result<()> {
        for side in [LEFT, RIGHT].into_iter().filter(|&side| !self.spines[side].is_empty()) {
            self.spines[side].save(state);
            save_fields(NAMES[side], &self.spec.sides[side], state)?;
        }
        Ok(())
    }

    pub fn restore(&mut self, state: &StateReader) -> Result<()> {
        for side in [LEFT, RIGHT] {
            self.spines[side].restore(state)?;
            if let Some(migration) = RowMigration::needed(NAMES[side], &self.spec.sides[side], state)? {
                self.spines[side].rewrite(|entries, writer| migration.apply(entries, writer))?;
            }
        }
        Ok(())
    }
}
