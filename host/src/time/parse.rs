//! Reads event times from text and numbers.

use std::ops::Range;

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::format::{TimeFormat, UNITS, by_pattern, fitting_patterns};
use crate::table::{Time, Value};

/// An epoch number's unit is the one that puts it in the years 1990 to 2100.
const LIKELY_SECONDS: Range<i128> = 631_152_000..4_133_980_800;

pub struct TimeParser {
    formats: Vec<TimeFormat>,
    zone: TimeZone,
    /// The last RFC 3339 time, up to its seconds and after them, and the start of its minute.
    recent: Option<([u8; 17], Vec<u8>, Time)>,
    /// The first local time read that occurs twice.
    pub repeated: Option<String>,
}

impl TimeParser {
    pub fn new(formats: Vec<TimeFormat>, zone: TimeZone) -> Self {
        Self { formats, zone, recent: None, repeated: None }
    }

    /// An error is the message for a bad record.
    #[inline]
    pub fn read(&mut self, value: Value) -> Result<Time, String> {
        let time = match value {
            Value::Time(time) => time,
            Value::Text(text) => match self.in_recent_minute(text.as_bytes()) {
                Some(time) => time,
                None => self.read_text(text.trim())?,
            },
            Value::Whole(_) | Value::Float(_) => self.read_text(&value.to_string())?,
            Value::Null => return Err("the time is missing".into()),
            _ => return Err(format!("`{value}` is not a time")),
        };
        if time.is_in_range() { Ok(time) } else { Err(format!("`{value}` is outside the years 1 to 9999")) }
    }

    /// Neighbouring events mostly share their minute, which saves reading the date and the zone.
    #[inline(always)]
    pub fn in_recent_minute(&self, text: &[u8]) -> Option<Time> {
        let (before, after, minute) = self.recent.as_ref()?;
        let (_, seconds) = text.split_first_chunk().filter(|(start, _)| *start == before)?;
        let (millis, rest) = seconds_of(seconds)?;
        (rest.len() == after.len() && rest.iter().zip(after).all(|(a, b)| a == b)).then(|| minute.plus(millis))
    }

    fn read_text(&mut self, text: &str) -> Result<Time, String> {
        let number = Decimal::parse(text);
        // Spreadsheets, awk and R save a long number as they show it.
        let is_rounded = |(digits, power): (&str, &str)| digits.len() <= "1.709287".len() && power.starts_with('+');
        if number.is_some() && text.split_once(['e', 'E']).is_some_and(is_rounded) {
            return Err(format!("`{text}` has lost its last digits; save the column as plain numbers"));
        }
        for index in 0..self.formats.len() {
            let (clock, offset) = match (&self.formats[index], number) {
                (&TimeFormat::Epoch { digits }, Some(number)) => match number.as_time(digits) {
                    time if time.is_in_range() || index + 1 == self.formats.len() => return Ok(time),
                    _ => continue,
                },
                (TimeFormat::Epoch { .. }, None) => continue,
                (TimeFormat::Pattern(pattern), _) => match by_pattern(pattern, text) {
                    Some(found) => found,
                    None => continue,
                },
            };
            return self.place(clock, offset, text);
        }
        if let Some(number) = number {
            let unit = UNITS.iter().find(|(_, digits)| LIKELY_SECONDS.contains(&(number.whole / 10i128.pow(*digits))));
            let unit = unit.filter(|_| self.formats.is_empty()).ok_or_else(|| self.unreadable(text))?;
            return Ok(number.as_time(unit.1));
        }
        let (clock, offset) = by_rfc_3339(text).ok_or_else(|| self.unreadable(text))?;
        let time = self.place(clock, offset, text)?;
        if let Some((before, rest)) = text.as_bytes().split_first_chunk::<17>()
            && let (b':', b':', Some((millis, after))) = (before[13], before[16], seconds_of(rest))
            && time.0.rem_euclid(60_000) == millis
            && time.is_in_range()
        {
            self.recent = Some((*before, after.into(), time.plus(-millis)));
        }
        Ok(time)
    }

    fn place(&mut self, clock: DateTime, offset: Option<Offset>, text: &str) -> Result<Time, String> {
        let offset = match offset.ok_or_else(|| self.zone.to_ambiguous_timestamp(clock).offset()) {
            Ok(offset) | Err(AmbiguousOffset::Unambiguous { offset }) => offset,
            Err(AmbiguousOffset::Fold { before, .. }) => {
                self.repeated.get_or_insert_with(|| text.into());
                before
            }
            Err(AmbiguousOffset::Gap { .. }) => {
                return Err(format!("`{text}` never occurs in this zone: the clocks skip it; check --tz"));
            }
        };
        let nanos = clock.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_nanos();
        Ok(Time(nanos.div_euclid(1_000_000) as i64 - i64::from(offset.seconds()) * 1000))
    }

    fn unreadable(&self, text: &str) -> String {
        let units = UNITS.iter().filter(|_| Decimal::parse(text).is_some()).map(|(name, _)| name.to_string());
        let formats = fitting_patterns(text).map(|pattern| format!("'{pattern}'")).chain(units);
        let fitting: Vec<String> = formats.map(|format| format!("--time-format {format}")).take(4).collect();
        let cause = if self.formats.is_empty() {
            "is not a time that reads one way only"
        } else {
            "does not fit the time format"
        };
        match &fitting[..] {
            [] => format!("`{text:.80}` {cause}; give its pattern, as in --time-format '%d/%m/%Y %H:%M:%S'"),
            _ => format!("`{text:.80}` {cause}; it would fit {}", fitting.join(" or ")),
        }
    }
}

/// Reads `SS` or `SS.fff…` as milliseconds, and returns what follows.
#[inline(always)]
fn seconds_of(text: &[u8]) -> Option<(i64, &[u8])> {
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..] = text else { return None };
    let whole = i64::from((tens - b'0') * 10 + (ones - b'0')) * 1000;
    let [b'.' | b',', fraction @ ..] = rest else { return Some((whole, rest)) };
    if let [a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', rest @ ..] = fraction
        && !rest.first().is_some_and(u8::is_ascii_digit)
    {
        return Some((whole + i64::from(a - b'0') * 100 + i64::from((b - b'0') * 10 + (c - b'0')), rest));
    }
    let (digits, rest) = fraction.split_at(fraction.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let millis: i64 = digits.iter().zip([100, 10, 1]).map(|(digit, worth)| i64::from(digit - b'0') * worth).sum();
    (1..=9).contains(&digits.len()).then_some((whole + millis, rest))
}

fn by_rfc_3339(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let mut text = text.to_owned();
    if text.as_bytes().get(4) == Some(&b'/') {
        text = text.replacen('/', "-", 2);
    }
    if text.len() > 16 {
        text = text.replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    }
    let pieces = Pieces::parse(&text).ok()?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    // A zone in brackets with no offset would be taken for the job's.
    (pieces.offset().is_some() || pieces.time_zone_annotation().is_none()).then(|| (clock, pieces.to_numeric_offset()))
}

/// An epoch number, read without a float, which would lose its last digits.
#[derive(Clone, Copy)]
struct Decimal {
    /// Rounded down, so that the thousandths add to it.
    whole: i128,
    thousandths: i128,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        if let Ok(whole) = text.parse::<i64>() {
            return Some(Self { whole: whole.into(), thousandths: 0 });
        }
        if text.contains(['e', 'E']) {
            return Self::parse(&text.parse::<f64>().ok()?.to_string());
        }
        let (whole, fraction) =
            text.split_once(['.', ',']).filter(|(_, digits)| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        let scaled: i128 = format!("{whole}{fraction:0<3.3}").parse().ok().filter(|_| !whole.is_empty())?;
        let has_more_below = whole.starts_with('-') && fraction.bytes().skip(3).any(|digit| digit != b'0');
        let scaled = scaled.saturating_sub(has_more_below.into());
        Some(Self { whole: scaled.div_euclid(1000), thousandths: scaled.rem_euclid(1000) })
    }

    fn as_time(self, digits: u32) -> Time {
        let millis = match digits {
            0 => self.whole * 1000 + self.thousandths,
            3 => self.whole,
            _ => self.whole.div_euclid(10i128.pow(digits - 3)),
        };
        Time(millis.try_into().unwrap_or(i64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN: i64 = 1_709_287_200_000;

    fn parser(formats: &[&str], zone: &str) -> TimeParser {
        TimeParser::new(
            formats.iter().map(|format| format.parse().unwrap()).collect(),
            crate::time::zone(zone).unwrap(),
        )
    }

    #[test]
    fn common_spellings_read_alike_in_any_order() {
        let spellings = [
            ("2024-03-01T10:00:05Z", 5000),
            ("2024-03-01T10:00:07.25Z", 7250),
            ("2024-03-01T10:00:07.123999+00:00", 7123),
            ("2024-03-01T10:00:07+01:00", 7000 - 3_600_000),
            ("2024-03-01 10:00:05,250", 5250),
            ("2024-03-01 11:00:05 +0100", 5000),
            ("2024-03-01 10:00:05 UTC", 5000),
            ("2024/03/01 10:00", 0),
            ("2024-03-01", -36_000_000),
            ("1709287205", 5000),
            ("1709287205.0019", 5001),
            ("1.709287205e9", 5000),
            ("1709287205001999999", 5001),
        ];
        let mut parser = parser(&[], "UTC");
        for (text, millis) in
            spellings.iter().flat_map(|first| spellings.iter().flat_map(move |second| [first, second]))
        {
            assert_eq!(parser.read(Value::Text(text)), Ok(Time(TEN + millis)), "{text}");
        }
    }

    #[test]
    fn finer_times_are_floored_before_1970_too() {
        assert_eq!(parser(&["unix-us"], "UTC").read(Value::Whole(-1)), Ok(Time(-1)));
        assert_eq!(parser(&["unix"], "UTC").read("-0.0001".into()), Ok(Time(-1)));
        assert_eq!(parser(&[], "UTC").read("1969-12-31T23:59:59.9999Z".into()), Ok(Time(-1)));
        assert_eq!(parser(&[], "UTC").read("9999-12-31T23:59:59.999Z".into()), Ok(Time::LATEST));
        assert!(parser(&["unix"], "UTC").read(Value::Whole(1 << 62)).unwrap_err().contains("9999"));
    }

    #[test]
    fn an_unknown_spelling_gets_the_patterns_that_fit() {
        let error = |text| parser(&[], "UTC").read(Value::Text(text)).unwrap_err();
        assert!(error("01/02/2024").ends_with("fit --time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"));
        assert!(error("13.02.2024 10:00").ends_with("fit --time-format '%d.%m.%Y %H:%M'"));
        assert!(error("5").contains("--time-format unix-ms"));
    }

    #[test]
    fn a_short_year_does_not_pass_for_a_full_one() {
        let error = parser(&["%d/%m/%Y"], "UTC").read("13/03/24".into()).unwrap_err();
        assert!(error.ends_with("fit --time-format '%d/%m/%y'"), "{error}");
        assert_eq!(parser(&["%d/%m/%Y"], "UTC").read("01/01/0001".into()), Ok(Time(-62_135_596_800_000)));
    }

    #[test]
    fn a_pattern_that_ends_in_the_name_of_utc_ignores_the_zone() {
        for name in [" GMT", " UTC", "Z"] {
            let mut parser = parser(&[&format!("%d %b %Y %H:%M{name}")], "Asia/Tokyo");
            assert_eq!(parser.read((&format!("01 Mar 2024 10:00{name}")).into()), Ok(Time(TEN)), "{name}");
        }
    }

    #[test]
    fn an_epoch_that_a_spreadsheet_rounded_is_bad() {
        for text in ["1.70929E+12", "1.70929e+09", "1.709287e+09"] {
            assert!(parser(&[], "UTC").read(text.into()).unwrap_err().contains("lost its last digits"));
        }
    }

    #[test]
    fn a_repeated_local_time_is_the_earlier_and_a_skipped_one_is_bad() {
        let mut parser = parser(&["%d.%m.%Y %H:%M"], "Europe/Berlin");
        assert_eq!(parser.read("27.10.2024 02:30".into()), parser.read("2024-10-27T00:30:00Z".into()));
        assert_eq!(parser.repeated.as_deref(), Some("27.10.2024 02:30"));
        assert!(parser.read("31.03.2024 02:30".into()).unwrap_err().contains("skip"));
    }
}
