//! Holds rows, and gives them back in order. Each batch is sorted as it comes, and merged as it leaves.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Result, ensure};
use millrace_data::{Batch, Time};

use super::RowOrder;
use super::order::{SortRow, Sortable};

const MOST_BYTES_OF_PEERS: usize = 1 << 30;
/// Runs that take turns more often than this are merged by sorting, about so many rows at once.
const SHORTEST_SPAN: usize = 16;
const MERGED_ROWS: usize = 32_768;
const STEP_ROWS: usize = 32;
const STEP_BYTES: usize = 4 << 10;

/// Rows that are already in order, and are not in memory.
pub trait Feed {
    /// It has at least one row.
    fn next_batch(&mut self) -> Result<Option<Batch>>;
}

struct Run {
    rows: Sortable,
    order: Rc<RowOrder>,
    /// Counts the runs as they come. It keeps the events of one record in their order.
    number: u64,
    /// Orders the runs that share a number: those of one feed, or a run and those that were merged out of its start.
    turn: i64,
    /// No row has more bytes.
    widest: usize,
}

impl Run {
    fn id(&self) -> (u64, i64) {
        (self.number, self.turn)
    }

    fn len(&self) -> usize {
        self.rows.batch.table.len()
    }

    /// How many of its rows are taken for a merge at a time.
    fn step(&self) -> usize {
        (STEP_BYTES / self.widest).clamp(1, STEP_ROWS)
    }
}

/// The rows of a run from one on. The greatest is the one whose next row comes first.
struct Cursor<F> {
    run: Rc<Run>,
    next: usize,
    /// The rows that follow the run.
    feed: Option<Box<F>>,
}

impl<F: Feed> Cursor<F> {
    /// At the start of a feed's next batch, if it has one.
    fn fed(mut feed: Box<F>, order: &Rc<RowOrder>, number: u64, turn: i64) -> Result<Option<Self>> {
        let Some(batch) = feed.next_batch()? else { return Ok(None) };
        let run = Run { widest: batch.widest_row(), rows: order.sortable(batch), order: order.clone(), number, turn };
        Ok(Some(Self { run: run.into(), next: 0, feed: Some(feed) }))
    }
}

impl<F> Cursor<F> {
    fn head(&self) -> SortRow<'_> {
        (&self.run.rows, self.next)
    }

    fn compare_row(&self, row: usize, other: &Self) -> Ordering {
        self.run.order.compare((&self.run.rows, row), other.head()).then(self.run.id().cmp(&other.run.id()))
    }

    fn time(&self) -> Time {
        self.run.rows.batch.table.times[self.next]
    }

    /// The end of its next rows that are before a time, and before those of a rival that it is ahead of.
    fn lead_over(&self, rival: Option<&Self>, before: Time) -> usize {
        first_failing(self.next..self.run.len(), |row| {
            self.run.rows.batch.table.times[row] < before
                && (row == self.next || rival.is_none_or(|rival| self.compare_row(row, rival).is_le()))
        })
    }
}

impl<F> Ord for Cursor<F> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare_row(self.next, other).reverse()
    }
}

impl<F> PartialOrd for Cursor<F> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<F> PartialEq for Cursor<F> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<F> Eq for Cursor<F> {}

pub struct OrderedQueue<F> {
    order: Rc<RowOrder>,
    cursors: BinaryHeap<Cursor<F>>,
    runs_made: u64,
    merges: i64,
    /// Whether it may have any. Their rows must stay where they are, since a checkpoint says how many have left.
    has_feeds: bool,
    /// Those that no feed has given.
    resident_rows: usize,
}

impl<F: Feed> OrderedQueue<F> {
    pub fn new(order: &RowOrder) -> Self {
        Self {
            order: Rc::new(order.clone()),
            cursors: BinaryHeap::new(),
            runs_made: 0,
            merges: 0,
            has_feeds: false,
            resident_rows: 0,
        }
    }

    pub fn resident_rows(&self) -> usize {
        self.resident_rows
    }

    pub fn is_empty(&self) -> bool {
        self.cursors.is_empty()
    }

    pub fn push_feed(&mut self, feed: F) -> Result<()> {
        self.has_feeds = true;
        self.runs_made += 1;
        self.cursors.extend(Cursor::fed(feed.into(), &self.order, self.runs_made, 0)?);
        Ok(())
    }

    /// Oldest first, each with how many rows of its last batch have left.
    pub fn feeds(&self) -> Vec<(&F, usize)> {
        self.by_number().filter_map(|cursor| Some((cursor.feed.as_deref()?, cursor.next))).collect()
    }

    /// Moves the rows that no feed has given to a queue of their own.
    pub fn split_off_resident(&mut self) -> Self {
        let resident_rows = std::mem::take(&mut self.resident_rows);
        Self { resident_rows, ..self.split_off(|cursor| cursor.feed.is_none()) }
    }

    /// Moves the newest feeds to a queue of their own.
    pub fn split_off_feeds(&mut self, count: usize) -> Self {
        let fed = self.by_number().filter(|cursor| cursor.feed.is_some());
        let first = fed.rev().take(count).map(|cursor| cursor.run.number).min().unwrap_or(u64::MAX);
        self.split_off(|cursor| cursor.feed.is_some() && cursor.run.number >= first)
    }

    fn split_off(&mut self, is_moved: impl Fn(&Cursor<F>) -> bool) -> Self {
        let moved;
        (moved, self.cursors) = std::mem::take(&mut self.cursors).into_iter().partition(is_moved);
        let has_feeds = BinaryHeap::iter(&moved).any(|cursor: &Cursor<F>| cursor.feed.is_some());
        Self { order: self.order.clone(), cursors: moved, has_feeds, resident_rows: 0, ..*self }
    }

    fn by_number(&self) -> impl DoubleEndedIterator<Item = &Cursor<F>> {
        BTreeMap::from_iter(self.cursors.iter().map(|cursor| (cursor.run.id(), cursor))).into_values()
    }

    pub fn push(&mut self, batch: Batch) {
        self.push_chosen(batch, |rows| (0..rows.batch.table.len() as u32).collect());
    }

    /// Holds only the rows that `choose` returns.
    pub fn push_chosen(&mut self, batch: Batch, choose: impl FnOnce(&Sortable) -> Vec<u32>) {
        let (widest, mut rows) = (batch.widest_row(), self.order.sortable(batch));
        let mut sorted = choose(&rows);
        if sorted.is_empty() {
            return;
        }
        self.order.sort(&rows, &mut sorted);
        if sorted.len() < rows.batch.table.len() || !sorted.is_sorted() {
            rows = rows.take(&sorted);
        }
        self.runs_made += 1;
        self.resident_rows += sorted.len();
        let run = Run { rows, order: self.order.clone(), number: self.runs_made, turn: 0, widest };
        self.cursors.push(Cursor { run: run.into(), next: 0, feed: None });
    }

    /// That of the row that comes first.
    pub fn next_time(&self) -> Option<Time> {
        self.cursors.peek().map(Cursor::time)
    }

    /// About one batch of the first rows, as far as they are before a time. Each will gain up to `growth` bytes.
    pub fn pop(&mut self, before: Time, growth: usize, keeps_peers_together: bool) -> Result<Option<Batch>> {
        let mut spans: Vec<(Rc<Run>, Range<usize>)> = Vec::new();
        let (mut rows, mut bytes, mut bytes_of_peers) = (0, 0, 0);
        let mut has_just_merged = false;
        while let Some(mut cursor) = self.cursors.pop() {
            let (run, start) = (cursor.run.clone(), cursor.next);
            let table = &run.rows.batch.table;
            let lead = cursor.lead_over(self.cursors.peek(), before);
            let is_interleaved = lead < table.len() && lead - start < SHORTEST_SPAN && table.times[lead] < before;
            if is_interleaved && !has_just_merged && !self.has_feeds && !Batch::is_full(rows, bytes) {
                self.cursors.push(cursor);
                self.merge_first_rows(before);
                has_just_merged = true;
                continue;
            }
            has_just_merged = false;
            let room =
                Batch::ROWS.saturating_sub(rows).min(Batch::BYTES.saturating_sub(bytes).div_ceil(run.widest + growth));
            cursor.next = lead.min(start + room);
            (rows, bytes) = (rows + cursor.next - start, bytes + (cursor.next - start) * (run.widest + growth));
            let last = match spans.last() {
                _ if cursor.next > start => Some((&run.rows, cursor.next - 1)),
                earlier => earlier.map(|(run, span)| (&run.rows, span.end - 1)),
            };
            while keeps_peers_together
                && cursor.next < lead
                && last.is_some_and(|last| self.order.rank(last, cursor.head()).is_eq())
            {
                bytes_of_peers += table.size() / table.len() + growth;
                cursor.next += 1;
            }
            ensure!(bytes_of_peers <= MOST_BYTES_OF_PEERS, "over 1 GiB of rows are level in the order of an OVER");
            let span = start..cursor.next;
            if cursor.feed.is_none() {
                self.resident_rows -= span.len();
            }
            if span.end < table.len() {
                self.cursors.push(cursor);
            } else if let Some(feed) = cursor.feed {
                self.cursors.extend(Cursor::fed(feed, &self.order, run.number, run.turn + 1)?);
            }
            if span.is_empty() {
                break;
            }
            spans.push((run, span));
        }
        Ok(merge(&spans))
    }

    /// Makes one run of the first rows of all runs, since to sort those together is quicker than to merge them row by row.
    fn merge_first_rows(&mut self, before: Time) {
        // Each run that takes part stands at the last row of its next step. All steps up to the lowest of those are taken.
        let (mut steps, mut starts) = (BinaryHeap::<Cursor<F>>::new(), BTreeMap::new());
        let (mut rows, mut bytes, mut finished, mut cutoff) = (0, 0, Vec::new(), None);
        while rows < MERGED_ROWS && bytes < Batch::BYTES {
            if let Some(mut next) = take_first_if(&mut self.cursors, |next| steps.peek().is_none_or(|step| next > step))
            {
                starts.insert(next.run.id(), next.next);
                next.next = (next.next + next.run.step()).min(next.run.len()) - 1;
                steps.push(next);
                continue;
            }
            let Some(mut step) = take_first_if(&mut steps, |step| cutoff.is_none() || step.time() < before) else {
                break;
            };
            (rows, bytes) = (rows + step.run.step(), bytes + step.run.step() * step.run.widest);
            cutoff = Some(Cursor::<F> { run: step.run.clone(), next: step.next, feed: None });
            if step.next + 1 == step.run.len() {
                finished.push(step);
            } else {
                step.next = (step.next + step.run.step()).min(step.run.len() - 1);
                steps.push(step);
            }
        }
        let mut parts = Vec::from_iter(steps.into_iter().chain(finished));
        parts.sort_by_key(|part| part.run.id());
        let (mut all, mut widest, mut first_number) = (None::<Sortable>, 0, None);
        for mut part in parts {
            let start = starts[&part.run.id()];
            let is_taken = |row| cutoff.as_ref().is_some_and(|cutoff| part.compare_row(row, cutoff).is_le());
            part.next = first_failing(start..part.next + 1, is_taken);
            if part.next > start {
                let more = part.run.rows.take(&Vec::from_iter(start as u32..part.next as u32));
                match &mut all {
                    Some(all) => all.append(&more),
                    None => all = Some(more),
                }
                widest = widest.max(part.run.widest);
                first_number.get_or_insert(part.run.number);
            }
            if part.next < part.run.len() {
                self.cursors.push(part);
            }
        }
        let (Some(all), Some(number)) = (all, first_number) else { return };
        let mut sorted = Vec::from_iter(0..all.batch.table.len() as u32);
        self.order.sort(&all, &mut sorted);
        self.merges += 1;
        let run = Run { rows: all.take(&sorted), order: self.order.clone(), number, turn: -self.merges, widest };
        self.cursors.push(Cursor { run: run.into(), next: 0, feed: None });
    }

    /// A copy of the rows that no feed has given, a run at a time, in the order in which the runs came.
    pub fn copies(&self) -> impl Iterator<Item = Batch> {
        let resident = self.by_number().filter(|cursor| cursor.feed.is_none());
        resident.map(|Cursor { run, next, .. }| run.rows.batch.slice(*next..run.rows.batch.table.len()))
    }

    /// The bytes of those rows.
    pub fn size(&self) -> usize {
        self.cursors
            .iter()
            .filter(|cursor| cursor.feed.is_none())
            .map(|cursor| size_of::<Run>() + cursor.run.rows.size())
            .sum()
    }
}

fn take_first_if<T: Ord>(heap: &mut BinaryHeap<T>, test: impl FnOnce(&T) -> bool) -> Option<T> {
    heap.peek_mut().filter(|first| test(first)).map(PeekMut::pop)
}

/// The first of some rows for which a test fails, or their end. It holds for all before that, and for none after.
fn first_failing(rows: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high, mut stride) = (rows.start, rows.end, 1);
    while low < high {
        // The strides grow until one fails, so a short stretch takes few tests.
        let row = low + (stride - 1).min((high - low) / 2);
        if holds(row) { (low, stride) = (row + 1, 2 * stride) } else { high = row }
    }
    low
}

/// The spans of one run follow each other, so each run is copied in one stretch, and then all are interleaved.
fn merge(spans: &[(Rc<Run>, Range<usize>)]) -> Option<Batch> {
    let mut stretches: BTreeMap<(u64, i64), (&Run, Range<usize>)> = BTreeMap::new();
    for (run, span) in spans {
        stretches.entry(run.id()).or_insert((run, span.clone())).1.end = span.end;
    }
    let (mut all, mut shifts) = (None::<Batch>, BTreeMap::new());
    for (number, (run, stretch)) in stretches {
        shifts.insert(number, all.as_ref().map_or(0, |all| all.table.len()).wrapping_sub(stretch.start));
        let more = run.rows.batch.slice(stretch);
        match &mut all {
            Some(all) => all.append(&more),
            None => all = Some(more),
        }
    }
    let mut rows = Vec::new();
    for (run, span) in spans {
        let shift = shifts[&run.id()];
        rows.extend(span.clone().map(|row| row.wrapping_add(shift) as u32));
    }
    all.map(|all| if rows.is_sorted() { all } else { all.take(&rows) })
}
