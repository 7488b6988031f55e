//! The memory and the disk that a job's state may take on one node.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use millrace_checkpoint::private;
use parking_lot::Mutex;

use crate::run::RunFile;

/// Offsets within a section of a run have 32 bits.
const LARGEST_VALUE: usize = 1 << 30;
/// Any key may have this much, whatever the limit of memory. A record may be as long.
const ALWAYS_ALLOWED_VALUE: usize = 2 * millrace_data::LONGEST_RECORD;
/// Larger steps through what is on disk gain nothing.
const LARGEST_CHUNK: usize = 4 << 20;
const LARGEST_SAVED_WHOLE: usize = 512 << 10;

/// The error of state that cannot be kept. Only the caller knows whose state it was.
#[derive(Debug)]
pub struct WriteError(pub(crate) String);

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WriteError {}

pub struct Limits {
    pub memory: usize,
    /// By default, nine tenths of what is free when the folder is first used.
    pub disk: Option<u64>,
    /// The first of these that can be written to is used.
    pub folders: Vec<PathBuf>,
    pub workers: usize,
}

pub struct Storage {
    limits: Limits,
    folder: OnceLock<PathBuf>,
    disk_limit: OnceLock<u64>,
    on_disk: AtomicU64,
    /// The bytes of the filters and indexes of runs that are held in memory.
    cached: AtomicUsize,
    /// A checkpoint's runs by their files' names, since several workers may each have a part of one.
    pub(crate) restored: Mutex<HashMap<String, Weak<RunFile>>>,
}

impl Storage {
    /// It touches no disk until there is a run to write.
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            folder: OnceLock::new(),
            disk_limit: OnceLock::new(),
            on_disk: AtomicU64::new(0),
            cached: AtomicUsize::new(0),
            restored: Mutex::default(),
        })
    }

    pub fn memory_limit(&self) -> usize {
        self.limits.memory
    }

    /// The most that operators' tables may take, beside so much that cannot spill. To seal a table is to copy it, and
    /// all together must stay within four thirds of the limit.
    pub fn room_for_tables(&self, unspillable: usize) -> usize {
        let left = (self.limits.memory / 3 * 4).saturating_sub(unspillable + self.cached.load(Ordering::Relaxed));
        (left / 2).max(self.limits.memory / 8)
    }

    /// The bytes of runs that one operator may read into its tables as a whole, where they take a few times as much.
    pub fn most_loaded(&self) -> usize {
        self.limits.memory / self.limits.workers / 8
    }

    /// The bytes of runs that an operator should take in one step, when it goes through more than it could hold.
    pub fn chunk_bytes(&self) -> usize {
        (self.most_loaded() / 2).clamp(1, LARGEST_CHUNK)
    }

    /// State of up to this many bytes is written whole at each checkpoint, since a run's files would cost more.
    pub fn most_saved_whole(&self) -> usize {
        self.chunk_bytes().min(LARGEST_SAVED_WHOLE)
    }

    pub(crate) fn require_value_fits(&self, bytes: usize) -> Result<()> {
        let limit = (self.limits.memory / 2).clamp(ALWAYS_ALLOWED_VALUE, LARGEST_VALUE);
        ensure!(
            bytes <= limit,
            WriteError(format!(
                "one key has over {}, which must fit in memory; the limits are half of --max-state and 1 GiB",
                ByteSize(limit as u64)
            ))
        );
        Ok(())
    }

    /// Takes the bytes on disk of the keys that are needed in memory at once.
    pub fn require_batch_fits(&self, bytes: usize) -> Result<()> {
        let limit = self.limits.memory.max(ALWAYS_ALLOWED_VALUE);
        ensure!(
            bytes <= limit,
            WriteError(format!(
                "the keys of one batch of rows have over {}, which must fit in memory; raise --max-state",
                ByteSize(limit as u64)
            ))
        );
        Ok(())
    }

    /// Answers whether there is room to keep a filter or an index. What is kept stays, since a run is read in cycles.
    pub(crate) fn try_cache(&self, bytes: usize) -> bool {
        let add = |cached: usize| Some(cached + bytes).filter(|&all| all <= self.limits.memory / 3 * 2);
        self.cached.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    pub(crate) fn uncache(&self, bytes: usize) {
        self.cached.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// The file has no name, so no one else can open it, and it goes with the process however that ends.
    pub(crate) fn create_file(&self) -> Result<File> {
        let create = |folder: &Path| private::create_folder(folder).and_then(|()| tempfile::tempfile_in(folder));
        let folders = &self.limits.folders;
        let first = folders.first().with_context(|| WriteError("there is no cache folder; give --state-dir".into()))?;
        let folder =
            self.folder.get_or_init(|| folders.iter().find(|folder| create(folder).is_ok()).unwrap_or(first).clone());
        create(folder).map_err(|cause| self.failure(cause))
    }

    /// That of the files that have been made.
    fn folder(&self) -> &Path {
        self.folder.get().expect("a file is made before it is written")
    }

    pub(crate) fn failure(&self, cause: std::io::Error) -> anyhow::Error {
        let folder = self.folder().display();
        WriteError(format!("cannot write to {folder}: {cause}. Make room there, or give another --state-dir")).into()
    }

    /// Counts bytes that are about to be written. They count until they are released, even if this fails.
    pub(crate) fn reserve_disk(&self, bytes: u64) -> Result<()> {
        let used = self.on_disk.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let folder = self.folder();
        let of_free_space =
            || rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize / 10 * 9);
        let limit = *self.disk_limit.get_or_init(|| self.limits.disk.unwrap_or_else(of_free_space));
        ensure!(
            used <= limit,
            WriteError(format!(
                "the job's state is over {} on disk, in {}. Raise --max-disk, or give another --state-dir",
                ByteSize(limit),
                folder.display()
            ))
        );
        Ok(())
    }

    pub(crate) fn release_disk(&self, bytes: u64) {
        self.on_disk.fetch_sub(bytes, Ordering::Relaxed);
    }
}
