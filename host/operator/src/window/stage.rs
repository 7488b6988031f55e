//! What stage two holds, in memory and on disk.

use anyhow::Result;
use millrace_arithmetic::window::{Budget, Combine, Partials, Piece};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Table, Time};

use super::migration::Migration;

/// How far a stage has come.
#[derive(Clone, Copy)]
pub struct Progress {
    /// Every window that ends by this has been emitted.
    pub emitted: Time,
    /// The windows that start by this time give all their rows, whatever the window's `top` says.
    pub unranked_until: Option<Time>,
}

impl Progress {
    /// Brings an empty table as far.
    pub fn apply<C: Combine + ?Sized>(self, table: &mut C) {
        table.emit(self.emitted, Budget::UNLIMITED, &mut Table::default());
        if let Some(until) = self.unranked_until {
            table.rank_only_after(until);
        }
    }
}

pub trait Stage {
    fn memory(&self) -> &dyn Combine;

    fn memory_mut(&mut self) -> &mut dyn Combine;

    fn add(&mut self, partials: Partials) -> Result<()>;

    /// As [`Combine::emit`] does.
    fn emit(&mut self, watermark: Time, budget: Budget, results: &mut Table) -> Result<Time>;

    /// Answers false, having done nothing, if it is in the middle of giving results.
    fn spill(&mut self) -> Result<bool>;

    fn tend(&mut self) -> Result<u64>;

    fn has_runs(&self) -> bool;

    /// Gives `take` the results that are on disk alone. Answers false if they are too many to be held.
    fn read_evicted(&mut self, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<bool>;

    /// Seals what has changed, and saves all the runs.
    fn save_runs(&mut self, state: &mut StateWriter) -> Result<()>;

    fn restore_runs(&mut self, state: &StateReader, migration: Option<&Migration>) -> Result<()>;
}
