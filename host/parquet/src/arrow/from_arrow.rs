//! Arrays of plain numbers and bytes as columns.

use std::ops::Range;

use anyhow::{Context, Error, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray, GenericBinaryArray, OffsetSizeTrait};
use arrow_buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use millrace_connector::typed::values::{self, MOST_COLUMN_BYTES, TOO_LARGE, UNFIT};
use millrace_data::time::TimeZone;
use millrace_data::{Column, Decimal, FieldType, Kind, Packed, PreciseTime, Value, units_fit};
use millrace_sdk::ColumnParts;
use plugin_shared::datum::json::{write_text, write_value};
use plugin_shared::json;
use plugin_shared::logical::{DAY, Unit, interval, units_of_bytes};
use serde_json::value::RawValue;

use super::shape::{Meaning, Shape};

const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// Which rows are null. `None` if none is.
pub type Nulls<'a> = Option<&'a NullBuffer>;

/// `outer_nulls` are those of the structs that the array lies within, which a required member does not show itself.
pub fn column(array: &dyn Array, shape: &Shape, outer_nulls: Nulls, zone: &TimeZone) -> Result<Column> {
    let nulls = NullBuffer::union(outer_nulls, array.nulls()).filter(|nulls| nulls.null_count() > 0);
    let nulls = nulls.as_ref();
    match shape {
        &Shape::Leaf(meaning) => leaf(array, meaning, nulls, zone),
        Shape::List(element) => {
            let list = array.as_list::<i32>();
            let elements = Part::of_rows(list.values(), list.offsets(), element, zone)?;
            nested(array.len(), nulls, ['[', ']'], |row, json| {
                separated(entries(list.offsets(), row), json, |index, json| elements.write(index, json))
            })
        }
        Shape::Map { key, value } => {
            let map = array.as_map();
            let keys = Part::of_rows(map.keys(), map.offsets(), key, zone)?;
            let values = Part::of_rows(map.values(), map.offsets(), value, zone)?;
            nested(array.len(), nulls, ['{', '}'], |row, json| {
                separated(entries(map.offsets(), row), json, |index, json| {
                    write_text(&keys.column.get(index).to_string(), json);
                    json.push(':');
                    values.write(index, json)
                })
            })
        }
        Shape::Struct(members) => {
            let arrays = array.as_struct().columns().iter().zip(members);
            let parts = arrays.map(|(array, (_, shape))| Part::new(array, shape, nulls, zone));
            let parts: Vec<Part> = parts.collect::<Result<_>>()?;
            nested(array.len(), nulls, ['{', '}'], |row, json| {
                separated(0..parts.len(), json, |index, json| {
                    write_text(&members[index].0, json);
                    json.push(':');
                    parts[index].write(row, json)
                })
            })
        }
    }
}

/// The same for an array that is given up. Words of 64 bits are not copied, if nothing else holds them.
pub fn into_column(array: ArrayRef, shape: &Shape, outer_nulls: Nulls, zone: &TimeZone) -> Result<Column> {
    let (&Shape::Leaf(meaning), DataType::Int64 | DataType::Float64) = (shape, array.data_type()) else {
        return column(&array, shape, outer_nulls, zone);
    };
    if meaning == Meaning::Null {
        return Ok(Column::of_nulls(array.len()));
    }
    let nulls = NullBuffer::union(outer_nulls, array.nulls()).filter(|nulls| nulls.null_count() > 0);
    let bytes = match array.as_primitive_opt::<Int64Type>() {
        Some(wholes) => wholes.values().inner().clone(),
        None => array.as_primitive::<Float64Type>().values().inner().clone(),
    };
    drop(array);
    of_words(ScalarBuffer::<i64>::from(bytes).into(), meaning, nulls.as_ref(), zone)
}

/// The values at one place within nested ones.
struct Part {
    column: Column,
    ty: FieldType,
}

impl Part {
    fn new(array: &dyn Array, shape: &Shape, outer_nulls: Nulls, zone: &TimeZone) -> Result<Self> {
        Ok(Self { column: column(array, shape, outer_nulls, zone)?, ty: shape.field_type() })
    }

    /// Only those that the rows with these offsets hold.
    fn of_rows(all: &dyn Array, offsets: &OffsetBuffer<i32>, shape: &Shape, zone: &TimeZone) -> Result<Self> {
        let start = offsets[0] as usize;
        Self::new(&all.slice(start, offsets[offsets.len() - 1] as usize - start), shape, None, zone)
    }

    /// Answers whether the value is of its type.
    fn write(&self, index: usize, json: &mut String) -> bool {
        let value = self.column.get(index);
        write_value(value, json);
        self.ty.admits(value.kind())
    }
}

/// The indexes of a row's values in a [`Part::of_rows`].
fn entries(offsets: &OffsetBuffer<i32>, row: usize) -> Range<usize> {
    (offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize
}

/// Writes values with commas between them, until one does not fit.
fn separated(mut indexes: Range<usize>, json: &mut String, write: impl Fn(usize, &mut String) -> bool) -> bool {
    let first = indexes.start;
    indexes.all(|index| {
        if index > first {
            json.push(',');
        }
        write(index, json) && json.len() <= MOST_COLUMN_BYTES
    })
}

/// `write` gives what lies between a row's brackets, and answers whether all of that fits its type.
fn nested(
    rows: usize,
    nulls: Nulls,
    [open, close]: [char; 2],
    write: impl Fn(usize, &mut String) -> bool,
) -> Result<Column> {
    let mut column = Column::with_capacity(rows);
    let mut json = String::new();
    for row in 0..rows {
        if is_null(nulls, row) {
            column.push(Value::Null);
            continue;
        }
        json.clear();
        json.push(open);
        let fits = write(row, &mut json);
        json.push(close);
        ensure!(column.size() + json.len() <= MOST_COLUMN_BYTES, TOO_LARGE);
        column.push(if fits { Value::Json(&json) } else { UNFIT });
    }
    Ok(column)
}

#[inline]
fn is_null(nulls: Nulls, row: usize) -> bool {
    nulls.is_some_and(|nulls| nulls.is_null(row))
}

fn leaf(array: &dyn Array, meaning: Meaning, nulls: Nulls, zone: &TimeZone) -> Result<Column> {
    let float = |float: f64| float.to_bits() as i64;
    let words = match array.data_type() {
        _ if meaning == Meaning::Null => return Ok(Column::of_nulls(array.len())),
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Int32 if meaning == Meaning::Unsigned => {
            array.as_primitive::<Int32Type>().values().iter().map(|&word| (word as u32).into()).collect()
        }
        DataType::Int32 => array.as_primitive::<Int32Type>().values().iter().map(|&word| word.into()).collect(),
        DataType::Int64 => array.as_primitive::<Int64Type>().values().to_vec(),
        DataType::Float32 => array
            .as_primitive::<Float32Type>()
            .values()
            .iter()
            .map(|&one| float(plugin_shared::widen_float(one)))
            .collect(),
        DataType::Float64 => array.as_primitive::<Float64Type>().values().iter().map(|&one| float(one)).collect(),
        DataType::BinaryView => return of_strings(unviewed(array.as_binary_view(), nulls)?, meaning, nulls),
        DataType::Binary => return of_strings(unsliced(array.as_binary::<i32>())?, meaning, nulls),
        DataType::LargeBinary => return of_strings(unsliced(array.as_binary::<i64>())?, meaning, nulls),
        &DataType::FixedSizeBinary(size @ 1..) => {
            let data = array.as_fixed_size_binary().value_data();
            return of_fixed_strings(&data[..array.len() * size as usize], size as usize, meaning, nulls);
        }
        other => bail!("a column is stored as {other}, which cannot be read"),
    };
    of_words(words, meaning, nulls, zone)
}

fn of_words(mut words: Vec<i64>, meaning: Meaning, nulls: Nulls, zone: &TimeZone) -> Result<Column> {
    // The library leaves anything in the place of a null.
    let valid = validity(nulls);
    words.iter_mut().zip(valid.iter().flatten()).for_each(|(word, &is_valid)| *word &= -i64::from(is_valid));
    let kind = match meaning {
        Meaning::Boolean => Kind::Boolean,
        Meaning::Float | Meaning::HalfFloat => Kind::Float,
        Meaning::Duration(unit) => return Ok(of_values(words.iter().map(|&ticks| millis(ticks, unit)), nulls)),
        Meaning::Date => Kind::Date,
        Meaning::Unsigned if words.iter().any(|&word| word < 0) => {
            return Ok(of_values(words.iter().map(|&word| (word as u64).into()), nulls));
        }
        Meaning::Decimal { scale: stored_scale, .. } => {
            if let FieldType::Decimal { precision, scale } = meaning.field_type()
                && usize::from(scale) == stored_scale
                && units_fit(&words, precision)
            {
                return Column::of_words(Kind::Decimal, scale, words, valid.as_deref())
                    .context("a word holds no such value");
            }
            return decimals(words.iter().map(|&units| Some(units.into())), meaning, nulls);
        }
        Meaning::TimeOfDay(unit) => {
            words.iter_mut().for_each(|word| *word = unit.time_of_day(*word).0);
            Kind::TimeOfDay
        }
        Meaning::Instant(unit) | Meaning::LocalTime(unit) => {
            let nanos = into_millis(&mut words, unit);
            if meaning == Meaning::LocalTime(unit) {
                values::all_in_zone(&mut words, zone);
            }
            if !nanos.is_empty() {
                return finish(ColumnParts { words, nanos, ..ColumnParts::default() }, Kind::Time, nulls);
            }
            Kind::Time
        }
        _ => Kind::Whole,
    };
    Column::of_words(kind, 0, words, valid.as_deref()).context("a word holds no such value")
}

/// An interval is its milliseconds: a whole number, or a float if it has a fraction.
fn millis(ticks: i64, unit: Unit) -> Value<'static> {
    let per_milli = unit.per_milli();
    if ticks % per_milli == 0 { (ticks / per_milli).into() } else { (ticks as f64 / per_milli as f64).into() }
}

pub fn validity(nulls: Nulls) -> Option<Vec<bool>> {
    let (nulls, mut valid) = (nulls?, Vec::new());
    for bits in nulls.inner().bit_chunks().iter_padded() {
        valid.extend((0..64).map(|bit| bits >> bit & 1 == 1));
    }
    valid.truncate(nulls.len());
    Some(valid)
}

/// Gives the nanoseconds that are left over, unless there are none. Each unit has a loop that divides by a constant.
fn into_millis(ticks: &mut [i64], unit: Unit) -> Vec<u32> {
    let mut any = 0;
    let mut split = |tick: &mut i64, precise: PreciseTime| {
        *tick = precise.time.0;
        any |= precise.nanos;
        precise.nanos
    };
    let nanos = match unit {
        Unit::Millis => Vec::new(),
        Unit::Micros => ticks.iter_mut().map(|tick| split(tick, Unit::Micros.time(*tick))).collect(),
        Unit::Nanos => ticks.iter_mut().map(|tick| split(tick, Unit::Nanos.time(*tick))).collect(),
    };
    if any == 0 { Vec::new() } else { nanos }
}

/// Gives every row that is not null this kind.
fn finish(mut parts: ColumnParts, kind: Kind, nulls: Nulls) -> Result<Column> {
    match nulls {
        None => parts.kinds = vec![kind as u8],
        Some(nulls) => {
            parts.kinds = nulls.iter().map(|is_valid| if is_valid { kind } else { Kind::Null } as u8).collect();
            parts.words.resize(nulls.len(), 0);
        }
    }
    Column::try_from(parts).map_err(Error::msg)
}

fn finish_strings(strings: Packed, kind: Kind, nulls: Nulls) -> Result<Column> {
    let (data, ends) = strings.into_parts();
    finish(ColumnParts { data, ends, ..ColumnParts::default() }, kind, nulls)
}

fn of_values<'a>(values: impl Iterator<Item = Value<'a>>, nulls: Nulls) -> Column {
    values.enumerate().map(|(row, value)| if is_null(nulls, row) { Value::Null } else { value }).collect()
}

/// `None` stands for units past 128 bits.
fn decimals(units: impl Iterator<Item = Option<i128>>, meaning: Meaning, nulls: Nulls) -> Result<Column> {
    let (Meaning::Decimal { scale: stored_scale, .. }, FieldType::Decimal { precision, scale }) =
        (meaning, meaning.field_type())
    else {
        bail!("a column of decimals has no scale");
    };
    let is_scale_kept = stored_scale == usize::from(scale);
    let decimal = |units: Option<i128>| Decimal::new(units?, scale).filter(|one| one.fits(precision) && is_scale_kept);

    Ok(of_values(units.map(|units| decimal(units).map_or(UNFIT, Value::Decimal)), nulls))
}

fn unsliced<O: OffsetSizeTrait>(array: &GenericBinaryArray<O>) -> Result<Packed> {
    let offsets = array.value_offsets();
    let bytes = offsets[0].as_usize()..offsets[array.len()].as_usize();
    ensure!(bytes.len() <= MOST_COLUMN_BYTES, TOO_LARGE);
    // A null may have bytes, which stand for nothing.
    if array
        .nulls()
        .is_some_and(|nulls| (0..array.len()).any(|row| nulls.is_null(row) && offsets[row] != offsets[row + 1]))
    {
        return Ok(array.iter().map(Option::unwrap_or_default).collect());
    }
    let ends = offsets[1..].iter().map(|end| (end.as_usize() - bytes.start) as u32).collect();
    Ok(Packed::from_own_parts(array.value_data()[bytes].to_vec(), ends))
}

/// The strings end to end, with nothing for a null.
fn unviewed(array: &BinaryViewArray, nulls: Nulls) -> Result<Packed> {
    /// A view starts with its string's length, and holds the string itself if that is at most this.
    const SHORT: usize = 12;
    let mut bytes = 0;
    let ends = array.views().iter().enumerate().map(|(row, &view)| {
        bytes += if is_null(nulls, row) { 0 } else { view as u32 as usize };
        bytes as u32
    });
    let ends: Vec<u32> = ends.collect();
    ensure!(bytes <= MOST_COLUMN_BYTES, TOO_LARGE);
    let mut data = vec![0; bytes + SHORT];
    let mut start = 0;
    for (row, (view, &end)) in array.views().iter().zip(&ends).enumerate() {
        let end = end as usize;
        // What follows a short string is overwritten by the next, and a copy of one size takes no call.
        if end - start <= SHORT {
            data[start..start + SHORT].copy_from_slice(&view.to_le_bytes()[4..]);
        } else {
            data[start..end].copy_from_slice(array.value(row));
        }
        start = end;
    }
    data.truncate(bytes);
    Ok(Packed::from_own_parts(data, ends))
}

fn of_fixed_strings(data: &[u8], size: usize, meaning: Meaning, nulls: Nulls) -> Result<Column> {
    let words = |words: Vec<i64>| of_words(words, meaning, nulls, &TimeZone::UTC);
    match (meaning, size) {
        (Meaning::Decimal { .. }, _) => decimals(data.chunks_exact(size).map(units_of_bytes), meaning, nulls),
        (Meaning::HalfFloat, 2) => {
            words(data.as_chunks().0.iter().map(|&bytes| half_float(bytes).to_bits() as i64).collect())
        }
        (Meaning::Interval, 12) => words(data.as_chunks().0.iter().map(interval).collect()),
        (Meaning::Int96, 12) => Ok(of_values(data.as_chunks().0.iter().map(|bytes| int96(bytes).into()), nulls)),
        (Meaning::Uuid, _) => finish_strings(data.chunks_exact(size).map(values::uuid).collect(), Kind::Text, nulls),
        _ => of_strings(data.chunks_exact(size).collect(), meaning, nulls),
    }
}

pub fn of_strings(strings: Packed, meaning: Meaning, nulls: Nulls) -> Result<Column> {
    match meaning {
        Meaning::Text if is_utf8(&strings) => {
            Column::of_texts_and_nulls(strings, validity(nulls).as_deref()).context("its text is not UTF-8")
        }
        Meaning::Text => Ok(of_values(strings.iter().map(text_or_bytes), nulls)),
        Meaning::Json => Ok(of_json(&strings, nulls)),
        Meaning::Decimal { .. } => {
            decimals((0..strings.len()).map(|row| units_of_bytes(strings.get(row))), meaning, nulls)
        }
        _ => finish_strings(strings, Kind::Bytes, nulls),
    }
}

fn is_utf8(strings: &Packed) -> bool {
    strings.data().is_ascii()
        || str::from_utf8(strings.data())
            .is_ok_and(|text| strings.ends().iter().all(|&end| text.is_char_boundary(end as usize)))
}

fn text_or_bytes(bytes: &[u8]) -> Value<'_> {
    str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text)
}

/// What is marked as JSON and is none stays as it is stored.
fn of_json(strings: &Packed, nulls: Nulls) -> Column {
    let mut column = Column::with_capacity(strings.len());
    for (row, bytes) in strings.iter().enumerate() {
        if is_null(nulls, row) {
            column.push(Value::Null);
            continue;
        }
        let parsed = serde_json::from_slice::<&RawValue>(bytes).ok();
        if parsed.is_none() || json::push(parsed, &FieldType::Any, &mut column).is_err() {
            column.push(text_or_bytes(bytes));
        }
    }
    column
}

fn int96(&[nanos @ .., d0, d1, d2, d3]: &[u8; 12]) -> PreciseTime {
    let days = i64::from(i32::from_le_bytes([d0, d1, d2, d3])) - JULIAN_DAY_OF_1970;
    let in_day = Unit::Nanos.time(i64::from_le_bytes(nanos));
    PreciseTime { time: in_day.time.plus(days * DAY), ..in_day }
}

/// IEEE 754's format of 16 bits, low byte first.
fn half_float(bytes: [u8; 2]) -> f64 {
    let bits = u16::from_le_bytes(bytes);
    let exponent = i32::from(bits >> 10 & 31);
    let fraction = f64::from(bits & 1023) / 1024.0;
    let size = match exponent {
        0 => fraction * 2f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
    };
    if bits >> 15 == 1 { -size } else { size }
}
