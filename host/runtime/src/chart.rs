//! Picks the results that the status page draws.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use millrace_arithmetic::ordered::{Order, Top};
use millrace_data::{Field, FieldUse, Table};

use super::Clock;
use super::overview::{MOST_POINTS, Point};

const KEYS_PER_WINDOW: usize = 8;
/// So many letters are kept from each end of a long key.
const KEY_END_LETTERS: usize = 40;
/// It may use one part in this many of the time, and save that up for this long.
const SHARE: u32 = 500;
const BURST: Duration = Duration::from_secs(5);

pub struct Chart {
    keys: Vec<usize>,
    /// The columns that it may draw. Once one has had a number, those after it are dropped.
    values: Vec<usize>,
    next: Instant,
}

impl Chart {
    pub fn new(schema: &[Field], now: Instant) -> Self {
        let columns = |usage| (0..schema.len()).filter(|&column| schema[column].usage == usage).collect();
        Self { keys: columns(FieldUse::Key), values: columns(FieldUse::Value), next: now }
    }

    /// Passes over windows that come so fast that looking at them all would slow the job.
    pub fn points(&mut self, results: &Table, clock: &dyn Clock) -> Vec<Point> {
        let started = clock.now();
        if started + BURST < self.next {
            return Vec::new();
        }
        let points = self.column_of_numbers(results).map_or(Vec::new(), |column| self.highest(results, column));
        self.next = self.next.max(started) + SHARE * clock.since(started);
        points
    }

    fn column_of_numbers(&mut self, results: &Table) -> Option<usize> {
        let has_number = |&column: &usize| (0..results.len()).any(|row| number(results, row, column).is_some());
        let place = self.values.iter().position(has_number)?;
        self.values.truncate(place + 1);
        Some(self.values[place])
    }

    fn highest(&self, results: &Table, column: usize) -> Vec<Point> {
        let point = |&index: &u32| {
            let (row, value) = (results.row(index as usize), number(results, index as usize, column)?);
            let parts = Vec::from_iter(self.keys.iter().map(|&key| row.get(key).to_string()));
            let key_hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&parts);
            Some(Point { time: row.time().plus(1), key: shortened(parts.join(", ")), key_hash, column, value })
        };
        let rows = Order { keys: self.keys.clone(), top: Some(Top { limit: KEYS_PER_WINDOW, column }) }.rows(results);
        rows[rows.len().saturating_sub(MOST_POINTS)..].iter().filter_map(point).collect()
    }
}

fn number(results: &Table, row: usize, column: usize) -> Option<f64> {
    results.row(row).get(column).as_f64().filter(|value| value.is_finite())
}

/// Paths and addresses that begin alike often differ at their ends.
fn shortened(key: String) -> String {
    let starts = || key.char_indices().map(|(start, _)| start);
    match starts().nth(KEY_END_LETTERS).zip(starts().nth_back(KEY_END_LETTERS - 1)) {
        Some((head, tail)) if head < tail => format!("{}…{}", &key[..head], &key[tail..]),
        _ => key,
    }
}
