//! The values of an instruction, in the form that loops are fastest on.

use std::borrow::Cow;

use millrace_data::{Column, Date, Decimal, Kind, PreciseTime, Time, TimeOfDay, Value};
use millrace_sdk::ColumnParts;
use millrace_sdk::bulk::gather;

/// SQL's three truths. In this order, `AND` is the least of its terms, and `OR` the greatest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Truth {
    #[default]
    False,
    Null,
    True,
}

impl Truth {
    #[inline(always)]
    pub fn of(value: Value) -> Self {
        if let Value::Boolean(truth) = value { truth.into() } else { Self::Null }
    }

    #[inline(always)]
    pub fn opposite(self) -> Self {
        if self == Self::Null { Self::Null } else { (self == Self::False).into() }
    }

    #[inline(always)]
    fn value(self) -> Value<'static> {
        if self == Self::Null { Value::Null } else { Value::Boolean(self == Self::True) }
    }
}

impl From<bool> for Truth {
    #[inline(always)]
    fn from(truth: bool) -> Self {
        if truth { Self::True } else { Self::False }
    }
}

/// What a word of 64 bits stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Whole,
    /// Its bits.
    Float,
    /// Its digits, of which this many follow the point.
    Decimal(u8),
    Date,
    TimeOfDay,
    /// A time, in milliseconds.
    Millis,
    /// A time, in nanoseconds.
    Nanos,
}

impl Encoding {
    fn of(stored: millrace_data::Words) -> Option<Self> {
        let all = [Self::Whole, Self::Float, Self::Decimal(stored.scale), Self::Date, Self::TimeOfDay, Self::Millis];
        all.into_iter().find(|encoding| encoding.kind() == stored.kind)
    }

    /// `None` for a value that no word holds.
    #[inline(always)]
    pub fn encode(value: Value) -> Option<(Self, i64)> {
        Some(match value {
            Value::Whole(whole) => (Self::Whole, whole.try_into().ok()?),
            Value::Float(float) => (Self::Float, float.to_bits() as i64),
            Value::Decimal(decimal) => (Self::Decimal(decimal.scale()), decimal.units().try_into().ok()?),
            Value::Date(date) => (Self::Date, date.0.into()),
            Value::TimeOfDay(time) => (Self::TimeOfDay, time.0),
            Value::Time(time) => (Self::Millis, time.0),
            Value::PreciseTime(time) => (Self::Nanos, time.as_nanos().try_into().ok()?),
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn decode(self, word: i64) -> Value<'static> {
        const NANOS: i64 = PreciseTime::NANOS as i64;
        match self {
            Self::Whole => word.into(),
            Self::Float => float(word).into(),
            Self::Decimal(scale) => Decimal::new(word.into(), scale).into(),
            Self::Date => Date(word as i32).into(),
            Self::TimeOfDay => TimeOfDay(word).into(),
            Self::Millis => Time(word).into(),
            Self::Nanos => {
                PreciseTime { time: Time(word.div_euclid(NANOS)), nanos: word.rem_euclid(NANOS) as u32 }.into()
            }
        }
    }

    pub fn kind(self) -> Kind {
        self.decode(0).kind()
    }
}

#[inline(always)]
pub fn float(word: i64) -> f64 {
    f64::from_bits(word as u64)
}

#[derive(Clone)]
pub struct Words<'a> {
    pub encoding: Encoding,
    /// That of a null is unspecified.
    pub words: Cow<'a, [i64]>,
    /// Which rows have a value, unless all do.
    pub valid: Option<Vec<bool>>,
}

#[derive(Clone)]
pub enum Vector<'a> {
    /// The same in every row.
    Constant(Value<'a>),
    Truths(Vec<Truth>),
    Words(Words<'a>),
    /// Text, values of several kinds, and numbers that no word holds.
    Column(Cow<'a, Column>),
}

impl<'a> Vector<'a> {
    pub const NULL: Vector<'static> = Vector::Constant(Value::Null);

    pub fn of(column: Cow<'a, Column>) -> Self {
        if let Some(stored) = column.as_words()
            && let Some(encoding) = Encoding::of(stored)
            && column.has(|kind| kind != Kind::Null)
        {
            let valid =
                (!stored.kinds.is_empty()).then(|| stored.kinds.iter().map(|&kind| kind != Kind::Null).collect());
            let words = match column {
                Cow::Borrowed(column) => column.as_words().map_or(&[][..], |stored| stored.words).into(),
                Cow::Owned(column) => column.into_words().into(),
            };
            return Self::Words(Words { encoding, words, valid });
        }
        let Some(first) = column.iter().find(|value| !value.is_null()) else { return Self::NULL };
        let kind = first.kind();
        let encoding = Encoding::encode(first).map(|(encoding, _)| encoding);
        if encoding.is_none() && kind != Kind::Boolean || column.has(|other| other != kind && other != Kind::Null) {
            return Self::Column(column);
        }
        let words = match encoding {
            None => return Self::Truths(truths_of(&column)),
            Some(Encoding::Decimal(scale)) => decimal_words(&column, scale),
            Some(encoding) => copied_words(&column, encoding),
        };
        words.map_or(Self::Column(column), Self::Words)
    }

    pub fn of_words(encoding: Encoding, words: Vec<i64>, valid: Option<Vec<bool>>) -> Self {
        Self::Words(Words { encoding, words: words.into(), valid })
    }

    /// Null where `valid` says that there is no value.
    pub fn of_truths(mut truths: Vec<Truth>, valid: Option<&[bool]>) -> Self {
        for (truth, &is_valid) in truths.iter_mut().zip(valid.unwrap_or_default()) {
            *truth = if is_valid { *truth } else { Truth::Null };
        }
        Self::Truths(truths)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        match self {
            Self::Constant(value) => *value,
            Self::Truths(truths) => truths[row].value(),
            Self::Words(Words { valid: Some(valid), .. }) if !valid[row] => Value::Null,
            Self::Words(Words { encoding, words, .. }) => encoding.decode(words[row]),
            Self::Column(column) => column.get(row),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Constant(Value::Null))
    }

    /// The values of a boolean.
    pub fn truths(&self, rows: usize) -> Cow<'_, [Truth]> {
        match self {
            Self::Truths(truths) => truths.into(),
            Self::Constant(value) => vec![Truth::of(*value); rows].into(),
            _ => (0..rows).map(|row| Truth::of(self.get(row))).collect(),
        }
    }

    /// Whether each value is null.
    pub fn nulls(&self, rows: usize) -> Vec<Truth> {
        match self {
            Self::Constant(value) => vec![value.is_null().into(); rows],
            Self::Truths(truths) => truths.iter().map(|&truth| (truth == Truth::Null).into()).collect(),
            Self::Words(Words { valid: Some(valid), .. }) => valid.iter().map(|&is_valid| (!is_valid).into()).collect(),
            Self::Column(column) if column.has(|kind| kind == Kind::Null) => {
                column.iter().map(|value| value.is_null().into()).collect()
            }
            Self::Words(_) | Self::Column(_) => vec![Truth::False; rows],
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Constant(value) => Self::Constant(*value),
            Self::Truths(truths) => Self::Truths(gather(truths, rows)),
            Self::Words(Words { encoding, words, valid }) => {
                Self::of_words(*encoding, gather(words, rows), valid.as_ref().map(|valid| gather(valid, rows)))
            }
            Self::Column(column) => Self::Column(Cow::Owned(column.take(rows))),
        }
    }

    /// Takes a value for each entry of a dictionary, and gives one for each code. `None` if those might be large.
    pub fn spread(self, codes: &[i64]) -> Option<Self> {
        let Self::Column(entries) = self else {
            return Some(self.take(&Vec::from_iter(codes.iter().map(|&code| code as u32))));
        };
        let mut entries = entries.into_owned();
        entries.expand_dictionary();
        entries.suits_dictionary().then(|| Self::Column(Cow::Owned(Column::of_codes(&entries.into(), codes.into()))))
    }

    pub fn into_column(self, rows: usize) -> Column {
        match self {
            Self::Column(column) => column.into_owned(),
            Self::Truths(truths) if !truths.contains(&Truth::Null) => {
                Column::of_booleans(truths.iter().map(|&truth| truth == Truth::True))
            }
            Self::Words(Words { encoding, words, valid }) if encoding != Encoding::Nanos => {
                let scale = if let Encoding::Decimal(scale) = encoding { scale } else { 0 };
                Column::of_words(encoding.kind(), scale, words.into_owned(), valid.as_deref())
                    .expect("a column holds these as words too")
            }
            other => (0..rows).map(|row| other.get(row)).collect(),
        }
    }
}

fn truths_of(column: &Column) -> Vec<Truth> {
    match column.words(Kind::Boolean) {
        Some(words) => words.iter().map(|&word| (word != 0).into()).collect(),
        None => column.iter().map(Truth::of).collect(),
    }
}

/// Takes decimals and nulls. `None` unless a word holds each at this scale.
fn decimal_words(column: &Column, scale: u8) -> Option<Words<'static>> {
    let mut words = vec![0; column.len()];
    let mut valid = None;
    for (row, word) in words.iter_mut().enumerate() {
        match column.get(row) {
            Value::Decimal(decimal) if decimal.scale() == scale => *word = decimal.units().try_into().ok()?,
            Value::Null => valid.get_or_insert_with(|| vec![true; column.len()])[row] = false,
            _ => return None,
        }
    }
    Some(Words { encoding: Encoding::Decimal(scale), words: words.into(), valid })
}

/// Takes nulls and one other kind, which a column holds as words. `None` for a precise time that no word holds.
fn copied_words(column: &Column, mut encoding: Encoding) -> Option<Words<'static>> {
    let ColumnParts { kinds, mut words, nanos, .. } = column.clone().into();
    let has_nulls = kinds.contains(&(Kind::Null as u8));
    let valid = has_nulls.then(|| kinds.iter().map(|&kind| kind != Kind::Null as u8).collect());
    if !nanos.is_empty() {
        encoding = Encoding::Nanos;
        for (word, nanos) in words.iter_mut().zip(nanos.into_iter().chain(std::iter::repeat(0))) {
            *word = word.checked_mul(PreciseTime::NANOS.into())?.checked_add(nanos.into())?;
        }
    }
    Some(Words { encoding, words: words.into(), valid })
}
