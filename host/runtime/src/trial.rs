//! Tries saved state on the plugins that would take it, so that a job can be refused before it has touched anything.

use anyhow::Result;
use millrace_checkpoint::{BlobStore, StateReader};
use millrace_data::partitions_of;
use millrace_operator::{Combine, Operator, Process};
use millrace_plan::resume::StartPoint;
use millrace_plan::{Operation, Plan};

use super::Topology;
use super::memory::MemoryPool;

/// Each worker's share goes to an instance of its own, one after another.
pub fn try_plugin_state(plan: &Plan, start: &StartPoint, store: &dyn BlobStore, topology: Topology) -> Result<()> {
    let memory = MemoryPool::new(&plan.options, topology);
    for vertex in &plan.vertices {
        let Some(saved) = start.operators.iter().find(|saved| saved.id == vertex.id) else { continue };
        let runners = topology.runners(vertex).len();
        for rank in 0..runners {
            let mut operator: Box<dyn Operator> = match &vertex.operation {
                Operation::Process(spec) if !saved.blobs.is_empty() => Box::new(Process::new(spec, &memory.storage)?),
                Operation::Combine(spec)
                    if spec.window.aggregates.iter().any(|aggregate| aggregate.opaque.is_some()) =>
                {
                    Box::new(Combine::new(spec, &memory.storage)?)
                }
                _ => break,
            };
            operator.restore(&StateReader {
                store,
                blobs: &saved.blobs,
                partitions: partitions_of(rank, runners),
                is_untyped: start.is_untyped,
            })?;
        }
    }
    Ok(())
}
