//! The rows that a table has before a job that is to keep it current begins.

use anyhow::{Context, Result, ensure};
use tokio_postgres::types::Type;

use super::Database;
use super::connect::{Connection, Connector};
use super::table::quoted_table;
use crate::delivery::Contents;

impl Database {
    pub(super) fn connect(&self) -> Result<Connection> {
        Ok(Connector::new(&self.address, self.to_string())?.connect()?)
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

impl Contents for Database {
    fn require_none(&self) -> Result<()> {
        ensure!(
            self.with_rows().with_context(|| format!("cannot write to {self}"))?.is_none(),
            "{self} already has rows, which this job could never take back; add --overwrite to delete them, and \
             --checkpoint so that the next run goes on from this one"
        );
        Ok(())
    }

    fn clear(&self) -> Result<()> {
        let Some(connection) = self.with_rows()? else { return Ok(()) };
        let deletion = connection.execute(&format!("DELETE FROM {}", quoted_table(&self.table)?));
        Ok(deletion.map_err(|failure| failure.context(format!("cannot empty {self}")))?)
    }
}
