//! One worker's instance of a vertex.

use anyhow::{Context, Result};
use millrace_checkpoint::StateReader;
use millrace_connector::{Distribution, LazyWriter};
use millrace_data::{Time, partitions_of};
use millrace_operator::{
    Accumulate, Assign, Changelog, ChangingJoin, Combine, Compute, FanOut, FormatRows, Gather, Groups, InputChanges,
    Join, Lookup, Operator, Ordered, Process, Ranked, Retime, Sort, Unique, Unnest, Write,
};
use millrace_plan::Operation;

use crate::RunningJob;
use crate::chart::Chart;
use crate::standing::Standing;

pub struct Node {
    /// `None` if the vertex reads, or does not run on this worker.
    pub operator: Option<Box<dyn Operator>>,
    /// Its promise about its output, and the one before that.
    pub watermark: Time,
    pub previous_watermark: Time,
    /// The edges that lead to it and from it.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// With checkpoints, the highest time that it has given, if it reads or has a signature.
    pub newest: Option<Time>,
    pub chart: Option<Chart>,
    pub standing: Option<Standing>,
    /// It has said that it has given only a part of a step's changes.
    pub is_step_open: bool,
}

impl Node {
    pub fn has_backlog(&self) -> bool {
        self.operator.as_ref().is_some_and(|operator| operator.has_backlog())
    }

    pub fn new(index: usize, job: &RunningJob, me: usize) -> Result<Self> {
        let vertex = &job.plan.vertices[index];
        let mut node = Self {
            operator: None,
            watermark: Time::END,
            previous_watermark: Time::START,
            inputs: Vec::new(),
            outputs: Vec::new(),
            newest: None,
            chart: None,
            standing: None,
            is_step_open: false,
        };
        let runners = job.topology.runners(vertex);
        let Some(rank) = runners.iter().position(|&runner| runner == me) else { return Ok(node) };
        node.watermark = Time::START;
        let storage = &job.memory.storage;
        let mut operator: Box<dyn Operator> = match &vertex.operation {
            Operation::Read(_) => return Ok(node),
            Operation::InputChanges(spec) => Box::new(InputChanges::new(spec, storage)),
            Operation::Groups(spec) => Box::new(Groups::new(spec, storage)),
            Operation::ChangingJoin(spec) => Box::new(ChangingJoin::new(spec, storage)),
            Operation::Ranked(spec) => Box::new(Ranked::new(spec, storage)),
            Operation::Changelog(spec) => Box::new(Changelog::new(spec, storage)),
            Operation::Compute(spec) => Box::new(Compute(spec.clone())),
            Operation::Process(spec) => Box::new(Process::new(spec, storage)?),
            Operation::Unnest(spec) => Box::new(FanOut::new(Unnest::new(spec))),
            Operation::Retime(spec) => Box::new(Retime::new(spec)),
            Operation::Assign(grid) => Box::new(FanOut::new(Assign(grid.clone()))),
            Operation::Join(spec) => Box::new(Join::new(spec, storage)),
            Operation::Lookup(spec) => Box::new(FanOut::new(Lookup::new(spec, job.topology.local_index(me) == 0))),
            Operation::Ordered(spec) => Box::new(Ordered::new(spec, storage)),
            Operation::Accumulate(spec) => Box::new(Accumulate::new(spec, job.topology.members > 1)),
            Operation::Combine(spec) => Box::new(Combine::new(spec, storage)?),
            Operation::Sort(spec) => Box::new(Sort::new(spec, storage)),
            Operation::Unique(spec) => Box::new(Unique::new(spec, storage)),
            Operation::Gather => Box::new(Gather),
            Operation::Format { format, .. } => Box::new(FormatRows::new(format)),
            &Operation::Write { output: index, .. } => {
                let output = &job.plan.outputs[index];
                let context = job.writer_context(index, rank, runners.len());
                let writer = match output.sink.distribution() {
                    Distribution::Dealt { .. } if rank > 0 => Box::new(LazyWriter::new(output.sink.clone(), context)),
                    _ => output.sink.writer(context)?,
                };
                Box::new(Write::new(writer, output.format.schema()))
            }
        };
        if let Some((store, saved)) =
            job.store.as_ref().zip(job.start.operators.iter().find(|saved| saved.id == vertex.id))
        {
            let state = StateReader {
                store: &**store,
                blobs: &saved.blobs,
                partitions: partitions_of(rank, runners.len()),
                is_untyped: job.start.is_untyped,
            };
            operator.restore(&state).with_context(|| format!("cannot restore `{}`", vertex.title))?;
        }
        if let Some(output) = job
            .plan
            .charted_output()
            .filter(|&output| job.plan.has_page() && job.plan.charted_vertex(output) == Some(index))
        {
            let fields = match &vertex.operation {
                Operation::Changelog(spec) => &spec.layout.fields,
                _ => job.plan.outputs[output].format.schema(),
            };
            node.chart = Some(Chart::new(fields, job.clock.now()));
        }
        if job.plan.has_page() && job.plan.changing_answer().is_some_and(|(vertex, _)| vertex == index) {
            node.standing = Some(Standing::default());
        }
        operator.begin_after(job.start.vertices[index].unseen);
        Ok(Self { operator: Some(operator), ..node })
    }
}
