//! For batches in which every value is of the commonest kind, which need no decision for each value.

use millrace_sdk::{Column, Packed, Value, bulk};

use crate::digits_in;
use crate::scan::{Block, WIDTH, below, marked};

/// The start and the end of a value in a batch's text.
pub type Span = [u32; 2];

#[inline(always)]
pub fn cell(text: &[u8], [start, end]: Span) -> &[u8] {
    text.get(start as usize..end as usize).unwrap_or_default()
}

#[inline(always)]
pub fn all_cells(text: &[u8], spans: &[Span], test: impl Fn(&[u8]) -> bool) -> bool {
    let mut holds = true;
    bulk::map(
        spans,
        #[inline(always)]
        |&span| holds &= test(cell(text, span)),
    );
    holds
}

/// Answers `None` unless every value is only digits.
#[inline(never)]
pub fn wholes(text: &[u8], spans: &[Span]) -> Option<Column> {
    // One look is enough to tell most other columns.
    digits_in(cell(text, *spans.first()?))?;
    let mut signs = 0;
    let wholes = bulk::map(
        spans,
        #[inline(always)]
        |&span| {
            let whole = short_whole(text, span).or_else(|| any_whole(cell(text, span))).unwrap_or(-1);
            signs |= whole;
            whole
        },
    );
    (signs >= 0).then(|| Column::of_wholes(wholes))
}

/// Up to eight digits, with no branch on how many they are, which is hard to predict.
#[inline(always)]
fn short_whole(text: &[u8], [start, end]: Span) -> Option<i64> {
    let unused = 8u32.wrapping_sub(end.wrapping_sub(start));
    let word = u64::from_le_bytes(*text.get(..end as usize)?.last_chunk().filter(|_| unused < 8)?);
    crate::checked_value_of_digits((word ^ 0x3030_3030_3030_3030) & u64::MAX << (8 * unused))
}

#[inline(never)]
fn any_whole(cell: &[u8]) -> Option<i64> {
    digits_in(cell)
}

/// Answers `None` also if a value such as `007` would lose a digit as a number.
pub fn wholes_as_written(text: &[u8], spans: &[Span]) -> Option<Column> {
    wholes(text, spans).filter(|_| all_cells(text, spans, |cell| !matches!(cell, [b'0', _, ..])))
}

/// A column of text, with null for the empty spans that `is_null` tells.
#[inline(always)]
pub fn texts_and_nulls(text: &[u8], spans: &[Span], is_null: impl Fn(Span) -> bool) -> Option<Column> {
    let mut has_nulls = false;
    bulk::map(spans, |&span| has_nulls |= is_null(span));
    let valid = has_nulls.then(|| bulk::map(spans, |&span| !is_null(span)));
    Column::of_texts_and_nulls(Packed::of_spans(text, spans), valid.as_deref())
}

/// A column in which an empty value is null, and most others are plain numbers. `push_other` takes any that is not.
#[inline(always)]
pub fn numbers<'a>(
    text: &'a [u8],
    spans: &[Span],
    mut push_other: impl FnMut(&'a [u8], &mut Column) -> Option<()>,
) -> Option<Column> {
    let mut column = Column::with_capacity(spans.len());
    for &span in spans {
        match short_number(text, span) {
            Some((whole, 0)) => column.push(whole.into()),
            Some((units, places)) => column.push(Value::Float(units as f64 / POWERS[places % 16] as f64)),
            None if span[0] == span[1] => column.push(Value::Null),
            None => match long_fraction(cell(text, span)) {
                Some(float) => column.push(Value::Float(float)),
                None => push_other(cell(text, span), &mut column)?,
            },
        }
    }
    Some(column)
}

const POWERS: [i64; 16] = {
    let (mut powers, mut exponent) = ([1; 16], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// A number of up to 16 signs after any minus, as its digits and how many of those follow its point. It has digits on
/// both sides of that and no leading zero, and is no negative zero. A fraction is then exact as a quotient of two floats.
#[inline(always)]
fn short_number(text: &[u8], [start, end]: Span) -> Option<(i64, usize)> {
    let is_negative = *text.get(start as usize)? == b'-';
    let (start, end) = (start as usize + usize::from(is_negative), end as usize);
    let (length, block) = (end.wrapping_sub(start), text.get(start..)?.first_chunk::<WIDTH>()?);
    if !(1..=WIDTH).contains(&length) {
        return None;
    }
    let others = !below(Block::from_array(*block) - Block::splat(b'0'), 10).to_bitmask() & ((1 << length) - 1);
    let point = (others | 1 << length).trailing_zeros() as usize;
    if point == 0 || point > 1 && block[0] == b'0' {
        return None;
    }
    let whole = digits_before(text, start + point, point)?;
    let (units, places) = match (others >> point, length - point) {
        (0, _) => (whole, 0),
        (1, signs @ 2..) if block[point % WIDTH] == b'.' => {
            (whole * POWERS[(signs - 1) % 16] + digits_before(text, end, signs - 1)?, signs - 1)
        }
        _ => return None,
    };
    (!is_negative | (units > 0)).then_some((if is_negative { -units } else { units }, places))
}

/// From 1 to 16 bytes that are known to be digits. `None` if they are too near the text's start.
#[inline(always)]
fn digits_before(text: &[u8], end: usize, count: usize) -> Option<i64> {
    #[inline(always)]
    fn eight(text: &[u8], end: usize, count: usize) -> Option<i64> {
        let word = u64::from_le_bytes(*text.get(..end)?.last_chunk()?);
        Some(crate::value_of_digits(word & 0x0F0F_0F0F_0F0F_0F0F << (64 - 8 * count)))
    }
    if count <= 8 {
        eight(text, end, count)
    } else {
        Some(eight(text, end - 8, count - 8)? * POWERS[8] + eight(text, end, 8)?)
    }
}

/// A float with all its digits, as programs print them.
#[inline(never)]
fn long_fraction(cell: &[u8]) -> Option<f64> {
    let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
    let others = marked(unsigned, 0, |block| !below(block - Block::splat(b'0'), 10));
    let point = others.trailing_zeros() as usize;
    let is_plain = unsigned.len() > WIDTH
        && others.count_ones() == 1
        && unsigned[point] == b'.'
        && (point == 1 || point > 1 && unsigned[0] != b'0')
        && unsigned[WIDTH..].iter().all(u8::is_ascii_digit);
    if is_plain && unsigned.len() - point > crate::MOST_EXACT_PLACES + 1 {
        str::from_utf8(cell).ok()?.parse().ok()
    } else {
        None
    }
}

/// Whether text can be no number and no boolean, by its first letter or by a date's dash.
#[inline(always)]
pub fn is_surely_text(cell: &[u8]) -> bool {
    match cell {
        [b't' | b'T', _, _, _] | [b'f' | b'F', _, _, _, _] => false,
        [first, ..] if first.is_ascii_alphabetic() => true,
        _ => matches!(cell, [_, _, _, _, b'-', _, _, b'-', ..]),
    }
}

/// A batch that turns out not to be plain is read twice, so after one, the next few are not tried.
#[derive(Default)]
pub struct Hopes {
    batches_to_wait: u32,
}

impl Hopes {
    /// Answers whether to try a batch, which counts as a failure unless it is then [fulfilled](Self::fulfil).
    pub fn try_again(&mut self) -> bool {
        let tries = self.batches_to_wait == 0;
        self.batches_to_wait = if tries { 16 } else { self.batches_to_wait - 1 };
        tries
    }

    pub fn fulfil(&mut self) {
        self.batches_to_wait = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_numbers_are_those_that_any_text_is_read_as() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut text, mut spans) = (String::new(), Vec::new());
        for _ in 0..200_000 {
            let mut cell = String::from_iter((0..random.usize(..22)).map(|_| random.digit(10)));
            for sign in ['.', '.', '-', 'e', '0', ' '] {
                if random.u8(..if sign == '.' { 2 } else { 9 }) == 0 {
                    cell.insert(if random.u8(..4) == 0 { 0 } else { random.usize(..=cell.len()) }, sign);
                }
            }
            spans.push([text.len(), text.len() + cell.len()].map(|at| at as u32));
            text += &cell;
        }
        let mut others = 0;
        let column = numbers(text.as_bytes(), &spans, |cell, column| {
            others += 1;
            column.push(crate::infer(str::from_utf8(cell).ok()?));
            Some(())
        });
        for (found, &span) in column.unwrap().iter().zip(&spans) {
            let cell = &text[span[0] as usize..span[1] as usize];
            let expected = if cell.is_empty() { Value::Null } else { crate::infer(cell) };
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{cell}");
        }
        assert!(others < 150_000);
    }
}
