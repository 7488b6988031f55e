//! The threads that may block: a small pool, one for each blocking split, and one for each source that gains splits.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use millrace_connector::{EnumeratorContext, Polling, SplitEnumerator};
use millrace_plan::Affinity;

use super::Lease;
use crate::RunningJob;

const MOST_POOL_THREADS: usize = 8;
/// An enumerator rests this many times as long as it has worked, within limits.
const REST_PER_WORK: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(5);

pub fn start(job: &Arc<RunningJob>) -> Result<()> {
    let (mut blocking, mut needs_pool) = (Vec::new(), false);
    for progress in &job.start.splits {
        match (job.splits.add(progress.clone())?, progress.split.kind.polling()) {
            (true, Polling::Blocking) => blocking.push(progress.split.id),
            (true, Polling::Pooled) => needs_pool = true,
            _ => {}
        }
    }
    if job.topology.member == 0 {
        needs_pool |= start_enumerators(job)?;
    } else if (0..job.plan.reads.len()).any(|read| job.splits.lends(read)) {
        needs_pool = true;
        job.spawn("split borrower", |job| job.found_splits.1.iter().try_for_each(|found| job.splits.borrow(found)))?;
    }
    for id in blocking {
        job.spawn("split reader", move |job| read(job, || job.splits.lease_blocking(id)))?;
    }
    if !needs_pool || job.splits.workers_read {
        return Ok(());
    }
    let keeps_order = job.plan.reads.iter().any(|read| read.affinity == Affinity::FirstWorker);
    let threads = if keeps_order { 1 } else { job.topology.workers.min(MOST_POOL_THREADS) };
    (0..threads).try_for_each(|_| job.spawn("pool reader", |job| read(job, || job.splits.lease_pooled())))
}

fn read(job: &RunningJob, lease: impl Fn() -> Option<Lease>) -> Result<()> {
    let mut extractors = Vec::from_iter(job.plan.reads.iter().map(|read| read.extract.new_extractor()));
    while let Some(lease) = lease() {
        let extractor = &mut extractors[lease.read];
        job.splits.poll(lease, extractor)?;
    }
    Ok(())
}

/// The splits that came while the job was down are added before any is read, or their events might be late.
/// Answers whether there is any enumerator.
fn start_enumerators(job: &Arc<RunningJob>) -> Result<bool> {
    let mut has_any = false;
    for (index, read) in job.plan.reads.iter().enumerate() {
        for (source, input) in read.inputs.iter().enumerate() {
            let splits = job.splits.clone();
            let context = EnumeratorContext {
                is_text: read.extract.is_text,
                has_run_before: job.start.reads[index].enumerated.contains(&input.source.name()),
                accepts_loss: job.start.accepts_loss,
                new_id: Box::new(move || splits.new_id()),
            };
            let Some(mut enumerator) = input.source.enumerator(context)? else { continue };
            has_any = true;
            let mut rest = discover(job, (index, source), &mut *enumerator, false)?;
            job.spawn("split enumerator", move |job| {
                while job.splits.sleep(rest) {
                    rest = discover(job, (index, source), &mut *enumerator, true)?;
                }
                Ok(())
            })?;
        }
    }
    Ok(has_any)
}

/// Returns how long to rest afterwards.
fn discover(
    job: &RunningJob,
    (read, source): (usize, usize),
    enumerator: &mut dyn SplitEnumerator,
    are_new: bool,
) -> Result<Duration> {
    let started = job.clock.now();
    let discovery = enumerator.discover(&job.splits.progress_of_source(read, source))?;
    job.splits.apply((read, source), discovery, are_new)?;
    Ok(enumerator.pause().max(REST_PER_WORK * job.clock.since(started)).min(LONGEST_REST))
}
