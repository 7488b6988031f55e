//! Formats rows and writes them.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Data, Stage};
use crate::checkpoint::{Piece, Snapshot};
use crate::job::{Plan, Sink};
use crate::output::Writer;
use crate::plugin::Formatter;
use crate::table::{Batch, Time};
use crate::window::KeyList;

enum Destination {
    Now(Writer),
    /// With the next checkpoint.
    Staged(PathBuf),
}

pub struct Writing {
    formatter: Formatter,
    destination: Destination,
    /// The early results as they last stood.
    shown: HashSet<Vec<u8>>,
    is_complete: bool,
}

impl Writing {
    pub fn new(sink: &Sink, plan: &Plan, worker: usize, resume: Option<&Snapshot>) -> Result<Self> {
        let path = sink.target.path(worker);
        let continues = path.as_ref().zip(resume).is_some_and(|(path, saved)| saved.has_written_to(path));
        let destination = match path {
            Some(path) if plan.options.checkpoint.is_some() => Destination::Staged(path),
            path => Destination::Now(Writer::create(path)?),
        };
        Ok(Self {
            formatter: Formatter::open(&sink.formatter, &sink.schema, continues)?,
            destination,
            shown: HashSet::new(),
            is_complete: false,
        })
    }

    fn write(&mut self, bytes: Vec<u8>, context: &mut Context) -> Result<()> {
        match &mut self.destination {
            Destination::Now(writer) => writer.write(&bytes)?,
            Destination::Staged(path) => context.report.staged.push((path.clone(), bytes.into())),
        }
        Ok(())
    }

    fn changed(&mut self, batch: Batch) -> Batch {
        let rows = KeyList::of_table(&batch.table, &Vec::from_iter(0..batch.table.columns.len()));
        let rows: Vec<Vec<u8>> = (0..rows.len() as u32).map(|row| rows.encoded(row)).collect();
        let batch =
            batch.without((0..).zip(&rows).filter(|(_, row)| self.shown.contains(*row)).map(|(index, _)| index));
        self.shown = rows.into_iter().collect();
        batch
    }
}

impl Stage for Writing {
    fn accept(&mut self, data: Data, context: &mut Context) -> Result<()> {
        let Data::Rows(batch) = data else { return Ok(()) };
        let batch = if batch.early { self.changed(batch) } else { batch };
        context.report.counts.rows += batch.table.len() as u64;
        for piece in batch.pieces().into_iter().filter(|piece| !piece.table.is_empty()) {
            let bytes = self.formatter.write(piece.table, &context.board.plan.zone)?;
            self.write(bytes, context)?;
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Time, _: Time, context: &mut Context) -> Result<Time> {
        if watermark == Time::END && !std::mem::replace(&mut self.is_complete, true) {
            let bytes = self.formatter.finish()?;
            self.write(bytes, context)?;
        }
        Ok(watermark)
    }

    /// One output of a job may end before the rest, and must not get its last bytes twice.
    fn save(&mut self) -> Result<Vec<Piece>> {
        Ok(Vec::from_iter(self.is_complete.then_some(Piece::Emitted(Time::END))))
    }

    fn restore(&mut self, _: Piece) -> Result<()> {
        self.is_complete = true;
        Ok(())
    }
}
