//! Plans a join whose rows come and go, or come late.

use millrace_arithmetic::join::{Bounds, JoinKind, JoinRules, LEFT, RIGHT};
use millrace_checkpoint::stored::signature::Work;
use millrace_data::Field;
use millrace_operator::{ChangingJoinSpec, JoinSpec, SideColumn};

use super::{Changes, Held, correction_limit};
use crate::description::tight_expression;
use crate::logical::Join;
use crate::planner::Planner;
use crate::planner::stream::Stream;
use crate::signature;

fn waits_for_ever(rules: JoinRules, sides: &[Stream; 2]) -> bool {
    rules.waits_for_ever(sides.each_ref().map(|side| side.is_live))
}

/// The sets of joined fields that tell the rows apart. `columns` has every joined field with its source.
fn unique_keys(spec: &JoinSpec, sides: &[Stream; 2], columns: &[(SideColumn, Field)]) -> Vec<Vec<String>> {
    let own_name = |side: usize, column: usize| &sides[side].schema[column].name;
    let [left, right] = [LEFT, RIGHT].map(|side| {
        let joined_name = |name: &String| {
            let is_it = |(own, _): &&(SideColumn, Field)| own.side == side && own_name(side, own.column) == name;
            columns.iter().find(is_it).map(|(_, field)| field.name.clone())
        };
        Vec::from_iter(
            sides[side].unique_keys().iter().filter_map(|key| key.iter().map(joined_name).collect::<Option<Vec<_>>>()),
        )
    });
    let kind = spec.rules.kind;
    let meets_one_at_most = |other: usize| {
        let is_joined_on = |name: &String| spec.sides[other].keys.iter().any(|&key| own_name(other, key) == name);
        !kind.keeps_unmatched(other) && sides[other].unique_keys().iter().any(|key| key.iter().all(is_joined_on))
    };
    let mut keys = Vec::new();
    if kind.only_filters() || meets_one_at_most(RIGHT) {
        keys.extend(left.clone());
    }
    if !kind.only_filters() && meets_one_at_most(LEFT) {
        keys.extend(right.clone());
    }
    // In a full join, two rows that each stand alone could have nothing but nulls there.
    if !kind.only_filters() && kind != JoinKind::Full {
        keys.extend(left.first().zip(right.first()).map(|(left, right)| [&left[..], right].concat()));
    }
    keys
}

impl Planner<'_> {
    pub(in crate::planner) fn join_changes(&self, rules: JoinRules, sides: &[Stream; 2]) -> bool {
        sides.iter().any(|side| side.changes.is_some())
            || self.node().keeps_current && waits_for_ever(rules, sides)
            || rules.bounds != Bounds::default()
                && correction_limit(sides.iter()).is_some()
                && !waits_for_ever(rules, sides)
    }

    /// Also tells `joined` how its rows change.
    pub(in crate::planner) fn changing_join(
        &self,
        join: JoinSpec,
        (sides, columns): (&[Stream; 2], &[(SideColumn, Field)]),
        joined: &mut Stream,
    ) -> ChangingJoinSpec {
        let takes_changes = sides.each_ref().map(|side| side.changes.is_some());
        let correct_for = if waits_for_ever(join.rules, sides) { None } else { correction_limit(sides.iter()) };
        let only_adds = takes_changes == [false; 2] && matches!(join.rules.kind, JoinKind::Inner | JoinKind::Semi);
        joined.changes = (!only_adds).then(|| Changes::after(sides, unique_keys(&join, sides, columns)));
        joined.correct_for = correct_for;
        ChangingJoinSpec { join, takes_changes, correct_for }
    }

    pub(in crate::planner) fn sign_changing_join(
        &mut self,
        join: &Join,
        sides: &[Stream; 2],
        keys: &[usize],
        joined: &Stream,
    ) {
        self.sign_changing(Held {
            work: Work::Join(signature::of_join(join)),
            inputs: &sides.each_ref(),
            keys,
            expression: join.condition.as_ref().map(|condition| tight_expression(&condition.text)),
            correct_for: joined.correct_for,
        });
    }
}
