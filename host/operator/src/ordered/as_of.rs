//! Gives each left row the latest right row of its key.
//!
//! The rows of both sides wait in one queue, widened to the left's columns, the right's, and one for their turn
//! within a millisecond. A right row has its keys in the left's columns too.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::join::{LEFT, RIGHT};
use millrace_checkpoint::stored::state::LatestRow;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Column, Field, KeyList, OwnedValue, Problem, Time, Value, complete_rows, heap_size};

use millrace_state::Storage;

use super::InOrder;
use crate::cold::{Keyed, Keys};
use crate::{Context, Layout, Meeting, Port, Unseen};

#[derive(Clone)]
pub struct AsOfSpec {
    /// For each side, the number of its columns, and those that are its keys.
    pub widths: [usize; 2],
    pub keys: [Vec<usize>; 2],
    /// The names of the right's columns.
    pub right_fields: Vec<String>,

    /// Whether a right row must be before the left one, and not only by then.
    pub is_strict: bool,
    /// How much older than the left row it may be, in milliseconds.
    pub tolerance: Option<i64>,
    /// The user has said how long the right side is waited for, and so accepts that a version may come after its rows.
    pub is_wait_stated: bool,
}

pub struct AsOf {
    spec: AsOfSpec,
    keys: Keys,
    /// By key number.
    latest: Vec<Option<(Time, Vec<OwnedValue>)>>,
    /// No right row has had more bytes.
    widest: usize,
    /// By key number, the time of the last left row that has been given, and the latest among the keys since swept.
    served_until: Vec<Time>,
    swept_until: Time,
    /// It has missed the versions up to this time.
    unseen: Option<Time>,
    /// Those of the rows that wait.
    fields: Vec<Field>,
    meeting: Meeting,
}

impl AsOf {
    pub fn new(spec: AsOfSpec, fields: Vec<Field>, storage: &Arc<Storage>) -> Self {
        Self {
            spec,
            keys: Keys::new(storage),
            latest: Vec::new(),
            widest: 0,
            served_until: Vec::new(),
            swept_until: Time::START,
            unseen: None,
            fields,
            meeting: Meeting::default(),
        }
    }

    /// Takes the versions that rows were given without, each with the time of the last such row.
    fn report_overtaken(&self, batch: &Batch, overtaken: &[(u32, Time)], context: &mut Context) -> Result<()> {
        let problem = |&(index, served): &(u32, Time)| Problem {
            index,
            message: format!(
                "a version of {} has come after `{}` gave the rows of its key up to {}, so it serves only later ones; \
                 to wait longer for a quiet table, give it a longer idle",
                Value::Time(batch.table.times[index as usize]),
                context.title,
                Value::Time(served),
            ),
        };
        let problems = Vec::from_iter(overtaken.iter().map(problem));
        if !self.spec.is_wait_stated {
            return context.reject(batch, &self.fields, &problems);
        }
        if let Some(first) = problems.into_iter().next() {
            context.diagnostics.warn(format!("overtaken {}", context.title), first.message);
        }
        Ok(())
    }

    fn resize(&mut self) {
        self.latest.resize(self.keys.recent.limit(), None);
        self.served_until.resize(self.keys.recent.limit(), Time::START);
    }

    /// Among rows of the same nanosecond.
    fn turn_of(&self, side: usize) -> i64 {
        i64::from((side == LEFT) != self.spec.is_strict)
    }
}

impl InOrder for AsOf {
    /// A version is never turned away, since later rows need it.
    fn earliest_open(&self, Port(side): Port, watermark: Time) -> Time {
        if side == RIGHT { Time::START } else { watermark }
    }

    fn begin_after(&mut self, unseen: Unseen) -> bool {
        self.unseen = unseen[RIGHT];
        true
    }

    fn admit(&mut self, Port(side): Port, mut batch: Batch, context: &mut Context) -> Result<Batch> {
        let AsOfSpec { widths, keys, .. } = &self.spec;
        self.meeting.note_rows(side, &batch.table, &keys[side], context);
        if side == RIGHT {
            batch = batch.take(&complete_rows(&batch.table, &keys[RIGHT]));
            self.widest = self.widest.max(batch.widest_row());
        }
        let rows = batch.table.len();
        let mut columns = [LEFT, RIGHT].map(|side| vec![Column::of_nulls(rows); widths[side]]);
        if side == RIGHT {
            for (&left, &right) in keys[LEFT].iter().zip(&keys[RIGHT]) {
                columns[LEFT][left] = batch.table.columns[right].clone();
            }
        }
        columns[side] = std::mem::take(&mut batch.table.columns);
        let turns = (0..rows).map(|row| 2 * i64::from(batch.order_of(row).nanos) + self.turn_of(side)).collect();
        batch.table.columns = columns.into_iter().flatten().chain([Column::of_wholes(turns)]).collect();
        Ok(batch)
    }

    fn take(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let ([left_width, right_width], table) = (self.spec.widths, &batch.table);
        let numbers = self.intern(&KeyList::matching(table, &self.spec.keys[LEFT]), &table.times)?;
        self.resize();
        let mut overtaken = Vec::new();
        let (mut lefts, mut found) = (Vec::new(), vec![Column::default(); right_width]);
        let rights_turn = i128::from(self.turn_of(RIGHT));
        for (row, number) in table.rows().zip(numbers) {
            let latest = &mut self.latest[number as usize];
            if matches!(row.get(left_width + right_width), Value::Whole(turn) if turn % 2 == rights_turn) {
                let served = self.served_until[number as usize].max(if latest.is_none() {
                    self.swept_until
                } else {
                    Time::START
                });
                if served > row.time() {
                    overtaken.push((row.index() as u32, served));
                }
                if latest.as_ref().is_none_or(|(time, _)| *time <= row.time()) {
                    *latest = Some((
                        row.time(),
                        row.exact_values().skip(left_width).take(right_width).map(Into::into).collect(),
                    ));
                }
                continue;
            }
            let oldest = self.spec.tolerance.map_or(Time::START, |tolerance| row.time().plus(-tolerance));
            let version = latest.as_ref().filter(|(time, _)| *time >= oldest);
            // A version that it has missed may lie between this one and the row.
            if self.unseen.is_some_and(|unseen| version.map_or(oldest, |(time, _)| *time) <= unseen) {
                continue;
            }
            self.served_until[number as usize] = row.time();
            let values = version.map(|(_, values)| values);
            match values {
                Some(_) => self.meeting.note_match(context),
                None => self.meeting.unmatched += 1,
            }
            for (index, column) in found.iter_mut().enumerate() {
                column.push(values.map_or(Value::Null, |values| values[index].get()));
            }
            lefts.push(row.index() as u32);
        }
        self.report_overtaken(&batch, &overtaken, context)?;
        batch.table.columns.truncate(left_width);
        let mut joined = batch.take(&lefts);
        joined.table.columns.extend(found);
        context.emit(joined);
        Ok(())
    }

    fn growth(&self) -> usize {
        self.widest
    }

    fn advance(&mut self, watermark: Time) -> Time {
        let stale_before = self.spec.tolerance.map(|tolerance| watermark.plus(-tolerance));
        self.keys.cold.expire_before(stale_before.unwrap_or(Time::START).max(Time::START.plus(1)));
        let latest = &self.latest;
        let is_stale = |number: u32, _| {
            latest[number as usize].as_ref().is_none_or(|(time, _)| stale_before.is_some_and(|before| *time < before))
        };
        for number in self.keys.recent.sweep(is_stale) {
            self.latest[number as usize] = None;
            self.swept_until =
                self.swept_until.max(std::mem::replace(&mut self.served_until[number as usize], Time::START));
        }
        watermark
    }

    fn size(&self) -> usize {
        let values = self.latest.iter().flatten().flat_map(|(_, values)| values);
        let rows = values.map(|value| size_of::<OwnedValue>() + heap_size(value)).sum::<usize>();
        self.keys.recent.size() + size_of_val(&self.latest[..]) + size_of_val(&self.served_until[..]) + rows
    }

    fn unmatched(&self) -> Option<u64> {
        Some(self.meeting.unmatched)
    }

    fn spill(&mut self) -> Result<()> {
        self.seal()?;
        self.evict()
    }

    fn tend(&mut self) -> Result<u64> {
        self.keys.cold.spine.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.save_keys(self.size(), state)?;
        self.meeting.save(state)
    }

    fn restore(&mut self, state: &StateReader, layout: &Layout) -> Result<()> {
        let fields = self.spec.right_fields.clone();
        // A name is then found by itself alone, as it is on disk.
        let respell = |LatestRow(row): &mut LatestRow| {
            let Some((_, saved)) = row else { return };
            for field in &fields {
                if let Some(place) = state.position_of(field, saved.iter().map(|(name, _)| name.as_str())) {
                    saved[place].0.clone_from(field);
                }
            }
        };
        self.restore_keys(state, layout, false, respell)?;
        self.meeting.restore(state)
    }
}

impl Keyed for AsOf {
    type Stored = LatestRow;

    fn keys(&self) -> &Keys {
        &self.keys
    }

    fn keys_mut(&mut self) -> &mut Keys {
        &mut self.keys
    }

    fn store(&self, key: u32) -> Result<LatestRow> {
        let store = |(time, values): &(Time, Vec<OwnedValue>)| {
            let named = self.spec.right_fields.iter().cloned().zip(values.iter().map(|value| value.get().into()));
            (time.0, named.collect())
        };
        Ok(LatestRow(self.latest[key as usize].as_ref().map(store)))
    }

    /// A key that has no version expires at once.
    fn times_on_disk(&self, key: u32, _: Time) -> (Time, Time) {
        (self.served_until[key as usize], self.latest[key as usize].as_ref().map_or(Time::START, |(time, _)| *time))
    }

    fn load(&mut self, states: Vec<(u32, Time, LatestRow)>) -> Result<()> {
        self.resize();
        for (key, served, LatestRow(row)) in states {
            self.served_until[key as usize] = served;
            let Some((time, mut saved)) = row else { continue };
            let value = |field: &String| {
                let place = saved.iter().position(|(name, _)| name == field);
                place.map(|place| OwnedValue::from(saved.swap_remove(place).1)).unwrap_or_default()
            };
            let values = Vec::from_iter(self.spec.right_fields.iter().map(value));
            self.widest = self.widest.max(values.iter().map(heap_size).sum());
            self.latest[key as usize] = Some((Time(time), values));
        }
        Ok(())
    }

    fn clear(&mut self) {
        let versions = std::mem::take(&mut self.latest);
        for (version, served) in versions.iter().zip(std::mem::take(&mut self.served_until)) {
            if version.is_none() {
                self.swept_until = self.swept_until.max(served);
            }
        }
    }
}
