//! `host run`, `host sql` and `host explain`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, ensure};
use crossbeam_channel::Receiver;
use millrace_cluster::{self as cluster, Attempt, Discovery, Lost};
use millrace_connector::Closed;
use millrace_console as console;
use millrace_page::monitor::{Because, Cause, Finding, Monitor, State};
use millrace_page::ui;
use millrace_plan::resume::Permissions;
use millrace_plan::{Inputs, Notation, Plan, SavedInputs};
use millrace_plugin::PluginRegistry;
use parking_lot::Mutex;

use super::handover::{Handover, ProcessState, Version};
use super::launch::{Members, Run, workers};
use super::reload::{self, Reloader};
use super::resume::Checkpoints;
use super::{JobArguments, Mistake, shell, signals};

const CALL_LOST_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    job: JobArguments,
    #[command(flatten)]
    permissions: Permissions,
    /// Go on with the job's file and plugins whenever they change, as SIGHUP has it do
    #[arg(long, requires = "checkpoint", help_heading = "Running")]
    watch: bool,
    #[command(flatten)]
    cluster: ClusterArguments,
}

/// `host sql` takes a query where `host run` takes a file.
pub fn sql(mut arguments: Arguments) -> Result<()> {
    let Some(query) = arguments.job.file.take() else { return shell::run(arguments.job) };
    let query = match query.to_string_lossy() {
        query if query != "-" => query.into(),
        _ if arguments.job.options.checkpoint.is_some() => {
            return Err(Mistake(anyhow!(
                "a job with --checkpoint may read its query again; put it in a file, for `host run`"
            ))
            .into());
        }
        _ => shell::read_script().map_err(Mistake)?,
    };
    arguments.job.step.sql = Some(query);
    run(arguments)
}

#[derive(clap::Args)]
struct ClusterArguments {
    /// Other members, each running `host node`, that join this process for the job
    #[arg(long, value_name = "ADDR,…", value_delimiter = ',', help_heading = "Cluster")]
    nodes: Vec<String>,

    #[command(flatten)]
    discovery: Discovery,

    /// With --cluster or --join, wait until there are this many nodes
    #[arg(long, value_name = "N", default_value_t = 1, hide_default_value = true, help_heading = "Cluster")]
    min_nodes: usize,
}

impl ClusterArguments {
    /// Those that are named, and those that are found.
    fn nodes(&self) -> Result<Vec<String>> {
        let mut found =
            if self.discovery.is_asked_for() { self.discovery.find()?.members(self.min_nodes)? } else { Vec::new() };
        found.retain(|node| !self.nodes.contains(node));
        Ok([self.nodes.clone(), found].concat())
    }

    /// `checkpoint` is the number of the one that the job has, if it has a store.
    fn members(&self, lost: &[String], checkpoint: Option<u64>) -> Result<Members> {
        let mut nodes = self.nodes()?;
        nodes.retain(|node| !lost.contains(node));
        let attempt = match checkpoint {
            _ if !lost.is_empty() => Attempt::Restart,
            Some(1..) => Attempt::Resume,
            _ => Attempt::First,
        };
        let secret = if nodes.is_empty() { None } else { Some(self.discovery.secret()?) };
        Ok(Members { nodes, secret, attempt })
    }
}

pub fn explain(Arguments { job, cluster, .. }: Arguments, notation: Notation) -> Result<()> {
    let (job, mut registry) = job.logical_plan(false, &mut Default::default())?;
    let workers = workers(&job.options, console::machine::cores()).map_err(Mistake)?;
    let inputs =
        Inputs::Inspect { workers: workers * (1 + cluster.nodes.len()), may_wait: false, saved: SavedInputs::NONE };
    super::print(&Plan::new(&job, &mut registry, inputs).map_err(Mistake)?.explain(workers, notation))
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (started, options) = (Instant::now(), &arguments.job.options);
    let hangups = options.checkpoint.is_some().then(signals::hangups).transpose()?;
    let received = Handover::receive()?;
    let page = options.ui.as_deref().map(|address| serve_page(address, received.as_ref())).transpose()?;
    let outcome = Process { page: page.clone(), hangups, started }.run(arguments, received);
    if let (Some(page), Err(error)) = (page, &outcome) {
        let closed = || State::Waiting.because("The job was stopped", "Its standard output was closed.");
        page.end(if error.is::<Closed>() { closed() } else { Finding::failed(error) });
    }
    outcome
}

/// A job keeps its page's port from one process to the next, unless something has taken that meanwhile.
fn serve_page(address: &str, received: Option<&Handover>) -> Result<Arc<ui::Page>> {
    let parsed = || ui::Address::parse(address).map_err(Mistake);
    if let Some(Handover { page: Some((socket, token)), past, .. }) = received
        && let Ok(page) = ui::serve(parsed()?.at(*socket), token.clone(), past.last_restart())
    {
        return Ok(page);
    }
    ui::serve(parsed()?, ui::Token::random()?, None)
}

/// One of the processes that run a job, each of which takes the place of the one before.
struct Process {
    page: Option<Arc<ui::Page>>,
    /// Only a job that has checkpoints can be handed over.
    hangups: Option<Receiver<()>>,
    started: Instant,
}

impl Process {
    fn run(self, arguments: Arguments, received: Option<Handover>) -> Result<()> {
        let Arguments { job: arguments, mut permissions, watch, cluster } = arguments;
        let (mut handover, registry) = match received {
            Some(handover) => handover.version.registry().map(|registry| (handover, registry))?,
            None => self.read(&arguments)?,
        };
        handover.page = self.page.as_ref().map(|page| (page.socket, page.token.clone()));
        let (job, past) = (handover.version.job.clone(), handover.past.clone());
        let checkpoints = job.options.checkpoint.as_deref().map(|path| Checkpoints::open(path, &job)).transpose();
        let number = checkpoints.as_ref().ok().and_then(|opened| opened.as_ref().map(Checkpoints::number));
        // A reset that has been saved must not drop what has been gathered since.
        if handover.began_at.is_some_and(|first| Some(first) != number) {
            permissions.spend_resets();
        }
        handover.began_at = handover.began_at.or(number);
        let members = cluster.members(&past.lost_nodes, number)?;
        handover.stamps = std::mem::take(&mut handover.stamps).with_files_of(&arguments, &handover.version);
        let (is_on_trial, lost) = (handover.fallback.is_some(), past.lost_nodes.clone());
        let state = Arc::new(Mutex::new(ProcessState { handover, checkpoint: number, monitor: None, next: None }));
        let Self { page, hangups, started } = self;
        let reloader = hangups.map(|hangups| Reloader { arguments, hangups, watches: watch, state: state.clone() });
        reloader.map_or(Ok(()), Reloader::start)?;

        let run = |checkpoints| Run { job, registry, checkpoints, page, past, started, policy: None, is_on_trial };
        let outcome =
            checkpoints.and_then(|checkpoints| run(checkpoints).begin(&members, &permissions)).and_then(|begun| {
                if is_on_trial {
                    console::line("the job goes on with what was read again");
                }
                let Some(begun) = begun else { return Ok(None) };
                state.lock().monitor = Some(begun.monitor.clone());
                watch_for_returns(lost, &cluster.discovery, begun.monitor.clone())?;
                begun.wait(|| state.lock().next.take().filter(|_| !signals::is_stopping()))
            });
        let mut state = state.lock();
        match outcome {
            Ok(None) => Ok(()),
            Ok(Some(new)) => state.go_on_as(new),
            Err(error) => {
                state.settle();
                let cause = outlive(error, &mut state.handover, &members)?;
                // It may have been stopping for a change.
                let Some(next) = state.next.take() else { return state.go_on_after(cause) };
                state.handover.past.add(cause);
                state.go_on_as(next)
            }
        }
    }

    fn read(&self, arguments: &JobArguments) -> Result<(Handover, PluginRegistry)> {
        let (job, registry) = arguments.clone().logical_plan(true, &mut Default::default())?;
        let version =
            if self.hangups.is_some() { Version::of(job, &registry) } else { Version { job, plugins: Vec::new() } };
        Ok((Handover::first(version), registry))
    }
}

/// Has the page say which of the nodes that were lost answer again.
fn watch_for_returns(lost: Vec<String>, discovery: &Discovery, monitor: Arc<Monitor>) -> Result<()> {
    if lost.is_empty() {
        return Ok(());
    }
    let secret = discovery.secret()?;
    std::thread::Builder::new().name("lost nodes".into()).spawn(move || {
        loop {
            monitor.note_returned(lost.iter().filter(|node| cluster::answers(node, &secret)).cloned().collect());
            std::thread::sleep(CALL_LOST_EVERY);
        }
    })?;
    Ok(())
}

/// Readies the handover for a failure that the job can go on from, and gives back any other.
fn outlive(error: Error, handover: &mut Handover, members: &Members) -> Result<Cause> {
    let has_checkpoints = handover.began_at.is_some();
    if !members.nodes.is_empty() && cluster::has_stood_still() {
        const CAUSE: &str = "this process was frozen for so long that its nodes gave the job up";
        ensure!(has_checkpoints, "{CAUSE}; with --checkpoint, it would go on ({error:#})");
        console::warn(&format!("{CAUSE}; going on from the last checkpoint"));
        return Ok(Cause::Frozen);
    }
    if let Some(Lost(node)) = error.downcast_ref()
        && has_checkpoints
    {
        let outcome = if signals::is_stopping() { "" } else { "; going on without it from the last checkpoint" };
        console::warn(&format!("{error}{outcome}"));
        return Ok(Cause::Lost(node.clone()));
    }
    let Some(old) = handover.fallback.take().filter(|_| !error.is::<Closed>()) else { return Err(error) };
    reload::say_refused(&error);
    handover.version = old;
    Ok(Cause::Refused(format!("{error:#}")))
}
