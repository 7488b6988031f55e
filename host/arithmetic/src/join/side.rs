//! The rows that one side of a join holds. They stay in the batches that they came in, and are freed with those.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::hash::{BuildHasher, RandomState};

use millrace_data::{Batch, Column, EventOrder, Origin, Origins, PreciseTime, Time, Words};

/// Small batches are gathered in one segment until it has this many rows or bytes.
const FULL_ROWS: usize = 1024;
const FULL_BYTES: usize = 256 << 10;

/// The key number of a row that can meet no other.
pub const NO_KEY: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId {
    pub(super) segment: u32,
    pub(super) row: u32,
}

impl RowId {
    pub(super) const FIRST: Self = Self { segment: 0, row: 0 };
    pub(super) const LAST: Self = Self { segment: u32::MAX, row: u32::MAX };
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Unmatched,
    Matched,
    Gone,
}

#[derive(Default)]
struct Segment {
    batch: Batch,
    keys: Vec<u32>,
    statuses: Vec<Status>,
    /// Those of its first rows, as they were at the last seal.
    sealed: Vec<Status>,
    /// That of its first row, once it has been sealed. It is drawn at random, so that no two workers or runs share one.
    first_serial: Option<u64>,
    /// How many of its rows are not gone.
    held: usize,
    /// No row has more bytes.
    widest: usize,
}

/// Rows that have come, or have had their first match, since the last seal.
pub struct ChangedRows {
    pub batch: Batch,
    /// For each row.
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy)]
pub struct Change {
    /// Tells a row from the others of its key.
    pub serial: u64,
    pub is_matched: bool,
    /// An earlier seal has given it, with no match.
    pub was_sealed: bool,
}

impl Segment {
    fn seal(&mut self, tells_of_matches: bool) -> Option<ChangedRows> {
        let has_new_matches = tells_of_matches && self.sealed != self.statuses[..self.sealed.len()];
        let first = if has_new_matches { 0 } else { self.sealed.len() };
        let is_changed =
            |&row: &usize| self.statuses[row] != Status::Gone && self.sealed.get(row) != Some(&self.statuses[row]);
        let rows = Vec::from_iter((first..self.statuses.len()).filter(is_changed).map(|row| row as u32));
        if rows.is_empty() {
            return None;
        }
        let first_serial = *self.first_serial.get_or_insert_with(|| RandomState::new().hash_one(()));
        let change = |&row: &u32| Change {
            serial: first_serial.wrapping_add(row.into()),
            is_matched: self.statuses[row as usize] == Status::Matched,
            was_sealed: (row as usize) < self.sealed.len(),
        };
        let changed = ChangedRows { batch: self.batch.take(&rows), changes: rows.iter().map(change).collect() };
        self.sealed.clone_from(&self.statuses);
        Some(changed)
    }
}

/// The rows of one batch that have not yet expired.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    oldest: Time,
    next: RowId,
    end: u32,
}

#[derive(Default)]
pub struct Side {
    segments: Vec<Segment>,
    free: Vec<u32>,
    /// The segment that has room for more.
    open: Option<u32>,
    runs: BinaryHeap<Reverse<Run>>,
}

impl Side {
    /// Takes rows in the order in which they will expire, with their key numbers. Returns the id of the first.
    pub(super) fn insert(&mut self, batch: Batch, keys: Vec<u32>) -> RowId {
        let (rows, oldest, widest) = (keys.len(), batch.table.times[0], batch.widest_row());
        let open = if rows < FULL_ROWS { self.open.take() } else { None };
        let index = open.or_else(|| self.free.pop()).unwrap_or_else(|| {
            self.segments.push(Segment::default());
            self.segments.len() as u32 - 1
        });
        let segment = &mut self.segments[index as usize];
        let first = RowId { segment: index, row: segment.keys.len() as u32 };
        if first.row == 0 {
            (segment.batch, segment.keys) = (batch, keys);
        } else {
            segment.batch.append(&batch);
            segment.keys.extend(keys);
        }
        segment.statuses.resize(segment.keys.len(), Status::Unmatched);
        segment.held += rows;
        segment.widest = segment.widest.max(widest);
        if segment.keys.len() < FULL_ROWS && segment.batch.table.size() < FULL_BYTES {
            self.open = Some(index);
        }
        self.runs.push(Reverse(Run { oldest, next: first, end: first.row + rows as u32 }));
        first
    }

    #[inline]
    fn segment(&self, id: RowId) -> &Segment {
        &self.segments[id.segment as usize]
    }

    #[inline]
    pub fn time(&self, id: RowId) -> Time {
        self.segment(id).batch.table.times[id.row as usize]
    }

    pub(super) fn time_in_nanos(&self, id: RowId) -> i128 {
        let EventOrder { time, nanos, .. } = self.segment(id).batch.order_of(id.row as usize);
        PreciseTime { time, nanos }.as_nanos()
    }

    #[inline]
    pub(super) fn key(&self, id: RowId) -> u32 {
        self.segment(id).keys[id.row as usize]
    }

    #[inline]
    pub(super) fn take_key(&mut self, id: RowId) -> u32 {
        std::mem::replace(&mut self.segments[id.segment as usize].keys[id.row as usize], NO_KEY)
    }

    /// At least the bytes of the row.
    #[inline]
    pub(super) fn weight(&self, id: RowId) -> usize {
        self.segment(id).widest
    }

    #[inline]
    pub fn is_matched(&self, id: RowId) -> bool {
        self.segment(id).statuses[id.row as usize] == Status::Matched
    }

    #[inline]
    pub(super) fn set_matched(&mut self, id: RowId) {
        self.segments[id.segment as usize].statuses[id.row as usize] = Status::Matched;
    }

    /// About one batch of the rows that are before a time. Each is given once, and must then be forgotten.
    pub fn expired(&mut self, before: Time) -> Vec<RowId> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while !Batch::is_full(rows.len(), bytes)
            && let Some(mut top) = self.runs.peek_mut().filter(|top| top.0.oldest < before)
        {
            let Reverse(run) = &mut *top;
            let segment = &self.segments[run.next.segment as usize];
            for &time in &segment.batch.table.times[run.next.row as usize..run.end as usize] {
                if time >= before || Batch::is_full(rows.len(), bytes) {
                    run.oldest = time;
                    break;
                }
                rows.push(run.next);
                bytes += segment.widest;
                run.next.row += 1;
            }
            if run.next.row == run.end {
                PeekMut::pop(top);
            }
        }
        rows
    }

    pub(super) fn forget(&mut self, id: RowId) {
        let segment = &mut self.segments[id.segment as usize];
        segment.statuses[id.row as usize] = Status::Gone;
        segment.held -= 1;
        if segment.held == 0 {
            *segment = Segment::default();
            self.open.take_if(|open| *open == id.segment);
            self.free.push(id.segment);
        }
    }

    /// One column of some rows.
    pub fn column(&self, rows: &[RowId], column: usize) -> Column {
        let of = |id: RowId| &self.segment(id).batch.table.columns[column];
        match rows {
            [first, ..] if rows.iter().all(|id| id.segment == first.segment) => {
                of(*first).take(&Vec::from_iter(rows.iter().map(|id| id.row)))
            }
            [first, ..]
                if rows.len() > self.segments.len()
                    && let Some(column) = of(*first).as_words().and_then(|first| self.words(rows, column, first)) =>
            {
                column
            }
            _ => rows.iter().map(|&id| of(id).get(id.row as usize)).collect(),
        }
    }

    /// The same, if all are words of the first one's kind. This loop is short enough to wait for many rows at once.
    fn words(&self, rows: &[RowId], column: usize, first: Words) -> Option<Column> {
        let is_alike = |words: &Words| words.kinds.is_empty() && (words.kind, words.scale) == (first.kind, first.scale);
        let of_segments = Vec::from_iter(
            self.segments.iter().map(|segment| segment.batch.table.columns.get(column)?.as_words().filter(is_alike)),
        );
        let mut words = Vec::with_capacity(rows.len());
        for id in rows {
            words.push(of_segments[id.segment as usize]?.words[id.row as usize]);
        }
        Column::of_words(first.kind, first.scale, words, None)
    }

    /// Some rows with their times and origins, but no columns.
    pub fn outline(&self, rows: &[RowId]) -> Batch {
        let mut batch = Batch::default();
        let origin = |&id: &RowId| self.segment(id).batch.origins.get(id.row as usize).unwrap_or(Origin::NONE);
        batch.table.times = rows.iter().map(|&id| self.time(id)).collect();
        batch.origins = Origins::Each(rows.iter().map(origin).collect());
        if rows.iter().any(|&id| !self.segment(id).batch.nanos.is_empty()) {
            batch.nanos = rows.iter().map(|&id| self.segment(id).batch.order_of(id.row as usize).nanos).collect();
        }
        batch
    }

    /// A copy of the rows that have been matched, or of those that have not, a segment at a time.
    pub fn copies(&self, matched: bool) -> impl Iterator<Item = Batch> {
        let status = if matched { Status::Matched } else { Status::Unmatched };
        self.segments.iter().map(move |segment| {
            let rows = (0..).zip(&segment.statuses).filter(|(_, own)| **own == status).map(|(row, _)| row);
            segment.batch.take(&Vec::from_iter(rows))
        })
    }

    /// A copy of the rows that have come since this was last called and, if it is asked, of those that have had a match.
    pub fn seal(&mut self, tells_of_matches: bool) -> Vec<ChangedRows> {
        self.segments.iter_mut().filter_map(|segment| segment.seal(tells_of_matches)).collect()
    }

    pub fn count_unmatched(&self) -> usize {
        self.segments
            .iter()
            .flat_map(|segment| &segment.statuses)
            .filter(|status| **status == Status::Unmatched)
            .count()
    }

    pub(super) fn size(&self) -> usize {
        let of_segment = |segment: &Segment| size_of::<Segment>() + segment.batch.size() + 5 * segment.keys.len();
        self.segments.iter().map(of_segment).sum::<usize>() + self.runs.capacity() * size_of::<Run>()
    }
}
