//! Functions of arrays, which are held as JSON.

use std::collections::HashSet;

use millrace_data::{FieldType, OwnedValue, Value};
use plugin_shared::datum::json::{read_value, write_value};
use serde_json::value::RawValue;

use super::Takes::{Any, Boolean, Element, Nested, Number, Text};
use super::{Call, Function, Gives, Outcome, append, require_room};

const OF_ELEMENT: Gives = Gives::Bound("an element");

pub static ALL: &[Function] = &[
    Function::new("list_value", &[Any], Gives::Bound("an array"), array).last_optional().of_many().seeing_null(),
    Function::new("range", &[Number, Number, Number], Gives::Wholes, |call| series(call, false))
        .last_optional()
        .last_optional(),
    Function::new("generate_series", &[Number, Number, Number], Gives::Wholes, |call| series(call, true))
        .last_optional(),
    Function::new("array_append", &[Nested, Element], Gives::Same, concat).seeing_null(),
    Function::new("array_prepend", &[Element, Nested], Gives::Bound("an array"), concat).seeing_null(),
    Function::new("array_concat", &[Nested], Gives::Same, concat).of_many().seeing_null(),
    Function::new("array_contains", &[Nested, Element], Gives::Boolean, contains).seeing_null(),
    Function::new("equals_any", &[Element, Nested], Gives::Boolean, equals_any).seeing_null(),
    Function::new("array_position", &[Nested, Element], Gives::Whole, |call| {
        call.give(position(call.values[0], call.values[1])?.map(|index| index as u64 + 1))
    })
    .seeing_null(),
    Function::new("array_remove", &[Nested, Element], Gives::Same, remove).seeing_null(),
    Function::new("array_distinct", &[Nested], Gives::Same, distinct),
    Function::new("array_reverse", &[Nested], Gives::Same, |call| {
        give_elements(call, elements(call.values[0])?.into_iter().rev())
    }),
    Function::new("array_slice", &[Nested, Number, Number], Gives::Same, slice).last_optional(),
    Function::new("array_sort", &[Nested, Boolean], Gives::Same, sort).last_optional(),
    Function::new("array_min", &[Nested], OF_ELEMENT, sort),
    Function::new("array_max", &[Nested], OF_ELEMENT, sort),
    Function::new("array_to_string", &[Nested, Text, Text], Gives::Text, join).last_optional(),
    Function::new("list_zip", &[Nested], Gives::Bound("an array of structs"), zip).of_list(),
];

/// The binder puts some of the functions above together from these, since their types must agree.
pub static ARRAY: Function = Function::new("array", &[Any], Gives::Json, array).seeing_null();
pub static CONCAT_ARRAYS: Function =
    Function::new("concat arrays", &[Nested], Gives::Same, concat).of_many().seeing_null();
pub static ZIP: Function = Function::new("zip", &[Nested], Gives::Json, zip);
/// It also takes whether the order rises, and whether the elements are times.
pub static SORT: Function = Function::new("sort", &[Nested, Boolean, Boolean], Gives::Same, sort);

/// Null has none.
pub(super) fn elements(array: Value<'_>) -> Outcome<Vec<&RawValue>> {
    match array {
        Value::Null => Ok(Vec::new()),
        Value::Json(json) if let Ok(elements) = serde_json::from_str(json) => Ok(elements),
        other => Err(format!("`{:.80}` is not an array", other.to_string())),
    }
}

/// An element in a form that is equal to the same value however that is spelled.
pub(super) fn decode(element: &str) -> OwnedValue {
    match element.as_bytes().first() {
        Some(b'"') => serde_json::from_str(element).map_or(OwnedValue::Null, OwnedValue::Text),
        Some(b'[' | b'{') => OwnedValue::Json(element.into()),
        Some(b't' | b'f') => OwnedValue::Boolean(element == "true"),
        _ => plugin_shared::exact_number(element).unwrap_or_default().into(),
    }
}

fn as_element(value: Value) -> OwnedValue {
    let mut json = String::new();
    write_value(value, &mut json);
    decode(&json)
}

/// Writes the items between brackets, with commas.
pub(super) fn write_list<T>(
    json: &mut String,
    [opening, closing]: [char; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T, &mut String) -> Outcome,
) -> Outcome {
    json.push(opening);
    for (index, item) in items.into_iter().enumerate() {
        json.extend((index > 0).then_some(','));
        write(item, json)?;
        require_room(json.len())?;
    }
    json.push(closing);
    Ok(())
}

pub(super) fn give_array<'v>(call: &mut Call, values: impl IntoIterator<Item = Value<'v>>) -> Outcome {
    let write = |value, json: &mut String| {
        write_value(value, json);
        Ok(())
    };
    call.give_json(|json| write_list(json, ['[', ']'], values, write))
}

pub(super) fn give_elements<'v>(call: &mut Call, elements: impl IntoIterator<Item = &'v RawValue>) -> Outcome {
    give_array(call, elements.into_iter().map(|element| Value::Json(element.get())))
}

fn array(call: &mut Call) -> Outcome {
    give_array(call, call.values.iter().copied())
}

/// With one argument, it starts at 0.
fn series(call: &mut Call, includes_end: bool) -> Outcome {
    let [start, end] = if call.values.len() == 1 { [0, call.whole(0)] } else { [call.whole(0), call.whole(1)] };
    let step = call.whole_or(2, 1);
    let is_within =
        |number: &i64| step != 0 && if *number == end { includes_end } else { (*number < end) == (step > 0) };
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step)).take_while(is_within);
    give_array(call, numbers.map(Value::from))
}

/// Null only if all the arrays are.
fn concat(call: &mut Call) -> Outcome {
    if call.values.iter().all(|array| array.is_null()) {
        return call.give(Value::Null);
    }
    let arrays = call.values.iter().map(|&array| elements(array)).collect::<Outcome<Vec<_>>>()?;
    give_elements(call, arrays.into_iter().flatten())
}

fn position(array: Value, sought: Value) -> Outcome<Option<usize>> {
    let sought = as_element(sought);
    Ok(elements(array)?.iter().position(|element| decode(element.get()) == sought))
}

/// An empty array contains nothing, whatever a null may stand for.
fn contains(call: &mut Call) -> Outcome {
    let [array, value] = [call.values[0], call.values[1]];
    match array.is_null() || value.is_null() && !elements(array)?.is_empty() {
        true => call.give(Value::Null),
        false => call.give(position(array, value)?.is_some()),
    }
}

/// `x = ANY (array)`, which is null where a null might have been equal.
fn equals_any(call: &mut Call) -> Outcome {
    let [value, array] = [call.values[0], call.values[1]];
    if !value.is_null() && position(array, value)?.is_some() {
        return call.give(true);
    }
    let is_unknown =
        array.is_null() || elements(array)?.iter().any(|element| value.is_null() || element.get() == "null");
    call.give((!is_unknown).then_some(false))
}

fn remove(call: &mut Call) -> Outcome {
    if call.values[0].is_null() {
        return call.give(Value::Null);
    }
    let unwanted = as_element(call.values[1]);
    give_elements(call, elements(call.values[0])?.into_iter().filter(|element| decode(element.get()) != unwanted))
}

fn distinct(call: &mut Call) -> Outcome {
    let mut seen = HashSet::new();
    give_elements(call, elements(call.values[0])?.into_iter().filter(|element| seen.insert(decode(element.get()))))
}

/// Both ends are included. They count from 1, or from -1 at the end.
fn slice(call: &mut Call) -> Outcome {
    let all = elements(call.values[0])?;
    let count = all.len() as i64;
    let from_start = |place: i64| if place < 0 { place + count + 1 } else { place };
    let start = (from_start(call.whole(1)) - 1).clamp(0, count);
    let end = from_start(call.whole_or(2, count)).clamp(start, count);
    give_elements(call, all[start as usize..end as usize].iter().copied())
}

/// Nulls come last.
fn sort(call: &mut Call) -> Outcome {
    let [rises, has_times] = [1, 2].map(|index| call.values[index] == Value::Boolean(true));
    let value_of = |element: &RawValue| {
        let time = if has_times { read_value(element, &FieldType::Time) } else { None };
        time.unwrap_or_else(|| decode(element.get()))
    };
    let mut all = Vec::from_iter(elements(call.values[0])?.into_iter().map(|element| (value_of(element), element)));
    all.sort_by(|(one, _), (other, _)| {
        let by_value = if rises { one.cmp(other) } else { other.cmp(one) };
        one.get().is_null().cmp(&other.get().is_null()).then(by_value)
    });
    give_elements(call, all.into_iter().map(|(_, element)| element))
}

/// Nulls are left out, unless a third argument stands for them.
fn join(call: &mut Call) -> Outcome {
    let all = elements(call.values[0])?;
    let separator = call.text(1);
    let for_null = call.values.get(2).and_then(|text| text.as_text());
    let known = all
        .iter()
        .filter_map(|element| if element.get() == "null" { for_null.map(Err) } else { Some(Ok(element.get())) });
    call.give_text(|joined| {
        for (index, part) in known.enumerate() {
            append(joined, if index == 0 { "" } else { separator })?;
            match part {
                Ok(quoted) if let OwnedValue::Text(text) = decode(quoted) => append(joined, &text)?,
                Ok(plain) | Err(plain) => append(joined, plain)?,
            }
        }
        Ok(())
    })
}

/// The members of each struct are named `f1`, `f2` and so on. A shorter array gives nulls.
fn zip(call: &mut Call) -> Outcome {
    let arrays = call.values.iter().map(|&array| elements(array)).collect::<Outcome<Vec<_>>>()?;
    let write_struct = |index: usize, json: &mut String| {
        write_list(json, ['{', '}'], (1..).zip(&arrays), |(place, array), json| {
            append(json, &format!("\"f{place}\":{}", array.get(index).map_or("null", |element| element.get())))
        })
    };
    call.give_json(|json| write_list(json, ['[', ']'], 0..arrays.iter().map(Vec::len).max().unwrap_or(0), write_struct))
}
