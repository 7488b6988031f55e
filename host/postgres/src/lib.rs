//! A table in PostgreSQL as an input or an output: the only part of the host that knows its client.

mod connect;
mod contents;
mod definition;
mod destination;
mod errors;
mod insert;
mod key_spellings;
mod source;
mod table;
mod text;
mod tls;
mod transaction;

use std::sync::Arc;

use anyhow::Result;
use millrace_connector::delivery::DeliverySink;
use millrace_connector::postgres::{Database, Driver, Following, POSTGRES, Slot, TableSpec};
use millrace_connector::{Sink, Source};
use millrace_data::time::TimeZone;

/// Each has a connection, of which a server allows a hundred by default.
const WRITERS_PER_NODE: usize = 2;

pub fn register() {
    POSTGRES.register(&Tables);
}

struct Tables;

impl Driver for Tables {
    fn source(&self, table: &Database, following: Option<Following>, zone: TimeZone) -> Box<dyn Source> {
        Box::new(source::TableSource::new(table, following, zone))
    }

    fn sink(&self, table: &Database, spec: TableSpec, inputs: Vec<Database>) -> Arc<dyn Sink> {
        let table = table.clone();
        let has_deletes = spec.has_deletes;
        let takes_any_order =
            spec.identity.is_some() && spec.primary_key.is_empty() && !has_deletes && !spec.needs_transactions;
        let contents = spec.is_whole_answer.then(|| Box::new(contents::OldRows { table: table.clone(), inputs }) as _);
        let open = move || Ok(Box::new(destination::Postgres::open(&table, spec.clone())?) as _);
        let sink = DeliverySink::new(open).opened_at_start().with_fixed_types();
        let sink = sink.with_whole_steps(has_deletes).with_contents(contents);
        // Each result has a key of its own, and is safe to write twice.
        Arc::new(if takes_any_order { sink.with_writers_per_node(WRITERS_PER_NODE) } else { sink })
    }

    fn logged_key(&self, table: &Database) -> Result<Vec<String>> {
        source::with_table(table, |_, found| Ok(found.key))
    }

    fn slots(&self, table: &Database) -> Result<Vec<Slot>> {
        source::slots::list(table)
    }

    fn drop_slot(&self, table: &Database, name: &str) -> Result<()> {
        source::slots::drop_named(table, name)
    }
}
