//! Stage two of tumbling and sliding windows.

use std::collections::{BTreeMap, VecDeque};
use std::iter::repeat_n;
use std::sync::Arc;

use super::keys::Keys;
use super::partials::size_of_states;
use super::waiting::Waiting;
use super::{Combine, Grid, Partials, Window};
use crate::aggregate::{Sliding, States};
use crate::table::{Column, Table, Time};

/// Partial results inside the window, with their keys as numbers. A key may come more than once.
struct Part {
    frame: i64,
    keys: Vec<u32>,
    states: Vec<States>,
}

pub struct Windows {
    window: Arc<Window>,
    grid: Grid,
    /// Frames that no window has reached yet.
    waiting: BTreeMap<i64, Waiting>,
    /// Oldest first.
    inside: VecDeque<Part>,
    /// No window before this one is left to emit.
    next: i64,
    keys: Keys,
    /// For each key, how often the parts inside hold it. A key has a row while any does, whatever its value.
    holders: Vec<u32>,
    /// The keys with a holder, and some without if `has_gone`.
    present: Vec<u32>,
    has_gone: bool,
    aggregates: Vec<Box<dyn Sliding>>,
}

impl Windows {
    pub fn new(window: Arc<Window>, grid: Grid) -> Self {
        let states = window.states().into_iter().zip(&window.aggregates);
        Self {
            aggregates: states.map(|(states, aggregate)| states.store.sliding(aggregate.parameter)).collect(),
            window,
            grid,
            waiting: BTreeMap::new(),
            inside: VecDeque::new(),
            next: i64::MIN,
            keys: Keys::default(),
            holders: Vec::new(),
            present: Vec::new(),
            has_gone: false,
        }
    }

    /// The next window that may have a row, which passes over empty time at no cost.
    fn upcoming(&self) -> Option<i64> {
        let oldest = self.inside.front().map(|part| part.frame).or(self.waiting.keys().next().copied())?;
        Some(self.next.max(self.grid.first_window_from(oldest)))
    }

    fn enter(&mut self, partials: Partials) {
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
        self.inside.push_back(Part { frame: partials.frame, keys, states: partials.states });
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

    fn write(&self, start: Time, end: Time, results: &mut Table) {
        let key_count = self.window.key_count;
        let best = (self.window.top)
            .map(|limit| self.aggregates[0].top(&self.present, limit, &|a, b| self.keys.list.compare(a, b, key_count)));
        let keys = best.as_deref().unwrap_or(&self.present);
        let bounds = if self.grid.is_totals() { &[][..] } else { &[start, end] };
        results.times.extend(repeat_n(bounds.last().map_or(Time(0), |end| end.plus(-1)), keys.len()));
        let (bound_columns, rest) = results.columns.split_at_mut(bounds.len());
        let (key_columns, aggregate_columns) = rest.split_at_mut(key_count);
        for (column, &bound) in bound_columns.iter_mut().zip(bounds) {
            column.append(&Column::of_times(repeat_n(bound, keys.len())));
        }
        self.keys.list.write(keys, key_columns);
        self.aggregates.iter().zip(aggregate_columns).for_each(|(aggregate, column)| aggregate.results(keys, column));
    }
}

impl Combine for Windows {
    fn add(&mut self, partials: Partials) {
        self.waiting.entry(partials.frame).or_default().add(&self.window, partials);
    }

    fn compact(&mut self) {
        self.waiting.iter_mut().for_each(|(&frame, waiting)| waiting.compact(&self.window, frame));
    }

    fn emit(&mut self, watermark: Time, budget: usize, results: &mut Table) -> Time {
        while let Some(window) = self.upcoming() {
            let frames = self.grid.frames_of(window);
            let end = self.grid.start_of(frames.end);
            if end > watermark {
                break;
            }
            if results.len() >= budget {
                return end.plus(-1);
            }
            while let Some(entry) = self.waiting.first_entry().filter(|entry| *entry.key() < frames.end) {
                let (frame, waiting) = entry.remove_entry();
                // With a slide longer than the size, some frames are in no window.
                if frame >= frames.start {
                    waiting.into_parts(frame).into_iter().for_each(|part| self.enter(part));
                }
            }
            self.write(self.grid.start_of(frames.start), end, results);
            self.next = window + 1;
            self.drop_frames_before(self.grid.frames_of(self.next).start);
        }
        // The windows that had nothing are over too, which matters to state restored after this.
        if watermark.is_in_range() {
            self.next = self.next.max(self.grid.first_window_from(self.grid.frame_at(watermark).0));
        }
        watermark
    }

    fn save(&self) -> Vec<Partials> {
        let inside = self.inside.iter().map(|part| Partials {
            frame: part.frame,
            spans: Vec::new(),
            keys: self.keys.list.take(&part.keys),
            states: part.states.clone(),
        });
        inside.chain(self.waiting.iter().flat_map(|(&frame, waiting)| waiting.to_parts(frame))).collect()
    }

    fn size(&self) -> usize {
        self.waiting.values().map(Waiting::size).sum::<usize>()
            + self.inside.iter().map(|part| 4 * part.keys.len() + size_of_states(&part.states)).sum::<usize>()
            + self.aggregates.iter().map(|aggregate| aggregate.size()).sum::<usize>()
            + self.keys.size()
            + 8 * self.holders.len()
    }
}
