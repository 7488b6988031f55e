//! Gives a row once for each element of an array.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;

use millrace_data::{Batch, Caster, Column, Field, FieldType, Problem, Value, select};

use super::Expansion;
use crate::{Context, ElementSpec, coerce};

pub struct UnnestSpec {
    /// The fields of the rows that reach it.
    pub input: Vec<Field>,
    pub array: usize,
    /// The columns that are passed on. The element's fields follow them.
    pub kept: Vec<usize>,
    pub elements: ElementSpec,
    /// Whether a last column counts the elements of each array.
    pub has_ordinality: bool,
    /// A row with no elements is given once, with nulls.
    pub keeps_empty: bool,
}

pub struct Unnest {
    spec: Arc<UnnestSpec>,
}

pub struct Rest {
    batch: Batch,
    /// For each element, its row and its fields.
    rows: Vec<u32>,
    columns: Vec<Column>,
    given: usize,
}

impl Unnest {
    pub fn new(spec: &Arc<UnnestSpec>) -> Self {
        Self { spec: spec.clone() }
    }
}

/// Bytes within a nested value are held in hexadecimal.
fn from_hex(column: &Column) -> Column {
    let bytes = Vec::from_iter(column.iter().map(|value| hex::decode(value.as_text()?).ok()));
    bytes.iter().map(|bytes| Value::from(bytes.as_deref())).collect()
}

/// Gives each of `count` rows that has no element one of nulls.
fn add_empty_rows(rows: &mut Vec<u32>, columns: &mut [Column], count: u32) {
    let of_nulls = rows.len() as u32;
    let mut elements = (0..).zip(std::mem::take(rows)).peekable();
    let mut taken = Vec::new();
    for row in 0..count {
        let before = taken.len();
        taken.extend(std::iter::from_fn(|| elements.next_if(|&(_, own)| own == row)).map(|(element, _)| element));
        taken.extend((taken.len() == before).then_some(of_nulls));
        rows.resize(taken.len(), row);
    }
    for column in columns {
        column.push(Value::Null);
        *column = column.take(&taken);
    }
}

impl Expansion for Unnest {
    type Rest = Rest;

    fn begin(&mut self, mut batch: Batch, context: &mut Context) -> Result<Option<Rest>> {
        let spec = self.spec.clone();
        let mut elements = spec.elements.read(&batch.table.columns[spec.array]);
        let mut caster = Caster::new(context.zone.clone());
        let mut misfits = Vec::new();
        let types = &context.types.output[spec.kept.len()..];
        for ((column, field), ty) in elements.columns.iter_mut().zip(&spec.elements.fields).zip(types) {
            if *ty == FieldType::Bytes {
                *column = from_hex(column);
            }
            if let Cow::Owned(cast) = coerce::cast(column, &field.name, ty, &mut caster, &mut misfits) {
                *column = cast;
            }
        }
        let in_its_row = |problem: Problem| Problem { index: elements.rows[problem.index as usize], ..problem };
        elements.problems.extend(misfits.into_iter().map(in_its_row));
        if !elements.problems.is_empty() {
            let good = context.without_bad(batch, &spec.input, elements.problems)?;
            return self.begin(good, context);
        }
        if spec.has_ordinality {
            let places = elements.rows.chunk_by(|one, next| one == next).flat_map(|of_row| 1..=of_row.len() as i64);
            elements.columns.push(Column::of_wholes(places.collect()));
        }
        if spec.keeps_empty {
            add_empty_rows(&mut elements.rows, &mut elements.columns, batch.table.len() as u32);
        }
        batch.table = select(batch.table, &spec.kept);
        self.resume(Rest { batch, rows: elements.rows, columns: elements.columns, given: 0 }, context)
    }

    fn resume(&mut self, mut rest: Rest, context: &mut Context) -> Result<Option<Rest>> {
        let end = rest.rows.len().min(rest.given + Batch::rows_that_fit(rest.batch.widest_row()));
        let (mut batch, elements) =
            (rest.batch.take(&rest.rows[rest.given..end]), Vec::from_iter(rest.given as u32..end as u32));
        batch.table.columns.extend(rest.columns.iter().map(|column| column.take(&elements)));
        context.emit(batch);
        rest.given = end;
        Ok((end < rest.rows.len()).then_some(rest))
    }
}
