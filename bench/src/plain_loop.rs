//! The limit: threads that count a sequence's keys in hash tables, with no Wasm, windows or engine.

use std::fs::{self, File};
use std::io::{BufWriter, Write, stdout};
use std::process::Command;
use std::{env, thread};

use anyhow::{Result, ensure};
use hashbrown::HashMap;
use strength_reduce::StrengthReducedU32;

use crate::process::{Cost, Process};
use crate::rig::{RESULTS, Rig, THREADS};
use crate::sequence::{Sequence, scatter};

/// Prints what `host run --agg count` does for the same events.
pub fn count_and_print(events: u64, keys: u32) -> Result<()> {
    // The plugin avoids a division in the same way.
    let divisor = StrengthReducedU32::new(keys);
    let count = move |first: u64| {
        let mut counts = HashMap::<u32, u64>::new();
        for index in (first..events).step_by(THREADS as usize) {
            *counts.entry(scatter(index) % divisor).or_default() += 1;
        }
        counts
    };
    let threads: Vec<_> = (0..THREADS).map(|first| thread::spawn(move || count(first))).collect();
    let mut totals = vec![0; keys as usize];
    for thread in threads {
        thread.join().expect("counting cannot fail").into_iter().for_each(|(key, count)| totals[key as usize] += count);
    }
    let mut output = BufWriter::new(stdout().lock());
    writeln!(output, "n,count")?;
    for (key, count) in totals.into_iter().enumerate().filter(|&(_, count)| count > 0) {
        writeln!(output, "{key},{count}")?;
    }
    Ok(output.flush()?)
}

pub struct PlainLoop<'a> {
    rig: &'a Rig,
    input: Sequence,
}

impl<'a> PlainLoop<'a> {
    const TOTALS: &'static str = "totals.csv";

    /// Checks that the loop and Millrace see the same events: each key's total must agree.
    pub fn checked(rig: &'a Rig, input: Sequence) -> Result<Self> {
        let plain = Self { rig, input };
        plain.run()?;
        rig.run(&format!("{} --agg count", input.flags()))?;
        let agree = fs::read(rig.path(Self::TOTALS))? == fs::read(rig.path(RESULTS))?;
        ensure!(agree, "the plain loop and Millrace have different totals");
        Ok(plain)
    }

    pub fn run(&self) -> Result<Cost> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--plain-loop", &self.input.events.to_string(), &self.input.keys.to_string()]);
        Process::start(command.stdout(File::create(self.rig.path(Self::TOTALS))?))?.finish()
    }
}
