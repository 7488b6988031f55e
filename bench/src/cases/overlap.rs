//! Windows that overlap a hundred times as much should cost no more for each result.

use anyhow::Result;

use super::{FLAT, compare};
use crate::figure::{Figure, Unit};
use crate::job::{Aggregate, Job};
use crate::rig::Rig;
use crate::sequence::Sequence;

const SLIDE: i64 = 10;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    // Most keys are in every frame, so there are as many results as events, and the results are the work.
    let input = Sequence { events: rig.scaled(20_000_000), keys: 1000, rate: 100_000, start: 0 };
    let growth = |aggregate: Aggregate| {
        let jobs = [10, 1000].map(|frames| Job { aggregate, ..Job::counting(input, frames * SLIDE, SLIDE) });
        let [short_windows, long_windows] = jobs.map(|job| job.ends().count() as f64);
        let name = format!("time per window of `{}`, size/slide 1,000 ÷ 10", aggregate.flag());
        let figure = compare(rig, jobs)?
            .figure(name, Unit::Times, |[short, long]| (long.seconds / long_windows) / (short.seconds / short_windows));
        Ok(figure.at_most(FLAT))
    };
    [Aggregate::Count, Aggregate::Min, Aggregate::Max].into_iter().map(growth).collect()
}
