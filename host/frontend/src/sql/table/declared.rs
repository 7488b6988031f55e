//! What `CREATE TABLE` declares.

use std::collections::BTreeSet;

use anyhow::Result;
use millrace_data::FieldType;
use sql_syntax::types::field_type;
use sqlparser::ast::Ident;

use super::connector::Direction;
use super::is_time;
use crate::sql::Planner;
use crate::sql::scope::is_named;
use crate::sql::statement::{ColumnKind, TableDefinition};
use crate::step::{Role, Step};

pub struct Declared {
    pub(super) definition: TableDefinition,
    /// Those of the columns that its records hold.
    pub(super) types: Vec<(String, FieldType)>,
    /// How it has been used so far.
    pub(super) direction: Option<Direction>,
    /// Its time is read from a column that is no `TIMESTAMP`, and that a computed one makes a time of.
    pub(super) time_keeps_type: bool,
}

impl Planner<'_, '_> {
    pub fn create_table(&mut self, definition: &TableDefinition) -> Result<()> {
        let name = &definition.name;
        self.require_new(name)?;
        let mut types = Vec::new();
        let mut names = BTreeSet::new();
        for column in &definition.columns {
            let error = |message: String| self.source.error(column.name.span.start, message);
            if !names.insert(&column.name.value) {
                return Err(error(format!("two columns are named `{}`", column.name.value)));
            }
            if let ColumnKind::Stored(data_type) = &column.kind {
                types.push((column.name.value.clone(), field_type(data_type).map_err(error)?));
            }
        }
        let declared = Declared { definition: definition.clone(), types, direction: None, time_keeps_type: false };
        // What the options of a connector mean depends on whether the table is read or written.
        if declared.connector().is_none() {
            let step = self.own_step(&declared)?;
            if is_output(&step) && !step.input.is_empty() {
                let message = "a table has an `input`, or an `output` and a `format`. To say how an input is read, use plugin = 'csv' or 'json'";
                return Err(self.source.error(name.span.start, message));
            }
        }
        self.declared.insert(name.value.clone(), declared);
        Ok(())
    }

    /// That of a table whose options are Millrace's own.
    fn own_step(&self, Declared { definition, types, .. }: &Declared) -> Result<Step> {
        if let Some(option) = definition.options.iter().find(|option| option.key.starts_with("connector.")) {
            let message = format!(
                "the option '{}' is of Flink's old connectors; use 'connector', 'path' and 'format'",
                option.key
            );
            return Err(self.source.error(option.place, message));
        }
        if let Some(column) = definition.partitioned_by.first() {
            return Err(self.source.error(column.span.start, "PARTITIONED BY needs a connector; an output names its columns in braces, as in 'out/k={k}/part.parquet'"));
        }
        let mut step = self.step_of(&definition.options)?;
        let is_its_time = |name: &Ident| step.time.as_ref().is_some_and(|time| is_named(name, time));
        if let Some(((column, _), (_, ty))) =
            definition.stored().zip(types).find(|((column, _), _)| is_its_time(&column.name))
        {
            if !is_time(ty) {
                let message = format!(
                    "`{}` is the table's time, so it is a TIMESTAMP, even if it is written as a number",
                    column.name.value
                );
                return Err(self.source.error(column.name.span.start, message));
            }
            step.time = Some(column.name.value.clone());
        }
        Ok(step)
    }

    /// The keys of the step that reads or writes a table. `place` is where it is used so.
    pub(super) fn step_for(&mut self, table: &str, direction: Direction, place: &Ident) -> Result<Step> {
        let has_rejects = self.catalog.builder().job.options.rejects.is_some();
        let declared = &self.declared[table];
        let error = |message: &str| Err(self.source.error(place.span.start, format!("`{}` {message}", place.value)));
        let mut step = match declared.connector() {
            Some(connector) => {
                self.step_of(&self.own_options(&declared.definition, connector, direction, has_rejects)?)?
            }
            None => self.own_step(declared)?,
        };
        match direction {
            Direction::Input if is_output(&step) || declared.direction == Some(Direction::Output) => {
                return error("is an output, which cannot be read; use a view");
            }
            Direction::Output if !step.input.is_empty() => return error(super::insert::NO_OUTPUT),
            Direction::Output if declared.direction == Some(Direction::Input) => {
                return error("is read by this script, so it cannot be written too");
            }
            _ => {}
        }
        let TableDefinition { primary_key, is_key_enforced, columns, .. } = &declared.definition;
        let has_changes = step.changes.or(step.input_changes).is_some() || step.reads_database();
        let is_database = step.output.as_deref().is_some_and(|output| output.starts_with("postgres"));
        for key in primary_key
            .iter()
            .filter(|_| *is_key_enforced && declared.connector().is_none() || is_database || has_changes)
        {
            let column = columns.iter().find(|column| is_named(key, &column.name.value));
            step.primary_key.push(column.map_or(key, |column| &column.name).value.clone());
        }
        self.declared.entry(table.into()).and_modify(|declared| declared.direction = Some(direction));
        Ok(step)
    }

    /// Does nothing if the table has been read before.
    pub(super) fn add_input_step(&mut self, table: &str, place: &Ident) -> Result<()> {
        if self.declared[table].direction == Some(Direction::Input) {
            return Ok(());
        }
        let mut step = self.step_for(table, Direction::Input, place)?;
        let time_keeps_type = self.add_time_keys(&self.declared[table].definition, &mut step)?;
        self.apply_table_defaults(&mut step);
        let Declared { definition, types, .. } = &self.declared[table];
        let named = self.step_at(&definition.name, step, Role::Table(types.clone()));
        self.declared.entry(table.into()).and_modify(|declared| declared.time_keeps_type = time_keeps_type);
        self.catalog.add_step(named).map(drop)
    }
}

fn is_output(step: &Step) -> bool {
    step.output.is_some() || step.format.is_some()
}
