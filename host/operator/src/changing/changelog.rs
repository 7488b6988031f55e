//! Turns the changes of each whole step into the rows that an output is given.

use std::sync::Arc;

use anyhow::{Result, ensure};
use millrace_arithmetic::ordered::Order;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::changes::Sameness;
use millrace_data::{Batch, Column, KeyTable, Table, Time, Value};
use millrace_state::Storage;
use plugin_shared::datum::Datum;

use super::keyed_rows::{Drain, Gathered, HeldRow, KeyedRows};
use super::rows_of;
use crate::cold::RowCodec;
use crate::{Context, Data, Layout, Operator, Port, conform};

/// A larger step reaches the output in pieces.
const MOST_AT_ONCE: usize = 32 << 20;
const MOST_REPEATS: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Each row with its weight, in one more column.
    Diff,
    /// The same, but a row that is replaced by another of its key is not taken back.
    Upsert,
    /// `before`, `after` and `op`, and then the key's columns.
    Debezium,
    /// Just the rows that come. It is for early results, which their readers know to be overtaken.
    NewRows,
}

pub struct ChangelogSpec {
    /// No two rows have the same values in its keys at one time. If they are not known, they are all the columns.
    pub layout: Layout,
    pub encoding: Encoding,
    /// That of results. Other changes are left in the order in which they were made.
    pub order: Option<Order>,
    /// Whether the rows that have no weights may cancel with others.
    pub takes_changes: bool,
}

pub struct Changelog {
    spec: Arc<ChangelogSpec>,
    codec: RowCodec,
    waiting: Vec<Batch>,
    /// The changes of a step that has taken several rounds.
    held: KeyedRows,
    leaving: Option<Drain>,
    has_backlog: bool,
}

impl Changelog {
    pub fn new(spec: &Arc<ChangelogSpec>, storage: &Arc<Storage>) -> Self {
        let (codec, held) = (RowCodec::new(&spec.layout), KeyedRows::new(storage));
        Self { spec: spec.clone(), codec, waiting: Vec::new(), held, leaving: None, has_backlog: false }
    }

    fn hold(&mut self, batch: &Batch) -> Result<()> {
        let mut bytes = Vec::new();
        for (row, key) in self.held.number(&self.spec.layout.keys_of(&batch.table), &[])?.into_iter().enumerate() {
            let held = HeldRow::new(&mut bytes, &self.codec, batch, row);
            self.held.update(key, held, |counts| counts.copies += batch.weight(row));
        }
        self.held.sweep(Time::START);
        Ok(())
    }

    /// All the changes of a key are in one piece.
    fn give_held(&mut self, mut drain: Drain, context: &mut Context) -> Result<()> {
        let mut changes = Gathered::new(&self.codec);
        while let Some(set) = drain.next_key()? {
            set.iter().try_for_each(|(row, counts)| changes.push(row, counts.copies))?;
            if changes.bytes() >= MOST_AT_ONCE {
                self.leaving = Some(drain);
                break;
            }
        }
        let mut changes = changes.finish();
        conform(&mut changes.table, &context.types.inputs[0], context.zone)?;
        self.give(changes, context)
    }

    fn give(&self, changes: Batch, context: &mut Context) -> Result<()> {
        let changes = changes.consolidated(Sameness::Values);
        let repeats = changes.weights.iter().fold(0u64, |all, weight| all.saturating_add(weight.unsigned_abs() - 1));
        ensure!(
            self.spec.encoding != Encoding::Debezium || repeats <= MOST_REPEATS,
            "rows come or go with over {MOST_REPEATS} copies at once, each of which would need an envelope; use --changes diff"
        );
        let mut rows = match &self.spec.order {
            Some(order) => order.rows(&changes.table),
            None => Vec::from_iter(0..changes.table.len() as u32),
        };
        // A table may have fewer columns in its key than the rows do, and must then lose the old row first.
        rows.sort_by_key(|&row| changes.weight(row as usize) > 0);
        let is_as_it_stands = rows.iter().copied().eq(0..rows.len() as u32);
        context.emit(self.encoded(if is_as_it_stands { changes } else { changes.take(&rows) }));
        Ok(())
    }

    /// For each row that comes, the one that goes with the same key. Those that go are first.
    fn replaced_rows(&self, changes: &Batch) -> Vec<Option<u32>> {
        let mut replaced = vec![None; changes.table.len()];
        if changes.weights.first().is_some_and(|&weight| weight < 0) {
            let mut table = KeyTable::with_capacity(replaced.len());
            let keys = table.intern(&self.spec.layout.keys_of(&changes.table));
            let mut gone = vec![None; table.list.len()];
            for (row, key) in keys.into_iter().enumerate() {
                match changes.weight(row) {
                    ..0 => gone[key as usize] = Some(row as u32),
                    _ => replaced[row] = gone[key as usize].take(),
                }
            }
        }
        replaced
    }

    fn encoded(&self, mut changes: Batch) -> Batch {
        match self.spec.encoding {
            Encoding::Debezium => return Batch::of(self.envelopes(&changes)),
            Encoding::NewRows => {
                let going =
                    Vec::from_iter((0..).zip(&changes.weights).filter(|(_, weight)| **weight < 0).map(|(row, _)| row));
                return Batch::of(changes.without(going).table);
            }
            Encoding::Upsert => {
                let replaced = self.replaced_rows(&changes);
                changes = changes.without(replaced.into_iter().flatten());
                changes.weights.iter_mut().for_each(|weight| *weight = weight.signum());
            }
            Encoding::Diff => {}
        }
        changes.weights.resize(changes.table.len(), 1);
        changes.table.columns.push(Column::of_wholes(changes.weights));
        Batch::of(changes.table)
    }

    /// A row has an envelope for each of its copies.
    fn envelopes(&self, changes: &Batch) -> Table {
        let (layout, replaced) = (&self.spec.layout, self.replaced_rows(changes));
        let mut is_replaced = vec![false; replaced.len()];
        replaced.iter().flatten().for_each(|&row| is_replaced[row as usize] = true);
        let json = |row: usize| Datum::of_row(&layout.fields, changes.table.row(row)).json();
        let mut envelopes = Table::new(3 + layout.keys.len());
        for row in changes.table.rows().filter(|row| !is_replaced[row.index()]) {
            let (own, weight) = (json(row.index()), changes.weight(row.index()));
            let old = replaced[row.index()].map(|old| json(old as usize));
            let envelope = match &old {
                _ if weight < 0 => [Value::Json(&own), Value::Null, "d".into()],
                Some(old) => [Value::Json(old), Value::Json(&own), "u".into()],
                None => [Value::Null, Value::Json(&own), "c".into()],
            };
            for _ in 0..weight.abs() {
                envelopes.push(row.time(), envelope.into_iter().chain(layout.keys.iter().map(|&key| row.exact(key))));
            }
        }
        envelopes
    }
}

impl Operator for Changelog {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        match rows_of(data, true) {
            Some(batch) if batch.weights.is_empty() && !self.spec.takes_changes => context.emit(self.encoded(batch)),
            batch => self.waiting.extend(batch),
        }
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        if self.leaving.is_none() {
            let changes = Batch::concatenated(std::mem::take(&mut self.waiting));
            if context.is_step_open || !self.held.is_empty() {
                changes.map_or(Ok(()), |changes| self.hold(&changes))?;
            } else if let Some(mut changes) = changes {
                conform(&mut changes.table, &context.types.inputs[0], context.zone)?;
                self.give(changes, context)?;
            }
            if !context.is_step_open && !self.held.is_empty() {
                self.leaving = Some(self.held.drain()?);
            }
        }
        if let Some(drain) = self.leaving.take() {
            self.give_held(drain, context)?;
        }
        self.has_backlog = self.leaving.is_some() || !self.waiting.is_empty();
        Ok(if self.has_backlog { Time::START } else { watermarks[0] })
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.held.size() + self.leaving.as_ref().map_or(0, |drain| drain.bytes)
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.held.spill()
    }

    fn tend(&mut self) -> Result<u64> {
        self.held.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        if self.held.is_empty() { Ok(()) } else { self.held.save(state) }
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.held.restore(state, &self.spec.layout)
    }
}
