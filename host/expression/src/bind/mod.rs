//! Gives each part of an expression one type, puts in the casts that this calls for, and emits instructions.
//!
//! A column of the type `Null` may yet become any other, so no use of it is a mistake.

mod arithmetic;
mod builder;
mod calls;
mod casts;
mod choices;
mod comparisons;
mod literals;
mod nested;
mod sums_of_times;

use std::collections::BTreeMap;

use hashbrown::HashMap;
use millrace_data::time::TimeZone;
use millrace_data::{Decimal, Field, FieldType, Time, Value, field_index};
use sql_syntax::place::{Mistake, Place};

use crate::evaluate::Truth;
use crate::functions;
use crate::instruction::{Code, Operation, Slot};
use crate::program::Step;
use crate::schedule::Root;
use crate::tree::{Form, Node};
use builder::{Builder, LONGEST_CONSTANT};

type Bound<T = Operand> = Result<T, Mistake>;

/// A part of an expression, typed.
#[derive(Clone)]
struct Operand {
    slot: Slot,
    ty: FieldType,
    origin: Origin,
    place: Place,
}

/// Where a value comes from, as far as that bears on how it meets others.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Column,
    Computed,
    /// Text in quotes.
    WrittenText,
    /// A written number, or one that is worked out from such alone, with its exact form if it has one.
    WrittenNumber(Option<Decimal>),
    /// A written interval or a multiple of one, beside which a number is an epoch.
    WrittenInterval,
    /// A number that is worked out from an interval.
    Milliseconds,
}

impl Operand {
    /// What is worked out from this.
    fn derive(&self, slot: Slot, ty: FieldType) -> Self {
        Self { slot, ty, origin: Origin::Computed, place: self.place }
    }

    fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake::at(self.place, message)
    }

    fn is_written_number(&self) -> bool {
        matches!(self.origin, Origin::WrittenNumber(_))
    }

    fn exact_form(&self) -> Option<Decimal> {
        if let Origin::WrittenNumber(exact) = self.origin { exact } else { None }
    }

    /// Whether it is a length of time.
    fn is_duration(&self) -> bool {
        self.ty == FieldType::Interval || matches!(self.origin, Origin::WrittenInterval | Origin::Milliseconds)
    }

    fn is_instant(&self) -> bool {
        matches!(self.ty, FieldType::Time | FieldType::Date)
    }

    fn is_temporal(&self) -> bool {
        self.is_instant() || self.ty == FieldType::TimeOfDay
    }

    /// Whether what it holds shows only when it is read.
    fn is_text_or_json(&self) -> bool {
        matches!(self.ty, FieldType::Text | FieldType::Any)
    }
}

pub struct BoundSteps {
    pub fields: Vec<Field>,
    pub code: Code,
    pub roots: Vec<Root>,
    pub outputs: Vec<(usize, Slot)>,
    pub text_orderings: usize,
}

pub struct Binder<'a> {
    builder: Builder,
    fields: Vec<Field>,
    indexes: HashMap<&'a str, usize>,
    /// The values of the fields that steps have set so far, by index.
    assigned: BTreeMap<usize, Slot>,
    roots: Vec<Root>,
    text_orderings: usize,
    /// That of the step that is being bound.
    now: Option<Time>,
}

impl<'a> Binder<'a> {
    pub fn new(input: &'a [Field], zone: &TimeZone) -> Self {
        Self {
            builder: Builder::new(zone),
            fields: input.to_vec(),
            indexes: input.iter().enumerate().rev().map(|(index, field)| (field.name.as_str(), index)).collect(),
            assigned: BTreeMap::new(),
            roots: Vec::new(),
            text_orderings: 0,
            now: None,
        }
    }

    pub fn add_step(&mut self, index: usize, step: &'a Step) -> Result<(), Mistake> {
        self.now = step.expression().now;
        match step {
            Step::Filter(condition) => self.add_filter(index, &condition.root),
            Step::Let { name, expression } => {
                let value = self.bind(&expression.root)?;
                let slot = self.as_output(&value);
                self.roots.push(Root { step: index, slot, is_filter: false });
                let field = *self.indexes.entry(name).or_insert(self.fields.len());
                match self.fields.get_mut(field) {
                    Some(replaced) => replaced.ty = value.ty,
                    None => self.fields.push(Field::new(name, value.ty)),
                }
                self.assigned.insert(field, slot);
                Ok(())
            }
        }
    }

    /// A long constant is copied into its rows by a call, which keeps the size of its column within bounds.
    fn as_output(&mut self, value: &Operand) -> Slot {
        match self.builder.constant_at(value.slot) {
            Some(Value::Text(text)) if text.len() > LONGEST_CONSTANT => {
                self.builder.call(&functions::JOIN, &[value.slot])
            }
            _ => value.slot,
        }
    }

    /// Each term of an `AND` is a filter of its own, so that the next sees fewer rows.
    fn add_filter(&mut self, step: usize, condition: &Node) -> Result<(), Mistake> {
        if let Form::And(terms) = &condition.form {
            return terms.iter().try_for_each(|term| self.add_filter(step, term));
        }
        let slot = self.condition(condition)?;
        self.roots.push(Root { step, slot, is_filter: true });
        Ok(())
    }

    pub fn finish(self) -> BoundSteps {
        BoundSteps {
            fields: self.fields,
            code: self.builder.code,
            roots: self.roots,
            outputs: self.assigned.into_iter().collect(),
            text_orderings: self.text_orderings,
        }
    }

    fn bind(&mut self, node: &Node) -> Bound {
        let place = node.place;
        let operand = match &node.form {
            Form::Column(name) => self.column(name, place),
            Form::Null => Ok(self.constant(Value::Null, FieldType::Null, place)),
            Form::Boolean(truth) => Ok(self.constant((*truth).into(), FieldType::Boolean, place)),
            Form::Number(digits) => {
                self.written_number(digits, place).ok_or_else(|| Mistake::at(place, "expected a number"))
            }
            Form::Text(text) => {
                Ok(Operand { origin: Origin::WrittenText, ..self.constant(text.into(), FieldType::Text, place) })
            }
            Form::Typed(ty, text) => self.written_time(text, ty, place),
            Form::Interval { millis, .. } => Ok(self.written_interval(*millis, place)),
            Form::Arithmetic { first, steps, adds_milliseconds } => self.chain(first, steps, *adds_milliseconds),
            Form::Case { operand, arms, otherwise } => self.case(operand.as_deref(), arms, otherwise.as_deref(), place),
            Form::Coalesce(choices) => self.coalesce(choices, place),
            Form::NullIf(pair) => self.null_if(&pair[0], &pair[1]),
            Form::Cast(operand, ty, kind) => self.written_cast(operand, ty, *kind),
            Form::Search(text, search) => self.search(text, search),
            Form::Subscript(root, keys) => self.subscript(root, keys),
            Form::ToTimestamp(value) => self.read_as_timestamp(value),
            Form::Call(name, arguments) => self.call(name, arguments, place),
            Form::And(terms) => self.logic(terms, Truth::False, |binder, term| binder.condition(term)).map(boolean),
            Form::Or(terms) => self.logic(terms, Truth::True, |binder, term| binder.condition(term)).map(boolean),
            Form::Not(inner) => self.condition(inner).map(|inner| boolean(self.builder.not(inner))),
            Form::IsTrue(inner) => self.condition(inner).map(|inner| boolean(self.builder.is(inner, Truth::True))),
            Form::IsNull(inner) => self.bind(inner).map(|inner| boolean(self.is_null(&inner))),
            Form::Compare(comparison, pair) => self.comparison(&pair[0], *comparison, &pair[1]).map(boolean),
            Form::Same(pair) => self.are_same(&pair[0], &pair[1]).map(boolean),
            Form::Between(three) => self.between(three).map(boolean),
            Form::In(value, list) => self.is_in(value, list).map(boolean),
        };
        Ok(Operand { place, ..operand? })
    }

    fn column(&mut self, name: &str, place: Place) -> Bound {
        let index = match self.indexes.get(name) {
            Some(&index) => index,
            None => field_index(&self.fields, name).map_err(|error| Mistake::at(place, error.to_string()))?,
        };
        let ty = self.fields[index].ty.clone();
        let slot = match self.assigned.get(&index) {
            Some(&slot) => slot,
            None if ty == FieldType::Null => self.builder.constant(Value::Null),
            None => self.builder.emit(Operation::Input(index), &[]),
        };
        Ok(Operand { slot, ty, origin: Origin::Column, place })
    }

    fn constant(&mut self, value: Value, ty: FieldType, place: Place) -> Operand {
        Operand { slot: self.builder.constant(value), ty, origin: Origin::Computed, place }
    }

    fn is_null(&mut self, operand: &Operand) -> Slot {
        self.builder.emit(Operation::IsNull, &[operand.slot])
    }

    fn zone(&self) -> &TimeZone {
        &self.builder.code.zone
    }
}

fn boolean(slot: Slot) -> Operand {
    Operand { slot, ty: FieldType::Boolean, origin: Origin::Computed, place: Place::Anywhere }
}
