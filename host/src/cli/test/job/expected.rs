//! The files of `--expect`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use millrace_connector::file::{Location, covers, make_room};
use millrace_connector::{Format, Target};
use millrace_data::FieldType;
use millrace_plan::LogicalPlan;
use millrace_plan::logical::Operation;
use millrace_plugin::Role;

use super::capture::{self, Captured};
use crate::cli::{JobArguments, Mistake};

fn formatter_for(file: &Path) -> Result<String> {
    let name = file.to_string_lossy();
    match Target::format_of(&name)? {
        format @ ("csv" | "json") if Target::is_path(&name) && Location::File(file.into()).compression().is_none() => {
            Ok(format!("{format}-format"))
        }
        _ => bail!("--update writes only .csv and .jsonl files, and not {name}"),
    }
}

pub fn require_writable(file: &Path, job: &LogicalPlan) -> Result<()> {
    formatter_for(file)?;
    for node in &job.nodes {
        if let Operation::Read(read) | Operation::Table(read) = &node.operation {
            let mut paths = read.inputs.iter().flat_map(|input| input.kind.paths());
            ensure!(
                paths.all(|input| !covers(input, file)),
                "--update would write {}, which the job reads",
                file.display()
            );
        }
    }
    Ok(())
}

fn job_of(file: &Path, zone: Option<String>) -> JobArguments {
    let mut arguments = JobArguments::of_file(&file.to_string_lossy());
    arguments.options.tz = zone;
    arguments
}

pub fn write(file: &Path, actual: &Captured, zone: Option<String>) -> Result<()> {
    let mut registry = job_of(file, zone).options.registry()?;
    let formatter = registry.with_defaults(&formatter_for(file)?, Role::Formatter, &[])?;
    let bytes = Format::plugin(formatter, actual.fields.clone(), registry.zone.clone(), 1)
        .encode_whole(actual.table.clone())?;
    make_room(file)
        .and_then(|()| std::fs::write(file, bytes))
        .with_context(|| format!("cannot write to {}", file.display()))
}

/// Its columns are read as the types of the job's own, so that each value may be spelled in any way that means the same.
pub fn read(file: &Path, actual: &Captured, zone: Option<String>) -> Result<Captured> {
    let about = file
        .metadata()
        .with_context(|| format!("cannot read {}; --update writes it", file.display()))
        .map_err(Mistake)?;
    if about.len() == 0 {
        return Ok(Captured {
            step: String::new(),
            fields: actual.fields.clone(),
            table: Default::default(),
            is_ordered: false,
        });
    }
    let (mut job, registry) = job_of(file, zone).logical_plan(false, &mut Default::default())?;
    let holds_bytes = !matches!(Location::File(file.into()).extractor(), None | Some("csv" | "json"));
    let declared = actual.fields.iter().filter_map(|field| match field.ty {
        FieldType::Null | FieldType::Any => None,
        // A number of another kind is a difference to show, and no bad record.
        FieldType::Whole => Some((field.name.clone(), FieldType::Number)),
        // To read it as the job's type would round it.
        FieldType::Decimal { .. } | FieldType::Date => Some((field.name.clone(), FieldType::Text)),
        // A file of text has them in hexadecimal.
        FieldType::Bytes if !holds_bytes => Some((field.name.clone(), FieldType::Text)),
        ref ty => Some((field.name.clone(), ty.clone())),
    });
    if let Operation::Read(read) = &mut job.nodes[0].operation {
        read.declared.extend(declared);
    }
    let rows = capture::run(job, registry).map_err(|error| anyhow::anyhow!("{error:#}"));
    Ok(rows.with_context(|| format!("{} does not have the columns of `{}`", file.display(), actual.step))?.remove(0))
}
