//! Split scheduling: which split is read next, by which thread, and in what order its events take the late test.

mod assignment;
mod loans;
mod progress;
mod reading;
mod scheduler;
mod table;
mod threads;

pub use loans::{FoundSplits, NodeProgress};
pub use scheduler::{Lease, SplitScheduler, Work};
pub use table::{ChunkTask, Extracted};
pub use threads::start;
