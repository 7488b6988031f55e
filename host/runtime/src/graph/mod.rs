//! One worker's instance of the plan. Rows that stay on the worker pass between operators by a plain
//! call; the rest, and their watermarks, go to the outbox.

mod ahead;
mod node;
mod state;
mod transactions;

use std::sync::Arc;
use std::time::Duration;

pub use ahead::RunAhead;
use anyhow::{Context as _, Result};
use millrace_connector::Chunk;
use millrace_data::{Batch, Table, Time, select, time_range};
use millrace_operator::{Context, Data, Guess, Operator, RejectPolicy, conform};
use millrace_plan::{Edge, Operation, Plan, Typing, Vertex, Widened};
use millrace_remote::on_behalf_of;
use node::Node;
use transactions::Transactions;

use super::RunningJob;

use super::link::Link;
use super::message::{Envelope, Message, Report, Status};
use super::overview::VertexMetrics;

pub struct Graph {
    job: Arc<RunningJob>,
    plan: Arc<Plan>,
    /// The plan's, as of the last rows or round that came here.
    typing: Arc<Typing>,
    me: usize,
    /// One for each vertex, and for each edge.
    nodes: Vec<Node>,
    links: Vec<Link>,
    pub metrics: Vec<VertexMetrics>,
    pub outbox: Vec<Envelope>,
    pub report: Report,
    /// The first worker takes the chunks of all tables.
    pub transactions: Transactions,
    /// While a chunk runs ahead of its turn: what must wait for that, each with its edge.
    held_back: Option<Vec<(usize, Data)>>,
    /// The job is stopping with no checkpoint, and every result that is complete has been given.
    pub is_cut_short: bool,
}

impl Graph {
    pub fn new(job: &Arc<RunningJob>, me: usize) -> Result<Self> {
        let plan = job.plan.clone();
        let mut nodes: Vec<Node> =
            (0..plan.vertices.len()).map(|vertex| Node::new(vertex, job, me)).collect::<Result<_>>()?;
        for (index, edge) in plan.edges.iter().enumerate() {
            nodes[edge.from].outputs.push(index);
            nodes[edge.to].inputs.push(index);
        }
        let mut report = Report::default();
        report.diagnostics.policy =
            RejectPolicy { keeps_records: plan.options.rejects.is_some(), keeps_samples: plan.has_page() };
        Ok(Self {
            job: job.clone(),
            typing: plan.typing(),
            me,
            nodes,
            links: plan.edges.iter().map(|edge| Link::new(edge, &plan, job.topology, me)).collect::<Result<_>>()?,
            metrics: vec![VertexMetrics::default(); plan.vertices.len()],
            outbox: Vec::new(),
            report,
            transactions: if me == 0 { Transactions::new(&plan, &job.start.splits) } else { Transactions::default() },
            held_back: None,
            is_cut_short: false,
            plan,
        })
    }

    /// The level of the vertex at the end of an edge.
    pub fn level_of(&self, edge: usize) -> usize {
        self.plan.vertices[self.plan.edges[edge].to].level
    }

    /// Whether an edge's rows must wait until their round is complete, so that those of a later one do not get in between.
    pub fn takes_whole_rounds(&self, edge: usize) -> bool {
        self.plan.vertices[self.plan.edges[edge].to].works_in_steps
    }

    /// Takes the events of a reading step.
    pub fn feed(&mut self, read: usize, batch: Batch, chunk: &Chunk) -> Result<()> {
        self.typing = self.plan.typing();
        self.emit(self.plan.reads[read].vertex, Data::Rows(batch), Some(chunk))
    }

    /// What the workers of other nodes must know before they take rows or a watermark from this one.
    pub fn widened(&self) -> Vec<Widened> {
        if self.job.topology.members > 1 { self.typing.widened.clone() } else { Vec::new() }
    }

    pub fn adopt(&mut self, widened: &[Widened]) -> Result<()> {
        self.plan.adopt(widened)?;
        self.typing = self.plan.typing();
        Ok(())
    }

    /// Takes what another level has sent, with the types that it knew to have widened.
    pub fn deliver(&mut self, edge: usize, mut data: Data, widened: &[Widened]) -> Result<()> {
        self.adopt(widened)?;
        self.conform(edge, &mut data)?;
        self.receive(edge, data, None)
    }

    fn conform(&self, edge: usize, data: &mut Data) -> Result<()> {
        let Data::Rows(batch) = data else { return Ok(()) };
        let edge = &self.plan.edges[edge];
        let types = &self.typing.vertices[edge.to].inputs[edge.port.0];
        conform(&mut batch.table, types, &self.plan.zone).with_context(|| self.plan.vertices[edge.to].title.clone())
    }

    /// `chunk` has the records that the rows came from, while they are still on the worker that read them.
    fn receive(&mut self, edge: usize, data: Data, chunk: Option<&Chunk>) -> Result<()> {
        let (vertex, port) = (self.plan.edges[edge].to, self.plan.edges[edge].port);
        self.metrics[vertex].taken += data.len() as u64;
        if let (Some(chart), Data::Rows(Batch { table, weights, .. })) = (&mut self.nodes[vertex].chart, &data)
            && weights.is_empty()
        {
            self.report.results.has_windows = true;
            self.report.results.points.extend(chart.points(table, &*self.job.clock));
        }
        if let (Some(standing), Data::Rows(changes)) = (&mut self.nodes[vertex].standing, &data) {
            standing.add(changes);
        }
        let follows_guess = self.plan.vertices[vertex].timing.follows_guess;
        let guessed = follows_guess.then(|| self.watermarks_of_ports(vertex)[port.0]);
        self.call(vertex, (chunk, guessed), |operator, context| operator.accept(port, data, context)).map(drop)
    }

    pub fn hear(&mut self, edge: usize, sender: usize, watermark: Time, is_step_open: bool) {
        self.links[edge].hear(sender, watermark, is_step_open);
    }

    fn has_open_step_before(&self, vertex: usize) -> bool {
        self.plan.vertices[vertex].works_in_steps
            && self.nodes[vertex].inputs.iter().any(|&edge| self.links[edge].is_step_open())
    }

    /// Calls an operator, if the vertex has one here, and passes on what it gives. Rows come with their records, if those
    /// are at hand, and their port's watermark, if that is a guess.
    fn call<R>(
        &mut self,
        vertex: usize,
        (chunk, guessed): (Option<&Chunk>, Option<Time>),
        call: impl FnOnce(&mut dyn Operator, &mut Context) -> Result<R>,
    ) -> Result<Option<R>> {
        let is_step_open = self.has_open_step_before(vertex);
        let Some(operator) = &mut self.nodes[vertex].operator else { return Ok(None) };
        let timing = &self.plan.vertices[vertex].timing;
        let lag = || self.job.splits.longest_lag();
        let mut context = Context {
            title: &self.plan.vertices[vertex].title,
            types: &self.typing.vertices[vertex],
            zone: &self.plan.zone,
            chunk,
            split_name: &|split| self.job.splits.name(split),
            guess: guessed.map(|watermark| Guess { watermark, lag: &lag }),
            is_time_used: timing.output.any_timed(),
            is_cut_short: self.is_cut_short && timing.needs_whole_input,
            is_step_open,
            has_early: self.plan.vertices[vertex].has_early,
            diagnostics: &mut self.report.diagnostics,
            output: Vec::new(),
        };
        let started = self.job.clock.now();
        let result =
            on_behalf_of(self.plan.vertices[vertex].operation.output(), || call(&mut **operator, &mut context));
        let output = context.output;
        let result = result.map_err(|error| self.blame(vertex, error))?;
        self.metrics[vertex].busy += self.job.clock.since(started);
        for data in output {
            self.emit(vertex, data, chunk)?;
        }
        Ok(Some(result))
    }

    fn emit(&mut self, vertex: usize, data: Data, chunk: Option<&Chunk>) -> Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        self.metrics[vertex].given += data.len() as u64;
        self.note_newest(vertex, &data);
        let copies = std::iter::repeat_n(data, self.nodes[vertex].outputs.len());
        for (index, mut data) in copies.enumerate() {
            let edge = self.nodes[vertex].outputs[index];
            let Edge { to, port, .. } = self.plan.edges[edge];
            if matches!(&data, Data::Rows(batch) if batch.is_late)
                && !self.plan.vertices[to].timing.ports[port.0].untimed
            {
                continue;
            }
            if let (Some(columns), Data::Rows(batch)) = (&self.plan.edges[edge].columns, &mut data) {
                batch.table = select(std::mem::take(&mut batch.table), columns);
            }
            self.conform(edge, &mut data)?;
            let must_wait = !self.may_run_ahead(edge);
            match &mut self.held_back {
                Some(held_back) if must_wait => held_back.push((edge, data)),
                _ => self.send(edge, data, chunk)?,
            }
        }
        Ok(())
    }

    fn send(&mut self, edge: usize, data: Data, chunk: Option<&Chunk>) -> Result<()> {
        if self.links[edge].is_direct {
            return self.receive(edge, data, chunk);
        }
        for data in self.links[edge].gather(data) {
            self.post(edge, data);
        }
        Ok(())
    }

    /// All that is to be sent in the current round, so far.
    pub fn take_outbox(&mut self) -> Vec<Envelope> {
        for edge in 0..self.links.len() {
            if let Some(batch) = self.links[edge].gathered.take() {
                self.post(edge, Data::Rows(batch));
            }
        }
        if !self.outbox.is_empty() {
            let rows = || {
                self.outbox.iter().filter_map(|envelope| match &envelope.message {
                    Message::Data { data, .. } => Some(data.len()),
                    _ => None,
                })
            };
            let traffic = &self.job.traffic;
            traffic.messages.add(self.outbox.len());
            traffic.batches.add(rows().count());
            traffic.rows.add(rows().sum());
        }
        std::mem::take(&mut self.outbox)
    }

    fn post(&mut self, edge: usize, data: Data) {
        let widened = self.widened();
        let envelope = |(to, data): (usize, Data)| Envelope {
            to,
            message: Message::Data { edge, data: data.into(), widened: widened.clone() },
        };
        self.outbox.extend(self.links[edge].route(data).map(envelope));
    }

    /// An operator that is added later must know which rows it has missed.
    fn note_newest(&mut self, vertex: usize, data: &Data) {
        let Vertex { is_signed, operation, .. } = &self.plan.vertices[vertex];
        if let Data::Rows(Batch { table, weights, .. }) = data
            && (weights.is_empty() || !matches!(operation, Operation::Combine(_)))
            && self.job.store.is_some()
            && (*is_signed || matches!(operation, Operation::Read(_)))
        {
            let newest = &mut self.nodes[vertex].newest;
            *newest = (*newest).max(Some(time_range(&table.times).1));
        }
    }

    /// Ends a round for the vertices of one level. `reads` has the watermark of each reading step, for level 0.
    pub fn advance(&mut self, level: usize, clock: Time, reads: &[Time], statuses: &[Status]) -> Result<()> {
        self.typing = self.plan.typing();
        for vertex in 0..self.nodes.len() {
            if self.plan.vertices[vertex].level != level
                || self.nodes[vertex].watermark == Time::END
                || self.outruns_others(vertex, statuses)
                || self.would_flood(vertex, statuses)
            {
                continue;
            }
            let watermark = if let Operation::Read(read) = self.plan.vertices[vertex].operation {
                reads[read]
            } else {
                let ports = self.watermarks_of_ports(vertex);
                self.call(vertex, (None, None), |operator, context| operator.advance(&ports, clock, context))?
                    .unwrap_or(Time::END)
            };
            let node = &self.nodes[vertex];
            let is_step_open = matches!(self.plan.vertices[vertex].operation, Operation::Read(read) if self.transactions.is_open(read))
                || self.plan.vertices[vertex].works_in_steps && node.has_backlog()
                || self.has_open_step_before(vertex);
            if watermark > node.watermark || is_step_open != node.is_step_open {
                self.announce(vertex, watermark.max(node.watermark), is_step_open);
            }
        }
        Ok(())
    }

    /// Workers go through a backlog in step, since what one gives ahead of the others would only wait to be sorted.
    fn outruns_others(&self, vertex: usize, statuses: &[Status]) -> bool {
        let node = &self.nodes[vertex];
        let others = statuses.iter().enumerate().filter(|&(worker, _)| worker != self.me);
        let mut backlogs = others.flat_map(|(_, status)| &status.backlogs);
        // A step must not wait for another worker, which may be at an earlier watermark for good.
        node.has_backlog()
            && !self.plan.vertices[vertex].works_in_steps
            && backlogs.any(|&(other, watermark)| other == vertex && watermark < node.previous_watermark)
    }

    /// A backlog waits for those after it, which what it gives would only lengthen.
    fn would_flood(&self, vertex: usize, statuses: &[Status]) -> bool {
        let mut backlogs = statuses.iter().flat_map(|status| &status.backlogs);
        self.nodes[vertex].has_backlog() && backlogs.any(|&(other, _)| other > vertex)
    }

    /// Puts a new version of a lookup's table in use on this node.
    pub fn install(&self, vertex: usize, rows: Arc<Table>) -> Result<()> {
        match &self.plan.vertices[vertex].operation {
            Operation::Lookup(spec) => spec.install(rows),
            _ => Ok(()),
        }
    }

    fn watermarks_of_ports(&self, vertex: usize) -> Vec<Time> {
        let mut ports = Vec::new();
        for &edge in &self.nodes[vertex].inputs {
            let port = self.plan.edges[edge].port.0;
            ports.resize(ports.len().max(port + 1), Time::END);
            ports[port] = ports[port].min(self.links[edge].watermark());
        }
        ports
    }

    fn announce(&mut self, vertex: usize, time: Time, is_step_open: bool) {
        let node = &mut self.nodes[vertex];
        if time > node.watermark {
            node.previous_watermark = std::mem::replace(&mut node.watermark, time);
        }
        node.is_step_open = is_step_open;
        for &edge in &self.nodes[vertex].outputs {
            let link = &mut self.links[edge];
            if link.is_direct {
                link.hear(self.me, time, is_step_open);
            } else {
                let envelope = |&to: &usize| Envelope {
                    to,
                    message: Message::Watermark { edge, sender: self.me, time, is_step_open },
                };
                self.outbox.extend(link.targets.iter().map(envelope));
            }
        }
    }

    /// Has the vertices of one level give up all that they hold for others, ahead of a checkpoint.
    pub fn flush(&mut self, level: usize) -> Result<()> {
        for vertex in 0..self.nodes.len() {
            if self.plan.vertices[vertex].level == level {
                self.call(vertex, (None, None), |operator, context| operator.flush(context))?;
            }
        }
        Ok(())
    }

    pub fn standing_rows(&mut self) -> Vec<Vec<Option<String>>> {
        self.nodes.iter_mut().flat_map(|node| &mut node.standing).flat_map(|standing| standing.rows()).collect()
    }

    pub fn has_finished(&self) -> bool {
        self.nodes.iter().all(|node| node.watermark == Time::END)
    }

    pub fn has_backlog(&self) -> bool {
        self.nodes.iter().any(Node::has_backlog)
    }

    pub fn backlogs(&self) -> Vec<(usize, Time)> {
        let backlogged = self.nodes.iter().enumerate().filter(|(_, node)| node.has_backlog());
        backlogged.map(|(vertex, node)| (vertex, node.watermark)).collect()
    }

    fn metrics_where(&self, test: fn(&Vertex) -> bool) -> impl Iterator<Item = &VertexMetrics> {
        self.plan.vertices.iter().zip(&self.metrics).filter(move |(vertex, _)| test(vertex)).map(|(_, metrics)| metrics)
    }

    /// How much has reached the windows that give early results.
    pub fn early_input(&self) -> u64 {
        let is_early = |vertex: &Vertex| matches!(&vertex.operation, Operation::Accumulate(spec) | Operation::Combine(spec) if spec.early.is_some());
        self.metrics_where(is_early).map(|metrics| metrics.taken).sum()
    }

    /// The time spent after the first exchange.
    pub fn time_on_results(&self) -> Duration {
        self.metrics_where(|vertex| vertex.level > 0).map(|metrics| metrics.busy).sum()
    }
}
