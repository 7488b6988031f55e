//! What each kind of vertex does with its rows and watermarks.

mod chart;
mod coerce;
mod order;
mod process;
mod sink;
mod window;

use anyhow::{Result, bail};
pub use coerce::mixed_kinds;

use super::board::Board;
use super::message::Data;
use super::report::{Reason, Reject, Report};
use crate::checkpoint::{Piece, Snapshot};
use crate::input::Chunk;
use crate::job::Operation;
use crate::table::{Batch, Field, Problem, Time};

pub trait Stage {
    fn accept(&mut self, data: Data, context: &mut Context) -> Result<()>;

    /// Runs at the end of every round. Takes the input's watermark and returns the output's.
    fn advance(&mut self, watermark: Time, clock: Time, context: &mut Context) -> Result<Time>;

    /// Readies it for a checkpoint: it gives up what it holds only to save on exchanges.
    fn flush(&mut self, _context: &mut Context) {}

    fn has_backlog(&self) -> bool {
        false
    }

    fn size(&self) -> usize {
        0
    }

    fn save(&mut self) -> Result<Vec<Piece>> {
        Ok(Vec::new())
    }

    fn restore(&mut self, _piece: Piece) -> Result<()> {
        misfit()
    }
}

fn misfit() -> Result<()> {
    bail!("the checkpoint has state that does not fit this job")
}

/// A reading vertex has no stage.
pub fn start(
    operation: &Operation,
    board: &Board,
    worker: usize,
    resume: Option<&Snapshot>,
) -> Result<Option<Box<dyn Stage>>> {
    Ok(Some(match operation {
        Operation::Read(_) => return Ok(None),
        Operation::Process(process) => Box::new(process::Processing::new(process)?),
        Operation::Accumulate(reduce) => Box::new(window::Accumulating::new(reduce, board.seat.members > 1)),
        Operation::Combine(reduce) => Box::new(window::Combining::new(reduce)),
        Operation::Order(order) => Box::new(order::Ordering::new(order)),
        Operation::Write(sink) => Box::new(sink::Writing::new(sink, &board.plan, worker, resume)?),
    }))
}

pub struct Context<'a> {
    pub board: &'a Board,
    pub vertex: usize,
    pub chunk: Option<&'a Chunk>,
    pub report: &'a mut Report,
    pub output: Vec<Data>,
}

impl Context<'_> {
    fn give(&mut self, batch: Batch) {
        self.output.push(Data::Rows(batch));
    }

    /// Reports rows as bad, with their records if those are still at hand.
    fn reject(&mut self, batch: &Batch, schema: &[Field], problems: &[Problem]) -> Result<()> {
        // An early result comes again as a final one.
        for Problem { index, message } in problems.iter().filter(|_| !batch.early) {
            let (row, error) = (*index as usize, message.clone());
            let reject = match (batch.origins.get(row), self.chunk) {
                (Some(origin), Some(chunk)) => Reject::of_record(
                    Reason::Bad,
                    chunk.head.split.clone(),
                    chunk,
                    (origin.record() - chunk.first) as usize,
                    error,
                ),
                (origin, _) => {
                    let values = schema.iter().zip(batch.table.row(row).values());
                    Reject {
                        reason: Reason::Bad,
                        split: origin.map_or_else(
                            || self.board.plan.vertices[self.vertex].title(),
                            |origin| self.board.name(origin.split()),
                        ),
                        unit: "record",
                        position: origin.map(|origin| origin.record() + 1),
                        error,
                        record: serde_json::Value::from_iter(
                            values.map(|(field, value)| (&field.name, value.to_string())),
                        )
                        .to_string(),
                        bytes: None,
                    }
                }
            };
            self.report.counts.bad += 1;
            self.report.reject(&reject, &self.board.plan.options)?;
        }
        Ok(())
    }
}
