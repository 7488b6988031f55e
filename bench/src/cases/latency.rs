//! From a window's end on the clock until its last row can be read, beside Jet.

use std::process::Command;

use anyhow::{Context, Result};

use crate::feed::Feed;
use crate::figure::{Figure, MILLRACE, Unit, percentile};
use crate::job::{Job, TOP};
use crate::peers::{JET, Pace};
use crate::rig::{Rig, THREADS};
use crate::rows::Row;
use crate::sequence::Sequence;
use crate::turns::Turns;

/// In seconds after the first window. Windows are full after 10.
const WARM_UP: f64 = 12.0;
const MEASURED: f64 = 20.0;

pub fn slide_100ms(rig: &Rig) -> Result<Vec<Figure>> {
    measure(rig, 100)
}

pub fn slide_10ms(rig: &Rig) -> Result<Vec<Figure>> {
    measure(rig, 10)
}

fn measure(rig: &Rig, slide: i64) -> Result<Vec<Figure>> {
    let job = Job { slide, ..Job::main(rig).with_events(1_000_000_000_000) };
    let flags = format!("run {} {} --format csv --workers {THREADS}", job.input.live_flags(), job.query_flags());
    let ours = || latencies(rig, &job, rig.host(&flags)).context(MILLRACE).map(Some);
    let jet = || rig.unless_alone(|| latencies(rig, &job, JET.command(rig, &job, Pace::Live)?).context(JET.name));
    let turns = Turns::take(rig.runs, [&ours, &jet])?;
    let mut figures = Vec::new();
    for (index, name) in [MILLRACE, JET.name].into_iter().enumerate() {
        let figure = |percent: f64| {
            let of = |all: &[Option<Vec<f64>>; 2]| Some(percentile(all[index].as_ref()?, percent));
            turns.figure(format!("p{percent}, {name}"), Unit::Milliseconds, of)
        };
        let aim = (name == MILLRACE).then_some(0.005);
        let windows = |all: &[Option<Vec<f64>>; 2]| Some(all[index].as_ref()?.len() as f64);
        figures.extend([figure(50.0), figure(99.0).at_most(aim).bar_of(name), figure(99.99)]);
        figures.push(turns.figure(format!("windows timed, {name}"), Unit::Count, windows));
    }
    let ratio = turns.figure("p99 ÷ Jet's", Unit::Times, |[ours, jet]| {
        Some(percentile(ours.as_ref()?, 99.0) / percentile(jet.as_ref()?, 99.0))
    });
    figures.push(ratio.at_most(0.2));
    Ok(figures)
}

/// Seconds for each window, in rising order.
fn latencies(rig: &Rig, job: &Job, mut command: Command) -> Result<Vec<f64>> {
    let mut feed = Feed::start(&mut command)?;
    let [warm_up, measured] = [WARM_UP, MEASURED].map(|seconds| rig.scaled_seconds(seconds).as_secs_f64());
    let first = feed.next_window()?;
    let warm = feed.skip_to(|window| window.seconds_since(first) >= warm_up)?;
    let (mut latencies, mut last) = (Vec::new(), warm);
    while last.seconds_since(warm) < measured {
        last = feed.next_window()?;
        latencies.push(last.latency());
    }
    check_from_any_start(job, &feed.stop()?.1)?;
    latencies.sort_by(f64::total_cmp);
    Ok(latencies)
}

/// A live job chooses its own start, in the slide before its first window's end.
fn check_from_any_start(job: &Job, rows: &[Row]) -> Result<()> {
    let first_end = rows.first().context("no rows")?.end;
    let jobs = (first_end - job.slide..first_end).map(|start| Job { input: Sequence { start, ..job.input }, ..*job });
    let mut likely = jobs.filter(|job| job.check_first(&rows[..2 * TOP]).is_ok());
    likely.find(|job| job.check_first(rows).is_ok()).map(drop).context("the rows are wrong for every start")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_take_the_nearest_rank() {
        let values = Vec::from_iter((1..=200).map(f64::from));
        assert_eq!([50.0, 99.0, 99.99].map(|percent| percentile(&values, percent)), [100.0, 198.0, 200.0]);
    }

    #[test]
    fn live_rows_are_checked_whatever_their_start() {
        let input = Sequence { events: 5000, keys: 50, rate: 10_000, start: 1234 };
        let mut rows = Job::counting(input, 100, 10).expected()[..30 * TOP].to_vec();
        let job = Job::counting(Sequence { start: 0, ..input }, 100, 10);
        assert!(check_from_any_start(&job, &rows).is_ok());
        rows[25 * TOP].value += 1;
        assert!(check_from_any_start(&job, &rows).is_err());
    }
}
