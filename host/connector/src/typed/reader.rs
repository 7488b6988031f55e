//! Typed files as splits, and those as chunks.

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use anyhow::{Context, Result, anyhow, ensure};
use millrace_data::time::TimeZone;
use millrace_data::{Column, Field, Packed, Wanted};
use millrace_plugin::{Extractor, Head};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::constants::{Constant, WithConstants};
use super::projection::{Decoded, Projection};
use super::{ColumnsReader, RangeTest, TypedFile, TypedFormat};
use crate::file::{Contents, Location};
use crate::{Chunk, FileUse, Next, Polled, Position, Records, SplitKind, SplitReader};

/// A file's row groups are read at about the same time, and share what it says of itself.
const FILES_REMEMBERED: usize = 16;
const EXCERPT_BYTES: u64 = 4 << 10;
/// The size of a row is known only once it has been read, so chunks start small and grow to about this.
const FIRST_ROWS: usize = 64;
const CHUNK_BYTES: usize = 1 << 20;

/// A row group, or a whole file that has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TypedPart {
    pub location: Location,
    pub row_group: Option<u32>,
    pub stored_length: u64,
    /// It tells the file from others.
    pub checksum: u32,
    pub constants: Vec<Constant>,
}

impl TypedPart {
    pub fn name(&self) -> String {
        let group = self.row_group.map_or(String::new(), |group| format!(", row group {}", group + 1));
        self.location.name() + &group
    }
}

fn checksum(contents: &Contents) -> Result<u32> {
    let (length, mut crc) = (contents.length()?, flate2::Crc::new());
    let mut excerpt = vec![0; length.min(EXCERPT_BYTES) as usize];
    crc.update(&length.to_le_bytes());
    for start in [0, length - excerpt.len() as u64] {
        contents.read_exact_at(&mut excerpt, start)?;
        crc.update(&excerpt);
    }
    Ok(crc.sum())
}

/// The libraries assert some things that a damaged file makes false.
pub fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIETENED: Once = Once::new();
    QUIETENED.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |about| {
            if !IS_GUARDED.get() {
                report(about)
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(was_guarded);
    outcome.unwrap_or_else(|cause| {
        let text = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
        Err(anyhow!("it is damaged, or holds a type that cannot be read: {:.200}", text.unwrap_or_default()))
    })
}

struct Known {
    location: Location,
    checksum: u32,
    file: Arc<dyn TypedFile>,
}

/// The typed files of one source.
#[derive(Clone)]
pub struct TypedFiles {
    zone: TimeZone,
    /// Whether the job leaves it to the files to say how they are read.
    is_enabled: bool,
    known: Arc<Mutex<VecDeque<Known>>>,
}

impl TypedFiles {
    pub fn new(zone: TimeZone, is_enabled: bool) -> Self {
        Self { zone, is_enabled, known: Arc::default() }
    }

    /// Those of a file that is whole, typed or not.
    pub fn splits_of(&self, location: Location) -> Result<Vec<SplitKind>> {
        if self.is_enabled && Self::format_of(&location).is_some() {
            return Ok(self.parts(&location, &[])?.into_iter().map(SplitKind::Typed).collect());
        }
        Ok(vec![SplitKind::File(location)])
    }

    /// By its name, or if that says nothing, by its first bytes.
    pub fn format_of(location: &Location) -> Option<TypedFormat> {
        if let Some(name) = location.extractor() {
            return TypedFormat::named(name);
        }
        // To look at a pipe's start would use it up.
        if location.is_pipe() {
            return None;
        }
        let mut start = [0; 8];
        Contents::open(location).ok()?.read_exact_at(&mut start, 0).ok()?;
        TypedFormat::starting_with(&start)
    }

    fn open(&self, location: &Location) -> Result<(Arc<Contents>, u32, Arc<dyn TypedFile>)> {
        ensure!(
            !location.is_pipe() && location.compression().is_none(),
            "Parquet, Arrow and Avro are read only from plain files"
        );
        let contents = Arc::new(Contents::open(location)?);
        let checksum = checksum(&contents)?;
        let is_same = |known: &&Known| (&known.location, known.checksum) == (location, checksum);
        if let Some(known) = self.known.lock().iter().find(is_same) {
            return Ok((contents, checksum, known.file.clone()));
        }
        let format = Self::format_of(location).context("it is not Parquet, Arrow or Avro")?;
        let file = guarded(|| format.open(&contents))?;
        let mut known = self.known.lock();
        known.push_front(Known { location: location.clone(), checksum, file: file.clone() });
        known.truncate(FILES_REMEMBERED);
        Ok((contents, checksum, file))
    }

    pub fn parts(&self, location: &Location, constants: &[Constant]) -> Result<Vec<TypedPart>> {
        let (contents, checksum, file) = self.open(location).with_context(|| location.name())?;
        let part = |row_group, stored_length| TypedPart {
            location: location.clone(),
            row_group,
            stored_length,
            checksum,
            constants: constants.into(),
        };
        let groups = guarded(|| Ok(file.row_groups())).with_context(|| location.name())?;
        if groups.is_empty() {
            return Ok(vec![part(None, contents.length()?)]);
        }
        Ok((0..).zip(groups).map(|(index, group)| part(Some(index), group.stored_length)).collect())
    }

    pub fn head(&self, part: &TypedPart, wanted: &Wanted) -> Result<Arc<Head>> {
        let (.., file) = self.open(&part.location).with_context(|| part.name())?;
        let file = WithConstants::add_to(file, &part.constants);
        Ok(Head::of_fields(part.name(), Projection::new(file.fields(), wanted, &self.zone).schema))
    }

    /// `None` if its file cannot be opened.
    pub fn is_unchanged(part: &TypedPart) -> Option<bool> {
        Some(checksum(&Contents::open(&part.location).ok()?).is_ok_and(|found| found == part.checksum))
    }

    pub fn reader(
        &self,
        part: &TypedPart,
        position: Option<Position>,
        range_test: Option<Arc<dyn RangeTest>>,
    ) -> Box<dyn SplitReader> {
        let rows = if let Some(Position::Row(rows)) = position { rows } else { 0 };
        Box::new(TypedReader { files: self.clone(), part: part.clone(), range_test, rows, open: None, share_read: 0.0 })
    }
}

struct Open {
    columns: Box<dyn ColumnsReader>,
    projection: Arc<Projection>,
    head: Arc<Head>,
    /// How many to read next.
    rows: usize,
}

impl Open {
    fn read(&mut self, most_rows: usize) -> Result<(usize, Vec<Column>)> {
        let (rows, columns) = self.columns.read(self.rows.min(most_rows).min(self.head.most_records()).max(1))?;
        let row_bytes = columns.iter().map(Column::size).sum::<usize>() / rows.max(1);
        self.rows = (CHUNK_BYTES / row_bytes.max(1)).clamp(1, self.rows.saturating_mul(8));
        Ok((rows, columns))
    }
}

struct TypedReader {
    files: TypedFiles,
    part: TypedPart,
    range_test: Option<Arc<dyn RangeTest>>,
    /// How many have been given.
    rows: u64,
    open: Option<Open>,
    share_read: f64,
}

impl TypedReader {
    fn may_pass(&self, file: &dyn TypedFile) -> bool {
        let (Some(test), Some(group)) = (&self.range_test, self.part.row_group) else { return true };
        let range = |field: &Field| {
            let index = file.fields().iter().position(|stored| stored.name == field.name && stored.ty == field.ty)?;
            file.range(group, index, &self.files.zone)
        };
        test.may_pass(&Vec::from_iter(test.fields().iter().map(range)))
    }

    /// `None` if the job would keep none of its rows.
    fn open(&self, wanted: &Wanted) -> Result<Option<Open>> {
        let (contents, checksum, file) = self.files.open(&self.part.location)?;
        ensure!(checksum == self.part.checksum, "this is no longer the file that was being read");
        let file = WithConstants::add_to(file, &self.part.constants);
        if !self.may_pass(&*file) {
            return Ok(None);
        }
        let projection = Arc::new(Projection::new(file.fields(), wanted, &self.files.zone));
        let columns = file.read(&contents, self.part.row_group, &projection.stored, &self.files.zone)?;
        let head = Head::of_fields(self.part.name(), projection.schema.clone());
        let (mut open, mut unskipped) = (Open { columns, projection, head, rows: FIRST_ROWS }, self.rows);
        while unskipped > 0 {
            let (skipped, _) = open.read(unskipped as usize)?;
            ensure!(skipped > 0, "it is shorter than what was already read of it");
            unskipped -= skipped as u64;
        }
        Ok(Some(open))
    }

    fn next_chunk(&mut self, wanted: &Wanted, most_rows: usize) -> Result<Option<Chunk>> {
        let Some(mut open) = self.open.take().map_or_else(|| self.open(wanted), |open| Ok(Some(open)))? else {
            self.share_read = 1.0;
            return Ok(None);
        };
        let (rows, columns) = open.read(most_rows)?;
        self.share_read = open.columns.share_read();
        if rows == 0 {
            return Ok(None);
        }
        let first = self.rows;
        self.rows += rows as u64;
        let records = Records::Decoded(Decoded { projection: open.projection.clone(), rows, columns });
        let chunk =
            Chunk { records, ..Chunk::new(open.head.clone(), Packed::default(), first, Position::Row(self.rows)) };
        self.open = Some(open);
        Ok(Some(chunk))
    }
}

impl SplitReader for TypedReader {
    fn poll(&mut self, extractor: &mut Extractor, most_records: usize) -> Result<Polled> {
        let chunk = guarded(|| self.next_chunk(extractor.wanted(), most_records)).with_context(|| self.part.name())?;
        Ok(Polled { next: if chunk.is_some() { Next::More } else { Next::End }, chunk })
    }

    fn file_use(&self) -> FileUse {
        if self.open.is_some() { FileUse::Open } else { FileUse::Closed }
    }

    fn suspend(&mut self) {
        self.open = None;
    }

    fn bytes_read(&self) -> u64 {
        (self.share_read * self.part.stored_length as f64) as u64
    }
}
