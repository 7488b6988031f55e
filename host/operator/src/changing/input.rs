//! Keeps the table that an input's changes describe, so that each row is taken back just as it was given.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::changes::{TRUNCATE, is_unchanged};
use millrace_data::{Batch, Column, Kind, Origins, Problem, Time};
use millrace_state::Storage;

use super::keyed_rows::{Drain, Gathered, HeldRow, KeyedRows};
use crate::cold::RowCodec;
use crate::{Context, Data, Layout, Operator, Port, RoundBudget};

const NOT_THERE: &str =
    "it takes back a row that is not there; if rows replace each other by a key, declare the PRIMARY KEY";
const NOTHING_TO_KEEP: &str = "it leaves a large value as it was, but the job has not seen the row; read the table from its start, with REPLICA IDENTITY FULL if keys change";

pub struct InputChangesSpec {
    /// Without a primary key, its keys are all the columns.
    pub layout: Layout,
    /// A row replaces that of its key, and a deletion need have no more than that.
    pub has_primary_key: bool,
    /// Otherwise it gives just the rows that are left at the end, which never change.
    pub is_live: bool,
    /// One worker gets all the rows, in which a change of a key is a deletion and then the new row.
    pub is_one_log: bool,
}

/// The whole table on its way out.
struct Emptying {
    drain: Drain,
    /// Those of the key that it is at, each with the copies that are left.
    rows: Vec<(HeldRow, i64)>,
}

pub struct InputChanges {
    spec: Arc<InputChangesSpec>,
    codec: RowCodec,
    rows: KeyedRows,
    waiting: VecDeque<Batch>,
    emptying: Option<Emptying>,
    has_backlog: bool,
}

impl InputChanges {
    pub fn new(spec: &Arc<InputChangesSpec>, storage: &Arc<Storage>) -> Self {
        Self {
            spec: spec.clone(),
            codec: RowCodec::new(&spec.layout),
            rows: KeyedRows::new(storage),
            waiting: VecDeque::new(),
            emptying: None,
            has_backlog: false,
        }
    }

    /// Takes a batch as far as a `TRUNCATE`, and leaves the rest waiting.
    fn apply(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let Some(truncation) = batch.weights.iter().position(|&weight| weight == TRUNCATE) else {
            return self.apply_rows(batch, context);
        };
        self.waiting.push_front(batch.slice(truncation + 1..batch.table.len()));
        batch = batch.slice(0..truncation);
        self.apply_rows(batch, context)?;
        let drain = self.rows.drain()?;
        self.emptying = self.spec.is_live.then_some(Emptying { drain, rows: Vec::new() });
        Ok(())
    }

    fn apply_rows(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let keys = self.rows.number(&self.spec.layout.keys_of(&batch.table), &[])?;
        let origins = std::mem::take(&mut batch.origins);
        let lacks_values = self.spec.has_primary_key && batch.table.columns.iter().any(has_unchanged);
        let (mut changes, mut problems, mut bytes) = (Gathered::new(&self.codec), Vec::new(), Vec::new());
        let is_live = self.spec.is_live;
        let mut give = |row: &HeldRow, weight| if is_live { changes.push(row, weight) } else { Ok(()) };
        // What the row before has deleted.
        let mut deleted: Option<HeldRow> = None;
        for (row, &key) in keys.iter().enumerate() {
            let (mut weight, just_deleted) = (batch.weight(row), deleted.take());
            let mut refuse = |cause: &str| problems.push(Problem { index: row as u32, message: cause.into() });
            if weight < 0 && !self.spec.has_primary_key {
                if !self.has_copies(key, -weight) {
                    refuse(NOT_THERE);
                    continue;
                }
                // Rows may differ in their time alone. If that is when they arrived, any of them will do.
                let same = HeldRow::new(&mut bytes, &self.codec, &batch, row);
                let mut taken = 0;
                self.rows.update(key, same.clone(), |counts| {
                    taken = counts.copies.min(-weight);
                    counts.copies -= taken;
                });
                weight += taken;
                if taken > 0 {
                    give(&same, -taken)?;
                }
            }
            while weight < 0
                && let Some((old, counts)) = self.rows.pop_last(key)
            {
                let taken = counts.copies.min(-weight);
                weight += taken;
                give(&old, -taken)?;
                if taken < counts.copies {
                    self.rows.update(key, old, |left| left.copies = counts.copies - taken);
                } else {
                    deleted = Some(old);
                }
            }
            if weight <= 0 {
                continue;
            }
            let new = if lacks_values && batch.table.row(row).exact_values().any(is_unchanged) {
                let is_same_update = self.spec.is_one_log || row > 0 && origins.get(row - 1) == origins.get(row);
                let own = self.rows.set(key).iter().next().map(|(old, _)| old);
                let Some(old) = own.or(just_deleted.as_ref().filter(|_| is_same_update)) else {
                    refuse(NOTHING_TO_KEEP);
                    continue;
                };
                self.completed(&batch, row, old)?
            } else {
                HeldRow::new(&mut bytes, &self.codec, &batch, row)
            };
            if self.spec.has_primary_key {
                weight = 1;
                if self.rows.set(key).iter().any(|(old, _)| *old == new) {
                    continue;
                }
                self.rows.pop_last(key).map_or(Ok(()), |(old, _)| give(&old, -1))?;
            }
            give(&new, weight)?;
            self.rows.update(key, new, |counts| counts.copies += weight);
        }
        context.reject(&Batch { origins, weights: Vec::new(), ..batch }, &self.spec.layout.fields, &problems)?;
        context.emit(changes.finish());
        Ok(())
    }

    fn has_copies(&self, key: u32, mut wanted: i64) -> bool {
        self.rows.set(key).iter().any(|(_, counts)| {
            wanted -= counts.copies;
            wanted <= 0
        })
    }

    /// A row with the values that it has left out taken from its old self.
    fn completed(&self, batch: &Batch, row: usize, old: &HeldRow) -> Result<HeldRow> {
        let mut before = Gathered::new(&self.codec);
        before.push(old, 1)?;
        let mut whole = Batch { origins: Origins::None, ..batch.slice(row..row + 1) };
        for (column, old_column) in whole.table.columns.iter_mut().zip(before.finish().table.columns) {
            if is_unchanged(column.get(0)) {
                *column = old_column;
            }
        }
        Ok(HeldRow::new(&mut Vec::new(), &self.codec, &whole, 0))
    }

    /// Gives one batch: of deletions on live input, and otherwise of the rows that are left.
    fn empty_some(&mut self, mut emptying: Emptying, context: &mut Context) -> Result<()> {
        let mut changes = Gathered::new(&self.codec);
        while !Batch::is_full(changes.weights.len(), changes.bytes()) {
            match emptying.rows.pop() {
                Some((row, copies)) if self.spec.is_live => changes.push(&row, -copies)?,
                Some((row, copies)) => {
                    changes.push(&row, 1)?;
                    emptying.rows.extend((copies > 1).then_some((row, copies - 1)));
                }
                None => match emptying.drain.next_key()? {
                    Some(set) => emptying.rows.extend(set.into_entries().map(|(row, counts)| (row, counts.copies))),
                    None => {
                        context.emit(changes.finish());
                        return Ok(());
                    }
                },
            }
        }
        context.emit(changes.finish());
        self.emptying = Some(emptying);
        Ok(())
    }
}

fn has_unchanged(column: &Column) -> bool {
    column.has(|kind| matches!(kind, Kind::Text | Kind::Bytes | Kind::Json)) && column.iter().any(is_unchanged)
}

impl Operator for InputChanges {
    fn accept(&mut self, _: Port, data: Data, _: &mut Context) -> Result<()> {
        self.waiting.extend(super::rows_of(data, false));
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let (has_ended, mut budget) = (watermarks[0] == Time::END, RoundBudget::default());
        self.has_backlog = true;
        while self.has_backlog && !budget.is_spent() {
            if let Some(emptying) = self.emptying.take() {
                self.empty_some(emptying, context)?;
                budget.spend_batch();
            } else if let Some(batch) = self.waiting.pop_front() {
                self.apply(batch, context)?;
            } else if has_ended && !self.spec.is_live && !self.rows.is_empty() {
                self.emptying = Some(Emptying { drain: self.rows.drain()?, rows: Vec::new() });
            } else {
                self.has_backlog = false;
            }
        }
        self.rows.sweep(Time::START);
        Ok(if has_ended && !self.has_backlog { Time::END } else { Time::START })
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.rows.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.rows.spill()
    }

    fn tend(&mut self) -> Result<u64> {
        self.rows.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.rows.save(state)
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.rows.restore(state, &self.spec.layout)
    }
}
