//! Files that hold typed columns, and so need no extractor.

mod columnar;
mod constants;
mod projection;
mod reader;
pub mod values;

use std::sync::Arc;

use anyhow::Result;
pub use columnar::{COLUMNAR, ColumnarDriver, Columns, Framing, Tables};
pub use constants::Constant;
use millrace_data::time::TimeZone;
use millrace_data::{Column, Field, FieldType};
pub use projection::Decoded;
pub use projection::Projection;
pub(crate) use reader::guarded;
pub use reader::{TypedFiles, TypedPart};

use super::Registration;
use super::file::Contents;

type Open = fn(&Arc<Contents>) -> Result<Arc<dyn TypedFile>>;

pub static AVRO: Registration<Open> = Registration::new("Avro");

#[derive(Clone, Copy, PartialEq)]
pub enum TypedFormat {
    Parquet,
    Avro,
    Arrow,
}

impl TypedFormat {
    const ALL: [(Self, &str, &[u8]); 3] = [
        (Self::Parquet, "parquet", b"PAR1"),
        (Self::Avro, "avro-file", b"Obj\x01"),
        (Self::Arrow, "arrow", b"ARROW1\0\0"),
    ];

    /// It stands where an extractor's name would.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, own, _)| *own == name).map(|&(format, ..)| format)
    }

    fn starting_with(start: &[u8]) -> Option<Self> {
        Self::ALL.iter().find(|(.., mark)| start.starts_with(mark)).map(|&(format, ..)| format)
    }

    fn open(self, contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>> {
        match self {
            Self::Parquet => COLUMNAR.driver()?.open_parquet(contents),
            Self::Arrow => COLUMNAR.driver()?.open_arrow(contents),
            Self::Avro => AVRO.driver()?(contents),
        }
    }
}

/// A member of a struct is also a field, by its path.
#[derive(Clone)]
pub struct StoredField {
    pub name: String,
    pub ty: FieldType,
    pub is_top: bool,
}

pub struct RowGroup {
    pub stored_length: u64,
}

/// What a file says of itself. It does not keep the file open.
pub trait TypedFile: Send + Sync {
    fn fields(&self) -> &[StoredField];

    /// With none, the whole file is one split.
    fn row_groups(&self) -> Vec<RowGroup>;

    /// Two values that all of a field's in a row group lie between, if it says. Either may be null, for no limit.
    fn range(&self, _row_group: u32, _field: usize, _zone: &TimeZone) -> Option<Column> {
        None
    }

    /// `zone` is that of times that name none.
    fn read(
        &self,
        contents: &Arc<Contents>,
        row_group: Option<u32>,
        fields: &[usize],
        zone: &TimeZone,
    ) -> Result<Box<dyn ColumnsReader>>;
}

/// Tells from the ranges of some fields whether a job may keep any of the rows that have them.
pub trait RangeTest: Send + Sync {
    fn fields(&self) -> &[Field];

    /// Takes the [range](TypedFile::range) of each, where that is known.
    fn may_pass(&self, ranges: &[Option<Column>]) -> bool;
}

pub trait ColumnsReader: Send {
    /// The next rows, and their number. There are none only at the end.
    fn read(&mut self, most_rows: usize) -> Result<(usize, Vec<Column>)>;

    /// From 0 to 1.
    fn share_read(&self) -> f64;
}
