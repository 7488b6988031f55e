//! Sorts rows by file, and spools them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::stored::spool::{FrameHead, Kinds, Run, Spool};
use millrace_checkpoint::stored::{CommitData, Committable, Output};
use millrace_console as console;
use millrace_data::{Batch, Caster, Table, Time};
use serde::{Deserialize, Serialize};

use super::names::Names;
use super::publish::Publishing;
use super::run::{ScratchStore, write_frame};
use super::sink::Files;
use crate::staging::Stager;
use crate::{Share, SinkWriter, Staging, column_type};

/// What is held in memory before it becomes a run.
const RUN_BYTES: usize = 16 << 20;
/// The rows of a single file need no sorting, so they join their run this much at a time, and the input never waits long.
const UNSORTED_BYTES: usize = 256 << 10;
/// About what a file's entry costs beside its name.
const ENTRY_BYTES: usize = 128;

/// What a writer has spooled since it last prepared.
#[derive(Serialize, Deserialize)]
pub(super) struct SpooledRows {
    pub runs: Vec<Run>,
    pub kinds: Vec<Kinds>,
    /// Those that will be appended to.
    pub files: Vec<String>,
    pub watermark: Time,
}

impl CommitData for SpooledRows {
    const VERSION: u32 = 1;
}

enum CommitMode {
    /// With the number of the run's first.
    Checkpoints(u64),
    /// The writer keeps the spool, and publishes by itself.
    Itself { spool: Spool, store: Arc<ScratchStore> },
}

pub(super) struct SpoolWriter {
    files: Arc<Files>,
    names: Names,
    mode: CommitMode,
    stager: Stager,
    held: Held,
    /// When the first file of the run that is being written closes, and about how long the run is.
    open_run: Option<(i64, usize)>,
    /// What it has spooled since it last prepared.
    runs: Vec<Run>,
    appended: BTreeSet<String>,
    kinds: Vec<Kinds>,
    watermark: Time,
    /// The files that close by this may have been written.
    closed: Time,
    /// The earliest that any unwritten file closes.
    next_closing: Time,
    /// How often it has prepared.
    preparations: u64,
}

/// The index of a table, and those of some of its rows.
type Piece = (u32, Vec<u32>);

/// Some tables, and for each file, when it closes and which rows it gets.
#[derive(Default)]
struct Held {
    tables: Vec<Table>,
    files: HashMap<String, (Time, Vec<Piece>)>,
    bytes: usize,
}

impl SpoolWriter {
    pub fn new(files: Arc<Files>, staging: Option<Staging>) -> Result<Self> {
        let saved = staging.as_ref().and_then(|staging| staging.state.spool.as_ref());
        let closed = saved.map_or(Time::START, |spool| Time(spool.watermark));
        let is_never_closing = saved.is_some_and(|spool| files.was_never_closing(spool));
        let (mode, staging) = match staging {
            Some(staging) => (CommitMode::Checkpoints(staging.run), staging),
            None => {
                let store = Arc::new(ScratchStore::new(files.folder.scratch()?));
                let staging = Staging { store: store.clone(), run: 0, output: 0, state: Output::default() };
                (CommitMode::Itself { spool: files.empty_spool.clone(), store }, staging)
            }
        };
        Ok(Self {
            names: if is_never_closing { files.names.never_closing() } else { files.names.clone() },
            kinds: vec![Kinds::default(); files.format.schema().len()],
            held: Held::default(),
            open_run: None,
            runs: Vec::new(),
            appended: BTreeSet::new(),
            watermark: closed,
            next_closing: Time::END,
            preparations: 0,
            closed,
            mode,
            stager: staging.stager(0),
            files,
        })
    }

    /// Notes that some rows of the table that is about to be held belong to a file.
    fn assign(&mut self, table: &Table, name: &str, rows: impl Iterator<Item = u32> + Clone) {
        let (Held { tables, files, bytes }, Some(first)) = (&mut self.held, rows.clone().next()) else { return };
        if !files.contains_key(name) {
            let closes = if self.files.appends { Time::START } else { self.names.closes(table, first as usize) };
            self.next_closing = self.next_closing.min(closes);
            files.insert(name.into(), (closes, Vec::new()));
            *bytes += name.len() + ENTRY_BYTES;
        }
        let Some((_, pieces)) = files.get_mut(name) else { return };
        match pieces.last_mut().filter(|(index, _)| *index as usize == tables.len()) {
            Some((_, known)) => known.extend(rows),
            None => {
                pieces.push((tables.len() as u32, rows.collect()));
                *bytes += ENTRY_BYTES / 2;
            }
        }
    }

    /// Rows may come for a file that has closed, and must not replace it.
    fn head(&self, mut name: String, closes: Time) -> FrameHead {
        if !self.files.appends && closes <= self.closed {
            let run = if let CommitMode::Checkpoints(run) = self.mode { run } else { 0 };
            let start = name.rfind('/').map_or(0, |slash| slash + 1);
            let extension = name[start..].find('.').map_or(name.len(), |dot| start + dot);
            name.insert_str(extension, &format!("~{run}-{}", self.preparations));
            console::warn_once(&format!(
                "{} gets rows for files that are closed, so they go in new ones",
                self.files.address
            ));
        }
        FrameHead { closes: closes.0, name }
    }

    /// Adds the rows that it holds to the open run.
    fn spool(&mut self) -> Result<()> {
        let Held { mut tables, files, bytes } = std::mem::take(&mut self.held);
        let mut files =
            Vec::from_iter(files.into_iter().map(|(name, (closes, pieces))| (self.head(name, closes), pieces)));
        files.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        let Some(closes) = files.first().map(|(head, _)| head.closes) else { return Ok(()) };
        self.open_run.get_or_insert((closes, 0)).1 += bytes;

        for (head, pieces) in files {
            let mut frame = Table::new(self.kinds.len());
            for (index, rows) in pieces {
                let table = &mut tables[index as usize];
                // A table that goes whole to one file need not be copied.
                let more = if rows.len() == table.len() { std::mem::take(table) } else { table.take(&rows) };
                if frame.is_empty() {
                    frame = more;
                } else if frame.len() + more.len() > Batch::ROWS || frame.size() + more.size() > Batch::BYTES {
                    write_frame(&head, std::mem::replace(&mut frame, more), &mut self.stager)?;
                } else {
                    frame.append(&more);
                }
            }
            write_frame(&head, frame, &mut self.stager)?;
            if self.files.appends && matches!(self.mode, CommitMode::Checkpoints(_)) {
                self.appended.insert(head.name);
            }
        }
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        self.spool()?;
        if let Some((closes, _)) = self.open_run.take() {
            self.runs.extend(self.stager.seal()?.map(|blob| Run { blob, offset: 0, closes }));
        }
        Ok(())
    }

    fn prepared(&mut self) -> Result<Vec<Committable>> {
        self.end_run()?;
        self.closed = self.watermark;
        self.preparations += 1;
        let rows = SpooledRows {
            runs: std::mem::take(&mut self.runs),
            kinds: self.kinds.clone(),
            files: Vec::from_iter(std::mem::take(&mut self.appended)),
            watermark: self.watermark,
        };
        Ok(vec![Committable::new(&rows, rows.runs.iter().map(|run| run.blob.clone()).collect())?])
    }

    fn publish_if_own(&mut self) -> Result<()> {
        if matches!(self.mode, CommitMode::Checkpoints(_)) {
            return Ok(());
        }
        let prepared = self.prepared()?;
        if let CommitMode::Itself { spool, store } = &mut self.mode {
            self.files.record(spool, prepared)?;
            self.files.publish(spool, &**store, Publishing::Plain, Share::WHOLE)?;
            store.keep_only(&spool.runs);
            self.next_closing = spool.runs.iter().map(|run| Time(run.closes)).min().unwrap_or(Time::END);
        }
        Ok(())
    }
}

impl SinkWriter for SpoolWriter {
    fn write(&mut self, table: Table) -> Result<()> {
        if self.files.is_typed() {
            let mut caster = Caster::new(self.files.zone.clone());
            for ((kinds, column), field) in self.kinds.iter_mut().zip(&table.columns).zip(self.files.format.schema()) {
                column_type::note(kinds, column, &field.ty, &mut caster);
            }
        }
        if let Some(name) = self.files.fixed_name.clone() {
            self.assign(&table, &name, 0..table.len() as u32);
        } else {
            let mut name = String::new();
            for row in 0..table.len() as u32 {
                self.names.name(&table, row as usize, &mut name)?;
                self.assign(&table, &name, row..row + 1);
            }
        }
        self.held.bytes += table.size() + 4 * table.len() + ENTRY_BYTES * table.columns.len();
        self.held.tables.push(table);
        if self.held.bytes + self.open_run.map_or(0, |(_, bytes)| bytes) >= RUN_BYTES {
            self.end_run()?;
        } else if self.held.bytes >= UNSORTED_BYTES && self.files.fixed_name.is_some() {
            self.spool()?;
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Time) -> Result<()> {
        self.watermark = self.watermark.max(watermark);
        // Rows of input at rest are gathered until they make a run, which is quicker and packs better.
        let may_wait = !self.files.is_live && self.runs.is_empty();
        let is_due = self.next_closing <= self.watermark && self.next_closing < Time::END;
        if is_due && !may_wait { self.publish_if_own() } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.watermark = Time::END;
        self.publish_if_own()
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        self.prepared()
    }
}
