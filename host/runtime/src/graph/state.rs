//! Measures, spills and saves the state of a worker's operators.

use anyhow::{Error, Result};
use millrace_checkpoint::{BlobWriter, Deferred, StateWriter};
use millrace_data::Time;
use millrace_plan::Operation;
use millrace_remote::on_behalf_of;
use millrace_state::WriteError;

use super::Graph;
use crate::message::WorkerSnapshot;

/// That of one vertex's state in memory.
pub struct StateSize {
    pub vertex: usize,
    pub bytes: usize,
    pub can_spill: bool,
}

impl Graph {
    /// Says whose state it was, if an error is that of state that could not be written.
    pub(super) fn blame(&self, vertex: usize, error: Error) -> Error {
        if !error.is::<WriteError>() {
            return error;
        }
        let planned = &self.plan.vertices[vertex];
        let mut ports = planned.timing.ports.iter().zip(self.watermarks_of_ports(vertex));
        let is_window = planned.awaits_watermark() && !planned.holds_rows();
        let lacks_watermark =
            ports.any(|(uses, watermark)| (is_window || uses.any_timed()) && watermark == Time::START);
        let advice = if lacks_watermark { ", which has had no watermark for want of a --lag" } else { "" };
        error.context(format!("cannot keep the state of `{}`{advice}", planned.title))
    }

    /// Also brings the metrics up to date.
    pub fn measure(&mut self) -> Result<Vec<StateSize>> {
        let mut sizes = Vec::new();
        for vertex in 0..self.nodes.len() {
            let Some(operator) = &mut self.nodes[vertex].operator else { continue };
            let (metrics, on_disk) = (&mut self.metrics[vertex], operator.tend());
            metrics.state = operator.size();
            metrics.unmatched = operator.unmatched();
            sizes.push(StateSize { vertex, bytes: metrics.state, can_spill: operator.can_spill() });
            self.metrics[vertex].state_on_disk = on_disk.map_err(|error| self.blame(vertex, error))?;
        }
        Ok(sizes)
    }

    pub fn spill(&mut self, vertex: usize) -> Result<()> {
        let started = self.job.clock.now();
        let spilled = self.nodes[vertex].operator.as_mut().map_or(Ok(()), |operator| operator.spill());
        self.metrics[vertex].busy += self.job.clock.since(started);
        spilled.map_err(|error| self.blame(vertex, error))
    }

    /// Streams the small state to a file, and has the outputs prepare. Each run that is left to write has its vertex.
    pub fn save(&mut self, mut file: BlobWriter) -> Result<(WorkerSnapshot, Vec<(usize, Deferred)>)> {
        let mut snapshot =
            WorkerSnapshot { newest: self.nodes.iter().map(|node| node.newest).collect(), ..WorkerSnapshot::default() };
        let mut runs = Vec::new();
        for vertex in 0..self.nodes.len() {
            let Some(operator) = &mut self.nodes[vertex].operator else { continue };
            let mut state = StateWriter::new(&mut file);
            if let Err(error) = operator.save(&mut state) {
                return Err(self.blame(vertex, error));
            }
            let (blobs, deferred) = state.finish();
            snapshot.blobs.extend(blobs.into_iter().map(|blob| (vertex, blob)));
            runs.extend(deferred.into_iter().map(|write| (vertex, write)));
            if let Operation::Write { output, .. } = self.plan.vertices[vertex].operation {
                snapshot.prepared.extend(
                    on_behalf_of(Some(output), || operator.prepare())?.into_iter().map(|prepared| (output, prepared)),
                );
            }
        }
        file.flush()?;
        Ok((WorkerSnapshot { has_runs: !runs.is_empty(), ..snapshot }, runs))
    }
}
