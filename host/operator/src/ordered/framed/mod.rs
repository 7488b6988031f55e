//! Functions of any frame of a row's neighbours. A row is held until its key has had all the rows that its frames need.

mod partition;
mod stored;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::aggregate::{AggregateSpec, Rolling, States};
use millrace_arithmetic::ordered::RowOrder;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Field, KeyList, Origin, Origins, OwnedValue, Table, Time, Value};
use millrace_state::Storage;
use partition::{Known, Partition, Row};
use serde::{Deserialize, Serialize};

use super::{InOrder, range};
use crate::arguments::require_exact;
use crate::cold::Timers;
use crate::cold::{Keyed, Keys};
use crate::{Arguments, Context, Layout, Port, RoundBudget};

/// Where a frame starts or ends, from the row itself. Earlier rows are below zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edge {
    Unbounded,
    Rows(i64),
    /// Of peers.
    Groups(i64),
    /// In the first sort key, or in milliseconds.
    Range(f64),
}

/// What a function reads of its frame.
#[derive(Clone, Serialize, Deserialize)]
pub enum Reading {
    /// A field of the row at this place, counted from 1.
    Nth(String, u64),
    Last(String),
    /// A field of the first row whose marker is not null. It waits for no later ones.
    FirstWith {
        field: String,
        marker: String,
    },
    Aggregate(Box<AggregateSpec>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FramedFunction {
    pub reading: Reading,
    pub start: Edge,
    pub end: Edge,
}

impl FramedFunction {
    /// Whether the watermark is sure to tell that a frame is complete. `is_by_time` if a range measures the rows' times.
    pub fn ends_in_time(&self, is_by_time: bool) -> bool {
        match (&self.reading, self.start, self.end) {
            (Reading::Nth(_, 1), Edge::Unbounded, _) => true,
            (.., Edge::Unbounded) => false,
            (.., Edge::Rows(ahead) | Edge::Groups(ahead)) => ahead <= 0,
            (.., Edge::Range(ahead)) => ahead < 0.0 || is_by_time,
        }
    }
}

#[derive(Clone)]
pub struct FramedCall {
    pub function: FramedFunction,
    /// A marker is its second field.
    pub arguments: Arguments,
}

#[derive(Clone)]
pub struct FramedSpec {
    /// The fields of the rows that reach it. A column is added for each call.
    pub input: Vec<Field>,
    pub calls: Vec<FramedCall>,
    /// All the rows of a key have one time.
    pub is_for_one_time: bool,
    /// A range measures the rows' own times, so the watermark tells when it is complete.
    pub is_by_time: bool,
    /// A key's state is of no more use this many milliseconds after its last row.
    pub horizon: Option<i64>,
}

impl FramedSpec {
    fn edges(&self) -> impl Iterator<Item = Edge> {
        self.calls.iter().flat_map(|call| [call.function.start, call.function.end])
    }

    fn aggregates(&self) -> Vec<Option<Box<dyn Rolling>>> {
        let aggregate = |call: &FramedCall| match &call.function.reading {
            Reading::Aggregate(spec) => Some(States::new(spec).store.rolling(spec.parameter)),
            _ => None,
        };
        self.calls.iter().map(aggregate).collect()
    }

    fn has_ranges(&self) -> bool {
        self.edges().any(|edge| matches!(edge, Edge::Range(_)))
    }

    /// How far past a row the watermark must be to tell all that it can of the row's frames.
    fn wait(&self) -> Option<i64> {
        let of_edge =
            |edge| if let Edge::Range(distance) = edge { Some(distance.max(0.0).ceil() as i64 + 1) } else { None };
        if self.is_for_one_time { Some(0) } else { self.edges().filter_map(of_edge).max().filter(|_| self.is_by_time) }
    }

    /// Whether no row can wait for ever on live input.
    pub fn gives_rows_in_time(&self) -> bool {
        self.is_for_one_time || self.calls.iter().all(|call| call.function.ends_in_time(self.is_by_time))
    }
}

pub struct Framed {
    spec: FramedSpec,
    key_columns: Vec<usize>,
    order: RowOrder,
    keys: Keys,
    /// By key number.
    partitions: Vec<Partition>,
    /// For each call that is an aggregate.
    aggregates: Vec<Option<Box<dyn Rolling>>>,
    is_numeric: Vec<Option<bool>>,
    /// Each key that has rows waiting, after the time of the first.
    waiting: BTreeSet<(Time, u32)>,
    /// Those of them that the watermark has yet to pass by the spec's wait.
    timers: BTreeSet<(Time, u32)>,
    /// The keys on disk that have rows waiting, at the time of the first, and some that no longer do.
    cold_waiting: Timers,
    /// Those of them that were among the timers.
    cold_timers: Timers,
    /// The last watermark for which it has begun to load waiting keys only to learn which row waits longest.
    checked_at: Time,
    /// The keys that may have rows to give.
    ready: BTreeSet<u32>,
    is_to_spill: bool,
    groups_seen: u64,
    bytes_in_rows: usize,
}

impl Framed {
    pub fn new(spec: FramedSpec, key_columns: Vec<usize>, order: RowOrder, storage: &Arc<Storage>) -> Self {
        Self {
            aggregates: spec.aggregates(),
            is_numeric: vec![None; spec.calls.len()],
            spec,
            key_columns,
            order,
            keys: Keys::new(storage),
            cold_waiting: Timers::new("waiting", storage),
            cold_timers: Timers::new("timers", storage),
            checked_at: Time::START,
            partitions: Vec::new(),
            waiting: BTreeSet::new(),
            timers: BTreeSet::new(),
            ready: BTreeSet::new(),
            is_to_spill: false,
            groups_seen: 0,
            bytes_in_rows: 0,
        }
    }

    fn resize(&mut self, keys: usize) {
        self.partitions.resize_with(keys, Partition::default);
        self.aggregates.iter_mut().flatten().for_each(|aggregate| aggregate.resize(keys));
    }

    /// Gives the rows of a key whose frames are complete, until the batch is full. Answers whether it has given all.
    fn give(&mut self, key: u32, watermark: Time, given: &mut Given) -> bool {
        let partition = &mut self.partitions[key as usize];
        let before = partition.first_waiting();
        let known = Known {
            watermark,
            is_closed: watermark == Time::END || self.spec.is_for_one_time && before < Some(watermark),
        };
        while !given.is_full() && partition.find_frames(&self.spec, known) {
            partition.give(&self.spec, (key, &mut self.aggregates), given);
        }
        self.keys.recent.note_change(key);
        self.bytes_in_rows -= partition.drop_unneeded(&self.spec);
        let after = partition.first_waiting();
        if before != after {
            if let Some(time) = before {
                self.waiting.remove(&(time, key));
                self.timers.remove(&(time, key));
            }
            self.note_waiting(key);
        }
        !given.is_full()
    }

    fn note_waiting(&mut self, key: u32) {
        let Some(time) = self.partitions[key as usize].first_waiting() else { return };
        self.waiting.insert((time, key));
        if self.spec.wait().is_some() {
            self.timers.insert((time, key));
        }
    }

    /// Among the keys in memory.
    fn first_waiting(&self) -> Option<Time> {
        self.waiting.first().map(|&(time, _)| time)
    }

    /// The next key that may have rows to give.
    fn next_due(&mut self, watermark: Time) -> Option<u32> {
        if let Some(key) = self.ready.pop_first() {
            return Some(key);
        }
        if watermark == Time::END {
            return self.waiting.first().map(|&(_, key)| key);
        }
        let wait = self.spec.wait()?;
        self.timers.first().filter(|(time, _)| time.plus(wait) < watermark)?;
        self.timers.pop_first().map(|(_, key)| key)
    }
}

/// Rows on their way out.
struct Given {
    table: Table,
    nanos: Vec<u32>,
    origins: Vec<Origin>,
    bytes: usize,
}

impl Given {
    fn is_full(&self) -> bool {
        Batch::is_full(self.table.len(), self.bytes)
    }
}

impl InOrder for Framed {
    fn admit(&mut self, _: Port, batch: Batch, context: &mut Context) -> Result<Batch> {
        let mut problems = Vec::new();
        for (call, is_numeric) in self.spec.calls.iter().zip(&mut self.is_numeric) {
            call.arguments.check((&batch, &self.spec.input), is_numeric, &mut problems, context)?;
        }
        if self.spec.has_ranges() {
            problems.extend(range::problems(&self.order.keys[0], &batch, &self.spec.input));
        }
        context.without_bad(batch, &self.spec.input, problems)
    }

    fn needs_peers_together(&self) -> bool {
        self.spec.edges().any(|edge| matches!(edge, Edge::Groups(_)))
    }

    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let keys = self.intern(&KeyList::matching(&batch.table, &self.key_columns), &batch.table.times)?;
        self.resize(self.keys.recent.limit());
        let sortable = self.order.sortable(batch);
        let peers = self.order.peers(&sortable);
        let batch = sortable.batch;
        let mut checked = Vec::new();
        for (call, is_numeric) in self.spec.calls.iter().zip(&mut self.is_numeric) {
            if let Reading::Aggregate(_) = call.function.reading {
                checked.push(call.arguments.check((&batch, &self.spec.input), is_numeric, &mut Vec::new(), context)?);
            }
        }
        let arguments = Vec::from_iter(checked.iter().map(|checked| checked.events(&batch)));
        let measured = self.order.keys.first().filter(|_| self.spec.has_ranges()).cloned();
        for group in peers {
            self.groups_seen += 1;
            for index in group {
                let of_calls =
                    arguments.iter().map(|events| events.get(index)).flat_map(|event| [event.value, event.rank.into()]);
                let values = batch.table.row(index).exact_values().chain(of_calls).map(OwnedValue::from).collect();
                let position =
                    measured.as_ref().and_then(|key| range::position(key, batch.table.columns[key.field].get(index)));
                let row =
                    Row { order: batch.order_of(index), group: 0, position: position.unwrap_or_default(), values };
                self.bytes_in_rows += row.size();
                let key = keys[index];
                let partition = &mut self.partitions[key as usize];
                partition.has_decimal_positions |=
                    measured.as_ref().is_some_and(|key| matches!(row.values[key.field].get(), Value::Decimal(_)));
                let was_waiting = partition.first_waiting().is_some();
                partition.push(row, self.groups_seen, &self.spec);
                if !was_waiting {
                    self.note_waiting(key);
                }
            }
        }
        self.ready.extend(keys);
        Ok(())
    }

    fn release(&mut self, watermark: Time, context: &mut Context) -> Result<bool> {
        let mut budget = RoundBudget::default();
        while !budget.is_spent() {
            let width = self.spec.input.len();
            let mut given = Given {
                table: Table::new(width + self.spec.calls.len()),
                nanos: Vec::new(),
                origins: Vec::new(),
                bytes: 0,
            };
            while let Some(key) = self.next_due(watermark) {
                if !self.give(key, watermark, &mut given) {
                    self.ready.insert(key);
                    break;
                }
            }
            let is_full = given.is_full();
            let Given { table, nanos, origins, bytes } = given;
            for (call, results) in self.spec.calls.iter().zip(&table.columns[width..]) {
                if let Reading::Aggregate(spec) = &call.function.reading {
                    require_exact(results, spec)?;
                }
            }
            budget.spend_rows(table.len());
            budget.spend_bytes(bytes);
            let nanos = if nanos.iter().all(|&nanos| nanos == 0) { Vec::new() } else { nanos };
            context.emit(Batch { nanos, origins: Origins::Each(origins), ..Batch::of(table) });
            if !is_full {
                if self.is_to_spill {
                    self.spill()?;
                }
                return self.load_waiting(watermark);
            }
        }
        Ok(true)
    }

    fn advance(&mut self, watermark: Time) -> Time {
        let first_waiting = self.first_waiting().into_iter().chain(self.first_waiting_on_disk()).min();
        let settled = first_waiting.map_or(watermark, |time| time.min(watermark));
        self.expire_on_disk(settled);
        if let Some(horizon) = self.spec.horizon {
            // A key must not leave the memory while the disk has an older state of it.
            let watermark = if self.keys.cold.spine.is_empty() { watermark } else { settled };
            let is_stale = |key: u32, latest: Time| {
                latest.plus(horizon) < watermark && self.partitions[key as usize].first_waiting().is_none()
            };
            for key in self.keys.recent.sweep(is_stale) {
                self.bytes_in_rows -= std::mem::take(&mut self.partitions[key as usize]).bytes_in_rows();
                self.aggregates.iter_mut().flatten().for_each(|aggregate| aggregate.clear(key));
            }
        }
        match first_waiting {
            None => watermark,
            Some(_) if self.order.time_leads => settled,
            Some(_) => Time::START,
        }
    }

    fn size(&self) -> usize {
        let of_aggregates = self.aggregates.iter().flatten().map(|aggregate| aggregate.size()).sum::<usize>();
        let of_sets = 32 * (self.waiting.len() + self.timers.len());
        of_sets
            + self.keys.recent.size()
            + self.partitions.len() * Partition::size(&self.spec)
            + self.bytes_in_rows
            + of_aggregates
    }

    fn spill(&mut self) -> Result<()> {
        // Nothing on disk would tell that these keys have rows to give.
        if !self.ready.is_empty() {
            self.is_to_spill = true;
            return Ok(());
        }
        self.is_to_spill = false;
        self.seal_with_timers()?;
        self.evict()
    }

    fn tend(&mut self) -> Result<u64> {
        Ok(self.keys.cold.spine.tend()? + self.cold_waiting.spine.tend()? + self.cold_timers.spine.tend()?)
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.save_partitions(state)
    }

    fn restore(&mut self, state: &StateReader, layout: &Layout) -> Result<()> {
        self.restore_partitions(state, layout)
    }
}
