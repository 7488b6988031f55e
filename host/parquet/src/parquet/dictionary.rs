//! Text that is stored by a small dictionary, and keeps its codes.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_buffer::NullBuffer;
use millrace_connector::typed::values::{MOST_COLUMN_BYTES, TOO_LARGE};
use millrace_data::{Column, Value};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::arrow::from_arrow::{Nulls, of_strings, validity};
use crate::arrow::shape::Meaning;

/// In bytes, as it is stored.
const LARGEST: i64 = 64 << 10;

fn is_by_code(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
}

/// Whether all of a column's pages say that they have only codes, and those of a small dictionary.
pub fn has_small_one(chunk: &ColumnChunkMetaData) -> bool {
    let size = chunk.dictionary_page_offset().map(|start| chunk.data_page_offset().saturating_sub(start));
    let mut encodings = chunk.page_encoding_stats_mask().unwrap_or(chunk.encodings_mask()).encodings();
    // Levels have an encoding of their own.
    size.is_some_and(|size| (1..=LARGEST).contains(&size))
        && encodings.all(|one| is_by_code(one) || one == Encoding::RLE)
}

/// Holds a column to that. At any other page, the library would copy an entry for each row, however long they are.
pub struct CodedPages(pub Box<dyn PageReader>);

impl Iterator for CodedPages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for CodedPages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        match self.0.get_next_page()? {
            Some(page) if !page.is_dictionary_page() && !is_by_code(page.encoding()) => {
                Err(ParquetError::General("a page has an encoding that its column does not list".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0.skip_next_page()
    }
}

/// The entries of the last dictionary of a column of text, and a null once a row has needed one. A row group has one.
#[derive(Default)]
pub struct KnownDictionary(Option<(arrow_array::ArrayRef, Arc<Column>)>);

impl KnownDictionary {
    /// Takes an array that has a dictionary.
    pub fn column(&mut self, array: &dyn Array, outer_nulls: Nulls) -> Result<Column> {
        let array = array.as_dictionary::<Int32Type>();
        let (stored, count) = (array.values().clone(), array.values().len());
        let mut entries = match self.0.take().filter(|(known, _)| known.to_data().ptr_eq(&stored.to_data())) {
            Some((_, entries)) => entries,
            None => {
                let strings = array.values().as_binary::<i32>().iter().map(Option::unwrap_or_default).collect();
                Arc::new(of_strings(strings, Meaning::Text, None)?)
            }
        };
        let mut codes = Vec::from_iter(array.keys().values().iter().map(|&code| i64::from(code)));
        let nulls = NullBuffer::union(outer_nulls, array.nulls()).filter(|nulls| nulls.null_count() > 0);
        if let Some(valid) = validity(nulls.as_ref()) {
            if entries.len() == count {
                Arc::make_mut(&mut entries).push(Value::Null);
            }
            codes
                .iter_mut()
                .zip(valid)
                .for_each(|(code, is_valid)| *code = if is_valid { *code } else { count as i64 });
        }
        self.0 = Some((stored, entries.clone()));
        if entries.suits_dictionary() {
            return Ok(Column::of_codes(&entries, codes));
        }
        let length = |&code: &i64| match entries.get(code as usize) {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        ensure!(codes.iter().map(length).sum::<usize>() <= MOST_COLUMN_BYTES, TOO_LARGE);
        Ok(entries.take(&Vec::from_iter(codes.iter().map(|&code| code as u32))))
    }
}
