//! An IPC stream on standard output. Its schema comes first, and must suit every value that follows.

use std::io::{BufReader, BufWriter, Seek};

use anyhow::{Context, Result, ensure};
use millrace_checkpoint::stored::Committable;
use millrace_checkpoint::stored::spool::Kinds;
use millrace_connector::column_type::{self, ColumnType};
use millrace_connector::typed::Framing;
use millrace_connector::{Sink, SinkWriter, Stdout, WriterContext};
use millrace_data::time::TimeZone;
use millrace_data::{Caster, Field, Table};
use tempfile::SpooledTempFile;

use super::Writer;

/// Past this, the rows that wait for the end do so on disk.
const HELD_BYTES: usize = 64 << 20;

pub struct ArrowStdoutSink {
    pub zone: TimeZone,

    pub is_live: bool,
}

impl Sink for ArrowStdoutSink {
    fn require_usable(&self) -> Result<()> {
        ensure!(!Stdout::open()?.is_terminal(), "Arrow is not text; pipe it to a program, or add --output FILE.arrow");
        Ok(())
    }

    fn writer(&self, context: WriterContext) -> Result<Box<dyn SinkWriter>> {
        let fields = context.format.schema().to_vec();
        Ok(Box::new(StreamWriter {
            stdout: Stdout::open()?,
            // Later times of live input may have more digits than the first.
            kinds: vec![Kinds { has_micros: self.is_live, ..Kinds::default() }; fields.len()],
            fields,
            zone: self.zone.clone(),
            is_live: self.is_live,
            held: BufWriter::new(tempfile::spooled_tempfile(HELD_BYTES)),
            held_tables: 0,
            begun: None,
        }))
    }
}

struct StreamWriter {
    stdout: Stdout,
    fields: Vec<Field>,
    kinds: Vec<Kinds>,
    zone: TimeZone,
    is_live: bool,
    held: BufWriter<SpooledTempFile>,
    held_tables: usize,
    /// With the types that it began with.
    begun: Option<(Writer<Vec<u8>>, Vec<ColumnType>)>,
}

impl StreamWriter {
    /// Has the writer write something, and sends it.
    fn send(&mut self, write: impl FnOnce(&mut Writer<Vec<u8>>) -> Result<()>) -> Result<()> {
        let types =
            Vec::from_iter(self.kinds.iter().zip(&self.fields).map(|(kinds, field)| ColumnType::of(kinds, &field.ty)));
        let (writer, first_types) = match &mut self.begun {
            Some(begun) => begun,
            none => none
                .insert((Writer::new(Vec::new(), Framing::Stream, &self.fields, &types, &self.zone)?, types.clone())),
        };
        for ((field, first), now) in self.fields.iter().zip(&*first_types).zip(&types) {
            ensure!(
                first == now,
                "`{}` has come to need the type {now}, but the Arrow stream began with {first}; declare its type, or CAST it",
                field.name
            );
        }
        write(writer)?;
        self.stdout.write(writer.output())?;
        writer.output().clear();
        Ok(())
    }

    fn send_held(&mut self) -> Result<()> {
        let empty = BufWriter::new(tempfile::spooled_tempfile(HELD_BYTES));
        let mut file = std::mem::replace(&mut self.held, empty).into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let mut file = BufReader::new(file);
        for _ in 0..std::mem::take(&mut self.held_tables) {
            let table: Table = bincode::deserialize_from(&mut file)?;
            self.send(|writer| writer.write(&table))?;
        }
        Ok(())
    }
}

impl SinkWriter for StreamWriter {
    fn write(&mut self, table: Table) -> Result<()> {
        let mut caster = Caster::new(self.zone.clone());
        for ((kinds, column), field) in self.kinds.iter_mut().zip(&table.columns).zip(&self.fields) {
            column_type::note(kinds, column, &field.ty, &mut caster);
        }
        if table.is_empty() {
            return Ok(());
        }
        if self.is_live {
            return self.send(|writer| writer.write(&table));
        }
        self.held_tables += 1;
        bincode::serialize_into(&mut self.held, &table).context("cannot keep the rows in the temporary folder")
    }

    /// A checkpoint counts the rows so far as delivered.
    fn prepare(&mut self) -> Result<Vec<Committable>> {
        self.send_held().map(|()| Vec::new())
    }

    fn finish(&mut self) -> Result<()> {
        self.send_held()?;
        self.send(Writer::finish)
    }
}
