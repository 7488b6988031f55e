//! The rows that a table has before a job that is to keep it current begins.

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::types::Type;

use super::Database;
use super::connect::{Connection, Connector};
use super::table::quoted_table;
use crate::delivery::Contents;

/// No other table, on any server, has the same.
const IDENTITY: &str =
    "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(), to_regclass($1)::oid)";
const DEPENDENTS: &str = "SELECT conrelid::regclass::text FROM pg_constraint WHERE confrelid = to_regclass($1) AND confdeltype IN ('c', 'n', 'd')";

pub struct OldRows {
    pub table: Database,
    /// The tables that the job reads.
    pub inputs: Vec<Database>,
}

impl Database {
    pub(super) fn connect(&self) -> Result<Connection> {
        Ok(Connector::new(&self.address, self.to_string())?.connect()?)
    }

    /// The first text that a query about the table gives.
    fn ask(&self, connection: &Connection, query: &str) -> Result<Option<String>> {
        Ok(connection.query(query, &[(&quoted_table(&self.table)?, Type::TEXT)])?.first().map(|row| row.get(0)))
    }

    /// A connection, unless the table is missing or empty.
    fn with_rows(&self) -> Result<Option<Connection>> {
        let (connection, table) = (self.connect()?, quoted_table(&self.table)?);
        let is_there =
            !connection.query("SELECT WHERE to_regclass($1) IS NOT NULL", &[(&table, Type::TEXT)])?.is_empty();
        let has_rows = is_there && !connection.query(&format!("SELECT FROM {table} LIMIT 1"), &[])?.is_empty();
        Ok(has_rows.then_some(connection))
    }
}

impl Contents for OldRows {
    fn require_clearable(&self) -> Result<()> {
        let table = &self.table;
        let Some(connection) = table.with_rows().with_context(|| format!("cannot write to {table}"))? else {
            return Ok(());
        };
        let identity = table.ask(&connection, IDENTITY)?;
        for input in &self.inputs {
            ensure!(
                input.ask(&input.connect()?, IDENTITY)? != identity,
                "{table} is also an input; write to another table"
            );
        }
        if let Some(other) = table.ask(&connection, DEPENDENTS)? {
            bail!("{table} already has rows, and to delete them would change {other} too; empty it yourself");
        }
        Ok(())
    }

    fn require_none(&self) -> Result<()> {
        let table = &self.table;
        ensure!(
            table.with_rows()?.is_none(),
            "{table} already has rows, which this job could never take back; add --overwrite to delete them, and \
             --checkpoint so that the next run goes on from this one"
        );
        Ok(())
    }

    fn clear(&self) -> Result<()> {
        let table = &self.table;
        let Some(connection) = table.with_rows()? else { return Ok(()) };
        let deletion = connection.execute(&format!("DELETE FROM {}", quoted_table(&table.table)?));
        Ok(deletion.map_err(|failure| failure.context(format!("cannot empty {table}")))?)
    }
}
