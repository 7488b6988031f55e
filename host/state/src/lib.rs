//! The cold tier of keyed state. An operator keeps its own tables in memory, and seals them into a [`Spine`] of
//! immutable sorted runs when memory is short or a checkpoint is due. It knows entries only as bytes.

mod entry;
mod reader;
mod run;
mod spine;
mod storage;
mod task;

pub use entry::{Entries, Entry, Position};
pub use reader::Reader;
pub use run::{Run, RunWriter};
pub use spine::{Access, Reducer, Spine, runs_to_merge};
pub use storage::{Limits, Storage, WriteError};

#[cfg(test)]
mod tests;
