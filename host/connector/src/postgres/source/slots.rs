//! The slots that jobs have made for a table.

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::types::Type;

use super::catalog::{PREFIX, SourceTable};
use crate::postgres::connect::Connection;
use crate::postgres::table::quoted;
use crate::postgres::{Database, Slot};

const SLOTS: &str = "
    SELECT slot_name::text, active, (pg_current_wal_lsn() - restart_lsn)::bigint
    FROM pg_replication_slots WHERE database = current_database() AND starts_with(slot_name, $1) ORDER BY slot_name";

/// A slot may outlive its table, so those of a table that is gone are shown for any.
fn slots_of(connection: &Connection, database: &Database) -> Result<Vec<Slot>> {
    let prefix = SourceTable::find(connection, &database.table).map_or(PREFIX.into(), |table| table.own_name() + "_");
    slots_named(connection, &prefix)
}

/// Those whose names start so.
pub(super) fn slots_named(connection: &Connection, prefix: &str) -> Result<Vec<Slot>> {
    let slot = |row: tokio_postgres::Row| Slot {
        name: row.get(0),
        is_in_use: row.get(1),
        held_bytes: row.get::<_, Option<i64>>(2).map(|bytes| bytes.max(0) as u64),
    };
    Ok(connection.query(SLOTS, &[(&prefix, Type::TEXT)])?.into_iter().map(slot).collect())
}

impl Database {
    pub fn slots(&self) -> Result<Vec<Slot>> {
        self.connect().and_then(|connection| slots_of(&connection, self)).with_context(|| self.to_string())
    }

    /// The table's own publication goes with its last slot.
    pub fn drop_slot(&self, name: &str) -> Result<()> {
        let connection = self.connect().with_context(|| self.to_string())?;
        let slots = slots_of(&connection, self)?;
        let Some(slot) = slots.iter().find(|slot| slot.name == name) else { bail!("{self} has no slot `{name}`") };
        ensure!(!slot.is_in_use, "a job is reading through `{name}`; stop it first");
        connection.query("SELECT pg_drop_replication_slot($1::name)", &[(&name, Type::TEXT)])?;
        if let (Ok(table), [_]) = (SourceTable::find(&connection, &self.table), &slots[..]) {
            // One that its owner has made is not this user's to drop.
            _ = connection.execute(&format!("DROP PUBLICATION IF EXISTS {}", quoted(&table.own_name())?));
        }
        Ok(())
    }
}
