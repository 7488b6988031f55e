//! What a Parquet field's values stand for.
//!
//! The library is shown a schema without annotations on its leaves, and so gives them as they are stored. Its own
//! conversions would fail a whole file for one value, and cannot hold both the digits and the years of an INT96.

use std::slice;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow_schema::{DataType, FieldRef};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type, TypePtr};
use plugin_shared::logical::Unit;

use crate::arrow::shape::{Meaning, Shape};

impl Meaning {
    fn of_parquet(leaf: &ColumnDescriptor) -> Self {
        let unit = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => Unit::Millis,
            TimeUnit::MICROS => Unit::Micros,
            TimeUnit::NANOS => Unit::Nanos,
        };
        // Older writers give only the converted type, which the library also derives from the logical one.
        match (leaf.logical_type_ref(), leaf.converted_type()) {
            (Some(LogicalType::Unknown), _) => Self::Null,
            (Some(LogicalType::Timestamp(about)), _) if about.is_adjusted_to_u_t_c => Self::Instant(unit(&about.unit)),
            (Some(LogicalType::Timestamp(about)), _) => Self::LocalTime(unit(&about.unit)),
            (Some(LogicalType::Time(about)), _) => Self::TimeOfDay(unit(&about.unit)),
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::HalfFloat,
            (_, ConvertedType::UTF8 | ConvertedType::ENUM) => Self::Text,
            (_, ConvertedType::JSON) => Self::Json,
            (_, ConvertedType::DECIMAL) => Self::Decimal {
                precision: leaf.type_precision().max(0) as usize,
                scale: leaf.type_scale().max(0) as usize,
            },
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::TIME_MILLIS) => Self::TimeOfDay(Unit::Millis),
            (_, ConvertedType::TIME_MICROS) => Self::TimeOfDay(Unit::Micros),
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Instant(Unit::Millis),
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Instant(Unit::Micros),
            (_, ConvertedType::INTERVAL) => Self::Interval,
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            _ => match leaf.physical_type() {
                Physical::BOOLEAN => Self::Boolean,
                Physical::INT32 | Physical::INT64 => Self::Signed,
                Physical::INT96 => Self::Int96,
                Physical::FLOAT | Physical::DOUBLE => Self::Float,
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => Self::Bytes,
            },
        }
    }
}

impl Shape {
    /// `nesting` is how the library lays a field out. It takes that field's leaves, in order.
    pub fn of_parquet(nesting: &DataType, leaves: &mut slice::Iter<ColumnDescPtr>) -> Result<Self> {
        let mut inner = |field: &FieldRef| Self::of_parquet(field.data_type(), leaves);
        Ok(match nesting {
            DataType::List(element) => Self::List(inner(element)?.into()),
            DataType::Struct(members) => Self::Struct(
                members.iter().map(|member| Ok((member.name().clone(), inner(member)?))).collect::<Result<_>>()?,
            ),
            DataType::Map(entry, _) => match entry.data_type() {
                DataType::Struct(parts) if let [key, value] = &parts[..] => {
                    Self::Map { key: inner(key)?.into(), value: inner(value)?.into() }
                }
                _ => bail!("a map's entries are not keys and values"),
            },
            _ => Self::Leaf(Meaning::of_parquet(leaves.next().context("a field has no column")?)),
        })
    }
}

/// The same field, with no annotation on any leaf.
pub fn without_meanings(field: &Type) -> Result<TypePtr> {
    let repetition = field.get_basic_info().repetition();
    let &Type::PrimitiveType { physical_type, type_length, .. } = field else {
        return with_members(
            field,
            field.get_fields().iter().map(|member| without_meanings(member)).collect::<Result<_>>()?,
        );
    };
    let leaf = match physical_type {
        // The two are encoded alike.
        Physical::INT96 => Type::primitive_type_builder(field.name(), Physical::FIXED_LEN_BYTE_ARRAY).with_length(12),
        _ => Type::primitive_type_builder(field.name(), physical_type).with_length(type_length),
    };
    Ok(leaf.with_repetition(repetition).build()?.into())
}

/// The same group, with other members.
pub fn with_members(group: &Type, members: Vec<TypePtr>) -> Result<TypePtr> {
    let about = group.get_basic_info();
    let group = Type::group_type_builder(group.name()).with_converted_type(about.converted_type());
    Ok(group.with_repetition(about.repetition()).with_fields(members).build()?.into())
}

/// Has byte strings read as views or as codes, so that a dictionary's long entry takes no room for each row.
pub fn with_strings_as(field: &FieldRef, strings: &DataType) -> FieldRef {
    let inner = |field| with_strings_as(field, strings);
    let ty = match field.data_type() {
        DataType::Binary => strings.clone(),
        DataType::List(element) => DataType::List(inner(element)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
        DataType::Map(entry, is_sorted) => DataType::Map(inner(entry), *is_sorted),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}
