//! The statements that make a table, and that alter one which a job has made.

use anyhow::Result;
use millrace_checkpoint::stored::spool::Kinds;
use millrace_connector::column_type::{self, ColumnType};
use millrace_connector::postgres::TableSpec;
use millrace_data::{Caster, FieldType, Kind, Table};

use super::table::{Key, Layout, OWN_TABLE, quoted};

/// `None` for a type that only values can settle.
fn type_name(ty: &FieldType) -> Option<String> {
    let name = match ty {
        FieldType::Null | FieldType::Any => return None,
        FieldType::Boolean => "boolean",
        FieldType::Whole => "bigint",
        FieldType::Float => "double precision",
        FieldType::Decimal { precision, scale } => return Some(format!("numeric({precision}, {scale})")),
        FieldType::Number | FieldType::Interval => "numeric",
        FieldType::Text => "text",
        FieldType::Bytes => "bytea",
        FieldType::Date => "date",
        FieldType::TimeOfDay => "time",
        FieldType::Time => "timestamptz",
        // The server's arrays of arrays must all be of one length.
        FieldType::Array(element)
            if !element.is_nested()
                && let Some(name) = type_name(element) =>
        {
            return Some(name + "[]");
        }
        FieldType::Array(_) | FieldType::Struct(_) | FieldType::Map(_) => "jsonb",
    };
    Some(name.into())
}

fn type_name_for(first: &millrace_data::Column, spec: &TableSpec) -> String {
    let mut kinds = Kinds::default();
    column_type::note(&mut kinds, first, &FieldType::Any, &mut Caster::new(spec.zone.clone()));
    let ty = ColumnType::of(&kinds, &FieldType::Any).field_type();
    // Later values may be of any kind of number, and `numeric` holds them all exactly.
    type_name(if ty.is_number() { &FieldType::Number } else { &ty }).unwrap_or("jsonb".into())
}

fn quoted_list<'a>(names: impl Iterator<Item = &'a String>) -> Result<String> {
    Ok(names.map(|name| quoted(name)).collect::<Result<Vec<_>>>()?.join(", "))
}

/// The first rows give a type to the fields that have none.
pub fn creation(table: &str, spec: &TableSpec, first: &Table) -> Result<String> {
    let mut parts = Vec::new();
    for (field, values) in spec.fields.iter().zip(&first.columns) {
        let ty = type_name(&field.ty).unwrap_or_else(|| type_name_for(values, spec));
        parts.push(format!("{} {ty}", quoted(&field.name)?));
    }
    if spec.is_keyed() {
        parts.push(format!("PRIMARY KEY ({})", quoted_list(spec.key().iter().map(|&field| &spec.fields[field].name))?));
    }
    Ok(format!("CREATE TABLE IF NOT EXISTS {table} ({}); COMMENT ON TABLE {table} IS '{OWN_TABLE}'", parts.join(", ")))
}

/// The statement that makes room for some rows, if they need it and the table is the job's own. `has_equal_nulls` says
/// that the server knows `NULLS NOT DISTINCT`.
pub fn alteration(layout: &Layout, spec: &TableSpec, rows: &Table, has_equal_nulls: bool) -> Result<Option<String>> {
    if !layout.is_own {
        return Ok(None);
    }
    let mut changes = Vec::new();
    for (column, values) in layout.columns.iter().zip(&rows.columns) {
        if column.is_whole() && values.has(|kind| kind == Kind::Wide) {
            changes.push(format!("ALTER {} TYPE numeric", quoted(&column.name)?));
        }
    }
    // A group's key may be null, and a primary key may not. Replication then needs another way to find a row.
    if let Some(Key { fields, primary: Some(constraint), .. }) = &layout.key
        && spec.identity.is_some()
        && spec.primary_key.is_empty()
        && fields.iter().any(|&field| rows.columns[field].has(|kind| kind == Kind::Null))
    {
        let names = || fields.iter().map(|&field| &layout.columns[field].name);
        changes.push(format!("DROP CONSTRAINT {}", quoted(constraint)?));
        for name in names() {
            changes.push(format!("ALTER {} DROP NOT NULL", quoted(name)?));
        }
        let nulls = if has_equal_nulls { "NULLS NOT DISTINCT" } else { "" };
        changes.push(format!("ADD UNIQUE {nulls} ({})", quoted_list(names())?));
        changes.push("REPLICA IDENTITY FULL".into());
    }
    Ok((!changes.is_empty()).then(|| format!("ALTER TABLE {} {}", layout.table, changes.join(", "))))
}
