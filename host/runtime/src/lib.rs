//! Runs a plan on timely dataflow. The same code runs one thread or one member of a cluster.

mod chart;
mod checkpointer;
mod clock;
mod committer;
mod coordinator;
mod dataflow;
mod driver;
mod early;
mod graph;
mod inbox;
mod job;
mod link;
mod lookups;
mod memory;
mod message;
mod misreading;
pub mod overview;
mod splits;
mod standing;
mod stop;
mod topology;
mod traffic;
mod trial;
mod upload;
mod wire;
mod worker;

use std::os::unix::net::UnixStream;
use std::sync::{Arc, Barrier};

use anyhow::{Result, anyhow};
pub use clock::{Clock, SystemClock};
pub use committer::Publishers;
use crossbeam_channel::Sender;
pub use job::{Ending, Outcome, RunningJob};
use millrace_checkpoint::{BlobStore, CheckpointFolder};
use millrace_plan::Plan;
use millrace_plan::resume::StartPoint;
pub use misreading::misreading;
use parking_lot::Mutex;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
pub use topology::Topology;
pub use traffic::Traffic;
pub use trial::try_plugin_state;
use worker::Worker;

pub struct Launch {
    pub plan: Plan,
    pub topology: Topology,
    pub start: StartPoint,
    /// With checkpoints. Only the submitter has the folder.
    pub store: Option<Arc<dyn BlobStore>>,
    pub folder: Option<CheckpointFolder>,
    /// On the coordinator of a submitted job.
    pub publishers: Option<Arc<dyn Publishers>>,
    /// In a cluster, a socket to each other member.
    pub peers: Vec<Option<UnixStream>>,
    pub clock: Arc<dyn Clock>,
    pub outcome: Sender<Outcome>,
}

/// Starts the job's threads. They stop when it has an outcome, or is halted.
pub fn start(
    Launch { plan, topology, start, store, folder, publishers, peers, clock, outcome }: Launch,
) -> Result<Arc<RunningJob>> {
    let job = Arc::new(RunningJob::new(plan, topology, start, store, publishers, clock, outcome));
    let started =
        splits::start(&job).and_then(|()| lookups::start(&job)).and_then(|()| start_workers(&job, folder, peers));
    started.inspect_err(|_| job.halt())?;
    Ok(job)
}

fn start_workers(
    job: &Arc<RunningJob>,
    folder: Option<CheckpointFolder>,
    peers: Vec<Option<UnixStream>>,
) -> Result<()> {
    let (job, topology, folder) = (job.clone(), job.topology, Mutex::new(folder));
    millrace_console::machine::prepare_for_threads(topology.workers);
    let all_stopped = Barrier::new(topology.workers);
    let run = move |timely: &mut timely::worker::Worker| {
        let folder = if timely.index() == 0 { folder.lock().take() } else { None };
        let mut worker = None;
        job.guard(|| worker.insert(Worker::new(timely, &job, folder)?).run(timely));
        // Timely panics at a peer that has gone, and other nodes cannot be waited for. They end with this process.
        if topology.members > 1 {
            loop {
                std::thread::park();
            }
        }
        all_stopped.wait();
        drop(worker);
        timely.installed_dataflows().into_iter().for_each(|dataflow| timely.drop_dataflow(dataflow));
        all_stopped.wait();
    };
    let threads = timely::execute::execute_from(allocators(topology, peers)?, Box::new(()), Default::default(), run);
    // To drop their handle would be to wait for them.
    std::mem::forget(threads.map_err(|cause| anyhow!("cannot start the workers: {cause}"))?);
    Ok(())
}

fn allocators(topology: Topology, peers: Vec<Option<UnixStream>>) -> Result<Vec<AllocatorBuilder>> {
    let hooks = timely::communication::Hooks::default();
    let local = ProcessBuilder::new_typed_vector(topology.workers, hooks.refill.clone(), hooks.spill.clone());
    if topology.members == 1 {
        return Ok(local.into_iter().map(AllocatorBuilder::Process).collect());
    }
    let peers = peers.into_iter().map(|socket| socket.map(wire::Wire)).collect();
    let (allocators, threads) =
        initialize_networking_from_sockets(local, peers, topology.member, topology.workers, hooks)?;
    std::mem::forget(threads);
    Ok(allocators.into_iter().map(AllocatorBuilder::Tcp).collect())
}

#[cfg(test)]
mod tests;
