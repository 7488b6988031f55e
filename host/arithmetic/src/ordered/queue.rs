//! Holds rows, and gives them back in order. Each batch is sorted as it comes, and merged as it leaves.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Result, ensure};
use millrace_data::{Batch, Time};

use super::RowOrder;
use super::order::{SortRow, Sortable};

const MOST_BYTES_OF_PEERS: usize = 1 << 30;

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
    /// Tells apart the runs of one feed, which share a number.
    turn: u64,
    /// No row has more bytes.
    widest: usize,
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
    fn fed(mut feed: Box<F>, order: &Rc<RowOrder>, number: u64, turn: u64) -> Result<Option<Self>> {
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
        self.run.order.compare((&self.run.rows, row), other.head()).then(self.run.number.cmp(&other.run.number))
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
    /// Those that no feed has given.
    resident_rows: usize,
}

impl<F: Feed> OrderedQueue<F> {
    pub fn new(order: &RowOrder) -> Self {
        Self { order: Rc::new(order.clone()), cursors: BinaryHeap::new(), runs_made: 0, resident_rows: 0 }
    }

    pub fn resident_rows(&self) -> usize {
        self.resident_rows
    }

    pub fn is_empty(&self) -> bool {
        self.cursors.is_empty()
    }

    pub fn push_feed(&mut self, feed: F) -> Result<()> {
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
        Self { order: self.order.clone(), cursors: moved, runs_made: self.runs_made, resident_rows: 0 }
    }

    fn by_number(&self) -> impl DoubleEndedIterator<Item = &Cursor<F>> {
        BTreeMap::from_iter(self.cursors.iter().map(|cursor| (cursor.run.number, cursor))).into_values()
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
        sorted.sort_by(|&a, &b| self.order.compare((&rows, a as usize), (&rows, b as usize)));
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
        self.cursors.peek().map(|cursor| cursor.run.rows.batch.table.times[cursor.next])
    }

    /// About one batch of the first rows, as far as they are before a time. Each will gain up to `growth` bytes.
    pub fn pop(&mut self, before: Time, growth: usize, keeps_peers_together: bool) -> Result<Option<Batch>> {
        let mut spans: Vec<(Rc<Run>, Range<usize>)> = Vec::new();
        let (mut rows, mut bytes, mut bytes_of_peers) = (0, 0, 0);
        while let Some(mut cursor) = self.cursors.pop() {
            let (run, start) = (cursor.run.clone(), cursor.next);
            let table = &run.rows.batch.table;
            let mut last = spans.last().map(|(run, span)| (&run.rows, span.end - 1));
            while cursor.next < table.len() && table.times[cursor.next] < before {
                let (row, rival) = (cursor.next, self.cursors.peek());
                if row > start && rival.is_some_and(|rival| cursor.compare_row(row, rival).is_gt()) {
                    break;
                }
                if Batch::is_full(rows, bytes) {
                    if !keeps_peers_together || last.is_none_or(|last| self.order.rank(last, (&run.rows, row)).is_ne())
                    {
                        break;
                    }
                    bytes_of_peers += table.size() / table.len() + growth;
                }
                last = Some((&run.rows, row));
                (rows, bytes, cursor.next) = (rows + 1, bytes + run.widest + growth, row + 1);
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

/// The spans of one run follow each other, so each run is copied in one stretch, and then all are interleaved.
fn merge(spans: &[(Rc<Run>, Range<usize>)]) -> Option<Batch> {
    let mut stretches: BTreeMap<(u64, u64), (&Run, Range<usize>)> = BTreeMap::new();
    for (run, span) in spans {
        stretches.entry((run.number, run.turn)).or_insert((run, span.clone())).1.end = span.end;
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
        let shift = shifts[&(run.number, run.turn)];
        rows.extend(span.clone().map(|row| row.wrapping_add(shift) as u32));
    }
    all.map(|all| if rows.is_sorted() { all } else { all.take(&rows) })
}
