//! One join: its keys, its bounds in time and the rest of its condition.

use std::collections::BTreeSet;

use anyhow::Result;
use millrace_arithmetic::join::{Bounds, JoinKind, JoinRules, LEFT, Overlap, PairTime, RIGHT};
use millrace_data::Time;
use millrace_plan::logical::{InputKind, Join, Node, Operation, Read, Rename, RightFields};
use sqlparser::ast::{BinaryOperator as Binary, Expr};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::expression::{as_field, fields_of, has_part};
use super::facts::TimeLink;
use super::join_condition::{Comparison, Sides, common_to_branches};
use super::relation::{Relation, Scan};
use super::source::start;
use super::subquery::is_subquery;

#[derive(Clone)]
pub struct Terms {
    pub kind: JoinKind,
    /// They are bound, and must all hold.
    pub conditions: Vec<Expr>,
    /// Its `MATCH_CONDITION`.
    pub as_of: Option<Expr>,

    pub place: Location,
}

impl Terms {
    pub fn new(kind: JoinKind, conditions: Vec<Expr>, place: Location) -> Self {
        Self { kind, conditions, as_of: None, place }
    }
}

/// What a join finds the partners of a row by.
struct Keys {
    equalities: Vec<Comparison>,
    nulls_meet: bool,
    /// Without any, every row is a candidate for every other.
    is_unbounded: bool,
}

/// A join that has few candidates anyway takes only plain equalities, as the state of such jobs was stored so.
fn keys_of(conditions: &[Expr], sides: &Sides, [left, right]: [&Relation; 2], kind: JoinKind) -> Keys {
    let plain = Vec::from_iter(conditions.iter().filter_map(|condition| sides.equality(condition)));
    let bounds = conditions
        .iter()
        .filter_map(|condition| sides.comparison(condition)?.bounds([&left.facts, &right.facts]))
        .fold(Bounds::default(), |bounds, found| bounds.within_both(found.outer));
    let is_bounded = bounds.lowest.is_some() && bounds.highest.is_some() || kind == JoinKind::AsOf;
    if !plain.is_empty() || is_bounded || left.has_one_row_at_most || right.has_one_row_at_most {
        return Keys { equalities: plain, nulls_meet: false, is_unbounded: false };
    }
    let same = Vec::from_iter(conditions.iter().filter_map(|condition| sides.sameness(condition)));
    if !same.is_empty() {
        return Keys { equalities: same, nulls_meet: true, is_unbounded: false };
    }
    let implied = conditions.iter().flat_map(common_to_branches).filter_map(|condition| sides.equality(&condition));
    let implied = Vec::from_iter(implied);
    let compares_sides =
        conditions.iter().any(|condition| sides.of(condition).is_none() && !fields_of(condition).is_empty());
    let is_unbounded = implied.is_empty() && (!kind.only_filters() || compares_sides);
    Keys { equalities: implied, nulls_meet: false, is_unbounded }
}

impl Planner<'_, '_> {
    /// The result takes the left's place. `right_fields` are all the right's.
    pub fn join(
        &mut self,
        left: &mut Relation,
        mut right: Relation,
        right_fields: &BTreeSet<String>,
        terms: Terms,
    ) -> Result<()> {
        let (Terms { kind, place, .. }, sides) = (&terms, Sides { right: right_fields });
        let (kind, place) = (*kind, *place);
        if let Some(condition) = terms.conditions.iter().find(|condition| has_part(condition, is_subquery)) {
            return Err(self
                .source
                .error(start(condition), "a subquery is not supported in the condition of a join; move it to WHERE"));
        }
        let mut bounds = Bounds::default();
        let mut exact_bounds = Bounds::default();
        if let Some(condition) = &terms.as_of {
            bounds.highest = Some(self.match_times([left, &mut right], &sides, condition)?);
        }
        let conditions = Vec::from_iter(terms.conditions.into_iter().flat_map(|condition| sides.untangled(condition)));
        let Keys { equalities, nulls_meet, is_unbounded } = keys_of(&conditions, &sides, [left, &right], kind);
        let is_by_field = is_unbounded
            || !equalities.is_empty()
                && equalities.iter().all(|equality| as_field(&equality.operands[RIGHT]).is_some());
        let can_look_up =
            is_by_field && !kind.keeps_unmatched(RIGHT) && kind != JoinKind::AsOf && !self.may_change(left);
        let table = match &right.scan {
            Some(scan) if can_look_up && !right.is_timed => self.table_at_rest(scan.clone()),
            _ => None,
        };

        let (mut rest, mut of_side) = (Vec::new(), [Vec::new(), Vec::new()]);
        for condition in conditions {
            let comparison = sides.comparison(&condition);
            let found = comparison
                .as_ref()
                .and_then(|comparison| comparison.bounds([&left.facts, &right.facts]))
                .unwrap_or_default();
            bounds = bounds.within_both(if kind == JoinKind::AsOf { found.in_whole_millis } else { found.outer });
            exact_bounds = exact_bounds.within_both(found.exact.unwrap_or_default());
            match sides.of(&condition) {
                Some(side)
                    if !kind.keeps_unmatched(side) && kind != JoinKind::AsOf && (side == LEFT || table.is_none()) =>
                {
                    of_side[side].push(condition)
                }
                _ if found.exact.is_some()
                    || comparison.is_some_and(|comparison| comparison.operator == Binary::Eq) => {}
                _ if nulls_meet && sides.sameness(&condition).is_some() => {}
                _ => rest.push(condition),
            }
        }
        if kind == JoinKind::AsOf && (!rest.is_empty() || !matches!(bounds.highest, Some(0 | -1))) {
            let message =
                "the ON of an ASOF JOIN takes equalities and a bound on the row's age; filter the table in a subquery";
            return Err(self.source.error(rest.first().map_or(place, start), message));
        }

        let [of_left, of_right] = of_side;
        self.filter(left, of_left)?;
        self.filter(&mut right, of_right)?;

        let keys = equalities.into_iter().map(|equality| self.key([left, &mut right], equality.operands));
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        let rules =
            JoinRules { exact_bounds, nulls_meet, ..JoinRules::new(kind, bounds, [left.is_timed, right.is_timed]) };
        let keeps_current = rules.waits_for_ever([left.is_live, right.is_live]);
        let (calling, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(|condition| self.calls_plugin(condition));
        if kind != JoinKind::Inner
            && let Some(condition) = calling.first()
        {
            let message = "a plugin's function is not supported in this condition of a join that is not inner; \
                           call it in a subquery of one side";
            return Err(self.source.error(start(condition), message));
        }

        let condition = if rest.is_empty() { None } else { Some(self.condition(&rest)?) };
        let source_of = |name: &String| table.as_ref().map_or(name.clone(), |(scan, _)| scan.source_of(name));
        let mut overlap =
            if table.is_some() { self.overlap(left, &sides, &rest, is_unbounded)? } else { Overlap::default() };
        for key in keys.iter_mut().chain(&mut overlap.low).chain(&mut overlap.high) {
            key[RIGHT] = source_of(&key[RIGHT]);
        }
        let known = right_fields.iter().map(|name| Rename { source: source_of(name), name: name.clone() }).collect();
        let join = Join {
            rules,
            keys,
            right: RightFields { known, ..RightFields::default() },
            condition,
            is_unique: false,
            overlap,
        };
        let (operation, other) = match table {
            Some((scan, read)) => {
                let table = Node { operation: Operation::Table(read), ..self.node(scan.node).clone() };
                (Operation::Lookup(join), vec![self.catalog.builder().add(table)?])
            }
            None => (Operation::Join(join), right.nodes.clone()),
        };
        let node = self.append(left, "sql", operation)?;
        self.node(node).ports.push(other);
        self.node(node).keeps_current = keeps_current;
        right.facts.0.retain(|name, _| right_fields.contains(name));
        merge(left, right, rules);
        self.filter(left, calling)
    }

    /// The comparisons by which a table's rows can be searched. With `may_compute`, their left sides need not be fields.
    fn overlap(
        &mut self,
        left: &mut Relation,
        sides: &Sides,
        conditions: &[Expr],
        may_compute: bool,
    ) -> Result<Overlap<String>> {
        let mut overlap = Overlap::default();
        for comparison in conditions.iter().filter_map(|condition| sides.comparison(condition)) {
            let may_compute = may_compute || as_field(&comparison.operands[LEFT]).is_some();
            let Comparison { operands: [own, other], operator } = comparison.loosened();
            let end = if matches!(operator, Binary::Gt | Binary::GtEq) { &mut overlap.low } else { &mut overlap.high };
            if let (None, Some(other), true) = (&end, as_field(&other), may_compute) {
                *end = Some([self.compute(left, &own, None)?, other.into()]);
            }
        }
        Ok(overlap)
    }

    /// How to read a table whole, if it is files that stand still.
    fn table_at_rest(&mut self, scan: Scan) -> Option<(Scan, Read)> {
        let Operation::Read(read) = &self.node(scan.node).operation else { return None };
        let is_files =
            matches!(&read.inputs[..], [input] if matches!(input.kind, InputKind::Files { follow: false, .. }));
        if !is_files || scan.is_pipe || read.changes.is_some() {
            return None;
        }
        let mut read = read.clone();
        read.time.field = None;
        read.starred.clear();
        Some((scan, read))
    }

    /// Gives each side the time that an as-of join compares, and returns the most that the right's may be above the left's.
    fn match_times(&mut self, [left, right]: [&mut Relation; 2], sides: &Sides, condition: &Expr) -> Result<i64> {
        let Some(Comparison { operands, operator: operator @ (Binary::GtEq | Binary::Gt) }) =
            sides.comparison(condition)
        else {
            return Err(self
                .source
                .error(start(condition), "MATCH_CONDITION compares a time of each side, as in (left.ts >= right.ts)"));
        };
        self.take_time_from(left, &operands[LEFT], "ASOF JOIN", false)?;
        self.take_time_from(right, &operands[RIGHT], "ASOF JOIN", true)?;
        Ok(if operator == Binary::Gt { -1 } else { 0 })
    }

    fn key(&mut self, [left, right]: [&mut Relation; 2], operands: [Expr; 2]) -> Result<[String; 2]> {
        Ok([self.compute(left, &operands[LEFT], None)?, self.compute(right, &operands[RIGHT], None)?])
    }
}

/// Those of a side's time minus that of the row that it goes into.
fn shift(rules: JoinRules, side: usize) -> Bounds {
    let beyond_other = rules.bounds.seen_from(1 - side);
    let in_pair = match (rules.time, side) {
        (PairTime::Left, LEFT) | (PairTime::Right, RIGHT) => Bounds::exactly(0),
        (PairTime::Left | PairTime::Right, _) => beyond_other,
        (PairTime::Later, _) => Bounds {
            lowest: beyond_other.lowest.map(|lowest| lowest.min(0)),
            highest: Some(beyond_other.highest.unwrap_or(0).min(0)),
        },
    };
    if rules.kind.keeps_unmatched(side) { in_pair.around_both(Bounds::exactly(0)) } else { in_pair }
}

/// Makes what is known of the left true of the joined rows.
fn merge(left: &mut Relation, mut right: Relation, rules: JoinRules) {
    // Live input has a watermark that goes on rising if it has times, and other input ends.
    let far_on = |side: &Relation| match (side.is_live, side.is_timed) {
        (false, _) => Time::END,
        (true, true) => Time(0),
        (true, false) => Time::START,
    };
    let stalls = rules.watermark([far_on(left), far_on(&right)]) == Time::START;
    for (side, relation) in [(LEFT, &mut *left), (RIGHT, &mut right)] {
        let may_be_null = rules.kind.keeps_unmatched(1 - side);
        for link in relation.facts.0.values_mut() {
            *link = link.map(|link| TimeLink {
                may_be_null: link.may_be_null || may_be_null,
                ..link.shifted(shift(rules, side))
            });
        }
    }
    left.is_live |= right.is_live;
    left.is_timed |= right.is_timed && rules.time != PairTime::Left;
    left.has_one_row_at_most &=
        rules.kind.only_filters() || right.has_one_row_at_most && !rules.kind.keeps_unmatched(RIGHT);
    left.facts.0.extend(right.facts.0);
    if rules.kind.keeps_unmatched(RIGHT) {
        // They have become null with the fields that they were worked out from, which they might not be.
        left.computed.clear();
    }
    if stalls {
        left.forget_times();
    }
}
