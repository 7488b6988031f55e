//! Holds rows until the watermark has passed them, and hands them in order to whatever depends on that.

mod as_of;
mod dedup;
mod framed;
mod lagged;
mod over;
mod range;
mod slice;

use std::sync::Arc;

use anyhow::Result;
pub use as_of::AsOfSpec;
pub use framed::{Edge, FramedCall, FramedFunction, FramedSpec, Reading};
use millrace_arithmetic::ordered::{Cutoffs, RowOrder};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::Duration;
use millrace_data::{Batch, KeyTable, Time};
use millrace_state::Storage;
pub use over::{Frame, OverCall, OverFunction, OverSpec};

use super::cold::RowQueue;
use super::rows::{self, Layout};
use super::{Context, Data, Operator, Port, RetimeSpec, RoundBudget, Unseen};

/// Fewer rows than this are not worth pruning.
const FEWEST_PRUNED: usize = 1 << 16;
/// About the bytes of state that a row with a new key adds.
const STATE_PER_ROW: usize = 256;

pub struct OrderedSpec {
    /// That of the rows as they are held.
    pub layout: Layout,
    /// The columns that it takes as text, as the processor after it does.
    pub spelled: Vec<usize>,
    /// Unless time leads, nothing is given before the end.
    pub order: RowOrder,
    /// The rows have no times, and arrive in the order in which they were read, so none need wait.
    pub arrives_in_order: bool,
    /// No use is made of a key's rows after this many.
    pub top: Option<usize>,
    pub task: Task,
}

pub enum Task {
    /// Passes on the rows from `offset` on, and no more than `limit`.
    Slice {
        offset: u64,
        limit: Option<u64>,
    },
    /// With `passes_nulls`, a row whose keys are all null is no duplicate.
    Dedup {
        span: Option<Duration>,
        passes_nulls: bool,
    },
    Over(OverSpec),
    Framed(FramedSpec),
    AsOf(AsOfSpec),
    /// Takes new times, whose watermark is `lag` behind the newest. Without one, it learns one.
    Retime {
        spec: Arc<RetimeSpec>,
        lag: Option<Duration>,
    },
}

impl OrderedSpec {
    /// Whether it matters to the results if a row comes below the watermark.
    pub fn uses_time(&self) -> bool {
        let RowOrder { time_leads, nanos_lead, keys, .. } = &self.order;
        let has_own_order = *nanos_lead || !keys.is_empty();
        *time_leads
            && !self.arrives_in_order
            && match &self.task {
                Task::Slice { .. } => has_own_order,
                // Rows that are the same in every field have no first.
                Task::Dedup { span, .. } => span.is_some() || self.layout.keys.len() < self.layout.fields.len(),
                Task::Over(_) | Task::Framed(_) | Task::AsOf(_) => true,
                Task::Retime { .. } => false,
            }
    }

    /// How long after a row the results of its key may depend on it, if there is a limit.
    pub fn memory_span(&self) -> Option<i64> {
        match &self.task {
            Task::Dedup { span, .. } => span.map(|span| span.0),
            Task::Over(over) => over.horizon,
            Task::Framed(framed) => framed.horizon,
            Task::AsOf(as_of) => as_of.tolerance,
            Task::Slice { .. } | Task::Retime { .. } => None,
        }
    }
}

/// What is done with the rows.
trait InOrder {
    /// Checks rows as they come, and gives them as they are to be held.
    fn admit(&mut self, _port: Port, batch: Batch, _context: &mut Context) -> Result<Batch> {
        Ok(batch)
    }

    /// The earliest time that it can still take on a port that has this watermark.
    fn earliest_open(&self, _port: Port, watermark: Time) -> Time {
        watermark
    }

    /// Answers whether it sees to it itself that no result depends on the rows that it has missed.
    fn begin_after(&mut self, _unseen: Unseen) -> bool {
        false
    }

    fn needs_peers_together(&self) -> bool {
        false
    }

    /// The most bytes that it may add to a row.
    fn growth(&self) -> usize {
        0
    }

    /// Takes the next rows.
    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()>;

    /// Gives about one batch of the rows that have waited for this watermark. Answers whether it has more.
    fn release(&mut self, _watermark: Time, _context: &mut Context) -> Result<bool> {
        Ok(false)
    }

    /// Learns that no row is left before this time, and returns the same promise for its output.
    fn advance(&mut self, watermark: Time) -> Time {
        watermark
    }

    fn size(&self) -> usize {
        0
    }

    fn unmatched(&self) -> Option<u64> {
        None
    }

    fn spill(&mut self) -> Result<()> {
        Ok(())
    }

    fn tend(&mut self) -> Result<u64> {
        Ok(0)
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()>;

    fn restore(&mut self, state: &StateReader, layout: &Layout) -> Result<()>;
}

pub struct Ordered {
    spec: Arc<OrderedSpec>,
    queue: RowQueue,
    cutoffs: Option<Cutoffs>,
    task: Box<dyn InOrder>,
    has_backlog: bool,
    /// The task has rows to give, and takes no more until it has, since it can spill only then.
    is_releasing: bool,
    has_ended: bool,
    /// The most rows that it takes in a round, since nothing spills within one.
    most_taken: usize,
    left_by_last_pruning: usize,
    /// The results up to this time depend on rows that it has missed, and are not given.
    unsure_until: Option<Time>,
}

impl Ordered {
    pub fn new(spec: &Arc<OrderedSpec>, storage: &Arc<Storage>) -> Self {
        let keys = spec.layout.keys.clone();
        let task: Box<dyn InOrder> = match &spec.task {
            &Task::Slice { offset, limit } => Box::new(slice::Slice::new(offset, limit)),
            &Task::Dedup { span, passes_nulls } => Box::new(dedup::Dedup::new(keys, span, passes_nulls, storage)),
            Task::Over(over) => Box::new(over::Over::new(over.clone(), keys, spec.order.clone(), storage)),
            Task::Framed(framed) => Box::new(framed::Framed::new(framed.clone(), keys, spec.order.clone(), storage)),
            Task::AsOf(as_of) => Box::new(as_of::AsOf::new(as_of.clone(), spec.layout.fields.clone(), storage)),
            Task::Retime { spec, lag } => Box::new(lagged::Lagged::new(spec, *lag)),
        };
        let is_sorted_by_keys = !spec.order.time_leads && !spec.order.keys.is_empty();
        Self {
            spec: spec.clone(),
            queue: RowQueue::new(&spec.order, storage),
            cutoffs: if is_sorted_by_keys {
                spec.top.and_then(|top| Cutoffs::new(top, &spec.layout.keys))
            } else {
                None
            },
            task,
            has_backlog: false,
            is_releasing: false,
            has_ended: false,
            most_taken: (storage.most_loaded() / STATE_PER_ROW).max(1),
            left_by_last_pruning: 0,
            unsure_until: None,
        }
    }

    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let first = context.output.len();
        self.task.take(batch, context)?;
        self.withhold_unsure(&mut context.output[first..]);
        Ok(())
    }

    fn withhold_unsure(&self, output: &mut [Data]) {
        let Some(until) = self.unsure_until else { return };
        for data in output {
            if let Data::Rows(batch) = data {
                let unsure = Vec::from_iter(
                    (0..).zip(&batch.table.times).filter(|(_, time)| **time <= until).map(|(row, _)| row),
                );
                *batch = std::mem::take(batch).without(unsure);
            }
        }
    }

    fn spill_queue(&mut self) -> Result<()> {
        if let Some(top) = self.spec.top {
            self.prune(top)?;
            self.left_by_last_pruning = 0;
            self.cutoffs = self.cutoffs.take().and_then(|_| Cutoffs::new(top, &self.spec.layout.keys));
        }
        self.queue.spill(&self.spec.layout)
    }

    /// Pruning looks at every row, so it waits until it may drop most of them.
    fn pruning_threshold(&self) -> usize {
        let likely_kept = self.left_by_last_pruning.max(self.cutoffs.as_ref().map_or(0, |cutoffs| cutoffs.most_rows()));
        FEWEST_PRUNED.max(3 * likely_kept)
    }

    /// Keeps only the first rows of each key, among those in memory.
    fn prune(&mut self, top: usize) -> Result<()> {
        let mut all = self.queue.rows.split_off_resident();
        let (mut keys, mut counts) = (KeyTable::default(), Vec::new());
        while let Some(batch) = all.pop(Time::END, 0, false)? {
            let numbers = keys.intern_matching(&batch.table, &self.spec.layout.keys);
            counts.resize(keys.list.len(), 0);
            let is_past_top = |&(_, key): &(u32, u32)| {
                counts[key as usize] += 1;
                counts[key as usize] > top
            };
            self.queue.rows.push(batch.without((0..).zip(numbers).filter(is_past_top).map(|(row, _)| row)));
        }
        self.left_by_last_pruning = self.queue.rows.resident_rows();
        Ok(())
    }
}

impl Operator for Ordered {
    fn accept(&mut self, port: Port, data: Data, context: &mut Context) -> Result<()> {
        let Some(batch) = data.final_rows() else { return Ok(()) };
        let mut batch = self.task.admit(port, batch, context)?;
        if self.spec.uses_time() {
            let earliest_open = |watermark| self.task.earliest_open(port, watermark);
            batch = context.without_too_late(batch, &self.spec.layout.fields, earliest_open)?;
        }
        if self.spec.arrives_in_order {
            return self.take(batch, context);
        }
        match &mut self.cutoffs {
            Some(cutoffs) => {
                self.queue.rows.push_chosen(batch, |rows| cutoffs.contenders(&rows.batch.table, rows.prefixes()))
            }
            None => self.queue.rows.push(batch),
        }
        if let Some(top) = self.spec.top
            && self.queue.rows.resident_rows() > self.pruning_threshold()
        {
            self.prune(top)?;
        }
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let (input, time_leads) = (watermarks.iter().copied().min().unwrap_or(Time::END), self.spec.order.time_leads);
        let due = if time_leads || input == Time::END { input } else { Time::START };
        let mut budget = RoundBudget::default();
        while !self.is_releasing
            && !budget.is_spent()
            && budget.rows < self.most_taken
            && let Some(batch) = self.queue.rows.pop(due, self.task.growth(), self.task.needs_peers_together())?
        {
            budget.spend_rows(batch.table.len());
            budget.spend_bytes(batch.table.size() + batch.table.len() * self.task.growth());
            self.take(batch, context)?;
        }
        let overdue = self.queue.rows.next_time().filter(|&next| next < due);
        let reached = overdue.map_or(due, |next| if time_leads { next } else { Time::START });
        let first = context.output.len();
        self.is_releasing = self.task.release(reached, context)?;
        self.has_backlog = self.is_releasing || overdue.is_some();
        self.withhold_unsure(&mut context.output[first..]);
        // It is not advanced again once it has promised the end.
        let watermark = self.task.advance(reached).min(Time::END.plus(-i64::from(self.has_backlog)));
        self.has_ended = watermark == Time::END;
        Ok(watermark)
    }

    /// What remembers rows for ever could never be sure, so it starts afresh.
    fn begin_after(&mut self, unseen: Unseen) {
        if !self.task.begin_after(unseen) {
            self.unsure_until = unseen[0].zip(self.spec.memory_span()).map(|(unseen, span)| unseen.plus(span));
        }
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.queue.rows.size() + self.cutoffs.as_ref().map_or(0, Cutoffs::size) + self.task.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        let (all, in_task) = (self.size(), self.task.size());
        if in_task >= all / 4 {
            self.task.spill()?;
        }
        if all - in_task >= all / 4 { self.spill_queue() } else { Ok(()) }
    }

    fn tend(&mut self) -> Result<u64> {
        Ok(self.queue.bytes_on_disk() + self.task.tend()?)
    }

    fn unmatched(&self) -> Option<u64> {
        self.task.unmatched()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        if !self.queue.saves_whole(self.queue.rows.size()) {
            self.spill_queue()?;
        }
        self.queue.save_runs(&self.spec.layout, state)?;
        self.spec.layout.save(0, self.queue.rows.copies(), state)?;
        // No row will ask what it remembers of its keys.
        if self.has_ended && self.task.size() > 0 { Ok(()) } else { self.task.save(state) }
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.queue.restore_runs(&self.spec.layout, state)?;
        rows::restore(state, |_| &self.spec.layout, |_, batch| self.queue.rows.push(batch))?;
        self.task.restore(state, &self.spec.layout)
    }
}
