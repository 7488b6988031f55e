//! `GROUP BY`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use millrace_arithmetic::aggregate::AggregateSpec;
use millrace_arithmetic::window::ShapeSpec;
use millrace_data::Time;
use millrace_data::time::{Duration, Period, offset_at};
use millrace_plan::logical::{Aggregate, Operation};
use sqlparser::ast::{Expr, Function};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::expression::{arguments, as_field, as_string, bare, field, fields_of, has_part, name_of, replace, text};
use super::facts::{Facts, TimeLink};
use super::relation::Relation;
use super::script::EARLY_NEEDS;

use super::subquery::is_subquery;
use super::window::{Window, Windows, last_millisecond, links};

/// How the rows are cut up in time, and the fields of its start and end.
struct Grouping {
    shape: ShapeSpec,
    bounds: [String; 2],
    /// The field that holds each expression that the bounds stand for, by its text.
    fields: BTreeMap<String, String>,
}

impl Planner<'_, '_> {
    /// Groups the rows, and rewrites `results` to read what that gives. `may_be_early` if that goes straight to an output.
    pub fn group(
        &mut self,
        relation: &mut Relation,
        windows: Windows,
        mut groups: Vec<Expr>,
        mut results: Vec<&mut Expr>,
        may_be_early: bool,
        place: Location,
    ) -> Result<()> {
        let early = if may_be_early { self.early.take() } else { None };
        let calls = self.aggregate_calls(&mut results)?;
        let of_rows = Vec::from_iter(calls.iter().cloned().map(Expr::Function));
        let (grouping, conditions) = self.grouping(relation, windows, &mut groups, &of_rows)?;
        let keeps_current = grouping.shape == ShapeSpec::Totals && relation.is_live && early.is_none();
        if keeps_current && self.early.is_some() {
            return Err(self.source.error(place, EARLY_NEEDS));
        }

        let Grouping { shape, bounds, mut fields } = grouping;
        let (mut keys, mut aggregates, mut facts) = (Vec::new(), Vec::<AggregateSpec>::new(), Facts::default());
        for group in &groups {
            let key = self.compute(relation, group, None)?;
            let link = if shape == EACH_MILLISECOND { relation.facts.of_field(&key) } else { None };
            facts.0.insert(key.clone(), link);
            if !keys.contains(&key) {
                keys.push(key.clone());
            }
            fields.insert(text(group), key);
        }
        for call in calls {
            let spec = self.aggregate_spec(relation, &call)?;
            let column = aggregates.iter().find(|known| known.text == spec.text).map(|known| known.column.clone());
            let column = column.unwrap_or_else(|| {
                let column = self.fresh(&spec.column);
                aggregates.push(AggregateSpec { column: column.clone(), ..spec });
                column
            });
            facts.0.insert(column.clone(), None);
            fields.insert(text(&Expr::Function(call)), column);
        }
        if aggregates.is_empty() {
            aggregates.push(AggregateSpec { column: self.fresh("count"), ..AggregateSpec::new("count", None, None)? });
        }
        let is_timed = shape != ShapeSpec::Totals;
        if is_timed {
            facts.0.extend(bounds.clone().into_iter().zip(links(shape, &self.catalog.builder().registry.zone)));
        }
        let aggregate =
            Aggregate { shape, label: shape.to_string(), bounds, aggregates, has_row_for_none: true, early, top: None };
        let node = self.append(relation, "sql", Operation::Aggregate(aggregate))?;
        let has_one_row_at_most = keys.is_empty() && !is_timed;
        self.node(node).keys = Some(keys);
        self.node(node).keeps_current = keeps_current;
        *relation = Relation {
            nodes: vec![node],
            paths: 1,
            facts,
            is_live: relation.is_live,
            is_timed,
            has_one_row_at_most,
            is_grouped: true,
            ..Relation::default()
        };
        self.filter(relation, conditions)?;
        results.into_iter().try_for_each(|result| self.read_groups(result, &fields))
    }

    /// Each call once, in the order in which they are written.
    pub fn aggregate_calls(&self, results: &mut [&mut Expr]) -> Result<Vec<Function>> {
        let (mut calls, mut seen) = (Vec::new(), BTreeSet::new());
        for result in results {
            replace(result, &mut |part| match part {
                Expr::Function(call) if self.is_aggregate(part) => {
                    if seen.insert(text(part)) {
                        calls.push(call.clone());
                    }
                    anyhow::Ok(Some(part.clone()))
                }
                _ => Ok(None),
            })?;
        }
        Ok(calls)
    }

    pub fn read_groups(&self, result: &mut Expr, fields: &BTreeMap<String, String>) -> Result<()> {
        replace(result, &mut |part| match (fields.get(&text(part)), part) {
            (Some(name), _) => Ok(Some(field(name))),
            (None, Expr::Identifier(name)) => {
                let shown = name.value.split('#').next().unwrap_or_default();
                Err(self.source.error(
                    name.span.start,
                    format!("`{shown}` must be in GROUP BY, or inside an aggregate such as max({shown})"),
                ))
            }
            _ => Ok(None),
        })
    }

    /// Finds the groups that tell a window, and takes them out. Also returns the conditions on its bounds.
    fn grouping(
        &mut self,
        relation: &mut Relation,
        mut windows: Windows,
        groups: &mut Vec<Expr>,
        calls: &[Expr],
    ) -> Result<(Grouping, Vec<Expr>)> {
        if let Some(Window { bounds: [_, end], .. }) = &windows.pending {
            let window_time = text(&last_millisecond(end));
            groups.iter_mut().filter(|group| text(group) == window_time).for_each(|group| *group = field(end));
        }
        if let Some(window) =
            windows.pending.take_if(|window| can_group_at_once(window, groups, calls, &windows.conditions))
        {
            groups.retain(|group| !is_bound(&window.bounds, group));
            self.check_partition(relation, &window, groups)?;
            let fields = window.bounds.iter().map(|bound| (text(&field(bound)), bound.clone())).collect();
            return Ok((Grouping { shape: window.shape, bounds: window.bounds, fields }, windows.conditions));
        }
        // Each bound of a window tells the other.
        for bounds in
            windows.assigned.iter().chain(windows.pending.iter().filter_map(Window::bounds_that_tell_each_other))
        {
            if groups.iter().any(|group| is_bound(bounds, group)) {
                groups.extend(bounds.iter().map(|bound| field(bound)));
            }
        }
        self.assign_windows(relation, windows)?;
        let bounds = ["window_start", "window_end"].map(|name| self.fresh(&format!("group's {name}")));
        let mut grouping = Grouping { shape: ShapeSpec::Totals, bounds, fields: BTreeMap::new() };
        let link_of = |group: &Expr| relation.facts.link(group).filter(|link| !link.may_be_null);
        if groups.iter().any(|group| link_of(group).is_some_and(TimeLink::tells_time)) {
            grouping.shape = EACH_MILLISECOND;
        } else if let Some((index, shape)) =
            groups.iter().enumerate().find_map(|(index, group)| Some((index, self.calendar_shape(relation, group)?)))
        {
            grouping.fields.insert(text(&groups.remove(index)), grouping.bounds[0].clone());
            grouping.shape = shape;
        } else if relation.is_live
            && let Some(time) =
                groups.iter().find(|group| link_of(group).is_some_and(|link| link.span.lowest.is_some()))
        {
            self.take_time_from(relation, time, "GROUP BY", false)?;
            grouping.shape = EACH_MILLISECOND;
        }
        Ok((grouping, Vec::new()))
    }

    /// The windows whose starts a `date_trunc` of the rows' time gives.
    fn calendar_shape(&mut self, relation: &Relation, group: &Expr) -> Option<ShapeSpec> {
        let Expr::Function(call) = bare(group) else { return None };
        let ("date_trunc", &[unit, time]) = (name_of(call).as_str(), &arguments(call)[..]) else { return None };
        relation.facts.link(time).filter(|link| link.offset() == Some(0))?;
        // Hours are counted in UTC, which is the same unless the zone is off by part of one.
        let zone = &self.catalog.builder().registry.zone;
        let has_whole_hours =
            (0..200).all(|season| offset_at(zone, Time(season * 183 * Duration::DAY.0)) % Duration::HOUR.0 == 0);
        let size = match as_string(unit)?.to_lowercase().trim_end_matches('s') {
            "second" => Period::Millis(Duration::SECOND.0),
            "minute" => Period::Millis(Duration::MINUTE.0),
            "hour" if has_whole_hours => Period::Millis(Duration::HOUR.0),
            "day" => Period::Days(1),
            "week" => Period::Weeks(1),
            "month" => Period::Months(1),
            "quarter" => Period::Months(3),
            "year" => Period::Months(12),
            _ => return None,
        };
        ShapeSpec::sliding(size, size, 0).ok()
    }

    /// Each key has its own sessions, so a `PARTITION BY` must name just the keys.
    fn check_partition(&mut self, relation: &mut Relation, window: &Window, groups: &[Expr]) -> Result<()> {
        let Some(partition) = &window.partition else { return Ok(()) };
        let keys = groups.iter().map(|group| self.compute(relation, group, None)).collect::<Result<Vec<_>>>()?;
        if keys.iter().all(|key| partition.contains(key)) && partition.iter().all(|key| keys.contains(key)) {
            return Ok(());
        }
        Err(self.source.error(window.place, "the PARTITION BY of a SESSION must be the other columns of GROUP BY"))
    }
}

/// Rows that are grouped by something that tells their time can be given when that has passed.
const EACH_MILLISECOND: ShapeSpec = ShapeSpec::Sliding { size: Period::Millis(1), slide: Period::Millis(1), offset: 0 };

fn is_bound(bounds: &[String], expression: &Expr) -> bool {
    as_field(expression).is_some_and(|name| bounds.iter().any(|bound| bound == name))
}

/// Whether nothing needs a row for each window that a row is in.
fn can_group_at_once(window: &Window, groups: &[Expr], calls: &[Expr], conditions: &[Expr]) -> bool {
    let bounds = &window.bounds;
    let telling = window.bounds_that_tell_each_other().map_or(&bounds[1..], |both| both);
    let reads_bounds = |expression: &Expr| has_part(expression, |part| is_bound(bounds, part));
    groups.iter().any(|group| is_bound(telling, group))
        && !groups.iter().filter(|group| !is_bound(bounds, group)).chain(calls).any(reads_bounds)
        && !conditions.iter().any(|condition| has_part(condition, is_subquery))
        && conditions.iter().all(|condition| fields_of(condition).iter().all(|name| bounds.contains(name)))
}
