//! Ready patterns for common logs.

use millrace_sdk::{CivilTime, Time, Zone};
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// The common and combined formats of Apache and nginx, with or without a virtual host in front.
    AccessLog,
    /// RFC 3164, or the same with an RFC 3339 time, as rsyslog writes it.
    Syslog,
    #[serde(rename = "syslog-5424")]
    Syslog5424,
}

/// The field in which every preset has its time.
pub const TIME: &str = "time";

impl Preset {
    pub fn pattern(self) -> &'static str {
        match self {
            Self::AccessLog => concat!(
                r#"^(?:(?<host>[^ ]+) )??(?<client>[^ ]+) [^ ]+ (?<user>-|[^ -].*?) \[(?<time>[^\]]+)\] "#,
                r#""(?:(?<method>[A-Z]+) (?<path>(?:[^ "\\]|\\.)+)(?: (?<protocol>[^ "]+))?|(?:[^"\\]|\\.)*)" "#,
                r#"(?<status>[0-9]{3}) (?<bytes>[0-9]+|-)(?: "(?<referrer>(?:[^"\\]|\\.)*)" "(?<agent>(?:[^"\\]|\\.)*)")?"#,
            ),
            Self::Syslog => concat!(
                r"^(?:<(?<priority>[0-9]+)>)?(?<time>[A-Z][a-z]{2} +[0-9]{1,2} [0-9:]{8}|[0-9]{4}-[^ ]+) (?<host>[^ ]+) ",
                r"(?:(?<program>[^ :\[]+)(?:\[(?<pid>[0-9]+)\])?: ?)?(?<message>.*)",
            ),
            Self::Syslog5424 => concat!(
                r"^<(?<priority>[0-9]+)>1 (?<time>[^ ]+) (?<host>[^ ]+) (?<program>[^ ]+) (?<pid>[^ ]+) (?<id>[^ ]+) ",
                r"(?<data>-|(?:\[(?:[^\]\\]|\\.)*\])+) ?(?<message>.*)",
            ),
        }
    }

    pub fn time_format(self) -> &'static str {
        if self == Self::AccessLog { "%d/%b/%Y:%H:%M:%S %z" } else { "%Y %b %e %H:%M:%S" }
    }
}

/// Supplies the year that RFC 3164 leaves out.
pub struct Years {
    stated: Option<i64>,
    tomorrow: CivilTime,
}

impl Years {
    pub fn new(stated: Option<i64>) -> Self {
        // The log's zone may be ahead of UTC.
        Self { stated, tomorrow: Zone::UTC.local(Time::now().plus(86_400_000)).civil() }
    }

    /// Unless one was stated, the latest year in which the day of `time` has begun.
    pub fn of(&self, time: &str) -> Option<i64> {
        let month = "JanFebMarAprMayJunJulAugSepOctNovDec".find(time.get(..3)?)? / 3 + 1;
        let day: u8 = time[3..].split_whitespace().next()?.parse().ok()?;
        let is_ahead = (month, day) > (self.tomorrow.month.into(), self.tomorrow.day);
        Some(self.stated.unwrap_or(self.tomorrow.year - i64::from(is_ahead)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_that_has_not_come_is_last_years() {
        let years = Years { stated: None, tomorrow: Zone::UTC.local(Time(1_709_287_200_000)).civil() };
        let times = ["Feb 29 23:00:00", "Mar  1 23:00:00", "Mar  2 00:00:00", "Dec 31 00:00:00"];
        assert_eq!(times.map(|time| years.of(time).unwrap()), [2024, 2024, 2023, 2023]);
    }
}
