//! Reads a table at rest, whole and at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use millrace_arithmetic::join::LookupTable;
use millrace_connector::file::{Location, Version};
use millrace_connector::{Chunk, Next, Polled, ReaderContext, Source, SplitKind, SplitReader};
use millrace_data::{Column, FieldType, SplitId, Table};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Extract, ExtractSpec, InputTypes, Widening, conform};

const RECORDS_AT_ONCE: usize = 8192;
const MOST_THREADS: usize = 16;
/// In bytes.
const SMALLEST_SHARED: u64 = 1 << 20;
/// A column holds under 4 GiB.
const LARGEST: u64 = 2 << 30;
/// For each row, beside the text of its key.
const MOST_INDEX_BYTES: usize = 96;

/// The error of a table that cannot be held whole.
#[derive(Debug)]
pub struct TableTooLarge {
    name: String,
    limit: u64,
}

impl std::fmt::Display for TableTooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} is over {}, which is too large to look rows up in; the limits are --max-state and 2 GiB. \
             A join on keys takes a table of any size",
            self.name,
            ByteSize(self.limit)
        )
    }
}

impl std::error::Error for TableTooLarge {}

pub struct TableSource {
    pub files: Box<dyn Source>,
    pub extract: ExtractSpec,
    pub max_state: u64,
    /// The most bytes that its rows may have as the job begins, when it could still be joined instead.
    pub first_room: u64,
    /// The one that the job began with.
    pub first_version: Version,
}

/// The types of a table's columns while it is read.
struct TableTypes {
    types: Mutex<Arc<[Widening]>>,
    may_widen: bool,
}

impl InputTypes for TableTypes {
    fn current(&self) -> Arc<[Widening]> {
        self.types.lock().clone()
    }

    fn widen(&self, column: usize, wider: &Widening) -> Result<(), String> {
        let mut current = self.types.lock();
        let mut types = current.to_vec();
        let wider = types[column].with(wider);
        if !self.may_widen && wider.ty != types[column].ty {
            return Err("the job has the table's types already".into());
        }
        types[column] = wider;
        *current = types.into();
        Ok(())
    }
}

impl TableSource {
    /// Reads it, and gives its columns the types that all their values need.
    pub fn load_and_widen(&mut self) -> Result<Arc<Table>> {
        loop {
            let (table, types) = self.read(true)?;
            let texts = |ty: &FieldType| *ty == FieldType::Text;
            let mut has_new_text = false;
            for (field, widening) in self.extract.schema.iter_mut().zip(types.iter()) {
                has_new_text |= texts(&widening.ty) && !texts(&field.ty) && field.ty != FieldType::Null;
                field.ty = widening.ty.clone();
            }
            // The rows before the first text have lost their spelling.
            if !has_new_text {
                return Ok(table);
            }
        }
    }

    /// Fails with [`TableTooLarge`] if the job could not hold these rows once they are indexed by some columns.
    pub fn require_room_with_index(&self, rows: &Arc<Table>, keys: &[usize]) -> Result<()> {
        // Other steps hold a little too.
        let limit = self.max_state / 8 * 7;
        let fits = |bytes: usize| bytes as u64 <= limit;
        ensure!(
            fits(3 * rows.size() + MOST_INDEX_BYTES * rows.len())
                || fits(LookupTable::new(rows.clone(), None, keys, keys).size()),
            TableTooLarge { name: self.files.name(), limit }
        );
        Ok(())
    }

    /// Reads it again, with the types that it has.
    pub fn load(&self) -> Result<Arc<Table>> {
        Ok(self.read(false)?.0)
    }

    /// A table with a bad record is bad as a whole, since the rows that it lacked would pass for unknown keys.
    fn read(&self, may_widen: bool) -> Result<(Arc<Table>, Arc<[Widening]>)> {
        let first_types = self.extract.schema.iter().map(|field| field.ty.clone().into()).collect();
        let types = TableTypes { types: Mutex::new(first_types), may_widen };
        let splits = self.files.list(1, None)?;
        let loading = Loading {
            source: self,
            progress: splits.iter().map(|_| Mutex::default()).collect(),
            splits,
            types: &types,
            next_split: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
        };
        let threads = if loading.is_large() { rayon::current_num_threads().min(MOST_THREADS) } else { 1 };
        let (parts, unseen): (Vec<_>, Vec<_>) = (0..threads).into_par_iter().map(|_| loading.take_part()).unzip();
        let mut parts = Vec::from_iter(parts.into_iter().flatten());
        parts.sort_by_key(|(place, _)| *place);
        let mut table = Table::new(self.extract.schema.len());
        for (_, part) in parts {
            table.append(&part?);
        }
        let types = types.current();
        conform(&mut table, &Vec::from_iter(types.iter().map(|widening| widening.ty.clone())), &self.extract.zone)?;
        match unseen[0].iter().find(|field| unseen.iter().all(|unseen| unseen.contains(*field))) {
            Some(field) if !table.is_empty() => bail!("no record of {} has the field `{field}`", self.files.name()),
            _ => Ok((table.into(), types)),
        }
    }
}

#[derive(Default)]
struct SplitProgress {
    reader: Option<Box<dyn SplitReader>>,
    chunks: usize,
    is_done: bool,
}

/// The rows of a chunk, after the index of its split and its own there.
type Part = ((usize, usize), Result<Table>);

/// One reading of a table, which several threads share.
struct Loading<'a> {
    source: &'a TableSource,
    types: &'a TableTypes,
    splits: Vec<SplitKind>,
    progress: Vec<Mutex<SplitProgress>>,
    next_split: AtomicUsize,
    bytes: AtomicUsize,
}

impl Loading<'_> {
    /// Each thread needs an extractor of its own, which a small table is not worth.
    fn is_large(&self) -> bool {
        self.splits.len() > 1 || self.source.first_version.bytes() > SMALLEST_SHARED
    }

    /// Reads splits that no other thread has begun, and then helps with the rest. Also returns the named fields that
    /// none of its records has mentioned.
    fn take_part(&self) -> (Vec<Part>, BTreeSet<String>) {
        let (mut extract, mut parts) = (Extract::new(&self.source.extract, false), Vec::new());
        let count = self.splits.len();
        let own = std::iter::repeat_with(|| self.next_split.fetch_add(1, Ordering::Relaxed));
        for split in own.take_while(|&split| split < count).chain(0..count) {
            while let Some((index, chunk)) = self.next_chunk(split, &mut extract) {
                let rows = chunk.and_then(|chunk| self.rows_of(&self.splits[split], chunk, &mut extract));
                if rows.is_err() {
                    // Nothing after the first error matters.
                    self.progress[split..].iter().for_each(|progress| progress.lock().is_done = true);
                }
                parts.push(((split, index), rows));
            }
        }
        (parts, extract.unseen().clone())
    }

    fn next_chunk(&self, split: usize, extract: &mut Extract) -> Option<(usize, Result<Chunk>)> {
        let progress = &mut *self.progress[split].lock();
        while !progress.is_done {
            let polled = self.poll(&self.splits[split], &mut progress.reader, extract);
            progress.is_done = polled.as_ref().map_or(true, |polled| polled.next == Next::End);
            progress.reader.take_if(|_| progress.is_done);
            if let Some(chunk) = polled.map(|polled| polled.chunk).transpose() {
                progress.chunks += 1;
                return Some((progress.chunks, chunk));
            }
        }
        None
    }

    fn poll(
        &self,
        split: &SplitKind,
        reader: &mut Option<Box<dyn SplitReader>>,
        extract: &mut Extract,
    ) -> Result<Polled> {
        let context = || ReaderContext {
            is_new: false,
            id: SplitId(0),
            position: None,
            is_text: self.source.extract.is_text,
            sample: [].into(),
            waker: Arc::new(|| {}),
            accepts_loss: false,
            range_test: None,
        };
        let open = reader.take().map_or_else(|| self.source.files.reader(split, context()), Ok)?;
        reader.insert(open).poll(&mut extract.extractor, RECORDS_AT_ONCE)
    }

    fn rows_of(&self, split: &SplitKind, chunk: Chunk, extract: &mut Extract) -> Result<Table> {
        let TableSource { files, extract: spec, max_state, first_room, .. } = self.source;
        let path = split.location().map(Location::name);
        let mut events = extract
            .events(spec, (SplitId(0), path.as_deref()), chunk, self.types, None)
            .with_context(|| split.name())?;
        events.carry_year(spec, &mut None);
        if let Some((&record, problem)) = events.problems.first_key_value() {
            let (unit, position) = events.chunk.locate(record as usize);
            bail!("{}, {unit} {position}: {problem}", split.name());
        }
        // Only its first reading may widen its columns.
        let limit = LARGEST.min(if self.types.may_widen { *first_room } else { *max_state });
        let mut rows = events.batch.table;
        rows.columns.iter_mut().for_each(Column::expand_dictionary);
        let bytes = self.bytes.fetch_add(rows.size(), Ordering::Relaxed) + rows.size();
        ensure!(bytes as u64 <= limit, TableTooLarge { name: files.name(), limit });
        Ok(rows)
    }
}
