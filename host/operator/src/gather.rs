//! Passes rows on as they come, on the one worker that has them all.

use anyhow::Result;
use millrace_data::Time;

use super::{Context, Data, Operator, Port};

pub struct Gather;

impl Operator for Gather {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        if let Data::Rows(batch) = data {
            context.emit(batch);
        }
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, _: &mut Context) -> Result<Time> {
        Ok(watermarks[0])
    }
}
