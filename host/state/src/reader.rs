//! Goes forward through several runs as if they were one.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use anyhow::Result;

use crate::run::Cursor;
use crate::{Entries, Entry, Position, Run};

/// It reads the runs as they were when it was made. Each seek must be to a later position than it has been at.
pub struct Reader {
    /// Oldest first.
    cursors: Vec<Cursor>,
    /// Whether a key's newest entry hides its others.
    keeps_latest: bool,
    /// The cursors that are at an entry in the range. The last is at the first entry.
    active: Vec<usize>,
    last: Position,
}

impl Reader {
    pub(crate) fn new(runs: impl IntoIterator<Item = Run>, keeps_latest: bool) -> Self {
        let cursors = runs.into_iter().map(Cursor::new).collect();
        Self { cursors, keeps_latest, active: Vec::new(), last: Position::FIRST }
    }

    /// It passes over the entries of all other hashes.
    pub fn restricted(mut self, hashes: &RangeInclusive<u64>) -> Self {
        self.cursors.iter_mut().for_each(|cursor| cursor.restrict(hashes));
        self
    }

    /// Begins on the entries from one position to another.
    pub fn seek(&mut self, first: Position, last: Position) -> Result<()> {
        self.begin(last, |cursor| cursor.seek(first, last))
    }

    /// Begins on all the entries up to a position, where each expires at the time of its own.
    pub fn seek_unexpired(&mut self, last: Position) -> Result<()> {
        self.begin(last, |cursor| cursor.seek(Position::first_at(cursor.floor()), last))
    }

    /// Begins on the entries of one hash. Filters keep it from reading most of the runs that have none.
    pub fn find(&mut self, hash: u64) -> Result<()> {
        let position = Position::of_hash(hash);
        self.begin(position, |cursor| Ok(cursor.may_hold(position)? && cursor.seek(position, position)?))
    }

    /// Gives `take` the entries of a hash, newest first, until it answers that it wants no more.
    pub fn find_newest(&mut self, hash: u64, mut take: impl FnMut(Entry) -> Result<bool>) -> Result<()> {
        let position = Position::of_hash(hash);
        for cursor in self.cursors.iter_mut().rev() {
            let mut is_at_hash = cursor.may_hold(position)? && cursor.seek(position, position)?;
            while is_at_hash {
                if !cursor.has_expired() && !take(cursor.entry())? {
                    return Ok(());
                }
                is_at_hash = cursor.next(position)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn begin(&mut self, last: Position, seek: impl Fn(&mut Cursor) -> Result<bool>) -> Result<()> {
        self.active.clear();
        self.last = last;
        for index in 0..self.cursors.len() {
            if seek(&mut self.cursors[index])? {
                self.activate(index);
            }
        }
        self.skip_expired()
    }

    #[inline]
    pub fn peek(&self) -> Option<Entry<'_>> {
        self.active.last().map(|&index| self.cursors[index].entry())
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.step()?;
        self.skip_expired()
    }

    /// About so many bytes of the next entries, or `None` at the end. It never parts the entries of one position.
    pub fn next_chunk(&mut self, bytes: usize) -> Result<Option<Entries>> {
        let mut chunk = Entries::default();
        while let Some(entry) = self.peek() {
            if chunk.size() >= bytes && chunk.last_position().is_some_and(|last| last != entry.position) {
                break;
            }
            chunk.push(entry);
            self.advance()?;
        }
        Ok((!chunk.is_empty()).then_some(chunk))
    }

    #[inline]
    fn compare(&self, a: usize, b: usize) -> Ordering {
        let (a, b) = (&self.cursors[a], &self.cursors[b]);
        a.position().cmp(&b.position()).then_with(|| a.entry().key.cmp(b.entry().key))
    }

    #[inline]
    fn activate(&mut self, index: usize) {
        let is_later = |&other: &usize| self.compare(other, index).then(index.cmp(&other)).is_gt();
        self.active.insert(self.active.partition_point(is_later), index);
    }

    #[inline]
    fn move_on(&mut self, index: usize) -> Result<()> {
        if self.cursors[index].next(self.last)? {
            self.activate(index);
        }
        Ok(())
    }

    #[inline]
    fn step(&mut self) -> Result<()> {
        let Some(first) = self.active.pop() else { return Ok(()) };
        while let Some(&hidden) = self.active.last()
            && self.keeps_latest
            && self.compare(hidden, first).is_eq()
        {
            self.active.pop();
            self.move_on(hidden)?;
        }
        self.move_on(first)
    }

    #[inline]
    fn skip_expired(&mut self) -> Result<()> {
        while self.active.last().is_some_and(|&index| self.cursors[index].has_expired()) {
            self.step()?;
        }
        Ok(())
    }
}
