//! What a worker does with the messages that timely brings it. Its loop and the dataflow's operators share this.

use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::CheckpointFolder;
use millrace_data::Time;

use super::RunningJob;
use super::coordinator::Coordinator;
use super::graph::Graph;
use super::message::{Directive, Envelope, Message, Status};
use super::splits::NodeProgress;

pub struct Inbox {
    job: Arc<RunningJob>,
    me: usize,
    pub graph: Graph,
    /// On the job's first worker.
    pub coordinator: Option<Coordinator>,
    /// The latest from each worker.
    pub statuses: Vec<Status>,
    pub directive: Directive,
    /// One past the latest round heard of.
    pub heard: u64,
    pub failure: Option<anyhow::Error>,
}

impl Inbox {
    pub fn new(job: &Arc<RunningJob>, me: usize, folder: Option<CheckpointFolder>) -> Result<Self> {
        let mut statuses = vec![Status::default(); job.topology.all_workers()];
        for member in 0..job.topology.members {
            statuses[job.topology.workers_of(member).start].node = NodeProgress::unknown(job.plan.reads.len());
        }
        Ok(Self {
            job: job.clone(),
            me,
            coordinator: if me == 0 { Some(Coordinator::new(job, folder)?) } else { None },
            graph: Graph::new(job, me)?,
            statuses,
            directive: Directive::Run,
            heard: 1,
            failure: None,
        })
    }

    /// Timely's operators cannot fail, so the first error is kept for the loop, and nothing runs after it.
    pub fn attempt(&mut self, call: impl FnOnce(&mut Self) -> Result<()>) {
        if self.failure.is_none() {
            self.failure = call(self).err();
        }
    }

    /// Acts on a message, or leaves it `waiting` until its round is complete.
    pub fn arrive(&mut self, level: usize, round: u64, message: Message, waiting: &mut Vec<Message>) -> Result<()> {
        match message {
            Message::Data { edge, .. } | Message::Watermark { edge, .. } if self.graph.level_of(edge) > level => {
                self.graph.outbox.push(Envelope { to: self.me, message });
            }
            Message::Data { edge, .. } if self.graph.takes_whole_rounds(edge) => waiting.push(message),
            Message::Data { edge, data, widened } => self.graph.deliver(edge, *data, &widened)?,
            Message::Watermark { .. } | Message::Tick { .. } => waiting.push(message),
            Message::Status { sender, status, clock, sent, widened } => {
                self.graph.adopt(&widened)?;
                if sender == 0 {
                    waiting.push(Message::Tick { clock });
                }
                self.heard = self.heard.max(round + 1);
                self.hear(sender, status, sent)?;
            }
            Message::Table { vertex, rows } => self.graph.install(vertex, rows)?,
            Message::Found(found) => self.job.found_splits.0.send(*found)?,
            Message::Ended(splits) => splits.into_iter().for_each(|progress| self.job.splits.take_back(progress)),
            Message::Report(report) => {
                if let Some(coordinator) = &mut self.coordinator {
                    coordinator.take_report(*report)?;
                }
            }
        }
        Ok(())
    }

    fn hear(&mut self, sender: usize, status: Status, sent: u64) -> Result<()> {
        let (directive, has_read_all) = (status.directive, status.has_read_all);
        self.statuses[sender] = status;
        match &mut self.coordinator {
            Some(coordinator) => {
                coordinator.count_exchanged(sent);
                // Before the last windows are printed.
                if has_read_all && self.statuses.iter().all(|status| status.has_read_all) {
                    coordinator.check_input()?;
                }
            }
            None if sender == 0 => self.directive = directive,
            None => {}
        }
        Ok(())
    }

    /// Every worker has sent all that it has for this level in this round.
    pub fn complete(&mut self, level: usize, is_last: bool, round: u64, waiting: Vec<Message>) -> Result<()> {
        let mut early_clock = Time::START;
        for message in waiting {
            match message {
                Message::Data { edge, data, widened } => self.graph.deliver(edge, *data, &widened)?,
                Message::Watermark { edge, sender, time, is_step_open } => {
                    self.graph.hear(edge, sender, time, is_step_open)
                }
                Message::Tick { clock } => early_clock = clock,
                Message::Status { .. }
                | Message::Report(_)
                | Message::Table { .. }
                | Message::Found(_)
                | Message::Ended(_) => {}
            }
        }
        self.advance(level, round, early_clock, &[])?;
        if !is_last {
            self.graph.outbox.push(Envelope { to: self.me, message: Message::Tick { clock: early_clock } });
        }
        Ok(())
    }

    pub fn advance(&mut self, level: usize, round: u64, early_clock: Time, reads: &[Time]) -> Result<()> {
        self.graph.advance(level, early_clock, reads, &self.statuses)?;
        if self.directive == Directive::Barrier(round) { self.graph.flush(level) } else { Ok(()) }
    }
}
