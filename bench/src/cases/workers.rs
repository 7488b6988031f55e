//! What more workers cost each other. They share the same two cores, so this is counted, and not timed.

use anyhow::Result;

use super::everyday::tables_at;
use crate::figure::{Figure, Unit};
use crate::rig::Rig;
use crate::turns::Turns;

const WORKERS: [u64; 3] = [2, 16, 64];

/// Each with the file that it reads.
const JOBS: [(&str, &str, &str); 3] = [
    ("windows", "sensors.csv", "--time time --lag 1s --window tumbling:1m --key site --agg avg:temperature"),
    ("a filter", "sensors.csv", "--where battery<5"),
    ("dedup", "trades.parquet", "--time time --dedup account --agg sum:qty"),
];

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let (folder, mut figures) = (tables_at(rig.settings.scale)?, Vec::new());
    for (job, file, flags) in JOBS {
        let mut arguments = Vec::from_iter(flags.split(' ').map(String::from));
        arguments.push(format!("--input={}", folder.join(file).display()));
        let arguments = &arguments;
        let [few, more, most] = WORKERS.map(|workers| move || rig.finish(rig.start_with(arguments, workers)?));
        let turns = Turns::take(rig.runs, [&few, &more, &most])?;
        for (index, workers) in WORKERS.into_iter().enumerate() {
            let per = |name: &str, count: &str, unit: &str, divisor: u64| {
                turns.figure(format!("{job}, {workers} workers: {name}"), Unit::Times, |runs| {
                    let stat =
                        |name: &str| runs[index].stat(&format!("traffic/{name}")).ok().filter(|&count| count > 0.0);
                    Some(stat(count)? / stat(unit)? / divisor as f64)
                })
            };
            let of_round = |count| per(&format!("{count} ÷ rounds ÷ workers"), count, "rounds", workers);
            figures.extend(["messages", "sleeps", "locks"].map(of_round));
            figures.push(per("rows ÷ batches exchanged", "rows", "batches", 1));
            if index > 0 {
                let name = format!("{job}, {workers} workers: processor time ÷ that of 2");
                figures.push(
                    turns
                        .figure(name, Unit::Times, |runs| runs[index].cost.cpu_seconds / runs[0].cost.cpu_seconds)
                        .at_most(1.5),
                );
            }
        }
    }
    Ok(figures)
}
