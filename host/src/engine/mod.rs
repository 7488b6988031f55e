//! Runs a plan on timely dataflow. The same code runs one thread or one member of a cluster.

mod board;
mod dataflow;
mod early;
mod extraction;
mod feeder;
mod graph;
mod leader;
mod message;
pub mod overview;
mod readers;
mod report;
mod stages;
mod topics;
mod waiting;
mod wire;
mod worker;

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Result, anyhow};
pub use board::Board;
use crossbeam_channel::Sender;
pub use extraction::Extraction;
pub use leader::Records;
use parking_lot::Mutex;
pub use report::Counts;
use serde::{Deserialize, Serialize};
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};

use crate::checkpoint::Snapshot;
use crate::input::FileReader;
use crate::job::{Plan, Split};

/// This process's place in a job. Workers are numbered through all members; the submitter is member 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Seat {
    pub member: usize,
    pub members: usize,
    /// On each member.
    pub workers: usize,
}

impl Seat {
    pub fn all_workers(self) -> usize {
        self.members * self.workers
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Finished,
    /// It was told to stop, and printed its open windows.
    Stopped,
    /// It was told to stop, and left its open windows in a checkpoint.
    Saved,
}

/// Only the first counts. Success comes only to the submitter.
pub type Outcome = Result<(Ending, Counts)>;

pub struct Start {
    pub plan: Arc<Plan>,
    pub seat: Seat,
    pub splits: Vec<Split>,
    /// The pipes that planning has begun to read, by split.
    pub opened: BTreeMap<usize, FileReader>,
    pub resume: Option<Snapshot>,
    /// For the submitter.
    pub records: Option<Records>,
    /// In a cluster, a socket to each other member.
    pub peers: Vec<Option<UnixStream>>,
    pub outcome: Sender<Outcome>,
}

/// Starts the job's threads. They last as long as the process, which ends with the job.
pub fn start(Start { plan, seat, splits, opened, resume, records, peers, outcome }: Start) -> Result<Arc<Board>> {
    let board = Arc::new(Board::new(plan, seat, splits, resume.as_ref(), outcome));
    let hooks = timely::communication::Hooks::default();
    let local = ProcessBuilder::new_typed_vector(seat.workers, hooks.refill.clone(), hooks.spill.clone());
    let allocators: Vec<AllocatorBuilder> = if seat.members == 1 {
        local.into_iter().map(AllocatorBuilder::Process).collect()
    } else {
        let peers = peers.into_iter().map(|socket| socket.map(wire::Wire)).collect();
        let (allocators, threads) = initialize_networking_from_sockets(local, peers, seat.member, seat.workers, hooks)?;
        std::mem::forget(threads);
        allocators.into_iter().map(AllocatorBuilder::Tcp).collect()
    };
    // Each worker takes its own handle, so that the snapshot is freed once all have restored it.
    let (resumes, records, shared) =
        (Mutex::new(vec![resume.map(Arc::new); seat.workers]), Mutex::new(records), board.clone());
    let workers = timely::execute::execute_from(allocators, Box::new(()), Default::default(), move |timely| {
        let (resume, records) = (resumes.lock().pop().flatten(), records.lock().take_if(|_| timely.index() == 0));
        guard(&shared, |board| worker::run(timely, board, resume, records));
        // Its peers would panic at a closed channel before the cause was shown.
        loop {
            std::thread::park();
        }
    });
    std::mem::forget(workers.map_err(|cause| anyhow!("cannot start the workers: {cause}"))?);
    readers::start(&board, opened)?;
    topics::start(&board)?;
    Ok(board)
}

/// Runs a thread whose failure is the job's.
fn spawn(board: &Arc<Board>, name: &str, run: impl FnOnce(&Arc<Board>) -> Result<()> + Send + 'static) -> Result<()> {
    let board = board.clone();
    std::thread::Builder::new().name(name.into()).spawn(move || guard(&board, run))?;
    Ok(())
}

fn guard(board: &Arc<Board>, run: impl FnOnce(&Arc<Board>) -> Result<()>) {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(board)));
    if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("the job stopped on a fault in Millrace itself"))) {
        board.end(Err(error));
    }
}
