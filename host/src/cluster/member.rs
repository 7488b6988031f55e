//! A node's child: one member's part of one job. It ends when its standard input does.

use std::io::{stdin, stdout};
use std::os::unix::net::UnixStream;
use std::thread;

use anyhow::Result;

use super::channel::HEARTBEAT;
use super::protocol::{Assignment, Order, Reply, Work, receive, send};
use crate::engine::{self, Start};
use crate::job::{Job, Library, Plan, Surveyor};
use crate::output::Target;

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
    let (orders, start) = crossbeam_channel::bounded(1);
    thread::spawn(move || {
        if let Err(error) = take_part(work, || Ok(start.recv().map(drop)?)) {
            _ = reply(&Reply::Failed(format!("{error:#}")));
        }
    });
    while let Ok(order) = receive::<Order>(&mut stdin()) {
        _ = orders.try_send(order);
    }
    Ok(())
}

fn take_part(
    Work { assignment, plugins, policy, socket }: Work,
    await_start: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let Assignment { job, survey, seat, resume, .. } = assignment;
    let mut job: Job = serde_json::from_str(&job)?;
    policy.apply(&mut job)?;
    let mut library = Library::new(&job.options.plugins, job.options.zone()?)?;
    library.files.extend(plugins.into_iter().map(|code| (code.origin.clone(), code)));
    library.may_read = false;
    let mut surveyor = Surveyor::repeating(survey);
    let plan = Plan::new(&job, &mut library, &mut surveyor)?;

    let splits = surveyor.survey.splits;
    let inputs = splits.iter().filter(|_| job.options.shared_input).filter_map(|split| split.location()?.path());
    inputs.into_iter().try_for_each(|path| policy.require_under_root(path))?;
    // With checkpoints, the submitter writes every file.
    let folders =
        || plan.sinks().filter(|sink| matches!(sink.target, Target::Folder(_)) && job.options.checkpoint.is_none());
    for sink in folders() {
        (0..seat.all_workers())
            .flat_map(|worker| sink.target.path(worker))
            .try_for_each(|path| policy.require_under_root(&path))?;
        if !sink.overwrite {
            sink.target.require_unused()?;
        }
    }
    folders().try_for_each(|sink| sink.target.clear())?;

    let peers =
        (0..seat.members).map(|member| (member != seat.member).then(|| UnixStream::connect(&socket)).transpose());
    let peers = peers.collect::<Result<_, _>>()?;
    reply(&Reply::Ready)?;
    await_start()?;
    let (outcome, outcomes) = crossbeam_channel::unbounded();
    engine::start(Start {
        plan: plan.into(),
        seat,
        splits,
        opened: Default::default(),
        resume,
        records: None,
        peers,
        outcome,
    })?;
    outcomes.recv()?.map(drop)
}
