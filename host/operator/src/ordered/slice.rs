//! Passes rows on, or only a stretch of them. One worker has them all.

use anyhow::Result;
use millrace_checkpoint::stored::state::RowsPassed;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::Batch;

use super::InOrder;
use crate::{Context, Layout};

pub struct Slice {
    start: u64,
    end: u64,
    passed: u64,
}

impl Slice {
    pub fn new(offset: u64, limit: Option<u64>) -> Self {
        Self { start: offset, end: limit.map_or(u64::MAX, |limit| offset.saturating_add(limit)), passed: 0 }
    }
}

impl InOrder for Slice {
    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let rows = batch.table.len();
        let [start, end] =
            [self.start, self.end].map(|bound| bound.saturating_sub(self.passed).min(rows as u64) as usize);
        self.passed += rows as u64;
        context.emit(if end - start == rows { batch } else { batch.slice(start..end) });
        Ok(())
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        state.write_shared(&RowsPassed(self.passed))
    }

    fn restore(&mut self, state: &StateReader, _: &Layout) -> Result<()> {
        for blob in state.read::<RowsPassed>() {
            self.passed = blob?.0;
        }
        Ok(())
    }
}
