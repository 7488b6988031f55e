use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::figure::{Figure, Unit};
use crate::rig::{RESULTS, Rig};
use crate::turns::Turns;

/// Each with the command that builds a project, and what that makes.
const LANGUAGES: [(&str, &str, &str); 3] = [
    ("rust", "cargo build --release --target wasm32-wasip2", "target/wasm32-wasip2/release/rust.wasm"),
    ("python", "python3 build.py", "python.wasm"),
    ("js", "npm install && npm run build", "js.wasm"),
];

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (language, build, wasm) in LANGUAGES {
        ensure!(rig.host(&format!("new {language} --role extractor --lang {language}")).output()?.status.success());
        let built = Command::new("sh").args(["-ec", build]).current_dir(rig.path(language)).output()?;
        ensure!(built.status.success(), "`{build}` failed: {}", String::from_utf8_lossy(&built.stderr));
        figures.extend(figures_of(rig, language, &format!("{language}/{wasm}"))?);
    }
    Ok(figures)
}

fn figures_of(rig: &Rig, language: &str, wasm: &str) -> Result<[Figure; 2]> {
    let many = rig.scaled(if language == "js" { 100_000 } else { 1_000_000 });
    let job = |lines: u64| {
        let mut file = BufWriter::new(File::create(rig.path(&format!("{lines}.txt")))?);
        for line in 0..lines {
            writeln!(
                file,
                "2024-03-01T10:{:02}:{:02}Z sensor-{} {}.5",
                line / 60 % 60,
                line % 60,
                line % 100,
                line % 40
            )?;
        }
        file.flush()?;
        let total = (0..lines).map(|line| (line % 40) as f64 + 0.5).sum::<f64>();
        anyhow::Ok(move || {
            let run = rig.run(&format!("--plugin {wasm} --input {lines}.txt --agg sum:celsius"))?;
            let results = fs::read_to_string(rig.path(RESULTS))?;
            let sums = results.lines().skip(1).filter_map(|row| row.rsplit(',').next()?.parse::<f64>().ok());
            ensure!(sums.sum::<f64>() == total, "the extractor in {language} gave other rows");
            Ok(run.cost)
        })
    };
    let (short, long) = (job(1)?, job(many)?);
    // This compiles it.
    short()?;
    let turns = Turns::take(rig.runs, [&short, &long])?;
    let rate =
        turns.figure(format!("{language}, lines a second of processor time"), Unit::MillionsPerSecond, |[_, long]| {
            many as f64 / long.cpu_seconds
        });
    let start =
        turns.figure(format!("{language}, a warm start to exit"), Unit::Milliseconds, |[short, _]| short.seconds);
    let target = match language {
        "python" => Some(400_000.0),
        "js" => Some(100_000.0),
        _ => None,
    };
    Ok([rate.at_least(target), start.at_most(1.0)])
}
