//! The part of a worker's checkpoint that is written in the background.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::stored::state::State;
use super::stored::{Blob, BlobRef};
use super::{BlobStore, BlobWriter};

const COPIED_AT_ONCE: u64 = 1 << 20;

/// It gives no blob if there turns out to be nothing to save.
pub type Deferred = Box<dyn FnOnce(&mut Upload) -> Result<Option<Blob>> + Send>;

/// Copies files to a store, each under a name of its own, so that each can be deleted when it is no longer used.
pub struct Upload {
    store: Arc<dyn BlobStore>,
    /// The name of the worker's state file at this barrier.
    prefix: String,
    /// A blob in each of the files that it has made.
    pub written: Vec<BlobRef>,
}

impl Upload {
    pub fn new(store: Arc<dyn BlobStore>, prefix: String) -> Self {
        Self { store, prefix, written: Vec::new() }
    }

    /// Makes a file of the first bytes of another and then a blob, which it returns.
    pub fn copy(&mut self, source: &File, length: u64, index: &impl State) -> Result<BlobRef> {
        let name = format!("{}-{}", self.prefix, self.written.len());
        let (mut buffer, mut contents) = (Vec::new(), blake3::Hasher::new());
        for start in (0..length).step_by(COPIED_AT_ONCE as usize) {
            buffer.resize(COPIED_AT_ONCE.min(length - start) as usize, 0);
            source.read_exact_at(&mut buffer, start).context("cannot read the state on disk")?;
            contents.update(&buffer);
            self.store.append(&name, &buffer)?;
        }
        let mut writer = BlobWriter::new(self.store.clone(), name);
        writer.write(&bincode::serialize(index)?)?;
        // An object is named for its blobs' hashes, so this one's must depend on all of the file.
        writer.write(contents.finalize().as_bytes())?;
        let blob = BlobRef { offset: length, ..writer.end_blob() };
        writer.flush()?;
        self.written.push(blob.clone());
        Ok(blob)
    }
}
