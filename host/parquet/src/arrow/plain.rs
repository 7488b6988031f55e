//! Arrow's many types as the few plain ones that [`from_arrow`](super::from_arrow) takes, each with its meaning.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Decimal256Type, Int8Type, Int16Type, Int32Type, Int64Type, UInt8Type, UInt16Type,
};
use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, ArrowPrimitiveType, FixedSizeBinaryArray, ListArray, MapArray, StructArray,
    make_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer, i256};
use arrow_schema::{DataType, Field, TimeUnit};
use millrace_connector::typed::values::{MOST_COLUMN_BYTES, TOO_LARGE};
use plugin_shared::logical::{DAY, Unit};

use super::shape::{Meaning, Shape};
use super::to_arrow::field_of;

/// Seconds are made milliseconds.
fn unit_of(unit: &TimeUnit) -> Unit {
    match unit {
        TimeUnit::Second | TimeUnit::Millisecond => Unit::Millis,
        TimeUnit::Microsecond => Unit::Micros,
        TimeUnit::Nanosecond => Unit::Nanos,
    }
}

pub fn shape_of(field: &Field) -> Result<Shape> {
    match (field.metadata().get("ARROW:extension:name").map(String::as_str), field.data_type()) {
        (Some("arrow.uuid"), DataType::FixedSizeBinary(16)) => Ok(Shape::Leaf(Meaning::Uuid)),
        (Some("arrow.json"), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) => {
            Ok(Shape::Leaf(Meaning::Json))
        }
        (_, ty) => shape_of_type(ty),
    }
}

fn shape_of_type(ty: &DataType) -> Result<Shape> {
    use DataType::*;
    Ok(Shape::Leaf(match ty {
        List(element) | LargeList(element) | FixedSizeList(element, _) => {
            return Ok(Shape::List(shape_of(element)?.into()));
        }
        Struct(members) => {
            let members = members.iter().map(|member| Ok((member.name().clone(), shape_of(member)?)));
            return members.collect::<Result<_>>().map(Shape::Struct);
        }
        Map(entry, _)
            if let Struct(parts) = entry.data_type()
                && let [key, value] = &parts[..] =>
        {
            return Ok(Shape::Map { key: shape_of(key)?.into(), value: shape_of(value)?.into() });
        }
        Dictionary(_, values) => return shape_of_type(values),
        Null => Meaning::Null,
        Boolean => Meaning::Boolean,
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 => Meaning::Signed,
        UInt32 | UInt64 => Meaning::Unsigned,
        Float16 => Meaning::HalfFloat,
        Float32 | Float64 => Meaning::Float,
        &(Decimal32(precision, scale @ 0..)
        | Decimal64(precision, scale @ 0..)
        | Decimal128(precision, scale @ 0..)
        | Decimal256(precision, scale @ 0..)) => {
            Meaning::Decimal { precision: precision.into(), scale: scale as usize }
        }
        Utf8 | LargeUtf8 | Utf8View => Meaning::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(1..) => Meaning::Bytes,
        Date32 | Date64 => Meaning::Date,
        Time32(unit) | Time64(unit) => Meaning::TimeOfDay(unit_of(unit)),
        Timestamp(unit, Some(_)) => Meaning::Instant(unit_of(unit)),
        Timestamp(unit, None) => Meaning::LocalTime(unit_of(unit)),
        Duration(unit) => Meaning::Duration(unit_of(unit)),
        other => bail!("its type is {other}, which cannot be read; cast it to another, or leave it out"),
    }))
}

/// The same bytes as another type.
fn as_type(array: &dyn Array, ty: DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(ty).build()?))
}

fn to_words<T: ArrowPrimitiveType>(array: &dyn Array, word: impl Fn(T::Native) -> i64) -> Result<ArrayRef> {
    Ok(Arc::new(as_type(array, T::DATA_TYPE)?.as_primitive::<T>().unary::<_, Int64Type>(word)))
}

/// Takes an array that has a [shape](shape_of).
pub fn plain(array: &dyn Array) -> Result<ArrayRef> {
    use DataType::*;
    match array.data_type() {
        Int8 => to_words::<Int8Type>(array, i64::from),
        Int16 => to_words::<Int16Type>(array, i64::from),
        UInt8 => to_words::<UInt8Type>(array, i64::from),
        UInt16 => to_words::<UInt16Type>(array, i64::from),
        Date64 => to_words::<Int64Type>(array, |millis| millis.div_euclid(DAY)),
        Time32(TimeUnit::Second) => to_words::<Int32Type>(array, |seconds| 1000 * i64::from(seconds)),
        Timestamp(TimeUnit::Second, _) | Duration(TimeUnit::Second) => {
            to_words::<Int64Type>(array, |seconds| seconds.saturating_mul(1000))
        }
        UInt32 | Date32 | Time32(_) | Decimal32(..) => as_type(array, Int32),
        UInt64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) => as_type(array, Int64),
        Float16 => as_type(array, FixedSizeBinary(2)),
        Decimal128(..=18, _) => {
            let word = |units| i64::try_from(units).unwrap_or(i64::MAX);
            Ok(Arc::new(array.as_primitive::<Decimal128Type>().unary::<_, Int64Type>(word)))
        }
        Decimal128(..) => big_endian(array.as_primitive::<Decimal128Type>().values(), i128::to_be_bytes, array.nulls()),
        Decimal256(..) => big_endian(array.as_primitive::<Decimal256Type>().values(), i256::to_be_bytes, array.nulls()),
        Utf8 => as_type(array, Binary),
        LargeUtf8 => as_type(array, LargeBinary),
        Utf8View => Ok(Arc::new(array.as_string_view().clone().to_binary_view())),
        Dictionary(..) => {
            let coded = array.as_any_dictionary();
            require_room(coded)?;
            plain(&arrow_select::take::take(coded.values(), coded.keys(), None)?)
        }
        List(_) => list(
            array.as_list::<i32>().offsets().iter().map(|&offset| offset as usize),
            array.as_list::<i32>().values(),
            array,
        ),
        LargeList(_) => list(
            array.as_list::<i64>().offsets().iter().map(|&offset| offset as usize),
            array.as_list::<i64>().values(),
            array,
        ),
        &FixedSizeList(_, size) => {
            list((0..=array.len()).map(|row| row * size as usize), array.as_fixed_size_list().values(), array)
        }
        Map(..) => {
            let map = array.as_map();
            let (offsets, entries) = own_part(map.offsets().iter().map(|&offset| offset as usize), map.entries())?;
            Ok(Arc::new(MapArray::try_new(
                field_of("entries", &entries, false),
                offsets,
                entries.as_struct().clone(),
                map.nulls().cloned(),
                false,
            )?))
        }
        Struct(members) => {
            let arrays: Vec<ArrayRef> =
                array.as_struct().columns().iter().map(|member| plain(member)).collect::<Result<_>>()?;
            let fields =
                members.iter().zip(&arrays).map(|(member, own)| field_of(member.name(), own, member.is_nullable()));
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.collect(),
                arrays.clone(),
                array.nulls().cloned(),
                array.len(),
            )?))
        }
        _ => Ok(array.slice(0, array.len())),
    }
}

/// A few bytes of keys may stand for a long value very many times.
fn require_room(coded: &dyn AnyDictionaryArray) -> Result<()> {
    let values = coded.values();
    if values.is_empty() || coded.len().saturating_mul(values.get_buffer_memory_size()) <= MOST_COLUMN_BYTES {
        return Ok(());
    }
    let length = |key: usize| match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().value(key).len(),
        DataType::LargeUtf8 => values.as_string::<i64>().value(key).len(),
        DataType::Utf8View => values.as_string_view().value(key).len(),
        _ => values.to_data().slice(key, 1).get_slice_memory_size().unwrap_or(usize::MAX),
    };
    let bytes = coded.normalized_keys().into_iter().map(length).fold(0, usize::saturating_add);
    ensure!(bytes <= MOST_COLUMN_BYTES, TOO_LARGE);
    Ok(())
}

fn big_endian<T: Copy, const N: usize>(
    units: &[T],
    bytes: impl Fn(T) -> [u8; N],
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let data = Vec::from_iter(units.iter().flat_map(|&units| bytes(units)));
    Ok(Arc::new(FixedSizeBinaryArray::try_new(N as i32, data.into(), nulls.cloned())?))
}

/// A slice of a list still has the values of all its rows. This gives just its own, and their offsets.
fn own_part(offsets: impl Iterator<Item = usize>, values: &dyn Array) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let offsets = Vec::from_iter(offsets);
    let (start, end) = (offsets[0], offsets[offsets.len() - 1]);
    i32::try_from(end - start).ok().context(TOO_LARGE)?;
    let own = OffsetBuffer::new(offsets.iter().map(|offset| (offset - start) as i32).collect());
    Ok((own, plain(&values.slice(start, end - start))?))
}

fn list(offsets: impl Iterator<Item = usize>, values: &dyn Array, list: &dyn Array) -> Result<ArrayRef> {
    let (offsets, elements) = own_part(offsets, values)?;
    Ok(Arc::new(ListArray::try_new(field_of("element", &elements, true), offsets, elements, list.nulls().cloned())?))
}
