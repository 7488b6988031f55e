//! A file's bytes, unpacked and decoded.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Location;

/// How bytes become what an extractor reads.
#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Binary,
    /// UTF-8 unless one is named, or the text starts with a byte-order mark.
    Text(Option<&'static encoding_rs::Encoding>),
}

impl Encoding {
    pub fn text(name: Option<&str>) -> Result<Self> {
        let find = |name: &str| {
            let known = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
            known(name).or_else(|| known(&name.replace('-', ""))).with_context(|| {
                format!("there is no encoding `{name}`; give one such as windows-1252, utf-16le or shift_jis")
            })
        };
        // UTF-8 is passed on as it is, so that a bad byte makes a bad record and not a replacement character.
        Ok(Self::Text(name.map(find).transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8)))
    }
}

pub fn open(location: &Location) -> io::Result<File> {
    location.path().map_or_else(|| Ok(io::stdin().as_fd().try_clone_to_owned()?.into()), File::open)
}

/// Counts the bytes read. A file that may grow has no end, only `WouldBlock`, which leaves a decoder ready for more.
struct Raw {
    file: Arc<File>,
    grows: bool,
    count: Arc<AtomicU64>,
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = (&*self.file).read(buffer)?;
        self.count.fetch_add(read as u64, Ordering::Relaxed);
        if read == 0 && self.grows && !buffer.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { Ok(read) }
    }
}

pub fn decode(
    file: Arc<File>,
    location: &Location,
    encoding: Encoding,
    grows: bool,
    count: Arc<AtomicU64>,
) -> io::Result<Box<dyn Read + Send>> {
    let is_empty = file.metadata().is_ok_and(|about| about.is_file() && about.len() == 0);
    let raw = Raw { file, grows, count };
    let unpacked: Box<dyn Read + Send> = match location.compression().as_deref().filter(|_| !is_empty) {
        Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(raw)),
        Some(_) => Box::new(zstd::Decoder::new(raw)?),
        None => Box::new(raw),
    };
    let Encoding::Text(encoding) = encoding else { return Ok(unpacked) };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(decoder.encoding(encoding).utf8_passthru(true).bom_override(true).strip_bom(true).build(unpacked)))
}
