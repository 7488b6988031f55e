//! Plans joins and lookups.

use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_arithmetic::join::{JoinKind, JoinRules, LEFT, Overlap, PairTime, RIGHT};
use millrace_arithmetic::ordered::{RowOrder, SortKey};
use millrace_checkpoint::stored::signature::Kind;
use millrace_data::time::TimeZone;
use millrace_data::{Field, FieldType, FieldUse, Time, field_index};
use millrace_operator::{
    AsOfSpec, ConditionSpec, JoinSpec, Layout, LookupSpec, OrderedSpec, SideColumn, Task, UniqueSpec,
};

use super::changing::refuse_changes;
use super::compute::STEADY_ADVICE;
use super::stream::Stream;
use super::{NewVertex, Planner};
use crate::description::tight_expression;
use crate::logical::Join;
use crate::needs::{JoinNeeds, Need};
use crate::typing::held_types;
use crate::{Operation, Route, signature};

/// The columns of both sides, under their joined names.
struct Joined {
    keys: [Vec<usize>; 2],
    columns: Vec<(SideColumn, Field)>,
}

impl Joined {
    fn new(join: &Join, sides: [&Stream; 2], needs: &JoinNeeds) -> Result<Self> {
        let keys_of = |side: usize| {
            join.keys.iter().map(|key| field_index(&sides[side].schema, &key[side])).collect::<Result<Vec<_>>>()
        };
        let lefts = sides[LEFT].schema.iter().enumerate();
        let mut columns =
            Vec::from_iter(lefts.map(|(column, field)| (SideColumn { side: LEFT, column }, field.clone())));
        for rename in &needs.from_right {
            let column = field_index(&sides[RIGHT].schema, &rename.source)?;
            // The left may have turned out to have a field that it could not be seen to have.
            let is_taken = columns.iter().any(|(_, field)| field.name == rename.name);
            let name = if is_taken { join.right.qualified(&rename.source) } else { rename.name.clone() };
            let field = Field { name, ty: sides[RIGHT].schema[column].ty.clone(), usage: FieldUse::Value };
            columns.push((SideColumn { side: RIGHT, column }, field));
        }
        Ok(Self { keys: [keys_of(LEFT)?, keys_of(RIGHT)?], columns })
    }

    /// Those that are given on.
    fn outputs(&self, kind: JoinKind, after: &Need) -> (Vec<SideColumn>, Vec<Field>) {
        let is_given = |(column, field): &&(SideColumn, Field)| {
            after.includes(field) && (column.side == LEFT || !kind.only_filters())
        };
        self.columns.iter().filter(is_given).cloned().unzip()
    }
}

fn condition_text(join: &Join) -> Option<&str> {
    join.condition.as_ref().map(|condition| condition.text.as_str())
}

fn terms(join: &Join) -> String {
    let left_keys = Vec::from_iter(join.keys.iter().map(|[left, _]| left.as_str()));
    signature::join_terms(&left_keys, &signature::of_join(join), condition_text(join))
}

impl<'a> Planner<'a> {
    fn condition(&mut self, join: &'a Join, joined: &Joined, now: Option<Time>) -> Result<Option<ConditionSpec>> {
        self.computations = join.condition.iter().collect();
        let Some(condition) = &join.condition else { return Ok(None) };
        let fields = Vec::from_iter(joined.columns.iter().map(|(_, field)| field.clone()));
        let reads = condition.reads().into_iter().map(|name| Ok(joined.columns[field_index(&fields, name)?].clone()));
        let (columns, fields) = reads.collect::<Result<_>>()?;
        Ok(Some(ConditionSpec { columns, fields, filter: condition.step.clone().at(now) }))
    }

    pub(super) fn join(&mut self, mut sides: [Stream; 2], join: &'a Join, after: &Need) -> Result<Stream> {
        let (needs, rules) = (JoinNeeds::new(join, after, false), join.rules);
        for (stream, need) in sides.iter_mut().zip(&needs.sides) {
            stream.keep(|field| need.includes(field));
        }
        let joined = Joined::new(join, sides.each_ref(), &needs)?;
        if join.is_unique {
            self.require_unique(&mut sides, &joined.keys)?;
        }
        self.describe("join condition", condition_text(join).map(tight_expression));
        let label = format!("{} join{}", rules.kind.name(), terms(join));
        let is_changing = rules.kind != JoinKind::AsOf && self.join_changes(rules, &sides);
        if !is_changing {
            self.warn_of_endless_state(join, &sides);
        }

        let mut stream = Stream {
            is_live: sides.iter().any(|side| side.is_live),
            is_timed: sides.iter().any(|side| side.is_timed),
            inferred: inferred(sides.each_ref(), &joined),
            ..Stream::default()
        };
        if rules.time == PairTime::Left && !rules.kind.keeps_unmatched(RIGHT) {
            stream.time_columns = sides[LEFT].time_columns.clone();
        }
        stream.near_times = near_times(rules, &sides, &joined);
        let (outputs, schema) = joined.outputs(rules.kind, after);
        let (operation, taken) = if rules.kind == JoinKind::AsOf {
            for side in &sides {
                refuse_changes(side, "an as-of join", "to meet each key's present row, use a plain join")?;
            }
            stream.is_in_order = true;
            let place =
                |output: &SideColumn| output.column + if output.side == RIGHT { sides[LEFT].schema.len() } else { 0 };
            let taken = outputs.iter().map(place).collect();
            let is_wait_stated = self.reads_of(&sides[RIGHT]).iter().all(|read| {
                let rules = &read.rules;
                rules.is_idle_stated || rules.max_lull.or(rules.wall_clock_lag).is_some()
            });
            let spec = as_of(join, &sides, joined.keys.clone(), is_wait_stated, &self.plan.zone);
            (Operation::Ordered(spec.into()), Some(taken))
        } else {
            let layouts = [LEFT, RIGHT].map(|side| {
                Layout::matching(
                    held_fields(sides.each_ref(), &joined.keys, side),
                    joined.keys[side].clone(),
                    self.plan.zone.clone(),
                )
            });
            let condition = self.condition(join, &joined, self.now_for(&sides))?;
            let may_defer = [LEFT, RIGHT]
                .into_iter()
                .all(|side| !sides[side].is_live && !sides[side].has_pipe && rules.holds_for_ever(side));
            let may_put_off = may_defer && self.job.options.checkpoint.is_none();
            let spec = JoinSpec { rules, sides: layouts, condition, outputs, may_defer, may_put_off };
            if is_changing {
                let spec = self.changing_join(spec, (&sides, &joined.columns), &mut stream);
                (Operation::ChangingJoin(spec.into()), None)
            } else {
                (Operation::Join(spec.into()), None)
            }
        };
        let ports = [LEFT, RIGHT].map(|side| (&sides[side], Route::by_match(&joined.keys[side])));
        let vertex = self.add_vertex(&ports, NewVertex { role: "join".into(), label, operation })?;
        let held = sides.each_ref().map(|side| &side.schema[..]);
        if let Some(condition) = join.condition.as_ref().filter(|condition| condition.step.expression().reads_clock()) {
            refuse_changes(&stream, &format!("`{}`", condition.text), STEADY_ADVICE)?;
        }
        if is_changing {
            self.sign_changing_join(join, &sides, &joined.keys[LEFT], &stream);
        } else {
            self.sign(signature::sign(Kind::Join(signature::of_join(join)), held[LEFT], &joined.keys[LEFT], &held));
        }
        Ok(Stream { from: vec![(vertex, taken)], schema, ..stream })
    }

    /// For the table of a lookup, which is joined since it is too large for memory.
    fn require_unique(&mut self, sides: &mut [Stream; 2], keys: &[Vec<usize>; 2]) -> Result<()> {
        let layout =
            Layout::matching(held_fields(sides.each_ref(), keys, RIGHT), keys[RIGHT].clone(), self.plan.zone.clone());
        let inputs = self.reads_of(&sides[RIGHT]).into_iter().flat_map(|read| &read.inputs);
        let name = Vec::from_iter(inputs.map(|input| input.source.name())).join(", ");
        let label = format!("take one row for each key of {name}");
        let is_inferred = sides[RIGHT].schema.iter().map(|field| sides[RIGHT].inferred.contains(&field.name)).collect();
        let operation = Operation::Unique(UniqueSpec { layout, name, is_inferred }.into());
        self.append(
            &mut sides[RIGHT],
            Route::by_match(&keys[RIGHT]),
            NewVertex { role: "unique".into(), label, operation },
        )
    }

    fn warn_of_endless_state(&self, join: &Join, sides: &[Stream; 2]) {
        let grows = |side: usize| sides[side].is_live && sides[1 - side].is_live && join.rules.holds_for_ever(side);
        let held = match [grows(LEFT), grows(RIGHT)] {
            [false, false] => return,
            [true, true] => "both its sides",
            [true, false] => "its left side",
            [false, true] => "its right side",
        };
        let waits = [LEFT, RIGHT].into_iter().any(|side| grows(side) && join.rules.kind.keeps_unmatched(side));
        let unmatched = if waits { ", and no row is ever known to have no match" } else { "" };
        self.warn(&format!(
            "the join will hold {held} for ever, since the input is live{unmatched}. Bound the time between its rows"
        ));
    }

    pub(super) fn lookup(&mut self, [mut stream, right]: [Stream; 2], join: &'a Join, after: &Need) -> Result<Stream> {
        refuse_changes(&stream, "a lookup", "its table could be another when a row is taken back. Use a join")?;
        let joined = Joined::new(join, [&stream, &right], &JoinNeeds::new(join, after, true))?;
        let (outputs, fields) = joined.outputs(join.rules.kind, after);
        let added = Vec::from_iter(outputs.into_iter().zip(fields).filter(|(output, _)| output.side == RIGHT));
        let table = self.tables.remove(&self.node().ports[RIGHT][0]).context("a lookup needs a table at rest")?;
        let held = held_fields([&stream, &right], &joined.keys, RIGHT);
        let columns = |pair: &Option<[String; 2]>| {
            let of = |[own, other]: &[String; 2]| {
                anyhow::Ok([field_index(&stream.schema, own)?, field_index(&right.schema, other)?])
            };
            pair.as_ref().map(of).transpose()
        };
        let overlap = Overlap { low: columns(&join.overlap.low)?, high: columns(&join.overlap.high)? };
        let spec = Arc::new(LookupSpec {
            kind: join.rules.kind,
            condition: self.condition(join, &joined, self.now_for([&stream]))?,
            keys: joined.keys.clone(),
            nulls_meet: join.rules.nulls_meet,
            overlap,
            types: types_of(&right.schema),
            held_types: types_of(&held),
            zone: self.plan.zone.clone(),
            added: added.iter().map(|(output, _)| output.column).collect(),
            is_unique: join.is_unique,
            name: table.name,
            source: if stream.is_live || stream.has_pipe { table.source } else { None },
            table: Default::default(),
        });
        spec.install(table.rows)?;
        let label = format!("{} lookup in {}{}", join.rules.kind.name(), spec.name, terms(join));
        let file = std::path::Path::new(&spec.name).file_name().unwrap_or_default().display();
        self.describe("lookup", [tight_expression(&format!("{file}{}", terms(join)))]);
        self.append(
            &mut stream,
            Route::Isolated,
            NewVertex { role: "lookup".into(), label, operation: Operation::Lookup(spec) },
        )?;
        stream.inferred = inferred([&stream, &right], &joined);
        stream.schema.extend(added.into_iter().map(|(_, field)| field));
        stream.has_distinct_order &= join.is_unique;
        Ok(stream)
    }
}

/// The joined fields that lie near the times of the pairs.
fn near_times(rules: JoinRules, sides: &[Stream; 2], joined: &Joined) -> Vec<(String, i64)> {
    let near = |(SideColumn { side, column }, field): &(SideColumn, Field)| {
        let own_name = &sides[*side].schema[*column].name;
        let (_, least) = sides[*side].least_offsets().find(|(name, _)| name == own_name)?;
        // The pair has this side's time, or else the other's.
        let beyond_other = match (rules.time, *side) {
            (PairTime::Left, LEFT) | (PairTime::Right, RIGHT) => 0,
            _ => rules.bounds.seen_from(1 - side).lowest?.min(0),
        };
        Some((field.name.clone(), least.saturating_add(beyond_other)))
    };
    joined.columns.iter().filter_map(near).collect()
}

/// Those of the joined fields whose types are inferred from text.
fn inferred(sides: [&Stream; 2], joined: &Joined) -> Vec<String> {
    let is_inferred = |(SideColumn { side, column }, _): &&(SideColumn, Field)| {
        sides[*side].inferred.contains(&sides[*side].schema[*column].name)
    };
    joined.columns.iter().filter(is_inferred).map(|(_, field)| field.name.clone()).collect()
}

fn types_of(fields: &[Field]) -> Vec<FieldType> {
    fields.iter().map(|field| field.ty.clone()).collect()
}

fn held_fields(sides: [&Stream; 2], keys: &[Vec<usize>; 2], side: usize) -> Vec<Field> {
    let [left, right] = sides.map(|stream| types_of(&stream.schema));
    let held = &held_types([&keys[LEFT], &keys[RIGHT]], [&left, &right])[side];
    sides[side].schema.iter().zip(held).map(|(field, ty)| Field { ty: ty.clone(), ..field.clone() }).collect()
}

fn as_of(
    join: &Join,
    sides: &[Stream; 2],
    keys: [Vec<usize>; 2],
    is_wait_stated: bool,
    zone: &TimeZone,
) -> OrderedSpec {
    let (widths, right_fields) = (sides.each_ref().map(|side| side.schema.len()), sides[RIGHT].names());
    let mut fields = Vec::new();
    for (side, prefix) in [(LEFT, "left"), (RIGHT, "right")] {
        let held = held_fields(sides.each_ref(), &keys, side).into_iter();
        fields.extend(held.map(|field| Field::new(format!("{prefix} {}", field.name), field.ty)));
    }
    // The rows of both sides have their keys in the left's columns.
    for (&left, &right) in keys[LEFT].iter().zip(&keys[RIGHT]) {
        if fields[left].ty != fields[widths[LEFT] + right].ty {
            fields[left].ty = FieldType::Any;
        }
    }
    fields.push(Field::new("turn", FieldType::Whole));
    let order = RowOrder {
        time_leads: true,
        nanos_lead: false,
        latest_first: false,
        keys: vec![SortKey::ascending(fields.len() - 1)],
        compares_values: sides.iter().any(|side| !side.has_distinct_order),
    };
    let (layout, bounds) = (Layout::matching(fields, keys[LEFT].clone(), zone.clone()), join.rules.bounds);
    let (is_strict, tolerance) = (bounds.highest == Some(-1), bounds.lowest.map(i64::saturating_neg));
    let task = Task::AsOf(AsOfSpec { widths, keys, right_fields, is_strict, tolerance, is_wait_stated });
    OrderedSpec { layout, spelled: Vec::new(), order, arrives_in_order: false, top: None, task }
}
