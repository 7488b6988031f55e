//! The rows of both sides, indexed by key and time.
//!
//! A batch is inserted, and then probes the other side to its end before the next is. So each pair is found once,
//! by the later of its rows to arrive.

use std::collections::BTreeSet;
use std::ops::Bound;

use millrace_data::{
    Batch, KeyTable, Rows, Table, Time, complete_rows, is_ascending, make_room, prefetch, with_matching,
};
use millrace_sdk::bulk;

use super::side::NO_KEY;
use super::{JoinRules, LEFT, RIGHT, RowId, Side};

type Entry = (Time, RowId);

/// What a set takes at the least, and for each entry.
const SET_BYTES: usize = 224;
const ENTRY_BYTES: usize = 2 * size_of::<Entry>();

/// A row's buckets are fetched from memory this many rows before their use.
const FETCHED_AHEAD: usize = 16;

/// The rows of one side that have one key. Most keys have one.
#[derive(Default)]
enum Bucket {
    #[default]
    Empty,
    One(RowId),
    #[expect(clippy::box_collection, reason = "it keeps a bucket to two words")]
    Many(Box<BTreeSet<Entry>>),
}

/// The rows of a batch that have still to probe.
#[derive(Clone)]
pub struct Probe {
    side: usize,
    next: RowId,
    end: u32,
    /// The last match of the next row, if it has had some.
    after: Option<Entry>,
    /// For left rows that need only one match.
    search: Search,
}

/// How many pairs a left row needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Needed {
    All,
    Any,
    /// One that passes a further condition.
    AnyThatPasses,
}

/// Passes over the rows that have had no match yet. Each pass tries more of a row's partners than all before it, from
/// both ends in turn, since a condition that compares rows in order mostly holds for one of those.
#[derive(Clone, Default)]
struct Search {
    /// What is left of this pass, last first, and the rows for the next. Each has the partners that it has yet to try.
    this_pass: Vec<(u32, Untried)>,
    next_pass: Vec<(u32, Untried)>,
    passes: u32,
}

type Untried = (Bound<Entry>, Bound<Entry>);

impl Probe {
    fn new(side: usize, first: RowId, rows: u32) -> Self {
        Self { side, next: first, end: first.row + rows, after: None, search: Search::default() }
    }

    pub fn is_done(&self) -> bool {
        self.next.row == self.end && self.search.this_pass.is_empty() && self.search.next_pass.is_empty()
    }

    pub fn rows(&self) -> impl Iterator<Item = RowId> + use<> {
        let next = self.next;
        (next.row..self.end).map(move |row| RowId { row, ..next })
    }
}

pub struct HeldRows {
    rules: JoinRules,
    pub sides: [Side; 2],
    keys: KeyTable,
    /// By key number, and then by side.
    buckets: Vec<[Bucket; 2]>,
    bytes_in_sets: usize,
}

impl HeldRows {
    pub fn new(rules: JoinRules) -> Self {
        Self { rules, sides: Default::default(), keys: KeyTable::default(), buckets: Vec::new(), bytes_in_sets: 0 }
    }

    /// The rows of a batch whose keys the other side has.
    pub fn rows_with_known_keys(&self, side: usize, table: &Table, key_columns: &[usize]) -> Vec<u32> {
        let numbers = with_matching(table, key_columns, |columns| self.keys.find_rows(columns, table.len()));
        let is_known = |buckets: &[Bucket; 2]| !matches!(buckets[1 - side], Bucket::Empty);
        bulk::positions(&numbers, |&number| self.buckets.get(number as usize).is_some_and(is_known))
    }

    /// Takes at least one row, which no later one will look for.
    pub fn insert_unindexed(&mut self, side: usize, batch: Batch, key_columns: &[usize]) -> Probe {
        let (table, rows) = (&batch.table, batch.table.len() as u32);
        let numbers = with_matching(table, key_columns, |columns| self.keys.find_rows(columns, table.len()));
        Probe::new(side, self.sides[side].insert(batch, numbers), rows)
    }

    /// Takes at least one row.
    pub fn insert(&mut self, side: usize, mut batch: Batch, key_columns: &[usize]) -> Probe {
        if !self.rules.holds_for_ever(side) && !is_ascending(&batch.table.times) {
            let mut rows = Vec::from_iter(0..batch.table.len() as u32);
            rows.sort_by_key(|&row| batch.table.times[row as usize]);
            batch = batch.take(&rows);
        }
        self.insert_as_given(side, batch, key_columns)
    }

    /// The same for rows that must keep their places, and will never be asked to expire.
    pub fn insert_as_given(&mut self, side: usize, batch: Batch, key_columns: &[usize]) -> Probe {
        let (rows, keyed_rows) = (batch.table.len(), complete_rows(&batch.table, self.rules.required(key_columns)));
        let keyed =
            if keyed_rows.len() == rows { Rows::consecutive(&keyed_rows) } else { Rows::scattered(&keyed_rows) };
        let interned = with_matching(&batch.table, key_columns, |columns| self.keys.intern_rows(columns, keyed));
        let mut numbers = vec![NO_KEY; rows];
        keyed_rows.iter().zip(&interned).for_each(|(&row, &number)| numbers[row as usize] = number);
        let new_keys = self.keys.list.len() - self.buckets.len();
        make_room(&mut self.buckets, new_keys);
        self.buckets.resize_with(self.keys.list.len(), Default::default);

        let first = self.sides[side].insert(batch, numbers);
        for (at, (&row, &key)) in keyed_rows.iter().zip(&interned).enumerate() {
            self.fetch_buckets(interned.get(at + FETCHED_AHEAD).copied());
            self.index(side, key, RowId { row: first.row + row, ..first });
        }
        Probe::new(side, first, rows as u32)
    }

    #[inline]
    fn fetch_buckets(&self, key: Option<u32>) {
        key.and_then(|key| self.buckets.get(key as usize)).into_iter().for_each(prefetch);
    }

    #[inline]
    fn index(&mut self, side: usize, key: u32, id: RowId) {
        let (rows, bucket) = (&self.sides[side], &mut self.buckets[key as usize][side]);
        match bucket {
            Bucket::Empty => *bucket = Bucket::One(id),
            Bucket::One(other) => {
                *bucket = Bucket::Many(BTreeSet::from([*other, id].map(|id| (rows.time(id), id))).into());
                self.bytes_in_sets += SET_BYTES + 2 * ENTRY_BYTES;
            }
            Bucket::Many(set) => {
                set.insert((rows.time(id), id));
                self.bytes_in_sets += ENTRY_BYTES;
            }
        }
    }

    /// The row is then found by no other, and finds none. Returns its key, if that is left with no rows.
    #[inline]
    fn unindex(&mut self, side: usize, id: RowId) -> Option<u32> {
        let key = self.sides[side].take_key(id);
        let buckets = self.buckets.get_mut(key as usize)?;
        match &mut buckets[side] {
            Bucket::One(only) if *only == id => {}
            Bucket::Empty | Bucket::One(_) => return None,
            Bucket::Many(set) => {
                self.bytes_in_sets -= ENTRY_BYTES * usize::from(set.remove(&(self.sides[side].time(id), id)));
                if !set.is_empty() {
                    return None;
                }
                self.bytes_in_sets -= SET_BYTES;
            }
        }
        buckets[side] = Bucket::Empty;
        matches!(buckets[1 - side], Bucket::Empty).then_some(key)
    }

    /// About one batch of the pairs that have the same key and are within the bounds: their left rows, and their right
    /// ones. `needed` applies to left rows that probe, and their matches must be noted before it is called again.
    pub fn pairs(&self, probe: &mut Probe, needed: Needed) -> [Vec<RowId>; 2] {
        if needed == Needed::AnyThatPasses && probe.side == LEFT {
            return self.search(probe);
        }
        let (side, bounds) = (probe.side, self.rules.bounds.seen_from(probe.side));
        let (own, others) = (&self.sides[side], &self.sides[1 - side]);
        let most = if needed == Needed::Any && side == LEFT { 1 } else { usize::MAX };
        let (mut pairs, mut bytes) = ([Vec::new(), Vec::new()], 0);
        let mut add = |id: RowId, other: RowId| {
            pairs[side].push(id);
            pairs[1 - side].push(other);
            bytes += own.weight(id) + others.weight(other);
            Batch::is_full(pairs[side].len(), bytes)
        };
        let mut is_full = false;
        'rows: while probe.next.row < probe.end && !is_full {
            let (id, after) = (probe.next, probe.after.take());
            let (first, last) = bounds.around(own.time(id));
            let is_within = |entry: &&Entry| self.is_within(side, id, (first, last), **entry);
            match self.buckets.get(own.key(id) as usize).map(|buckets| &buckets[1 - side]) {
                Some(&Bucket::One(other)) if is_within(&&(others.time(other), other)) => is_full = add(id, other),
                Some(Bucket::Many(set)) if first <= last => {
                    let start = after.map_or(Bound::Included((first, RowId::FIRST)), Bound::Excluded);
                    for &entry in set.range((start, Bound::Included((last, RowId::LAST)))).filter(is_within).take(most)
                    {
                        if add(id, entry.1) {
                            probe.after = Some(entry);
                            break 'rows;
                        }
                    }
                }
                _ => {}
            }
            probe.next.row += 1;
        }
        pairs
    }

    /// Takes the first and the last time that the row can meet.
    #[inline(always)]
    fn is_within(&self, side: usize, id: RowId, (first, last): (Time, Time), (time, other): Entry) -> bool {
        let difference = || self.sides[1 - side].time_in_nanos(other) - self.sides[side].time_in_nanos(id);
        first < time && time < last
            || (time == first || time == last) && self.rules.exact_bounds.seen_from(side).contains(difference())
    }

    /// About one batch of a [`Search`], in which a row is for only one pass.
    fn search(&self, Probe { next, end, search, .. }: &mut Probe) -> [Vec<RowId>; 2] {
        let [lefts, rights] = &self.sides;
        let reach = |row| self.rules.bounds.around(lefts.time(RowId { row, ..*next }));
        if search.this_pass.is_empty() {
            let all = |(first, last)| (Bound::Included((first, RowId::FIRST)), Bound::Included((last, RowId::LAST)));
            let new = (next.row..*end).filter(|&row| reach(row).0 <= reach(row).1).map(|row| (row, all(reach(row))));
            search.this_pass = new.chain(search.next_pass.drain(..)).rev().collect();
            search.passes += 1;
        }
        let (mut pairs, mut bytes) = ([Vec::new(), Vec::new()], 0);
        while !Batch::is_full(pairs[LEFT].len(), bytes)
            && let Some((row, mut untried)) = search.this_pass.pop()
        {
            let id = RowId { row, ..*next };
            // Answers whether the batch has room for more.
            let mut add = |entry: Entry| {
                if self.is_within(LEFT, id, reach(row), entry) {
                    pairs[LEFT].push(id);
                    pairs[RIGHT].push(entry.1);
                    bytes += lefts.weight(id) + rights.weight(entry.1);
                }
                !Batch::is_full(pairs[LEFT].len(), bytes)
            };
            // A row that has had its match has given up its key, and so finds no more.
            match self.buckets.get(lefts.key(id) as usize).map(|buckets| &buckets[RIGHT]) {
                Some(&Bucket::One(other)) => _ = add((rights.time(other), other)),
                Some(Bucket::Many(set)) => {
                    let mut partners = set.range(untried);
                    for _ in 0..1usize << search.passes.min(16) {
                        let Some(&first) = partners.next() else { break };
                        untried.0 = Bound::Excluded(first);
                        let Some(&last) = add(first).then(|| partners.next_back()).flatten() else { break };
                        untried.1 = Bound::Excluded(last);
                        if !add(last) {
                            break;
                        }
                    }
                    search.next_pass.extend(partners.next().map(|_| (row, untried)));
                }
                _ => {}
            }
        }
        next.row = *end;
        pairs
    }

    /// Answers whether it is the row's first match.
    #[inline]
    pub fn note_match(&mut self, side: usize, id: RowId) -> bool {
        if self.sides[side].is_matched(id) {
            return false;
        }
        self.sides[side].set_matched(id);
        if side == LEFT
            && self.rules.kind.only_filters()
            && let Some(key) = self.unindex(side, id)
        {
            self.keys.remove(key);
        }
        true
    }

    /// For rows that have had a match before they came here.
    pub fn note_all_matched(&mut self, probe: &Probe) {
        probe.rows().for_each(|id| _ = self.note_match(probe.side, id));
    }

    pub fn forget(&mut self, side: usize, rows: &[RowId]) {
        let mut unused = Vec::new();
        for (at, &id) in rows.iter().enumerate() {
            self.fetch_buckets(rows.get(at + FETCHED_AHEAD).map(|&later| self.sides[side].key(later)));
            unused.extend(self.unindex(side, id));
            self.sides[side].forget(id);
        }
        self.keys.remove_all(&unused);
    }

    pub fn size(&self) -> usize {
        let index = self.keys.size() + self.buckets.capacity() * size_of::<[Bucket; 2]>() + self.bytes_in_sets;
        index + self.sides.iter().map(Side::size).sum::<usize>()
    }
}
