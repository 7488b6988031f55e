//! Functions of times, on the job's clock.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, civil};
use millrace_data::time::{Duration, TimeZone, date_of, from_clock, offset_at, read_date, read_time_of_day, start_of};
use millrace_data::{Caster, FieldType, PreciseTime, Time, Value};

use super::Takes::{Any, Number, Text};
use super::{Arithmetic, Call, Function, Gives, Outcome, Takes};

pub const OUT_OF_RANGE: &str = "the time is outside the years 1 to 9999";
pub const NANOS_IN_DAY: i64 = Duration::DAY.0 * PreciseTime::NANOS as i64;

const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

pub static ALL: &[Function] = &[
    Function::new("epoch_ms", &[Takes::Time], Gives::Whole, |call| call.give(time(call, 0).time.0)),
    Function::new("from_epoch_ms", &[Number], Gives::Time, |call| {
        call.give(Arithmetic::Add.apply(Time(0).into(), call.values[0])?)
    }),
    Function::new("date_trunc", &[Text, Takes::Time], Gives::Time, |call| {
        call.give(in_range(truncate(Unit::named(call.text(0))?, time(call, 1).time, call.zone())?.into())?)
    })
    .with_kernel(super::Kernel::Truncate),
    Function::new("strftime", &[Takes::Time, Text], Gives::Text, strftime),
    Function::new("strptime", &[Text, Text], Gives::Time, strptime),
];

/// A day that the new month lacks becomes its last.
pub static ADD_MONTHS: Function = Function::new("add months", &[Takes::Time, Number], Gives::Time, |call| {
    call.give(in_range(add_months(time(call, 0), call.whole(1), call.zone())?)?)
});

pub(super) fn add_months(
    PreciseTime { time, nanos }: PreciseTime,
    months: i64,
    zone: &TimeZone,
) -> Outcome<PreciseTime> {
    let months = Span::new().try_months(months).map_err(|_| OUT_OF_RANGE)?;
    let moved = civil_of(clock(time.into(), zone), nanos)?.checked_add(months).map_err(|_| OUT_OF_RANGE)?;
    Ok(instant_of(moved, zone))
}

pub static START_IN_UTC: Function = Function::new("start in UTC", &[Any], Gives::Time, |call| {
    let &[Value::Date(date)] = call.values else { return call.give(Value::Null) };
    call.give(date.start_in_utc())
});

/// The time at which the clocks read as those of UTC do at another.
pub static FROM_CLOCK: Function = Function::new("from clock", &[Takes::Time], Gives::Time, |call| {
    let PreciseTime { time: reading, nanos } = time(call, 0);
    call.give(in_range(PreciseTime { time: from_clock(reading, call.zone()), nanos })?)
});

/// The time at which the clocks show a time of day on a date.
pub static ON_DATE: Function = Function::new("on date", &[Any, Any], Gives::Time, |call| {
    let &[Value::Date(date), Value::TimeOfDay(time)] = call.values else { return call.give(Value::Null) };
    let PreciseTime { time: since_midnight, nanos } = PreciseTime::from_nanos(time.0.into());
    let time = from_clock(date.start_in_utc().plus(since_midnight.0), call.zone());
    call.give(in_range(PreciseTime { time, nanos })?)
});

#[inline]
pub fn in_range(precise: PreciseTime) -> Outcome<Value<'static>> {
    if precise.time.is_in_range() { Ok(precise.into()) } else { Err(OUT_OF_RANGE.into()) }
}

/// An argument that is taken as a time.
#[inline]
pub(super) fn time(call: &Call, index: usize) -> PreciseTime {
    call.values[index].as_time().unwrap_or_default()
}

/// The milliseconds since 1970 that the zone's clocks show. A date and a time of day are in no zone.
#[inline]
pub(super) fn clock(value: Value, zone: &TimeZone) -> i64 {
    match value {
        Value::Date(date) => date.start_in_utc().0,
        Value::TimeOfDay(time) => time.0 / i64::from(PreciseTime::NANOS),
        _ => value.as_time().map_or(0, |precise| precise.time.plus(offset_at(zone, precise.time)).0),
    }
}

#[inline]
pub(super) fn date(call: &Call) -> Outcome<civil::Date> {
    Ok(civil_of(clock(call.values[0], call.zone()), 0)?.date())
}

#[inline]
pub(super) fn civil_of(clock: i64, nanos: u32) -> Outcome<civil::DateTime> {
    let since_epoch = SignedDuration::from_millis(clock) + SignedDuration::from_nanos(nanos.into());
    EPOCH.checked_add(since_epoch).map_err(|_| OUT_OF_RANGE.into())
}

pub(super) fn instant_of(clock: civil::DateTime, zone: &TimeZone) -> PreciseTime {
    let PreciseTime { time, nanos } = PreciseTime::from_nanos(clock.duration_since(EPOCH).as_nanos());
    PreciseTime { time: from_clock(time, zone), nanos }
}

#[derive(Clone, Copy)]
pub(super) enum Unit {
    /// It is shorter than a day.
    Fixed(Duration),
    Day,
    Week,
    Months(i8),
}

impl Unit {
    const ALL: [(&str, Self); 9] = [
        ("day", Self::Day),
        ("hour", Self::Fixed(Duration::HOUR)),
        ("minute", Self::Fixed(Duration::MINUTE)),
        ("second", Self::Fixed(Duration::SECOND)),
        ("millisecond", Self::Fixed(Duration(1))),
        ("week", Self::Week),
        ("month", Self::Months(1)),
        ("quarter", Self::Months(3)),
        ("year", Self::Months(12)),
    ];

    pub(super) fn named(written: &str) -> Outcome<Self> {
        let singular = written.strip_suffix(['s', 'S']).unwrap_or(written);
        let found = Self::ALL.iter().find(|(name, _)| name.eq_ignore_ascii_case(singular));
        found
            .map(|&(_, unit)| unit)
            .ok_or_else(|| format!("`{written:.80}` is not second, minute, hour, day, week, month, quarter or year"))
    }
}

pub fn check_unit(unit: &str) -> Outcome {
    Unit::named(unit).map(drop)
}

/// The start of the unit that holds a time. A week starts on Monday.
pub(super) fn truncate(unit: Unit, time: Time, zone: &TimeZone) -> Outcome<Time> {
    let clock = clock(time.into(), zone);
    let midnight = Time(clock - clock.rem_euclid(Duration::DAY.0));
    Ok(match unit {
        Unit::Fixed(length) => time.plus(-clock.rem_euclid(length.0)),
        Unit::Day => from_clock(midnight, zone),
        Unit::Week => {
            let days = civil_of(clock, 0)?.weekday().to_monday_zero_offset();
            from_clock(midnight.plus(-i64::from(days) * Duration::DAY.0), zone)
        }
        Unit::Months(months) => {
            let day = civil_of(clock, 0)?;
            start_of(date_of(civil::date(day.year(), (day.month() - 1) / months * months + 1, 1)), zone)
        }
    })
}

/// Neighbouring events mostly share their second, and so their text.
#[derive(Default)]
pub struct LastPrinted {
    format: String,
    shows_fraction: bool,
    time: Option<PreciseTime>,
    text: String,
}

fn strftime(call: &mut Call) -> Outcome {
    let mut precise = time(call, 0);
    let format = call.text(1);
    let last = &mut call.scratch.last_printed;
    if format != last.format {
        *last =
            LastPrinted { format: format.into(), shows_fraction: format.contains(['f', 'N']), ..Default::default() };
    }
    if !last.shows_fraction {
        precise = precise.time.plus(-precise.time.0.rem_euclid(Duration::SECOND.0)).into();
    }
    if last.time != Some(precise) {
        last.time = None;
        last.text.clear();
        print(&mut last.text, precise, format, call.scratch.caster.parser.zone())?;
        last.time = Some(precise);
    }
    call.results.push(Value::Text(&last.text));
    Ok(())
}

fn print(text: &mut String, PreciseTime { time, nanos }: PreciseTime, format: &str, zone: &TimeZone) -> Outcome {
    /// A specifier may print fifty times its own length.
    const LONGEST_FORMAT: usize = 64 << 10;
    if format.len() > LONGEST_FORMAT {
        return Err(format!("the format is over {} KiB", LONGEST_FORMAT >> 10));
    }
    let offset = offset_at(zone, time);
    let mut parts = BrokenDownTime::from(civil_of(time.plus(offset).0, nanos)?);
    parts.set_offset(Offset::from_seconds((offset / 1000) as i32).ok());
    parts.format(format, text).map_err(|error| format!("the format `{format:.80}` is wrong: {error}"))
}

pub fn check_format(format: &str) -> Outcome {
    print(&mut String::new(), PreciseTime::default(), format, &TimeZone::UTC)
}

/// Without an offset, the text is on the job's clock. Without a time of day, it is midnight.
fn strptime(call: &mut Call) -> Outcome {
    let text = call.text(0);
    let format = call.text(1);
    let misfit = |error: jiff::Error| format!("`{text:.80}` does not fit the format `{format:.80}`: {error}");
    let parts = BrokenDownTime::parse(format, text).map_err(misfit)?;
    let has_zone = parts.offset().is_some() || parts.timestamp().is_some();
    let time = if has_zone {
        PreciseTime::from_nanos(parts.to_timestamp().map_err(misfit)?.as_nanosecond())
    } else {
        instant_of(parts.to_datetime().map_err(misfit)?, call.zone())
    };
    call.give(in_range(time)?)
}

/// Whether text is a date, or starts with a date and an hour, be they possible or not.
pub fn is_meant_as_time(text: &str) -> bool {
    let shape = text.chars().take(14).map(|letter| if letter.is_ascii_digit() { '0' } else { letter });
    ["0000-00-00", "0000-00-00 00:", "0000-00-00T00:"].contains(&String::from_iter(shape).as_str())
}

/// Reads text that is written in an expression as a `DATE`, a `TIME` or a `TIMESTAMP`.
pub fn read_literal(text: &str, ty: &FieldType, zone: &TimeZone) -> Outcome<Value<'static>> {
    let bare = text.trim();
    let (value, expected) = match ty {
        FieldType::Date => {
            let day = bare.split([' ', 'T']).next().unwrap_or(bare).replace('/', "-");
            (read_date(&day).map(Value::from), "a date such as '2024-03-01'")
        }
        FieldType::TimeOfDay => (read_time_of_day(bare).map(Value::from), "a time of day such as '09:30:00'"),
        _ => {
            let read = |zone: &TimeZone| Caster::new(zone.clone()).time(Value::Text(bare)).ok();
            // No event has a time that the clocks skip, but a bound may.
            let skipped = || read(&TimeZone::UTC).map(|utc| PreciseTime { time: from_clock(utc.time, zone), ..utc });
            let expected = "a time such as '2024-03-01', '2024-03-01 10:30:00' or '2024-03-01T10:30+02:00'";
            (read(zone).or_else(skipped).map(Value::from), expected)
        }
    };
    value.ok_or_else(|| format!("`{text:.80}` is not {expected}"))
}
