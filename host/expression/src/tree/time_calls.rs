//! The functions of times that other engines have, in terms of ours.

use sql_syntax::place::Mistake;
use sql_syntax::tree::{call, cast, number, string};
use sqlparser::ast::{DataType, Expr, TimezoneInfo};

use super::Form;
use super::calls::quoted;
use super::from_sql::{Converted, Converter, start};
use crate::functions::{self, Outcome, time_patterns};

/// How Flink writes a time unless it is told otherwise.
const PLAIN_PATTERN: &str = "%F %T";

pub const FORMS: &[(&[&str], &str)] = &[
    (&["date_part", "datepart"], "('unit', time)"),
    (&["current_timestamp", "localtimestamp", "proctime"], "() → TIMESTAMP"),
    (&["current_date", "today"], "() → DATE"),
    (&["current_time", "localtime"], "() → TIME"),
    (&["to_timestamp"], "(seconds or text[, 'pattern']) → TIMESTAMP"),
    (&["to_timestamp_ltz"], "(number[, digits]) → TIMESTAMP"),
    (&["to_date", "date"], "(text or time[, 'pattern']) → DATE"),
    (&["to_char"], "(time, 'pattern') → TEXT"),
    (&["date_format"], "(time, 'pattern') → TEXT"),
    (&["from_unixtime"], "(seconds[, 'pattern']) → TEXT"),
    (&["unix_timestamp"], "([text][, 'pattern']) → BIGINT"),
    (&["convert_tz"], "(time, zone, zone) → TEXT"),
    (&["date_add"], "(time, INTERVAL …) → TIMESTAMP"),
];

pub fn usage_of(name: &str) -> Option<&'static str> {
    FORMS.iter().find(|(names, _)| names.contains(&name)).and_then(|(_, usage)| usage.split(" →").next())
}

impl Converter<'_> {
    pub(super) fn part_of_time(&mut self, whole: &Expr, unit: &str, time: &Expr) -> Converted {
        let function = functions::part_named(unit).map_err(|message| Mistake::at(start(whole), message))?;
        Ok(Form::Call(function.name.into(), vec![self.node(time)?]))
    }

    /// `None` if the arguments do not fit.
    pub(super) fn call_on_times(&mut self, whole: &Expr, name: &str, arguments: &[&Expr]) -> Converted<Option<Form>> {
        let pattern = |written: &Expr, convert: fn(&str) -> Outcome<String>| {
            convert(quoted(written)?)
                .map(|pattern| string(&pattern))
                .map_err(|message| Mistake::at(start(written), message))
        };
        let read = |text: &Expr, written| {
            Converted::Ok(call("strptime", [text.clone(), pattern(written, time_patterns::from_either)?]))
        };
        let as_time = |value: &Expr| cast(value.clone(), DataType::Timestamp(None, TimezoneInfo::None));
        let seconds = |time: Expr| call("floor", [call("epoch", [time])]);
        let now = call("now", []);
        let ours = match (name, arguments) {
            ("date_part" | "datepart", &[unit, time]) => {
                return self.part_of_time(whole, quoted(unit)?, time).map(Some);
            }
            // What its argument means depends on the type of that.
            ("to_timestamp", &[value]) => return Ok(Some(Form::ToTimestamp(self.boxed(value)?))),
            ("current_timestamp" | "localtimestamp" | "proctime", []) => now,
            ("current_date" | "today", []) => cast(now, DataType::Date),
            ("current_time" | "localtime", []) => cast(now, DataType::Time(None, TimezoneInfo::None)),
            ("to_timestamp", &[text, written]) => read(text, written)?,
            ("to_timestamp_ltz", &[count]) => call("from_epoch", [count.clone(), number(3)]),
            ("to_timestamp_ltz", &[count, digits]) => call("from_epoch", [count.clone(), digits.clone()]),
            ("to_date" | "date", &[value]) => cast(value.clone(), DataType::Date),
            ("to_date", &[text, written]) => cast(read(text, written)?, DataType::Date),
            ("to_char", &[time, written]) => {
                call("strftime", [time.clone(), pattern(written, time_patterns::from_postgres)?])
            }
            ("date_format", &[time, written]) => {
                call("strftime", [time.clone(), pattern(written, time_patterns::from_java)?])
            }
            ("from_unixtime", &[count]) => {
                call("strftime", [call("from_epoch", [count.clone()]), string(PLAIN_PATTERN)])
            }
            ("from_unixtime", &[count, written]) => {
                call("date_format", [call("from_epoch", [count.clone()]), written.clone()])
            }
            ("unix_timestamp", []) => seconds(now),
            ("unix_timestamp", &[text]) => seconds(as_time(text)),
            ("unix_timestamp", &[text, written]) => seconds(read(text, written)?),
            ("convert_tz", &[time, from, to]) => {
                let instant = call("from_timezone", [from.clone(), time.clone()]);
                call("strftime", [call("timezone", [to.clone(), instant]), string(PLAIN_PATTERN)])
            }
            _ => return Ok(None),
        };
        Ok(Some(self.node(&ours)?.form))
    }
}
