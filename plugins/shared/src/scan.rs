//! Looks at text sixteen bytes at a time. For the short stretches inside a record, this is
//! several times as fast as a call to `memchr`.

pub use wide::u8x16 as Block;

pub const WIDTH: usize = 16;

/// Marks the bytes of a block that equal `byte`.
#[inline(always)]
pub fn equal(block: Block, byte: u8) -> Block {
    block.simd_eq(Block::splat(byte))
}

/// Marks the bytes of a block that are below `limit`.
#[inline(always)]
pub fn below(block: Block, limit: u8) -> Block {
    block.simd_lt(Block::splat(limit))
}

/// A bit for each of the sixteen bytes from `at` that `test` marks, and none for those past the end.
#[inline(always)]
pub fn marked(bytes: &[u8], at: usize, test: impl Fn(Block) -> Block) -> u32 {
    let bits = |block: &[u8; WIDTH]| test(Block::from_array(*block)).to_bitmask();
    let start = at.min(bytes.len().wrapping_sub(WIDTH));
    match bytes.get(start..).and_then(<[u8]>::first_chunk) {
        Some(block) => bits(block) >> (at - start),
        None => (bits(&padded(bytes)) % (1 << bytes.len())) >> at,
    }
}

#[inline(never)]
fn padded(bytes: &[u8]) -> [u8; WIDTH] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

/// The index of the first byte from `at` that `test` marks, or else the length. `at` is at most the length.
#[inline(always)]
pub fn first_marked(bytes: &[u8], mut at: usize, test: impl Fn(Block) -> Block) -> usize {
    let mut bits = marked(bytes, at, &test);
    while bits == 0 {
        at += WIDTH;
        if at >= bytes.len() {
            return bytes.len();
        }
        bits = marked(bytes, at, &test);
    }
    at + bits.trailing_zeros() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_is_found_from_any_start_in_text_of_any_length() {
        for (length, place) in (0..50).flat_map(|length| (0..=length).map(move |place| (length, place))) {
            let bytes = Vec::from_iter((0..length).map(|index| u8::from(index != place)));
            for at in 0..=length {
                let expected = if at <= place { place } else { length };
                assert_eq!(first_marked(&bytes, at, |block| equal(block, 0)), expected, "{length} {place} {at}");
            }
        }
    }
}
