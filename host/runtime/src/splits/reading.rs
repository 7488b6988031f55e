//! Who reads a job's inputs, and in which order.

use millrace_connector::file::Location;
use millrace_connector::{SplitKind, SplitProgress};
use millrace_plan::{Affinity, Operation, Plan, Read};

fn is_free_and_at_rest(read: &Read) -> bool {
    read.affinity == Affinity::None && !read.is_live
}

/// Whether so many workers read the splits themselves, with no pool. To read a typed file on this machine is mostly to
/// decode it, and the results should not leave the core that made them.
pub fn is_by_workers(plan: &Plan, splits: &[SplitProgress], workers: usize) -> bool {
    let is_local_and_typed = |progress: &SplitProgress| matches!(&progress.split.kind, SplitKind::Typed(part) if matches!(part.location, Location::File(_)));
    let is_for_all = |read: &Read| is_free_and_at_rest(read) && plan.vertices[read.vertex].parallelism >= workers;
    splits.iter().all(is_local_and_typed) && plan.reads.iter().all(is_for_all)
}

/// Where no output depends on it, the smallest input goes first: a join need not hold what comes after one side has ended.
pub fn order(plan: &Plan, splits: &[SplitProgress]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..plan.reads.len());
    let has_join = plan.vertices.iter().any(|vertex| matches!(vertex.operation, Operation::Join(_)));
    if has_join && plan.reads.iter().all(is_free_and_at_rest) {
        let mut bytes = vec![0; plan.reads.len()];
        splits
            .iter()
            .for_each(|SplitProgress { split, .. }| bytes[split.read] += split.kind.stored_bytes().unwrap_or(0));
        order.sort_by_key(|&read| bytes[read]);
    }
    order
}
