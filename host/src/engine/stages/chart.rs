//! Picks the results that the status page draws.

use std::time::{Duration, Instant};

use crate::engine::overview::{MOST_POINTS, Point};
use crate::job::{Plan, Sink};
use crate::table::{FieldUse, Order, Table};

const KEYS_PER_WINDOW: usize = 8;
/// It may use one part in this many of the time, and save that up for this long.
const SHARE: u32 = 500;
const BURST: Duration = Duration::from_secs(5);

pub struct Chart {
    order: Order,
    value: usize,
    next: Instant,
}

impl Chart {
    /// Only the first output that has windows gets one.
    pub fn of(sink: &Sink, plan: &Plan) -> Option<Self> {
        let has_windows = |sink: &Sink| sink.schema.iter().any(|field| field.usage == FieldUse::WindowEnd);
        plan.options.ui.as_ref()?;
        plan.sinks().find(|sink| has_windows(sink)).filter(|first| std::ptr::eq(&***first, sink))?;
        let value = sink.schema.iter().position(|field| field.usage == FieldUse::Value)?;
        let order = Order { keys: sink.keys(), top: Some((KEYS_PER_WINDOW, value)) };
        Some(Self { order, value, next: Instant::now() })
    }

    /// Passes over windows that come so fast that looking at them all would slow the job.
    pub fn points(&mut self, results: &Table) -> Vec<Point> {
        let started = Instant::now();
        if started + BURST < self.next {
            return Vec::new();
        }
        let point = |&row: &u32| {
            let row = results.row(row as usize);
            let key = Vec::from_iter(self.order.keys.iter().map(|&key| row.get(key).to_string())).join(", ");
            let value = row.get(self.value).as_f64().filter(|value| value.is_finite())?;
            Some(Point { time: row.time().plus(1), key: format!("{key:.80}"), value })
        };
        let rows = self.order.rows(results);
        let points = rows[rows.len().saturating_sub(MOST_POINTS)..].iter().filter_map(point).collect();
        self.next = self.next.max(started) + SHARE * started.elapsed();
        points
    }
}
