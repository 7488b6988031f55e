//! `host node`, `nodes`, `submit`, `jobs`, `logs`, `stop` and `remove`.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use clap::Parser;
use millrace_cluster::jobs::{Health, Refusal, STUCK_TRIAL, Source, State, Status, Submission, Verdict};
use millrace_cluster::{self as cluster, Discovery};
use millrace_console::{self as console, count, printable};
use millrace_frontend::{JobFiles, Variables};
use millrace_page::ui;
use millrace_plan::LogicalPlan;
use millrace_plan::resume::Permissions;
use millrace_plugin::Code;

use super::handover::Version;
use super::{Cli, Command, JobArguments, Mistake, print};

/// How long `host submit` waits for a changed job's first checkpoint.
const TRIAL_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[group(skip)]
pub struct NodeArguments {
    /// Serve a page of the cluster's members and jobs, and /healthz, on this port of loopback, or at HOST:PORT
    #[arg(long, value_name = "ADDR")]
    ui: Option<String>,
    #[command(flatten)]
    node: cluster::NodeArguments,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct SubmitArguments {
    /// The job's name in the cluster; the same name and store again resumes it
    #[arg(long, value_name = "NAME", requires = "checkpoint", help_heading = "Cluster")]
    name: String,
    /// Wait until there are this many nodes
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Cluster")]
    min_nodes: usize,
    #[command(flatten)]
    discovery: Discovery,
    #[command(flatten)]
    job: JobArguments,
    #[command(flatten)]
    permissions: Permissions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Listing {
    Table,
    Json,
}

pub fn node(NodeArguments { ui, node }: NodeArguments) -> Result<()> {
    let address = ui.as_deref().map(ui::Address::parse).transpose().map_err(Mistake)?;
    cluster::serve(node, |view| match address {
        Some(address) => ui::serve(address, ui::Token::random()?, None)?.show_node(view),
        None => Ok(()),
    })
}

pub fn nodes(discovery: &Discovery) -> Result<()> {
    print(&printable(&String::from_iter(discovery.find()?.members(0)?.iter().map(|member| format!("{member}\n")))))
}

pub fn submit(SubmitArguments { name, min_nodes, discovery, job, permissions }: SubmitArguments) -> Result<()> {
    if job.options.ui.is_some() {
        return Err(Mistake(anyhow!("a submitted job's page is served by every node that has `host node --ui`")).into());
    }
    let mut files = JobFiles::default();
    let (job, registry) = job.logical_plan(true, &mut files)?;
    let (Version { job, plugins }, mut cluster) = (Version::of(job, &registry), discovery.find()?);
    cluster.members(min_nodes)?;
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into()).collect();
    let source = Source { arguments, files: files.texts, environment: files.variables.of_environment };
    let id =
        cluster.submit(&name, Submission { source, plugins, planned: Some((job, permissions)) }).map_err(Mistake)?;
    let mut began = None;
    let status = cluster.await_status(&name, id, |status: &Status| {
        if status.state.has_ended() || status.failures > 0 {
            return true;
        }
        if status.is_on_trial {
            let patience = if status.replaces_stuck { STUCK_TRIAL } else { TRIAL_PATIENCE };
            return began.get_or_insert_with(Instant::now).elapsed() > patience;
        }
        status.has_run && status.state == State::Running
    })?;
    if let Some(Refusal { cause, is_mistake }) = status.refusal {
        let error = anyhow!("{cause}\n`{name}` is as it was, and is {}", status.state.word());
        return Err(if is_mistake { Mistake(error).into() } else { error });
    }
    if let Some(Verdict { headline, detail, .. }) = status.diagnosis.as_ref().filter(|_| status.is_stuck) {
        console::warn(&format!("{}. {detail}", headline.to_lowercase()));
    }
    for (node, cause) in &status.left_out {
        console::warn(&format!("node {node} is left out, since {cause}"));
    }
    match (status.state, status.cause.clone().unwrap_or_default()) {
        (State::Failed, cause) if status.is_mistaken => return Err(Mistake(anyhow!(cause)).into()),
        (State::Failed, cause) => bail!(cause),
        (State::Restarting, cause) if !status.has_run => {
            bail!("{cause}. The cluster tries again, until `host stop {name}`")
        }
        (state, _) if state.has_ended() => console::line(&format!("`{name}` has {}", state.word())),
        _ => console::line(&format!("`{name}` runs on {}", count(status.nodes.len() as u64, "node"))),
    }
    Ok(())
}

/// Plans a job that was submitted to another build.
pub fn plan_again(
    Source { arguments, files, environment }: Source,
    plugins: &[Code],
) -> Result<(LogicalPlan, Permissions)> {
    let Command::Submit(SubmitArguments { job, permissions, .. }) = Cli::try_parse_from(arguments)?.command else {
        bail!("the job's command is no `host submit`");
    };
    let variables = Variables::brought(environment);
    let mut files = JobFiles { texts: files, brought: Some(plugins.into()), variables, ..JobFiles::default() };
    let (job, _) = job.logical_plan(true, &mut files)?;
    Ok((job, permissions))
}

/// Why a job gives no results, or what else is amiss with it.
fn cause(status: &Status) -> String {
    match (status.trouble(), status.verdict()) {
        (Some(cause), _) => cause.into(),
        (None, Verdict { health, headline, detail }) if status.state == State::Running && health != Health::Flowing => {
            format!("{headline}. {detail}")
        }
        _ => String::new(),
    }
}

pub fn jobs(discovery: &Discovery, listing: Listing) -> Result<()> {
    let jobs = discovery.find()?.jobs()?;
    let width = jobs.iter().map(|(name, _)| name.len()).fold(4, usize::max);
    let row = |[name, state, nodes, watermark, cause]: [&str; 5]| {
        let start = format!("{name:width$}  {state:10}  {nodes:>5}  {watermark:29}  ");
        let line = format!("{start}{}", cause.replace('\n', &format!("\n{}", " ".repeat(start.len()))));
        printable(line.trim_end()) + "\n"
    };
    let mut text = if let Listing::Table = listing {
        row(["name", "state", "nodes", "watermark", "cause"])
    } else {
        String::new()
    };
    for (name, status) in jobs {
        text += &match listing {
            Listing::Json => format!("{}\n", status.listing(&name)),
            Listing::Table => row([
                &name,
                status.state.word(),
                &status.nodes.len().to_string(),
                status.watermark.as_deref().unwrap_or("-"),
                &cause(&status),
            ]),
        };
    }
    print(&text)
}

pub fn logs(discovery: &Discovery, name: &str) -> Result<()> {
    print(&printable(&String::from_iter(discovery.find()?.log(name)?.iter().map(|line| format!("{line}\n")))))
}

pub fn stop(discovery: &Discovery, name: &str) -> Result<()> {
    let mut cluster = discovery.find()?;
    let id = cluster.stop(name)?;
    let status = cluster.await_status(name, id, |status| status.state.has_ended())?;
    console::line(&format!("`{name}` has {}", status.state.word()));
    Ok(())
}

pub fn remove(discovery: &Discovery, name: &str) -> Result<()> {
    discovery.find()?.remove(name)?;
    console::line(&format!("`{name}` has been removed; its store stays"));
    Ok(())
}
