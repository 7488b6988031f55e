//! An output that keeps nothing, for timing a job.

use anyhow::Result;
use millrace_data::Table;

use super::{Distribution, Sink, SinkWriter, WriterContext};

pub struct DiscardingSink;

impl Sink for DiscardingSink {
    fn writer(&self, _: WriterContext) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(Self))
    }

    fn distribution(&self) -> Distribution {
        Distribution::EveryWorker
    }
}

impl SinkWriter for DiscardingSink {
    fn write(&mut self, _: Table) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
