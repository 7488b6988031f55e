//! Rows that leave in order, however many there are. What spills is sorted first, and merged as it leaves.
//!
//! In a run of these, an entry's time is only its row's number there.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::ordered::{Feed, OrderedQueue, RowOrder};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Time};
use millrace_state::{Entry, Position, Reader, Run, RunWriter, Storage, runs_to_merge};

use super::{RowCodec, RowMigration, save_fields};
use crate::Layout;

const NAME: &str = "queue";
/// Each run has about this much of its rows in memory.
const BATCH_BYTES: usize = 64 << 10;
const GROWTH_BY_MERGE: u64 = 48;

pub struct RunFeed {
    run: Run,
    reader: Reader,
    codec: RowCodec,
    batch_bytes: usize,
    /// Those of the rows of its last batch.
    numbers: Vec<Time>,
}

impl Feed for RunFeed {
    fn next_batch(&mut self) -> Result<Option<Batch>> {
        let mut decoder = self.codec.decoder();
        self.numbers.clear();
        while let Some(entry) = self.reader.peek().filter(|_| decoder.bytes() < self.batch_bytes) {
            self.numbers.push(entry.position.time);
            decoder.push(entry.value)?;
            self.reader.advance()?;
        }
        Ok((decoder.len() > 0).then(|| decoder.finish()))
    }
}

pub struct RowQueue {
    pub rows: OrderedQueue<RunFeed>,
    storage: Arc<Storage>,
}

impl RowQueue {
    pub fn new(order: &RowOrder, storage: &Arc<Storage>) -> Self {
        Self { rows: OrderedQueue::new(order), storage: storage.clone() }
    }

    /// Whether a checkpoint should have so many bytes of rows as they are, and not in a run.
    pub fn saves_whole(&self, size: usize) -> bool {
        size <= self.storage.most_saved_whole()
    }

    pub fn spill(&mut self, layout: &Layout) -> Result<()> {
        let resident = self.rows.split_off_resident();
        self.write(resident, layout)?;
        let sizes = Vec::from_iter(self.rows.feeds().iter().map(|(feed, _)| feed.run.bytes()));
        let merged = self.rows.split_off_feeds(runs_to_merge(&sizes, GROWTH_BY_MERGE));
        self.write(merged, layout)
    }

    /// Takes back rows that were split off, as one run.
    fn write(&mut self, mut rows: OrderedQueue<RunFeed>, layout: &Layout) -> Result<()> {
        let mut writer = RunWriter::new(&self.storage, false);
        let codec = RowCodec::new(layout);
        let (mut number, mut value) = (Time(0), Vec::new());
        while let Some(batch) = rows.pop(Time::END, 0, false)? {
            for (row, hash) in layout.keys_of(&batch.table).hashes().enumerate() {
                codec.encode(&batch, row, false, &mut value);
                writer.push(Entry {
                    position: Position { time: number, hash },
                    expiry: number,
                    key: &[],
                    value: &value,
                })?;
                number.0 += 1;
            }
        }
        writer.finish()?.map_or(Ok(()), |run| self.push_run(run, layout))
    }

    fn push_run(&mut self, run: Run, layout: &Layout) -> Result<()> {
        let mut reader = run.reader();
        reader.seek_unexpired(Position::LAST)?;
        let batch_bytes = BATCH_BYTES.min(self.storage.chunk_bytes());
        self.rows.push_feed(RunFeed { run, reader, codec: RowCodec::new(layout), batch_bytes, numbers: Vec::new() })
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.rows.feeds().iter().map(|(feed, _)| feed.run.bytes()).sum()
    }

    /// Saves the rows that are on disk, and no others.
    pub fn save_runs(&self, layout: &Layout, state: &mut StateWriter) -> Result<()> {
        let feeds = self.rows.feeds();
        for (feed, given) in &feeds {
            let mut rest = feed.run.clone();
            rest.expire_before(feed.numbers[*given]);
            rest.save(NAME, state);
        }
        if feeds.is_empty() { Ok(()) } else { save_fields(NAME, layout, state) }
    }

    pub fn restore_runs(&mut self, layout: &Layout, state: &StateReader) -> Result<()> {
        let migration = RowMigration::needed(NAME, layout, state)?;
        for saved in Run::restore(NAME, state, &self.storage)? {
            let run = match &migration {
                Some(migration) => saved.rewritten(&mut |entries, writer| migration.apply(entries, writer))?,
                None => Some(saved),
            };
            run.map_or(Ok(()), |run| self.push_run(run, layout))?;
        }
        Ok(())
    }
}
