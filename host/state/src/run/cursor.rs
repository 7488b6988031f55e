//! Goes forward through one run.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::Result;
use millrace_data::{Time, hashes_of};

use super::Run;
use super::block::{self, Place};
use super::header::Header;
use crate::{Entry, Position};

pub struct Cursor {
    run: Run,
    /// It passes over the entries that have others.
    hashes: RangeInclusive<u64>,
    /// Past the last, once it has ended.
    section: usize,
    header: Option<Arc<Header>>,
    /// Some blocks of that section.
    buffer: Vec<u8>,
    buffered: Range<usize>,
    /// The block that it is in, if it is at an entry, and where the entries of that end in the buffer.
    block: Option<usize>,
    block_end: usize,
    place: Place,
    /// How many blocks it reads at once. It doubles while they are all used in turn.
    read_ahead: usize,
}

impl Cursor {
    pub fn new(run: Run) -> Self {
        Self {
            hashes: hashes_of(&run.partitions),
            run,
            section: 0,
            header: None,
            buffer: Vec::new(),
            buffered: 0..0,
            block: None,
            block_end: 0,
            place: Place::default(),
            read_ahead: 1,
        }
    }

    pub fn restrict(&mut self, hashes: &RangeInclusive<u64>) {
        self.hashes = *self.hashes.start().max(hashes.start())..=*self.hashes.end().min(hashes.end());
    }

    pub fn floor(&self) -> Time {
        self.run.floor
    }

    /// The entry that it is at. There must be one.
    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        let Place { position, expiry, key, value } = &self.place;
        Entry {
            position: *position,
            expiry: *expiry,
            key: &self.buffer[key.clone()],
            value: &self.buffer[value.clone()],
        }
    }

    #[inline]
    pub fn position(&self) -> Position {
        self.place.position
    }

    #[inline]
    pub fn has_expired(&self) -> bool {
        self.place.expiry < self.run.floor
    }

    /// Whether the run may have an entry at a position. It reads no block to tell.
    #[inline]
    pub fn may_hold(&mut self, position: Position) -> Result<bool> {
        if !self.hashes.contains(&position.hash) || !self.move_to_section(position) {
            return Ok(false);
        }
        Ok(self.header(true)?.may_hold(position.hash))
    }

    /// Moves to its first entry from one position on, unless it is past that. Answers whether that is by the other.
    pub fn seek(&mut self, mut first: Position, last: Position) -> Result<bool> {
        while !self.hashes.is_empty() && first <= last && self.move_to(first, last)? {
            let Position { time, hash } = self.place.position;
            if self.hashes.contains(&hash) {
                return Ok(self.place.position <= last);
            }
            let is_time_done = hash > *self.hashes.end();
            let Some(time) = time.0.checked_add(is_time_done.into()) else { break };
            first = Position { time: Time(time), hash: *self.hashes.start() };
        }
        Ok(false)
    }

    /// Moves to its next entry, and answers whether that is by a position.
    #[inline]
    pub fn next(&mut self, last: Position) -> Result<bool> {
        if !self.step()? {
            return Ok(false);
        }
        let position = self.place.position;
        if self.hashes.contains(&position.hash) { Ok(position <= last) } else { self.seek(position, last) }
    }

    /// Answers whether any section reaches as far as a position.
    #[inline]
    fn move_to_section(&mut self, position: Position) -> bool {
        let later = &self.run.file.sections[self.section..];
        if later.first().is_some_and(|section| section.last < position) {
            self.enter_section(self.section + later.partition_point(|section| section.last < position));
        }
        self.section < self.run.file.sections.len()
    }

    fn enter_section(&mut self, section: usize) {
        self.section = section;
        self.header = None;
        self.buffered = 0..0;
        self.block = None;
    }

    #[inline]
    fn header(&mut self, keeps: bool) -> Result<&Header> {
        Ok(match &mut self.header {
            Some(header) => header,
            none => none.insert(self.run.file.header(self.section, keeps)?),
        })
    }

    /// Answers whether it is then at an entry. It opens no section that starts after `last`.
    fn move_to(&mut self, position: Position, last: Position) -> Result<bool> {
        if self.block.is_some() && self.place.position >= position {
            return Ok(true);
        }
        if !self.move_to_section(position) || self.run.file.sections[self.section].first > last {
            return Ok(false);
        }
        let block = self.header(false)?.block_of(position);
        if self.block != Some(block) {
            self.enter_block(block)?;
        }
        while self.place.position < position {
            self.step_in_block()?;
        }
        Ok(true)
    }

    fn enter_block(&mut self, block: usize) -> Result<()> {
        self.header(false)?;
        let file = &self.run.file;
        let header = self.header.as_ref().filter(|header| block < header.block_count()).ok_or_else(|| file.damage())?;
        if !self.buffered.contains(&block) {
            let is_next = block == self.buffered.end;
            self.read_ahead = if is_next { (2 * self.read_ahead).min(header.block_count()) } else { 1 };
            self.buffered = block..header.block_count().min(block + self.read_ahead);
            let span = header.span_of(self.buffered.clone());
            let start = file.sections[self.section].start;
            file.read(start + span.start as u64..start + span.end as u64, &mut self.buffer)?;
        }
        let span = header.span_of(block..block + 1);
        let start = span.start - header.span_of(self.buffered.clone()).start;
        let entries = block::checked(&self.buffer[start..][..span.len()]).ok_or_else(|| file.damage())?;
        self.block = Some(block);
        self.block_end = start + entries.len();
        self.place = Place::before(start);
        self.step_in_block()
    }

    #[inline(always)]
    fn step_in_block(&mut self) -> Result<()> {
        self.place.step(&self.buffer[..self.block_end]).ok_or_else(|| self.run.file.damage())
    }

    /// Answers whether there is another entry.
    #[inline]
    fn step(&mut self) -> Result<bool> {
        if self.place.value.end < self.block_end {
            return self.step_in_block().map(|()| true);
        }
        let mut next = self.block.map_or(0, |block| block + 1);
        if next == self.header(false)?.block_count() {
            self.enter_section(self.section + 1);
            if self.section == self.run.file.sections.len() {
                return Ok(false);
            }
            next = 0;
        }
        self.enter_block(next).map(|()| true)
    }
}
