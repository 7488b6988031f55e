//! `INSERT`.

use anyhow::Result;
use millrace_plan::logical::Rename;
use sqlparser::ast::{DataType, Expr};

use super::columns::required;
use super::connector::Direction;
use crate::sql::Planner;
use crate::sql::expression::{field, null};
use crate::sql::relation::Output;
use crate::sql::scope::is_named;
use crate::sql::statement::{ColumnDefinition, ColumnKind, Insert};
use crate::step::Role;

pub(super) const NO_OUTPUT: &str =
    "is not a table with an `output`; declare it with CREATE TABLE … WITH (output = '…')";

impl Planner<'_, '_> {
    /// Takes all those into one table, of which there must be some.
    pub fn insert(&mut self, inserts: &[&Insert]) -> Result<()> {
        let table = &inserts[0].table;
        let error = |planner: &Self, message: &str| {
            planner.source.error(table.span.start, format!("`{}` {message}", table.value))
        };
        let name =
            self.declared.keys().find(|known| is_named(table, known)).cloned().ok_or_else(|| error(self, NO_OUTPUT))?;
        let mut keys = self.step_for(&name, Direction::Output, table)?;
        let definition = self.declared[&name].definition.clone();
        if let Some(column) = definition
            .columns
            .iter()
            .find(|column| matches!(column.kind, ColumnKind::Metadata { is_virtual: false, .. }))
        {
            return Err(self
                .source
                .error(column.name.span.start, "writing METADATA is not supported; make the column VIRTUAL"));
        }
        keys.overwrite |= inserts.iter().any(|insert| insert.overwrites);
        let early = keys.early.take();
        if early.is_some() && inserts.len() > 1 {
            return Err(error(self, "has early results, so it takes only one INSERT"));
        }
        let step = self.catalog.add_step(self.step_at(&definition.name, keys, Role::Planned))?;
        self.begin_step(step);
        let columns = Vec::from_iter(definition.stored());
        let mut united: Option<Output> = None;
        for insert in inserts {
            let mut output = self.results(&insert.query, early)?;
            let flag = if early.is_some() { output.columns.pop() } else { None };
            self.fit_columns(&mut output, insert, &columns, &name)?;
            output.columns.extend(flag);
            united = Some(match united {
                Some(earlier) if earlier.columns.len() != output.columns.len() => {
                    return Err(error(self, "is given different numbers of columns"));
                }
                Some(earlier) => self.union([earlier, output], insert.table.span.start)?,
                None => output,
            });
        }
        let Some(output) = united else { return Ok(()) };
        let nodes = self.with_own_names(output)?.relation.nodes;
        self.catalog.write(step, nodes)
    }

    /// Gives a query's rows the columns that the table declares, if it does. Those that an `INSERT` leaves out are null.
    fn fit_columns(
        &mut self,
        output: &mut Output,
        insert: &Insert,
        declared: &[(&ColumnDefinition, &DataType)],
        name: &str,
    ) -> Result<()> {
        let table = &insert.table;
        let wanted = if insert.columns.is_empty() { declared.len() } else { insert.columns.len() };
        if wanted > 0 && wanted != output.columns.len() {
            let verb = if insert.columns.is_empty() { "has" } else { "is to be given" };
            let message =
                format!("`{}` {verb} {wanted} columns, but the query gives {}", table.value, output.columns.len());
            return Err(self.source.error(table.span.start, message));
        }
        if declared.is_empty() {
            return self.name_columns(output, table, insert.columns.iter());
        }
        let mut values: Vec<Option<Expr>> = vec![None; declared.len()];
        for (index, column) in output.columns.iter().enumerate() {
            let place = match insert.columns.get(index) {
                None => index,
                Some(name) => {
                    let place = declared
                        .iter()
                        .position(|(own, _)| is_named(name, &own.name.value))
                        .filter(|&place| values[place].is_none());
                    place.ok_or_else(|| {
                        self.source.error(
                            name.span.start,
                            format!("`{}` has no column `{}`, or it is named twice", table.value, name.value),
                        )
                    })?
                }
            };
            values[place] = Some(field(&column.source));
        }
        output.columns.clear();
        for (value, &(column, data_type)) in values.into_iter().zip(declared) {
            let value = required(column, self.declared[name].as_written(value.unwrap_or_else(null), data_type));
            output.columns.push(Rename {
                source: self.compute(&mut output.relation, &value, None)?,
                name: column.name.value.clone(),
            });
        }
        Ok(())
    }
}
