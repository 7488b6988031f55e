//! Totals and windows whose results are given as they change.

mod results;
mod table;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use millrace_arithmetic::window::Shape;
use millrace_checkpoint::stored::state::NewestTime;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::Duration;
use millrace_data::{Batch, KeyList, Table, Time, changes, time_range};
use millrace_state::Storage;
use results::Reviews;
use smallvec::SmallVec;
use table::GroupTable;

use super::due_keys::DueKeys;
use super::keyed_rows::newest_saved;
use super::{never_given, promise, rows_of, settled_before};
use crate::cold::Keyed;
use crate::{Context, Data, Layout, Operator, Port, RoundBudget, Unseen, WindowSpec};

pub struct GroupsSpec {
    pub windows: Arc<WindowSpec>,
    /// Whether its rows may be taken back.
    pub takes_changes: bool,
    /// With it, a window is first given when it closes, and is kept for this long after that. Without, it is given at
    /// once, and kept for good.
    pub correct_for: Option<Duration>,
    /// In milliseconds, how long after a row a window that holds it may end.
    pub longest_window: i64,
}

pub struct Groups {
    spec: Arc<GroupsSpec>,
    layout: Layout,
    table: GroupTable,
    timers: DueKeys,
    waiting: Vec<Batch>,
    /// The parts that have changed in this step, each by its key's number and its span.
    touched: Vec<(u32, Range<Time>)>,
    /// By slot, whether its part is among those.
    is_touched: Vec<bool>,
    is_numeric: Vec<Option<bool>>,
    watermark: Time,
    has_begun: bool,
    has_backlog: bool,
    /// The windows that start by this time lack events that came before it began, and are not given.
    incomplete_until: Option<Time>,
}

impl Groups {
    pub fn new(spec: &Arc<GroupsSpec>, storage: &Arc<Storage>) -> Self {
        let WindowSpec { input, keys, zone, arguments, .. } = &*spec.windows;
        Self {
            spec: spec.clone(),
            layout: Layout::matching(input.clone(), keys.clone(), zone.clone()),
            table: GroupTable::new(spec, storage),
            timers: DueKeys::new("timers", storage),
            waiting: Vec::new(),
            touched: Vec::new(),
            is_touched: Vec::new(),
            is_numeric: vec![None; arguments.len()],
            watermark: Time::START,
            has_begun: false,
            has_backlog: false,
            incomplete_until: None,
        }
    }

    fn has_row_for_none(&self) -> bool {
        let WindowSpec { window, keys, has_row_for_none, .. } = &*self.spec.windows;
        *has_row_for_none && keys.is_empty() && window.shape.is_totals()
    }

    fn add(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let windows = self.spec.windows.clone();
        let (values, problems) = windows.check_arguments(&batch, &mut self.is_numeric, context)?;
        if !problems.is_empty() {
            let good = context.without_bad(batch, &windows.input, problems)?;
            return self.add(good, context);
        }
        if self.spec.correct_for.is_some() {
            self.table.newest = self.table.newest.max(time_range(&batch.table.times).1);
        }
        let keys = self.table.number(&self.layout.keys_of(&batch.table))?;
        let slots = self.slots_of(&batch, &keys, &windows.window.shape)?;
        self.table.make_room();
        for (states, values) in self.table.states.iter_mut().zip(&values) {
            states.change(&slots, &batch.weights, &values.events(&batch));
        }
        Ok(())
    }

    /// Finds or makes the part of each row, and counts the row there.
    fn slots_of(&mut self, batch: &Batch, keys: &[u32], shape: &Shape) -> Result<Vec<u32>> {
        let (mut slots, mut frame, mut bytes) = (Vec::with_capacity(keys.len()), Time(0)..Time(0), Vec::new());
        for (row, (&key, &time)) in keys.iter().zip(&batch.table.times).enumerate() {
            let span = match shape {
                Shape::Frames(_) if frame.contains(&time) => frame.clone(),
                Shape::Frames(grid) => {
                    frame = grid.frame_at(time).1;
                    frame.clone()
                }
                Shape::Sessions { gap } => time..time.plus(gap.0),
            };
            let index = match self.table.groups[key as usize].timeline.find_part(span.start) {
                Ok(index) => index,
                Err(index) => {
                    let part = self.table.new_part(span.clone());
                    let group = &mut self.table.groups[key as usize];
                    group.timeline.parts.insert(index, part);
                    if group.key.is_empty() {
                        bytes.clear();
                        self.layout
                            .keys
                            .iter()
                            .for_each(|&column| changes::encode(batch.table.columns[column].get(row), &mut bytes));
                        group.key = SmallVec::from_slice(&bytes);
                    }
                    index
                }
            };
            let part = &mut self.table.groups[key as usize].timeline.parts[index];
            part.rows = part.rows.saturating_add(batch.weight(row));
            ensure!(part.rows >= 0, never_given());
            slots.push(part.slot);
            if self.is_touched.len() <= part.slot as usize {
                self.is_touched.resize(part.slot as usize + 1, false);
            }
            if !std::mem::replace(&mut self.is_touched[part.slot as usize], true) {
                self.touched.push((key, span));
            }
        }
        Ok(slots)
    }

    /// Drops a part that has no rows left. Where none is ever taken back, the parts of a session become one.
    fn tidy_part(&mut self, key: u32, span: &Range<Time>) {
        let timeline = &mut self.table.groups[key as usize].timeline;
        let Ok(index) = timeline.find_part(span.start) else { return };
        let slot = timeline.parts[index].slot;
        self.is_touched[slot as usize] = false;
        if timeline.parts[index].rows == 0 {
            timeline.parts.remove(index);
            return self.table.free(slot, None);
        }
        if self.spec.takes_changes {
            return;
        }
        let joins_earlier = index > 0 && timeline.parts[index - 1].span.end > span.start;
        let first = index - usize::from(joins_earlier);
        while let [kept, next, ..] = &mut self.table.groups[key as usize].timeline.parts[first..]
            && next.span.start < kept.span.end
        {
            kept.span.end = kept.span.end.max(next.span.end);
            kept.rows += next.rows;
            let (from, into) = (next.slot, kept.slot);
            self.table.groups[key as usize].timeline.parts.remove(first + 1);
            self.is_touched.get_mut(from as usize).into_iter().for_each(|is_touched| *is_touched = false);
            self.table.free(from, Some(into));
        }
    }

    /// The windows that end by this have results.
    fn shown_until(&self) -> Time {
        if self.spec.correct_for.is_some() && self.spec.windows.early.is_none() { self.watermark } else { Time::END }
    }

    /// Brings some keys' results up to date. Each comes with the spans of its parts that have changed, which rise.
    fn review<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a [(u32, Range<Time>)]>,
        context: &mut Context,
    ) -> Result<()> {
        let (spec, shown_until) = (self.spec.clone(), self.shown_until());
        let (shape, has_row_for_none) = (&spec.windows.window.shape, self.has_row_for_none());
        let (mut reviews, mut windows, mut reviewed) = (Reviews::default(), Vec::new(), Vec::new());
        for of_key in keys {
            let key = of_key[0].0;
            let group = &mut self.table.groups[key as usize];
            let spans = of_key.iter().map(|(_, span)| span.clone()).filter(|span| !span.is_empty());
            group.timeline.add_windows_of(shape, spans, shown_until, &mut windows);
            if spec.correct_for.is_some() {
                let mut after = std::mem::replace(&mut group.closed_until, self.watermark);
                while let Some(window) =
                    group.timeline.next_window(shape, after).filter(|window| window.end <= self.watermark)
                {
                    after = window.end;
                    windows.push(window);
                }
                reviewed.push(key);
            }
            windows.sort_unstable_by_key(|window| (window.end, window.start));
            windows.dedup();
            for window in windows.drain(..) {
                let parts = group.timeline.parts_of(shape, &window);
                let is_complete = self.incomplete_until.is_none_or(|until| window.start > until);
                match (has_row_for_none || !parts.is_empty()) && window.end <= shown_until && is_complete {
                    true => reviews.keep(key, window, parts.iter().map(|part| part.slot)),
                    false => reviews.remove(key, window),
                }
            }
            if reviews.is_full() {
                self.give(std::mem::take(&mut reviews), context)?;
            }
        }
        self.give(reviews, context)?;
        reviewed.into_iter().for_each(|key| self.look_ahead(key));
        Ok(())
    }

    fn give(&mut self, reviews: Reviews, context: &mut Context) -> Result<()> {
        let final_until = if context.is_cut_short { Time::START } else { self.watermark };
        context.emit(reviews.changes(&mut self.table, &self.spec, final_until)?);
        Ok(())
    }

    /// Drops what no late event can reach, and sets a timer for the key's next window.
    fn look_ahead(&mut self, key: u32) {
        let shape = &self.spec.windows.window.shape;
        let group = &mut self.table.groups[key as usize];
        let expired =
            Vec::from_iter(group.timeline.expire(shape, settled_before(self.watermark, self.spec.correct_for)));
        if group.due <= self.watermark {
            group.due = Time::END;
        }
        if let Some(next) = group.timeline.next_window(shape, self.watermark).filter(|next| next.end < group.due) {
            group.due = next.end;
            self.timers.set(next.end.plus(-1), self.table.keys.recent.list(), key);
        }
        expired.into_iter().for_each(|part| self.table.free(part.slot, None));
    }

    fn review_touched(&mut self, context: &mut Context) -> Result<()> {
        let mut touched = std::mem::take(&mut self.touched);
        touched.sort_unstable_by_key(|(key, span)| (*key, span.start));
        touched.iter().for_each(|(key, span)| self.tidy_part(*key, span));
        if !std::mem::replace(&mut self.has_begun, true) && self.has_row_for_none() && touched.is_empty() {
            let only_key = KeyList::matching(&Table { times: vec![Time(0)], columns: Vec::new() }, &[]);
            touched.push((self.table.number(&only_key)?[0], Time(0)..Time::END));
        }
        self.review(touched.chunk_by(|one, next| one.0 == next.0), context)
    }

    /// Answers how many keys it has looked at.
    fn review_some_due(&mut self, context: &mut Context) -> Result<usize> {
        let due = self.timers.take_before(self.watermark)?;
        let mut keys = self.table.number(&due.keys)?;
        keys.sort_unstable();
        keys.dedup();
        let untouched = Vec::from_iter(keys.into_iter().map(|key| (key, Time(0)..Time(0))));
        self.review(untouched.chunks(1), context).map(|()| untouched.len())
    }
}

impl Operator for Groups {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        let Some(mut batch) = rows_of(data, self.spec.takes_changes) else { return Ok(()) };
        if context.has_early && !batch.weights.is_empty() {
            return Ok(());
        }
        if self.spec.correct_for.is_some() {
            let earliest_open = |watermark| settled_before(watermark, self.spec.correct_for);
            batch = context.without_too_late(batch, &self.layout.fields, earliest_open)?;
        }
        self.waiting.push(batch);
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let settled = settled_before(self.watermark, self.spec.correct_for);
        self.watermark = watermarks[0];
        std::mem::take(&mut self.waiting).into_iter().try_for_each(|batch| self.add(batch, context))?;
        self.review_touched(context)?;
        let mut budget = RoundBudget::default();
        while !budget.is_spent() && self.timers.has_any_before(self.watermark) {
            budget.spend_rows(4 * self.review_some_due(context)?);
        }
        self.has_backlog = self.timers.has_any_before(self.watermark);
        if self.has_backlog {
            return Ok(Time::START);
        }
        self.table.sweep(if settled == Time::START {
            settled
        } else {
            settled.plus(self.spec.longest_window.saturating_neg())
        });
        Ok(promise(self.watermark, self.spec.correct_for))
    }

    fn begin_after(&mut self, [unseen, _]: Unseen) {
        self.incomplete_until = self.spec.windows.incomplete_until(unseen);
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.table.size() + self.timers.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.timers.spill()?;
        self.table.seal()?;
        self.is_touched = Vec::new();
        self.table.evict()?;
        self.spec.windows.window.check()
    }

    fn tend(&mut self) -> Result<u64> {
        Ok(self.table.keys.cold.spine.tend()? + self.timers.tend()?)
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        state.write_shared(&NewestTime(self.table.newest.0))?;
        self.timers.save(state)?;
        self.table.save_keys(self.table.size(), state)?;
        self.spec.windows.window.check()
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.table.newest = newest_saved(state)?;
        self.timers.restore(state)?;
        self.table.restore_keys(state, &self.layout, false, |_| {})
    }
}
