//! One worker's instance of the plan. Rows that stay on the worker pass between stages by a plain
//! call; the rest, and their watermarks, go to the outbox.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::board::Board;
use super::message::{Data, Envelope, Message};
use super::overview::VertexUse;
use super::report::Report;
use super::stages::{self, Context, Stage};
use crate::checkpoint::{Piece, Snapshot};
use crate::input::Chunk;
use crate::job::{Edge, Operation, Plan, Route};
use crate::table::{Batch, Time, select};
use crate::window::{KeyList, owner};

struct Link {
    /// Whether both ends are in one level, so that timely has no part in it.
    is_direct: bool,
    /// The workers that may get this one's rows.
    targets: Vec<usize>,
    turn: usize,
    /// The watermark of each worker that sends to this one.
    heard: Vec<Time>,
}

pub struct Graph {
    board: Arc<Board>,
    plan: Arc<Plan>,
    me: usize,
    /// `None` where the vertex reads, or does not run on this worker.
    stages: Vec<Option<Box<dyn Stage>>>,
    /// Each vertex's promise about its output.
    watermarks: Vec<Time>,
    links: Vec<Link>,
    pub outbox: Vec<Envelope>,
    pub report: Report,
    pub uses: Vec<VertexUse>,
}

impl Graph {
    pub fn new(board: &Arc<Board>, me: usize, resume: Option<&Snapshot>) -> Result<Self> {
        let (plan, seat) = (board.plan.clone(), board.seat);
        let runners = |vertex: usize| {
            let vertex = &plan.vertices[vertex];
            let workers = 0..if vertex.is_single { 1 } else { seat.all_workers() };
            Vec::from_iter(workers.filter(|worker| worker % seat.workers < vertex.parallelism))
        };
        let link = |edge: &Edge| {
            let mut targets = runners(edge.to);
            if matches!(edge.route, Route::Isolated | Route::RoundRobin) {
                targets.retain(|target| target / seat.workers == me / seat.workers);
            }
            let is_direct = plan.vertices[edge.from].level == plan.vertices[edge.to].level;
            let mut heard = vec![Time::END; seat.all_workers()];
            for sender in runners(edge.from) {
                let stays_on_node = matches!(edge.route, Route::Isolated | Route::RoundRobin);
                let sends_here =
                    if is_direct { sender == me } else { !stays_on_node || sender / seat.workers == me / seat.workers };
                heard[sender] = if sends_here { Time::START } else { Time::END };
            }
            Link { is_direct, targets, turn: me, heard }
        };
        let (mut stages, mut watermarks) = (Vec::new(), Vec::new());
        for (index, vertex) in plan.vertices.iter().enumerate() {
            let runners = runners(index);
            let rank = runners.iter().position(|&runner| runner == me);
            let mut stage = rank.map(|_| stages::start(&vertex.operation, board, me, resume)).transpose()?.flatten();
            if let (Some(stage), Some(rank), Some(saved)) = (&mut stage, rank, resume) {
                saved.pieces_for(index, rank, runners.len()).try_for_each(|piece| stage.restore(piece))?;
            }
            stages.push(stage);
            watermarks.push(if rank.is_some() { Time::START } else { Time::END });
        }
        let links = plan.edges.iter().map(link).collect();
        Ok(Self {
            board: board.clone(),
            uses: vec![VertexUse::default(); plan.vertices.len()],
            plan,
            me,
            stages,
            watermarks,
            links,
            outbox: Vec::new(),
            report: Report::default(),
        })
    }

    /// The level of the vertex at the end of an edge.
    pub fn level_of(&self, edge: usize) -> usize {
        self.plan.vertices[self.plan.edges[edge].to].level
    }

    pub fn feed(&mut self, vertex: usize, batch: Batch, chunk: &Chunk) -> Result<()> {
        self.emit(vertex, Data::Rows(batch), Some(chunk))
    }

    /// `chunk` has the records that the rows came from, while they are still on the worker that read them.
    pub fn receive(&mut self, edge: usize, data: Data, chunk: Option<&Chunk>) -> Result<()> {
        let vertex = self.plan.edges[edge].to;
        self.uses[vertex].taken += data.len() as u64;
        self.run(vertex, chunk, |stage, context| stage.accept(data, context)).map(drop)
    }

    pub fn hear(&mut self, edge: usize, sender: usize, time: Time) {
        self.links[edge].heard[sender] = time;
    }

    /// Calls a stage, and passes on what it gives.
    fn run<R>(
        &mut self,
        vertex: usize,
        chunk: Option<&Chunk>,
        call: impl FnOnce(&mut dyn Stage, &mut Context) -> Result<R>,
    ) -> Result<Option<R>> {
        let Some(stage) = &mut self.stages[vertex] else { return Ok(None) };
        let mut context = Context { board: &self.board, vertex, chunk, report: &mut self.report, output: Vec::new() };
        let started = Instant::now();
        let result = call(&mut **stage, &mut context)?;
        self.uses[vertex].busy += started.elapsed();
        context.output.into_iter().try_for_each(|data| self.emit(vertex, data, chunk))?;
        Ok(Some(result))
    }

    fn emit(&mut self, vertex: usize, data: Data, chunk: Option<&Chunk>) -> Result<()> {
        if matches!(&data, Data::Rows(batch) if batch.table.is_empty()) {
            return Ok(());
        }
        self.uses[vertex].given += data.len() as u64;
        let edges = Vec::from_iter((0..self.links.len()).filter(|&edge| self.plan.edges[edge].from == vertex));
        for (&edge, mut data) in edges.iter().zip(std::iter::repeat_n(data, edges.len())) {
            if let (Some(columns), Data::Rows(batch)) = (&self.plan.edges[edge].columns, &mut data) {
                batch.table = select(&batch.table, columns);
            }
            if self.links[edge].is_direct {
                self.receive(edge, data, chunk)?;
            } else {
                let shares = self.share_out(edge, data);
                self.outbox.extend(
                    shares
                        .into_iter()
                        .map(|(index, data)| (self.links[edge].targets[index], Message::Data { edge, data })),
                );
            }
        }
        Ok(())
    }

    /// The data for each of an edge's targets.
    fn share_out(&mut self, edge: usize, data: Data) -> Vec<(usize, Data)> {
        let link = &mut self.links[edge];
        let count = link.targets.len();
        match (&self.plan.edges[edge].route, data) {
            (_, data) if count == 1 => vec![(0, data)],
            (_, Data::Partials(partials)) => {
                partials.split(count).into_iter().map(|(index, share)| (index, Data::Partials(share))).collect()
            }
            (Route::Partitioned(keys), Data::Rows(batch)) => {
                let mut shares = vec![Vec::new(); count];
                (0..)
                    .zip(KeyList::of_table(&batch.table, keys).partitions())
                    .for_each(|(row, partition)| shares[owner(partition, count)].push(row));
                (shares.iter().enumerate())
                    .filter(|(_, rows)| !rows.is_empty())
                    .map(|(index, rows)| (index, Data::Rows(batch.take(rows))))
                    .collect()
            }
            (Route::Broadcast, data) => std::iter::repeat_n(data, count).enumerate().collect(),
            (Route::RoundRobin, data) => {
                link.turn += 1;
                vec![(link.turn % count, data)]
            }
            (Route::Isolated | Route::AllToOne, data) => vec![(self.me % self.board.seat.workers % count, data)],
        }
    }

    /// Ends a round for the vertices of one level. `reads` has the watermark of each reading step, for level 0.
    pub fn advance(&mut self, level: usize, clock: Time, reads: &[Time]) -> Result<()> {
        let plan = self.plan.clone();
        for (index, vertex) in plan.vertices.iter().enumerate().filter(|(_, vertex)| vertex.level == level) {
            if self.watermarks[index] == Time::END {
                continue;
            }
            let edges = plan.edges.iter().zip(&self.links).filter(|(edge, _)| edge.to == index);
            let input = edges.flat_map(|(_, link)| &link.heard).copied().min().unwrap_or(Time::END);
            let time = match vertex.operation {
                Operation::Read(read) => reads[read],
                _ => self.run(index, None, |stage, context| stage.advance(input, clock, context))?.unwrap_or(Time::END),
            };
            if time > self.watermarks[index] {
                self.watermarks[index] = time;
                for (edge, link) in
                    self.links.iter_mut().enumerate().filter(|&(edge, _)| plan.edges[edge].from == index)
                {
                    match link.is_direct {
                        true => link.heard[self.me] = time,
                        false => self.outbox.extend(
                            link.targets.iter().map(|&to| (to, Message::Watermark { edge, sender: self.me, time })),
                        ),
                    }
                }
            }
        }
        Ok(())
    }

    /// Has the vertices of one level give up all that they hold for others, ahead of a checkpoint.
    pub fn flush(&mut self, level: usize) -> Result<()> {
        for vertex in 0..self.stages.len() {
            if self.plan.vertices[vertex].level == level {
                self.run(vertex, None, |stage, context| {
                    stage.flush(context);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    pub fn has_finished(&self) -> bool {
        self.watermarks.iter().all(|&watermark| watermark == Time::END)
    }

    pub fn has_backlog(&self) -> bool {
        self.stages.iter().flatten().any(|stage| stage.has_backlog())
    }

    /// Notes the bytes of state in each vertex, and returns their sum.
    pub fn measure(&mut self) -> usize {
        for (used, stage) in self.uses.iter_mut().zip(&self.stages) {
            used.state = stage.as_ref().map_or(0, |stage| stage.size());
        }
        self.uses.iter().map(|used| used.state).sum()
    }

    pub fn save(&mut self) -> Result<Vec<(usize, Piece)>> {
        let mut pieces = Vec::new();
        for (vertex, stage) in
            self.stages.iter_mut().enumerate().filter_map(|(vertex, stage)| Some((vertex, stage.as_mut()?)))
        {
            pieces.extend(stage.save()?.into_iter().map(|piece| (vertex, piece)));
        }
        Ok(pieces)
    }
}
