//! Times written as a count since 1970.

use std::ops::Range;

use jiff::civil::DateTime;
use plugin_shared::digits_in;

use super::Duration;
use crate::Time;

/// Each unit of epoch numbers, with its digits beyond those of seconds.
pub const UNITS: [(&str, u32); 4] = [("unix", 0), ("unix-ms", 3), ("unix-us", 6), ("unix-ns", 9)];

/// An epoch number's unit is the one that puts it in the years 1990 to 2100.
const LIKELY_SECONDS: Range<i128> = 631_152_000..4_133_980_800;
/// From here on, seconds may spell an hour too.
const FIRST_LIKE_A_DATE: u32 = 1_850_000_000;
const BILLION: i128 = 1_000_000_000;

/// An epoch number, read without a float, which would lose its last digits.
#[derive(Clone, Copy)]
pub struct Decimal {
    /// Rounded down, so that the billionths add to it.
    whole: i128,
    billionths: u32,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(whole) = text.parse::<i64>() {
            return Some(Self { whole: whole.into(), billionths: 0 });
        }
        if text.contains(['e', 'E']) {
            return Self::parse(&text.parse::<f64>().ok()?.to_string());
        }
        let (whole, fraction) =
            text.split_once(['.', ',']).filter(|(_, digits)| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        let (is_negative, whole) = (whole.starts_with('-'), i128::from(whole.parse::<i64>().ok()?));
        let billionths = billionths_of(fraction.as_bytes());
        if !is_negative {
            return Some(Self { whole, billionths });
        }
        let has_more_below = fraction.bytes().skip(9).any(|digit| digit != b'0');
        let scaled = whole * BILLION - i128::from(billionths) - i128::from(has_more_below);
        Some(Self { whole: scaled.div_euclid(BILLION), billionths: scaled.rem_euclid(BILLION) as u32 })
    }

    /// The digits of the unit that the number's size implies, unless it could as well be a date.
    pub fn likely_digits(self) -> Option<u32> {
        let mut units = UNITS.iter().map(|&(_, digits)| digits);
        let digits = units.find(|&digits| LIKELY_SECONDS.contains(&(self.whole / 10i128.pow(digits))))?;
        if digits == 0 && self.is_likelier_a_date() { None } else { Some(digits) }
    }

    /// Whether it spells an hour, as `2024030122` does, and as seconds would lie over a year ahead.
    fn is_likelier_a_date(self) -> bool {
        let Ok(number @ FIRST_LIKE_A_DATE..2_200_000_000) = u32::try_from(self.whole) else { return false };
        let [month, day, hour] = [10_000, 100, 1].map(|worth| (number / worth % 100) as i8);
        let hour = if hour == 24 { 0 } else { hour };
        self.billionths == 0
            && DateTime::new((number / 1_000_000) as i16, month, day, hour, 0, 0, 0).is_ok()
            && self.as_time(0) > Time::now().plus(366 * Duration::DAY.0)
    }

    /// Whether as a spreadsheet's count of days it lies in the years 1954 to 2118.
    pub fn is_likely_excel(self) -> bool {
        (20_000..80_000).contains(&self.whole)
    }

    /// As such a count, to the nearest millisecond. Those before March 1900 are off by a day in Excel, and so refused.
    pub fn as_excel_clock(self) -> Option<DateTime> {
        let millis = self.whole * i128::from(Duration::DAY.0)
            + (i128::from(self.billionths) * i128::from(Duration::DAY.0) + BILLION / 2) / BILLION;
        let since = jiff::SignedDuration::from_millis(millis.try_into().ok()?);
        jiff::civil::datetime(1899, 12, 30, 0, 0, 0, 0).checked_add(since).ok().filter(|_| self.whole > 60)
    }

    pub fn as_time(self, digits: u32) -> Time {
        let millis = match digits {
            0 => self.whole * 1000 + i128::from(self.billionths / 1_000_000),
            3 => self.whole,
            _ => self.whole.div_euclid(10i128.pow(digits - 3)),
        };
        Time(millis.try_into().unwrap_or(i64::MAX))
    }

    /// What [`as_time`](Self::as_time) rounds away.
    pub fn nanos_past_millisecond(self, digits: u32) -> u32 {
        let nanos = self.whole * 10i128.pow(9 - digits) + i128::from(self.billionths / 10u32.pow(digits));
        nanos.rem_euclid(1_000_000) as u32
    }
}

/// Thirteen digits that can only be milliseconds.
#[inline(always)]
pub fn likely_millis(text: &[u8]) -> Option<Time> {
    let (high, low) = <&[u8; 13]>::try_from(text).ok()?.split_at(5);
    let millis = 100_000_000 * digits_in(high)? + digits_in(low)?;
    LIKELY_SECONDS.contains(&(millis / 1000).into()).then_some(Time(millis))
}

/// A whole number that can only be seconds or milliseconds.
#[inline(always)]
pub fn likely_time(whole: i128) -> Option<Time> {
    match whole {
        _ if (LIKELY_SECONDS.start..FIRST_LIKE_A_DATE.into()).contains(&whole) => Some(Time(whole as i64 * 1000)),
        _ if (LIKELY_SECONDS.start * 1000..LIKELY_SECONDS.end * 1000).contains(&whole) => Some(Time(whole as i64)),
        _ => None,
    }
}

/// Reads the digits after a decimal point, as far as the ninth.
pub fn billionths_of(fraction: &[u8]) -> u32 {
    let digits = fraction.iter().take(9).take_while(|byte| byte.is_ascii_digit());
    let (value, count) = digits.fold((0, 0), |(value, count), digit| (value * 10 + u32::from(digit - b'0'), count + 1));
    value * 10u32.pow(9 - count)
}
