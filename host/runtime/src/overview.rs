//! What the submitter can show of a running job.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use millrace_data::{Counts, Time};
use millrace_operator::Sample;
use millrace_plan::resume::ReadProgress;
use millrace_plugin::meter::PluginUse;
use serde::{Deserialize, Serialize};

pub(super) const MOST_POINTS: usize = 1200;
/// How many of a step's splits a node tells of.
pub const MOST_SPLITS: usize = 100;
/// How many rows of an answer that changes a worker tells of.
pub const MOST_STANDING: usize = 50;

#[derive(Clone, Default)]
pub struct Overview {
    pub counts: Counts,
    /// For each reading step.
    pub reads: Vec<ReadProgress>,
    /// The job's, once it has one.
    pub watermark: Option<Time>,
    pub checkpoints: Checkpoints,
    /// The bytes that members have sent each other.
    pub exchanged: u64,
    /// The latest from each worker. Those of member `m` are numbered from `m * topology.workers`.
    pub workers: BTreeMap<usize, WorkerMetrics>,
    pub excerpts: Excerpts,
}

/// Some of the job's own data. They are kept only for a status page.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Excerpts {
    /// Recent late and bad records, oldest first.
    pub samples: Vec<Sample>,
    pub results: Results,
}

/// Those of the first output that has windows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Results {
    /// Whether a window has closed, with a number in its rows or not.
    pub has_windows: bool,
    /// The highest keys of recent windows, roughly oldest first.
    pub points: VecDeque<Point>,
}

impl Excerpts {
    pub fn add(&mut self, samples: Vec<Sample>, Results { has_windows, points }: Results) {
        samples.into_iter().for_each(|sample| sample.add_to(&mut self.samples));
        self.results.has_windows |= has_windows;
        let all = &mut self.results.points;
        all.extend(points);
        all.drain(..all.len().saturating_sub(MOST_POINTS));
    }
}

#[derive(Clone, Copy, Default)]
pub struct Checkpoints {
    /// Those that this run has written.
    pub count: u64,
    /// The number and time of the last one that is safe on disk.
    pub last: Option<(u64, Time)>,
    /// The bytes of that one's state, and of the part that it had to write.
    pub last_size: u64,
    pub last_written: u64,
    /// How long the input was stopped for the last, and the longest that it has been.
    pub last_pause: Duration,
    pub longest_pause: Duration,
}

/// One worker, twice a second. Its counts and durations run from the start of this process.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerMetrics {
    pub worker: usize,
    pub uptime: Duration,
    /// How long back pressure has kept it from reading.
    pub held: Duration,
    /// For each vertex of the plan.
    pub vertices: Vec<VertexMetrics>,
    /// From a node's first worker: the slowest of each step's splits there that are not done.
    pub splits: Vec<SplitMetrics>,
    /// From a node's first worker: how many of its splits are not done.
    pub open_splits: usize,
    /// From a node's first worker.
    pub plugins: Vec<PluginUse>,
    /// Only for a status page: some present rows of the first answer that changes.
    pub standing: Vec<Vec<Option<String>>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct VertexMetrics {
    /// Records, rows or partial results.
    pub taken: u64,
    pub given: u64,
    pub busy: Duration,
    /// The bytes of its state in memory, and on disk.
    pub state: usize,
    pub state_on_disk: u64,
    /// If it joins, the rows that have gone without a match.
    pub unmatched: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SplitMetrics {
    pub name: String,
    pub read: usize,
    pub is_live: bool,
    pub has_lag: bool,
    pub learned_lag: Option<Duration>,
    pub watermark: Option<Time>,
    pub is_idle: bool,
    /// Since when it has had nothing to read.
    pub quiet_since: Option<Time>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    /// The window's end.
    pub time: Time,
    /// A long one is shortened, so its hash tells it from others.
    pub key: String,
    pub key_hash: u64,
    /// The first of the output's columns that has a number, and that number.
    pub column: usize,
    pub value: f64,
}
