use serde::{Deserialize, Serialize};

use super::bytes::{Room, append_short};
use crate::bulk;

/// Byte strings laid end to end, so that a batch needs two allocations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    pub(crate) data: Vec<u8>,
    pub(crate) ends: Vec<u32>,
}

impl Packed {
    /// An empty list with room for `strings` strings of `bytes` bytes in all.
    pub fn with_capacity(strings: usize, bytes: usize) -> Self {
        Self { data: Vec::with_capacity(bytes), ends: Vec::with_capacity(strings) }
    }

    /// Checks that `ends` cuts all of `data` into consecutive strings.
    pub fn from_parts(data: Vec<u8>, ends: Vec<u32>) -> Result<Self, String> {
        // A fold without an early exit is vectorised.
        let pairs = ends.iter().zip(ends.iter().skip(1));
        if pairs.fold(false, |falls, (a, b)| falls | (a > b)) {
            return Err("its ends decrease".into());
        }
        let last = ends.last().map_or(0, |&end| end as usize);
        if last != data.len() {
            return Err(format!("its last end is {last}, but it has {} bytes", data.len()));
        }
        Ok(Self { data, ends })
    }

    /// Undoes [`into_parts`](Self::into_parts). With other parts, reading a string may panic.
    #[doc(hidden)]
    pub fn from_own_parts(data: Vec<u8>, ends: Vec<u32>) -> Self {
        Self { data, ends }
    }

    /// Strings that all have the same length. Panics past 4 GiB in all.
    #[inline]
    pub fn of_arrays<const N: usize>(strings: Vec<[u8; N]>) -> Self {
        assert!(u32::try_from(size_of_val(&strings[..])).is_ok(), "a batch is under 4 GiB");
        let ends = bulk::generate(strings.len(), |index| ((index + 1) * N) as u32);
        Self { data: strings.into_flattened(), ends }
    }

    /// The parts of `source` that `spans` give by their start and end. Panics if one is not in it.
    #[inline(never)]
    pub fn of_spans(source: &[u8], spans: &[[u32; 2]]) -> Self {
        /// A short string is copied with what follows it, to be overwritten by the next, since that takes no branch.
        const SHORT: usize = 32;
        let mut total = 0u64;
        let ends = bulk::map(spans, |&[start, end]| {
            total += u64::from(end.wrapping_sub(start));
            total as u32
        });
        let total = u32::try_from(total).expect("a batch is under 4 GiB") as usize;
        if total > 2 * SHORT * spans.len() {
            let mut data = Vec::with_capacity(total + 16 * SHORT);
            spans.iter().for_each(|&[start, end]| data.extend_from_slice(&source[start as usize..end as usize]));
            return Self { data, ends };
        }
        // The spare room is for a few more strings.
        let (mut data, mut at) = (vec![0; total + 16 * SHORT], 0);
        bulk::map(spans, |&[start, end]| {
            let (start, length) = (start as usize, end.wrapping_sub(start) as usize);
            match (source[start..].first_chunk::<SHORT>(), data[at..].first_chunk_mut()) {
                (Some(from), Some(to)) if length <= SHORT => *to = *from,
                _ => copy_long(&source[start..][..length], &mut data[at..]),
            }
            at += length;
        });
        data.truncate(total);
        Self { data, ends }
    }

    /// The strings, if each has `N` bytes.
    #[inline]
    pub fn arrays<const N: usize>(&self) -> Option<&[[u8; N]]> {
        let (arrays, rest) = self.data.as_chunks();
        let misfits = |bits, (index, &end): (usize, &u32)| bits | end ^ ((index + 1) * N) as u32;
        let (blocks, last_ends) = self.ends.as_chunks::<32>();
        // Each block is compared as if it were the first, so that the expected ends are constants.
        let in_block = |bits, (block, ends): (usize, &[u32])| {
            let start = (32 * block * N) as u32;
            ends.iter().enumerate().fold(bits, |bits, (index, end)| misfits(bits, (index, &end.wrapping_sub(start))))
        };
        let bits = blocks.iter().map(|ends| &ends[..]).enumerate().fold(0, in_block);
        (in_block(bits, (blocks.len(), last_ends)) == 0 && rest.is_empty() && arrays.len() == self.len())
            .then_some(arrays)
    }

    /// The bytes, and where each string ends in them.
    pub fn into_parts(self) -> (Vec<u8>, Vec<u32>) {
        (self.data, self.ends)
    }

    /// The number of strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no strings.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// All the strings, with nothing between them.
    #[inline]
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// Where each string ends in [`data`](Self::data).
    #[inline]
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    /// The string at `index`. Panics if there is none.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.data[start as usize..self.ends[index] as usize]
    }

    /// The strings in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| {
            let string = &self.data[start..end as usize];
            start = end as usize;
            string
        })
    }

    /// Appends a string. Panics past 4 GiB in all.
    #[inline(always)]
    pub fn push(&mut self, string: &[u8]) {
        if self.ends.len() < self.ends.capacity() && append_short(&mut self.data, string) {
            self.end_string();
        } else {
            self.push_any(string);
        }
    }

    #[inline(never)]
    fn push_any(&mut self, string: &[u8]) {
        self.data.extend_from_slice(string);
        self.end_string();
    }

    /// Appends the string of up to `size` bytes that `write` writes, unless it fails.
    #[inline(always)]
    pub(crate) fn push_with<E>(
        &mut self,
        size: usize,
        write: impl FnOnce(&mut Room) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.ends.len() == self.ends.capacity() || self.data.capacity() - self.data.len() < size {
            self.grow(size);
        }
        Room::fill(&mut self.data, size, write)?;
        self.end_string();
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, size: usize) {
        self.data.reserve(size);
        self.ends.reserve(1);
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        let start = self.data.len() as u32;
        self.data.extend_from_slice(&other.data);
        assert!(u32::try_from(self.data.len()).is_ok(), "a batch is under 4 GiB");
        self.ends.extend(other.ends.iter().map(|end| start + end));
    }

    /// An index past the last gives an empty string.
    pub(crate) fn take(&self, indexes: &[u32]) -> Self {
        let span = |&index: &u32| match self.ends.get(index as usize) {
            Some(&end) => [index.checked_sub(1).map_or(0, |before| self.ends[before as usize]), end],
            None => [0, 0],
        };
        Self::of_spans(&self.data, &bulk::map(indexes, span))
    }

    #[inline(always)]
    fn end_string(&mut self) {
        self.ends.push(u32::try_from(self.data.len()).expect("a batch is under 4 GiB"));
    }

    /// Keeps the first `len` strings.
    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.data.truncate(self.ends.last().map_or(0, |&end| end as usize));
    }

    /// Appends empty strings until there are `len`.
    #[inline]
    pub(crate) fn pad(&mut self, len: usize) {
        self.ends.resize(len, self.data.len() as u32);
    }

    /// Whether every string is UTF-8.
    pub(crate) fn is_text(&self) -> bool {
        // Long steps, since in WebAssembly each turn of a loop checks the time limit.
        let (blocks, rest) = self.data.as_chunks::<256>();
        let mut bits = [0; 4];
        for block in blocks {
            let words = block.as_chunks().0;
            bulk::eight_times!(|nth| for (lane, bits) in bits.iter_mut().enumerate() {
                *bits |= u64::from_ne_bytes(words[4 * nth + lane]);
            });
        }
        (bits[0] | bits[1] | bits[2] | bits[3]).to_ne_bytes().is_ascii() && rest.is_ascii()
            || str::from_utf8(&self.data)
                .is_ok_and(|text| self.ends.iter().all(|&end| text.is_char_boundary(end as usize)))
    }
}

#[inline(never)]
fn copy_long(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

impl<T: AsRef<[u8]>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(strings: I) -> Self {
        let mut packed = Self::default();
        strings.into_iter().for_each(|string| packed.push(string.as_ref()));
        packed
    }
}
