//! Blobs: stretches of files that are only ever appended to.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::folder::{cannot_save, is_blob_file};
use super::stored::BlobRef;

/// How much is gathered for one write, and read at once of a blob that may be large.
const BLOCK_BYTES: usize = 1 << 20;

/// Where workers put their state and their staged output. Nothing in it counts until a manifest names it.
pub trait BlobStore: Send + Sync {
    fn append(&self, file: &str, bytes: &[u8]) -> Result<()>;
    fn read(&self, file: &str, offset: u64, length: u64) -> Result<Vec<u8>>;

    /// A file to be read in place, if this machine can. It stays readable after a commit has deleted it.
    fn open(&self, _file: &str) -> Result<Option<File>> {
        Ok(None)
    }

    /// Puts whole files where the coordinator's commit will find them, if they are not there yet.
    fn share(&self, _blobs: &[&BlobRef]) -> Result<()> {
        Ok(())
    }

    /// Whether a later run may read its blobs, and so needs their hashes.
    fn outlasts_run(&self) -> bool {
        true
    }

    /// If it is used under a lease, an earlier holder may wake and finish a write to an output. Every write must then
    /// name its place, so that the same bytes land there again.
    fn lease(&self) -> Option<u64> {
        None
    }
}

pub struct FolderStore(pub PathBuf);

impl FolderStore {
    /// Names come from manifests and from other nodes.
    pub(super) fn path(&self, file: &str) -> Result<PathBuf> {
        ensure!(is_blob_file(file), "`{file:.80}` is not the name of a checkpoint's file");
        Ok(self.0.join(file))
    }
}

impl BlobStore for FolderStore {
    fn lease(&self) -> Option<u64> {
        super::lease::lease_of(&self.0)
    }

    fn append(&self, file: &str, bytes: &[u8]) -> Result<()> {
        let file = crate::private::file_options().create(true).append(true).open(self.path(file)?);
        file.and_then(|mut file| file.write_all(bytes)).with_context(|| cannot_save(&self.0))
    }

    fn open(&self, file: &str) -> Result<Option<File>> {
        let path = self.path(file)?;
        File::open(&path).map(Some).with_context(|| damaged_or_missing(&path))
    }

    fn read(&self, file: &str, offset: u64, length: u64) -> Result<Vec<u8>> {
        let read = |path: &Path| {
            let file = File::open(path)?;
            ensure!(offset.saturating_add(length) <= file.metadata()?.len(), "it is cut short");
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, offset)?;
            Ok(bytes)
        };
        let path = self.path(file)?;
        read(&path).with_context(|| damaged_or_missing(&path))
    }
}

fn damaged_or_missing(path: &Path) -> String {
    format!("the checkpoint's file {} is damaged or missing", path.display())
}

/// Gives a blob to `take`, a block at a time. Whether they were the right bytes is known only at the end.
pub fn read_blob(store: &dyn BlobStore, blob: &BlobRef, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    try_read_blob(store, blob, take)
}

/// The same, for a caller whose errors are of its own type.
pub fn try_read_blob<E: From<Error>>(
    store: &dyn BlobStore,
    blob: &BlobRef,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut hasher = blake3::Hasher::new();
    for start in (0..blob.length).step_by(BLOCK_BYTES) {
        let block = store.read(&blob.file, blob.offset + start, (blob.length - start).min(BLOCK_BYTES as u64))?;
        hasher.update(&block);
        take(&block)?;
    }
    if hasher.finalize() != blob.hash {
        let advice = "restore it from a copy, or start again in a new folder";
        return Err(anyhow!("the checkpoint's file {} is damaged; {advice}", blob.file).into());
    }
    Ok(())
}

/// Writes blobs one after another to a new file.
pub struct BlobWriter {
    store: Arc<dyn BlobStore>,
    file: String,
    unsent: Vec<u8>,
    /// The blob that is being written.
    offset: u64,
    length: u64,
    hasher: blake3::Hasher,
}

impl BlobWriter {
    pub fn new(store: Arc<dyn BlobStore>, file: String) -> Self {
        Self { store, file, unsent: Vec::new(), offset: 0, length: 0, hasher: blake3::Hasher::new() }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.store.outlasts_run() {
            self.hasher.update(bytes);
        }
        self.length += bytes.len() as u64;
        self.unsent.extend_from_slice(bytes);
        if self.unsent.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Ends a blob, which is in the store once the writer has been flushed.
    pub fn end_blob(&mut self) -> BlobRef {
        let hasher = std::mem::take(&mut self.hasher);
        let (offset, length) = (self.offset, std::mem::take(&mut self.length));
        self.offset += length;
        BlobRef { file: self.file.clone(), offset, length, hash: hasher.finalize().into() }
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.store.append(&self.file, &self.unsent)?;
            self.unsent.clear();
        }
        Ok(())
    }
}
