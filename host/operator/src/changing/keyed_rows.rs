//! The rows that each key has now, in order, in memory and on disk.

use std::borrow::Borrow;
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::changes::SortedMap;
use millrace_checkpoint::stored::state::{CountedRow, CountedRows, NewestTime};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, KeyList, Time};
use millrace_state::{Position, Reader, Storage};
use smallvec::SmallVec;

use crate::Layout;
use crate::cold::{Keyed, Keys, RowCodec, RowDecoder, decode_state};

/// What it is ordered by, then the row, then the length of the first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeldRow(SmallVec<[u8; 40]>);

impl Borrow<[u8]> for HeldRow {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl HeldRow {
    /// `bytes` has what it is ordered by, and is left empty.
    pub fn new(bytes: &mut Vec<u8>, codec: &RowCodec, batch: &Batch, row: usize) -> Self {
        let order_length = bytes.len() as u32;
        codec.append_change(batch, row, bytes);
        bytes.extend(order_length.to_le_bytes());
        let held = Self(SmallVec::from_slice(bytes));
        bytes.clear();
        held
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        let (both, length) = self.0.split_last_chunk().expect("a held row ends with a length");
        both.split_at(u32::from_le_bytes(*length) as usize)
    }

    pub fn order(&self) -> &[u8] {
        self.parts().0
    }

    pub fn row(&self) -> &[u8] {
        self.parts().1
    }

    /// With its share of a tree's nodes, which are never full.
    fn size(&self) -> usize {
        3 * size_of::<(Self, Counts)>() / 2 + if self.0.spilled() { self.0.len() } else { 0 }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub copies: i64,
    /// In a join: how many different rows it meets, and whether the watermark has yet to settle that.
    pub matches: i64,
    pub is_waiting: bool,
}

pub type RowSet = SortedMap<HeldRow, Counts>;

/// Changes on their way into a batch.
pub struct Gathered {
    decoder: RowDecoder,
    pub weights: Vec<i64>,
}

impl Gathered {
    pub fn new(codec: &RowCodec) -> Self {
        Self { decoder: codec.decoder(), weights: Vec::new() }
    }

    pub fn push(&mut self, row: &HeldRow, weight: i64) -> Result<()> {
        self.weights.push(weight);
        self.decoder.push(row.row())
    }

    pub fn bytes(&self) -> usize {
        self.decoder.bytes()
    }

    pub fn finish(self) -> Batch {
        super::with_weights(self.decoder.finish(), self.weights)
    }
}

pub struct KeyedRows {
    keys: Keys,
    /// By key number.
    sets: Vec<RowSet>,
    bytes: usize,
    /// A key expires by the highest time that any row had when it was last used, since that never falls.
    newest: Time,
}

impl KeyedRows {
    pub fn new(storage: &Arc<Storage>) -> Self {
        Self { keys: Keys::new(storage), sets: Vec::new(), bytes: 0, newest: Time::START }
    }

    /// The number of each key, which holds until it is next swept or spilled. `times` are those of the rows, if they expire.
    pub fn number(&mut self, keys: &KeyList, times: &[Time]) -> Result<Vec<u32>> {
        self.newest = times.iter().copied().fold(self.newest, Time::max);
        let numbers = self.intern(keys, &vec![self.newest; keys.len()])?;
        self.sets.resize_with(self.keys.recent.limit(), RowSet::default);
        Ok(numbers)
    }

    pub fn key_list(&self) -> &KeyList {
        self.keys.recent.list()
    }

    pub fn set(&self, key: u32) -> &RowSet {
        &self.sets[key as usize]
    }

    /// A key's rows from some place in their order on. Their copies must be left as they are.
    pub fn rows_from(&mut self, key: u32, first: &[u8]) -> impl Iterator<Item = (&HeldRow, &mut Counts)> + use<'_> {
        self.sets[key as usize].from(first)
    }

    /// A row that is left with no copies is dropped.
    pub fn update(&mut self, key: u32, row: HeldRow, change: impl FnOnce(&mut Counts)) {
        let size = row.size();
        self.sets[key as usize].update(row, |counts| {
            self.bytes -= if counts.copies == 0 { 0 } else { size };
            change(counts);
            self.bytes += if counts.copies == 0 { 0 } else { size };
            counts.copies != 0
        });
    }

    pub fn pop_last(&mut self, key: u32) -> Option<(HeldRow, Counts)> {
        self.sets[key as usize].pop_last().inspect(|(row, _)| self.bytes -= row.size())
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && !self.keys.cold.has_evicted()
    }

    /// Forgets keys that have no rows, and those that have had none since a time.
    pub fn sweep(&mut self, before: Time) {
        for key in self.keys.sweep(before, |key| self.sets[key as usize].is_empty()) {
            self.bytes -= std::mem::take(&mut self.sets[key as usize]).iter().map(|(row, _)| row.size()).sum::<usize>();
        }
    }

    /// Gives up every key's rows.
    pub fn drain(&mut self) -> Result<Drain> {
        let mut reader = None;
        if self.keys.cold.has_evicted() {
            self.spill()?;
            reader.insert(self.keys.cold.spine.reader()?).seek(Position::FIRST, Position::LAST)?;
        }
        let storage = self.keys.cold.spine.storage().clone();
        let Self { sets, bytes, .. } = std::mem::replace(self, Self::new(&storage));
        Ok(Drain { sets: sets.into_iter(), bytes, reader })
    }

    pub fn size(&self) -> usize {
        self.keys.recent.size() + size_of_val(&self.sets[..]) + self.bytes
    }

    pub fn spill(&mut self) -> Result<()> {
        self.seal()?;
        self.evict()
    }

    pub fn tend(&mut self) -> Result<u64> {
        self.keys.cold.spine.tend()
    }

    pub fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        state.write_shared(&NewestTime(self.newest.0))?;
        self.save_keys(self.size(), state)
    }

    pub fn restore(&mut self, state: &StateReader, layout: &Layout) -> Result<()> {
        self.newest = newest_saved(state)?;
        self.restore_keys(state, layout, false, |_| {})
    }
}

pub fn newest_saved(state: &StateReader) -> Result<Time> {
    state.read::<NewestTime>().try_fold(Time::START, |newest, saved| Ok(newest.max(Time(saved?.0))))
}

fn loaded(CountedRows(rows): CountedRows) -> RowSet {
    let mut set = RowSet::default();
    for CountedRow { bytes, copies, matches, is_waiting } in rows {
        set.update(HeldRow(SmallVec::from_slice(&bytes)), |counts| {
            *counts = Counts { copies, matches, is_waiting };
            true
        });
    }
    set
}

impl Keyed for KeyedRows {
    type Stored = CountedRows;

    fn keys(&self) -> &Keys {
        &self.keys
    }

    fn keys_mut(&mut self) -> &mut Keys {
        &mut self.keys
    }

    fn store(&self, key: u32) -> Result<CountedRows> {
        let store = |(row, &Counts { copies, matches, is_waiting }): (&HeldRow, &Counts)| CountedRow {
            bytes: row.0.to_vec(),
            copies,
            matches,
            is_waiting,
        };
        Ok(CountedRows(self.set(key).iter().map(store).collect()))
    }

    fn load(&mut self, states: Vec<(u32, Time, CountedRows)>) -> Result<()> {
        self.sets.resize_with(self.keys.recent.limit(), RowSet::default);
        for (key, _, rows) in states {
            self.sets[key as usize] = loaded(rows);
            self.bytes += self.set(key).iter().map(|(row, _)| row.size()).sum::<usize>();
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.sets = Vec::new();
        self.bytes = 0;
    }

    fn is_vacant(&self, key: u32) -> bool {
        self.set(key).is_empty()
    }
}

/// All the rows that were held, a key at a time.
pub struct Drain {
    sets: std::vec::IntoIter<RowSet>,
    /// Of those that were in memory.
    pub bytes: usize,
    reader: Option<Reader>,
}

impl Drain {
    pub fn next_key(&mut self) -> Result<Option<RowSet>> {
        let Some(reader) = &mut self.reader else { return Ok(self.sets.next()) };
        let Some(entry) = reader.peek() else { return Ok(None) };
        let set = if entry.value.is_empty() { RowSet::default() } else { loaded(decode_state(entry)?.1) };
        reader.advance()?;
        Ok(Some(set))
    }
}
