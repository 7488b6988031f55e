//! One table of a `FROM`: a name, a subquery, a window of either, or joins in brackets.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use millrace_plan::logical::Rename;
use sqlparser::ast::{Ident, TableAlias, TableFactor, TableVersion, TableWithJoins};

use super::{Rows, TablePosition};
use crate::sql::Planner;
use crate::sql::expression::field;
use crate::sql::relation::Output;
use crate::sql::scope::{Column, Scope};
use crate::sql::source::start;
use crate::sql::window::{Window, Windows, last_millisecond};

struct Factor {
    output: Output,
    /// What the query calls it.
    name: Option<String>,
    window: Option<Window>,
}

/// A path is known by its file's name up to the first dot.
pub fn default_alias(table: &Ident) -> String {
    if table.quote_style != Some('\'') {
        return table.value.clone();
    }
    Path::new(&table.value)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .split('.')
        .next()
        .unwrap_or_default()
        .into()
}

pub fn scope_of(output: &Output, table: Option<&str>) -> Scope<'static> {
    let column = |Rename { source, name }: &Rename, is_listed: bool| Column {
        is_listed,
        scanned: output.relation.scan.as_ref().map(|scan| (scan.node, scan.source_of(source))),
        table: table.map(Into::into),
        name: name.clone(),
        value: field(source),
        is_hidden: false,
        has_paths: output.relation.path_roots.contains(source),
    };
    let listed = output.columns.iter().map(|own| column(own, true));
    let unlisted = output.relation.unlisted.iter().map(|own| column(own, false));
    Scope { columns: listed.chain(unlisted).collect(), ..Scope::default() }
}

impl Planner<'_, '_> {
    /// Also returns its columns. Its window, if it has one, is noted in `windows`.
    pub(super) fn table_rows(
        &mut self,
        factor: &TableFactor,
        position: TablePosition,
        windows: &mut Windows,
    ) -> Result<(Rows, Scope<'static>)> {
        if let TableFactor::NestedJoin { table_with_joins, alias } = factor {
            return self.nested_join(table_with_joins, alias.as_ref(), windows);
        }
        let taken = self.used.clone();
        let Factor { mut output, name: table, window } = self.factor(factor)?;
        if ["ROLLUP", "CUBE", "SETS"].iter().any(|word| self.source.has_call_of(word)) {
            self.give_own_fields(&mut output)?;
        }
        let mut assigned_bounds: Option<[String; 2]> = None;
        let has_window = window.is_some();
        if position == TablePosition::Only {
            windows.pending = window;
        } else if let Some(window) = window {
            assigned_bounds = window.bounds_that_tell_each_other().cloned();
            self.assign_window(&mut output.relation, window)?;
        }
        if position == TablePosition::AfterOthers {
            for Rename { source, name } in self.set_apart(&mut output, table.as_deref(), &taken)? {
                for bound in assigned_bounds.iter_mut().flatten().filter(|bound| **bound == source) {
                    bound.clone_from(&name);
                }
            }
        }
        windows.assigned.extend(assigned_bounds);
        let mut own = scope_of(&output, table.as_deref());
        if let Some(end) = output.columns.last().filter(|_| has_window) {
            own.columns.push(Column {
                is_listed: false,
                ..Column::new(table.as_deref(), "window_time", last_millisecond(&end.source))
            });
        }
        Ok((Rows::Table(output.relation), own))
    }

    /// Two columns of one value share a field, but a grouping set may leave out just one of them.
    fn give_own_fields(&mut self, output: &mut Output) -> Result<()> {
        let mut seen = BTreeSet::new();
        for column in output.columns.iter_mut().filter(|column| !seen.insert(column.source.clone())) {
            let copy = self.fresh(&format!("copy as {}", column.name));
            self.define(&mut output.relation, &copy, &field(&column.source))?;
            column.source = copy;
        }
        Ok(())
    }

    fn nested_join(
        &mut self,
        tables: &TableWithJoins,
        alias: Option<&TableAlias>,
        windows: &mut Windows,
    ) -> Result<(Rows, Scope<'static>)> {
        let joined = self.joined(std::slice::from_ref(tables), None, None, true)?;
        windows.assigned.extend(joined.windows.assigned);
        let mut columns = joined.scope.columns;
        for column in &mut columns {
            column.has_paths = false;
        }
        if let Some(alias) = alias {
            self.source.refuse(
                alias.name.span.start,
                [("A list of names for joins in brackets", !alias.columns.is_empty())],
            )?;
            columns.retain(|column| !column.is_hidden);
            columns.iter_mut().for_each(|column| column.table = Some(alias.name.value.clone()));
        }
        Ok((Rows::Table(joined.relation), Scope { columns, ..Scope::default() }))
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<Factor> {
        let place = start(factor);
        let (mut output, name, window, alias) = match factor {
            TableFactor::Derived { subquery, alias, sample, .. } => {
                self.source.refuse(place, [("TABLESAMPLE", sample.is_some())])?;
                (self.query(subquery, false)?, None, None, alias)
            }
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance,
            } => {
                self.source.refuse(
                    place,
                    [
                        ("WITH after a table", !with_hints.is_empty() || *with_ordinality),
                        (
                            "This version of a table",
                            !matches!(version, None | Some(TableVersion::ForSystemTimeAsOf(_))),
                        ),
                        ("PARTITION", !partitions.is_empty()),
                        ("TABLESAMPLE", sample.is_some()),
                        ("SETTINGS", args.as_ref().is_some_and(|args| args.settings.is_some())),
                        (
                            "This form of a table",
                            json_path.is_some() || !index_directives.is_empty() || inheritance.is_some(),
                        ),
                    ],
                )?;
                let first = name.0.first().and_then(|part| part.as_ident()).cloned().unwrap_or(Ident::new(""));
                let name = if name.0.len() == 1 { first } else { Ident { value: name.to_string(), ..first } };
                match args {
                    None => (self.table(&name)?, Some(default_alias(&name)), None, alias),
                    Some(args) => {
                        let (output, window, table) = self.window_table(&name, &args.args)?;
                        (output, table, Some(window), alias)
                    }
                }
            }

            other => {
                return Err(self.source.error(
                    place,
                    format!("`{}` is not supported as a table", sql_syntax::place::shortened(&other.to_string())),
                ));
            }
        };
        let Some(alias) = alias else { return Ok(Factor { output, name, window }) };
        self.apply_alias(&mut output, alias)?;
        Ok(Factor { output, name: Some(alias.name.value.clone()), window })
    }

    pub fn apply_alias(&self, output: &mut Output, alias: &TableAlias) -> Result<()> {
        let has_types = alias.columns.iter().any(|column| column.data_type.is_some());
        self.source.refuse(alias.name.span.start, [("A type in an alias", has_types), ("AT", alias.at.is_some())])?;
        self.name_columns(output, &alias.name, alias.columns.iter().map(|column| &column.name))
    }

    /// Leaves just the columns, and renames the fields whose names are taken. Returns each field's new name.
    pub fn set_apart(
        &mut self,
        output: &mut Output,
        table: Option<&str>,
        taken: &BTreeSet<String>,
    ) -> Result<Vec<Rename>> {
        let mut renames: Vec<Rename> = Vec::new();
        for column in output.columns.iter_mut().chain(&mut output.relation.unlisted) {
            let source = column.source.clone();
            let known = renames.iter().find(|rename| rename.source == source).map(|rename| rename.name.clone());
            column.source = known.unwrap_or_else(|| {
                let name = if taken.contains(&source) {
                    self.fresh(&format!("{}.{}", table.unwrap_or("right"), column.name))
                } else {
                    source.clone()
                };
                renames.push(Rename { source, name: name.clone() });
                name
            });
        }
        self.rename(&mut output.relation, renames.clone())?;
        Ok(renames)
    }
}
