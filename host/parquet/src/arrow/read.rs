//! Opens an IPC file or stream, and reads some columns of a run of its batches.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::FileDecoder;
use arrow_schema::SchemaRef;
use millrace_connector::file::Contents;
use millrace_connector::typed::{ColumnsReader, RowGroup, StoredField, TypedFile};
use millrace_data::Column;
use millrace_data::time::TimeZone;

use super::from_arrow;
use super::messages::{Index, Message};
use super::plain::{plain, shape_of};
use super::shape::Shape;

/// Batches are shared out among the workers in runs of about this size.
const GROUP_BYTES: u64 = 8 << 20;

/// Where a field's values are.
#[derive(Clone)]
struct Place {
    column: usize,
    /// The way to it through structs.
    members: Vec<usize>,
    shape: Shape,
}

struct IpcFile {
    schema: SchemaRef,
    /// Those that come before the first batch, and that every group needs.
    dictionaries: Vec<Message>,
    messages: Vec<Message>,
    groups: Vec<Range<usize>>,
    fields: Vec<StoredField>,
    places: Vec<Place>,
}

pub fn open(contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>> {
    let Index { schema, messages: mut dictionaries } = Index::of(contents)?;
    let messages = dictionaries.split_off(dictionaries.iter().take_while(|message| message.is_dictionary).count());
    let groups = groups(&dictionaries, &messages);
    let schema = Arc::new(schema);
    let mut file =
        IpcFile { schema: schema.clone(), dictionaries, messages, groups, fields: Vec::new(), places: Vec::new() };
    for (column, field) in schema.fields().iter().enumerate() {
        let shape = shape_of(field).with_context(|| format!("field `{}`", field.name()))?;
        file.add(field.name().clone(), Place { column, members: Vec::new(), shape });
    }
    Ok(Arc::new(file))
}

fn length(messages: &[Message]) -> u64 {
    messages.iter().map(Message::length).fold(0, u64::saturating_add)
}

/// A stream whose dictionaries change on the way can be read only from its start.
fn groups(dictionaries: &[Message], messages: &[Message]) -> Vec<Range<usize>> {
    let has_changes = messages.iter().any(|message| message.is_dictionary);
    let least = if has_changes { u64::MAX } else { GROUP_BYTES.max(length(dictionaries).saturating_mul(4)) };
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut bytes = 0u64;
    for (index, message) in messages.iter().enumerate() {
        match groups.last_mut() {
            Some(group) if has_changes || bytes < least => group.end += 1,
            _ => {
                groups.push(index..index + 1);
                bytes = 0;
            }
        }
        bytes = bytes.saturating_add(message.length());
    }
    groups
}

impl IpcFile {
    /// A struct's members are fields too.
    fn add(&mut self, name: String, place: Place) {
        self.fields.push(StoredField {
            name: name.clone(),
            ty: place.shape.field_type(),
            is_top: place.members.is_empty(),
        });
        self.places.push(place.clone());
        let Shape::Struct(members) = place.shape else { return };
        for (index, (member, shape)) in members.into_iter().enumerate() {
            let members = [&place.members[..], &[index]].concat();
            self.add(format!("{name}.{member}"), Place { column: place.column, members, shape });
        }
    }
}

impl TypedFile for IpcFile {
    fn fields(&self) -> &[StoredField] {
        &self.fields
    }

    fn row_groups(&self) -> Vec<RowGroup> {
        self.groups.iter().map(|group| RowGroup { stored_length: length(&self.messages[group.clone()]) }).collect()
    }

    fn read(
        &self,
        contents: &Arc<Contents>,
        group: Option<u32>,
        fields: &[usize],
        zone: &TimeZone,
    ) -> Result<Box<dyn ColumnsReader>> {
        let group = group.and_then(|group| self.groups.get(group as usize)).cloned().unwrap_or_default();
        let mut places = Vec::from_iter(fields.iter().map(|&field| self.places[field].clone()));
        let mut columns = Vec::from_iter(places.iter().map(|place| place.column));
        columns.sort_unstable();
        columns.dedup();
        places.iter_mut().for_each(|place| place.column = columns.partition_point(|&column| column < place.column));
        Ok(Box::new(GroupReader {
            contents: contents.clone(),
            // With the first version, the decoder takes messages of any.
            decoder: FileDecoder::new(self.schema.clone(), MetadataVersion::V1).with_projection(columns),
            messages: [&self.dictionaries[..], &self.messages[group]].concat(),
            next: 0,
            unread: RecordBatch::new_empty(self.schema.clone()),
            places,
            zone: zone.clone(),
        }))
    }
}

struct GroupReader {
    contents: Arc<Contents>,
    decoder: FileDecoder,
    messages: Vec<Message>,
    next: usize,
    /// What is left of the last batch.
    unread: RecordBatch,
    places: Vec<Place>,
    zone: TimeZone,
}

impl GroupReader {
    fn column(&self, place: &Place, rows: usize) -> Result<Column> {
        let mut array = self.unread.column(place.column).slice(0, rows);
        let mut outer_nulls = None;
        for &member in &place.members {
            // A dictionary may hold structs.
            let outer = if array.as_struct_opt().is_some() { array } else { plain(&array)? };
            outer_nulls = NullBuffer::union(outer_nulls.as_ref(), outer.nulls());
            array = outer.as_struct().column(member).clone();
        }
        from_arrow::column(&plain(&array)?, &place.shape, outer_nulls.as_ref(), &self.zone)
    }
}

impl ColumnsReader for GroupReader {
    fn read(&mut self, most_rows: usize) -> Result<(usize, Vec<Column>)> {
        while self.unread.num_rows() == 0 {
            let Some(message) = self.messages.get(self.next) else { return Ok((0, Vec::new())) };
            let bytes = message.read(&self.contents)?;
            self.next += 1;
            if message.is_dictionary {
                self.decoder.read_dictionary(&message.block, &bytes)?;
            } else {
                self.unread = self.decoder.read_record_batch(&message.block, &bytes)?.context("a batch is missing")?;
            }
        }
        let rows = most_rows.min(self.unread.num_rows());
        let columns = self.places.iter().map(|place| self.column(place, rows)).collect::<Result<_>>()?;
        self.unread = self.unread.slice(rows, self.unread.num_rows() - rows);
        Ok((rows, columns))
    }

    fn share_read(&self) -> f64 {
        self.next as f64 / self.messages.len().max(1) as f64
    }
}
