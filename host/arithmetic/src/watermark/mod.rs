//! Each split's watermark, and how they coalesce. The clock is always an argument.

mod disorder;
mod split;

use std::collections::{BTreeMap, BTreeSet};

pub use disorder::Disorder;
use millrace_data::time::Duration;
use millrace_data::{SplitId, Time};
use serde::{Deserialize, Serialize};
pub use split::{LateTest, Rules, SplitMarks};
use split::{Split, Status};

/// A split waits once it has this many events beyond the slowest split's watermark.
const MOST_AHEAD: usize = 1 << 17;
/// A worker that polls its own split has no other to turn to, so it gets enough to ride out the others' hiccups.
const MOST_AHEAD_OF_WORKER: usize = 1 << 20;

/// How far a split may run ahead.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    /// All such splits have it once between them, however many they are.
    Shared,
    Own,
    OfWorker,
}

/// How one reading step's watermark depends on the rest of the job.
#[derive(Clone)]
pub struct ReadRules {
    /// More splits may come.
    pub is_open_ended: bool,
    /// Whether it goes on with the steps that it meets while it has no active split.
    pub may_idle: bool,
    /// The reading steps whose rows come together with its own somewhere, itself among them.
    pub meets: Vec<usize>,
}

/// The lowest watermark among the active ones of some splits, or if there are none, among the idle ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slowest {
    pub is_idle: bool,
    pub watermark: Time,
    /// Without a lag, it stays where it is until the split ends.
    pub has_lag: bool,
}

/// The splits that one reading step has on this node.
struct Read {
    rules: ReadRules,
    /// Those that are neither idle nor done, by watermark.
    active: BTreeSet<(Time, SplitId)>,
    idle: BTreeSet<(Time, SplitId)>,
    /// Its splits on other nodes.
    elsewhere: Option<Slowest>,
    /// The highest watermark with which a split has ended. It counts once none is active, since a small file may come and go
    /// between two announcements.
    ended_at: Time,
    /// The longest lag of those.
    ended_lag: Duration,
    announced: Time,
}

pub struct Watermarks {
    splits: BTreeMap<SplitId, Split>,
    reads: Vec<Read>,
    /// The events beyond the slowest watermark, as last counted for each split.
    total_ahead: usize,
}

impl Watermarks {
    /// Takes each reading step with the watermark that it has already announced.
    pub fn new(reads: impl IntoIterator<Item = (ReadRules, Time)>) -> Self {
        let read = |(rules, announced)| Read {
            rules,
            active: BTreeSet::new(),
            idle: BTreeSet::new(),
            elsewhere: None,
            ended_at: Time::START,
            ended_lag: Duration(0),
            announced,
        };
        Self { splits: BTreeMap::new(), reads: reads.into_iter().map(read).collect(), total_ahead: 0 }
    }

    pub fn add(&mut self, id: SplitId, read: usize, rules: Rules, marks: SplitMarks) {
        self.splits.insert(id, Split::new(read, rules, marks, self.reads[read].announced));
        self.change(id, |_| {});
    }

    pub fn remove(&mut self, id: SplitId) {
        self.finish(id);
        self.splits.remove(&id);
    }

    fn split_mut(&mut self, id: SplitId) -> &mut Split {
        self.splits.get_mut(&id).expect("the split was added")
    }

    /// Changes a split, and keeps its step's order in line.
    fn change<R>(&mut self, id: SplitId, change: impl FnOnce(&mut Split) -> R) -> R {
        let split = self.splits.get_mut(&id).expect("the split was added");
        let read = &mut self.reads[split.read];
        read.active.remove(&(split.watermark, id));
        read.idle.remove(&(split.watermark, id));
        split.catch_up_with(read.announced);
        self.total_ahead -= split.events_ahead;
        let result = change(split);
        self.total_ahead += split.events_ahead;
        match split.status {
            Status::Active => _ = read.active.insert((split.watermark, id)),
            Status::Idle => _ = read.idle.insert((split.watermark, id)),
            Status::Done => {}
        }
        result
    }

    /// Notes that a split has something to read, or may have.
    pub fn wake(&mut self, id: SplitId) {
        let split = self.split_mut(id);
        split.quiet_since = None;
        if split.status == Status::Idle {
            self.change(id, |split| split.status = Status::Active);
        }
    }

    /// Notes that a split has nothing to read.
    pub fn quiet(&mut self, id: SplitId, now: Time) {
        self.split_mut(id).quiet_since.get_or_insert(now);
    }

    /// Takes the next events of a split, of which `newest` is the highest time.
    pub fn admit(&mut self, id: SplitId, times: &[Time], newest: Time) -> LateTest {
        let pace = self.pace_for(id).unwrap_or(Time::START);
        self.change(id, |split| split.admit(times, newest, pace))
    }

    pub fn finish(&mut self, id: SplitId) {
        if let Some(watermark) = self.change(id, Split::finish) {
            let split = &self.splits[&id];
            let read = &mut self.reads[split.read];
            read.ended_at = read.ended_at.max(watermark);
            read.ended_lag = read.ended_lag.max(split.lag().unwrap_or_default());
        }
    }

    /// Takes the last marks of a split that another node has read, or an earlier run.
    pub fn hear_of_end(&mut self, read: usize, marks: SplitMarks) {
        let read = &mut self.reads[read];
        read.ended_at = read.ended_at.max(marks.watermark);
        read.ended_lag = read.ended_lag.max(marks.learned_lag);
    }

    /// No more splits will come.
    pub fn close(&mut self) {
        for read in &mut self.reads {
            read.rules.is_open_ended = false;
        }
    }

    /// Applies the clock rules. `is_busy` names the splits that have events on their way.
    pub fn tick(&mut self, now: Time, is_busy: impl Fn(SplitId) -> bool) {
        let open = self.reads.iter().flat_map(|read| read.active.iter().chain(&read.idle));
        let live = Vec::from_iter(open.map(|&(_, id)| id).filter(|id| self.splits[id].rules.live));
        for id in live {
            self.change(id, |split| split.tick(now, is_busy(id)));
        }
    }

    /// Takes time in which the job could not read out of every split's silence.
    pub fn excuse(&mut self, millis: i64) {
        for since in self.splits.values_mut().flat_map(|split| &mut split.quiet_since) {
            *since = since.plus(millis);
        }
    }

    pub fn slowest_here(&self, read: usize) -> Option<Slowest> {
        let &(watermark, id) = self.reads[read].active.first().or_else(|| self.slowest_idle_here(read))?;
        Some(Slowest { is_idle: self.is_idle(id), watermark, has_lag: self.splits[&id].rules.lag.is_some() })
    }

    pub fn hear_of_elsewhere(&mut self, read: usize, slowest: Option<Slowest>) {
        self.reads[read].elsewhere = slowest;
    }

    /// The slowest active split here and the slowest elsewhere, of each of some steps.
    fn slowest_of(&self, reads: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Slowest> {
        let both = reads.into_iter().flat_map(|read| [self.slowest_here(read), self.reads[read].elsewhere]);
        both.flatten().filter(|slowest| !slowest.is_idle)
    }

    /// The lowest watermark among the job's active splits.
    pub fn lowest(&self) -> Option<Time> {
        self.slowest_of(0..self.reads.len()).map(|slowest| slowest.watermark).min()
    }

    /// The watermark that a split should not run far ahead of: the lowest that moves, among those that it meets.
    fn pace_for(&self, id: SplitId) -> Option<Time> {
        let met = self.slowest_of(self.reads[self.splits[&id].read].rules.meets.iter().copied());
        met.filter(|slowest| slowest.has_lag).map(|slowest| slowest.watermark).min()
    }

    /// An idle split that has never had an event holds nothing back.
    fn slowest_idle_here(&self, read: usize) -> Option<&(Time, SplitId)> {
        self.reads[read].idle.iter().find(|&&(watermark, _)| watermark > Time::START)
    }

    /// The clock may move an idle split, so a node that has none follows those of the others.
    fn slowest_idle(&self, read: usize) -> Option<Time> {
        let elsewhere = self.reads[read].elsewhere.filter(|slowest| slowest.is_idle);
        self.slowest_idle_here(read).map(|&(watermark, _)| watermark).or(elsewhere.map(|slowest| slowest.watermark))
    }

    /// A step's watermark, which never goes back. With no active split here, it follows the steps that it meets.
    pub fn announce(&mut self, index: usize) -> Time {
        self.announce_up_to(index, Time::END)
    }

    /// The same, but it goes no further than `limit`.
    pub fn announce_up_to(&mut self, index: usize, limit: Time) -> Time {
        let read = &self.reads[index];
        let watermark = match (read.active.first(), read.idle.first()) {
            (Some(&(active, _)), _) => active,
            (None, None) if !read.rules.is_open_ended => Time::END,
            (None, _) => {
                let followed = if read.rules.may_idle { &read.rules.meets[..] } else { &[index] };
                let slowest = self.slowest_of(followed.iter().copied()).map(|slowest| slowest.watermark).min();
                let idle_among_them = || followed.iter().filter_map(|&met| self.slowest_idle(met)).min();
                slowest.or(self.slowest_idle(index)).or_else(idle_among_them).unwrap_or(Time::START).max(read.ended_at)
            }
        };
        let read = &mut self.reads[index];
        read.announced = watermark.min(limit).max(read.announced);
        // A split that waits for more keeps the watermark, even if it is later set aside.
        if read.active.first().is_some_and(|(_, id)| self.splits[id].quiet_since.is_some()) {
            read.ended_at = Time::START;
        }
        read.announced
    }

    /// Whether a split is so far ahead that it should wait. The slowest never is.
    pub fn is_held(&mut self, id: SplitId, allowance: Allowance) -> bool {
        let pace = self.pace_for(id).unwrap_or(Time::END);
        self.total_ahead -= self.split_mut(id).forget_up_to(pace);
        let split = &self.splits[&id];
        // Live splits are rarely in step, and holding one back would only add latency.
        let leeway = if split.rules.live { Duration::MINUTE.0 } else { 0 };
        let ahead = if allowance == Allowance::Shared && split.events_ahead > 0 {
            self.total_ahead
        } else {
            split.events_ahead
        };
        let most = if allowance == Allowance::OfWorker { MOST_AHEAD_OF_WORKER } else { MOST_AHEAD };
        ahead > most && split.watermark > pace.plus(leeway)
    }

    /// Slowest first.
    pub fn active(&self, read: usize) -> impl Iterator<Item = SplitId> {
        self.reads[read].active.iter().map(|&(_, id)| id)
    }

    pub fn idle(&self, read: usize) -> impl Iterator<Item = SplitId> {
        self.reads[read].idle.iter().map(|&(_, id)| id)
    }

    pub fn of(&self, id: SplitId) -> Time {
        self.splits[&id].watermark
    }

    pub fn marks(&self, id: SplitId) -> SplitMarks {
        self.splits[&id].marks()
    }

    /// The longest among the splits of some steps, stated or learned.
    pub fn longest_lag(&self, reads: impl IntoIterator<Item = usize>) -> Duration {
        let lags = |read: usize| {
            let open = self.active(read).chain(self.idle(read));
            open.filter_map(|id| self.splits[&id].lag()).chain([self.reads[read].ended_lag])
        };
        reads.into_iter().flat_map(lags).max().unwrap_or_default()
    }

    pub fn is_idle(&self, id: SplitId) -> bool {
        self.splits[&id].status == Status::Idle
    }

    pub fn quiet_since(&self, id: SplitId) -> Option<Time> {
        self.splits[&id].quiet_since
    }
}

#[cfg(test)]
mod tests;
