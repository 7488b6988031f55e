//! Keeps a connection and a table. Rows that have a key and are never taken back are upserted at once, since a repeat
//! after a crash changes nothing.

use anyhow::Context;
use millrace_checkpoint::BlobStore;
use millrace_checkpoint::stored::Committable;
use millrace_connector::Staging;
use millrace_connector::delivery::Destination;
use millrace_connector::postgres::{Database, TableSpec};
use millrace_data::{Field, FieldType, Kind, Problem, Table};
use millrace_remote::Failure;

use super::connect::{Connection, Connector};
use super::definition::{alteration, creation};
use super::insert::Insertion;
use super::key_spellings::{KeySpellings, keeps_keys_apart};
use super::table::{Layout, quoted_table};
use super::text::Texts;
use super::transaction::{BEGIN, CommitTable, Open, Session, TransactionId, Unprepared, claim_for_output};

/// The first that knows `NULLS NOT DISTINCT`.
const VERSION_15: i32 = 150_000;

/// Fewer rows at a time are no reason for another connection.
const LEAST_DEALT: usize = 1024;

pub struct Postgres {
    database: Database,
    /// Quoted.
    table: String,
    commits: CommitTable,
    spec: TableSpec,
    connector: Connector,
    session: Option<Session>,
    server_version: i32,
    /// `None` while there is no table.
    layout: Option<Layout>,
    spellings: KeySpellings,
    /// The rows are results, and none has yet met an earlier one in the table.
    expects_new_keys: bool,
    /// With checkpoints, until the table shows whether rows must wait for those.
    staging: Option<Staging>,
    /// If rows wait for a checkpoint.
    unprepared: Option<Unprepared>,
}

impl Postgres {
    /// Refuses a table that does not fit, or that cannot be made or written. It changes nothing.
    pub fn open(database: &Database, spec: TableSpec) -> Result<Self, Failure> {
        let context = || format!("cannot write to {database}");
        let mut postgres = Self {
            table: quoted_table(database.table()).with_context(context)?,
            commits: CommitTable::beside(database.table()).with_context(context)?,
            connector: Connector::new(database).with_context(context)?,
            database: database.clone(),
            expects_new_keys: spec.identity.is_some() && spec.primary_key.is_empty() && !spec.has_deletes,
            spec,
            session: None,
            server_version: 0,
            layout: None,
            spellings: KeySpellings::default(),
            staging: None,
            unprepared: None,
        };
        postgres.connected(|postgres, session| postgres.try_out(&session.connection))?;
        Ok(postgres)
    }

    /// After a failure, the next call has a new connection.
    fn connected<T>(&mut self, call: impl FnOnce(&mut Self, &mut Session) -> Result<T, Failure>) -> Result<T, Failure> {
        let context = format!("cannot write to {}", self.database);
        let attempt = || {
            let mut session = match self.session.take().filter(|session| !session.connection.is_closed()) {
                Some(session) => session,
                None => Session { connection: self.connector.connect()?, open: Open::Nothing },
            };
            let answer = call(self, &mut session)?;
            self.session = Some(session);
            Ok(answer)
        };
        attempt().map_err(|failure: Failure| failure.context(context))
    }

    fn try_out(&mut self, connection: &Connection) -> Result<(), Failure> {
        let version = connection.query("SELECT current_setting('server_version_num')::integer", &[])?;
        self.server_version = version.first().map_or(0, |row| row.get(0));
        self.layout = Layout::find(connection, &self.table, &self.spec)?;
        let no_rows = Table::new(self.spec.fields.len());
        let Some(layout) = &self.layout else {
            return connection.execute(&format!("BEGIN; {}; ROLLBACK", creation(&self.table, &self.spec, &no_rows)?));
        };
        let texts = Texts::of_table(&no_rows, layout, &self.spec);
        Insertion { connection, layout, spec: &self.spec, texts: &texts, deletes: &[], is_in_transaction: false }
            .try_out()
    }

    /// Makes the table or alters it, if these rows need that.
    fn make_room(&mut self, session: &mut Session, rows: &Table) -> Result<(), Failure> {
        if self.layout.is_none() {
            // It may have been made since the job began.
            self.layout = Layout::find(&session.connection, &self.table, &self.spec)?;
        }
        if self.layout.is_none() {
            self.change_table(session, &creation(&self.table, &self.spec, rows)?)?;
        }
        let layout = self.layout.as_ref().context("the table was dropped")?;
        if let Some(staging) = &self.staging {
            claim_for_output(&session.connection, &self.table, staging)?;
            if !layout.is_idempotent(&self.spec) || self.spec.needs_transactions {
                self.commits.require(&session.connection)?;
                self.unprepared = Some(Unprepared::new(staging.stager(0), layout, &self.spec));
            }
            self.staging = None;
        }
        if self.alteration(rows)?.is_some() { self.alter_table(session, rows) } else { Ok(()) }
    }

    fn alteration(&self, rows: &Table) -> Result<Option<String>, Failure> {
        let layout = self.layout.as_ref().context("the table was dropped")?;
        Ok(alteration(layout, &self.spec, rows, self.server_version >= VERSION_15)?)
    }

    /// Another writer may have done it already, or be about to.
    fn alter_table(&mut self, session: &mut Session, rows: &Table) -> Result<(), Failure> {
        self.layout = None;
        session.roll_back()?;
        session.connection.execute(&format!("BEGIN; LOCK TABLE {}", self.table))?;
        self.layout = Layout::find(&session.connection, &self.table, &self.spec)?;
        let statement = self.alteration(rows)?.unwrap_or_default();
        self.change_table(session, &format!("{statement}; COMMIT"))
    }

    /// The change must outlast any transaction that is open.
    fn change_table(&mut self, session: &mut Session, statement: &str) -> Result<(), Failure> {
        self.layout = None;
        session.roll_back()?;
        session.connection.execute(statement)?;
        self.layout = Layout::find(&session.connection, &self.table, &self.spec)?;
        Ok(())
    }

    fn write_rows(&mut self, session: &mut Session, table: &Table) -> Result<Vec<Problem>, Failure> {
        self.make_room(session, table)?;
        let (layout, spec) = (self.layout.as_ref().context("the table was dropped")?, &self.spec);
        let texts = Texts::of_table(table, layout, spec);
        if let Some(unprepared) = &mut self.unprepared {
            unprepared.resume(session, layout, spec)?;
        }
        let connection = &session.connection;
        let mut problems = self.spellings.check(connection, layout, spec, table, &texts)?;
        let weights = table.columns.get(spec.fields.len()).and_then(|weights| weights.words(Kind::Whole));
        let deletes = Vec::from_iter(weights.unwrap_or_default().iter().map(|&weight| weight < 0));
        // The changes of a step must not be seen apart.
        let has_own_transaction = spec.has_deletes && self.unprepared.is_none();
        if has_own_transaction {
            connection.execute(BEGIN)?;
        }
        let is_in_transaction = has_own_transaction || self.unprepared.is_some();
        let insertion = Insertion { connection, layout, spec, texts: &texts, deletes: &deletes, is_in_transaction };
        let rows = rows_without(table, &problems);
        self.expects_new_keys = self.expects_new_keys && insertion.try_as_new(&rows)?;
        if !self.expects_new_keys {
            problems.extend(insertion.run(&rows)?);
        }
        if has_own_transaction {
            connection.execute("COMMIT")?;
        }
        problems.sort_by_key(|problem| problem.index);
        if let Some(unprepared) = &mut self.unprepared {
            unprepared.add(&texts, &rows_without(table, &problems), &deletes)?;
        }
        Ok(problems)
    }

    fn has_types(&self) -> bool {
        self.spec.fields.iter().all(|field| !matches!(field.ty, FieldType::Any | FieldType::Null))
    }

    fn require_table(&mut self) -> Result<(), Failure> {
        self.connected(|postgres, session| postgres.make_room(session, &Table::new(postgres.spec.fields.len())))
    }
}

fn rows_without(table: &Table, problems: &[Problem]) -> Vec<u32> {
    let mut is_kept = vec![true; table.len()];
    problems.iter().for_each(|problem| is_kept[problem.index as usize] = false);
    (0..table.len() as u32).filter(|&row| is_kept[row as usize]).collect()
}

impl Destination for Postgres {
    /// The table is there at once, unless its types must wait for rows.
    fn begin(&mut self, _: usize, staging: Option<&Staging>) -> Result<(), Failure> {
        self.staging = staging.cloned();
        if self.has_types() || self.layout.is_some() { self.require_table() } else { Ok(()) }
    }

    /// Another column, such as a serial one, could show the order of the rows.
    fn least_dealt(&self) -> Option<usize> {
        let layout = self.layout.as_ref()?;
        (!layout.has_other_columns && keeps_keys_apart(layout, &self.spec)).then_some(LEAST_DEALT)
    }

    fn write(&mut self, table: &Table) -> Result<Vec<Problem>, Failure> {
        self.connected(|postgres, session| postgres.write_rows(session, table))
    }

    fn prepare(&mut self) -> Result<Option<Committable>, Failure> {
        let Some(unprepared) = &mut self.unprepared else { return Ok(None) };
        Ok(unprepared.prepare(self.session.as_mut())?)
    }

    fn awaits_commit(&self) -> bool {
        matches!(self.session, Some(Session { open: Open::Prepared(_), .. }))
    }

    fn commit(&mut self, committable: &Committable, store: Option<&dyn BlobStore>) -> Result<(), Failure> {
        let store = store.context("only a checkpoint has transactions")?;
        // Text suits any column.
        let TransactionId { columns, key, .. } = committable.read()?;
        let spec = TableSpec {
            fields: columns.iter().map(Field::text).collect(),
            identity: None,
            primary_key: key,
            ..self.spec.clone()
        };
        let is_of_this_job = self.has_types() && self.spec.fields.iter().map(|field| &field.name).eq(&columns);
        self.connected(|postgres, session| {
            // The rows may have been owed to a table on another server.
            if session.open == Open::Nothing {
                postgres.commits.require(&session.connection)?;
                if is_of_this_job && postgres.layout.is_none() {
                    postgres.make_room(session, &Table::new(columns.len()))?;
                }
            }
            let layout = Layout::find(&session.connection, &postgres.table, &spec)?;
            let layout = layout.context("the table was dropped, and the checkpoint has rows for it; make it again")?;
            session.commit(&postgres.commits, (&layout, &spec), committable, store)
        })
    }

    fn finish(&mut self) -> Result<(), Failure> {
        if self.layout.is_none() { self.require_table() } else { Ok(()) }
    }
}
