//! A gigabyte of text, beside DuckDB.

use std::fs;

use anyhow::{Context, Result};

use crate::event_file::{EventFile, Kind};
use crate::figure::{Figure, MILLRACE, Unit};
use crate::peers;
use crate::rig::{RESULTS, Rig, Run, load};
use crate::turns::Turns;

const QUERY: &str = "--time time --key user --lag 1s --agg count --agg sum:amount";

pub fn json_lines(rig: &Rig) -> Result<Vec<Figure>> {
    measure(rig, Kind::JsonLines)
}

pub fn csv(rig: &Rig) -> Result<Vec<Figure>> {
    measure(rig, Kind::Csv)
}

pub fn narrow_csv(rig: &Rig) -> Result<Vec<Figure>> {
    measure(rig, Kind::NarrowCsv)
}

fn measure(rig: &Rig, kind: Kind) -> Result<Vec<Figure>> {
    let file = EventFile::kept_or_made(kind, rig.scaled(1_000_000_000))?;
    let (bytes, results) = (fs::metadata(&file.path)?.len() as f64, rig.path(RESULTS));
    // The scratch folder is beside the file's, and a relative path has no spaces.
    let input = format!("../data/{}", file.path.file_name().context("no file name")?.display());
    let ours = |run: fn(&Rig, &str) -> Result<Run>| {
        load(&file.path)?;
        let run = run(rig, &format!("--input {input} --window tumbling:{}ms {QUERY}", kind.window()))?;
        file.check(&results).context(MILLRACE)?;
        Ok(Some(run.cost))
    };
    let duckdb = || {
        load(&file.path)?;
        _ = fs::remove_file(&results);
        let cost = peers::duckdb(rig, kind.name(), &file.path, &results)?;
        file.check(&results).context("DuckDB")?;
        Ok(cost)
    };
    let turns =
        Turns::take(rig.runs, [&|| ours(Rig::run), &|| ours(Rig::run_on_one_core), &|| rig.unless_alone(duckdb)])?;
    let rate =
        |name, index: usize| turns.figure(name, Unit::MegabytesPerSecond, |all| Some(bytes / all[index]?.seconds));
    Ok(vec![
        rate("read, Millrace", 0).bar_of(MILLRACE),
        rate("read, Millrace on one core", 1),
        rate("read, DuckDB", 2).bar_of("DuckDB"),
        turns.figure("peak memory, Millrace", Unit::Megabytes, |&[ours, ..]| Some(ours?.memory)),
        turns.figure("peak memory, DuckDB", Unit::Megabytes, |&[.., duckdb]| Some(duckdb?.memory)),
        turns
            .figure("rate ÷ DuckDB's", Unit::Times, |&[ours, _, duckdb]| Some(duckdb?.seconds / ours?.seconds))
            .at_least(2.5),
        turns
            .figure("peak memory ÷ DuckDB's", Unit::Times, |&[ours, _, duckdb]| Some(ours?.memory / duckdb?.memory))
            .at_most(0.25),
        turns
            .figure("rate on two cores ÷ on one", Unit::Times, |&[two, one, _]| Some(one?.seconds / two?.seconds))
            .at_least(1.85),
    ])
}
