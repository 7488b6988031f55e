mod build;
mod compact;
mod kind;
mod parts;

use std::sync::Arc;

pub use compact::Words;
pub use kind::Kind;
pub use parts::ColumnParts;
use serde::{Deserialize, Serialize};

use super::{Date, Decimal, Packed, PreciseTime, Time, TimeOfDay, Value};

/// One field's values, each of a kind of its own.
///
/// ```
/// use millrace_sdk::{Column, Value};
///
/// let column: Column = [Value::Whole(1), Value::Null, Value::Text("a")].into_iter().collect();
/// assert_eq!(column.get(2), Value::Text("a"));
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "ColumnParts", into = "ColumnParts")]
pub struct Column {
    /// The kind of every row. While set, `kinds` is empty, and so is `words` or `strings`.
    uniform: Option<Kind>,
    /// Otherwise, a kind and a word per row. `strings` stops after the last row that has one.
    kinds: Vec<Kind>,
    /// The set of those kinds.
    present: u16,
    words: Vec<i64>,
    strings: Packed,
    /// How far each row's time is past its millisecond. It may stop after the last row that has any.
    nanos: Vec<u32>,
    /// While set, all decimals have this scale, and are in `words` as their units.
    scale: Option<u8>,
    /// While set, there are no kinds, and each word is a row of this column of short texts and nulls.
    dictionary: Option<Arc<Column>>,
}

impl Column {
    /// An empty column with room for `rows` numbers.
    pub fn with_capacity(rows: usize) -> Self {
        Self { words: Vec::with_capacity(rows), ..Self::default() }
    }

    /// A column of whole numbers.
    pub fn of_wholes(words: Vec<i64>) -> Self {
        Self { uniform: Some(Kind::Whole), words, ..Self::default() }
    }

    /// A column of booleans.
    #[inline]
    pub fn of_booleans(booleans: impl IntoIterator<Item = bool>) -> Self {
        Self { uniform: Some(Kind::Boolean), words: booleans.into_iter().map(i64::from).collect(), ..Self::default() }
    }

    /// A column of booleans, given as 0 or 1.
    pub fn of_truths(words: Vec<i64>) -> Self {
        Self { uniform: Some(Kind::Boolean), words, ..Self::default() }
    }

    /// A column of times.
    pub fn of_times(times: impl IntoIterator<Item = Time>) -> Self {
        Self { uniform: Some(Kind::Time), words: times.into_iter().map(|time| time.0).collect(), ..Self::default() }
    }

    /// A column of times, each this many nanoseconds past its millisecond. `nanos` may be shorter than `millis`.
    pub fn of_precise_times(millis: Vec<i64>, mut nanos: Vec<u32>) -> Self {
        nanos.truncate(millis.len());
        Self { uniform: Some(Kind::Time), words: millis, nanos: without_last_zeros(nanos), ..Self::default() }
    }

    /// A column of dates.
    pub fn of_dates(dates: impl IntoIterator<Item = Date>) -> Self {
        let words = dates.into_iter().map(|date| date.0.into()).collect();
        Self { uniform: Some(Kind::Date), words, ..Self::default() }
    }

    /// A column of floats.
    pub fn of_floats(floats: impl IntoIterator<Item = f64>) -> Self {
        let words = floats.into_iter().map(|float| float.to_bits() as i64).collect();
        Self { uniform: Some(Kind::Float), words, ..Self::default() }
    }

    /// A column of decimals.
    #[inline]
    pub fn of_decimals(decimals: impl IntoIterator<Item = Decimal>) -> Self {
        decimals.into_iter().map(Value::Decimal).collect()
    }

    /// A column of nulls.
    pub fn of_nulls(rows: usize) -> Self {
        Self { uniform: Some(Kind::Null), words: vec![0; rows], ..Self::default() }
    }

    /// A column of text, unless one of the strings is not UTF-8.
    pub fn of_texts(strings: Packed) -> Option<Self> {
        strings.is_text().then(|| Self { uniform: Some(Kind::Text), strings, ..Self::default() })
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len().max(self.strings.len())
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the values in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        if let Some(dictionary) = &self.dictionary {
            return self.len() * (8 + dictionary.strings.data.len().div_ceil(dictionary.len()));
        }
        self.kinds.len() + 8 * self.words.len() + self.strings.data.len() + 4 * (self.strings.len() + self.nanos.len())
    }

    /// The size in bytes of the longest text, bytes or wide number.
    pub fn longest(&self) -> usize {
        let ends = self.dictionary.as_deref().unwrap_or(self).strings.ends();
        let later = ends.iter().zip(ends.iter().skip(1)).map(|(start, end)| end - start);
        later.fold(ends.first().copied().unwrap_or(0), u32::max) as usize
    }

    /// Whether any row has a kind for which `test` holds.
    pub fn has(&self, test: impl Fn(Kind) -> bool) -> bool {
        let is_present = |kind: Kind| self.present & kind.bit() != 0;
        match self.uniform {
            _ if self.is_empty() => false,
            Some(kind) => test(kind),
            None => Kind::ALL.into_iter().any(|kind| is_present(kind) && test(kind)),
        }
    }

    /// A word per row, if every row is known to have `kind`: numbers, dates and times as they are,
    /// booleans as 0 or 1, floats as their bits. Times with digits below the millisecond have none.
    #[inline]
    pub fn words(&self, kind: Kind) -> Option<&[i64]> {
        (self.uniform == Some(kind) && kind.is_word() && self.nanos.is_empty()).then_some(&self.words)
    }

    /// If every row is known to be a time: its milliseconds, and the nanoseconds past them, which may stop early.
    #[inline]
    pub fn precise_times(&self) -> Option<(&[i64], &[u32])> {
        (self.uniform == Some(Kind::Time)).then_some((&self.words, &self.nanos))
    }

    /// The bytes of each row, if every row is known to be text.
    #[inline]
    pub fn texts(&self) -> Option<&Packed> {
        (self.uniform == Some(Kind::Text)).then_some(&self.strings)
    }

    /// The values, if every row is known to be a decimal.
    #[inline]
    pub fn decimals(&self) -> Option<impl ExactSizeIterator<Item = Decimal> + Clone> {
        (self.uniform == Some(Kind::Decimal)).then(|| (0..self.len()).map(|row| self.decimal(row)))
    }

    #[inline(always)]
    fn decimal(&self, row: usize) -> Decimal {
        match self.scale {
            Some(scale) => Decimal::new(self.words[row].into(), scale),
            None => Decimal::from_bytes(self.strings.get(row)),
        }
        .unwrap_or_default()
    }

    /// The value of a row. Panics if there is no such row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        let kind = match (self.uniform, &self.dictionary) {
            (Some(kind), _) => kind,
            (None, None) => self.kinds[row],
            (None, Some(dictionary)) => return dictionary.entry(self.words[row]),
        };
        match kind {
            Kind::Null => Value::Null,
            Kind::Boolean => Value::Boolean(self.words[row] != 0),
            Kind::Whole => self.words[row].into(),
            Kind::Float => Value::Float(f64::from_bits(self.words[row] as u64)),
            Kind::Time => match self.nanos.get(row) {
                None | Some(0) => Value::Time(Time(self.words[row])),
                Some(&nanos) => Value::PreciseTime(PreciseTime { time: Time(self.words[row]), nanos }),
            },
            Kind::Date => Value::Date(Date(self.words[row] as i32)),
            Kind::TimeOfDay => Value::TimeOfDay(TimeOfDay(self.words[row])),
            // SAFETY: as for text.
            Kind::Json => Value::Json(unsafe { str::from_utf8_unchecked(self.strings.get(row)) }),
            // SAFETY: a text row comes from a `&str` in `push`, or was checked in `try_from`.
            Kind::Text => Value::Text(unsafe { str::from_utf8_unchecked(self.strings.get(row)) }),
            Kind::Bytes => Value::Bytes(self.strings.get(row)),
            Kind::Wide => Value::Whole(self.strings.get(row).try_into().map_or(0, i128::from_le_bytes)),
            Kind::Decimal => Value::Decimal(self.decimal(row)),
        }
    }

    /// The values in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }
}

fn without_last_zeros(mut nanos: Vec<u32>) -> Vec<u32> {
    nanos.truncate(nanos.iter().rposition(|&nanos| nanos != 0).map_or(0, |last| last + 1));
    nanos
}
