//! Stage two of tumbling and sliding windows, and of totals.
//!
//! Partial results can be merged in any order, so a frame's go to disk without a look at those that are there. They are
//! read when a window reaches them: back into memory if they fit, and otherwise a slice of the keys at a time.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::window::{Budget, Combine, Grid, Groups, Partials, Piece, RecordCodec, Window, Windows};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{KeyTable, Table, Time};
use millrace_state::{Access, Entry, Position, Spine, Storage};

use super::frame_runs::{self, SHARD_BITS};
use super::migration::Migration;
use super::stage::{Progress, Stage};

/// About what a frame takes in memory, beside its results.
const FRAME_BYTES: usize = 512;

/// A window that is being given in slices of its keys' hashes.
struct Slicing {
    window: i64,
    frames: Range<i64>,
    next_hash: u64,
    /// How many hashes the next slice should have.
    width: u64,
    /// The results of the slice, and of those before it if they ended among one key's shards.
    groups: Groups,
    /// The aggregates for which that key's shards are being read again.
    repeated: Vec<usize>,
}

pub struct Frames {
    codec: RecordCodec,
    grid: Grid,
    memory: Windows,
    spine: Spine,
    /// Every window that ends by this has been emitted.
    emitted: Time,
    /// The first frame of which the disk has results that the memory lacks. It lacks those of all later ones too.
    first_evicted: Option<Time>,
    slicing: Option<Slicing>,
}

impl Frames {
    pub fn new(window: &Arc<Window>, grid: &Grid, progress: Progress, storage: &Arc<Storage>) -> Result<Self> {
        let codec = RecordCodec::new(window)?;
        let mut memory = Windows::new(window.clone(), grid.clone());
        progress.apply(&mut memory);
        Ok(Self {
            spine: Spine::new("frames", Access::Reduced(frame_runs::reducer(&codec)), storage),
            codec,
            grid: grid.clone(),
            memory,
            emitted: progress.emitted,
            first_evicted: None,
            slicing: None,
        })
    }

    /// The start of a time's frame. The frames before that are complete, once the time is the watermark.
    fn frame_start(&self, time: Time) -> Time {
        if time.is_in_range() { self.grid.frame_at(time).1.start } else { time }
    }

    fn frame_of(&self, start: Time) -> i64 {
        self.grid.frame_at(if self.grid.is_totals() { Time(0) } else { start }).0
    }

    fn seal(&mut self, kept_before: Time) -> Result<()> {
        let parts = self.memory.seal(kept_before);
        if parts.is_empty() {
            return Ok(());
        }
        let firsts = parts.iter().filter_map(|part| part.starts(&self.grid).next());
        self.first_evicted = firsts.filter(|&start| start >= kept_before).chain(self.first_evicted).min();
        let (grid, codec) = (self.grid.clone(), self.codec.clone());
        self.spine.seal(move |writer| frame_runs::write(parts, &grid, codec, writer))
    }

    /// For when the memory has nothing that the disk has.
    fn find_first_evicted(&mut self) -> Result<()> {
        let mut reader = self.spine.reader()?;
        reader.seek(Position::first_at(self.memory.first_needed()), Position::LAST)?;
        self.first_evicted = reader.peek().map(|entry| entry.position.time);
        Ok(())
    }

    fn evict(&mut self) -> Result<()> {
        self.seal(Time::START)?;
        self.memory = self.memory.emptied();
        self.find_first_evicted()
    }

    fn bytes_of(&mut self, times: Range<Time>) -> Result<usize> {
        Ok(self.spine.bytes_within(Position::first_at(times.start), Position::last_at(times.end.plus(-1)))? as usize)
    }

    /// Reads the frames of some times into memory, and a chunk's worth of the complete ones after those.
    fn load(&mut self, times: Range<Time>, complete_before: Time) -> Result<()> {
        let chunk_bytes = self.spine.storage().chunk_bytes();
        let mut reader = self.spine.reader()?;
        reader.seek(Position::first_at(times.start), Position::LAST)?;
        let (mut piece, mut frame, mut bytes) = (self.codec.empty_piece(), None, 0);
        while let Some(entry) = reader.peek() {
            let start = entry.position.time;
            if frame.replace(start) != Some(start) {
                if start >= times.end
                    && (start >= complete_before || bytes + self.bytes_of(start..start.plus(1))? >= chunk_bytes)
                {
                    break;
                }
                bytes += FRAME_BYTES;
            }
            bytes += entry.key.len() + entry.value.len();
            frame_runs::push(entry, &self.codec, &mut piece)?;
            if piece.size() >= chunk_bytes {
                let full = std::mem::replace(&mut piece, self.codec.empty_piece());
                self.memory.add_sealed(full.decode(self.codec.window())?);
            }
            reader.advance()?;
        }
        self.memory.add_sealed(piece.decode(self.codec.window())?);
        self.first_evicted = reader.peek().map(|entry| entry.position.time);
        Ok(())
    }

    /// The results of some frames and hashes, or else the last hash of a smaller slice if they are too many.
    fn read_slice(&mut self, frames: &Range<i64>, hashes: RangeInclusive<u64>) -> Result<Result<Piece, u64>> {
        let most = 4 * self.spine.storage().chunk_bytes();
        let mut reader = self.spine.reader()?.restricted(&hashes);
        let last = Position::last_at(self.grid.start_of(frames.end).plus(-1));
        reader.seek(Position { time: self.grid.start_of(frames.start), hash: *hashes.start() }, last)?;
        let (mut piece, mut seen) = (self.codec.empty_piece(), Vec::new());
        while let Some(entry) = reader.peek() {
            seen.push(entry.position.hash);
            if piece.size() > most && hashes.start() < hashes.end() {
                let quarter = seen.len() / 4;
                let hash = *seen.select_nth_unstable(quarter).1;
                return Ok(Err(hash.min(hashes.end() - 1)));
            }
            frame_runs::push(entry, &self.codec, &mut piece)?;
            reader.advance()?;
        }
        Ok(Ok(piece))
    }

    /// Appends the rows of the next slice, and gives back what is left to do.
    fn emit_slice(&mut self, mut slicing: Slicing, results: &mut Table) -> Result<Option<Slicing>> {
        let first = slicing.next_hash;
        let mut last = first.saturating_add(slicing.width - 1);
        let piece = loop {
            // A slice that parts one key's shards has no other keys, whose rows would have to wait for it.
            last = match (first | SHARD_BITS, last) {
                (end_of_key, last) if last <= end_of_key || first & SHARD_BITS > 0 || !slicing.repeated.is_empty() => {
                    last.min(end_of_key)
                }
                (_, last) if last & SHARD_BITS == SHARD_BITS => last,
                (_, last) => (last & !SHARD_BITS) - 1,
            };
            match self.read_slice(&slicing.frames, first..=last)? {
                Ok(piece) => break piece,
                Err(smaller) => {
                    last = smaller;
                    slicing.width = last - first + 1;
                }
            }
        };
        let scale = (self.spine.storage().chunk_bytes() as f64 / piece.size() as f64).clamp(0.5, 8.0);
        slicing.width = ((slicing.width as f64 * scale) as u64).max(1);

        let window = self.codec.window().clone();
        let is_wanted = |aggregate| slicing.repeated.is_empty() || slicing.repeated.contains(&aggregate);
        slicing.groups.merge_some(&piece.decode(&window)?, is_wanted);
        if last & SHARD_BITS < SHARD_BITS {
            slicing.groups.close_shards();
        } else {
            if first & SHARD_BITS > 0 || !slicing.repeated.is_empty() {
                slicing.repeated = slicing.groups.end_pass(&window);
            }
            if !slicing.repeated.is_empty() {
                return Ok(Some(Slicing { next_hash: first & !SHARD_BITS, ..slicing }));
            }
            let groups = std::mem::replace(&mut slicing.groups, Groups::new(&window, KeyTable::default()));
            let mut table = self.memory.emptied();
            table.add(groups.into_partials(slicing.frames.start));
            table.emit(self.grid.start_of(slicing.frames.end), Budget::UNLIMITED, results);
        }
        Ok(last.checked_add(1).map(|next_hash| Slicing { next_hash, ..slicing }))
    }

    /// Makes sure that the next window that has results on disk can be given. Answers false if that is not due.
    fn prepare_next_window(&mut self, first: Time, watermark: Time) -> Result<bool> {
        let window = self.memory.next_window_from(self.frame_of(first));
        let frames = self.grid.frames_of(window);
        let end = self.grid.start_of(frames.end);
        if end > watermark {
            return Ok(false);
        }
        // Only a window that shares frames with the next gains by having them in memory.
        let storage = self.spine.storage();
        let most = if frames.end - frames.start > 1 { storage.most_loaded() } else { storage.chunk_bytes() };
        if self.bytes_of(first..end)? <= most {
            self.load(first..end, self.frame_start(watermark))?;
            return Ok(true);
        }
        self.evict()?;
        self.memory.skip_to(window);
        self.emitted = end.plus(-1);
        let groups = Groups::new(self.codec.window(), KeyTable::default());
        self.slicing = Some(Slicing { window, frames, next_hash: 0, width: 1 << 48, groups, repeated: Vec::new() });
        Ok(true)
    }

    fn emit_from_memory(&mut self, watermark: Time, budget: Budget, results: &mut Table) -> Time {
        let reached = self.memory.emit(watermark, budget, results);
        self.emitted = self.emitted.max(reached);
        if !self.spine.is_empty() {
            self.spine.expire_before(self.memory.first_needed());
        }
        reached
    }
}

impl Stage for Frames {
    fn memory(&self) -> &dyn Combine {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut dyn Combine {
        &mut self.memory
    }

    fn add(&mut self, partials: Partials) -> Result<()> {
        self.memory.add(partials);
        Ok(())
    }

    fn emit(&mut self, watermark: Time, budget: Budget, results: &mut Table) -> Result<Time> {
        loop {
            if let Some(slicing) = self.slicing.take() {
                let (window, end) = (slicing.window, self.grid.start_of(slicing.frames.end));
                self.slicing = self.emit_slice(slicing, results)?;
                if self.slicing.is_none() {
                    self.memory.skip_to(window + 1);
                    self.emit_from_memory(end, budget, results);
                    self.find_first_evicted()?;
                }
            } else {
                let reach = self.first_evicted.map_or(watermark, |first| first.min(watermark));
                let reached = self.emit_from_memory(reach, budget, results);
                if reached < reach || reach == watermark {
                    break;
                }
                if !self.prepare_next_window(reach, watermark)? {
                    self.emit_from_memory(watermark, budget, results);
                    break;
                }
                continue;
            }
            if budget.is_spent(results) {
                break;
            }
        }
        if self.emitted == Time::END {
            self.spine.clear();
        }
        Ok(self.emitted)
    }

    fn spill(&mut self) -> Result<bool> {
        let can_spill = !self.memory.is_mid_window();
        if can_spill {
            self.evict()?;
        }
        Ok(can_spill)
    }

    fn tend(&mut self) -> Result<u64> {
        self.spine.tend()
    }

    fn has_runs(&self) -> bool {
        !self.spine.is_empty()
    }

    fn read_evicted(&mut self, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<bool> {
        let Some(first) = self.first_evicted else { return Ok(true) };
        if self.bytes_of(first..Time::END)? > self.spine.storage().most_loaded() {
            return Ok(false);
        }
        let mut reader = self.spine.reader()?;
        reader.seek(Position::first_at(first), Position::LAST)?;
        while let Some(chunk) = reader.next_chunk(self.spine.storage().chunk_bytes())? {
            let mut piece = self.codec.empty_piece();
            chunk.iter().try_for_each(|entry| frame_runs::push(entry, &self.codec, &mut piece))?;
            take(piece)?;
        }
        Ok(true)
    }

    fn save_runs(&mut self, state: &mut StateWriter) -> Result<()> {
        let complete_before = self.frame_start(self.emitted);
        self.seal(self.first_evicted.map_or(complete_before, |first| first.min(complete_before)))?;
        self.spine.save(state);
        Ok(())
    }

    fn restore_runs(&mut self, state: &StateReader, migration: Option<&Migration>) -> Result<()> {
        self.spine.restore(state)?;
        if let Some(migration) = migration {
            self.spine.rewrite(|entries, writer| {
                let records = migration.migrate_records(entries.iter().map(|entry| entry.value))?;
                entries.iter().zip(&records).try_for_each(|(entry, value)| writer.push(Entry { value, ..entry }))
            })?;
        }
        self.find_first_evicted()
    }
}
