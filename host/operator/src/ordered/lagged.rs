//! New times with a lag of their own. One worker takes all the rows in their old order, as if they were one split.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::watermark::Disorder;
use millrace_checkpoint::stored::state::{LearnedLag, Watermark};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::Duration;
use millrace_data::{Batch, Time};

use super::InOrder;
use crate::{Context, Layout, Retime, RetimeSpec};

pub struct Lagged {
    spec: Arc<RetimeSpec>,
    retime: Retime,
    /// The stated one.
    lag: Option<Duration>,
    disorder: Disorder,
    watermark: Time,
}

impl Lagged {
    pub fn new(spec: &Arc<RetimeSpec>, lag: Option<Duration>) -> Self {
        Self {
            spec: spec.clone(),
            retime: Retime::new(spec),
            lag,
            disorder: Disorder::new(Duration(0)),
            watermark: Time::START,
        }
    }
}

impl InOrder for Lagged {
    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let batch = self.retime.apply(batch, context)?;
        let Some(lag) = self.lag else {
            if let Some(lag) = self.disorder.observe(&batch.table.times).filter(|_| context.is_time_used) {
                context.diagnostics.tell_of_lag(&format!("`{}`", context.title), lag);
            }
            self.watermark = self.watermark.max(self.disorder.behind_by(self.disorder.lag()));
            context.emit(batch);
            return Ok(());
        };
        let mut late = Vec::new();
        for (row, &time) in batch.table.times.iter().enumerate() {
            if time < self.watermark && context.is_time_used {
                context.reject_late(&batch, &self.spec.input, row, Duration(self.watermark.0 - time.0 + lag.0))?;
                late.push(row as u32);
            }
            self.watermark = self.watermark.max(time.plus(-lag.0));
        }
        context.emit(Batch { is_late: true, ..batch.take(&late) });
        context.emit(batch.without(late));
        Ok(())
    }

    fn advance(&mut self, watermark: Time) -> Time {
        if watermark == Time::END { Time::END } else { self.watermark }
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        state.write_shared(&LearnedLag(self.disorder.lag().0))?;
        state.write_shared(&Watermark(self.watermark.0))
    }

    fn restore(&mut self, state: &StateReader, _: &Layout) -> Result<()> {
        for blob in state.read::<Watermark>() {
            self.watermark = Time(blob?.0);
        }
        for blob in state.read::<LearnedLag>() {
            self.disorder = Disorder::new(Duration(blob?.0));
        }
        Ok(())
    }
}
