//! Stage two of sessions. On disk, a key's entry has all its open sessions, and a timer at the end of each fetches it.
//!
//! An entry's value is, for each session, its start, its end and its record. It expires at the last end.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_arithmetic::window::{self, Budget, Combine, Partials, Piece, RecordCodec, Window};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::Duration;
use millrace_data::varint::{put_counted, put_signed, take_counted, take_signed};
use millrace_data::{KeyList, Table, Time};
use millrace_state::{Access, Entries, Entry, Position, RunWriter, Storage};

use super::migration::Migration;
use super::stage::Stage;
use crate::cold::{ColdKeys, Timers, key_entry};

pub struct Sessions {
    codec: RecordCodec,
    gap: Duration,
    memory: window::Sessions,
    cold: ColdKeys,
    ends: Timers,
    /// Each session that ends by this has been emitted, or else is in memory and due.
    closed_until: Time,
    has_due: bool,
}

fn put_session(span: &Range<Time>, record: &[u8], value: &mut Vec<u8>) {
    put_signed(span.start.0, value);
    put_signed(span.end.0, value);
    put_counted(record, value);
}

fn sessions_in(mut value: &[u8]) -> Result<Vec<(Range<Time>, &[u8])>> {
    let mut sessions = Vec::new();
    while !value.is_empty() {
        let mut take =
            || Some((Time(take_signed(&mut value)?)..Time(take_signed(&mut value)?), take_counted(&mut value)?));
        sessions.push(take().context("the sessions on disk cannot be read")?);
    }
    Ok(sessions)
}

/// Adds the sessions of an entry that end after a time.
fn push_open(entry: Entry, closed_until: Time, codec: &RecordCodec, piece: &mut Piece) -> Result<()> {
    let mut open = sessions_in(entry.value)?.into_iter().filter(|(span, _)| span.end > closed_until);
    open.try_for_each(|(span, mut record)| codec.decode(span, entry.key, &mut record, piece))
}

/// The sessions of a key follow each other.
fn write_sessions(sessions: &Partials, mut codec: RecordCodec, writer: &mut RunWriter) -> Result<()> {
    let (keys, spans) = (sessions.keys(), sessions.spans());
    let (mut entries, mut value, mut record) = (Entries::default(), Vec::new(), Vec::new());
    for index in 0..sessions.len() as u32 {
        let span = &spans[index as usize];
        record.clear();
        codec.encode(sessions, index, &mut record)?;
        put_session(span, &record, &mut value);
        keys.with_trimmed(index, |key| {
            if index as usize + 1 == sessions.len() || keys.with_trimmed(index + 1, |next| next != key) {
                entries.push(key_entry(key, span.end, &value));
                value.clear();
            }
        });
    }
    writer.push_all(&mut entries)?;
    codec.window().check()
}

impl Sessions {
    pub fn new(window: &Arc<Window>, gap: Duration, emitted: Time, storage: &Arc<Storage>) -> Result<Self> {
        Ok(Self {
            codec: RecordCodec::new(window)?,
            gap,
            memory: window::Sessions::new(window.clone(), gap),
            cold: ColdKeys::new(Access::Searched, storage),
            ends: Timers::new("ends", storage),
            closed_until: emitted,
            has_due: false,
        })
    }

    fn fetch(&mut self, keys: &KeyList) -> Result<()> {
        let mut piece = self.codec.empty_piece();
        self.cold.fetch(keys, &self.memory.missing(keys), |entry| {
            push_open(entry, self.closed_until, &self.codec, &mut piece)
        })?;
        self.memory.add(piece.decode(self.codec.window())?);
        Ok(())
    }

    fn seal(&mut self) -> Result<()> {
        let (sessions, codec) = (self.memory.seal(), self.codec.clone());
        self.ends.seal_keys(sessions.keys(), sessions.spans().iter().map(|span| span.end).zip(0..))?;
        self.cold.spine.seal(move |writer| write_sessions(&sessions, codec, writer))
    }

    /// Fetches some keys whose sessions are due, and returns the time by which no session on disk alone ends.
    fn fetch_due(&mut self, watermark: Time) -> Result<Time> {
        if !self.cold.has_evicted() {
            return Ok(watermark);
        }
        while let Some(keys) = self.ends.next_due_keys(watermark.plus(1))? {
            self.fetch(&keys)?;
            if !self.ends.is_mid_time() {
                break;
            }
        }
        Ok(self.ends.earliest().map_or(watermark, |end| end.plus(-1).min(watermark)))
    }
}

impl Stage for Sessions {
    fn memory(&self) -> &dyn Combine {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut dyn Combine {
        &mut self.memory
    }

    fn add(&mut self, partials: Partials) -> Result<()> {
        if self.cold.has_evicted() {
            self.fetch(partials.keys())?;
        }
        self.memory.add(partials);
        Ok(())
    }

    fn emit(&mut self, watermark: Time, budget: Budget, results: &mut Table) -> Result<Time> {
        if !self.has_due {
            self.closed_until = self.closed_until.max(self.fetch_due(watermark)?);
        }
        let reached = self.memory.emit(self.closed_until, budget, results);
        self.has_due = reached < self.closed_until;
        self.cold.expire_before(self.closed_until.plus(1));
        self.ends.skip_before(self.closed_until.plus(1));
        Ok(reached)
    }

    fn spill(&mut self) -> Result<bool> {
        if self.has_due {
            return Ok(false);
        }
        self.seal()?;
        self.memory = window::Sessions::new(self.codec.window().clone(), self.gap);
        self.ends.spine.settle()?;
        self.cold.evict().map(|()| true)
    }

    fn tend(&mut self) -> Result<u64> {
        Ok(self.cold.spine.tend()? + self.ends.spine.tend()?)
    }

    fn has_runs(&self) -> bool {
        !self.cold.spine.is_empty() || !self.ends.spine.is_empty()
    }

    fn read_evicted(&mut self, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<bool> {
        if !self.cold.has_evicted() {
            return Ok(true);
        }
        let (mut reader, storage) = (self.cold.spine.reader()?, self.cold.spine.storage());
        if self.cold.spine.bytes() > storage.most_loaded() as u64 {
            return Ok(false);
        }
        reader.seek(Position::FIRST, Position::LAST)?;
        while let Some(chunk) = reader.next_chunk(storage.chunk_bytes())? {
            let mut piece = self.codec.empty_piece();
            for entry in chunk.iter().filter(|entry| !self.memory.missing(&KeyList::of_encoded(entry.key)).is_empty()) {
                push_open(entry, self.closed_until, &self.codec, &mut piece)?;
            }
            take(piece)?;
        }
        Ok(true)
    }

    fn save_runs(&mut self, state: &mut StateWriter) -> Result<()> {
        self.seal()?;
        self.cold.spine.save(state);
        self.ends.spine.save(state);
        Ok(())
    }

    fn restore_runs(&mut self, state: &StateReader, migration: Option<&Migration>) -> Result<()> {
        self.cold.restore(state)?;
        self.ends.restore(state)?;
        let Some(migration) = migration else { return Ok(()) };
        self.cold.spine.rewrite(|entries, writer| {
            let sessions: Vec<_> = entries.iter().map(|entry| sessions_in(entry.value)).collect::<Result<_>>()?;
            let mut records =
                migration.migrate_records(sessions.iter().flatten().map(|&(_, record)| record))?.into_iter();
            for (entry, own) in entries.iter().zip(&sessions) {
                let mut value = Vec::new();
                own.iter().zip(&mut records).for_each(|((span, _), record)| put_session(span, &record, &mut value));
                writer.push(Entry { value: &value, ..entry })?;
            }
            Ok(())
        })
    }
}
