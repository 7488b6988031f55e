//! The files that a run reads and writes: checked before any is touched.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use millrace_checkpoint::Lease;
use millrace_connector::file::{FileSink, NOWHERE, covers, resolve};
use millrace_connector::{Distribution, Target};
use millrace_plan::logical::{InputKind, Operation, Read};
use millrace_plan::resume::StartPoint;
use millrace_plan::{LogicalPlan, Options, Output, Plan};
use millrace_runtime::Topology;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

/// Refuses a job that would write over its input, or write two things to one file.
pub fn require_separate_files(job: &LogicalPlan, plan: &Plan) -> Result<()> {
    require_separate_names(plan)?;
    let outputs = plan.outputs.iter().filter_map(|output| output.target.path()).chain(plan.options.stats.as_deref());
    let mut written = BTreeSet::new();
    for path in outputs.map(resolve).filter(|path| !path.starts_with("/dev")) {
        ensure!(written.insert(path.clone()), "{} is named for two outputs", path.display());
    }
    let existing = plan.outputs.iter().flat_map(|output| output.target.existing());
    let results = BTreeSet::from_iter(existing.map(|path| resolve(&path)).chain(written.iter().cloned()));
    let mut inputs = plan.splits.iter().filter_map(|split| split.kind.location()?.path());
    if let Some(input) = inputs.find(|input| results.contains(&resolve(input))) {
        bail!("{} is both an input and an output; write the results elsewhere", input.display());
    }
    if let Some(own) = files_of_job(job).find(|path| results.contains(&resolve(path))) {
        bail!("{} is both a part of the job and an output; write the results elsewhere", own.display());
    }
    for node in &job.nodes {
        let Operation::Table(table) = &node.operation else { continue };
        for input in table.inputs.iter().flat_map(|input| input.kind.paths()) {
            if let Some(path) = results.iter().find(|path| covers(input, path)) {
                bail!("{} is both a table to look up in and an output; write the results elsewhere", path.display());
            }
        }
    }
    let reads =
        job.nodes.iter().filter_map(|node| if let Operation::Read(read) = &node.operation { Some(read) } else { None });
    for pattern in reads.flat_map(Read::subscriptions).map(|input| &input.topic).filter(|topic| topic.is_pattern()) {
        if let Some(output) =
            plan.outputs.iter().find(|output| matches!(&output.target, Target::Topic(topic) if pattern.covers(topic)))
        {
            bail!("{} would be read back, since it matches {pattern}", output.target);
        }
    }
    for input in followed_inputs(job) {
        if let Some(path) = written.iter().find(|path| covers(input, path)) {
            bail!("{} would be read back by --follow; write it outside {input}", path.display());
        }
    }
    Ok(())
}

fn require_separate_names(plan: &Plan) -> Result<()> {
    let stats = plan.options.stats.clone().map(|path| Target::Files(FileSink::File(path)));
    let targets = plan.outputs.iter().map(|output| &output.target).chain(&stats);
    let is_device = |target: &&Target| target.path().is_some_and(|path| resolve(path).starts_with("/dev"));
    let named = Vec::from_iter(
        targets.filter(|target| !is_device(target)).filter_map(|target| Some((target, target.names()?))),
    );
    for (index, (target, names)) in named.iter().enumerate() {
        let is_other =
            |other: &Target| other.path().is_none() || other.path().map(resolve) != target.path().map(resolve);
        if let Some((other, _)) = named[..index].iter().find(|(other, others)| is_other(other) && names.meets(others)) {
            bail!("{other} and {target} could name the same file; give each a folder or a prefix of its own");
        }
    }
    Ok(())
}

/// Its script or its job file.
fn files_of_job(job: &LogicalPlan) -> impl Iterator<Item = &Path> {
    job.steps.iter().filter_map(|step| Some(Path::new(&step.location.as_ref()?.file)))
}

fn followed_inputs(job: &LogicalPlan) -> Vec<&String> {
    let mut followed = Vec::new();
    for node in &job.nodes {
        let Operation::Read(read) = &node.operation else { continue };
        for input in &read.inputs {
            if let InputKind::Files { paths, follow: true, .. } = &input.kind {
                followed.extend(paths);
            }
        }
    }
    followed
}

/// Refuses what a checkpoint cannot cover.
pub fn require_replayable(plan: &Plan) -> Result<()> {
    if let Some(pipe) = plan.splits.iter().filter_map(|split| split.kind.location()).find(|location| location.is_pipe())
    {
        bail!("{} cannot be read again after a crash, so --checkpoint cannot cover it", pipe.name());
    }
    let is_special = |path: &Path| path.exists() && !path.is_file() && path != NOWHERE;
    if let Some(path) =
        plan.outputs.iter().filter_map(|output| Some(output.target.files()?.part(0))).find(|path| is_special(path))
    {
        bail!("{} is not a regular file, so --checkpoint cannot write it exactly once", path.display());
    }
    Ok(())
}

/// The outputs that no earlier run of the job has written to.
fn new_outputs<'a>(plan: &'a Plan, start: &StartPoint) -> impl Iterator<Item = &'a Output> {
    // A table that is upserted leaves nothing in a checkpoint.
    let resumes = start.checkpoint.is_some();
    let is_resumed_table = move |output: &Output| resumes && matches!(output.target, Target::Database(_));
    let unbegun = plan.outputs.iter().zip(&start.outputs).filter(|(_, state)| !state.is_begun());
    unbegun.map(|(output, _)| output).filter(move |output| !is_resumed_table(output))
}

pub fn require_unused_outputs(plan: &Plan, start: &StartPoint) -> Result<()> {
    // A name with braces may also fit the files that the job wrote under its last one.
    let has_earlier_files =
        start.retired_outputs.iter().any(|output| output.spool.is_some() || !output.files.is_empty());
    let is_template = |output: &&Output| matches!(&output.target, Target::FileSet(set) if set.address.contains('{'));
    for output in new_outputs(plan, start).filter(is_template).filter(|_| has_earlier_files) {
        ensure!(
            output.sink.require_unused().is_ok(),
            "{} could name files that are there, which may be this job's own results; move them, or give it another folder",
            output.target
        );
    }
    new_outputs(plan, start).try_for_each(|output| output.sink.require_replaceable())?;
    new_outputs(plan, start).filter(|output| !output.overwrite).try_for_each(|output| output.sink.require_unused())?;
    if plan.results().iter().any(|output| output.overwrite) {
        return Ok(());
    }
    if let Some(path) = &plan.options.rejects
        && start.outputs.last().is_some_and(|state| !state.is_begun())
    {
        require_own_kind(path, "--rejects", &["reason", "split", "position", "error", "record"])?;
    }
    let stats_fields = ["records", "events", "late", "bad", "rows", "seconds", "finished"];
    plan.options.stats.iter().try_for_each(|path| require_own_kind(path, "--stats", &stats_fields))
}

/// Refuses a file that is there, unless it is empty or begins with an object that has the `fields` that the flag writes.
fn require_own_kind(path: &Path, flag: &str, fields: &[&str]) -> Result<()> {
    if !path.is_file() || resolve(path).starts_with("/dev") || path.starts_with("/dev") {
        return Ok(());
    }
    let file = File::open(path).with_context(|| format!("{flag}: cannot read {}", path.display()))?;
    let first = Deserializer::from_reader(BufReader::new(file)).into_iter::<BTreeMap<String, IgnoredAny>>().next();
    ensure!(
        first.is_none_or(|object| object.is_ok_and(|object| fields.iter().all(|&field| object.contains_key(field)))),
        "{flag}: {} holds something else; name another file, or add --overwrite to replace it",
        path.display()
    );
    Ok(())
}

/// Empties the outputs, except those that the job resumes.
pub fn begin_outputs(plan: &Plan, start: &StartPoint, topology: Topology) -> Result<()> {
    let Options { checkpoint, lease, .. } = &plan.options;
    let lease = checkpoint.as_ref().zip(*lease).map(|(store, number)| Lease::new(store, number)).transpose()?;
    for output in new_outputs(plan, start) {
        let writers = if output.sink.distribution() == Distribution::EveryWorker { topology.all_workers() } else { 1 };
        output.sink.begin(if checkpoint.is_some() { writers } else { 0 }, lease.as_ref())?;
    }
    Ok(())
}
