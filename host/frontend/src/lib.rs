//! From flags, a job file or SQL to a logical plan. Flags are a job of one step.
//!
//! Inputs are looked at only where names depend on their fields, as in a join or a query, and are not used up.

mod builder;
mod chain;
mod changes;
mod checks;
mod files;
mod input;
mod job_file;
mod lower;
mod schemas;
mod sql;
mod step;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
pub use files::JobFiles;
pub use job_file::json_schema;
use millrace_connector::require_known_store;
use millrace_plan::logical::{self, Location};
use millrace_plan::{LogicalPlan, Options, SavedInputs};
use millrace_plugin::PluginRegistry;
pub use sql::function_list;
use step::NamedStep;
pub use step::Step;

/// Also returns the plugins that it loaded. With `may_wait`, it waits for live input whose fields it must know.
pub fn logical_plan(
    file: Option<&Path>,
    mut flags: Step,
    mut options: Options,
    may_wait: bool,
    saved: &SavedInputs,
    files: &mut JobFiles,
) -> Result<(LogicalPlan, PluginRegistry)> {
    let store = options.checkpoint.as_ref().map(|store| store.to_string_lossy());
    store.map_or(Ok(()), |store| require_known_store(&store))?;
    let mut plugins = if file.is_some() { std::mem::take(&mut flags.plugin) } else { Vec::new() };
    let mut steps = match file {
        None => vec![NamedStep::new(logical::Step::MAIN.into(), flags.clone(), None)],
        Some(file) if flags != flags_beside(file, &flags) => bail!(
            "{} is taken for a job file, whose steps cannot also be given as flags. If it is data, put --input before \
             it; if the shell expanded a pattern, put that in quotes",
            file.display()
        ),
        Some(file) if is_sql(file) => {
            let location = Location {
                file: file.display().to_string(),
                line: 1,
                lines_of_keys: Default::default(),
                is_sql: true,
                takes_flags: false,
            };
            let step = Step {
                sql: Some(files.text(file)?),
                plugin: std::mem::take(&mut plugins),
                ..flags.take_table_defaults()
            };
            vec![NamedStep::new(logical::Step::MAIN.into(), step, Some(location))]
        }
        Some(file) => job_file::read(file, &files.text(file)?)?,
    };
    let tables = steps_used_as_tables(&steps, file)?;
    if file.is_some() && flags != Step::default() {
        apply_to_printing_step(flags, &mut steps, &tables)?;
    }
    options.tz = options.tz.or(zone_of(&steps)?);
    for named in &steps {
        sql_source(named, file)?.map_or(Ok(()), |source| sql::apply_settings(&source, &mut options))?;
    }
    options.plugins.job_folder = file.and_then(Path::parent).filter(|folder| *folder != Path::new("")).map(Into::into);
    let mut registry = options.registry()?;
    if let Some(plugins) = &files.brought {
        registry.files.extend(plugins.iter().map(|code| (code.origin.clone(), code.clone())));
        registry.may_read = false;
    }
    let job = LogicalPlan {
        streamed_tables: Vec::new(),
        steps: Vec::new(),
        nodes: Vec::new(),
        callables: Vec::new(),
        sources: Vec::new(),
        options,
        planned_at: millrace_data::Time::now(),
    };
    let mut builder = builder::Builder { job, registry: &mut registry, may_wait, saved, files };
    for origin in &plugins {
        builder.load(origin, None)?;
        ensure!(
            builder.job.callables.iter().any(|callable| callable.origin == *origin),
            "beside a job file, --plugin takes functions and aggregates; name {origin} in the step that it belongs to"
        );
    }
    let job = lower::plan(steps, &tables, file, builder)?;
    Ok((job, registry))
}

fn is_sql(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// A step's SQL, if it has some. `file` is the job's.
fn sql_source<'a>(named: &'a NamedStep, file: Option<&Path>) -> Result<Option<sql::Source<'a>>> {
    let name = match file {
        None => "the query".into(),
        Some(file) if is_sql(file) => file.display().to_string(),
        Some(_) => format!("{}, in its query", named.at("sql")),
    };
    named.step.sql.as_ref().map(|text| sql::Source::new(name, text)).transpose()
}

/// The names of the steps that a join or a query takes.
fn steps_used_as_tables(steps: &[NamedStep], file: Option<&Path>) -> Result<BTreeSet<String>> {
    let mut used = BTreeSet::new();
    for named in steps {
        used.extend(named.step.join.as_ref().map(|join| join.with.clone()));
        let tables = sql_source(named, file)?.as_ref().map_or(Ok(Vec::new()), sql::tables_named)?;
        let others = steps.iter().map(NamedStep::name).filter(|name| *name != named.name());
        used.extend(others.filter(|name| tables.iter().any(|table| table.eq_ignore_ascii_case(name))).map(Into::into));
    }
    Ok(used)
}

/// Those that may stand beside a job's file.
fn flags_beside(file: &Path, flags: &Step) -> Step {
    Step {
        format: flags.format.clone(),
        output: flags.output.clone(),
        header: flags.header.clone(),
        early: flags.early,
        changes: flags.changes,
        primary_key: flags.primary_key.clone(),
        ..if is_sql(file) { flags.clone().take_table_defaults() } else { Step::default() }
    }
}

fn apply_to_printing_step(flags: Step, steps: &mut [NamedStep], tables: &BTreeSet<String>) -> Result<()> {
    let taken =
        BTreeSet::from_iter(steps.iter().flat_map(|named| named.step.from.clone()).chain(tables.iter().cloned()));
    let prints = |named: &&mut NamedStep| match named.step.output.as_deref() {
        Some(output) => output == "-",
        None => named.step.format.is_some() || !taken.contains(named.name()),
    };
    match &mut Vec::from_iter(steps.iter_mut().filter(prints))[..] {
        [NamedStep { step, .. }] => {
            // A new output has the format of its own extension, unless one is named with it.
            if flags.format.is_some() || flags.output.is_some() {
                step.format = flags.format;
            }
            step.header.extend(flags.header);
            step.primary_key.extend(flags.primary_key);
            step.changes = flags.changes.or(step.changes);
            (step.output, step.early) = (flags.output.or(step.output.take()), flags.early.or(step.early));
            Ok(())
        }
        printing => bail!(
            "--format, --output, --changes and --early apply to the one step that prints to standard output, but {} do",
            if printing.is_empty() { "none".into() } else { printing.len().to_string() }
        ),
    }
}

fn zone_of(steps: &[NamedStep]) -> Result<Option<String>> {
    let mut zones = steps.iter().filter_map(|named| Some((named, named.step.tz.as_ref()?)));
    let Some((_, zone)) = zones.next() else { return Ok(None) };
    if let Some((other, _)) = zones.find(|(_, other)| *other != zone) {
        bail!("{}: a job has one zone, and another step names {zone}", other.at("tz"));
    }
    Ok(Some(zone.clone()))
}
