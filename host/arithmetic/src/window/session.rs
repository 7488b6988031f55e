//! Both stages of sessions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use millrace_data::time::Duration;
use millrace_data::{KeyList, KeyTable, Rows, Table, Time};

use super::partials::{add_rows, size_of_states};
use super::snapshot::Entry;
use super::{Accumulate, Budget, Combine, Input, Partials, Snapshot, Window};
use crate::aggregate::States;

/// Stage one ships its runs early once it has this many, since events out of order each start one.
const MOST_RUNS: usize = 1 << 16;
/// A plugin is asked for the results of up to this many sessions in one call.
const CLOSED_AT_ONCE: usize = 64;

/// Stage one: runs of events that are surely in one session. Joining runs is left to stage two.
pub struct Runs {
    window: Arc<Window>,
    gap: Duration,
    keys: KeyTable,
    /// For each key, its latest run.
    latest: Vec<u32>,
    owners: Vec<u32>,
    spans: Vec<Range<Time>>,
    states: Vec<States>,
    earliest: Time,
}

impl Runs {
    pub fn new(window: Arc<Window>, gap: Duration) -> Self {
        let (keys, latest, owners, spans) = Default::default();
        Self { states: window.states(), window, gap, keys, latest, owners, spans, earliest: Time::END }
    }
}

impl Accumulate for Runs {
    fn add(&mut self, input: &Input) {
        let rows = Vec::from_iter(0..input.times.len() as u32);
        let mut slots = self.keys.intern_rows(&input.keys, Rows::scattered(&rows));
        self.latest.resize(self.keys.list.len(), u32::MAX);
        for (slot, &time) in slots.iter_mut().zip(input.times) {
            let (latest, end) = (&mut self.latest[*slot as usize], time.plus(self.gap.0));
            match self.spans.get_mut(*latest as usize).filter(|span| time < span.end && span.start < end) {
                Some(span) => *span = span.start.min(time)..span.end.max(end),
                None => {
                    *latest = self.spans.len() as u32;
                    self.spans.push(time..end);
                    self.owners.push(*slot);
                }
            }
            *slot = *latest;
            self.earliest = self.earliest.min(time);
        }
        add_rows(&mut self.states, self.spans.len(), &slots, &rows, input);
    }

    /// A run that starts below the watermark may extend a session that would otherwise close.
    fn ship(&mut self, watermark: Time) -> Vec<Partials> {
        if self.earliest >= watermark && self.spans.len() < MOST_RUNS {
            return Vec::new();
        }
        let Self { keys, owners, spans, states, .. } =
            std::mem::replace(self, Self::new(self.window.clone(), self.gap));
        vec![Partials { frame: 0, spans, keys: keys.list.take(&owners), states }]
    }

    fn size(&self) -> usize {
        self.keys.size() + 24 * self.spans.len() + size_of_states(&self.states)
    }
}

/// Stage two.
pub struct Sessions {
    window: Arc<Window>,
    gap: Duration,
    keys: KeyTable,
    /// Each session by its key and start, with its end and its slot in `states`. Those of a key never overlap.
    open: BTreeMap<(u32, Time), (Time, u32)>,
    /// Each session's end, key and start.
    ends: BTreeSet<(Time, u32, Time)>,
    states: Vec<States>,
    free: Vec<u32>,
    /// By key: whether its sessions have changed since they were last sealed.
    is_changed: Vec<bool>,
}

impl Sessions {
    pub fn new(window: Arc<Window>, gap: Duration) -> Self {
        let (keys, open, ends, free, is_changed) = Default::default();
        Self { states: window.states(), window, gap, keys, open, ends, free, is_changed }
    }

    /// The indexes of the keys of which it has no session.
    pub fn missing(&self, keys: &KeyList) -> Vec<u32> {
        self.keys.missing(keys)
    }

    /// A copy of all the sessions of each key that has changed, a key at a time.
    pub fn seal(&mut self) -> Partials {
        let (mut keys, mut spans, mut slots) = (Vec::new(), Vec::new(), Vec::new());
        for (key, _) in (0..).zip(&self.is_changed).filter(|(_, is_changed)| **is_changed) {
            for (&(_, start), &(end, slot)) in self.open.range((key, Time::START)..(key, Time::END)) {
                keys.push(key);
                spans.push(start..end);
                slots.push(slot);
            }
        }
        self.is_changed.fill(false);
        let states = self.states.iter().map(|states| states.copy(&slots)).collect();
        Partials { frame: 0, spans, keys: self.keys.list.take(&keys), states }
    }

    fn release(&mut self, slot: u32, into: Option<u32>) {
        self.states.iter_mut().for_each(|states| states.store.clear(slot, into));
        self.free.push(slot);
    }

    /// Gives a row to the session that ends first, but for its aggregates, if it has ended. Returns its slot.
    fn close_first(&mut self, watermark: Time, results: &mut Table) -> Option<u32> {
        let &(end, key, start) = self.ends.first().filter(|(end, ..)| *end <= watermark)?;
        self.ends.pop_first();
        let (_, slot) = self.open.remove(&(key, start))?;
        results.times.push(end.plus(-1));
        let (bounds, rest) = results.columns.split_at_mut(2);
        bounds.iter_mut().zip([start, end]).for_each(|(column, bound)| column.push(bound.into()));
        self.keys.list.write(&[key], &mut rest[..self.window.key_count]);
        if self.open.range((key, Time::START)..(key, Time::END)).next().is_none() {
            self.keys.remove(key);
        }
        Some(slot)
    }

    /// Makes one session of a span and all those that it overlaps, and returns its slot.
    fn join(&mut self, key: u32, mut span: Range<Time>) -> u32 {
        let mut kept = None;
        while let Some((&(_, start), &(end, slot))) = self.open.range((key, Time::START)..(key, span.end)).next_back()
            && end > span.start
        {
            self.open.remove(&(key, start));
            self.ends.remove(&(end, key, start));
            span = span.start.min(start)..span.end.max(end);
            if let Some(later) = kept.replace(slot) {
                self.release(later, Some(slot));
            }
        }
        let slot = kept.or_else(|| self.free.pop()).unwrap_or_else(|| {
            self.states.iter_mut().for_each(|states| states.store.resize(self.open.len() + 1));
            self.open.len() as u32
        });
        self.open.insert((key, span.start), (span.end, slot));
        self.ends.insert((span.end, key, span.start));
        slot
    }
}

impl Combine for Sessions {
    fn add(&mut self, partials: Partials) {
        let keys = self.keys.intern(&partials.keys);
        self.is_changed.resize(self.keys.list.len(), false);
        for (index, (key, span)) in keys.into_iter().zip(partials.spans).enumerate() {
            self.is_changed[key as usize] = true;
            let slot = self.join(key, span);
            self.states
                .iter_mut()
                .zip(&partials.states)
                .for_each(|(states, more)| states.store.merge(&[slot], &*more.store, index));
        }
    }

    fn emit(&mut self, watermark: Time, budget: Budget, results: &mut Table) -> Time {
        while let Some(&(end, ..)) = self.ends.first().filter(|(end, ..)| *end <= watermark) {
            if budget.is_spent(results) {
                return end.plus(-1);
            }
            // As many as there have been, so that wide rows cannot take it far past the budget.
            let most = results.len().clamp(1, CLOSED_AT_ONCE).min(budget.rows - results.len());
            let slots = Vec::from_iter(std::iter::from_fn(|| self.close_first(watermark, results)).take(most));
            let columns = &mut results.columns[2 + self.window.key_count..];
            for ((states, aggregate), column) in self.states.iter().zip(&self.window.aggregates).zip(columns) {
                states.store.results(&slots, aggregate.parameter, column);
            }
            slots.into_iter().for_each(|slot| self.release(slot, None));
        }
        watermark
    }

    fn newest(&self) -> Option<Time> {
        self.ends.last().map(|&(end, ..)| end.plus(-self.gap.0))
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result<()> {
        let entries = self.open.iter().map(|(&(key, start), &(end, slot))| Entry { span: start..end, key, slot });
        snapshot.add(&self.keys.list, &self.states, entries)
    }

    fn restore(&mut self, partials: Partials) {
        self.add(partials);
    }

    fn size(&self) -> usize {
        self.keys.size() + 96 * self.open.len() + size_of_states(&self.states)
    }
}
