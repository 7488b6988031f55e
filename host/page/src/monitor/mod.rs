//! Watches a running job, and says why results come or do not. Standard error and the status page both say that.

mod advice;
mod branch;
mod diagnosis;
mod history;
mod outages;
mod past;
mod splits;
mod status;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
pub use diagnosis::{Because, Diagnosis, Finding, State};
use history::History;
use millrace_cluster::Nodes;
use millrace_console as console;
use millrace_data::Time;
use millrace_data::time::{TimeZone, offset_at};
use millrace_plan::logical::Step;
use millrace_plan::{LogicalPlan, Plan};
use millrace_runtime::RunningJob;
use millrace_runtime::overview::Overview;
use millrace_sdk::LocalTime;
pub use outages::is_output_stuck;
use parking_lot::Mutex;
pub use past::{Cause, Past};
pub use status::Status;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// What has not happened for this long has stopped.
const LATELY: Duration = Duration::from_secs(5);

pub struct Monitor {
    pub job: Arc<RunningJob>,
    logical: LogicalPlan,
    /// The members after the submitter.
    nodes: Option<Arc<Nodes>>,
    past: Mutex<Past>,
    /// For each vertex, the reading steps whose rows reach it.
    reads_of: Vec<BTreeSet<usize>>,
    history: Mutex<History>,
    /// The topics of the warnings given. `None` once the job has ended.
    warned: Mutex<Option<BTreeSet<String>>>,
}

/// The job at one moment.
struct View<'a> {
    monitor: &'a Monitor,
    plan: &'a Plan,
    overview: &'a Overview,
    history: &'a History,
    past: &'a Past,
}

impl Monitor {
    pub fn start(
        job: Arc<RunningJob>,
        logical: LogicalPlan,
        nodes: Option<Arc<Nodes>>,
        mut past: Past,
    ) -> Result<Arc<Self>> {
        past.go_on_in(&job);
        let (reads_of, history) = (job.plan.reads_of_vertices(), History::new(&job).into());
        let monitor = Arc::new(Self {
            job,
            logical,
            nodes,
            past: past.into(),
            reads_of,
            history,
            warned: Some(BTreeSet::new()).into(),
        });
        let watching = monitor.clone();
        thread::Builder::new().name("monitor".into()).spawn(move || {
            loop {
                thread::sleep(LOOK_EVERY);
                watching.history.lock().note(&watching.job.overview());
                watching.warn();
            }
        })?;
        Ok(monitor)
    }

    /// The job has ended, so there is nothing more to warn of.
    pub fn stop_warning(&self) {
        *self.warned.lock() = None;
    }

    fn warn(&self) {
        let warnings = self.look(|view| view.warnings());
        let Some(warned) = &mut *self.warned.lock() else { return };
        for (topic, text) in warnings {
            if warned.insert(topic) {
                console::warn(&text);
            }
        }
    }

    fn look<T>(&self, at: impl FnOnce(&View) -> T) -> T {
        let (overview, history, past) = (&self.job.overview(), &self.history.lock(), &self.past.lock());
        at(&View { monitor: self, plan: &self.job.plan, overview, history, past })
    }

    pub fn diagnosis(&self) -> Diagnosis {
        self.look(|view| view.diagnosis())
    }

    pub fn status(&self) -> Status {
        self.look(|view| view.status())
    }

    /// What would have kept the late events, if there were any.
    pub fn remedy_for_lateness(&self) -> Option<String> {
        self.look(|view| view.remedy_for_lateness())
    }

    /// How long the workers have stood still, if that is longer than any plugin may.
    pub fn stall(&self) -> Option<Duration> {
        self.look(|view| view.long_stall())
    }

    /// For the process that takes this one's place.
    pub fn past(&self) -> Past {
        self.past.lock().clone().until(&self.job)
    }

    pub fn note_unread(&self, cause: String) {
        self.past.lock().add(Cause::Unread(cause));
    }

    /// Takes those of the lost nodes that answer now.
    pub fn note_returned(&self, nodes: Vec<String>) {
        self.past.lock().returned_nodes = nodes;
    }

    /// For each followed table, the bytes of log that its slot holds back.
    pub fn slots(&self) -> Vec<(String, u64)> {
        let sources = self.job.plan.reads.iter().flat_map(|read| &read.inputs).map(|input| &input.source);
        sources.filter_map(|source| source.backlog().map(|bytes| (source.name(), bytes))).collect()
    }

    pub fn member_name(&self, member: usize) -> &str {
        let node = member.checked_sub(1).and_then(|index| self.nodes.as_ref()?.silences().nth(index));
        node.map_or("submitter", |(address, _)| address)
    }

    pub fn node_of(&self, worker: usize) -> &str {
        self.member_name(self.job.topology.member_of(worker))
    }

    fn step_of(&self, vertex: usize) -> &Step {
        &self.logical.steps[self.logical.nodes[self.job.plan.vertices[vertex].node].step]
    }
}

pub fn local_time(zone: &TimeZone, time: Time) -> LocalTime {
    LocalTime { time, offset_seconds: (offset_at(zone, time) / 1000) as i32 }
}

/// In seconds.
fn age(time: Time) -> f64 {
    Time::now().0.saturating_sub(time.0) as f64 / 1000.0
}
