//! `host test`: runs each role of a plugin on a sample, shows what it gives, and checks its contract.

mod processor;
mod rows;
mod source;

use anyhow::{Context, Result, anyhow};

use super::{Mistake, Planned};
use crate::job::{Job, Library, NamedStep, Options, Step, Surveyor};
use crate::plugin::Role;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A bundled plugin or a .wasm file. Its sample is --input, or else the file here named sample.*
    #[arg(value_name = "PLUGIN")]
    subject: String,
    #[command(flatten)]
    step: Step,
    #[command(flatten)]
    options: Options,
}

/// How many records or rows are shown.
const SHOWN: usize = 10;

fn say(text: &str) -> Result<()> {
    super::print(&crate::console::printable(&format!("{text}\n")))
}

/// Shows a check that holds, and fails on one that does not.
fn check(holds: bool, promise: &str) -> Result<()> {
    anyhow::ensure!(holds, "the plugin breaks its contract, which is that {promise}");
    say(&format!("ok: {promise}"))
}

pub fn run(Arguments { subject, mut step, options }: Arguments) -> Result<()> {
    if step.reduces() {
        return Err(Mistake(anyhow!("`host test` takes no window or aggregate; use `host run` for a whole job")).into());
    }
    let mut library = Library::new(&options.plugins, options.zone().map_err(Mistake)?).map_err(Mistake)?;
    let roles: Vec<Role> = library.load(&subject).map_err(Mistake)?.roles.keys().copied().collect();
    if roles.contains(&Role::Source) {
        source::test(&library.configure(&subject, Role::Source, &NamedStep::default()).map_err(Mistake)?)?;
    }
    if roles == [Role::Source] {
        return Ok(());
    }
    if step.input.is_empty() && !roles.contains(&Role::Source) {
        let sample = glob::glob("sample.*")?
            .flatten()
            .next()
            .context("there is no sample; give one with --input FILE")
            .map_err(Mistake)?;
        step.input.push(sample.to_string_lossy().into());
    }
    // As the first processor, it gets the events just as they are extracted.
    step.plugin.insert(0, subject.clone());
    let job = Job::new(None, step, options).map_err(Mistake)?;
    let Planned { plan, surveyor, .. } = Planned::new(&job, Surveyor::new(1, false)).map_err(Mistake)?;
    rows::test(&subject, &plan, surveyor.survey.splits.first().context("the sample is empty")?, &mut library)
}
