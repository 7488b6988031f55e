//! `host test PLUGIN`: runs each role of a plugin on a sample, shows what it gives, and checks its contract.

mod aggregate;
mod processor;
mod rows;
mod sink;
mod source;

use anyhow::{Context, Result, anyhow};
use millrace_frontend::{self as frontend, Step};
use millrace_plan::{Inputs, Options, Plan, SavedInputs};
use millrace_plugin::{Role, StepOptions};

use super::say;
use crate::cli::Mistake;

/// How many records or rows are shown.
const SHOWN: usize = 10;

/// Shows a check that holds, and fails on one that does not.
fn check(holds: bool, promise: &str) -> Result<()> {
    anyhow::ensure!(holds, "the plugin breaks its contract, which is that {promise}");
    say(&format!("ok: {promise}"))
}

pub fn run(subject: String, mut step: Step, options: Options) -> Result<()> {
    let mut registry = options.registry().map_err(Mistake)?;
    let roles: Vec<Role> = registry.load(&subject).map_err(Mistake)?.roles.keys().copied().collect();
    let refuse = |cause: &'static str| Err(Mistake(anyhow!(cause)).into());
    if step.window.is_some() || step.reduces() && !roles.contains(&Role::Aggregate) {
        return refuse("`host test` takes no window or aggregate of other plugins; use `host run` for a whole job");
    } else if roles == [Role::Aggregate] && step.agg.is_empty() {
        return refuse("say what to try it on, as in --agg NAME:FIELD");
    } else if roles == [Role::Function] && step.lets.is_empty() {
        return refuse("say what to try it on, as in --let 'value=NAME(FIELD)'");
    }
    if roles.contains(&Role::Source) {
        source::test(&registry.configure(&subject, Role::Source, &StepOptions::default()).map_err(Mistake)?)?;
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
    // A sample is read as far as it goes.
    step.follow = false;
    // As the first processor, it gets the events just as they are extracted.
    step.plugin.insert(0, subject.clone());
    let (job, mut own_registry) =
        frontend::logical_plan(None, step, options, false, SavedInputs::NONE, &mut Default::default())
            .map_err(Mistake)?;
    let inputs = Inputs::Inspect { workers: 1, may_wait: false, saved: SavedInputs::NONE };
    let plan = Plan::new(&job, &mut own_registry, inputs).map_err(Mistake)?;
    rows::test(&subject, &plan, plan.splits.first().context("the sample is empty")?, &mut registry)
}
