//! Exactly once, for rows that no key tells apart, and for those that may be deleted.
//!
//! A checkpoint's rows are written in one transaction as they come, so that any that are refused are known in time. They are
//! staged too, and are written again from there if the connection or the job is lost. The transaction also notes its number in
//! a table of commits, so however often it is tried, it is committed once.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use millrace_checkpoint::BlobStore;
use millrace_checkpoint::stored::{BlobRef, CommitData, Committable};
use millrace_connector::postgres::TableSpec;
use millrace_connector::staging::{Stager, Staging, read_frames};
use millrace_remote::{Failure, unique_token};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;

use super::connect::Connection;
use super::insert::Insertion;
use super::table::{Layout, OWN_TABLE, quoted_table};
use super::text::Texts;

const COMMITS: &str = "millrace_commits";
/// A constraint that waited for the commit could not name its row.
pub const BEGIN: &str = "BEGIN; SET CONSTRAINTS ALL IMMEDIATE";

/// Its blobs are frames, each the [`Texts`] of every column, the indexes of the rows that the server took, and which
/// rows are deletions.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TransactionId {
    /// Each run has its own.
    writer: String,
    number: i64,
    /// Those of the rows, which a changed job may no longer have.
    pub columns: Vec<String>,
    /// Those of them that the table's key has, if the job names one.
    pub key: Vec<usize>,
}

impl CommitData for TransactionId {
    const VERSION: u32 = 1;
}

/// What is open on a connection.
#[derive(Default, PartialEq)]
pub enum Open {
    #[default]
    Nothing,
    /// It has all the rows that have yet to be prepared.
    Writing,
    Prepared(TransactionId),
}

/// A connection, and the transaction that is lost with it.
pub struct Session {
    pub connection: Connection,
    pub open: Open,
}

impl Session {
    pub fn roll_back(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.open) == Open::Nothing { Ok(()) } else { self.connection.execute("ROLLBACK") }
    }

    /// Writes staged rows again. The server has taken them once, so a refusal now fails the job.
    fn replay(
        &self,
        layout: &Layout,
        spec: &TableSpec,
        store: &dyn BlobStore,
        blobs: &[BlobRef],
    ) -> Result<(), Failure> {
        read_frames(store, blobs, |frame| {
            let (texts, rows, deletes): (Vec<Texts>, Vec<u32>, Vec<bool>) =
                bincode::deserialize(frame).context("staged rows are damaged")?;
            let insertion = Insertion {
                connection: &self.connection,
                layout,
                spec,
                texts: &texts,
                deletes: &deletes,
                is_in_transaction: true,
            };
            match insertion.run(&rows)?.first() {
                Some(problem) => Err(anyhow!("{}; the rows are safe in the checkpoint", problem.message).into()),
                None => Ok(()),
            }
        })
    }

    /// `layout` and `spec` are those of the transaction's own columns.
    pub fn commit(
        &mut self,
        commits: &CommitTable,
        (layout, spec): (&Layout, &TableSpec),
        committable: &Committable,
        store: &dyn BlobStore,
    ) -> Result<(), Failure> {
        let id: TransactionId = committable.read()?;
        let has_rows = self.open == Open::Prepared(id.clone());
        if !has_rows {
            self.roll_back()?;
            self.connection.execute(BEGIN)?;
        }
        self.open = Open::Nothing;
        if !commits.claim(&self.connection, &id)? {
            return self.connection.execute("ROLLBACK");
        }
        if !has_rows {
            self.replay(layout, spec, store, &committable.blobs)?;
        }
        self.connection.execute("COMMIT")
    }
}

/// It lies beside the table, and has the number of each writer's last transaction.
pub struct CommitTable(String);

impl CommitTable {
    pub fn beside(table: &str) -> Result<Self> {
        quoted_table(&table.split_once('.').map_or(COMMITS.into(), |(schema, _)| format!("{schema}.{COMMITS}")))
            .map(Self)
    }

    /// Makes it if it is missing, and checks that it can be written.
    pub fn require(&self, connection: &Connection) -> Result<(), Failure> {
        let table = &self.0;
        let creation = format!("CREATE TABLE {table} (writer text PRIMARY KEY, number bigint NOT NULL)");
        let attempt = || {
            // Two jobs may come to make it at once.
            connection.execute(&format!("BEGIN; SELECT pg_advisory_xact_lock(hashtext('{COMMITS}'))"))?;
            if connection.query("SELECT WHERE to_regclass($1) IS NULL", &[(table, Type::TEXT)])?.len() == 1 {
                connection.execute(&format!("{creation}; COMMENT ON TABLE {table} IS '{OWN_TABLE}'"))?;
            }
            connection.execute("COMMIT; BEGIN")?;
            self.claim(
                connection,
                &TransactionId { writer: unique_token(), number: 0, columns: Vec::new(), key: Vec::new() },
            )?;
            connection.execute("ROLLBACK")
        };
        attempt().map_err(|failure| {
            failure.context(format!(
                "rows without a key are written exactly once through another table, which the user must be able to read, \
                 insert into and update: {creation}"
            ))
        })
    }

    /// Answers whether the transaction has yet to be committed. If another connection is doing that, this waits for it.
    fn claim(&self, connection: &Connection, id: &TransactionId) -> Result<bool, Failure> {
        let statement = format!(
            "INSERT INTO {} AS earlier VALUES ($1, $2) ON CONFLICT (writer) DO UPDATE SET number = $2 \
             WHERE earlier.number < $2 RETURNING 1",
            self.0
        );
        Ok(!connection.query(&statement, &[(&id.writer, Type::TEXT), (&id.number, Type::INT8)])?.is_empty())
    }
}

/// Two outputs of a job must not be one table under two addresses. One could wait for a row in the other's open transaction,
/// and so hold up the checkpoint that would end that.
pub fn claim_for_output(connection: &Connection, table: &str, staging: &Staging) -> Result<(), Failure> {
    static OUTPUTS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
    const IDENTITY: &str = "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(), to_regclass($1)::oid)";
    for row in connection.query(IDENTITY, &[(&table, Type::TEXT)])? {
        if *OUTPUTS.lock().entry(row.get(0)).or_insert(staging.output) != staging.output {
            return Err(anyhow!("another step writes to this table, by another address").into());
        }
    }
    Ok(())
}

/// The rows that a run has written since it last prepared.
pub struct Unprepared {
    stager: Stager,
    blobs: Vec<BlobRef>,
    next: TransactionId,
}

impl Unprepared {
    pub fn new(stager: Stager, layout: &Layout, spec: &TableSpec) -> Self {
        let columns = spec.fields.iter().map(|field| field.name.clone()).collect();
        let key = if spec.is_keyed() { layout.key_fields().into() } else { Vec::new() };
        Self { stager, blobs: Vec::new(), next: TransactionId { writer: unique_token(), number: 1, columns, key } }
    }

    /// Sees to it that the session has a transaction with them all in it.
    pub fn resume(&mut self, session: &mut Session, layout: &Layout, spec: &TableSpec) -> Result<(), Failure> {
        if session.open != Open::Writing {
            session.roll_back()?;
            session.connection.execute(BEGIN)?;
            session.open = Open::Writing;
            self.blobs.extend(self.stager.seal()?);
            session.replay(layout, spec, &*self.stager.store, &self.blobs)?;
        }
        Ok(())
    }

    pub fn add(&mut self, texts: &[Texts], rows: &[u32], deletes: &[bool]) -> Result<()> {
        self.stager.write_frame(&(texts, rows, deletes))
    }

    /// `session` is `None` if the connection has been lost.
    pub fn prepare(&mut self, session: Option<&mut Session>) -> Result<Option<Committable>> {
        self.blobs.extend(self.stager.seal()?);
        if self.blobs.is_empty() {
            return Ok(None);
        }
        if let Some(session) = session.filter(|session| session.open == Open::Writing) {
            session.open = Open::Prepared(self.next.clone());
        }
        let committable = Committable::new(&self.next, std::mem::take(&mut self.blobs))?;
        self.next.number += 1;
        Ok(Some(committable))
    }
}
