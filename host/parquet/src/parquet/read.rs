//! Opens a Parquet file, and reads some columns of a row group.

use std::io::BufReader;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_empty_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Fields};
use bytes::Bytes;
use millrace_connector::file::{Contents, Cursor};
use millrace_connector::typed::{ColumnsReader, RowGroup, StoredField, TypedFile};
use millrace_data::Column;
use millrace_data::time::TimeZone;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::Encoding;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::dictionary::{self, CodedPages, KnownDictionary};
use super::shape::{with_members, with_strings_as, without_meanings};
use super::statistics;
use crate::arrow::from_arrow;
use crate::arrow::shape::{Meaning, Shape};

/// The library decodes up to this many rows at once, and about this many bytes.
const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 8 << 20;
/// A number or the view of a string, and its levels.
const DECODED_VALUE_BYTES: u64 = 20;
/// How much longer strings are taken to be than their prefix encoding, where a file does not say.
const PREFIX_SAVING: u64 = 16;
const DEEPEST: usize = 60;

struct Chunks(Arc<Contents>, u64);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(1 << 10, Cursor::new(self.0.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if start.saturating_add(length as u64) > self.1 {
            return Err(ParquetError::EOF("it points beyond its end".into()));
        }
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

/// Where a field's values are.
struct Place {
    /// The top field that it is or lies within, with no other members on the way to it.
    stored: TypePtr,
    /// How many structs it lies within.
    depth: usize,
    leaves: Range<usize>,
    shape: Shape,
}

struct ParquetFile {
    metadata: ParquetMetaData,
    fields: Vec<StoredField>,
    places: Vec<Place>,
}

pub fn open(contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&Chunks(contents.clone(), contents.length()?));
    let metadata = metadata.context("it is not Parquet, or is damaged or still being written")?;
    let schema = metadata.file_metadata().schema_descr_ptr();
    let leaves = schema.columns();
    ensure!(leaves.iter().all(|leaf| leaf.path().parts().len() <= DEEPEST), "its fields nest over {DEEPEST} deep");
    let mut file = ParquetFile { metadata, fields: Vec::new(), places: Vec::new() };
    let mut first_leaf = 0;
    for top in schema.root_schema().get_fields().iter().filter(|top| leaf_count(top) > 0) {
        let stored = without_meanings(top)?;
        let nesting =
            nesting(&alone(&stored)?, &DataType::BinaryView).with_context(|| format!("field `{}`", top.name()))?;
        let shape = Shape::of_parquet(nesting[0].data_type(), &mut leaves[first_leaf..].iter())?;
        file.add(&mut Vec::new(), &stored, first_leaf, shape)?;
        first_leaf += leaf_count(top);
    }
    Ok(Arc::new(file))
}

fn leaf_count(field: &Type) -> usize {
    if field.is_primitive() { 1 } else { field.get_fields().iter().map(|member| leaf_count(member)).sum() }
}

/// A schema of just one field.
fn alone(field: &TypePtr) -> Result<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(Type::group_type_builder("schema").with_fields(vec![field.clone()]).build()?.into()))
}

fn nesting(schema: &SchemaDescriptor, strings: &DataType) -> Result<Fields> {
    Ok(parquet_to_arrow_schema(schema, None)?.fields().iter().map(|field| with_strings_as(field, strings)).collect())
}

impl ParquetFile {
    /// Adds a field that lies within the structs `outer`. A struct's members are fields too, and can be read alone.
    fn add<'a>(
        &mut self,
        outer: &mut Vec<&'a Type>,
        field: &'a TypePtr,
        first_leaf: usize,
        shape: Shape,
    ) -> Result<()> {
        let name = Vec::from_iter(outer.iter().map(|group| group.name()).chain([field.name()])).join(".");
        let stored = outer.iter().rev().try_fold(field.clone(), |member, group| with_members(group, vec![member]))?;
        let leaves = first_leaf..first_leaf + leaf_count(field);
        self.fields.push(StoredField { name, ty: shape.field_type(), is_top: outer.is_empty() });
        self.places.push(Place { stored, depth: outer.len(), leaves, shape: shape.clone() });
        let Shape::Struct(shapes) = shape else { return Ok(()) };
        let mut next_leaf = first_leaf;
        outer.push(field);
        for (member, (_, shape)) in field.get_fields().iter().filter(|member| leaf_count(member) > 0).zip(shapes) {
            self.add(outer, member, next_leaf, shape)?;
            next_leaf += leaf_count(member);
        }
        outer.pop();
        Ok(())
    }
}

impl TypedFile for ParquetFile {
    fn fields(&self) -> &[StoredField] {
        &self.fields
    }

    fn row_groups(&self) -> Vec<RowGroup> {
        let group = |group: &RowGroupMetaData| RowGroup { stored_length: group.compressed_size().max(0) as u64 };
        self.metadata.row_groups().iter().map(group).collect()
    }

    fn range(&self, group: u32, field: usize, zone: &TimeZone) -> Option<Column> {
        let Place { leaves, shape, .. } = &self.places[field];
        statistics::range(self.metadata.row_groups().get(group as usize)?.columns().get(leaves.start)?, shape, zone)
    }

    fn read(
        &self,
        contents: &Arc<Contents>,
        group: Option<u32>,
        fields: &[usize],
        zone: &TimeZone,
    ) -> Result<Box<dyn ColumnsReader>> {
        let mut reader = GroupReader { fields: Vec::new(), zone: zone.clone(), rows: 0, rows_left: 0 };
        let Some(group) = group.and_then(|group| self.metadata.row_groups().get(group as usize)) else {
            return Ok(Box::new(reader));
        };
        reader.rows = u64::try_from(group.num_rows())?;
        reader.rows_left = reader.rows;
        let places = Vec::from_iter(fields.iter().map(|&field| &self.places[field]));
        let chunks = places.iter().flat_map(|place| &group.columns()[place.leaves.clone()]);
        let row_bytes = chunks.map(decoded_bytes).fold(0, u64::saturating_add) / reader.rows.max(1);
        // Readers ask for rows by powers of two.
        let batch_rows = 1 << (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS).ilog2();
        for place in places {
            let schema = alone(&place.stored)?;
            let keeps_codes = matches!(place.shape, Shape::Leaf(Meaning::Text))
                && group.column(place.leaves.start).column_type() == parquet::basic::Type::BYTE_ARRAY
                && dictionary::has_small_one(group.column(place.leaves.start));
            let strings = match keeps_codes {
                true => DataType::Dictionary(DataType::Int32.into(), DataType::Binary.into()),
                false => DataType::BinaryView,
            };
            let levels =
                parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&nesting(&schema, &strings)?))?;
            let pages =
                FieldPages { contents, file: &self.metadata, group, first_leaf: place.leaves.start, keeps_codes };
            reader.fields.push(FieldReader {
                batches: ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, batch_rows, None)?,
                unread: new_empty_array(&DataType::Null),
                depth: place.depth,
                shape: place.shape.clone(),
                dictionary: keeps_codes.then(KnownDictionary::default),
            });
        }
        Ok(Box::new(reader))
    }
}

/// About how much memory a column of a row group would take if it were decoded all at once.
fn decoded_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    let count = |count: i64| count.max(0) as u64;
    let mut stored = count(chunk.uncompressed_size());
    if chunk.encodings_mask().is_set(Encoding::DELTA_BYTE_ARRAY) {
        stored = chunk.unencoded_byte_array_data_bytes().map_or(stored.saturating_mul(PREFIX_SAVING), count);
    }
    let value_bytes = DECODED_VALUE_BYTES + count(chunk.column_descr().type_length().into());
    stored.saturating_add(count(chunk.num_values()).saturating_mul(value_bytes))
}

/// The pages of one field in a row group. Each column has a view of the file that reads ahead only within it.
struct FieldPages<'a> {
    contents: &'a Arc<Contents>,
    file: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    first_leaf: usize,
    keeps_codes: bool,
}

impl RowGroups for FieldPages<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let column = self.group.column(self.first_leaf + leaf);
        let (start, length) = column.byte_range();
        let chunks = Chunks(self.contents.view_until(start.saturating_add(length)), self.contents.length()?);
        let pages = Box::new(SerializedPageReader::new(chunks.into(), column, self.num_rows(), None)?);
        Ok(Box::new(OneChunk(Some(if self.keeps_codes { Box::new(CodedPages(pages)) } else { pages }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

struct FieldReader {
    batches: ParquetRecordBatchReader,
    /// What is left of the last batch.
    unread: ArrayRef,
    depth: usize,
    shape: Shape,
    dictionary: Option<KnownDictionary>,
}

impl FieldReader {
    /// Answers how many rows are ready, which are some.
    fn fill(&mut self) -> Result<usize> {
        if self.unread.is_empty() {
            let batch = self.batches.next().context("a column has fewer values than its row group has rows")?;
            self.unread = batch?.column(0).clone();
        }
        Ok(self.unread.len())
    }

    fn take(&mut self, rows: usize, zone: &TimeZone) -> Result<Column> {
        let mut array = self.unread.slice(0, rows);
        self.unread = match self.unread.len() - rows {
            0 => new_empty_array(&DataType::Null),
            left => self.unread.slice(rows, left),
        };
        let mut outer_nulls = None;
        for _ in 0..self.depth {
            outer_nulls = NullBuffer::union(outer_nulls.as_ref(), array.nulls());
            array = array.as_struct().column(0).clone();
        }
        match &mut self.dictionary {
            Some(dictionary) => dictionary.column(&array, outer_nulls.as_ref()),
            None => from_arrow::into_column(array, &self.shape, outer_nulls.as_ref(), zone),
        }
    }
}

struct GroupReader {
    fields: Vec<FieldReader>,
    zone: TimeZone,
    rows: u64,
    rows_left: u64,
}

impl ColumnsReader for GroupReader {
    fn read(&mut self, most_rows: usize) -> Result<(usize, Vec<Column>)> {
        let mut rows = self.rows_left.min(most_rows as u64) as usize;
        if rows == 0 {
            return Ok((0, Vec::new()));
        }
        for field in &mut self.fields {
            rows = rows.min(field.fill()?);
        }
        self.rows_left -= rows as u64;
        Ok((rows, self.fields.iter_mut().map(|field| field.take(rows, &self.zone)).collect::<Result<_>>()?))
    }

    fn share_read(&self) -> f64 {
        1.0 - self.rows_left as f64 / self.rows.max(1) as f64
    }
}
