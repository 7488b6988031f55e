//! A worker's loop: feed a round, close it, let timely work, and sleep when there is nothing to do.
//!
//! A round is complete only when every worker has closed it, so a worker joins any round that it
//! hears of. It starts one when it has news.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytesize::ByteSize;

use super::board::Board;
use super::dataflow::Dataflow;
use super::early::EarlyPace;
use super::feeder::Feeder;
use super::graph::Graph;
use super::leader::{Leader, Records};
use super::message::{Message, Status};
use super::overview::Glance;
use super::{waiting, wire};
use crate::checkpoint::{Share, Snapshot};
use crate::table::Time;

/// How many rounds a worker may be ahead of the job's slowest stage. This is the back pressure.
/// In a cluster, it must cover a round trip.
const LEAD: u64 = 16;
const CLUSTER_LEAD: u64 = 64;
/// How often the clock rules are applied.
const TICK: Duration = Duration::from_millis(25);
/// A worker that does not apply them is woken when there is work.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
const GLANCE_EVERY: Duration = Duration::from_millis(500);

/// What the loop shares with the dataflow's operators.
pub struct Shared {
    pub me: usize,
    pub graph: Graph,
    pub leader: Option<Leader>,
    /// The latest from each worker.
    statuses: Vec<Status>,
    /// One past the latest round heard of.
    heard: u64,
    failure: Option<anyhow::Error>,
}

impl Shared {
    /// Operators cannot fail, so the first error is kept for the loop, and nothing runs after it.
    pub fn attempt(&mut self, call: impl FnOnce(&mut Self) -> Result<()>) {
        if self.failure.is_none() {
            self.failure = call(self).err();
        }
    }

    pub fn hear(&mut self, sender: usize, round: u64, status: Status) -> Result<()> {
        self.statuses[sender] = status;
        self.heard = self.heard.max(round + 1);
        // Before the last windows are printed.
        match &mut self.leader {
            Some(leader) if self.statuses.iter().all(|status| status.has_read_all) => leader.check_input(),
            _ => Ok(()),
        }
    }

    pub fn advance(&mut self, level: usize, round: u64, clock: Time, reads: &[Time]) -> Result<()> {
        self.graph.advance(level, clock, reads)?;
        if self.statuses[0].barrier == Some(round) { self.graph.flush(level) } else { Ok(()) }
    }
}

struct Worker {
    board: Arc<Board>,
    /// It is its node's first, which applies the clock rules and reports on the splits.
    speaks_for_node: bool,
    feeder: Feeder,
    dataflow: Dataflow,
    lead: u64,
    /// The round being fed.
    round: u64,
    /// What it last told the others.
    told: (Status, Vec<Time>),
    /// The last barrier that it has answered.
    answered: u64,
    next_tick: Instant,
    early: Option<EarlyPace>,
    state_size: usize,
    next_measure: Instant,
    started: Instant,
    /// How long back pressure has kept it from reading, and since when it has now.
    held: (Duration, Option<Instant>),
    next_glance: Instant,
}

pub fn run(
    timely: &mut timely::worker::Worker,
    board: &Arc<Board>,
    resume: Option<Arc<Snapshot>>,
    records: Option<Records>,
) -> Result<()> {
    board.enlist();
    let (me, plan, now) = (timely.index(), &board.plan, Instant::now());
    let leader = records.map(|records| Leader::new(board, records, resume.as_deref()));
    let graph = Graph::new(board, me, resume.as_deref())?;
    drop(resume);
    // Until a worker is heard from, its splits may be the slowest.
    let statuses = vec![Status { slowest: Some(Time::START), ..Status::default() }; timely.peers()];
    let shared = Rc::new(RefCell::new(Shared { me, graph, leader, statuses, heard: 1, failure: None }));
    let levels = plan.vertices.iter().map(|vertex| vertex.level).fold(1, usize::max);
    let mut worker = std::mem::ManuallyDrop::new(Worker {
        board: board.clone(),
        speaks_for_node: me.is_multiple_of(board.seat.workers),
        feeder: Feeder::new(board, me % board.seat.workers)?,
        dataflow: Dataflow::new(timely, &shared, levels),
        lead: if board.seat.members == 1 { LEAD } else { CLUSTER_LEAD },
        round: 0,
        told: (Status::default(), vec![Time::START; plan.reads.len()]),
        answered: 0,
        next_tick: now,
        early: EarlyPace::of(plan),
        state_size: 0,
        next_measure: now,
        started: now,
        held: (Duration::ZERO, None),
        next_glance: now,
    });
    loop {
        let sleep = worker.turn(&mut shared.borrow_mut())?;
        timely.step_or_park(Some(sleep));
        // A round needs a step at each level, and should not wait for more input in between.
        for _ in 0..if sleep.is_zero() { levels } else { 0 } {
            timely.step();
        }
    }
}

impl Worker {
    /// Does what there is to do outside the dataflow, and returns how long there will be nothing more.
    fn turn(&mut self, shared: &mut Shared) -> Result<Duration> {
        shared.failure.take().map_or(Ok(()), Err)?;
        let unfinished = self.dataflow.unfinished();
        if let Some(leader) = &mut shared.leader {
            // No worker can be past this round, nor reach it without hearing of the barrier.
            (shared.statuses[0].stop, shared.statuses[0].barrier) =
                leader.direct(&shared.statuses, self.round + self.lead + 1)?;
        }
        let Status { stop, barrier, .. } = shared.statuses[0];
        if stop {
            self.board.stop();
        }
        if let Some(barrier) = barrier.filter(|&barrier| self.round > barrier && barrier > self.answered) {
            if unfinished <= barrier {
                return Ok(TICK);
            }
            shared.graph.report.share = Some(self.share(shared)?);
            self.answered = barrier;
        }
        let is_far_ahead = self.round >= unfinished + self.lead;
        let has_backlog = shared.statuses.iter().any(|status| status.has_backlog);
        let held_since = std::mem::replace(&mut self.held.1, (is_far_ahead || has_backlog).then(Instant::now));
        self.held.0 += held_since.map_or(Duration::ZERO, |since| since.elapsed());
        if is_far_ahead {
            return Ok(TICK);
        }

        let may_feed = barrier.is_none() && !has_backlog;
        let has_more = may_feed && self.feeder.feed(&mut shared.graph)?;
        let now = Instant::now();
        if may_feed && now >= self.next_tick && self.speaks_for_node {
            self.board.tick(Time::now());
            self.next_tick = now + TICK;
        }
        self.measure(shared, now)?;
        if now >= self.next_glance {
            shared.graph.report.glance = self.board.plan.options.ui.as_ref().map(|_| self.glance(shared));
            // The leader speaks for the submitter's splits.
            if shared.me > 0 && self.speaks_for_node {
                shared.graph.report.warnings.extend(waiting::cause(&self.board));
            }
            self.next_glance = now + GLANCE_EVERY;
        }
        let news = self.news(shared);
        let is_pulse = shared.me == 0 && self.early.as_mut().is_some_and(|early| early.needs_round(now));
        let must_join = self.round < shared.heard || barrier.is_some_and(|barrier| self.round <= barrier);
        if has_more
            || must_join
            || is_pulse
            || news != self.told
            || news.0.has_backlog
            || !shared.graph.report.is_empty()
        {
            self.close_round(shared, news)?;
            return Ok(Duration::ZERO);
        }
        let pulse = self.early.as_ref().filter(|_| shared.me == 0).map(|early| early.next_round);
        let wakes = [self.feeder.next_due().filter(|_| may_feed), pulse];
        let longest = if self.speaks_for_node { TICK } else { LONGEST_SLEEP };
        Ok(wakes.into_iter().flatten().fold(longest, |sleep, due| sleep.min(due.saturating_duration_since(now))))
    }

    /// This worker's status, and the watermark of each reading step.
    fn news(&self, shared: &Shared) -> (Status, Vec<Time>) {
        let (Status { stop, barrier, .. }, seat) = (shared.statuses[0], self.board.seat);
        let marks = &mut self.board.lock().marks;
        let others = shared.statuses.chunks(seat.workers).enumerate().filter(|&(member, _)| member != seat.member);
        marks.elsewhere = others.filter_map(|(_, statuses)| statuses[0].slowest).min();
        // Nothing may move while the state is copied.
        let reads = match barrier {
            Some(_) => self.told.1.clone(),
            None => (0..self.told.1.len()).map(|read| marks.announce(read)).collect(),
        };
        let status = Status {
            slowest: marks.slowest_here(),
            has_read_all: reads.iter().all(|&watermark| watermark == Time::END),
            has_finished: shared.graph.has_finished(),
            has_backlog: shared.graph.has_backlog(),
            state_size: self.state_size,
            stop,
            barrier,
        };
        (status, reads)
    }

    fn glance(&self, shared: &Shared) -> Glance {
        let (splits, open_splits) = if self.speaks_for_node { self.board.slowest_splits() } else { Default::default() };
        Glance {
            worker: shared.me,
            uptime: self.started.elapsed(),
            held: self.held.0,
            vertices: shared.graph.uses.clone(),
            splits,
            open_splits,
            plugins: if self.speaks_for_node { crate::meter::plugins() } else { Vec::new() },
        }
    }

    fn close_round(&mut self, shared: &mut Shared, news: (Status, Vec<Time>)) -> Result<()> {
        let later = self.board.plan.vertices.iter().zip(&shared.graph.uses).filter(|(vertex, _)| vertex.level > 0);
        let clock =
            self.early.as_mut().map_or(Time::START, |early| early.clock(later.map(|(_, used)| used.busy).sum()));
        shared.advance(0, self.round, clock, &news.1)?;
        let mut envelopes = std::mem::take(&mut shared.graph.outbox);
        if !shared.graph.report.is_empty() {
            envelopes.push((0, Message::Report(std::mem::take(&mut shared.graph.report).into())));
        }
        let (sender, status, sent) = (shared.me, news.0, wire::take_sent());
        envelopes.extend((0..shared.statuses.len()).map(|to| (to, Message::Status { sender, status, clock, sent })));
        self.dataflow.input.send_batch(&mut envelopes);
        self.round += 1;
        self.dataflow.input.advance_to(self.round);
        self.told = news;
        Ok(())
    }

    /// A copy of the state, unless this worker has emitted less than the others may have.
    fn share(&self, shared: &mut Shared) -> Result<Option<Share>> {
        if shared.graph.has_backlog() {
            return Ok(None);
        }
        let splits = if self.speaks_for_node { self.board.save(false) } else { Vec::new() };
        Ok(Some(Share { worker: shared.me, pieces: shared.graph.save()?, splits, watermarks: self.told.1.clone() }))
    }

    /// Enforces `--max-state`, in a small share of the time.
    fn measure(&mut self, shared: &mut Shared, now: Instant) -> Result<()> {
        if now < self.next_measure {
            return Ok(());
        }
        let (seat, plan) = (self.board.seat, &self.board.plan);
        self.state_size = shared.graph.measure();
        self.next_measure = Instant::now() + TICK.max(50 * now.elapsed());
        let neighbours = (seat.member * seat.workers..).take(seat.workers).filter(|&worker| worker != shared.me);
        let total = self.state_size + neighbours.map(|worker| shared.statuses[worker].state_size).sum::<usize>();
        let limit = plan.options.max_state.unwrap_or_else(crate::job::Options::default_max_state);
        if let Some((vertex, _)) = plan
            .vertices
            .iter()
            .zip(&shared.graph.uses)
            .max_by_key(|(_, used)| used.state)
            .filter(|_| total as u64 > limit)
        {
            let advice = match self.told.1.contains(&Time::START) {
                true => "No window can close before there is a watermark: add --lag, or raise --max-state",
                false => "Use a shorter window or lag, or fewer keys, or raise --max-state",
            };
            bail!("the job's state is over {}, most of it in `{}`. {advice}", ByteSize(limit), vertex.title());
        }
        Ok(())
    }
}
