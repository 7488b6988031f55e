//! What the threads of a job share on one node, and what its owner holds.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Sender};
use millrace_checkpoint::BlobStore;
use millrace_connector::{Staging, WriterContext};
use millrace_data::{Counts, Table};
use millrace_plan::Plan;
use millrace_plan::resume::StartPoint;
use parking_lot::Mutex;

use super::memory::MemoryPool;
use super::message::Report;
use super::overview::{Excerpts, Overview};
use super::splits::{FoundSplits, SplitScheduler};
use super::{Clock, Publishers, Topology, Traffic};

const LAST_REPORTS: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Finished,
    /// It was told to stop, and showed its open windows on standard output alone.
    Stopped,
    /// It was told to stop, and left its open windows in a checkpoint.
    Saved,
}

/// Only the first counts. Success comes only to the submitter.
pub type Outcome = Result<(Ending, Counts)>;

pub struct RunningJob {
    pub plan: Arc<Plan>,
    pub topology: Topology,
    pub traffic: Arc<Traffic>,
    pub(super) start: StartPoint,
    pub(super) store: Option<Arc<dyn BlobStore>>,
    pub(super) publishers: Option<Arc<dyn Publishers>>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) splits: Arc<SplitScheduler>,
    /// What the first node has found, on its way to the thread that opens this node's share.
    pub(super) found_splits: (Sender<FoundSplits>, Receiver<FoundSplits>),
    pub(super) memory: MemoryPool,
    /// By vertex: the tables that have been read again, and are still to be sent to the other nodes.
    pub(super) new_tables: Mutex<BTreeMap<usize, Arc<Table>>>,
    overview: Mutex<Overview>,
    /// For each worker that has stopped, what it had counted and not yet told the coordinator.
    untold: Mutex<Vec<Counts>>,
    is_interrupted: AtomicBool,
    is_halted: AtomicBool,
    outcome: Sender<Outcome>,
}

impl RunningJob {
    pub(super) fn new(
        plan: Plan,
        topology: Topology,
        start: StartPoint,
        store: Option<Arc<dyn BlobStore>>,
        publishers: Option<Arc<dyn Publishers>>,
        clock: Arc<dyn Clock>,
        outcome: Sender<Outcome>,
    ) -> Self {
        let plan = Arc::new(plan);
        let traffic = Arc::<Traffic>::default();
        let splits = Arc::new(SplitScheduler::new(plan.clone(), topology, clock.clone(), &start, traffic.clone()));
        let overview = Mutex::new(Overview { counts: start.counts, reads: start.reads.clone(), ..Overview::default() });
        let (new_tables, untold, is_interrupted, is_halted) = Default::default();
        Self {
            memory: MemoryPool::new(&plan.options, topology),
            plan,
            topology,
            traffic,
            start,
            store,
            publishers,
            clock,
            splits,
            found_splits: crossbeam_channel::unbounded(),
            new_tables,
            overview,
            untold,
            is_interrupted,
            is_halted,
            outcome,
        }
    }

    /// Asks it to stop in good order: with a checkpoint, or else with its open windows printed.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::Relaxed);
    }

    /// Has its threads end where they are. One that waits for a pipe or a plugin ends when that returns.
    pub fn halt(&self) {
        self.is_halted.store(true, Ordering::Relaxed);
        self.splits.halt();
    }

    /// Kept on the submitter, a few times a second and at the end.
    pub fn overview(&self) -> Overview {
        let mut overview = self.overview.lock().clone();
        self.untold.lock().iter().for_each(|&counts| overview.counts += counts);
        overview
    }

    /// After a failure, gives this node's workers a moment to add their last figures to the overview.
    pub fn await_last_reports(&self) {
        self.halt();
        for _ in 0..LAST_REPORTS.as_millis() {
            if self.untold.lock().len() >= self.topology.workers {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub(super) fn take_last_report(&self, Report { diagnostics, reads, metrics, results, .. }: Report) {
        let mut counts = diagnostics.counts;
        reads.into_iter().for_each(|(_, more)| counts += more);
        self.update_overview(|overview| {
            overview.workers.extend(metrics.map(|metrics| (metrics.worker, metrics)));
            overview.excerpts.add(diagnostics.samples, results);
        });
        self.untold.lock().push(counts);
    }

    /// How it differs from the job that saved the checkpoint which it began at.
    pub fn differences(&self) -> &[String] {
        &self.start.differences
    }

    /// Whether it has replaced another, and has yet to save a checkpoint.
    pub fn is_on_trial(&self) -> bool {
        let last = self.overview.lock().checkpoints.last;
        self.start.is_on_trial && last.is_none_or(|(number, _)| number < self.first_checkpoint())
    }

    /// The number that this run's first checkpoint has, or will have.
    pub fn first_checkpoint(&self) -> u64 {
        self.start.run()
    }

    /// Puts an earlier run's excerpts before its own.
    pub fn recall(&self, earlier: Excerpts) {
        let excerpts = &mut self.overview.lock().excerpts;
        let Excerpts { samples, results } = std::mem::replace(excerpts, earlier);
        excerpts.add(samples, results);
    }

    /// The stored bytes of the input files that have been read here.
    pub fn bytes_read(&self) -> u64 {
        self.splits.bytes_read()
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    pub(super) fn is_halted(&self) -> bool {
        self.is_halted.load(Ordering::Relaxed)
    }

    pub(super) fn update_overview(&self, update: impl FnOnce(&mut Overview)) {
        update(&mut self.overview.lock());
    }

    pub(super) fn end(&self, outcome: Outcome) {
        _ = self.outcome.send(outcome);
        self.halt();
    }

    /// For one of an output's writers.
    pub(super) fn writer_context(&self, output: usize, worker: usize, workers: usize) -> WriterContext {
        let staging =
            |store| Staging { store, run: self.start.run(), output, state: self.start.outputs[output].clone() };
        WriterContext {
            output,
            format: self.plan.outputs[output].format.clone(),
            worker,
            workers,
            staging: self.store.clone().map(staging),
        }
    }

    /// Runs something whose failure is the job's.
    pub(super) fn guard(&self, run: impl FnOnce() -> Result<()>) {
        let outcome = catch_unwind(AssertUnwindSafe(run));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("the job stopped on a fault in Millrace itself"))) {
            self.end(Err(error));
        }
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
        name: &str,
        run: impl FnOnce(&Arc<Self>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let job = self.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || job.guard(|| run(&job)))?;
        Ok(())
    }
}
