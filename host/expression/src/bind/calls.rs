//! The types of calls and searches.

use millrace_data::{FieldType, Value, decimal_type};
use sql_syntax::place::{Mistake, Place};

use super::{Binder, Bound, Operand, Origin};
use crate::functions::{self, Action, Function, Pattern, Search, Takes};
use crate::instruction::MOST_OPERANDS;
use crate::tree::Node;

impl Binder<'_> {
    pub(super) fn call(&mut self, name: &str, nodes: &[Node], place: Place) -> Bound {
        let function = functions::named(name).filter(|function| function.takes_count(nodes.len()));
        let function = function.ok_or_else(|| Mistake::at(place, format!("there is no function `{name}`")))?;
        let arguments = nodes.iter().map(|node| self.bind(node)).collect::<Bound<Vec<_>>>()?;
        if let ("json_extract", [nested, path]) = (function.name, &arguments[..])
            && let Some(member) = self.typed_at_path(nested, path)
        {
            return Ok(member);
        }
        self.call_by_shape(function, arguments, 0, place)
    }

    /// Only its value tells whether JSON is an array. The arguments before `first` have been told already.
    fn call_by_shape(
        &mut self,
        function: &'static Function,
        arguments: Vec<Operand>,
        first: usize,
        place: Place,
    ) -> Bound {
        let may_be_arrays = match function.name {
            "length" | "contains" | "reverse" => 1,
            "||" | "concat" if arguments.len() == 2 => 2,
            _ => 0,
        };
        let Some(index) = (first..may_be_arrays).find(|&index| arguments[index].ty == FieldType::Any) else {
            return self.call_with(function, arguments, place);
        };
        let is_array = self.builder.call(&functions::IS_ARRAY, &[arguments[index].slot]);
        self.either(is_array, place, |binder, is_array| {
            let mut arguments = arguments.clone();
            if is_array {
                arguments[index].ty = FieldType::Array(FieldType::Any.into());
            }
            binder.call_by_shape(function, arguments, index + 1, place)
        })
    }

    fn call_with(&mut self, function: &'static Function, mut arguments: Vec<Operand>, place: Place) -> Bound {
        let function = for_arrays(function, &arguments);
        if let ("split_part" | "string_split" | "strpos" | "contains" | "starts_with" | "replace", [text, sought, ..]) =
            (function.name, &arguments[..])
            && let Some(sought) = self.written_text(sought)
        {
            require_findable(text, &sought)?;
        }
        // Flink has the array first.
        if function.name == "array_prepend" && !is_array(&arguments[1]) && is_array(&arguments[0]) {
            arguments.reverse();
        }
        for (index, argument) in arguments.iter_mut().enumerate() {
            *argument = self.argument(argument.clone(), function.takes(index))?;
        }
        if let Some(nested) = self.call_on_nested(function, &mut arguments, place)? {
            return Ok(nested);
        }
        match (function.name, &mut arguments[..]) {
            ("now", _) => return Ok(self.now(place)),
            ("least" | "greatest", _) => return self.extreme(function, arguments),
            ("round" | "trunc", [number, digits]) => return Ok(self.round_to_digits(function, number, digits)),
            ("as_read", [value]) if !value.is_text_or_json() => return Ok(value.clone()),
            ("time_bucket", [length, ..]) if !length.is_duration() => {
                return Err(length.mistake("expected a length such as INTERVAL '5' MINUTE"));
            }
            ("json_extract" | "json_extract_string" | "json_exists", [_, path]) => {
                path.slot = self.builder.call(&functions::DOTTED_PATH, &[path.slot]);
            }
            ("json_get" | "json_get_string", [json, _]) if json.ty == FieldType::Text => {
                json.slot = self.builder.call(&functions::PARSE_JSON, &[json.slot]);
            }
            _ => {}
        }
        let first_type = arguments.first().map_or(&FieldType::Null, |first| &first.ty);
        Ok(self.emit_call(function, &arguments, function.gives.field_type(first_type)))
    }

    fn now(&mut self, place: Place) -> Operand {
        match self.now {
            Some(fixed) => self.constant(fixed.into(), FieldType::Time, place),
            None => self.emit_call(&functions::CLOCK, &[], FieldType::Time),
        }
    }

    pub(super) fn read_as_timestamp(&mut self, node: &Node) -> Bound {
        let value = self.bind(node)?;
        match functions::named("from_epoch") {
            Some(from_epoch) if value.ty.is_number() => Ok(self.emit_call(from_epoch, &[value], FieldType::Time)),
            _ => self.as_time(&value),
        }
    }

    pub(super) fn argument(&mut self, operand: Operand, takes: Takes) -> Bound {
        match (takes, &operand.ty) {
            (Takes::Any | Takes::Element, _)
            | (Takes::TimeOrDate | Takes::Calendar, FieldType::Date)
            | (Takes::Clock, FieldType::TimeOfDay)
            | (Takes::Clock | Takes::Calendar, FieldType::Interval) => Ok(operand),
            (Takes::Boolean, _) => Ok(self.cast(&operand, &FieldType::Boolean)),
            (Takes::Number, _) => self.as_number(&operand),
            (Takes::Text, _) => Ok(self.cast(&operand, &FieldType::Text)),
            (Takes::Time | Takes::TimeOrDate | Takes::Clock | Takes::Calendar, _) => self.as_time(&operand),
            (Takes::Nested, FieldType::Any | FieldType::Null) => Ok(operand),
            (Takes::Nested, ty) if ty.is_nested() => Ok(operand),
            (Takes::Nested, ty) => {
                let advice = if *ty == FieldType::Text { "; to read it as JSON, write CAST(… AS JSON)" } else { "" };
                Err(operand.mistake(format!("expected an array, a struct or a map, but this is a {ty}{advice}")))
            }
        }
    }

    /// Of a long list, each part's result is the first argument of the next.
    pub(super) fn emit_call(&mut self, function: &'static Function, arguments: &[Operand], ty: FieldType) -> Operand {
        let mut slots = Vec::new();
        for argument in arguments {
            if slots.len() == MOST_OPERANDS && function.is_associative() {
                slots = vec![self.builder.call(function, &slots)];
            }
            slots.push(argument.slot);
        }
        let place = arguments.first().map_or(Place::Anywhere, |first| first.place);
        Operand { slot: self.builder.call(function, &slots), ty, origin: Origin::Computed, place }
    }

    fn extreme(&mut self, function: &'static Function, mut arguments: Vec<Operand>) -> Bound {
        // As in a comparison, text that meets a written number is read as one.
        if arguments.iter().any(Operand::is_written_number) {
            for argument in arguments.iter_mut().filter(|argument| argument.ty == FieldType::Text) {
                *argument = self.as_number(argument)?;
            }
        }
        let (arguments, ty) = self.unite(&arguments);
        self.text_orderings += usize::from(matches!(ty, FieldType::Text | FieldType::Null));
        let arguments = Vec::from_iter(arguments.iter().map(|argument| self.cast(argument, &ty)));
        Ok(self.emit_call(function, &arguments, ty))
    }

    /// The count of digits bears on the type only if it is a constant.
    fn round_to_digits(&mut self, round: &'static Function, number: &Operand, digits: &Operand) -> Operand {
        let places = self.builder.constant_at(digits.slot).and_then(Value::as_f64).map(|places| places as i64);
        let source = if number.ty == FieldType::Float { self.exactly(number) } else { number.clone() };
        let rounded = self.emit_call(round, &[source, digits.clone()], FieldType::Number);
        match number.ty {
            FieldType::Float if places.is_some_and(|places| places < 0) => self.cast(&rounded, &FieldType::Whole),
            FieldType::Float => self.cast(&rounded, &FieldType::Float),
            FieldType::Decimal { precision, scale } => {
                let kept = places.map_or(scale, |places| places.clamp(0, scale.into()) as u8);
                self.cast(&rounded, &decimal_type(precision - scale + 1, kept))
            }
            FieldType::Whole | FieldType::Null => number.derive(rounded.slot, number.ty.clone()),
            _ => rounded,
        }
    }

    pub(super) fn search(&mut self, text: &Node, search: &Search) -> Bound {
        let text = self.bind(text)?;
        if let Pattern::Like { pattern, .. } = &search.pattern {
            require_findable(&text, pattern)?;
        }
        let text = self.cast(&text, &FieldType::Text);
        let slot = self.builder.search(search, text.slot).map_err(|message| text.mistake(message))?;
        Ok(text.derive(slot, if search.action == Action::Test { FieldType::Boolean } else { FieldType::Text }))
    }
}

/// A file or a table may show a time with a space, which its text never has.
fn require_findable(text: &Operand, sought: &str) -> Bound<()> {
    if text.ty == FieldType::Time && sought.contains(' ') {
        return Err(text.mistake(
            "this is a TIMESTAMP, whose text has no space, as in 2024-03-01T10:00:00Z; compare it with times, spell it \
             with strftime, or declare it as TEXT",
        ));
    }
    Ok(())
}

fn is_array(operand: &Operand) -> bool {
    matches!(operand.ty, FieldType::Array(_))
}

/// Text beside an array of other values takes the array for text.
fn is_element(value: &Operand, array: &Operand) -> bool {
    matches!(&array.ty, FieldType::Array(element) if value.ty != FieldType::Text || **element == FieldType::Text)
}

/// Some functions of text have the name of one of arrays.
fn for_arrays(function: &'static Function, arguments: &[Operand]) -> &'static Function {
    let name = match function.name {
        "length" => "cardinality",
        "contains" => "array_contains",
        "reverse" => "array_reverse",
        "||" | "concat" if arguments.iter().all(is_array) => "array_concat",
        "||" if arguments.len() == 2 && is_element(&arguments[1], &arguments[0]) => "array_append",
        "||" if arguments.len() == 2 && is_element(&arguments[0], &arguments[1]) => "array_prepend",
        _ => return function,
    };
    functions::named(name).filter(|_| is_array(&arguments[usize::from(name == "array_prepend")])).unwrap_or(function)
}
