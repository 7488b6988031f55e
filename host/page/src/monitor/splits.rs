//! The splits that are not done, through all the nodes, and which of them hold a watermark back.

use std::collections::BTreeSet;

use millrace_arithmetic::watermark::Rules;
use millrace_data::time::Duration;
use millrace_runtime::overview::SplitMetrics;

use super::{LATELY, View, age};

/// Splits that are in step still differ by up to this much, since nodes report at different moments.
const IN_STEP: Duration = Duration(3000);

#[derive(Clone, Copy)]
pub struct OpenSplit<'a> {
    pub metrics: &'a SplitMetrics,
    pub node: &'a str,
    pub rules: &'a Rules,
}

impl OpenSplit<'_> {
    /// For how many seconds it has had nothing to read.
    pub fn quiet(&self) -> Option<f64> {
        self.metrics.quiet_since.map(|time| age(time).max(0.0))
    }

    pub fn is_silent(&self) -> bool {
        self.metrics.is_idle || self.quiet().is_some_and(|seconds| seconds > LATELY.as_secs_f64())
    }

    /// Whether it has had no event for a while, and the clock does not move its watermark either.
    pub fn is_stuck(&self) -> bool {
        let Rules { max_lull, wall_clock_lag, .. } = self.rules;
        let has_lulled = max_lull.zip(self.quiet()).is_some_and(|(lull, quiet)| quiet >= lull.to_std().as_secs_f64());
        let has_clock = wall_clock_lag.is_some() || has_lulled && self.metrics.watermark.is_some();
        self.is_silent() && !(self.metrics.is_live && has_clock)
    }
}

impl<'a> View<'a> {
    /// Slowest first, and idle ones last.
    pub fn splits(&self) -> Vec<OpenSplit<'a>> {
        let mut all = Vec::new();
        for worker in self.overview.workers.values() {
            let node = self.monitor.node_of(worker.worker);
            let open = |metrics: &'a SplitMetrics| {
                Some(OpenSplit { metrics, node, rules: &self.plan.reads.get(metrics.read)?.rules })
            };
            all.extend(worker.splits.iter().filter_map(open));
        }
        all.sort_by_key(|split| (split.metrics.is_idle, split.metrics.watermark));
        all
    }

    pub fn splits_of(&self, reads: &BTreeSet<usize>) -> Vec<OpenSplit<'a>> {
        self.splits().into_iter().filter(|split| reads.contains(&split.metrics.read)).collect()
    }

    pub fn name_of(&self, OpenSplit { metrics, node, .. }: &OpenSplit) -> String {
        if self.monitor.job.topology.members > 1 { format!("{} on {node}", metrics.name) } else { metrics.name.clone() }
    }

    /// The splits without which the watermark of these steps would be well further on: the slowest, and any that are
    /// stuck.
    pub fn holders(&self, reads: &BTreeSet<usize>) -> Vec<&'a SplitMetrics> {
        let mut splits = self.splits_of(reads);
        splits.retain(|split| !split.metrics.is_idle);
        let Some(furthest) = splits.iter().filter_map(|split| split.metrics.watermark).max() else { return Vec::new() };
        let is_behind = |(place, split): &(usize, OpenSplit)| match split.metrics.watermark {
            Some(own) => *place == 0 && own.plus(IN_STEP.0) < furthest || own < furthest && split.is_stuck(),
            None => true,
        };
        splits.into_iter().enumerate().filter(is_behind).map(|(_, split)| split.metrics).collect()
    }
}
