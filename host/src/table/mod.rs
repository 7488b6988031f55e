//! Tables as the engine moves them. The SDK defines the values and columns.

mod order;

use std::ops::Range;

pub use millrace_sdk::{
    Column, Field, FieldType, FieldUse, Kind, OwnedValue, Packed, Problem, Table, Time, Value, Wanted,
};
pub use order::Order;
use serde::{Deserialize, Serialize};

/// Where an event came from. Origins order by split, then by place in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin(u64);

impl Origin {
    const RECORD_BITS: u32 = 44;
    /// The most splits that a job may have.
    pub const SPLITS: usize = 1 << (64 - Self::RECORD_BITS);

    /// `record` counts from 0 in the split.
    pub fn new(split: usize, record: u64) -> Self {
        Self((split as u64) << Self::RECORD_BITS | record & ((1 << Self::RECORD_BITS) - 1))
    }

    pub fn split(self) -> usize {
        (self.0 >> Self::RECORD_BITS) as usize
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
            Self::Each(origins) => origins.get(row).copied(),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::None => Self::None,
            Self::From(first) => Self::Each(rows.iter().map(|&row| Origin(first.0 + u64::from(row))).collect()),
            Self::Each(origins) => Self::Each(rows.iter().map(|&row| origins[row as usize]).collect()),
        }
    }
}

/// Rows on their way through a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub table: Table,
    pub origins: Origins,
    /// The rows are results of windows that are still open.
    pub early: bool,
}

impl Batch {
    pub fn of(table: Table) -> Self {
        Self { table, ..Self::default() }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        Self { table: self.table.take(rows), origins: self.origins.take(rows), early: self.early }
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
        const ROWS: usize = 16_384;
        const BYTES: usize = 4 << 20;
        let rows = self.table.len();
        let count = rows.div_ceil(ROWS).max(self.table.size().div_ceil(BYTES));
        if count <= 1 || rows == 1 {
            return vec![self];
        }
        let all = Vec::from_iter(0..rows as u32);
        all.chunks(rows.div_ceil(count)).flat_map(|rows| self.take(rows).pieces()).collect()
    }
}

/// A table of the given columns, in that order.
pub fn select(table: &Table, columns: &[usize]) -> Table {
    Table { times: table.times.clone(), columns: columns.iter().map(|&column| table.columns[column].clone()).collect() }
}

/// The first and the last of some times.
#[inline]
pub fn time_range(times: &[Time]) -> (Time, Time) {
    if let [first, .., last] = *times
        && is_ascending(times)
    {
        return (first, last);
    }
    let (low, high) = times.iter().fold((i64::MAX, i64::MIN), |(low, high), time| (low.min(time.0), high.max(time.0)));
    (Time(low), Time(high))
}

/// Whether times that are in range never fall. It stops early if they do, and is vectorised if not.
#[inline]
pub fn is_ascending(times: &[Time]) -> bool {
    let rises = |(earlier, later): (&[Time], &[Time])| {
        earlier.iter().zip(later).fold(0, |signs, (a, b)| signs | b.0.wrapping_sub(a.0)) >= 0
    };
    times.chunks(256).zip(times.get(1..).unwrap_or_default().chunks(256)).all(rises)
}

/// Whether all the times are in a range. Unlike comparisons of 64 bits, this is vectorised on any processor.
#[inline]
pub fn all_within(times: &[Time], range: &Range<Time>) -> bool {
    // Halved, so that the differences of times in the years 1 to 9999 from them cannot overflow.
    let [first, last] = [range.start.0, range.end.0 - 1].map(|bound| bound.clamp(i64::MIN / 2, i64::MAX / 2));
    times.iter().fold(0, |signs, time| signs | time.0.wrapping_sub(first) | last.wrapping_sub(time.0)) >= 0
}

/// The index of a field, or an error that lists those present.
pub fn field_index(schema: &[Field], name: &str) -> anyhow::Result<usize> {
    schema.iter().position(|field| field.name == name).ok_or_else(|| {
        let names: Vec<&str> = schema.iter().map(|field| field.name.as_str()).collect();
        anyhow::anyhow!("there is no field `{name}`; the fields are: {}", names.join(", "))
    })
}
