//! A table at rest, indexed by key.

use std::sync::Arc;

use millrace_data::{KeyList, KeyTable, Table, complete_rows, widest_row, with_matching};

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

impl LookupTable {
    /// A row that has a null in one of the `required` columns is never found.
    pub fn new(rows: Arc<Table>, key_columns: &[usize], required: &[usize]) -> Self {
        let (keyed_rows, mut keys) = (complete_rows(&rows, required), KeyTable::default());
        let numbers = keys.intern(&KeyList::matching(&rows, key_columns).take(&keyed_rows));
        keys.settle();
        let mut entries = Vec::from_iter(numbers.into_iter().zip(keyed_rows));
        entries.sort_unstable();
        let mut starts = vec![0];
        for of_key in entries.chunk_by(|one, next| one.0 == next.0) {
            starts.push(starts[starts.len() - 1] + of_key.len() as u32);
        }
        Self {
            keys,
            by_key: entries.into_iter().map(|(_, row)| row).collect(),
            starts,
            overlaps: None,
            widest: widest_row(&rows),
            rows,
        }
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

    /// Replaces `found` with the rows of a key that overlap a row of `left`. Its ranges must have been indexed.
    pub fn find_overlapping(&self, key: u32, left: &Table, row: usize, found: &mut Vec<u32>) {
        found.clear();
        if let (Some(index), Some(&[start, end, ..])) = (&self.overlaps, self.starts.get(key as usize..)) {
            index.search([left, &self.rows], row, &self.by_key, start as usize..end as usize, found);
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
