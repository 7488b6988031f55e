//! The rows of one side of a join on disk.
//!
//! Each is an entry under its key's hash, whose own key is the row's serial number, and which expires at the row's time.
//! A row that is to be given if it has no match is among some timers too. An entry with no value takes a row away.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_arithmetic::join::{Change, ChangedRows, LEFT};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Time, complete_rows};
use millrace_state::{Access, Entry, Position, Reader, RunWriter, Spine, Storage};

use super::JoinSpec;
use crate::cold::{RowCodec, RowDecoder, RowMigration, Timers, is_marked, save_fields};

const NAMES: [[&str; 2]; 2] = [["left", "left-unmatched"], ["right", "right-unmatched"]];

/// What tells a row on disk from all others.
#[derive(Clone, Copy)]
pub struct Identity {
    serial: u64,
    hash: u64,
    time: Time,
}

/// Which of a side's two spines.
#[derive(Clone, Copy, PartialEq)]
enum Index {
    ByKey,
    Unmatched,
}

impl Identity {
    fn of(entry: Entry) -> Result<Self> {
        let serial = entry.key.try_into().map(u64::from_be_bytes).context("a row on disk cannot be read")?;
        Ok(Self { serial, hash: entry.position.hash, time: entry.expiry })
    }

    fn position(self, index: Index) -> Position {
        Position { time: if index == Index::ByKey { Time(0) } else { self.time }, hash: self.hash }
    }
}

/// What one seal writes.
struct Sealed {
    spec: Arc<JoinSpec>,
    side: usize,
    changed: Vec<ChangedRows>,
    /// Rows on disk that have had their first match.
    matched: Vec<Identity>,
}

impl Sealed {
    fn write(&self, index: Index, writer: &mut RunWriter) -> Result<()> {
        let (layout, rules) = (&self.spec.sides[self.side], self.spec.rules);
        let match_removes = index == Index::Unmatched || self.side == LEFT && rules.kind.only_filters();
        let removed = self.matched.iter().filter(|_| match_removes);
        let mut order = Vec::from_iter(removed.map(|&identity| (identity, None)));
        for (part, ChangedRows { batch, changes }) in (0u32..).zip(&self.changed) {
            let keys = layout.keys_of(&batch.table);
            let required = if index == Index::ByKey { rules.required(&layout.keys) } else { &[] };
            for row in complete_rows(&batch.table, required) {
                let Change { serial, is_matched, was_sealed } = changes[row as usize];
                let hash = keys.hash_of(keys.codes[row as usize]);
                let identity = Identity { serial, hash, time: batch.table.times[row as usize] };
                match (was_sealed, is_matched && match_removes) {
                    (false, false) => order.push((identity, Some((part, row)))),
                    (true, true) => order.push((identity, None)),
                    _ => {}
                }
            }
        }
        order.sort_unstable_by_key(|(identity, _)| (identity.position(index), identity.serial));
        let (codec, mut value) = (RowCodec::new(layout), Vec::new());
        for (identity, row) in order {
            value.clear();
            if let Some((part, row)) = row {
                let ChangedRows { batch, changes } = &self.changed[part as usize];
                codec.encode(batch, row as usize, changes[row as usize].is_matched, &mut value);
            }
            let key = &identity.serial.to_be_bytes();
            writer.push(Entry { position: identity.position(index), expiry: identity.time, key, value: &value })?;
        }
        Ok(())
    }
}

pub struct ColdSide {
    spec: Arc<JoinSpec>,
    side: usize,
    /// A row is marked if it had had a match when it was written.
    by_key: Spine,
    unmatched: Timers,
    /// By serial number: the rows that have had their first match since the last seal, if that matters.
    matched: HashMap<u64, Identity>,
}

impl ColdSide {
    pub fn new(spec: &Arc<JoinSpec>, side: usize, storage: &Arc<Storage>) -> Self {
        Self {
            spec: spec.clone(),
            side,
            by_key: Spine::new(NAMES[side][0], Access::Searched, storage),
            unmatched: Timers::new(NAMES[side][1], storage),
            matched: HashMap::new(),
        }
    }

    fn keeps_unmatched(&self) -> bool {
        self.spec.rules.kind.keeps_unmatched(self.side)
    }

    /// Whether a row that has had a match is of no more use.
    fn needs_one_match(&self) -> bool {
        self.side == LEFT && self.spec.rules.kind.only_filters()
    }

    /// Whether the results depend on which of its rows have had a match.
    pub fn tracks_matches(&self) -> bool {
        self.keeps_unmatched() || self.needs_one_match()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.unmatched.spine.is_empty() && !self.is_expiring()
    }

    /// If so, it must not be sealed.
    pub fn is_expiring(&self) -> bool {
        self.unmatched.is_mid_time()
    }

    pub fn size(&self) -> usize {
        self.matched.capacity() * size_of::<(u64, Identity)>()
    }

    pub fn decoder(&self) -> RowDecoder {
        RowCodec::new(&self.spec.sides[self.side]).decoder()
    }

    pub fn chunk_bytes(&self) -> usize {
        self.by_key.storage().chunk_bytes()
    }

    /// `None` if no row can be found.
    pub fn reader(&mut self) -> Result<Option<Reader>> {
        (!self.by_key.is_empty()).then(|| self.by_key.reader()).transpose()
    }

    /// Adds the row of an entry that a reader has found, unless it is of no more use. The identity is that of a row
    /// whose match must be [noted](Self::note_match).
    pub fn decode(&self, entry: Entry, decoder: &mut RowDecoder, identities: &mut Vec<Option<Identity>>) -> Result<()> {
        let identity = Identity::of(entry)?;
        if entry.value.is_empty() || self.needs_one_match() && self.matched.contains_key(&identity.serial) {
            return Ok(());
        }
        identities.push((self.tracks_matches() && !is_marked(entry.value)).then_some(identity));
        decoder.push(entry.value)
    }

    pub fn note_match(&mut self, identity: Identity) {
        self.matched.insert(identity.serial, identity);
    }

    /// Drops the rows before a time, and gives the next few of those that have had no match and are to be given.
    pub fn expire_some(&mut self, before: Time) -> Result<Option<Batch>> {
        self.by_key.expire_before(before);
        let Some(due) = self.unmatched.next_due(before)? else { return Ok(None) };
        let mut decoder = self.decoder();
        for entry in due.iter().filter(|entry| !entry.value.is_empty()) {
            if self.matched.remove(&Identity::of(entry)?.serial).is_none() {
                decoder.push(entry.value)?;
            }
        }
        Ok(Some(decoder.finish()))
    }

    /// Drops the rows before a time, which the memory has too.
    pub fn skip_before(&mut self, time: Time) {
        self.by_key.expire_before(time);
        self.unmatched.skip_before(time);
    }

    pub fn seal(&mut self, changed: Vec<ChangedRows>) -> Result<()> {
        let matched = Vec::from_iter(std::mem::take(&mut self.matched).into_values());
        let times = changed.iter().flat_map(|rows| &rows.batch.table.times).copied();
        let Some(earliest) = times.chain(matched.iter().map(|identity| identity.time)).min() else { return Ok(()) };
        let sealed = Arc::new(Sealed { spec: self.spec.clone(), side: self.side, changed, matched });
        if self.keeps_unmatched() {
            let sealed = sealed.clone();
            self.unmatched.seal(Some(earliest), move |writer| sealed.write(Index::Unmatched, writer))?;
        }
        self.by_key.seal(move |writer| sealed.write(Index::ByKey, writer))
    }

    pub fn settle(&mut self) -> Result<()> {
        self.unmatched.spine.settle()?;
        self.by_key.settle()
    }

    pub fn tend(&mut self) -> Result<u64> {
        Ok(self.by_key.tend()? + self.unmatched.spine.tend()?)
    }

    pub fn save(&self, state: &mut StateWriter) -> Result<()> {
        self.by_key.save(state);
        self.unmatched.spine.save(state);
        save_fields(NAMES[self.side][0], &self.spec.sides[self.side], state)
    }

    pub fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.by_key.restore(state)?;
        self.unmatched.restore(state)?;
        let Some(migration) = RowMigration::needed(NAMES[self.side][0], &self.spec.sides[self.side], state)? else {
            return Ok(());
        };
        self.by_key.rewrite(|entries, writer| migration.apply(entries, writer))?;
        self.unmatched.spine.rewrite(|entries, writer| migration.apply(entries, writer))
    }

    /// Gives up all its rows to `take`, each batch with whether its rows have had a match.
    pub fn drain(&mut self, mut take: impl FnMut(Batch, bool)) -> Result<()> {
        let mut unmatched = std::collections::HashSet::new();
        for index in [Index::Unmatched, Index::ByKey] {
            let spine = if index == Index::ByKey { &mut self.by_key } else { &mut self.unmatched.spine };
            let mut reader = spine.reader()?;
            spine.clear();
            reader.seek(Position::FIRST, Position::LAST)?;
            while let Some(chunk) = reader.next_chunk(self.chunk_bytes())? {
                let mut decoder = self.decoder();
                for entry in chunk.iter().filter(|entry| !entry.value.is_empty()) {
                    let identity = (entry.position.hash, Identity::of(entry)?.serial);
                    let is_new =
                        if index == Index::ByKey { !unmatched.contains(&identity) } else { unmatched.insert(identity) };
                    if is_new {
                        decoder.push(entry.value)?;
                    }
                }
                if decoder.len() > 0 {
                    take(decoder.finish(), index == Index::ByKey && !self.needs_one_match());
                }
            }
        }
        self.skip_before(Time::START);
        Ok(())
    }
}
