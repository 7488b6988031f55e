//! The coordinator's side of a checkpoint: when to call a barrier, and the manifest that the answers make.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_checkpoint::CheckpointFolder;
use millrace_checkpoint::stored::{self, Committable, Manifest};
use millrace_connector::{SinkWriter, SplitKind, SplitProgress};
use millrace_console as console;
use millrace_data::{Counts, Time};
use millrace_plan::Plan;
use millrace_plan::resume::ReadProgress;
use millrace_remote::Outage;

use super::committer::Committer;
use super::message::{BarrierAck, Directive, Status, UploadedRuns, WorkerSnapshot};
use super::{Ending, RunningJob};

/// A commit may take this long, or until the next checkpoint is due, before the input waits for it.
const SLOW_COMMIT: Duration = Duration::from_secs(1);
/// The user is told once the input has waited this long.
const STALLED_COMMIT: Duration = Duration::from_secs(2);

/// A job that can go back to the one that it has replaced meets some input before it saves.
const LONGEST_TRIAL: Duration = Duration::from_secs(3);

/// What the job has read and written, through all its runs.
pub struct Accounts {
    pub counts: Counts,
    /// For each reading step. Their watermarks are not kept up to date.
    pub reads: Vec<ReadProgress>,
}

pub enum Step {
    Direct(Directive),
    End(Ending),
}

/// A checkpoint under way. Input is stopped until all workers have saved at one barrier.
struct Attempt {
    called: Instant,
    /// How the job ends with it, if it does.
    ending: Option<Ending>,
    /// `None` while a backlog is in the way.
    barrier: Option<u64>,
    answers: usize,
    snapshots: Vec<WorkerSnapshot>,
}

/// A checkpoint that every worker has answered. It is committed once their runs are in the store.
struct Sealed {
    manifest: Manifest,
    ending: Option<Ending>,
    barrier: u64,
    /// How many workers have runs.
    uploads: usize,
}

pub struct Checkpointer {
    job: Arc<RunningJob>,
    committer: Committer,
    /// That of the next checkpoint.
    number: u64,
    due: Instant,
    /// From when the commit under way holds the input back.
    commit_deadline: Instant,
    /// Set once that has been told.
    stall: Option<Outage>,
    attempt: Option<Attempt>,
    sealed: Option<Sealed>,
    /// Some may be of barriers that have failed.
    uploaded: Vec<UploadedRuns>,
    /// Each with its output. What was prepared at a barrier that failed goes with the next.
    prepared: Vec<(usize, Committable)>,
}

impl Checkpointer {
    pub fn new(job: &Arc<RunningJob>, folder: CheckpointFolder) -> Self {
        // A topic's start may depend on when the job began, and a slot is made only once a checkpoint names it. So those
        // are saved at once, as is a change.
        let has_topics = job
            .start
            .splits
            .iter()
            .any(|progress| matches!(progress.split.kind, SplitKind::Kafka(_) | SplitKind::Database(_)));
        let interval = job.plan.options.checkpoint_every.to_std();
        let mut due = job.clock.now();
        if job.start.is_on_trial {
            due += interval.min(LONGEST_TRIAL);
        } else if !has_topics && !job.start.is_changed {
            due += interval;
        }
        job.update_overview(|overview| overview.checkpoints.last = job.start.checkpoint);
        let committer = Committer::new(job, folder);
        Self {
            job: job.clone(),
            committer,
            number: job.start.run(),
            due,
            commit_deadline: due,
            stall: None,
            attempt: None,
            sealed: None,
            uploaded: Vec::new(),
            prepared: Vec::new(),
        }
    }

    pub fn take_ack(&mut self, ack: BarrierAck) {
        let Some(attempt) = &mut self.attempt else { return };
        attempt.answers += 1;
        if let BarrierAck::Saved(mut snapshot) = ack {
            self.prepared.append(&mut snapshot.prepared);
            attempt.snapshots.push(snapshot);
        }
    }

    pub fn take_runs(&mut self, runs: UploadedRuns) {
        self.uploaded.push(runs);
    }

    pub fn step(
        &mut self,
        statuses: &[Status],
        barrier_round: u64,
        accounts: &Accounts,
        rejects: Option<&mut (dyn SinkWriter + 'static)>,
    ) -> Result<Step> {
        if self.sealed.is_some() {
            return self.commit_if_uploaded();
        }
        if self.attempt.is_none() {
            if !self.committer.is_free()? {
                return Ok(Step::Direct(self.direct_during_commit()));
            }
            self.stall = None;
            self.attempt = self.attempt_if_due(statuses);
        }
        let Some(attempt) = &mut self.attempt else { return Ok(Step::Direct(Directive::Run)) };
        if attempt.snapshots.len() == statuses.len() {
            if let (Some(writer), Some(output)) = (rejects, self.job.plan.rejects_output()) {
                self.prepared.extend(writer.prepare()?.into_iter().map(|prepared| (output, prepared)));
            }
            self.seal(accounts);
            return self.commit_if_uploaded();
        }
        if attempt.answers == statuses.len() {
            // Nothing is read meanwhile, so the backlog will clear.
            (attempt.barrier, attempt.answers, attempt.snapshots) = (None, 0, Vec::new());
        } else if attempt.barrier.is_none() && !statuses.iter().any(Status::has_backlog) {
            attempt.barrier = Some(barrier_round);
        }
        Ok(Step::Direct(attempt.barrier.map_or(Directive::Pause, Directive::Barrier)))
    }

    /// Rows that are read meanwhile are staged, so without a pause the store would grow for as long as a commit stalls.
    fn direct_during_commit(&mut self) -> Directive {
        let Some(waited) = self.job.clock.now().checked_duration_since(self.commit_deadline) else {
            return Directive::Run;
        };
        if waited >= STALLED_COMMIT && self.stall.is_none() {
            let cause = format!("checkpoint {} is still being committed, so the input waits", self.number - 1);
            console::warn(&cause);
            self.stall.insert(Outage::default()).note(cause);
        }
        Directive::Pause
    }

    fn attempt_if_due(&self, statuses: &[Status]) -> Option<Attempt> {
        let now = self.job.clock.now();
        let ending = if statuses.iter().all(|status| status.has_finished) {
            Some(Ending::Finished)
        } else if statuses.iter().all(|status| status.has_read_all) {
            // With nothing left to read, finishing is the quickest way to save.
            return None;
        } else if self.job.is_interrupted() {
            Some(Ending::Saved)
        } else if now >= self.due {
            None
        } else {
            return None;
        };
        Some(Attempt { called: now, ending, barrier: None, answers: 0, snapshots: Vec::new() })
    }

    fn seal(&mut self, accounts: &Accounts) {
        let Some(Attempt { called, ending, snapshots, barrier: Some(barrier), .. }) = self.attempt.take() else {
            return;
        };
        let uploads = snapshots.iter().filter(|snapshot| snapshot.has_runs).count();
        let (job, is_finished) = (&self.job, ending == Some(Ending::Finished));
        let manifest = Manifest {
            format: millrace_checkpoint::FORMAT,
            number: self.number,
            taken: job.clock.wall().0,
            is_last: ending.is_some(),
            is_finished,
            job: job.plan.description.clone(),
            resets: job.start.resets.clone(),
            lacking: job.start.lacking.clone(),
            counts: accounts.counts.into(),
            reads: reads(job, accounts, &snapshots),
            tables: job.plan.catalog.stored_tables(),
            splits: splits(&job.plan, &snapshots),
            next_split: job.splits.next_split(),
            operators: if is_finished { Vec::new() } else { operators(job, snapshots) },
            outputs: Vec::new(),
            pause: job.clock.since(called).as_micros() as u64,
            written: 0,
        };
        self.sealed = Some(Sealed { manifest, ending, barrier, uploads });
        self.number += 1;
        self.due = job.clock.now() + job.plan.options.checkpoint_every.to_std();
        self.commit_deadline = self.due.max(job.clock.now() + SLOW_COMMIT);
        job.update_overview(|overview| {
            overview.checkpoints.count += 1;
            if !is_finished {
                overview.checkpoints.last_pause = job.clock.since(called);
                overview.checkpoints.longest_pause =
                    overview.checkpoints.longest_pause.max(overview.checkpoints.last_pause);
            }
        });
    }

    fn commit_if_uploaded(&mut self) -> Result<Step> {
        let Some(Sealed { barrier, uploads, ending, .. }) = self.sealed else {
            return Ok(Step::Direct(Directive::Run));
        };
        self.uploaded.retain(|runs| runs.barrier == barrier);
        let Some(Sealed { mut manifest, .. }) = self.sealed.take_if(|_| self.uploaded.len() == uploads) else {
            // Nothing may move after a run's last checkpoint.
            return Ok(Step::Direct(if ending.is_some() {
                Directive::Barrier(barrier)
            } else {
                self.direct_during_commit()
            }));
        };
        for (vertex, blob) in self.uploaded.drain(..).flat_map(|runs| runs.blobs) {
            if let Some(operator) = manifest.operators.get_mut(vertex) {
                operator.blobs.push(blob);
            }
        }
        self.committer.start(manifest, std::mem::take(&mut self.prepared))?;
        let Some(ending) = ending else { return Ok(Step::Direct(Directive::Run)) };
        self.committer.wait()?;
        Ok(Step::End(ending))
    }
}

/// The highest time that a vertex has given, in this run or before.
fn newest(job: &RunningJob, vertex: usize, snapshots: &[WorkerSnapshot]) -> Option<i64> {
    let in_this_run = snapshots.iter().map(|snapshot| snapshot.newest[vertex]);
    in_this_run.fold(job.start.vertices[vertex].newest, Option::max).map(|time| time.0)
}

fn reads(job: &RunningJob, accounts: &Accounts, snapshots: &[WorkerSnapshot]) -> Vec<stored::Read> {
    let plan = &job.plan;
    let store = |(index, progress): (usize, &ReadProgress)| {
        let step = plan.reads[index].step.clone();
        let schema = &plan.catalog.reads[&step];
        let sources = plan.reads[index].inputs.iter().map(|input| &input.source);
        stored::Read {
            step,
            watermark: snapshots.iter().map(|snapshot| snapshot.watermarks[index]).min().unwrap_or(Time::START).0,
            newest: newest(job, plan.reads[index].vertex, snapshots),
            counts: progress.counts.into(),
            seen: progress.seen.iter().cloned().collect(),
            enumerated: sources.filter(|source| source.is_open_ended()).map(|source| source.name()).collect(),
            wanted: Some(schema.stored_wanted()),
            fields: schema.fields.iter().map(Into::into).collect(),
            extractor: Some(schema.extractor.clone()),
            listed: schema.listed.clone(),
            path_fields: schema.path_fields.clone(),
            is_corrected: plan.reads[index].rules.correct_for.is_some(),
            columns: schema
                .columns
                .iter()
                .zip(plan.typing().reads[index].iter())
                .map(|(column, now)| column.store(now))
                .collect(),
            sample: schema.sample.clone(),
        }
    };
    accounts.reads.iter().enumerate().map(store).collect()
}

/// In the order of their ids. The first node says which there are, since a search that it has sent on after its own
/// snapshot may be in another's. Their readers say how far they have come.
fn splits(plan: &Plan, snapshots: &[WorkerSnapshot]) -> Vec<stored::Split> {
    let (first, others): (Vec<_>, Vec<_>) = snapshots.iter().partition(|snapshot| snapshot.worker == 0);
    let known = first.iter().flat_map(|snapshot| &snapshot.splits);
    let mut splits = BTreeMap::from_iter(known.map(|progress| (progress.split.id, progress)));
    for progress in others.iter().flat_map(|snapshot| &snapshot.splits) {
        splits.entry(progress.split.id).and_modify(|known| *known = progress);
    }
    let store = |progress: &SplitProgress| {
        let read = &plan.reads[progress.split.read];
        progress.store(&read.step, &read.inputs[progress.split.source].step)
    };
    splits.into_values().map(store).collect()
}

fn operators(job: &RunningJob, snapshots: Vec<WorkerSnapshot>) -> Vec<stored::Operator> {
    let plan = &job.plan;
    let without_state = |(index, vertex): (usize, &millrace_plan::Vertex)| stored::Operator {
        id: vertex.id.clone(),
        newest: newest(job, index, &snapshots).filter(|_| vertex.is_signed),
        unseen: job.start.vertices[index].unseen.map(|unseen| Some(unseen?.0)),
        ..Default::default()
    };
    let mut operators = Vec::from_iter(plan.vertices.iter().enumerate().map(without_state));
    for edge in &plan.edges {
        operators[edge.to].inputs.push(plan.vertices[edge.from].id.clone());
    }
    for (vertex, blob) in snapshots.into_iter().flat_map(|snapshot| snapshot.blobs) {
        operators[vertex].blobs.push(blob);
    }
    operators
}
