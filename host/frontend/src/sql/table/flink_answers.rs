//! Calls whose text means something else to Flink. A script that has one of its tables was written for it.

use millrace_console as console;
use sqlparser::ast::{DateTimeField, Expr};

use crate::sql::Planner;
use crate::sql::expression::{arguments, name_of};
use crate::sql::source::start;

const DAY_OF_WEEK: &str = "counts from Sunday as 0, and Flink from 1; write (isodow(…) % 7 + 1) for Flink's answer";

fn difference(expression: &Expr) -> Option<&'static str> {
    Some(match expression {
        Expr::Extract { field: DateTimeField::Dow, .. } => DAY_OF_WEEK,
        Expr::Extract {
            field: DateTimeField::Millisecond | DateTimeField::Microsecond | DateTimeField::Nanosecond,
            ..
        } => "includes the seconds, and Flink's only their fraction",
        Expr::Function(function) => match (name_of(function).as_str(), arguments(function).len()) {
            ("dayofweek", 1) => DAY_OF_WEEK,
            ("log", 1) => "has the base 10, and Flink's the base e; write ln(…) for that",
            ("regexp_replace", 3) => "replaces the first match, and Flink's all; add the argument 'g' for that",
            _ => return None,
        },
        _ => return None,
    })
}

impl Planner<'_, '_> {
    pub fn warn_of_flinks_answer(&self, expression: &Expr) {
        if let Some(difference) = difference(expression)
            && self.declared.values().any(|declared| declared.connector().is_some())
        {
            console::warn_once(&self.source.error(start(expression), format!("this {difference}")).to_string());
        }
    }
}
