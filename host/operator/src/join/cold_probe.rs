//! Finds the rows on disk that have the keys of a batch. It reads them a chunk at a time, however many one key has.

use anyhow::Result;
use millrace_arithmetic::join::{HeldRows, LEFT, Probe};
use millrace_data::{Batch, complete_rows};
use millrace_state::Reader;

use super::JoinSpec;
use super::cold::{ColdSide, Identity};

/// Some rows from the disk, and those of the batch that may meet them, in a table of their own.
pub struct Chunk {
    pub held: HeldRows,
    pub probe: Probe,
    /// The places of the second in their batch.
    rows: Vec<u32>,
    /// All the rows of each.
    own: Probe,
    found: Probe,
    identities: Vec<Option<Identity>>,
}

pub struct ColdProbe {
    side: usize,
    batch: Batch,
    is_matched: Vec<bool>,
    /// Each row's hash and place, sorted. Those before `next` are done.
    wanted: Vec<(u64, u32)>,
    next: usize,
    reader: Reader,
    /// The reader is among the entries of the next hash.
    is_mid_hash: bool,
    pub chunk: Option<Chunk>,
}

impl ColdProbe {
    pub fn new(side: usize, batch: Batch, reader: Reader, spec: &JoinSpec) -> Self {
        let layout = &spec.sides[side];
        let keys = layout.keys_of(&batch.table);
        let rows = complete_rows(&batch.table, spec.rules.required(&layout.keys));
        let mut wanted = Vec::from_iter(rows.into_iter().map(|row| (keys.hash_of(keys.codes[row as usize]), row)));
        wanted.sort_unstable();
        let is_matched = vec![false; batch.table.len()];
        Self { side, batch, is_matched, wanted, next: 0, reader, is_mid_hash: false, chunk: None }
    }

    pub fn side(&self) -> usize {
        self.side
    }

    /// Notes the matches of the last chunk, and reads the next. Answers false if there is none.
    pub fn read_chunk(&mut self, other: &mut ColdSide, spec: &JoinSpec) -> Result<bool> {
        self.note_matches(other);
        let needs_one_match = self.side == LEFT && spec.rules.kind.only_filters();
        let (mut decoder, mut identities, mut rows) = (other.decoder(), Vec::new(), Vec::new());
        while decoder.bytes() < other.chunk_bytes()
            && let Some(of_hash) = self.wanted[self.next..].chunk_by(|one, next| one.0 == next.0).next()
        {
            if !self.is_mid_hash {
                self.reader.find(of_hash[0].0)?;
            }
            let seekers =
                of_hash.iter().map(|&(_, row)| row).filter(|&row| !(needs_one_match && self.is_matched[row as usize]));
            let (has_seekers, before) = (seekers.clone().next().is_some(), decoder.len());
            while let Some(entry) = self.reader.peek().filter(|_| has_seekers && decoder.bytes() < other.chunk_bytes())
            {
                other.decode(entry, &mut decoder, &mut identities)?;
                self.reader.advance()?;
            }
            if decoder.len() > before {
                rows.extend(seekers);
            }
            self.is_mid_hash = has_seekers && self.reader.peek().is_some();
            if !self.is_mid_hash {
                self.next += of_hash.len();
            }
        }
        if rows.is_empty() {
            return Ok(false);
        }
        let mut held = HeldRows::new(spec.rules);
        let found = held.insert_as_given(1 - self.side, decoder.finish(), &spec.sides[1 - self.side].keys);
        let own = held.insert_as_given(self.side, self.batch.take(&rows), &spec.sides[self.side].keys);
        self.chunk = Some(Chunk { held, probe: own.clone(), rows, own, found, identities });
        Ok(true)
    }

    fn note_matches(&mut self, other: &mut ColdSide) {
        let Some(Chunk { held, rows, own, found, identities, .. }) = self.chunk.take() else { return };
        for (id, row) in own.rows().zip(rows) {
            self.is_matched[row as usize] |= held.sides[self.side].is_matched(id);
        }
        for (id, identity) in found.rows().zip(identities) {
            if let Some(identity) = identity.filter(|_| held.sides[1 - self.side].is_matched(id)) {
                other.note_match(identity);
            }
        }
    }

    /// The batch in at most two parts, each with whether its rows have had a match.
    pub fn into_parts(self) -> Vec<(Batch, bool)> {
        let (matched, unmatched): (Vec<u32>, Vec<u32>) =
            (0..self.is_matched.len() as u32).partition(|&row| self.is_matched[row as usize]);
        if matched.is_empty() || unmatched.is_empty() {
            return vec![(self.batch, unmatched.is_empty())];
        }
        vec![(self.batch.take(&matched), true), (self.batch.take(&unmatched), false)]
    }

    pub fn size(&self) -> usize {
        self.batch.size() + size_of_val(&self.wanted[..]) + self.chunk.as_ref().map_or(0, |chunk| chunk.held.size())
    }
}
