//! Both stages of a window on one worker, against a model that lists each window's events.

use std::collections::{BTreeMap, BTreeSet};

use millrace_data::time::Period;

use super::schedule::{Event, Row, check, events, seeds};
use super::*;

struct Stages {
    first: Accumulate,
    second: Combine,
}

impl Operator for Stages {
    fn accept(&mut self, port: Port, data: Data, context: &mut Context) -> Result<()> {
        self.first.accept(port, data, context)?;
        let mut partials = output_of(|context| self.first.flush(context).unwrap()).into_iter();
        partials.try_for_each(|data| self.second.accept(port, data, context))
    }

    fn advance(&mut self, watermarks: &[Time], clock: Time, context: &mut Context) -> Result<Time> {
        let first = context.output.len();
        let watermark = self.second.advance(watermarks, clock, context)?;
        // The schedule reads all values as numbers.
        for data in &mut context.output[first..] {
            let Data::Rows(batch) = data else { continue };
            for column in &mut batch.table.columns {
                *column = column.iter().map(|value| value.as_time().map_or(value, |time| time.time.0.into())).collect();
            }
        }
        Ok(watermark)
    }

    fn has_backlog(&self) -> bool {
        self.second.has_backlog()
    }

    fn spill(&mut self) -> Result<()> {
        self.second.spill()
    }

    fn tend(&mut self) -> Result<u64> {
        self.second.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.second.save(state)
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.second.restore(state)
    }
}

/// `windows` has the events of each window and key, after its bounds.
fn check_windows(seed: u64, events: &[Event], shape: ShapeSpec, windows: BTreeMap<Row, Vec<Event>>) {
    let row = |(bounds_and_key, events): (Row, Vec<Event>)| {
        let values = || events.iter().filter_map(|event| event.value);
        let distinct = BTreeSet::from_iter(values()).len() as i64;
        [bounds_and_key, vec![values().reduce(|sum, value| sum + value), Some(distinct), values().max()]].concat()
    };
    let spec = windows_of(shape, &["sum:v", "distinct:v", "max:v"]);
    let new =
        |storage: &_| Stages { first: Accumulate::new(&spec, false), second: Combine::new(&spec, storage).unwrap() };
    check(seed, events, 1, new, windows.into_iter().map(row).collect());
}

fn grouped(events: &[Event], bounds_of: impl Fn(&Event) -> Vec<Vec<i64>>) -> BTreeMap<Row, Vec<Event>> {
    let mut windows = BTreeMap::<Row, Vec<Event>>::new();
    for event in events {
        for bounds in bounds_of(event) {
            windows.entry(bounds.into_iter().map(Some).chain([event.key]).collect()).or_default().push(*event);
        }
    }
    windows
}

#[test]
fn totals_have_each_event_once() {
    for (seed, mut random) in seeds() {
        let events = events(&mut random, 1);
        check_windows(seed, &events, ShapeSpec::Totals, grouped(&events, |_| vec![Vec::new()]));
    }
}

#[test]
fn tumbling_and_sliding_windows_have_the_events_that_lie_in_them() {
    for (seed, mut random) in seeds() {
        let (events, size, slide) = (events(&mut random, 1), random.i64(1..30), random.i64(1..12));
        let shape = ShapeSpec::sliding(Period::Millis(size), Period::Millis(slide), 0).unwrap();
        let bounds_of = |event: &Event| {
            let starts = (event.time - size + 1..=event.time).filter(|start| start % slide == 0);
            starts.map(|start| vec![start, start + size]).collect()
        };
        check_windows(seed, &events, shape, grouped(&events, bounds_of));
    }
}

#[test]
fn cumulative_windows_have_the_events_since_their_start() {
    for (seed, mut random) in seeds() {
        let (events, step, steps) = (events(&mut random, 1), random.i64(1..6), random.i64(1..6));
        let shape = ShapeSpec::cumulative(Period::Millis(step * steps), Period::Millis(step), 0).unwrap();
        let bounds_of = |event: &Event| {
            let start = event.time - event.time % (step * steps);
            (1..=steps).map(|count| vec![start, start + count * step]).filter(|bounds| bounds[1] > event.time).collect()
        };
        check_windows(seed, &events, shape, grouped(&events, bounds_of));
    }
}

#[test]
fn sessions_reach_as_far_as_their_events_follow_each_other() {
    for (seed, mut random) in seeds() {
        let (events, gap) = (events(&mut random, 1), random.i64(1..8));
        let bounds_of = |event: &Event| {
            let times =
                BTreeSet::from_iter(events.iter().filter(|other| other.key == event.key).map(|other| other.time));
            let times = Vec::from_iter(times);
            let sessions = times.chunk_by(|one, next| next - one < gap).filter(|session| session.contains(&event.time));
            sessions.map(|session| vec![session[0], session[session.len() - 1] + gap]).collect()
        };
        check_windows(seed, &events, ShapeSpec::Sessions { gap: Duration(gap) }, grouped(&events, bounds_of));
    }
}
