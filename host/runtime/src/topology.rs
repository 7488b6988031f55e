//! The workers of a job, and which of them run a vertex.

use std::ops::Range;
use std::time::Duration;

use millrace_connector::Share;
use millrace_plan::{Placement, Vertex};
use serde::{Deserialize, Serialize};

/// Workers are numbered through all members. The submitter is member 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Topology {
    /// This process.
    pub member: usize,
    pub members: usize,
    /// On each member.
    pub workers: usize,
}

impl Topology {
    pub fn all_workers(self) -> usize {
        self.members * self.workers
    }

    /// How much input goes into a round. In each, a worker hears from every other, so more workers have longer ones.
    pub fn round(self) -> Duration {
        const WORKERS_PER_MILLISECOND: usize = 2;
        Duration::from_millis((self.workers / WORKERS_PER_MILLISECOND).clamp(1, 50) as u64)
    }

    pub fn member_of(self, worker: usize) -> usize {
        worker / self.workers
    }

    /// A worker's index on its own member.
    pub fn local_index(self, worker: usize) -> usize {
        worker % self.workers
    }

    pub fn workers_of(self, member: usize) -> Range<usize> {
        member * self.workers..(member + 1) * self.workers
    }

    /// This member's, of a commit that all make.
    pub fn share(self) -> Share {
        Share { member: self.member, members: self.members, workers: self.workers }
    }

    pub fn runners(self, vertex: &Vertex) -> Vec<usize> {
        let workers = match vertex.placement {
            Placement::FirstWorker => 0..1,
            Placement::FirstMember => self.workers_of(0),
            Placement::EveryMember => 0..self.all_workers(),
        };
        workers.filter(|&worker| self.local_index(worker) < vertex.parallelism).collect()
    }
}
