//! The table of a node's splits, behind its lock. Whatever thread reads a split leases its reader, and hands it back.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_arithmetic::watermark::{LateTest, ReadRules, Slowest, SplitMarks, Watermarks};
use millrace_connector::file::most_open_files;
use millrace_connector::{Discovery, FileUse, Next, Polled, Polling, ReaderContext, Split, SplitProgress, SplitReader};
use millrace_data::{SplitId, Time};

use millrace_plan::resume::StartPoint;
use millrace_plan::{Affinity, Plan};
use millrace_plugin::Extractor;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::reading;
use super::table::{Assignment, ChunkTask, Extracted, SplitTable};
use crate::overview::{MOST_SPLITS, SplitMetrics};
use crate::{Clock, Topology, Traffic};

const CHUNK_RECORDS: usize = 8192;
/// Of more splits than this, each one's first event is read alone to learn its place in time.
const FEW_SPLITS: usize = 8;
/// The longest that a reading thread sleeps before it looks at the table again.
const LONGEST_WAIT: Duration = Duration::from_millis(25);
/// In milliseconds. A longer time between ticks means that the job, not its input, has stood still.
const LONGEST_TICK: i64 = 1000;

/// The right to poll a split once.
pub struct Lease {
    split: SplitId,
    pub read: usize,
    reader: Box<dyn SplitReader>,
    /// Only one record is wanted for now.
    peeks: bool,
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Work {
    Admit(Extracted),
    Extract(ChunkTask),
    /// As a thread of the pool would.
    Read(Lease),
}

struct State {
    table: SplitTable,
    next_split: u32,
    /// No more is to be read.
    is_closed: bool,
    has_ended_all: bool,
    /// By their indexes on the node, once they have begun.
    workers: Vec<Option<Thread>>,
    /// Those that have found no chunk since they were last woken for one.
    idle: BTreeSet<usize>,
    last_tick: Time,
}

impl State {
    fn lease(&mut self, id: SplitId) -> Option<Lease> {
        let has_many = self.table.all().len() > FEW_SPLITS;
        let state = self.table.get_mut(id)?;
        let reader = state.reader.take()?;
        state.is_woken = false;
        let peeks = has_many
            && state.chunks_read == 0
            && state.rules.lag.is_some()
            && state.split.kind.polling() == Polling::Pooled;
        let lease = Lease { split: id, read: state.split.read, peeks, reader };
        self.table.open_files -= usize::from(lease.reader.file_use() == FileUse::Open);
        Some(lease)
    }

    fn wake_workers(&self) {
        self.workers.iter().flatten().for_each(Thread::unpark);
    }

    fn wake_worker(&self, worker: usize) {
        self.workers[worker].iter().for_each(Thread::unpark);
    }

    /// One is enough for a chunk, and those that are busy will ask for it anyway.
    fn wake_one_for(&mut self, split: SplitId) {
        let able = self.table.get(split).map_or(0..0, |state| state.assignment.workers.clone());
        if let Some(&worker) = self.idle.range(able).next() {
            self.idle.remove(&worker);
            self.wake_worker(worker);
        }
    }
}

pub struct SplitScheduler {
    plan: Arc<Plan>,
    topology: Topology,
    clock: Arc<dyn Clock>,
    traffic: Arc<Traffic>,
    accepts_loss: bool,
    /// There is no pool.
    pub workers_read: bool,
    /// Of the reading steps, where their watermarks are level.
    reading_order: Vec<usize>,
    state: Mutex<State>,
    /// Wakes the threads that wait for room, for the slowest split, or for news.
    changed: Condvar,
    /// Wakes the threads that only sleep.
    closed: Condvar,
}

impl SplitScheduler {
    pub fn new(
        plan: Arc<Plan>,
        topology: Topology,
        clock: Arc<dyn Clock>,
        start: &StartPoint,
        traffic: Arc<Traffic>,
    ) -> Self {
        let reads = plan.reads.iter().zip(plan.meetings()).map(|(read, meets)| ReadRules {
            is_open_ended: topology.member == 0 && read.is_open_ended(),
            may_idle: read.rules.idle.is_some(),
            meets,
        });
        let watermarks = Watermarks::new(reads.zip(start.reads.iter().map(|read| read.watermark)));

        let state = State {
            table: SplitTable::new(watermarks, topology.workers, most_open_files()),
            next_split: start.next_split,
            is_closed: false,
            has_ended_all: false,
            workers: vec![None; topology.workers],
            idle: BTreeSet::new(),
            last_tick: clock.wall(),
        };
        Self {
            workers_read: reading::is_by_workers(&plan, &start.splits, topology.workers),
            reading_order: reading::order(&plan, &start.splits),
            plan,
            topology,
            clock,
            traffic,
            accepts_loss: start.accepts_loss,
            state: Mutex::new(state),
            changed: Condvar::new(),
            closed: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.traffic.locks.add(1);
        self.state.lock()
    }

    /// Adds a split that the job starts with. Every node knows them all, and reads its share. Answers whether this one does.
    pub fn add(self: &Arc<Self>, progress: SplitProgress) -> Result<bool> {
        let split = &progress.split;
        let members = if self.plan.is_shared_among_members(split) { self.topology.members } else { 1 };
        let number = split.id.0 as usize;
        let is_ours = number % members == self.topology.member;
        let assignment = if is_ours { self.assign(split, number / members) } else { Assignment::default() };
        let reader = if assignment.workers.is_empty() { None } else { self.open(&progress)? };
        let (rules, is_read_here) = (self.plan.reads[split.read].rules_for(split), reader.is_some());
        self.lock().table.add(progress, rules, assignment, reader, self.clock.now());
        Ok(is_read_here)
    }

    /// Takes what a source's enumerator has found. This node reads all of that.
    pub fn apply(
        self: &Arc<Self>,
        read: usize,
        source: usize,
        Discovery { added, forgotten }: Discovery,
    ) -> Result<()> {
        let mut opened = Vec::new();
        for new in added {
            let split = Split { id: new.id, read, source, kind: new.kind };
            let progress =
                SplitProgress { position: new.position, is_done: new.is_done, ..SplitProgress::unread(split) };
            opened.push((self.open(&progress)?, progress));
        }
        let state = &mut *self.lock();
        if state.is_closed || opened.is_empty() && forgotten.is_empty() {
            return Ok(());
        }
        let yearless_time = state.table.latest_yearless_time(read);
        let marks = SplitMarks { learned_lag: state.table.watermarks.longest_lag([read]), ..SplitMarks::default() };
        for (reader, progress) in opened {
            let split = &progress.split;
            let (rules, assignment) = (self.plan.reads[read].rules_for(split), self.assign(split, split.id.0 as usize));
            state.table.add(
                SplitProgress { yearless_time, marks, ..progress },
                rules,
                assignment,
                reader,
                self.clock.now(),
            );
        }
        forgotten.into_iter().for_each(|id| state.table.forget(id));
        self.changed.notify_all();
        Ok(())
    }

    pub fn new_id(&self) -> Result<SplitId> {
        let State { next_split, table, .. } = &mut *self.lock();
        SplitId::take_free(next_split, |id| table.get(id).is_some())
    }

    /// `number` spreads the splits of a node over its workers.
    fn assign(&self, split: &Split, number: usize) -> Assignment {
        let read = &self.plan.reads[split.read];
        let count = self.plan.vertices[read.vertex].parallelism.min(self.topology.workers);
        let own = if read.affinity == Affinity::FirstWorker { 0 } else { number % count };
        match split.kind.polling() {
            Polling::Inline => Assignment { workers: own..own + 1, owner: None },
            _ => Assignment { workers: 0..count, owner: (read.affinity != Affinity::None).then_some(own) },
        }
    }

    fn open(
        self: &Arc<Self>,
        SplitProgress { split, position, is_done, .. }: &SplitProgress,
    ) -> Result<Option<Box<dyn SplitReader>>> {
        if *is_done {
            return Ok(None);
        }
        let (read, scheduler, id) = (&self.plan.reads[split.read], Arc::downgrade(self), split.id);
        let context = ReaderContext {
            id,
            position: position.clone(),
            is_text: read.extract.is_text,
            sample: read.sample.clone(),
            accepts_loss: self.accepts_loss,
            range_test: read.range_test.clone(),
            waker: Arc::new(move || Self::wake(&scheduler, id)),
        };
        self.plan.source_of(split).reader(&split.kind, context).map(Some)
    }

    fn wake(scheduler: &Weak<Self>, id: SplitId) {
        let Some(scheduler) = scheduler.upgrade() else { return };
        if let Some(state) = scheduler.lock().table.get_mut(id) {
            state.is_woken = true;
        }
        scheduler.changed.notify_all();
    }

    /// Has the calling thread woken whenever there is a chunk to extract.
    pub fn enlist_worker(&self, worker: usize) {
        self.lock().workers[worker] = Some(std::thread::current());
    }

    fn next_pooled(&self, state: &mut State) -> Option<SplitId> {
        (!state.is_closed && state.table.has_room())
            .then(|| state.table.next_pooled(&self.reading_order, self.clock.now()))?
    }

    /// Waits for a pooled split to read; `None` once no more is to be read.
    pub fn lease_pooled(&self) -> Option<Lease> {
        let mut state = self.lock();
        while !state.is_closed {
            if let Some(id) = self.next_pooled(&mut state) {
                return state.lease(id);
            }
            self.changed.wait_for(&mut state, LONGEST_WAIT);
        }
        None
    }

    /// Waits until a split with a thread of its own may go on; `None` once it has ended.
    pub fn lease_blocking(&self, id: SplitId) -> Option<Lease> {
        let mut state = self.lock();
        while !state.is_closed {
            let due = state.table.get(id).filter(|split| !split.has_ended)?.due;
            let wait = due.saturating_duration_since(self.clock.now());
            if wait.is_zero() && state.table.has_room() && !state.table.hold_back(id) {
                // The poll returns only when there is something to read.
                state.table.watermarks.quiet(id, self.clock.wall());
                return state.lease(id);
            }
            self.changed.wait_for(&mut state, if wait.is_zero() { LONGEST_WAIT } else { wait });
        }
        None
    }

    /// A split that this worker polls itself, if one is due.
    pub fn lease_inline(&self, worker: usize) -> Option<Lease> {
        let mut state = self.lock();
        if state.is_closed {
            return None;
        }
        let id = state.table.next_inline(worker, self.clock.now())?;
        state.lease(id)
    }

    pub fn next_inline_due(&self, worker: usize) -> Option<Instant> {
        let mut state = self.lock();
        if state.is_closed { None } else { state.table.next_inline_due(worker, self.clock.now()) }
    }

    /// Polls a split, and queues its chunk. The chunk of an inline split is returned instead.
    pub fn poll(&self, mut lease: Lease, extractor: &mut Extractor) -> Result<Option<ChunkTask>> {
        let started = self.clock.now();
        let Polled { chunk, next } = lease.reader.poll(extractor, if lease.peeks { 1 } else { CHUNK_RECORDS })?;
        if lease.peeks {
            lease.reader.suspend();
        }
        let (state, id) = (&mut *self.lock(), lease.split);
        // A chunk that is dropped must not let its split end, as if all had been read.
        if state.is_closed {
            return Ok(None);
        }
        let mut task = chunk.and_then(|chunk| state.table.number(id, chunk));
        let polling = self.hand_back(&mut state.table, lease, next, started);
        if let Some(task) = task.take_if(|_| polling != Some(Polling::Inline)) {
            state.table.enqueue(task);
            state.wake_one_for(id);
        } else if next == Next::End {
            // Any worker's round will have the others join it.
            state.wake_worker(0);
        }
        Ok(task)
    }

    fn hand_back(
        &self,
        table: &mut SplitTable,
        Lease { split: id, reader, .. }: Lease,
        next: Next,
        polled: Instant,
    ) -> Option<Polling> {
        // The more splits there are, the less often each quiet one is looked at.
        let crowding = (1 + table.all().len() as u32 / 25).min(40);
        let state = table.get_mut(id).filter(|state| !state.has_ended)?;
        let (polling, is_open) = (state.split.kind.polling(), reader.file_use() == FileUse::Open);
        state.bytes_read = reader.bytes_read();
        state.reader = Some(reader);
        state.due = match (next, polling) {
            (Next::More | Next::End, _) => polled,
            (Next::Quiet(wait) | Next::Unknown(wait), Polling::Pooled) => polled + wait * crowding,
            (Next::Quiet(wait) | Next::Unknown(wait), Polling::Inline) => polled + wait,
            (Next::Quiet(wait) | Next::Unknown(wait), Polling::Blocking) => self.clock.now() + wait,
        };
        match next {
            Next::More => {}
            Next::Quiet(_) => table.watermarks.quiet(id, self.clock.wall()),
            Next::Unknown(_) => table.watermarks.wake(id),
            Next::End => table.end(id),
        }
        table.open_files += usize::from(is_open && next != Next::End);
        Some(polling)
    }

    /// The next thing for a worker to do with its input.
    pub fn take_work(&self, worker: usize) -> Option<Work> {
        let state = &mut *self.lock();
        // Others can extract, but only the owner can admit.
        let work = (state.table.take_owned(worker).map(Work::Admit))
            .or_else(|| state.table.dequeue(worker).map(Work::Extract))
            .or_else(|| {
                self.workers_read.then(|| self.next_pooled(state).and_then(|id| state.lease(id)))?.map(Work::Read)
            });
        if work.is_some() {
            state.idle.remove(&worker)
        } else {
            state.idle.insert(worker)
        };
        work
    }

    /// Leaves a chunk for its split's owner, or gives it back if there is none.
    pub fn leave_for_owner(&self, extracted: Extracted) -> Option<Extracted> {
        let mut state = self.lock();
        let owner = state.table.get(extracted.events.split).and_then(|split| split.assignment.owner);
        let unowned = state.table.leave_for_owner(extracted);
        if let (None, Some(owner)) = (&unowned, owner) {
            state.wake_worker(owner);
        }
        unowned
    }

    /// Returns the chunks whose turn has now come, each with its late test. The caller must pass
    /// their events on before it next announces a watermark.
    pub fn admit(&self, extracted: Extracted) -> Vec<(Extracted, LateTest)> {
        let spec = &self.plan.reads[extracted.read].extract;
        let admitted = self.lock().table.admit(extracted, spec, self.clock.wall());
        self.changed.notify_all();
        admitted
    }

    /// Applies the clock rules.
    pub fn tick(&self) {
        let (state, now) = (&mut *self.lock(), self.clock.wall());
        let gap = now.0 - std::mem::replace(&mut state.last_tick, now).0;
        if gap > LONGEST_TICK {
            state.table.watermarks.excuse(gap);
        }
        state.table.tick(now);
    }

    /// Takes the slowest split of each reading step on the other nodes. Returns that on this node, and its watermark.
    pub fn exchange_watermarks(&self, elsewhere: &[Option<Slowest>]) -> (Vec<Option<Slowest>>, Vec<Time>) {
        let watermarks = &mut self.lock().table.watermarks;
        for (read, &slowest) in elsewhere.iter().enumerate() {
            watermarks.hear_of_elsewhere(read, slowest);
        }
        (0..self.plan.reads.len()).map(|read| (watermarks.slowest_here(read), watermarks.announce(read))).unzip()
    }

    /// Takes no more chunks. Those already read are still passed on.
    pub fn stop_reading(&self) {
        let mut state = self.lock();
        if !state.is_closed {
            self.close(&mut state);
        }
    }

    /// Whether it has stopped reading, and all its chunks have been admitted.
    pub fn is_drained(&self) -> bool {
        let state = self.lock();
        state.is_closed && !state.table.has_chunks_in_flight()
    }

    /// Ends every split, once it has stopped reading.
    pub fn end_all(&self) {
        let mut state = self.lock();
        if !std::mem::replace(&mut state.has_ended_all, true) {
            state.table.end_all();
            state.wake_workers();
        }
    }

    /// Sends the reading threads home, and leaves the splits as they are.
    pub fn halt(&self) {
        self.close(&mut self.lock());
    }

    fn close(&self, state: &mut State) {
        state.is_closed = true;
        state.wake_workers();
        self.changed.notify_all();
        self.closed.notify_all();
    }

    /// Answers whether more is still to be read afterwards.
    pub fn sleep(&self, duration: Duration) -> bool {
        let mut state = self.lock();
        self.closed.wait_while_for(&mut state, |state| !state.is_closed, duration);
        !state.is_closed
    }

    /// The splits that this node reads, as far as they have been admitted.
    pub fn own_progress(&self) -> Vec<SplitProgress> {
        let table = &self.lock().table;
        table.all().filter(|state| !state.assignment.workers.is_empty()).map(|state| table.progress(state)).collect()
    }

    pub fn progress_of_source(&self, read: usize, source: usize) -> Vec<SplitProgress> {
        let table = &self.lock().table;
        let own = table.all().filter(|state| (state.split.read, state.split.source) == (read, source));
        own.map(|state| table.progress(state)).collect()
    }

    pub fn next_split(&self) -> u32 {
        self.lock().next_split
    }

    pub fn name(&self, id: SplitId) -> String {
        self.lock().table.get(id).map_or_else(|| format!("split {}", id.0), |state| state.split.kind.name())
    }

    /// That of a split's file.
    pub fn path(&self, id: SplitId) -> Option<String> {
        Some(self.lock().table.get(id)?.split.kind.location()?.name())
    }

    pub fn bytes_read(&self) -> u64 {
        self.lock().table.all().map(|state| state.bytes_read).sum()
    }

    /// The longest among this node's splits, stated or learned.
    pub fn longest_lag(&self) -> millrace_data::time::Duration {
        self.lock().table.watermarks.longest_lag(0..self.plan.reads.len())
    }

    pub fn has_live_split(&self) -> bool {
        self.lock().table.all().any(|state| state.rules.live)
    }

    /// That of the job's slowest active split.
    pub fn lowest_watermark(&self) -> Option<Time> {
        self.lock().table.watermarks.lowest()
    }

    /// The slowest of the splits that are not done, and how many those are.
    pub fn metrics(&self) -> (Vec<SplitMetrics>, usize) {
        let table = &self.lock().table;
        let watermarks = &table.watermarks;
        let open = |read| watermarks.active(read).chain(watermarks.idle(read));
        let describe = |id: SplitId| {
            let state = table.get(id)?;
            Some(SplitMetrics {
                name: state.split.kind.name(),
                read: state.split.read,
                is_live: state.rules.live,
                has_lag: state.rules.lag.is_some(),
                learned_lag: state.rules.learns_lag.then(|| watermarks.marks(id).learned_lag.to_std()),
                watermark: Some(watermarks.of(id)).filter(|time| time.is_in_range()),
                is_idle: watermarks.is_idle(id),
                quiet_since: watermarks.quiet_since(id),
            })
        };
        let reads = || 0..self.plan.reads.len();
        let slowest = reads().flat_map(|read| open(read).take(MOST_SPLITS));
        (slowest.filter_map(describe).collect(), reads().flat_map(open).count())
    }
}
