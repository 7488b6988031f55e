//! The values of `--time-format`.

use std::str::FromStr;

use anyhow::{anyhow, ensure};
use jiff::civil::{DateTime, date};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};

/// Each unit of epoch numbers, with its digits beyond those of seconds.
pub const UNITS: [(&str, u32); 4] = [("unix", 0), ("unix-ms", 3), ("unix-us", 6), ("unix-ns", 9)];

#[derive(Clone, Debug, PartialEq)]
pub enum TimeFormat {
    Epoch { digits: u32 },
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if let Some(&(_, digits)) = UNITS.iter().find(|(name, _)| *name == text) {
            return Ok(Self::Epoch { digits });
        }
        ensure!(
            text.contains('%'),
            "`{text}` is not unix, unix-ms, unix-us, unix-ns or a pattern such as '%d/%m/%Y %H:%M:%S'"
        );
        ensure!(
            !text.contains("%Z"),
            "`%Z` cannot be read, as names like CST are ambiguous; write the name out and add --tz"
        );
        // A pattern that cannot read what it writes would make every record bad.
        let known = date(2024, 11, 23).at(21, 47, 58, 123_456_789).to_zoned_datetime(TimeZone::UTC)?;
        let unusable = |error| anyhow!("`{text}` is not a pattern that can be read: {error}");
        let sample = strtime::format(text, &known).map_err(unusable)?;
        let parts = BrokenDownTime::parse(text, &sample).map_err(unusable)?;
        let (clock, _) = by_pattern(text, &sample).ok_or_else(|| {
            anyhow!("`{text}` must give a year and a month, and no minutes (%M) without hours; the month is %m")
        })?;
        ensure!(parts.hour().is_none_or(|_| clock.hour() == 21), "`{text}` has a 12-hour clock; add %p, or use %H");
        Ok(Self::Pattern(text.into()))
    }
}

/// The time on the clock, and its offset if the text gives one.
pub fn by_pattern(pattern: &str, text: &str) -> Option<(DateTime, Option<Offset>)> {
    let mut parts = BrokenDownTime::parse(pattern, text).ok()?;
    // `%Y` would take `24` for the year 24.
    if parts.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
        return None;
    }
    if parts.month().is_some() && parts.day().is_none() {
        parts.set_day(Some(1)).ok()?;
    }
    if let Ok(instant) = parts.to_timestamp().or_else(|_| parts.to_zoned_datetime().map(|zoned| zoned.timestamp())) {
        return Some((Offset::UTC.to_datetime(instant), Some(Offset::UTC)));
    }
    let is_utc = ["GMT", "UTC", "Z"].iter().any(|name| pattern.ends_with(name));
    Some((parts.to_datetime().ok()?, is_utc.then_some(Offset::UTC)))
}

/// The usual patterns that would read `text`, one for each way to read it.
pub fn fitting_patterns(text: &str) -> impl Iterator<Item = String> {
    const DATES: &str = "%d/%m/%Y|%m/%d/%Y|%d/%m/%y|%m/%d/%y|%d.%m.%Y|%d.%m.%y|%d-%m-%Y|%m-%d-%Y|%Y%m%d|%Y-%m-%d|\
        %Y/%m/%d|%Y.%m.%d|%d/%b/%Y|%d-%b-%Y|%d-%b-%y|%d %b %Y|%d %B %Y|%b %d, %Y|%B %d, %Y|%b %d %Y|%a, %d %b %Y";
    const TIMES: &str = "| %H:%M| %H:%M:%S| %H:%M:%S%.f| %I:%M %p| %I:%M:%S %p|, %H:%M:%S|, %I:%M:%S %p|\
        \x20%H:%M:%S %z| %H:%M:%S %:z|:%H:%M:%S %z| %H:%M:%S GMT| %H:%M:%S%.f %z UTC|%H%M|%H%M%S";
    const WHOLE: [&str; 4] = ["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S UTC %Y", "%Y-%m"];
    let patterns = DATES.split('|').flat_map(|date| TIMES.split('|').map(move |time| format!("{date}{time}")));
    let mut readings = Vec::new();
    patterns.chain(WHOLE.map(String::from)).filter(move |pattern| {
        let reading = by_pattern(pattern, text).filter(|(clock, _)| (1900..2200).contains(&clock.year()));
        // Day and month are told apart even where they are equal, since the next record's may not be.
        let reading = reading.map(|reading| (reading, pattern.starts_with("%m")));
        reading.filter(|reading| !readings.contains(reading)).inspect(|&reading| readings.push(reading)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_could_read_nothing_is_refused() {
        for (pattern, cause) in [
            ("%H:%M:%S", "a year"),
            ("%b %d %H:%M", "a year"),
            ("%Y-%M-%d", "the month is %m"),
            ("%F %T %Z", "--tz"),
            ("%F %I:%M", "%p"),
            ("%F %J", "not a pattern"),
            ("dd/MM/yyyy", "'%d/%m/%Y"),
        ] {
            let error = pattern.parse::<TimeFormat>().unwrap_err().to_string();
            assert!(error.contains(cause), "{pattern}: {error}");
        }
        for pattern in ["%s", "%F", "%Y-%m", "%Y%j", "%F %T.%f", "%D %I:%M %p", "%F %T %:z", "%Y %b %e %T", "%F %T %Q"]
        {
            pattern.parse::<TimeFormat>().unwrap();
        }
    }

    #[test]
    fn each_reading_is_suggested_once() {
        for (text, patterns) in [
            ("01/01/2024", &["%d/%m/%Y", "%m/%d/%Y"][..]),
            ("3/13/24 9:05 PM", &["%m/%d/%y %I:%M %p"]),
            ("1 May 2024 10:00:05", &["%d %b %Y %H:%M:%S"]),
            ("Fri Mar  1 10:00:05 2024", &["%a %b %d %H:%M:%S %Y"]),
            ("2024-03-01 10:00:05.5 +0000 UTC", &["%Y-%m-%d %H:%M:%S%.f %z UTC"]),
            ("20240301", &["%Y%m%d"]),
            ("20240301100005", &["%Y%m%d%H%M%S"]),
        ] {
            assert_eq!(Vec::from_iter(fitting_patterns(text)), patterns, "{text}");
        }
    }
}
