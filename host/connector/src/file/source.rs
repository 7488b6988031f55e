//! A step's files and pipes as an input.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use millrace_data::time::TimeZone;
use millrace_plugin::Extractor;
use millrace_remote::s3;
use parking_lot::Mutex;

use super::follow::{Follower, Listing, TailReader, Tails, is_named_after};
use super::locate::{WILDCARDS, locate, locate_readable};
use super::new_objects::{NewObjects, give_up};
use super::reader::FileReader;
use super::stream::{Handle, LEAST_BYTES};
use super::{Contents, Encoding, FileOffset, Location, covers, objects};
use crate::lake::DeltaTable;
use crate::typed::{TypedFiles, TypedFormat};
use crate::{
    Chunk, EnumeratorContext, Peek, Polled, Position, ReaderContext, Source, SplitEnumerator, SplitKind, SplitProgress,
    SplitReader, Start,
};

/// The most files, and chunks of each, that are looked at before a job runs.
const MOST_PEEKED: usize = 32;
const MOST_PEEKED_CHUNKS: usize = 4;

pub struct FileSource {
    inputs: Vec<String>,
    /// Files may grow and rotate. Objects only come and go.
    follows_files: bool,
    follows_objects: bool,
    /// For an extractor that reads text.
    encoding: Encoding,
    typed: TypedFiles,
    /// For each input that is a Delta Lake table, its files when it was last listed.
    tables: Mutex<BTreeMap<String, BTreeSet<PathBuf>>>,
    /// The pipes that have been peeked into, and so cannot be opened again.
    opened: Mutex<BTreeMap<Location, FileReader>>,
    tails: Tails,
    /// The followed files, and those beside them, when they were listed.
    at_start: Mutex<Listing>,
}

impl FileSource {
    pub fn new(inputs: Vec<String>, follow: bool, encoding: Encoding, may_be_typed: bool, zone: TimeZone) -> Self {
        let has_objects = inputs.iter().any(|input| s3::is_address(input));
        Self {
            inputs,
            follows_files: follow && !has_objects,
            follows_objects: follow && has_objects,
            encoding,
            typed: TypedFiles::new(zone, may_be_typed),
            tables: Mutex::default(),
            opened: Mutex::default(),
            tails: Tails::default(),
            at_start: Mutex::default(),
        }
    }

    /// `None` if the file has too little for a head.
    fn start_of(&self, split: &SplitKind, extractor: &mut Extractor, records: usize) -> Result<Option<Start>> {
        let Some(location) = split.location() else { return Ok(None) };
        let path = location.name();
        if let SplitKind::Typed(part) = split {
            let head = self.typed.head(part, extractor.wanted())?;
            // Such a file states its types, so one row shows as much as any number.
            let chunks = first_chunks(&mut *self.typed.reader(part, None, None), extractor, records.min(1));
            return Ok(Some(Start { path, head, chunks }));
        }
        if location.is_pipe() && self.opened.lock().contains_key(location) {
            return Ok(None);
        }
        let mut reader =
            FileReader::new(location.clone(), self.encoding(extractor.reads_text()?), FileOffset::default());
        if self.follows_files && location.may_grow() {
            let about = location.path().and_then(|path| path.metadata().ok());
            if about.is_none_or(|about| about.len() < LEAST_BYTES) {
                return Ok(None);
            }
            let opened = Handle::open(location).map_err(Into::into).and_then(|handle| reader.open(handle, true));
            opened.with_context(|| location.name())?;
        }
        let head = reader.head(extractor)?;
        if location.is_pipe() {
            self.opened.lock().insert(location.clone(), reader);
            return Ok(head.map(|head| Start { path, head, chunks: Vec::new() }));
        }
        Ok(head.map(|head| Start { path, head, chunks: first_chunks(&mut reader, extractor, records) }))
    }

    fn splits_of(&self, input: &str, finished: Option<&[Location]>) -> Result<Vec<SplitKind>> {
        if self.follows_files {
            // A log may have been rotated away while the job was down, with no new one written yet.
            let found = if finished.is_some() { locate_readable(input) } else { locate(input, true)? };
            return Ok(found.into_iter().map(SplitKind::File).collect());
        }
        let mut splits = Vec::new();
        if !self.follows_objects
            && let Some(DeltaTable { files }) = DeltaTable::open(input)?
        {
            self.tables.lock().insert(input.into(), files.iter().map(|(location, _)| location.resolved()).collect());
            for (location, constants) in files {
                splits.extend(self.typed.parts(&location, &constants)?.into_iter().map(SplitKind::Typed));
            }
        } else {
            // Files that have been read to their ends may have expired since.
            let may_be_gone = finished.unwrap_or_default().iter().any(|location| is_covered(input, location));
            if may_be_gone && is_missing(input) {
                return Ok(splits);
            }
            for location in locate(input, self.follows_objects || may_be_gone)? {
                splits.extend(self.typed.splits_of(location)?);
            }
        }
        Ok(splits)
    }

    /// A table's newer files may hold the rows of one that it no longer has.
    fn require_still_in_table(&self, location: &Location) -> Result<()> {
        for (input, files) in self.tables.lock().iter().filter(|(input, _)| is_covered(input, location)) {
            ensure!(
                files.contains(&location.resolved()),
                "rows of the table {input} have been deleted or rewritten since it began"
            );
        }
        Ok(())
    }

    fn encoding(&self, is_text: bool) -> Encoding {
        if is_text { self.encoding } else { Encoding::Binary }
    }
}

/// `None` if a file that has been read from cannot be opened.
fn is_unchanged(split: &SplitKind, offset: Option<&FileOffset>, is_done: bool) -> Option<bool> {
    match (split, offset) {
        (SplitKind::Typed(part), _) => TypedFiles::is_unchanged(part),
        (_, Some(offset)) => {
            let file = Contents::open(split.location()?).ok()?;
            Some(offset.is_in(&file) && (!is_done || offset.has_length_of(&file)))
        }
        (_, None) => Some(true),
    }
}

fn is_missing(input: &str) -> bool {
    !s3::is_address(input) && !input.contains(WILDCARDS) && !Path::new(input).exists()
}

fn is_covered(input: &str, location: &Location) -> bool {
    match location {
        Location::Object(address) => objects::covers(input, address),
        other => other.path().is_some_and(|path| covers(input, path)),
    }
}

/// The indexes of some of this many files, evenly apart, from the first to the last.
fn spread(files: usize) -> Vec<usize> {
    let count = files.min(MOST_PEEKED);
    (0..count).map(|nth| nth * (files - 1) / (count - 1).max(1)).collect()
}

/// It stops at a fault in the file, which the job reports when it gets there.
fn first_chunks(reader: &mut dyn SplitReader, extractor: &mut Extractor, records: usize) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    let mut left = records;
    while left > 0
        && chunks.len() < MOST_PEEKED_CHUNKS
        && let Ok(Polled { chunk: Some(chunk), .. }) = reader.poll(extractor, left)
    {
        left = left.saturating_sub(chunk.records.len());
        chunks.push(chunk);
    }
    chunks
}

impl Source for FileSource {
    fn name(&self) -> String {
        self.inputs.join(", ")
    }

    fn is_open_ended(&self) -> bool {
        self.follows_files || self.follows_objects
    }

    /// A log's reader and its follower share its open file, through which they see it rotate.
    fn lends_splits(&self) -> bool {
        self.follows_objects
    }

    fn list(&self, _: usize, finished: Option<&[Location]>) -> Result<Vec<SplitKind>> {
        let mut splits = Vec::new();
        for input in &self.inputs {
            splits.extend(self.splits_of(input, finished)?);
        }
        if self.follows_files {
            *self.at_start.lock() = Listing::take(&self.inputs);
            // A logger often keeps a link to its present file beside it.
            let mut targets = BTreeSet::new();
            let target = |split: &SplitKind| split.location()?.path()?.canonicalize().ok();
            splits.retain(|split| target(split).is_none_or(|target| targets.insert(target)));
        }
        Ok(splits)
    }

    fn default_extractors(&self, splits: &[SplitKind]) -> Vec<(String, Option<String>)> {
        let mut locations = Vec::from_iter(splits.iter().filter_map(SplitKind::location).cloned());
        locations.dedup();
        if self.follows_files {
            // Backups and half-made copies come and go beside a log.
            let (known, others): (Vec<_>, Vec<_>) =
                locations.into_iter().partition(|location| location.extractor().is_some());
            let is_copy = |other: &Location| {
                known
                    .iter()
                    .any(|log| other.path().zip(log.path()).is_some_and(|(other, log)| is_named_after(other, log)))
            };
            locations = others.into_iter().filter(|other| !is_copy(other)).chain(known.clone()).collect();
        }
        if locations.is_empty() {
            locations.extend(self.inputs.iter().map(|input| Location::File(input.into())));
        }
        let extractor = |location: &Location| {
            location.extractor().or_else(|| TypedFiles::format_of(location).map(TypedFormat::name))
        };
        locations.iter().map(|location| (location.name(), extractor(location).map(String::from))).collect()
    }

    fn peek(&self, splits: &[SplitKind], extractor: &mut Extractor, records: usize, may_block: bool) -> Result<Peek> {
        let files =
            Vec::from_iter(splits.chunk_by(|one, next| one.location() == next.location()).map(|parts| &parts[0]));
        let chosen = spread(files.len());
        let records = records.div_ceil(chosen.len().max(1));
        let mut starts = Vec::new();
        // If those are all empty, any other file will do.
        for (tried, index) in chosen.iter().copied().chain(0..files.len()).enumerate() {
            if tried >= chosen.len() && !starts.is_empty() {
                break;
            }
            let is_pipe = files[index].location().is_some_and(Location::is_pipe);
            if !is_pipe || may_block && starts.is_empty() {
                starts.extend(self.start_of(files[index], extractor, records)?);
            }
        }
        let may_grow = self.follows_files && files.iter().filter_map(|file| file.location()).any(Location::may_grow);
        Ok(match starts[..] {
            [] if may_grow => Peek::NotYet,
            [] => Peek::Nothing,
            _ => Peek::Starts(starts),
        })
    }

    fn owns(&self, split: &SplitKind) -> bool {
        split.location().is_some_and(|location| self.inputs.iter().any(|input| is_covered(input, location)))
    }

    fn verify(&self, saved: &SplitProgress) -> Result<()> {
        let Some(location) = saved.split.kind.location().filter(|_| !self.is_open_ended()) else { return Ok(()) };
        self.require_still_in_table(location)?;
        let is_unchanged = is_unchanged(&saved.split.kind, saved.file_offset(), saved.is_done);
        ensure!(is_unchanged.unwrap_or(saved.is_done), "its input {} has been changed or replaced", location.name());
        Ok(())
    }

    fn reader(&self, split: &SplitKind, context: ReaderContext) -> Result<Box<dyn SplitReader>> {
        if self.follows_objects {
            let offset = if let Some(Position::File(offset)) = &context.position { Some(offset) } else { None };
            let exists = split.location().is_some_and(|location| Contents::open(location).is_ok());
            if !exists || is_unchanged(split, offset, false) != Some(true) {
                return give_up(split, context.accepts_loss);
            }
        }
        if let SplitKind::Typed(part) = split {
            return Ok(self.typed.reader(part, context.position, context.range_test));
        }
        let location = split.location().with_context(|| format!("{} is not a file", split.name()))?;
        let offset = if let Some(Position::File(offset)) = context.position { offset } else { FileOffset::default() };
        let encoding = self.encoding(context.is_text);
        if self.follows_files && !location.is_pipe() {
            return Ok(Box::new(TailReader::new(self.tails.of(context.id, location, encoding, offset))));
        }
        let opened = self.opened.lock().remove(location);
        Ok(Box::new(opened.unwrap_or_else(|| FileReader::new(location.clone(), encoding, offset))))
    }

    fn enumerator(&self, context: EnumeratorContext) -> Result<Option<Box<dyn SplitEnumerator>>> {
        if self.follows_objects {
            return Ok(Some(Box::new(NewObjects::new(self.inputs.clone(), self.typed.clone(), context))));
        }
        if !self.follows_files {
            return Ok(None);
        }
        let encoding = self.encoding(context.is_text);
        let at_start = std::mem::take(&mut *self.at_start.lock());
        Ok(Some(Box::new(Follower::new(self.inputs.clone(), encoding, self.tails.clone(), at_start, context))))
    }
}
