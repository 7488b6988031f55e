//! The contract of an input. The runtime decides when a split is read, and keeps its watermark and position.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use millrace_checkpoint::stored;
use millrace_data::{Packed, SplitId};
use millrace_plugin::{Extractor, Head};

use super::file::Location;
use super::kafka::fields::Envelopes;
use super::typed::Decoded;
use super::{Position, SplitKind, SplitProgress};

/// A step's files, a topic, a table, or a source plugin.
pub trait Source: Send + Sync {
    fn name(&self) -> String;

    /// Whether it goes on for ever, and may gain splits.
    fn is_open_ended(&self) -> bool {
        false
    }

    /// Whether a split that its enumerator finds can be read by another member, which knows only the split.
    fn lends_splits(&self) -> bool {
        false
    }

    /// The splits that it has now, for a job of this many workers. One that resumes names the files that it has finished.
    fn list(&self, workers: usize, finished: Option<&[Location]>) -> Result<Vec<SplitKind>>;

    /// The names of what it reads, each with the extractor that suits it if the job names none.
    fn default_extractors(&self, splits: &[SplitKind]) -> Vec<(String, Option<String>)>;

    /// If its splits have no start for an extractor to look at, some records to show in its place.
    fn sample(&self, _splits: &[SplitKind], _may_wait: bool) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// The starts of some splits, spread over all of them, with about this many of their first records in all.
    fn peek(
        &self,
        _splits: &[SplitKind],
        _extractor: &mut Extractor,
        _records: usize,
        _may_block: bool,
    ) -> Result<Peek> {
        Ok(Peek::Nothing)
    }

    /// Whether a saved split is one of its own.
    fn owns(&self, split: &SplitKind) -> bool;

    /// Checks that a saved split can go on from where it was.
    fn verify(&self, _saved: &SplitProgress) -> Result<()> {
        Ok(())
    }

    /// Names the log of the database that it follows. Its positions can be compared with those of others that name the same.
    fn followed_log(&self) -> Option<String> {
        None
    }

    /// The bytes of log that its server keeps for the job, as of a few seconds ago.
    fn backlog(&self) -> Option<u64> {
        None
    }

    /// Learns that a checkpoint which has this split is durable. The split may be another source's.
    fn note_durable(&self, _split: &stored::SplitKind) {}

    fn reader(&self, split: &SplitKind, context: ReaderContext) -> Result<Box<dyn SplitReader>>;

    /// What finds its new splits, if it is open-ended.
    fn enumerator(&self, _context: EnumeratorContext) -> Result<Option<Box<dyn SplitEnumerator>>> {
        Ok(None)
    }
}

/// How a split begins.
pub struct Start {
    pub path: String,
    pub head: Arc<Head>,
    /// A pipe shows none, since they would be used up.
    pub chunks: Vec<Chunk>,
}

pub enum Peek {
    /// There is at least one.
    Starts(Vec<Start>),
    /// A split that may grow has too little so far.
    NotYet,
    Nothing,
}

/// Has a split polled again at once.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

pub struct ReaderContext {
    pub id: SplitId,
    /// `None` for the split's start.
    pub position: Option<Position>,
    /// It has appeared while this run was reading.
    pub is_new: bool,
    /// Whether the extractor reads text.
    pub is_text: bool,
    pub sample: Arc<[u8]>,
    pub waker: Waker,
    /// Whether it may go on past records that are gone.
    pub accepts_loss: bool,
    /// A split whose ranges fail it need not be read.
    pub range_test: Option<Arc<dyn crate::typed::RangeTest>>,
}

pub trait SplitReader: Send {
    /// It may block only if its split's [`Polling`](super::Polling) allows.
    fn poll(&mut self, extractor: &mut Extractor, most_records: usize) -> Result<Polled>;

    fn file_use(&self) -> FileUse {
        FileUse::Unlimited
    }

    /// Frees what it can until it is next polled.
    fn suspend(&mut self) {}

    /// How far its file has been read, as it is stored.
    fn bytes_read(&self) -> u64 {
        0
    }
}

/// A reader's part in the limit on open files.
#[derive(Clone, Copy, PartialEq)]
pub enum FileUse {
    /// It has no file, or one that may never end, so it cannot wait for room.
    Unlimited,
    Closed,
    Open,
}

pub struct Polled {
    pub chunk: Option<Chunk>,
    pub next: Next,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    More,
    /// There is nothing more for now. Poll again after this long.
    Quiet(Duration),
    /// There may be more that is out of reach, so the split must not be taken for idle.
    Unknown(Duration),
    End,
}

pub struct EnumeratorContext {
    /// Whether the extractor reads text.
    pub is_text: bool,
    /// Whether the saved splits are all that an enumerator had found in an earlier run.
    pub has_run_before: bool,
    /// Whether a saved split whose records are gone may be given up.
    pub accepts_loss: bool,
    /// Gives the id for a new split.
    pub new_id: Box<dyn FnMut() -> Result<SplitId> + Send>,
}

pub trait SplitEnumerator: Send {
    /// Takes the source's splits as they now stand. No split is read before the first call has returned.
    fn discover(&mut self, splits: &[SplitProgress]) -> Result<Discovery>;

    /// How long to wait before the next call.
    fn pause(&self) -> Duration;
}

/// It takes effect all at once, so no checkpoint has a part of it.
#[derive(Default)]
pub struct Discovery {
    pub added: Vec<NewSplit>,
    /// Splits that need no longer be remembered. Each is done, or has never given a chunk.
    pub forgotten: Vec<SplitId>,
}

pub struct NewSplit {
    pub id: SplitId,
    pub kind: SplitKind,
    pub position: Option<Position>,
    /// It is only to be remembered, not read.
    pub is_done: bool,
}

pub enum Records {
    /// For an extractor.
    Raw(Packed),
    Decoded(Decoded),
}

impl Records {
    pub fn len(&self) -> usize {
        match self {
            Self::Raw(records) => records.len(),
            Self::Decoded(decoded) => decoded.rows,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: usize) -> Cow<'_, [u8]> {
        match self {
            Self::Raw(records) => records.get(index).into(),
            Self::Decoded(decoded) => decoded.record(index).into_bytes().into(),
        }
    }
}

/// Consecutive records of one split.
pub struct Chunk {
    pub head: Arc<Head>,
    pub records: Records,
    /// How many records of the split come before these.
    pub first: u64,
    /// The line on which each record starts, if the split is text.
    pub lines: Vec<u64>,
    /// If the split is a partition.
    pub envelopes: Option<Box<Envelopes>>,
    /// Where the split goes on from.
    pub position: Position,
}

impl Chunk {
    /// Records that are known by their numbers alone.
    pub fn new(head: Arc<Head>, records: Packed, first: u64, position: Position) -> Self {
        Self { head, records: Records::Raw(records), first, lines: Vec::new(), envelopes: None, position }
    }

    /// How many messages among its records had no value.
    pub fn tombstones(&self) -> u32 {
        self.envelopes.as_ref().map_or(0, |envelopes| envelopes.tombstones)
    }

    /// A record's line or offset, or else its number from 1, with the word for that.
    pub fn locate(&self, record: usize) -> (&'static str, u64) {
        match (&self.envelopes, self.lines.get(record)) {
            (Some(envelopes), _) => ("offset", envelopes.offsets[record] as u64),
            (None, Some(&line)) => ("line", line),
            (None, None) => ("record", self.first + record as u64 + 1),
        }
    }
}
