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
    let ours = |job: Job| Ok(Some(rig.run_and_check(&job.flags(), &expected)?.cost));
    let on_one_core = || {
        let run = rig.run_on_one_core(&job.flags())?;
        rig.check(&expected).map(|()| Some(run.cost))
    };
    let by_record = || ours(Job { batches: false, ..job });
    let turns = Turns::take(
        rig.runs,
        [&|| ours(job), &|| plain.as_ref().map(PlainLoop::run).transpose(), &by_record, &on_one_core],
    )?;
    let rate =
        |name, index: usize| turns.figure(name, Unit::MillionsPerSecond, |all| Some(events / all[index]?.seconds));
    let lead_over =
        |name, index: usize| turns.figure(name, Unit::Times, |all| Some(all[index]?.seconds / all[0]?.seconds));
    Ok(vec![
        rate("events", 0),
        rate("events, plain loop", 1),
        rate("events, with plugins that work record by record", 2),
        lead_over("rate ÷ plain loop's", 1).at_least(0.4),
        lead_over("rate ÷ that record by record", 2),
        lead_over("rate on two cores ÷ on one", 3).at_least(1.85),
        turns.figure("peak memory", Unit::Megabytes, |&[ours, ..]| Some(ours?.memory)).at_most(150e6),
    ])
}
