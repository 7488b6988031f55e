//! The state of stage two, given out in small pieces so that saving it takes little memory.

use std::ops::Range;

use anyhow::{Result, ensure};
use millrace_data::{KeyList, PARTITIONS, Time};

use super::{Partials, Window};
use crate::aggregate::States;

const PIECE_BYTES: usize = 1 << 20;
/// This many entries at a time are put in the order of their partitions, so that a piece has a narrow range of them.
const SORTED_ENTRIES: usize = 1 << 18;
const PARTITION_GROUPS: u32 = 64;

/// Partial results with their states in the stored form.
pub struct Piece {
    /// For each key, the times of its frame or its session.
    pub spans: Vec<Range<Time>>,
    pub keys: KeyList,
    /// For each aggregate, the state of each key. If there are none, they start empty.
    pub states: Vec<Vec<u8>>,
}

impl Piece {
    pub(super) fn empty(aggregates: usize) -> Self {
        Self { spans: Vec::new(), keys: KeyList::default(), states: vec![Vec::new(); aggregates] }
    }

    pub fn size(&self) -> usize {
        32 * self.spans.len() + self.keys.long.len() + self.states.iter().map(Vec::len).sum::<usize>()
    }

    pub fn decode(self, window: &Window) -> Result<Partials> {
        let (mut states, entries) = (window.states(), self.keys.len());
        ensure!(self.spans.len() == entries, "the saved windows do not fit their keys");
        for (states, bytes) in states.iter_mut().zip(self.states) {
            states.store.decode(&bytes)?;
            ensure!(bytes.is_empty() || states.store.slot_count() == entries, "the saved states do not fit their keys");
            states.store.resize(entries);
        }
        Ok(Partials { frame: 0, spans: self.spans, keys: self.keys, states })
    }
}

/// One partial result, by its indexes in a list of keys and among states.
pub(super) struct Entry {
    pub span: Range<Time>,
    pub key: u32,
    pub slot: u32,
}

pub struct Snapshot<'a> {
    piece: Piece,
    take: &'a mut dyn FnMut(Piece) -> Result<()>,
}

impl Snapshot<'_> {
    /// Gives all the state of a stage to `take`.
    pub fn of(window: &Window, stage: &dyn super::Combine, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
        let mut snapshot = Snapshot { piece: Piece::empty(window.aggregates.len()), take };
        stage.save(&mut snapshot)?;
        snapshot.flush()
    }

    pub(super) fn add(
        &mut self,
        keys: &KeyList,
        states: &[States],
        mut entries: impl Iterator<Item = Entry>,
    ) -> Result<()> {
        loop {
            let run = Vec::from_iter(entries.by_ref().take(SORTED_ENTRIES));
            if run.len() < SORTED_ENTRIES / PARTITION_GROUPS as usize {
                return run.iter().try_for_each(|entry| self.push(keys, states, entry));
            }
            let mut groups = vec![Vec::new(); PARTITION_GROUPS as usize];
            for entry in &run {
                let partition = keys.partition_of(keys.codes[entry.key as usize]);
                groups[(partition * PARTITION_GROUPS / PARTITIONS) as usize].push(entry);
            }
            groups.into_iter().flatten().try_for_each(|entry| self.push(keys, states, entry))?;
            self.flush()?;
        }
    }

    /// Adds the results of one frame, each of which has the slot of its key's index.
    pub(super) fn add_frame(&mut self, span: &Range<Time>, keys: &KeyList, states: &[States]) -> Result<()> {
        self.add(keys, states, (0..keys.len() as u32).map(|key| Entry { span: span.clone(), key, slot: key }))
    }

    fn push(&mut self, keys: &KeyList, states: &[States], entry: &Entry) -> Result<()> {
        let piece = &mut self.piece;
        let code = piece.keys.adopt(keys, keys.codes[entry.key as usize]);
        piece.keys.codes.push(code);
        piece.spans.push(entry.span.clone());
        for (states, bytes) in states.iter().zip(&mut piece.states) {
            states.store.encode(entry.slot, bytes)?;
        }
        if piece.size() >= PIECE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.piece.spans.is_empty() {
            return Ok(());
        }
        let next = Piece::empty(self.piece.states.len());
        (self.take)(std::mem::replace(&mut self.piece, next))
    }
}
