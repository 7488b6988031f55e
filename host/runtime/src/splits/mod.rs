//! Split scheduling: which split is read next, by which thread, and in what order its events take the late test.

mod reading;
mod scheduler;
mod table;
mod threads;

pub use scheduler::{Lease, SplitScheduler, Work};
pub use table::{ChunkTask, Extracted};
pub use threads::start;
