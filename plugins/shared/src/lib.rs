//! What the bundled plugins have in common, some of it with the host.

pub mod datum;
pub mod debezium;
pub mod decimal;
pub mod json;
pub mod logical;
pub mod plain;
pub mod scan;
pub mod schema;

use std::borrow::Cow;
use std::time::Duration;

use millrace_sdk::{Decimal, Field, FieldType, Next, Time, Value};
use serde::{Deserialize, Serialize};

/// The double that has a float's shortest digits, so that a stored 19.99 is still equal to a written one.
pub fn widen_float(float: f32) -> f64 {
    zmij::Buffer::new().format(float).parse().unwrap_or(float.into())
}

/// The record of `generator` and `sequence`, which `num` reads.
#[derive(Serialize, Deserialize)]
pub struct Num {
    pub n: i64,
    pub time: Time,
}

impl Num {
    pub const RECORD_TYPE: &str = "num";

    /// As `Records::encode` writes it.
    #[inline(always)]
    pub fn to_bytes(&self) -> [u8; 16] {
        (u128::from(self.n as u64) | u128::from(self.time.0 as u64) << 64).to_le_bytes()
    }

    #[inline(always)]
    pub fn from_bytes(bytes: &[u8; 16]) -> Self {
        let both = u128::from_le_bytes(*bytes);
        Self { n: both as i64, time: Time((both >> 64) as i64) }
    }
}

/// Whether a source keeps to the clock.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pace {
    Live,
    Fast,
}

/// Holds a live source back until the clock reaches each record.
pub struct Pacer {
    /// What the clock showed when the source's time was zero.
    origin: Time,
    /// The source's time when the clock was last read.
    reached: i64,
}

impl Pacer {
    /// When a source with this `start` begins. `now` was read a moment ago, and must not leave it behind the clock.
    pub fn beginning(start: Time) -> Time {
        let now = Time::now();
        if (now.plus(-1000)..now).contains(&start) { start } else { now }
    }

    /// A pacer for a source that `began` at that time on the clock and goes on `elapsed` milliseconds in.
    /// It never waits for that first record.
    pub fn new(pace: Pace, began: Time, elapsed: i64) -> Self {
        let origin = began.min(Time::now().plus(-elapsed));
        Self { origin, reached: if pace == Pace::Live { i64::MIN } else { i64::MAX } }
    }

    /// How long to wait for the record that is due `elapsed` milliseconds after the start, if at all.
    #[inline]
    pub fn wait(&mut self, elapsed: i64) -> Option<Next> {
        if elapsed <= self.reached { None } else { self.wait_by_clock(elapsed) }
    }

    #[inline(never)]
    fn wait_by_clock(&mut self, elapsed: i64) -> Option<Next> {
        self.reached = Time::now().0 - self.origin.0;
        (elapsed > self.reached).then(|| Next::Wait(Duration::from_millis(elapsed.abs_diff(self.reached))))
    }
}

/// The field with the nearest type that text can fill, since each value shows its own kind.
pub fn from_text(field: Field) -> Field {
    let ty = match field.ty {
        FieldType::Whole | FieldType::Float => FieldType::Number,
        FieldType::Number | FieldType::Text | FieldType::Time => field.ty,
        _ => FieldType::Any,
    };
    Field { ty, ..field }
}

/// Text in the form that its field calls for. An error is the message for a bad record.
#[inline(always)]
pub fn typed<'a>(field: &Field, text: &'a str) -> Result<Value<'a>, String> {
    match field.ty {
        FieldType::Number => number_in(field, text),
        FieldType::Any => Ok(infer(text)),
        _ => Ok(Value::Text(text)),
    }
}

fn number_in(field: &Field, text: &str) -> Result<Value<'static>, String> {
    match text.trim_ascii() {
        "" => Ok(Value::Null),
        bare => {
            Value::parse_number(bare).or_else(|| truth_as_number(bare)).ok_or_else(|| not_a_number(&field.name, text))
        }
    }
}

/// A record without the byte-order mark that it keeps where files were joined.
#[inline(always)]
pub fn unmarked(record: &str) -> &str {
    if record.as_bytes().first() == Some(&0xEF) { record.trim_start_matches('\u{feff}') } else { record }
}

/// The fields whose values, joined with spaces, make a time that is named as in `date+clock`.
pub fn parts_of_time(field: &Field) -> Option<std::str::Split<'_, char>> {
    (field.ty == FieldType::Time && field.name.contains('+')).then(|| field.name.split('+'))
}

/// The commonest kind of number, without the cost of a call.
#[inline(always)]
pub fn digits(text: &str) -> Option<i64> {
    digits_in(text.as_bytes())
}

#[inline(always)]
pub fn digits_in(bytes: &[u8]) -> Option<i64> {
    if let (Some(&start), Some(&end), ..=8) = (bytes.first_chunk(), bytes.last_chunk(), bytes.len()) {
        return eight_digits([start, end].map(|part| u64::from(u32::from_le_bytes(part) ^ 0x3030_3030)), bytes.len());
    }
    let add = |whole, &byte: &u8| byte.is_ascii_digit().then(|| 10 * whole + i64::from(byte - b'0'));
    if (1..=18).contains(&bytes.len()) { bytes.iter().try_fold(0, add) } else { None }
}

/// Four to eight digits at once, from the values of the first four and the last four.
#[inline(always)]
fn eight_digits([start, end]: [u64; 2], length: usize) -> Option<i64> {
    checked_value_of_digits(start << (8 * (8 - length)) | end << 32)
}

/// `None` unless each byte is below 10.
#[inline(always)]
fn checked_value_of_digits(digits: u64) -> Option<i64> {
    // Adding 118 to a value above 9 sets its high bit.
    if (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    Some(value_of_digits(digits))
}

/// Takes a digit's value in each byte, the first lowest.
#[inline(always)]
fn value_of_digits(digits: u64) -> i64 {
    let pairs = (10 * digits + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (100 * pairs + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    (10_000 * (fours & 0xFFFF) + (fours >> 32)) as i64
}

/// The usual spellings of true and false.
pub fn truth(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

/// A sum counts true as 1.
pub fn truth_as_number(text: &str) -> Option<Value<'static>> {
    text.to_ascii_lowercase().parse().ok().map(|truth: bool| u8::from(truth).into())
}

const MOST_EXACT_PLACES: usize = 6;

/// Reads a number. One with more digits than a float holds, and few of them after the point, is a decimal: it is an
/// amount or a time, where a longer fraction is a float's own noise.
#[inline]
pub fn exact_number(text: &str) -> Option<Value<'static>> {
    const FLOAT_DIGITS: usize = 15;
    if text.len() > FLOAT_DIGITS + 1
        && let Some((whole, fraction)) = text.trim_start_matches('-').split_once('.')
        && whole.len() + fraction.trim_end_matches('0').len() > FLOAT_DIGITS
        && (fraction.len() <= MOST_EXACT_PLACES || whole.len() > FLOAT_DIGITS)
        && let Some(decimal) = Decimal::parse(text)
    {
        return Some(decimal.into());
    }
    Value::parse_number(text)
}

/// Text of no stated type: true, false, or a number if reading it as one loses nothing, as it would for `007`.
pub fn infer(text: &str) -> Value<'_> {
    /// After a plus, more digits than this are a telephone number.
    const LONGEST_AFTER_PLUS: usize = 6;
    let unsigned = match text.strip_prefix('+') {
        Some(rest) if rest.len() <= LONGEST_AFTER_PLUS || rest.contains('.') => rest,
        _ => text.strip_prefix('-').unwrap_or(text),
    };
    let digit_count = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    match unsigned.as_bytes()[digit_count..] {
        _ if text.eq_ignore_ascii_case("true") => return Value::Boolean(true),
        _ if text.eq_ignore_ascii_case("false") => return Value::Boolean(false),
        [b'.', ref fraction @ ..] if digit_count == 0 && fraction.iter().all(u8::is_ascii_digit) => {
            return Value::parse_number(text).unwrap_or(Value::Text(text));
        }
        _ if digit_count == 0 => return Value::Text(text),
        [] if !text.starts_with(['0', '-'])
            && let Some(whole) = digits(text) =>
        {
            return whole.into();
        }
        [] | [b'.' | b'e' | b'E', ..] => {}
        _ => return Value::Text(text),
    }
    // `1e-5` and `1.5e3` are numbers, but `12e345` may be hexadecimal.
    let unsigned = match unsigned.bytes().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(1) if unsigned[2..].starts_with(['-', '+']) => &unsigned[..1],
        Some(at) if unsigned[..at].contains('.') => &unsigned[..at],
        _ => unsigned,
    };
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    let fits = whole.len() <= usize::from(Decimal::MOST_DIGITS);
    (is_plain && fits).then(|| exact_number(text)).flatten().unwrap_or(Value::Text(text))
}

/// Whether text starts with a date such as 2024-03-01.
pub fn looks_like_time(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-', _, _, b'-', b'0'..=b'3', b'0'..=b'9', ..])
}

/// The message for a value that should have been a number.
pub fn not_a_number(field: &str, text: &str) -> String {
    let advice = if looks_like_time(text) { "; to work with it as a time, write CAST(… AS TIMESTAMP)" } else { "" };
    format!("field `{field}`: `{text:.80}` is not a number{advice}")
}

/// Text with its control characters escaped, so that it cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_read_as_the_standard_library_reads_them() {
        for length in 0..=18 {
            for number in ["123456789012345678", "999999999999999999", "000000000000000000"].map(|all| &all[..length]) {
                assert_eq!(digits(number), number.parse().ok(), "{number}");
                for (at, other) in (0..length).flat_map(|at| ('\0'..='ÿ').map(move |other| (at, other))) {
                    let text = format!("{}{other}{}", &number[..at], &number[at + 1..]);
                    assert_eq!(digits(&text), text.parse().ok().filter(|_| other.is_ascii_digit()), "{text}");
                }
            }
        }
    }

    #[test]
    fn a_source_that_starts_now_keeps_to_the_clock_and_any_other_begins_now() {
        let now = Time::now();
        let just_before = now.plus(-5);
        assert!(Pacer::beginning(just_before) == just_before || Time::now() > just_before.plus(1000));
        for start in [Time(0), now.plus(3_600_000)] {
            assert!((now..=Time::now().plus(60_000)).contains(&Pacer::beginning(start)));
        }
    }
}
