//! The watermark of one split.

use std::collections::VecDeque;

use millrace_data::time::Duration;
use millrace_data::{Time, is_ascending};
use serde::{Deserialize, Serialize};

use super::disorder::{Disorder, STRAY};

/// A split that learns its lag promises little until it has had this many events, this much time, or all that is there.
const WARM_UP_EVENTS: usize = 1 << 17;
const WARM_UP_TIME: Duration = Duration::SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Without one, there is no watermark until the end.
    pub lag: Option<Duration>,
    /// The user has not stated that lag, so it grows with the disorder, and makes no event late.
    pub learns_lag: bool,
    /// The events are versions of a table's rows, which are never late for having been waited for no longer.
    pub gives_versions: bool,
    /// Whether the rest of the rules apply.
    pub live: bool,
    /// `None` if it is never set aside.
    pub idle: Option<Duration>,
    /// If so, the events that were passed meanwhile are late.
    pub is_idle_stated: bool,
    pub max_lull: Option<Duration>,
    pub wall_clock_lag: Option<Duration>,
    pub max_ahead: Duration,
    /// An event that is behind by no more than this corrects its results, and is not late.
    pub correct_for: Option<Duration>,
}

impl Rules {
    fn stated_lag(&self) -> Option<Duration> {
        self.lag.filter(|_| !self.learns_lag)
    }

    /// Whether an event may come below the watermark without being late.
    pub fn may_guess(&self) -> bool {
        self.learns_lag
            || self.gives_versions
            || self.correct_for.is_some()
            || self.idle.is_some() && !self.is_idle_stated
    }
}

/// How far a split has come.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SplitMarks {
    pub watermark: Time,
    /// Where a stated lag makes events late, which is below the watermark if the split was set aside by default.
    pub late_below: Option<Time>,
    pub learned_lag: Duration,
}

impl Default for SplitMarks {
    fn default() -> Self {
        Self { watermark: Time::START, late_below: None, learned_lag: Duration(0) }
    }
}

struct WarmUp {
    events: usize,
    /// The clock's time at the first tick after its first event.
    since: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Active,
    Idle,
    Done,
}

pub(super) struct Split {
    pub read: usize,
    pub rules: Rules,
    pub status: Status,
    pub watermark: Time,
    /// Only the rules that the user has stated move this.
    late_below: Time,
    disorder: Option<Disorder>,
    warm_up: Option<WarmUp>,
    /// In this run.
    has_given_events: bool,
    pub quiet_since: Option<Time>,
    /// The clock's time up to which a lull has moved the watermark.
    lull_counted: Time,
    /// The watermark after each batch that the slowest split has yet to reach, and the batch's events.
    ahead: VecDeque<(Time, usize)>,
    pub events_ahead: usize,
}

impl Split {
    /// `announced` is the watermark that its step has come to.
    pub fn new(read: usize, rules: Rules, marks: SplitMarks, announced: Time) -> Self {
        let watermark = marks.watermark.max(announced);
        let late_below = match rules.stated_lag() {
            Some(_) if rules.gives_versions => marks.late_below.unwrap_or(marks.watermark),
            Some(_) => marks.late_below.unwrap_or(watermark),
            None => Time::START,
        };
        Self {
            read,
            rules,
            status: Status::Active,
            watermark,
            late_below,
            disorder: rules.learns_lag.then(|| Disorder::new(marks.learned_lag)),
            warm_up: rules.learns_lag.then_some(WarmUp { events: 0, since: None }),
            has_given_events: false,
            quiet_since: None,
            lull_counted: Time::START,
            ahead: VecDeque::new(),
            events_ahead: 0,
        }
    }

    pub fn marks(&self) -> SplitMarks {
        SplitMarks {
            watermark: self.watermark,
            late_below: self.rules.stated_lag().map(|_| self.late_below),
            learned_lag: self.disorder.as_ref().map(Disorder::lag).unwrap_or_default(),
        }
    }

    /// The stated one, or what it has learned.
    pub fn lag(&self) -> Option<Duration> {
        self.disorder.as_ref().map(Disorder::lag).or(self.rules.lag)
    }

    /// Its step may have gone on without it.
    pub fn catch_up_with(&mut self, announced: Time) {
        if announced > self.watermark {
            self.watermark = announced;
            if self.status == Status::Idle && self.rules.is_idle_stated {
                self.move_by_rule(announced);
            }
        }
    }

    /// For a rule of the clock that the user has stated.
    fn move_by_rule(&mut self, watermark: Time) {
        self.watermark = self.watermark.max(watermark);
        if !self.rules.gives_versions {
            self.late_below = self.late_below.max(watermark);
        }
    }

    /// `newest` is the highest of the times.
    pub fn admit(&mut self, times: &[Time], newest: Time, slowest: Time) -> LateTest {
        let grace = self.rules.correct_for.unwrap_or_default();
        let mut test = LateTest {
            grace,
            watermark: self.late_below,
            lag: self.lag().unwrap_or_default(),
            follows_events: self.rules.stated_lag().is_some(),
            learned: None,
        };
        if self.rules.lag.is_none() || times.is_empty() {
            return test;
        }
        self.has_given_events = true;
        if let Some(disorder) = &mut self.disorder {
            test.learned = disorder.observe(times);
            self.warm_up.iter_mut().for_each(|warm_up| warm_up.events += times.len());
            self.warm_up.take_if(|warm_up| warm_up.events >= WARM_UP_EVENTS);
            self.follow_disorder();
        } else {
            self.late_below = self.late_below.max(newest.plus(-test.lag.0));
            self.watermark = self.watermark.max(self.late_below);
        }
        self.ahead.push_back((self.watermark, times.len()));
        self.events_ahead += times.len();
        self.forget_up_to(slowest);
        test
    }

    fn follow_disorder(&mut self) {
        if let Some(disorder) = &self.disorder {
            let least = if self.warm_up.is_some() { STRAY } else { Duration(0) };
            self.watermark = self.watermark.max(disorder.behind_by(disorder.lag().max(least)));
        }
    }

    fn end_warm_up_if_due(&mut self, now: Time, has_read_all: bool) {
        let Some(warm_up) = self.warm_up.as_mut().filter(|warm_up| warm_up.events > 0) else { return };
        if has_read_all || warm_up.since.get_or_insert(now).plus(WARM_UP_TIME.0) <= now {
            self.warm_up = None;
            self.follow_disorder();
        }
    }

    /// Answers with its last watermark, if it has given any events.
    pub fn finish(&mut self) -> Option<Time> {
        let was_open = std::mem::replace(&mut self.status, Status::Done) != Status::Done;
        self.forget_up_to(Time::END);
        if self.warm_up.take().is_some() {
            self.follow_disorder();
        }
        (was_open && self.has_given_events).then_some(self.watermark)
    }

    /// Stops counting the batches that the slowest split has reached, and returns how many events they had.
    pub fn forget_up_to(&mut self, slowest: Time) -> usize {
        let reached = self.ahead.partition_point(|&(watermark, _)| watermark <= slowest);
        let events = self.ahead.drain(..reached).map(|(_, events)| events).sum();
        self.events_ahead -= events;
        events
    }

    pub fn tick(&mut self, now: Time, is_busy: bool) {
        self.end_warm_up_if_due(now, self.quiet_since.is_some() && !is_busy);
        if let Some(lag) = self.rules.wall_clock_lag {
            self.move_by_rule(now.plus(-lag.0));
        }
        let Some(since) = self.quiet_since.filter(|_| !is_busy) else { return };
        if let Some(lull) = self.rules.max_lull.filter(|_| self.watermark > Time::START) {
            let from = self.lull_counted.max(since.plus(lull.0));
            if now > from {
                self.move_by_rule(self.watermark.plus(now.0 - from.0));
            }
            self.lull_counted = self.lull_counted.max(now);
        }
        if self.rules.idle.is_some_and(|idle| since.plus(idle.0) <= now) {
            self.status = Status::Idle;
        }
    }
}

/// The late test for one batch of a split.
pub struct LateTest {
    /// Before the batch, the events below this are late.
    watermark: Time,
    lag: Duration,
    /// How far below it they may be all the same.
    grace: Duration,
    /// Whether that moves with each event, as it does by a stated lag.
    follows_events: bool,
    /// The split's lag, if the batch has made it longer.
    pub learned: Option<Duration>,
}

impl LateTest {
    /// Whether none is late of some times that never fall.
    pub fn passes_ascending(&self, times: &[Time]) -> bool {
        times.first().is_none_or(|&first| first >= self.watermark)
    }

    /// How far behind the watermark an event was that needed this lag.
    pub fn lateness(&self, needed: Duration) -> Duration {
        Duration(needed.0 - self.lag.0)
    }

    /// The late rows, each with the lag that would have kept it.
    pub fn late_rows(&self, times: &[Time]) -> Vec<(u32, Duration)> {
        let (mut watermark, mut late) = (self.watermark.0, Vec::new());
        if !self.follows_events && self.watermark == Time::START || self.passes_ascending(times) && is_ascending(times)
        {
            return late;
        }
        for (row, time) in (0..).zip(times) {
            if time.0 < watermark.saturating_sub(self.grace.0) {
                late.push((row, Duration(watermark - time.0 + self.lag.0)));
            } else if self.follows_events {
                watermark = watermark.max(time.0 - self.lag.0);
            }
        }
        late
    }
}
