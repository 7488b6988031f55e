//! Rows on their way through a job, and where each came from.

use std::ops::Range;

use millrace_sdk::bulk::gather;
use serde::{Deserialize, Serialize};

use super::{Table, Time};

/// A split's number in its job. Another split gets it only once this one is forgotten, and all others have been used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SplitId(pub u32);

impl SplitId {
    /// The most splits that a job may have at once.
    pub const LIMIT: u32 = 1 << (64 - Origin::RECORD_BITS);

    /// The first that is free from `next` on, going round. It moves `next` past that.
    pub fn take_free(next: &mut u32, is_used: impl Fn(Self) -> bool) -> anyhow::Result<Self> {
        let mut ids = (0..Self::LIMIT).map(|step| Self(next.wrapping_add(step) % Self::LIMIT));
        let Some(id) = ids.find(|&id| !is_used(id)) else {
            anyhow::bail!("the job has over {} files at once; move those that it has read", Self::LIMIT);
        };
        *next = id.0 + 1;
        Ok(id)
    }
}

/// Where an event came from. Origins order by split, then by place in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin(pub u64);

impl Origin {
    const RECORD_BITS: u32 = 44;

    /// That of a row that is no event of a record, among rows that are.
    pub const NONE: Self = Self(u64::MAX);

    /// `record` counts from 0 in the split.
    pub fn new(split: SplitId, record: u64) -> Self {
        Self(u64::from(split.0) << Self::RECORD_BITS | record & ((1 << Self::RECORD_BITS) - 1))
    }

    pub fn split(self) -> SplitId {
        SplitId((self.0 >> Self::RECORD_BITS) as u32)
    }

    pub fn record(self) -> u64 {
        self.0 & ((1 << Self::RECORD_BITS) - 1)
    }
}

/// The origins of a table's rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Origins {
    /// The rows are not events of any record: results, say.
    #[default]
    None,
    /// Each row is from the record after that of the row before.
    From(Origin),
    Each(Vec<Origin>),
}

impl Origins {
    #[inline]
    pub fn get(&self, row: usize) -> Option<Origin> {
        match self {
            Self::None => None,
            Self::From(first) => Some(Origin(first.0 + row as u64)),
            Self::Each(origins) => origins.get(row).copied().filter(|&origin| origin != Origin::NONE),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::None => Self::None,
            Self::From(first) => Self::Each(rows.iter().map(|&row| Origin(first.0 + u64::from(row))).collect()),
            Self::Each(origins) => Self::Each(gather(origins, rows)),
        }
    }
}

/// What puts events in order: their time, and then their origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventOrder {
    pub time: Time,
    /// Past the millisecond.
    pub nanos: u32,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub table: Table,
    pub origins: Origins,
    /// How far each row's time is past its millisecond. Empty if none is, or if nothing in the job asks.
    pub nanos: Vec<u32>,
    /// How many copies of each row come or, below zero, go. Empty if one of each comes.
    pub weights: Vec<i64>,
    /// Set if the rows are late, and go only where time does not matter.
    pub is_late: bool,
}

/// No row of the table has more bytes.
pub fn widest_row(table: &Table) -> usize {
    16 + table.columns.iter().map(|column| 12 + column.longest()).sum::<usize>()
}

impl Batch {
    /// The size of a batch that is small enough for one call to a plugin.
    pub const ROWS: usize = 16_384;
    pub const BYTES: usize = 4 << 20;

    /// Whether a batch that is being made should take no more.
    #[inline]
    pub fn is_full(rows: usize, bytes: usize) -> bool {
        rows >= Self::ROWS || bytes >= Self::BYTES
    }

    /// How many rows of this many bytes fill a batch.
    pub fn rows_that_fit(bytes: usize) -> usize {
        Self::BYTES.div_ceil(bytes.max(1)).min(Self::ROWS)
    }

    pub fn of(table: Table) -> Self {
        Self { table, ..Self::default() }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        self.with_table(self.table.take(rows), rows)
    }

    /// Some rows with their times and origins, but no columns.
    pub fn outline(&self, rows: &[u32]) -> Self {
        let times = gather(&self.table.times, rows);
        self.with_table(Table { times, columns: Vec::new() }, rows)
    }

    fn with_table(&self, table: Table, rows: &[u32]) -> Self {
        let nanos = rows.iter().map_while(|&row| self.nanos.get(row as usize).copied()).collect();
        let weights = rows.iter().map_while(|&row| self.weights.get(row as usize).copied()).collect();
        Self { table, origins: self.origins.take(rows), nanos, weights, is_late: self.is_late }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        self.take(&Vec::from_iter(rows.start as u32..rows.end as u32))
    }

    /// Takes rows with the same fields.
    pub fn append(&mut self, other: &Self) {
        let (rows, more) = (self.table.len(), other.table.len());
        let origins_of =
            |origins: &Origins, rows| Vec::from_iter((0..rows).map(|row| origins.get(row).unwrap_or(Origin::NONE)));
        match (&mut self.origins, &other.origins) {
            (Origins::None, Origins::None) => {}
            (Origins::From(first), Origins::From(next)) if first.0 + rows as u64 == next.0 => {}
            (Origins::Each(own), Origins::Each(others)) if others.len() == more => own.extend_from_slice(others),
            (Origins::Each(own), others) => own.extend(origins_of(others, more)),
            (own, others) => *own = Origins::Each([origins_of(own, rows), origins_of(others, more)].concat()),
        }
        if !self.nanos.is_empty() || !other.nanos.is_empty() {
            self.nanos.resize(rows, 0);
            self.nanos.extend(&other.nanos);
            self.nanos.resize(rows + more, 0);
        }
        if !self.weights.is_empty() || !other.weights.is_empty() {
            self.weights.resize(rows, 1);
            self.weights.extend(&other.weights);
            self.weights.resize(rows + more, 1);
        }
        self.table.append(&other.table);
    }

    #[inline]
    pub fn weight(&self, row: usize) -> i64 {
        self.weights.get(row).copied().unwrap_or(1)
    }

    #[inline]
    pub fn order_of(&self, row: usize) -> EventOrder {
        let nanos = self.nanos.get(row).copied().unwrap_or_default();
        EventOrder { time: self.table.times[row], nanos, origin: self.origins.get(row).unwrap_or_default() }
    }

    pub fn widest_row(&self) -> usize {
        widest_row(&self.table)
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        let origins = if let Origins::Each(origins) = &self.origins { size_of_val(&origins[..]) } else { 0 };
        let beside_rows = origins + size_of_val(&self.nanos[..]) + size_of_val(&self.weights[..]);
        self.table.size() + size_of_val(&self.table.columns[..]) + beside_rows
    }

    /// The batch without some rows.
    pub fn without(self, rows: impl IntoIterator<Item = u32>) -> Self {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return self;
        }
        let mut kept = vec![true; self.table.len()];
        rows.for_each(|row| kept[row as usize] = false);
        self.take(&Vec::from_iter((0..kept.len() as u32).filter(|&row| kept[row as usize])))
    }

    /// Cuts the batch into pieces small enough for one call to a plugin.
    pub fn pieces(self) -> Vec<Self> {
        let rows = self.table.len();
        let count = rows.div_ceil(Self::ROWS).max(self.table.size().div_ceil(Self::BYTES));
        if count <= 1 || rows == 1 {
            return vec![self];
        }
        let all = Vec::from_iter(0..rows as u32);
        all.chunks(rows.div_ceil(count)).flat_map(|rows| self.take(rows).pieces()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_of_forgotten_splits_are_used_again() {
        let mut next = SplitId::LIMIT - 1;
        let mut take = || SplitId::take_free(&mut next, |id| id.0 < 2).unwrap().0;
        assert_eq!([take(), take(), take()], [SplitId::LIMIT - 1, 2, 3]);
        assert!(SplitId::take_free(&mut next, |_| true).is_err());
    }
}
