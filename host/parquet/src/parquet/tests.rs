use std::fs::File;
use std::sync::Arc;

use millrace_checkpoint::stored::spool::Kinds;
use millrace_connector::column_type::{ColumnType, note};
use millrace_connector::file::Contents;
use millrace_connector::typed::Columns;
use millrace_data::time::TimeZone;
use millrace_data::{Caster, Column, Date, Decimal, Field, FieldType, PreciseTime, Table, Time, TimeOfDay, Value};

use super::{open, write};

/// Writes one column, and reads it back a few rows at a time.
fn written_and_read(ty: &FieldType, values: &[Value]) -> (FieldType, Column) {
    let zone = TimeZone::UTC;
    let column = Column::from_iter(values.iter().copied());
    let mut kinds = Kinds::default();
    note(&mut kinds, &column, ty, &mut Caster::new(zone.clone()));
    let table = Table { times: vec![Time(0); values.len()], columns: vec![column] };
    let file: File = tempfile::tempfile().unwrap();
    let fields = [Field::new("x", ty.clone())];
    write(
        &file,
        Columns { fields: &fields, types: &[ColumnType::of(&kinds, ty)], zone: &zone },
        [Ok(table)].into_iter(),
    )
    .unwrap();

    let contents = Arc::new(Contents::File(file));
    let parquet = open(&contents).unwrap();
    let mut reader = parquet.read(&contents, Some(0), &[0], &zone).unwrap();
    let mut read = Column::default();
    while let (1.., columns) = reader.read(2).unwrap() {
        read.append(&columns[0]);
    }
    (parquet.fields()[0].ty.clone(), read)
}

#[test]
fn each_type_is_read_as_it_was_written() {
    let array = |element: FieldType| FieldType::Array(element.into());
    let place = FieldType::Struct(vec![Field::new("since", FieldType::Date), Field::new("rent", decimal_type(5, 2))]);
    let mut cases = vec![
        (FieldType::Boolean, true.into()),
        (FieldType::Whole, i64::MIN.into()),
        (FieldType::Float, 0.1.into()),
        (FieldType::Text, "007".into()),
        (FieldType::Text, "é, and longer than a view".into()),
        (FieldType::Bytes, Value::Bytes(b"\xff")),
        (FieldType::Date, Date(-1).into()),
        (FieldType::TimeOfDay, TimeOfDay(1).into()),
        (FieldType::Time, Time::LATEST.into()),
        (FieldType::Time, PreciseTime::from_nanos(-1000).into()),
        (FieldType::Time, PreciseTime::from_nanos(1).into()),
        (FieldType::Any, Value::Json(r#"{"b":[],"a":1}"#)),
        (array(array(FieldType::Float)), Value::Json(r#"[[0.5,"NaN"],[],null]"#)),
        (array(FieldType::Bytes), Value::Json(r#"["ff00",""]"#)),
        (array(FieldType::Time), Value::Json(r#"["2024-03-01T10:00:00.000250Z"]"#)),
        (array(place.clone()), Value::Json(r#"[null,{"since":null,"rent":1.50}]"#)),
        (place, Value::Json(r#"{"since":"2024-03-01","rent":null}"#)),
        (FieldType::Map(FieldType::Text.into()), Value::Json(r#"{"b\"":"\n","a":null}"#)),
    ];
    for precision in 1..=Decimal::MOST_DIGITS {
        let lowest = Decimal::new(1 - 10i128.pow(precision.into()), 1).unwrap();
        cases.push((decimal_type(precision, 1), lowest.into()));
    }
    for (ty, value) in cases {
        let values = [value, value, Value::Null, value, Value::Null];
        let (read_type, read) = written_and_read(&ty, &values);
        assert_eq!((read_type, Vec::from_iter(read.iter())), (ty, values.into()));
    }
}

fn decimal_type(precision: u8, scale: u8) -> FieldType {
    FieldType::Decimal { precision, scale }
}

#[test]
fn earlier_values_get_the_type_that_their_column_widens_to() {
    let wholes = FieldType::Array(FieldType::Whole.into());
    let cases: [(_, [Value; 2], [Value; 2]); 4] = [
        (FieldType::Whole, [1.into(), 0.5.into()], [1.0.into(), 0.5.into()]),
        (FieldType::Whole, [1.into(), "a".into()], ["1".into(), "a".into()]),
        (FieldType::Date, [Date(0).into(), Time(1).into()], [Time(0).into(), Time(1).into()]),
        (wholes, ["[1]", r#"["a"]"#].map(Value::Json), [r#"["1"]"#, r#"["a"]"#].map(Value::Json)),
    ];
    for (ty, written, expected) in cases {
        assert_eq!(Vec::from_iter(written_and_read(&ty, &written).1.iter()), expected);
    }
}
