//! The rows that a table has before a job that is to keep it current begins.

use anyhow::{Context, Result, bail, ensure};
use millrace_connector::delivery::Contents;
use millrace_connector::postgres::Database;
use tokio_postgres::types::Type;

use super::connect::{Connection, connect_to};
use super::table::quoted_table;

/// No other table, on any server, has the same.
const IDENTITY: &str =
    "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(), to_regclass($1)::oid)";
const DEPENDENTS: &str = "SELECT conrelid::regclass::text FROM pg_constraint WHERE confrelid = to_regclass($1) AND confdeltype IN ('c', 'n', 'd')";

pub struct OldRows {
    pub table: Database,
    /// The tables that the job reads.
    pub inputs: Vec<Database>,
}

/// The first text that a query about a table gives.
fn ask(table: &Database, connection: &Connection, query: &str) -> Result<Option<String>> {
    Ok(connection.query(query, &[(&quoted_table(table.table())?, Type::TEXT)])?.first().map(|row| row.get(0)))
}

/// A connection, unless the table is missing or empty.
fn with_rows(table: &Database) -> Result<Option<Connection>> {
    let connection = connect_to(table)?;
    let name = quoted_table(table.table())?;
    let is_there = !connection.query("SELECT WHERE to_regclass($1) IS NOT NULL", &[(&name, Type::TEXT)])?.is_empty();
    let has_rows = is_there && !connection.query(&format!("SELECT FROM {name} LIMIT 1"), &[])?.is_empty();
    Ok(has_rows.then_some(connection))
}

impl Contents for OldRows {
    fn require_clearable(&self) -> Result<()> {
        let table = &self.table;
        let Some(connection) = with_rows(table).with_context(|| format!("cannot write to {table}"))? else {
            return Ok(());
        };
        let identity = ask(table, &connection, IDENTITY)?;
        for input in &self.inputs {
            ensure!(
                ask(input, &connect_to(input)?, IDENTITY)? != identity,
                "{table} is also an input; write to another table"
            );
        }
        if let Some(other) = ask(table, &connection, DEPENDENTS)? {
            bail!("{table} already has rows, and to delete them would change {other} too; empty it yourself");
        }
        Ok(())
    }

    fn require_none(&self) -> Result<()> {
        let table = &self.table;
        ensure!(
            with_rows(table)?.is_none(),
            "{table} already has rows, which this job could never take back; add --overwrite to delete them, and \
             --checkpoint so that the next run goes on from this one"
        );
        Ok(())
    }

    fn clear(&self) -> Result<()> {
        let table = &self.table;
        let Some(connection) = with_rows(table)? else { return Ok(()) };
        let deletion = connection.execute(&format!("DELETE FROM {}", quoted_table(table.table())?));
        Ok(deletion.map_err(|failure| failure.context(format!("cannot empty {table}")))?)
    }
}
