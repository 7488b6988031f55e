//! What the driver of Parquet and Arrow does.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use millrace_data::time::TimeZone;
use millrace_data::{Field, Table};

use super::TypedFile;
use crate::column_type::ColumnType;
use crate::file::Contents;
use crate::{Registration, Sink};

pub static COLUMNAR: Registration<&dyn ColumnarDriver> = Registration::new("Parquet or Arrow");

pub trait ColumnarDriver: Sync {
    fn open_parquet(&self, contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>>;

    fn open_arrow(&self, contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>>;

    fn write_parquet(&self, file: &mut (dyn Write + Send), columns: Columns, tables: Tables) -> Result<()>;

    fn write_arrow(&self, file: &mut dyn Write, framing: Framing, columns: Columns, tables: Tables) -> Result<()>;

    /// If the input is live, the first rows fix the types. Otherwise all rows wait for the end, and each has its say.
    fn arrow_stdout(&self, zone: TimeZone, is_live: bool) -> Arc<dyn Sink>;
}

pub type Tables<'a> = &'a mut (dyn Iterator<Item = Result<Table>> + Send);

/// Those of a file that is to be written.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub fields: &'a [Field],
    /// Each must suit all of its column's values.
    pub types: &'a [ColumnType],
    /// That in which a date becomes a time, or a time text.
    pub zone: &'a TimeZone,
}

/// How Arrow's batches are laid out.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// It ends with an index of its batches.
    File,
    Stream,
}

impl Framing {
    /// What a file with this extension, in lower case, is written as. Either is read under any of them.
    pub fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "arrow" | "feather" | "ipc" => Some(Self::File),
            "arrows" => Some(Self::Stream),
            _ => None,
        }
    }

    pub fn of_name(name: &str) -> Option<Self> {
        Self::of_extension(&name.rsplit_once('.')?.1.to_lowercase())
    }
}
