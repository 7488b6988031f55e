//! Each split's watermark, and how they coalesce. The clock is always an argument.

mod split;

use std::collections::BTreeSet;

pub use split::{Gate, Rules};
use split::{Split, Status};

use crate::table::Time;
use crate::time::Duration;

/// A split waits once it has this many events beyond the slowest split's watermark.
const MOST_AHEAD: usize = 1 << 17;

/// The splits that one reading step has on this node.
struct Group {
    /// The watermark and number of each split that is neither idle nor done.
    active: BTreeSet<(Time, usize)>,
    idle: BTreeSet<(Time, usize)>,
    /// More splits may come.
    open_ended: bool,
    /// The same for the groups whose rows meet.
    branch: usize,
    announced: Time,
}

pub struct Watermarks {
    splits: Vec<Split>,
    groups: Vec<Group>,
    /// The lowest watermark among the active splits of other nodes.
    pub elsewhere: Option<Time>,
    /// The events beyond the slowest watermark, as last counted for each split.
    total_ahead: usize,
}

impl Watermarks {
    /// Takes, for each reading step, whether splits may join it later, and its branch of the job.
    pub fn new(steps: impl IntoIterator<Item = (bool, usize)>) -> Self {
        let group = |(open_ended, branch)| Group {
            active: BTreeSet::new(),
            idle: BTreeSet::new(),
            open_ended,
            branch,
            announced: Time::START,
        };
        Self { splits: Vec::new(), groups: steps.into_iter().map(group).collect(), elsewhere: None, total_ahead: 0 }
    }

    /// Adds a split, and returns its number.
    pub fn add(&mut self, group: usize, rules: Rules) -> usize {
        self.splits.push(Split::new(group, rules));
        let number = self.splits.len() - 1;
        self.change(number, |_| {});
        number
    }

    /// Changes a split, and keeps the group's order in step.
    fn change<R>(&mut self, number: usize, change: impl FnOnce(&mut Split) -> R) -> R {
        let split = &mut self.splits[number];
        let group = &mut self.groups[split.group];
        group.active.remove(&(split.watermark, number));
        group.idle.remove(&(split.watermark, number));
        // A split that was idle or is new may be behind what has been promised since.
        split.watermark = split.watermark.max(group.announced);
        self.total_ahead -= split.events_ahead;
        let result = change(split);
        self.total_ahead += split.events_ahead;
        match split.status {
            Status::Active => _ = group.active.insert((split.watermark, number)),
            Status::Idle => _ = group.idle.insert((split.watermark, number)),
            Status::Done => {}
        }
        result
    }

    /// Notes that a split has something to read.
    pub fn wake(&mut self, number: usize) {
        self.splits[number].quiet_since = None;
        if self.splits[number].status == Status::Idle {
            self.change(number, |split| split.status = Status::Active);
        }
    }

    /// Notes that a split has nothing to read.
    pub fn quiet(&mut self, number: usize, now: Time) {
        self.splits[number].quiet_since.get_or_insert(now);
    }

    /// Takes the next events of a split, of which `newest` is the highest time. Returns their late test.
    pub fn admit(&mut self, number: usize, newest: Time, events: usize) -> Gate {
        let slowest = self.pace_for(number).unwrap_or(Time::START);
        self.change(number, |split| split.admit(newest, events, slowest))
    }

    pub fn finish(&mut self, number: usize) {
        self.change(number, |split| {
            split.status = Status::Done;
            split.forget_up_to(Time::END);
        });
    }

    /// No more splits will come.
    pub fn close(&mut self) {
        self.groups.iter_mut().for_each(|group| group.open_ended = false);
    }

    /// Applies the clock rules. `is_busy` names the splits that have events on their way.
    pub fn tick(&mut self, now: Time, is_busy: impl Fn(usize) -> bool) {
        for number in 0..self.splits.len() {
            if self.splits[number].rules.live && self.splits[number].status != Status::Done {
                self.change(number, |split| split.tick(now, is_busy(number)));
            }
        }
    }

    /// Takes time in which the job could not read out of every split's silence.
    pub fn excuse(&mut self, millis: i64) {
        self.splits.iter_mut().flat_map(|split| &mut split.quiet_since).for_each(|since| *since = since.plus(millis));
    }

    /// The lowest watermark among the active splits of this node.
    pub fn slowest_here(&self) -> Option<Time> {
        self.groups.iter().filter_map(|group| group.active.first()).map(|&(watermark, _)| watermark).min()
    }

    fn slowest(&self) -> Option<Time> {
        self.slowest_here().into_iter().chain(self.elsewhere).min()
    }

    /// The watermark that a split should not run far ahead of: the lowest in its branch that moves.
    fn pace_for(&self, number: usize) -> Option<Time> {
        let branch = self.groups[self.splits[number].group].branch;
        let firsts = self.groups.iter().filter(|group| group.branch == branch).filter_map(|group| group.active.first());
        let moving = firsts.filter(|&&(_, split)| self.splits[split].rules.lag.is_some());
        // What other nodes tell is of the whole job.
        let is_whole = self.groups.iter().all(|group| group.branch == branch);
        moving.map(|&(watermark, _)| watermark).chain(self.elsewhere.filter(|_| is_whole)).min()
    }

    /// A step's watermark, which never goes back. If all its splits here are idle, it follows the rest of the job.
    pub fn announce(&mut self, group: usize) -> Time {
        let slowest = self.slowest();
        let group = &mut self.groups[group];
        let watermark = match (group.active.first(), group.idle.first()) {
            (Some(&(active, _)), _) => active,
            (None, None) if !group.open_ended => Time::END,
            (None, idle) => slowest.or(idle.map(|&(watermark, _)| watermark)).unwrap_or(Time::START),
        };
        group.announced = group.announced.max(watermark);
        group.announced
    }

    /// Whether a split is so far ahead that it should wait. The slowest never is. The splits that
    /// `share` their allowance may have it once between them, however many they are.
    pub fn is_held(&mut self, number: usize, share: bool) -> bool {
        let slowest = self.pace_for(number).unwrap_or(Time::END);
        let split = &mut self.splits[number];
        self.total_ahead -= split.forget_up_to(slowest);
        // Live splits are rarely in step, and holding one back would only add latency.
        let leeway = if split.rules.live { Duration::MINUTE.0 } else { 0 };
        let ahead = if share && split.events_ahead > 0 { self.total_ahead } else { split.events_ahead };
        ahead > MOST_AHEAD && split.watermark > slowest.plus(leeway)
    }

    /// Slowest first.
    pub fn active(&self, group: usize) -> impl Iterator<Item = usize> {
        self.groups[group].active.iter().map(|&(_, number)| number)
    }

    pub fn idle(&self, group: usize) -> impl Iterator<Item = usize> {
        self.groups[group].idle.iter().map(|&(_, number)| number)
    }

    pub fn of(&self, number: usize) -> Time {
        self.splits[number].watermark
    }

    pub fn is_idle(&self, number: usize) -> bool {
        self.splits[number].status == Status::Idle
    }

    pub fn quiet_since(&self, number: usize) -> Option<Time> {
        self.splits[number].quiet_since
    }

    /// Puts a step back where a checkpoint left it, before its splits are added.
    pub fn restore_group(&mut self, group: usize, announced: Time) {
        self.groups[group].announced = announced;
    }

    /// Puts a split back where a checkpoint left it.
    pub fn restore(&mut self, number: usize, watermark: Time) {
        self.change(number, |split| split.watermark = split.watermark.max(watermark));
    }

    /// The split that has kept the watermark of these branches still for `patience` by having nothing to read.
    pub fn holder(&self, now: Time, patience: Duration, branches: &[usize]) -> Option<Holder> {
        let lowest = |set: fn(&Group) -> &BTreeSet<(Time, usize)>| {
            self.groups
                .iter()
                .filter(|group| branches.contains(&group.branch))
                .filter_map(|group| set(group).first())
                .min()
        };
        let &(_, number) = lowest(|group| &group.active)
            .or_else(|| lowest(|group| &group.idle).filter(|_| self.elsewhere.is_none()))?;
        let split =
            Some(&self.splits[number]).filter(|split| self.elsewhere.is_none_or(|other| split.watermark <= other))?;
        let moves_by_clock =
            split.rules.wall_clock_lag.is_some() || split.rules.max_lull.is_some() && split.watermark > Time::START;
        let is_stuck = split.quiet_since?.plus(patience.0) <= now && !(split.rules.live && moves_by_clock);
        is_stuck.then_some(Holder { split: number, rules: split.rules, all_idle: split.status == Status::Idle })
    }
}

pub struct Holder {
    pub split: usize,
    pub rules: Rules,
    pub all_idle: bool,
}

#[cfg(test)]
mod tests;
