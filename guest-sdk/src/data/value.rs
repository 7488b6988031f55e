use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{Date, Decimal, Kind, PreciseTime, Time, TimeOfDay, Zone};

/// One cell of a table.
///
/// ```
/// use millrace_sdk::Value;
///
/// assert_eq!(Value::from(7), Value::Whole(7));
/// assert_eq!(Value::from(None::<f64>), Value::Null);
/// assert_eq!(Value::parse_number("2.5"), Some(Value::Float(2.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value<'a> {
    /// A missing value.
    #[default]
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Whole(i128),
    /// A float.
    Float(f64),
    /// A point in time.
    Time(Time),
    /// Text.
    Text(&'a str),
    /// Bytes.
    Bytes(&'a [u8]),
    /// An exact decimal.
    Decimal(Decimal),
    /// A day, in no zone.
    Date(Date),
    /// A time of day, in no zone.
    TimeOfDay(TimeOfDay),
    /// A point in time that has digits below the millisecond. [`Row::get`](crate::Row::get) rounds it down.
    PreciseTime(PreciseTime),
    /// An array or an object, as JSON on one line. [`Row::get`](crate::Row::get) gives it as text.
    Json(&'a str),
}

impl<'a> Value<'a> {
    /// Reads a whole number, or else a finite float.
    #[inline]
    pub fn parse_number(text: &str) -> Option<Value<'static>> {
        if let Ok(whole) = text.parse::<i64>() {
            return Some(whole.into());
        }
        if text.len() > 18
            && let Ok(wide) = text.parse()
        {
            return Some(Value::Whole(wide));
        }
        text.parse::<f64>().ok().filter(|float| float.is_finite()).map(Value::Float)
    }

    /// Whether the value is missing.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }

    /// A number of any kind, as a float.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        match self {
            // Converting 128 bits is a library call.
            Value::Whole(whole) => {
                Some(i64::try_from(whole).map_or_else(|_| wide_as_float(whole), |small| small as f64))
            }
            Value::Float(float) => Some(float),
            Value::Decimal(decimal) => Some(decimal.to_f64()),
            _ => None,
        }
    }

    /// The text, if that is what this is.
    #[inline]
    pub fn as_text(self) -> Option<&'a str> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The time with all its digits, if that is what this is.
    #[inline]
    pub fn as_time(self) -> Option<PreciseTime> {
        match self {
            Value::Time(time) => Some(time.into()),
            Value::PreciseTime(time) => Some(time),
            _ => None,
        }
    }

    /// A time in whole milliseconds, and an array or an object as text.
    #[inline]
    pub fn plain(self) -> Self {
        match self {
            Value::PreciseTime(precise) => Value::Time(precise.time),
            Value::Json(json) => Value::Text(json),
            other => other,
        }
    }

    /// How the value is stored in a column.
    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Value::Null => Kind::Null,
            Value::Boolean(_) => Kind::Boolean,
            Value::Whole(whole) if i64::try_from(whole).is_ok() => Kind::Whole,
            Value::Whole(_) => Kind::Wide,
            Value::Float(_) => Kind::Float,
            Value::Time(_) | Value::PreciseTime(_) => Kind::Time,
            Value::Date(_) => Kind::Date,
            Value::TimeOfDay(_) => Kind::TimeOfDay,
            Value::Json(_) => Kind::Json,
            Value::Text(_) => Kind::Text,
            Value::Bytes(_) => Kind::Bytes,
            Value::Decimal(_) => Kind::Decimal,
        }
    }

    /// One form for values that group together: `2.0` becomes `2`, and all NaNs one NaN.
    #[inline]
    pub fn canonical(self) -> Self {
        match self {
            Value::Float(float) if float.is_nan() => Value::Float(f64::NAN),
            Value::PreciseTime(time) => time.into(),
            Value::Float(float) if float.fract() == 0.0 && float.abs() < 1e38 => Value::Whole(float as i128),
            Value::Decimal(decimal) => match decimal.trimmed() {
                whole if whole.scale() == 0 => Value::Whole(whole.units()),
                trimmed => Value::Decimal(trimmed),
            },
            other => other,
        }
    }

    /// A total order: null, booleans, numbers (NaN last), times, text, bytes, dates, times of day, JSON.
    #[inline]
    pub fn compare(self, other: Value<'_>) -> Ordering {
        match (self, other) {
            (Value::Whole(a), Value::Whole(b)) => a.cmp(&b),
            (Value::Float(a), Value::Float(b)) => compare_floats(a, b),
            (Value::Whole(a), Value::Float(b)) => compare_mixed(a, b),
            (Value::Float(a), Value::Whole(b)) => compare_mixed(b, a).reverse(),
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Json(a), Value::Json(b)) => super::nested_order::compare(a, b),
            (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
            (Value::Time(a), Value::Time(b)) => a.cmp(&b),
            (Value::Time(_) | Value::PreciseTime(_), Value::Time(_) | Value::PreciseTime(_)) => {
                self.as_time().cmp(&other.as_time())
            }
            (Value::Date(a), Value::Date(b)) => a.cmp(&b),
            (Value::TimeOfDay(a), Value::TimeOfDay(b)) => a.cmp(&b),
            (Value::Boolean(a), Value::Boolean(b)) => a.cmp(&b),
            (Value::Decimal(a), b) => compare_decimal(a, b),
            (a, Value::Decimal(b)) => compare_decimal(b, a).reverse(),
            (a, b) => a.kind().rank().cmp(&b.kind().rank()),
        }
    }
}

/// Were it inlined, the compiler would make the call for every number.
#[cold]
#[inline(never)]
fn wide_as_float(whole: i128) -> f64 {
    whole as f64
}

#[inline]
fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// Exact, although large whole numbers round on their way to a float.
fn compare_mixed(whole: i128, float: f64) -> Ordering {
    compare_floats(whole as f64, float).then_with(|| whole.cmp(&(float as i128)))
}

/// A float with a fraction stands for its shortest decimal, so that 0.1 is 0.10.
fn compare_decimal(decimal: Decimal, other: Value) -> Ordering {
    match other {
        Value::Decimal(other) => decimal.cmp(&other),
        Value::Whole(whole) => decimal.compare_with_whole(whole),
        Value::Float(float) => compare_floats(decimal.to_f64(), float).then_with(|| match other.canonical() {
            Value::Whole(whole) => decimal.compare_with_whole(whole),
            _ => Decimal::from_f64(float).map_or(Ordering::Equal, |shortest| decimal.cmp(&shortest)),
        }),
        _ => Kind::Decimal.rank().cmp(&other.kind().rank()),
    }
}

/// Null shows as nothing, a time in RFC 3339 at UTC, and bytes in hexadecimal.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Value::Null => Ok(()),
            Value::Boolean(boolean) => write!(f, "{boolean}"),
            Value::Whole(whole) => f.write_str(itoa::Buffer::new().format(whole)),
            Value::Float(float) => match quick_spelling(float, &mut zmij::Buffer::new()) {
                Some(text) => f.write_str(text),
                None => write!(f, "{float:?}"),
            },
            Value::Time(time) => write!(f, "{}", Zone::UTC.local(time)),
            Value::PreciseTime(PreciseTime { time, nanos }) => write!(f, "{}", Zone::UTC.local(time).with_nanos(nanos)),
            Value::Date(date) => date.fmt(f),
            Value::TimeOfDay(time) => time.fmt(f),
            Value::Text(text) | Value::Json(text) => f.write_str(text),
            Value::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
            Value::Decimal(decimal) => decimal.fmt(f),
        }
    }
}

/// What `{:?}` gives, in a fraction of the time. `None` where `zmij` could differ: in an exponent, or in the last digit of a
/// number that lies halfway between two spellings. Those have 16 digits or more, and at most 22 bits after the point.
#[inline]
pub(crate) fn quick_spelling(float: f64, buffer: &mut zmij::Buffer) -> Option<&str> {
    let has_no_exponent = float == 0.0 || (1e-4..1e16).contains(&float.abs());
    let may_be_halfway = |text: &str| text.len() > 16 && (float * f64::from(1 << 22)).fract() == 0.0;
    has_no_exponent.then(|| buffer.format_finite(float)).filter(|text| !may_be_halfway(text))
}

macro_rules! value_from {
    ($($variant:ident: $($type:ty),+;)+) => {$($(
        impl<'a> From<$type> for Value<'a> {
            #[inline]
            fn from(value: $type) -> Self {
                Value::$variant(value.into())
            }
        }
    )+)+};
}

value_from! {
    Boolean: bool;
    Whole: i8, u8, i16, u16, i32, u32, i64, u64, i128;
    Float: f32, f64;
    Time: Time;
    Text: &'a str;
    Bytes: &'a [u8];
    Decimal: Decimal;
    Date: Date;
    TimeOfDay: TimeOfDay;
}

/// A time in whole milliseconds is always a [`Value::Time`].
impl From<PreciseTime> for Value<'_> {
    #[inline]
    fn from(precise: PreciseTime) -> Self {
        if precise.nanos == 0 { Value::Time(precise.time) } else { Value::PreciseTime(precise) }
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Value::Text(text)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

/// A [`Value`] that outlives its table. It is ordered and hashed as [`Value::compare`] orders.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the variants are those of `Value`")]
pub enum OwnedValue {
    #[default]
    Null,
    Boolean(bool),
    Whole(i128),
    Float(f64),
    Time(Time),
    Text(Box<str>),
    Bytes(Box<[u8]>),
    Decimal(Decimal),
    Date(Date),
    TimeOfDay(TimeOfDay),
    PreciseTime(PreciseTime),
    Json(Box<str>),
}

impl OwnedValue {
    /// Borrows the value.
    #[inline]
    pub fn get(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(boolean) => Value::Boolean(*boolean),
            Self::Whole(whole) => Value::Whole(*whole),
            Self::Float(float) => Value::Float(*float),
            Self::Time(time) => Value::Time(*time),
            Self::Text(text) => Value::Text(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::Decimal(decimal) => Value::Decimal(*decimal),
            Self::Date(date) => Value::Date(*date),
            Self::TimeOfDay(time) => Value::TimeOfDay(*time),
            Self::PreciseTime(time) => Value::PreciseTime(*time),
            Self::Json(json) => Value::Json(json),
        }
    }
}

impl From<Value<'_>> for OwnedValue {
    #[inline]
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Boolean(boolean) => Self::Boolean(boolean),
            Value::Whole(whole) => Self::Whole(whole),
            Value::Float(float) => Self::Float(float),
            Value::Time(time) => Self::Time(time),
            Value::Text(text) => Self::Text(text.into()),
            Value::Bytes(bytes) => Self::Bytes(bytes.into()),
            Value::Decimal(decimal) => Self::Decimal(decimal),
            Value::Date(date) => Self::Date(date),
            Value::TimeOfDay(time) => Self::TimeOfDay(time),
            Value::PreciseTime(time) => Self::PreciseTime(time),
            Value::Json(json) => Self::Json(json.into()),
        }
    }
}

impl Ord for OwnedValue {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Whole(one), Self::Whole(other)) => one.cmp(other),
            (Self::Null, Self::Null) => Ordering::Equal,
            _ => self.get().compare(other.get()),
        }
    }
}

impl PartialOrd for OwnedValue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for OwnedValue {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for OwnedValue {}

impl Hash for OwnedValue {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self.get().canonical() {
            Value::Null => {}
            Value::Boolean(boolean) => boolean.hash(hasher),
            Value::Whole(whole) if whole.unsigned_abs() < 1 << 64 => whole.hash(hasher),
            // Near the end of `i128`, an equal float has no whole form.
            Value::Whole(whole) => (whole as f64).to_bits().hash(hasher),
            Value::Float(float) => float.to_bits().hash(hasher),
            Value::Time(time) => time.hash(hasher),
            Value::PreciseTime(time) => time.hash(hasher),
            Value::Date(date) => date.hash(hasher),
            Value::TimeOfDay(time) => time.hash(hasher),
            Value::Text(text) => text.hash(hasher),
            Value::Json(json) => super::nested_order::canonical(json).hash(hasher),
            Value::Bytes(bytes) => bytes.hash(hasher),
            Value::Decimal(decimal) => decimal.to_f64().to_bits().hash(hasher),
        }
    }
}
