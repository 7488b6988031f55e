//! One worker's end of an edge: where its rows go, and whose watermarks it waits for.

use anyhow::Result;
use millrace_connector::Lanes;
use millrace_data::changes::TRUNCATE;
use millrace_data::{Batch, KeyList, Time, owner};
use millrace_operator::Data;
use millrace_plan::{Edge, Plan, Route};

use super::Topology;

/// A batch that is shared among more workers than this is first made large enough for each to get about so many rows.
const FEW_TARGETS: usize = 4;
const SHARE_ROWS: usize = 1024;

pub struct Link {
    /// Whether both ends are in one level, so that timely has no part in it.
    pub is_direct: bool,
    /// The workers that may get this one's rows.
    pub targets: Vec<usize>,
    route: Route,
    /// On the worker that deals an output's rows, unless they all go to its first writer.
    lanes: Option<Lanes>,
    /// The index of the next target, where the rows do not decide.
    turn: usize,
    /// The watermark of each worker, which has ended if it sends nothing here.
    heard: Vec<Time>,
    /// Whether each is in the middle of a step.
    open_steps: Vec<bool>,
    /// Rows that wait for more of the same round.
    pub gathered: Option<Batch>,
}

impl Link {
    pub fn new(edge: &Edge, plan: &Plan, topology: Topology, me: usize) -> Result<Self> {
        let (from, to) = (&plan.vertices[edge.from], &plan.vertices[edge.to]);
        let is_direct = from.level == to.level;
        let is_in_reach =
            |&worker: &usize| !edge.route.stays_on_node() || topology.member_of(worker) == topology.member;
        let mut heard = vec![Time::END; topology.all_workers()];
        for sender in topology.runners(from).into_iter().filter(is_in_reach) {
            if !is_direct || sender == me {
                heard[sender] = Time::START;
            }
        }
        let mut targets = Vec::from_iter(topology.runners(to).into_iter().filter(is_in_reach));
        let mut lanes = None;
        if let Route::Dealt(output) = edge.route
            && me == 0
            && targets.len() > 1
        {
            // A few lanes go to as many members.
            targets.sort_by_key(|&worker| topology.local_index(worker));
            lanes = plan.outputs[output].sink.lanes()?;
        }
        Ok(Self {
            lanes,
            is_direct,
            targets,
            route: edge.route.clone(),
            turn: topology.local_index(me),
            open_steps: vec![false; heard.len()],
            heard,
            gathered: None,
        })
    }

    pub fn hear(&mut self, sender: usize, watermark: Time, is_step_open: bool) {
        self.heard[sender] = watermark;
        self.open_steps[sender] = is_step_open;
    }

    pub fn is_step_open(&self) -> bool {
        self.open_steps.contains(&true)
    }

    pub fn watermark(&self) -> Time {
        self.heard.iter().copied().min().unwrap_or(Time::END)
    }

    /// Holds rows back while they would be cut into small shares. Returns what is to be routed now, in its order.
    pub fn gather(&mut self, data: Data) -> Vec<Data> {
        let is_cut =
            matches!(self.route, Route::Partitioned(_) | Route::Matched(_)) && self.targets.len() > FEW_TARGETS;
        match data {
            Data::Rows(batch) if is_cut && batch.weights.is_empty() && !batch.is_late => {
                let all = self.gathered.get_or_insert_with(|| batch.take(&[]));
                all.append(&batch);
                let is_enough = all.table.len() >= SHARE_ROWS * self.targets.len() || all.size() >= Batch::BYTES;
                Vec::from_iter(self.gathered.take_if(|_| is_enough).map(Data::Rows))
            }
            other => self.gathered.take().map(Data::Rows).into_iter().chain([other]).collect(),
        }
    }

    /// The data for each worker that gets some.
    pub fn route(&mut self, data: Data) -> impl Iterator<Item = (usize, Data)> {
        let count = self.targets.len();
        let shares = match (&self.route, data) {
            (_, data) if count == 1 => vec![(0, data)],
            (_, Data::Partials(partials)) => {
                partials.split(count).into_iter().map(|(index, share)| (index, Data::Partials(share))).collect()
            }
            (Route::Partitioned(keys), Data::Rows(batch)) => {
                share(&batch, &KeyList::of_table(&batch.table, keys), count, |_| false)
            }
            (Route::Matched(keys), Data::Rows(batch)) => {
                share(&batch, &KeyList::matching(&batch.table, keys), count, |_| false)
            }
            (Route::Changes(keys), Data::Rows(batch)) => {
                share(&batch, &KeyList::matching(&batch.table, keys), count, |row| batch.weight(row) == TRUNCATE)
            }
            (Route::Dealt(_), Data::Rows(batch)) => match &mut self.lanes {
                Some(lanes) => deal(lanes(&batch.table), batch, count),
                None => vec![(0, Data::Rows(batch))],
            },
            (Route::Broadcast, data) => std::iter::repeat_n(data, count).enumerate().collect(),
            (Route::RoundRobin, data) => {
                self.turn += 1;
                vec![(self.turn % count, data)]
            }
            (Route::Isolated | Route::AllToOne, data) => vec![(self.turn % count, data)],
        };
        shares.into_iter().map(|(index, data)| (self.targets[index], data))
    }
}

/// The rows for each owner of some of their keys.
fn share(batch: &Batch, keys: &KeyList, owners: usize, is_for_all: impl Fn(usize) -> bool) -> Vec<(usize, Data)> {
    let mut shares = vec![Vec::new(); owners];
    for (row, partition) in (0..).zip(keys.partitions()) {
        if is_for_all(row as usize) {
            shares.iter_mut().for_each(|share| share.push(row));
        } else {
            shares[owner(partition, owners)].push(row);
        }
    }
    take_shares(batch, &shares)
}

/// The rows for each of some writers, in their order.
fn deal(lanes: Vec<u32>, batch: Batch, writers: usize) -> Vec<(usize, Data)> {
    let mut shares = vec![Vec::new(); writers];
    for (row, lane) in (0..).zip(lanes) {
        shares[lane as usize % writers].push(row);
    }
    match shares.iter().position(|rows| rows.len() == batch.table.len()) {
        Some(only) => vec![(only, Data::Rows(batch))],
        None => take_shares(&batch, &shares),
    }
}

fn take_shares(batch: &Batch, shares: &[Vec<u32>]) -> Vec<(usize, Data)> {
    let shares = shares.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    let pieces = shares.flat_map(|(index, rows)| rows.chunks(Batch::ROWS).map(move |rows| (index, rows)));
    pieces.map(|(index, rows)| (index, Data::Rows(batch.take(rows)))).collect()
}
