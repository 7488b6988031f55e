//! What depends on the order of a key's rows, where any row may come or go: the first few, ranks, and functions over rows.

use std::sync::Arc;

use anyhow::{Result, ensure};
use millrace_arithmetic::ordered::RowOrder;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::changes::Sameness;
use millrace_data::time::Duration;
use millrace_data::{Batch, Column, Origins, Time, sort_key};
use millrace_state::Storage;

use super::keyed_rows::{Gathered, HeldRow, KeyedRows, RowSet};
use super::{never_given, promise, rows_of, settled_before, with_weights};
use crate::cold::RowCodec;
use crate::{Context, Data, Diagnostics, Layout, Operator, Ordered, OrderedSpec, Port};

/// The bytes at the end of a row's order that tell when it came.
const ARRIVAL_BYTES: usize = 8 + 4 + 8;

/// How many of a key's first rows matter.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    None,
    Rows(u64),
    /// Those whose `rank()` is at most this.
    Rank(u64),
    DenseRank(u64),
}

pub enum Ranking {
    /// The rows from this one on, as they are.
    Rows { offset: u64 },
    /// With a column that counts them from 1.
    Numbered,
    /// With what this adds to them, as if they were all the input.
    Functions(Arc<OrderedSpec>),
}

pub struct RankedSpec {
    pub layout: Layout,
    pub order: RowOrder,
    pub cut: Cut,
    pub ranking: Ranking,
    /// Otherwise a row that falls behind the cut never comes back, and is dropped.
    pub takes_changes: bool,
    /// A row whose keys are all null is given as it is.
    pub passes_nulls: bool,
    /// It ranks early results, which are worked out anew after a stop. Final ones have been ranked, and pass.
    pub is_for_early: bool,
    /// No row is behind the watermark by more than this.
    pub correct_for: Option<Duration>,
    /// All the rows of a key have one time.
    pub is_for_one_time: bool,
}

pub struct Ranked {
    spec: Arc<RankedSpec>,
    storage: Arc<Storage>,
    codec: RowCodec,
    rows: KeyedRows,
    waiting: Vec<Batch>,
}

/// A key's first rows, each with its copies that are within the cut.
type Leaders = Vec<(HeldRow, i64)>;

impl Cut {
    /// Appends the rows that are within it. Answers whether any more would be.
    fn apply(self, set: &RowSet, leaders: &mut Leaders) -> bool {
        let (mut rows, mut groups, mut previous) = (0u64, 0, None);
        for (row, counts) in set.iter() {
            let peers = &row.order()[..row.order().len() - ARRIVAL_BYTES];
            let is_new_group = previous.replace(peers) != Some(peers);
            groups += u64::from(is_new_group);
            let copies = match self {
                Self::Rows(most) => (counts.copies as u64).min(most - rows),
                Self::Rank(most) if is_new_group && rows >= most => 0,
                Self::DenseRank(most) if groups > most => 0,
                _ => counts.copies as u64,
            };
            if copies == 0 {
                return false;
            }
            rows += copies;
            leaders.push((row.clone(), copies as i64));
        }
        self != Self::Rows(rows)
    }
}

impl Ranked {
    pub fn new(spec: &Arc<RankedSpec>, storage: &Arc<Storage>) -> Self {
        let (codec, rows) = (RowCodec::new(&spec.layout), KeyedRows::new(storage));
        Self { spec: spec.clone(), storage: storage.clone(), codec, rows, waiting: Vec::new() }
    }

    fn push_order(&self, batch: &Batch, row: usize, bytes: &mut Vec<u8>) {
        let (order, event) = (&self.spec.order, batch.order_of(row));
        let (millis, nanos) = ((event.time.0 ^ i64::MIN).to_be_bytes(), event.nanos.to_be_bytes());
        bytes.extend_from_slice(if order.time_leads { &millis } else { &[] });
        bytes.extend_from_slice(if order.nanos_lead { &nanos } else { &[] });
        for key in &order.keys {
            sort_key::push(batch.table.columns[key.field].get(row), key.is_descending, key.nulls_come_first, bytes);
        }
        let start = bytes.len();
        [&millis[..], &nanos, &event.origin.0.to_be_bytes()].into_iter().for_each(|part| bytes.extend_from_slice(part));
        if order.latest_first {
            bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    fn step(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let RankedSpec { layout, cut, takes_changes, .. } = &*self.spec.clone();
        let keys = self.rows.number(&layout.keys_of(&batch.table), &batch.table.times)?;
        let mut by_key = Vec::from_iter(keys.into_iter().zip(0..batch.table.len()));
        by_key.sort_unstable();
        let mut difference = Difference::new(&self.codec);
        let (mut before, mut after, mut bytes) = (Leaders::new(), Leaders::new(), Vec::new());
        for of_key in by_key.chunk_by(|one, next| one.0 == next.0) {
            let key = of_key[0].0;
            before.clear();
            let has_room = cut.apply(self.rows.set(key), &mut before);
            let mut has_changed = false;
            for &(_, row) in of_key {
                bytes.clear();
                self.push_order(&batch, row, &mut bytes);
                let may_lead = has_room
                    || !matches!(cut, Cut::Rows(_))
                    || before.last().is_some_and(|(last, _)| bytes[..] <= *last.order());
                has_changed |= may_lead;
                if may_lead || *takes_changes {
                    let mut copies = 0;
                    self.rows.update(key, HeldRow::new(&mut bytes, &self.codec, &batch, row), |counts| {
                        counts.copies += batch.weight(row);
                        copies = counts.copies;
                    });
                    ensure!(copies >= 0, never_given());
                }
            }
            if !has_changed {
                continue;
            }
            after.clear();
            cut.apply(self.rows.set(key), &mut after);
            while !takes_changes && self.rows.set(key).len() > after.len() {
                self.rows.pop_last(key);
            }
            if before != after {
                difference.add(&self.spec.ranking, [&before, &after])?;
                self.storage.require_batch_fits(difference.bytes() / 4)?;
            }
            if Batch::is_full(0, difference.bytes()) {
                self.give(std::mem::replace(&mut difference, Difference::new(&self.codec)), context)?;
            }
        }
        self.give(difference, context)
    }

    fn give(&self, Difference { rows, numbers }: Difference, context: &mut Context) -> Result<()> {
        let mut sides = Vec::new();
        for ((rows, numbers), sign) in
            rows.into_iter().zip(numbers).zip([-1, 1]).filter(|((rows, _), _)| !rows.weights.is_empty())
        {
            let mut batch = rows.finish();
            match &self.spec.ranking {
                Ranking::Rows { .. } => {}
                Ranking::Numbered => batch.table.columns.push(Column::of_wholes(numbers)),
                Ranking::Functions(spec) => batch = self.with_functions(spec, batch, sign > 0, context)?,
            }
            let weights = (0..batch.table.len()).map(|row| sign * batch.weight(row)).collect();
            sides.extend((!batch.table.is_empty()).then_some(Batch { weights, origins: Origins::None, ..batch }));
        }
        if let Some(mut changes) = Batch::concatenated(sides) {
            if let Ranking::Functions(_) = self.spec.ranking {
                changes = changes.consolidated(Sameness::ValuesAndTime);
            }
            let weights = std::mem::take(&mut changes.weights);
            context.emit(if self.spec.is_for_early {
                Batch { weights, ..changes }
            } else {
                with_weights(changes, weights)
            });
        }
        Ok(())
    }

    /// The results of the rows as they were are worked out again, and come out the same.
    fn with_functions(
        &self,
        spec: &Arc<OrderedSpec>,
        mut rows: Batch,
        reports: bool,
        context: &mut Context,
    ) -> Result<Batch> {
        crate::conform(&mut rows.table, &context.types.inputs[0], context.zone)?;
        let mut unreported = Diagnostics::default();
        unreported.policy.keeps_records = true;
        let mut inner = Context {
            guess: None,
            output: Vec::new(),
            diagnostics: if reports { &mut *context.diagnostics } else { &mut unreported },
            ..*context
        };
        let mut operator = Ordered::new(spec, &self.storage);
        operator.accept(Port(0), Data::Rows(rows), &mut inner)?;
        while operator.advance(&[Time::END], Time::START, &mut inner)? < Time::END {}
        Ok(Batch::concatenated(inner.output.into_iter().filter_map(Data::final_rows)).unwrap_or_default())
    }
}

/// The rows of some keys that go, and those that come.
struct Difference {
    rows: [Gathered; 2],
    /// Of each row, if they are numbered.
    numbers: [Vec<i64>; 2],
}

fn each_copy(leaders: &Leaders) -> impl Iterator<Item = &HeldRow> {
    leaders.iter().flat_map(|(row, copies)| std::iter::repeat_n(row, *copies as usize))
}

impl Difference {
    fn new(codec: &RowCodec) -> Self {
        Self { rows: [Gathered::new(codec), Gathered::new(codec)], numbers: Default::default() }
    }

    fn bytes(&self) -> usize {
        self.rows.iter().map(Gathered::bytes).sum()
    }

    /// Takes one key's leaders as they were, and as they are.
    fn add(&mut self, ranking: &Ranking, leaders: [&Leaders; 2]) -> Result<()> {
        /// A row that has more copies than this could not be given a copy at a time.
        const MOST_COPIES: i64 = 1 << 24;
        ensure!(
            leaders[1].iter().all(|(_, copies)| *copies <= MOST_COPIES),
            "a row has over {MOST_COPIES} copies to rank"
        );
        let offset = if let Ranking::Rows { offset } = ranking { *offset as usize } else { 0 };
        let [mut before, mut after] = leaders.map(|leaders| each_copy(leaders).skip(offset).peekable());
        for number in 1.. {
            let (goes, comes) = match (before.peek(), after.peek(), ranking) {
                (None, None, _) => break,
                (Some(old), Some(new), Ranking::Rows { .. } | Ranking::Numbered) if old == new => {
                    before.next();
                    after.next();
                    continue;
                }
                (Some(old), Some(new), Ranking::Rows { .. }) if old < new => (before.next(), None),
                (Some(_), Some(_), Ranking::Rows { .. }) => (None, after.next()),
                _ => (before.next(), after.next()),
            };
            for (side, row) in [goes, comes].into_iter().enumerate() {
                self.numbers[side].extend(row.map(|_| number));
                row.map_or(Ok(()), |row| self.rows[side].push(row, 1))?;
            }
        }
        Ok(())
    }
}

impl Operator for Ranked {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        let RankedSpec { layout, takes_changes, passes_nulls, is_for_early, .. } = &*self.spec;
        let Some(mut batch) = rows_of(data, *takes_changes) else { return Ok(()) };
        match (*is_for_early, batch.weights.is_empty()) {
            (true, true) => {
                context.emit(batch);
                return Ok(());
            }
            (false, false) if !takes_changes => return Ok(()),
            _ => {}
        }
        if *passes_nulls {
            let has_no_key =
                |&row: &u32| layout.keys.iter().all(|&key| batch.table.columns[key].get(row as usize).is_null());
            let keyless = Vec::from_iter((0..batch.table.len() as u32).filter(has_no_key));
            context.emit(batch.take(&keyless));
            batch = batch.without(keyless);
        }
        self.waiting.push(batch);
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        if let Some(batch) = Batch::concatenated(std::mem::take(&mut self.waiting)) {
            self.step(batch, context)?;
        }
        let RankedSpec { correct_for, is_for_one_time, is_for_early, .. } = *self.spec;
        self.rows.sweep(if is_for_one_time { settled_before(watermarks[0], correct_for) } else { Time::START });
        Ok(if is_for_early { watermarks[0] } else { promise(watermarks[0], correct_for) })
    }

    fn size(&self) -> usize {
        self.rows.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.rows.spill()
    }

    fn tend(&mut self) -> Result<u64> {
        self.rows.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        if self.spec.is_for_early { Ok(()) } else { self.rows.save(state) }
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.rows.restore(state, &self.spec.layout)
    }
}
