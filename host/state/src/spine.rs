//! The runs of one structure on one worker. They are written and merged in the background, and dropped whole.

use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::Time;

use crate::task::Task;
use crate::{Entries, Position, Reader, Run, RunWriter, Storage};

/// With more runs than this, a new one waits for the merges.
const MOST_RUNS: usize = 64;

/// Folds the entries that have the same position and key into one. It takes a chunk of entries in order.
pub type Reducer = Arc<dyn Fn(&Entries, &mut RunWriter) -> Result<()> + Send + Sync>;

/// How a spine is read.
#[derive(Clone)]
pub enum Access {
    /// By hash. A key's newest entry counts.
    Searched,
    /// The same, but an entry with no value deletes its key.
    Updated,
    /// In order. A key's newest entry counts.
    Scanned,
    /// In order. All the entries count.
    Logged,
    /// In order. All the entries of a key count, and merges fold them.
    Reduced(Reducer),
}

impl Access {
    fn is_by_hash(&self) -> bool {
        matches!(self, Self::Searched | Self::Updated)
    }
}

enum Slot {
    Ready(Run),
    /// The inputs, if it is a merge, are read until the task has finished.
    Writing {
        task: Task,
        inputs: Vec<Run>,
        floor: Time,
    },
}

impl Slot {
    fn runs(&self) -> &[Run] {
        match self {
            Self::Ready(run) => std::slice::from_ref(run),
            Self::Writing { inputs, .. } => inputs,
        }
    }

    fn is_being_sealed(&self) -> bool {
        self.runs().is_empty()
    }
}

pub struct Spine {
    /// What checkpoints file its runs under.
    name: &'static str,
    access: Access,
    storage: Arc<Storage>,
    /// Oldest first.
    slots: Vec<Slot>,
}

/// How many of the newest runs are to be merged, given their sizes, oldest first. They must come to `growth` times the
/// largest of them, so an entry is written again only when that much has come, and a few small runs move no large one.
pub fn runs_to_merge(sizes: &[u64], growth: u64) -> usize {
    /// A file costs about as much as this many bytes.
    const SMALLEST: u64 = 32 << 10;
    let (mut all, mut largest, mut count) = (0, 0, 0);
    for (index, size) in sizes.iter().rev().map(|&size| size.max(SMALLEST)).enumerate() {
        all += size;
        largest = size.max(largest);
        if all >= growth * largest {
            count = index + 1;
        }
    }
    count
}

impl Spine {
    pub fn new(name: &'static str, access: Access, storage: &Arc<Storage>) -> Self {
        Self { name, access, storage: storage.clone(), slots: Vec::new() }
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.slots.iter().flat_map(Slot::runs)
    }

    pub fn bytes(&self) -> u64 {
        self.runs().map(Run::bytes).sum()
    }

    fn writer(&self) -> RunWriter {
        RunWriter::new(&self.storage, self.access.is_by_hash())
    }

    fn reader_of(&self, runs: impl IntoIterator<Item = Run>) -> Reader {
        Reader::new(runs, self.access.is_by_hash() || matches!(self.access, Access::Scanned))
    }

    /// Adds a run, which `write` fills on another thread.
    pub fn seal(&mut self, write: impl FnOnce(&mut RunWriter) -> Result<()> + Send + 'static) -> Result<()> {
        self.settle()?;
        while self.runs().count() > MOST_RUNS
            && let Some(merge) = self.slots.iter().rposition(|slot| matches!(slot, Slot::Writing { .. }))
        {
            self.finish(merge)?;
            self.start_merge()?;
        }
        let task = Task::spawn("seal", self.writer(), write)?;
        self.slots.push(Slot::Writing { task, inputs: Vec::new(), floor: Time::START });
        Ok(())
    }

    /// Waits until all that has been sealed is on disk, and no longer takes memory.
    pub fn settle(&mut self) -> Result<()> {
        if self.slots.last().is_some_and(Slot::is_being_sealed) {
            self.finish(self.slots.len() - 1)?;
            self.tend()?;
        }
        Ok(())
    }

    /// Takes in the runs that have been written, and starts the merge that is due. Returns its bytes.
    pub fn tend(&mut self) -> Result<u64> {
        for index in (0..self.slots.len()).rev() {
            if matches!(&self.slots[index], Slot::Writing { task, .. } if task.is_finished()) {
                self.finish(index)?;
            }
        }
        self.start_merge()?;
        Ok(self.bytes())
    }

    fn finish(&mut self, index: usize) -> Result<()> {
        let Slot::Writing { task, floor, .. } = &self.slots[index] else { return Ok(()) };
        let mut written = task.wait()?.map(Run::of);
        written.iter_mut().for_each(|run| run.expire_before(*floor));
        self.slots.splice(index..=index, written.filter(|run| !run.has_expired()).map(Slot::Ready));
        Ok(())
    }

    fn start_merge(&mut self) -> Result<()> {
        let end = self.slots.len() - usize::from(self.slots.last().is_some_and(Slot::is_being_sealed));
        let start =
            self.slots[..end].iter().rposition(|slot| !matches!(slot, Slot::Ready(_))).map_or(0, |busy| busy + 1);
        let sizes = Vec::from_iter(self.slots[start..end].iter().flat_map(Slot::runs).map(Run::bytes));
        // Each run costs a search one more filter, but a scan next to nothing.
        let count = runs_to_merge(&sizes, if self.access.is_by_hash() { 3 } else { 12 });
        if count == 0 {
            return Ok(());
        }
        let inputs = Vec::from_iter(self.slots[end - count..end].iter().flat_map(Slot::runs).cloned());
        let reader = self.reader_of(inputs.clone());
        let access = self.access.clone();
        // With the oldest run in the merge, a deletion has nothing left to hide.
        let drops_deletions = count == end && matches!(access, Access::Updated);
        let task = Task::spawn("merge", self.writer(), move |writer| merge(reader, &access, drops_deletions, writer))?;
        self.slots.splice(end - count..end, [Slot::Writing { task, inputs, floor: Time::START }]);
        Ok(())
    }

    /// Drops the entries that it has now and that expire before a time.
    pub fn expire_before(&mut self, time: Time) {
        for slot in &mut self.slots {
            match slot {
                Slot::Ready(run) => run.expire_before(time),
                Slot::Writing { inputs, floor, .. } => {
                    inputs.iter_mut().for_each(|run| run.expire_before(time));
                    *floor = time.max(*floor);
                }
            }
        }
        self.slots.retain(|slot| slot.is_being_sealed() || !slot.runs().iter().all(Run::has_expired));
    }

    pub fn clear(&mut self) {
        self.slots.clear();
    }

    pub fn reader(&mut self) -> Result<Reader> {
        self.settle()?;
        Ok(self.reader_of(self.runs().cloned()))
    }

    /// At least this many bytes lie between two positions, and at most two sections more for each run.
    pub fn bytes_within(&mut self, first: Position, last: Position) -> Result<u64> {
        self.settle()?;
        Ok(self.runs().map(|run| run.bytes_within(first, last)).sum())
    }

    /// It returns at once. The runs that the store lacks are copied to it afterwards.
    pub fn save(&self, state: &mut StateWriter) {
        for slot in &self.slots {
            match slot {
                Slot::Writing { task, floor, .. } if slot.is_being_sealed() => {
                    Run::save_when_written(task.clone(), *floor, self.name, state)
                }
                _ => slot.runs().iter().for_each(|run| run.save(self.name, state)),
            }
        }
    }

    pub fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.slots = Run::restore(self.name, state, &self.storage)?.into_iter().map(Slot::Ready).collect();
        Ok(())
    }

    /// Replaces the entries of a spine that has just been restored, as [`Run::rewritten`] does.
    pub fn rewrite(&mut self, mut change: impl FnMut(&Entries, &mut RunWriter) -> Result<()>) -> Result<()> {
        for slot in std::mem::take(&mut self.slots) {
            for run in slot.runs() {
                self.slots.extend(run.rewritten(&mut change)?.map(Slot::Ready));
            }
        }
        Ok(())
    }
}

fn merge(mut reader: Reader, access: &Access, drops_deletions: bool, writer: &mut RunWriter) -> Result<()> {
    const REDUCED_AT_ONCE: usize = 256 << 10;
    reader.seek(Position::FIRST, Position::LAST)?;
    if let Access::Reduced(reduce) = access {
        while let Some(chunk) = reader.next_chunk(REDUCED_AT_ONCE)? {
            reduce(&chunk, writer)?;
        }
    }
    while let Some(entry) = reader.peek() {
        if !(drops_deletions && entry.value.is_empty()) {
            writer.push(entry)?;
        }
        reader.advance()?;
    }
    Ok(())
}
