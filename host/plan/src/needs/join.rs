//! Shares what is needed of a join between its sides.

use millrace_arithmetic::join::{JoinKind, LEFT, PairTime, RIGHT};

use super::Need;
use crate::logical::{Join, Rename};

pub struct JoinNeeds {
    pub sides: [Need; 2],
    /// The right side's fields that are given on, or that the condition reads, under their joined names.
    pub from_right: Vec<Rename>,
}

impl JoinNeeds {
    /// `stays_in_place` if the left rows are neither held nor moved, as in a lookup.
    pub fn new(join: &Join, after: &Need, stays_in_place: bool) -> Self {
        let is_bounded = join.rules.bounds != Default::default() || join.rules.kind == JoinKind::AsOf;
        let mut left = after.without(|_| true);
        if !stays_in_place {
            (left.affinity, left.order) = Default::default();
        }
        left.nanos |= is_bounded;
        let right_gives_times = after.times && join.rules.time == PairTime::Right;
        left.times = is_bounded || after.times && !right_gives_times;
        let right = Need {
            times: is_bounded || right_gives_times,
            nanos: is_bounded || right_gives_times && after.nanos,
            ..Need::default()
        };
        let mut needs = Self { sides: [left, right], from_right: Vec::new() };

        let gives_right = !join.rules.kind.only_filters();
        if after.all && gives_right {
            join.right.known.iter().for_each(|known| needs.add(join, &known.name));
        }
        for name in after.fields() {
            if gives_right { needs.add(join, name) } else { needs.sides[LEFT].add(name) }
        }
        for name in join.condition.iter().flat_map(|condition| condition.reads()) {
            needs.add(join, name);
        }
        for key in join.keys.iter().chain(join.overlap.pairs()) {
            needs.sides.iter_mut().zip(key).for_each(|(side, field)| side.add(field));
        }
        needs
    }

    fn add(&mut self, join: &Join, name: &str) {
        let Some(source) = join.right.source_of(name) else { return self.sides[LEFT].add(name) };
        self.sides[RIGHT].add(&source);
        if !self.from_right.iter().any(|known| known.name == name) {
            self.from_right.push(Rename { source, name: name.into() });
        }
    }
}
