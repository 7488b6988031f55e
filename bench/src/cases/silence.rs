use std::io::Write;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::figure::{Figure, Unit};
use crate::rig::Rig;
use crate::rows::Row;
use crate::turns::Turns;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let wait = |silence: Duration| {
        let mut job = rig.start("--input - --plugin json --time time --key n --lag 1s --window tumbling:1s")?;
        // One event first, so that the job waits with its plugins running and a window open.
        writeln!(job.child.stdin.as_ref().context("no input")?, r#"{{"time":"1970-01-01T00:00:00Z","n":7}}"#)?;
        thread::sleep(silence);
        drop(job.child.stdin.take());
        let run = rig.finish(job)?;
        rig.check(&[Row { end: 1000, key: 7, value: 1 }])?;
        Ok(run.cost)
    };
    // The difference between two waits leaves out the start and the end.
    let (settling, silence) = (Duration::from_millis(500), rig.scaled_seconds(10.0));
    let turns = Turns::take(rig.runs, [&|| wait(settling), &|| wait(settling + silence)])?;
    let share = turns.figure("share of a core while waiting", Unit::Percent, |[short, long]| {
        (long.cpu_seconds - short.cpu_seconds) / silence.as_secs_f64()
    });
    Ok(vec![share.at_most(0.01)])
}
