//! What a condition says of some of its columns alone, and of the ranges that their values must lie in.

use millrace_data::{Field, FieldType};

use super::{Expression, Form, Node};
use crate::functions::Comparison;

/// A column's lowest and highest values, which a condition [on ranges](Expression::on_ranges) reads.
pub fn names_of_range(column: &str) -> [String; 2] {
    [format!("lowest {column}"), format!("highest {column}")]
}

impl Node {
    fn all_parts(&self, test: &impl Fn(&Form) -> bool) -> bool {
        test(&self.form) && self.form.parts().into_iter().all(|part| part.all_parts(test))
    }

    fn with_form(&self, form: Form) -> Self {
        Self { form, place: self.place }
    }

    /// A condition that holds wherever this one does. `of_term` gives one for a part that is no `AND` or `OR`.
    fn weakened(&self, of_term: &mut impl FnMut(&Self) -> Option<Self>) -> Option<Self> {
        let form = match &self.form {
            Form::And(terms) => {
                let kept = Vec::from_iter(terms.iter().filter_map(|term| term.weakened(of_term)));
                (!kept.is_empty()).then_some(Form::And(kept))?
            }
            Form::Or(terms) => Form::Or(terms.iter().map(|term| term.weakened(of_term)).collect::<Option<_>>()?),
            _ => return of_term(self),
        };
        Some(self.with_form(form))
    }

    /// Whether it is a constant that a column of this type is compared with by value, and not by spelling or by kind.
    fn is_constant_for(&self, ty: &FieldType) -> bool {
        let is_temporal = |ty: &FieldType| matches!(ty, FieldType::Date | FieldType::Time);
        match &self.form {
            Form::Number(_) => ty.is_number(),
            Form::Text(_) => *ty == FieldType::Text || is_temporal(ty),
            Form::Typed(own, _) => own == ty || is_temporal(own) && is_temporal(ty),
            Form::Cast(value, own, _) if matches!(value.form, Form::Text(_)) => is_temporal(own) && is_temporal(ty),
            Form::Arithmetic { first, steps, .. } => {
                let is_step = |(_, step): &(_, Node)| match step.form {
                    Form::Interval { .. } => is_temporal(ty),
                    _ => ty.is_number() && step.is_constant_for(ty),
                };
                *ty != FieldType::Text && first.is_constant_for(ty) && steps.iter().all(is_step)
            }
            _ => false,
        }
    }

    /// A test of a column's range, which holds if this column compares so with `other` in any row.
    fn in_range(&self, comparison: Comparison, other: &Self, fields: &[Field]) -> Option<Self> {
        let Form::Column(name) = &self.form else { return None };
        fields.iter().find(|field| field.name == *name && other.is_constant_for(&field.ty))?;
        let [lowest, highest] = names_of_range(name).map(|end| self.with_form(Form::Column(end)));
        let test = |comparison, end| self.with_form(Form::Compare(comparison, [end, other.clone()].into()));
        Some(match comparison {
            Comparison::Below | Comparison::AtMost => test(comparison, lowest),
            Comparison::Above | Comparison::AtLeast => test(comparison, highest),
            Comparison::Equal => {
                self.with_form(Form::And(vec![test(Comparison::AtMost, lowest), test(Comparison::AtLeast, highest)]))
            }
            Comparison::Unequal => return None,
        })
    }

    fn on_ranges(&self, fields: &[Field]) -> Option<Self> {
        match &self.form {
            Form::Compare(comparison, pair) => {
                let [one, other] = &**pair;
                one.in_range(*comparison, other, fields).or_else(|| other.in_range(comparison.mirrored(), one, fields))
            }
            Form::Between(three) => {
                let [value, low, high] = &**three;
                let ends = [
                    value.in_range(Comparison::AtLeast, low, fields)?,
                    value.in_range(Comparison::AtMost, high, fields)?,
                ];
                Some(self.with_form(Form::And(ends.into())))
            }
            Form::In(value, members) => {
                let tests = members.iter().map(|member| value.in_range(Comparison::Equal, member, fields));
                Some(self.with_form(Form::Or(tests.collect::<Option<_>>()?)))
            }
            _ => None,
        }
    }
}

impl Expression {
    /// A condition that reads only these columns and no clock, and holds wherever this one does. It comes with whether
    /// the two are the same.
    pub fn on_columns(&self, is_read: impl Fn(&str) -> bool) -> Option<(Self, bool)> {
        let is_known = |form: &Form| match form {
            Form::Column(name) => is_read(name),
            Form::Call(name, _) => name != "now",
            _ => true,
        };
        let root = self.root.weakened(&mut |term| term.all_parts(&is_known).then(|| term.clone()))?;
        Some((Self { root, ..self.clone() }, self.root.all_parts(&is_known)))
    }

    /// A condition on the [ranges](names_of_range) of these fields in some rows, which is false only if this one holds
    /// for none of those rows.
    pub fn on_ranges(&self, fields: &[Field]) -> Option<Self> {
        Some(Self { root: self.root.weakened(&mut |term| term.on_ranges(fields))?, ..self.clone() })
    }
}
