//! The parts of a time, as `extract` names them.

use millrace_data::time::{Duration, offset_at};
use millrace_data::{PreciseTime, Value};

use super::Gives::{Float, Text, Whole};
use super::Takes::{Calendar, Clock, Time, TimeOrDate};
use super::times::{clock, date, time};
use super::{Call, Function, Outcome};

pub static ALL: &[Function] = &[
    Function::new("millennium", &[TimeOrDate], Whole, |call| call.give((date(call)?.year() + 999) / 1000)),
    Function::new("century", &[TimeOrDate], Whole, |call| call.give((date(call)?.year() + 99) / 100)),
    Function::new("decade", &[TimeOrDate], Whole, |call| call.give(date(call)?.year() / 10)),
    Function::new("year", &[TimeOrDate], Whole, |call| call.give(date(call)?.year())),
    Function::new("isoyear", &[TimeOrDate], Whole, |call| call.give(date(call)?.iso_week_date().year())),
    Function::new("quarter", &[TimeOrDate], Whole, |call| call.give((date(call)?.month() + 2) / 3)),
    Function::new("month", &[TimeOrDate], Whole, |call| call.give(date(call)?.month())),
    Function::new("week", &[TimeOrDate], Whole, |call| call.give(date(call)?.iso_week_date().week())),
    Function::new("day", &[Calendar], Whole, |call| match call.values[0].as_f64() {
        Some(millis) => call.give(millis as i64 / Duration::DAY.0),
        None => call.give(date(call)?.day()),
    }),
    Function::new("dayofyear", &[TimeOrDate], Whole, |call| call.give(date(call)?.day_of_year())),
    Function::new("dayofweek", &[TimeOrDate], Whole, |call| call.give(date(call)?.weekday().to_sunday_zero_offset())),
    Function::new("isodow", &[TimeOrDate], Whole, |call| call.give(date(call)?.weekday().to_monday_one_offset())),
    Function::new("hour", &[Clock], Whole, |call| call.give(millis_in(call, Duration::DAY) / Duration::HOUR.0)),
    Function::new("minute", &[Clock], Whole, |call| call.give(millis_in(call, Duration::HOUR) / Duration::MINUTE.0)),
    Function::new("second", &[Clock], Whole, |call| call.give(millis_in(call, Duration::MINUTE) / Duration::SECOND.0)),
    Function::new("millisecond", &[Clock], Whole, |call| call.give(millis_in(call, Duration::MINUTE))),
    Function::new("microsecond", &[Clock], Whole, |call| call.give(nanos_in_minute(call) / 1000)),
    Function::new("nanosecond", &[Clock], Whole, |call| call.give(nanos_in_minute(call))),
    Function::new("epoch", &[Clock], Float, seconds),
    Function::new("timezone_offset", &[Time], Whole, |call| call.give(offset(call) / Duration::SECOND.0)),
    Function::new("timezone_hour", &[Time], Whole, |call| call.give(offset(call) / Duration::HOUR.0)),
    Function::new("timezone_minute", &[Time], Whole, |call| {
        call.give(offset(call) % Duration::HOUR.0 / Duration::MINUTE.0)
    }),
    Function::new("dayname", &[TimeOrDate], Text, |call| call.give(&date(call)?.strftime("%A").to_string())),
    Function::new("monthname", &[TimeOrDate], Text, |call| call.give(&date(call)?.strftime("%B").to_string())),
];

/// The function for a unit of `extract`.
pub fn part_named(written: &str) -> Outcome<&'static Function> {
    let lower = written.to_lowercase();
    let name = match lower.strip_suffix('s').unwrap_or(&lower) {
        "dow" | "weekday" => "dayofweek",
        "doy" => "dayofyear",
        "dayofmonth" => "day",
        "isoweek" => "week",
        "timezone" => "timezone_offset",
        other => other,
    };
    ALL.iter().find(|function| function.name == name).ok_or_else(|| {
        let names = Vec::from_iter(ALL.iter().map(|function| function.name)).join(", ");
        format!("`{written:.80}` is not a part of a time; those are: {names}")
    })
}

/// How far the clock is into a unit. The parts of an interval all have its sign.
#[inline]
fn millis_in(call: &Call, unit: Duration) -> i64 {
    match call.values[0].as_f64() {
        Some(millis) => millis as i64 % unit.0,
        None => clock(call.values[0], call.zone()).rem_euclid(unit.0),
    }
}

fn nanos_in_minute(call: &Call) -> i64 {
    let in_millisecond = i64::from(PreciseTime::NANOS);
    let past = match call.values[0] {
        Value::Float(millis) => (millis.fract() * in_millisecond as f64).round() as i64,
        Value::TimeOfDay(time) => time.0 % in_millisecond,
        other => other.as_time().map_or(0, |precise| precise.nanos.into()),
    };
    millis_in(call, Duration::MINUTE) * in_millisecond + past
}

/// Those since 1970 or since midnight, or those of an interval.
fn seconds(call: &mut Call) -> Outcome {
    match call.values[0] {
        Value::TimeOfDay(time) => call.give(time.0 as f64 / 1e9),
        length if let Some(millis) = length.as_f64() => call.give(millis / 1e3),
        _ => match time(call, 0).as_nanos() {
            // Microseconds are exact as a float, so this is the nearest one.
            nanos if nanos % 1000 == 0 => call.give((nanos / 1000) as f64 / 1e6),
            nanos => call.give(nanos as f64 / 1e9),
        },
    }
}

fn offset(call: &Call) -> i64 {
    offset_at(call.zone(), time(call, 0).time)
}
