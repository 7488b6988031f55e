//! Gives rows to a sink.

use anyhow::Result;
use millrace_checkpoint::stored::Committable;
use millrace_connector::{RefusedRows, SinkWriter};
use millrace_data::{Batch, Field, Time};

use super::{Context, Data, Operator, Port};

pub struct Write {
    writer: Box<dyn SinkWriter>,
    fields: Vec<Field>,
}

impl Write {
    pub fn new(writer: Box<dyn SinkWriter>, fields: &[Field]) -> Self {
        Self { writer, fields: fields.into() }
    }

    fn reject_refused(&mut self, context: &mut Context) -> Result<()> {
        for RefusedRows { table, problems } in self.writer.take_refused() {
            context.reject(&Batch::of(table), &self.fields, &problems)?;
        }
        Ok(())
    }
}

impl Operator for Write {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        let Data::Rows(batch) = data else { return Ok(()) };
        if context.is_cut_short {
            return Ok(());
        }

        if batch.table.is_empty() {
            return Ok(());
        }
        context.diagnostics.counts.rows += batch.table.len() as u64;
        for piece in if self.writer.takes_steps_whole() { vec![batch] } else { batch.pieces() } {
            self.writer.write(piece.table)?;
            self.reject_refused(context)?;
        }
        Ok(())
    }

    /// It is not advanced again once its watermark has ended.
    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        if watermarks[0] == Time::END {
            self.writer.finish()?;
        }
        self.writer.advance(watermarks[0])?;
        self.reject_refused(context)?;
        Ok(watermarks[0])
    }

    /// A row that is refused must be in the rejects of the checkpoint that has read it.
    fn flush(&mut self, context: &mut Context) -> Result<()> {
        self.writer.flush()?;
        self.reject_refused(context)
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        self.writer.prepare()
    }
}
