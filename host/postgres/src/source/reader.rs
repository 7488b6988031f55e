//! Reads a table's snapshot, and then its log.
//!
//! A snapshot cannot be taken up again, so one that is cut short starts anew, with a row that empties the job's copy.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use millrace_checkpoint::stored::Replication;
use millrace_connector::postgres::{LogPosition, Paced};
use millrace_connector::{Next, Polled, SplitReader};
use millrace_console as console;
use millrace_data::{Batch, Wanted};
use millrace_plugin::Extractor;
use millrace_remote::{Failure, Pauses, unique_token};

use super::TableSource;
use super::catalog::{SourceColumn, SourceTable};
use super::log::{Cell, Event, LoggedColumn, parse_position, spelled, status_update};
use super::rows::{RowShape, Rows};
use super::wire::{Message, Wire, cells_of, damaged};
use crate::connect::{Connection, Connector};
use crate::table::quoted;

const AWAIT_CHECKPOINT: Duration = Duration::from_millis(10);
/// How often the server is told how far its log has been read, and a quiet table's position is passed on.
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// A server that shuts down asks for report after report.
const SOONEST_REPLY: Duration = Duration::from_millis(50);
/// A server that has not answered the reports for this long is given up on, and connected to again.
const SILENCE: Duration = Duration::from_secs(60);
/// The log says nothing of a table that is dropped or altered, until that is next written to.
const LOOK_UP_EVERY: Duration = Duration::from_secs(5);
const AWAIT_OTHER_TABLES: Duration = Duration::from_millis(200);
const LOST: &str =
    "the changes since the checkpoint are lost. Start the job anew, with a new checkpoint folder and an empty output";

enum Phase {
    /// With where the log goes on from, if the table is followed.
    Snapshot {
        has_begun: bool,
        ends_at: Option<u64>,
    },
    Log(Log),
}

struct Log {
    /// Of the columns that are read, in the log's rows.
    places: Vec<Option<usize>>,
    /// How many of the table's changes the transaction under way has had. `None` between transactions.
    changes: Option<u64>,
    /// Where the next transaction commits, while that waits for the readers of other tables.
    waiting: Option<u64>,
    reported: Instant,
    confirmed: u64,
    heard: Instant,
    passed_on: Instant,
}

struct Session {
    wire: Wire,
    shape: RowShape,
    phase: Phase,
}

pub struct TableReader {
    source: TableSource,
    connector: Connector,
    replication: Option<Replication>,
    /// As of the last chunk.
    position: LogPosition,
    session: Option<Session>,
    pauses: Pauses,
    /// If the table is followed.
    paced: Option<Paced>,
    looked_up: Instant,
}

impl TableReader {
    pub fn new(source: TableSource, replication: Option<Replication>, position: LogPosition) -> Result<Self> {
        let connector = Connector::new(&source.database)?;
        let paced = source.following.as_ref().map(|following| following.pace.join());
        Ok(Self {
            source,
            connector,
            replication,
            position,
            session: None,
            pauses: Pauses::default(),
            paced,
            looked_up: Instant::now(),
        })
    }

    /// Otherwise its slot goes with its connection.
    fn keeps_slot(&self) -> bool {
        self.source.following.as_ref().is_some_and(|following| following.has_checkpoints)
    }

    /// `None` until a durable checkpoint names the slot, and then how far that has come in the log.
    fn durable_position(&self) -> Option<Option<u64>> {
        let (slot, position) = self.source.durable.lock().clone()?;
        self.replication.as_ref().filter(|own| own.slot == slot).map(|_| position)
    }

    fn open(&mut self, wanted: &Wanted) -> Result<Session, Failure> {
        let connection = self.connector.connect()?;
        let shape = RowShape::new(&self.source, SourceTable::find(&connection, self.source.database.table())?, wanted)?;
        let Some(replication) = self.replication.clone() else {
            if self.position.records > 0 && !shape.has_weights() {
                return Err(anyhow!("the connection was lost, and a snapshot cannot be taken up again; with --checkpoint, it would start anew").into());
            }
            let mut wire = Wire::connect(&self.connector, false)?;
            wire.start_query(&shape.query(false)?)?;
            return Ok(Session { wire, shape, phase: Phase::Snapshot { has_begun: false, ends_at: None } });
        };
        require_same_table(&shape.table, &replication)?;
        let resumes_at = self.position.after.filter(|_| self.keeps_slot());
        require_published(&connection, &shape.table, &replication, resumes_at.is_some())?;
        let mut wire = Wire::connect(&self.connector, true)?;
        let phase = match resumes_at {
            Some(position) => {
                require_slot(&mut wire, &replication.slot, position)?;
                self.start_log(&mut wire, position)?
            }
            None => self.start_snapshot(&mut wire, &shape)?,
        };
        Ok(Session { wire, shape, phase })
    }

    fn start_snapshot(&mut self, wire: &mut Wire, shape: &RowShape) -> Result<Phase, Failure> {
        let (keeps_slot, database) = (self.keeps_slot(), &self.source.database);
        let Replication { slot, .. } = self.replication.as_mut().context("the table is not followed")?;
        if keeps_slot {
            wire.query(&format!(
                "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {}",
                literal(slot)
            ))?;
        } else {
            // The server may not have noticed yet that the last connection is gone.
            *slot = format!("{}_{}", shape.table.own_name(), unique_token());
        }
        wire.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let kind = if keeps_slot { "" } else { "TEMPORARY" };
        let made =
            wire.query(&format!("CREATE_REPLICATION_SLOT {} {kind} LOGICAL pgoutput USE_SNAPSHOT", quoted(slot)?))?;
        let ends_at = made.first().and_then(|row| parse_position(row.get(1)?.as_ref()?)).ok_or_else(damaged)?;
        if keeps_slot {
            console::line(&format!(
                "the slot {slot} now keeps the server's log for this job, even while that is stopped; \
                 `host slots '{database}'` shows how much, and drops it"
            ));
        }
        wire.start_query(&(shape.query(true)? + "; COMMIT"))?;
        Ok(Phase::Snapshot { has_begun: false, ends_at: Some(ends_at) })
    }

    fn start_log(&self, wire: &mut Wire, position: u64) -> Result<Phase, Failure> {
        let Replication { slot, publication, .. } = self.replication.as_ref().context("the table is not followed")?;
        let options = format!("proto_version '1', publication_names {}", literal(&quoted(publication)?));
        wire.start_query(&format!(
            "START_REPLICATION SLOT {} LOGICAL {} ({options})",
            quoted(slot)?,
            spelled(position)
        ))?;
        let now = Instant::now();
        Ok(Phase::Log(Log {
            places: Vec::new(),
            changes: None,
            waiting: None,
            reported: now,
            confirmed: 0,
            heard: now,
            passed_on: now,
        }))
    }

    fn read(&mut self, wanted: &Wanted, most_rows: usize) -> Result<Polled, Failure> {
        self.paced.iter_mut().for_each(|paced| paced.note(self.position.after.unwrap_or(0), self.position.given));
        let mut session = self.session.take().map_or_else(|| self.open(wanted), Ok)?;
        let (mut rows, mut position) = (Rows::new(&session.shape, &self.source), self.position);
        let Session { wire, shape, phase } = &mut session;
        let mut next = Next::More;
        let has_news = match phase {
            Phase::Snapshot { has_begun, ends_at } => {
                position = LogPosition { records: position.records, ..LogPosition::default() };
                if !std::mem::replace(has_begun, true) && shape.has_weights() && position.records > 0 {
                    rows.truncate(shape);
                }
                match (read_snapshot(wire, shape, &mut rows, most_rows)?, *ends_at) {
                    (false, _) => {}
                    (true, None) => next = Next::End,
                    (true, Some(end)) => {
                        (position.after, position.given) = (Some(end), end);
                        *phase = self.start_log(wire, end)?;
                    }
                }
                true
            }
            Phase::Log(log) => {
                self.report(wire, log, REPORT_EVERY)?;
                if self.looked_up.elapsed() >= LOOK_UP_EVERY {
                    self.require_unaltered(shape)?;
                }
                self.read_log((wire, shape, log), (&mut rows, most_rows), &mut position, wanted)?;
                let ends_transaction = position.is_in_transaction() != self.position.is_in_transaction();
                let is_awaited = self.paced.as_ref().is_some_and(Paced::has_company);
                let has_news = rows.count > 0
                    || ends_transaction
                    || position != self.position && (is_awaited || log.passed_on.elapsed() >= REPORT_EVERY);
                if has_news {
                    log.passed_on = Instant::now();
                } else {
                    next = Next::Quiet(Duration::ZERO);
                }
                has_news
            }
        };
        let chunk = has_news.then(|| rows.into_chunk(shape, &mut position));
        (self.position, self.session) = (if has_news { position } else { self.position }, Some(session));
        Ok(Polled { chunk, next })
    }

    fn require_unaltered(&mut self, shape: &RowShape) -> Result<(), Failure> {
        self.looked_up = Instant::now();
        // A server that has no connection to spare may still be sending its log.
        let Ok(connection) = self.connector.connect() else { return Ok(()) };
        let replication = self.replication.as_ref().context("the table is not followed")?;
        let table = SourceTable::find(&connection, self.source.database.table())?;
        require_same_table(&table, replication)?;
        require_published(&connection, &table, replication, true)?;
        let slots = super::slots::slots_named(&connection, &replication.slot).unwrap_or_default();
        *self.source.backlog.lock() = slots.first().and_then(|slot| slot.held_bytes);
        let columns = table.columns.into_iter().map(|SourceColumn { name, type_id, modifier, .. }| LoggedColumn {
            name,
            is_key: true,
            type_id,
            modifier,
        });
        Ok(shape.places_in(&Vec::from_iter(columns), &[], false).map(drop)?)
    }

    /// Tells the server how far the job has come, unless it has been told within some time.
    fn report(&self, wire: &mut Wire, log: &mut Log, unless_within: Duration) -> Result<(), Failure> {
        if log.reported.elapsed() < unless_within {
            return Ok(());
        }
        let received = self.position.after.unwrap_or(0);
        let safe = if self.keeps_slot() { self.durable_position().flatten().unwrap_or(0) } else { received };
        let is_news = std::mem::replace(&mut log.confirmed, safe) != safe;
        log.reported = Instant::now();
        wire.send_copy_data(&status_update(received, if is_news { safe } else { 0 }))
    }

    /// Reads for as long as there is more at once. It stops within a transaction only if that does not fit.
    fn read_log(
        &mut self,
        (wire, shape, log): (&mut Wire, &RowShape, &mut Log),
        (rows, most_rows): (&mut Rows, usize),
        position: &mut LogPosition,
        wanted: &Wanted,
    ) -> Result<(), Failure> {
        let key = self.source.following.as_ref().map_or(&[][..], |following| &following.primary_key);
        let started = Instant::now();
        while rows.count < most_rows && rows.bytes < Batch::BYTES && started.elapsed() < REPORT_EVERY {
            if let (Some(commit), Some(paced)) = (log.waiting, &mut self.paced) {
                // The others may be waiting for just what it has.
                let has_news = rows.count > 0 || *position != self.position && paced.has_company();
                log.heard = started;
                if !paced.admits(commit, if has_news { Duration::ZERO } else { AWAIT_OTHER_TABLES }) {
                    break;
                }
                (log.waiting, log.changes, position.given) = (None, Some(0), position.given.max(commit + 1));
            }
            let Some(message) = wire.receive()? else {
                let is_silent = log.heard.elapsed() > SILENCE;
                return if is_silent {
                    Err(Failure::Transient(anyhow!("the server has fallen silent")))
                } else {
                    Ok(())
                };
            };
            log.heard = started;
            let event = match message.tag {
                b'd' => Event::parse(&message.body).ok_or_else(damaged)?,
                b'c' | b'C' => return Err(Failure::Transient(anyhow!("the server is shutting down"))),
                _ => continue,
            };
            // What a transaction had given before the job was stopped comes again.
            let mut is_new = || {
                let changes = *log.changes.insert(log.changes.unwrap_or(0) + 1);
                let is_new = changes > position.changes;
                position.changes = position.changes.max(changes);
                is_new
            };
            match event {
                Event::Change { table, old, new } if table == shape.table.id && is_new() => {
                    rows.change(shape, &log.places, old.as_deref(), new.as_deref())
                }
                Event::Truncate(tables) if tables.contains(&shape.table.id) && is_new() => rows.truncate(shape),
                Event::Columns { table, columns } if table == shape.table.id => {
                    log.places = shape.places_in(&columns, key, wanted.all)?
                }
                Event::Begin(commit) => {
                    log.waiting = Some(commit);
                    position.after = position.after.max(Some(commit));
                    continue;
                }
                Event::Commit(end) => (log.changes, position.after, position.changes) = (None, Some(end), 0),
                Event::Keepalive { position: sent, wants_reply } => {
                    if log.changes.is_none() && position.changes == 0 {
                        position.after = position.after.max(Some(sent));
                    }
                    if wants_reply {
                        self.report(wire, log, SOONEST_REPLY)?;
                    }
                }
                _ => {}
            }
            if log.changes.is_none() && (!wire.has_message() || rows.count >= most_rows / 2) {
                break;
            }
        }
        Ok(())
    }
}

/// Answers whether the snapshot has ended.
fn read_snapshot(wire: &mut Wire, shape: &RowShape, rows: &mut Rows, most_rows: usize) -> Result<bool, Failure> {
    while rows.count < most_rows && rows.bytes < Batch::BYTES {
        match wire.receive()? {
            None => break,
            Some(Message { tag: b'Z', .. }) => return Ok(true),
            Some(Message { tag: b'D', body }) => {
                let cells = cells_of(&body).ok_or_else(damaged)?;
                rows.push(shape, 1, |index| cells.get(index).copied().flatten().map_or(Cell::Null, Cell::Text));
            }
            Some(_) => {}
        }
    }
    Ok(false)
}

/// It takes names that have no backslash's escapes to fear: slots' names, and quoted ones in the replication grammar.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn require_same_table(table: &SourceTable, replication: &Replication) -> Result<()> {
    ensure!(table.id == replication.table_id, "the table has been made anew, so {LOST}");
    Ok(())
}

fn require_published(
    connection: &Connection,
    table: &SourceTable,
    replication: &Replication,
    must_be_there: bool,
) -> Result<(), Failure> {
    let is_there = || Ok::<_, Failure>(table.publications(connection)?.contains(&replication.publication));
    if is_there()? {
        return Ok(());
    }
    if must_be_there || replication.publication != table.own_name() {
        return Err(
            anyhow!("the publication {} no longer has all of the table, so {LOST}", replication.publication).into()
        );
    }
    table.require_followable(connection)?;
    // Another job may be making it too.
    connection.execute(&table.publishing()?).or_else(|failure| if is_there()? { Ok(()) } else { Err(failure) })
}

/// A server starts from where the slot has come to, without a word, if that is further than it is asked.
fn require_slot(wire: &mut Wire, slot: &str, position: u64) -> Result<(), Failure> {
    let query =
        "SELECT confirmed_flush_lsn, restart_lsn, pg_current_wal_lsn() FROM pg_replication_slots WHERE slot_name =";
    let found = wire.query(&format!("{query} {}", literal(slot)))?;
    let positions = found.first().map(|row| Vec::from_iter(row.iter().map(|text| parse_position(text.as_ref()?))));
    let cause = match positions.as_deref() {
        None => "is gone",
        Some([_, None, _]) => "has lost the log that it held back, which was over the server's max_slot_wal_keep_size",
        Some(&[Some(confirmed), ..]) if confirmed > position => "has been read further than this checkpoint has come",
        Some(&[_, _, Some(end)]) if end < position => "is on a server whose log ends before this checkpoint",
        Some(_) => return Ok(()),
    };
    Err(anyhow!("the slot {slot} {cause}, so {LOST}").into())
}

impl SplitReader for TableReader {
    fn poll(&mut self, extractor: &mut Extractor, most_records: usize) -> Result<Polled> {
        // A slot that no checkpoint names would be left behind by a crash.
        if self.keeps_slot() && self.durable_position().is_none() {
            return Ok(Polled { chunk: None, next: Next::Unknown(AWAIT_CHECKPOINT) });
        }
        match self
            .read(extractor.wanted(), most_records)
            .map_err(|failure| failure.context(format!("cannot read {}", self.source.database)))
        {
            Err(Failure::Transient(error)) => {
                Ok(Polled { chunk: None, next: Next::Unknown(self.pauses.after(&error)) })
            }
            Err(Failure::Permanent(error)) => Err(error),
            Ok(polled) => {
                self.pauses = Pauses::default();
                Ok(polled)
            }
        }
    }
}
