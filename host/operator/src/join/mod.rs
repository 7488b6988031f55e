//! Joins two streams, each row as it comes.

mod condition;
mod meeting;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
pub use condition::{ConditionSpec, SideColumn};
pub use meeting::{Meeting, MeetingReport};
use millrace_arithmetic::join::{HeldRows, JoinKind, JoinRules, LEFT, PairTime, Probe, RIGHT, RowId};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Column, Time};

use super::rows::{self, Layout};
use super::{Context, Data, Operator, Port, RoundBudget, Unseen};

pub struct JoinSpec {
    pub rules: JoinRules,
    pub sides: [Layout; 2],

    pub condition: Option<ConditionSpec>,
    pub outputs: Vec<SideColumn>,
}

pub struct Join {
    spec: Arc<JoinSpec>,
    held: HeldRows,

    /// The batches that have yet to be held, each with its side, and the last one that was.
    waiting: VecDeque<(usize, Batch)>,
    probe: Option<Probe>,
    has_backlog: bool,
    watermark: Time,
    unseen: Unseen,
    meeting: Meeting,
}

impl Join {
    pub fn new(spec: &Arc<JoinSpec>) -> Self {
        Self {
            spec: spec.clone(),
            held: HeldRows::new(spec.rules),

            waiting: VecDeque::new(),
            probe: None,
            has_backlog: false,
            watermark: Time::START,
            unseen: Unseen::default(),
            meeting: Meeting::default(),
        }
    }

    /// Takes the rows of each side; those of one may be none, which gives nulls.
    fn assemble(held: &HeldRows, time: PairTime, rows: [&[RowId]; 2], columns: &[SideColumn]) -> Batch {
        let lead =
            if rows[LEFT].is_empty() || time == PairTime::Right && !rows[RIGHT].is_empty() { RIGHT } else { LEFT };
        let mut batch = held.sides[lead].outline(rows[lead]);
        if time == PairTime::Later {
            for (time, &right) in batch.table.times.iter_mut().zip(rows[RIGHT]) {
                *time = held.sides[RIGHT].time(right).max(*time);
            }
        }
        let gather = |&SideColumn { side, column }: &SideColumn| match rows[side] {
            [] => Column::of_nulls(rows[lead].len()),
            rows => held.sides[side].column(rows, column),
        };
        batch.table.columns = columns.iter().map(gather).collect();
        batch
    }

    fn emit(&self, rows: [&[RowId]; 2], budget: &mut RoundBudget, context: &mut Context) {
        let batch = Self::assemble(&self.held, self.spec.rules.time, rows, &self.spec.outputs);
        budget.spend_bytes(batch.table.size());
        context.emit(batch);
    }

    /// Finds and gives the next pairs. Answers false if no rows are waiting.
    fn match_some(&mut self, budget: &mut RoundBudget, context: &mut Context) -> Result<bool> {
        let (spec, kind) = (self.spec.clone(), self.spec.rules.kind);
        let mut insert = |(side, batch): (usize, Batch)| self.held.insert(side, batch, &spec.sides[side].keys);
        let Some(mut probe) = self.probe.take().or_else(|| self.waiting.pop_front().map(&mut insert)) else {
            return Ok(false);
        };
        let mut pairs = self.held.pairs(&mut probe, kind.only_filters() && spec.condition.is_none());
        self.probe = Some(probe).filter(|probe| !probe.is_done());
        budget.spend_rows(pairs[LEFT].len());
        if pairs[LEFT].is_empty() {
            return Ok(true);
        }
        self.meeting.note_match(context);
        if let Some(condition) = &spec.condition {
            let candidates =
                Self::assemble(&self.held, spec.rules.time, [&pairs[LEFT], &pairs[RIGHT]], &condition.columns);
            let passing = condition.passing_rows(candidates, context)?;
            pairs = pairs.map(|rows| passing.iter().map(|&pair| rows[pair as usize]).collect());
        }
        let [mut lefts, rights] = pairs;
        if kind.only_filters() {
            lefts.retain(|&id| self.held.note_match(LEFT, id));
            if kind == JoinKind::Semi {
                self.emit([&lefts, &[]], budget, context);
            }
            return Ok(true);
        }
        for (&left, &right) in lefts.iter().zip(&rights) {
            self.held.note_match(LEFT, left);
            self.held.note_match(RIGHT, right);
        }
        self.emit([&lefts, &rights], budget, context);
        Ok(true)
    }

    /// Whether it means anything that a row of this side has had no match.
    fn counts_unmatched(&self, side: usize) -> bool {
        side == LEFT || !self.spec.rules.kind.only_filters()
    }

    /// Drops some of a side's rows that can meet no more. Answers false if there are none.
    fn expire_some(&mut self, side: usize, ports: [Time; 2], budget: &mut RoundBudget, context: &mut Context) -> bool {
        let rules = self.spec.rules;
        // Once both have ended, all is dropped at once.
        if ports == [Time::END; 2] && !rules.kind.keeps_unmatched(side) {
            return false;
        }
        let expired = self.held.sides[side].expired(rules.expiry(side, ports[1 - side]));
        let mut unmatched = Vec::from_iter(expired.iter().copied().filter(|&id| !self.held.sides[side].is_matched(id)));
        if let Some(unseen) = self.unseen[1 - side] {
            unmatched.retain(|&id| rules.earliest_match(side, self.held.sides[side].time(id)) > unseen);
        }
        if self.counts_unmatched(side) {
            self.meeting.unmatched += unmatched.len() as u64;
        }
        if rules.kind.keeps_unmatched(side) && !unmatched.is_empty() {
            self.emit(if side == LEFT { [&unmatched, &[]] } else { [&[], &unmatched] }, budget, context);
        }
        self.held.forget(side, &expired);
        !expired.is_empty()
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
            self.waiting.push_back((side, batch));
        }
        Ok(())
    }

    fn begin_after(&mut self, unseen: Unseen) {
        self.unseen = unseen;
    }

    /// Rows that wait came before these watermarks, so nothing expires until they have probed.
    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let (ports, mut budget) = ([watermarks[LEFT], watermarks[RIGHT]], RoundBudget::default());
        self.has_backlog = true;
        while self.has_backlog && !budget.is_spent() {
            self.has_backlog = self.match_some(&mut budget, context)?
                || [LEFT, RIGHT].into_iter().any(|side| self.expire_some(side, ports, &mut budget, context));
        }
        if !self.has_backlog {
            self.watermark = self.spec.rules.watermark(ports);
        }
        if self.watermark == Time::END {
            let counted = [LEFT, RIGHT].into_iter().filter(|&side| self.counts_unmatched(side));
            self.meeting.unmatched += counted.map(|side| self.held.sides[side].count_unmatched() as u64).sum::<u64>();
            self.held = HeldRows::new(self.spec.rules);
        }
        Ok(self.watermark)
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.held.size() + self.waiting.iter().map(|(_, batch)| batch.size()).sum::<usize>()
    }

    fn unmatched(&self) -> Option<u64> {
        Some(self.meeting.unmatched)
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        for (side, is_matched) in [(LEFT, false), (LEFT, true), (RIGHT, false), (RIGHT, true)] {
            self.spec.sides[side].save(group(side, is_matched), self.held.sides[side].copies(is_matched), state)?;
        }
        self.meeting.save(state)
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        let side_of = |saved: u8| if saved < group(RIGHT, false) { LEFT } else { RIGHT };
        let hold = |saved, batch| {
            let side = side_of(saved);
            let rows = self.held.insert(side, batch, &self.spec.sides[side].keys);
            if saved == group(side, true) {
                self.held.note_all_matched(rows);
            }
        };
        rows::restore(state, |saved| &self.spec.sides[side_of(saved)], hold)?;
        self.meeting.restore(state)
    }
}
