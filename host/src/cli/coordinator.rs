//! A node's child that coordinates one run of a submitted job. It ends when its standard input does.

use std::io::{stdin, stdout};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use millrace_cluster::jobs::{Charge, Report, Submission};
use millrace_cluster::{Attempt, Lost, Refusal, receive, send};
use millrace_connector::file::confine_to;
use millrace_console as console;
use millrace_page::monitor::{Finding, Monitor, Past, is_output_stuck, local_time};
use millrace_page::ui::{JobPage, STACK_BYTES};
use millrace_runtime::Ending;

use super::handover::Version;
use super::launch::{Members, Run};
use super::resume::Checkpoints;
use super::{Mistake, fleet};

const REPORT_EVERY: Duration = Duration::from_millis(200);

const PAGE_EVERY: Duration = Duration::from_secs(1);

static JOB: OnceLock<JobPage> = OnceLock::new();
static IS_TO_STOP: AtomicBool = AtomicBool::new(false);

fn report(report: &Report) -> Result<()> {
    send(&mut stdout().lock(), report)
}

pub fn run() -> Result<()> {
    let charge: Charge = receive(&mut stdin())?;
    thread::spawn(|| {
        while receive::<()>(&mut stdin()).is_ok() {
            IS_TO_STOP.store(true, Relaxed);
        }
        signal_hook::low_level::exit(1);
    });
    let is_on_trial = charge.has_fallback && !charge.is_fallback;
    thread::spawn(move || {
        while report(&JOB.get().map_or_else(|| attend_start(is_on_trial), |page| attend(&page.monitor))).is_ok() {
            thread::sleep(REPORT_EVERY);
        }
    });
    let (running, ended) = crossbeam_channel::bounded::<()>(0);
    let pages = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        loop {
            let has_ended = ended.recv_timeout(PAGE_EVERY).is_err_and(|error| error.is_disconnected());
            JOB.get().into_iter().try_for_each(|page| report(&Report::Page(page.snapshot())))?;
            if has_ended {
                return anyhow::Ok(());
            }
        }
    })?;
    let outcome = coordinate(charge);
    JOB.get().filter(|_| outcome.is_err()).into_iter().for_each(|page| page.monitor.job.await_last_reports());
    drop(running);
    _ = pages.join();
    report(&outcome.unwrap_or_else(|error| match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Lost(node)), _) => Report::Lost(node.clone()),
        (_, Some(Refusal { node, .. })) => {
            console::warn(&format!("{error:#}"));
            Report::Lost(node.clone())
        }
        _ => Report::Failed { cause: format!("{error:#}"), is_mistake: error.is::<Mistake>() },
    }))
}

/// A job that waits to begin has nothing to save, so it can stop at once.
fn attend_start(is_on_trial: bool) -> Report {
    let Some(finding) = Finding::before_start() else { return Report::Alive };
    if IS_TO_STOP.load(Relaxed) {
        _ = report(&Report::Saved);
        signal_hook::low_level::exit(0);
    }
    Report::Running { watermark: None, diagnosis: finding.verdict(), is_on_trial, is_stuck: true }
}

fn attend(monitor: &Monitor) -> Report {
    let job = &monitor.job;
    if IS_TO_STOP.load(Relaxed) {
        job.interrupt();
    }
    Report::Running {
        watermark: job.overview().watermark.map(|time| local_time(&job.plan.zone, time).to_string()),
        diagnosis: monitor.diagnosis().verdict.verdict(),
        is_on_trial: job.is_on_trial(),
        is_stuck: is_output_stuck(),
    }
}

fn coordinate(
    Charge { submission, policy, secret, nodes, lease, began_at, is_fallback, has_fallback }: Charge,
) -> Result<Report> {
    let Submission { source, plugins, planned } = submission;
    std::env::set_current_dir(&policy.root)?;
    confine_to(&policy.root);
    let (mut job, mut permissions) = planned.map_or_else(|| fleet::plan_again(source, &plugins), Ok)?;
    job.options.lease = Some(lease);
    policy.admit_whole(&mut job).context("the node refuses the job").map_err(Mistake)?;
    let version = Version { job, plugins };
    let (mut registry, job) = (version.registry()?, version.job);
    registry.may_read = false;
    let mut checkpoints = Checkpoints::open(job.options.checkpoint.as_ref().context("the job has no store")?, &job)?;
    checkpoints.saved_mut().map_or(Ok(()), |saved| policy.admit_checkpoint(saved)).map_err(Mistake)?;
    report(&Report::Found(checkpoints.number()))?;
    let has_saved = is_fallback || began_at.is_some_and(|first| first != checkpoints.number());
    if has_saved {
        // They were for the checkpoint that the job was submitted on. A later loss of messages must fail it.
        permissions.allow_changes = false;
        permissions.spend_resets();
    }
    let run = Run {
        job,
        registry,
        checkpoints: Some(checkpoints),
        page: None,
        past: Past::default(),
        started: Instant::now(),
        policy: Some(policy),
        is_on_trial: has_fallback && !has_saved,
    };
    let members = Members { nodes, secret: Some(secret), attempt: Attempt::Restart };
    let Some(begun) = run.begin(&members, &permissions)? else { return Ok(Report::Finished) };
    JOB.get_or_init(|| JobPage::new(begun.monitor.clone()));
    let (ending, counts) = begun.outcome()?;
    begun.report(ending, counts)?;
    Ok(if ending == Ending::Finished { Report::Finished } else { Report::Saved })
}
