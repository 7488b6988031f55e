//! What the scheduler tells of its splits: to checkpoints, to enumerators and to the user.

use millrace_connector::SplitProgress;
use millrace_data::{SplitId, Time};

use super::SplitScheduler;
use crate::overview::{MOST_SPLITS, SplitMetrics};

impl SplitScheduler {
    /// The splits that this node reads, as far as they have been admitted. The first node also gives the others' splits,
    /// as it last knew them.
    pub fn own_progress(&self) -> Vec<SplitProgress> {
        let table = &self.lock().table;
        let own = table.all().filter(|state| self.topology.member == 0 || !state.assignment.workers.is_empty());
        own.map(|state| table.progress(state)).collect()
    }

    pub fn progress_of_source(&self, read: usize, source: usize) -> Vec<SplitProgress> {
        let table = &self.lock().table;
        let own = table.all().filter(|state| (state.split.read, state.split.source) == (read, source));
        own.map(|state| table.progress(state)).collect()
    }

    pub fn next_split(&self) -> u32 {
        self.lock().next_split
    }

    pub fn name(&self, id: SplitId) -> String {
        self.lock().table.get(id).map_or_else(|| format!("split {}", id.0), |state| state.split.kind.name())
    }

    /// That of a split's file.
    pub fn path(&self, id: SplitId) -> Option<String> {
        Some(self.lock().table.get(id)?.split.kind.location()?.name())
    }

    pub fn bytes_read(&self) -> u64 {
        self.lock().table.all().map(|state| state.bytes_read).sum()
    }

    /// The longest among this node's splits, stated or learned.
    pub fn longest_lag(&self) -> millrace_data::time::Duration {
        self.lock().table.watermarks.longest_lag(0..self.plan.reads.len())
    }

    pub fn has_live_split(&self) -> bool {
        self.lock().table.all().any(|state| state.rules.live)
    }

    /// That of the job's slowest active split.
    pub fn lowest_watermark(&self) -> Option<Time> {
        self.lock().table.watermarks.lowest()
    }

    /// The slowest of the splits that are not done, and how many those are.
    pub fn metrics(&self) -> (Vec<SplitMetrics>, usize) {
        let table = &self.lock().table;
        let watermarks = &table.watermarks;
        let open = |read| watermarks.active(read).chain(watermarks.idle(read));
        let describe = |id: SplitId| {
            let state = table.get(id)?;
            Some(SplitMetrics {
                name: state.split.kind.name(),
                read: state.split.read,
                is_live: state.rules.live,
                has_lag: state.rules.lag.is_some(),
                learned_lag: state.rules.learns_lag.then(|| watermarks.marks(id).learned_lag.to_std()),
                watermark: Some(watermarks.of(id)).filter(|time| time.is_in_range()),
                is_idle: watermarks.is_idle(id),
                quiet_since: watermarks.quiet_since(id),
            })
        };
        let reads = || 0..self.plan.reads.len();
        let slowest = reads().flat_map(|read| open(read).take(MOST_SPLITS));
        (slowest.filter_map(describe).collect(), reads().flat_map(open).count())
    }
}
