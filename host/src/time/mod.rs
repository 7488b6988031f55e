//! Durations, zones and the spellings of times.

mod duration;
mod format;
mod parse;

use anyhow::{Result, anyhow};
pub use duration::{Duration, Period};
pub use format::TimeFormat;
use jiff::Timestamp;
pub use jiff::tz::TimeZone;
pub use parse::TimeParser;

use crate::table::{Kind, Table, Time, Value, time_range};

pub fn zone(name: &str) -> Result<TimeZone> {
    let fixed = || jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name);
    (TimeZone::get(name).or_else(|_| fixed()))
        .map_err(|_| anyhow!("there is no time zone `{name}`; give one such as Europe/Paris, UTC or +01:00"))
}

/// The nearest instant that jiff can hold.
fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time.0).unwrap_or(if time.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// Local time minus UTC, in milliseconds.
pub fn offset_at(zone: &TimeZone, time: Time) -> i64 {
    i64::from(zone.to_offset(timestamp(time)).seconds()) * 1000
}

/// The zone's offsets in seconds, each with its start, for all the times in a table.
pub fn offsets(zone: &TimeZone, table: &Table) -> Vec<(Time, i32)> {
    if *zone == TimeZone::UTC || table.is_empty() {
        return vec![(Time::START, 0)];
    }
    let (mut first, mut last) = time_range(&table.times);
    for column in table.columns.iter().filter(|column| column.has(|kind| kind == Kind::Time)) {
        for value in column.iter() {
            if let Value::Time(time) = value {
                (first, last) = (first.min(time), last.max(time));
            }
        }
    }
    let changes = zone
        .following(timestamp(first))
        .map(|change| (Time(change.timestamp().as_millisecond()), change.offset().seconds()));
    let start = (Time::START, zone.to_offset(timestamp(first)).seconds());
    std::iter::once(start).chain(changes.take_while(|&(since, _)| since <= last)).collect()
}
