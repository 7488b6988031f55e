//! One key's partial results in order of time, the windows that they make, and what has been given of those.

use std::ops::Range;

use millrace_data::Time;
use smallvec::SmallVec;

use crate::window::{Grid, Shape};

/// A frame, or a stretch of a session.
#[derive(Clone)]
pub struct Part {
    pub span: Range<Time>,
    /// Where its aggregates' states are.
    pub slot: u32,
    /// The sum of its rows' weights.
    pub rows: i64,
}

/// A result as it stands, since just that must be taken back.
pub struct Given {
    pub window: Range<Time>,
    pub values: SmallVec<[u8; 24]>,
}

/// In both lists, neither starts nor ends ever fall.
#[derive(Default)]
pub struct Timeline {
    pub parts: SmallVec<[Part; 1]>,
    pub given: SmallVec<[Given; 1]>,
}

fn times_of(grid: &Grid, window: i64) -> Range<Time> {
    let frames = grid.frames_of(window);
    grid.start_of(frames.start)..grid.start_of(frames.end)
}

impl Timeline {
    /// The index of the part that starts at a time, or else the one that it would have.
    #[inline]
    pub fn find_part(&self, start: Time) -> Result<usize, usize> {
        match self.parts.last() {
            Some(last) if last.span.start == start => Ok(self.parts.len() - 1),
            _ => self.parts.binary_search_by_key(&start, |part| part.span.start),
        }
    }

    /// The indexes of the parts that share some time with a span.
    pub fn parts_overlapping(&self, span: &Range<Time>) -> Range<usize> {
        let first = self.parts.partition_point(|part| part.span.end <= span.start);
        first..self.parts.partition_point(|part| part.span.start < span.end).max(first)
    }

    pub fn find_given(&self, window: &Range<Time>) -> Result<usize, usize> {
        self.given.binary_search_by_key(&(window.end, window.start), |given| (given.window.end, given.window.start))
    }

    /// The parts of the session that a part is in.
    fn session_around(&self, part: usize) -> Range<usize> {
        let is_joined_to_next = |index: &usize| self.parts[*index + 1].span.start < self.parts[*index].span.end;
        let before = (0..part).rev().take_while(is_joined_to_next).count();
        let after = (part..self.parts.len() - 1).take_while(is_joined_to_next).count();
        part - before..part + after + 1
    }

    fn span_of(&self, parts: &Range<usize>) -> Range<Time> {
        self.parts[parts.start].span.start..self.parts[parts.end - 1].span.end
    }

    /// The parts of a window. There are none if it has no rows, or is no longer a session.
    pub fn parts_of(&self, shape: &Shape, window: &Range<Time>) -> &[Part] {
        let parts = self.parts_overlapping(window);
        let is_window = matches!(shape, Shape::Frames(_))
            || !parts.is_empty() && self.span_of(&self.session_around(parts.start)) == *window;
        if is_window { &self.parts[parts] } else { &[] }
    }

    /// The first window that has rows and ends after a time.
    pub fn next_window(&self, shape: &Shape, after: Time) -> Option<Range<Time>> {
        let Shape::Frames(grid) = shape else {
            let part = self.parts.partition_point(|part| part.span.end <= after);
            return (part < self.parts.len()).then(|| self.span_of(&self.session_around(part)));
        };
        let mut earliest = after.max(self.parts.first()?.span.start);
        while earliest < Time::END {
            let window = times_of(grid, grid.first_window_from(grid.frame_at(earliest).0));
            let part = self.parts.get(self.parts.partition_point(|part| part.span.start < window.start))?;
            if part.span.start < window.end {
                return Some(window);
            }
            earliest = part.span.start;
        }
        None
    }

    /// Adds the windows whose results may have changed with the parts of some spans, which rise. Those that end after
    /// `until` are left out, unless they have been given.
    pub fn add_windows_of(
        &self,
        shape: &Shape,
        spans: impl Iterator<Item = Range<Time>>,
        until: Time,
        windows: &mut Vec<Range<Time>>,
    ) {
        // Both keep a window from being looked at once for each of its parts.
        let (mut next_window, mut session_end) = (i64::MIN, Time::START);
        for mut span in spans {
            if let Shape::Frames(grid) = shape {
                let frame = grid.frame_at(span.start).0;
                next_window = next_window.max(grid.first_window_from(frame));
                while grid.frames_of(next_window).contains(&frame) && times_of(grid, next_window).end <= until {
                    windows.push(times_of(grid, next_window));
                    next_window += 1;
                }
                continue;
            }
            let first = self.given.partition_point(|given| given.window.end <= span.start);
            let span_end = span.end;
            for given in self.given[first..].iter().take_while(|given| given.window.start < span_end) {
                windows.push(given.window.clone());
                span = span.start.min(given.window.start)..span.end.max(given.window.end);
            }
            let mut parts = self.parts_overlapping(&(span.start.max(session_end)..span.end));
            while !parts.is_empty() {
                let session = self.session_around(parts.start);
                let window = self.span_of(&session);
                (parts.start, session_end) = (session.end, window.end);
                windows.extend((window.end <= until).then_some(window));
            }
        }
    }

    /// Forgets the windows that end by a time, and gives up the parts that no other needs.
    pub fn expire(&mut self, shape: &Shape, by: Time) -> impl Iterator<Item = Part> + use<'_> {
        self.given.drain(..self.given.partition_point(|given| given.window.end <= by));
        let kept = match shape {
            Shape::Frames(grid) => {
                self.parts.iter().take_while(|part| grid.end_of_last_window(part.span.start) <= by).count()
            }
            Shape::Sessions { .. } => match self.parts.partition_point(|part| part.span.end <= by) {
                open if open > 0 && open < self.parts.len() => self.session_around(open).start,
                none_or_all => none_or_all,
            },
        };
        self.parts.drain(..kept)
    }
}
