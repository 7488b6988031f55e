//! Windows, in two stages. Stage one folds events into partial results on the worker that read
//! them. Stage two, on the key's worker, combines those into windows.

mod accumulate;
mod combine;
mod grid;
mod partials;
mod pending;
mod record;
mod session;
mod shape;
mod snapshot;
mod sparse;

use std::sync::Arc;

use anyhow::Result;
pub use combine::Windows;
pub use grid::{Grid, Spacing};
use millrace_data::{Column, Table, Time};
pub use partials::{Groups, Partials};
pub use record::RecordCodec;
pub use session::Sessions;
pub use shape::{Shape, ShapeSpec};
pub use snapshot::{Piece, Snapshot};

use crate::aggregate::{AggregateSpec, Events, States};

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
            Shape::Sessions { gap } => Box::new(session::Sessions::new(self.clone(), *gap)),
        }
    }

    /// A table for results: a window's start and end unless it has none, the keys, the aggregates.
    pub fn results(&self) -> Table {
        Table::new(if self.shape.is_totals() { 0 } else { 2 } + self.key_count + self.aggregates.len())
    }

    fn states(&self) -> Vec<States> {
        self.aggregates.iter().map(States::new).collect()
    }

    /// Fails if a plugin's aggregate has. No state or result may be passed on before this has been asked.
    pub fn check(&self) -> Result<()> {
        self.aggregates.iter().flat_map(|aggregate| &aggregate.opaque).try_for_each(|opaque| opaque.check())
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

/// How large a table of results may grow. The window that takes it further is the last, and a very large one is cut.
#[derive(Clone, Copy)]
pub struct Budget {
    pub rows: usize,
    pub bytes: usize,
}

impl Budget {
    pub const UNLIMITED: Self = Self { rows: usize::MAX, bytes: usize::MAX };

    pub fn is_spent(self, results: &Table) -> bool {
        results.len() >= self.rows || results.size() >= self.bytes
    }

    /// Whether even a window that has begun must stop.
    fn is_far_overspent(self, results: &Table) -> bool {
        results.len() / 16 >= self.rows || results.size() / 16 >= self.bytes
    }
}

pub trait Combine {
    fn add(&mut self, partials: Partials);

    /// Appends the windows that end by `watermark`, until the budget is spent.
    /// Returns a time that no later result is below: `watermark` itself if it did not stop.
    fn emit(&mut self, watermark: Time, budget: Budget, results: &mut Table) -> Time;

    /// Has the windows that start by this time give all their rows, whatever the window's `top` says.
    fn rank_only_after(&mut self, _start: Time) {}

    /// Merges what it holds in several pieces.
    fn compact(&mut self) {}

    /// A time such that the windows that start by it are those that start by the newest event held.
    fn newest(&self) -> Option<Time>;

    fn save(&self, snapshot: &mut Snapshot) -> Result<()>;

    /// Takes a piece of a snapshot. The stage must first have been told of the watermark that the saved one had.
    fn restore(&mut self, partials: Partials);

    fn size(&self) -> usize;
}

#[cfg(test)]
mod tests;
