//! How an output's rows are spread over its writers, and its commits over a job's members.

use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::stored::Committable;
use millrace_data::{Table, Time};

use super::{RefusedRows, Sink, SinkWriter, WriterContext};

#[derive(Clone, Copy, PartialEq)]
pub enum Distribution {
    /// One writer gets all rows, in order.
    One,
    /// Every worker writes the rows that it has.
    EveryWorker,
    /// The first worker puts the rows in order, and deals them out by their [`Lanes`]. Each writer's stay in order.
    Dealt { writers_per_node: usize },
}

/// Gives each row of a table a lane. A lane has one writer, and lane 0 has the first.
pub type Lanes = Box<dyn FnMut(&Table) -> Vec<u32>>;

/// The part of a commit that one member makes.
#[derive(Clone, Copy)]
pub struct Share {
    pub member: usize,
    pub members: usize,
    /// On each member.
    pub workers: usize,
}

impl Share {
    pub const WHOLE: Self = Self { member: 0, members: 1, workers: 1 };

    pub fn has_worker(self, worker: usize) -> bool {
        worker / self.workers % self.members == self.member
    }

    pub fn has_hash(self, hash: u64) -> bool {
        hash % self.members as u64 == self.member as u64
    }
}

/// A writer that may never be dealt a row, and so connects to nothing until it is.
pub struct LazyWriter {
    sink: Arc<dyn Sink>,
    context: WriterContext,
    opened: Option<Box<dyn SinkWriter>>,
}

impl LazyWriter {
    pub fn new(sink: Arc<dyn Sink>, context: WriterContext) -> Self {
        Self { sink, context, opened: None }
    }
}

impl SinkWriter for LazyWriter {
    fn write(&mut self, table: Table) -> Result<()> {
        match &mut self.opened {
            Some(writer) => writer.write(table),
            vacant => vacant.insert(self.sink.writer(self.context.clone())?).write(table),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.opened.as_mut().map_or(Ok(()), |writer| writer.finish())
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        self.opened.as_mut().map_or(Ok(Vec::new()), |writer| writer.prepare())
    }

    fn flush(&mut self) -> Result<()> {
        self.opened.as_mut().map_or(Ok(()), |writer| writer.flush())
    }

    fn take_refused(&mut self) -> Vec<RefusedRows> {
        self.opened.as_mut().map_or(Vec::new(), |writer| writer.take_refused())
    }

    fn advance(&mut self, watermark: Time) -> Result<()> {
        self.opened.as_mut().map_or(Ok(()), |writer| writer.advance(watermark))
    }
}
