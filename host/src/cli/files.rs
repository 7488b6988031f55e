//! The files that a run writes: checked before any is touched, then opened.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Mistake;
use crate::checkpoint::{Snapshot, Store};
use crate::engine::{Records, Seat};
use crate::input::Location;
use crate::job::{Plan, Split};
use crate::output::{NOWHERE, Target, Writer};

/// Refuses a job that would write over its input, or write two things to one file.
pub fn require_separate_files(plan: &Plan, splits: &[Split]) -> Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_default();
    let outputs = plan.sinks().filter_map(|sink| sink.target.place());
    let mut written: Vec<PathBuf> =
        outputs.chain(plan.options.rejects.as_deref()).chain(plan.options.stats.as_deref()).map(real).collect();
    written.retain(|path| !path.starts_with("/dev"));
    for (index, path) in written.iter().enumerate() {
        ensure!(!written[..index].contains(path), "{} is named for two outputs", path.display());
    }
    let results: Vec<PathBuf> =
        plan.sinks().flat_map(|sink| sink.target.existing()).map(|path| real(&path)).chain(written.clone()).collect();
    if let Some(input) =
        splits.iter().filter_map(|split| split.location()?.path()).find(|input| results.contains(&real(input)))
    {
        bail!("{} is both an input and an output; write the results elsewhere", input.display());
    }
    for input in
        plan.reads.iter().flat_map(|read| &read.feeds).filter(|feed| feed.reading.follow).flat_map(|feed| &feed.inputs)
    {
        let followed = real(input.as_ref());
        let is_followed = |path: &&PathBuf| {
            path.starts_with(&followed)
                || glob::Pattern::new(&followed.to_string_lossy()).is_ok_and(|pattern| pattern.matches_path(path))
        };
        if let Some(path) = written.iter().find(is_followed) {
            bail!("{} would be read back by --follow; write it outside {input}", path.display());
        }
    }
    Ok(())
}

pub fn open_checkpoint(folder: &Path, plan: &Plan, splits: &[Split]) -> Result<(Store, Option<Snapshot>)> {
    if let Some(pipe) =
        splits.iter().filter_map(Split::location).find(|location| !matches!(location, Location::File(_)))
    {
        return Err(Mistake(anyhow::anyhow!(
            "{} cannot be read again after a crash, so --checkpoint cannot cover it",
            pipe.name()
        ))
        .into());
    }
    let mut files = plan.sinks().filter_map(|sink| sink.target.path(0)).chain(plan.options.rejects.clone());
    if let Some(path) = files.find(|path| path.exists() && !path.is_file() && path != NOWHERE) {
        let cause =
            anyhow::anyhow!("{} is not a regular file, so --checkpoint cannot write it exactly once", path.display());
        return Err(Mistake(cause).into());
    }
    let (store, saved) = Store::open(folder)?;
    if let Some(saved) = &saved {
        let other_job = || {
            format!(
                "the checkpoint in {} is of another job; run that one, or give this one a new folder",
                folder.display()
            )
        };
        saved.require_same_job(plan, splits).with_context(other_job).map_err(Mistake)?;
        store.recover(saved)?;
    }
    Ok((store, saved))
}

/// Empties the job's files, except those that it resumes.
pub fn open_records(plan: &Plan, store: Option<Store>, resume: Option<&Snapshot>, seat: Seat) -> Result<Records> {
    let rejects = plan.options.rejects.clone().filter(|path| resume.is_none_or(|saved| !saved.has_written_to(path)));
    let rejects = rejects.map(|path| Writer::create(Some(path))).transpose()?;
    for sink in plan.sinks().filter(|sink| resume.is_none() && sink.target != Target::Stdout) {
        sink.target.clear()?;
        if store.is_some() {
            (0..seat.all_workers()).try_for_each(|worker| Writer::create(sink.target.path(worker)).map(drop))?;
        }
    }
    Ok(store.map_or(Records::Direct { rejects }, Records::Checkpointed))
}
