//! The table of a node's splits, behind its lock. Whatever thread reads a split leases its reader, and hands it back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_arithmetic::watermark::{LateTest, ReadRules, Watermarks};
use millrace_connector::file::most_open_files;
use millrace_connector::{FileUse, Next, Polled, Polling, SplitReader};
use millrace_data::{SplitId, Time};
use millrace_plan::Plan;
use millrace_plan::resume::StartPoint;
use millrace_plugin::Extractor;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::loans::Loans;
use super::reading;
use super::table::{ChunkTask, Extracted, SplitTable};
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

pub(super) struct State {
    pub(super) loans: Loans,
    pub(super) table: SplitTable,
    pub(super) next_split: u32,
    /// No more is to be read.
    pub(super) is_closed: bool,
    pub(super) has_ended_all: bool,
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

    pub(super) fn wake_worker(&self, worker: usize) {
        self.workers[worker].iter().for_each(Thread::unpark);
    }

    /// One is enough for a chunk, and those that are busy will ask for it anyway. The first has the most else to do.
    fn wake_one_for(&mut self, split: SplitId) {
        let able = self.table.get(split).map_or(0..0, |state| state.assignment.workers.clone());
        if let Some(&worker) = self.idle.range(able).next_back() {
            self.idle.remove(&worker);
            self.wake_worker(worker);
        }
    }
}

pub struct SplitScheduler {
    pub(super) plan: Arc<Plan>,
    pub(super) topology: Topology,
    pub(super) clock: Arc<dyn Clock>,
    traffic: Arc<Traffic>,
    pub(super) accepts_loss: bool,
    /// There is no pool.
    pub workers_read: bool,
    /// Of the reading steps, where their watermarks are level.
    reading_order: Vec<usize>,
    state: Mutex<State>,
    /// Wakes the threads that wait for room, for the slowest split, or for news.
    pub(super) changed: Condvar,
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
            loans: Loans::default(),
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

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.traffic.locks.add(1);
        self.state.lock()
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
}
