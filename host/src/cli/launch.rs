//! One run of a job, from its plan to its end.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, Sender};
use millrace_checkpoint::{BlobStore, CheckpointFolder, FolderStore, local_folder};
use millrace_cluster::{Attempt, Nodes, Policy, Secret};
use millrace_console::{self as console, count};
use millrace_data::Counts;
use millrace_page::monitor::{Finding, Monitor, Past};
use millrace_page::ui;
use millrace_plan::resume::{Permissions, StartPoint, forget_ordered_texts};
use millrace_plan::{Inputs, LogicalPlan, MustStream, Notation, Options, Plan, SavedInputs};
use millrace_plugin::PluginRegistry;
use millrace_runtime::overview::Overview;
use millrace_runtime::{self as runtime, Ending, Launch, Outcome, SystemClock, Topology};

use super::files::{begin_outputs, require_replayable, require_separate_files, require_unused_outputs};
use super::handover::Version;
use super::progress::Progress;
use super::resume::Checkpoints;
use super::{Mistake, signals, summary};

const MOST_WORKERS: usize = 256;

/// The other members of a run.
pub struct Members {
    pub nodes: Vec<String>,
    pub secret: Option<Secret>,
    pub attempt: Attempt,
}

pub fn workers(options: &Options, cores: usize) -> Result<usize> {
    let workers = options.workers.map_or(cores.min(MOST_WORKERS), |workers| workers.get().into());
    ensure!(workers <= MOST_WORKERS, "--workers {workers} is over the limit of {MOST_WORKERS}");
    Ok(workers)
}

/// Has the job join each table that turns out too large to look rows up in.
pub fn physical_plan(
    job: &mut LogicalPlan,
    registry: &mut PluginRegistry,
    workers: usize,
    saved: &SavedInputs,
) -> Result<Plan, Mistake> {
    loop {
        match Plan::new(job, registry, Inputs::Inspect { workers, may_wait: true, saved })
            .map_err(anyhow::Error::downcast)
        {
            Ok(plan) => return Ok(plan),
            Err(Ok(MustStream(step))) => job.stream_table(&step),
            Err(Err(error)) => return Err(Mistake(error)),
        }
    }
}

pub struct Run {
    pub job: LogicalPlan,
    pub registry: PluginRegistry,
    pub checkpoints: Option<Checkpoints>,
    pub page: Option<Arc<ui::Page>>,
    pub past: Past,
    pub started: Instant,
    /// That of its node, if it was submitted.
    pub policy: Option<Policy>,
    /// Until its first checkpoint, it can go back to the job that it has replaced.
    pub is_on_trial: bool,
}

/// A run whose threads have started.
pub struct Begun {
    pub monitor: Arc<Monitor>,
    page: Option<Arc<ui::Page>>,
    progress: Progress,
    outcomes: Receiver<Outcome>,
    started: Instant,
}

impl Begun {
    /// Waits for its end. If it has stopped and saved, `successor` may say what it is to go on as.
    pub fn wait(&self, successor: impl FnOnce() -> Option<Version>) -> Result<Option<Version>> {
        let (ending, counts) = self.outcome()?;
        if let Some(version) = successor().filter(|_| ending == Ending::Saved) {
            return Ok(Some(version));
        }
        self.report(ending, counts).map(|()| None)
    }

    pub fn outcome(&self) -> Outcome {
        let outcome = self.progress.show_until_end(&self.monitor, &self.outcomes);
        self.monitor.stop_warning();
        outcome
    }

    pub fn report(&self, ending: Ending, counts: Counts) -> Result<()> {
        let (job, remedy) = (&self.monitor.job, self.monitor.remedy_for_lateness());
        summary::report(
            &job.plan,
            ending,
            &Overview { counts, ..job.overview() },
            &job.traffic,
            remedy,
            self.started.elapsed(),
        )?;
        if let Some(page) = &self.page {
            page.end(Finding::ended(ending));
        }
        Ok(())
    }
}

impl Run {
    /// `None` if the job has already finished.
    pub fn begin(mut self, cluster: &Members, permissions: &Permissions) -> Result<Option<Begun>> {
        let (outcome, outcomes) = crossbeam_channel::unbounded();
        let nodes = self.connect(cluster, (outcome.clone(), outcomes.clone()))?;
        let fewest_cores =
            nodes.as_ref().map_or(Ok(usize::MAX), |nodes| nodes.fewest_cores())?.min(console::machine::cores());
        let workers = workers(&self.job.options, fewest_cores).map_err(Mistake)?;
        let topology = Topology { member: 0, members: 1 + cluster.nodes.len(), workers };
        let plan = self.plan(topology)?;
        let (mut start, report) = match &mut self.checkpoints {
            Some(checkpoints) => {
                checkpoints.start_point(&self.job, &plan, &mut self.registry, permissions, topology)?
            }
            None => (StartPoint::fresh(&plan), Vec::new()),
        };
        start.is_on_trial = self.is_on_trial;
        self.policy.iter().try_for_each(|policy| policy.admit_splits(&start)).map_err(Mistake)?;
        let has_finished = self.checkpoints.as_ref().is_some_and(Checkpoints::has_finished);
        if !has_finished {
            plan.outputs.iter().try_for_each(|output| output.sink.require_usable()).map_err(Mistake)?;
            require_unused_outputs(&plan, &start).map_err(Mistake)?;
        }

        // Nothing is refused from here on but by a node, and only from here on is anything written.
        let folder = self
            .checkpoints
            .map(|checkpoints| checkpoints.recover(&plan, &mut start, &mut self.registry, permissions))
            .transpose()?;
        if has_finished {
            console::line("the checkpoint shows that this job has finished; there is nothing to add");
            let overview = Overview { counts: start.counts, ..Overview::default() };
            return summary::report(
                &plan,
                Ending::Finished,
                &overview,
                &Default::default(),
                None,
                self.started.elapsed(),
            )
            .map(|()| None);
        }
        if let Some((number, _)) = start.checkpoint {
            console::line(&format!(
                "resuming from checkpoint {number}, after {}",
                count(start.counts.records, "record")
            ));
            report.iter().for_each(|line| console::line(line));
        }
        if let Some(nodes) = &nodes {
            let objects = folder.as_ref().map(CheckpointFolder::objects).unwrap_or_default();
            nodes.assign(&self.job, &self.registry, &plan.catalog, &start, &objects, topology)?;
        }
        drop(self.registry);
        begin_outputs(&plan, &start, topology)?;
        let peers = nodes.as_deref().map_or(Ok(Vec::new()), Nodes::start)?;

        let (progress, signals) = (Progress::of(&plan, &start), signals::catch()?);
        let is_submitted = plan.options.lease.is_some();
        let job = runtime::start(Launch {
            plan,
            topology,
            start,
            store: folder.as_ref().map(CheckpointFolder::store),
            folder,
            publishers: if is_submitted { nodes.clone().map(|nodes| nodes as _) } else { None },
            peers,
            clock: Arc::new(SystemClock),
            outcome,
        })?;
        signals.send_to(job.clone());
        let monitor = Monitor::start(job, self.job, nodes, self.past)?;
        if let Some(page) = &self.page {
            page.show_job(monitor.clone());
        }
        Ok(Some(Begun { monitor, page: self.page, progress, outcomes, started: self.started }))
    }

    fn connect(&self, cluster: &Members, outcome: (Sender<Outcome>, Receiver<Outcome>)) -> Result<Option<Arc<Nodes>>> {
        let Some(secret) = cluster.secret.clone() else { return Ok(None) };
        if cluster.nodes.is_empty() {
            return Ok(None);
        }
        // The members of a submitted job reach its store themselves.
        let store = match (&self.job.options.checkpoint, self.job.options.lease) {
            (Some(store), None) => Some(Arc::new(FolderStore(local_folder(store, None)?)) as Arc<dyn BlobStore>),
            _ => None,
        };
        Ok(Some(Nodes::connect(&cluster.nodes, secret, cluster.attempt, store, outcome)?.into()))
    }

    fn plan(&mut self, topology: Topology) -> Result<Plan> {
        let mut saved = self.checkpoints.as_ref().map(Checkpoints::inputs).unwrap_or_default();
        saved.streamed_tables.iter().for_each(|step| self.job.stream_table(step));
        let mut plan_with =
            |saved: &SavedInputs| physical_plan(&mut self.job, &mut self.registry, topology.all_workers(), saved);
        let mut plan = plan_with(&saved)?;
        if saved.is_untyped && forget_ordered_texts(&plan, &mut saved) {
            plan = plan_with(&saved)?;
        }
        require_separate_files(&self.job, &plan).map_err(Mistake)?;
        if self.checkpoints.is_some() {
            require_replayable(&plan).map_err(Mistake)?;
        }
        let graph = plan.explain(topology.workers, Notation::Text);
        let message = format!("planned in {:.2} s:\n{}", self.started.elapsed().as_secs_f64(), graph.trim_end());
        console::say(console::Level::Debug, &message, &[("live", plan.reads.iter().any(|read| read.is_live).into())]);
        Ok(plan)
    }
}
