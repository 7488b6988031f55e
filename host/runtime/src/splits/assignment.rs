//! Gives each split to a member and to its workers, and opens its reader.

use std::sync::{Arc, Weak};

use anyhow::Result;
use millrace_arithmetic::watermark::SplitMarks;
use millrace_connector::{Discovery, Polling, ReaderContext, Split, SplitProgress, SplitReader};
use millrace_data::SplitId;
use millrace_plan::Affinity;

use super::SplitScheduler;
use super::loans::FoundSplits;
use super::scheduler::State;
use super::table::Assignment;

/// A split on its way into the table.
pub(super) struct Opened {
    progress: SplitProgress,
    assignment: Assignment,
    reader: Option<Box<dyn SplitReader>>,
}

impl SplitScheduler {
    /// Adds a split that the job starts with. Every node knows them all, and reads its share. Answers whether this one does.
    pub fn add(self: &Arc<Self>, progress: SplitProgress) -> Result<bool> {
        let is_shared = self.plan.is_shared_among_members(&progress.split);
        let opened = self.open_if_ours(progress, is_shared, false)?;
        let is_read_here = opened.reader.is_some();
        self.insert(&mut self.lock(), opened);
        Ok(is_read_here)
    }

    /// Takes what a source's enumerator has found. `are_new` is false for the splits that came before this run.
    pub fn apply(self: &Arc<Self>, (read, source): (usize, usize), discovery: Discovery, are_new: bool) -> Result<()> {
        let Discovery { added, forgotten } = discovery;
        let step = &self.plan.reads[read];
        let is_lent = self.lends(read) && step.inputs[source].source.lends_splits();
        let mut opened = Vec::new();
        for new in added {
            let split = Split { id: new.id, read, source, kind: new.kind };
            let is_shared = is_lent && self.plan.is_shared_among_members(&split);
            let progress =
                SplitProgress { position: new.position, is_done: new.is_done, ..SplitProgress::unread(split) };
            opened.push(self.open_if_ours(progress, is_shared, are_new)?);
        }
        let state = &mut *self.lock();
        if state.is_closed || opened.is_empty() && forgotten.is_empty() {
            return Ok(());
        }
        let yearless_time = state.table.latest_yearless_time(read);
        let marks = SplitMarks { learned_lag: state.table.watermarks.longest_lag([read]), ..SplitMarks::default() };
        let ids = Vec::from_iter(opened.iter().map(|opened| opened.progress.split.id));
        for mut opened in opened {
            opened.progress = SplitProgress { yearless_time, marks, ..opened.progress };
            self.insert(state, opened);
        }
        forgotten.iter().for_each(|&id| state.table.forget(id));
        if is_lent {
            let added = ids.iter().filter_map(|&id| Some(state.table.progress(state.table.get(id)?))).collect();
            state.loans.offer(FoundSplits { added, forgotten, are_new });
            state.wake_worker(0);
        }
        self.changed.notify_all();
        Ok(())
    }

    pub(super) fn open_if_ours(
        self: &Arc<Self>,
        progress: SplitProgress,
        is_shared: bool,
        is_new: bool,
    ) -> Result<Opened> {
        let members = if is_shared { self.topology.members } else { 1 };
        let number = progress.split.id.0 as usize;
        if number % members != self.topology.member {
            return Ok(Opened { progress, assignment: Assignment::default(), reader: None });
        }
        let reader = self.open(&progress, is_new)?;
        let is_borrowed = self.topology.member > 0 && self.lends(progress.split.read) && reader.is_some();
        let assignment = Assignment { is_borrowed, ..self.assign(&progress.split, number / members) };
        Ok(Opened { progress, assignment, reader })
    }

    pub(super) fn insert(&self, state: &mut State, Opened { progress, assignment, reader }: Opened) {
        let rules = self.plan.reads[progress.split.read].rules_for(&progress.split);
        state.table.add(progress, rules, assignment, reader, self.clock.now());
    }

    pub fn new_id(&self) -> Result<SplitId> {
        let State { next_split, table, .. } = &mut *self.lock();
        SplitId::take_free(next_split, |id| table.get(id).is_some())
    }

    /// `number` spreads the splits of a node over its workers.
    fn assign(&self, split: &Split, number: usize) -> Assignment {
        let read = &self.plan.reads[split.read];
        let count = self.plan.vertices[read.vertex].parallelism.min(self.topology.workers);
        let own = if read.affinity == Affinity::FirstWorker { 0 } else { number % count };
        match split.kind.polling() {
            Polling::Inline => Assignment { workers: own..own + 1, ..Assignment::default() },
            _ => Assignment {
                workers: 0..count,
                owner: (read.affinity != Affinity::None).then_some(own),
                is_borrowed: false,
            },
        }
    }

    fn open(
        self: &Arc<Self>,
        SplitProgress { split, position, is_done, .. }: &SplitProgress,
        is_new: bool,
    ) -> Result<Option<Box<dyn SplitReader>>> {
        if *is_done {
            return Ok(None);
        }
        let (read, scheduler, id) = (&self.plan.reads[split.read], Arc::downgrade(self), split.id);
        let context = ReaderContext {
            id,
            position: position.clone(),
            is_new,
            is_text: read.extract.is_text,
            sample: read.sample.clone(),
            accepts_loss: self.accepts_loss,
            range_test: read.range_test.clone(),
            waker: Arc::new(move || Self::wake(&scheduler, id)),
        };
        self.plan.source_of(split).reader(&split.kind, context).map(Some)
    }

    fn wake(scheduler: &Weak<Self>, id: SplitId) {
        let Some(scheduler) = scheduler.upgrade() else { return };
        if let Some(state) = scheduler.lock().table.get_mut(id) {
            state.is_woken = true;
        }
        scheduler.changed.notify_all();
    }
}
