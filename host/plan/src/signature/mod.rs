//! The signatures of the operators that keep state.

mod wording;

use millrace_arithmetic::window::ShapeSpec;
use millrace_checkpoint::stored::signature::{self as stored, Applied, Changing, Kind, Signature, Work};
use millrace_data::time::Period;
use millrace_data::{Field, FieldType, common_type};
use millrace_operator::{Edge, Frame, FramedFunction, OverFunction, Reading};
pub use wording::{HELD, changing_summary, is_of_state, join_terms, settings, summary, with_settings};

use crate::logical::{self, OrderedTask};

/// `held` has the fields of the rows that wait on each port.
pub fn sign(kind: Kind, fields: &[Field], keys: &[usize], held: &[&[Field]]) -> Signature {
    // What a field is used for downstream has no bearing on the state.
    let store = |field: &Field| (&Field::new(&field.name, field.ty.clone())).into();
    Signature {
        kind,
        keys: keys.iter().map(|&key| store(&fields[key])).collect(),
        held: held.iter().map(|fields| fields.iter().map(store).collect()).collect(),
        sources: Vec::new(),
    }
}

pub fn of_window(shape: ShapeSpec, zone_name: String) -> Kind {
    let store = |period| match period {
        Period::Millis(millis) => stored::Period::Millis(millis),
        Period::Days(days) => stored::Period::Days(days),
        Period::Weeks(weeks) => stored::Period::Weeks(weeks),
        Period::Months(months) => stored::Period::Months(months),
    };
    match shape {
        ShapeSpec::Totals => Kind::Totals,
        ShapeSpec::Sessions { gap } => Kind::Sessions { gap: gap.0 },
        ShapeSpec::Sliding { size, slide, offset } => {
            let zone = shape.follows_calendar().then_some(zone_name);
            Kind::Windows { size: store(size), slide: store(slide), offset, zone }
        }
        ShapeSpec::Cumulative { size, step, offset } => {
            let zone = shape.follows_calendar().then_some(zone_name);
            Kind::Cumulative { size: store(size), step: store(step), offset, zone }
        }
    }
}

pub fn of_join(join: &logical::Join) -> stored::Join {
    stored::Join {
        kind: join.rules.kind.name(),
        with: join.right.prefix.clone(),
        right_keys: join.keys.iter().map(|[_, right]| right.clone()).collect(),
        lowest: join.rules.bounds.lowest,
        highest: join.rules.bounds.highest,
        nulls_meet: join.rules.nulls_meet,
    }
}

pub fn of_ordered(ordered: &logical::Ordered) -> Kind {
    let task = match &ordered.task {
        &OrderedTask::Slice { offset, .. } => stored::Task::Slice { offset },
        OrderedTask::Dedup { span, .. } => stored::Task::Dedup { span: span.map(|span| span.0) },
        OrderedTask::Over { calls, .. } => stored::Task::Over(calls.iter().map(|(_, call)| of_call(call)).collect()),
        OrderedTask::Framed { calls, .. } => {
            stored::Task::Framed(calls.iter().map(|(_, call)| of_framed(call)).collect())
        }
    };
    let by = ordered.sort.iter().map(|key| stored::SortKey {
        field: key.field.clone(),
        is_descending: key.is_descending,
        nulls_come_first: key.nulls_come_first,
    });
    Kind::Ordered { task, order: stored::Order { time_leads: ordered.time_leads, by: by.collect(), top: ordered.top } }
}

fn of_call(function: &OverFunction) -> stored::OverFunction {
    match function {
        OverFunction::RowNumber => stored::OverFunction::RowNumber,
        OverFunction::Rank => stored::OverFunction::Rank,
        OverFunction::DenseRank => stored::OverFunction::DenseRank,
        OverFunction::LastWith { field, marker } => {
            stored::OverFunction::LastWith { field: field.clone(), marker: marker.clone() }
        }
        OverFunction::Lag(field, distance) => stored::OverFunction::Lag { field: field.clone(), distance: *distance },
        OverFunction::Aggregate(aggregate, Frame::Rows(back)) => {
            stored::OverFunction::Rows { call: aggregate.call(), back: *back }
        }
        OverFunction::Aggregate(aggregate, Frame::Range(back)) => {
            stored::OverFunction::Range { call: aggregate.call(), back: back.map(|back| back.to_string()) }
        }
    }
}

fn of_framed(FramedFunction { reading, start, end }: &FramedFunction) -> stored::FramedFunction {
    let store = |edge: &Edge| match *edge {
        Edge::Unbounded => stored::Edge::Unbounded,
        Edge::Rows(rows) => stored::Edge::Rows(rows),
        Edge::Groups(groups) => stored::Edge::Groups(groups),
        Edge::Range(distance) => stored::Edge::Range(distance.to_string()),
    };
    let reading = match reading.clone() {
        Reading::Nth(field, place) => stored::Reading::Nth { field, place },
        Reading::Last(field) => stored::Reading::Last { field },
        Reading::FirstWith { field, marker } => stored::Reading::FirstWith { field, marker },
        Reading::Aggregate(aggregate) => stored::Reading::Aggregate { call: aggregate.call() },
    };
    stored::FramedFunction { reading, start: store(start), end: store(end) }
}

fn names(fields: &[millrace_data::stored::Field]) -> Vec<&str> {
    fields.iter().map(|field| field.name.as_str()).collect()
}

/// Whether an operator can go on from the state of a saved one. It may hold other fields than that did.
pub fn continues(now: &Signature, saved: &Signature) -> bool {
    (now.kind == saved.kind || gain(now, saved).is_some())
        && names(&now.keys) == names(&saved.keys)
        && !has_changed_sides(now, saved)
}

/// Whether an input or a field has gone from one side of a join to the other.
fn has_changed_sides(now: &Signature, saved: &Signature) -> bool {
    fn has_moved<T: PartialEq>(now: &[Vec<T>], saved: &[Vec<T>]) -> bool {
        let ([left, right], [old_left, old_right]) = (now, saved) else { return false };
        let is_only_in = |item: &T, one: &[T], other: &[T]| one.contains(item) && !other.contains(item);
        let mut items = left.iter().chain(right);
        items.any(|item| {
            is_only_in(item, left, right) && is_only_in(item, old_right, old_left)
                || is_only_in(item, right, left) && is_only_in(item, old_left, old_right)
        })
    }
    let [held_now, held_before] =
        [now, saved].map(|signature| Vec::from_iter(signature.held.iter().map(|port| names(port))));
    has_moved(&now.sources, &saved.sources) || has_moved(&held_now, &held_before)
}

/// What an operator whose rows change may gain, and still take back the rows that it has given.
#[derive(PartialEq)]
pub enum Gain {
    /// So many, after the others, in totals of rows that only come.
    Aggregates(usize),
    /// So many, in an output.
    Columns(usize),
}

/// `None` unless that is all that differs.
pub fn gain(now: &Signature, saved: &Signature) -> Option<Gain> {
    let (Kind::Changing(now), Kind::Changing(saved)) = (&now.kind, &saved.kind) else { return None };
    let (gain, without_it) = match (&now.work, &saved.work) {
        (Work::Groups { window, calls, takes_changes: false }, Work::Groups { calls: before, .. })
            if **window == Kind::Totals && now.correct_for.is_none() && calls.starts_with(before) =>
        {
            let work = Work::Groups { window: window.clone(), calls: before.clone(), takes_changes: false };
            (Gain::Aggregates(calls.len() - before.len()), Changing { work, ..now.clone() })
        }
        (Work::Output { .. }, _) if only_adds_aliases(now, saved) => {
            let further = now.fields.concat().len().checked_sub(saved.fields.concat().len())?;
            let as_saved =
                Changing { fields: saved.fields.clone(), expressions: saved.expressions.clone(), ..now.clone() };
            (Gain::Columns(further), as_saved)
        }
        _ => return None,
    };
    (without_it == *saved && now != saved).then_some(gain)
}

/// Whether the rows pass what they did, and after that only have new fields given new names.
fn only_adds_aliases(now: &Changing, saved: &Changing) -> bool {
    let was_there = |field: &String| {
        let has_it_as_source = |applied: &Applied| matches!(applied, Applied::Alias { source, .. } if source == field);
        saved.fields.iter().flatten().any(|own| own == field) || saved.expressions.iter().any(has_it_as_source)
    };
    let is_new_alias = |applied: &Applied| match applied {
        Applied::Alias { name, source } => !was_there(name) && !was_there(source),
        Applied::Expression(_) => false,
    };
    now.expressions.strip_prefix(&saved.expressions[..]).is_some_and(|further| further.iter().all(is_new_alias))
}

/// The fields that an operator holds and the saved one did not, each with its port.
pub fn further_fields<'a>(now: &'a Signature, saved: &Signature) -> Vec<(usize, &'a str)> {
    let mut further = Vec::new();
    for (port, (now, saved)) in now.held.iter().zip(&saved.held).enumerate() {
        let saved = names(saved);
        further.extend(names(now).into_iter().filter(|name| !saved.contains(name)).map(|name| (port, name)));
    }
    further
}

/// The first key of an operator whose saved values would no longer meet their equals, with its old and its new type.
pub fn retyped_key<'a>(now: &'a Signature, saved: &Signature) -> Option<(&'a str, FieldType, FieldType)> {
    let keys = now.keys.iter().zip(&saved.keys);
    let mut types = keys.map(|(now, saved)| (now.name.as_str(), FieldType::from(&saved.ty), FieldType::from(&now.ty)));
    types.find(|(_, old, new)| {
        *new != FieldType::Null && common_type(old, new) != *new && !(old.is_number() && new.is_number())
    })
}
