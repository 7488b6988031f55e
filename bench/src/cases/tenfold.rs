use anyhow::Result;

use super::{FLAT, compare};
use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::rig::Rig;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::main(rig);
    let turns = compare(rig, [job, job.with_events(job.input.events * 10)])?;
    Ok(vec![
        turns.figure("time ÷ main job's", Unit::Times, |[one, ten]| ten.seconds / one.seconds).at_most(10.0 * FLAT),
        turns.figure("peak memory ÷ main job's", Unit::Times, |[one, ten]| ten.memory / one.memory).at_most(FLAT),
    ])
}
