//! Holds results until the watermark has passed them, and gives them in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::ordered::{Order, RowOrder, SortKey};
use millrace_checkpoint::stored::state::{Row, Rows};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::TimeZone;
use millrace_data::{Batch, Field, FieldType, KeyList, OwnedValue, Table, Time, time_range};
use millrace_state::Storage;

use super::cold::RowQueue;
use super::rows::SavedColumns;
use super::{Context, Data, Layout, Operator, Port, RoundBudget};

/// More is never put in one table, whose offsets have 32 bits.
const MOST_SORTED_AT_ONCE: usize = 1 << 30;

pub struct SortSpec {
    pub order: Order,
    /// The names of the columns.
    pub fields: Vec<String>,
}

pub struct Sort {
    spec: Arc<SortSpec>,
    /// By their earliest time, so that those still to wait are not looked at.
    held: BTreeMap<Time, Vec<Table>>,

    /// For the rows that have spilled, and for more than can be sorted in one table.
    queue: RowQueue,
    layout: Layout,
    most_sorted: usize,
    has_backlog: bool,
}

impl Sort {
    pub fn new(spec: &Arc<SortSpec>, storage: &Arc<Storage>) -> Self {
        let key = |&field| SortKey { field, is_descending: false, nulls_come_first: true };
        let order =
            RowOrder { time_leads: true, keys: spec.order.keys.iter().map(key).collect(), ..RowOrder::default() };
        let fields = spec.fields.iter().map(|name| Field::new(name, FieldType::Any)).collect();
        Self {
            spec: spec.clone(),
            held: BTreeMap::new(),

            queue: RowQueue::new(&order, storage),
            layout: Layout { fields, zone: TimeZone::UTC, keys: spec.order.keys.clone(), list_keys: KeyList::of_table },
            most_sorted: (2 * storage.most_loaded()).min(MOST_SORTED_AT_ONCE),
            has_backlog: false,
        }
    }

    /// A top keeps few rows of each time, and so has no need of the queue.
    fn may_queue(&self) -> bool {
        self.spec.order.top.is_none()
    }

    fn enqueue(&mut self, tables: BTreeMap<Time, Vec<Table>>) {
        tables.into_values().flatten().for_each(|table| self.queue.rows.push(Batch::of(table)));
    }

    /// Gives a round's worth of the queue's rows that are before a time, and returns the time that it has reached.
    fn give_queued(&mut self, before: Time, context: &mut Context) -> Result<Time> {
        let mut budget = RoundBudget::default();
        while !budget.is_spent()
            && let Some(batch) = self.queue.rows.pop(before, 0, false)?
        {
            budget.spend_rows(batch.table.len());
            budget.spend_bytes(batch.table.size());
            context.emit(batch);
        }
        Ok(self.queue.rows.next_time().map_or(before, |next| next.min(before)))
    }

    fn hold(&mut self, table: Table) {
        if !table.is_empty() {
            self.held.entry(time_range(&table.times).0).or_default().push(table);
        }
    }

    /// The tables as one, and its rows in order.
    fn sort(&self, tables: impl IntoIterator<Item = Table>) -> Option<(Table, Vec<u32>)> {
        let all = tables.into_iter().reduce(|mut all, more| {
            all.append(&more);
            all
        })?;
        let rows = self.spec.order.rows(&all);
        Some((all, rows))
    }

    fn store(&self, table: &Table) -> Vec<Row> {
        let keys = KeyList::of_table(table, &self.spec.order.keys);
        let rows = table.rows().zip(keys.partitions());
        rows.map(|(row, partition)| Row {
            partition,
            time: row.time().0,
            values: row.exact_values().map(Into::into).collect(),
        })
        .collect()
    }
}

impl Operator for Sort {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        match data {
            Data::Rows(early) if !early.weights.is_empty() => context.emit(early),
            Data::Rows(batch) => self.hold(batch.table),
            Data::Partials(_) => {}
        }
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let watermark = watermarks[0];
        let waiting = self.held.split_off(&watermark);
        let due = std::mem::replace(&mut self.held, waiting);
        let mut reached = watermark;
        let is_too_much = || due.values().flatten().map(Table::size).sum::<usize>() > self.most_sorted;
        if self.may_queue() && (!self.queue.rows.is_empty() || is_too_much()) {
            self.enqueue(due);
            reached = self.give_queued(watermark, context)?;
        } else if let Some((table, rows)) = self.sort(due.into_values().flatten()) {
            let (ready, later) = rows.split_at(rows.partition_point(|&row| table.times[row as usize] < watermark));
            context.emit(Batch::of(table.take(ready)));
            self.hold(table.take(later));
        }
        self.has_backlog = reached < watermark;
        Ok(reached)
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.held.values().flatten().map(Table::size).sum::<usize>() + self.queue.rows.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        if self.may_queue() {
            self.enqueue(held);
            return self.queue.spill(&self.layout);
        }
        if let Some((table, best)) = self.sort(held.into_values().flatten()) {
            self.hold(table.take(&best));
        }
        Ok(())
    }

    fn tend(&mut self) -> Result<u64> {
        Ok(self.queue.bytes_on_disk())
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        // Small tables are gathered, and large ones cut up.
        const ROWS: usize = 4096;
        if !self.queue.saves_whole(self.size()) || self.queue.rows.resident_rows() > 0 {
            self.spill()?;
        }
        self.queue.save_runs(&self.layout, state)?;
        let mut write = |blob: &Rows| state.write_keyed(blob, blob.rows.iter().map(|row| row.partition));
        let mut blob = Rows { fields: self.spec.fields.clone(), rows: Vec::new() };
        for table in self.held.values().flatten() {
            for rows in Vec::from_iter(0..table.len() as u32).chunks(ROWS) {
                blob.rows.extend(self.store(&table.take(rows)));
                if blob.rows.len() >= ROWS {
                    write(&blob)?;
                    blob.rows.clear();
                }
            }
        }
        write(&blob)
    }

    /// A column that the job has gained since the rows were made is null in them.
    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.queue.restore_runs(&self.layout, state)?;
        for blob in state.read::<Rows>() {
            let Rows { fields, rows } = blob?;
            let columns = SavedColumns::new(self.spec.fields.iter(), &fields, state);
            let mut table = Table::new(self.spec.fields.len());
            for row in rows.into_iter().filter(|row| state.partitions.contains(&row.partition)) {
                columns.push_row(&mut table, Time(row.time), row.values.into_iter().map(OwnedValue::from));
            }
            self.hold(table);
        }
        Ok(())
    }
}
