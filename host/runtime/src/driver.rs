//! A worker's input: it extracts the chunks that have been read, and polls the splits that are its own.

use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_arithmetic::watermark::LateTest;
use millrace_connector::Position;
use millrace_data::{Batch, Counts};
use millrace_operator::{Events, Extract, Horizon, MOST_SAMPLES, Reason};
use millrace_plan::Plan;

use super::RunningJob;
use super::graph::Graph;
use super::splits::{ChunkTask, Extracted, Work};

/// The most chunks in a round, however little the clock moves.
const MOST_CHUNKS: usize = 1000;

pub struct SourceDriver {
    job: Arc<RunningJob>,
    /// This worker's index on its node.
    worker: usize,
    /// For each reading step.
    extracts: Vec<Extract>,
}

impl SourceDriver {
    pub fn new(job: &Arc<RunningJob>, worker: usize) -> Self {
        let keeps_rejects = job.plan.options.rejects.is_some();
        let extracts = job.plan.reads.iter().map(|read| Extract::new(&read.extract, keeps_rejects)).collect();
        Self { job: job.clone(), worker, extracts }
    }

    /// Feeds the graph for one round, or until there is nothing more. Answers whether there may be more at once.
    pub fn feed(&mut self, graph: &mut Graph) -> Result<bool> {
        let deadline = self.job.clock.now() + self.job.topology.round();
        for _ in 0..MOST_CHUNKS {
            let had_chunk = self.take_chunk(graph)?;
            if !self.poll_own_split(graph)? && !had_chunk {
                return Ok(false);
            }
            if graph.transactions.take_has_closed() || self.job.clock.now() >= deadline {
                break;
            }
        }
        Ok(true)
    }

    fn take_chunk(&mut self, graph: &mut Graph) -> Result<bool> {
        match self.job.splits.take_work(self.worker) {
            None => return Ok(false),
            Some(Work::Admit(extracted)) => self.admit(extracted, graph)?,
            Some(Work::Extract(task)) => self.extract(task, graph)?,
            Some(Work::Read(lease)) => {
                let extractor = &mut self.extracts[lease.read].extractor;
                self.job.splits.poll(lease, extractor)?;
            }
        }
        Ok(true)
    }

    fn poll_own_split(&mut self, graph: &mut Graph) -> Result<bool> {
        let Some(lease) = self.job.splits.lease_inline(self.worker) else { return Ok(false) };
        let extractor = &mut self.extracts[lease.read].extractor;
        if let Some(task) = self.job.splits.poll(lease, extractor)? {
            self.extract(task, graph)?;
        }
        Ok(true)
    }

    fn extract(
        &mut self,
        ChunkTask { split, read: index, rules, turn, is_shared, chunk }: ChunkTask,
        graph: &mut Graph,
    ) -> Result<()> {
        let (job, read) = (&self.job, &self.job.plan.reads[index]);
        let horizon = rules.live.then(|| Horizon { now: job.clock.wall(), max_ahead: rules.max_ahead });
        let (started, records) = (job.clock.now(), chunk.records.len() as u64);
        let path = if read.extract.path_fields.is_empty() { None } else { job.splits.path(split) };
        let types = job.plan.input_types(index);
        let events = self.extracts[index].events(&read.extract, (split, path.as_deref()), chunk, &types, horizon);
        let metrics = &mut graph.metrics[read.vertex];
        metrics.taken += records;
        metrics.busy += job.clock.since(started);
        let events = events.with_context(|| job.splits.name(split))?;
        let ahead =
            if is_shared && events.has_batch() { graph.run_ahead(index, &events.batch, &events.chunk) } else { None };
        let extracted = Extracted { read: index, turn, events, ahead };
        job.splits.leave_for_owner(extracted).map_or(Ok(()), |unowned| self.admit(unowned, graph))
    }

    fn admit(&self, extracted: Extracted, graph: &mut Graph) -> Result<()> {
        let admitted = self.job.splits.admit(extracted);
        admitted
            .into_iter()
            .try_for_each(|(extracted, late_test)| pass_on(&self.job.plan, extracted, &late_test, graph))
    }
}

/// Accounts for a chunk's records, and gives the graph its events.
fn pass_on(plan: &Plan, extracted: Extracted, late_test: &LateTest, graph: &mut Graph) -> Result<()> {
    let Extracted { read, events, ahead, .. } = extracted;
    let Events { chunk, batch, problems, skipped, seen, warnings, are_in_order, .. } = events;
    let times = &batch.table.times;
    let rules = &plan.reads[read].rules;
    let uses = plan.vertices[plan.reads[read].vertex].timing.output;
    let has_none_late = !uses.any_timed() || are_in_order && late_test.passes_ascending(times);
    let late = if has_none_late { Vec::new() } else { late_test.late_rows(times) };
    let counts = Counts {
        records: chunk.records.len() as u64 + u64::from(chunk.tombstones()),
        events: batch.table.len() as u64,
        late: late.len() as u64,
        bad: problems.len() as u64,
        skipped: (skipped + chunk.tombstones()).into(),
        rows: 0,
        lag_needed: late.iter().map(|&(_, lag)| lag).max().unwrap_or_default(),
    };
    graph.report.reads.push((read, counts));
    if let Position::Database(position) = &chunk.position {
        graph.transactions.note(read, *position);
    }
    graph.report.seen.extend(seen.into_iter().map(|name| (read, name)));
    let diagnostics = &mut graph.report.diagnostics;
    diagnostics.warnings.extend(warnings);
    if let Some(lag) = late_test.learned.filter(|_| uses.any_timed()) {
        diagnostics.tell_of_lag(&chunk.head.split, lag);
    }
    for (record, error) in problems {
        diagnostics.reject_record(Reason::Bad, &chunk, record as usize, error)?;
    }
    if let Some(ahead) = ahead {
        return graph.finish_run_ahead(ahead, read, batch, &chunk);
    }
    // Without a file for them, the last few are enough for the status page.
    let unreported = if diagnostics.policy.keeps_records { 0 } else { late.len().saturating_sub(MOST_SAMPLES) };
    for &(row, lag) in &late[unreported..] {
        let record = batch.origins.get(row as usize).map_or(0, |origin| origin.record() - chunk.first);
        let error = match rules.wall_clock_lag {
            Some(_) => format!("the event is late, by {}", late_test.lateness(lag)),
            None => format!("the event is late; a lag of {lag} would have kept it"),
        };
        diagnostics.reject_record(Reason::Late, &chunk, record as usize, error)?;
    }
    let late_rows = Vec::from_iter(late.iter().map(|&(row, _)| row));
    let late_batch = (uses.untimed && !late.is_empty()).then(|| Batch { is_late: true, ..batch.take(&late_rows) });
    graph.feed(read, batch.without(late_rows), &chunk)?;
    late_batch.map_or(Ok(()), |batch| graph.feed(read, batch, &chunk))
}
