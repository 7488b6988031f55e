//! Columns, to and from the interface. One that a plugin returns is checked to hold only values of its field's type.

use anyhow::{Context, Error, Result, bail, ensure};
use millrace_data::{Column, Date, Field, FieldType, Kind, Time, TimeOfDay, Value, fits, json};
use millrace_sdk::ColumnParts;

use super::bindings::types as wit;

pub fn lower_column(column: Column) -> wit::Column {
    let ColumnParts { kinds, words, data, ends, nanos } = column.into();
    wit::Column { kinds, words, strings: wit::Packed { data, ends }, nanos }
}

pub fn lift_column(column: wit::Column, field: &Field, rows: usize) -> Result<Column> {
    lift(column, field, rows, false)
}

/// With `raw_times`, a field of times may also hold other values, for the host to read or to call bad.
pub fn lift_columns(columns: Vec<wit::Column>, schema: &[Field], rows: usize, raw_times: bool) -> Result<Vec<Column>> {
    ensure!(columns.len() == schema.len(), "{} columns for {} fields", columns.len(), schema.len());
    let columns = columns.into_iter().zip(schema);
    columns.map(|(column, field)| lift(column, field, rows, raw_times && field.ty == FieldType::Time)).collect()
}

fn lift(column: wit::Column, field: &Field, rows: usize, is_raw_time: bool) -> Result<Column> {
    let Field { name, ty, .. } = field;
    check_words(&column, name, is_raw_time)?;
    let wit::Column { kinds, words, strings, nanos } = column;
    let parts = ColumnParts { kinds, words, data: strings.data, ends: strings.ends, nanos };
    let column = Column::try_from(parts).map_err(Error::msg).with_context(|| format!("column `{name}`"))?;
    ensure!(column.len() == rows, "column `{name}` has {} values for {rows} rows", column.len());

    let ty = if is_raw_time { &FieldType::Any } else { ty };
    if column.has(|kind| !ty.admits(kind))
        && let Some(misfit) = column.iter().map(Value::kind).find(|&kind| !ty.admits(kind))
    {
        bail!("field `{name}` is declared as {ty}, but holds {misfit:?}");
    }
    match *ty {
        FieldType::Decimal { precision, scale } if !fits(&column, ty) => rescale(&column, name, precision, scale),
        _ if column.has(|kind| kind == Kind::Json) => compact(&column, name, ty),
        _ => Ok(column),
    }
}

/// Looks at the words as they came, since a [`Column`] shows only the part of a word that its kind uses.
fn check_words(column: &wit::Column, name: &str, is_raw_time: bool) -> Result<()> {
    let is_date = |word| i32::try_from(word).is_ok_and(|days| Date(days).is_in_range());
    ensure!(
        is_raw_time || all_of_kind(column, Kind::Time, |word| Time(word).is_in_range()),
        "field `{name}` has a time outside the years 1 to 9999"
    );
    ensure!(all_of_kind(column, Kind::Date, is_date), "field `{name}` has a date outside the years 1 to 9999");
    ensure!(
        all_of_kind(column, Kind::TimeOfDay, |word| TimeOfDay(word).is_in_range()),
        "field `{name}` has a time of day outside 00:00 to 24:00"
    );
    ensure!(
        all_of_kind(column, Kind::Boolean, |word| word == 0 || word == 1),
        "field `{name}` has a boolean that is neither 0 nor 1"
    );
    let mut nanos = column.nanos.iter().zip(column.kinds.iter().cycle());
    ensure!(
        nanos.all(|(&nanos, &kind)| nanos == 0 || kind == Kind::Time as u8),
        "field `{name}` has nanoseconds for a value that is no time"
    );
    Ok(())
}

fn all_of_kind(column: &wit::Column, kind: Kind, test: impl Fn(i64) -> bool) -> bool {
    match column.kinds[..] {
        _ if !column.kinds.contains(&(kind as u8)) => true,
        [_] => column.words.iter().all(|&word| test(word)),
        _ => column.words.iter().zip(&column.kinds).all(|(&word, &own)| own != kind as u8 || test(word)),
    }
}

fn rescale(column: &Column, name: &str, precision: u8, scale: u8) -> Result<Column> {
    let rescale = |value| match value {
        Value::Decimal(decimal) => match decimal.rescale(scale) {
            Some(rescaled) if rescaled.fits(precision) => Ok(Value::Decimal(rescaled)),
            _ => bail!("field `{name}` is declared as DECIMAL({precision}, {scale}), but holds {decimal}"),
        },
        null => Ok(null),
    };
    column.iter().map(rescale).collect()
}

/// Equal values must be equal text, and outputs copy that text as it is.
fn compact(column: &Column, name: &str, ty: &FieldType) -> Result<Column> {
    let mut compacted = Column::with_capacity(column.len());
    for value in column.iter() {
        let Value::Json(text) = value else {
            compacted.push(value);
            continue;
        };
        let Some(text) = json::compact(text) else {
            bail!("field `{name}` holds `{text:.80}`, which is no array or object of JSON");
        };
        ensure!(
            json::has_shape(&text, ty),
            "field `{name}` is declared as {:.200}, but holds `{text:.80}`",
            ty.to_string()
        );
        compacted.push(Value::Json(&json::with_members_in_order(&text, ty)));
    }
    Ok(compacted)
}

#[cfg(test)]
mod tests {
    use millrace_data::{Decimal, PreciseTime};

    use super::*;

    const MONEY: FieldType = FieldType::Decimal { precision: 4, scale: 2 };

    fn lifted(column: wit::Column, ty: FieldType) -> Result<String, String> {
        let column = lift_column(column, &Field::new("x", ty), 2).map_err(|error| format!("{error:#}"))?;
        Ok(column.get(1).to_string())
    }

    fn after_null(value: Value) -> wit::Column {
        lower_column(Column::from_iter([Value::Null, value]))
    }

    fn decimal(text: &str) -> Value<'_> {
        Value::Decimal(Decimal::parse(text).unwrap())
    }

    #[test]
    fn values_are_given_their_fields_form() {
        for (value, ty, printed) in [
            (decimal("1.5"), MONEY, "1.50"),
            (decimal("1.005"), MONEY, "1.01"),
            (Value::Json(" {\"a b\": [1,\n 2]}"), FieldType::Any, "{\"a b\":[1,2]}"),
            (PreciseTime::from_nanos(1).into(), FieldType::Time, "1970-01-01T00:00:00.000000001Z"),
        ] {
            assert_eq!(lifted(after_null(value), ty).unwrap(), printed);
        }
    }

    #[test]
    fn values_outside_their_type_are_refused() {
        for (value, ty, cause) in [
            (decimal("99.995"), MONEY, "DECIMAL(4, 2), but holds 99.995"),
            (Value::Date(Date(3_000_000)), FieldType::Any, "a date outside"),
            (Value::TimeOfDay(TimeOfDay(-1)), FieldType::TimeOfDay, "a time of day outside"),
            (PreciseTime { time: Time::END, nanos: 1 }.into(), FieldType::Time, "a time outside"),
            (Value::Json("[1],\"admin\":[2]"), FieldType::Any, "no array or object"),
            (Value::Json("7"), FieldType::Any, "no array or object"),
            (Value::Json("[\"a\"]"), FieldType::Array(FieldType::Whole.into()), "declared as BIGINT[]"),
            (Value::Text("[1]"), FieldType::Array(FieldType::Whole.into()), "but holds Text"),
        ] {
            let error = lifted(after_null(value), ty).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn bits_that_a_kind_does_not_use_are_refused() {
        let far_date = wit::Column { words: vec![0, 1 << 32], ..after_null(Date(0).into()) };
        let large_truth = wit::Column { words: vec![0, 2], ..after_null(true.into()) };
        let precise_whole = wit::Column { nanos: vec![0, 5], ..after_null(7.into()) };
        for column in [far_date, large_truth, precise_whole] {
            assert!(lifted(column, FieldType::Any).is_err());
        }
    }
}
