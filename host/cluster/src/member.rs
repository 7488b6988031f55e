//! A node's child: one member's part of one job. It ends when its standard input does.

use std::io::{stdin, stdout};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, select};
use millrace_checkpoint::{BlobStore, clear_member_folder, member_store, objects_of};
use millrace_connector::Distribution;
use millrace_plan::resume::StartPoint;
use millrace_plan::{Inputs, Plan};
use millrace_remote::on_behalf_of;
use millrace_runtime::{self as runtime, Launch, SystemClock, Topology};

use super::Policy;
use super::channel::HEARTBEAT;
use super::protocol::{Assignment, Order, Reply, Work, receive, send};
use super::store::RemoteStore;

fn reply(reply: &Reply) -> Result<()> {
    send(&mut stdout().lock(), reply)
}

pub fn run() -> Result<()> {
    let work: Work = receive(&mut stdin())?;
    // These pass through the node, so they vouch for both processes.
    thread::spawn(|| {
        while reply(&Reply::Alive).is_ok() {
            thread::sleep(HEARTBEAT);
        }
    });
    let (forward, orders) = crossbeam_channel::unbounded();
    let (stored, replies) = crossbeam_channel::unbounded();
    let store = Arc::new(RemoteStore { send: |request| reply(&Reply::Store(request)), replies: replies.into() });
    thread::spawn(move || {
        if let Err(error) = take_part(work, store, &orders) {
            _ = reply(&Reply::Failed(format!("{error:#}")));
        }
    });
    while let Ok(order) = receive::<Order>(&mut stdin()) {
        match order {
            Order::Stored(reply) => _ = stored.send(reply),
            order => _ = forward.send(order),
        }
    }
    Ok(())
}

/// `submitters` is the submitter's store.
fn take_part(
    Work { assignment, plugins, policy, socket }: Work,
    submitters: Arc<dyn BlobStore>,
    orders: &Receiver<Order>,
) -> Result<()> {
    let Assignment { mut job, catalog, start, objects, topology, .. } = assignment;
    if job.options.lease.is_some() {
        std::env::set_current_dir(&policy.root)?;
        millrace_connector::file::confine_to(&policy.root);
    }
    if let (Some(store), Some(lease)) = (&job.options.checkpoint, job.options.lease) {
        policy.require_store(store, lease)?;
    }
    if job.options.lease.is_some() {
        policy.admit_whole(&mut job)?
    } else {
        policy.apply(&mut job)?
    }
    let mut registry = job.options.registry()?;
    registry.files.extend(plugins.into_iter().map(|code| (code.origin.clone(), code)));
    registry.may_read = false;
    let plan = Plan::new(&job, &mut registry, Inputs::Known(&catalog))?;
    prepare_files(&plan, &start, topology, &policy)?;

    // Every node reaches a submitted job's store.
    let open_store = |objects| match (&job.options.checkpoint, job.options.lease) {
        (Some(path), Some(lease)) => {
            member_store(&policy.admit_store(path)?, lease, topology.member, objects).map(Some)
        }
        (Some(_), None) => Ok(Some(submitters.clone())),
        (None, _) => Ok(None),
    };
    if let (Some(path), Some(lease)) = (&job.options.checkpoint, job.options.lease) {
        clear_member_folder(&policy.admit_store(path)?, lease, topology.member)?;
    }
    let store = open_store(objects)?;

    let connect = |member| (member != topology.member).then(|| UnixStream::connect(&socket)).transpose();
    let peers = (0..topology.members).map(connect).collect::<Result<_, _>>()?;
    reply(&Reply::Ready)?;
    ensure!(matches!(orders.recv()?, Order::Start), "expected to be told to start");
    let ((outcome, outcomes), clock) = (crossbeam_channel::unbounded(), Arc::new(SystemClock));
    let running =
        runtime::start(Launch { plan, topology, start, store, folder: None, publishers: None, peers, clock, outcome })?;
    loop {
        let order = select! {
            recv(outcomes) -> outcome => return outcome?.map(drop),
            recv(orders) -> order => order?,
        };
        let Order::Commit(index, mut state) = order else { bail!("expected an output to commit") };
        ensure!(job.options.lease.is_some(), "only a submitted job commits on its nodes");
        let output = running.plan.outputs.get(index).context("the job has no such output")?;
        if let Some(files) = output.target.files() {
            state.files.iter().try_for_each(|file| policy.require_under_root(&files.part(file.part)))?;
        }
        let store = open_store(objects_of(state.blobs()))?.context("the job has no checkpoints")?;
        on_behalf_of(Some(index), || output.sink.commit(&mut state, topology.share(), &store))?;
        reply(&Reply::Committed)?;
    }
}

/// Checks the files that this member will read and write, and clears the way for its own.
fn prepare_files(plan: &Plan, start: &StartPoint, topology: Topology, policy: &Policy) -> Result<()> {
    for progress in start.splits.iter().filter(|progress| plan.is_shared_among_members(&progress.split)) {
        let Some(location) = progress.split.kind.location() else { continue };
        match location.path() {
            Some(path) => {
                policy.require_under_root(path)?;
                ensure!(progress.is_done || path.exists(), "it does not see the input {}", path.display());
            }
            None => _ = policy.admit_store(location.spelling())?,
        }
    }
    // With checkpoints, the submitter or the coordinator has done this.
    if plan.options.checkpoint.is_some() {
        return Ok(());
    }
    let folders = || plan.results().iter().filter(|output| output.sink.distribution() == Distribution::EveryWorker);
    for output in folders() {
        let mut files = (0..topology.all_workers()).filter_map(|worker| Some(output.target.files()?.part(worker)));
        files.try_for_each(|path| policy.require_under_root(&path))?;
        if !output.overwrite {
            output.sink.require_unused()?;
        }
    }
    folders().try_for_each(|output| output.sink.begin(0, None))
}
