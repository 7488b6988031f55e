//! The pace of early results.

use std::time::{Duration, Instant};

use crate::job::Plan;
use crate::table::Time;

/// The longest that early results wait for a job that is busy.
const LONGEST_REST: Duration = Duration::from_secs(10);

pub struct EarlyPace {
    /// How often a round must run, and when it next must.
    every: Duration,
    pub next_round: Instant,
    clock: Time,
    /// When the clock last moved, and the time spent on results until then.
    moved: (Instant, Duration),
}

impl EarlyPace {
    pub fn of(plan: &Plan) -> Option<Self> {
        let (every, now) = (plan.windows().filter_map(|window| window.early).min()?.to_std() / 4, Instant::now());
        Some(Self { every, next_round: now, clock: Time::now(), moved: (now, Duration::ZERO) })
    }

    pub fn needs_round(&mut self, now: Instant) -> bool {
        let is_due = now >= self.next_round;
        if is_due {
            self.next_round = now + self.every;
        }
        is_due
    }

    /// The clock that they keep to, given the time spent on results so far. It stands still after
    /// slow ones, so that they leave half of the time for reading.
    pub fn clock(&mut self, spent: Duration) -> Time {
        if self.moved.0.elapsed() >= LONGEST_REST.min(2 * (spent - self.moved.1)) {
            (self.clock, self.moved) = (Time::now(), (Instant::now(), spent));
        }
        self.clock
    }
}
