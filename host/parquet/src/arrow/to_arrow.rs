//! Columns as arrays of plain numbers and bytes. A file's schema says what those stand for.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray, MapArray,
    StructArray,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{Field as ArrowField, FieldRef};
use millrace_connector::column_type::ColumnType;
use millrace_connector::nested::Parts;
use millrace_data::{Caster, Column, Decimal, Kind, Packed, Value};
use plugin_shared::datum::json::write_value;
use plugin_shared::logical::Unit;

/// Values from before their column widened are cast to its type.
pub fn array(column: &Column, ty: &ColumnType, caster: &mut Caster) -> Result<ArrayRef> {
    let field_type = ty.field_type();
    let mut failure = None;
    let column = &*caster.column(column, &field_type, |_, cause| failure = Some(cause));
    if let Some(cause) = failure {
        bail!("{cause}");
    }
    let nulls = column.has(|kind| kind == Kind::Null).then(|| column.iter().map(|value| !value.is_null()).collect());
    Ok(match *ty {
        ColumnType::Boolean => {
            Arc::new(BooleanArray::new(column.iter().map(|value| value == Value::Boolean(true)).collect(), nulls))
        }
        ColumnType::Whole if let Some(words) = column.words(Kind::Whole) => Arc::new(Int64Array::from(words.to_vec())),
        ColumnType::Whole => {
            let whole = |value| if let Value::Whole(whole) = value { whole as i64 } else { 0 };
            Arc::new(Int64Array::new(column.iter().map(whole).collect(), nulls))
        }
        ColumnType::Float if let Some(words) = column.words(Kind::Float) => {
            Arc::new(Float64Array::from_iter_values(words.iter().map(|&bits| f64::from_bits(bits as u64))))
        }
        ColumnType::Float => {
            Arc::new(Float64Array::new(column.iter().map(|value| value.as_f64().unwrap_or(0.0)).collect(), nulls))
        }
        ColumnType::Decimal { precision, scale } => {
            let units = |value| if let Value::Decimal(decimal) = value { decimal.units() } else { 0 };
            let units = match column.decimals() {
                Some(decimals) => decimals.map(Decimal::units).collect(),
                None => column.iter().map(units).collect(),
            };
            let decimals = Decimal128Array::new(units, nulls);
            Arc::new(decimals.with_precision_and_scale(precision, scale.try_into()?)?)
        }
        ColumnType::Date => {
            let days = |value| if let Value::Date(date) = value { date.0 } else { 0 };
            Arc::new(Int32Array::new(column.iter().map(days).collect(), nulls))
        }
        ColumnType::TimeOfDay(unit) => {
            let ticks = |value| if let Value::TimeOfDay(time) = value { unit.ticks_of_day(time) } else { 0 };
            Arc::new(Int64Array::new(column.iter().map(ticks).collect(), nulls))
        }
        ColumnType::Time(Unit::Millis) if let Some(words) = column.words(Kind::Time) => {
            Arc::new(Int64Array::from(words.to_vec()))
        }
        ColumnType::Time(unit) => {
            let ticks = |value: Value| value.as_time().and_then(|time| unit.ticks(time)).unwrap_or(0);
            Arc::new(Int64Array::new(column.iter().map(ticks).collect(), nulls))
        }
        ColumnType::Text if let Some(texts) = column.texts() => strings(texts.clone(), None)?,
        ColumnType::Text | ColumnType::Bytes => strings(column.iter().map(bytes_of).collect(), nulls)?,
        ColumnType::Json => strings(column.iter().map(json_of).collect(), nulls)?,
        ColumnType::Array(_) | ColumnType::Struct(_) | ColumnType::Map(_) => {
            nested(Parts::of(column, &field_type, caster), ty, nulls, caster)?
        }
    })
}

fn bytes_of(value: Value<'_>) -> &[u8] {
    match value {
        Value::Text(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        _ => &[],
    }
}

fn json_of(value: Value) -> String {
    let mut json = String::new();
    write_value(value, &mut json);
    json
}

fn strings(strings: Packed, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let (data, ends) = strings.into_parts();
    Ok(Arc::new(BinaryArray::try_new(offsets(&ends)?, Buffer::from_vec(data), nulls)?))
}

fn offsets(ends: &[u32]) -> Result<OffsetBuffer<i32>> {
    i32::try_from(ends.last().copied().unwrap_or(0))?;
    Ok(OffsetBuffer::new(std::iter::once(0).chain(ends.iter().map(|&end| end as i32)).collect()))
}

pub fn field_of(name: &str, array: &ArrayRef, is_nullable: bool) -> FieldRef {
    ArrowField::new(name, array.data_type().clone(), is_nullable).into()
}

fn nested(parts: Parts, ty: &ColumnType, nulls: Option<NullBuffer>, caster: &mut Caster) -> Result<ArrayRef> {
    Ok(match ty {
        ColumnType::Array(element) => {
            let elements = array(&parts.columns[0], element, caster)?;
            Arc::new(ListArray::try_new(field_of("element", &elements, true), offsets(&parts.ends)?, elements, nulls)?)
        }
        ColumnType::Map(value) => {
            let keys = strings(parts.keys, None)?;
            let values = array(&parts.columns[0], value, caster)?;
            let entries = StructArray::try_new(
                vec![field_of("key", &keys, false), field_of("value", &values, true)].into(),
                vec![keys, values],
                None,
            )?;
            let entry = field_of("key_value", &(Arc::new(entries.clone()) as ArrayRef), false);
            Arc::new(MapArray::try_new(entry, offsets(&parts.ends)?, entries, nulls, false)?)
        }
        ColumnType::Struct(members) => {
            let arrays = members.iter().zip(&parts.columns).map(|((_, ty), column)| array(column, ty, caster));
            let arrays: Vec<ArrayRef> = arrays.collect::<Result<_>>()?;
            let fields = members.iter().zip(&arrays).map(|((name, _), array)| field_of(name, array, true));
            Arc::new(StructArray::try_new(fields.collect(), arrays, nulls)?)
        }
        _ => bail!("{ty} is not a nested type"),
    })
}
