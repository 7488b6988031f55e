//! A section's header: where its blocks end, and a Bloom filter of its hashes. It is used as it lies on disk.

use std::ops::Range;

use millrace_data::Time;

use super::block;
use crate::Position;

/// The last position of a block, and the offset of its end in the section.
const BOUND_BYTES: usize = 20;
const FILTER_BITS_PER_HASH: usize = 11;

pub struct Header {
    bytes: Vec<u8>,
    blocks: usize,
}

/// Which of a filter's words stands for a hash, and which five bits of it. A section's hashes share their highest
/// bits, so all are mixed first.
#[inline]
fn filter_bits(hash: u64, words: usize) -> (usize, u64) {
    let mixed = (hash ^ hash >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let bits = (0..5).fold(0, |bits, index| bits | 1 << (mixed >> (2 + 6 * index) & 63));
    ((((mixed >> 32) * words as u64) >> 32) as usize, bits)
}

impl Header {
    /// With no hashes, it has no filter.
    pub fn append(bounds: &[(Position, u32)], hashes: &[u64], buffer: &mut Vec<u8>) {
        let start = buffer.len();
        buffer.extend((bounds.len() as u32).to_le_bytes());
        for (last, end) in bounds {
            buffer.extend(last.time.0.to_le_bytes());
            buffer.extend(last.hash.to_le_bytes());
            buffer.extend(end.to_le_bytes());
        }
        let mut filter = vec![0u64; (hashes.len() * FILTER_BITS_PER_HASH).div_ceil(64)];
        for &hash in hashes {
            let (word, bits) = filter_bits(hash, filter.len());
            filter[word] |= bits;
        }
        buffer.extend(filter.iter().flat_map(|word| word.to_le_bytes()));
        block::append_checksum(start, buffer);
    }

    /// `None` if the bytes are damaged.
    pub fn parse(mut bytes: Vec<u8>) -> Option<Self> {
        let body = block::checked(&bytes)?;
        let (count, rest) = body.split_first_chunk()?;
        let blocks = u32::from_le_bytes(*count) as usize;
        rest.get(..blocks * BOUND_BYTES)?;
        bytes.truncate(body.len());
        Some(Self { bytes, blocks })
    }

    pub fn size(&self) -> usize {
        64 + self.bytes.capacity()
    }

    pub fn block_count(&self) -> usize {
        self.blocks
    }

    fn bounds(&self) -> &[[u8; BOUND_BYTES]] {
        &self.bytes[4..].as_chunks().0[..self.blocks]
    }

    /// The first block that has a position as high as this.
    pub fn block_of(&self, position: Position) -> usize {
        self.bounds().partition_point(|bound| {
            let words = bound.as_chunks().0;
            Position { time: Time(i64::from_le_bytes(words[0])), hash: u64::from_le_bytes(words[1]) } < position
        })
    }

    /// Where some blocks lie in the section.
    pub fn span_of(&self, blocks: Range<usize>) -> Range<usize> {
        let end_of = |block: usize| u32::from_le_bytes(self.bounds()[block].as_chunks().0[4]) as usize;
        blocks.start.checked_sub(1).map_or(0, end_of)..end_of(blocks.end - 1)
    }

    #[inline]
    pub fn may_hold(&self, hash: u64) -> bool {
        let filter = self.bytes[4 + self.blocks * BOUND_BYTES..].as_chunks().0;
        let (word, bits) = filter_bits(hash, filter.len());
        filter.get(word).is_none_or(|&word| u64::from_le_bytes(word) & bits == bits)
    }
}
