//! Makes steps of a script's statements.

use std::path::Path;

use anyhow::{Result, bail};
use millrace_data::time::Duration;
use millrace_plan::logical::{Location, Rename};
use sqlparser::ast::{Ident, Query};

use super::relation::Output;
use super::source::start;
use super::statement::{self, Statement};
use super::{Catalog, Planner, Source};
use crate::input;
use crate::step::{NamedStep, Role, Step};

pub const EARLY_NEEDS: &str = "early results need the outermost SELECT to group its rows, \
    with no grouping sets, and no DISTINCT, OVER, subquery, ORDER BY or LIMIT after that";

/// Plans a script in the step with this index. Returns the nodes that give the rows of its `SELECT`, if it has one.
/// `early` is for that.
pub fn lower<'a>(
    catalog: &mut dyn Catalog<'a>,
    source: &Source,
    folder: &Path,
    step: usize,
    mut early: Option<Duration>,
    named: &NamedStep,
) -> Result<Option<Vec<usize>>> {
    let path_types = input::declared_types(named, &named.of_tables)?;
    let table_defaults = Step { types: Vec::new(), ..named.of_tables.clone() };
    let mut planner = Planner { path_types, table_defaults, ..Planner::new(catalog, source, folder, step) };
    let mut rows = None;
    let mut has_insert = false;
    let statements = statement::script(source)?;
    let inserts = Vec::from_iter(
        statements
            .iter()
            .filter_map(|statement| if let Statement::Insert(insert) = statement { Some(insert) } else { None }),
    );
    for statement in &statements {
        match statement {
            Statement::Set(setting) => planner.set_table_default(setting),
            Statement::Table(table) => planner.create_table(table)?,
            Statement::View { name, columns, query } => planner.create_view(name, columns, query)?,
            Statement::Insert(insert) => {
                // All that go to one table are planned together, in the place of the last.
                let same = Vec::from_iter(
                    inserts.iter().copied().filter(|other| other.table.value.eq_ignore_ascii_case(&insert.table.value)),
                );
                if same.last().is_some_and(|&last| std::ptr::eq(last, insert)) {
                    planner.insert(&same)?;
                }
                has_insert = true;
            }
            Statement::Query(query) | Statement::Describe(query) if rows.is_some() => {
                return Err(source.error(
                    start(&**query),
                    "only one SELECT can print; INSERT the other INTO a table with an `output`",
                ));
            }
            Statement::Query(query) => {
                planner.begin_step(step);

                let output = planner.results(query, early.take())?;
                rows = Some(planner.with_own_names(output)?.relation.nodes);
            }
            Statement::Describe(query) => {
                planner.begin_step(step);
                rows = Some(planner.describe(query)?.relation.nodes);
            }
        }
    }
    if rows.is_none() && !has_insert {
        bail!("{} has no SELECT and no INSERT, so there is nothing to do", source.name);
    }
    Ok(rows)
}

impl Planner<'_, '_> {
    pub fn begin_step(&mut self, step: usize) {
        self.step = step;
        self.used.clear();
    }

    /// Refuses a name that a table, a view or a step has.
    pub fn require_new(&self, name: &Ident) -> Result<()> {
        let (steps, tables) = (self.catalog.step_names(), self.declared.keys());
        match steps.iter().chain(tables).find(|known| known.eq_ignore_ascii_case(&name.value)) {
            Some(known) => {
                Err(self.source.error(name.span.start, format!("there is a table, a view or a step `{known}` already")))
            }
            None => Ok(()),
        }
    }

    pub fn step_at(&self, name: &Ident, step: Step, role: Role) -> NamedStep {
        let location = Location {
            file: self.source.name.clone(),
            line: name.span.start.line as usize,
            lines_of_keys: Default::default(),
            is_sql: true,
            takes_flags: false,
        };
        NamedStep { role, ..NamedStep::new(name.value.clone(), step, Some(location)) }
    }

    fn create_view(&mut self, name: &Ident, columns: &[Ident], query: &Query) -> Result<()> {
        self.require_new(name)?;
        let step = self.catalog.add_step(self.step_at(name, Step::default(), Role::Planned))?;
        self.begin_step(step);
        let mut output = self.query(query, false)?;
        self.name_columns(&mut output, name, columns.iter())?;
        let output = self.with_own_names(output)?;
        self.planned.insert(name.value.clone(), output);
        Ok(())
    }

    /// What a query gives to an output. With `early`, it has one more column, which tells the final rows.
    pub fn results(&mut self, query: &Query, early: Option<Duration>) -> Result<Output> {
        self.early = early;

        let mut output = self.query(query, true)?;

        if self.early.take().is_some() {
            return Err(self.source.error(start(query), EARLY_NEEDS));
        }
        if early.is_some() {
            output.columns.push(Rename { source: "final".into(), name: "final".into() });
        }
        Ok(output)
    }

    /// Gives the first columns the names in a list.
    pub fn name_columns<'n>(
        &self,
        output: &mut Output,
        table: &Ident,
        names: impl ExactSizeIterator<Item = &'n Ident>,
    ) -> Result<()> {
        if names.len() > output.columns.len() {
            let message =
                format!("`{}` names {} columns, but has only {}", table.value, names.len(), output.columns.len());
            return Err(self.source.error(table.span.start, message));
        }
        output.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name.value.clone());
        Ok(())
    }

    /// Leaves just the columns, as fields of their own names. A name that repeats gets a number.
    pub fn with_own_names(&mut self, Output { mut relation, mut columns }: Output) -> Result<Output> {
        let mut taken = std::collections::BTreeSet::from_iter(columns.iter().map(|column| column.name.clone()));
        let mut seen = std::collections::BTreeSet::new();
        for column in columns.iter_mut().filter(|column| !seen.insert(column.name.clone())) {
            let mut numbered = (2..).map(|number| format!("{}_{number}", column.name));
            column.name = numbered.find(|name| taken.insert(name.clone())).unwrap_or_default();
        }
        self.rename(&mut relation, columns.clone())?;
        let columns = columns.into_iter().map(|Rename { name, .. }| Rename { source: name.clone(), name }).collect();
        Ok(Output { relation, columns })
    }
}
