//! The values of `--time-format`.

use std::str::FromStr;

use anyhow::{anyhow, ensure};
use jiff::civil::date;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

use super::epoch::UNITS;
use super::written::{Written, WrittenYear};

#[derive(Clone, Debug, PartialEq)]
pub enum TimeFormat {
    Epoch {
        digits: u32,
    },
    /// A spreadsheet's count of days, on the job's clock.
    Excel,
    Pattern(Pattern),
}

pub const EXCEL: &str = "excel";

/// A strftime pattern.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    names_zone: bool,
}

impl Pattern {
    fn new(text: &str) -> Self {
        Self { text: text.into(), names_zone: text.contains("%Z") }
    }

    pub(super) fn read(&self, text: &str) -> Option<Written> {
        if self.names_zone {
            Written::by_pattern_with_name(&self.text, text)
        } else {
            Written::by_pattern(&self.text, text)
        }
    }

    /// A known time as this pattern writes it, and what it reads back of that.
    fn round_trip(&self) -> anyhow::Result<(BrokenDownTime, Option<Written>)> {
        let known = date(2024, 11, 23).at(21, 47, 58, 123_456_789).to_zoned_datetime(TimeZone::UTC)?;
        let plain = self.text.replace("%Z", "UTC");
        let sample = strtime::format(&plain, &known)?;
        Ok((BrokenDownTime::parse(&plain, &sample)?, self.read(&sample)))
    }
}

impl TimeFormat {
    pub(super) fn lacks_year(&self) -> bool {
        let Self::Pattern(pattern) = self else { return false };
        matches!(pattern.round_trip(), Ok((_, Some(Written { year: WrittenYear::Missing(_), .. }))))
    }
}

impl FromStr for TimeFormat {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if let Some(&(_, digits)) = UNITS.iter().find(|(name, _)| *name == text) {
            return Ok(Self::Epoch { digits });
        }
        if text == EXCEL {
            return Ok(Self::Excel);
        }
        ensure!(
            text.contains('%'),
            "`{text}` is not unix, unix-ms, unix-us, unix-ns, excel or a pattern such as '%d/%m/%Y %H:%M:%S'"
        );
        // A pattern that cannot read what it writes would make every record bad.
        let pattern = Pattern::new(text);
        let (parts, written) =
            pattern.round_trip().map_err(|error| anyhow!("`{text}` is not a pattern that can be read: {error}"))?;
        let written = written
            .ok_or_else(|| anyhow!("`{text}` must give a date, and no minutes (%M) without hours; the month is %m"))?;
        ensure!(
            parts.hour().is_none() || written.clock.hour() == 21,
            "`{text}` has a 12-hour clock; add %p, or use %H"
        );
        Ok(Self::Pattern(pattern))
    }
}

/// The usual patterns that would read `text`, one for each way to read it.
pub fn fitting_patterns(text: &str) -> Vec<String> {
    const DATES: &str = "%d/%m/%Y|%m/%d/%Y|%d/%m/%y|%m/%d/%y|%d.%m.%Y|%d.%m.%y|%d-%m-%Y|%m-%d-%Y|%Y%m%d|%Y-%m-%d|\
        %Y/%m/%d|%Y.%m.%d|%d/%b/%Y|%d-%b-%Y|%d-%b-%y|%d %b %Y|%d %B %Y|%b %d, %Y|%B %d, %Y|%b %d %Y|%a, %d %b %Y|\
        %Y %m %d|%d %m %Y|%m %d %Y";
    const TIMES: &str = "| %H:%M| %H:%M:%S| %H:%M:%S%.f| %I:%M %p| %I:%M:%S %p|, %H:%M:%S|, %I:%M:%S %p|\
        \x20%H:%M:%S %z| %H:%M:%S %:z|:%H:%M:%S %z| %H:%M:%S GMT| %H:%M:%S%.f %z UTC| %H:%M:%S %Z|\
        \x20%H| %H %M| %H %M %S|%H|%H%M|%H%M%S";
    const WHOLE: &str = "%a %b %d %H:%M:%S %Y|%a %b %d %H:%M:%S %z %Y|%a %b %d %H:%M:%S %Z %Y|%Y-%m|%Y %m|%Y|\
        %b %d %H:%M:%S|%b %d %H:%M:%S%.f|%m-%d %H:%M:%S%.f|%m%d %H:%M:%S%.f";
    let joined = DATES.split('|').flat_map(|date| TIMES.split('|').map(move |time| format!("{date}{time}")));
    let words = |text: &str| text.split_whitespace().count();
    let (mut readings, mut fitting) = (Vec::new(), Vec::new());
    let word_count = words(text);
    for pattern in joined.chain(WHOLE.split('|').map(String::from)) {
        // A space in a pattern also matches none.
        if words(&pattern) != word_count {
            continue;
        }
        let Some(written) = Pattern::new(&pattern).read(text) else { continue };
        // Day and month are told apart even where they are equal, since the next record's may not be.
        let reading = (written, pattern.starts_with("%m"));
        if (1850..2200).contains(&reading.0.clock.year()) && !readings.contains(&reading) {
            readings.push(reading);
            fitting.push(pattern);
        }
    }
    fitting
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_could_read_nothing_is_refused() {
        for (pattern, cause) in [
            ("%H:%M:%S", "a date"),
            ("%b %H:%M", "a date"),
            ("%Y %H", "a date"),
            ("%Y-%M-%d", "the month is %m"),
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
        for pattern in ["%Y", "%b %e %T", "%a %m%d %R %z", "%F %T %Z", "%G-W%V-%u"] {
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
            ("2024", &["%Y"]),
            ("2024030122", &["%Y%m%d%H"]),
            ("2010 1 2 0", &["%Y %m %d %H"]),
            ("Mar  1 10:00:05", &["%b %d %H:%M:%S"]),
            ("Fri Mar  1 10:00:05 CET 2024", &["%a %b %d %H:%M:%S %Z %Y"]),
            ("20240301", &["%Y%m%d"]),
            ("20240301100005", &["%Y%m%d%H%M%S"]),
        ] {
            assert_eq!(fitting_patterns(text), patterns, "{text}");
        }
    }
}
