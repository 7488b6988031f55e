//! `host test`, of a job or of a plugin.

mod job;
mod plugin;

use anyhow::{Result, anyhow};

use super::{JobArguments, Mistake};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    samples: job::Samples,
    #[command(flatten)]
    job: JobArguments,
}

/// For the argument that other commands take a job's file in.
pub fn as_subject(file: clap::Arg) -> clap::Arg {
    (file.value_name("JOB|PLUGIN").required(true))
        .help("A job's .sql or .toml file; or a plugin, whose sample is --input, or else the file here named sample.*")
}

fn say(text: &str) -> Result<()> {
    super::print(&millrace_console::printable(&format!("{text}\n")))
}

pub fn run(Arguments { samples, job }: Arguments) -> Result<()> {
    let subject = job.file.clone().unwrap_or_default();
    if subject.extension().is_some_and(|own| own.eq_ignore_ascii_case("sql") || own.eq_ignore_ascii_case("toml")) {
        return job::run(job, samples);
    }
    if samples != job::Samples::default() {
        return Err(Mistake(anyhow!("--given and --expect are for a job, whose file ends in .sql or .toml")).into());
    }
    plugin::run(subject.to_string_lossy().into(), job.step, job.options)
}
