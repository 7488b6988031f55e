//! The two stages of a window.

mod accumulate;
mod combine;
mod frame_runs;
mod frames;
mod migration;
mod sessions;
mod stage;

use std::borrow::Cow;
use std::sync::Arc;

pub use accumulate::Accumulate;
pub use combine::Combine;
use millrace_arithmetic::window::Window;
use millrace_data::time::{Duration, TimeZone};
use millrace_data::{Column, EarlySource, Field, FieldType, Time, Value, as_group_key};

use super::types::EMPTY_KEY;
use super::{Arguments, coerce};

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
    pub early_source: EarlySource,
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

    /// The first call only starts it.
    fn is_due(&mut self, clock: Time) -> bool {
        match self.every {
            Some(every) if clock >= self.due => std::mem::replace(&mut self.due, clock.plus(every.0)) != Time::START,
            _ => false,
        }
    }
}
