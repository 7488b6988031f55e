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
mod stand_ins;
mod step;
mod variables;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
pub use files::JobFiles;
pub use job_file::json_schema;
use millrace_connector::require_known_store;
use millrace_plan::logical::{self, Location};
use millrace_plan::{LogicalPlan, Options, SavedInputs};
use millrace_plugin::PluginRegistry;
pub use sql::{Piece, Purpose, function_list, pieces, without_secrets, words};
pub use stand_ins::StandIns;
pub use step::Step;
use step::{NamedStep, Role};
pub use variables::{Variables, is_name};

/// What messages call SQL that is in no file.
const QUERY: &str = "the query";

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
    flags.sql = flags.sql.map(|query| files.variables.fill_sql(QUERY, &query)).transpose()?;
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
            let script = files.text(file)?;
            let step = Step {
                sql: Some(files.variables.fill_sql(&location.file, &script)?),
                plugin: std::mem::take(&mut plugins),
                ..flags.take_table_defaults()
            };
            vec![NamedStep::new(logical::Step::MAIN.into(), step, Some(location))]
        }
        Some(file) => job_file::read(file, &files.text(file)?, &mut files.variables)?,
    };
    let tables = steps_used_as_tables(&steps, file)?;
    if file.is_some() && flags != Step::default() {
        apply_to_printing_step(flags, &mut steps, &tables)?;
    }
    add_named_tables(&files.tables, &mut steps)?;
    options.tz = options.tz.or(zone_of(&steps)?);
    for named in &steps {
        sql_source(named, file)?.map_or(Ok(()), |source| sql::apply_settings(&source, &mut options))?;
    }
    options.plugins.job_folder = file.and_then(Path::parent).filter(|folder| *folder != Path::new("")).map(Into::into);
    let mut registry = options.registry()?;
    for (place, digest) in &saved.digests {
        registry.saved_digests.insert(place.clone(), digest.parse()?);
    }
    if let Some(plugins) = &files.brought {
        registry.files.extend(plugins.iter().map(|code| (code.origin.clone(), code.clone())));
        registry.may_read = false;
    }
    let job = LogicalPlan {
        streamed_tables: Vec::new(),
        digests: Default::default(),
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
    let mut job = lower::plan(steps, &tables, file, builder)?;
    job.digests = registry.digests.iter().map(|(place, digest)| (place.clone(), digest.to_string())).collect();
    Ok((job, registry))
}

/// Adds a step for each `--table`, which takes the same flags as a quoted path.
fn add_named_tables(tables: &[(String, String)], steps: &mut Vec<NamedStep>) -> Result<()> {
    for (name, input) in tables {
        ensure!(
            steps.iter().any(|named| named.step.sql.is_some()),
            "--table names an input for SQL, and the job has none"
        );
        ensure!(
            steps.iter().all(|named| !named.name().eq_ignore_ascii_case(name)),
            "--table {name}: the job has a table or a step of this name already"
        );
        let Step { time_format, encoding, year, .. } = steps[0].of_tables.clone();
        let step = Step { input: vec![input.clone()], time_format, encoding, year, ..Step::default() };
        steps.push(NamedStep { role: Role::Table(Vec::new()), ..NamedStep::new(name.clone(), step, None) });
    }
    Ok(())
}

fn is_sql(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// A step's SQL, if it has some. `file` is the job's.
fn sql_source<'a>(named: &'a NamedStep, file: Option<&Path>) -> Result<Option<sql::Source<'a>>> {
    let name = match file {
        None => QUERY.into(),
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
