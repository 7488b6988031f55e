//! From a topic through a window to a topic, beside Flink on the same broker.

use std::cell::Cell;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::broker::Broker;
use crate::event_file::{EventFile, Kind};
use crate::figure::{Figure, Unit};
use crate::peers::FLINK;
use crate::rig::{RESULTS, Rig};
use crate::turns::Turns;

const FLINKS_SCRIPT: &str = include_str!("../../peers/flink/kafka.sql");
const WINDOWS: &str = "--time time --key user --lag 1s --window tumbling:10m --agg count --agg sum:amount";
/// It tells any two results apart that are likely to differ.
const SUMMARY: &str = "--key user --agg count --agg sum:count --agg sum:sum_amount --agg max:sum_amount";

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let (file, broker) = (EventFile::kept_or_made(Kind::JsonLines, rig.scaled(600_000_000))?, Broker::start(rig)?);
    let path = format!("../data/{}", file.path.file_name().context("no file name")?.display());
    let events = rig.run_into(&broker.topic("events"), &format!("--input {path}"))?.stat("records")?;
    rig.run_into("expected.csv", &format!("--input {path} {WINDOWS}"))?;
    let summary =
        |input: &str| rig.run(&format!("--input {input} {SUMMARY}")).and_then(|_| Ok(fs::read(rig.path(RESULTS))?));
    let (expected, outputs) = (summary("expected.csv")?, Cell::new(0));

    // Each run has a new topic, which is made before it is timed.
    fs::write(rig.path("nothing.csv"), "n\n")?;
    let checked = |run: &dyn Fn(&str) -> Result<f64>| {
        let name = format!("results-{}", outputs.replace(outputs.get() + 1));
        rig.run_into(&broker.topic(&name), "--input nothing.csv")?;
        let seconds = run(&name)?;
        ensure!(summary(&format!("{} --kafka-stop-at-end", broker.topic(&name)))? == expected, "{name} has other rows");
        Ok(Some(seconds))
    };
    let ours = |flags: &str| {
        checked(&|name| {
            let input = format!("--input {} --kafka-stop-at-end", broker.topic("events"));
            let saving = format!("--checkpoint {name} --checkpoint-every 1s");
            Ok(rig.run_into(&broker.topic(name), &format!("{input} {WINDOWS} {saving} {flags}"))?.cost.seconds)
        })
    };
    let flink = || {
        checked(&|name| {
            fs::write(rig.path("kafka.sql"), FLINKS_SCRIPT.replace("$BROKERS", &broker.address))?;
            Ok(FLINK.script(rig, "kafka.sql", name)?.seconds)
        })
    };
    // A broker's first transaction makes its tables.
    ours("--kafka-exactly-once")?;
    let beside = || Ok(rig.unless_alone(flink)?.flatten());
    let turns = Turns::take(rig.runs, [&|| ours(""), &|| ours("--kafka-exactly-once"), &beside])?;
    Ok(vec![
        turns.figure("events, Millrace", Unit::MillionsPerSecond, |&[ours, ..]| Some(events / ours?)),
        turns
            .figure("rate exactly once ÷ Flink's", Unit::Times, |&[_, once, flink]| Some(flink? / once?))
            .at_least(5.0),
        turns
            .figure("rate lost to exactly once", Unit::Percent, |&[plain, once, _]| Some(1.0 - plain? / once?))
            .at_most(0.2),
    ])
}
