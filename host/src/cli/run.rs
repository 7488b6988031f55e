//! `host run` and `host explain`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::files::{open_checkpoint, open_records, require_separate_files};
use super::progress::Progress;
use super::{JobArguments, Mistake, Planned, cores, signals, summary};
use crate::cluster::{Lost, Nodes, Secret};
use crate::engine::overview::Overview;
use crate::engine::{self, Ending, Seat, Start};
use crate::job::{Job, Notation, Surveyor};
use crate::{console, ui};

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
    let Err(error) = attempt(&job, &nodes, secret_file.as_deref(), !without.is_empty()) else { return Ok(()) };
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

fn attempt(job: &Job, addresses: &[String], secret_file: Option<&Path>, is_restart: bool) -> Result<()> {
    let (started, (outcome, outcomes)) = (Instant::now(), crossbeam_channel::unbounded());
    let page = job.options.ui.as_deref().map(ui::Address::parse).transpose().map_err(Mistake)?;
    let page = page.map(ui::serve).transpose()?;
    let connect =
        || Nodes::connect(addresses, Secret::load(secret_file)?, is_restart, (outcome.clone(), outcomes.clone()));
    let nodes = (!addresses.is_empty()).then(connect).transpose()?;
    let fewest = nodes.iter().try_fold(cores(), |own, nodes| nodes.fewest_cores().map(|others| others.min(own)))?;
    let seat = Seat { member: 0, members: 1 + addresses.len(), workers: workers(job, fewest).map_err(Mistake)? };
    let Planned { mut plan, library, surveyor } =
        Planned::new(job, Surveyor::new(seat.all_workers(), true)).map_err(Mistake)?;
    let Surveyor { mut survey, opened, .. } = surveyor;
    require_separate_files(&plan, &survey.splits).map_err(Mistake)?;
    console::detail(&format!(
        "planned in {:.2} s:\n{}",
        started.elapsed().as_secs_f64(),
        plan.explain(&survey, seat.workers, Notation::Text).trim_end()
    ));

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
            let overview = Overview { counts: saved.counts, ..Overview::default() };
            return summary::report(&job.options, Ending::Finished, &overview, started.elapsed());
        }
        Some(saved) => {
            console::line(&format!(
                "resuming from checkpoint {}, after {}",
                saved.number,
                console::count(saved.counts.records, "record")
            ));
            survey.splits = saved.splits.iter().map(|saved| saved.split.clone()).collect();
            if survey.findings != saved.findings {
                survey.findings = saved.findings.clone();
                plan = Planned::new(job, Surveyor::repeating(survey.clone())).map_err(Mistake)?.plan;
            }
        }
        None => plan
            .sinks()
            .filter(|sink| !sink.overwrite)
            .try_for_each(|sink| sink.target.require_unused())
            .map_err(Mistake)?,
    }
    nodes.iter().try_for_each(|nodes| nodes.assign(job, &library, &survey, seat, &resume))?;
    drop(library);
    let records = open_records(&plan, store, resume.as_ref(), seat)?;
    let peers = nodes.as_ref().map_or(Ok(Vec::new()), Nodes::start)?;

    let progress = Progress::of(&plan, &survey.splits);
    let lacks_lag = survey.splits.iter().any(|split| plan.reads[split.read].rules_for(split).lag.is_none());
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
    signals::watch(board.interrupted.clone())?;
    if let Some(page) = page {
        page.show(ui::Subject { board: board.clone(), addresses: addresses.to_vec(), lacks_lag });
    }
    let (ending, counts) = progress.show_until_end(&board, &outcomes)?;
    let overview = Overview { counts, ..board.overview.lock().clone() };
    summary::report(&job.options, ending, &overview, started.elapsed())
}
