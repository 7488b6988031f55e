//! A place in a file, and what tells that file from one that has taken its path.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cut::Between;

const FIRST_BYTES: usize = 1024;
const LAST_BYTES: usize = 256;

/// It lies between two records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    /// In the text after unpacking and decoding.
    pub(super) offset: u64,
    /// The CRC-32 of the text before the offset.
    pub(super) checksum: u32,
    pub(super) lines: u64,
    pub(super) between: Between,
    /// Counted over all the files that have had this path.
    pub(super) records: u64,
    /// The file's size when it was opened.
    pub(super) stored_length: u64,
    /// The file's first bytes as they are stored.
    first: Vec<u8>,
    /// An offset near the place and the bytes there, unless the file is packed or in another encoding.
    last: (u64, Vec<u8>),
}

fn has(file: &File, offset: u64, bytes: &[u8]) -> bool {
    let mut found = vec![0; bytes.len()];
    file.read_exact_at(&mut found, offset).is_ok() && found == bytes
}

impl Place {
    pub(super) fn start_of(path: &Path) -> Self {
        let mut place = Self::default();
        _ = File::open(path).and_then(|file| place.note_start(&file));
        place
    }

    pub(super) fn in_next_file(&self) -> Self {
        Self { records: self.records, ..Self::default() }
    }

    pub(super) fn note_start(&mut self, file: &File) -> io::Result<()> {
        if self.first.len() < FIRST_BYTES {
            let mut start = [0; FIRST_BYTES];
            let length = file.read_at(&mut start, 0)?;
            self.first = start[..length].into();
        }
        Ok(())
    }

    /// Takes the text that ends at the offset. Wide files may differ only after their first bytes.
    pub(super) fn note_last(&mut self, file: &File, text: &[u8]) {
        let last = &text[text.len().saturating_sub(LAST_BYTES)..];
        let offset = self.offset - last.len() as u64;
        if !last.is_empty() && has(file, offset, last) {
            self.last = (offset, last.into());
        }
    }

    pub(super) fn knows_its_file(&self) -> bool {
        !self.first.is_empty()
    }

    pub fn is_in(&self, file: &File) -> bool {
        has(file, 0, &self.first) && has(file, self.last.0, &self.last.1)
    }

    pub fn has_length_of(&self, file: &File) -> bool {
        file.metadata().is_ok_and(|about| about.len() == self.stored_length)
    }
}
