//! Gives each row its rank among those of its key, an earlier one's value, or an aggregate of the latest.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use millrace_arithmetic::aggregate::{AggregateSpec, Events, Rolling, States};
use millrace_arithmetic::ordered::RowOrder;
use millrace_checkpoint::stored::state::{CallState, OverState};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Column, Field, KeyList, OwnedValue, Time, Value, heap_size};
use millrace_state::Storage;
use serde::{Deserialize, Serialize};

use super::{InOrder, range};
use crate::arguments::require_exact;
use crate::cold::{Keyed, Keys};
use crate::{Arguments, Context, Layout, Port};

/// How far back the rows of an aggregate reach; `None` for all the way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    /// It ends at the row itself.
    Rows(Option<u64>),
    /// In the first sort key, or in milliseconds. It ends at the row's last peer.
    Range(Option<f64>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum OverFunction {
    RowNumber,
    Rank,
    DenseRank,
    /// A field, so many rows before.
    Lag(String, usize),
    Aggregate(Box<AggregateSpec>, Frame),
    /// A field of the last row so far whose marker is not null.
    LastWith {
        field: String,
        marker: String,
    },
}

#[derive(Clone)]
pub struct OverCall {
    pub function: OverFunction,
    pub arguments: Arguments,
}

#[derive(Clone)]
pub struct OverSpec {
    /// The fields of the rows that reach it. A column is added for each call.
    pub input: Vec<Field>,
    pub calls: Vec<OverCall>,
    /// A key's state is of no more use this many milliseconds after its last row.
    pub horizon: Option<i64>,
}

#[derive(Clone, Copy, Default)]
struct Numbering {
    number: u64,
    rank: u64,
    dense_rank: u64,
}

enum Memory {
    None,
    /// By key number, oldest first.
    Values(Vec<VecDeque<OwnedValue>>),
    Frames(Box<dyn Rolling>),
}

impl Memory {
    fn new(call: &OverCall) -> Self {
        match &call.function {
            OverFunction::Lag(..) | OverFunction::LastWith { .. } => Self::Values(Vec::new()),
            OverFunction::Aggregate(spec, _) => Self::Frames(States::new(spec).store.rolling(spec.parameter)),
            _ => Self::None,
        }
    }
}

/// Rows in order, with what every call needs to know of them.
struct Rows {
    keys: Vec<u32>,
    numberings: Vec<Numbering>,
    /// All are one group if no call looks at these.
    peers: Vec<Range<usize>>,
    /// Empty unless some frame has a range.
    positions: Vec<f64>,
    has_decimal_positions: bool,
}

pub struct Over {
    spec: OverSpec,
    key_columns: Vec<usize>,
    order: RowOrder,
    keys: Keys,
    /// By key number: the numbering of its last row, and the group of peers that this was in.
    numberings: Vec<(Numbering, u64)>,
    groups_seen: u64,
    /// Room for [`Rows::last_values`], by key number.
    places: Vec<u32>,
    /// For each call.
    memories: Vec<Memory>,
    is_numeric: Vec<Option<bool>>,
    /// No value that a call has been given has more bytes.
    longest: usize,
}

impl Over {
    pub fn new(spec: OverSpec, key_columns: Vec<usize>, order: RowOrder, storage: &Arc<Storage>) -> Self {
        Self {
            memories: spec.calls.iter().map(Memory::new).collect(),
            is_numeric: vec![None; spec.calls.len()],
            spec,
            key_columns,
            order,
            keys: Keys::new(storage),
            numberings: Vec::new(),
            groups_seen: 0,
            places: Vec::new(),
            longest: 0,
        }
    }

    fn has_ranges(&self) -> bool {
        self.spec.calls.iter().any(|call| matches!(call.function, OverFunction::Aggregate(_, Frame::Range(Some(_)))))
    }

    fn rows(&mut self, batch: Batch) -> Result<(Batch, Rows)> {
        let keys = self.intern(&KeyList::matching(&batch.table, &self.key_columns), &batch.table.times)?;
        resize(&mut self.numberings, &mut self.memories, self.keys.recent.limit());
        let sortable = self.order.sortable(batch);
        let peers = match self.needs_peers_together() {
            true => self.order.peers(&sortable),
            false => std::iter::once(0..keys.len()).collect(),
        };
        let (batch, mut numberings) = (sortable.batch, Vec::with_capacity(keys.len()));
        for group in &peers {
            self.groups_seen += 1;
            for &key in &keys[group.clone()] {
                let (numbering, last_group) = &mut self.numberings[key as usize];
                numbering.number += 1;
                if std::mem::replace(last_group, self.groups_seen) != self.groups_seen {
                    (numbering.rank, numbering.dense_rank) = (numbering.number, numbering.dense_rank + 1);
                }
                numberings.push(*numbering);
            }
        }
        let (mut positions, mut has_decimal_positions) = (Vec::new(), false);
        if self.has_ranges() {
            for value in batch.table.columns[self.order.keys[0].field].iter() {
                positions.push(range::position(&self.order.keys[0], value).unwrap_or_default());
                has_decimal_positions |= matches!(value, Value::Decimal(_));
            }
        }
        Ok((batch, Rows { keys, numberings, peers, positions, has_decimal_positions }))
    }
}

fn resize(numberings: &mut Vec<(Numbering, u64)>, memories: &mut [Memory], keys: usize) {
    numberings.resize(keys, Default::default());
    for memory in memories {
        match memory {
            Memory::None => {}
            Memory::Values(values) => values.resize(keys, VecDeque::new()),
            Memory::Frames(frames) => frames.resize(keys),
        }
    }
}

impl Rows {
    fn ranks(&self, of: impl Fn(&Numbering) -> u64) -> Column {
        Column::of_wholes(self.numberings.iter().map(|numbering| of(numbering) as i64).collect())
    }

    fn earlier_values(&self, column: &Column, distance: usize, recent: &mut [VecDeque<OwnedValue>]) -> Column {
        let mut earlier = Column::with_capacity(self.keys.len());
        for (&key, value) in self.keys.iter().zip(column.iter()) {
            let recent = &mut recent[key as usize];
            recent.push_back(value.into());
            let due = if recent.len() > distance { recent.pop_front() } else { None };
            earlier.push(due.unwrap_or_default().get());
        }
        earlier
    }

    /// For each row, the value in the last marked row of its key: among those before it, or with `counts_own` up to it.
    /// Only the first and the last row of each key go through its memory. `places` has 0 for each key, as it will again.
    fn last_values(
        &self,
        column: &Column,
        (is_marked, counts_own): (impl Fn(usize) -> bool, bool),
        recent: &mut [VecDeque<OwnedValue>],
        places: &mut [u32],
    ) -> Column {
        // What is remembered follows the rows' own values, and a key's place among all those counts from 1.
        let (mut remembered, mut met) = (Column::default(), Vec::new());
        let mut sources = Vec::with_capacity(self.keys.len());
        for (row, &key) in self.keys.iter().enumerate() {
            let place = &mut places[key as usize];
            if *place == 0 {
                remembered.push(recent[key as usize].back().map_or(Value::Null, OwnedValue::get));
                met.push(key);
                *place = (self.keys.len() + met.len()) as u32;
            }
            let after = if is_marked(row) { row as u32 + 1 } else { *place };
            let before = std::mem::replace(place, after);
            sources.push(if counts_own { after } else { before } - 1);
        }
        for key in met {
            let last = std::mem::take(&mut places[key as usize]) as usize - 1;
            if last < self.keys.len() {
                recent[key as usize].clear();
                recent[key as usize].push_back(column.get(last).into());
            }
        }
        let mut all = column.clone();
        all.append(&remembered);
        all.take(&sources)
    }

    fn aggregates(&self, events: &Events, frame: Frame, frames: &mut dyn Rolling) -> Column {
        let mut results = Column::with_capacity(self.keys.len());
        let mut give = |rows: Range<usize>, reach: Option<f64>, position: &dyn Fn(usize) -> f64| {
            rows.clone().for_each(|row| frames.push(self.keys[row], reach.map(|_| position(row)), events.get(row)));
            for row in rows {
                if let Some(reach) = reach {
                    frames.drop_before(self.keys[row], range::moved(position(row), -reach, self.has_decimal_positions));
                }
                frames.result(self.keys[row], &mut results);
            }
        };
        match frame {
            Frame::Rows(reach) => (0..self.keys.len()).for_each(|row| {
                give(row..row + 1, reach.map(|rows| rows as f64), &|row| self.numberings[row].number as f64)
            }),
            Frame::Range(reach) => {
                self.peers.iter().for_each(|peers| give(peers.clone(), reach, &|row| self.positions[row]))
            }
        }
        results
    }
}

impl InOrder for Over {
    fn admit(&mut self, _: Port, batch: Batch, context: &mut Context) -> Result<Batch> {
        let mut problems = Vec::new();
        for (call, is_numeric) in self.spec.calls.iter().zip(&mut self.is_numeric) {
            call.arguments.check((&batch, &self.spec.input), is_numeric, &mut problems, context)?;
            self.longest =
                self.longest.max(call.arguments.value.map_or(0, |column| batch.table.columns[column].longest()));
        }
        if self.has_ranges() {
            problems.extend(range::problems(&self.order.keys[0], &batch, &self.spec.input));
        }
        context.without_bad(batch, &self.spec.input, problems)
    }

    fn needs_peers_together(&self) -> bool {
        self.spec.calls.iter().any(|call| call.function.looks_at_peers())
    }

    fn growth(&self) -> usize {
        self.longest * self.spec.calls.len()
    }

    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (mut batch, rows) = self.rows(batch)?;
        self.places.resize(self.numberings.len(), 0);
        for ((call, memory), is_numeric) in self.spec.calls.iter().zip(&mut self.memories).zip(&mut self.is_numeric) {
            let column = match (&call.function, memory, call.arguments.value) {
                (OverFunction::Lag(_, 1), Memory::Values(recent), Some(column)) => {
                    rows.last_values(&batch.table.columns[column], (|_| true, false), recent, &mut self.places)
                }
                (&OverFunction::Lag(_, distance), Memory::Values(recent), Some(column)) => {
                    rows.earlier_values(&batch.table.columns[column], distance, recent)
                }
                (OverFunction::LastWith { .. }, Memory::Values(recent), Some(column))
                    if let Some(markers) = call.arguments.rank =>
                {
                    let is_marked = |row| !batch.table.columns[markers].get(row).is_null();
                    rows.last_values(&batch.table.columns[column], (is_marked, true), recent, &mut self.places)
                }
                (OverFunction::Aggregate(spec, frame), Memory::Frames(frames), _) => {
                    let checked =
                        call.arguments.check((&batch, &self.spec.input), is_numeric, &mut Vec::new(), context)?;
                    let results = rows.aggregates(&checked.events(&batch), *frame, &mut **frames);
                    require_exact(&results, spec)?;
                    results
                }
                (OverFunction::Rank, ..) => rows.ranks(|numbering| numbering.rank),
                (OverFunction::DenseRank, ..) => rows.ranks(|numbering| numbering.dense_rank),
                _ => rows.ranks(|numbering| numbering.number),
            };
            batch.table.columns.push(column);
        }
        context.emit(batch);
        Ok(())
    }

    fn advance(&mut self, watermark: Time) -> Time {
        let Some(horizon) = self.spec.horizon else { return watermark };
        self.keys.cold.expire_before(watermark.plus(-horizon));
        for key in self.keys.recent.sweep(|_, latest| latest.plus(horizon) < watermark) {
            self.numberings[key as usize] = Default::default();
            for memory in &mut self.memories {
                match memory {
                    Memory::None => {}
                    Memory::Values(recent) => recent[key as usize] = VecDeque::new(),
                    Memory::Frames(frames) => frames.clear(key),
                }
            }
        }
        watermark
    }

    fn size(&self) -> usize {
        let of_values = |values: &VecDeque<OwnedValue>| {
            size_of_val(values)
                + values.capacity() * size_of::<OwnedValue>()
                + values.iter().map(heap_size).sum::<usize>()
        };
        let of_memory = |memory: &Memory| match memory {
            Memory::None => 0,
            Memory::Values(recent) => recent.iter().map(of_values).sum(),
            Memory::Frames(frames) => frames.size(),
        };
        self.keys.recent.size()
            + size_of_val(&self.numberings[..])
            + size_of_val(&self.places[..])
            + self.memories.iter().map(of_memory).sum::<usize>()
    }

    fn spill(&mut self) -> Result<()> {
        self.seal()?;
        self.evict()
    }

    fn tend(&mut self) -> Result<u64> {
        self.keys.cold.spine.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.save_keys(self.size(), state)
    }

    fn restore(&mut self, state: &StateReader, layout: &Layout) -> Result<()> {
        self.restore_keys(state, layout, false, |_| {})
    }
}

impl Keyed for Over {
    type Stored = OverState;

    fn keys(&self) -> &Keys {
        &self.keys
    }

    fn keys_mut(&mut self) -> &mut Keys {
        &mut self.keys
    }

    fn store(&self, key: u32) -> Result<OverState> {
        let store = |memory: &Memory| {
            anyhow::Ok(match memory {
                Memory::None => CallState::None,
                Memory::Values(recent) => {
                    CallState::Values(recent[key as usize].iter().map(|value| value.get().into()).collect())
                }
                Memory::Frames(frames) => CallState::Frame(frames.encode(key)?),
            })
        };
        let Numbering { number, dense_rank, .. } = self.numberings[key as usize].0;
        Ok(OverState {
            rows: number,
            peer_groups: dense_rank,
            calls: self.memories.iter().map(store).collect::<Result<_>>()?,
        })
    }

    fn load(&mut self, states: Vec<(u32, Time, OverState)>) -> Result<()> {
        resize(&mut self.numberings, &mut self.memories, self.keys.recent.limit());
        for (key, _, OverState { rows, peer_groups, calls }) in states {
            self.numberings[key as usize].0 = Numbering { number: rows, rank: 0, dense_rank: peer_groups };
            for (memory, saved) in self.memories.iter_mut().zip(calls) {
                match (memory, saved) {
                    (Memory::Values(recent), CallState::Values(values)) => {
                        recent[key as usize] = values.into_iter().map(Into::into).collect();
                    }
                    (Memory::Frames(frames), CallState::Frame(bytes)) => {
                        frames.decode(key, &bytes).context("the rows of an OVER cannot be read")?;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn clear(&mut self) {
        (self.numberings, self.places) = Default::default();
        self.memories = self.spec.calls.iter().map(Memory::new).collect();
    }
}

impl OverFunction {
    pub fn looks_at_peers(&self) -> bool {
        matches!(self, Self::Rank | Self::DenseRank | Self::Aggregate(_, Frame::Range(_)))
    }
}
