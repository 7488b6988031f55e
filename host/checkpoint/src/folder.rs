//! A checkpoint folder in use, which may stand in for one in an object store.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::bucket::{self, CheckpointBucket};
use super::stored::{Manifest, size_of_state};
use super::{BlobStore, Checkpoint, FolderStore, Lease, Objects, envelope, local_folder, private, read_blob};

const LOCK: &str = "lock";
const DRAFT: &str = "draft";
const STATE: &str = "state-";
const STAGED: &str = "staged-";
/// It holds the number of the last checkpoint whose rows are known to have reached their outputs.
pub(super) const PUBLISHED: &str = "published";

/// `run` is the number of the run's first checkpoint, so no name is that of a file that an earlier run committed.
pub fn state_file_name(run: u64, round: u64, worker: usize) -> String {
    format!("{STATE}{run}-{round}-{worker}")
}

/// `turn` counts the files of one writer.
pub fn staged_file_name(run: u64, output: usize, part: usize, turn: u64) -> String {
    format!("{STAGED}{run}-{output}-{part}-{turn}")
}

pub(super) fn is_blob_file(name: &str) -> bool {
    let numbers = name.strip_prefix(STATE).or(name.strip_prefix(STAGED));
    numbers.is_some_and(|numbers| numbers.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'))
}

/// Whether a folder holds a job's checkpoint and nothing else.
pub fn is_checkpoint_folder(path: &Path) -> bool {
    let is_own = |name: &str| [LOCK, DRAFT, PUBLISHED, envelope::FILE_NAME].contains(&name) || is_blob_file(name);
    let has_only_own = |mut entries: fs::ReadDir| {
        entries.all(|entry| entry.is_ok_and(|entry| entry.file_name().to_str().is_some_and(is_own)))
    };
    path.join(LOCK).is_file() && fs::read_dir(path).is_ok_and(has_only_own)
}

pub(super) fn cannot_save(folder: &Path) -> String {
    format!(
        "cannot save a checkpoint in {}; the last one stands, and the same command resumes from it",
        folder.display()
    )
}

/// Of a store that may be in use.
pub fn read_checkpoint(store: &Path) -> Result<Option<Checkpoint>> {
    match bucket::address_of(store) {
        Some(address) => CheckpointBucket::open(address, PathBuf::new(), None)?.read(),
        None => envelope::read(store),
    }
}

/// Whether a run that began at this checkpoint has saved one of its own.
pub fn has_checkpoint_after(store: &Path, number: u64) -> Result<bool> {
    Ok(matches!(read_checkpoint(store)?, Some(Checkpoint::Manifest(manifest)) if manifest.number > number))
}

pub struct CheckpointFolder {
    path: PathBuf,
    bucket: Option<CheckpointBucket>,
    _lock: File,
    /// The files that the last manifest names.
    committed: BTreeSet<String>,
}

impl CheckpointFolder {
    /// Whether there may be a checkpoint in a store.
    pub fn may_exist(store: &Path) -> bool {
        bucket::address_of(store).is_some() || store.exists()
    }

    /// Takes the store for this process. Those that have had leases share the lock, since an earlier one may be frozen.
    pub fn lock(store: &Path, lease: Option<u64>) -> Result<Self> {
        let path = &local_folder(store, lease)?;
        let open = |address| CheckpointBucket::open(address, path.clone(), lease);
        let bucket = bucket::address_of(store).map(open).transpose()?;
        // The head has been read by now, so any later holder's change to it shuts this one out.
        if let (Some(lease), Some(_)) = (lease, &bucket) {
            Lease::new(store, lease)?.require_held()?;
        }
        let made = if lease.is_none() || bucket.is_some() { private::create_folder(path) } else { Ok(()) };
        let lock =
            made.and_then(|()| private::file_options().create(true).read(true).append(true).open(path.join(LOCK)));
        let lock = lock.with_context(|| format!("cannot use {} for checkpoints", path.display()))?;
        match if lease.is_some() { lock.try_lock_shared() } else { lock.try_lock() } {
            Err(TryLockError::WouldBlock) => bail!("another job is using the checkpoint folder {}", store.display()),
            locked => locked.with_context(|| format!("cannot lock {}", path.display()))?,
        }
        Ok(Self { path: path.into(), bucket, _lock: lock, committed: BTreeSet::new() })
    }

    pub fn read(&self) -> Result<Option<Checkpoint>> {
        self.bucket.as_ref().map_or_else(|| envelope::read(&self.path), CheckpointBucket::read)
    }

    pub fn store(&self) -> Arc<dyn BlobStore> {
        match self.bucket.as_ref().map(|bucket| bucket.store.clone()) {
            Some(objects) => Arc::new(objects),
            None => Arc::new(FolderStore(self.path.clone())),
        }
    }

    /// Where the files of the checkpoint that the run began at are, if the store is a bucket.
    pub fn objects(&self) -> Objects {
        self.bucket.as_ref().map(|bucket| bucket.store.objects.clone()).unwrap_or_default()
    }

    /// Reads the blobs that a manifest names, to find any damage before the job touches its outputs.
    /// A submitted job's state is left out: no one node reads it all, and each checks what it restores.
    pub fn require_intact(&mut self, manifest: &Manifest) -> Result<()> {
        let mut files = files_of(manifest);
        if self.store().lease().is_some() {
            files.retain(|file| !file.starts_with(STATE));
        }
        if let Some(bucket) = &mut self.bucket {
            bucket.fetch(manifest, &files)?;
        }
        let (store, mut blobs) = (self.store(), manifest.blobs().filter(|blob| files.contains(&blob.file)));
        blobs.try_for_each(|blob| read_blob(&*store, blob, |_| Ok(())))
    }

    /// Goes on from a manifest: removes the files that an earlier run wrote and never committed.
    pub fn adopt(&mut self, manifest: &Manifest) -> Result<()> {
        if let Some(bucket) = &mut self.bucket {
            bucket.take_over()?;
        }
        self.committed = files_of(manifest);
        self.remove_files(|name| !self.committed.contains(name)).with_context(|| cannot_save(&self.path))
    }

    /// The bytes of a manifest's state that the last one did not have.
    pub fn new_state(&self, manifest: &Manifest) -> u64 {
        size_of_state(manifest.state_blobs().filter(|blob| !self.committed.contains(&blob.at.file)))
    }

    /// Makes a checkpoint durable, and removes the one before. No worker may be saving its state meanwhile.
    pub fn commit(&mut self, manifest: &Manifest) -> Result<()> {
        let (bytes, files) = (envelope::seal(manifest)?, files_of(manifest));
        match &mut self.bucket {
            Some(bucket) => bucket.commit(manifest, bytes).context("cannot save a checkpoint")?,
            None => self.replace_manifest(&bytes, &files).with_context(|| cannot_save(&self.path))?,
        }
        // Workers are already staging the next checkpoint's output, which must stay.
        let is_obsolete =
            |name: &str| !files.contains(name) && (name.starts_with(STATE) || self.committed.contains(name));
        self.remove_files(is_obsolete).with_context(|| cannot_save(&self.path))?;
        self.committed = files;
        Ok(())
    }

    /// The rename is the commit: before it the old checkpoint stands, and after it the new.
    fn replace_manifest(&self, bytes: &[u8], files: &BTreeSet<String>) -> io::Result<()> {
        for name in files.difference(&self.committed) {
            File::open(self.path.join(name))?.sync_all()?;
        }
        let draft = self.path.join(DRAFT);
        // An earlier holder of the lease may still have the old one open.
        _ = fs::remove_file(&draft);
        let mut file = private::file_options().write(true).create_new(true).open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        // The files that it names must be sure to outlast it.
        File::open(&self.path)?.sync_all()?;
        fs::rename(draft, self.path.join(envelope::FILE_NAME))?;
        File::open(&self.path)?.sync_all()
    }

    fn remove_files(&self, is_obsolete: impl Fn(&str) -> bool) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(|name| is_blob_file(name) && is_obsolete(name)) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    pub fn mark_published(&self, manifest: &Manifest) -> Result<()> {
        let number = manifest.number.to_string();
        let Some(bucket) = &self.bucket else {
            let file =
                crate::private::file_options().write(true).create(true).truncate(true).open(self.path.join(PUBLISHED));
            return file
                .and_then(|mut file| file.write_all(number.as_bytes()))
                .with_context(|| cannot_save(&self.path));
        };
        if manifest.is_last {
            self.remove_files(|_| true)?;
        }
        bucket.put(PUBLISHED, number)
    }

    pub fn is_published(&self, number: u64) -> Result<bool> {
        match &self.bucket {
            Some(bucket) => bucket.holds(PUBLISHED, &number.to_string()),
            None => Ok(fs::read_to_string(self.path.join(PUBLISHED)).is_ok_and(|text| text == number.to_string())),
        }
    }
}

fn files_of(manifest: &Manifest) -> BTreeSet<String> {
    manifest.blobs().map(|blob| blob.file.clone()).collect()
}
