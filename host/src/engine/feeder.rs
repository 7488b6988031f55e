//! A worker's input: the chunks that readers deal, and the sources that it polls itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::board::{Board, Dealt};
use super::extraction::{Extraction, Prepared};
use super::graph::Graph;
use super::report::{Counts, Reason, Reject};
use crate::input::{Bookmark, Chunk};
use crate::job::Supply;
use crate::plugin::{Extractor, Head, Source};
use crate::table::Time;
use crate::watermark::Gate;

/// How much input goes into a round.
const ROUND: Duration = Duration::from_millis(1);
const BATCH_RECORDS: usize = 4096;

/// Makes chunks of one split of a source plugin.
pub struct SourceReader {
    source: Source,
    head: Arc<Head>,
    records: u64,
}

impl SourceReader {
    pub fn open(board: &Board, number: usize, extractor: &mut Extractor) -> Result<Self> {
        let (split, bookmark) = board
            .lock()
            .slots
            .get(number)
            .map(|slot| (slot.split.clone(), slot.bookmark.clone()))
            .context("no such split")?;
        let (Supply::Source { name, start, .. }, Some(plugin)) =
            (&split.supply, &board.plan.reads[split.read].feeds[split.feed].source)
        else {
            bail!("{} is not a source", split.name());
        };
        let (position, records) = if let Some(Bookmark::Source { position, records }) = &bookmark {
            (position, *records)
        } else {
            (start, 0)
        };
        let head = extractor.read_head(name, &[], true)?.context("the extractor needs the start of a file")?;
        Ok(Self { source: Source::open(plugin, position)?, head, records })
    }

    /// The next records if there are any, and how long to wait for more; `None` at the end.
    pub fn poll(&mut self) -> Result<(Option<Chunk>, Option<Duration>)> {
        let polled = self
            .source
            .poll(BATCH_RECORDS.min(self.head.most_records()) as u32)
            .with_context(|| self.head.split.clone())?;
        let first = self.records;
        self.records += polled.records.len() as u64;
        let bookmark = Bookmark::Source { position: polled.position, records: self.records };
        let chunk = Chunk::new(self.head.clone(), polled.records, first, bookmark);
        Ok(((self.records > first).then_some(chunk), polled.wait))
    }
}

pub struct Feeder {
    board: Arc<Board>,
    /// This worker's index on its node.
    worker: usize,
    extractions: Vec<Extraction>,
    /// Each with its split, and when it is next due.
    sources: std::collections::VecDeque<(usize, SourceReader, Instant)>,
}

impl Feeder {
    pub fn new(board: &Arc<Board>, worker: usize) -> Result<Self> {
        let plan = &board.plan;
        let extractions =
            plan.reads.iter().map(|read| Extraction::new(read, &plan.zone, plan.options.rejects.is_some())).collect();
        let mut feeder = Self { board: board.clone(), worker, extractions, sources: Default::default() };
        let own: Vec<(usize, usize)> = (board.lock().slots.iter().enumerate())
            .filter(|(_, slot)| {
                slot.owner == Some(worker)
                    && !slot.has_ended
                    && matches!(slot.split.supply, Supply::Source { blocking: false, .. })
            })
            .map(|(split, slot)| (split, slot.split.read))
            .collect();
        for (split, read) in own {
            feeder.sources.push_back((
                split,
                SourceReader::open(board, split, &mut feeder.extractions[read].extractor)?,
                Instant::now(),
            ));
        }
        Ok(feeder)
    }

    /// Feeds the graph for one round, or until there is nothing more. Answers whether there may be more at once.
    pub fn feed(&mut self, graph: &mut Graph) -> Result<bool> {
        let deadline = Instant::now() + ROUND;
        loop {
            let dealt = self.board.take(self.worker);
            let had_chunk = dealt.map(|dealt| self.extract(dealt, graph)).transpose()?.is_some();
            if !self.poll(graph)? && !had_chunk {
                return Ok(false);
            }
            if Instant::now() >= deadline {
                return Ok(true);
            }
        }
    }

    /// When the first source that is waiting wants to be polled.
    pub fn next_due(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut state = self.board.lock();
        self.sources
            .iter()
            .filter(|(split, _, due)| *due > now || !state.marks.is_held(*split, false))
            .map(|(.., due)| *due)
            .min()
    }

    /// Polls the next source that is due, and answers whether there was one.
    fn poll(&mut self, graph: &mut Graph) -> Result<bool> {
        if self.sources.is_empty() {
            return Ok(false);
        }
        let (now, mut state) = (Instant::now(), self.board.lock());
        self.sources.retain(|&(split, ..)| !state.slots[split].has_ended);
        let ready = self.sources.iter().position(|&(split, _, due)| {
            let is_held = due <= now && state.marks.is_held(split, false);
            if is_held {
                state.marks.wake(split);
            }
            due <= now && !is_held
        });
        drop(state);
        let Some((split, mut source, _)) = ready.and_then(|index| self.sources.remove(index)) else { return Ok(false) };
        let (chunk, wait) = source.poll()?;
        if let Some(dealt) = chunk.and_then(|chunk| self.board.number(&mut self.board.lock(), split, chunk)) {
            self.extract(dealt, graph)?;
        }
        match wait {
            Some(Duration::ZERO) => {}
            Some(_) => self.board.lock().marks.quiet(split, Time::now()),
            None => self.board.lock().end(split),
        }
        self.sources.extend(wait.map(|wait| (split, source, now + wait)));
        Ok(true)
    }

    fn extract(&mut self, Dealt { split, read, rules, turn, chunk }: Dealt, graph: &mut Graph) -> Result<()> {
        let max_ahead = rules.live.then_some(rules.max_ahead);
        let (started, records) = (Instant::now(), chunk.records.len() as u64);
        let prepared = self.extractions[read].prepare(&self.board.plan.reads[read], split, chunk, max_ahead);
        let used = &mut graph.uses[self.board.plan.reads[read].vertex];
        (used.taken, used.busy) = (used.taken + records, used.busy + started.elapsed());
        let prepared = prepared.with_context(|| self.board.name(split))?;
        self.board
            .admit(turn, prepared)
            .into_iter()
            .try_for_each(|(prepared, gate)| self.pass_on(read, prepared, &gate, graph))
    }

    fn pass_on(&self, read: usize, prepared: Prepared, gate: &Gate, graph: &mut Graph) -> Result<()> {
        let Prepared { chunk, batch, problems, skipped, seen, warnings, .. } = prepared;
        let (report, options) = (&mut graph.report, &self.board.plan.options);
        let late = gate.late_rows(&batch.table.times);
        let counts = Counts {
            records: chunk.records.len() as u64 + u64::from(chunk.tombstones),
            events: batch.table.len() as u64,
            late: late.len() as u64,
            bad: problems.len() as u64,
            skipped: (skipped + chunk.tombstones).into(),
            rows: 0,
            lag_needed: late.iter().map(|&(_, lag)| lag).max().unwrap_or_default(),
        };
        report.reads.push((read, counts));
        report.seen.extend(seen.into_iter().map(|name| (read, name)));
        report.warnings.extend(warnings);
        let name = || chunk.head.split.clone();
        for (record, error) in problems {
            report.reject(&Reject::of_record(Reason::Bad, name(), &chunk, record as usize, error), options)?;
        }
        // Without a file for them, one is enough for the status page.
        for &(row, lag) in late.iter().take(if options.rejects.is_some() { usize::MAX } else { 1 }) {
            let record = batch.origins.get(row as usize).map_or(0, |origin| origin.record() - chunk.first);
            let error = format!("the event is late; a lag of {lag} would have kept it");
            report.reject(&Reject::of_record(Reason::Late, name(), &chunk, record as usize, error), options)?;
        }
        graph.feed(self.board.plan.reads[read].vertex, batch.without(late.iter().map(|&(row, _)| row)), &chunk)
    }
}
