//! `host test JOB`: runs a job on files in place of its inputs, and compares its results with other files.

mod capture;
mod compare;
mod expected;

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use capture::Captured;
use millrace_console::count;
use millrace_frontend::{JobFiles, StandIns};
use millrace_plan::LogicalPlan;

use super::say;
use crate::cli::job::named;
use crate::cli::{JobArguments, Mistake};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Testing a job")]
pub struct Samples {
    /// A file to read in place of a table's or a step's input; repeatable
    #[arg(long, value_name = "TABLE=FILE", value_parser = named)]
    given: Vec<(String, String)>,
    /// A file with the rows that an output must get; a job's only output needs no name; repeatable
    #[arg(long, value_name = "[TABLE=]FILE")]
    expect: Vec<String>,
    /// Write those files, as CSV or JSON Lines, with the rows that the job gives
    #[arg(long, requires = "expect")]
    update: bool,
}

pub fn run(mut arguments: JobArguments, Samples { given, expect, update }: Samples) -> Result<()> {
    if arguments.options.checkpoint.is_some() {
        return Err(
            Mistake(anyhow!("a test starts from nothing and saves nothing, so it takes no --checkpoint")).into()
        );
    }
    // Some settings of a script are refused unless there is a store. This one holds nothing, and is never written.
    let no_store = tempfile::tempdir()?;
    arguments.options.checkpoint = Some(no_store.path().join("checkpoint"));
    let mut files = JobFiles { stand_ins: Some(StandIns::new(given.clone())), ..JobFiles::default() };
    let (mut job, registry) = arguments.logical_plan(false, &mut files)?;
    job.options.checkpoint = None;
    files.stand_ins.iter().try_for_each(StandIns::require_used).map_err(Mistake)?;
    let expected = files_by_output(&job, &expect).map_err(Mistake)?;
    if update {
        expected.iter().try_for_each(|(_, file)| expected::require_writable(file, &job)).map_err(Mistake)?;
    }
    let zone = job.options.tz.clone();
    let outputs = capture::run(job, registry)?;
    let mut failures = Vec::new();
    for (name, file) in &expected {
        let actual = outputs.iter().find(|output| output.step == *name).expect("the job has this output");
        if update {
            expected::write(file, actual, zone.clone())?;
        }
        if !check(actual, &expected::read(file, actual, zone.clone())?, &file.display().to_string(), update)? {
            failures.push(format!("`{name}`"));
        }
    }
    let failed = failures.join(" and ");
    ensure!(
        failures.is_empty() || !update,
        "the rows of {failed} are not read back as they were written. CSV has no empty text, and marks text that a \
         spreadsheet would run; --expect a .jsonl file instead"
    );
    ensure!(failures.is_empty(), "the rows of {failed} are not as expected");
    Ok(())
}

/// Says how an output has fared, and answers whether it has passed.
fn check(actual: &Captured, expected: &Captured, file: &str, is_updated: bool) -> Result<bool> {
    let differences = compare::differences(actual, expected);
    let rows = count(actual.rows().count() as u64, "row");
    say(&match &differences[..] {
        [] if is_updated => format!("updated: {file} has the {rows} of `{}`", actual.step),
        [] => format!("ok: `{}` has the {rows} of {file}", actual.step),
        lines => {
            format!("`{}` differs from {file} (- expected, + given by the job):\n{}", actual.step, lines.join("\n"))
        }
    })?;
    Ok(differences.is_empty())
}

fn files_by_output(job: &LogicalPlan, expect: &[String]) -> Result<Vec<(String, PathBuf)>> {
    let outputs = Vec::from_iter(capture::outputs(job).map(|node| job.steps[job.nodes[node].step].name.as_str()));
    let listed = outputs.join(", ");
    ensure!(!expect.is_empty(), "say what the job must give, with --expect TABLE=FILE; its outputs are: {listed}");
    let find = |text: &String| match (text.split_once('='), &outputs[..]) {
        (None, [only]) => Ok((only.to_string(), text.into())),
        (Some((name, file)), _) if let Some(own) = outputs.iter().find(|own| own.eq_ignore_ascii_case(name)) => {
            Ok((own.to_string(), file.into()))
        }
        _ => bail!("--expect {text} names no output of the job; its outputs are: {listed}"),
    };
    expect.iter().map(find).collect()
}
