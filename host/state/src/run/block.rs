//! A block: a few kilobytes of entries, which are read and checked together.

use std::ops::Range;

use millrace_data::Time;
use millrace_data::varint::{put_signed, put_unsigned, take_signed, take_unsigned};

use crate::{Entry, Position};

/// An entry, by where it lies in a buffer.
#[derive(Clone, Default)]
pub struct Place {
    pub position: Position,
    pub expiry: Time,
    pub key: Range<usize>,
    /// The next entry starts where this ends.
    pub value: Range<usize>,
}

impl Place {
    /// What the first entry of a block at this offset follows.
    pub fn before(offset: usize) -> Self {
        Self { value: offset..offset, ..Self::default() }
    }

    /// Moves to the entry that follows. `None` if the bytes are no entry.
    #[inline(always)]
    pub fn step(&mut self, buffer: &[u8]) -> Option<()> {
        let (hash, mut rest) = buffer.get(self.value.end..)?.split_first_chunk()?;
        self.position.hash = u64::from_le_bytes(*hash);
        self.position.time.0 = self.position.time.0.wrapping_add(take_signed(&mut rest)?);
        self.expiry.0 = self.expiry.0.wrapping_add(take_signed(&mut rest)?);
        let key_length = take_unsigned(&mut rest)? as usize;
        let value_length = take_unsigned(&mut rest)? as usize;
        let start = buffer.len() - rest.len();
        rest.get(..key_length.checked_add(value_length)?)?;
        self.key = start..start + key_length;
        self.value = self.key.end..self.key.end + value_length;
        Some(())
    }
}

/// `previous` is the time and the expiry of the entry before it in the block, or zeros.
#[inline]
pub fn append(entry: Entry, previous: [Time; 2], buffer: &mut Vec<u8>) {
    buffer.extend_from_slice(&entry.position.hash.to_le_bytes());
    put_signed(entry.position.time.0.wrapping_sub(previous[0].0), buffer);
    put_signed(entry.expiry.0.wrapping_sub(previous[1].0), buffer);
    put_unsigned(entry.key.len() as u64, buffer);
    put_unsigned(entry.value.len() as u64, buffer);
    buffer.extend_from_slice(entry.key);
    buffer.extend_from_slice(entry.value);
}

/// Ends a block or a header that began at `start`.
pub fn append_checksum(start: usize, buffer: &mut Vec<u8>) {
    let checksum = crc32fast::hash(&buffer[start..]);
    buffer.extend_from_slice(&checksum.to_le_bytes());
}

/// The bytes before the checksum, if that holds.
pub fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(body)
}
