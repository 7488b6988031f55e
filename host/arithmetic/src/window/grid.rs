//! Window arithmetic. Time is cut into numbered frames, and window `n` covers `size` frames from frame `n × slide`.
//!
//! A cumulative window `n` ends with frame `n`, and starts at the last multiple of `size`.

use std::ops::Range;

use anyhow::{Result, ensure};
use jiff::civil::date;
use jiff::tz::AmbiguousOffset;
use millrace_data::Time;
use millrace_data::time::{Duration, Period, TimeZone, offset_at};
use millrace_sdk::Zone;

const MOST_FRAMES: i64 = 1_000_000;
const DAY: i64 = Duration::DAY.0;
/// The first Monday of 1970, in days.
const MONDAY: i64 = 4;

#[derive(Clone, Debug)]
enum Unit {
    /// One frame holds all time.
    Forever,
    Millis,
    Days {
        first: i64,
        zone: TimeZone,
    },
    Months {
        zone: TimeZone,
    },
}

/// The coarsest unit in which no two windows have the same start, in any zone.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Spacing {
    Millis,
    Seconds,
    Days,
}

#[derive(Clone, Debug)]
pub struct Grid {
    unit: Unit,
    /// A frame's length in units.
    length: i64,
    /// In milliseconds. For days and months, on the local clock.
    offset: i64,
    size: i64,
    slide: i64,
    is_cumulative: bool,
}

impl Grid {
    pub const TOTALS: Self =
        Self { unit: Unit::Forever, length: 1, offset: 0, size: 1, slide: 1, is_cumulative: false };

    pub fn new(size: Period, slide: Period, offset: i64, zone: &TimeZone) -> Result<Self> {
        let (unit, size, slide) = match (size, slide) {
            (Period::Months(size), Period::Months(slide)) => (Unit::Months { zone: zone.clone() }, size, slide),
            (Period::Days(_) | Period::Weeks(_), Period::Days(_) | Period::Weeks(_)) => {
                let first = if matches!(slide, Period::Weeks(_)) { MONDAY } else { 0 };
                (Unit::Days { first, zone: zone.clone() }, size.fixed()? / DAY, slide.fixed()? / DAY)
            }
            _ => (Unit::Millis, size.fixed()?, slide.fixed()?),
        };
        let length = greatest_common_divisor(size, slide);
        let frames = size / length;
        ensure!(
            frames <= MOST_FRAMES,
            "the window has {frames} frames, over the limit of 1,000,000; use a longer slide, or one that divides the size"
        );
        Ok(Self { unit, length, offset, size: frames, slide: slide / length, is_cumulative: false })
    }

    pub fn cumulative(size: Period, step: Period, offset: i64, zone: &TimeZone) -> Result<Self> {
        let grid = Self::new(size, step, offset, zone)?;
        ensure!(grid.slide == 1, "the step of a cumulative window must divide its size");
        Ok(Self { is_cumulative: true, ..grid })
    }

    /// Whether no two windows have the same start.
    pub fn has_distinct_starts(&self) -> bool {
        !self.is_cumulative
    }

    pub fn is_totals(&self) -> bool {
        matches!(self.unit, Unit::Forever)
    }

    pub fn spacing(&self) -> Spacing {
        match (&self.unit, self.length * self.slide) {
            (Unit::Millis, ..1000) => Spacing::Millis,
            // A day of the calendar may be longer than 24 hours.
            (Unit::Millis, slide) if slide < 2 * DAY => Spacing::Seconds,
            _ => Spacing::Days,
        }
    }

    /// A warning if windows without an offset are out of step with the zone's hours at `now`, as in India.
    pub fn offset_advice(&self, zone: &TimeZone, now: Time) -> Option<String> {
        let (slide, zone_offset) = (self.length * self.slide, offset_at(zone, now));
        let divides_day = matches!(self.unit, Unit::Millis) && DAY % slide == 0;
        if !divides_day || zone_offset % Duration::HOUR.0 == 0 || zone_offset % slide == 0 {
            return None;
        }
        let [past, shift] = [zone_offset, -zone_offset].map(|offset| Duration(offset.rem_euclid(slide)));
        Some(format!(
            "windows are counted in UTC, so in this zone a day's first starts {past} after midnight; \
             add --offset {shift} to follow the local clock, or --offset 0 to keep them"
        ))
    }

    /// The frame that holds a time, and all the times that it holds.
    pub fn frame_at(&self, time: Time) -> (i64, Range<Time>) {
        let clock = |zone| time.0 + offset_at(zone, time) - self.offset;
        let units = match &self.unit {
            Unit::Forever => 0,
            Unit::Millis => time.0 - self.offset,
            Unit::Days { first, zone } => clock(zone).div_euclid(DAY) - first,
            Unit::Months { zone } => {
                let civil = Zone::UTC.local(Time(clock(zone))).civil();
                (civil.year - 1970) * 12 + i64::from(civil.month) - 1
            }
        };
        // Where the clocks change at a boundary, the local date may be one off.
        let mut frame = units.div_euclid(self.length);
        loop {
            match self.times_of(frame) {
                times if time < times.start => frame -= 1,
                times if time >= times.end => frame += 1,
                times => return (frame, times),
            }
        }
    }

    pub fn times_of(&self, frame: i64) -> Range<Time> {
        self.start_of(frame)..self.start_of(frame + 1)
    }

    pub fn start_of(&self, frame: i64) -> Time {
        let units = frame * self.length;
        match &self.unit {
            Unit::Forever if frame <= 0 => Time::START,
            Unit::Forever => Time::END,
            Unit::Millis => Time(units + self.offset),
            Unit::Days { first, zone } => instant_of((units + first) * DAY + self.offset, zone),
            Unit::Months { zone } => {
                // The calendar repeats every 400 years, which reaches the years that jiff does not.
                let (cycles, months) = (units.div_euclid(4800), units.rem_euclid(4800));
                let since =
                    date(1970 + (months / 12) as i16, (months % 12) as i8 + 1, 1).duration_since(date(1970, 1, 1));
                instant_of(cycles * 146_097 * DAY + since.as_secs() * 1000 + self.offset, zone)
            }
        }
    }

    pub fn frames_of(&self, window: i64) -> Range<i64> {
        if self.is_cumulative {
            return window - window.rem_euclid(self.size)..window + 1;
        }
        window * self.slide..window * self.slide + self.size
    }

    /// The end of the last window that starts at or before a time.
    pub fn end_of_last_window(&self, time: Time) -> Time {
        let start = self.frames_of(self.frame_at(time).0.div_euclid(self.slide)).start;
        self.start_of(start + self.size)
    }

    /// The first window that ends after the start of a frame.
    pub fn first_window_from(&self, frame: i64) -> i64 {
        if self.is_cumulative { frame } else { (frame - self.size).div_euclid(self.slide) + 1 }
    }
}

/// The first instant at which a zone's clocks show `clock` or later.
fn instant_of(clock: i64, zone: &TimeZone) -> Time {
    let Ok(as_if_utc) = jiff::Timestamp::from_millisecond(clock) else {
        return Time(clock - offset_at(zone, Time(clock)));
    };
    let less = |offset: jiff::tz::Offset| Time(clock - i64::from(offset.seconds()) * 1000);
    match zone.to_ambiguous_timestamp(jiff::tz::Offset::UTC.to_datetime(as_if_utc)).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => less(offset),
        AmbiguousOffset::Gap { before, after } => {
            let change = jiff::Timestamp::from_millisecond(less(after).0)
                .ok()
                .and_then(|earlier| zone.following(earlier).next());
            change.map_or(less(before), |change| Time(change.timestamp().as_millisecond()))
        }
    }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
