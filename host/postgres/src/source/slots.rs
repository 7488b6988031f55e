//! The slots that jobs have made for a table.

use anyhow::{Context, Result, bail, ensure};
use millrace_connector::postgres::{Database, Slot};
use tokio_postgres::types::Type;

use super::catalog::{PREFIX, SourceTable};
use crate::connect::{Connection, connect_to};
use crate::table::quoted;

const SLOTS: &str = "
    SELECT slot_name::text, active, (pg_current_wal_lsn() - restart_lsn)::bigint
    FROM pg_replication_slots WHERE database = current_database() AND starts_with(slot_name, $1) ORDER BY slot_name";

/// A slot may outlive its table, so those of a table that is gone are shown for any.
fn slots_of(connection: &Connection, database: &Database) -> Result<Vec<Slot>> {
    let prefix = SourceTable::find(connection, database.table()).map_or(PREFIX.into(), |table| table.own_name() + "_");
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

pub fn list(database: &Database) -> Result<Vec<Slot>> {
    connect_to(database).and_then(|connection| slots_of(&connection, database)).with_context(|| database.to_string())
}

pub fn drop_named(database: &Database, name: &str) -> Result<()> {
    let connection = connect_to(database).with_context(|| database.to_string())?;
    let slots = slots_of(&connection, database)?;
    let Some(slot) = slots.iter().find(|slot| slot.name == name) else { bail!("{database} has no slot `{name}`") };
    ensure!(!slot.is_in_use, "a job is reading through `{name}`; stop it first");
    connection.query("SELECT pg_drop_replication_slot($1::name)", &[(&name, Type::TEXT)])?;
    if let (Ok(table), [_]) = (SourceTable::find(&connection, database.table()), &slots[..]) {
        // One that its owner has made is not this user's to drop.
        _ = connection.execute(&format!("DROP PUBLICATION IF EXISTS {}", quoted(&table.own_name())?));
    }
    Ok(())
}
