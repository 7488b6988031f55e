//! Holds results until the watermark has passed them, and gives them in order.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Context, Data, Stage, misfit};
use crate::checkpoint::Piece;
use crate::table::{Batch, Order, Table, Time, time_range};

pub struct Ordering {
    order: Order,
    /// By their earliest time, so that those still to wait are not looked at.
    held: BTreeMap<Time, Vec<Table>>,
    early: Vec<Table>,
}

impl Ordering {
    pub fn new(order: &Order) -> Self {
        Self { order: order.clone(), held: BTreeMap::new(), early: Vec::new() }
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
        let rows = self.order.rows(&all);
        Some((all, rows))
    }
}

impl Stage for Ordering {
    fn accept(&mut self, data: Data, _: &mut Context) -> Result<()> {
        match data {
            Data::Rows(batch) if batch.early => self.early.push(batch.table),
            Data::Rows(batch) => self.hold(batch.table),
            Data::Partials(_) => {}
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Time, _: Time, context: &mut Context) -> Result<Time> {
        let waiting = self.held.split_off(&watermark);
        let due = std::mem::replace(&mut self.held, waiting);
        if let Some((table, rows)) = self.sort(due.into_values().flatten()) {
            let (ready, later) = rows.split_at(rows.partition_point(|&row| table.times[row as usize] < watermark));
            context.give(Batch::of(table.take(ready)));
            self.hold(table.take(later));
        }
        let early = std::mem::take(&mut self.early);
        if let Some((table, rows)) = self.sort(early) {
            context.give(Batch { early: true, ..Batch::of(table.take(&rows)) });
        }
        Ok(watermark)
    }

    fn size(&self) -> usize {
        self.held.values().flatten().map(Table::size).sum()
    }

    fn save(&mut self) -> Result<Vec<Piece>> {
        Ok(self.held.values().flatten().cloned().map(Piece::Rows).collect())
    }

    fn restore(&mut self, piece: Piece) -> Result<()> {
        let Piece::Rows(table) = piece else { return misfit() };
        self.hold(table);
        Ok(())
    }
}
