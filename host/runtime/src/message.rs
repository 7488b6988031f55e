//! What workers send each other.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_checkpoint::stored::{Blob, Committable};
use millrace_connector::SplitProgress;
use millrace_data::{Counts, Table, Time};
use millrace_operator::{Data, Diagnostics};
use millrace_plan::Widened;
use serde::{Deserialize, Serialize};

use super::overview::{Results, WorkerMetrics};
use super::splits::{FoundSplits, NodeProgress};

#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub to: usize,
    pub message: Message,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Message {
    Data {
        edge: usize,
        data: Box<Data>,
        widened: Vec<Widened>,
    },
    /// It takes effect when its round is complete.
    Watermark {
        edge: usize,
        sender: usize,
        time: Time,
        /// The sender has given only a part of a step's changes so far.
        is_step_open: bool,
    },
    /// Every worker sends every other one in each round, which is how they learn that it has begun.
    Status {
        sender: usize,
        status: Status,
        clock: Time,
        /// The bytes that its node has sent to others since it last said.
        sent: u64,
        widened: Vec<Widened>,
    },
    /// Goes to the coordinator, before the status of its round.
    Report(Box<Report>),
    /// A new version of a lookup's table, for the first worker of a node.
    Table {
        vertex: usize,
        rows: Arc<Table>,
    },
    /// From the first node to the first worker of each other.
    Found(Box<FoundSplits>),
    /// The splits of a step that lends, which the sender's node has read to their ends.
    Ended(Vec<SplitProgress>),
    /// Carries the first worker's clock for early results through the levels, so that all act on it in the same round.
    Tick {
        clock: Time,
    },
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// From the first worker of each node of a cluster.
    pub node: NodeProgress,
    pub has_read_all: bool,
    pub has_finished: bool,
    pub stop_stage: StopStage,
    /// The vertices that have results which did not fit in a round, each with its watermark.
    pub backlogs: Vec<(usize, Time)>,
    /// How much has reached its windows that give early results.
    pub early_input: u64,
    /// Only that of the first worker counts.
    pub directive: Directive,
}

impl Status {
    /// If so, no more should be read.
    pub fn has_backlog(&self) -> bool {
        !self.backlogs.is_empty()
    }
}

/// How far a worker has come in a stop with no checkpoint.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum StopStage {
    #[default]
    Running,
    /// Its node has passed on all that it has read.
    Drained,
    CutShort,
}

/// What the coordinator has all workers do.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Directive {
    #[default]
    Run,
    /// Read no more, and pass on what has been read.
    Drain,
    /// Take all results from now on for partial.
    CutShort,
    /// End the input where it is.
    End,
    /// Read no more for now.
    Pause,
    /// Read no more, and save the state once this round is complete.
    Barrier(u64),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub diagnostics: Diagnostics,
    /// The counts of reading steps, each with its step's index.
    pub reads: Vec<(usize, Counts)>,
    /// The wanted fields that a record has now mentioned, by reading step.
    pub seen: BTreeSet<(usize, String)>,
    pub ack: Option<BarrierAck>,
    pub uploaded: Option<UploadedRuns>,
    pub metrics: Option<WorkerMetrics>,
    pub results: Results,
}

impl Report {
    /// The other parts come only with counts.
    pub fn is_empty(&self) -> bool {
        self.diagnostics.is_empty()
            && self.reads.is_empty()
            && self.ack.is_none()
            && self.uploaded.is_none()
            && self.metrics.is_none()
    }

    pub fn take(&mut self) -> Self {
        let diagnostics = self.diagnostics.take();
        let empty = Self { diagnostics: self.diagnostics.take(), ..Self::default() };
        Self { diagnostics, ..std::mem::replace(self, empty) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum BarrierAck {
    Saved(WorkerSnapshot),
    /// It has emitted less than the others may have, so there can be no checkpoint at this barrier.
    Backlogged,
}

/// The rest of a worker's part of a checkpoint, which follows its answer to the barrier.
#[derive(Clone, Serialize, Deserialize)]
pub struct UploadedRuns {
    pub barrier: u64,
    /// Each with its vertex.
    pub blobs: Vec<(usize, Blob)>,
}

/// One worker's part of a checkpoint. The state that it names is already in the store.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WorkerSnapshot {
    /// Each with its vertex.
    pub blobs: Vec<(usize, Blob)>,
    /// Whether [`UploadedRuns`] are to follow.
    pub has_runs: bool,
    /// Each with its output.
    pub prepared: Vec<(usize, Committable)>,
    pub worker: usize,
    /// From a node's first worker: those that the node reads, and on the first node, all.
    pub splits: Vec<SplitProgress>,
    /// For each reading step.
    pub watermarks: Vec<Time>,
    /// For each vertex that reads or has a signature, the highest time that it has given here.
    pub newest: Vec<Option<Time>>,
}
