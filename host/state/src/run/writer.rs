//! Writes a run from entries that come in order.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use millrace_data::{Time, partition_of_hash};

use super::file::Section;
use super::header::Header;
use super::{Run, RunFile, block};
use crate::{Entries, Entry, Position, Storage};

/// A search reads and checks a whole block.
const SEARCHED_BLOCK_BYTES: usize = 2000;
const SCANNED_BLOCK_BYTES: usize = 16 << 10;
const SECTION_BYTES: usize = 128 << 10;

pub struct RunWriter {
    storage: Arc<Storage>,
    has_filters: bool,
    /// It is made with the first section.
    file: Option<RunFile>,
    is_wanted: Box<dyn Fn() -> bool + Send>,
    latest_expiry: Time,
    lowest_hash: u64,
    highest_hash: u64,

    /// The section that is being written.
    buffer: Vec<u8>,
    first: Position,
    last: Position,
    bounds: Vec<(Position, u32)>,
    hashes: Vec<u64>,
    /// The block that is being written: its offset, and the time and the expiry of its last entry.
    block_start: usize,
    previous: [Time; 2],
}

impl RunWriter {
    /// Filters are for a run that will be searched by hash.
    pub fn new(storage: &Arc<Storage>, has_filters: bool) -> Self {
        Self {
            storage: storage.clone(),
            has_filters,
            file: None,
            is_wanted: Box::new(|| true),
            latest_expiry: Time::START,
            lowest_hash: u64::MAX,
            highest_hash: 0,
            buffer: Vec::new(),
            first: Position::FIRST,
            last: Position::FIRST,
            bounds: Vec::new(),
            hashes: Vec::new(),
            block_start: 0,
            previous: [Time(0); 2],
        }
    }

    pub(crate) fn stop_unless(&mut self, is_wanted: impl Fn() -> bool + Send + 'static) {
        self.is_wanted = Box::new(is_wanted);
    }

    pub fn push(&mut self, entry: Entry) -> Result<()> {
        assert!(entry.position >= self.last, "the entries of a run come in order");
        self.storage.require_value_fits(entry.key.len() + entry.value.len())?;
        if self.buffer.is_empty() {
            self.first = entry.position;
        }
        if self.has_filters && self.hashes.last() != Some(&entry.position.hash) {
            self.hashes.push(entry.position.hash);
        }
        block::append(entry, self.previous, &mut self.buffer);
        self.last = entry.position;
        self.previous = [entry.position.time, entry.expiry];
        self.latest_expiry = self.latest_expiry.max(entry.expiry);
        self.lowest_hash = self.lowest_hash.min(entry.position.hash);
        self.highest_hash = self.highest_hash.max(entry.position.hash);

        let block_bytes = if self.has_filters { SEARCHED_BLOCK_BYTES } else { SCANNED_BLOCK_BYTES };
        if self.buffer.len() - self.block_start >= block_bytes {
            self.end_block();
            if self.buffer.len() >= SECTION_BYTES {
                self.end_section()?;
            }
        }
        Ok(())
    }

    /// Takes entries in any order, all of which come after those that it has had.
    pub fn push_all(&mut self, entries: &mut Entries) -> Result<()> {
        entries.sort();
        entries.iter().try_for_each(|entry| self.push(entry))?;
        entries.clear();
        Ok(())
    }

    fn end_block(&mut self) {
        if self.buffer.len() > self.block_start {
            block::append_checksum(self.block_start, &mut self.buffer);
            self.bounds.push((self.last, self.buffer.len() as u32));
            self.block_start = self.buffer.len();
            self.previous = [Time(0); 2];
        }
    }

    fn end_section(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        ensure!((self.is_wanted)(), "the run is no longer wanted");
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(RunFile::new(&self.storage, self.storage.create_file()?, self.has_filters)),
        };
        let start = file.length();
        let header_start = start + self.buffer.len() as u64;
        Header::append(&self.bounds, &self.hashes, &mut self.buffer);
        file.append(&self.buffer)?;
        file.sections.push(Section {
            first: self.first,
            last: self.last,
            start,
            header: header_start..start + self.buffer.len() as u64,
            cached: OnceLock::new(),
        });
        file.latest_expiry = self.latest_expiry;
        file.partitions = partition_of_hash(self.lowest_hash)..partition_of_hash(self.highest_hash) + 1;
        self.buffer.clear();
        self.bounds.clear();
        self.hashes.clear();
        self.block_start = 0;
        Ok(())
    }

    pub(crate) fn finish_file(mut self) -> Result<Option<Arc<RunFile>>> {
        self.end_block();
        self.end_section()?;
        Ok(self.file.map(Arc::new))
    }

    /// `None` if there were no entries.
    pub fn finish(self) -> Result<Option<Run>> {
        Ok(self.finish_file()?.map(Run::of))
    }
}
