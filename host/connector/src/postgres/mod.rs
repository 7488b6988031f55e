//! A table in PostgreSQL as an input or an output. This is what a job says of it, and the driver does the reading and writing.

mod address;
mod pace;

use std::fmt;
use std::sync::Arc;

pub use address::Address;
use anyhow::Result;
use millrace_arithmetic::window::Spacing;
use millrace_checkpoint::stored::Replication;
use millrace_data::Field;
use millrace_data::time::TimeZone;
pub use pace::{Pace, Paced};
use serde::{Deserialize, Serialize};

use super::{Registration, Sink, Source};

pub static POSTGRES: Registration<&dyn Driver> = Registration::new("PostgreSQL");

pub trait Driver: Sync {
    /// It does not connect until it is read.
    fn source(&self, table: &Database, following: Option<Following>, zone: TimeZone) -> Box<dyn Source>;

    /// `inputs` are the tables that the job reads.
    fn sink(&self, table: &Database, spec: TableSpec, inputs: Vec<Database>) -> Arc<dyn Sink>;

    /// The columns by which a table's log tells a row, unless that takes all of them.
    fn logged_key(&self, table: &Database) -> Result<Vec<String>>;

    fn slots(&self, table: &Database) -> Result<Vec<Slot>>;

    /// The table's own publication goes with its last slot.
    fn drop_slot(&self, table: &Database, name: &str) -> Result<()>;
}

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

impl TableSpec {
    /// Whether the job itself says which rows are the same, and so a null in a key is a value like any other.
    pub fn is_keyed(&self) -> bool {
        self.identity.is_some() || !self.primary_key.is_empty()
    }

    /// The key of a table that is made for the rows.
    pub fn key(&self) -> Vec<usize> {
        match &self.identity {
            Some(Identity { keys, bounds, .. }) if self.primary_key.is_empty() => [&bounds[..], keys].concat(),
            _ => self.primary_key.clone(),
        }
    }
}

/// It stands where an extractor's name would.
pub const TYPED_ROWS: &str = "postgres";

/// How a step follows a table.
#[derive(Clone)]
pub struct Following {
    /// As [`Driver::logged_key`] gave it.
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

    /// With its password.
    pub fn full_address(&self) -> Result<Address> {
        Address::parse(&self.address)
    }

    pub fn table(&self) -> &str {
        &self.table
    }

    /// Each `HOST:PORT`, with commas between, unless it leaves those to a variable, or names a file.
    pub fn servers(&self) -> Option<String> {
        Address::parse(&self.address).ok()?.servers()
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
