//! A run: entries in order, in a file that never changes.
//!
//! The file is a series of sections, each some [blocks](block) and then a [header](header) that finds entries in them.
//! Only the list of sections is always in memory. `docs/checkpoints.md` describes the bytes.

mod block;
mod cursor;
mod file;
mod header;
mod saved;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
pub(crate) use cursor::Cursor;
pub(crate) use file::RunFile;
use millrace_data::Time;
pub use writer::RunWriter;

use crate::{Entries, Position, Reader};

/// The part of a run's file that counts for one worker.
#[derive(Clone)]
pub struct Run {
    pub(crate) file: Arc<RunFile>,
    /// Fewer than the file's, if that was written when there were other workers.
    partitions: Range<u32>,
    /// The entries that expire before this are gone.
    floor: Time,
}

impl Run {
    pub(crate) fn of(file: Arc<RunFile>) -> Self {
        Self { partitions: file.partitions.clone(), file, floor: Time::START }
    }

    /// Those of the whole file.
    pub fn bytes(&self) -> u64 {
        self.file.length()
    }

    pub fn expire_before(&mut self, time: Time) {
        self.floor = self.floor.max(time);
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.file.latest_expiry < self.floor
    }

    /// The bytes of the sections that lie wholly between two positions.
    pub(crate) fn bytes_within(&self, first: Position, last: Position) -> u64 {
        let sections = &self.file.sections;
        let later = &sections[sections.partition_point(|section| section.first < first)..];
        match &later[..later.partition_point(|section| section.last <= last)] {
            [] => 0,
            within => within[within.len() - 1].header.end - within[0].start,
        }
    }

    pub fn reader(&self) -> Reader {
        Reader::new([self.clone()], false)
    }

    /// A copy in which `change` has replaced the entries, a chunk at a time. It must keep their order.
    pub fn rewritten(&self, change: &mut dyn FnMut(&Entries, &mut RunWriter) -> Result<()>) -> Result<Option<Self>> {
        let storage = &self.file.storage;
        let mut writer = RunWriter::new(storage, self.file.has_filters);
        let mut reader = self.reader();
        reader.seek(Position::FIRST, Position::LAST)?;
        while let Some(chunk) = reader.next_chunk(storage.chunk_bytes())? {
            change(&chunk, &mut writer)?;
        }
        writer.finish()
    }
}
