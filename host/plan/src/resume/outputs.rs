//! Which outputs a job goes on with. They are known by their addresses.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use millrace_checkpoint::stored::{self, Manifest};
use millrace_connector::file::{FileSink, resolve};
use millrace_connector::file_set::{FileSet, FileSetSink, Rows};
use millrace_connector::kafka::{self, Publication, Topic};
use millrace_connector::postgres::Database;
use millrace_connector::{Format, Sink, Target};
use millrace_data::Field;
use millrace_plugin::{PluginRegistry, Role};

use super::paths::SavedPaths;
use crate::description::{DESTINATION, values_of};
use crate::{Output, Plan};

pub fn unwritten(output: &Output) -> stored::Output {
    stored::Output { address: output.target.to_string(), columns: output.columns(), ..Default::default() }
}

/// The state of each of the plan's outputs, and of those that the job no longer has.
pub fn resume(plan: &Plan, saved: &Manifest, paths: &SavedPaths) -> Result<(Vec<stored::Output>, Vec<stored::Output>)> {
    let mut retired = saved.outputs.clone();
    for output in retired.iter_mut().filter(|output| Target::is_path(&output.address)) {
        output.address = paths.relocate(&output.address).to_string_lossy().into();
    }
    let mut outputs = Vec::new();
    for output in &plan.outputs {
        let state = unwritten(output);
        let first_file = |address: &str| resolve(&FileSink::at(address).part(0));
        let is_same = |saved: &stored::Output| match output.target.path() {
            Some(_) => first_file(&saved.address) == first_file(&state.address),
            None => saved.address == state.address,
        };
        let Some(before) = retired.iter().position(is_same).map(|index| retired.remove(index)) else {
            outputs.push(state);
            continue;
        };
        output.sink.require_resumable(&before)?;
        if let Some(files) = output.target.files() {
            let has_header =
                |file: &stored::OutputFile| file.has_header && (file.tail.is_some() || files.part(file.part).exists());
            ensure!(
                before.columns == state.columns || !before.files.iter().any(has_header),
                "step `{}` would write the columns {} to {}, whose header has {}; give the output another name",
                output.step,
                state.columns.join(", "),
                output.target,
                before.columns.join(", ")
            );
        }
        outputs.push(stored::Output { address: state.address, columns: state.columns, ..before });
    }
    follow_moved_table(plan, saved, &mut outputs, &mut retired);
    Ok((outputs, retired))
}

/// A table that takes another's place gets the rows that the other is still owed, since that one's server may be gone
/// for good. If it is the same database by another address, it knows which it has had.
fn follow_moved_table(plan: &Plan, saved: &Manifest, outputs: &mut [stored::Output], retired: &mut [stored::Output]) {
    for (output, state) in plan.outputs.iter().zip(outputs) {
        let steps = saved.job.steps.iter().filter(|step| step.name == output.step);
        let addresses = Vec::from_iter(steps.flat_map(|step| values_of(step, DESTINATION)));
        let is_replaced = |before: &&mut stored::Output| {
            Database::is_address(&before.address)
                && addresses.contains(&&before.address)
                && before.columns == state.columns
        };
        if let (Target::Database(_), Some(before)) = (&output.target, retired.iter_mut().find(is_replaced)) {
            state.committables.append(&mut before.committables);
        }
    }
}

/// The sink of an output that the job no longer has, and that is still owed some rows.
pub fn retired_sink(saved: &stored::Output, registry: &mut PluginRegistry) -> Result<Arc<dyn Sink>> {
    if !saved.committables.is_empty() {
        bail!("the output {} has rows to commit, and this job lacks it; run the saved job once", saved.address);
    }
    if let Some(transactions) = &saved.transactions {
        let publication = Publication { properties: transactions.properties.clone(), ..Publication::default() };
        return kafka::KAFKA.driver()?.sink(&Topic::parse(&saved.address)?, &publication, &[]);
    }
    let Some(spool) = &saved.spool else { return Ok(Arc::new(FileSink::at(&saved.address))) };
    let (schema, zone) = (spool.fields.iter().map(Field::from).collect(), registry.zone.clone());
    let format = match &spool.formatter {
        Some(saved) => {
            let formatter = registry.with_defaults(&saved.origin, Role::Formatter, &saved.options)?;
            Format::plugin(formatter, schema, zone.clone(), 1)
        }
        None => Format::Rows(schema),
    };
    let rows =
        Rows { format, formatter: spool.formatter.clone(), time_columns: Vec::new(), zone, is_live: false, threads: 1 };
    Ok(Arc::new(FileSetSink::new(&FileSet { address: saved.address.clone() }, rows)?))
}
