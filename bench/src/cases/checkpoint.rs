use std::fs;

use anyhow::{Result, ensure};

use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::rig::{Rig, Run};
use crate::rows::Row;
use crate::turns::Turns;

pub fn cost(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::main(rig).with_events(rig.scaled(400_000_000));
    let expected = job.expected();
    let plain = || Ok(rig.run_and_check(&job.flags(), &expected)?.cost);
    let turns = Turns::take(rig.runs, [&plain, &|| Ok(run_saving(rig, &job, &expected)?.cost)])?;
    let name = "rate lost to a checkpoint every second";
    Ok(vec![turns.figure(name, Unit::Percent, |[plain, saving]| 1.0 - plain.seconds / saving.seconds).at_most(0.1)])
}

pub fn pause(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::million_keys(rig);
    let expected = job.expected();
    let turns = Turns::take(rig.runs, [&|| run_saving(rig, &job, &expected)?.stat("checkpoint_pause_seconds")])?;
    Ok(vec![turns.figure("longest pause at a million keys", Unit::Milliseconds, |&[pause]| pause).at_most(0.02)])
}

fn run_saving(rig: &Rig, job: &Job, expected: &[Row]) -> Result<Run> {
    // A finished job's checkpoint would leave nothing to do.
    _ = fs::remove_dir_all(rig.path("saved"));
    let every = rig.scaled(1000).min(1000);
    let run =
        rig.run_and_check(&format!("{} --checkpoint saved --checkpoint-every {every}ms", job.flags()), expected)?;
    ensure!(run.stat("checkpoints")? > 1.0, "the job ended before its first checkpoint was due; raise --scale");
    Ok(run)
}
