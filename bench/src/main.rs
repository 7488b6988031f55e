//! Times the real `host` binary and checks its results. `bench/README.md` has the method.

mod auctions;
mod broker;
mod cases;
mod chart;
mod digest;
mod event_file;
mod feed;
mod figure;
mod job;
mod page;
mod peers;
mod plain_loop;
mod postgres;
mod process;
mod rig;
mod rows;
mod sequence;
mod settings;
mod turns;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::cases::{Case, OWN_CASES, PEER_CASES};
use crate::chart::Panel;
use crate::rig::Rig;
use crate::settings::Settings;

/// Times the `host` binary beside this one, or the one that MILLRACE_HOST names, and prints a Markdown table
#[derive(Parser)]
struct Arguments {
    /// The cases to run [default: those that need no peer]
    #[arg(value_name = "CASE", value_parser = case_names())]
    cases: Vec<String>,

    /// If no case is named, run those beside Jet, Flink, DuckDB, Polars and ClickHouse
    #[arg(long)]
    peers: bool,

    /// Draw Millrace and its peers in this SVG file
    #[arg(long, value_name = "FILE", conflicts_with = "alone")]
    chart: Option<PathBuf>,

    #[command(flatten)]
    settings: Settings,

    /// Be the plain loop, which has a process of its own as every contender has.
    #[arg(long, hide = true, num_args = 2, value_names = ["EVENTS", "KEYS"])]
    plain_loop: Vec<u32>,
}

fn case_names() -> PossibleValuesParser {
    PossibleValuesParser::new(cases::all().map(|case| PossibleValue::new(case.name).help(case.about)))
}

impl Arguments {
    fn selected(&self) -> Vec<&'static Case> {
        match self.cases[..] {
            [] => Vec::from_iter(if self.peers { PEER_CASES } else { OWN_CASES }),
            _ => cases::all().filter(|case| self.cases.iter().any(|name| name == case.name)).collect(),
        }
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let [events, keys] = arguments.plain_loop[..] {
        return plain_loop::count_and_print(events.into(), keys);
    }
    let scale = arguments.settings.scale;
    ensure!((0.01..=20.0).contains(&scale), "--scale must be from 0.01 to 20");
    let (mut rig, started) = (Rig::new(arguments.settings.clone())?, Instant::now());
    if scale != 1.0 {
        println!("At scale {scale}. The targets are for scale 1.\n");
    }
    println!("{}", figure::HEADER);
    let (mut panels, mut failed) = (Vec::new(), Vec::new());
    for case in arguments.selected() {
        rig.runs = rig.settings.runs.map_or(case.runs, NonZeroUsize::get);
        match (case.measure)(&rig) {
            Ok(mut figures) => {
                figures.retain(|figure| figure.is_measured());
                figures.iter().for_each(|figure| println!("| {} {figure}", case.name));
                panels.push(Panel { title: case.about, figures });
            }
            Err(error) => {
                eprintln!("{} failed: {error:#}", case.name);
                failed.push(case.name);
            }
        }
    }
    eprintln!("took {} s", started.elapsed().as_secs());
    let charted = arguments.chart.map_or(Ok(()), |path| chart::write(&path, panels));
    ensure!(failed.is_empty(), "no figures from {}", failed.join(", "));
    charted
}
