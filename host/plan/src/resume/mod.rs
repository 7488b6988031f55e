//! What a job takes over from a checkpoint, also one of the job before it was changed. Nothing here writes.

mod changes;
mod figures;
mod format1;
mod format2;
mod held;
mod outputs;
mod paths;
mod splits;
mod succession;
mod unseen;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use changes::Changes;
pub use changes::Permissions;
pub use format1::{outline, reading_steps};
pub use format2::{add_signatures, forget_ordered_texts};
use millrace_checkpoint::stored::{self, Manifest};
use millrace_connector::SplitProgress;
use millrace_data::{Counts, Time};
pub use outputs::retired_sink;
use paths::SavedPaths;
use serde::{Deserialize, Serialize};

pub use unseen::VertexProgress;

use self::held::NullField;
use super::Plan;

/// Where a run begins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StartPoint {
    /// The number and time of the checkpoint that it goes on from.
    pub checkpoint: Option<(u64, Time)>,
    pub counts: Counts,
    /// For each of the plan's reading steps.
    pub reads: Vec<ReadProgress>,
    pub splits: Vec<SplitProgress>,
    pub next_split: u32,
    /// For each of the plan's vertices.
    pub vertices: Vec<VertexProgress>,
    /// The steps that the run has been told to reset, whether or not an earlier one has done so.
    pub resets: Vec<String>,
    pub lacking: Vec<stored::LackingField>,
    /// The state that is kept.
    pub operators: Vec<stored::Operator>,
    /// That state is of format 2 or earlier, whose values have no types.
    pub is_untyped: bool,
    /// For each of the plan's outputs. One that has no files is new.
    pub outputs: Vec<stored::Output>,
    /// The outputs that the job once had.
    pub retired_outputs: Vec<stored::Output>,
    /// The job or its checkpoint's format is not the saved one, so it should be saved at once.
    pub is_changed: bool,
    /// Until its first checkpoint, it can go back to the job that it has replaced.
    pub is_on_trial: bool,
    /// How the job differs from the saved one, for the user.
    pub differences: Vec<String>,
    /// It may go on without the lines or messages that are gone.
    pub accepts_loss: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReadProgress {
    pub watermark: Time,
    /// The highest time among its events.
    pub newest: Option<Time>,
    pub counts: Counts,
    /// The wanted fields that some record has mentioned.
    pub seen: BTreeSet<String>,
    /// The sources that were searched for new splits in the run before.
    pub enumerated: Vec<String>,
}

impl Default for ReadProgress {
    fn default() -> Self {
        Self {
            watermark: Time::START,
            newest: None,
            counts: Counts::default(),
            seen: BTreeSet::new(),
            enumerated: Vec::new(),
        }
    }
}

impl StartPoint {
    pub fn fresh(plan: &Plan) -> Self {
        Self {
            reads: vec![ReadProgress::default(); plan.reads.len()],
            splits: plan.splits.iter().cloned().map(SplitProgress::unread).collect(),
            next_split: plan.splits.len() as u32,
            vertices: vec![VertexProgress::default(); plan.vertices.len()],
            outputs: plan.outputs.iter().map(outputs::unwritten).collect(),
            ..Self::default()
        }
    }

    /// Also returns the lines that tell what is kept, begun and dropped, if the job has changed.
    pub fn resume(plan: &Plan, saved: &Manifest, permissions: &Permissions) -> Result<(Self, Vec<String>)> {
        let paths = SavedPaths::new(&saved.job, &plan.description);
        let mut changes = Changes::between(&saved.job, &plan.description, &paths);
        let mut null_fields = held::null_fields(plan, saved);
        changes.refuse_misleading(&null_fields);
        for step in figures::steps_with_other_columns(plan, &saved.job) {
            changes.add_needing_reset(step, "would take rows back with other columns than it gave them".into());
        }
        let splits = splits::resume(plan, saved, &paths, &mut changes)?;
        if saved.is_finished && !changes.is_empty() {
            bail!("{changes}\nThat job has finished, so it cannot be changed; give this one a new folder");
        }
        let mut outcome = changes.apply(plan, saved, permissions)?;
        let (outputs, retired_outputs) = outputs::resume(plan, saved, &paths)?;
        let is_untyped = saved.format <= millrace_checkpoint::format2::VERSION;
        let vertices =
            unseen::progress_of_vertices(plan, &splits.reads, (&outcome.kept, &outcome.operators), !is_untyped);
        if !saved.is_finished {
            unseen::require_changes_seen(plan, &vertices, &outcome.kept)?;
        }
        let is_changed = !outcome.report.is_empty() || is_untyped || permissions.all_resets() != saved.resets;
        null_fields.retain(|field| !outcome.resets.contains(field.step));
        for NullField { lacking, holder, .. } in null_fields.iter().filter(|field| field.is_new) {
            outcome.report.push(format!("`{}` is null in the rows that were waiting in `{holder}`", lacking.name));
        }
        outcome.report.extend(unseen::report(plan, &vertices, &outcome.kept));
        let spent = permissions.reset.iter().filter(|step| !outcome.resets.contains(*step));
        outcome.report.extend(spent.map(|step| {
            format!("step `{step}` has been reset already; to reset it again, first run once without --reset")
        }));
        let start = Self {
            checkpoint: Some((saved.number, Time(saved.taken))),
            counts: saved.counts.into(),
            reads: splits.reads,
            splits: splits.splits,
            next_split: splits.next_split,
            vertices,
            resets: permissions.all_resets(),
            lacking: null_fields.into_iter().map(|field| field.lacking).collect(),
            operators: outcome.operators,
            is_untyped,
            outputs,
            retired_outputs,
            is_changed,
            is_on_trial: false,
            differences: changes.lines(),
            accepts_loss: permissions.allow_changes,
        };
        Ok((start, outcome.report))
    }

    /// The number of the run's first checkpoint.
    pub fn run(&self) -> u64 {
        self.checkpoint.map_or(1, |(number, _)| number + 1)
    }
}
