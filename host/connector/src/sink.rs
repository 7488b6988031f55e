//! The contract of an output.
//!
//! Workers write and, at a barrier, prepare committables. The coordinator has the sink record those in the manifest, and commits
//! once that is durable. A run that resumes recovers: it finishes the commit that a crash may have cut short.

use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::stored::{Committable, Output};
use millrace_checkpoint::{BlobStore, Lease};
use millrace_data::{Problem, Table, Time};

use super::{Distribution, Format, Lanes, Share, Staging};

/// A sink that delivers at least once needs only writers, which deliver all that they hold when they prepare.
pub trait Sink: Send + Sync {
    fn writer(&self, context: WriterContext) -> Result<Box<dyn SinkWriter>>;

    fn distribution(&self) -> Distribution {
        Distribution::One
    }

    /// Asked once if its rows are dealt, after the first writer has been opened. `None` gives them all to that one.
    fn lanes(&self) -> Result<Option<Lanes>> {
        Ok(None)
    }

    /// Whether a column's type cannot change once the output has begun.
    fn fixes_types(&self) -> bool {
        false
    }

    /// Refuses if it could not take the job's rows.
    fn require_usable(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses if it cannot go on from what another version of the job left.
    fn require_resumable(&self, _state: &Output) -> Result<()> {
        Ok(())
    }

    /// Refuses if to begin it would delete anything that is not a job's results.
    fn require_replaceable(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses if it holds the results of another job.
    fn require_unused(&self) -> Result<()> {
        Ok(())
    }

    /// Drops any results that it holds. `staging_writers` is the number of writers that will stage their rows.
    /// A process that has lost its `lease` must not drop those of its successor.
    fn begin(&self, _staging_writers: usize, _lease: Option<&Lease>) -> Result<()> {
        Ok(())
    }

    /// Notes in `state` where the prepared rows will go.
    fn record(&self, _state: &mut Output, _prepared: Vec<Committable>) -> Result<()> {
        Ok(())
    }

    /// Comes before a commit. Answers whether another program has changed the destination. If so, `state` now says
    /// where the rows go instead, and must be made durable again.
    fn follow_destination(&self, _state: &mut Output) -> bool {
        false
    }

    /// Whether each member of a submitted job is to commit its share of these rows.
    fn shares_commit(&self, _state: &Output) -> bool {
        false
    }

    /// Delivers a share of the rows that a durable `state` records, and strikes them all from it.
    fn commit(&self, _state: &mut Output, _share: Share, _store: &Arc<dyn BlobStore>) -> Result<()> {
        Ok(())
    }

    /// Checks, without changing anything, that it can be recovered.
    fn verify(&self, _state: &Output, _recovery: Recovery) -> Result<()> {
        Ok(())
    }

    /// Commits again. Doing so any number of times delivers the rows once.
    fn recover(&self, _state: &mut Output, _recovery: Recovery, _store: &Arc<dyn BlobStore>) -> Result<()> {
        Ok(())
    }

    /// Delivers the rows that it still holds back, once the job has ceased to have this output.
    fn retire(&self, _state: &mut Output, _store: &Arc<dyn BlobStore>) -> Result<()> {
        Ok(())
    }
}

/// One worker's part of an output.
pub trait SinkWriter {
    fn write(&mut self, table: Table) -> Result<()>;

    /// Whether a table of any size must reach it in one piece, since it shows its rows together.
    fn takes_steps_whole(&self) -> bool {
        false
    }

    /// Runs once, after the last row.
    fn finish(&mut self) -> Result<()>;

    /// Makes sure that no row so far is lost if the checkpoint under way is committed.
    fn prepare(&mut self) -> Result<Vec<Committable>> {
        Ok(Vec::new())
    }

    /// Returns once each row so far has been taken or refused.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// The rows that the destination has refused since this was last called. It has taken the others.
    fn take_refused(&mut self) -> Vec<RefusedRows> {
        Vec::new()
    }

    /// No later row is earlier than the watermark. Fails if a write has failed in the background.
    fn advance(&mut self, _watermark: Time) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub struct WriterContext {
    /// The output's index among the job's.
    pub output: usize,
    pub format: Format,
    /// Its index among the output's writers, and their number.
    pub worker: usize,
    pub workers: usize,
    /// `None` without checkpoints.
    pub staging: Option<Staging>,
}

/// Some of a table's rows, each with the cause.
pub struct RefusedRows {
    pub table: Table,
    pub problems: Vec<Problem>,
}

/// What is known of the run that is recovered from.
#[derive(Clone, Copy)]
pub struct Recovery {
    /// Its last commit was seen through.
    pub is_published: bool,
    /// An output that is gone or empty is begun anew, and is no cause for a refusal.
    pub may_begin_anew: bool,
    /// It was of an earlier release, which may have written the same rows as other bytes.
    pub is_upgrade: bool,
}
