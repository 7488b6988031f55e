//! Stage two of tumbling and sliding windows.

use std::collections::{BTreeMap, VecDeque};
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use millrace_data::{Column, KeyTable, Table, Time};

use super::partials::size_of_states;
use super::pending::PendingFrame;
use super::snapshot::Entry;
use super::sparse::{FEW_KEYS, SparseFrames};
use super::{Budget, Combine, Grid, Partials, Snapshot, Window};
use crate::aggregate::{Sliding, States};

/// While fewer frames than this are pending, even a sparse one gets a table of its own, which is quicker.
const FEW_FRAMES: usize = 1024;
/// A window's rows are written in steps that double between these, so that wide ones cannot take it far past a budget.
const FEWEST_WRITTEN: usize = 128;
const MOST_WRITTEN: usize = 1 << 16;

/// Partial results inside the window, with their keys as numbers. A key may come more than once.
struct Part {
    frame: i64,
    keys: Vec<u32>,
    states: Vec<States>,
    is_sealed: bool,
}

pub struct Windows {
    window: Arc<Window>,
    grid: Grid,
    /// Frames that no window has reached yet.
    pending: BTreeMap<i64, PendingFrame>,
    /// More of those. A frame may be in both.
    sparse: SparseFrames,
    /// And more, of which the disk has a copy.
    sealed: BTreeMap<i64, Vec<Partials>>,
    /// Oldest first.
    inside: VecDeque<Part>,
    /// No window before this one is left to emit.
    next: i64,
    /// How many of the keys that are present have had their rows in that one.
    written: usize,
    keys: KeyTable,
    /// For each key, how often the parts inside hold it. A key has a row while any does, whatever its value.
    holders: Vec<u32>,
    /// The keys with a holder, and some without if `has_gone`.
    present: Vec<u32>,
    has_gone: bool,
    aggregates: Vec<Box<dyn Sliding>>,
    /// The windows that start by this time give all their rows.
    unranked_until: Option<Time>,
}

impl Windows {
    pub fn new(window: Arc<Window>, grid: Grid) -> Self {
        let states = window.states().into_iter().zip(&window.aggregates);
        Self {
            aggregates: states.map(|(states, aggregate)| states.store.sliding(aggregate.parameter)).collect(),
            sparse: SparseFrames::new(&window),
            window,
            grid,
            pending: BTreeMap::new(),
            sealed: BTreeMap::new(),
            inside: VecDeque::new(),
            next: i64::MIN,
            written: 0,
            keys: KeyTable::default(),
            holders: Vec::new(),
            present: Vec::new(),
            has_gone: false,
            unranked_until: None,
        }
    }

    /// An empty one that has come as far.
    pub fn emptied(&self) -> Self {
        Self {
            next: self.next,
            unranked_until: self.unranked_until,
            ..Self::new(self.window.clone(), self.grid.clone())
        }
    }

    /// The next window that may have a row, which passes over empty time at no cost.
    fn upcoming(&self) -> Option<i64> {
        let oldest = self.inside.front().map(|part| part.frame).or_else(|| self.oldest_pending())?;
        Some(self.next_window_from(oldest))
    }

    fn oldest_pending(&self) -> Option<i64> {
        self.oldest_unsealed().into_iter().chain(self.sealed.keys().next().copied()).min()
    }

    fn oldest_unsealed(&self) -> Option<i64> {
        self.pending.keys().next().copied().into_iter().chain(self.sparse.oldest()).min()
    }

    /// Gives up a frame that no older one is pending before.
    fn take_unsealed(&mut self, frame: i64) -> Vec<Partials> {
        let mut parts = self.pending.remove(&frame).map_or(Vec::new(), |pending| pending.into_parts(frame));
        parts.extend(self.sparse.pop(frame));
        parts
    }

    /// The frames that start before this are in no window that is still to be emitted.
    pub fn first_needed(&self) -> Time {
        if self.next == i64::MIN { Time::START } else { self.grid.start_of(self.grid.frames_of(self.next).start) }
    }

    /// The first window that is still to be emitted, and ends after a frame's start.
    pub fn next_window_from(&self, frame: i64) -> i64 {
        self.next.max(self.grid.first_window_from(frame))
    }

    /// Takes the windows before one as emitted. It must have no frame inside a window.
    pub fn skip_to(&mut self, window: i64) {
        self.next = window;
    }

    /// Whether it has given only some of a window's rows.
    pub fn is_mid_window(&self) -> bool {
        self.written > 0
    }

    /// Gives the results of which the disk has no copy. It keeps only those of the frames that start before a time.
    pub fn seal(&mut self, kept_before: Time) -> Vec<Partials> {
        let mut unsealed = Vec::new();
        for part in self.inside.iter_mut().filter(|part| !part.is_sealed) {
            part.is_sealed = true;
            let keys = self.keys.list.take(&part.keys);
            unsealed.push(Partials { frame: part.frame, spans: Vec::new(), keys, states: part.states.clone() });
        }
        while let Some(frame) = self.oldest_unsealed().filter(|&frame| self.grid.start_of(frame) < kept_before) {
            let parts = self.take_unsealed(frame);
            self.sealed.entry(frame).or_default().extend(parts.iter().cloned());
            unsealed.extend(parts);
        }
        for (frame, pending) in std::mem::take(&mut self.pending) {
            unsealed.extend(pending.into_parts(frame));
        }
        unsealed.push(std::mem::replace(&mut self.sparse, SparseFrames::new(&self.window)).into_partials(&self.grid));
        unsealed.retain(|partials| !partials.is_empty());
        unsealed
    }

    /// Takes results with spans, of which the disk keeps a copy.
    pub fn add_sealed(&mut self, partials: Partials) {
        for part in self.by_frame(partials) {
            self.sealed.entry(part.frame).or_default().push(part);
        }
    }

    fn by_frame(&self, mut partials: Partials) -> Vec<Partials> {
        let (spans, mut first) = (std::mem::take(&mut partials.spans), 0);
        let of_run = |run: &[Range<Time>]| {
            let indexes = Vec::from_iter(first..first + run.len() as u32);
            first += run.len() as u32;
            Partials { frame: self.grid.frame_at(run[0].start).0, ..partials.take(&indexes) }
        };
        spans.chunk_by(|one, next| one == next).map(of_run).collect()
    }

    fn enter(&mut self, partials: Partials, is_sealed: bool) {
        let keys = self.keys.intern(&partials.keys);
        self.holders.resize(self.keys.list.len(), 0);
        for &key in &keys {
            if self.holders[key as usize] == 0 {
                self.present.push(key);
            }
            self.holders[key as usize] += 1;
        }
        for (aggregate, states) in self.aggregates.iter_mut().zip(&partials.states) {
            aggregate.enter(&keys, &*states.store, self.holders.len());
        }
        self.inside.push_back(Part { frame: partials.frame, keys, states: partials.states, is_sealed });
    }

    fn drop_frames_before(&mut self, frame: i64) {
        if self.inside.back().is_some_and(|newest| newest.frame < frame) {
            self.inside.clear();
            self.keys.take();
            self.holders.clear();
            self.present.clear();
            self.aggregates.iter_mut().for_each(|aggregate| aggregate.reset());
        }
        while let Some(part) = self.inside.front().filter(|oldest| oldest.frame < frame) {
            for (index, aggregate) in self.aggregates.iter_mut().enumerate() {
                let mut inside = self.inside.iter().rev().map(|part| (&part.keys[..], &*part.states[index].store));
                aggregate.leave(&part.keys, &*part.states[index].store, &mut inside);
            }
            for &key in &part.keys {
                self.holders[key as usize] -= 1;
                if self.holders[key as usize] == 0 {
                    self.keys.remove(key);
                    self.has_gone = true;
                }
            }
            self.inside.pop_front();
        }
        if std::mem::take(&mut self.has_gone) {
            self.present.retain(|&key| self.holders[key as usize] > 0);
        }
    }

    /// Appends some more of a window's rows, and answers whether those were its last.
    fn write(&mut self, start: Time, end: Time, results: &mut Table) -> bool {
        let key_count = self.window.key_count;
        let is_ranked = self.unranked_until.is_none_or(|until| start > until);
        let limit = if is_ranked { self.window.top } else { None };
        let best = limit
            .map(|limit| self.aggregates[0].top(&self.present, limit, &|a, b| self.keys.list.compare(a, b, key_count)));
        let unwritten = &self.present[self.written..];
        let step = self.written.clamp(FEWEST_WRITTEN, MOST_WRITTEN).min(unwritten.len());
        let keys = best.as_deref().unwrap_or(&unwritten[..step]);
        self.written = if best.is_some() || step == unwritten.len() { 0 } else { self.written + step };
        let bounds = if self.grid.is_totals() { &[][..] } else { &[start, end] };
        results.times.extend(repeat_n(bounds.last().map_or(Time(0), |end| end.plus(-1)), keys.len()));
        let (bound_columns, rest) = results.columns.split_at_mut(bounds.len());
        let (key_columns, aggregate_columns) = rest.split_at_mut(key_count);
        for (column, &bound) in bound_columns.iter_mut().zip(bounds) {
            column.append(&Column::of_times(repeat_n(bound, keys.len())));
        }
        self.keys.list.write(keys, key_columns);
        self.aggregates
            .iter_mut()
            .zip(aggregate_columns)
            .for_each(|(aggregate, column)| aggregate.results(keys, column));
        self.written == 0
    }
}

impl Combine for Windows {
    fn add(&mut self, partials: Partials) {
        let is_sparse = partials.len() <= FEW_KEYS && !self.pending.contains_key(&partials.frame);
        if is_sparse && self.pending.len() >= FEW_FRAMES {
            self.sparse.add(&partials);
        } else {
            self.pending.entry(partials.frame).or_default().add(&self.window, partials);
        }
    }

    fn rank_only_after(&mut self, start: Time) {
        self.unranked_until = Some(start);
    }

    fn compact(&mut self) {
        for frame in self.pending.values_mut() {
            frame.compact(&self.window);
        }
    }

    fn emit(&mut self, watermark: Time, budget: Budget, results: &mut Table) -> Time {
        while let Some(window) = self.upcoming() {
            let frames = self.grid.frames_of(window);
            let end = self.grid.start_of(frames.end);
            if end > watermark {
                break;
            }
            if budget.is_spent(results) {
                return end.plus(-1);
            }
            while let Some(frame) = self.oldest_pending().filter(|&frame| frame < frames.end) {
                let unsealed = self.take_unsealed(frame);
                let sealed = self.sealed.remove(&frame).unwrap_or_default();
                // With a slide longer than the size, some frames are in no window.
                if frame >= frames.start {
                    unsealed.into_iter().for_each(|part| self.enter(part, false));
                    sealed.into_iter().for_each(|part| self.enter(part, true));
                }
            }
            while !self.write(self.grid.start_of(frames.start), end, results) {
                if budget.is_far_overspent(results) {
                    return end.plus(-1);
                }
            }
            self.next = window + 1;
            self.drop_frames_before(self.grid.frames_of(self.next).start);
        }
        // The windows that had nothing are over too, which matters to state restored after this.
        if watermark.is_in_range() {
            self.next = self.next.max(self.grid.first_window_from(self.grid.frame_at(watermark).0));
        }
        watermark
    }

    fn newest(&self) -> Option<Time> {
        let inside = self.inside.back().map(|part| part.frame);
        let frame = inside
            .max(self.pending.keys().next_back().copied())
            .max(self.sparse.newest())
            .max(self.sealed.keys().next_back().copied())?;
        Some(self.grid.start_of(frame))
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result<()> {
        for part in &self.inside {
            let span = self.grid.times_of(part.frame);
            let entries = (0..).zip(&part.keys).map(|(slot, &key)| Entry { span: span.clone(), key, slot });
            snapshot.add(&self.keys.list, &part.states, entries)?;
        }
        for (&frame, pending) in &self.pending {
            pending.save(&self.grid.times_of(frame), snapshot)?;
        }
        for part in self.sealed.values().flatten() {
            snapshot.add_frame(&self.grid.times_of(part.frame), &part.keys, &part.states)?;
        }
        self.sparse.save(&self.grid, snapshot)
    }

    fn restore(&mut self, partials: Partials) {
        self.by_frame(partials).into_iter().for_each(|part| self.add(part));
    }

    fn size(&self) -> usize {
        self.pending.values().map(PendingFrame::size).sum::<usize>()
            + self.sparse.size()
            + self.sealed.values().flatten().map(Partials::size).sum::<usize>()
            + self.inside.iter().map(|part| 4 * part.keys.len() + size_of_states(&part.states)).sum::<usize>()
            + self.aggregates.iter().map(|aggregate| aggregate.size()).sum::<usize>()
            + self.keys.size()
            + 8 * self.holders.len()
    }
}
