//! Parquet and Arrow files: the only part of the host that knows their libraries.

mod arrow;
mod parquet;

use std::io::{BufWriter, Write};
use std::sync::Arc;

use anyhow::Result;
use millrace_connector::Sink;
use millrace_connector::file::Contents;
use millrace_connector::typed::{COLUMNAR, ColumnarDriver, Columns, Framing, Tables, TypedFile};
use millrace_data::time::TimeZone;

pub fn register() {
    COLUMNAR.register(&Columnar);
}

struct Columnar;

impl ColumnarDriver for Columnar {
    fn open_parquet(&self, contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>> {
        parquet::open(contents)
    }

    fn open_arrow(&self, contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>> {
        arrow::open(contents)
    }

    fn write_parquet(&self, file: &mut (dyn Write + Send), columns: Columns, tables: Tables) -> Result<()> {
        parquet::write(file, columns, tables)
    }

    fn write_arrow(&self, file: &mut dyn Write, framing: Framing, columns: Columns, tables: Tables) -> Result<()> {
        let mut writer =
            arrow::Writer::new(BufWriter::new(file), framing, columns.fields, columns.types, columns.zone)?;
        for table in tables {
            writer.write(&table?)?;
        }
        writer.finish()?;
        Ok(writer.output().flush()?)
    }

    fn arrow_stdout(&self, zone: TimeZone, is_live: bool) -> Arc<dyn Sink> {
        Arc::new(arrow::ArrowStdoutSink { zone, is_live })
    }
}
