//! Events as the extractor gave them, arranged as the job has its columns.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use millrace_connector::{Chunk, Records};
use millrace_data::{Column, Field, FieldType, Value};
use millrace_plugin::{Extracted, Extractor};

use super::inference::Widening;
use super::paths::PathFields;
use super::spec::{ExtractSpec, find};
use crate::ElementSpec;

/// The most that is copied of a chunk's other fields for the elements of its arrays.
const MOST_REPEATED: usize = 256 << 20;

pub(super) struct RawEvents {
    pub rows: usize,
    /// One for each field of the job's schema. One that the split lacks is null.
    pub columns: Vec<Column>,
    /// The type that the split states for each, if it does.
    pub stated: Vec<Option<FieldType>>,
    /// The times, as written, unless one of those columns has them.
    pub times: Option<Column>,
    /// As written, if the records are changes and have them.
    pub weights: Option<Column>,
    /// The record of each row, unless each record gave one.
    pub records: Option<Vec<u32>>,
    /// The cause for each bad record, and whether any of those has rows.
    pub problems: BTreeMap<u32, String>,
    pub has_bad_rows: bool,
    pub skipped: u32,
    /// The fields that some record has mentioned.
    pub mentioned: Vec<String>,
}

/// A column of a split, of its messages, of its path or of its elements.
struct Found {
    column: Column,
    stated: Option<FieldType>,
}

impl RawEvents {
    /// `path` is that of the chunk's file.
    pub fn extract(
        spec: &ExtractSpec,
        extractor: &mut Extractor,
        (chunk, path): (&mut Chunk, Option<&str>),
        types: &[Widening],
        past_crashes: bool,
        is_unseen: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let Extracted { rows, columns, origins, problems, skipped, seen } = match &mut chunk.records {
            Records::Raw(records) => extractor.extract(&chunk.head, records, past_crashes)?,
            Records::Decoded(decoded) => decoded.extract(),
        };
        let mut fields = chunk.head.layout.schema.clone();
        let mentioned = fields.iter().zip(seen).filter(|(field, seen)| *seen && is_unseen(&field.name));
        let mut raw = Self {
            rows,
            columns: Vec::new(),
            stated: Vec::new(),
            times: None,
            weights: None,
            records: origins,
            problems: problems.into_iter().map(|problem| (problem.index, problem.message)).collect(),
            has_bad_rows: false,
            skipped,
            mentioned: mentioned.map(|(field, _)| field.name.clone()).collect(),
        };
        spec.require_known(&fields)?;
        let has_own_types = spec.extractor.is_none();
        let of_split = |(column, field): (Column, &Field)| Found {
            column,
            stated: (has_own_types || field.ty != FieldType::Any).then(|| field.ty.clone()),
        };
        let mut found = Vec::from_iter(columns.into_iter().zip(&fields).map(of_split));
        if let Some(envelopes) = &chunk.envelopes {
            for field in &spec.message_fields {
                let column = envelopes.column(&field.name);
                let column = raw.records.as_ref().map(|records| column.take(records)).unwrap_or(column);
                replace(&mut fields, &mut found, field, Found { column, stated: Some(field.ty.clone()) });
            }
        }
        if let Some(unnest) = &spec.unnest {
            raw.unnest(&spec.elements_for(unnest, types), &mut fields, &mut found)?;
        }
        for name in &spec.path_fields {
            let column = raw.path_column(path, name);
            replace(&mut fields, &mut found, &Field::new(name, FieldType::Any), column);
        }
        raw.arrange(spec, &fields, found)?;
        if let (Some(changes), Some(envelopes)) = (&spec.changes, &chunk.envelopes)
            && !envelopes.deleted_keys.is_empty()
        {
            changes.add_tombstones(&mut raw, envelopes, spec, types);
        }
        Ok(raw)
    }

    fn path_column(&self, path: Option<&str>, name: &str) -> Found {
        let text = path.and_then(|path| PathFields::value(path, name));
        let is_filename = name == PathFields::FILENAME;
        let value = match text.as_deref() {
            None => Value::Null,
            // Only a whole number is sure to keep its spelling, should the column turn out to be text.
            Some(text) if !is_filename && let whole @ Value::Whole(_) = plugin_shared::infer(text) => whole,
            Some(text) => Value::Text(text),
        };
        Found {
            column: std::iter::repeat_n(value, self.rows).collect(),
            stated: is_filename.then_some(FieldType::Text),
        }
    }

    /// Makes an event of each element.
    fn unnest(&mut self, spec: &ElementSpec, fields: &mut Vec<Field>, found: &mut Vec<Found>) -> Result<()> {
        let array = find(fields, &spec.array).map(|index| {
            fields.remove(index);
            found.remove(index)
        });
        let Found { column: arrays, stated } = array.unwrap_or(Found { column: Column::default(), stated: None });
        let elements = spec.read(&arrays);
        for problem in elements.problems {
            self.problems.insert(self.record_of(problem.index as usize), problem.message);
        }
        self.records = Some(elements.rows.iter().map(|&row| self.record_of(row as usize)).collect());
        let length = |column: &Column, row: u32| column.get(row as usize).plain().as_text().map_or(8, str::len);
        let mut repeated = 0;
        for Found { column, .. } in found.iter_mut() {
            repeated += elements.rows.iter().map(|&row| length(column, row)).sum::<usize>();
            ensure!(
                repeated <= MOST_REPEATED,
                "the other fields take over 256 MiB when they are repeated for each element of `{}`; \
                 leave the long ones out with --select, or unnest in a later step",
                spec.array
            );
            *column = column.take(&elements.rows);
        }
        self.rows = elements.rows.len();
        let array_type = stated.unwrap_or(FieldType::Any);
        for (((field, column), seen), ty) in
            spec.fields.iter().zip(elements.columns).zip(elements.seen).zip(spec.types(&array_type))
        {
            self.mentioned.extend(seen.then(|| field.name.clone()));
            replace(fields, found, field, Found { column, stated: (ty != FieldType::Any).then_some(ty) });
        }
        Ok(())
    }

    fn arrange(&mut self, spec: &ExtractSpec, fields: &[Field], found: Vec<Found>) -> Result<()> {
        let mut found = Vec::from_iter(found.into_iter().map(Some));
        let places = Vec::from_iter(spec.places_in(fields));
        let weights = spec.changes.as_ref().and_then(|changes| find(fields, changes.weight_field()));
        self.weights = weights.and_then(|index| found[index].take()).map(|found| found.column);
        if let Some(name) = spec.extracted_time() {
            let Some(index) = find(fields, name) else { bail!("there is no field `{name}`") };
            if !places.contains(&Some(index)) {
                self.times = found[index].take().map(|found| found.column);
            }
        }
        for (at, place) in places.iter().enumerate() {
            let own = place.and_then(|place| found[place].take());
            // Two spellings of a name may find the same column.
            let earlier = || places[..at].iter().position(|other| other == place).filter(|_| place.is_some());
            let (column, stated) = match own {
                Some(Found { column, stated }) => (column, stated),
                None if let Some(twin) = earlier() => (self.columns[twin].clone(), self.stated[twin].clone()),
                None => (Column::of_nulls(self.rows), None),
            };
            self.columns.push(column);
            self.stated.push(stated);
        }
        Ok(())
    }

    pub fn record_of(&self, row: usize) -> u32 {
        self.records.as_ref().map_or(row as u32, |records| records[row])
    }

    /// A record keeps the first cause that is found.
    pub fn note_bad_field(&mut self, row: usize, name: &str, cause: String) {
        self.has_bad_rows = true;
        self.problems.entry(self.record_of(row)).or_insert_with(|| format!("field `{name}`: {cause}"));
    }
}

/// Adds a column, in the place of any of its name.
fn replace(fields: &mut Vec<Field>, found: &mut Vec<Found>, field: &Field, column: Found) {
    match fields.iter().position(|known| known.name == field.name) {
        Some(index) => found[index] = column,
        None => {
            fields.push(field.clone());
            found.push(column);
        }
    }
}
