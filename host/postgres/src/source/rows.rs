//! The rows of a table, and the changes to them, as the columns that a job wants.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use millrace_connector::postgres::LogPosition;
use millrace_connector::typed::{Decoded, Projection, StoredField};
use millrace_connector::{Chunk, Position, Records};
use millrace_data::changes::TRUNCATE;
use millrace_data::{Caster, Column, FieldType, Packed, Wanted};
use millrace_plugin::Head;
use plugin_shared::debezium::WEIGHT;

use super::catalog::SourceTable;
use super::log::{Cell, LoggedColumn};
use super::{TableSource, values};
use crate::table::quoted;

const START_ANEW: &str = "start the job anew, with a new checkpoint folder";

pub struct RowShape {
    pub head: Arc<Head>,
    pub table: SourceTable,
    /// Its fields are the table's columns, and then the weight.
    projection: Arc<Projection>,
}

impl RowShape {
    pub fn new(source: &TableSource, mut table: SourceTable, wanted: &Wanted) -> Result<Self> {
        if source.following.is_some() {
            table.columns.retain(|column| !column.is_generated);
            let is_column = |name: &str| table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
            // An update may leave a large value out, and only the whole of that is known from before.
            if let Some(path) = wanted.fields.iter().find(|field| field.name.contains('.') && !is_column(&field.name)) {
                anyhow::bail!(
                    "`{}` is no column of it; reach into one with an expression, as in doc->>'name'",
                    path.name
                );
            }
        }
        let columns = table.columns.iter().map(|column| StoredField {
            name: column.name.clone(),
            ty: column.ty.clone(),
            is_top: true,
        });
        let weight = StoredField { name: WEIGHT.into(), ty: FieldType::Whole, is_top: false };
        let projection = Projection::new(&Vec::from_iter(columns.chain([weight])), wanted, &source.zone);
        Ok(Self {
            head: Head::of_fields(source.database.to_string(), projection.schema.clone()),
            table,
            projection: projection.into(),
        })
    }

    pub fn has_weights(&self) -> bool {
        self.projection.stored.contains(&self.table.columns.len())
    }

    /// Its rows have a cell for each column that is read, in order.
    pub fn query(&self, is_followed: bool) -> Result<String> {
        let name =
            |&index: &usize| self.table.columns.get(index).map_or(Ok("NULL".into()), |column| quoted(&column.name));
        let names = self.projection.stored.iter().map(name).collect::<Result<Vec<_>>>()?;
        Ok(format!("SELECT {} FROM {}{}", names.join(", "), if is_followed { "ONLY " } else { "" }, self.table.name))
    }

    /// For each column that is read, its place in the log's rows.
    pub fn places_in(&self, logged: &[LoggedColumn], key: &[String], wants_all: bool) -> Result<Vec<Option<usize>>> {
        let logged_key = Vec::from_iter(logged.iter().filter(|column| column.is_key).map(|column| &column.name));
        let is_whole_row = logged_key.len() == logged.len();
        ensure!(
            is_whole_row || !key.is_empty() && logged_key.iter().copied().eq(key),
            "its primary key or its replica identity has changed; {START_ANEW}"
        );
        let is_known = |name: &String| self.table.columns.iter().any(|column| column.name == *name);
        if let Some(LoggedColumn { name, .. }) = logged.iter().find(|column| wants_all && !is_known(&column.name)) {
            anyhow::bail!(
                "the column `{name}` is new, and the job's were fixed without it; select the others by name, or {START_ANEW}"
            );
        }
        let place = |&index: &usize| {
            let Some(column) = self.table.columns.get(index) else { return Ok(None) };
            let place = logged.iter().position(|own| own.name == column.name);
            let place = place
                .with_context(|| format!("the column `{}` has been dropped or renamed; {START_ANEW}", column.name))?;
            // A change of type may rewrite every row, of which the log says nothing.
            let is_same = logged[place].type_id == column.type_id
                && (logged[place].modifier == column.modifier || column.ty == FieldType::Text);
            ensure!(is_same, "the column `{}` has been given another type; {START_ANEW}", column.name);
            Ok(Some(place))
        };
        self.projection.stored.iter().map(place).collect()
    }
}

/// The rows of the next chunk.
pub struct Rows {
    columns: Vec<Column>,
    pub count: usize,
    pub bytes: usize,
    caster: Caster,
}

impl Rows {
    pub fn new(shape: &RowShape, source: &TableSource) -> Self {
        Self {
            columns: vec![Column::default(); shape.projection.stored.len()],
            count: 0,
            bytes: 0,
            caster: Caster::new(source.zone.clone()),
        }
    }

    /// `cell` is given the index of each column that is read.
    pub fn push<'a>(&mut self, shape: &RowShape, weight: i64, cell: impl Fn(usize) -> Cell<'a>) {
        for (index, (column, &stored)) in self.columns.iter_mut().zip(&shape.projection.stored).enumerate() {
            let Some(own) = shape.table.columns.get(stored) else {
                column.push(weight.into());
                continue;
            };
            let cell = cell(index);
            self.bytes += if let Cell::Text(text) = cell { text.len() } else { 0 };
            values::push(cell, &own.ty, &mut self.caster, column);
        }
        self.count += 1;
    }

    pub fn truncate(&mut self, shape: &RowShape) {
        self.push(shape, TRUNCATE, |_| Cell::Null);
    }

    /// `places` is as [`RowShape::places_in`] gives it.
    pub fn change(&mut self, shape: &RowShape, places: &[Option<usize>], old: Option<&[Cell]>, new: Option<&[Cell]>) {
        fn cell<'a>(row: Option<&[Cell<'a>]>, place: Option<usize>) -> Cell<'a> {
            place.and_then(|place| row?.get(place).copied()).unwrap_or(Cell::Null)
        }
        if old.is_some() {
            self.push(shape, -1, |index| cell(old, places[index]));
        }
        if new.is_some() {
            self.push(shape, 1, |index| match (cell(new, places[index]), cell(old, places[index])) {
                (Cell::Unchanged, before @ Cell::Text(_)) => before,
                (own, _) => own,
            });
        }
    }

    /// Counts them among the position's records.
    pub fn into_chunk(self, shape: &RowShape, position: &mut LogPosition) -> Chunk {
        let first = position.records;
        position.records += self.count as u64;
        let records =
            Records::Decoded(Decoded { projection: shape.projection.clone(), rows: self.count, columns: self.columns });
        Chunk { records, ..Chunk::new(shape.head.clone(), Packed::default(), first, Position::Database(*position)) }
    }
}
