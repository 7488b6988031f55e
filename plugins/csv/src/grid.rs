//! Splits a whole batch of rows at once, if all are equally wide and their quotes only enclose whole cells.

use millrace_sdk::{Packed, bulk};
use plugin_shared::plain::cell;
use plugin_shared::scan::{Block, WIDTH, equal};

use crate::options::Dialect;

pub struct Grid<'a> {
    rows: &'a Packed,
    /// The place of each delimiter in the batch, and how many a row has.
    delimiters: Vec<u32>,
    per_row: usize,
    has_quotes: bool,
}

impl<'a> Grid<'a> {
    /// `width` is at least 2.
    pub fn new(rows: &'a Packed, Dialect { delimiter, quotes, .. }: Dialect, width: usize) -> Option<Self> {
        let per_row = width - 1;
        let (delimiters, marks) = find_delimiters(rows.data(), delimiter, rows.len() * per_row)?;
        let has_quotes = !marks.is_empty();
        if has_quotes && !(quotes && enclose_cells(rows, &marks, delimiter)) {
            return None;
        }
        let mut start = 0;
        for (own, &end) in delimiters.chunks_exact(per_row).zip(rows.ends()) {
            if own[0] < start || own[per_row - 1] >= end {
                return None;
            }
            start = end;
        }
        Some(Self { rows, delimiters, per_row, has_quotes })
    }

    pub fn text(&self) -> &'a [u8] {
        self.rows.data()
    }

    /// The start and the end of each cell of a column in that text. `None` if quotes keep spaces around one.
    #[inline(never)]
    pub fn spans(&self, column: usize) -> Option<Vec<[u32; 2]>> {
        let (mut spans, text) = (self.between_delimiters(column), self.text());
        if !self.has_quotes {
            return Some(spans);
        }
        for span in &mut spans {
            match cell(text, *span) {
                [b'"', ..=b' ', _, ..] | [b'"', .., ..=b' ', _] => return None,
                [b'"', ..] => *span = [span[0] + 1, span[1] - 1],
                _ => {}
            }
        }
        Some(spans)
    }

    #[inline(never)]
    fn between_delimiters(&self, column: usize) -> Vec<[u32; 2]> {
        let (delimiters, per_row, ends) = (&self.delimiters[..], self.per_row, self.rows.ends());
        let mut row_start = 0;
        match column {
            0 => bulk::generate(ends.len(), |row| {
                [std::mem::replace(&mut row_start, ends[row]), delimiters[row * per_row]]
            }),
            _ if column == per_row => {
                bulk::generate(ends.len(), |row| [delimiters[row * per_row + column - 1] + 1, ends[row]])
            }
            _ => bulk::generate(ends.len(), |row| {
                let before = row * per_row + column - 1;
                [delimiters[before] + 1, delimiters[before + 1]]
            }),
        }
    }
}

/// Whether each pair of quotes is the two ends of a cell.
#[inline(never)]
fn enclose_cells(rows: &Packed, quotes: &[u32], delimiter: u8) -> bool {
    let (text, (pairs, odd)) = (rows.data(), quotes.as_chunks());
    let (mut ends, mut start, mut end) = (rows.ends().iter(), 0, 0);
    let is_cell = |&[open, close]: &[u32; 2]| {
        while end <= open {
            let Some(&next) = ends.next() else { return false };
            (start, end) = (end, next);
        }
        let opens = open == start || text[open as usize - 1] == delimiter;
        opens && close < end && (close + 1 == end || text[close as usize + 1] == delimiter)
    };
    odd.is_empty() && pairs.iter().all(is_cell)
}

/// Those outside quotes, and the quotes. Answers `None` if the delimiters are not as many as `expected`, or if quotes
/// enclose a line break.
#[inline(never)]
fn find_delimiters(text: &[u8], delimiter: u8, expected: usize) -> Option<(Vec<u32>, Vec<u32>)> {
    const STRETCH: usize = 4 * WIDTH;
    /// This many places are written at once, needed or not, which is quicker than to ask after each.
    const AT_ONCE: usize = 8;
    if expected > text.len() {
        return None;
    }
    let (stretches, rest) = text.as_chunks::<STRETCH>();
    let mut last = [if delimiter == b' ' { b'x' } else { b' ' }; STRETCH];
    last[..rest.len()].copy_from_slice(rest);
    let (mut places, mut count, mut quotes) = (vec![0; expected + AT_ONCE], 0, Vec::new());
    for (at, stretch) in (0..).step_by(STRETCH).zip(stretches.iter().chain([&last])) {
        let blocks = stretch.as_chunks::<WIDTH>().0;
        let [a, b, c, d] = [0, 1, 2, 3].map(|index| Block::from_array(blocks[index]));
        let marks = |mark| {
            let of = |block| u64::from(equal(block, mark).to_bitmask());
            of(a) | of(b) << 16 | of(c) << 32 | of(d) << 48
        };
        let mut bits = marks(delimiter);
        if (equal(a, b'"') | equal(b, b'"') | equal(c, b'"') | equal(d, b'"')).to_bitmask() != 0
            || quotes.len() % 2 == 1
        {
            let inside = enclosed(marks(b'"'), at, &mut quotes);
            if inside & (marks(b'\n') | marks(b'\r')) != 0 {
                return None;
            }
            bits &= !inside;
        }
        while bits != 0 {
            let room: &mut [u32; AT_ONCE] = places.get_mut(count..)?.first_chunk_mut()?;
            count += AT_ONCE.min(bits.count_ones() as usize);
            let mut next = || {
                let place = at + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
                place
            };
            *room = [next(), next(), next(), next(), next(), next(), next(), next()];
        }
    }
    places.truncate(expected);
    (count == expected).then_some((places, quotes))
}

/// Notes the quotes of a stretch that starts at `at`, and answers which of its bytes lie inside a pair.
#[inline(always)]
fn enclosed(mut marks: u64, at: u32, quotes: &mut Vec<u32>) -> u64 {
    let mut inside = if quotes.len() % 2 == 1 { u64::MAX } else { 0 };
    while marks != 0 {
        quotes.push(at + marks.trailing_zeros());
        inside ^= u64::MAX << marks.trailing_zeros();
        marks &= marks - 1;
    }
    inside
}
