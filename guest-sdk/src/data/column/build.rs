//! Adds rows to a column, and picks rows out of one.

use super::{Column, Kind, without_last_zeros};
use crate::bulk::{self, gather};
use crate::{Decimal, Packed, PreciseTime, Value};

impl Column {
    /// Appends a row.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        match value {
            Value::Null => self.push_word(Kind::Null, 0),
            Value::Boolean(boolean) => self.push_word(Kind::Boolean, boolean.into()),
            Value::Whole(whole) => match i64::try_from(whole) {
                Ok(word) => self.push_word(Kind::Whole, word),
                Err(_) => self.push_string(Kind::Wide, &whole.to_le_bytes()),
            },
            Value::Float(float) => self.push_word(Kind::Float, float.to_bits() as i64),
            Value::Time(time) => self.push_word(Kind::Time, time.0),
            Value::PreciseTime(time) => self.push_precise_time(time),
            Value::Date(date) => self.push_word(Kind::Date, date.0.into()),
            Value::TimeOfDay(time) => self.push_word(Kind::TimeOfDay, time.0),
            Value::Text(text) => self.push_string(Kind::Text, text.as_bytes()),
            Value::Json(json) => self.push_string(Kind::Json, json.as_bytes()),
            Value::Bytes(bytes) => self.push_string(Kind::Bytes, bytes),
            Value::Decimal(decimal) => self.push_decimal(decimal),
        }
    }

    #[inline(never)]
    fn push_decimal(&mut self, decimal: Decimal) {
        if self.scale != Some(decimal.scale()) && !self.has(|kind| kind == Kind::Decimal) {
            self.expand_dictionary();
            self.scale = Some(decimal.scale());
        }
        match i64::try_from(decimal.units()) {
            Ok(units) if self.scale == Some(decimal.scale()) => self.push_word(Kind::Decimal, units),
            _ => {
                self.expand_decimals();
                self.push_string(Kind::Decimal, &decimal.to_bytes());
            }
        }
    }

    #[inline(never)]
    fn push_precise_time(&mut self, PreciseTime { time, nanos }: PreciseTime) {
        self.expand_dictionary();
        if nanos != 0 {
            self.nanos.resize(self.len(), 0);
            self.nanos.push(nanos);
        }
        self.push_word(Kind::Time, time.0);
    }

    #[inline(always)]
    fn push_word(&mut self, kind: Kind, word: i64) {
        if self.uniform == Some(kind) && self.words.len() < self.words.capacity() {
            self.words.push(word);
        } else if !self.kinds.is_empty() && self.words.len() < self.words.capacity().min(self.kinds.capacity()) {
            self.words.push(word);
            self.kinds.push(kind);
            self.present |= kind.bit();
        } else {
            self.push_any_word(kind, word);
        }
    }

    #[inline(never)]
    fn push_any_word(&mut self, kind: Kind, word: i64) {
        self.expand_dictionary();
        if self.uniform != Some(kind) {
            self.note_kind(kind);
        }
        self.words.push(word);
    }

    #[inline(always)]
    pub(super) fn push_string(&mut self, kind: Kind, string: &[u8]) {
        if self.uniform != Some(kind) {
            self.note_string(kind, string.len());
        }
        self.strings.push(string);
    }

    #[inline(never)]
    fn note_string(&mut self, kind: Kind, length: usize) {
        self.expand_dictionary();
        if self.uniform == Some(kind) {
            return;
        }
        self.note_kind(kind);
        if self.uniform.is_none() {
            self.strings.pad(self.words.len());
            self.words.push(0);
        } else {
            // The room that was made for numbers goes to strings instead.
            let rows = std::mem::take(&mut self.words).capacity();
            self.strings = Packed::with_capacity(rows, rows * length.min(32));
        }
    }

    /// Records the kind of the next row, which is not the column's uniform one.
    #[inline]
    fn note_kind(&mut self, kind: Kind) {
        let rows = self.len();
        if rows == 0 {
            self.uniform = Some(kind);
            return;
        }
        if self.uniform.is_some() {
            self.list_kinds();
        }
        self.kinds.push(kind);
        self.present |= kind.bit();
    }

    /// Gives each row a kind and a word, if the column has been uniform.
    #[cold]
    fn list_kinds(&mut self) {
        if let Some(kind) = self.uniform.take() {
            let rows = self.len();
            self.kinds.reserve(self.words.capacity());
            self.kinds.resize(rows, kind);
            self.words.resize(rows, 0);
            self.present = kind.bit();
        }
    }

    /// Takes a kind for each of so many rows, or one for all.
    pub(super) fn set_kinds(&mut self, kinds: Vec<Kind>, rows: usize) {
        let present = kinds.iter().fold(0, |present, kind| present | kind.bit());
        self.uniform = kinds.first().copied().filter(|first| first.bit() == present);
        (self.kinds, self.present) = (Vec::new(), 0);
        match self.uniform {
            Some(kind) if self.is_in_words(kind) => self.strings = Packed::default(),
            Some(_) => self.words = Vec::new(),
            None => {
                self.words.resize(rows, 0);
                (self.kinds, self.present) = (kinds, present);
            }
        }
    }

    /// Keeps the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        self.expand_dictionary();
        let gone = self.kinds.drain(rows.min(self.kinds.len())..).fold(0, |gone, kind| gone | kind.bit());
        self.words.truncate(rows);
        self.strings.truncate(rows);
        self.nanos.truncate(rows);
        // Rows are taken back one at a time, so only a kind that has gone from the end is looked for.
        for kind in Kind::ALL.into_iter().filter(|kind| gone & kind.bit() != 0) {
            if !self.kinds.iter().rev().any(|&own| own == kind) {
                self.present &= !kind.bit();
            }
        }
    }

    /// Appends the rows of another column.
    pub fn append(&mut self, other: &Column) {
        if other.is_empty() {
            return;
        }
        if self.is_empty() {
            return *self = other.clone();
        }
        match (&self.dictionary, &other.dictionary) {
            (Some(own), Some(others)) if std::sync::Arc::ptr_eq(own, others) => {
                return self.words.extend_from_slice(&other.words);
            }
            (_, Some(dictionary)) => {
                return self.append(&dictionary.take(&bulk::map(&other.words, |&code| code as u32)));
            }
            (_, None) => self.expand_dictionary(),
        }
        let is_decimal = |kind| kind == Kind::Decimal;
        if !self.has(is_decimal) {
            self.scale = other.scale;
        } else if other.has(is_decimal) && self.scale != other.scale {
            return other.iter().for_each(|value| self.push(value));
        }
        let rows = self.len();
        if !other.nanos.is_empty() {
            self.nanos.resize(rows, 0);
            self.nanos.extend_from_slice(&other.nanos);
        }
        let is_mixed = self.uniform.is_none() || self.uniform != other.uniform;
        if is_mixed {
            self.list_kinds();
            self.kinds.extend_from_slice(&other.kinds);
            self.kinds.extend(other.uniform.into_iter().flat_map(|kind| std::iter::repeat_n(kind, other.len())));
            self.present |= other.uniform.map_or(other.present, Kind::bit);
        }
        self.words.extend_from_slice(&other.words);
        if is_mixed {
            self.words.resize(self.kinds.len(), 0);
        }
        if !other.strings.is_empty() {
            self.strings.pad(rows);
            self.strings.extend(&other.strings);
        }
    }

    /// A column of the given rows, in the given order.
    pub fn take(&self, rows: &[u32]) -> Column {
        if let Some(dictionary) = &self.dictionary {
            return Self::of_codes(dictionary, gather(&self.words, rows));
        }
        let mut taken = Column { uniform: self.uniform, scale: self.scale, ..Self::default() };
        if self.uniform.is_none_or(|kind| self.is_in_words(kind)) {
            taken.words = gather(&self.words, rows);
        }
        if !self.strings.is_empty() {
            taken.strings = self.strings.take(rows);
        }
        if !self.nanos.is_empty() {
            let nanos = rows.iter().map(|&row| self.nanos.get(row as usize).copied().unwrap_or(0));
            taken.nanos = without_last_zeros(nanos.collect());
        }
        if self.uniform.is_none() {
            taken.set_kinds(gather(&self.kinds, rows), rows.len());
        }
        taken
    }
}

impl<'a> FromIterator<Value<'a>> for Column {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let values = values.into_iter();
        let mut column = Self::with_capacity(values.size_hint().0);
        values.for_each(|value| column.push(value));
        column
    }
}
