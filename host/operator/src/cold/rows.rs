//! A row as the value of an entry: a byte of flags, its time, its origin and nanoseconds if it has those, and its values.
//! Those are in the order of their fields' names, since a job that resumes may have its columns in another.

use anyhow::{Context, Result};
use millrace_checkpoint::stored::state::RunFields;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::varint::{put_signed, put_unsigned, take_signed, take_unsigned};
use millrace_data::{Batch, Column, Field, Origin, Origins, Table, Time, Value, changes, key, stored};
use millrace_state::{Entries, Entry, RunWriter};

use crate::{Layout, conform};

const HAS_ORIGIN: u8 = 1;
const HAS_NANOS: u8 = 2;
/// It means what the operator likes.
const IS_MARKED: u8 = 4;

#[derive(Clone)]
pub struct RowCodec {
    /// The columns in the order in which they are stored.
    order: Vec<usize>,
}

impl RowCodec {
    pub fn new(layout: &Layout) -> Self {
        let mut order = Vec::from_iter(0..layout.fields.len());
        order.sort_by_key(|&column| &layout.fields[column].name);
        Self { order }
    }

    /// Replaces the bytes with those of a row.
    pub fn encode(&self, batch: &Batch, row: usize, is_marked: bool, bytes: &mut Vec<u8>) {
        bytes.clear();
        self.append(batch, row, is_marked, key::encode_exactly, bytes);
    }

    /// Appends a row so that it has the same bytes when it is taken back.
    pub fn append_change(&self, batch: &Batch, row: usize, bytes: &mut Vec<u8>) {
        self.append(batch, row, false, changes::encode, bytes);
    }

    #[inline]
    fn append(
        &self,
        batch: &Batch,
        row: usize,
        is_marked: bool,
        encode: impl Fn(Value, &mut Vec<u8>),
        bytes: &mut Vec<u8>,
    ) {
        let origin = batch.origins.get(row);
        let nanos = batch.nanos.get(row).filter(|&&nanos| nanos != 0);
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        bytes.push(flag(origin.is_some(), HAS_ORIGIN) | flag(nanos.is_some(), HAS_NANOS) | flag(is_marked, IS_MARKED));
        put_signed(batch.table.times[row].0, bytes);
        if let Some(origin) = origin {
            put_unsigned(origin.0, bytes);
        }
        if let Some(&nanos) = nanos {
            put_unsigned(nanos.into(), bytes);
        }
        self.order.iter().for_each(|&column| encode(batch.table.columns[column].get(row), bytes));
    }

    pub fn decoder(&self) -> RowDecoder {
        let table = Table::new(self.order.len());
        RowDecoder { order: self.order.clone(), table, origins: Vec::new(), nanos: Vec::new(), bytes: 0 }
    }
}

fn stored_fields(layout: &Layout) -> Vec<stored::Field> {
    RowCodec::new(layout).order.iter().map(|&column| (&layout.fields[column]).into()).collect()
}

pub fn is_marked(row: &[u8]) -> bool {
    row.first().is_some_and(|flags| flags & IS_MARKED != 0)
}

/// Makes a batch of rows.
pub struct RowDecoder {
    order: Vec<usize>,
    table: Table,
    origins: Vec<Origin>,
    nanos: Vec<u32>,
    bytes: usize,
}

impl RowDecoder {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Those that it has been given.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, mut row: &[u8]) -> Result<()> {
        self.bytes += row.len();
        self.push_head(&mut row).context("a row on disk cannot be read")?;
        self.order.iter().for_each(|&column| self.table.columns[column].push(key::decode(&mut row)));
        Ok(())
    }

    fn push_head(&mut self, row: &mut &[u8]) -> Option<()> {
        let flags = *row.split_off_first()?;
        self.table.times.push(Time(take_signed(row)?));
        self.origins.push(if flags & HAS_ORIGIN == 0 { Origin::NONE } else { Origin(take_unsigned(row)?) });
        if flags & HAS_NANOS != 0 {
            self.nanos.resize(self.table.len() - 1, 0);
            self.nanos.push(take_unsigned(row)? as u32);
        }
        Some(())
    }

    pub fn finish(mut self) -> Batch {
        if !self.nanos.is_empty() {
            self.nanos.resize(self.table.len(), 0);
        }
        let has_origins = self.origins.iter().any(|&origin| origin != Origin::NONE);
        let origins = if has_origins { Origins::Each(self.origins) } else { Origins::None };
        Batch { origins, nanos: self.nanos, ..Batch::of(self.table) }
    }
}

/// Notes the fields of the rows that are on disk under a name.
pub fn save_fields(name: &str, layout: &Layout, state: &mut StateWriter) -> Result<()> {
    state.write_shared(&RunFields { name: name.into(), fields: stored_fields(layout) })
}

/// Gives saved rows the fields that the job now has. They are found by name, and one that was not saved is null.
pub struct RowMigration<'a> {
    layout: &'a Layout,
    saved_columns: usize,
    places: Vec<Option<usize>>,
}

impl<'a> RowMigration<'a> {
    /// `None` if the fields are the same.
    pub fn needed(name: &str, layout: &'a Layout, state: &StateReader) -> Result<Option<Self>> {
        let now = stored_fields(layout);
        for saved in state.read::<RunFields>() {
            let saved = saved?;
            if saved.name == name && saved.fields != now {
                let place_of = |field: &Field| saved.fields.iter().position(|saved| saved.name == field.name);
                let places = layout.fields.iter().map(place_of).collect();
                return Ok(Some(Self { layout, saved_columns: saved.fields.len(), places }));
            }
        }
        Ok(None)
    }

    /// An entry with no value is no row, and stays as it is.
    pub fn apply(&self, entries: &Entries, writer: &mut RunWriter) -> Result<()> {
        let mut decoder = RowCodec { order: (0..self.saved_columns).collect() }.decoder();
        entries.iter().filter(|entry| !entry.value.is_empty()).try_for_each(|entry| decoder.push(entry.value))?;
        let mut batch = decoder.finish();
        let column = |place: &Option<usize>| match *place {
            Some(place) => batch.table.columns[place].clone(),
            None => Column::of_nulls(batch.table.len()),
        };
        batch.table.columns = self.places.iter().map(column).collect();
        conform(&mut batch.table, &self.layout.types(), &self.layout.zone)?;
        let codec = RowCodec::new(self.layout);
        let (mut row, mut value) = (0, Vec::new());
        for entry in entries.iter() {
            value.clear();
            if !entry.value.is_empty() {
                codec.encode(&batch, row, is_marked(entry.value), &mut value);
                row += 1;
            }
            writer.push(Entry { value: &value, ..entry })?;
        }
        Ok(())
    }
}
