//! Keeps some of the present rows of an answer that changes, for the status page: those that changed last.

use millrace_console::shortened;
use millrace_data::Batch;
use millrace_data::changes::Sameness;

use super::overview::MOST_STANDING;

/// A row may be taken back before it arrives, by another worker's part of the same step.
const MOST_TAKEN_BACK: usize = 1000;
const LONGEST_CELL: usize = 80;

#[derive(Default)]
pub struct Standing(Option<Batch>);

impl Standing {
    pub fn add(&mut self, changes: &Batch) {
        self.0 = Batch::concatenated(self.0.take().into_iter().chain([changes.clone()]));
        if self.0.as_ref().is_some_and(|held| held.table.len() > 8 * MOST_TAKEN_BACK) {
            self.settle();
        }
    }

    fn settle(&mut self) {
        let Some(held) = self.0.take().map(|held| held.consolidated(Sameness::Values)) else { return };
        let (there, gone): (Vec<u32>, Vec<u32>) =
            (0..held.table.len() as u32).partition(|&row| held.weight(row as usize) > 0);
        let last = |rows: &[u32], most: usize| rows[rows.len().saturating_sub(most)..].to_vec();
        self.0 = Some(held.take(&[last(&gone, MOST_TAKEN_BACK), last(&there, MOST_STANDING)].concat()));
    }

    /// Newest first. A null is `None`.
    pub fn rows(&mut self) -> Vec<Vec<Option<String>>> {
        self.settle();
        let Some(held) = &self.0 else { return Vec::new() };
        let cells = |row: usize| {
            let values = held.table.columns.iter().map(|column| column.get(row));
            values.map(|value| (!value.is_null()).then(|| shortened(&value.to_string(), LONGEST_CELL))).collect()
        };
        let copies = |row: usize| std::iter::repeat_n(row, held.weight(row).max(0) as usize);
        (0..held.table.len()).rev().flat_map(copies).take(MOST_STANDING).map(cells).collect()
    }
}
