//! What the numbers and bytes of an array stand for.

use millrace_data::{Field, FieldType};
use plugin_shared::logical::{Unit, decimal_type};

/// What a leaf's numbers or bytes stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Null,
    Boolean,
    Signed,
    Unsigned,
    Float,
    HalfFloat,
    Decimal {
        precision: usize,
        scale: usize,
    },
    Text,
    Json,
    Uuid,
    Bytes,
    Date,
    TimeOfDay(Unit),
    Instant(Unit),
    /// What a clock showed, in no stated zone.
    LocalTime(Unit),
    /// Nanoseconds since midnight, and a Julian day.
    Int96,
    /// Months, days and milliseconds.
    Interval,
    Duration(Unit),
}

impl Meaning {
    pub fn field_type(self) -> FieldType {
        match self {
            Self::Null => FieldType::Null,
            Self::Boolean => FieldType::Boolean,
            Self::Signed | Self::Unsigned => FieldType::Whole,
            Self::Float | Self::HalfFloat => FieldType::Float,
            Self::Decimal { precision, scale } => decimal_type(precision, scale),
            Self::Text | Self::Uuid => FieldType::Text,
            Self::Json => FieldType::Any,
            Self::Bytes => FieldType::Bytes,
            Self::Date => FieldType::Date,
            Self::TimeOfDay(_) => FieldType::TimeOfDay,
            Self::Instant(_) | Self::LocalTime(_) | Self::Int96 => FieldType::Time,
            Self::Interval | Self::Duration(_) => FieldType::Interval,
        }
    }
}

#[derive(Clone)]
pub enum Shape {
    Leaf(Meaning),
    List(Box<Shape>),
    Struct(Vec<(String, Shape)>),
    Map { key: Box<Shape>, value: Box<Shape> },
}

impl Shape {
    pub fn field_type(&self) -> FieldType {
        match self {
            Self::Leaf(meaning) => meaning.field_type(),
            Self::List(element) => FieldType::Array(element.field_type().into()),
            Self::Struct(members) => {
                FieldType::Struct(members.iter().map(|(name, member)| Field::new(name, member.field_type())).collect())
            }
            Self::Map { value, .. } => FieldType::Map(value.field_type().into()),
        }
    }
}
