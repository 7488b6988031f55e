//! `host run` and `host explain`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{JobArguments, Mistake, Planned, cores, summary};
use crate::checkpoint::{Snapshot, Store};
use crate::cluster::{Lost, Nodes, Secret};
use crate::console;
use crate::engine::{self, Board, Ending, Outcome, Records, Seat, Start};
use crate::input::Location;
use crate::job::{Job, Notation, Plan, Split, Surveyor};
use crate::output::{Target, Writer};

const MOST_WORKERS: usize = 256;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    job: JobArguments,

    /// Other members, each running `host node`, that join this process for the job
    #[arg(long, value_name = "ADDR,…", value_delimiter = ',', help_heading = "Cluster")]
    nodes: Vec<String>,

    /// The secret that members share [default: one in your configuration folder]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    secret_file: Option<PathBuf>,

    /// A node that was lost, when the job starts itself again.
    #[arg(long, hide = true)]
    without: Vec<String>,
}

fn workers(job: &Job, cores: usize) -> Result<usize> {
    let workers = job.options.workers.map_or(cores.min(MOST_WORKERS), |workers| workers.get().into());
    ensure!(workers <= MOST_WORKERS, "--workers {workers} is over the limit of {MOST_WORKERS}");
    Ok(workers)
}

pub fn explain(Arguments { job, nodes, .. }: Arguments, notation: Notation) -> Result<()> {
    let job = Job::new(job.file.as_deref(), job.step, job.options).map_err(Mistake)?;
    let workers = workers(&job, cores()).map_err(Mistake)?;
    let Planned { plan, surveyor, .. } =
        Planned::new(&job, Surveyor::new(workers * (1 + nodes.len()), false)).map_err(Mistake)?;
    super::print(&plan.explain(&surveyor.survey, workers, notation))
}

pub fn run(Arguments { job, mut nodes, secret_file, without }: Arguments) -> Result<()> {
    let job = Job::new(job.file.as_deref(), job.step, job.options).map_err(Mistake)?;
    nodes.retain(|node| !without.contains(node));
    let Err(error) = attempt(&job, &nodes, secret_file.as_deref()) else { return Ok(()) };
    match error.downcast_ref::<Lost>().filter(|_| job.options.checkpoint.is_some()) {
        // Timely cannot drop a peer, so a new process takes this one's place.
        Some(Lost(node)) => {
            console::warn(&format!("{error}; going on without it from the last checkpoint"));
            let mut again = std::process::Command::new(std::env::current_exe()?);
            Err(again.args(std::env::args_os().skip(1)).args(["--without", node]).exec())
                .context("cannot start the job again")
        }
        None => Err(error),
    }
}

fn attempt(job: &Job, addresses: &[String], secret_file: Option<&Path>) -> Result<()> {
    let (started, (outcome, outcomes)) = (Instant::now(), crossbeam_channel::unbounded());
    let connect = || Nodes::connect(addresses, Secret::load(secret_file)?, (outcome.clone(), outcomes.clone()));
    let nodes = (!addresses.is_empty()).then(connect).transpose()?;
    let fewest = nodes.iter().try_fold(cores(), |own, nodes| nodes.fewest_cores().map(|others| others.min(own)))?;
    let seat = Seat { member: 0, members: 1 + addresses.len(), workers: workers(job, fewest).map_err(Mistake)? };
    let Planned { plan, library, surveyor } =
        Planned::new(job, Surveyor::new(seat.all_workers(), true)).map_err(Mistake)?;
    let Surveyor { mut survey, opened, .. } = surveyor;
    require_separate_files(&plan, &survey.splits).map_err(Mistake)?;

    let (store, resume) = job
        .options
        .checkpoint
        .as_deref()
        .map(|folder| open_checkpoint(folder, &plan, &survey.splits))
        .transpose()?
        .unzip();
    let resume = resume.flatten();
    match &resume {
        Some(saved) if saved.is_finished => {
            console::line("the checkpoint shows that this job has finished; there is nothing to add");
            return summary::report(&job.options, Ending::Finished, saved.counts, started.elapsed());
        }
        Some(saved) => {
            console::line(&format!(
                "resuming from checkpoint {}, after {}",
                saved.number,
                console::count(saved.counts.records, "record")
            ));
            survey.splits = saved.splits.iter().map(|saved| saved.split.clone()).collect();
        }
        None => plan
            .sinks()
            .filter(|sink| !sink.overwrite)
            .try_for_each(|sink| sink.target.require_unused())
            .map_err(Mistake)?,
    }
    nodes.iter().try_for_each(|nodes| nodes.assign(job, &library, &survey, seat, &resume))?;
    drop(library);
    let records = open_records(&plan, store, resume.is_some(), seat)?;
    let peers = nodes.as_ref().map_or(Ok(Vec::new()), Nodes::start)?;

    let files = survey.splits.iter().filter(|split| !plan.reads[split.read].rules_for(split).live);
    let bytes = files.filter_map(|split| split.location()?.path()?.metadata().ok()).map(|about| about.len()).sum();
    let start = Start {
        plan: Arc::new(plan),
        seat,
        splits: survey.splits,
        opened,
        resume,
        records: Some(records),
        peers,
        outcome,
    };
    let board = engine::start(start)?;
    for signal in [SIGINT, SIGTERM] {
        // The second signal does not wait.
        signal_hook::flag::register_conditional_shutdown(signal, 130, board.interrupted.clone())?;
        signal_hook::flag::register(signal, board.interrupted.clone())?;
    }
    let (ending, counts) = await_end(&board, &outcomes, bytes)?;
    summary::report(&job.options, ending, counts, started.elapsed())
}

/// Refuses a job that would write over its input, or write two things to one file.
fn require_separate_files(plan: &Plan, splits: &[Split]) -> Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_default();
    let outputs = plan.sinks().filter_map(|sink| sink.target.place());
    let mut written: Vec<PathBuf> =
        outputs.chain(plan.options.rejects.as_deref()).chain(plan.options.stats.as_deref()).map(real).collect();
    written.retain(|path| !path.starts_with("/dev"));
    for (index, path) in written.iter().enumerate() {
        ensure!(!written[..index].contains(path), "{} is named for two outputs", path.display());
    }
    let results: Vec<PathBuf> =
        plan.sinks().flat_map(|sink| sink.target.existing()).map(|path| real(&path)).chain(written.clone()).collect();
    if let Some(input) =
        splits.iter().filter_map(|split| split.location()?.path()).find(|input| results.contains(&real(input)))
    {
        bail!("{} is both an input and an output; write the results elsewhere", input.display());
    }
    for input in
        plan.reads.iter().flat_map(|read| &read.feeds).filter(|feed| feed.reading.follow).flat_map(|feed| &feed.inputs)
    {
        let followed = real(input.as_ref());
        let is_followed = |path: &&PathBuf| {
            path.starts_with(&followed)
                || glob::Pattern::new(&followed.to_string_lossy()).is_ok_and(|pattern| pattern.matches_path(path))
        };
        if let Some(path) = written.iter().find(is_followed) {
            bail!("{} would be read back by --follow; write it outside {input}", path.display());
        }
    }
    Ok(())
}

fn open_checkpoint(folder: &Path, plan: &Plan, splits: &[Split]) -> Result<(Store, Option<Snapshot>)> {
    if let Some(pipe) =
        splits.iter().filter_map(Split::location).find(|location| !matches!(location, Location::File(_)))
    {
        return Err(Mistake(anyhow::anyhow!(
            "{} cannot be read again after a crash, so --checkpoint cannot cover it",
            pipe.name()
        ))
        .into());
    }
    let (store, saved) = Store::open(folder)?;
    if let Some(saved) = &saved {
        let other_job = || {
            format!(
                "the checkpoint in {} is of another job; run that one, or give this one a new folder",
                folder.display()
            )
        };
        saved.require_same_job(plan, splits).with_context(other_job).map_err(Mistake)?;
        store.recover(saved)?;
    }
    Ok((store, saved))
}

/// Empties the job's files, unless it resumes.
fn open_records(plan: &Plan, store: Option<Store>, resumes: bool, seat: Seat) -> Result<Records> {
    let rejects =
        plan.options.rejects.clone().filter(|_| !resumes).map(|path| Writer::create(Some(path))).transpose()?;
    for sink in plan.sinks().filter(|sink| !resumes && sink.target != Target::Stdout) {
        sink.target.clear()?;
        if store.is_some() {
            (0..seat.all_workers()).try_for_each(|worker| Writer::create(sink.target.path(worker)).map(drop))?;
        }
    }
    Ok(store.map_or(Records::Direct { rejects }, Records::Checkpointed))
}

/// Shows the progress through `bytes` of files, once the job has run long enough to need it.
fn await_end(board: &Board, outcomes: &Receiver<Outcome>, bytes: u64) -> Outcome {
    if let Ok(outcome) = outcomes.recv_timeout(Duration::from_secs(1)) {
        return outcome;
    }
    let bar = console::bar(Some(bytes), "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
    if bytes == 0 || bar.is_hidden() || board.seat.members > 1 && board.plan.options.shared_input {
        return outcomes.recv()?;
    }
    bar.set_position(board.bytes_read());
    bar.reset_eta();
    loop {
        if let Ok(outcome) = outcomes.recv_timeout(Duration::from_millis(200)) {
            bar.finish_and_clear();
            return outcome;
        }
        bar.set_position(board.bytes_read());
    }
}
