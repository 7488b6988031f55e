//! `AND`, `OR`, `CASE`, `coalesce` and `nullif`, whose parts guard those after them.

use millrace_data::{FieldType, Value, common_type};
use sql_syntax::place::Place;

use super::{Binder, Bound, Operand, Origin};
use crate::evaluate::Truth;
use crate::functions::Comparison;
use crate::instruction::{MOST_OPERANDS, Operation, Slot};
use crate::tree::Node;

/// One of the values that a choice may give.
struct Arm {
    /// True in the rows that take it, which take no other.
    taken: Slot,
    value: Operand,
}

impl Binder<'_> {
    /// `AND` if false settles it, and `OR` if true does. A term matters only where those before it have not settled it.
    pub(super) fn logic<T>(
        &mut self,
        terms: &[T],
        settled_by: Truth,
        mut bind: impl FnMut(&mut Self, &T) -> Bound<Slot>,
    ) -> Bound<Slot> {
        let is_and = settled_by == Truth::False;
        let depth = self.builder.depth();
        let mut so_far = self.builder.constant(is_and.into());
        for term in terms {
            let term = bind(self, term)?;
            so_far = if is_and { self.builder.and(so_far, term) } else { self.builder.or(so_far, term) };
            let is_open = self.builder.is_not(term, settled_by);
            self.builder.narrow(is_open);
        }
        self.builder.widen_to(depth);
        Ok(so_far)
    }

    pub(super) fn case(
        &mut self,
        operand: Option<&Node>,
        whens: &[[Node; 2]],
        otherwise: Option<&Node>,
        place: Place,
    ) -> Bound {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        let depth = self.builder.depth();
        let mut arms = Vec::new();
        for [when, then] in whens {
            let holds = match &operand {
                Some(operand) => self.bind(when).and_then(|when| self.compare(operand, Comparison::Equal, &when))?,
                None => self.condition(when)?,
            };
            let open = self.builder.depth();
            self.builder.narrow(holds);
            arms.push(Arm { taken: self.builder.guard(), value: self.bind(then)? });
            self.builder.widen_to(open);
            let is_open = self.builder.is_not(holds, Truth::True);
            self.builder.narrow(is_open);
        }
        if let Some(otherwise) = otherwise {
            arms.push(Arm { taken: self.builder.guard(), value: self.bind(otherwise)? });
        }
        self.builder.widen_to(depth);
        Ok(self.merge(&arms, place))
    }

    /// Binds one value for the rows in which `holds` is true, and another for the rest.
    pub(super) fn either(
        &mut self,
        holds: Slot,
        place: Place,
        mut bind: impl FnMut(&mut Self, bool) -> Bound,
    ) -> Bound {
        let depth = self.builder.depth();
        let fails = self.builder.is_not(holds, Truth::True);
        let mut arms = Vec::new();
        for (rows, is_true) in [(holds, true), (fails, false)] {
            self.builder.narrow(rows);
            arms.push(Arm { taken: self.builder.guard(), value: bind(self, is_true)? });
            self.builder.widen_to(depth);
        }
        Ok(self.merge(&arms, place))
    }

    pub(super) fn coalesce(&mut self, choices: &[Node], place: Place) -> Bound {
        let depth = self.builder.depth();
        let mut arms = Vec::new();
        for choice in choices {
            let value = self.bind(choice)?;
            let is_null = self.is_null(&value);
            let is_known = self.builder.not(is_null);
            let open = self.builder.guard();
            arms.push(Arm { taken: self.builder.and(open, is_known), value });
            self.builder.narrow(is_null);
        }
        self.builder.widen_to(depth);
        Ok(self.merge(&arms, place))
    }

    /// Its use is to clear a marker such as 'NA' from numbers, so what cannot be compared is just not equal.
    pub(super) fn null_if(&mut self, value: &Node, marker: &Node) -> Bound {
        let value = self.bind(value)?;
        let marker = self.bind(marker)?;
        let was_lenient = std::mem::replace(&mut self.builder.is_lenient, true);
        let equal = self.compare(&value, Comparison::Equal, &marker);
        self.builder.is_lenient = was_lenient;
        let Ok(equal) = equal else { return Ok(value) };
        let taken = self.builder.is_not(equal, Truth::True);
        Ok(value.derive(self.builder.emit(Operation::Merge, &[taken, value.slot]), value.ty.clone()))
    }

    fn merge(&mut self, arms: &[Arm], place: Place) -> Operand {
        let (values, ty) = self.unite(arms.iter().map(|arm| &arm.value));
        let mut operands = Vec::new();
        for (arm, value) in arms.iter().zip(&values) {
            if operands.len() == 2 * MOST_OPERANDS {
                let merged = self.builder.emit(Operation::Merge, &operands);
                let is_null = self.builder.emit(Operation::IsNull, &[merged]);
                let is_known = self.builder.not(is_null);
                operands = vec![is_known, merged];
            }
            let depth = self.builder.depth();
            self.builder.narrow(arm.taken);
            operands.extend([arm.taken, self.cast(value, &ty).slot]);
            self.builder.widen_to(depth);
        }
        if operands.is_empty() {
            return self.constant(Value::Null, ty, place);
        }
        Operand { slot: self.builder.emit(Operation::Merge, &operands), ty, origin: Origin::Computed, place }
    }

    /// The type that some values have in common, and the values with those that are written read to suit the others.
    pub(super) fn unite<'o>(&mut self, values: impl IntoIterator<Item = &'o Operand>) -> (Vec<Operand>, FieldType) {
        fn common<'o>(values: impl IntoIterator<Item = &'o Operand>) -> FieldType {
            values.into_iter().fold(FieldType::Null, |ty, value| common_type(&ty, &value.ty))
        }
        let mut values = Vec::from_iter(values.into_iter().cloned());
        let others = common(values.iter().filter(|value| value.origin != Origin::WrittenText));
        if others.is_number() || matches!(others, FieldType::Date | FieldType::Time | FieldType::TimeOfDay) {
            let read = |value: &Operand| match self.written_text(value) {
                Some(text) => self.spelled_beside(&text, &others, value.place),
                None => Some(value.clone()),
            };
            // One that spells nothing makes text of them all.
            if let Some(all) = values.iter().map(read).collect() {
                values = all;
            }
        }
        if let FieldType::Decimal { .. } = common(values.iter().filter(|value| value.exact_form().is_none())) {
            values = values.iter().map(|value| self.exactly(value)).collect();
        }
        let ty = common(&values);
        (values, ty)
    }
}
