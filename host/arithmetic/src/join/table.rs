//! A table at rest, indexed by key.

use std::sync::Arc;

use millrace_data::{Batch, KeyTable, Kind, Rows, Table, complete_rows, widest_row, with_matching};

use super::overlap::{Overlap, OverlapIndex};

pub struct LookupTable {
    pub rows: Arc<Table>,
    keys: KeyTable,
    /// The rows of each key in turn, and where those of each start.
    by_key: Vec<u32>,
    starts: Vec<u32>,
    overlaps: Option<OverlapIndex>,
    /// No row has more bytes.
    pub widest: usize,
}

/// The rows of each of so many numbers in turn, and where those of each start.
fn by_number(rows: Vec<u32>, numbers: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    if count == rows.len() {
        return (rows, (0..=count as u32).collect());
    }
    let mut starts = vec![0; count + 1];
    numbers.iter().for_each(|&number| starts[number as usize] += 1);
    (1..=count).for_each(|number| starts[number] += starts[number - 1]);
    let mut sorted = vec![0; rows.len()];
    for (&row, &number) in rows.iter().zip(numbers).rev() {
        starts[number as usize] -= 1;
        sorted[starts[number as usize] as usize] = row;
    }
    (sorted, starts)
}

impl LookupTable {
    /// It has only the `kept` rows, if those are given. One with a null in any of the `required` columns is never found.
    pub fn new(mut rows: Arc<Table>, kept: Option<&[u32]>, key_columns: &[usize], required: &[usize]) -> Self {
        let count = kept.map_or(rows.len(), <[u32]>::len);
        // Keys that are far apart among those kept may still have a slot each, which makes a miss quick too.
        let mut keys = match key_columns {
            &[key] if let Some(wholes) = rows.columns[key].words(Kind::Whole) => KeyTable::for_some_of(wholes, count),
            _ => KeyTable::default(),
        };
        if let Some(kept) = kept {
            rows = rows.take(kept).into();
        }
        let keyed_rows = complete_rows(&rows, required);
        let numbers = with_matching(&rows, key_columns, |columns| {
            keyed_rows
                .chunks(Batch::ROWS)
                .map(|part| keys.intern_rows(columns, Rows::scattered(part)))
                .collect::<Vec<_>>()
                .concat()
        });
        keys.settle();
        let (by_key, starts) = by_number(keyed_rows, &numbers, keys.list.len());
        Self { keys, by_key, starts, overlaps: None, widest: widest_row(&rows), rows }
    }

    /// The number of each row's key, which is past the last if the table lacks it.
    pub fn find(&self, table: &Table, key_columns: &[usize]) -> Vec<u32> {
        with_matching(table, key_columns, |columns| self.keys.find_rows(columns, table.len()))
    }

    #[inline]
    pub fn rows_of(&self, key: u32) -> &[u32] {
        match self.starts.get(key as usize..) {
            Some(&[start, end, ..]) => &self.by_key[start as usize..end as usize],
            _ => &[],
        }
    }

    pub fn index_ranges(&mut self, overlap: Overlap<usize>) {
        self.overlaps = Some(OverlapIndex::new(&self.rows, overlap, &mut self.by_key, &self.starts));
    }

    /// Replaces `found` with up to `most` rows of a key that overlap a row of `left`. Its ranges must have been indexed.
    pub fn find_overlapping(&self, key: u32, left: &Table, row: usize, most: usize, found: &mut Vec<u32>) {
        found.clear();
        if let (Some(index), Some(&[start, end, ..])) = (&self.overlaps, self.starts.get(key as usize..)) {
            index.search([left, &self.rows], row, &self.by_key, start as usize..end as usize, (found, most));
        }
    }

    /// The row of each key, if none has more.
    pub fn only_rows(&self) -> Option<&[u32]> {
        (self.by_key.len() + 1 == self.starts.len()).then_some(&self.by_key)
    }

    /// Leaves each key one row. Fails with a row that differs from another of its key.
    pub fn drop_repeats(&mut self) -> Result<(), u32> {
        let (table, mut firsts) = (&self.rows, Vec::new());
        for key in 0..self.starts.len() as u32 - 1 {
            let rows = self.rows_of(key);
            let differs =
                |row: &&u32| !table.row(**row as usize).exact_values().eq(table.row(rows[0] as usize).exact_values());
            if let Some(&other) = rows[1..].iter().find(differs) {
                return Err(other);
            }
            firsts.push(rows[0]);
        }
        (self.starts, self.by_key) = ((0..=firsts.len() as u32).collect(), firsts);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.rows.size()
            + self.keys.size()
            + 4 * (self.by_key.len() + self.starts.len())
            + self.overlaps.as_ref().map_or(0, OverlapIndex::size)
    }
}
