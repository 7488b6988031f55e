use anyhow::Result;

use super::compare;
use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::rig::Rig;
use crate::sequence::Sequence;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::main(rig).with_events(rig.scaled(100_000_000));
    let turns = compare(rig, [job, Job { input: Sequence { keys: 1, ..job.input }, ..job }])?;
    Ok(vec![turns.figure("rate with one key ÷ with 10,000", Unit::Times, |[many, one]| many.seconds / one.seconds)])
}
