//! A file's bytes, unpacked and decoded.

mod archive;

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use encoding_rs::{Decoder, DecoderResult};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::io::Errno;

use super::{Contents, Location};

/// A decoder needs this many bytes at once, to tell whether they are a byte-order mark.
pub const LEAST_BYTES: u64 = 3;

/// How bytes become what an extractor reads.
#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Binary,
    /// UTF-8 unless one is named, or the text starts with a byte-order mark.
    Text(Option<&'static encoding_rs::Encoding>),
}

impl Encoding {
    /// Unless it is the default.
    pub fn name(self) -> Option<&'static str> {
        if let Self::Text(Some(named)) = self { Some(named.name()) } else { None }
    }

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

/// An open file or pipe.
#[derive(Clone)]
pub struct Handle {
    pub file: Arc<Contents>,
    pub is_packed: bool,
    pub is_pipe: bool,
}

impl Handle {
    pub fn open(location: &Location) -> io::Result<Self> {
        let file = Contents::open(location).map_err(|error| match Errno::from_io_error(&error) {
            Some(Errno::MFILE) => {
                io::Error::other("too many files are open, as all that are followed are; raise `ulimit -n`")
            }
            _ => error,
        })?;
        Ok(Self { file: Arc::new(file), is_packed: location.compression().is_some(), is_pipe: location.is_pipe() })
    }
}

/// Counts the bytes read. A file that may grow has no end, only `WouldBlock`, which leaves a decoder ready for more.
struct Raw {
    handle: Handle,
    grows: bool,
    /// Also its own place in the file, which others may read at the same time.
    count: Arc<AtomicU64>,
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = &*self.handle.file;
        let read = if self.handle.is_pipe {
            file.local()?.read(buffer)?
        } else {
            file.read_at(buffer, self.count.load(Ordering::Relaxed))?
        };
        self.count.fetch_add(read as u64, Ordering::Relaxed);
        if read == 0 && self.grows && !buffer.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { Ok(read) }
    }
}

/// Decodes a named encoding. Where the usual readers would put a replacement character, which could make two keys
/// one, this puts a byte that is not UTF-8, and so makes the record bad.
struct Strict {
    source: BufReader<Box<dyn Read + Send>>,
    /// `None` after the end.
    decoder: Option<Decoder>,
    decoded: Cursor<Vec<u8>>,
}

impl Read for Strict {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf().is_ok_and(<[u8]>::is_empty)
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.source.fill_buf()?;
            let (mut text, is_last) = (vec![0; 8 << 10], bytes.is_empty());
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            self.source.consume(read);
            text.truncate(written);
            if matches!(result, DecoderResult::Malformed(..)) {
                text.push(0xFF);
            }
            self.decoded = Cursor::new(text);
            if is_last && result == DecoderResult::InputEmpty {
                self.decoder = None;
            }
        }
        self.decoded.read(buffer)
    }
}

/// Files that people take for text, by their first bytes.
const NOT_TEXT: [(&[u8], &str); 9] = [
    (b"\x1f\x8b\x08", "this is a gzip archive; end its name in .gz"),
    (b"\x28\xb5\x2f\xfd", "this is a zstd archive; end its name in .zst"),
    (b"\xfd7zXZ\0", "this is an xz archive; unpack it, or pipe it to --input -"),
    (b"BZh91AY&", "this is a bzip2 archive; unpack it, or pipe it to --input -"),
    (b"PK\x03\x04", "this is a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "this is a spreadsheet; save it as CSV"),
    (b"PAR1\x15", "this is a Parquet file; end its name in .parquet, and name no extractor"),
    (b"ARROW1\0\0", "this is an Arrow file; end its name in .arrow, and name no extractor"),
    (b"Obj\x01", "this is an Avro file; end its name in .avro, and name no extractor"),
];

fn require_text(file: &Contents) -> io::Result<()> {
    let mut start = [0xFF; 8];
    // A pipe cannot be looked into, and passes.
    _ = file.read_at(&mut start, 0);
    refuse_other_formats(&start)
}

fn refuse_other_formats(start: &[u8]) -> io::Result<()> {
    match NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, advice)) => Err(io::Error::other(*advice)),
        None => Ok(()),
    }
}

/// Whether a file that starts so is packed with gzip or zstd.
pub fn is_archive(start: &[u8]) -> bool {
    NOT_TEXT[..2].iter().any(|(magic, _)| start.starts_with(magic))
}

/// `count` must start at 0, and is kept at the number of stored bytes read.
pub fn decode(
    handle: &Handle,
    encoding: Encoding,
    grows: bool,
    count: Arc<AtomicU64>,
) -> io::Result<Box<dyn Read + Send>> {
    let is_empty = handle.file.metadata().is_ok_and(|about| about.is_file() && about.len() == 0);
    let raw = Raw { handle: handle.clone(), grows, count };
    let unpacked: Box<dyn Read + Send> = match encoding {
        _ if handle.is_packed && !is_empty => archive::unpack(raw)?,
        Encoding::Binary => Box::new(raw),
        Encoding::Text(_) => require_text(&handle.file).map(|()| Box::new(raw))?,
    };
    Ok(match encoding {
        Encoding::Binary => unpacked,
        Encoding::Text(None) => {
            Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked))
        }
        Encoding::Text(Some(named)) => Box::new(Strict {
            source: BufReader::new(unpacked),
            decoder: Some(named.new_decoder()),
            decoded: Cursor::default(),
        }),
    })
}
