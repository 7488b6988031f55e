//! Stage one of tumbling and sliding windows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::keys::Keys;
use super::partials::Groups;
use super::{Accumulate, Grid, Input, Partials, Window};
use crate::table::{Time, all_within, is_ascending};

const MOST_SPARES: usize = 8;

pub struct Frames {
    window: Arc<Window>,
    grid: Grid,
    /// Each frame with its end.
    open: BTreeMap<i64, (Time, Groups)>,
    /// The frame last looked up.
    recent: (i64, Range<Time>),
    /// The tables of the frames last shipped. New ones would cost page faults.
    spares: Vec<Keys>,
    /// 0, 1, 2, …
    in_order: Vec<u32>,
}

impl Frames {
    pub fn new(window: Arc<Window>, grid: Grid) -> Self {
        Self {
            window,
            recent: grid.frame_at(Time(0)),
            grid,
            open: BTreeMap::new(),
            spares: Vec::new(),
            in_order: Vec::new(),
        }
    }

    fn look_up(&mut self, time: Time) -> (i64, Time) {
        if !self.recent.1.contains(&time) {
            self.recent = self.grid.frame_at(time);
        }
        (self.recent.0, self.recent.1.end)
    }

    fn add_to(&mut self, (frame, end): (i64, Time), input: &Input, rows: &[u32]) {
        if let Some((_, groups)) = self.open.get_mut(&frame) {
            return groups.add(input, rows);
        }
        // A frame probably has as many keys as the one before it.
        let before = self.open.get(&(frame - 1)).map_or(0, |(_, groups)| groups.len());
        let mut groups = Groups::new(&self.window, self.spares.pop().unwrap_or_else(|| Keys::with_capacity(before)));
        groups.add(input, rows);
        self.open.insert(frame, (end, groups));
    }
}

impl Accumulate for Frames {
    fn add(&mut self, input: &Input) {
        let times = input.times;
        if times.is_empty() {
            return;
        }
        let mut in_order = std::mem::take(&mut self.in_order);
        in_order.extend(in_order.len() as u32..times.len() as u32);

        let mut rows = &in_order[..times.len()];
        let sorted;
        self.look_up(times[0]);
        if !is_ascending(times) && !all_within(times, &self.recent.1) {
            let mut by_time = rows.to_vec();
            by_time.sort_by_key(|&row| times[row as usize]);
            sorted = by_time;
            rows = &sorted;
        }
        while let Some(&row) = rows.first() {
            let frame = self.look_up(times[row as usize]);
            let (inside, rest) = rows.split_at(rows.partition_point(|&row| times[row as usize] < frame.1));
            self.add_to(frame, input, inside);
            rows = rest;
        }
        self.in_order = in_order;
    }

    fn ship(&mut self, watermark: Time) -> Vec<Partials> {
        let mut shipped = Vec::new();
        while let Some(entry) = self.open.first_entry().filter(|entry| entry.get().0 <= watermark) {
            let (frame, (_, groups)) = entry.remove_entry();
            let (partials, keys) = groups.into_partials(frame);
            self.spares.extend((self.spares.len() < MOST_SPARES).then_some(keys));
            shipped.push(partials);
        }
        shipped
    }

    fn size(&self) -> usize {
        self.open.values().map(|(_, groups)| groups.size()).chain(self.spares.iter().map(Keys::size)).sum()
    }
}
