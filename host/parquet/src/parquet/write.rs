//! Writes tables as one Parquet file.

use std::io::Write;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use arrow_schema::{FieldRef, Schema};
use millrace_connector::column_type::ColumnType;
use millrace_connector::typed::Columns;
use millrace_data::time::TimeZone;
use millrace_data::{Caster, Column, Field, Table};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use plugin_shared::logical::Unit;
use rayon::prelude::*;

use super::interning::as_dictionaries;
use crate::arrow::to_arrow::{array, field_of};

/// A row group is held in memory, and ends at either of these.
const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: usize = 32 << 20;
const LEAST_SHARED_BYTES: usize = 256 << 10;

pub fn write(
    file: impl Write + Send,
    Columns { fields, types, zone }: Columns,
    tables: impl Iterator<Item = Result<Table>> + Send,
) -> Result<()> {
    let columns: Vec<StoredColumn> =
        fields.iter().zip(types).map(|(field, ty)| StoredColumn::new(field, ty, zone)).collect::<Result<_>>()?;
    let layout = Schema::new(Vec::from_iter(columns.iter().map(|column| column.field.clone())));
    let writer = ArrowWriter::try_new_with_options(file, Arc::new(layout), options(fields, types)?)?;
    let (mut writer, factory) = writer.into_serialized_writer()?;
    let mut write_group = |group: &[Table]| {
        let mut leaves = factory.create_column_writers(writer.flushed_row_groups().len())?.into_iter();
        let tasks =
            Vec::from_iter(columns.iter().map(|column| (column, Vec::from_iter(leaves.by_ref().take(column.leaves)))));
        // Columns are encoded side by side, unless they are too short to be worth a thread.
        let is_short = group.iter().map(Table::size).sum::<usize>() < LEAST_SHARED_BYTES;
        let chunks = tasks.into_par_iter().enumerate().with_min_len(if is_short { columns.len() } else { 1 });
        let chunks = chunks
            .map(|(index, (column, leaves))| column.encode(group.iter().map(|table| &table.columns[index]), leaves));
        let chunks: Vec<Vec<ArrowColumnChunk>> = chunks.collect::<Result<_>>()?;
        let mut row_group = writer.next_row_group()?;
        chunks.into_iter().flatten().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
        row_group.close()?;
        anyhow::Ok(())
    };
    let mut tables = tables.peekable();
    let mut group = next_group(&mut tables)?;
    while tables.peek().is_some() {
        // The next group is gathered while this one is encoded. Either may wait for a store, so neither is the pool's work.
        group = thread::scope(|scope| {
            let next = thread::Builder::new().name("parquet".into()).spawn_scoped(scope, || next_group(&mut tables))?;
            write_group(&group)?;
            next.join().unwrap_or_else(|panic| resume_unwind(panic))
        })?;
    }
    if !group.is_empty() {
        write_group(&group)?;
    }
    writer.close()?;
    Ok(())
}

fn next_group(tables: &mut impl Iterator<Item = Result<Table>>) -> Result<Vec<Table>> {
    let mut group = Vec::new();
    let mut rows = 0;
    let mut bytes = 0;
    while rows < GROUP_ROWS
        && bytes < GROUP_BYTES
        && let Some(table) = tables.next().transpose()?
    {
        rows += table.len();
        bytes += table.size();
        group.push(table);
    }
    Ok(group)
}

struct StoredColumn<'a> {
    field: FieldRef,
    ty: &'a ColumnType,
    /// How many of the file's columns it takes, which is more than one only if it is nested.
    leaves: usize,
    zone: &'a TimeZone,
}

impl<'a> StoredColumn<'a> {
    fn new(field: &Field, ty: &'a ColumnType, zone: &'a TimeZone) -> Result<Self> {
        let empty = array(&Column::default(), ty, &mut Caster::new(zone.clone()))?;
        let field = field_of(&field.name, &empty, true);
        Ok(Self { leaves: compute_leaves(&field, &empty)?.len(), field, ty, zone })
    }

    fn encode<'c>(
        &self,
        parts: impl Iterator<Item = &'c Column> + Clone,
        mut writers: Vec<ArrowColumnWriter>,
    ) -> Result<Vec<ArrowColumnChunk>> {
        let mut caster = Caster::new(self.zone.clone());
        let dictionaries = if *self.ty == ColumnType::Text { as_dictionaries(parts.clone())? } else { None };
        let mut dictionaries = dictionaries.into_iter().flatten();
        for part in parts {
            let values = dictionaries.next().map_or_else(|| array(part, self.ty, &mut caster), Ok);
            let values = values.with_context(|| format!("column `{}`", self.field.name()))?;
            for (writer, leaf) in writers.iter_mut().zip(compute_leaves(&self.field, &values)?) {
                writer.write(&leaf)?;
            }
        }
        writers.into_iter().map(|writer| Ok(writer.close()?)).collect()
    }
}

fn options(fields: &[Field], types: &[ColumnType]) -> Result<ArrowWriterOptions> {
    let columns = fields.iter().zip(types).map(|(field, ty)| stored_type(&field.name, ty, Repetition::OPTIONAL));
    let root = Type::group_type_builder("schema").with_fields(columns.collect::<Result<_>>()?).build()?;
    let schema = SchemaDescriptor::new(root.into());
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(None)
        .set_dictionary_enabled(false);
    for text in schema.columns().iter().filter(|leaf| leaf.logical_type_ref() == Some(&LogicalType::String)) {
        properties = properties.set_column_dictionary_enabled(text.path().clone(), true);
    }
    let options = ArrowWriterOptions::new().with_properties(properties.build());
    Ok(options.with_parquet_schema(schema).with_skip_arrow_metadata(true))
}

fn stored_type(name: &str, ty: &ColumnType, repetition: Repetition) -> Result<TypePtr> {
    let leaf = |physical, logical| Type::primitive_type_builder(name, physical).with_logical_type(logical);
    let optional = |name: &str, ty| stored_type(name, ty, Repetition::OPTIONAL);
    let leaf = match *ty {
        ColumnType::Boolean => leaf(Physical::BOOLEAN, None),
        ColumnType::Whole => leaf(Physical::INT64, None),
        ColumnType::Float => leaf(Physical::DOUBLE, None),
        ColumnType::Decimal { precision, scale } => {
            let logical = Some(LogicalType::decimal(scale.into(), precision.into()));
            let decimal = match precision {
                ..=9 => leaf(Physical::INT32, logical),
                10..=18 => leaf(Physical::INT64, logical),
                _ => leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(bytes_for_digits(precision)),
            };
            decimal.with_precision(precision.into()).with_scale(scale.into())
        }
        ColumnType::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
        ColumnType::TimeOfDay(unit) => leaf(Physical::INT64, Some(LogicalType::time(false, time_unit(unit)))),
        ColumnType::Time(unit) => leaf(Physical::INT64, Some(LogicalType::timestamp(true, time_unit(unit)))),
        ColumnType::Text => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        ColumnType::Json => leaf(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        ColumnType::Bytes => leaf(Physical::BYTE_ARRAY, None),
        ColumnType::Array(ref element) => {
            let list = group("list", None, Repetition::REPEATED, vec![optional("element", element)?])?;
            return group(name, Some(LogicalType::List), repetition, vec![list]);
        }
        ColumnType::Map(ref value) => {
            let key = stored_type("key", &ColumnType::Text, Repetition::REQUIRED)?;
            let entries = group("key_value", None, Repetition::REPEATED, vec![key, optional("value", value)?])?;
            return group(name, Some(LogicalType::Map), repetition, vec![entries]);
        }
        ColumnType::Struct(ref members) => {
            let members = members.iter().map(|(name, member)| optional(name, member));
            return group(name, None, repetition, members.collect::<Result<_>>()?);
        }
    };
    Ok(leaf.with_repetition(repetition).build()?.into())
}

fn group(name: &str, logical: Option<LogicalType>, repetition: Repetition, members: Vec<TypePtr>) -> Result<TypePtr> {
    let group = Type::group_type_builder(name).with_logical_type(logical).with_repetition(repetition);
    Ok(group.with_fields(members).build()?.into())
}

/// The fewest that hold any number of this many digits and its sign, which is how many the library writes.
fn bytes_for_digits(precision: u8) -> i32 {
    let bits = 10u128.pow(precision.into()).ilog2() + 2;
    bits.div_ceil(8) as i32
}

fn time_unit(unit: Unit) -> TimeUnit {
    match unit {
        Unit::Millis => TimeUnit::MILLIS,
        Unit::Micros => TimeUnit::MICROS,
        Unit::Nanos => TimeUnit::NANOS,
    }
}
