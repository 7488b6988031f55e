//! Jobs that were submitted to the cluster. All that is true of one is in its store, and members only tell each other
//! where the stores are.
//!
//! Every node watches every store. When a job's status stands still, one of them takes its next lease, and supervises
//! a child process that is the job's coordinator.

mod catalog;
mod coordinator;
mod records;
mod status;
mod submission;
mod supervisor;
mod vetting;
mod watcher;

pub(super) use catalog::{Catalog, Listed};
pub use coordinator::{Charge, Report, Snapshot};
pub use status::{Health, Refusal, State, Status, Verdict};
pub use submission::{Source, Submission};

/// A changed job that waits this long for another system before its first checkpoint is taken back.
pub const STUCK_TRIAL: std::time::Duration = std::time::Duration::from_secs(5);
