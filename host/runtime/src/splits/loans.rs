//! In a cluster, only the first node looks for new splits. It tells the others of all that it finds, and each reads its share.
//!
//! A new split's events must be no later than they would be on one node. So the first node's watermark waits for every
//! node's splits, and stands still until all have heard of the new ones. No other node's watermark passes it.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::watermark::Slowest;
use millrace_connector::SplitProgress;
use millrace_data::{SplitId, Time};
use serde::{Deserialize, Serialize};

use super::SplitScheduler;

/// What one search has found.
#[derive(Clone, Serialize, Deserialize)]
pub struct FoundSplits {
    pub added: Vec<SplitProgress>,
    pub forgotten: Vec<SplitId>,
    pub are_new: bool,
}

#[derive(Default)]
pub struct Loans {
    /// How many searches this node knows the results of.
    searches: u64,
    /// On the first node, those that it has yet to send.
    unsent: Vec<FoundSplits>,
}

impl Loans {
    pub fn offer(&mut self, found: FoundSplits) {
        self.searches += 1;
        self.unsent.push(found);
    }
}

/// How far a node's input has come. The lists are by reading step.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeProgress {
    pub slowest: Vec<Option<Slowest>>,
    /// From the first node, for the steps that lend: the watermark that no other may pass.
    pub limits: Vec<Time>,
    pub searches: u64,
}

impl NodeProgress {
    /// That of a node that has not been heard from, whose splits may be the slowest.
    pub fn unknown(reads: usize) -> Self {
        let slowest = Slowest { is_idle: false, watermark: Time::START, has_lag: true };
        Self { slowest: vec![Some(slowest); reads], limits: vec![Time::START; reads], searches: 0 }
    }
}

impl SplitScheduler {
    pub fn lends(&self, read: usize) -> bool {
        self.topology.members > 1 && self.plan.lends_splits(&self.plan.reads[read])
    }

    /// Takes the progress of the other nodes, in their order. Returns that of this one, and each step's watermark.
    pub fn exchange_watermarks(&self, others: &[&NodeProgress]) -> (NodeProgress, Vec<Time>) {
        let state = &mut *self.lock();
        let reads = 0..self.plan.reads.len();
        let elsewhere = |read: usize| others.iter().filter_map(|node| *node.slowest.get(read)?).min();
        reads.clone().for_each(|read| state.table.watermarks.hear_of_elsewhere(read, elsewhere(read)));

        let mut own = NodeProgress { searches: state.loans.searches, ..NodeProgress::default() };
        let mut watermarks = Vec::new();
        for read in reads {
            let limit = if !self.lends(read) || state.has_ended_all {
                Time::END
            } else if self.topology.member > 0 {
                others[0].limits[read]
            } else if others.iter().any(|node| node.searches < own.searches) {
                Time::START
            } else {
                elsewhere(read).filter(|slowest| !slowest.is_idle).map_or(Time::END, |slowest| slowest.watermark)
            };
            let watermark = state.table.watermarks.announce_up_to(read, limit);
            own.slowest.push(state.table.watermarks.slowest_here(read));
            own.limits.push(if self.topology.member == 0 && self.lends(read) { watermark } else { Time::END });
            watermarks.push(watermark);
        }
        (own, watermarks)
    }

    pub fn has_news_of_loans(&self) -> bool {
        let state = self.lock();
        !state.loans.unsent.is_empty() || !state.table.ended_loans.is_empty()
    }

    /// What is to be told to the other nodes, and the borrowed splits whose ends are to be told to the first.
    pub fn take_news_of_loans(&self) -> (Vec<FoundSplits>, Vec<SplitProgress>) {
        let state = &mut *self.lock();
        (std::mem::take(&mut state.loans.unsent), std::mem::take(&mut state.table.ended_loans))
    }

    /// Takes what the first node has found. To open a split may block.
    pub fn borrow(self: &Arc<Self>, FoundSplits { added, forgotten, are_new }: FoundSplits) -> Result<()> {
        let open = |progress: SplitProgress| {
            let is_shared = self.plan.is_shared_among_members(&progress.split);
            self.open_if_ours(progress, is_shared, are_new)
        };
        let opened: Vec<_> = added.into_iter().map(open).collect::<Result<_>>()?;
        let state = &mut *self.lock();
        if !state.is_closed {
            opened.into_iter().for_each(|opened| self.insert(state, opened));
            forgotten.into_iter().for_each(|id| state.table.forget(id));
            state.loans.searches += 1;
            state.wake_worker(0);
            self.changed.notify_all();
        }
        Ok(())
    }

    /// Takes a split that another node has read to its end.
    pub fn take_back(&self, progress: SplitProgress) {
        self.lock().table.take_back(progress);
    }
}
