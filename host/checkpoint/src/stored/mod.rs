//! Format 3, in types that exist only to be stored. `docs/checkpoints.md` describes it.
//!
//! Times are milliseconds since 1970. A field that is added to the manifest needs a default.

mod committable;
mod manifest;
pub mod signature;
mod split;
pub mod spool;
pub mod state;
pub mod topic;

pub use committable::{CommitData, Committable};
pub use manifest::{
    Blob, BlobRef, Column, Job, LackingField, Manifest, Operator, Output, OutputFile, Read, RunPart, Setting,
    SignedOperator, Step, Table, Tail, Wanted, size_of_state,
};
pub use split::{Between, Constant, FileOffset, Replication, Split, SplitKind, Wrapper};
