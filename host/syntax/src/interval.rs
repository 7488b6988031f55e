//! Lengths of time, as in `INTERVAL '15' MINUTE` and `INTERVAL '1 hour 30 minutes'`.

use sqlparser::ast::{self, Expr, Value};

const DAY: i64 = 86_400_000;
/// Ten thousand years, which is longer than any two times are apart.
const LONGEST: f64 = 3.2e14;

/// The parts are kept apart, since windows of days and weeks follow the calendar.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    pub months: i64,
    pub weeks: i64,
    pub days: i64,
    pub millis: i64,
}

impl Interval {
    /// An error is a message.
    pub fn of(interval: &ast::Interval) -> Result<Self, String> {
        let written = match &*interval.value {
            Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => text.clone(),
            other => other.to_string(),
        };
        let unit = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
        let with_units = match (&interval.leading_field, &interval.last_field) {
            (Some(first), Some(last)) => spelled_out(&written, &first.to_string(), &last.to_string()),
            (None, _) if written.contains(':') => with_clock_spelled_out(&written),
            _ => Some(format!("{written} {unit}")),
        };
        with_units.and_then(|text| Self::parse(&text.to_lowercase())).ok_or_else(|| {
            format!("`{interval}` is not an interval in whole milliseconds, such as INTERVAL '90' SECOND or '1 hour'")
        })
    }

    /// Reads counts with their units in lower case, as in `1 hour 30 min`.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut interval, mut rest) = (Self::default(), text.trim());
        loop {
            let (count, after) = rest.split_at(rest.find(char::is_alphabetic)?);
            let (unit, after) =
                after.split_at(after.find(|letter: char| !letter.is_alphabetic()).unwrap_or(after.len()));
            interval.add(count.trim().parse().ok()?, unit)?;
            rest = after.trim_start();
            if rest.is_empty() {
                return Some(interval);
            }
        }
    }

    fn add(&mut self, count: f64, unit: &str) -> Option<()> {
        let is_whole = count.fract() == 0.0;
        let (part, factor, most) = match unit.strip_suffix('s').filter(|one| one.len() > 1).unwrap_or(unit) {
            "year" | "y" => (&mut self.months, 12, 120_000.0),
            "quarter" => (&mut self.months, 3, 120_000.0),
            "month" | "mon" | "mo" => (&mut self.months, 1, 120_000.0),
            "week" | "w" if is_whole => (&mut self.weeks, 1, 530_000.0),
            "day" | "d" if is_whole => (&mut self.days, 1, 3_700_000.0),
            "week" | "w" => (&mut self.millis, 7 * DAY, LONGEST),
            "day" | "d" => (&mut self.millis, DAY, LONGEST),
            "hour" | "hr" | "h" => (&mut self.millis, 3_600_000, LONGEST),
            "minute" | "min" | "m" => (&mut self.millis, 60_000, LONGEST),
            "second" | "sec" | "s" => (&mut self.millis, 1000, LONGEST),
            "millisecond" | "ms" => (&mut self.millis, 1, LONGEST),
            _ => return None,
        };
        let amount = count * factor as f64;
        let fits = (amount - amount.round()).abs() < 1e-6 && (*part as f64 + amount).abs() <= most;
        fits.then(|| *part += amount.round() as i64)
    }

    /// All but the months in milliseconds, at 24 hours a day.
    pub fn fixed_part(self) -> i64 {
        (7 * self.weeks + self.days) * DAY + self.millis
    }

    /// In milliseconds, unless it has months.
    pub fn fixed(self) -> Option<i64> {
        (self.months == 0).then(|| self.fixed_part())
    }
}

/// Makes `1 DAY 02 HOUR` of `'1 02' DAY TO HOUR`.
fn spelled_out(written: &str, first: &str, last: &str) -> Option<String> {
    const UNITS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
    let place = |unit| UNITS.iter().position(|&known| known == unit);
    let units = UNITS.get(place(first)?..=place(last)?)?;
    let (sign, figures) = written.trim().strip_prefix('-').map_or(("", written.trim()), |rest| ("-", rest));
    let counts = Vec::from_iter(figures.split([' ', ':', '-']));
    (counts.len() == units.len())
        .then(|| counts.iter().zip(units).map(|(count, unit)| format!("{sign}{count} {unit} ")).collect())
}

/// Takes text that ends in a clock's reading, as `1 day 02:30:00` does.
fn with_clock_spelled_out(written: &str) -> Option<String> {
    let (before, clock) = written.trim().rsplit_once(' ').unwrap_or(("", written));
    let last = if clock.matches(':').count() == 1 { "MINUTE" } else { "SECOND" };
    Some(format!("{before} {}", spelled_out(clock, "HOUR", last)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(text: &str) -> Result<Interval, String> {
        let parsed = crate::parse::expression(&format!("INTERVAL {text}")).map_err(|mistake| mistake.message)?;
        let Expr::Interval(interval) = parsed else { panic!("{text}") };
        Interval::of(&interval)
    }

    #[test]
    fn both_spellings_give_the_same_length() {
        for text in [
            "'90' MINUTE",
            "90 MINUTES",
            "'90 minutes'",
            "'1 hour 30 min'",
            "'1.5' HOUR",
            "'1h30m'",
            "'1:30' HOUR TO MINUTE",
            "'01:30:00'",
        ] {
            assert_eq!(interval(text).unwrap().fixed(), Some(5_400_000), "{text}");
        }
        assert_eq!(interval("'-250 ms'").unwrap().fixed(), Some(-250));
        assert_eq!(interval("'1 year 2 months'").unwrap().months, 14);
    }

    #[test]
    fn what_is_no_whole_length_is_refused() {
        for text in ["'5'", "'1.5' MONTH", "'0.0001' SECOND", "'1 fortnight'", "'1:30' HOUR TO SECOND", "'1e9' DAY"] {
            assert!(interval(text).is_err(), "{text}");
        }
    }
}
