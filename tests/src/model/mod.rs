//! Random jobs, and a naive model of the rows that they must give.

mod aggregates;
mod scenario;

use std::collections::BTreeMap;

pub use scenario::Scenario;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Event {
    pub time: i64,
    pub key: Option<String>,
    pub value: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Totals,
    Sliding { size: i64, slide: i64, offset: i64 },
    Cumulative { size: i64, step: i64, offset: i64 },
    Sessions { gap: i64 },
}

/// The events of one key in one window, by time, then split, then position.
pub struct Group {
    pub bounds: Option<(i64, i64)>,
    pub key: Option<String>,
    pub events: Vec<Event>,
}

/// The events that are not below their own split's watermark.
pub fn on_time(splits: &[Vec<Event>], lag: Option<i64>) -> Vec<Event> {
    let keep = |split: &Vec<Event>| {
        let is_late = |index: usize| {
            lag.is_some_and(|lag| split[..index].iter().any(|earlier| split[index].time < earlier.time - lag))
        };
        (0..split.len()).filter(|&index| !is_late(index)).map(|index| split[index].clone()).collect::<Vec<_>>()
    };
    splits.iter().flat_map(keep).collect()
}

/// In the order of the results: by end, then key.
pub fn groups(events: &[Event], shape: Shape) -> Vec<Group> {
    let mut events = events.to_vec();
    events.sort_by_key(|event| event.time);
    let mut groups = BTreeMap::new();
    for event in &events {
        for bounds in windows_of(event, &events, shape) {
            let new = || Group { bounds, key: event.key.clone(), events: Vec::new() };
            let group = groups.entry((bounds.map(|(_, end)| end), event.key.clone())).or_insert_with(new);
            group.events.push(event.clone());
        }
    }
    groups.into_values().collect()
}

fn windows_of(event: &Event, all: &[Event], shape: Shape) -> Vec<Option<(i64, i64)>> {
    match shape {
        Shape::Totals => vec![None],
        Shape::Sliding { size, slide, offset } => (event.time - size + 1..=event.time)
            .filter(|start| (start - offset) % slide == 0)
            .map(|start| Some((start, start + size)))
            .collect(),
        Shape::Cumulative { size, step, offset } => {
            let start = event.time - (event.time - offset).rem_euclid(size);
            (1..=size / step)
                .map(|steps| start + steps * step)
                .filter(|&end| end > event.time)
                .map(|end| Some((start, end)))
                .collect()
        }
        Shape::Sessions { gap } => {
            let times: Vec<i64> = all.iter().filter(|other| other.key == event.key).map(|other| other.time).collect();
            let session = times.chunk_by(|a, b| b - a < gap).find(|session| session.contains(&event.time)).unwrap();
            vec![Some((session[0], session[session.len() - 1] + gap))]
        }
    }
}

/// The `limit` groups of each window that have the most events.
pub fn top(mut groups: Vec<Group>, limit: usize) -> Vec<Group> {
    groups.sort_by_key(|group| (group.bounds, std::cmp::Reverse(group.events.len())));
    let mut ranks = BTreeMap::new();
    groups.retain(|group| *ranks.entry(group.bounds).and_modify(|rank| *rank += 1).or_insert(1) <= limit);
    groups
}

pub fn millis(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

/// Compares rows that have `aggregates` with the model's groups.
#[track_caller]
pub fn assert_rows(rows: &[Value], groups: &[Group], aggregates: &[&str], job: &str) {
    let place = |row: &Value| {
        (row.get("window_start").map(|start| (millis(start), millis(&row["window_end"]))), row["key"].clone())
    };
    let expected: Vec<_> = groups.iter().map(|group| (group.bounds, json!(group.key))).collect();
    assert_eq!(rows.iter().map(place).collect::<Vec<_>>(), expected, "{job}");
    for (row, group) in rows.iter().zip(groups) {
        for &name in aggregates {
            let found = &row[aggregates::column(name)];
            if name == aggregates::ARRAY {
                let found = Vec::from_iter(found.as_array().into_iter().flatten().map(Value::as_f64));
                let values = group.events.iter().map(|event| event.value).filter(Option::is_some);
                assert_eq!(found, Vec::from_iter(values), "{job}");
                continue;
            }
            let (found, allowed) = (found.as_f64(), aggregates::allowed(name, &group.events));
            let agrees = allowed.as_ref().map_or(found.is_none(), |range| found.is_some_and(|it| range.contains(&it)));
            assert!(agrees, "{name} should be in {allowed:?}: {row}\n{job}\n{:?}", group.events);
        }
    }
}
