//! A run's file, and the list of its sections.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Error, Result, anyhow};
use millrace_checkpoint::stored::BlobRef;
use millrace_data::{PARTITIONS, Time};
use parking_lot::Mutex;

use super::header::Header;
use crate::{Position, Storage};

/// From this size on, a file is closed on a thread of its own.
const SLOW_TO_CLOSE: u64 = 4 << 20;

pub struct Section {
    pub first: Position,
    pub last: Position,
    /// The offset of its first block.
    pub start: u64,
    pub header: Range<u64>,
    pub cached: OnceLock<Arc<Header>>,
}

pub struct RunFile {
    pub storage: Arc<Storage>,
    /// `None` once it is being dropped.
    file: Option<File>,

    /// How much of it counts against the limit of the disk. A checkpoint's file that is read in place does not.
    pub reserved: u64,
    pub sections: Vec<Section>,
    /// Those that its entries lie between, if it was written here.
    pub partitions: Range<u32>,
    pub latest_expiry: Time,
    pub has_filters: bool,
    /// The blob that lists its sections, once a checkpoint's store has a copy.
    pub saved: Mutex<Option<BlobRef>>,
}

impl RunFile {
    pub fn new(storage: &Arc<Storage>, file: File, has_filters: bool) -> Self {
        Self {
            storage: storage.clone(),
            file: Some(file),
            reserved: 0,
            sections: Vec::new(),
            partitions: 0..PARTITIONS,
            latest_expiry: Time::START,
            has_filters,
            saved: Mutex::default(),
        }
    }

    pub fn contents(&self) -> &File {
        self.file.as_ref().expect("the file is open until it is dropped")
    }

    pub fn length(&self) -> u64 {
        self.sections.last().map_or(0, |section| section.header.end)
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.reserved += bytes.len() as u64;
        self.storage.reserve_disk(bytes.len() as u64)?;
        self.contents().write_all(bytes).map_err(|cause| self.storage.failure(cause))
    }

    pub fn read(&self, span: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.resize((span.end - span.start) as usize, 0);
        self.contents().read_exact_at(buffer, span.start).with_context(|| self.damage())
    }

    pub fn damage(&self) -> Error {
        match &*self.saved.lock() {
            Some(saved) => anyhow!(
                "the checkpoint's file {} is damaged; restore it from a copy, or start again in a new folder",
                saved.file
            ),
            None => anyhow!("state that was written to --state-dir has come back damaged; check that disk"),
        }
    }

    /// With `keeps`, it stays in memory if there is room.
    pub fn header(&self, section: usize, keeps: bool) -> Result<Arc<Header>> {
        let section = &self.sections[section];
        if let Some(header) = section.cached.get() {
            return Ok(header.clone());
        }
        let mut bytes = Vec::new();
        self.read(section.header.clone(), &mut bytes)?;
        let header = Arc::new(Header::parse(bytes).ok_or_else(|| self.damage())?);
        if keeps && self.storage.try_cache(header.size()) && section.cached.set(header.clone()).is_err() {
            self.storage.uncache(header.size());
        }
        Ok(header)
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        self.storage.release_disk(self.reserved);
        self.storage.uncache(self.sections.iter().filter_map(|section| Some(section.cached.get()?.size())).sum());
        // Closing a file that has no name frees its pages and blocks, and a worker's input would wait for that.
        if self.reserved >= SLOW_TO_CLOSE {
            let file = self.file.take();
            _ = std::thread::Builder::new().name("close".into()).spawn(move || {
                millrace_console::machine::run_in_background();
                drop(file);
            });
        }
    }
}
