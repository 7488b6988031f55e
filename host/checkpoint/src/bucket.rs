//! Checkpoints in an object store. Workers write to a local folder as ever, and a commit uploads what is new there.
//!
//! The job that opened the store last owns it. Its object `checkpoint` starts with that job's token, and is only ever
//! replaced on the condition that it is unchanged, so a job that has been taken over from can commit nothing.

use std::collections::BTreeSet;
use std::fs::{self};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use millrace_remote::s3::{self, Object, Uploader};
use millrace_remote::unique_token;

use super::envelope::{self, Checkpoint};
use super::folder::{PUBLISHED, is_blob_file};
use super::lease::{lease_of, link_name};
use super::objects::{ObjectStore, UPLOAD_NOTE, objects_of};
use super::stored::Manifest;

const BLOCK_BYTES: u64 = 8 << 20;
const TOKEN_BYTES: usize = 16;
const PROBE: &str = ".probe-";

pub(super) fn address_of(store: &Path) -> Option<&str> {
    store.to_str().filter(|text| s3::is_address(text))
}

/// Whether an object is part of a job's checkpoint. `exists` answers whether there is one at another address.
pub fn is_checkpoint_object(address: &str, exists: impl Fn(&str) -> bool) -> bool {
    let Some((folder, name)) = address.rsplit_once('/') else { return false };
    let file = name.strip_prefix(UPLOAD_NOTE).or_else(|| Some(name.split_once('.')?.0));
    let has_own_name = [envelope::FILE_NAME, PUBLISHED].contains(&name) || file.is_some_and(is_blob_file);
    has_own_name && exists(&format!("{folder}/{}", envelope::FILE_NAME))
}

/// Where a checkpoint store's files are on this machine, for the holder of a lease if it has those.
pub fn local_folder(store: &Path, lease: Option<u64>) -> Result<PathBuf> {
    let leased = |folder: PathBuf| lease.map_or(folder.clone(), |lease| folder.join(link_name(lease)));
    let Some(address) = address_of(store) else { return Ok(leased(store.into())) };
    let cache = dirs::cache_dir().context("checkpoints in S3 need a cache folder; set XDG_CACHE_HOME")?;
    // Two servers may each have a bucket of one name.
    let store = format!("{} {}", s3::endpoint()?.unwrap_or_default(), address.trim_end_matches('/'));
    let name = blake3::hash(store.as_bytes()).to_hex();
    let copies = cache.join("millrace-checkpoints").join(&name[..32]);
    if let Some(lease) = lease {
        remove_copies_before(lease, &copies);
    }
    Ok(leased(copies))
}

/// Nothing that was written here under an earlier lease is wanted again.
fn remove_copies_before(lease: u64, copies: &Path) {
    for copy in fs::read_dir(copies).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if lease_of(&copy).is_some_and(|earlier| earlier < lease) {
            _ = fs::remove_dir_all(copy);
        }
    }
}

pub(super) struct CheckpointBucket {
    pub store: ObjectStore,
    token: String,
    /// The object `checkpoint` as it was last seen, and what follows the token there.
    head: Option<Object>,
    sealed: Vec<u8>,
}

impl CheckpointBucket {
    /// Changes nothing in the store.
    pub fn open(address: &str, folder: PathBuf, lease: Option<u64>) -> Result<Self> {
        let store = ObjectStore::open(address, folder, lease)?;
        let (head, bytes) = store.bucket.get(&store.key(envelope::FILE_NAME), u64::MAX)?.unzip();
        let sealed = bytes.unwrap_or_default().get(TOKEN_BYTES..).unwrap_or_default().into();
        Ok(Self { store, token: unique_token(), head, sealed })
    }

    pub fn read(&self) -> Result<Option<Checkpoint>> {
        let name = self.store.address.join(envelope::FILE_NAME).to_string();
        (!self.sealed.is_empty()).then(|| envelope::unseal(&self.sealed, &name)).transpose()
    }

    /// Lets the store read a manifest's files, and copies some of them to the local folder.
    pub fn fetch(&mut self, manifest: &Manifest, copied: &BTreeSet<String>) -> Result<()> {
        self.store.objects = objects_of(manifest.blobs());
        let store = &self.store;
        for (file, name) in store.objects.iter().filter(|(file, _)| copied.contains(*file)) {
            let missing = || format!("the checkpoint's file {} is missing", store.address.join(name));
            let object = store.bucket.find(&store.key(name))?.with_context(missing)?;
            let mut copy =
                crate::private::file_options().write(true).create(true).truncate(true).open(store.path(file)?)?;
            for start in (0..object.length).step_by(BLOCK_BYTES as usize) {
                copy.write_all(&store.bucket.read(&object, start..object.length.min(start + BLOCK_BYTES))?)?;
            }
        }
        Ok(())
    }

    fn names(&self) -> Result<BTreeSet<String>> {
        let folder = self.store.key("");
        let objects = self.store.bucket.list(&folder)?;
        Ok(objects.iter().filter_map(|object| object.key.strip_prefix(&folder)).map(Into::into).collect())
    }

    /// Shuts out any job that still uses the store.
    pub fn take_over(&mut self) -> Result<()> {
        self.store.bucket.require_conditional_writes(&self.store.key(PROBE))?;
        for note in self.names()?.iter().filter(|name| name.strip_prefix(UPLOAD_NOTE).is_some_and(is_blob_file)) {
            Uploader::new(&self.store.address.join(note))?.clear_up()?;
        }
        // It may be that of another job, whose checkpoint was deleted.
        if self.sealed.is_empty() {
            self.store.bucket.delete(&self.store.key(PUBLISHED))?;
        }
        self.replace_head(self.sealed.clone())
    }

    pub fn commit(&mut self, manifest: &Manifest, sealed: Vec<u8>) -> Result<()> {
        // If the head is then replaced, the store was still this job's when they were listed, so none is a successor's.
        let mut unwanted = self.names()?;
        unwanted.retain(|name| name.split_once('.').is_some_and(|(file, _)| is_blob_file(file)));
        for (file, object) in objects_of(manifest.blobs()) {
            if !unwanted.remove(&object) {
                self.store.upload(&file, &object)?;
            }
        }
        self.replace_head(sealed)?;
        // Other members' files are not in the local folder.
        self.store.objects = objects_of(manifest.blobs());
        unwanted.iter().try_for_each(|name| self.store.bucket.delete(&self.store.key(name)))
    }

    fn replace_head(&mut self, sealed: Vec<u8>) -> Result<()> {
        let (key, bytes) = (self.store.key(envelope::FILE_NAME), [self.token.as_bytes(), &sealed].concat());
        let head = self.store.bucket.replace(&key, self.head.as_ref(), bytes.into())?;
        ensure!(head.is_some(), "another job has taken over the checkpoints in {}", self.store.address);
        (self.head, self.sealed) = (head, sealed);
        Ok(())
    }

    pub fn put(&self, name: &str, text: String) -> Result<()> {
        self.store.bucket.put(&self.store.key(name), text.into())
    }

    pub fn holds(&self, name: &str, text: &str) -> Result<bool> {
        Ok(self.store.bucket.get(&self.store.key(name), 100)?.is_some_and(|(_, bytes)| bytes == text))
    }
}
