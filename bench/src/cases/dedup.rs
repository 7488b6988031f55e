use std::fs::{self, File};
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};

use crate::digest::uuid;
use crate::figure::{Figure, Unit};
use crate::rig::{RESULTS, Rig};
use crate::turns::Turns;

/// One id in this many comes again later.
const REPEATS: u64 = 10;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let ids = rig.scaled(10_000_000);
    let mut file = BufWriter::new(File::create(rig.path("ids.csv"))?);
    writeln!(file, "time,id")?;
    for number in 0..ids {
        for id in [number].into_iter().chain(number.is_multiple_of(REPEATS).then_some(number / 2)) {
            writeln!(file, "{},{}", 1_700_000_000_000 + number, uuid(id))?;
        }
    }
    file.into_inner()?.sync_all()?;
    let run = |flags: &str, expected: u64| {
        let run = rig.run(&format!("--input ids.csv --time time --lag 1s {flags} --agg count:id"))?;
        let results = fs::read_to_string(rig.path(RESULTS))?;
        ensure!(results.lines().last() == Some(&expected.to_string()), "the count is not {expected}: {results}");
        Ok(run.cost)
    };
    let turns = Turns::take(rig.runs, [&|| run("", ids + ids.div_ceil(REPEATS)), &|| run("--dedup id", ids)])?;
    fs::remove_file(rig.path("ids.csv"))?;
    Ok(vec![
        turns.figure("ids", Unit::MillionsPerSecond, |[_, with]| ids as f64 / with.seconds),
        turns
            .figure("more peak memory, for each id", Unit::Bytes, |[without, with]| {
                (with.memory - without.memory) / ids as f64
            })
            .at_most(64.0),
    ])
}
