//! Runs a job with its rows kept in memory, in place of being delivered.

use std::num::NonZeroU16;
use std::sync::Arc;

use anyhow::{Result, ensure};
use millrace_connector::{Sink, SinkWriter, Target, WriterContext};
use millrace_console as console;
use millrace_data::{Field, Table, Value};
use millrace_plan::logical::{Operation, OrderedTask, Write};
use millrace_plan::resume::StartPoint;
use millrace_plan::{self as plan, LogicalPlan, Plan, SavedInputs};
use millrace_plugin::{PluginRegistry, Role};
use millrace_runtime::{self as runtime, Launch, SystemClock, Topology};
use parking_lot::Mutex;

use crate::cli::Mistake;
use crate::cli::files::{begin_outputs, require_separate_files, require_unused_outputs};
use crate::cli::launch::physical_plan;

/// With more, floats would be added in an order that differs from run to run.
const TOPOLOGY: Topology = Topology { member: 0, members: 1, workers: 1 };
const MOST_BYTES: usize = 1 << 30;

/// The rows of an output. If they have changed on the way, those that stand in the end.
pub struct Captured {
    pub step: String,
    /// With the types that they have come to.
    pub fields: Vec<Field>,
    pub table: Table,
    /// Whether the query puts them in order.
    pub is_ordered: bool,
}

impl Captured {
    pub fn rows(&self) -> impl Iterator<Item = Vec<Value<'_>>> {
        self.table.rows().map(|row| row.exact_values().collect())
    }
}

#[derive(Clone)]
struct MemorySink(Arc<Mutex<Table>>);

impl Sink for MemorySink {
    fn writer(&self, _: WriterContext) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl SinkWriter for MemorySink {
    fn write(&mut self, table: Table) -> Result<()> {
        let mut all = self.0.lock();
        ensure!(all.size() + table.size() <= MOST_BYTES, "the rows of a test are over the limit of 1 GiB");
        all.append(&table);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The nodes that write.
pub fn outputs(job: &LogicalPlan) -> impl Iterator<Item = usize> {
    (0..job.nodes.len()).filter(|&node| matches!(job.nodes[node].operation, Operation::Write(_)))
}

/// Whether a node's rows come straight from an `ORDER BY`.
fn is_ordered(job: &LogicalPlan, node: usize) -> bool {
    let node = &job.nodes[node];
    match (&node.operation, &node.ports.concat()[..]) {
        (Operation::Ordered(ordered), _) => {
            matches!(ordered.task, OrderedTask::Slice { .. }) && (ordered.is_by_time || !ordered.sort.is_empty())
        }
        (Operation::Write(_) | Operation::Select(_) | Operation::Compute(_) | Operation::Drop(_), &[before]) => {
            is_ordered(job, before)
        }
        _ => false,
    }
}

fn disconnect_outputs(job: &mut LogicalPlan, registry: &mut PluginRegistry) -> Result<()> {
    for node in &mut job.nodes {
        let Operation::Write(write) = &mut node.operation else { continue };
        if let Some(origin) = &write.plugin {
            // Its options are still checked.
            let role = if let Target::Plugin { .. } = write.target { Role::Sink } else { Role::Formatter };
            registry.configure(origin, role, &job.steps[node.step].plugin_options())?;
        }
        *write = Write {
            plugin: None,
            target: Target::Nowhere,
            overwrite: false,
            primary_key: Vec::new(),
            changes: None,
            kafka: write.kafka.clone(),
        };
    }
    Ok(())
}

pub fn run(mut job: LogicalPlan, mut registry: PluginRegistry) -> Result<Vec<Captured>> {
    disconnect_outputs(&mut job, &mut registry).map_err(Mistake)?;
    job.options.workers = Some(NonZeroU16::MIN);
    let mut plan = physical_plan(&mut job, &mut registry, TOPOLOGY.workers, SavedInputs::NONE)?;
    require_separate_files(&job, &plan).map_err(Mistake)?;
    let sinks = Vec::from_iter(
        plan.results().iter().map(|output| MemorySink(Arc::new(Table::new(output.format.schema().len()).into()))),
    );
    plan.outputs.iter_mut().zip(&sinks).for_each(|(output, sink)| output.sink = Arc::new(sink.clone()));
    let start = StartPoint::fresh(&plan);
    require_unused_outputs(&plan, &start).map_err(Mistake)?;
    begin_outputs(&plan, &start, TOPOLOGY)?;
    let (outcome, outcomes) = crossbeam_channel::unbounded();
    let running = runtime::start(Launch {
        plan,
        topology: TOPOLOGY,
        start,
        store: None,
        folder: None,
        publishers: None,
        peers: Vec::new(),
        clock: Arc::new(SystemClock),
        outcome,
    })?;
    let (_, counts) = outcomes.recv()??;
    if counts.late + counts.bad > 0 {
        console::line(&format!("left out: {} late, {} bad", counts.late, counts.bad));
    }
    let captured = |(index, (node, sink)): (usize, (usize, MemorySink))| {
        let table = std::mem::take(&mut *sink.0.lock());
        final_rows(&running.plan, index, table, is_ordered(&job, node))
    };
    Ok(outputs(&job).zip(sinks).enumerate().map(captured).collect())
}

fn final_rows(plan: &Plan, output: usize, mut table: Table, is_ordered: bool) -> Captured {
    let is_its_writer =
        |vertex: &plan::Vertex| matches!(vertex.operation, plan::Operation::Write { output: own, .. } if own == output);
    let writer = plan.vertices.iter().position(is_its_writer).expect("every output has a vertex");
    let mut fields = plan.outputs[output].format.schema().to_vec();
    for (field, ty) in fields.iter_mut().zip(&plan.typing().vertices[writer].inputs[0]) {
        field.ty = ty.clone();
    }
    let has_changes = plan
        .edges_to(writer)
        .iter()
        .any(|edge| matches!(plan.vertices[edge.from].operation, plan::Operation::Changelog(_)));
    if has_changes && let Some((_, weights)) = fields.pop().zip(table.columns.pop()) {
        table = table.take(&super::compare::standing(&table, &weights));
    }
    // Changes come in the order in which they happened.
    Captured { step: plan.outputs[output].step.clone(), fields, table, is_ordered: is_ordered && !has_changes }
}
