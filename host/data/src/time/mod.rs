//! Durations, zones and the spellings of times.

mod advice;
mod civil;
mod duration;
mod epoch;
mod format;
mod parse;
mod range;
mod written;
mod year;
mod zone;

pub use advice::FormatAdvice;
pub use civil::{date_at, date_of, from_clock, read_date, read_time_of_day, start_of, time_of_day_at};
pub use duration::{Duration, Period};
pub use format::TimeFormat;
pub use jiff::tz::TimeZone;
pub use parse::TimeParser;
pub use range::{all_within, ascends_in_range, is_ascending, time_range};
pub use year::Year;
pub use zone::{offset_at, offsets, zone};
