//! The stored bytes of a file or of an object, read by their offsets.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use millrace_remote::s3::{self, Bucket};
use parking_lot::Mutex;

use super::Location;

/// An object is read ahead by the first of these, and by more and more while it is read straight on.
const FIRST_BLOCK: u64 = 64 << 10;
const LARGEST_BLOCK: u64 = 8 << 20;

pub enum Contents {
    File(File),
    Object(Object),
}

pub struct Object {
    bucket: Arc<Bucket>,
    about: s3::Object,
    /// It is not read ahead beyond this.
    end: u64,
    /// The last that was fetched, after its offset.
    block: Mutex<(u64, Bytes)>,
}

impl Object {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.about.length || buffer.is_empty() {
            return Ok(0);
        }
        let (start, bytes) = &mut *self.block.lock();
        let length = bytes.len() as u64;
        if !(*start..*start + length).contains(&offset) {
            let ahead =
                if offset == *start + length { (4 * length).clamp(FIRST_BLOCK, LARGEST_BLOCK) } else { FIRST_BLOCK };
            let end = self.end.min(offset + ahead).max(offset + buffer.len() as u64).min(self.about.length);
            (*start, *bytes) = (offset, self.bucket.read(&self.about, offset..end).map_err(io::Error::other)?);
        }
        (&bytes[(offset - *start) as usize..]).read(buffer)
    }
}

impl Contents {
    pub fn open(location: &Location) -> io::Result<Self> {
        match location {
            Location::Stdin => Ok(Self::File(io::stdin().as_fd().try_clone_to_owned()?.into())),
            Location::Pipe(path) | Location::File(path) => File::open(path).map(Self::File),
            Location::Object(address) => {
                let address = s3::Address::parse(address).map_err(io::Error::other)?;
                let bucket = Arc::new(address.open().map_err(io::Error::other)?);
                let about = bucket.find(&address.key).map_err(io::Error::other)?.ok_or(ErrorKind::NotFound)?;
                Ok(Self::Object(Object { bucket, end: about.length, about, block: Mutex::default() }))
            }
        }
    }

    /// The same bytes, for a reader of its own that will stop at `end`.
    pub fn view_until(self: &Arc<Self>, end: u64) -> Arc<Self> {
        let Self::Object(Object { bucket, about, .. }) = &**self else { return self.clone() };
        Arc::new(Self::Object(Object { bucket: bucket.clone(), about: about.clone(), end, block: Mutex::default() }))
    }

    pub fn local(&self) -> io::Result<&File> {
        if let Self::File(file) = self { Ok(file) } else { Err(ErrorKind::Unsupported.into()) }
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.local()?.metadata()
    }

    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Object(object) => Ok(object.about.length),
        }
    }
}

impl FileExt for Contents {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read_at(buffer, offset),
            Self::Object(object) => object.read_at(buffer, offset),
        }
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(ErrorKind::Unsupported.into())
    }
}

/// Reads on from an offset, which its clones share.
#[derive(Clone)]
pub struct Cursor {
    contents: Arc<Contents>,
    offset: Arc<AtomicU64>,
}

impl Cursor {
    pub fn new(contents: Arc<Contents>, offset: u64) -> Self {
        Self { contents, offset: Arc::new(offset.into()) }
    }

    pub fn offset(&self) -> u64 {
        self.offset.load(Relaxed)
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.contents.read_at(buffer, self.offset())?;
        self.offset.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}
