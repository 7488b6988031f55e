//! Checkpoints of a live job with much state: their pauses, how far the input falls behind, and a restart.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::figure::{Figure, Unit};
use crate::process::Process;
use crate::rig::{Rig, THREADS};
use crate::turns::Turns;

const RATE: u64 = 1_000_000;
/// The windows that are printed, to show how far the job has come.
const TICK_MILLIS: u64 = 10;

/// Totals of many aggregates by key, and beside them a count of all events for each tick.
fn start(rig: &Rig, source: &str, ticks: Stdio) -> Result<Process> {
    let job = format!(
        "[steps.events]\nplugin = 'sequence'\nlag = '0s'\n\
         options = {{ events = 1000000000000, rate = {RATE}, splits = {THREADS}, gap = 1000003, {source} }}\n\
         [steps.totals]\nfrom = 'events'\nkey = 'n'\nagg = ['count', 'sum:n', 'avg:n', 'max:n']\noutput = '/dev/null'\nformat = 'csv'\n\
         [steps.ticks]\nfrom = 'events'\nkey = []\nwindow = 'tumbling:{TICK_MILLIS}ms'\nformat = 'csv'\n"
    );
    fs::write(rig.path("large.toml"), job)?;
    let flags = "--checkpoint saved --checkpoint-every 1s --state-dir state --stats stats.json";
    Process::start(rig.host(&format!("run large.toml --workers {THREADS} {flags}")).stdout(ticks))
}

/// Each tick's end with when it could be read. It fails on a tick that lacks events.
fn ticks(job: &mut Process) -> Result<impl Iterator<Item = Result<[Timestamp; 2]>> + use<>> {
    let lines = BufReader::new(job.child.stdout.take().context("no output")?).lines();
    // After the header comes a tick that the job may have begun in.
    Ok(lines.skip(2).map(|line| {
        let (line, now) = (line?, Timestamp::now());
        let [_, end, count] = Vec::from_iter(line.split(','))[..] else { anyhow::bail!("`{line}` is no tick") };
        ensure!(count.parse() == Ok(RATE * TICK_MILLIS / 1000), "the tick `{line}` has a wrong count");
        Ok([end.parse()?, now])
    }))
}

/// Has the job save and end, and returns its longest pause.
fn stop(rig: &Rig, job: Process) -> Result<f64> {
    ensure!(Command::new("kill").arg(job.child.id().to_string()).status()?.success(), "cannot stop the job");
    rig.finish(job)?.stat("checkpoint_pause_seconds")
}

/// That of the runs which the last checkpoint names.
fn saved_bytes(rig: &Rig) -> Result<f64> {
    let inspected = String::from_utf8(rig.host("inspect saved").output()?.stdout)?;
    let Some(size) = inspected.lines().find_map(|line| line.strip_prefix("state: ")) else { return Ok(0.0) };
    Ok(size.parse::<bytesize::ByteSize>().map_err(anyhow::Error::msg)?.0 as f64)
}

pub fn live(rig: &Rig) -> Result<Vec<Figure>> {
    let run = || {
        _ = fs::remove_dir_all(rig.path("saved"));
        let mut job = start(rig, "keys = 1000000, pace = 'live', start = 'now'", Stdio::piped())?;
        let (mut ticks, mut behind) = (ticks(&mut job)?, 0.0f64);
        let [warm_up, measured] =
            [2.0, 40.0].map(|seconds| rig.scaled_seconds(seconds).as_millis() as u64 / TICK_MILLIS);
        for tick in ticks.by_ref().skip(warm_up as usize).take(measured as usize) {
            let [end, read] = tick?;
            behind = behind.max(read.duration_since(end).as_secs_f64());
        }
        Ok([behind, stop(rig, job)?])
    };
    let turns = Turns::take(rig.runs, [&run])?;
    Ok(vec![
        turns.figure("furthest behind the clock", Unit::Milliseconds, |&[[behind, _]]| behind).at_most(0.05),
        turns.figure("longest pause", Unit::Milliseconds, |&[[_, pause]]| pause).at_most(0.02),
    ])
}

pub fn growing(rig: &Rig) -> Result<Vec<Figure>> {
    const SOURCE: &str = "keys = 1000000000";
    let run = || {
        _ = fs::remove_dir_all(rig.path("saved"));
        let mut pauses = Vec::new();
        for bytes in [1e9, 1e10] {
            let least = saved_bytes(rig)?.max(bytes * rig.settings.scale);
            let mut job = start(rig, SOURCE, Stdio::null())?;
            while saved_bytes(rig)? <= least {
                ensure!(job.child.try_wait()?.is_none(), "the job has ended:\n{}", job.stderr());
                sleep(Duration::from_millis(500));
            }
            pauses.push(stop(rig, job)?);
        }
        let restarted = Instant::now();
        let mut job = start(rig, SOURCE, Stdio::piped())?;
        ticks(&mut job)?.next().with_context(|| job.stderr())??;
        Ok([pauses[0], pauses[1], restarted.elapsed().as_secs_f64()])
    };
    let turns = Turns::take(rig.runs, [&run])?;
    fs::remove_dir_all(rig.path("saved"))?;
    Ok(vec![
        turns.figure("longest pause up to 1 GB", Unit::Milliseconds, |[times]| times[0]).at_most(0.02),
        turns.figure("longest pause from there to 10 GB", Unit::Milliseconds, |[times]| times[1]).at_most(0.02),
        turns.figure("from a restart to the first row", Unit::Milliseconds, |[times]| times[2]).at_most(3.0),
    ])
}
