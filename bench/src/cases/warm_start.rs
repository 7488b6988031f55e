use std::env;
use std::fs::{self, File};

use anyhow::{Result, ensure};

use super::compare;
use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::process::Process;
use crate::rig::{RESULTS, Rig};
use crate::turns::Turns;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let turns = compare(rig, [Job::main(rig).with_events(1)])?;
    let bundled = turns.figure("a job of one event, start to exit", Unit::Milliseconds, |[run]| run.seconds);
    let given = rig.settings.warm_job.as_ref().map(|flags| given_job(rig, flags)).transpose()?;
    Ok([bundled.at_most(0.1)].into_iter().chain(given).collect())
}

/// The target is that for a plugin which brings its interpreter, as Python's do.
fn given_job(rig: &Rig, flags: &str) -> Result<Figure> {
    let run = || {
        let mut command = rig.host(&format!("run {flags}"));
        command.current_dir(env::current_dir()?).stdout(File::create(rig.path(RESULTS))?);
        anyhow::Ok((Process::start(&mut command)?.finish()?, fs::read(rig.path(RESULTS))?))
    };
    let (_, cold_rows) = run()?;
    let warm = || {
        let (cost, rows) = run()?;
        ensure!(rows == cold_rows, "`host run {flags}` gave other rows than at first");
        Ok(cost)
    };
    let turns = Turns::take(rig.runs, [&warm])?;
    Ok(turns.figure("the job given, start to exit", Unit::Milliseconds, |[run]| run.seconds).at_most(1.0))
}
