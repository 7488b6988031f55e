//! The workers' reports, summed up for the page. Durations are in seconds, and rates are per second.

use std::collections::BTreeMap;

use millrace_console as console;
use millrace_data::{Counts, Time};
use millrace_operator::Sample;
use millrace_plan::Operation;
use millrace_runtime::overview::{MOST_SPLITS, MOST_STANDING, VertexMetrics, WorkerMetrics};
use serde::Serialize;

use super::splits::OpenSplit;
use super::{View, age, local_time};

/// A vertex limits the job if it is this busy, or is the busiest under this much back pressure.
const BUSY: f64 = 0.75;
const BACK_PRESSURE: f64 = 0.25;

#[derive(Serialize)]
pub struct Status {
    pub uptime: f64,
    pub counts: Counts,
    pub remedy_for_lateness: Option<String>,
    /// Until then, every rate and share is zero.
    pub has_rates: bool,
    pub record_rate: f64,
    pub row_rate: f64,
    /// The share of their time for which workers have lately been kept from reading.
    pub back_pressure: f64,
    pub watermark: Option<Moment>,
    pub vertices: Vec<Vertex>,
    /// Slowest first, and idle ones last.
    pub splits: Vec<Split>,
    /// Those that are not listed too.
    pub open_splits: usize,
    /// Whether more may come.
    pub awaits_splits: bool,
    /// Newest first.
    pub samples: Vec<Sample>,
    pub plugins: Vec<Plugin>,
    pub checkpoints: Option<Checkpoints>,
    pub nodes: Vec<Node>,
    pub exchanged_bytes: u64,
    pub lost_nodes: Vec<String>,
    /// Those of them that answer again.
    pub returned_nodes: Vec<String>,
    pub answer: Option<Answer>,
    /// For each followed table, the bytes of log that its slot holds back.
    pub slots: Vec<(String, u64)>,
    /// Both newest first.
    pub restarts: Vec<Message>,
    pub warnings: Vec<Message>,
}

/// Some present rows of an answer that changes.
#[derive(Serialize)]
pub struct Answer {
    columns: Vec<String>,
    rows: Vec<Vec<Option<String>>>,
}

#[derive(Serialize)]
pub struct Message {
    at: Moment,
    text: String,
}

#[derive(Serialize)]
pub struct Moment {
    pub time: String,
    /// How far it is behind the clock.
    pub age: f64,
}

#[derive(Serialize)]
pub struct Vertex {
    pub step: String,
    pub label: String,
    pub is_output: bool,
    pub taken: u64,
    pub given: u64,
    pub taken_rate: f64,
    pub given_rate: f64,
    /// The share of its time that the busiest worker has lately spent here.
    pub busy: f64,
    pub is_limit: bool,
    pub state_bytes: usize,
    disk_bytes: u64,
    /// If it joins, the rows that have gone without a match.
    pub unmatched: Option<u64>,
}

#[derive(Serialize)]
pub struct Split {
    pub name: String,
    /// The one that reads it, if several read.
    pub step: Option<String>,
    pub node: String,
    pub watermark: Option<Moment>,
    pub learned_lag: Option<f64>,
    pub is_idle: bool,
    /// How long it has had nothing to read.
    pub quiet: Option<f64>,
    /// Whether an output's watermark would be well further on without it.
    pub holds_back: bool,
}

#[derive(Default, Serialize)]
pub struct Plugin {
    name: String,
    calls: u64,
    time: f64,
    memory_bytes: u64,
    restarts: u64,
}

#[derive(Serialize)]
pub struct Checkpoints {
    number: Option<u64>,
    saved: Option<Moment>,
    longest_pause: f64,
    state_bytes: u64,
    written_bytes: u64,
}

#[derive(Serialize)]
pub struct Node {
    name: String,
    workers: usize,
    open_splits: usize,
    record_rate: f64,
    busy: f64,
    back_pressure: f64,
    state_bytes: usize,
    disk_bytes: u64,
}

fn use_of(worker: &WorkerMetrics, vertex: usize) -> VertexMetrics {
    worker.vertices.get(vertex).copied().unwrap_or_default()
}

impl View<'_> {
    fn workers(&self) -> impl Iterator<Item = &WorkerMetrics> {
        self.overview.workers.values()
    }

    fn moment(&self, time: Time) -> Moment {
        Moment { time: local_time(&self.plan.zone, time).to_string(), age: age(time) }
    }

    pub fn status(&self) -> Status {
        let (overview, past, nodes, vertices) = (self.overview, self.past, self.nodes(), self.vertices());
        let (last, message) = (overview.checkpoints.last, |(time, text)| Message { at: self.moment(time), text });
        Status {
            uptime: age(past.began).max(0.0),
            counts: overview.counts,
            remedy_for_lateness: self.remedy_for_lateness(),
            has_rates: self.history.has_rates(),
            record_rate: nodes.iter().map(|node| node.record_rate).sum(),
            row_rate: vertices.iter().filter(|vertex| vertex.is_output).map(|vertex| vertex.taken_rate).sum(),
            back_pressure: self.back_pressure(),
            watermark: overview.watermark.map(|time| self.moment(time)),
            vertices,
            splits: self.slowest_splits(),
            open_splits: nodes.iter().map(|node| node.open_splits).sum(),
            awaits_splits: self.plan.reads.iter().any(|read| read.is_open_ended()),
            samples: overview.excerpts.samples.iter().rev().cloned().collect(),
            plugins: self.plugins(),
            checkpoints: self.plan.options.checkpoint.is_some().then(|| Checkpoints {
                number: last.map(|(number, _)| number),
                saved: last.map(|(_, time)| self.moment(time)),
                longest_pause: overview.checkpoints.longest_pause.as_secs_f64(),
                state_bytes: overview.checkpoints.last_size,
                written_bytes: overview.checkpoints.last_written,
            }),
            nodes,
            exchanged_bytes: overview.exchanged,
            lost_nodes: past.lost_nodes.clone(),
            returned_nodes: past.returned_nodes.clone(),
            answer: self.plan.changing_answer().map(|(_, fields)| Answer {
                columns: fields.iter().map(|field| field.name.clone()).collect(),
                rows: self.workers().flat_map(|worker| &worker.standing).take(MOST_STANDING).cloned().collect(),
            }),
            slots: self.monitor.slots(),
            restarts: past.restarts.iter().rev().map(|restart| message((restart.time, restart.to_string()))).collect(),
            warnings: console::recent_warnings().into_iter().map(message).collect(),
        }
    }

    /// One for each worker.
    fn rates(&self, vertex: usize, figure: fn(VertexMetrics) -> f64) -> impl Iterator<Item = f64> {
        self.workers().map(move |now| self.history.rate(now, |worker| figure(use_of(worker, vertex))))
    }

    fn busy(&self, vertex: usize) -> f64 {
        self.rates(vertex, |used| used.busy.as_secs_f64()).fold(0.0, f64::max).min(1.0)
    }

    fn back_pressure(&self) -> f64 {
        let held: f64 = self.workers().map(|now| self.history.rate(now, |worker| worker.held.as_secs_f64())).sum();
        (held / self.monitor.job.topology.all_workers() as f64).min(1.0)
    }

    /// The vertex that limits the job's speed, if one does, and how busy it is.
    pub fn limit(&self) -> Option<(usize, f64)> {
        let all = (0..self.plan.vertices.len()).map(|vertex| (vertex, self.busy(vertex)));
        let busiest = all.max_by(|(_, one), (_, other)| one.total_cmp(other));
        busiest.filter(|&(_, busy)| busy > BUSY || self.back_pressure() > BACK_PRESSURE)
    }

    fn vertices(&self) -> Vec<Vertex> {
        let limit = self.limit().map(|(vertex, _)| vertex);
        let describe = |index: usize| {
            let (vertex, uses) = (&self.plan.vertices[index], || self.workers().map(|worker| use_of(worker, index)));
            Vertex {
                step: vertex.step.clone(),
                label: vertex.label.clone(),
                is_output: matches!(vertex.operation, Operation::Write { .. }),
                taken: uses().map(|used| used.taken).sum(),
                given: uses().map(|used| used.given).sum(),
                taken_rate: self.rates(index, |used| used.taken as f64).sum(),
                given_rate: self.rates(index, |used| used.given as f64).sum(),
                busy: self.busy(index),
                is_limit: limit == Some(index),
                state_bytes: uses().map(|used| used.state).sum(),
                disk_bytes: uses().map(|used| used.state_on_disk).sum(),
                unmatched: uses().filter_map(|used| used.unmatched).reduce(|all, more| all + more),
            }
        };
        (0..self.plan.vertices.len()).map(describe).collect()
    }

    fn slowest_splits(&self) -> Vec<Split> {
        let holders = Vec::from_iter(self.branches().iter().flat_map(|branch| self.holders(&branch.awaited_reads)));
        let describe = |split: OpenSplit| Split {
            name: split.metrics.name.clone(),
            step: (self.plan.reads.len() > 1)
                .then(|| self.monitor.step_of(self.plan.reads[split.metrics.read].vertex).name.clone()),
            node: split.node.into(),
            watermark: split.metrics.watermark.map(|time| self.moment(time)),
            learned_lag: split.metrics.learned_lag.map(|lag| lag.as_secs_f64()),
            is_idle: split.metrics.is_idle,
            quiet: split.quiet(),
            holds_back: holders.iter().any(|&holder| std::ptr::eq(holder, split.metrics)),
        };
        self.splits().into_iter().take(MOST_SPLITS).map(describe).collect()
    }

    fn plugins(&self) -> Vec<Plugin> {
        let mut all = BTreeMap::new();
        for used in self.workers().flat_map(|worker| &worker.plugins) {
            let plugin =
                all.entry(&used.name).or_insert_with(|| Plugin { name: used.name.clone(), ..Plugin::default() });
            plugin.calls += used.calls;
            plugin.time += used.time.as_secs_f64();
            plugin.memory_bytes += used.memory;
            plugin.restarts += used.restarts;
        }
        all.into_values().collect()
    }

    fn nodes(&self) -> Vec<Node> {
        let (plan, topology) = (self.plan, self.monitor.job.topology);
        let records =
            |worker: &WorkerMetrics| plan.reads.iter().map(|read| use_of(worker, read.vertex).taken as f64).sum();
        let describe = |member: usize| {
            let own = || self.workers().filter(|worker| topology.member_of(worker.worker) == member);
            let rate =
                |figure: &dyn Fn(&WorkerMetrics) -> f64| own().map(|now| self.history.rate(now, figure)).sum::<f64>();
            let share = |figure: &dyn Fn(&WorkerMetrics) -> f64| (rate(figure) / topology.workers as f64).min(1.0);
            Node {
                name: self.monitor.member_name(member).into(),
                workers: topology.workers,
                open_splits: own().map(|worker| worker.open_splits).sum(),
                record_rate: rate(&records),
                busy: share(&|worker| worker.vertices.iter().map(|used| used.busy.as_secs_f64()).sum()),
                back_pressure: share(&|worker| worker.held.as_secs_f64()),
                state_bytes: own().flat_map(|worker| &worker.vertices).map(|used| used.state).sum(),
                disk_bytes: own().flat_map(|worker| &worker.vertices).map(|used| used.state_on_disk).sum(),
            }
        };
        (0..topology.members).map(describe).collect()
    }
}
