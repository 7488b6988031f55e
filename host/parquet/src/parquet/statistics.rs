//! What a row group says of the range of a column's values.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryViewArray, FixedSizeBinaryArray, Float32Array, Float64Array, Int32Array, Int64Array,
};
use millrace_data::time::TimeZone;
use millrace_data::{Column, FieldType, Value, fits};
use parquet::basic::SortOrder;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use crate::arrow::from_arrow;
use crate::arrow::shape::{Meaning, Shape};

fn ends<T: Clone>(statistics: &ValueStatistics<T>) -> Option<Vec<T>> {
    Some(vec![statistics.min_opt()?.clone(), statistics.max_opt()?.clone()])
}

/// Two values that all of the column's lie between. The highest of floats is null, since NaN is above them and is left
/// out.
pub fn range(chunk: &ColumnChunkMetaData, shape: &Shape, zone: &TimeZone) -> Option<Column> {
    let (&Shape::Leaf(meaning), statistics) = (shape, chunk.statistics()?) else { return None };
    let is_in_order = match meaning {
        Meaning::Signed | Meaning::Unsigned | Meaning::Float | Meaning::Decimal { .. } | Meaning::Text => true,
        Meaning::Date | Meaning::Instant(_) => true,
        // Where the clocks go forward, a later reading may be an earlier time.
        Meaning::LocalTime(_) => *zone == TimeZone::UTC,
        _ => false,
    };
    // The first writers compared all as signed, bytes too.
    let is_plain_number = matches!(statistics, Statistics::Int32(_) | Statistics::Int64(_))
        && chunk.column_descr().sort_order() == SortOrder::SIGNED;
    if !is_in_order || statistics.is_min_max_deprecated() && !is_plain_number {
        return None;
    }
    let stored: ArrayRef = match statistics {
        Statistics::Int32(statistics) => Arc::new(Int32Array::from(ends(statistics)?)),
        Statistics::Int64(statistics) => Arc::new(Int64Array::from(ends(statistics)?)),
        Statistics::Float(statistics) => Arc::new(Float32Array::from(ends(statistics)?)),
        Statistics::Double(statistics) => Arc::new(Float64Array::from(ends(statistics)?)),
        Statistics::ByteArray(statistics) if meaning == Meaning::Text => {
            Arc::new(BinaryViewArray::from_iter_values(ends(statistics)?.iter().map(|end| end.data())))
        }
        Statistics::FixedLenByteArray(statistics) if statistics.min_is_exact() && statistics.max_is_exact() => {
            Arc::new(FixedSizeBinaryArray::try_from_iter(ends(statistics)?.iter().map(|end| end.data())).ok()?)
        }
        _ => return None,
    };
    let (range, ty) = (from_arrow::column(&stored, shape, None, zone).ok()?, shape.field_type());
    let is_sound = range.len() == 2 && fits(&range, &ty) && range.get(0).compare(range.get(1)).is_le();
    match ty {
        _ if !is_sound || range.get(0).as_f64().is_some_and(f64::is_nan) => None,
        FieldType::Float => Some(Column::from_iter([range.get(0), Value::Null])),
        _ => Some(range),
    }
}
