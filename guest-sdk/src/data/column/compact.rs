//! The forms that the host's loops are fastest on: words with nulls, decimals as their units, and text as codes in a
//! dictionary. None of them crosses the plugin interface.

use std::sync::Arc;

use super::{Column, Kind};
use crate::{Decimal, Packed, Value, bulk};

/// A dictionary has no longer text, so a column stays small when it is spelled out.
const LONGEST_ENTRY: usize = 64;

/// Values of one kind, and nulls.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub kind: Kind,
    /// That of decimals.
    pub scale: u8,
    /// That of a null is unspecified.
    pub words: &'a [i64],
    /// Empty unless some are null.
    pub kinds: &'a [Kind],
}

impl Words<'_> {
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.kinds.get(row) == Some(&Kind::Null)
    }
}

#[doc(hidden)]
impl Column {
    #[inline]
    pub(super) fn is_in_words(&self, kind: Kind) -> bool {
        kind.is_word() || kind == Kind::Decimal && self.scale.is_some()
    }

    /// `None` if a word holds no value of this kind. `valid` tells which rows are not null, unless none is.
    pub fn of_words(kind: Kind, scale: u8, mut words: Vec<i64>, valid: Option<&[bool]>) -> Option<Self> {
        words.iter_mut().zip(valid.unwrap_or_default()).for_each(|(word, &is_valid)| *word &= -i64::from(is_valid));
        let scale = (kind == Kind::Decimal && scale <= Decimal::MOST_DIGITS).then_some(scale);
        let column = Self { uniform: Some(kind), words, scale, ..Self::default() };
        column.is_in_words(kind).then(|| column.with_nulls(valid))
    }

    /// Like [`of_texts`](Self::of_texts), with nulls.
    pub fn of_texts_and_nulls(strings: Packed, valid: Option<&[bool]>) -> Option<Self> {
        Some(Self::of_texts(strings)?.with_nulls(valid))
    }

    fn with_nulls(mut self, valid: Option<&[bool]>) -> Self {
        let (Some(kind), Some(valid), false) = (self.uniform, valid, self.is_empty()) else { return self };
        assert_eq!(valid.len(), self.len(), "each row is valid or not");
        self.set_kinds(bulk::map(valid, |&is_valid| if is_valid { kind } else { Kind::Null }), valid.len());
        if self.uniform == Some(Kind::Null) {
            self.words.resize(valid.len(), 0);
        }
        self
    }

    /// `None` unless a word holds each value, and all but the nulls are of one kind.
    #[inline]
    pub fn as_words(&self) -> Option<Words<'_>> {
        let others = self.present & !Kind::Null.bit();
        let kind = self.uniform.or_else(|| Kind::ALL.into_iter().find(|kind| kind.bit() == others))?;
        let words = Words { kind, scale: self.scale.unwrap_or(0), words: &self.words, kinds: &self.kinds };
        (self.is_in_words(kind) && self.nanos.is_empty()).then_some(words)
    }

    /// Those of [`as_words`](Self::as_words).
    pub fn into_words(self) -> Vec<i64> {
        self.words
    }

    /// Whether its rows can be the entries of a dictionary.
    pub fn suits_dictionary(&self) -> bool {
        let has_others = self.has(|kind| kind != Kind::Text && kind != Kind::Null);
        !self.is_empty() && !has_others && self.dictionary.is_none() && self.longest() <= LONGEST_ENTRY
    }

    /// The rows of a column that [suits a dictionary](Self::suits_dictionary). It stays one only if that saves work.
    pub fn of_codes(dictionary: &Arc<Column>, codes: Vec<i64>) -> Self {
        if codes.len() <= dictionary.len() {
            return dictionary.take(&bulk::map(&codes, |&code| code as u32));
        }
        let mut present = dictionary.uniform.map_or(dictionary.present, Kind::bit);
        if dictionary.uniform.is_none() {
            present = codes.iter().fold(0, |present, &code| present | dictionary.kinds[code as usize].bit());
        }
        Self { words: codes, present, dictionary: Some(dictionary.clone()), ..Self::default() }
    }

    /// Its entries and the code of each row, if it has those. Not every entry need be used.
    #[inline]
    pub fn dictionary(&self) -> Option<(&Column, &[i64])> {
        Some((self.dictionary.as_deref()?, &self.words))
    }

    #[inline]
    pub(super) fn entry(&self, code: i64) -> Value<'_> {
        match self.uniform.unwrap_or_else(|| self.kinds[code as usize]) {
            // SAFETY: the row is text, as in `get`.
            Kind::Text => Value::Text(unsafe { str::from_utf8_unchecked(self.strings.get(code as usize)) }),
            _ => Value::Null,
        }
    }

    #[inline(always)]
    pub fn expand_dictionary(&mut self) {
        if self.dictionary.is_some() {
            self.spell_out_codes();
        }
    }

    #[cold]
    fn spell_out_codes(&mut self) {
        if let Some(dictionary) = self.dictionary.take() {
            *self = dictionary.take(&bulk::map(&self.words, |&code| code as u32));
        }
    }

    pub(super) fn expand_decimals(&mut self) {
        if self.scale.is_some() && self.has(|kind| kind == Kind::Decimal) {
            let mut expanded = Self::with_capacity(self.len());
            for value in self.iter() {
                match value {
                    Value::Decimal(decimal) => expanded.push_string(Kind::Decimal, &decimal.to_bytes()),
                    other => expanded.push(other),
                }
            }
            *self = expanded;
        }
        self.scale = None;
    }
}
