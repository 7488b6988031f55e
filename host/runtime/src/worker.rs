//! A worker's loop: feed a round, close it, let timely work, and sleep when there is nothing to do.
//!
//! A round is complete only when every worker has closed it, so a worker joins any round that it
//! hears of. It starts one when it has news.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_checkpoint::{BlobWriter, CheckpointFolder, state_file_name};
use millrace_data::Time;
use millrace_plugin::meter;

use super::clock::Interval;
use super::dataflow::Dataflow;
use super::driver::SourceDriver;
use super::early::EarlyClock;
use super::inbox::Inbox;
use super::memory::MemoryWatch;
use super::message::{BarrierAck, Directive, Envelope, Message, Status, StopStage, WorkerSnapshot};
use super::overview::WorkerMetrics;
use super::splits::NodeProgress;
use super::upload::Uploader;
use super::{RunningJob, wire};

/// How many rounds a worker may be ahead of the job's slowest stage. This is the back pressure.
/// In a cluster, it must cover a round trip.
const LEAD: u64 = 16;
const CLUSTER_LEAD: u64 = 64;
/// The rounds of a backlog are each as large as a round may be, so fewer are under way at once.
const BACKLOG_SHORTENS_LEAD: u64 = 8;
/// With no more than these on a node, a round costs little.
const FEW_WORKERS: usize = 4;
/// How often the clock rules are applied.
const TICK: Duration = Duration::from_millis(25);
/// A worker that does not apply them is woken when there is work.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
const METRICS_EVERY: Duration = Duration::from_millis(500);
/// How often it looks whether its runs have reached the store.
const UPLOAD_POLL: Duration = Duration::from_millis(2);

/// What a worker tells the others as it closes a round.
#[derive(PartialEq)]
struct News {
    status: Status,
    /// For each reading step.
    watermarks: Vec<Time>,
}

pub struct Worker {
    job: Arc<RunningJob>,
    me: usize,
    /// It is its node's first, which applies the clock rules and reports on the splits.
    speaks_for_node: bool,
    inbox: Rc<RefCell<Inbox>>,
    driver: SourceDriver,
    dataflow: Dataflow,
    levels: usize,
    lead: u64,
    told: News,
    /// The last barrier that it has answered.
    answered: u64,
    /// On the job's first worker, if the job has early results.
    early: Option<EarlyClock>,
    ticks: Interval,
    metrics: Interval,
    memory: MemoryWatch,
    uploader: Uploader,
    started: Instant,
    /// When it closed the last.
    last_round: Instant,
    /// What it has read in this one. The dataflow must not find that in the outbox, where it would be sent too soon.
    unsent: Vec<Envelope>,
    /// How long back pressure has kept it from reading, and since when it has now.
    held: Duration,
    held_since: Option<Instant>,
}

impl Worker {
    pub fn new(
        timely: &mut timely::worker::Worker,
        job: &Arc<RunningJob>,
        folder: Option<CheckpointFolder>,
    ) -> Result<Self> {
        job.splits.enlist_worker(job.topology.local_index(timely.index()));
        let (me, plan, now) = (timely.index(), &job.plan, job.clock.now());
        let inbox = Rc::new(RefCell::new(Inbox::new(job, me, folder)?));
        let levels = plan.vertices.iter().map(|vertex| vertex.level).fold(1, usize::max);
        let local_index = job.topology.local_index(me);
        Ok(Self {
            job: job.clone(),
            me,
            speaks_for_node: local_index == 0,
            driver: SourceDriver::new(job, local_index),
            dataflow: Dataflow::new(timely, &inbox, levels),
            inbox,
            levels,
            lead: if job.topology.members == 1 { LEAD } else { CLUSTER_LEAD },
            told: News { status: Status::default(), watermarks: vec![Time::START; plan.reads.len()] },
            answered: 0,
            early: if me == 0 { EarlyClock::of(plan, &*job.clock) } else { None },
            ticks: Interval::new(TICK, now),
            metrics: Interval::new(METRICS_EVERY, now),
            memory: MemoryWatch::new(job, local_index),
            uploader: Uploader::new(plan.clone(), job.topology.member > 0),
            started: now,
            last_round: now,
            unsent: Vec::new(),
            held: Duration::ZERO,
            held_since: None,
        })
    }

    pub fn run(&mut self, timely: &mut timely::worker::Worker) -> Result<()> {
        let outcome = self.work(timely);
        // However the job ends, its overview has the last counts.
        let inbox = &mut *self.inbox.borrow_mut();
        if let Some(coordinator) = &inbox.coordinator {
            coordinator.publish();
        }
        self.report_metrics(inbox);
        self.job.take_last_report(inbox.graph.report.take());
        outcome
    }

    fn work(&mut self, timely: &mut timely::worker::Worker) -> Result<()> {
        let inbox = self.inbox.clone();
        while !self.job.is_halted() {
            let sleep = self.turn(&mut inbox.borrow_mut())?;
            if !sleep.is_zero() {
                self.job.traffic.sleeps.add(1);
            }
            timely.step_or_park(Some(sleep));
            // A round needs a step at each level, and should not wait for more input in between.
            if sleep.is_zero() {
                (0..self.levels).for_each(|_| _ = timely.step());
            }
        }
        Ok(())
    }

    /// Does what there is to do outside the dataflow, and returns how long there will be nothing more.
    fn turn(&mut self, inbox: &mut Inbox) -> Result<Duration> {
        if let Some(failure) = inbox.failure.take() {
            return Err(failure);
        }
        if let Some(coordinator) = &mut inbox.coordinator {
            // No worker can be past this round, nor reach it without hearing of a barrier there.
            inbox.directive = coordinator.direct(&inbox.statuses, self.dataflow.round() + self.lead + 1)?;
        }
        if !self.obey(inbox)? {
            return Ok(TICK);
        }
        if let Some(runs) = self.uploader.take_finished()? {
            inbox.graph.report.uploaded = Some(runs);
        }
        self.memory.enforce(&mut inbox.graph, self.job.clock.now())?;
        let has_backlog = inbox.statuses.iter().any(Status::has_backlog);
        let lead = if has_backlog { self.lead / BACKLOG_SHORTENS_LEAD } else { self.lead };
        let is_far_ahead = self.dataflow.round() >= self.dataflow.unfinished() + lead;
        self.note_back_pressure(is_far_ahead || has_backlog);
        if is_far_ahead {
            return Ok(TICK);
        }

        // Operators must have the saved watermarks back before they can tell whether a row is in time.
        let is_restoring = self.job.start.checkpoint.is_some() && self.dataflow.unfinished() == 0;
        let may_read = !has_backlog && !is_restoring && matches!(inbox.directive, Directive::Run | Directive::Drain);
        // A worker that has more than its share of other work catches up with the rounds, and leaves the input to others.
        let is_behind = self.dataflow.round() + self.lead / 4 < inbox.heard;
        let has_more = may_read && (is_behind || self.driver.feed(&mut inbox.graph)?);
        let now = self.job.clock.now();
        if may_read && self.speaks_for_node && self.ticks.fire(now) {
            self.job.splits.tick();
        }
        // The job may end with this round, and its figures should then be its last.
        let may_be_last =
            inbox.graph.report.ack.is_some() || inbox.graph.has_finished() && !self.told.status.has_finished;
        if self.metrics.fire(now) || may_be_last {
            self.report_metrics(inbox);
        }
        let news = self.news(inbox);
        if may_read
            && !has_more
            && let Some(rest) = self.rest_of_round(inbox, &news, now)
        {
            self.unsent.append(&mut inbox.graph.take_outbox());
            return Ok(rest);
        }
        if self.needs_early_round(inbox, has_backlog, now) || has_more || self.needs_round(inbox, &news) {
            self.close_round(inbox, news)?;
            return Ok(Duration::ZERO);
        }
        Ok(self.time_to_sleep(may_read, now))
    }

    /// Acts on the directive. Answers whether the worker may go on, as it may not from a barrier until it has saved.
    fn obey(&mut self, inbox: &mut Inbox) -> Result<bool> {
        match inbox.directive {
            Directive::Drain => self.job.splits.stop_reading(),
            Directive::CutShort => inbox.graph.is_cut_short = true,
            Directive::End => self.job.splits.end_all(),
            Directive::Barrier(barrier) if self.dataflow.round() > barrier && barrier > self.answered => {
                if self.dataflow.unfinished() <= barrier {
                    return Ok(false);
                }
                inbox.graph.report.ack = Some(self.save(inbox, barrier)?);
                self.answered = barrier;
            }
            _ => {}
        }
        Ok(true)
    }

    fn save(&mut self, inbox: &mut Inbox, barrier: u64) -> Result<BarrierAck> {
        if inbox.graph.has_backlog() {
            return Ok(BarrierAck::Backlogged);
        }
        let Some(store) = self.job.store.clone() else { return Ok(BarrierAck::Saved(WorkerSnapshot::default())) };
        let file = state_file_name(self.job.start.run(), barrier, self.me);
        let (saved, runs) = inbox.graph.save(BlobWriter::new(store.clone(), file.clone()))?;
        if saved.has_runs {
            self.uploader.start(store.clone(), file, barrier, runs)?;
        }
        // The coordinator's own files go with its commit, in the background.
        if self.job.topology.member > 0 {
            let staged = saved.prepared.iter().flat_map(|(_, prepared)| &prepared.blobs);
            store.share(&Vec::from_iter(saved.blobs.iter().map(|(_, blob)| &blob.at).chain(staged)))?;
        }
        let splits = if self.speaks_for_node { self.job.splits.own_progress() } else { Vec::new() };
        Ok(BarrierAck::Saved(WorkerSnapshot {
            worker: self.me,
            splits,
            watermarks: self.told.watermarks.clone(),
            ..saved
        }))
    }

    fn note_back_pressure(&mut self, is_held: bool) {
        if let Some(since) = self.held_since.take() {
            self.held += self.job.clock.since(since);
        }
        if is_held {
            self.held_since = Some(self.job.clock.now());
        }
    }

    fn news(&self, inbox: &Inbox) -> News {
        let (node, mut watermarks) = self.job.splits.exchange_watermarks(&self.other_nodes(&inbox.statuses));
        // Nothing may move while the state is saved.
        if matches!(inbox.directive, Directive::Barrier(barrier) if self.dataflow.round() > barrier) {
            watermarks.clone_from(&self.told.watermarks);
        }
        let status = Status {
            node: if self.speaks_in_cluster() { node } else { NodeProgress::default() },
            has_read_all: watermarks.iter().all(|&watermark| watermark == Time::END),
            has_finished: inbox.graph.has_finished(),
            stop_stage: match inbox.directive {
                _ if inbox.graph.is_cut_short => StopStage::CutShort,
                Directive::Drain if self.job.splits.is_drained() => StopStage::Drained,
                _ => StopStage::Running,
            },
            backlogs: inbox.graph.backlogs(),
            early_input: inbox.graph.early_input(),
            directive: if self.me == 0 { inbox.directive } else { Directive::Run },
        };
        News { status, watermarks }
    }

    fn speaks_in_cluster(&self) -> bool {
        self.speaks_for_node && self.job.topology.members > 1
    }

    fn other_nodes<'a>(&self, statuses: &'a [Status]) -> Vec<&'a NodeProgress> {
        let topology = self.job.topology;
        let others = (0..topology.members).filter(|&member| member != topology.member);
        others.map(|member| &statuses[topology.workers_of(member).start].node).collect()
    }

    /// With input at rest, nobody waits for news of its progress. A worker that is merely short of chunks then starts no
    /// round before its time.
    fn rest_of_round(&self, inbox: &Inbox, news: &News, now: Instant) -> Option<Duration> {
        let is_routine = self.job.topology.workers > FEW_WORKERS
            && inbox.directive == Directive::Run
            && self.dataflow.round() >= inbox.heard
            && !news.status.has_read_all
            && news.status == self.told.status
            && self.job.plan.reads.iter().all(|read| !read.is_live);
        let rest = (self.last_round + self.job.topology.round()).saturating_duration_since(now);
        (is_routine && !rest.is_zero()).then_some(rest.min(self.time_to_sleep(true, now)))
    }

    fn needs_round(&self, inbox: &Inbox, news: &News) -> bool {
        let round = self.dataflow.round();
        let must_join =
            round < inbox.heard || matches!(inbox.directive, Directive::Barrier(barrier) if round <= barrier);
        let has_new_table = self.me == 0 && !self.job.new_tables.lock().is_empty();
        let has_loans = self.speaks_in_cluster() && self.job.splits.has_news_of_loans();
        must_join
            || has_new_table
            || has_loans
            || *news != self.told
            || news.status.has_backlog()
            || !inbox.graph.report.is_empty()
    }

    fn needs_early_round(&mut self, inbox: &Inbox, has_backlog: bool, now: Instant) -> bool {
        let Some(early) = &mut self.early else { return false };
        early.observe(inbox.statuses.iter().map(|status| status.early_input).sum(), has_backlog);
        early.needs_round(now)
    }

    fn close_round(&mut self, inbox: &mut Inbox, news: News) -> Result<()> {
        let clock = match &mut self.early {
            Some(early) => early.read(inbox.graph.time_on_results(), &*self.job.clock),
            None => self.job.clock.wall(),
        };
        inbox.advance(0, self.dataflow.round(), clock, &news.watermarks)?;
        let mut envelopes = std::mem::take(&mut self.unsent);
        envelopes.append(&mut inbox.graph.take_outbox());
        if !inbox.graph.report.is_empty() {
            envelopes.push(Envelope { to: 0, message: Message::Report(inbox.graph.report.take().into()) });
        }
        envelopes.extend(self.new_tables());
        envelopes.extend(self.news_of_loans());
        let widened = inbox.graph.widened();
        // Whoever began the round has told everyone of it, so only the coordinator need hear that nothing is new.
        let is_for_all = self.me == 0
            || self.dataflow.round() >= inbox.heard
            || news.status != self.told.status
            || !widened.is_empty();
        let hearers = if is_for_all { inbox.statuses.len() } else { 1 };
        let message =
            Message::Status { sender: self.me, status: news.status.clone(), clock, sent: wire::take_sent(), widened };
        envelopes.extend((0..hearers).map(|to| Envelope { to, message: message.clone() }));
        self.job.traffic.rounds.add(self.speaks_for_node.into());
        self.job.traffic.messages.add(hearers);
        self.dataflow.close_round(envelopes);
        (self.told, self.last_round) = (news, self.job.clock.now());
        Ok(())
    }

    fn news_of_loans(&self) -> Vec<Envelope> {
        if !self.speaks_in_cluster() {
            return Vec::new();
        }
        let topology = self.job.topology;
        let (searches, ended) = self.job.splits.take_news_of_loans();
        let mut envelopes = Vec::new();
        for found in searches {
            let to_node = |member| Envelope {
                to: topology.workers_of(member).start,
                message: Message::Found(found.clone().into()),
            };
            envelopes.extend((1..topology.members).map(to_node));
        }
        if !ended.is_empty() {
            envelopes.push(Envelope { to: 0, message: Message::Ended(ended) });
        }
        envelopes
    }

    fn new_tables(&self) -> Vec<Envelope> {
        let (topology, mut envelopes) = (self.job.topology, Vec::new());
        if self.me == 0 {
            for (vertex, rows) in std::mem::take(&mut *self.job.new_tables.lock()) {
                let to_node = |member| Envelope {
                    to: topology.workers_of(member).start,
                    message: Message::Table { vertex, rows: rows.clone() },
                };
                envelopes.extend((1..topology.members).map(to_node));
            }
        }
        envelopes
    }

    fn time_to_sleep(&self, may_read: bool, now: Instant) -> Duration {
        let own_split =
            if may_read { self.job.splits.next_inline_due(self.job.topology.local_index(self.me)) } else { None };
        let wakes = own_split.into_iter().chain(self.early.as_ref().and_then(EarlyClock::next_round));
        let longest = match self.speaks_for_node {
            _ if self.uploader.is_busy() => UPLOAD_POLL,
            true => TICK,
            false => LONGEST_SLEEP,
        };
        wakes.map(|due| due.saturating_duration_since(now)).fold(longest, Duration::min)
    }

    fn report_metrics(&self, inbox: &mut Inbox) {
        let (splits, open_splits) = if self.speaks_for_node { self.job.splits.metrics() } else { Default::default() };
        inbox.graph.report.metrics = Some(WorkerMetrics {
            standing: inbox.graph.standing_rows(),
            worker: self.me,
            uptime: self.job.clock.since(self.started),
            held: self.held,
            vertices: inbox.graph.metrics.clone(),
            splits,
            open_splits,
            plugins: if self.speaks_for_node { meter::plugins() } else { Vec::new() },
        });
    }
}
