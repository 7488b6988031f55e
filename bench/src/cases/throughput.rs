//! Sliding windows at full speed, beside Jet and Flink.

use std::cell::Cell;

use anyhow::{Context, Result};

use crate::feed::{Arrival, Feed};
use crate::figure::{Figure, MILLRACE, Unit};
use crate::job::{Job, Keys};
use crate::peers::{FLINK, JET, JavaPeer, Pace};
use crate::plain_loop::PlainLoop;
use crate::process::Cost;
use crate::rig::Rig;
use crate::turns::Turns;

/// A peer's rate counts from this many seconds after its first window, once its windows are full.
const WARM_UP: f64 = 6.0;
/// After this many seconds it counts even if they are not, which flatters the peer: fuller windows cost more.
const LONGEST_WARM_UP: f64 = 25.0;
const LEAST_SECONDS: f64 = 5.0;
const LEAST_WINDOWS: i64 = 3;

#[derive(Clone, Copy)]
struct Speed {
    /// Events per second.
    rate: f64,
    memory: f64,
}

/// Millrace, the plain loop, Jet and Flink.
type Race = Turns<Option<Speed>, 4>;

pub fn slide_500ms(rig: &Rig) -> Result<Vec<Figure>> {
    let race = race(rig, &Job::main(rig))?;
    Ok(figures(&race, 15.0, Some(0.4), None))
}

pub fn sparse_keys(rig: &Rig) -> Result<Vec<Figure>> {
    Ok(figures(&race(rig, &Job { keys: Keys::Sparse, ..Job::main(rig) })?, 8.0, None, None))
}

pub fn text_keys(rig: &Rig) -> Result<Vec<Figure>> {
    Ok(figures(&race(rig, &Job { keys: Keys::Text, ..Job::main(rig) })?, 10.0, None, None))
}

pub fn slide_10ms(rig: &Rig) -> Result<Vec<Figure>> {
    let race = race(rig, &Job { slide: 10, ..Job::main(rig).with_events(rig.scaled(100_000_000)) })?;
    Ok(figures(&race, 30.0, None, None))
}

pub fn million_keys(rig: &Rig) -> Result<Vec<Figure>> {
    let race = race(rig, &Job::million_keys(rig))?;
    Ok(figures(&race, 10.0, None, Some(0.1)))
}

fn race(rig: &Rig, job: &Job) -> Result<Race> {
    // The plain loop and Flink know only one kind of key.
    let (expected, has_close_keys) = (job.expected(), job.keys == Keys::Close);
    let plain = if has_close_keys { rig.unless_alone(|| PlainLoop::checked(rig, job.input))? } else { None };
    let whole_run = |cost: Cost| Speed { rate: job.input.events as f64 / cost.seconds, memory: cost.memory };
    let last_rates = [Cell::new(None), Cell::new(None)];
    let peer = |index: usize| {
        // Only the faster peer sets a target, so one that is far behind takes no more turns.
        if last_rates[index].get().zip(last_rates[1 - index].get()).is_some_and(|(own, other)| own < other / 2.0) {
            return Ok(None);
        }
        let peer = [JET, FLINK][index];
        let speed = rig.unless_alone(|| steady_speed(rig, peer, job).context(peer.name))?;
        last_rates[index].set(speed.map(|speed| speed.rate));
        Ok(speed)
    };
    let ours = || Ok(Some(whole_run(rig.run_and_check(&job.flags(), &expected)?.cost)));
    let plain = || plain.as_ref().map(|plain| plain.run().map(whole_run)).transpose();
    Turns::take(rig.runs, [&ours, &plain, &|| peer(0), &|| if has_close_keys { peer(1) } else { Ok(None) }])
}

fn steady_speed(rig: &Rig, peer: JavaPeer, job: &Job) -> Result<Speed> {
    let mut feed = Feed::start(&mut peer.command(rig, job, Pace::Fast)?)?;
    let have_passed = |seconds, from, to: Arrival| to.seconds_since(from) >= rig.scaled_seconds(seconds).as_secs_f64();
    let is_full = |window: Arrival| window.end >= job.input.start + job.size;
    let first = feed.next_window()?;
    let warm = feed.skip_to(|it| have_passed(if is_full(it) { WARM_UP } else { LONGEST_WARM_UP }, first, it))?;
    let last =
        feed.skip_to(|it| have_passed(LEAST_SECONDS, warm, it) && it.end >= warm.end + LEAST_WINDOWS * job.slide)?;
    let (cost, rows) = feed.stop()?;
    job.check_first(&rows)?;
    if !is_full(warm) {
        eprintln!("{} was timed before its windows were full, so its true rate is lower", peer.name);
    }
    let events = (last.end - warm.end) as f64 / 1e3 * job.input.rate as f64;
    Ok(Speed { rate: events / last.seconds_since(warm), memory: cost.memory })
}

/// The targets are for Millrace's rate ÷ the faster peer's, its rate ÷ the plain loop's, and its memory ÷ Jet's.
fn figures(race: &Race, lead: f64, share_of_loop: Option<f64>, share_of_memory: Option<f64>) -> Vec<Figure> {
    let contenders = || [MILLRACE, "Plain loop", JET.name, FLINK.name].into_iter().enumerate();
    let rates = contenders().map(|(index, name)| {
        race.figure(format!("events, {name}"), Unit::MillionsPerSecond, |all| Some(all[index]?.rate)).bar_of(name)
    });
    let memories = contenders().map(|(index, name)| {
        race.figure(format!("peak memory, {name}"), Unit::Megabytes, |all| Some(all[index]?.memory))
    });
    let ratios = [
        race.figure("rate ÷ faster peer's", Unit::Times, |&[ours, _, jet, flink]| {
            Some(ours?.rate / jet.iter().chain(&flink).map(|peer| peer.rate).reduce(f64::max)?)
        })
        .at_least(lead),
        race.figure("rate ÷ plain loop's", Unit::Times, |&[ours, plain, ..]| Some(ours?.rate / plain?.rate))
            .at_least(share_of_loop),
        race.figure("peak memory ÷ Jet's", Unit::Times, |&[ours, _, jet, _]| Some(ours?.memory / jet?.memory))
            .at_most(share_of_memory),
    ];
    rates.chain(memories).chain(ratios).collect()
}
