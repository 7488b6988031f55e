//! Reads a table at rest, whole and at once.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use millrace_connector::file::{Location, Version};
use millrace_connector::{Next, ReaderContext, Source, SplitKind};
use millrace_data::{FieldType, SplitId, Table};
use parking_lot::Mutex;

use super::{Extract, ExtractSpec, InputTypes, Widening, conform};

const RECORDS_AT_ONCE: usize = 8192;
/// A column holds under 4 GiB.
const LARGEST: u64 = 2 << 30;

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
        let mut types = self.current().to_vec();
        let wider = types[column].with(wider);
        if !self.may_widen && wider.ty != types[column].ty {
            return Err("the job has the table's types already".into());
        }
        types[column] = wider;
        *self.types.lock() = types.into();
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

    /// Reads it again, with the types that it has.
    pub fn load(&self) -> Result<Arc<Table>> {
        Ok(self.read(false)?.0)
    }

    /// A table with a bad record is bad as a whole, since the rows that it lacked would pass for unknown keys.
    fn read(&self, may_widen: bool) -> Result<(Arc<Table>, Arc<[Widening]>)> {
        let first_types = self.extract.schema.iter().map(|field| field.ty.clone().into()).collect();
        let types = TableTypes { types: Mutex::new(first_types), may_widen };
        let (mut table, mut extract) = (Table::new(self.extract.schema.len()), Extract::new(&self.extract, false));
        for split in self.files.list(1, false)? {
            self.append(&split, &mut extract, &types, &mut table)?;
        }
        let types = types.current();
        conform(&mut table, &Vec::from_iter(types.iter().map(|widening| widening.ty.clone())), &self.extract.zone)?;
        match extract.unseen().first() {
            Some(field) if !table.is_empty() => bail!("no record of {} has the field `{field}`", self.files.name()),
            _ => Ok((table.into(), types)),
        }
    }

    fn append(&self, split: &SplitKind, extract: &mut Extract, types: &TableTypes, table: &mut Table) -> Result<()> {
        let (id, is_text) = (SplitId(0), self.extract.is_text);
        // Only its first reading may widen its columns.
        let limit = LARGEST.min(if types.may_widen { self.first_room } else { self.max_state });
        let context = ReaderContext {
            id,
            position: None,
            is_text,
            sample: [].into(),
            waker: Arc::new(|| {}),
            accepts_loss: false,
        };
        let path = split.location().map(Location::name);
        let mut reader = self.files.reader(split, context)?;
        loop {
            let polled = reader.poll(&mut extract.extractor, RECORDS_AT_ONCE)?;
            if let Some(chunk) = polled.chunk {
                let mut events = extract
                    .events(&self.extract, (id, path.as_deref()), chunk, types, None)
                    .with_context(|| split.name())?;
                events.carry_year(&self.extract, &mut None);
                if let Some((&record, problem)) = events.problems.first_key_value() {
                    let (unit, position) = events.chunk.locate(record as usize);
                    bail!("{}, {unit} {position}: {problem}", split.name());
                }
                ensure!(
                    (table.size() + events.batch.table.size()) as u64 <= limit,
                    TableTooLarge { name: self.files.name(), limit }
                );
                table.append(&events.batch.table);
            }
            if polled.next == Next::End {
                return Ok(());
            }
        }
    }
}
