//! Finds many short lines at once, which is far quicker than a search for each.

use wide::u8x16;

const STRETCH: usize = 64;

/// A bit for each byte that `test` marks.
#[inline(always)]
fn marked(stretch: &[u8; STRETCH], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let blocks = stretch.as_chunks().0.iter().rev();
    blocks.fold(0, |bits, &block| bits << 16 | u64::from(test(u8x16::from_array(block)).to_bitmask()))
}

/// Each bit tells whether an odd number of those up to it are set.
#[inline(always)]
fn parities(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// The start and the end of up to `most` lines, and the length of them all. `quoting` is a delimiter and a quote.
///
/// It stops near the end of `bytes`, or short of a line that may be blank, or has a NUL byte, a carriage return that no
/// line feed follows, a line break in quotes, or a quote that opens in the middle of a cell.
pub fn plain(bytes: &[u8], quoting: Option<[u8; 2]>, most: usize) -> (Vec<[u32; 2]>, usize) {
    let equal = |block: u8x16, byte| block.simd_eq(u8x16::splat(byte));
    let [delimiter, quote] = quoting.unwrap_or_default();
    let (mut spans, mut start) = (Vec::with_capacity(most.min(bytes.len() / 32)), 0);
    let mut is_in_quotes = false;
    for (at, stretch) in (0..).step_by(STRETCH).zip(bytes.as_chunks().0) {
        let mut breaks = marked(stretch, |block| equal(block, b'\n'));
        if is_in_quotes || marked(stretch, |block| equal(block, quote) | equal(block, b'\r') | equal(block, 0)) != 0 {
            let all = |byte| marked(stretch, |block| equal(block, byte));
            let quotes = all(quote);
            let inside = parities(quotes) ^ if is_in_quotes { u64::MAX } else { 0 };
            let opens_first = at == 0 || [delimiter, quote, b'\n'].contains(&bytes[at - 1]);
            let may_open = (all(delimiter) | quotes | breaks) << 1 | u64::from(opens_first);
            let before_breaks = breaks >> 1 | u64::from(bytes.get(at + STRETCH) == Some(&b'\n')) << 63;
            if all(0) | all(b'\r') & !before_breaks | inside & (breaks | quotes & !may_open) != 0 {
                break;
            }
            is_in_quotes = inside >> 63 == 1;
        }
        while breaks != 0 {
            if spans.len() == most || bytes[start] <= b' ' {
                return (spans, start);
            }
            let end = at + breaks.trailing_zeros() as usize;
            spans.push([start as u32, (end - usize::from(bytes[end - 1] == b'\r')) as u32]);
            (start, breaks) = (end + 1, breaks & (breaks - 1));
        }
    }
    (spans, start)
}
