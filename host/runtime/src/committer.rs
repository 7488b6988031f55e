//! Makes a checkpoint durable and then delivers its rows, in the background.

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use millrace_checkpoint::stored::{self, Committable, Manifest};
use millrace_checkpoint::{BlobStore, CheckpointFolder};
use millrace_connector::Share;
use millrace_data::Time;
use millrace_plan::Plan;
use millrace_remote::on_behalf_of;

use super::RunningJob;

/// How often a commit starts again because an output was taken away in the middle of it.
const MOST_TRIES: usize = 10;

/// The other members, if they reach the store and the outputs themselves.
pub trait Publishers: Send + Sync {
    /// Has each member begin to commit its share of an output.
    fn start_commit(&self, output: usize, state: &stored::Output) -> Result<()>;

    fn await_commit(&self) -> Result<()>;
}

/// What one commit leaves for the next.
struct CommitState {
    job: Arc<RunningJob>,
    folder: CheckpointFolder,
    /// For each of the plan's outputs.
    outputs: Vec<stored::Output>,
}

/// Its state is either here or with the thread.
pub struct Committer {
    state: Option<CommitState>,
    thread: Option<JoinHandle<Result<CommitState>>>,
}

impl Committer {
    pub fn new(job: &Arc<RunningJob>, folder: CheckpointFolder) -> Self {
        Self { state: Some(CommitState { job: job.clone(), folder, outputs: job.start.outputs.clone() }), thread: None }
    }

    /// Takes a manifest that lacks its outputs, and what has been prepared for each of those.
    pub fn start(&mut self, manifest: Manifest, prepared: Vec<(usize, Committable)>) -> Result<()> {
        self.wait()?;
        let mut state = self.state.take().context("an earlier checkpoint has failed")?;
        let commit = move || state.commit(manifest, prepared).map(|()| state);
        self.thread = Some(std::thread::Builder::new().name("checkpoint".into()).spawn(commit)?);
        Ok(())
    }

    /// Whether the last checkpoint has been committed. An error is its failure.
    pub fn is_free(&mut self) -> Result<bool> {
        if self.thread.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        Ok(self.thread.is_none())
    }

    pub fn wait(&mut self) -> Result<()> {
        if let Some(thread) = self.thread.take() {
            self.state = Some(join(thread)?);
        }
        Ok(())
    }
}

/// Waits for a thread that does a part of a checkpoint.
pub(super) fn join<T>(thread: JoinHandle<Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a checkpoint stopped on a fault in Millrace itself"))?
}

impl CommitState {
    fn commit(&mut self, mut manifest: Manifest, mut prepared: Vec<(usize, Committable)>) -> Result<()> {
        let job = &self.job;
        for (index, (output, state)) in job.plan.outputs.iter().zip(&mut self.outputs).enumerate() {
            output.sink.record(state, prepared.extract_if(.., |(of, _)| *of == index).map(|(_, own)| own).collect())?;
        }
        manifest.written = self.folder.new_state(&manifest);
        for _ in 0..MOST_TRIES {
            let written = self.outputs.iter().filter(|state| state.is_begun());
            manifest.outputs = written.chain(&job.start.retired_outputs).cloned().collect();
            self.folder.commit(&manifest)?;
            tell_sources(&job.plan, &manifest.splits);
            let store = self.folder.store();
            let mut is_done = true;
            for (output, state) in self.outputs.iter_mut().enumerate() {
                if job.plan.outputs[output].sink.follow_destination(state) {
                    is_done = false;
                } else {
                    on_behalf_of(Some(output), || publish(job, output, state, &store))?;
                }
            }
            if is_done {
                job.update_overview(|overview| {
                    overview.checkpoints.last = Some((manifest.number, Time(manifest.taken)));
                    overview.checkpoints.last_size = stored::size_of_state(manifest.state_blobs());
                    overview.checkpoints.last_written = manifest.written;
                });
                return self.folder.mark_published(&manifest);
            }
        }
        Err(anyhow!("another program keeps changing an output; the rows are safe in the checkpoint"))
    }
}

fn tell_sources(plan: &Plan, durable: &[stored::Split]) {
    for read in &plan.reads {
        let own = durable.iter().filter(|split| split.step == read.step);
        own.for_each(|split| read.inputs.iter().for_each(|input| input.source.note_durable(&split.kind)));
    }
}

fn publish(job: &RunningJob, index: usize, state: &mut stored::Output, store: &Arc<dyn BlobStore>) -> Result<()> {
    let sink = &job.plan.outputs[index].sink;
    let Some(others) = job.publishers.as_ref().filter(|_| sink.shares_commit(state)) else {
        return sink.commit(state, Share::WHOLE, store);
    };
    others.start_commit(index, state)?;
    sink.commit(state, job.topology.share(), store)?;
    others.await_commit()
}
