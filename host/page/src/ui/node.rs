//! What the page is given of a node: its cluster's members and jobs, and each job's own page.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_cluster::jobs::{self, Status, Verdict};
use millrace_cluster::{NodeView, Roster};
use millrace_console::count;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::job::Screen;
use super::metrics;
use crate::monitor::{Because, Finding, State};

const READ_EVERY: Duration = Duration::from_secs(1);
const SLOW_STORE: Duration = Duration::from_secs(10);

struct Jobs {
    all: Vec<(String, Status)>,
    read: Instant,
}

#[derive(Clone)]
pub struct NodePage {
    node: NodeView,
    /// They come from the jobs' stores, which no request should wait for.
    jobs: Arc<Mutex<Jobs>>,
}

impl NodePage {
    pub fn start(node: NodeView) -> Result<Self> {
        let jobs = Arc::new(Mutex::new(Jobs { all: Vec::new(), read: Instant::now() }));
        let page = Self { node: node.clone(), jobs: jobs.clone() };
        thread::Builder::new().name("jobs".into()).spawn(move || {
            loop {
                let all = node.jobs();
                *jobs.lock() = Jobs { all, read: Instant::now() };
                thread::sleep(READ_EVERY);
            }
        })?;
        Ok(page)
    }

    pub fn status(&self) -> Value {
        let (roster, jobs) = (self.node.roster(), self.jobs.lock());
        let listed = Vec::from_iter(jobs.all.iter().map(|(name, status)| status.listing(name)));
        json!({ "verdict": verdict(&roster, &jobs), "cluster": roster, "jobs": listed })
    }

    pub fn metrics(&self) -> String {
        metrics::encode(|registry| metrics::of_cluster(registry, &self.node.roster(), &self.jobs.lock().all))
    }

    fn job(&self, name: &str) -> Option<Status> {
        self.jobs.lock().all.iter().find(|(own, _)| own == name).map(|(_, status)| status.clone())
    }

    /// The figures are its last run's, if it has had one. This may wait for another node.
    pub fn status_of_job(&self, name: &str, screen: Screen) -> Value {
        let Some(status) = self.job(name) else {
            return json!({ "verdict": State::Waiting.because("There is no such job", "It may have been removed.") });
        };
        let figures = self.node.snapshot(name, &status).and_then(|snapshot| {
            serde_json::from_str(if let Screen::Wide = screen { &snapshot.wide } else { &snapshot.narrow }).ok()
        });
        let mut page = figures.unwrap_or_else(|| json!({}));
        let Verdict { health, headline, detail } = status.verdict();
        page["verdict"] = json!({ "state": health, "headline": headline, "detail": detail });
        if status.state != jobs::State::Running {
            page["outputs"] = json!([]);
        }
        page["has_ended"] = (status.state != jobs::State::Running).into();
        page["submitted"] = status.listing(name);
        page
    }

    /// A job that is not running has only its state. This may wait for another node.
    pub fn metrics_of_job(&self, name: &str) -> Option<String> {
        let status = self.job(name)?;
        let snapshot = (status.state == jobs::State::Running).then(|| self.node.snapshot(name, &status)).flatten();
        let of_state =
            || metrics::encode(|registry| metrics::of_cluster(registry, &self.node.roster(), &[(name.into(), status)]));
        Some(snapshot.map_or_else(of_state, |snapshot| snapshot.metrics))
    }
}

/// The worst that there is to say, and of several things as bad, the first.
fn verdict(roster: &Roster, jobs: &Jobs) -> Finding {
    let mut findings = Vec::new();
    if jobs.read.elapsed() > SLOW_STORE {
        let detail = format!("The jobs below are as they were {} s ago.", jobs.read.elapsed().as_secs());
        findings.push(State::Trouble.because("A job's store does not answer", detail));
    }
    findings.extend(roster.turned_away.iter().map(|cause| State::Trouble.because("A node cannot join", cause)));
    findings.extend(jobs.all.iter().filter_map(|(name, status)| of_job(name, status)));
    findings.extend(roster.lost.iter().map(|(member, seconds)| {
        State::Waiting.because("A member was lost", format!("{member} has not answered for {seconds} s."))
    }));
    findings.into_iter().rev().max_by_key(|finding| finding.state).unwrap_or_else(|| {
        let running = jobs.all.iter().filter(|(_, status)| status.state == jobs::State::Running).count();
        let (members, running) = (count(roster.members.len() as u64, "member"), count(running as u64, "submitted job"));
        State::Flowing.because("The cluster is healthy", format!("It has {members}, and runs {running}."))
    })
}

fn of_job(name: &str, status: &Status) -> Option<Finding> {
    let Verdict { health, headline, detail } = status.verdict();
    let detail = format!("`{name}`: {headline}. {detail}");
    match (status.state, health) {
        (jobs::State::Stopped | jobs::State::Finished, _) | (_, State::Flowing) => None,
        (jobs::State::Failed, _) => Some(State::Trouble.because("A job has failed", detail)),
        (jobs::State::Restarting, _) => Some(State::Waiting.because("A job is starting again", detail)),
        (_, State::Waiting) => Some(State::Waiting.because("A job needs a look", detail)),
        (_, State::Trouble) => Some(State::Trouble.because("A job is in trouble", detail)),
    }
}
