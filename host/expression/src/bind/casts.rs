//! Casts, written or implied.

use millrace_data::FieldType;
use sql_syntax::place::Mistake;

use super::{Binder, Bound, Operand};
use crate::functions::{self, NOT_A_NUMBER_BUT_A_TIME};
use crate::instruction::{CastTarget, Operation, Slot};
use crate::tree::{CastKind, Node};

impl Binder<'_> {
    /// A value that does not fit makes its record bad.
    pub(super) fn cast(&mut self, operand: &Operand, ty: &FieldType) -> Operand {
        if operand.ty == *ty {
            return operand.clone();
        }
        let is_among = match ty {
            FieldType::Any => true,
            FieldType::Number => operand.ty.is_number() || operand.ty == FieldType::Interval,
            _ => false,
        };
        if is_among || operand.ty == FieldType::Null {
            return operand.derive(operand.slot, ty.clone());
        }
        if let Some(row) = self.cast_by_place(operand, ty) {
            return row;
        }
        // To SQL, `2.5` written out is no float: it has all its digits, and rounds away from zero.
        let is_exact = matches!(ty, FieldType::Decimal { .. } | FieldType::Whole);
        let source = if is_exact { self.exactly(operand).slot } else { operand.slot };
        operand.derive(self.builder.emit(Operation::Cast(CastTarget(ty.clone())), &[source]), ty.clone())
    }

    pub(super) fn written_cast(&mut self, node: &Node, ty: &FieldType, kind: CastKind) -> Bound {
        // Whatever fails within `TRY_CAST` is null, so that `TRY_CAST(strptime(…) AS TIMESTAMP)` serves its purpose.
        let was_lenient = self.builder.is_lenient;
        self.builder.is_lenient |= kind == CastKind::TryCast;
        let operand = self.bind(node)?;
        if kind == CastKind::Cast {
            check_cast(&operand, ty)?;
        }
        let cast = match (&operand.ty, ty) {
            (FieldType::Text, FieldType::Any) if kind != CastKind::Implicit => {
                self.builder.call(&functions::PARSE_JSON, &[operand.slot])
            }
            _ => self.cast(&operand, ty).slot,
        };
        self.builder.is_lenient = was_lenient;
        Ok(operand.derive(cast, ty.clone()))
    }

    /// Text is read as a number, and true is 1. An interval and a null stay what they are.
    pub(super) fn as_number(&mut self, operand: &Operand) -> Bound {
        if let Some(text) = self.written_text(operand)
            && let Some(number) = self.written_number(text.trim(), operand.place)
        {
            return Ok(number);
        }
        match &operand.ty {
            FieldType::Null | FieldType::Interval => Ok(operand.clone()),
            ty if ty.is_number() => Ok(operand.clone()),
            FieldType::Boolean => Ok(self.cast(operand, &FieldType::Whole)),
            FieldType::Text | FieldType::Any => Ok(self.cast(operand, &FieldType::Number)),
            _ => Err(not_a_number(operand)),
        }
    }

    /// Text is read as a time, a number is an epoch, and a date is its midnight.
    pub(super) fn as_time(&mut self, operand: &Operand) -> Bound {
        if let Some(text) = self.written_text(operand) {
            return self.written_time(&text, &FieldType::Time, operand.place);
        }
        check_cast(operand, &FieldType::Time)?;
        Ok(self.cast(operand, &FieldType::Time))
    }

    pub(super) fn condition(&mut self, node: &Node) -> Bound<Slot> {
        let operand = self.bind(node)?;
        if check_cast(&operand, &FieldType::Boolean).is_err() {
            return Err(operand.mistake(format!("expected a condition, but this is of the type {}", operand.ty)));
        }
        Ok(self.cast(&operand, &FieldType::Boolean).slot)
    }
}

pub(super) fn not_a_number(operand: &Operand) -> Mistake {
    operand.mistake(match &operand.ty {
        FieldType::Time => NOT_A_NUMBER_BUT_A_TIME.into(),
        FieldType::Date => {
            "a DATE is not a number; one date minus another gives days, and epoch_ms(…) milliseconds".into()
        }
        FieldType::TimeOfDay => "a TIME is not a number; hour(…), minute(…) and second(…) give its parts".into(),
        other => format!("a value of the type {other} is not a number"),
    })
}

/// Refuses a cast that would fail for every value.
fn check_cast(operand: &Operand, ty: &FieldType) -> Bound<()> {
    let from = &operand.ty;
    let is_numeric = |ty: &FieldType| ty.is_number() || matches!(ty, FieldType::Boolean | FieldType::Interval);
    let is_possible = match ty {
        _ if from == ty || *from == FieldType::Null || operand.is_text_or_json() => true,
        FieldType::Text | FieldType::Bytes | FieldType::Any => true,
        FieldType::Boolean => from.is_number(),
        FieldType::Time | FieldType::Date | FieldType::TimeOfDay => from.is_number() || operand.is_instant(),
        _ if ty.is_nested() => from.is_nested(),
        _ if is_numeric(ty) && !is_numeric(from) => return Err(not_a_number(operand)),
        _ => true,
    };
    if is_possible {
        Ok(())
    } else {
        Err(operand.mistake(format!("a value of the type {from} cannot be read as a {ty}")))
    }
}
