//! Finds the rows of a table whose range overlaps that of another row. A single value is a range too.

use std::ops::Range;

use millrace_data::{Column, Table, Value};
use serde::{Deserialize, Serialize};

use super::{LEFT, RIGHT};

/// What a pair of rows must meet. `F` is a field's name or its column, and each pair of those has the left's first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Overlap<F> {
    /// The right's is at most the left's.
    pub low: Option<[F; 2]>,
    /// The right's is at least the left's.
    pub high: Option<[F; 2]>,
}

impl<F> Default for Overlap<F> {
    fn default() -> Self {
        Self { low: None, high: None }
    }
}

impl<F> Overlap<F> {
    pub fn pairs(&self) -> impl Iterator<Item = &[F; 2]> {
        self.low.iter().chain(&self.high)
    }
}

/// Beside the rows of each key in the order of their low ends, a binary tree: the middle of each stretch has the row
/// whose high end is the highest in that stretch.
pub struct OverlapIndex {
    overlap: Overlap<usize>,
    highest: Vec<u32>,
}

impl OverlapIndex {
    /// Sorts the rows of each key, which start where `starts` says.
    pub fn new(table: &Table, overlap: Overlap<usize>, rows: &mut [u32], starts: &[u32]) -> Self {
        let mut highest = rows.to_vec();
        for bounds in starts.windows(2) {
            let stretch = bounds[0] as usize..bounds[1] as usize;
            if let Some(sorted_by) = overlap.pairs().next() {
                let column = &table.columns[sorted_by[RIGHT]];
                rows[stretch.clone()]
                    .sort_by(|&one, &other| column.get(one as usize).compare(column.get(other as usize)));
            }
            if let Some(high) = overlap.high {
                find_highest(&table.columns[high[RIGHT]], rows, &mut highest, stretch);
            }
        }
        Self { overlap, highest }
    }

    /// Appends those of a stretch of `rows` that overlap a left row, until `found` has `most`. The values on both sides must be of one type.
    pub fn search(
        &self,
        [left, table]: [&Table; 2],
        row: usize,
        rows: &[u32],
        stretch: Range<usize>,
        (found, most): (&mut Vec<u32>, usize),
    ) {
        let bound = |pair: Option<[usize; 2]>| {
            pair.map(|pair| (&table.columns[pair[RIGHT]], left.columns[pair[LEFT]].get(row)))
        };
        let search =
            Search { most, rows, highest: &self.highest, low: bound(self.overlap.low), high: bound(self.overlap.high) };
        if search.low.iter().chain(&search.high).all(|(_, value)| !value.is_null()) {
            search.within(stretch, found);
        }
    }

    pub fn size(&self) -> usize {
        4 * self.highest.len()
    }
}

fn find_highest(column: &Column, rows: &[u32], highest: &mut [u32], stretch: Range<usize>) -> Option<u32> {
    if stretch.is_empty() {
        return None;
    }
    let middle = stretch.start.midpoint(stretch.end);
    let halves = [stretch.start..middle, middle + 1..stretch.end].map(|half| find_highest(column, rows, highest, half));
    let candidates = halves.into_iter().flatten().chain([rows[middle]]);
    highest[middle] = candidates.max_by(|&one, &other| column.get(one as usize).compare(column.get(other as usize)))?;
    Some(highest[middle])
}

struct Search<'a> {
    most: usize,
    rows: &'a [u32],
    highest: &'a [u32],
    /// Each of the table's columns, with the value that it must be at most, or at least.
    low: Option<(&'a Column, Value<'a>)>,
    high: Option<(&'a Column, Value<'a>)>,
}

impl Search<'_> {
    fn within(&self, mut stretch: Range<usize>, found: &mut Vec<u32>) {
        let reaches =
            |row: u32| self.high.is_none_or(|(column, least)| column.get(row as usize).compare(least).is_ge());
        while !stretch.is_empty() && found.len() < self.most {
            let middle = stretch.start.midpoint(stretch.end);
            let row = self.rows[middle];
            if self.high.is_some() && !reaches(self.highest[middle]) {
                return;
            }
            if self.low.is_some_and(|(column, most)| column.get(row as usize).compare(most).is_gt()) {
                stretch.end = middle;
                continue;
            }
            self.within(stretch.start..middle, found);
            found.extend((found.len() < self.most && reaches(row)).then_some(row));
            stretch.start = middle + 1;
        }
    }
}
