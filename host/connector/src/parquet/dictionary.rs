//! Text that is stored by a small dictionary, and keeps its codes.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_buffer::NullBuffer;
use millrace_data::{Column, Value};
use parquet::file::metadata::ColumnChunkMetaData;

use super::from_arrow::{Nulls, of_strings, validity};
use super::shape::Meaning;
use crate::typed::values::{MOST_COLUMN_BYTES, TOO_LARGE};

/// In bytes, as it is stored. A writer gives up its dictionary only when that is far larger.
const LARGEST: i64 = 64 << 10;

pub fn has_small_one(chunk: &ColumnChunkMetaData) -> bool {
    let size = chunk.dictionary_page_offset().map(|start| chunk.data_page_offset().saturating_sub(start));
    size.is_some_and(|size| (1..=LARGEST).contains(&size))
}

/// The entries of the last dictionary of a column of text. A row group has one.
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
        self.0 = Some((stored, entries.clone()));
        let mut codes = Vec::from_iter(array.keys().values().iter().map(|&code| i64::from(code)));
        let nulls = NullBuffer::union(outer_nulls, array.nulls()).filter(|nulls| nulls.null_count() > 0);
        if let Some(valid) = validity(nulls.as_ref()) {
            Arc::make_mut(&mut entries).push(Value::Null);
            codes
                .iter_mut()
                .zip(valid)
                .for_each(|(code, is_valid)| *code = if is_valid { *code } else { count as i64 });
        }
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
