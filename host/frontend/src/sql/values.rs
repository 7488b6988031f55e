//! Rows that are written out: `VALUES`, and the one row of a `SELECT` with no `FROM`.

use anyhow::Result;
use millrace_plan::logical::Rename;
use sqlparser::ast::{Expr, Values};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::bind::Names;
use super::expression::call;
use super::relation::{Output, Relation};
use super::scope::Scope;
use crate::step::{NamedStep, ONE_ROW, Role};

impl Planner<'_, '_> {
    /// It has no fields.
    pub fn one_row(&mut self) -> Result<Relation> {
        if !self.catalog.step_names().iter().any(|name| name == ONE_ROW) {
            // It is a total, so that no message quotes the source's record.
            let step = serde_json::from_value(
                serde_json::json!({ "plugin": "sequence", "options": { "events": 1, "splits": 1 }, "agg": "count" }),
            )?;
            let location = self.catalog.builder().step(self.step).location.clone();
            self.catalog.add_step(NamedStep {
                role: Role::Table(Vec::new()),
                ..NamedStep::new(ONE_ROW.into(), step, location)
            })?;
        }
        let nodes = self.catalog.rows_of(ONE_ROW, &self.source.name)?;
        self.take_from(ONE_ROW.into());
        let mut relation = Relation { nodes, paths: 1, has_one_row_at_most: true, ..Relation::default() };
        self.rename(&mut relation, Vec::new())?;
        Ok(relation)
    }

    pub fn values(&mut self, values: &Values) -> Result<Output> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut by_column: Vec<Vec<Expr>> = vec![Vec::new(); width];
        for row in &values.rows {
            if row.content.len() != width || width == 0 {
                let place: Location = row.opening_token.0.span.start;
                return Err(self
                    .source
                    .error(place, format!("this row has {} values, but the first has {width}", row.content.len())));
            }
            for (column, value) in by_column.iter_mut().zip(&row.content) {
                column.push(self.bind_plain(value, Names::of(&Scope::default()), "VALUES")?);
            }
        }
        self.rows_of_columns(by_column)
    }

    /// Each column, of bound values, becomes an array, which gives them one type.
    pub fn rows_of_columns(&mut self, by_column: Vec<Vec<Expr>>) -> Result<Output> {
        let width = by_column.len();
        let mut relation = self.one_row()?;
        let mut sources = Vec::new();
        if by_column.iter().all(|column| column.len() == 1) {
            for value in by_column.iter().flatten() {
                sources.push(self.compute(&mut relation, value, None)?);
            }
        } else {
            let rows = call("list_zip", by_column.into_iter().map(|column| call("list_value", column)));
            let element = self.fresh("row of values");
            sources.extend((1..=width).map(|place| format!("{element}.f{place}")));
            self.unnest(&mut relation, &rows, element, None, false)?;
        }
        let columns =
            (1..).zip(sources).map(|(place, source)| Rename { source, name: self.fresh(&format!("column{place}")) });
        let fields = Vec::from_iter(columns);
        self.rename(&mut relation, fields.clone())?;
        let columns =
            (1..).zip(fields).map(|(place, field)| Rename { source: field.name, name: format!("column{place}") });
        Ok(Output { relation, columns: columns.collect() })
    }
}
