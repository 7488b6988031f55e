//! The types of sums and differences in which something is a time, a date or a time of day.

use millrace_data::FieldType;

use super::casts::not_a_number;
use super::{Binder, Bound, Operand, Origin};
use crate::functions::{self, Arithmetic};

impl Binder<'_> {
    pub(super) fn add_months(&mut self, operand: &Operand, months: i64) -> Bound {
        let time = self.as_time(operand)?;
        let months = self.builder.constant(months.into());
        Ok(time.derive(self.builder.call(&functions::ADD_MONTHS, &[time.slot, months]), FieldType::Time))
    }

    /// `None` if the operands are only numbers and intervals.
    pub(super) fn sum_of_times(
        &mut self,
        left: &Operand,
        operator: Arithmetic,
        right: &Operand,
    ) -> Bound<Option<Operand>> {
        // What a written interval moves is a time, whatever its column holds.
        let is_moved = |operand: &Operand, by: &Operand| {
            by.origin == Origin::WrittenInterval && !operand.is_duration() && !operand.is_written_number()
        };
        let sum = match operator {
            _ if left.is_temporal() => self.with_time_first(left, operator, right),
            Arithmetic::Add if right.is_temporal() => self.with_time_first(right, operator, left),
            _ if right.is_temporal() => self.minus_time(left, right),
            _ if is_moved(left, right) => self.as_time(left).and_then(|time| self.moved(&time, operator, right)),
            Arithmetic::Add if is_moved(right, left) => {
                self.as_time(right).and_then(|time| self.moved(&time, operator, left))
            }
            // Two values of no fixed type may turn out to be times.
            Arithmetic::Subtract if left.ty == FieldType::Any && right.ty == FieldType::Any => {
                let difference = self.apply(left, operator, right, FieldType::Any);
                Ok(self.cast(&difference, &FieldType::Number))
            }
            _ => return Ok(None),
        };
        sum.map(Some)
    }

    fn with_time_first(&mut self, time: &Operand, operator: Arithmetic, other: &Operand) -> Bound {
        let subtracts = operator == Arithmetic::Subtract;
        match (&time.ty, &other.ty) {
            _ if other.is_duration() => self.moved(time, operator, other),
            _ if subtracts && other.is_temporal() => self.difference(time, other),
            (FieldType::Date, FieldType::TimeOfDay) => Ok(self.on_date(time, other)),
            (FieldType::TimeOfDay, FieldType::Date) => Ok(self.on_date(other, time)),
            _ if other.is_temporal() => {
                Err(other.mistake(format!("a {} cannot be added to a {}, but an interval can", other.ty, time.ty)))
            }
            _ if subtracts && other.is_text_or_json() && !self.spells_number(other) => {
                let other = self.read_like(other, time)?;
                self.difference(time, &other)
            }
            (FieldType::Date, FieldType::Float | FieldType::Decimal { .. }) => {
                Err(other.mistake("only whole days or an interval can be added to a DATE or taken from it"))
            }
            (FieldType::Date, _) => {
                let days = self.as_number(other)?;
                let days = self.cast(&days, &FieldType::Whole);
                Ok(self.apply(time, operator, &days, FieldType::Date))
            }
            (FieldType::Time, _) if subtracts && is_epoch_beside(other, time) => {
                let other = self.as_time(other)?;
                self.difference(time, &other)
            }
            (FieldType::Time, _) => {
                let millis = self.as_number(other)?;
                Ok(Operand { origin: time.origin, ..self.moved(time, operator, &millis)? })
            }
            _ => Err(other.mistake("only an interval can be added to a TIME or taken from it")),
        }
    }

    /// The left operand is no time by its type.
    fn minus_time(&mut self, left: &Operand, time: &Operand) -> Bound {
        let left = match left.ty {
            FieldType::Text | FieldType::Any => self.read_like(left, time)?,
            _ if time.is_instant() && is_epoch_beside(left, time) => self.as_time(left)?,
            _ => return Err(not_a_number(time)),
        };
        self.difference(&left, time)
    }

    fn spells_number(&self, operand: &Operand) -> bool {
        self.written_text(operand).is_some_and(|text| plugin_shared::infer(&text).as_f64().is_some())
    }

    fn read_like(&mut self, text: &Operand, time: &Operand) -> Bound {
        match self.written_text(text) {
            Some(written) => self.read_beside(&written, &time.ty, text.place),
            None => Ok(self.cast(text, &time.ty)),
        }
    }

    fn moved(&mut self, time: &Operand, operator: Arithmetic, millis: &Operand) -> Bound {
        if time.ty != FieldType::Date {
            return Ok(self.apply(time, operator, millis, time.ty.clone()));
        }
        // A date moves on the clock, so that a day later is the next midnight even when the clocks change.
        let midnight = time.derive(self.builder.call(&functions::START_IN_UTC, &[time.slot]), FieldType::Time);
        let reading = self.apply(&midnight, operator, millis, FieldType::Time);
        Ok(reading.derive(self.builder.call(&functions::FROM_CLOCK, &[reading.slot]), FieldType::Time))
    }

    fn on_date(&mut self, date: &Operand, time: &Operand) -> Operand {
        date.derive(self.builder.call(&functions::ON_DATE, &[date.slot, time.slot]), FieldType::Time)
    }

    pub(super) fn difference(&mut self, later: &Operand, earlier: &Operand) -> Bound {
        match (&later.ty, &earlier.ty) {
            (FieldType::Date, FieldType::Date) => {
                Ok(self.apply(later, Arithmetic::Subtract, earlier, FieldType::Whole))
            }
            (FieldType::TimeOfDay, FieldType::TimeOfDay) => {
                Ok(self.apply(later, Arithmetic::Subtract, earlier, FieldType::Interval))
            }
            _ => {
                let later = self.as_time(later)?;
                let earlier = self.as_time(earlier)?;
                Ok(self.apply(&later, Arithmetic::Subtract, &earlier, FieldType::Interval))
            }
        }
    }
}

/// Whether a column of numbers holds epochs, since the expression spells out that what it meets is a time. Beside a
/// mere column of times it does not: its unit would be a guess.
pub(super) fn is_epoch_beside(number: &Operand, time: &Operand) -> bool {
    number.ty.is_number() && number.origin == Origin::Column && time.origin != Origin::Column
}
