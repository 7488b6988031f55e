//! The state of a node's splits, and the rules for reading them. It has no lock, thread or clock of its own.
//!
//! Chunks are numbered as they are read, and any worker may extract them. They are admitted in their split's
//! order, so that the late test does not depend on who finishes first. Where the order of events matters, a split has
//! an owner, which admits all its chunks, and those of its other splits, in the order in which they were read.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Instant;

use millrace_arithmetic::watermark::{Allowance, LateTest, Rules, Watermarks};
use millrace_connector::{Chunk, FileUse, Polling, Position, Split, SplitProgress, SplitReader};
use millrace_data::{SplitId, Time};
use millrace_operator::{Events, ExtractSpec};

use crate::graph::RunAhead;

/// A chunk on its way to be extracted.
pub struct ChunkTask {
    pub split: SplitId,
    pub read: usize,
    pub rules: Rules,
    /// Its number in its split.
    pub turn: u64,
    /// Several workers extract the chunks of its split.
    pub is_shared: bool,
    pub chunk: Chunk,
}

/// A chunk on its way to be admitted.
pub struct Extracted {
    pub read: usize,
    pub turn: u64,
    pub events: Events,
    pub ahead: Option<RunAhead>,
}

/// Which of this node's workers do a split's work.
#[derive(Clone, Default)]
pub struct Assignment {
    /// Those that may extract its chunks; none if another node reads it.
    pub workers: Range<usize>,
    pub owner: Option<usize>,
    /// The first node must be told of its end.
    pub is_borrowed: bool,
}

pub struct SplitState {
    pub split: Split,
    pub rules: Rules,
    pub assignment: Assignment,
    /// Another node reads it, and has not told of its end.
    is_open_elsewhere: bool,
    /// After the last chunk admitted.
    position: Option<Position>,
    yearless_time: Option<Time>,
    pub chunks_read: u64,
    chunks_admitted: u64,
    /// The chunks that were extracted before their turn.
    early_arrivals: BTreeMap<u64, Extracted>,
    /// It has no more chunks to be read.
    pub has_ended: bool,
    /// `None` while a thread has it, and after the end.
    pub reader: Option<Box<dyn SplitReader>>,
    /// When to poll it next.
    pub due: Instant,
    /// Its source has had news since its reader was last taken.
    pub is_woken: bool,
    pub bytes_read: u64,
}

impl SplitState {
    fn has_chunks_in_flight(&self) -> bool {
        self.chunks_read > self.chunks_admitted
    }

    fn is_done(&self) -> bool {
        self.has_ended && !self.has_chunks_in_flight()
    }

    fn allowance(&self) -> Allowance {
        match self.split.kind.polling() {
            Polling::Inline => Allowance::OfWorker,
            Polling::Pooled if !self.split.kind.takes_turns() => Allowance::Shared,
            Polling::Pooled | Polling::Blocking => Allowance::Own,
        }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.reader.is_some() && (self.due <= now || self.is_woken)
    }
}

pub struct SplitTable {
    pub watermarks: Watermarks,
    splits: BTreeMap<SplitId, SplitState>,
    /// For each worker, the splits that it polls itself, next first.
    inline: Vec<VecDeque<SplitId>>,
    queue: VecDeque<ChunkTask>,
    /// For each worker, the chunks that it is to admit: by split and turn, with their events once they have those.
    owned: Vec<VecDeque<(SplitId, u64, Option<Extracted>)>>,
    /// Chunks read and not yet admitted, and how many of those there may be.
    in_flight: usize,
    most_in_flight: usize,
    pub open_files: usize,
    most_open_files: usize,
    /// The borrowed splits that are done, until the first node is told.
    pub ended_loans: Vec<SplitProgress>,
}

impl SplitTable {
    pub fn new(watermarks: Watermarks, workers: usize, most_open_files: usize) -> Self {
        Self {
            watermarks,
            splits: BTreeMap::new(),
            inline: vec![VecDeque::new(); workers],
            queue: VecDeque::new(),
            owned: (0..workers).map(|_| VecDeque::new()).collect(),
            in_flight: 0,
            most_in_flight: 2 * workers + 2,
            open_files: 0,
            ended_loans: Vec::new(),
            most_open_files,
        }
    }

    /// A split without a reader is done here at once.
    pub fn add(
        &mut self,
        progress: SplitProgress,
        rules: Rules,
        assignment: Assignment,
        reader: Option<Box<dyn SplitReader>>,
        now: Instant,
    ) {
        let SplitProgress { split, position, marks, yearless_time, is_done } = progress;
        let id = split.id;
        self.watermarks.add(id, split.read, rules, marks);
        // It may have ended while a slower one held the watermark back.
        if is_done {
            self.watermarks.hear_of_end(split.read, marks);
        }

        if reader.is_some() && split.kind.polling() == Polling::Inline {
            self.inline[assignment.workers.start].push_back(id);
        }
        let state = SplitState {
            split,
            rules,
            is_open_elsewhere: !is_done && assignment.workers.is_empty(),
            assignment,
            position,
            yearless_time,
            chunks_read: 0,
            chunks_admitted: 0,
            early_arrivals: BTreeMap::new(),
            has_ended: reader.is_none(),
            reader,
            due: now,
            is_woken: false,
            bytes_read: 0,
        };
        self.splits.insert(id, state);
        self.finish_if_done(id);
    }

    /// Only a split that is done, or has never given a chunk, can be forgotten.
    pub fn forget(&mut self, id: SplitId) {
        if self.splits.get(&id).is_some_and(|state| state.is_done() || state.chunks_read == 0) {
            self.splits.remove(&id);
            self.watermarks.remove(id);
        }
    }

    pub fn get(&self, id: SplitId) -> Option<&SplitState> {
        self.splits.get(&id)
    }

    pub fn get_mut(&mut self, id: SplitId) -> Option<&mut SplitState> {
        self.splits.get_mut(&id)
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &SplitState> {
        self.splits.values()
    }

    pub fn progress(&self, state: &SplitState) -> SplitProgress {
        SplitProgress {
            split: state.split.clone(),
            position: state.position.clone(),
            marks: self.watermarks.marks(state.split.id),
            yearless_time: state.yearless_time,
            is_done: state.is_done() && !state.is_open_elsewhere,
        }
    }

    /// A split that appears while the job runs goes on from this.
    pub fn latest_yearless_time(&self, read: usize) -> Option<Time> {
        self.all().filter(|state| state.split.read == read).filter_map(|state| state.yearless_time).max()
    }

    pub fn has_chunks_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub fn has_room(&self) -> bool {
        self.in_flight < self.most_in_flight
    }

    /// Whether a split is too far ahead to be read. If so, that is why it is silent, and it is not taken for idle.
    pub fn hold_back(&mut self, id: SplitId) -> bool {
        let is_held = self.watermarks.is_held(id, self.splits[&id].allowance());
        if is_held {
            self.watermarks.wake(id);
        }
        is_held
    }

    /// The pooled split to read next: the one furthest behind that is free and not too far ahead.
    pub fn next_pooled(&mut self, reads: &[usize], now: Instant) -> Option<SplitId> {
        let mut candidates = Vec::new();
        for &read in reads {
            candidates.extend(self.first_ready(self.watermarks.active(read), now));
            candidates.extend(self.first_ready(self.watermarks.idle(read), now));
        }
        candidates.sort_by_key(|&id| (!self.watermarks.is_idle(id), self.watermarks.of(id)));
        // With no room to open the slowest file, those that are open must go on to their ends.
        let is_full = self.open_files >= self.most_open_files;
        candidates.into_iter().find(|&id| is_full || !self.hold_back(id))
    }

    /// Takes splits in the order of their watermarks.
    fn first_ready(&self, splits: impl Iterator<Item = SplitId>, now: Instant) -> Option<SplitId> {
        let mut ready = splits.filter(|id| self.is_ready(&self.splits[id], now)).peekable();
        let first = *ready.peek()?;
        if !self.splits[&first].split.kind.takes_turns() {
            return Some(first);
        }
        let level = ready.take_while(|&id| self.watermarks.of(id) == self.watermarks.of(first));
        level.min_by_key(|id| self.splits[id].due)
    }

    fn is_ready(&self, state: &SplitState, now: Instant) -> bool {
        if !state.is_due(now) || state.split.kind.polling() != Polling::Pooled {
            return false;
        }
        let awaits_watermark = state.rules.lag.is_some()
            && state.has_chunks_in_flight()
            && self.watermarks.of(state.split.id) == Time::START;
        let must_open = state.reader.as_ref().is_some_and(|reader| reader.file_use() == FileUse::Closed);
        !awaits_watermark && (!must_open || self.open_files < self.most_open_files)
    }

    /// The next of a worker's own splits that is due and not too far ahead. They take turns.
    pub fn next_inline(&mut self, worker: usize, now: Instant) -> Option<SplitId> {
        for _ in 0..self.inline[worker].len() {
            let id = self.inline[worker].pop_front()?;
            let Some(state) = self.splits.get(&id).filter(|state| !state.has_ended) else { continue };
            self.inline[worker].push_back(id);
            if state.is_due(now) && !self.hold_back(id) {
                return Some(id);
            }
        }
        None
    }

    /// When the first of a worker's own splits wants to be polled, leaving out those that wait for others.
    pub fn next_inline_due(&mut self, worker: usize, now: Instant) -> Option<Instant> {
        let open = self.inline[worker].iter().filter_map(|id| self.splits.get(id)).filter(|state| !state.has_ended);
        open.filter(|state| state.due > now || !self.watermarks.is_held(state.split.id, state.allowance()))
            .map(|state| state.due)
            .min()
    }

    /// Numbers a chunk, unless its split was ended while it was read.
    pub fn number(&mut self, id: SplitId, chunk: Chunk) -> Option<ChunkTask> {
        let state = self.splits.get_mut(&id).filter(|state| !state.has_ended)?;
        self.watermarks.wake(id);
        self.in_flight += 1;
        state.chunks_read += 1;
        Some(ChunkTask {
            split: id,
            read: state.split.read,
            rules: state.rules,
            turn: state.chunks_read - 1,
            is_shared: state.assignment.workers.len() > 1,
            chunk,
        })
    }

    pub fn enqueue(&mut self, task: ChunkTask) {
        if let Some(owner) = self.splits[&task.split].assignment.owner {
            self.owned[owner].push_back((task.split, task.turn, None));
        }
        self.queue.push_back(task);
    }

    pub fn dequeue(&mut self, worker: usize) -> Option<ChunkTask> {
        let index = self.queue.iter().position(|task| self.splits[&task.split].assignment.workers.contains(&worker))?;
        self.queue.remove(index)
    }

    /// Leaves a chunk for its split's owner, or gives it back if there is none.
    pub fn leave_for_owner(&mut self, extracted: Extracted) -> Option<Extracted> {
        let (split, turn) = (extracted.events.split, extracted.turn);
        match self.owned.iter_mut().flatten().find(|(id, number, _)| (*id, *number) == (split, turn)) {
            Some((.., place)) => place.replace(extracted),
            None => Some(extracted),
        }
    }

    /// The next chunk that a worker is to admit, if it has been extracted.
    pub fn take_owned(&mut self, worker: usize) -> Option<Extracted> {
        self.owned[worker].pop_front_if(|(.., extracted)| extracted.is_some())?.2
    }

    /// Returns the chunks whose turn has now come, each with its late test.
    pub fn admit(&mut self, extracted: Extracted, spec: &ExtractSpec, now: Time) -> Vec<(Extracted, LateTest)> {
        let (id, mut admitted) = (extracted.events.split, Vec::new());
        let Some(state) = self.splits.get_mut(&id) else { return admitted };
        state.early_arrivals.insert(extracted.turn, extracted);
        while let Some(mut next) = state.early_arrivals.remove(&state.chunks_admitted) {
            let events = &mut next.events;
            events.carry_year(spec, &mut state.yearless_time);
            // The clock may have been set back.
            events.note_arrival(spec, now.max(self.watermarks.of(id)));
            state.chunks_admitted += 1;
            state.position = Some(events.chunk.position.clone());
            self.in_flight -= 1;
            let late_test = self.watermarks.admit(id, &events.batch.table.times, events.newest);
            admitted.push((next, late_test));
        }
        self.finish_if_done(id);
        admitted
    }

    /// Notes that a split has no more chunks to be read.
    pub fn end(&mut self, id: SplitId) {
        if let Some(state) = self.splits.get_mut(&id) {
            (state.has_ended, state.reader) = (true, None);
            self.finish_if_done(id);
        }
    }

    /// Ends every split after the chunks already read.
    pub fn end_all(&mut self) {
        self.watermarks.close();
        for id in Vec::from_iter(self.splits.keys().copied()) {
            self.end(id);
        }
    }

    fn finish_if_done(&mut self, id: SplitId) {
        if self.splits[&id].is_done() {
            self.watermarks.finish(id);
            if self.splits[&id].assignment.is_borrowed {
                self.ended_loans.push(self.progress(&self.splits[&id]));
            }
        }
    }

    pub fn take_back(&mut self, SplitProgress { split, position, marks, yearless_time, .. }: SplitProgress) {
        if let Some(state) = self.splits.get_mut(&split.id) {
            state.is_open_elsewhere = false;
            state.position = position;
            state.yearless_time = yearless_time;
            self.watermarks.hear_of_end(split.read, marks);
        }
    }

    /// Applies the clock rules. A split is not silent while the job cannot take more of it.
    pub fn tick(&mut self, now: Time) {
        let has_room = self.has_room();
        self.watermarks.tick(now, |id| !has_room || self.splits[&id].has_chunks_in_flight());
    }
}
