//! The queries of Nexmark, beside Flink and Jet.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::auctions;
use crate::digest::{Digest, for_each_row};
use crate::figure::{Figure, MILLRACE, Unit, geometric_mean};
use crate::page;
use crate::peers::{FLINK, JET, JavaPeer};
use crate::process::Cost;
use crate::rig::{PARTS, Rig, load};
use crate::turns::Turns;

const QUERIES: &str = include_str!("../../nexmark/queries.sql");
const TABLES: &str = include_str!("../../nexmark/tables.sql");

/// Flink keeps updating their answers, as Millrace does only if it follows the files.
const UPDATING: [&str; 7] = ["q4", "q9", "q15", "q16", "q17", "q18", "q19"];
/// Flink's connector for files has no lookups, so its join holds every bid.
const LOOKUP: &str = "q13";
/// Its `OVER` follows an answer that is updated, which Flink does not support.
const NOT_IN_FLINK: &str = "q6";
const IN_JET: [&str; 9] = ["q1", "q2", "q3", "q4", "q5", "q6", "q7", "q8", "q13"];
/// Its windows go by the clock, so no two runs have the same rows.
const BY_THE_CLOCK: &str = "q12";
const FLINKS_SCRIPT: &str = "flink.sql";

struct Query {
    name: &'static str,
    text: &'static str,
}

struct Market {
    folder: PathBuf,
    warm_up: PathBuf,
}

impl Market {
    fn new(events: u64) -> Result<Self> {
        Ok(Self { folder: auctions::folder(events)?, warm_up: auctions::folder(events / 5)? })
    }
}

fn queries(rig: &Rig) -> impl Iterator<Item = Query> {
    let chosen = &rig.settings.queries;
    QUERIES
        .split("-- ")
        .filter_map(|query| Some(Query { name: query.split_once(':')?.0, text: query.split_once('\n')?.1 }))
        .filter(|query| chosen.is_empty() || chosen.iter().any(|name| name == query.name))
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let events = rig.scaled(5_000_000);
    let market = Market::new(events)?;
    let (mut figures, mut over_flink, mut over_jet, mut memory) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for query in queries(rig) {
        let (name, turns) = (query.name, race(rig, &market, &query).context(query.name)?);
        let is_in_mean = !UPDATING.contains(&name) && name != LOOKUP;
        let lead = |peer: JavaPeer, index: usize| {
            let name = format!("{name}, rate ÷ {}'s", peer.name);
            turns.figure(name, Unit::Times, |all| Some(all[index]?.seconds / all[0]?.seconds))
        };
        let (flink, jet) = (lead(FLINK, 1).at_least(is_in_mean.then_some(5.0)), lead(JET, 2));
        let share = turns.figure(format!("{name}, peak memory ÷ Flink's"), Unit::Times, |&[ours, flink, _]| {
            Some(ours?.memory / flink?.memory)
        });
        if is_in_mean && flink.is_measured() {
            over_flink.push(flink.median());
            memory.push(share.median());
        }
        over_jet.extend(jet.is_measured().then(|| jet.median()));
        figures.extend([
            turns.figure(format!("{name}, events"), Unit::MillionsPerSecond, |all| {
                Some(events as f64 / all[0]?.seconds)
            }),
            flink,
            jet,
            turns.figure(format!("{name}, peak memory"), Unit::Megabytes, |all| Some(all[0]?.memory)),
            share,
        ]);
    }
    figures.extend([
        geometric_mean("rate ÷ Flink's", &over_flink).at_least(12.0),
        geometric_mean("rate ÷ Jet's", &over_jet).at_least(5.0),
        geometric_mean("peak memory ÷ Flink's", &memory).at_most(0.1),
    ]);
    Ok(figures)
}

pub fn updating(rig: &Rig) -> Result<Vec<Figure>> {
    let events = rig.scaled(5_000_000);
    let (market, mut figures) = (Market::new(events)?, Vec::new());
    for query in queries(rig).filter(|query| UPDATING.contains(&query.name)) {
        let (name, turns) = (query.name, race_updating(rig, &market, &query).context(query.name)?);
        figures.extend([
            turns.figure(format!("{name}, events"), Unit::MillionsPerSecond, |[ours, _]| {
                Some(events as f64 / ours.as_ref()?.seconds)
            }),
            turns
                .figure(format!("{name}, rate ÷ Flink's"), Unit::Times, |&[ours, flink]| {
                    Some(flink?.seconds / ours?.seconds)
                })
                .at_least(8.0),
            turns.figure(format!("{name}, peak memory ÷ Flink's"), Unit::Times, |&[ours, flink]| {
                Some(ours?.memory / flink?.memory)
            }),
        ]);
    }
    Ok(figures)
}

/// Millrace and Flink. The changes of each must add up to the answer at rest.
fn race_updating(rig: &Rig, market: &Market, query: &Query) -> Result<Turns<Option<Cost>, 2>> {
    let script = write_scripts(rig, market, query)?;
    let records = rig.run_in_parts(&script)?.stat("records")?;
    let expected = Digest::of(&rig.path(PARTS))?;
    let at_rest = fs::read_to_string(rig.path(&script))?;
    fs::write(rig.path(&script), at_rest.replace("'path' =", "'source.monitor-interval' = '1s', 'path' ="))?;
    let ours = || {
        let job = rig.start_in_parts(&format!("{script} --changes diff {}", page::FLAG))?;
        let address = page::address_of(&job)?;
        while page::records_read(address)? < records {
            std::thread::sleep(Duration::from_millis(50));
        }
        job.signal("TERM")?;
        let cost = rig.finish(job)?.cost;
        Digest::of_changes(&rig.path(PARTS))?.require(expected).context(MILLRACE).map(|()| Some(cost))
    };
    let flink = || {
        let cost = FLINK.nexmark(rig, FLINKS_SCRIPT, &market.warm_up, &market.folder)?;
        Digest::of(&rig.path(PARTS))?.require(expected).context(FLINK.name).map(|()| cost)
    };
    Turns::take(rig.runs, [&ours, &|| rig.unless_alone(flink)])
}

/// Returns the name of Millrace's.
fn write_scripts(rig: &Rig, market: &Market, query: &Query) -> Result<String> {
    // The scratch folder is beside the data's, and a relative path has no quotes.
    let events = format!("../data/{}", market.folder.file_name().context("no name")?.display());
    let script = format!("{}.sql", query.name);
    let text = format!("{TABLES}{}", query.text);
    fs::write(rig.path(&script), text.replace("$EVENTS", &events))?;
    // Flink fills in the path itself, since it warms up on other events.
    fs::write(rig.path(FLINKS_SCRIPT), text)?;
    load(&market.folder).map(|()| script)
}

/// Millrace, Flink and Jet. Every run must give the rows of the first.
fn race(rig: &Rig, market: &Market, query: &Query) -> Result<Turns<Option<Cost>, 3>> {
    let script = write_scripts(rig, market, query)?;
    let first = Cell::new(None);
    let check = || {
        let digest = Digest::of(&rig.path(PARTS))?;
        first.replace(Some(digest)).map_or(Ok(()), |expected| digest.require(expected))
    };
    let ours = || {
        let run = rig.run_in_parts(&script)?;
        if query.name == BY_THE_CLOCK { require_all_counted(rig, run.stat("records")?) } else { check() }
            .context(MILLRACE)?;
        Ok(Some(run.cost))
    };
    let peer = |peer: JavaPeer, given: &str, takes_part: bool| {
        let run = || {
            let cost = peer.nexmark(rig, given, &market.warm_up, &market.folder)?;
            if query.name != BY_THE_CLOCK {
                check()?;
            }
            anyhow::Ok(cost)
        };
        if takes_part { rig.unless_alone(|| run().context(peer.name)) } else { Ok(None) }
    };
    let flink = || peer(FLINK, FLINKS_SCRIPT, query.name != NOT_IN_FLINK);
    Turns::take(rig.runs, [&ours, &flink, &|| peer(JET, query.name, IN_JET.contains(&query.name))])
}

/// The second column of the results must add up to the bids that were read.
fn require_all_counted(rig: &Rig, bids: f64) -> Result<()> {
    let mut counted = 0.0;
    for_each_row(&rig.path(PARTS), &mut |_, row| {
        counted += row.split(',').nth(1).and_then(|count| count.parse().ok()).unwrap_or(f64::NAN);
    })?;
    ensure!(counted == bids, "{counted} of {bids} bids were counted");
    Ok(())
}
