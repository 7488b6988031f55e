use anyhow::Result;

use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::plain_loop::PlainLoop;
use crate::rig::Rig;
use crate::turns::Turns;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::main(rig);
    let plain = rig.unless_alone(|| PlainLoop::checked(rig, job.input))?;
    let (expected, events) = (job.expected(), job.input.events as f64);
    let ours = || Ok(Some(rig.run_and_check(&job.flags(), &expected)?.cost));
    let turns = Turns::take(rig.runs, [&ours, &|| plain.as_ref().map(PlainLoop::run).transpose()])?;
    Ok(vec![
        turns.figure("events", Unit::MillionsPerSecond, |&[ours, _]| Some(events / ours?.seconds)),
        turns.figure("events, plain loop", Unit::MillionsPerSecond, |&[_, plain]| Some(events / plain?.seconds)),
        turns
            .figure("rate ÷ plain loop's", Unit::Times, |&[ours, plain]| Some(plain?.seconds / ours?.seconds))
            .at_least(1.0 / 6.0),
        turns.figure("peak memory", Unit::Megabytes, |&[ours, _]| Some(ours?.memory)).at_most(150e6),
    ])
}
