//! The answer to "why is nothing coming out?", for the job as a whole.

use std::time::Duration;

use indicatif::HumanCount;
pub use millrace_cluster::jobs::Health as State;
use millrace_cluster::jobs::Verdict;
use millrace_console::count;
use millrace_runtime::Ending;
use serde::Serialize;

use super::advice::Advice;
use super::branch::Branch;
use super::past::Cause;
use super::{LATELY, View, outages};

/// Nodes send a heartbeat every second.
const NODE_SILENCE: Duration = Duration::from_millis(2500);
/// Fewer late events than this say nothing of most.
const MANY_LATE: u64 = 10;

#[derive(Clone, Serialize)]
pub struct Finding {
    pub state: State,
    pub headline: &'static str,
    detail: String,
    advice: Option<Advice>,
    /// If standard error is to have it too: what it is about, so that it is said once of each.
    #[serde(skip)]
    subject: Option<String>,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub verdict: Finding,
    /// Each with its output's name, if there are several and the job is under way.
    pub outputs: Vec<(String, Finding)>,
}

pub trait Because {
    fn because(self, headline: &'static str, detail: impl Into<String>) -> Finding;
}

impl Because for State {
    fn because(self, headline: &'static str, detail: impl Into<String>) -> Finding {
        Finding { state: self, headline, detail: detail.into(), advice: None, subject: None }
    }
}

impl Finding {
    pub(super) fn advising(self, advice: impl Into<Option<Advice>>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    pub(super) fn warning_of(self, subject: impl ToString) -> Self {
        Self { subject: Some(subject.to_string()), ..self }
    }

    pub fn is_warning(&self) -> bool {
        self.subject.is_some()
    }

    /// What keeps a job from beginning, if that may take any time.
    pub fn before_start() -> Option<Self> {
        let no_input =
            || State::Waiting.because("No input yet", "It needs a first record, to learn the input's fields.");
        outages::of_job().or_else(|| millrace_plan::awaits_first_record().then(no_input))
    }

    /// `restart` says why, if it has run before.
    pub fn starting(restart: Option<String>) -> Self {
        if let Some(finding) = Self::before_start() {
            return finding;
        }
        let detail =
            "It is reaching its nodes, compiling its plugins, restoring its state, or waiting for its first input.";
        match restart {
            Some(cause) => State::Waiting.because("The job is starting again", cause),
            None => State::Waiting.because("The job is starting", detail),
        }
    }

    pub fn ended(ending: Ending) -> Self {
        match ending {
            Ending::Finished => State::Flowing.because("The job has finished", "It has read all its input."),
            Ending::Stopped => {
                State::Waiting.because("The job was stopped", "A signal stopped it, so any open windows are partial.")
            }
            Ending::Saved => State::Waiting.because(
                "The job was stopped",
                "A signal stopped it. It saved a checkpoint, and the same command resumes.",
            ),
        }
    }

    pub fn failed(cause: &anyhow::Error) -> Self {
        State::Trouble.because("The job has failed", format!("{cause:#}"))
    }

    /// As the cluster keeps it of a submitted job.
    pub fn verdict(&self) -> Verdict {
        let advice = self.advice.as_ref().map_or(String::new(), |advice| format!(" {advice}"));
        Verdict { health: self.state, headline: self.headline.into(), detail: format!("{}{advice}", self.detail) }
    }

    /// Its topic and its text.
    fn as_warning(&self) -> Option<(String, String)> {
        let mut text = format!("{}. {}", self.headline.to_lowercase(), self.detail);
        if let Some(advice) = &self.advice {
            text += &format!(" {advice}");
        }
        Some((format!("{} {}", self.headline, self.subject.as_ref()?), text))
    }
}

impl From<Finding> for Diagnosis {
    fn from(verdict: Finding) -> Self {
        Self { verdict, outputs: Vec::new() }
    }
}

impl View<'_> {
    pub fn diagnosis(&self) -> Diagnosis {
        if let Some(finding) = self.silent_node().or_else(|| self.starting()) {
            return finding.into();
        }
        let branches = self.branches();
        let stuck = branches.iter().find(|branch| outages::of_output(branch.output_index).is_some());
        let standstill = outages::of_job().or_else(|| self.stalled());
        if let Some(finding) = standstill.filter(|_| stuck.is_none()) {
            return finding.into();
        }
        let finding =
            |branch: &Branch| outages::of_output(branch.output_index).unwrap_or_else(|| branch.finding(stuck));
        let mut outputs = Vec::from_iter(branches.iter().map(|branch| (branch.name(), finding(branch))));
        // Of several that are as bad, the first.
        let Some((name, mut verdict)) = outputs.iter().rev().max_by_key(|(_, finding)| finding.state).cloned() else {
            return State::Waiting.because("No new rows", "The job has no output.").into();
        };
        if outputs.len() == 1 {
            outputs.clear();
        } else if verdict.state == State::Flowing {
            verdict = State::Flowing.because("Every output is healthy", "");
        } else {
            verdict.detail = format!("For {name}: {}", verdict.detail);
        }
        if verdict.state < State::Trouble {
            verdict = self.stopping().or_else(|| self.mostly_late()).unwrap_or(verdict);
        }
        if stuck.is_none() {
            self.add_limit(&mut verdict);
        }
        self.add_loss(&mut verdict);
        self.add_refusal(&mut verdict);
        Diagnosis { verdict, outputs }
    }

    /// Each with its topic. A job on input at rest has its say when it ends.
    pub fn warnings(&self) -> Vec<(String, String)> {
        let can_wait = self.plan.reads.iter().any(|read| read.is_open_ended())
            || self.splits().iter().any(|split| split.metrics.is_live || split.is_silent());
        if !can_wait {
            return Vec::new();
        }
        let Diagnosis { verdict, outputs } = self.diagnosis();
        let findings = outputs.iter().map(|(_, finding)| finding).chain([&verdict]);
        let mut warnings = Vec::from_iter(findings.filter_map(Finding::as_warning));
        if let Some(remedy) = self.remedy_for_lateness() {
            let text = format!("late events are being left out; {remedy} would have kept those so far");
            warnings.push(("late".into(), text));
        }
        warnings
    }

    fn starting(&self) -> Option<Finding> {
        if self.overview.workers.is_empty() { Some(Finding::starting(self.past.last_restart())) } else { None }
    }

    fn stopping(&self) -> Option<Finding> {
        let detail = "It was told to stop, and is working off what it has read.";
        self.monitor.job.is_interrupted().then(|| State::Waiting.because("The job is stopping", detail))
    }

    fn silent_node(&self) -> Option<Finding> {
        let (node, silence) = self.monitor.nodes.as_ref()?.silences().max_by_key(|&(_, silence)| silence)?;
        let outcome = if self.plan.options.checkpoint.is_some() { "goes on without it" } else { "fails" };
        let detail = format!(
            "{node} has been silent for {} s: it is frozen, or cut off. Unless it answers soon, the job {outcome}.",
            silence.as_secs()
        );
        (silence > NODE_SILENCE).then(|| State::Trouble.because("A node does not answer", detail))
    }

    /// Whether a worker stands still, or the input waits for a checkpoint.
    pub fn is_held_up(&self) -> bool {
        self.history.longest_silence() > LATELY / 2
            || millrace_remote::outages().iter().any(|wait| wait.output.is_none())
    }

    pub fn long_stall(&self) -> Option<Duration> {
        let patience = LATELY.max(2 * self.plan.options.plugins.plugin_timeout.to_std());
        Some(self.history.longest_silence()).filter(|&silence| silence > patience)
    }

    fn stalled(&self) -> Option<Finding> {
        let silence = self.history.longest_silence();
        if silence <= LATELY {
            return None;
        }
        let detail = format!(
            "A worker has not reported for {} s. A plugin may be in a long call, or a large state being saved.",
            silence.as_secs()
        );
        let finding = State::Trouble.because("The job is stalled", detail);
        Some(if self.long_stall().is_some() { finding.warning_of("") } else { finding })
    }

    fn mostly_late(&self) -> Option<Finding> {
        let (now, before) = (self.overview.counts, self.history.earlier_counts()?);
        let (late, events) = (now.late.saturating_sub(before.late), now.events.saturating_sub(before.events));
        (late >= MANY_LATE && 2 * late > events).then(|| self.lateness(late, events))
    }

    pub fn lateness(&self, late: u64, events: u64) -> Finding {
        let (late, events) = (HumanCount(late), count(events.max(late), "event"));
        let detail = format!("{late} of the last {events} came behind their watermark, and were left out.");
        State::Trouble.because("Most events are late", detail).advising(self.advice_on_lateness()).warning_of("")
    }

    fn add_limit(&self, verdict: &mut Finding) {
        if let Some((vertex, busy)) = self.limit() {
            let title = &self.plan.vertices[vertex].title;
            verdict.detail += &format!(" The limit on its speed is `{title}`, which is {:.0}% busy.", 100.0 * busy);
        }
    }

    /// A node that was lost stays out until the job is read or started again, so this stays too.
    fn add_loss(&self, verdict: &mut Finding) {
        let is_out = |cause: &Cause| matches!(cause, Cause::Lost(node) if self.past.lost_nodes.contains(node));
        let losses = self.past.restarts.iter().filter(|restart| is_out(&restart.cause));
        let told = Vec::from_iter(losses.map(ToString::to_string)).join(" ");
        if told.is_empty() {
            return;
        }
        let is_back = |node| format!(" Node {node} is back, and SIGHUP takes it in.");
        let returns = String::from_iter(self.past.returned_nodes.iter().map(is_back));
        verdict.detail = format!("{told}{returns} {}", verdict.detail);
        if verdict.state == State::Flowing {
            (verdict.state, verdict.headline) = (State::Waiting, "The job goes on without a node");
        }
    }

    /// It stays until a change has been made.
    fn add_refusal(&self, verdict: &mut Finding) {
        let Some(cause) = self.past.refusal() else { return };
        let notice = format!("The job goes on as it was, since the new one fails: {cause}");
        *verdict = match verdict.state {
            State::Trouble => Finding { detail: format!("{notice}\n{}", verdict.detail), ..verdict.clone() },
            _ => State::Waiting
                .because("A change was refused", format!("{notice}\n{}. {}", verdict.headline, verdict.detail)),
        };
    }
}
