//! What a job remembers of the processes that ran it before this one took their place.

use millrace_data::Time;
use millrace_runtime::RunningJob;
use millrace_runtime::overview::{Excerpts, Results};
use serde::{Deserialize, Serialize};

const MOST_RESTARTS: usize = 50;

#[derive(Clone, Serialize, Deserialize)]
pub struct Past {
    pub(super) began: Time,
    pub lost_nodes: Vec<String>,
    /// Those of them that answer again.
    pub(super) returned_nodes: Vec<String>,
    /// Oldest first.
    pub(super) restarts: Vec<Restart>,
    excerpts: Excerpts,
    /// The columns of the output that those have results of.
    charted: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Restart {
    pub time: Time,
    pub cause: Cause,
    /// The checkpoint that the job went on from, once it has. Zero is its start.
    checkpoint: Option<u64>,
    /// How it then differed from the job that saved that.
    differences: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Cause {
    Lost(String),
    Frozen,
    /// With the plugins whose code is new.
    Reloaded(Vec<String>),
    /// With why the job that was read again failed before it had saved a checkpoint.
    Refused(String),
    /// With why the job's files could not be read again. It was not stopped for that.
    Unread(String),
}

impl Default for Past {
    fn default() -> Self {
        let (lost_nodes, returned_nodes, restarts, excerpts, charted) = Default::default();
        Self { began: Time::now(), lost_nodes, returned_nodes, restarts, excerpts, charted }
    }
}

impl Past {
    pub fn add(&mut self, cause: Cause) {
        let returned = if let Cause::Unread(_) = cause { Vec::new() } else { std::mem::take(&mut self.returned_nodes) };
        match &cause {
            Cause::Lost(node) => self.lost_nodes.push(node.clone()),
            Cause::Reloaded(_) => self.lost_nodes.retain(|node| !returned.contains(node)),
            _ => {}
        }
        self.restarts.push(Restart { time: Time::now(), cause, checkpoint: None, differences: Vec::new() });
        self.restarts.drain(..self.restarts.len().saturating_sub(MOST_RESTARTS));
    }

    pub fn last_restart(&self) -> Option<String> {
        self.restarts.last().map(ToString::to_string)
    }

    /// Why the last change that was asked for has not been made.
    pub(super) fn refusal(&self) -> Option<&str> {
        let last = self.restarts.iter().rfind(|restart| !matches!(restart.cause, Cause::Lost(_) | Cause::Frozen))?;
        if let Cause::Refused(cause) | Cause::Unread(cause) = &last.cause { Some(cause) } else { None }
    }

    pub(super) fn go_on_in(&mut self, job: &RunningJob) {
        let checkpoint = job.first_checkpoint() - 1;
        if let Some(Restart { cause: Cause::Reloaded(_), differences, .. }) = self.restarts.last_mut() {
            *differences = job.differences().into();
        }
        for restart in &mut self.restarts {
            restart.checkpoint.get_or_insert(checkpoint);
        }
        let mut excerpts = std::mem::take(&mut self.excerpts);
        if self.charted != charted_columns(job) {
            excerpts.results = Results::default();
        }
        job.recall(excerpts);
    }

    pub(super) fn until(self, job: &RunningJob) -> Self {
        Self { excerpts: job.overview().excerpts, charted: charted_columns(job), ..self }
    }
}

fn charted_columns(job: &RunningJob) -> Vec<String> {
    job.plan.charted_output().map_or(Vec::new(), |output| job.plan.outputs[output].columns())
}

impl std::fmt::Display for Restart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.cause {
            Cause::Lost(node) => write!(f, "Node {node} was lost"),
            Cause::Frozen => write!(f, "The submitter was frozen"),
            Cause::Reloaded(plugins) => match &plugins[..] {
                [] => write!(f, "The job was read again"),
                [plugin] => write!(f, "The plugin {plugin} was replaced"),
                _ => write!(f, "The plugins {} were replaced", plugins.join(", ")),
            },
            Cause::Refused(_) => write!(f, "That change was taken back"),
            Cause::Unread(cause) => return write!(f, "A change was refused, and the job went on as it was: {cause}"),
        }?;
        match self.checkpoint {
            None => write!(f, "."),
            Some(0) => write!(f, ", and the job went on from its start, since it had no checkpoint yet."),
            Some(number) => write!(f, ", and the job went on from checkpoint {number}."),
        }?;
        match &self.cause {
            Cause::Refused(cause) => write!(f, " The cause: {cause}"),
            _ => self.differences.iter().try_for_each(|difference| write!(f, "\n{difference}")),
        }
    }
}
