//! Functions of text.

use millrace_data::Value;
use plugin_shared::scan::{equal, first_marked};

use super::Takes::{Number, Text};
use super::arrays::give_array;
use super::{Call, Function, Gives, Kernel, Outcome, append, require_room};

/// A chain of the `||` operator.
pub static JOIN: Function = Function::new("||", &[Text], Gives::Text, concat).of_many();

pub static ALL: &[Function] = &[
    Function::new("concat", &[Text], Gives::Text, concat).of_many().seeing_null(),
    Function::new("length", &[Text], Gives::Whole, |call| call.give(length(call.text(0)))).with_kernel(Kernel::Length),
    Function::new("lower", &[Text], Gives::Text, |call| change_case(call, str::make_ascii_lowercase, lower))
        .with_kernel(Kernel::OfAscii(<[u8]>::make_ascii_lowercase)),
    Function::new("upper", &[Text], Gives::Text, |call| change_case(call, str::make_ascii_uppercase, upper))
        .with_kernel(Kernel::OfAscii(<[u8]>::make_ascii_uppercase)),
    Function::new("trim", &[Text, Text], Gives::Text, |call| {
        call.give(call.text(0).trim_matches(trimmed(call.values)))
    })
    .last_optional(),
    Function::new("ltrim", &[Text, Text], Gives::Text, |call| {
        call.give(call.text(0).trim_start_matches(trimmed(call.values)))
    })
    .last_optional(),
    Function::new("rtrim", &[Text, Text], Gives::Text, |call| {
        call.give(call.text(0).trim_end_matches(trimmed(call.values)))
    })
    .last_optional(),
    Function::new("replace", &[Text, Text, Text], Gives::Text, replace),
    Function::new("substr", &[Text, Number, Number], Gives::Text, substr).last_optional(),
    Function::new("left", &[Text, Number], Gives::Text, |call| match call.whole(1) {
        count @ 0.. => call.give(letters(call.text(0), 0, count)),
        all_but => call.give(letters(call.text(0), 0, length(call.text(0)) + all_but)),
    }),
    Function::new("right", &[Text, Number], Gives::Text, |call| match call.whole(1) {
        count @ 0.. => call.give(letters(call.text(0), length(call.text(0)) - count, i64::MAX)),
        all_but => call.give(letters(call.text(0), all_but.saturating_neg(), i64::MAX)),
    }),
    Function::new("strpos", &[Text, Text], Gives::Whole, |call| {
        call.give(call.text(0).find(call.text(1)).map_or(0, |at| length(&call.text(0)[..at]) + 1))
    }),
    Function::new("split_part", &[Text, Text, Number], Gives::Text, split_part),
    Function::new("starts_with", &[Text, Text], Gives::Boolean, |call| {
        call.give(call.text(0).starts_with(call.text(1)))
    }),
    Function::new("ends_with", &[Text, Text], Gives::Boolean, |call| call.give(call.text(0).ends_with(call.text(1)))),
    Function::new("contains", &[Text, Text], Gives::Boolean, |call| call.give(call.text(0).contains(call.text(1)))),
    Function::new("concat_ws", &[Text, Text], Gives::Text, concat_with_separator).of_list().seeing_null(),
    Function::new("octet_length", &[Text], Gives::Whole, |call| call.give(call.text(0).len() as u64)),
    Function::new("bit_length", &[Text], Gives::Whole, |call| call.give(8 * call.text(0).len() as u64)),
    Function::new("lpad", &[Text, Number, Text], Gives::Text, |call| pad(call, true)).last_optional(),
    Function::new("rpad", &[Text, Number, Text], Gives::Text, |call| pad(call, false)).last_optional(),
    Function::new("repeat", &[Text, Number], Gives::Text, repeat),
    Function::new("reverse", &[Text], Gives::Text, |call| call.give(&String::from_iter(call.text(0).chars().rev()))),
    Function::new("initcap", &[Text], Gives::Text, capitalise),
    Function::new("translate", &[Text, Text, Text], Gives::Text, translate),
    Function::new("overlay", &[Text, Text, Number, Number], Gives::Text, overlay).last_optional(),
    Function::new("locate", &[Text, Text, Number], Gives::Whole, locate).last_optional(),
    Function::new("ascii", &[Text], Gives::Whole, |call| call.give(call.text(0).chars().next().map_or(0, u32::from))),
    Function::new("chr", &[Number], Gives::Text, letter_of_code),
    Function::new("split_index", &[Text, Text, Number], Gives::Text, split_index),
    Function::new("string_split", &[Text, Text], Gives::Texts, split),
    Function::new("is_digit", &[Text], Gives::Boolean, |call| consists_of(call, |letter| letter.is_ascii_digit())),
    Function::new("is_alpha", &[Text], Gives::Boolean, |call| consists_of(call, char::is_alphabetic)),
];

fn consists_of(call: &mut Call, is_wanted: fn(char) -> bool) -> Outcome {
    call.give(!call.text(0).is_empty() && call.text(0).chars().all(is_wanted))
}

fn concat_with_separator(call: &mut Call) -> Outcome {
    let Some(separator) = call.values[0].as_text() else { return call.give(Value::Null) };
    let parts = call.values[1..].iter().filter_map(|value| value.as_text());
    call.give_text(|text| join(text, parts, separator))
}

/// Text that is too long is cut.
fn pad(call: &mut Call, is_in_front: bool) -> Outcome {
    let text = letters(call.text(0), 0, call.whole(1));
    let missing = usize::try_from(call.whole(1).saturating_sub(length(text))).unwrap_or(0);
    require_room(missing)?;
    let filling = call.text_or(2, " ").chars().cycle().take(missing);
    call.give_text(|padded| {
        padded.push_str(if is_in_front { "" } else { text });
        padded.extend(filling);
        append(padded, if is_in_front { text } else { "" })
    })
}

fn repeat(call: &mut Call) -> Outcome {
    let times = usize::try_from(call.whole(1)).unwrap_or(0);
    require_room(call.text(0).len().saturating_mul(times))?;
    call.give(&call.text(0).repeat(times))
}

/// A word is a run of letters and digits.
fn capitalise(call: &mut Call) -> Outcome {
    let text = call.text(0);
    call.give_text(|changed| {
        let mut is_in_word = false;
        for letter in text.chars() {
            changed.push(if is_in_word { lower(letter) } else { upper(letter) });
            is_in_word = letter.is_alphanumeric();
        }
        Ok(())
    })
}

/// A letter that has no counterpart is dropped.
fn translate(call: &mut Call) -> Outcome {
    let [text, old, new] = [0, 1, 2].map(|index| call.text(index));
    let counterpart = |letter| old.chars().position(|own| own == letter).map_or(Some(letter), |at| new.chars().nth(at));
    call.give_text(|translated| {
        translated.extend(text.chars().filter_map(counterpart));
        require_room(translated.len())
    })
}

fn overlay(call: &mut Call) -> Outcome {
    let [text, insert] = [0, 1].map(|index| call.text(index));
    let start = call.whole(2).saturating_sub(1);
    if start < 0 {
        return Err("`overlay` counts letters from 1".into());
    }
    let end = start.saturating_add(call.whole_or(3, length(insert)));
    call.give_text(|joined| {
        join(joined, [letters(text, 0, start), insert, letters(text, end, i64::MAX)].into_iter(), "")
    })
}

/// What is sought comes first, and the place to start from last.
fn locate(call: &mut Call) -> Outcome {
    let passed = call.whole_or(2, 1).max(1) - 1;
    let rest = letters(call.text(1), passed, i64::MAX);
    call.give(rest.find(call.text(0)).map_or(0, |at| passed.saturating_add(length(&rest[..at]) + 1)))
}

fn letter_of_code(call: &mut Call) -> Outcome {
    let letter = u32::try_from(call.whole(0)).ok().and_then(char::from_u32);
    let letter = letter.ok_or_else(|| format!("{} is the code of no letter", call.values[0]))?;
    call.give(&*letter.encode_utf8(&mut [0; 4]))
}

/// It counts from 0, and gives null for a part that there is not.
fn split_index(call: &mut Call) -> Outcome {
    let text = call.text(0);
    let Ok(index) = usize::try_from(call.whole(2)) else { return call.give(Value::Null) };
    match *call.text(1).as_bytes() {
        _ if text.is_empty() => call.give(Value::Null),
        [] => call.give(text.split_whitespace().nth(index)),
        [mark] => call.give(parts(text, mark).nth(index)),
        _ => call.give(text.split(call.text(1)).nth(index)),
    }
}

/// An empty separator parts every letter from the next.
fn split(call: &mut Call) -> Outcome {
    let [text, separator] = [0, 1].map(|index| call.text(index));
    give_array(call, text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty()).map(Value::Text))
}

fn concat(call: &mut Call) -> Outcome {
    let mut parts = call.values.iter().filter_map(|value| value.as_text());
    call.give_text(|text| parts.try_for_each(|part| append(text, part)))
}

fn length(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.chars().count() }) as i64
}

/// Letter by letter, so that the length stays the same.
fn change_case(call: &mut Call, change_ascii: fn(&mut str), change: fn(char) -> char) -> Outcome {
    let text = call.text(0);
    call.give_text(|changed| {
        if text.is_ascii() {
            changed.push_str(text);
            change_ascii(changed);
        } else {
            changed.extend(text.chars().map(change));
        }
        Ok(())
    })
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn upper(letter: char) -> char {
    match letter.to_uppercase() {
        _ if letter == 'ß' => 'ẞ',
        mut capitals if capitals.len() == 1 => capitals.next().unwrap_or(letter),
        _ => letter,
    }
}

/// Tells the letters of the second argument, or without one, spaces of any width but not tabs or line ends.
fn trimmed(arguments: &[Value]) -> impl Fn(char) -> bool {
    let given = arguments.get(1).and_then(|letters| letters.as_text());
    move |letter| match given {
        Some(letters) => letters.contains(letter),
        None => letter.is_whitespace() && !letter.is_control() && !matches!(letter, '\u{2028}' | '\u{2029}'),
    }
}

fn replace(call: &mut Call) -> Outcome {
    let [text, old, new] = [0, 1, 2].map(|index| call.text(index));
    match *old.as_bytes() {
        [] => call.give(text),
        [mark] => call.give_text(|replaced| join(replaced, parts(text, mark), new)),
        _ => call.give_text(|replaced| join(replaced, text.split(old), new)),
    }
}

fn join<'a>(joined: &mut String, parts: impl Iterator<Item = &'a str>, separator: &str) -> Outcome {
    for (index, part) in parts.enumerate() {
        if index > 0 {
            append(joined, separator)?;
        }
        append(joined, part)?;
    }
    Ok(())
}

/// The letters from one index up to another, counted from 0, as far as the text has them.
fn letters(text: &str, start: i64, end: i64) -> &str {
    let is_ascii = text.is_ascii();
    let offset = |index: i64| {
        let index = usize::try_from(index.max(0)).unwrap_or(usize::MAX);
        if is_ascii || index >= text.len() {
            return index.min(text.len());
        }
        text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset)
    };
    text.get(offset(start)..offset(end)).unwrap_or_default()
}

fn substr(call: &mut Call) -> Outcome {
    let start = call.whole(1).saturating_sub(1);
    if call.values.len() == 2 {
        return call.give(letters(call.text(0), start, i64::MAX));
    }
    match call.whole(2) {
        length @ 0.. => call.give(letters(call.text(0), start, start.saturating_add(length))),
        length => Err(format!("`substr` cannot take {length} letters")),
    }
}

/// Like `split`, but several times as fast on short text.
fn parts(text: &str, mark: u8) -> impl Iterator<Item = &str> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next?;
        let end = first_marked(text.as_bytes(), start, |block| equal(block, mark));
        next = (end < text.len()).then_some(end + 1);
        text.get(start..end)
    })
}

fn split_part(call: &mut Call) -> Outcome {
    let text = call.text(0);
    let separator = call.text(1);
    let place = call.whole(2);
    if place == 0 {
        return Err("parts are counted from 1, or from -1 at the end".into());
    }
    if separator.is_empty() {
        return call.give(if place.unsigned_abs() == 1 { text } else { "" });
    }
    if let (&[mark], 1..) = (separator.as_bytes(), place) {
        let index = usize::try_from(place - 1).unwrap_or(usize::MAX);
        return call.give(parts(text, mark).nth(index).unwrap_or(""));
    }
    let mut parts = text.split(separator);
    let index = if place > 0 { place - 1 } else { parts.clone().count() as i64 + place };
    call.give(usize::try_from(index).ok().and_then(|index| parts.nth(index)).unwrap_or(""))
}
