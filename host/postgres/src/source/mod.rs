//! A table as an input: its rows in one snapshot, and if it is followed, then its changes from just that moment.

mod catalog;
mod log;
mod reader;
mod rows;
pub mod slots;
mod values;
mod wire;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use catalog::SourceTable;
use millrace_checkpoint::stored::{self, Replication};
use millrace_connector::file::Location;
use millrace_connector::postgres::{Database, Following, LogPosition, TYPED_ROWS, TableSplit};
use millrace_connector::{Peek, Position, ReaderContext, Source, SplitKind, SplitProgress, SplitReader, Start};
use millrace_data::time::TimeZone;
use millrace_plugin::Extractor;
use millrace_remote::{Failure, retry, unique_token};
use parking_lot::Mutex;
use reader::TableReader;
use rows::RowShape;

use super::connect::{Connection, Connector};

/// What the last durable checkpoint says: the slot that it names, and how far that has been read.
type Durable = Arc<Mutex<Option<(String, Option<u64>)>>>;

#[derive(Clone)]
pub struct TableSource {
    database: Database,
    following: Option<Following>,
    zone: TimeZone,
    durable: Durable,
    backlog: Arc<Mutex<Option<u64>>>,
}

impl TableSource {
    pub fn new(database: &Database, following: Option<Following>, zone: TimeZone) -> Self {
        Self { database: database.clone(), following, zone, durable: Durable::default(), backlog: Arc::default() }
    }
}

pub fn with_table<T>(database: &Database, take: impl Fn(&Connection, SourceTable) -> Result<T, Failure>) -> Result<T> {
    let context = || format!("cannot read {database}");
    let connector = Connector::new(database).with_context(context)?;
    let attempt = || {
        let connection = connector.connect()?;
        take(&connection, SourceTable::find(&connection, database.table())?)
    };
    retry(|| attempt().map_err(|failure| failure.context(context())))
}

impl Source for TableSource {
    fn name(&self) -> String {
        self.database.to_string()
    }

    fn is_open_ended(&self) -> bool {
        self.following.is_some()
    }

    fn backlog(&self) -> Option<u64> {
        *self.backlog.lock()
    }

    fn followed_log(&self) -> Option<String> {
        self.following.as_ref().map(|_| self.database.log())
    }

    fn list(&self, _: usize, _: Option<&[Location]>) -> Result<Vec<SplitKind>> {
        let replication = |connection: &Connection, table: SourceTable| {
            let publication = table.require_followable(connection)?;
            Ok(Replication {
                slot: format!("{}_{}", table.own_name(), unique_token()),
                publication,
                table_id: table.id,
            })
        };
        let replication = self.following.as_ref().map(|_| with_table(&self.database, replication)).transpose()?;
        Ok(vec![SplitKind::Database(TableSplit { address: self.name(), replication })])
    }

    fn default_extractors(&self, _: &[SplitKind]) -> Vec<(String, Option<String>)> {
        vec![(self.name(), Some(TYPED_ROWS.into()))]
    }

    fn peek(&self, _: &[SplitKind], extractor: &mut Extractor, _: usize, _: bool) -> Result<Peek> {
        let shape = with_table(&self.database, |_, table| Ok(RowShape::new(self, table, extractor.wanted())?))?;
        Ok(Peek::Starts(vec![Start { path: self.name(), head: shape.head, chunks: Vec::new() }]))
    }

    fn owns(&self, split: &SplitKind) -> bool {
        matches!(split, SplitKind::Database(own) if own.address == self.name() && own.replication.is_some() == self.following.is_some())
    }

    fn verify(&self, saved: &SplitProgress) -> Result<()> {
        self.note_durable(&saved.store("", "").kind);
        Ok(())
    }

    fn note_durable(&self, split: &stored::SplitKind) {
        if let stored::SplitKind::Database { address, replication: Some(replication), position, .. } = split
            && *address == self.name()
        {
            *self.durable.lock() = Some((replication.slot.clone(), *position));
        }
    }

    fn reader(&self, split: &SplitKind, context: ReaderContext) -> Result<Box<dyn SplitReader>> {
        let SplitKind::Database(split) = split else { bail!("{} is not a table", split.name()) };
        let position =
            if let Some(Position::Database(position)) = context.position { position } else { LogPosition::default() };
        Ok(Box::new(TableReader::new(self.clone(), split.replication.clone(), position)?))
    }
}
