//! Plans a table at rest. The submitter reads it, and nodes get it with the catalog.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use millrace_checkpoint::stored;
use millrace_connector::Source;
use millrace_connector::file::{Encoding, FileSource, Location, Version};
use millrace_data::{FieldType, Table, field_index};
use millrace_operator::{TableSource, TableTooLarge};

use super::Planner;
use super::columns::SavedColumns;
use super::read::inferred;
use super::schema::Discovery;
use super::stream::Stream;
use crate::catalog::{Listing, TableCopy};
use crate::logical::{self, InputKind};
use crate::needs::Need;
use crate::physical::Input;
use crate::{Inputs, MustStream, Options};

/// A table on its way to the lookup that uses it.
pub struct TableAtRest {
    pub name: String,
    pub rows: Arc<Table>,
    /// On the submitter.
    pub source: Option<TableSource>,
}

impl Planner<'_> {
    pub(super) fn table(&mut self, read: &logical::Read, needed: &Need) -> Result<Stream> {
        let [logical::Input { kind: InputKind::Files { paths, encoding, .. }, .. }] = &read.inputs[..] else {
            bail!("only files can be a table at rest");
        };
        let encoding = Encoding::text(encoding.as_deref())?;
        let files = FileSource::new(paths.clone(), false, encoding, read.extractor.is_none(), self.plan.zone.clone());
        let name = files.name();
        let (copy, source) = match self.inputs {
            Inputs::Known(catalog) => {
                let copy = catalog.tables.get(&self.current).context("the job's catalog is incomplete")?;
                self.extractor(&copy.extractor)?;
                (copy.clone(), None)
            }
            Inputs::Inspect { may_wait, saved, .. } => {
                let step = self.step().name.clone();
                let saved =
                    saved.tables.iter().filter(|table| table.step == step).flat_map(|table| table.columns.clone());
                let (extractor, inferred, mut source) =
                    self.table_source(files, read, &Vec::from_iter(saved), needed)?;
                // Only a job that is about to run may wait, or needs the rows.
                let rows = if may_wait && !self.is_survey || self.is_survey && self.needs_types {
                    self.load(&mut source).map_err(|error| self.or_stream(error, &name))?
                } else {
                    Table::new(source.extract.schema.len()).into()
                };
                if may_wait && rows.is_empty() && !self.is_survey {
                    self.warn(&format!("{name} has no rows, so nothing will be found in it"));
                }
                // A later version may have values where this has none.
                for field in source.extract.schema.iter_mut().filter(|field| field.ty == FieldType::Null) {
                    field.ty = FieldType::Any;
                }
                let fields = source.extract.schema.clone();
                let path_fields = source.extract.path_fields.clone();
                (TableCopy { step, extractor, fields, inferred, path_fields, rows }, Some(source))
            }
        };
        self.tables.insert(self.current, TableAtRest { name, rows: copy.rows.clone(), source });
        let stream = Stream { schema: copy.fields.clone(), inferred: copy.inferred.clone(), ..Stream::default() };
        self.plan.catalog.tables.insert(self.current, copy);
        Ok(stream)
    }

    /// Whether the current table may be joined instead. A job must resume with the plan that it was saved with.
    fn can_join(&self) -> bool {
        let is_own = |table: &stored::Table| table.step == self.step().name;
        let was_looked_up = matches!(self.inputs, Inputs::Inspect { saved, .. } if saved.tables.iter().any(is_own));
        !was_looked_up && self.job.lookup_that_can_join(self.current).is_some()
    }

    /// A lookup by flags promises the order of its input, which a join does not keep.
    fn keeps_order(&self) -> bool {
        self.job.lookup_that_can_join(self.current).is_some_and(|(_, join)| join.is_unique)
    }

    /// If so, a lookup would see the table's later versions, and a join would not.
    fn is_live(&self) -> bool {
        self.plan.reads.iter().any(|read| read.is_live)
    }

    /// A table that could be joined instead must have room for its index too.
    fn load(&self, source: &mut TableSource) -> Result<Arc<Table>> {
        let rows = source.load_and_widen()?;
        if let Some((_, join)) = self.job.lookup_that_can_join(self.current).filter(|_| self.can_join()) {
            let keys = join.keys.iter().filter_map(|[_, right]| field_index(&source.extract.schema, right).ok());
            source.require_room_with_index(&rows, &Vec::from_iter(keys))?;
        }
        Ok(rows)
    }

    /// Takes the error of reading a table.
    fn or_stream(&self, error: anyhow::Error, name: &str) -> anyhow::Error {
        if !error.is::<TableTooLarge>() || !self.can_join() {
            return error;
        }
        if self.is_live() {
            self.warn(&format!("{name} is too large for --max-state, so it is read only once, and must not change"));
        }
        if self.keeps_order() {
            self.warn(&format!(
                "{name} is too large for --max-state, so it is joined on disk, and rows lose their order"
            ));
        }
        MustStream(self.step().name.clone()).into()
    }

    /// Also returns the plugin that reads it, and the fields whose types are inferred from text.
    fn table_source(
        &mut self,
        files: FileSource,
        read: &logical::Read,
        saved: &[stored::Column],
        needed: &Need,
    ) -> Result<(String, Vec<String>, TableSource)> {
        let is_pipe = files.list(1, None)?.iter().any(|split| split.location().is_some_and(Location::is_pipe));
        ensure!(!is_pipe, "{} is a pipe, and a table at rest must be a file", files.name());
        let may_wait = matches!(self.inputs, Inputs::Inspect { may_wait: true, .. });
        let first_version = if may_wait { Version::await_whole(&files) } else { Version::of(&files) };
        let inputs = [Input { step: self.step().name.clone(), source: Box::new(files) }];
        let listing = Listing::new(&inputs, 1, None)?;
        let origin = self.extractor_origin(read, &listing, None)?;

        let extractor = self.extractor(&origin)?;
        let discovery =
            Discovery { read, listing: &listing, extractor: extractor.as_ref(), saved: None, may_wait: false };
        let mut known = self.typed_schema(
            &discovery,
            origin.clone(),
            SavedColumns { columns: saved, has_declarations: true },
            needed,
        )?;
        // What an extractor offers in the place of an empty file is no field of it.
        if !known.has_start {
            known.fields.retain(|field| needed.names(&field.name));
            known.wanted.fields.retain(|field| needed.names(&field.name));
            known.columns.retain(|column| needed.names(&column.name));
        }
        let extract = self.extract_spec(read, &known, extractor, needed)?;
        let [Input { source: files, .. }] = inputs;
        let max_state = self.job.options.max_state.unwrap_or_else(Options::default_max_state);
        // With its index, a table takes up to three times its rows' bytes. One that may as well be joined leaves room for the rest.
        let taken: usize = self.plan.catalog.tables.values().map(|table| table.rows.size()).sum();
        let may_give_way = self.can_join() && !self.is_live() && !self.keeps_order();
        let first_room = if may_give_way { (max_state / 4).saturating_sub(taken as u64) } else { max_state };
        Ok((origin, inferred(&extract, &known), TableSource { files, extract, max_state, first_room, first_version }))
    }
}
