//! `DESCRIBE`: a row for each column of a query, which is planned and not run.

use anyhow::Result;
use millrace_plan::FieldSearch;
use sqlparser::ast::Query;

use super::Planner;
use super::expression::string;
use super::relation::Output;

const COLUMNS: [&str; 3] = ["name", "type", "source"];

impl Planner<'_, '_> {
    pub fn describe(&mut self, query: &Query) -> Result<Output> {
        let described = self.results(query, None)?;
        let described = self.with_own_names(described)?;
        let survey = self.catalog.builder().survey(&described.relation.nodes, FieldSearch::Selected)?;
        let mut by_column = vec![Vec::new(); COLUMNS.len()];
        for (field, origin) in survey.fields.iter().flatten().zip(&survey.type_origins) {
            let cells = [field.name.clone(), field.ty.to_string(), origin.to_string()];
            by_column.iter_mut().zip(cells).for_each(|(column, cell)| column.push(string(&cell)));
        }
        let mut rows = self.rows_of_columns(by_column)?;
        rows.columns.iter_mut().zip(COLUMNS).for_each(|(column, name)| column.name = name.into());
        self.with_own_names(rows)
    }
}
