//! Calls whose text means something else to Flink. A script that has one of its tables was written for it.

use millrace_console as console;
use millrace_data::FieldType;
use sql_syntax::types::field_type;
use sqlparser::ast::{BinaryOperator as Binary, DateTimeField, Expr};

use crate::sql::Planner;
use crate::sql::expression::{arguments, has_part, name_of};
use crate::sql::over_call::ignores_nulls;
use crate::sql::source::start;

const DAY_OF_WEEK: &str = "counts from Sunday as 0, and Flink from 1; write (isodow(…) % 7 + 1) for Flink's answer";

fn is_quotient(expression: &Expr) -> bool {
    matches!(expression, Expr::BinaryOp { op: Binary::Divide, .. })
}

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
            ("greatest" | "least", _) => "passes over nulls, and Flink's gives null",
            ("first_value" | "last_value", 1) if function.over.is_some() && !ignores_nulls(function) => {
                "may give a null, which Flink's passes over; add IGNORE NULLS for that"
            }
            _ => return None,
        },
        Expr::Cast { expr, data_type, .. }
            if field_type(data_type) == Ok(FieldType::Whole) && has_part(expr, is_quotient) =>
        {
            "rounds, and Flink's drops the fraction; write trunc(…) for that"
        }
        _ => return None,
    })
}

impl Planner<'_, '_> {
    pub fn is_for_flink(&self) -> bool {
        self.declared.values().any(|declared| declared.connector().is_some())
    }

    pub fn warn_of_flinks_answer(&self, expression: &Expr) {
        if let Some(difference) = difference(expression)
            && self.is_for_flink()
        {
            console::warn_once(&self.source.error(start(expression), format!("this {difference}")).to_string());
        }
    }
}
