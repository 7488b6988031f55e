//! Files of different times must wait for each other, or the later ones' windows pile up.

use std::fs;

use anyhow::Result;

use super::FLAT;
use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::rig::Rig;
use crate::sequence::Sequence;
use crate::turns::Turns;

const DAY: i64 = 86_400_000;
const NEW_YEAR_2023: i64 = 1_672_531_200_000;

pub fn year_apart(rig: &Rig) -> Result<Vec<Figure>> {
    let input = Sequence { events: rig.scaled(5_000_000), keys: 10_000, rate: 10_000, start: NEW_YEAR_2023 };
    all_against_first(rig, Job::counting(input, 1000, 1000), &[0, 365])
}

pub fn daily(rig: &Rig) -> Result<Vec<Figure>> {
    let input = Sequence { events: rig.scaled(43_200).min(86_400), keys: 1000, rate: 1, start: NEW_YEAR_2023 };
    all_against_first(rig, Job::counting(input, 1_800_000, 1_800_000), &Vec::from_iter(0..365))
}

/// Writes the job's events once for each of `days`, moved on by that many.
fn all_against_first(rig: &Rig, job: Job, days: &[i64]) -> Result<Vec<Figure>> {
    let (folder, mut all_rows, first_rows) = (rig.path("days"), Vec::new(), job.expected());
    fs::create_dir_all(&folder)?;
    for day in days {
        let input = Sequence { start: job.input.start + day * DAY, ..job.input };
        input.write_csv(&folder.join(format!("{day}.csv")))?;
        all_rows.extend(Job { input, ..job }.expected());
    }
    let flags = |input| format!("--input {input} --time time --key n --lag 1s {}", job.query_flags());
    let first = || Ok(rig.run_and_check(&flags("days/0.csv"), &first_rows)?.cost);
    let turns = Turns::take(rig.runs, [&first, &|| Ok(rig.run_and_check(&flags("days"), &all_rows)?.cost)]);
    fs::remove_dir_all(folder)?;
    let (turns, name) = (turns?, format!("peak memory, {} files", days.len()));
    Ok(vec![
        turns.figure(&name, Unit::Megabytes, |[_, all]| all.memory),
        turns.figure(name + " ÷ one", Unit::Times, |[first, all]| all.memory / first.memory).at_most(FLAT),
    ])
}
