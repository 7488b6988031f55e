//! Sends a batch of rows in one statement, as an array of text for each column, and finds those that the server refuses.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use millrace_connector::postgres::TableSpec;
use millrace_data::Problem;
use millrace_remote::Failure;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::connect::{Connection, Parameter};
use super::errors::{cause_in_rows, failure, is_repeated_key};
use super::table::{Layout, quoted};
use super::text::Texts;

/// Rows on their way to a table.
pub struct Insertion<'a> {
    pub connection: &'a Connection,
    pub layout: &'a Layout,
    pub spec: &'a TableSpec,
    /// For each field.
    pub texts: &'a [Texts],
    /// For each row, whether it deletes its key. Empty if none can.
    pub deletes: &'a [bool],
    pub is_in_transaction: bool,
}

impl Insertion<'_> {
    /// Fails if the user may not write such rows.
    pub fn try_out(&self) -> Result<(), Failure> {
        let deletion = self.spec.has_deletes.then(|| self.delete_statement(&[])).transpose()?;
        let try_one = |statement: String| {
            query_rows(self.connection, &statement, self.texts.iter(), &[]).map(drop).map_err(failure)
        };
        [self.insert_statement()?].into_iter().chain(deletion).try_for_each(try_one)
    }

    /// Answers with the rows that the server refuses. It takes the others.
    pub fn run(&self, rows: &[u32]) -> Result<Vec<Problem>, Failure> {
        let mut problems = Vec::new();
        let Some(key) = &self.layout.key else {
            self.send(&self.insert_statement()?, rows, &mut problems)?;
            return Ok(problems);
        };
        let (deleted, rows) = self.last_changes(rows);
        for (nulls, rows) in self.by_nulls(deleted, true) {
            self.send(&self.delete_statement(&nulls)?, &rows, &mut problems)?;
        }
        // `ON CONFLICT` finds no row by a null unless the index says so, but a result with a null key must replace its old self.
        for (nulls, rows) in self.by_nulls(rows, self.spec.is_keyed() && !key.are_nulls_equal) {
            let statement = if nulls.is_empty() { self.insert_statement()? } else { self.merge_statement(&nulls)? };
            self.send_last_of_each_key(&statement, rows, &mut problems)?;
        }
        Ok(problems)
    }

    fn key_of(&self, row: u32) -> Vec<Option<&str>> {
        self.layout.key_fields().iter().map(|&field| self.texts[field].get(row)).collect()
    }

    /// The rows whose keys end up deleted, and those that may be written.
    fn last_changes(&self, rows: &[u32]) -> (Vec<u32>, Vec<u32>) {
        if !self.deletes.contains(&true) {
            return (Vec::new(), rows.into());
        }
        let mut seen = HashSet::with_capacity(rows.len());
        let mut last = Vec::from_iter(rows.iter().copied().rev().filter(|&row| seen.insert(self.key_of(row))));
        last.reverse();
        last.into_iter().partition(|&row| self.deletes[row as usize])
    }

    /// With `seeks_nulls`, rows are grouped by the fields of their keys that are null.
    fn by_nulls(&self, rows: Vec<u32>, seeks_nulls: bool) -> BTreeMap<Vec<usize>, Vec<u32>> {
        let mut groups = BTreeMap::<Vec<usize>, Vec<u32>>::new();
        for row in rows {
            let nulls = self
                .layout
                .key_fields()
                .iter()
                .copied()
                .filter(|&field| seeks_nulls && self.texts[field].get(row).is_none());
            groups.entry(nulls.collect()).or_default().push(row);
        }
        groups
    }

    /// Writes the rows if the table has none of their keys and takes them all, which is far quicker than an upsert.
    /// Answers whether it did. It is not for a transaction, which a refusal would end.
    pub fn try_as_new(&self, rows: &[u32]) -> Result<bool, Failure> {
        let has_nulls = |&field: &usize| rows.iter().any(|&row| self.texts[field].get(row).is_none());
        if self.layout.key.as_ref().is_none_or(|key| !key.are_nulls_equal && key.fields.iter().any(has_nulls)) {
            return Ok(false);
        }
        match query_rows(self.connection, &self.plain_statement()?, self.texts.iter(), rows) {
            Err(error) if cause_in_rows(&error).is_some() => Ok(false),
            outcome => outcome.map(|_| true).map_err(failure),
        }
    }

    /// A statement may change a row only once. If a key's last row is refused, the one before that counts.
    fn send_last_of_each_key(
        &self,
        statement: &str,
        mut rows: Vec<u32>,
        problems: &mut Vec<Problem>,
    ) -> Result<(), Failure> {
        let nulls_differ = !self.layout.is_idempotent(self.spec);
        let key = |row: u32| self.key_of(row);
        while !rows.is_empty() {
            let mut seen = HashSet::with_capacity(rows.len());
            let is_last = |&row: &u32| {
                let key = key(row);
                nulls_differ && key.contains(&None) || seen.insert(key)
            };
            let (mut last, mut replaced): (Vec<u32>, Vec<u32>) = rows.into_iter().rev().partition(is_last);
            last.reverse();
            replaced.reverse();
            let earlier_problems = problems.len();
            self.send(statement, &last, problems)?;
            let refused =
                HashSet::<_>::from_iter(problems[earlier_problems..].iter().map(|problem| key(problem.index)));
            replaced.retain(|&row| refused.contains(&key(row)));
            rows = replaced;
        }
        Ok(())
    }

    fn send(&self, statement: &str, rows: &[u32], problems: &mut Vec<Problem>) -> Result<(), Failure> {
        let mut send_part = |part: &[u32]| {
            if !self.is_in_transaction {
                return Ok(query_rows(self.connection, statement, self.texts.iter(), part).map(drop));
            }
            self.connection.execute("SAVEPOINT batch")?;
            let outcome = query_rows(self.connection, statement, self.texts.iter(), part).map(drop);
            let ending = if outcome.is_ok() { "RELEASE batch" } else { "ROLLBACK TO batch; RELEASE batch" };
            self.connection.execute(ending).map(|()| outcome)
        };
        // Results never share a key, so there two that do are a fault. Of other rows, the later replaces the earlier.
        sift(rows, self.spec.identity.is_none(), &mut send_part, problems)
    }

    fn names(&self, fields: impl Iterator<Item = usize>) -> Result<Vec<String>> {
        fields.map(|field| quoted(&self.layout.columns[field].name)).collect()
    }

    /// The parameters as a table whose columns have the names and the types of the target's.
    fn batch(&self) -> Result<String> {
        let columns = &self.layout.columns;
        let names = self.names(0..columns.len())?;
        let casts = names.iter().zip(columns).map(|(name, column)| format!("{name}::{} AS {name}", column.ty));
        let parameters = (1..=columns.len()).map(|number| format!("${number}"));
        Ok(format!("SELECT {} FROM unnest({}) AS texts ({})", list(casts), list(parameters), names.join(", ")))
    }

    /// `SET` with each column that is no part of the key, or `None` if there is none.
    fn assignments(&self, source: &str) -> Result<Option<String>> {
        let others = self.names((0..self.texts.len()).filter(|field| !self.layout.key_fields().contains(field)))?;
        Ok((!others.is_empty())
            .then(|| format!("SET {}", list(others.iter().map(|name| format!("{name} = {source}.{name}"))))))
    }

    fn plain_statement(&self) -> Result<String> {
        let names = self.names(0..self.texts.len())?.join(", ");
        Ok(format!("INSERT INTO {} ({names}) {}", self.layout.table, self.batch()?))
    }

    fn insert_statement(&self) -> Result<String> {
        let insert = self.plain_statement()?;
        let Some(key) = &self.layout.key else { return Ok(insert) };
        let action =
            self.assignments("excluded")?.map_or("NOTHING".into(), |assignments| format!("UPDATE {assignments}"));
        Ok(format!("{insert} ON CONFLICT ({}) DO {action}", self.names(key.fields.iter().copied())?.join(", ")))
    }

    /// For rows whose key is null in just these fields. `IS NULL`, unlike `IS NOT DISTINCT FROM`, can use the index.
    fn same_key(&self, nulls: &[usize]) -> Result<String> {
        let fields = self.layout.key_fields();
        let test = |(field, name): (&usize, String)| {
            if nulls.contains(field) {
                format!("earlier.{name} IS NULL")
            } else {
                format!("earlier.{name} = batch.{name}")
            }
        };
        Ok(Vec::from_iter(fields.iter().zip(self.names(fields.iter().copied())?).map(test)).join(" AND "))
    }

    fn delete_statement(&self, nulls: &[usize]) -> Result<String> {
        Ok(format!(
            "DELETE FROM {} AS earlier USING ({}) AS batch WHERE {}",
            self.layout.table,
            self.batch()?,
            self.same_key(nulls)?
        ))
    }

    fn merge_statement(&self, nulls: &[usize]) -> Result<String> {
        let (table, is_same) = (&self.layout.table, self.same_key(nulls)?);
        let update = self.assignments("batch")?.map_or(String::new(), |assignments| {
            format!(", updated AS (UPDATE {table} AS earlier {assignments} FROM batch WHERE {is_same})")
        });
        Ok(format!(
            "WITH batch AS ({}){update} INSERT INTO {table} ({}) SELECT * FROM batch \
             WHERE NOT EXISTS (SELECT FROM {table} AS earlier WHERE {is_same})",
            self.batch()?,
            self.names(0..self.texts.len())?.join(", ")
        ))
    }
}

fn list(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

/// Runs a statement whose parameters are some rows of some columns.
pub fn query_rows<'a>(
    connection: &Connection,
    statement: &str,
    columns: impl Iterator<Item = &'a Texts>,
    rows: &'a [u32],
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let arrays = Vec::from_iter(columns.map(|texts| texts.of_rows(rows)));
    let parameters: Vec<Parameter> = arrays.iter().map(|array| (array as _, Type::TEXT_ARRAY)).collect();
    connection.try_query(statement, &parameters)
}

/// Halves the rows for as long as the server refuses them, until it has those that are the cause.
pub fn sift(
    rows: &[u32],
    may_repeat_keys: bool,
    send: &mut impl FnMut(&[u32]) -> Result<Result<(), tokio_postgres::Error>, Failure>,
    problems: &mut Vec<Problem>,
) -> Result<(), Failure> {
    let Err(error) = send(rows)? else { return Ok(()) };
    match (rows, cause_in_rows(&error)) {
        (&[index], Some(cause)) => {
            problems.push(Problem { index, message: format!("the table refuses the row: {cause}") })
        }
        ([_, _, ..], cause) if cause.is_some() || may_repeat_keys && is_repeated_key(&error) => {
            let (first, second) = rows.split_at(rows.len() / 2);
            sift(first, may_repeat_keys, send, problems)?;
            sift(second, may_repeat_keys, send, problems)?;
        }
        _ if is_repeated_key(&error) => {
            return Err(anyhow::anyhow!(
                "two results have keys that are one to the table; make its key's columns text"
            )
            .into());
        }
        _ => return Err(failure(error)),
    }
    Ok(())
}
