//! Writes tables as an IPC file or stream.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Field as ArrowField, Schema, SchemaRef, TimeUnit};
use millrace_connector::column_type::ColumnType;
use millrace_connector::typed::Framing;
use millrace_data::time::TimeZone;
use millrace_data::{Caster, Field, Table};
use plugin_shared::logical::Unit;

use super::to_arrow::array;

pub struct Writer<W: Write> {
    framed: Framed<W>,
    schema: SchemaRef,
    types: Vec<ColumnType>,
    caster: Caster,
}

enum Framed<W: Write> {
    File(FileWriter<W>),
    Stream(StreamWriter<W>),
}

impl<W: Write> Writer<W> {
    /// Each type must suit all of its column's values. Readers show times in `zone`.
    pub fn new(output: W, framing: Framing, fields: &[Field], types: &[ColumnType], zone: &TimeZone) -> Result<Self> {
        let fields =
            fields.iter().zip(types).map(|(field, ty)| ArrowField::new(&field.name, data_type(ty, zone), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let framed = match framing {
            Framing::File => Framed::File(FileWriter::try_new(output, &schema)?),
            Framing::Stream => Framed::Stream(StreamWriter::try_new(output, &schema)?),
        };
        Ok(Self { framed, schema, types: types.into(), caster: Caster::new(zone.clone()) })
    }

    pub fn write(&mut self, table: &Table) -> Result<()> {
        let mut arrays = Vec::new();
        for ((column, ty), field) in table.columns.iter().zip(&self.types).zip(self.schema.fields()) {
            let typed = array(column, ty, &mut self.caster).and_then(|plain| with_type(&plain, field.data_type()));
            arrays.push(typed.with_context(|| format!("column `{}`", field.name()))?);
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(table.len()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &rows)?;
        Ok(match &mut self.framed {
            Framed::File(writer) => writer.write(&batch),
            Framed::Stream(writer) => writer.write(&batch),
        }?)
    }

    pub fn finish(&mut self) -> Result<()> {
        Ok(match &mut self.framed {
            Framed::File(writer) => writer.finish(),
            Framed::Stream(writer) => writer.finish(),
        }?)
    }

    pub fn output(&mut self) -> &mut W {
        match &mut self.framed {
            Framed::File(writer) => writer.get_mut(),
            Framed::Stream(writer) => writer.get_mut(),
        }
    }
}

fn data_type(ty: &ColumnType, zone: &TimeZone) -> DataType {
    let field = |name: &str, ty| ArrowField::new(name, data_type(ty, zone), true);
    let unit = |unit| match unit {
        Unit::Millis => TimeUnit::Millisecond,
        Unit::Micros => TimeUnit::Microsecond,
        Unit::Nanos => TimeUnit::Nanosecond,
    };
    match *ty {
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Whole => DataType::Int64,
        ColumnType::Float => DataType::Float64,
        ColumnType::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
        ColumnType::Text | ColumnType::Json => DataType::Utf8,
        ColumnType::Bytes => DataType::Binary,
        ColumnType::Date => DataType::Date32,
        ColumnType::TimeOfDay(own) => DataType::Time64(unit(own)),
        ColumnType::Time(own) => DataType::Timestamp(unit(own), Some(zone.iana_name().unwrap_or("UTC").into())),
        ColumnType::Array(ref element) => DataType::List(field("item", element).into()),
        ColumnType::Struct(ref members) => DataType::Struct(members.iter().map(|(name, ty)| field(name, ty)).collect()),
        ColumnType::Map(ref value) => {
            let parts = vec![ArrowField::new("key", DataType::Utf8, false), field("value", value)];
            DataType::Map(ArrowField::new_struct("entries", parts, false).into(), false)
        }
    }
}

/// Gives plain numbers and bytes the type that they stand for.
fn with_type(plain: &dyn Array, ty: &DataType) -> Result<ArrayRef> {
    let inner = match ty {
        DataType::List(field) | DataType::Map(field, _) => std::slice::from_ref(field),
        DataType::Struct(fields) => fields,
        _ => &[],
    };
    let data = plain.to_data();
    let children = data.child_data().iter().zip(inner);
    let children =
        children.map(|(child, field)| Ok(with_type(&make_array(child.clone()), field.data_type())?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(ty.clone()).child_data(children).build()?))
}
