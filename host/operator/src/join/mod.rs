//! Joins two streams, each row as it comes: first with the other side's rows on disk, and then with those in memory.

mod cold;
mod cold_probe;
mod condition;
mod deferred;
mod join_rows;
mod meeting;
mod pairs;

use std::sync::Arc;

use anyhow::Result;
pub use condition::{ConditionSpec, SideColumn};
use join_rows::JoinRows;
pub use meeting::{Meeting, MeetingReport};
use millrace_arithmetic::join::{JoinRules, LEFT, RIGHT};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::Time;
use millrace_state::Storage;
use pairs::Emitter;

use super::rows::{self, Layout};
use super::{Context, Data, Operator, Port, RoundBudget, Unseen};

/// A job that resumes reads up to this many bytes of runs back into memory, if they fit. More would delay its first row.
const MOST_RELOADED: usize = 64 << 20;

pub struct JoinSpec {
    pub rules: JoinRules,
    pub sides: [Layout; 2],

    pub condition: Option<ConditionSpec>,
    pub outputs: Vec<SideColumn>,
    /// Its inputs will end, and no row expires before then, so its results may wait for that.
    pub may_defer: bool,
    /// The same holds, and no checkpoint will ask for rows that have all met.
    pub may_put_off: bool,
}

impl JoinSpec {
    /// Whether it means anything that a row of this side has had no match.
    fn counts_unmatched(&self, side: usize) -> bool {
        side == LEFT || !self.rules.kind.only_filters()
    }
}

pub struct Join {
    spec: Arc<JoinSpec>,
    storage: Arc<Storage>,
    rows: JoinRows,
    has_backlog: bool,
    watermark: Time,
    unseen: Unseen,
    meeting: Meeting,
}

impl Join {
    pub fn new(spec: &Arc<JoinSpec>, storage: &Arc<Storage>) -> Self {
        Self {
            spec: spec.clone(),
            storage: storage.clone(),
            rows: JoinRows::new(spec, storage),
            has_backlog: false,
            watermark: Time::START,
            unseen: Unseen::default(),
            meeting: Meeting::default(),
        }
    }
}

/// How the rows of a side are filed in a checkpoint.
fn group(side: usize, is_matched: bool) -> u8 {
    2 * side as u8 + u8::from(is_matched)
}

impl Operator for Join {
    fn accept(&mut self, Port(side): Port, data: Data, context: &mut Context) -> Result<()> {
        let Some(batch) = data.final_rows() else { return Ok(()) };
        let layout = &self.spec.sides[side];
        // The rows that it could meet are all held, unless they expire.
        let others_expire = !self.spec.rules.holds_for_ever(1 - side);
        let earliest_open = |watermark| if others_expire { watermark } else { Time::START };
        let batch = context.without_too_late(batch, &layout.fields, earliest_open)?;
        if !batch.table.is_empty() {
            self.meeting.note_rows(side, &batch.table, self.spec.rules.required(&layout.keys), context);
            self.rows.waiting.push_back((side, batch));
        }
        Ok(())
    }

    fn begin_after(&mut self, unseen: Unseen) {
        self.unseen = unseen;
    }

    /// Rows that wait came before these watermarks, so nothing expires until they have probed.
    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let (ports, mut budget) = ([watermarks[LEFT], watermarks[RIGHT]], RoundBudget::default());
        let emitter = &mut Emitter {
            spec: &self.spec,
            unseen: self.unseen,
            meeting: &mut self.meeting,
            budget: &mut budget,
            context,
        };
        self.has_backlog = true;
        while self.has_backlog && !emitter.budget.is_spent() {
            self.has_backlog = self.rows.match_some(ports.map(|port| port == Time::END), emitter)?
                || self.rows.expire_some(LEFT, ports, emitter)?
                || self.rows.expire_some(RIGHT, ports, emitter)?;
        }
        if !self.has_backlog {
            self.rows.has_evicted &= self.rows.has_runs();
            if self.rows.deferred.is_empty() {
                self.watermark = self.spec.rules.watermark(ports);
            }
        }
        if self.watermark == Time::END {
            let counted = [LEFT, RIGHT].into_iter().filter(|&side| self.spec.counts_unmatched(side));
            self.meeting.unmatched +=
                counted.map(|side| self.rows.held.sides[side].count_unmatched() as u64).sum::<u64>();
            self.rows = JoinRows::new(&self.spec, &self.storage);
        }
        Ok(self.watermark)
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.rows.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.rows.spill(&self.spec)
    }

    fn tend(&mut self) -> Result<u64> {
        self.rows.cold.iter_mut().map(|cold| cold.tend()).chain([self.rows.deferred.tend()]).sum()
    }

    fn unmatched(&self) -> Option<u64> {
        Some(self.meeting.unmatched)
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.meeting.save(state)?;
        if self.rows.has_runs() || self.size() > self.storage.most_saved_whole() {
            self.rows.seal(&self.spec)?;
            self.rows.deferred.save(state)?;
            return self.rows.cold.iter().try_for_each(|cold| cold.save(state));
        }
        for (side, is_matched) in [(LEFT, false), (LEFT, true), (RIGHT, false), (RIGHT, true)] {
            self.spec.sides[side].save(
                group(side, is_matched),
                self.rows.held.sides[side].copies(is_matched),
                state,
            )?;
        }
        Ok(())
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        let side_of = |saved: u8| if saved < group(RIGHT, false) { LEFT } else { RIGHT };
        let hold = |saved, batch| {
            let side = side_of(saved);
            self.rows.hold(side, batch, saved == group(side, true), &self.spec);
        };
        rows::restore(state, |saved| &self.spec.sides[side_of(saved)], hold)?;
        self.rows.cold.iter_mut().try_for_each(|cold| cold.restore(state))?;
        self.rows.deferred.restore(state)?;
        let most_reloaded = self.storage.most_loaded().min(MOST_RELOADED) as u64;
        self.rows.has_evicted = !self.rows.deferred.is_empty() || self.tend()? > most_reloaded;
        // Some workers may have saved their rows whole, and others in runs.
        if self.rows.has_evicted {
            self.rows.seal(&self.spec)?
        } else {
            self.rows.reload(&self.spec)?
        }
        self.meeting.restore(state)
    }
}
