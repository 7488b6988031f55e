use std::cell::RefCell;

use anyhow::Result;

use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::process::Process;
use crate::rig::Rig;
use crate::turns::Turns;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::main(rig).with_events(rig.scaled(100_000_000));
    let (expected, mut nodes, mut addresses) = (job.expected(), Vec::new(), Vec::new());
    for _ in 0..2 {
        let node = Process::start(&mut rig.host("node --listen 127.0.0.1:0"))?;
        addresses.push(node.announced("listening on ")?);
        nodes.push(node);
    }
    let bytes_per_event = RefCell::new(Vec::new());
    let three = || {
        let flags = format!("{} --workers 1 --nodes {}", job.flags(), addresses.join(","));
        let run = rig.run_and_check(&flags, &expected)?;
        bytes_per_event.borrow_mut().push(run.stat("exchanged_bytes")? / job.input.events as f64);
        Ok(run.cost)
    };
    let turns = Turns::take(rig.runs, [&|| Ok(rig.run_and_check(&job.flags(), &expected)?.cost), &three])?;
    Ok(vec![
        turns
            .figure("rate of three processes ÷ one", Unit::Times, |[one, three]| one.seconds / three.seconds)
            .at_least(0.5),
        Figure::new("exchanged per event", Unit::Bytes, bytes_per_event.take()),
    ])
}
