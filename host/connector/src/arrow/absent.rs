//! A build without Arrow, which comes with Parquet.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use millrace_data::time::TimeZone;
use millrace_data::{Field, Table};
use millrace_remote::absent;

use super::Framing;
use crate::column_type::ColumnType;
use crate::file::Contents;
use crate::typed::TypedFile;

pub fn open(_: &Arc<Contents>) -> Result<Arc<dyn TypedFile>> {
    Err(absent("Arrow"))
}

pub struct Writer<W>(W, Infallible);

impl<W: Write> Writer<W> {
    pub fn new(_: W, _: Framing, _: &[Field], _: &[ColumnType], _: &TimeZone) -> Result<Self> {
        Err(absent("Arrow"))
    }

    pub fn write(&mut self, _: &Table) -> Result<()> {
        match self.1 {}
    }

    pub fn finish(&mut self) -> Result<()> {
        match self.1 {}
    }

    pub fn output(&mut self) -> &mut W {
        &mut self.0
    }
}
