//! Keeps one job running for as long as this node has its lease.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::RecvTimeoutError;
use millrace_checkpoint::has_checkpoint_after;
use millrace_data::{Time, Value};

use super::coordinator::{Charge, Coordinator, Report, Snapshot};
use super::records::{Records, Wish};
use super::vetting::{Fitness, Vetting};
use super::{Refusal, STUCK_TRIAL, State, Status};
use crate::channel::{HEARTBEAT, PATIENCE};
use crate::node::Node;

/// The pauses between them double from a second.
const MOST_FAILURES: u32 = 6;
/// A run that lasts this long has no part in the failures before it.
const LONG_RUN: Duration = Duration::from_secs(60);
/// A member that was lost is left out for this long, and twice as long each further time.
const FIRST_EXCLUSION: Duration = Duration::from_secs(8);
const MOST_DOUBLINGS: u32 = 6;
/// Members that come together are taken in together.
const SETTLE: Duration = Duration::from_secs(2);
/// A job that waits for a destination may be unable to save, and then its last checkpoint stands.
const STOP_PATIENCE: Duration = Duration::from_secs(60);
const LOG_LINES: usize = 500;

pub struct Supervisor<'a> {
    node: &'a Node,
    records: Records,
    status: Status,
    wish: Wish,
    log: Vec<String>,
    has_new_lines: bool,
    last_heartbeat: Instant,
    /// Each member that has been lost: when last, and how often.
    losses: BTreeMap<String, (Instant, u32)>,
    vetting: Vetting,
}

impl<'a> Supervisor<'a> {
    pub fn new(node: &'a Node, records: Records, status: Status) -> Result<Self> {
        let wish = records.wish()?.context("its store is gone")?;
        let vetting = Vetting::new(&node.catalog.get(&wish.name).context("it is not listed")?.store, &node.secret);
        Ok(Self {
            node,
            log: records.log()?,
            records,
            status,
            wish,
            has_new_lines: false,
            last_heartbeat: Instant::now(),
            losses: BTreeMap::new(),
            vetting,
        })
    }

    /// Returns when the job has ended or been handed over. An error means that the lease may have been taken.
    pub fn run(mut self, cause: Option<String>) -> Result<()> {
        cause.into_iter().for_each(|cause| self.restart_for(cause));
        loop {
            if self.status.submission != self.wish.submission {
                self.take_up_submission()?;
            }
            if self.is_to_stop() && !self.status.state.has_ended() {
                self.status.state = State::Stopped;
                self.status.history.add("It was stopped.");
            }
            if self.status.state.has_ended() || self.node.is_leaving() {
                self.status.nodes.clear();
                return self.publish();
            }
            let report = self.attempt();
            let page = self.node.pages.lock().remove(&self.wish.name);
            let report = report?;
            // The process that has ended may have left writes under way on other nodes.
            self.status.lease =
                self.records.store.take_lease_after(self.status.lease)?.context("the lease was taken")?;
            page.iter().try_for_each(|page: &Snapshot| self.records.set_page(page, self.status.lease))?;
            (self.status.state, self.status.diagnosis, self.status.is_on_trial) = (State::Restarting, None, false);
            self.conclude(report)?;
        }
    }

    /// Only here is it known what the last submission has come to, and so what the new one can go back to.
    fn take_up_submission(&mut self) -> Result<()> {
        self.end_trial_if_saved()?;
        let last = &self.status;
        let has_stood = last.has_run && last.refusal.is_none() && last.way_back != Some(State::Running);
        let way_back = match last.state {
            State::Failed => None,
            State::Stopped | State::Finished => Some(last.state),
            _ if has_stood => self.records.keep_as_fallback(last.lease)?.then_some(State::Running),
            _ => last.way_back,
        };
        self.records.take_up_submission(last.lease)?;
        self.status = Status { way_back, replaces_stuck: last.is_stuck, ..last.before(self.wish.submission) };
        self.status.history.add("It was submitted.");
        self.publish()
    }

    fn end_trial_if_saved(&mut self) -> Result<()> {
        if let (Some(_), None, Some(first)) = (self.status.way_back, &self.status.refusal, self.status.began_at)
            && has_checkpoint_after(&self.records.path, first)?
        {
            self.status.way_back = None;
            self.status.has_run = true;
        }
        Ok(())
    }

    fn conclude(&mut self, report: Report) -> Result<()> {
        self.end_trial_if_saved()?;
        match report {
            Report::Finished => {
                (self.status.state, self.status.cause) = (State::Finished, None);
                self.status.history.add("It finished.");
            }
            Report::Lost(member) => {
                self.restart_for(format!("node {member} was lost, or would not take part"));
                let times = self.losses.get(&member).map_or(0, |(_, times)| MOST_DOUBLINGS.min(times + 1));
                self.vetting.forget(&member);
                self.losses.insert(member, (Instant::now(), times));
            }
            Report::Failed { cause, is_mistake } if let Some(state) = self.way_back(is_mistake) => {
                self.note(format!("error: the job goes on as it was, since the new one fails: {cause}"));
                self.status.history.add(&format!("That submission was taken back: {cause}"));
                let refusal = Some(Refusal { cause, is_mistake });
                self.status = Status {
                    state,
                    refusal,
                    way_back: self.status.way_back,
                    ..self.status.before(self.status.submission)
                };
            }
            Report::Failed { cause, is_mistake } => {
                self.status.failures += 1;
                self.status.is_mistaken = is_mistake && !self.status.has_run;
                if self.status.is_mistaken || self.status.failures >= MOST_FAILURES {
                    self.note(format!("error: {cause}"));
                    self.status.history.add(&format!("It failed, and is not tried again: {cause}"));
                    (self.status.state, self.status.cause) = (State::Failed, Some(cause));
                } else {
                    self.restart_for(cause);
                    self.pause(HEARTBEAT * (1 << (self.status.failures - 1)))?;
                }
            }
            _ if self.is_to_stop() || self.wish.submission != self.status.submission => self.status.cause = None,
            _ => {
                self.status.history.add("It saved, to go on with other members.");
                (self.status.cause, self.status.failures) = (Some("its members have changed".into()), 0);
            }
        }
        Ok(())
    }

    /// The state that a submission which has just failed leaves the job in, if it is taken back.
    fn way_back(&self, is_mistake: bool) -> Option<State> {
        let before = self.status.way_back.filter(|_| self.status.refusal.is_none())?;
        if before.has_ended() { is_mistake.then_some(before) } else { Some(State::Restarting) }
    }

    fn restart_for(&mut self, cause: String) {
        self.note(format!("warning: {cause}; the job starts again from its last checkpoint"));
        self.status.history.add(&format!("It started again from its last checkpoint: {cause}"));
        (self.status.state, self.status.cause) = (State::Restarting, Some(cause));
    }

    fn pause(&mut self, pause: Duration) -> Result<()> {
        let started = Instant::now();
        self.publish()?;
        while started.elapsed() < pause && !self.is_told_to_stop() {
            thread::sleep(HEARTBEAT / 10);
            self.publish_if_due()?;
        }
        Ok(())
    }

    fn is_told_to_stop(&self) -> bool {
        self.is_to_stop() || self.wish.submission != self.status.submission || self.node.is_leaving()
    }

    /// A node that cannot see the store cannot tell that the job runs, and may remove it.
    fn is_to_stop(&self) -> bool {
        self.wish.is_to_stop || self.node.catalog.get(&self.wish.name).is_none()
    }

    /// Why a change that keeps a healthy job waiting is taken back.
    fn stuck_change(&self) -> Option<String> {
        let Status { is_on_trial: true, is_stuck: true, replaces_stuck: false, diagnosis: Some(verdict), .. } =
            &self.status
        else {
            return None;
        };
        Some(format!("it has been unable to go on for {STUCK_TRIAL:?}. {}. {}", verdict.headline, verdict.detail))
    }

    /// The members that a run would have now, this one first, and whether others have yet to answer.
    fn members(&mut self) -> (Vec<String>, bool) {
        let is_out = |member: &String| {
            self.losses.get(member).is_some_and(|(when, times)| when.elapsed() < FIRST_EXCLUSION * (1 << times))
        };
        let (own, mut others) = self.node.own_and_other_members();
        others.retain(|member| !is_out(member));
        let before = std::mem::take(&mut self.status.left_out);
        let mut members = vec![own];
        let mut awaits_some = false;
        for member in others {
            match self.vetting.fitness(&member, self.status.lease) {
                Fitness::Unknown => awaits_some = true,
                Fitness::Fit => members.push(member),
                Fitness::Unfit(cause) => {
                    if !before.contains_key(&member) {
                        self.note(format!("warning: node {member} is left out, since {cause}"));
                        self.status.history.add(&format!("Node {member} was left out, since {cause}."));
                    }
                    self.status.left_out.insert(member, cause);
                }
            }
        }
        (members, awaits_some)
    }

    fn start(&self) -> Result<Coordinator> {
        let Node { policy, secret, .. } = self.node;
        let is_fallback = self.status.refusal.is_some();
        Coordinator::start(&Charge {
            submission: self.records.submission(is_fallback)?,
            policy: policy.clone(),
            secret: secret.clone(),
            nodes: self.status.nodes[1..].into(),
            lease: self.status.lease,
            began_at: self.status.began_at,
            is_fallback,
            has_fallback: self.status.way_back == Some(State::Running),
        })
    }

    /// Runs the job on the members that there are, until it ends or they change. Returns its last word.
    fn attempt(&mut self) -> Result<Report> {
        let failed = |cause: &str| Ok(Report::Failed { cause: cause.into(), is_mistake: false });
        let started = Instant::now();
        while self.members().1 && started.elapsed() < HEARTBEAT {
            thread::sleep(HEARTBEAT / 200);
        }
        (self.status.nodes, self.status.is_stuck) = (self.members().0, false);
        self.publish()?;
        let mut coordinator = match self.start() {
            Ok(coordinator) => coordinator,
            Err(error) => return failed(&format!("{error:#}")),
        };
        let mut last_word = None;
        let mut asked = None;
        let [mut heard, mut in_step, mut unstuck] = [Instant::now(); 3];
        loop {
            match coordinator.reports.recv_timeout(HEARTBEAT / 10) {
                Ok(report) => (last_word, heard) = (self.hear(report)?.or(last_word), Instant::now()),
                Err(RecvTimeoutError::Disconnected) => {
                    return last_word.map_or_else(|| failed("its process was killed"), Ok);
                }
                Err(RecvTimeoutError::Timeout) if heard.elapsed() > 2 * PATIENCE => return failed("its process froze"),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.publish_if_due()?;
            if started.elapsed() > LONG_RUN {
                self.status.failures = 0;
            }
            if self.members().0 == self.status.nodes {
                in_step = Instant::now();
            }
            match self.stuck_change() {
                Some(cause) if unstuck.elapsed() > STUCK_TRIAL => return failed(&cause),
                Some(_) => {}
                None => unstuck = Instant::now(),
            }
            let is_running = self.status.state == State::Running;
            if asked.is_none() && (self.is_told_to_stop() || is_running && in_step.elapsed() > SETTLE) {
                coordinator.ask_to_stop();
                asked = Some(Instant::now());
            }
            let patience = match is_running {
                // The change may be just what its output needs.
                _ if self.status.is_stuck && self.wish.submission != self.status.submission => HEARTBEAT,
                true => STOP_PATIENCE,
                false => PATIENCE,
            };
            if asked.is_some_and(|asked| asked.elapsed() > patience) {
                self.note("warning: the job did not save in time, so its last checkpoint stands".into());
                return Ok(Report::Saved);
            }
        }
    }

    /// Gives back a report that is its last.
    fn hear(&mut self, report: Report) -> Result<Option<Report>> {
        match report {
            Report::Alive => {}
            Report::Log(line) => self.note(line),
            Report::Found(number) => {
                self.status.began_at.get_or_insert(number);
                self.publish()?;
            }
            Report::Page(page) => _ = self.node.pages.lock().insert(self.wish.name.clone(), page),
            Report::Running { watermark, diagnosis, is_on_trial, is_stuck } => {
                (self.status.diagnosis, self.status.is_stuck) = (Some(diagnosis), is_stuck);
                let has_passed_trial = std::mem::replace(&mut self.status.is_on_trial, is_on_trial) && !is_on_trial;
                (self.status.has_run, self.status.watermark) = (true, watermark.or(self.status.watermark.take()));
                if std::mem::replace(&mut self.status.state, State::Running) != State::Running {
                    self.note(format!("running on {}", self.status.nodes.join(", ")));
                    self.publish()?;
                } else if has_passed_trial {
                    self.end_trial_if_saved()?;
                    self.publish()?;
                }
            }
            last => return Ok(Some(last)),
        }
        Ok(None)
    }

    fn note(&mut self, line: String) {
        self.log.push(format!("{} {line:.2000}", Value::Time(Time::now())));
        self.log.drain(..self.log.len().saturating_sub(LOG_LINES));
        self.has_new_lines = true;
    }

    fn publish_if_due(&mut self) -> Result<()> {
        if self.last_heartbeat.elapsed() >= HEARTBEAT {
            self.publish()?;
            self.wish = self.records.wish()?.context("its store is gone")?;
        }
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_new_lines) {
            self.records.set_log(&self.log, self.status.lease)?;
        }
        (self.status.heartbeat, self.last_heartbeat) = (self.status.heartbeat + 1, Instant::now());
        self.records.set_status(&self.status).context("it has lost the lease, or the store")
    }
}
