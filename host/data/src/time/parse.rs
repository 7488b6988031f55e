//! Reads event times from text and numbers.

use jiff::civil::{self, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::FormatAdvice;
use super::epoch::{Decimal, billionths_of, likely_millis, likely_time};
use super::format::TimeFormat;
use super::written::{Written, WrittenYear, WrittenZone};
use super::year::{Year, latest_year};
use super::zone::offsets_named;
use crate::{PreciseTime, Time, Value};

#[derive(Clone)]
pub struct TimeParser {
    formats: Vec<TimeFormat>,
    zone: TimeZone,
    advice: FormatAdvice,
    /// The year in which a split starts, if one is stated and some format has none.
    first_year: Option<Year>,
    /// The last RFC 3339 time, up to its seconds and after them, and the start of its minute.
    recent: Option<([u8; 17], Vec<u8>, Time)>,
    /// The last time without a year, as its clock showed it. With a stated year, the next one follows it.
    pub previous: Option<Time>,
    /// The first local time read that occurs twice.
    pub repeated: Option<String>,
}

/// What the formats make of a text.
enum Reading {
    Epoch { number: Decimal, digits: u32 },
    Clock(Written),
    Rfc3339(Written),
}

impl TimeParser {
    pub fn new(formats: Vec<TimeFormat>, zone: TimeZone) -> Self {
        Self {
            formats,
            zone,
            advice: FormatAdvice::Call,
            first_year: None,
            recent: None,
            previous: None,
            repeated: None,
        }
    }

    /// States the year of the first time that has none. Without it, each lies in the twelve months up to now.
    pub fn starting_in(mut self, year: Option<Year>) -> Self {
        self.first_year = year.filter(|_| self.formats.iter().any(TimeFormat::lacks_year));
        self
    }

    pub fn advising(self, advice: FormatAdvice) -> Self {
        Self { advice, ..self }
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Whether a time depends on [`previous`](Self::previous), so that a split's times must be read in order.
    pub fn carries_year(&self) -> bool {
        self.first_year.is_some()
    }

    /// An error is the message for a bad record.
    #[inline]
    pub fn read(&mut self, value: Value) -> Result<Time, String> {
        let time = match value {
            Value::Time(time) | Value::PreciseTime(PreciseTime { time, .. }) => time,
            Value::Date(date) => super::start_of(date, &self.zone),
            Value::Text(text) => match self.read_quickly(text.as_bytes()) {
                Some(time) => time,
                None => self.read_text(text.trim())?,
            },
            Value::Whole(whole)
                if self.formats.is_empty()
                    && let Some(time) = likely_time(whole) =>
            {
                time
            }
            Value::Whole(_) | Value::Float(_) | Value::Decimal(_) => self.read_text(&value.to_string())?,
            Value::Null => return Err("the time is missing".into()),
            _ => return Err(format!("`{value}` is not a time")),
        };
        if time.is_in_range() { Ok(time) } else { Err(format!("`{value}` is outside the years 1 to 9999")) }
    }

    /// Like [`read`](Self::read), with the digits below the millisecond too.
    #[inline]
    pub fn read_precisely(&mut self, value: Value) -> Result<PreciseTime, String> {
        Ok(PreciseTime { time: self.read(value)?, nanos: self.nanos_past_millisecond(value) })
    }

    /// Whether text can only be meant as a time: it starts with a date, or fits a pattern, and is no number.
    #[inline]
    pub fn is_written_as_time(&self, text: &str) -> bool {
        let fits = |format: &TimeFormat| matches!(format, TimeFormat::Pattern(pattern) if pattern.read(text).is_some());
        matches!(
            text.as_bytes(),
            [b'0'..=b'9', _, _, _, b'-', _, _, b'-', ..] | [b'0'..=b'9', _, _, _, b'/', _, _, b'/', ..]
        ) || self.formats.iter().any(fits) && Decimal::parse(text).is_none()
    }

    /// Reads the commonest spellings, and leaves the rest to [`read`](Self::read).
    #[inline(always)]
    pub fn read_quickly(&self, text: &[u8]) -> Option<Time> {
        self.in_recent_minute(text).or_else(|| self.epoch_millis(text))
    }

    #[inline(always)]
    fn epoch_millis(&self, text: &[u8]) -> Option<Time> {
        let is_expected = matches!(self.formats[..], [] | [TimeFormat::Epoch { digits: 3 }]);
        likely_millis(text).filter(|_| is_expected)
    }

    /// Neighbouring events mostly share their minute, which saves reading the date and the zone.
    #[inline(always)]
    fn in_recent_minute(&self, text: &[u8]) -> Option<Time> {
        let (before, after, minute) = self.recent.as_ref()?;
        let (_, seconds) = text.split_first_chunk().filter(|(start, _)| *start == before)?;
        let (millis, rest) = seconds_of(seconds)?;
        (rest.len() == after.len() && rest.iter().zip(after).all(|(a, b)| a == b)).then(|| minute.plus(millis))
    }

    /// What [`read`](Self::read) rounds away, from 0 to 999,999; 0 for a value that is no time.
    pub fn nanos_past_millisecond(&self, value: Value) -> u32 {
        match value {
            Value::Text(text) => self.nanos_in_text(text.trim()),
            Value::Whole(whole) if self.formats.is_empty() && likely_time(whole).is_some() => 0,
            Value::Whole(_) | Value::Float(_) | Value::Decimal(_) => self.nanos_in_text(&value.to_string()),
            Value::PreciseTime(time) => time.nanos,
            _ => 0,
        }
    }

    fn nanos_in_text(&self, text: &str) -> u32 {
        if self.epoch_millis(text.as_bytes()).is_some() {
            return 0;
        }
        // In RFC 3339 the fraction has a fixed place.
        if self.formats.is_empty()
            && let Some(([.., b':', _, _, b':', _, _], rest)) = text.as_bytes().split_first_chunk::<19>()
        {
            return if let [b'.' | b',', fraction @ ..] = rest { billionths_of(fraction) % 1_000_000 } else { 0 };
        }
        match self.interpret(text, Decimal::parse(text)) {
            Some(Reading::Epoch { number, digits }) => number.nanos_past_millisecond(digits),
            Some(Reading::Clock(written) | Reading::Rfc3339(written)) => {
                written.clock.subsec_nanosecond().unsigned_abs() % 1_000_000
            }
            None => 0,
        }
    }

    fn read_text(&mut self, text: &str) -> Result<Time, String> {
        let number = Decimal::parse(text);
        // Spreadsheets, awk and R save a long number as they show it.
        let is_rounded = |(digits, power): (&str, &str)| digits.len() <= "1.709287".len() && power.starts_with('+');
        if number.is_some() && text.split_once(['e', 'E']).is_some_and(is_rounded) {
            return Err(format!("`{text}` has lost its last digits; save the column as plain numbers"));
        }
        match self.interpret(text, number) {
            Some(Reading::Epoch { number, digits }) => Ok(number.as_time(digits)),
            Some(Reading::Clock(written)) => self.place(&written, text),
            Some(Reading::Rfc3339(written)) => {
                let time = self.place(&written, text)?;
                self.remember_minute(text, &written, time);
                Ok(time)
            }
            None => {
                let written =
                    Written::at_end_of_day(text, |text| match self.interpret(text, Decimal::parse(text))? {
                        Reading::Clock(written) | Reading::Rfc3339(written) => Some(written),
                        Reading::Epoch { .. } => None,
                    });
                self.place(&written.ok_or_else(|| self.unreadable(text))?, text)
            }
        }
    }

    /// Tries the formats in turn, and RFC 3339 last. `number` is the text as one.
    #[inline]
    fn interpret(&self, text: &str, number: Option<Decimal>) -> Option<Reading> {
        for (index, format) in self.formats.iter().enumerate() {
            match (format, number) {
                (&TimeFormat::Epoch { digits }, Some(number)) => {
                    if index + 1 == self.formats.len() || number.as_time(digits).is_in_range() {
                        return Some(Reading::Epoch { number, digits });
                    }
                }
                (TimeFormat::Excel, Some(number)) if let Some(clock) = number.as_excel_clock() => {
                    return Some(Reading::Clock(Written {
                        clock,
                        year: WrittenYear::Given,
                        zone: WrittenZone::Missing,
                        ends_day: false,
                    }));
                }
                (TimeFormat::Epoch { .. } | TimeFormat::Excel, _) => {}
                (TimeFormat::Pattern(pattern), _) => {
                    if let Some(written) = pattern.read(text) {
                        return Some(Reading::Clock(written));
                    }
                }
            }
        }
        match number {
            Some(number) if self.formats.is_empty() => Some(Reading::Epoch { number, digits: number.likely_digits()? }),
            Some(_) => None,
            None => Written::by_rfc_3339(text).map(Reading::Rfc3339),
        }
    }

    fn remember_minute(&mut self, text: &str, written: &Written, time: Time) {
        // A midnight that the clocks skip is read, but the rest of its minute is not.
        let is_skipped = written.clock.time() == civil::Time::midnight()
            && matches!(self.zone.to_ambiguous_timestamp(written.clock).offset(), AmbiguousOffset::Gap { .. });
        if let Some((before, rest)) = text.as_bytes().split_first_chunk::<17>()
            && let (b':', b':', Some((millis, after))) = (before[13], before[16], seconds_of(rest))
            && time.0.rem_euclid(60_000) == millis
            && time.is_in_range()
            && !is_skipped
        {
            self.recent = Some((*before, after.into(), time.plus(-millis)));
        }
    }

    fn place(&mut self, written: &Written, text: &str) -> Result<Time, String> {
        let mut clock = match written.year {
            WrittenYear::Given => written.clock,
            WrittenYear::Missing(weekday) => self.add_year(written.clock, weekday, text)?,
        };
        if written.ends_day {
            clock = clock.tomorrow().map_err(|_| format!("`{text}` is outside the years 1 to 9999"))?;
        }
        let offset = match &written.zone {
            WrittenZone::Offset(offset) => *offset,
            WrittenZone::Missing => self.local_offset(clock, text)?,
            WrittenZone::Abbreviation(name) => self.named_offset(clock, name, text)?,
        };
        Ok(as_if_utc(clock).plus(-i64::from(offset.seconds()) * 1000))
    }

    fn add_year(&mut self, clock: DateTime, weekday: Option<civil::Weekday>, text: &str) -> Result<DateTime, String> {
        let year = match self.first_year {
            Some(first) => first.following(self.previous, clock.date()),
            None => latest_year(clock.date(), Time::now()),
        };
        match civil::Date::new(year, clock.month(), clock.day()) {
            Ok(day) if weekday.is_none_or(|weekday| weekday == day.weekday()) => {
                let clock = day.to_datetime(clock.time());
                self.previous = Some(as_if_utc(clock));
                Ok(clock)
            }
            _ => {
                Err(format!("`{text}` has no year, and {year} has no such day; give the first time's year with --year"))
            }
        }
    }

    fn local_offset(&mut self, clock: DateTime, text: &str) -> Result<Offset, String> {
        match self.zone.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => Ok(offset),
            AmbiguousOffset::Fold { before, .. } => {
                self.repeated.get_or_insert_with(|| text.into());
                Ok(before)
            }
            // Midnight stands for the start of its day, unless the whole day is skipped.
            AmbiguousOffset::Gap { before, after }
                if clock.time() == civil::Time::midnight() && after.seconds() - before.seconds() < 86_400 =>
            {
                Ok(before)
            }
            AmbiguousOffset::Gap { .. } => {
                Err(format!("`{text}` never occurs in this zone: the clocks skip it; check --tz"))
            }
        }
    }

    /// Many zones share a name such as `CST`, so it means something only in the job's.
    fn named_offset(&mut self, clock: DateTime, name: &str, text: &str) -> Result<Offset, String> {
        match offsets_named(&self.zone, clock, name) {
            [Some(offset), None] | [None, Some(offset)] => Ok(offset),
            [Some(_), Some(_)] => self.local_offset(clock, text),
            [None, None] => Err(format!(
                "`{text}` is in `{name}`, which the job's zone is not at that time; \
                 name the zone that is with --tz, as in --tz Europe/Berlin for CET and CEST"
            )),
        }
    }

    fn unreadable(&self, text: &str) -> String {
        let cause = if self.formats.is_empty() {
            "is not a time that reads one way only"
        } else {
            "does not fit the time format"
        };
        format!("`{text:.80}` {cause}; {}", self.advice.on(text))
    }
}

fn as_if_utc(clock: DateTime) -> Time {
    let nanos = clock.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_nanos();
    Time(nanos.div_euclid(1_000_000) as i64)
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

#[cfg(test)]
mod tests;
