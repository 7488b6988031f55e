//! The two stages of a window.

mod accumulate;
mod added;
mod combine;
mod frame_runs;
mod frames;
mod migration;
mod sessions;
mod stage;

use std::borrow::Cow;
use std::sync::Arc;

pub use accumulate::Accumulate;
use anyhow::Result;
pub use combine::Combine;
use millrace_arithmetic::aggregate::AggregateSpec;
use millrace_arithmetic::window::{Shape, Window};
use millrace_data::time::{Duration, TimeZone};
use millrace_data::{Batch, Column, Field, FieldType, Problem, Table, Time, Value, as_group_key};

use super::arguments::Checked;
use super::types::EMPTY_KEY;
use super::{Arguments, Context, coerce};

/// The form in which a column's values are grouped. Among values of no fixed shape, text stays apart from numbers,
/// since nothing could tell afterwards which a key had been.
fn keys_of<'a>(column: &'a Column, ty: &FieldType) -> Cow<'a, Column> {
    if *ty == FieldType::Any { coerce::replaced(column, Value::Text(""), EMPTY_KEY) } else { as_group_key(column) }
}

pub struct WindowSpec {
    pub window: Arc<Window>,
    /// The fields of the rows that reach it.
    pub input: Vec<Field>,
    pub keys: Vec<usize>,
    /// For each aggregate.
    pub arguments: Vec<Arguments>,
    /// Totals of no rows are one row.
    pub has_row_for_none: bool,
    /// The column of the results that has their exact times, if the rows are grouped by those.
    pub time_column: Option<usize>,
    pub zone: TimeZone,
    /// The name under which each aggregate's state is saved.
    pub calls: Vec<String>,
    /// How often open windows are shown.
    pub early: Option<Duration>,
}

impl WindowSpec {
    /// The last of its window's aggregates, if that is none of the job's own.
    pub(crate) fn witness(&self) -> Option<&AggregateSpec> {
        self.window.aggregates.get(self.calls.len())
    }

    /// The values of each aggregate, and the rows that are bad. `is_numeric` is kept from batch to batch.
    pub(crate) fn check_arguments<'a>(
        &self,
        batch: &'a Batch,
        is_numeric: &mut [Option<bool>],
        context: &mut Context,
    ) -> Result<(Vec<Checked<'a>>, Vec<Problem>)> {
        let (mut values, mut problems) = (Vec::new(), Vec::new());
        for (arguments, is_numeric) in self.arguments.iter().zip(is_numeric) {
            values.push(arguments.check((batch, &self.input), is_numeric, &mut problems, context)?);
        }
        Ok((values, problems))
    }

    /// The windows that start by this time lack some events, if those up to `unseen` have been missed.
    pub(crate) fn incomplete_until(&self, unseen: Option<Time>) -> Option<Time> {
        match &self.window.shape {
            // Totals could never be complete, so they count from here on.
            shape if shape.is_totals() => None,
            Shape::Frames(_) => unseen,
            Shape::Sessions { gap } => unseen.map(|unseen| unseen.plus(gap.0 - 1)),
        }
    }

    /// How far the time of each result is past its millisecond.
    pub(crate) fn nanos_of(&self, results: &Table) -> Vec<u32> {
        let nanos = |time: Value| time.as_time().map_or(0, |time| time.nanos);
        self.time_column.map_or(Vec::new(), |column| results.columns[column].iter().map(nanos).collect())
    }
}

/// Says when it is time for early results.
struct EarlyTimer {
    every: Option<Duration>,
    due: Time,
}

impl EarlyTimer {
    fn new(every: Option<Duration>) -> Self {
        Self { every, due: Time::START }
    }

    fn make_due(&mut self) {
        self.due = Time::START.plus(1);
    }

    /// The first call only starts it.
    fn is_due(&mut self, clock: Time) -> bool {
        match self.every {
            Some(every) if clock >= self.due => std::mem::replace(&mut self.due, clock.plus(every.0)) != Time::START,
            _ => false,
        }
    }
}
