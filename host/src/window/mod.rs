//! Windows, in two stages. Stage one folds events into partial results on the worker that read
//! them. Stage two, on the key's worker, combines those into windows.

mod accumulate;
mod combine;
mod grid;
mod key_list;
mod keys;
mod partials;
mod session;
mod waiting;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
pub use grid::Grid;
pub use key_list::{KeyList, owner};
pub use partials::Partials;

use crate::aggregate::{AggregateSpec, Events, States};
use crate::table::{Column, Table, Time};
use crate::time::{Duration, Period, TimeZone};

#[derive(Clone, Debug)]
pub enum Shape {
    Frames(Grid),
    Sessions { gap: Duration },
}

impl Shape {
    pub const TOTALS: Self = Self::Frames(Grid::TOTALS);

    /// Reads the values of `--window` and `--offset`.
    pub fn parse(text: &str, offset: Option<&str>, zone: &TimeZone) -> Result<Self> {
        let period = |text: &str| {
            let period: Period = text.parse()?;
            let (Period::Millis(count) | Period::Days(count) | Period::Weeks(count) | Period::Months(count)) = period;
            ensure!(count > 0, "a window needs a length above zero, but `{text}` is not");
            Ok(period)
        };
        let shift = offset.map_or(Ok(0), |offset| offset.parse::<Period>()?.fixed())?;
        let grid = |size, slide| Grid::new(period(size)?, period(slide)?, shift, zone).map(Self::Frames);
        match text.split_once(':').map(|(kind, lengths)| (kind, lengths, lengths.split_once('/'))) {
            Some(("tumbling", size, None)) => grid(size, size),
            Some(("sliding", _, Some((size, slide)))) => grid(size, slide),
            Some(("session", _, None)) if offset.is_some() => bail!("sessions have no grid for --offset to shift"),
            Some(("session", gap, None)) => Ok(Self::Sessions { gap: Duration(period(gap)?.fixed()?) }),
            _ => bail!("`{text}` is not a window such as tumbling:1m, sliding:30s/10s or session:5m"),
        }
    }

    pub fn is_totals(&self) -> bool {
        matches!(self, Self::Frames(grid) if grid.is_totals())
    }
}

#[derive(Debug)]
pub struct Window {
    pub shape: Shape,
    pub key_count: usize,
    pub aggregates: Vec<AggregateSpec>,
    /// Each worker may keep only this many rows of a window: those highest in the first aggregate.
    pub top: Option<usize>,
}

impl Window {
    /// With `always_groups`, it ships as little as it can, whatever that costs.
    pub fn accumulator(self: &Arc<Self>, always_groups: bool) -> Box<dyn Accumulate> {
        match &self.shape {
            Shape::Frames(grid) => Box::new(accumulate::Frames::new(self.clone(), grid.clone(), always_groups)),
            Shape::Sessions { gap } => Box::new(session::Runs::new(self.clone(), *gap)),
        }
    }

    pub fn combiner(self: &Arc<Self>) -> Box<dyn Combine> {
        match &self.shape {
            Shape::Frames(grid) => Box::new(combine::Windows::new(self.clone(), grid.clone())),
            Shape::Sessions { .. } => Box::new(session::Sessions::new(self.clone())),
        }
    }

    /// A table for results: a window's start and end unless it has none, the keys, the aggregates.
    pub fn results(&self) -> Table {
        Table::new(if self.shape.is_totals() { 0 } else { 2 } + self.key_count + self.aggregates.len())
    }

    fn states(&self) -> Vec<States> {
        self.aggregates.iter().map(|aggregate| States::new(aggregate.function)).collect()
    }
}

/// What stage one reads of a batch.
pub struct Input<'a> {
    pub times: &'a [Time],
    pub keys: Vec<&'a Column>,
    /// One for each aggregate.
    pub events: Vec<Events<'a>>,
}

pub trait Accumulate {
    fn add(&mut self, input: &Input);
    /// Gives up all that stage two must have before it learns of this watermark.
    fn ship(&mut self, watermark: Time) -> Vec<Partials>;
    fn size(&self) -> usize;
}

pub trait Combine {
    fn add(&mut self, partials: Partials);
    /// Appends the windows that end by `watermark`, stopping once `results` has `budget` rows.
    /// Returns a time that no later result is below: `watermark` itself if it did not stop.
    fn emit(&mut self, watermark: Time, budget: usize, results: &mut Table) -> Time;
    /// Merges what it holds in several pieces.
    fn compact(&mut self) {}
    /// A copy of the state. Added to a new stage that was told of the same watermark, it gives the same results.
    fn save(&self) -> Vec<Partials>;
    fn size(&self) -> usize;
}

#[cfg(test)]
mod tests;
