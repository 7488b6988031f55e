//! Joins rows that come and go. Each row counts the different rows that it meets, so it is known when it has its first
//! match, and when it loses its last.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use millrace_arithmetic::join::{Bounds, JoinKind, LEFT, PairTime, RIGHT};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::changes::Sameness;
use millrace_data::time::Duration;
use millrace_data::{Batch, Column, PreciseTime, Time, complete_rows};
use millrace_state::Storage;

use super::due_keys::DueKeys;
use super::keyed_rows::{Counts, Gathered, HeldRow, KeyedRows};
use super::{never_given, promise, rows_of, settled_before, with_weights};
use crate::cold::RowCodec;
use crate::{Context, Data, JoinSpec, Operator, Port, RoundBudget, SideColumn};

pub struct ChangingJoinSpec {
    pub join: JoinSpec,
    /// Whether the rows of each side may be taken back.
    pub takes_changes: [bool; 2],
    /// With it, a row is given alone only when the watermark shows that it has no match, and rows are kept for this long
    /// after they could last be met. Without, it is given at once, and all are kept for good.
    pub correct_for: Option<Duration>,
}

impl ChangingJoinSpec {
    /// Whether a row is given without the other side's, as it now stands.
    fn stands_alone(&self, side: usize, counts: Counts) -> bool {
        match self.join.rules.kind {
            JoinKind::Semi => side == LEFT && counts.matches > 0,
            kind => kind.keeps_unmatched(side) && counts.matches == 0 && !counts.is_waiting,
        }
    }

    fn orders_by_time(&self) -> bool {
        self.correct_for.is_some() || self.join.rules.bounds != Bounds::default()
    }

    /// A key's rows are in order of their side and then, if that matters, of their time.
    fn push_order(&self, side: usize, time: PreciseTime, bytes: &mut Vec<u8>) {
        bytes.push(side as u8);
        if self.orders_by_time() {
            bytes.extend((time.time.0 ^ i64::MIN).to_be_bytes());
            bytes.extend(time.nanos.to_be_bytes());
        }
    }

    fn order_from(&self, side: usize, time: Time, bytes: &mut Vec<u8>) {
        bytes.clear();
        self.push_order(side, PreciseTime { time, nanos: 0 }, bytes);
    }
}

/// The time is zero if it does not matter.
fn side_and_time(row: &HeldRow) -> (usize, PreciseTime) {
    let order = row.order();
    let time = order[1..].first_chunk().zip(order.last_chunk()).map(|(&millis, &nanos)| PreciseTime {
        time: Time(i64::from_be_bytes(millis) ^ i64::MIN),
        nanos: u32::from_be_bytes(nanos),
    });
    (order[0].into(), time.unwrap_or_default())
}

fn time_of(batch: &Batch, row: usize) -> PreciseTime {
    let order = batch.order_of(row);
    PreciseTime { time: order.time, nanos: order.nanos }
}

/// Some rows of one side on their way through.
struct Probe {
    side: usize,
    batch: Batch,
    /// For each row that has been taken so far.
    rows: Vec<ProbingRow>,
}

struct ProbingRow {
    key: u32,
    held: HeldRow,
    /// 1 if it is new, -1 if its last copy goes, and otherwise 0.
    appearance: i64,
    /// Where its candidates end among those of all the rows.
    end: usize,
    /// As they were before.
    counts: Counts,
}

pub struct ChangingJoin {
    spec: Arc<ChangingJoinSpec>,
    codecs: [RowCodec; 2],
    rows: KeyedRows,
    timers: [DueKeys; 2],
    waiting: VecDeque<(usize, Batch)>,
    /// Those under which all that waited has been taken.
    watermarks: [Time; 2],
    has_backlog: bool,
}

impl ChangingJoin {
    pub fn new(spec: &Arc<ChangingJoinSpec>, storage: &Arc<Storage>) -> Self {
        Self {
            spec: spec.clone(),
            codecs: spec.join.sides.each_ref().map(RowCodec::new),
            rows: KeyedRows::new(storage),
            timers: ["left timers", "right timers"].map(|name| DueKeys::new(name, storage)),
            waiting: VecDeque::new(),
            watermarks: [Time::START; 2],
            has_backlog: false,
        }
    }

    /// Only a late event can still meet a row of this side that is before this time.
    fn closed_before(&self, side: usize) -> Time {
        self.spec.correct_for.map_or(Time::END, |_| self.spec.join.rules.expiry(side, self.watermarks[1 - side]))
    }

    /// Nothing can happen any more to a row of this side that is before this time.
    fn expired_before(&self, side: usize) -> Time {
        let settled = self.watermarks.map(|watermark| settled_before(watermark, self.spec.correct_for));
        let unmet = self.spec.join.rules.expiry(side, settled[1 - side]);
        match self.spec.correct_for {
            None => Time::START,
            Some(_) if self.spec.takes_changes[side] => unmet.min(settled[side]),
            Some(_) => unmet,
        }
    }

    /// Gives `take` each of the other side's rows that a row meets by its key and its time.
    fn candidates(
        &mut self,
        side: usize,
        row: &ProbingRow,
        mut take: impl FnMut(&HeldRow, &mut Counts) -> Result<()>,
    ) -> Result<()> {
        let (spec, time) = (&self.spec, side_and_time(&row.held).1);
        let ((first, last), mut start) = (spec.join.rules.reach(side, time.time), Vec::with_capacity(16));
        spec.order_from(1 - side, first, &mut start);
        for (other, counts) in self.rows.rows_from(row.key, &start) {
            let (other_side, other_time) = side_and_time(other);
            if other_side == side || other_time.time > last {
                break;
            }
            if spec.join.rules.meets_exactly(side, time, other_time) {
                take(other, counts)?;
            }
        }
        Ok(())
    }

    /// Takes rows into the state for as long as their candidates fit in about one batch. Returns those.
    fn gather(&mut self, probe: &mut Probe) -> Result<Gathered> {
        let (spec, side, batch) = (self.spec.clone(), probe.side, &probe.batch);
        let (layout, rules) = (&spec.join.sides[side], spec.join.rules);
        let keys = self.rows.number(&layout.keys_of(&batch.table), &batch.table.times)?;
        let mut can_meet = vec![false; keys.len()];
        complete_rows(&batch.table, rules.required(&layout.keys))
            .into_iter()
            .for_each(|row| can_meet[row as usize] = true);
        let waits_from = if rules.kind.keeps_unmatched(side) { self.closed_before(side) } else { Time::END };
        let (mut others, mut bytes) = (Gathered::new(&self.codecs[1 - side]), Vec::new());
        for (index, key) in keys.into_iter().enumerate() {
            let (time, weight) = (time_of(batch, index), batch.weight(index));
            spec.push_order(side, time, &mut bytes);
            let held = HeldRow::new(&mut bytes, &self.codecs[side], batch, index);
            let mut row = ProbingRow { key, held, appearance: 0, end: 0, counts: Counts::default() };
            let is_waiting = time.time >= waits_from;
            if can_meet[index] || spec.correct_for.is_some() && rules.kind.keeps_unmatched(side) {
                self.rows.update(key, row.held.clone(), |counts| {
                    counts.is_waiting |= counts.copies == 0 && is_waiting;
                    row.counts = *counts;
                    counts.copies += weight;
                });
                ensure!(row.counts.copies + weight >= 0, never_given());
                row.appearance = i64::from(row.counts.copies == 0) - i64::from(row.counts.copies + weight == 0);
            }
            if row.appearance > 0 && is_waiting {
                self.timers[side].set(time.time, self.rows.key_list(), key);
            }
            // To a row that is only tested, all the copies of another are as one.
            if can_meet[index] && (row.appearance != 0 || side == LEFT || !rules.kind.only_filters()) {
                self.candidates(side, &row, |other, counts| others.push(other, counts.copies))?;
            }
            row.end = others.weights.len();
            probe.rows.push(row);
            if Batch::is_full(
                others.weights.len(),
                others.bytes() + others.weights.len() * probe.rows[index].held.row().len(),
            ) {
                break;
            }
        }
        Ok(others)
    }

    /// Gives the changes that the first rows of a batch make, and leaves the others waiting.
    fn probe(&mut self, side: usize, batch: Batch, output: &mut Vec<Batch>, context: &mut Context) -> Result<()> {
        let (spec, mut probe) = (self.spec.clone(), Probe { side, batch, rows: Vec::new() });
        let others = self.gather(&mut probe)?.finish();
        let Probe { batch, rows, .. } = probe;
        if rows.len() < batch.table.len() {
            // Each of those might be cut off again, so it must not cost the whole batch.
            let rest = Vec::from_iter(rows.len() as u32..batch.table.len() as u32);
            rest.chunks(rows.len()).rev().for_each(|piece| self.waiting.push_front((side, batch.take(piece))));
        }
        let mut owners = Vec::new();
        (0..).zip(&rows).for_each(|(index, row)| owners.resize(row.end, index));
        let all = Vec::from_iter(0..owners.len() as u32);
        let passing = match &spec.join.condition {
            Some(condition) if !all.is_empty() => {
                let mut candidates = self.paired(side, (&batch, &owners), (&others, &all), &condition.columns);
                candidates.weights = owners.iter().map(|&row| batch.weight(row as usize)).collect();
                condition.passing_rows(candidates, context)?
            }
            _ => all,
        };
        if !spec.join.rules.kind.only_filters() && !passing.is_empty() {
            let own = Vec::from_iter(passing.iter().map(|&pair| owners[pair as usize]));
            let product =
                |(&row, &other): (&u32, &u32)| batch.weight(row as usize).checked_mul(others.weight(other as usize));
            let weights =
                own.iter().zip(&passing).map(product).collect::<Option<_>>().context("a row has too many copies")?;
            output.push(with_weights(
                self.paired(side, (&batch, &own), (&others, &passing), &spec.join.outputs),
                weights,
            ));
        }
        if spec.join.rules.kind != JoinKind::Inner {
            self.count_matches(side, &batch, rows, &passing, output)?;
        }
        Ok(())
    }

    /// Gives the rows that come to stand alone, or cease to. `passing` has the indexes of the candidates that are matches.
    fn count_matches(
        &mut self,
        side: usize,
        batch: &Batch,
        rows: Vec<ProbingRow>,
        mut passing: &[u32],
        output: &mut Vec<Batch>,
    ) -> Result<()> {
        let spec = self.spec.clone();
        let is_counted = |side: usize| {
            spec.join.rules.kind.keeps_unmatched(side) || spec.join.rules.kind == JoinKind::Semi && side == LEFT
        };
        let (mut others, mut own, mut start) = (Gathered::new(&self.codecs[1 - side]), Vec::new(), 0);
        for (index, row) in (0..).zip(rows) {
            let matching =
                passing.split_off(..passing.partition_point(|&pair| (pair as usize) < row.end)).unwrap_or_default();
            let mut candidate = std::mem::replace(&mut start, row.end) as u32;
            if is_counted(1 - side) && row.appearance != 0 && !matching.is_empty() {
                let mut matching = matching.iter().copied().peekable();
                self.candidates(side, &row, |other, counts| {
                    let stood_alone = spec.stands_alone(1 - side, *counts);
                    counts.matches += matching.next_if_eq(&candidate).map_or(0, |_| row.appearance);
                    candidate += 1;
                    match (stood_alone, spec.stands_alone(1 - side, *counts)) {
                        (false, true) => others.push(other, counts.copies),
                        (true, false) => others.push(other, -counts.copies),
                        _ => Ok(()),
                    }
                })?;
            }
            let matches = matching.len() as i64;
            own.extend(spec.stands_alone(side, Counts { matches, ..row.counts }).then_some(index));
            if is_counted(side) && row.appearance > 0 && matches > 0 {
                self.rows.update(row.key, row.held, |counts| counts.matches = matches);
            }
        }
        output.extend([self.alone(1 - side, others.finish()), self.alone(side, batch.take(&own))]);
        Ok(())
    }

    /// Takes some rows of the probing side, and for each the other side's row.
    fn paired(&self, side: usize, own: (&Batch, &[u32]), other: (&Batch, &[u32]), columns: &[SideColumn]) -> Batch {
        let sides = if side == LEFT { [own, other] } else { [other, own] };
        let time = self.spec.join.rules.time;
        let (lead, lead_rows) = sides[if time == PairTime::Right { RIGHT } else { LEFT }];
        let mut pairs = lead.outline(lead_rows);
        if time == PairTime::Later {
            let (right, right_rows) = sides[RIGHT];
            pairs
                .table
                .times
                .iter_mut()
                .zip(right_rows)
                .for_each(|(time, &row)| *time = right.table.times[row as usize].max(*time));
        }
        let gather =
            |&SideColumn { side, column }: &SideColumn| sides[side].0.table.columns[column].take(sides[side].1);
        pairs.table.columns = columns.iter().map(gather).collect();
        pairs
    }

    fn alone(&self, side: usize, mut rows: Batch) -> Batch {
        let column = |output: &SideColumn| match output.side == side {
            true => rows.table.columns[output.column].clone(),
            false => Column::of_nulls(rows.table.len()),
        };
        rows.table.columns = self.spec.join.outputs.iter().map(column).collect();
        rows
    }

    /// Gives about one batch of the rows that the watermark has shown to have no match.
    fn release_some(&mut self, side: usize) -> Result<Batch> {
        let due = self.timers[side].take_before(self.closed_before(side))?;
        let (mut released, mut start) = (Gathered::new(&self.codecs[side]), Vec::new());
        let mut timers = Vec::from_iter(self.rows.number(&due.keys, &[])?.into_iter().zip(due.times));
        timers.sort_unstable();
        timers.dedup();
        for (key, time) in timers {
            self.spec.order_from(side, time, &mut start);
            let is_due = |row: &HeldRow| matches!(side_and_time(row), (own, at) if own == side && at.time == time);
            for (row, counts) in self.rows.rows_from(key, &start).take_while(|(row, _)| is_due(row)) {
                if std::mem::take(&mut counts.is_waiting) && counts.matches == 0 {
                    released.push(row, counts.copies)?;
                }
            }
        }
        Ok(self.alone(side, released.finish()))
    }

    /// A key that is still in use is never swept, so it loses its old rows as it gets new ones.
    fn expire_in_keys_of(&mut self, side: usize, batch: &Batch) -> Result<()> {
        let (before, mut start) = (self.expired_before(side), Vec::new());
        if before == Time::START {
            return Ok(());
        }
        self.spec.order_from(side, Time::START, &mut start);
        for key in self.rows.number(&self.spec.join.sides[side].keys_of(&batch.table), &[])? {
            let is_expired = |row: &HeldRow, counts: &Counts| {
                !counts.is_waiting && matches!(side_and_time(row), (own, at) if own == side && at.time < before)
            };
            let rows = self.rows.rows_from(key, &start).take_while(|(row, counts)| is_expired(row, counts));
            for row in Vec::from_iter(rows.map(|(row, _)| row.clone())) {
                self.rows.update(key, row, |counts| counts.copies = 0);
            }
        }
        Ok(())
    }
}

impl Operator for ChangingJoin {
    fn accept(&mut self, Port(side): Port, data: Data, context: &mut Context) -> Result<()> {
        let Some(mut batch) = rows_of(data, true) else { return Ok(()) };
        let ChangingJoinSpec { join, correct_for, takes_changes } = &*self.spec;
        if !takes_changes[side] && !batch.weights.is_empty() {
            return Ok(());
        }
        if correct_for.is_some() && !join.rules.holds_for_ever(1 - side) {
            batch = context.without_too_late(batch, &join.sides[side].fields, |watermark| {
                settled_before(watermark, *correct_for)
            })?;
        }
        if side == RIGHT && join.rules.kind.only_filters() && !self.spec.orders_by_time() {
            batch.table.times.fill(Time(0));
            batch.nanos.clear();
        }
        self.expire_in_keys_of(side, &batch)?;
        self.waiting.push_back((side, batch));
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let (mut output, mut budget, mut sides) = (Vec::new(), RoundBudget::default(), [false; 2]);
        self.has_backlog = true;
        while self.has_backlog && !budget.is_spent() {
            let given = output.len();
            if let Some((side, batch)) = self.waiting.pop_front() {
                sides[side] = true;
                self.probe(side, batch, &mut output, context)?;
            } else {
                self.watermarks = [watermarks[LEFT], watermarks[RIGHT]];
                match [LEFT, RIGHT].into_iter().find(|&side| self.timers[side].has_any_before(self.closed_before(side)))
                {
                    Some(side) => output.push(self.release_some(side)?),
                    None => self.has_backlog = false,
                }
            }
            output[given..].iter().for_each(|batch| budget.spend_bytes(batch.table.size()));
        }
        output.retain(|batch| !batch.table.is_empty());
        if let Some(changes) = Batch::concatenated(output) {
            // A row that has only been there in passing must not reach an expression that would fail on it.
            let has_passing_rows = sides == [true; 2] || self.spec.join.rules.kind != JoinKind::Inner;
            let may_cancel = has_passing_rows && changes.weights.iter().any(|&weight| weight < 0);
            context.emit(if may_cancel { changes.consolidated(Sameness::ValuesAndTime) } else { changes });
        }
        if self.has_backlog {
            return Ok(Time::START);
        }
        self.rows.sweep(self.expired_before(LEFT).min(self.expired_before(RIGHT)));
        Ok(promise(self.spec.join.rules.watermark(self.watermarks), self.spec.correct_for))
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.rows.size() + self.timers.iter().map(DueKeys::size).sum::<usize>()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.timers.iter_mut().try_for_each(DueKeys::spill)?;
        self.rows.spill()
    }

    fn tend(&mut self) -> Result<u64> {
        self.timers.iter_mut().map(DueKeys::tend).chain([self.rows.tend()]).sum()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.timers.iter_mut().try_for_each(|timers| timers.save(state))?;
        self.rows.save(state)
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.timers.iter_mut().try_for_each(|timers| timers.restore(state))?;
        self.rows.restore(state, &self.spec.join.sides[LEFT])
    }
}
