//! A checkpoint's files as objects. Each is written to a local folder and uploaded whole.
//!
//! An object is named for its contents, so a job that has been taken over from cannot spoil one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_remote::s3::{Address, Bucket, Object, Uploader};

use super::bucket::{address_of, local_folder};
use super::stored::BlobRef;
use super::{BlobStore, FolderStore};

/// With a file's name, the object that notes its upload while that is under way.
pub(super) const UPLOAD_NOTE: &str = "upload-";

/// The name of each file's object.
pub type Objects = BTreeMap<String, String>;

pub fn objects_of<'a>(blobs: impl IntoIterator<Item = &'a BlobRef>) -> Objects {
    let in_order = BTreeSet::from_iter(blobs.into_iter().map(|blob| (&blob.file, blob.offset, &blob.hash)));
    let mut hashers: BTreeMap<&String, blake3::Hasher> = BTreeMap::new();
    for (file, offset, hash) in in_order {
        hashers.entry(file).or_default().update(&offset.to_le_bytes()).update(hash);
    }
    let name = |(file, hasher): (&String, blake3::Hasher)| {
        (file.clone(), format!("{file}.{:.16}", hasher.finalize().to_hex()))
    };
    hashers.into_iter().map(name).collect()
}

/// A submitted job's store, as a member other than the coordinator uses it. It can read the files of `objects`.
pub fn member_store(store: &Path, lease: u64, member: usize, objects: Objects) -> Result<Arc<dyn BlobStore>> {
    let Some(address) = address_of(store) else { return Ok(Arc::new(FolderStore(local_folder(store, Some(lease))?))) };
    let folder = member_folder(store, lease, member)?;
    crate::private::create_folder(&folder)
        .with_context(|| format!("cannot use {} for checkpoints", folder.display()))?;
    Ok(Arc::new(ObjectStore { objects, ..ObjectStore::open(address, folder, Some(lease))? }))
}

/// A store that was deleted and made again has its leases again, and its files' names.
pub fn clear_member_folder(store: &Path, lease: u64, member: usize) -> Result<()> {
    if address_of(store).is_none() {
        return Ok(());
    }
    let folder = member_folder(store, lease, member)?;
    if folder.exists() {
        fs::remove_dir_all(&folder).with_context(|| format!("cannot clear {}", folder.display()))?;
    }
    Ok(())
}

fn member_folder(store: &Path, lease: u64, member: usize) -> Result<PathBuf> {
    Ok(local_folder(store, Some(lease))?.join(format!("member-{member}")))
}

#[derive(Clone)]
pub(super) struct ObjectStore {
    pub address: Address,
    pub bucket: Bucket,
    /// Those that are read where they lie, unless the folder has their files.
    pub objects: Objects,
    folder: PathBuf,
    lease: Option<u64>,
}

impl ObjectStore {
    pub fn open(address: &str, folder: PathBuf, lease: Option<u64>) -> Result<Self> {
        let address = Address::parse(address)?;
        Ok(Self { bucket: address.open()?, address, objects: Objects::new(), folder, lease })
    }

    fn local(&self) -> FolderStore {
        FolderStore(self.folder.clone())
    }

    pub fn path(&self, file: &str) -> Result<PathBuf> {
        self.local().path(file)
    }

    pub fn key(&self, name: &str) -> String {
        self.address.join(name).key
    }

    pub fn upload(&self, file: &str, object: &str) -> Result<()> {
        let uploader = Uploader::new(&self.address.join(&format!("{UPLOAD_NOTE}{file}")))?;
        let mut upload = uploader.create(self.key(object));
        io::copy(&mut File::open(self.path(file)?)?, &mut upload)?;
        upload.finish()
    }
}

impl BlobStore for ObjectStore {
    fn append(&self, file: &str, bytes: &[u8]) -> Result<()> {
        self.local().append(file, bytes)
    }

    fn read(&self, file: &str, offset: u64, length: u64) -> Result<Vec<u8>> {
        match self.objects.get(file) {
            Some(name) if !self.path(file)?.exists() => {
                let end = offset.saturating_add(length);
                let bytes = self.bucket.read(&Object { key: self.key(name), length: end, version: None }, offset..end);
                Ok(bytes.with_context(|| format!("the checkpoint's file {name} is damaged or missing"))?.into())
            }
            _ => self.local().read(file, offset, length),
        }
    }

    fn open(&self, file: &str) -> Result<Option<File>> {
        if self.path(file)?.exists() { self.local().open(file) } else { Ok(None) }
    }

    fn share(&self, blobs: &[&BlobRef]) -> Result<()> {
        for (file, object) in objects_of(blobs.iter().copied()) {
            self.upload(&file, &object).context("cannot save a checkpoint")?;
            fs::remove_file(self.path(&file)?)?;
        }
        Ok(())
    }

    fn lease(&self) -> Option<u64> {
        self.lease
    }
}
