//! What can be known of a field's values before any are read: how they lie to their rows' times.

use std::collections::BTreeMap;

use millrace_arithmetic::join::Bounds;
use sql_syntax::interval::Interval;
use sql_syntax::parse::{Level, chain};
use sqlparser::ast::{BinaryOperator as Binary, Expr};

use super::expression::{arguments, as_string, bare, name_of};

const HOUR: i64 = 3_600_000;

/// How a field's times lie to those of its rows.
#[derive(Clone, Copy, PartialEq)]
pub struct TimeLink {
    /// Those of its value minus the row's time.
    pub span: Bounds,
    /// The two rise together, and each tells the other.
    pub marks_time: bool,
    pub may_be_null: bool,
    /// It is a processing time.
    pub is_clock: bool,
}

impl TimeLink {
    pub fn exact(offset: i64) -> Self {
        Self { span: Bounds::exactly(offset), marks_time: true, may_be_null: false, is_clock: false }
    }

    pub fn within(span: Bounds) -> Self {
        Self { span, marks_time: false, may_be_null: false, is_clock: false }
    }

    /// Its value minus the row's time, if that is always the same.
    pub fn offset(self) -> Option<i64> {
        if self.may_be_null { None } else { self.span.only_value() }
    }

    pub fn tells_time(self) -> bool {
        self.marks_time && !self.may_be_null
    }

    /// The link when the value, or the row's time the other way, has moved by this much.
    pub fn shifted(self, shift: Bounds) -> Self {
        let is_fixed = shift.only_value().is_some();
        Self {
            span: self.span.plus(shift),
            marks_time: self.marks_time && is_fixed,
            is_clock: self.is_clock && is_fixed,
            ..self
        }
    }
}

/// By field.
#[derive(Clone, Default)]
pub struct Facts(pub BTreeMap<String, Option<TimeLink>>);

pub fn fixed_interval(expression: &Expr) -> Option<i64> {
    if let Expr::Interval(interval) = bare(expression) { Interval::of(interval).ok()?.fixed() } else { None }
}

/// The most milliseconds that a unit of `date_trunc` has, with the clocks going back.
fn longest(unit: &str) -> Option<i64> {
    Some(match unit.to_lowercase().trim_end_matches('s') {
        "second" => 1000,
        "minute" => 60_000,
        "hour" => HOUR,
        "day" => 26 * HOUR,
        "week" => 170 * HOUR,
        "month" => 746 * HOUR,
        _ => return None,
    })
}

impl Facts {
    pub fn of_field(&self, field: &str) -> Option<TimeLink> {
        self.0.get(field).copied().flatten()
    }

    pub fn link(&self, expression: &Expr) -> Option<TimeLink> {
        match bare(expression) {
            Expr::Identifier(name) => self.of_field(&name.value),
            Expr::Function(function) if name_of(function) == "proctime" => {
                Some(TimeLink { is_clock: true, ..TimeLink::within(Bounds::default()) })
            }
            Expr::Function(function) if name_of(function) == "date_trunc" => {
                let [unit, time] = arguments(function)[..] else { return None };
                Some(self.link(time)?.shifted(Bounds { lowest: Some(-longest(as_string(unit)?)?), highest: Some(0) }))
            }
            Expr::Function(function) if ["time_bucket", "date_bin"].contains(&name_of(function).as_str()) => {
                let [length, time, ..] = arguments(function)[..] else { return None };
                let length = fixed_interval(length)?;
                // Longer buckets follow the clock, which may go back.
                let longest = if length < 24 * HOUR { length } else { length + 2 * HOUR };
                Some(self.link(time)?.shifted(Bounds { lowest: Some(-longest), highest: Some(0) }))
            }
            sum @ Expr::BinaryOp { op: Binary::Plus | Binary::Minus, .. } => {
                let (operands, operators) = chain(sum, Level::Sum);
                let signed = |(operand, operator): (&&Expr, &&Binary)| {
                    fixed_interval(operand).map(|millis| if **operator == Binary::Minus { -millis } else { millis })
                };
                let add = |all: i64, millis: Option<i64>| all.checked_add(millis?);
                let shift = operands[1..].iter().zip(&operators).map(signed).try_fold(0, add)?;
                Some(self.link(operands[0])?.shifted(Bounds::exactly(shift)))
            }
            _ => None,
        }
    }
}

pub fn is_comparison(operator: &Binary) -> bool {
    matches!(operator, Binary::Eq | Binary::NotEq | Binary::Lt | Binary::LtEq | Binary::Gt | Binary::GtEq)
}
