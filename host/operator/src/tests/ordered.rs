//! What depends on the order of rows, against models that sort them all.

use std::sync::Arc;

use millrace_arithmetic::aggregate::{AggregateSpec, Takes};
use millrace_arithmetic::join::{LEFT, RIGHT};
use millrace_arithmetic::ordered::{RowOrder, SortKey};
use millrace_data::Field;
use millrace_data::time::Duration;

use millrace_state::Storage;

use super::schedule::{Event, Row, check, events, layout, seeds};
use crate::{
    Arguments, AsOfSpec, Edge, Frame, FramedCall, FramedFunction, FramedSpec, Layout, Ordered, OrderedSpec, OverCall,
    OverFunction, OverSpec, Reading, Task,
};

fn in_order(events: &[Event]) -> Vec<Event> {
    let mut sorted = events.to_vec();
    sorted.sort_by_key(|event| (event.time, event.id));
    sorted
}

fn by_time(layout: Layout, keys: Vec<SortKey<usize>>, task: Task) -> impl Fn(&Arc<Storage>) -> Ordered {
    let order = RowOrder { time_leads: true, keys, ..RowOrder::default() };
    let spec = Arc::new(OrderedSpec { layout, spelled: Vec::new(), order, arrives_in_order: false, top: None, task });
    move |storage| Ordered::new(&spec, storage)
}

#[test]
fn dedup_keeps_each_row_that_no_kept_one_hides() {
    for (seed, mut random) in seeds() {
        let (events, span) = (events(&mut random, 1), random.bool().then(|| random.i64(1..10)));
        let mut kept: Vec<Event> = Vec::new();
        for event in in_order(&events) {
            let hides =
                |first: &Event| first.key == event.key && span.is_none_or(|span| event.time < first.time + span);
            if event.key.is_none() || !kept.iter().any(hides) {
                kept.push(event);
            }
        }
        let task = Task::Dedup { span: span.map(Duration), passes_nulls: true };
        check(seed, &events, 1, by_time(layout(), Vec::new(), task), kept.iter().map(Event::row).collect());
    }
}

#[test]
fn an_as_of_join_takes_the_latest_row_that_is_not_too_old() {
    for (seed, mut random) in seeds() {
        let events = events(&mut random, 2);
        let (is_strict, tolerance) = (random.bool(), random.bool().then(|| random.i64(1..6)));
        let sorted = in_order(&events);
        let joined = |left: &Event| {
            let ages = i64::from(is_strict)..=tolerance.unwrap_or(i64::MAX);
            let fits = |right: &&Event| {
                right.port == RIGHT
                    && left.key.is_some()
                    && right.key == left.key
                    && ages.contains(&(left.time - right.time))
            };
            [left.row(), sorted.iter().rfind(fits).map_or(vec![None; 3], Event::row)].concat()
        };
        let expected = events.iter().filter(|event| event.port == LEFT).map(joined).collect();
        let (keys, right_fields) = ([vec![0], vec![0]], layout().fields.into_iter().map(|field| field.name).collect());
        let spec = AsOfSpec { widths: [3; 2], keys, right_fields, is_strict, tolerance, is_wait_stated: false };
        let held = Layout::matching(
            (0..7).map(|column| Field::number(column.to_string())).collect(),
            vec![0],
            millrace_data::time::TimeZone::UTC,
        );
        check(seed, &events, 2, by_time(held, vec![SortKey::ascending(6)], Task::AsOf(spec)), expected);
    }
}

/// The value of a function at one of a key's rows.
fn over_model(function: &OverFunction, rows: &[&Event], at: usize) -> Option<i64> {
    let (time, earlier) = (rows[at].time, rows.partition_point(|row| row.time < rows[at].time));
    let (spec, frame) = match function {
        OverFunction::RowNumber => return Some(at as i64 + 1),
        OverFunction::Rank => return Some(earlier as i64 + 1),
        OverFunction::DenseRank => return Some(rows[..=at].chunk_by(|a, b| a.time == b.time).count() as i64),
        OverFunction::Lag(_, distance) => return rows[at.checked_sub(*distance)?].value,
        OverFunction::LastWith { .. } => return rows[..=at].iter().rev().find_map(|row| row.value),
        OverFunction::Aggregate(spec, frame) => (spec, frame),
    };
    let framed = match *frame {
        Frame::Rows(reach) => &rows[reach.map_or(0, |reach| at.saturating_sub(reach as usize))..=at],
        Frame::Range(_) => &rows[..rows.partition_point(|row| row.time <= time)],
    };
    let values = Vec::from_iter(framed.iter().filter_map(|row| row.value));
    aggregate(spec, values)
}

fn aggregate(spec: &AggregateSpec, values: Vec<i64>) -> Option<i64> {
    match spec.text.split(':').next().unwrap() {
        "count" => Some(values.len() as i64),
        "sum" => values.into_iter().reduce(|sum, value| sum + value),
        "min" => values.into_iter().min(),
        _ => values.into_iter().max(),
    }
}

#[test]
fn functions_over_rows_see_their_keys_rows_in_order_of_time() {
    for (seed, mut random) in seeds() {
        let events = events(&mut random, 1);
        let lag = OverFunction::Lag("value".into(), random.usize(..4));
        let mut functions = vec![OverFunction::RowNumber, OverFunction::Rank, OverFunction::DenseRank, lag];
        functions.push(OverFunction::LastWith { field: "value".into(), marker: "value".into() });
        for name in ["count", "sum", "min", "max"] {
            let frames = [Frame::Rows(None), Frame::Rows(Some(random.u64(..4))), Frame::Range(None)];
            functions.push(OverFunction::Aggregate(
                Box::new(format!("{name}:value").parse().unwrap()),
                frames[random.usize(..3)],
            ));
        }
        let sorted = in_order(&events);
        let with_results = |event: &Event| -> Row {
            let rows = Vec::from_iter(sorted.iter().filter(|other| other.key == event.key));
            let at = rows.iter().position(|other| other.id == event.id).unwrap();
            event.row().into_iter().chain(functions.iter().map(|function| over_model(function, &rows, at))).collect()
        };
        let arguments = Arguments { takes: [Takes::Numbers, Takes::Numbers], value: Some(1), rank: None };
        let calls = functions
            .iter()
            .map(|function| {
                let rank = matches!(function, OverFunction::LastWith { .. }).then_some(1);
                OverCall { function: function.clone(), arguments: Arguments { rank, ..arguments.clone() } }
            })
            .collect();
        let input = layout().fields;
        let task = Task::Over(OverSpec { input, calls, horizon: None });
        check(seed, &events, 1, by_time(layout(), Vec::new(), task), events.iter().map(with_results).collect());
    }
}

fn framed_model(function: &FramedFunction, rows: &[&Event], at: usize) -> Option<i64> {
    let group = |index: usize| rows[..=index].chunk_by(|a, b| a.time == b.time).count() as i64;
    let beside = |edge: Edge, index: usize| match edge {
        Edge::Unbounded => std::cmp::Ordering::Equal,
        Edge::Rows(distance) => (index as i64 - at as i64).cmp(&distance),
        Edge::Groups(distance) => (group(index) - group(at)).cmp(&distance),
        Edge::Range(distance) => (rows[index].time - rows[at].time).cmp(&(distance as i64)),
    };
    let is_framed = |&index: &usize| beside(function.start, index).is_ge() && beside(function.end, index).is_le();
    let mut values = (0..rows.len()).filter(is_framed).map(|index| rows[index].value);
    match &function.reading {
        Reading::Nth(_, place) => values.nth(*place as usize - 1)?,
        Reading::Last(_) => values.next_back()?,
        Reading::FirstWith { .. } => values.flatten().next(),
        Reading::Aggregate(spec) => aggregate(spec, values.flatten().collect()),
    }
}

fn random_framed(random: &mut fastrand::Rng) -> FramedFunction {
    let (unit, first) = (random.u8(..3), random.i64(-4..4));
    let [start, end] = [first, first + random.i64(0..5)].map(|distance| match unit {
        _ if random.u8(..5) == 0 => Edge::Unbounded,
        0 => Edge::Rows(distance),
        1 => Edge::Groups(distance),
        _ => Edge::Range(distance as f64),
    });
    let field = String::from("value");
    let reading = match random.usize(..7) {
        name @ 0..4 => {
            Reading::Aggregate(Box::new(format!("{}:value", ["count", "sum", "min", "max"][name]).parse().unwrap()))
        }
        4 => Reading::Nth(field, random.u64(1..4)),
        5 => Reading::Last(field),
        _ => Reading::FirstWith { marker: field.clone(), field },
    };
    FramedFunction { reading, start, end }
}

#[test]
fn a_row_waits_for_all_the_rows_of_its_frames() {
    // In that one, a key is restored while an aggregate's frame has moved past the rows that it has taken.
    for (seed, mut random) in seeds().chain([(414, fastrand::Rng::with_seed(414))]) {
        let mut events = events(&mut random, 1);
        let functions = Vec::from_iter((0..random.usize(1..4)).map(|_| random_framed(&mut random)));
        let mut edges = functions.iter().flat_map(|function| [function.start, function.end]);
        // A range measures a column.
        let keys = Vec::from_iter(edges.any(|edge| matches!(edge, Edge::Range(_))).then(|| SortKey::ascending(1)));
        if !keys.is_empty() {
            events.iter_mut().for_each(|event| event.value = Some(event.time));
        }
        let sorted = in_order(&events);
        let with_results = |event: &Event| -> Row {
            let rows = Vec::from_iter(sorted.iter().filter(|other| other.key == event.key));
            let at = rows.iter().position(|other| other.id == event.id).unwrap();
            event.row().into_iter().chain(functions.iter().map(|function| framed_model(function, &rows, at))).collect()
        };
        let call = |function: &FramedFunction| {
            let rank = matches!(function.reading, Reading::FirstWith { .. }).then_some(1);
            let arguments = Arguments { takes: [Takes::Numbers, Takes::Numbers], value: Some(1), rank };
            FramedCall { function: function.clone(), arguments }
        };
        let calls = functions.iter().map(call).collect();
        let spec =
            FramedSpec { input: layout().fields, calls, is_for_one_time: false, is_by_time: true, horizon: None };
        let new = by_time(layout(), keys, Task::Framed(spec));
        check(seed, &events, 1, new, events.iter().map(with_results).collect());
    }
}
