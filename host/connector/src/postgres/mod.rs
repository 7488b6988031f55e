//! A table in PostgreSQL as an input or an output: the only part of the host that knows its client.

mod address;
#[cfg(feature = "postgres")]
mod connect;
#[cfg(feature = "postgres")]
mod contents;
#[cfg(feature = "postgres")]
mod definition;
#[cfg(feature = "postgres")]
mod destination;
#[cfg(feature = "postgres")]
mod errors;
#[cfg(feature = "postgres")]
mod insert;
#[cfg(feature = "postgres")]
mod key_spellings;
mod pace;
#[cfg(feature = "postgres")]
mod source;
#[cfg(feature = "postgres")]
mod table;
#[cfg(feature = "postgres")]
mod text;
#[cfg(feature = "postgres")]
mod tls;
#[cfg(feature = "postgres")]
mod transaction;

use std::fmt;

use address::Address;
use anyhow::Result;
use millrace_arithmetic::window::Spacing;
use millrace_checkpoint::stored::Replication;
use millrace_data::Field;
use millrace_data::time::TimeZone;
pub use pace::{Pace, Paced};
use serde::{Deserialize, Serialize};

use super::delivery::DeliverySink;

/// The address may hold a password, which is left out when it is shown.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Database {
    address: String,
    shown: String,
    table: String,
}

/// The columns whose values together tell a result from every other.
#[derive(Clone)]
pub struct Identity {
    pub keys: Vec<usize>,
    /// Any one of these tells the window.
    pub bounds: Vec<usize>,
    pub spacing: Spacing,
}

/// What the plan says of the rows that a table gets.
#[derive(Clone)]
pub struct TableSpec {
    pub fields: Vec<Field>,
    /// `None` unless they are results that have all their keys.
    pub identity: Option<Identity>,
    /// Empty unless the job declares one.
    pub primary_key: Vec<usize>,
    /// The rows have one more column, which is below zero in those that delete their keys.
    pub has_deletes: bool,
    /// With checkpoints, even rows that have a key must wait for those.
    pub needs_transactions: bool,
    /// The table is to hold the job's answer and nothing else, so rows that it has at the start could never be taken back.
    pub is_whole_answer: bool,
    pub zone: TimeZone,
}

/// It stands where an extractor's name would.
pub const TYPED_ROWS: &str = "postgres";

/// How a step follows a table.
#[derive(Clone)]
pub struct Following {
    /// As [`Database::logged_key`] gave it.
    pub primary_key: Vec<String>,
    pub has_checkpoints: bool,
    /// The same for all the job's tables of one [log](Database::log).
    pub pace: Pace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableSplit {
    /// As it is shown.
    pub address: String,
    /// `None` for a table at rest.
    pub replication: Option<Replication>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogPosition {
    /// Just after the last whole transaction that has been read. `None` until the snapshot has been.
    pub after: Option<u64>,
    /// How many changes of the next transaction have been read.
    pub changes: u64,
    pub records: u64,
    /// No transaction that has been read, nor the snapshot, lies at this or after it.
    pub given: u64,
}

impl LogPosition {
    pub fn is_in_transaction(self) -> bool {
        self.after.is_none() || self.changes > 0
    }
}

/// A replication slot that a job has made.
pub struct Slot {
    pub name: String,
    pub is_in_use: bool,
    /// How much of its log the server keeps for it. `None` once the server has given it up.
    pub held_bytes: Option<u64>,
}

impl Database {
    pub fn is_address(text: &str) -> bool {
        text.starts_with("postgres://") || text.starts_with("postgresql://")
    }

    pub fn parse(text: &str) -> Result<Self> {
        let Address { location, table, .. } = Address::parse(text)?;
        Ok(Self { address: text.into(), shown: format!("{location}?table={table}"), table })
    }

    /// Names the database, whose tables' changes are in one order.
    pub fn log(&self) -> String {
        let location = self.shown.split('?').next().unwrap_or_default();
        let parameters = self.address.split(['?', '&']).skip(1);
        let places =
            parameters.filter(|parameter| ["host=", "port=", "dbname="].iter().any(|key| parameter.starts_with(key)));
        Vec::from_iter([location].into_iter().chain(places)).join("&")
    }

    pub fn table(&self) -> &str {
        &self.table
    }

    /// Each `HOST:PORT`, with commas between, unless it leaves those to a variable, or names a file.
    pub fn servers(&self) -> Option<String> {
        Address::parse(&self.address).ok()?.servers()
    }

    #[cfg(feature = "postgres")]
    pub fn sink(&self, spec: TableSpec, inputs: Vec<Database>) -> Result<DeliverySink> {
        let (database, has_deletes) = (self.clone(), spec.has_deletes);
        let contents = spec.is_whole_answer.then(|| Box::new(contents::OldRows { table: self.clone(), inputs }) as _);
        let open = move || Ok(Box::new(destination::Postgres::open(&database, spec.clone())?) as _);
        Ok(DeliverySink::new(open)
            .opened_at_start()
            .with_fixed_types()
            .with_whole_steps(has_deletes)
            .with_contents(contents))
    }
}

#[cfg(not(feature = "postgres"))]
impl Database {
    pub fn sink(&self, _: TableSpec, _: Vec<Database>) -> Result<DeliverySink> {
        absent()
    }

    pub fn source(&self, _: Option<Following>, _: TimeZone) -> Result<Box<dyn crate::Source>> {
        absent()
    }

    pub fn logged_key(&self) -> Result<Vec<String>> {
        absent()
    }

    pub fn slots(&self) -> Result<Vec<Slot>> {
        absent()
    }

    pub fn drop_slot(&self, _: &str) -> Result<()> {
        absent()
    }
}

#[cfg(not(feature = "postgres"))]
fn absent<T>() -> Result<T> {
    Err(millrace_remote::absent("PostgreSQL"))
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
