//! Reads columns of times. Each `fail` takes a row and what is wrong with it.

use millrace_data::time::{Duration, TimeParser};
use millrace_data::{Column, Time, Value, all_within, ascends_in_range};

/// A live event that is further than `max_ahead` past the clock makes its record bad.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub now: Time,
    pub max_ahead: Duration,
}

pub(super) fn refuse_times_ahead(times: &[Time], newest: Time, horizon: Horizon, fail: &mut impl FnMut(usize, String)) {
    let Horizon { now, max_ahead } = horizon;
    let limit = now.plus(max_ahead.0);
    if newest <= limit {
        return;
    }
    for (row, &time) in times.iter().enumerate().filter(|&(_, &time)| time > limit) {
        let time = Value::Time(time);
        fail(row, format!("{time} is over {max_ahead} past the clock; if that is right, raise --max-ahead"));
    }
}

/// Also answers whether they are known never to fall.
pub(super) fn read_times(
    column: &Column,
    parser: &mut TimeParser,
    fail: &mut impl FnMut(usize, String),
) -> (Vec<Time>, bool) {
    if let Some((words, _)) = column.precise_times() {
        let times: Vec<Time> = words.iter().copied().map(Time).collect();
        let are_in_order = ascends_in_range(&times);
        if are_in_order || all_within(&times, &(Time::EARLIEST..Time::LATEST.plus(1))) {
            return (times, are_in_order);
        }
    }
    let texts = column.texts();
    // A pattern is slow to read by, and a busy log has many lines in each second.
    let mut last = (Value::Null, None);
    let read = |row| {
        texts.and_then(|texts| parser.read_quickly(texts.get(row))).unwrap_or_else(|| {
            let value = column.get(row);
            if last.1.is_none() || texts.is_none() || last.0 != value {
                last = (value, parser.read(value).map_err(|cause| fail(row, cause)).ok());
            }
            last.1.unwrap_or_default()
        })
    };
    let times = Vec::from_iter((0..column.len()).map(read));
    let are_in_order = ascends_in_range(&times);
    (times, are_in_order)
}

/// What reading `times` from a column has rounded away; nothing if all of that is zero.
pub(super) fn read_nanos<'a>(column: &'a Column, times: &[Time], parser: &TimeParser) -> Vec<u32> {
    if let Some((_, [])) = column.precise_times() {
        return Vec::new();
    }
    let mut last = ("", 0);
    let read = |(value, time): (Value<'a>, &Time)| match value {
        Value::Text(text) => {
            if text != last.0 {
                last = (text, parser.nanos_past_millisecond(value));
            }
            last.1
        }
        // Whole seconds and milliseconds need no second look.
        Value::Whole(whole) if whole == time.0.into() || whole.saturating_mul(1000) == time.0.into() => 0,
        _ => parser.nanos_past_millisecond(value),
    };
    let nanos = Vec::from_iter(column.iter().zip(times).map(read));
    if nanos.iter().all(|&nanos| nanos == 0) { Vec::new() } else { nanos }
}

/// Reads a field of times that are not the events' own. With `--year`, each takes its year from its event's time.
pub(super) fn read_other_times(
    column: &Column,
    event_times: &[Time],
    parser: &mut TimeParser,
    fail: &mut impl FnMut(usize, String),
) -> Column {
    let previous = parser.previous;
    let read = |(row, value): (usize, Value)| {
        if value.is_null() {
            return Value::Null;
        }
        parser.previous = event_times.get(row).copied();
        parser.read_precisely(value).map_err(|cause| fail(row, cause)).ok().into()
    };
    let times = column.iter().enumerate().map(read).collect();
    parser.previous = previous;
    times
}
