//! Makes times, moves them, and measures between them.

use jiff::civil;
use millrace_data::time::{Duration, TimeZone, date_of, from_clock, zone};
use millrace_data::{Decimal, PreciseTime, Time, TimeOfDay, Value};

use super::Takes::{Number, Text, TimeOrDate};
use super::times::{OUT_OF_RANGE, Unit, add_months, civil_of, clock, date, in_range, instant_of, time, truncate};
use super::{Call, Function, Gives, Outcome, Takes};

const NANOS: i128 = PreciseTime::NANOS as i128;
/// Where buckets are counted from: 2000-01-03, which was a Monday.
const FIRST_BUCKET: i64 = 946_857_600_000;

pub static ALL: &[Function] = &[
    Function::new("now", &[], Gives::Time, now),
    Function::new("from_epoch", &[Number, Number], Gives::Time, from_epoch).last_optional(),
    Function::new("make_date", &[Number, Number, Number], Gives::Date, |call| call.give(date_of(day_from(call)?))),
    Function::new("make_time", &[Number, Number, Number], Gives::TimeOfDay, |call| {
        call.give(TimeOfDay(clock_from(call, 0)?.duration_since(civil::Time::midnight()).as_nanos() as i64))
    }),
    Function::new("make_timestamp", &[Number; 6], Gives::Time, |call| {
        call.give(in_range(instant_of(day_from(call)?.to_datetime(clock_from(call, 3)?), call.zone()))?)
    }),
    Function::new("last_day", &[TimeOrDate], Gives::Date, |call| call.give(date_of(date(call)?.last_of_month()))),
    Function::new("date_ceil", &[Text, Takes::Time], Gives::Time, round_up),
    Function::new("time_bucket", &[Number, Takes::Time, Takes::Time], Gives::Time, bucket).last_optional(),
    Function::new("date_diff", &[Text, Takes::Time, Takes::Time], Gives::Whole, boundaries_between),
    Function::new("timestampdiff", &[Text, Takes::Time, Takes::Time], Gives::Whole, units_between),
    Function::new("timestampadd", &[Text, Number, Takes::Time], Gives::Time, |call| {
        call.give(in_range(add(time(call, 2), Unit::named(call.text(0))?, call.whole(1), call.zone())?)?)
    }),
    Function::new("timezone", &[Text, Takes::Time], Gives::Time, |call| {
        let other = zone_argument(call)?;
        call.give(same_reading(time(call, 1), &other, call.zone())?)
    }),
    Function::new("from_timezone", &[Text, Takes::Time], Gives::Time, |call| {
        let other = zone_argument(call)?;
        call.give(same_reading(time(call, 1), call.zone(), &other)?)
    }),
];

/// `now()`, where the rows are live.
pub static CLOCK: Function = Function::new("clock", &[], Gives::Time, now);

fn now(call: &mut Call) -> Outcome {
    let now = *call.scratch.now.get_or_insert_with(Time::now);
    call.give(now)
}

/// A number in units that have so many digits beyond seconds, as nanoseconds.
fn in_nanos(number: Value, digits: i64) -> Option<i128> {
    let exact = match number {
        Value::Whole(whole) => Decimal::new(whole, 0)?,
        Value::Decimal(decimal) => decimal,
        _ => Decimal::from_f64(number.as_f64()?)?,
    };
    Some(exact.rescale(9u8.checked_sub(digits.try_into().ok()?)?)?.units())
}

fn from_epoch(call: &mut Call) -> Outcome {
    let nanos = in_nanos(call.values[0], call.whole_or(1, 0)).filter(|nanos| nanos.abs() / NANOS < 1 << 60);
    call.give(in_range(PreciseTime::from_nanos(nanos.ok_or(OUT_OF_RANGE)?))?)
}

fn day_from(call: &Call) -> Outcome<civil::Date> {
    let [year, month, day] = [0, 1, 2].map(|index| call.whole(index));
    let made = || civil::Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
    made().filter(|_| year >= 1).ok_or_else(|| format!("there is no day {year}-{month}-{day}"))
}

fn clock_from(call: &Call, first: usize) -> Outcome<civil::Time> {
    let [hour, minute] = [first, first + 1].map(|index| call.whole(index));
    let seconds = call.values[first + 2];
    let made = || {
        let nanos = in_nanos(seconds, 0)?;
        let [whole, fraction] = [nanos / 1_000_000_000, nanos % 1_000_000_000];
        civil::Time::new(hour.try_into().ok()?, minute.try_into().ok()?, whole.try_into().ok()?, fraction as i32).ok()
    };
    made().ok_or_else(|| format!("there is no time of day {hour}:{minute}:{seconds}"))
}

/// Days and longer units follow the clock.
fn add(start: PreciseTime, unit: Unit, count: i64, zone: &TimeZone) -> Outcome<PreciseTime> {
    let times = |length: i64| count.checked_mul(length).filter(|total| total.abs() < 1 << 60).ok_or(OUT_OF_RANGE);
    let days_later =
        |days| Outcome::Ok(from_clock(Time(clock(start.into(), zone) + times(days * Duration::DAY.0)?), zone));
    let time = match unit {
        Unit::Fixed(length) => start.time.plus(times(length.0)?),
        Unit::Day => days_later(1)?,
        Unit::Week => days_later(7)?,
        Unit::Months(months) => return add_months(start, times(months.into())?, zone),
    };
    Ok(PreciseTime { time, ..start })
}

fn round_up(call: &mut Call) -> Outcome {
    let unit = Unit::named(call.text(0))?;
    let given = time(call, 1);
    let start = PreciseTime::from(truncate(unit, given.time, call.zone())?);
    call.give(in_range(if start == given { start } else { add(start, unit, 1, call.zone())? })?)
}

/// Buckets are counted on the clock, from a third argument if there is one.
fn bucket(call: &mut Call) -> Outcome {
    let length = call.whole(0);
    if length <= 0 {
        return Err("a bucket needs a length above zero".into());
    }
    let origin = call.values.get(2).map_or(FIRST_BUCKET, |&origin| clock(origin, call.zone()));
    let reading = clock(call.values[1], call.zone());
    let past = (reading - origin).rem_euclid(length);
    // Where the clocks go back, each of the two hours has buckets of its own.
    let start = if length < Duration::DAY.0 {
        time(call, 1).time.plus(-past)
    } else {
        from_clock(Time(reading - past), call.zone())
    };
    call.give(in_range(start.into())?)
}

fn month_number(time: PreciseTime, zone: &TimeZone) -> Outcome<i64> {
    let day = civil_of(clock(time.into(), zone), 0)?;
    Ok(12 * i64::from(day.year()) + i64::from(day.month() - 1))
}

/// How many starts of a unit lie after one time, up to another. Weeks are whole sevens of days.
fn boundaries_between(call: &mut Call) -> Outcome {
    let zone = call.zone();
    let [start, end] = [1, 2].map(|index| time(call, index));
    let day = |time: PreciseTime| clock(time.into(), zone).div_euclid(Duration::DAY.0);
    let count = match Unit::named(call.text(0))? {
        unit @ Unit::Fixed(length) => {
            (truncate(unit, end.time, zone)?.0 - truncate(unit, start.time, zone)?.0) / length.0
        }
        Unit::Day => day(end) - day(start),
        Unit::Week => (day(end) - day(start)) / 7,
        Unit::Months(months) => {
            month_number(end, zone)? / i64::from(months) - month_number(start, zone)? / i64::from(months)
        }
    };
    call.give(count)
}

/// How many whole units fit between two times.
fn units_between(call: &mut Call) -> Outcome {
    let zone = call.zone();
    let [start, end] = [1, 2].map(|index| time(call, index));
    let reading = |time: PreciseTime| i128::from(clock(time.into(), zone)) * NANOS + i128::from(time.nanos);
    let days = (reading(end) - reading(start)) / (i128::from(Duration::DAY.0) * NANOS);
    let count = match Unit::named(call.text(0))? {
        Unit::Fixed(length) => (end.as_nanos() - start.as_nanos()) / (i128::from(length.0) * NANOS),
        Unit::Day => days,
        Unit::Week => days / 7,
        Unit::Months(months) => {
            let (earlier, later) = (start.min(end), start.max(end));
            let begun = month_number(later, zone)? - month_number(earlier, zone)?;
            let whole = begun - i64::from(add_months(earlier, begun, zone)? > later);
            i128::from(whole / i64::from(months)) * if start <= end { 1 } else { -1 }
        }
    };
    call.give(count)
}

pub fn check_zone(name: &str) -> Outcome {
    zone(name).map(drop).map_err(|error| error.to_string())
}

/// Finding a zone is slow, and most calls have the same one.
fn zone_argument(call: &mut Call) -> Outcome<TimeZone> {
    let name = call.text(0);
    match &mut call.scratch.last_zone {
        Some((known, zone)) if known == name => Ok(zone.clone()),
        last => {
            Ok(last.insert((name.into(), zone(name).map_err(|error| format!("{:.200}", error.to_string()))?)).1.clone())
        }
    }
}

/// When the clocks of `to` show what those of `from` show at a time.
fn same_reading(time: PreciseTime, from: &TimeZone, to: &TimeZone) -> Outcome<Value<'static>> {
    in_range(PreciseTime { time: from_clock(Time(clock(time.into(), from)), to), ..time })
}
