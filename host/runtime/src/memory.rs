//! Holds a node's state within `--max-state`, by having operators spill.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use millrace_console::machine;
use millrace_plan::Options;
use millrace_state::{Limits, Storage};

use super::graph::Graph;
use super::{RunningJob, Topology};

/// Less would only make for very many small runs.
const LEAST_MEMORY_PER_WORKER: usize = 256 << 10;
/// Measuring takes at most one part in this many of the time, or in the second number near the limit.
const MEASURING_SHARE: u32 = 50;
const MEASURING_SHARE_NEAR_LIMIT: u32 = 10;
/// What the process may take beside four thirds of the limit, before freed memory goes back to the system.
const ALLOWANCE: usize = 100 << 20;
const MEASURED_EVERY: Duration = Duration::from_millis(10);
/// In bytes a second. A limit that state could reach within [`MEASURED_EVERY`] is watched more often.
const FASTEST_GROWTH: f64 = 2e9;

/// The bytes of one worker's state in memory, as it last measured them.
#[derive(Default)]
struct Use {
    spillable: AtomicUsize,
    unspillable: AtomicUsize,
}

/// What the workers of a node share.
pub struct MemoryPool {
    pub storage: Arc<Storage>,
    uses: Vec<Use>,
    /// How often a worker has found too much state. The others then spill too, since they must wait for it anyway.
    spills: AtomicUsize,
}

impl MemoryPool {
    pub fn new(options: &Options, Topology { workers, member, .. }: Topology) -> Self {
        let memory = options.max_state.unwrap_or_else(Options::default_max_state) as usize;
        let memory = memory.max(workers * LEAST_MEMORY_PER_WORKER);
        let storage = Storage::new(Limits {
            memory,
            disk: options.max_disk,
            folders: options.state_folders(member == 0),
            workers,
        });
        Self { storage, uses: (0..workers).map(|_| Use::default()).collect(), spills: AtomicUsize::new(0) }
    }

    fn total(&self, of: fn(&Use) -> &AtomicUsize) -> usize {
        self.uses.iter().map(|used| of(used).load(Ordering::Relaxed)).sum()
    }
}

/// One worker's part in the pool.
pub struct MemoryWatch {
    job: Arc<RunningJob>,
    local_index: usize,
    next_measure: Instant,
    last_measure_took: Duration,
    spills_seen: usize,
}

impl MemoryWatch {
    pub fn new(job: &Arc<RunningJob>, local_index: usize) -> Self {
        Self {
            job: job.clone(),
            local_index,
            next_measure: job.clock.now(),
            last_measure_took: Duration::ZERO,
            spills_seen: 0,
        }
    }

    /// Measures the worker's state if that is due, and spills if the node has too much.
    pub fn enforce(&mut self, graph: &mut Graph, now: Instant) -> Result<()> {
        let RunningJob { memory: pool, clock, plan, .. } = &*self.job;
        let spills = pool.spills.load(Ordering::Relaxed);
        let is_called = std::mem::replace(&mut self.spills_seen, spills) != spills;
        if now < self.next_measure && !is_called {
            return Ok(());
        }
        let own = &pool.uses[self.local_index];
        let (mut spillable, unspillable): (Vec<_>, Vec<_>) =
            graph.measure()?.into_iter().partition(|size| size.can_spill);
        let mut held = spillable.iter().map(|size| size.bytes).sum();
        own.spillable.store(held, Ordering::Relaxed);
        own.unspillable.store(unspillable.iter().map(|size| size.bytes).sum(), Ordering::Relaxed);

        let (limit, fixed) = (pool.storage.memory_limit(), pool.total(|used| &used.unspillable));
        if let Some(largest) =
            unspillable.iter().max_by_key(|size| size.bytes).filter(|size| size.bytes > 0 && fixed > limit)
        {
            let title = &plan.vertices[largest.vertex].title;
            bail!(
                "the state that must stay in memory is over {}, most of it in `{title}`; raise --max-state",
                ByteSize(limit as u64)
            );
        }
        let room = pool.storage.room_for_tables(fixed);
        let total = || pool.total(|used| &used.spillable);
        // One that was slow may only have waited for a core.
        let took = clock.since(now).min(std::mem::replace(&mut self.last_measure_took, clock.since(now)));
        let time_to_fill = Duration::from_secs_f64(room as f64 / FASTEST_GROWTH);
        let pause = match total() > room / 4 {
            true => MEASURING_SHARE_NEAR_LIMIT * took,
            false => MEASURED_EVERY.min(time_to_fill).max(MEASURING_SHARE * took),
        };

        // A worker that has less than its share leaves it to those that have more.
        let share = room / pool.uses.len();
        let is_over = total() > room && held > share;
        if is_over && !is_called {
            self.spills_seen = pool.spills.fetch_add(1, Ordering::Relaxed) + 1;
        }
        spillable.sort_by_key(|size| size.bytes);
        while (is_over || is_called)
            && held > share / 2
            && let Some(largest) = spillable.pop()
        {
            graph.spill(largest.vertex)?;
            held -= largest.bytes;
            own.spillable.store(held, Ordering::Relaxed);
        }
        machine::release_memory_over((limit / 3 * 4).saturating_add(ALLOWANCE));
        self.next_measure = clock.now() + pause;
        Ok(())
    }
}
