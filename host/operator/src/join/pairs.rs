//! Turns the pairs of rows that have met into a join's results.

use anyhow::Result;
use millrace_arithmetic::join::{HeldRows, JoinKind, LEFT, Needed, PairTime, Probe, RIGHT, RowId};
use millrace_data::{Batch, Column};

use super::{JoinSpec, Meeting, SideColumn};
use crate::{Context, RoundBudget, Unseen};

/// Gives the results of one round.
pub struct Emitter<'a, 'c> {
    pub spec: &'a JoinSpec,
    pub unseen: Unseen,
    pub meeting: &'a mut Meeting,
    pub budget: &'a mut RoundBudget,
    pub context: &'a mut Context<'c>,
}

/// Takes the rows of each side; those of one may be none, which gives nulls.
fn assemble(held: &HeldRows, time: PairTime, rows: [&[RowId]; 2], columns: &[SideColumn]) -> Batch {
    let lead = if rows[LEFT].is_empty() || time == PairTime::Right && !rows[RIGHT].is_empty() { RIGHT } else { LEFT };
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

impl Emitter<'_, '_> {
    fn emit(&mut self, held: &HeldRows, rows: [&[RowId]; 2]) {
        let batch = assemble(held, self.spec.rules.time, rows, &self.spec.outputs);
        self.budget.spend_bytes(batch.table.size());
        self.context.emit(batch);
    }

    /// Finds and gives about one batch of a probe's pairs.
    pub fn give_pairs(&mut self, held: &mut HeldRows, probe: &mut Probe) -> Result<()> {
        let (spec, kind) = (self.spec, self.spec.rules.kind);
        let needed = match spec.condition {
            _ if !kind.only_filters() => Needed::All,
            None => Needed::Any,
            Some(_) => Needed::AnyThatPasses,
        };
        let mut pairs = held.pairs(probe, needed);
        self.budget.spend_rows(pairs[LEFT].len());
        if pairs[LEFT].is_empty() {
            return Ok(());
        }
        self.meeting.note_match(self.context);
        if let Some(condition) = &spec.condition {
            let candidates = assemble(held, spec.rules.time, [&pairs[LEFT], &pairs[RIGHT]], &condition.columns);
            let passing = condition.passing_rows(candidates, self.context)?;
            pairs = pairs.map(|rows| passing.iter().map(|&pair| rows[pair as usize]).collect());
        }
        let [mut lefts, rights] = pairs;
        if kind.only_filters() {
            lefts.retain(|&id| held.note_match(LEFT, id));
            if kind == JoinKind::Semi {
                self.emit(held, [&lefts, &[]]);
            }
            return Ok(());
        }
        for (&left, &right) in lefts.iter().zip(&rights) {
            held.note_match(LEFT, left);
            held.note_match(RIGHT, right);
        }
        self.emit(held, [&lefts, &rights]);
        Ok(())
    }

    /// Takes rows that have expired with no match. Those whose matches it may have missed are left out.
    pub fn give_unmatched(&mut self, held: &HeldRows, side: usize, mut rows: Vec<RowId>) {
        let rules = self.spec.rules;
        if let Some(unseen) = self.unseen[1 - side] {
            rows.retain(|&id| rules.earliest_match(side, held.sides[side].time(id)) > unseen);
        }
        if self.spec.counts_unmatched(side) {
            self.meeting.unmatched += rows.len() as u64;
        }
        if rules.kind.keeps_unmatched(side) && !rows.is_empty() {
            self.emit(held, if side == LEFT { [&rows, &[]] } else { [&[], &rows] });
        }
    }
}
