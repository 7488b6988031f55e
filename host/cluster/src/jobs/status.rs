//! How a submitted job fares. It is stored as JSON, and a field that an earlier release lacked has its default.

use std::collections::BTreeMap;

use millrace_console::count;
use serde::{Deserialize, Serialize};

use crate::history::History;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    #[default]
    Restarting,
    Stopped,
    Finished,
    Failed,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Restarting)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Restarting => "restarting",
            Self::Stopped => "stopped",
            Self::Finished => "finished",
            Self::Failed => "failed",
        }
    }
}

/// The colour of a status page's first line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Flowing,
    /// For something that should come by itself.
    Waiting,
    /// The user should look.
    Trouble,
}

impl Health {
    pub fn word(self) -> &'static str {
        match self {
            Self::Flowing => "flowing",
            Self::Waiting => "waiting",
            Self::Trouble => "trouble",
        }
    }
}

/// That line. Its headline has nothing of the job's own text or data.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub health: Health,
    pub headline: String,
    pub detail: String,
}

/// Why a submission was taken back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub cause: String,
    pub is_mistake: bool,
}

/// The holder of the lease writes it every second.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub submission: u64,
    pub state: State,
    pub lease: u64,
    pub heartbeat: u64,
    /// The coordinator's first. With none, the next lease is there for the taking.
    pub nodes: Vec<String>,
    /// The members that cannot take part, each with the cause.
    pub left_out: BTreeMap<String, String>,
    pub watermark: Option<String>,
    /// Why it has failed, or last started again.
    pub cause: Option<String>,
    /// The submission was refused before it began.
    pub is_mistaken: bool,
    /// With it, the job is what it was before this submission.
    pub refusal: Option<Refusal>,
    /// Failures in a row.
    pub failures: u32,
    pub has_run: bool,
    /// It has replaced another, and has yet to save a checkpoint.
    pub is_on_trial: bool,
    /// It waits for something without which it cannot save one.
    pub is_stuck: bool,
    /// What the job goes back to if this submission fails, until it has saved a checkpoint.
    pub way_back: Option<State>,
    /// The one that it has replaced was stuck, so to be stuck is no reason to go back.
    pub replaces_stuck: bool,
    /// The checkpoint that this submission began at. Once there is a later one, its `--allow-changes` and `--reset` are spent.
    pub began_at: Option<u64>,
    /// What its own process says, while it runs.
    pub diagnosis: Option<Verdict>,
    /// Of all its submissions.
    pub history: History,
}

impl Status {
    /// That of a submission which has yet to begin.
    pub fn before(&self, submission: u64) -> Self {
        Self { submission, lease: self.lease, history: self.history.clone(), ..Self::default() }
    }

    /// Why it is not running, if that is no wish of the user's.
    pub fn trouble(&self) -> Option<&str> {
        if matches!(self.state, State::Restarting | State::Failed) { self.cause.as_deref() } else { None }
    }

    pub fn verdict(&self) -> Verdict {
        let verdict =
            |health, headline: &str, detail: &str| Verdict { health, headline: headline.into(), detail: detail.into() };
        let cause = self.cause.as_deref().unwrap_or_default();
        let failures = format!("It has failed {} in a row, last since {cause}", count(self.failures.into(), "time"));
        let own = match self.state {
            State::Failed => return verdict(Health::Trouble, "The job has failed", cause),
            State::Finished => return verdict(Health::Flowing, "The job has finished", "It has read all its input."),
            State::Stopped => {
                return verdict(Health::Waiting, "The job was stopped", "Submit it again, and it resumes.");
            }
            State::Restarting if self.failures > 0 => {
                return verdict(Health::Waiting, "The job is starting again", &failures);
            }
            State::Restarting if self.cause.is_some() => verdict(Health::Waiting, "The job is starting again", cause),
            _ => self.diagnosis.clone().unwrap_or_else(|| verdict(Health::Waiting, "The job is starting", "")),
        };
        let refused =
            |refusal: &Refusal| format!("The job goes on as it was, since the new one fails: {}", refusal.cause);
        let notices = [
            (self.refusal.as_ref()).map(|refusal| ("A change was refused", refused(refusal))),
            (self.failures > 0).then_some(("The job has been failing", failures)),
            (self.left_out.iter().next()).map(|(node, cause)| ("A node is left out", format!("{node}: {cause}"))),
        ];
        notices.into_iter().flatten().rfold(own, |own, (headline, notice)| match own.health {
            Health::Trouble => Verdict { detail: format!("{}\n{notice}", own.detail), ..own },
            _ => verdict(Health::Waiting, headline, &format!("{notice}\n{}. {}", own.headline, own.detail)),
        })
    }

    /// What users are shown of it.
    pub fn listing(&self, name: &str) -> serde_json::Value {
        let (Self { state, nodes, left_out, watermark, history, .. }, verdict) = (self, self.verdict());
        serde_json::json!({
            "name": name, "state": state, "nodes": nodes, "left_out": left_out, "watermark": watermark, "cause": self.trouble(),
            "health": verdict.health, "reason": verdict.headline, "detail": verdict.detail, "history": history,
        })
    }
}
