//! The types of arrays, structs and maps that are built or read.

use millrace_data::json::type_at;
use millrace_data::{Field, FieldType, Value, common_type};
use sql_syntax::place::{Mistake, Place};

use super::{Binder, Bound, Operand, Origin};
use crate::functions::{self, Function, Takes};
use crate::instruction::{MOST_OPERANDS, Operation};
use crate::tree::Node;

fn element_type(nested: &FieldType) -> FieldType {
    match nested {
        FieldType::Array(element) | FieldType::Map(element) => (**element).clone(),
        FieldType::Null => FieldType::Null,
        _ => FieldType::Any,
    }
}

/// The name of a member that has only a place, counted from 0.
fn name_by_place(index: usize) -> String {
    format!("f{}", index + 1)
}

impl Binder<'_> {
    /// `None` for a function whose type is plain. Its arguments may still have been given other types.
    pub(super) fn call_on_nested(
        &mut self,
        function: &'static Function,
        arguments: &mut [Operand],
        place: Place,
    ) -> Bound<Option<Operand>> {
        let truth = |binder: &mut Self, truth: bool| binder.constant(truth.into(), FieldType::Boolean, place);
        Ok(Some(match (function.name, &mut *arguments) {
            ("list_value", elements) => self.array(elements),
            ("array_concat", arrays) => self.concat_arrays(arrays),
            ("array_append", [array, element]) => {
                let last = self.array_like(array, element)?;
                self.concat_arrays(&[array.clone(), last])
            }
            ("array_prepend", [element, array]) => {
                let first = self.array_like(array, element)?;
                self.concat_arrays(&[first, array.clone()])
            }
            ("array_contains" | "array_position" | "array_remove", [array, element])
            | ("equals_any", [element, array]) => {
                *element = self.as_element_of(array, element)?;
                return Ok(None);
            }
            ("array_sort", [array, rest @ ..]) => {
                let rises = rest.first().cloned().unwrap_or_else(|| truth(self, true));
                self.sorted(array, rises)
            }
            ("array_min" | "array_max", [array]) => {
                let rises = truth(self, function.name == "array_min");
                let sorted = self.sorted(array, rises);
                let first = self.constant(1.into(), FieldType::Whole, place);
                self.member(&sorted, &first)?
            }
            ("list_zip", arrays) => {
                let members = arrays
                    .iter()
                    .enumerate()
                    .map(|(index, array)| Field::new(name_by_place(index), element_type(&array.ty)));
                self.emit_call(&functions::ZIP, arrays, FieldType::Array(FieldType::Struct(members.collect()).into()))
            }
            ("row", values) => self.structure((0..).map(name_by_place).zip(values.iter().cloned()).collect()),
            ("named_struct", pairs) => self.named_structure(pairs, place)?,
            ("struct_extract_at", [nested, place]) => self.member_at(nested, place)?,
            ("map_of", pairs) => self.map(pairs, place)?,
            ("map_from_arrays", [_, values]) => {
                let ty = FieldType::Map(element_type(&values.ty).into());
                self.emit_call(function, arguments, ty)
            }
            ("str_to_map", _) => self.emit_call(function, arguments, FieldType::Map(FieldType::Text.into())),
            ("map_values", [map]) => {
                let ty = FieldType::Array(element_type(&map.ty).into());
                self.emit_call(function, arguments, ty)
            }
            _ => return Ok(None),
        }))
    }

    fn of_one_type(&mut self, values: &[Operand]) -> (Vec<Operand>, FieldType) {
        let (values, ty) = self.unite(values);
        (values.iter().map(|value| self.cast(value, &ty)).collect(), ty)
    }

    fn array(&mut self, elements: &[Operand]) -> Operand {
        let (elements, ty) = self.of_one_type(elements);
        let ty = FieldType::Array(ty.into());
        if elements.len() <= MOST_OPERANDS {
            return self.emit_call(&functions::ARRAY, &elements, ty);
        }
        let part = |part| self.emit_call(&functions::ARRAY, part, ty.clone());
        let parts = Vec::from_iter(elements.chunks(MOST_OPERANDS).map(part));
        self.emit_call(&functions::CONCAT_ARRAYS, &parts, ty)
    }

    /// Elements are not cast, so those of unlike types leave an array of no fixed shape.
    fn concat_arrays(&mut self, arrays: &[Operand]) -> Operand {
        let ty = arrays.iter().fold(FieldType::Null, |ty, array| common_type(&ty, &array.ty));
        let fits = |array: &Operand| {
            let own = element_type(&array.ty);
            own == FieldType::Null || own == element_type(&ty) || own.is_number() && element_type(&ty).is_number()
        };
        let ty = if arrays.iter().all(fits) { ty } else { FieldType::Any };
        self.emit_call(&functions::CONCAT_ARRAYS, arrays, ty)
    }

    /// An array of one element, to be joined to another.
    fn array_like(&mut self, array: &Operand, element: &Operand) -> Bound {
        let element = self.as_element_of(array, element)?;
        Ok(self.array(&[element]))
    }

    /// Written text is read as the elements' type, and a date that meets times is one.
    fn as_element_of(&mut self, array: &Operand, value: &Operand) -> Bound {
        match element_type(&array.ty) {
            FieldType::Any | FieldType::Null => Ok(value.clone()),
            FieldType::Text => Ok(self.cast(value, &FieldType::Text)),
            ty if let Some(text) = self.written_text(value) => self.read_beside(&text, &ty, value.place),
            FieldType::Time => self.as_time(value),
            ty if ty.is_number() => self.as_number(value),
            _ => Ok(value.clone()),
        }
    }

    fn sorted(&mut self, array: &Operand, rises: Operand) -> Operand {
        let has_times =
            self.constant((element_type(&array.ty) == FieldType::Time).into(), FieldType::Boolean, array.place);
        self.emit_call(&functions::SORT, &[array.clone(), rises, has_times], array.ty.clone())
    }

    fn structure(&mut self, members: Vec<(String, Operand)>) -> Operand {
        let ty = FieldType::Struct(members.iter().map(|(name, value)| Field::new(name, value.ty.clone())).collect());
        let mut pairs = Vec::new();
        for (name, value) in members {
            pairs.push(self.constant((&name).into(), FieldType::Text, value.place));
            pairs.push(value);
        }
        self.emit_call(&functions::OBJECT, &pairs, ty)
    }

    fn named_structure(&mut self, pairs: &[Operand], place: Place) -> Bound {
        let mut members: Vec<(String, Operand)> = Vec::new();
        for [name, value] in in_pairs(pairs, place)? {
            let text =
                self.written_text(name).ok_or_else(|| name.mistake("expected a member's name in single quotes"))?;
            if members.iter().any(|(known, _)| *known == text) {
                return Err(name.mistake(format!("the struct has two members named `{text}`")));
            }
            members.push((text, value.clone()));
        }
        Ok(self.structure(members))
    }

    fn map(&mut self, pairs: &[Operand], place: Place) -> Bound {
        let pairs = in_pairs(pairs, place)?;
        let (values, ty) = self.of_one_type(&Vec::from_iter(pairs.iter().map(|[_, value]| value.clone())));
        let arguments = Vec::from_iter(pairs.iter().zip(values).flat_map(|([key, _], value)| [key.clone(), value]));
        Ok(self.emit_call(&functions::OBJECT, &arguments, FieldType::Map(ty.into())))
    }

    /// Casts each member to the one at its place. `None` unless both are structs, and the members have only places.
    pub(super) fn cast_by_place(&mut self, row: &Operand, ty: &FieldType) -> Option<Operand> {
        let (FieldType::Struct(own), FieldType::Struct(wanted)) = (&row.ty, ty) else { return None };
        if own.len() != wanted.len()
            || own.iter().enumerate().any(|(index, member)| member.name != name_by_place(index))
        {
            return None;
        }
        let mut members = Vec::new();
        for (own, wanted) in own.iter().zip(wanted) {
            let name = self.constant((&own.name).into(), FieldType::Text, row.place);
            let member = self.typed_member(row, &name, own.ty.clone());
            members.push((wanted.name.clone(), self.cast(&member, &wanted.ty)));
        }
        let cast = self.structure(members);
        let is_null = self.is_null(row);
        let is_known = self.builder.not(is_null);
        Some(row.derive(self.builder.emit(Operation::Merge, &[is_known, cast.slot]), ty.clone()))
    }

    /// `None` unless a written path such as `a.b` leads through structs to a member.
    pub(super) fn typed_at_path(&mut self, nested: &Operand, path: &Operand) -> Option<Operand> {
        let path = self.written_text(path)?;
        path.split('.').try_fold(nested.clone(), |outer, name| {
            let FieldType::Struct(_) = outer.ty else { return None };
            let name =
                Operand { origin: Origin::WrittenText, ..self.constant(name.into(), FieldType::Text, outer.place) };
            self.member(&outer, &name).ok()
        })
    }

    fn member_at(&mut self, nested: &Operand, place: &Operand) -> Bound {
        let FieldType::Struct(members) = &nested.ty else {
            return Err(
                nested.mistake(format!("only a struct has members by place, but this is of the type {}", nested.ty))
            );
        };
        let index = self.builder.constant_at(place.slot).and_then(Value::as_f64).map(|place| place as usize);
        let member = index.and_then(|index| members.get(index.checked_sub(1)?));
        let member = member.ok_or_else(|| place.mistake(format!("the struct has {} members", members.len())))?;
        let name = self.constant((&member.name).into(), FieldType::Text, place.place);
        Ok(self.typed_member(nested, &name, member.ty.clone()))
    }

    pub(super) fn subscript(&mut self, root: &Node, keys: &[Node]) -> Bound {
        let mut nested = self.bind(root)?;
        for key in keys {
            let checked = self.argument(nested, Takes::Nested)?;
            let key = self.bind(key)?;
            nested = self.member(&checked, &key)?;
        }
        Ok(nested)
    }

    fn member(&mut self, nested: &Operand, key: &Operand) -> Bound {
        let (key, ty) = match &nested.ty {
            FieldType::Null => return Ok(nested.clone()),
            FieldType::Array(_) => (self.as_number(key)?, type_at(&nested.ty, "0")),
            FieldType::Map(_) => (self.cast(key, &FieldType::Text), type_at(&nested.ty, "key")),
            FieldType::Struct(members) => {
                let name =
                    self.written_text(key).ok_or_else(|| key.mistake("expected a member's name in single quotes"))?;
                let exact = members.iter().find(|member| member.name == name);
                match exact.or_else(|| members.iter().find(|member| member.name.eq_ignore_ascii_case(&name))) {
                    Some(member) => {
                        (self.constant((&member.name).into(), FieldType::Text, key.place), member.ty.clone())
                    }
                    None => return Err(key.mistake(format!("there is no member `{name}` in {}", nested.ty))),
                }
            }
            _ => (key.clone(), FieldType::Any),
        };
        Ok(self.typed_member(nested, &key, ty))
    }

    fn typed_member(&mut self, nested: &Operand, key: &Operand, ty: FieldType) -> Operand {
        if ty == FieldType::Any || ty.is_nested() {
            return nested.derive(self.builder.call(&functions::MEMBER, &[nested.slot, key.slot]), ty);
        }
        let text = self.builder.call(&functions::MEMBER_AS_TEXT, &[nested.slot, key.slot]);
        if ty == FieldType::Bytes {
            return nested.derive(self.builder.call(&functions::FROM_HEX, &[text]), ty);
        }
        self.cast(&nested.derive(text, FieldType::Text), &ty)
    }
}

fn in_pairs(operands: &[Operand], place: Place) -> Bound<&[[Operand; 2]]> {
    match operands.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Mistake::at(place, "each name needs a value")),
    }
}
