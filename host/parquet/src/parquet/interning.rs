//! Gives the library a row group's text as a dictionary. It then hashes and compares each value once, and not each row's.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BinaryArray, DictionaryArray, UInt32Array};
use millrace_data::{Column, KeyTable, Kind, Rows};

/// The library gives up its own dictionary at about this many.
const MOST_ENTRIES: usize = 1 << 16;

/// An array for each part of a column of text. `None` if it has other values, or too many different ones.
pub fn as_dictionaries<'c>(parts: impl Iterator<Item = &'c Column>) -> Result<Option<Vec<ArrayRef>>> {
    let (mut entries, mut coded) = (KeyTable::default(), Vec::new());
    for part in parts {
        if entries.list.len() > MOST_ENTRIES || part.has(|kind| !matches!(kind, Kind::Text | Kind::Null)) {
            return Ok(None);
        }
        let codes = entries.intern_rows(&[part], Rows::consecutive(&Vec::from_iter(0..part.len() as u32)));
        let nulls = part.has(|kind| kind == Kind::Null).then(|| part.iter().map(|value| !value.is_null()).collect());
        coded.push(UInt32Array::new(codes.into(), nulls));
    }
    let mut texts = [Column::default()];
    entries.list.write(&Vec::from_iter(0..entries.list.len() as u32), &mut texts);
    // As a key, empty text is null.
    let texts = texts[0].iter().map(|text| text.as_text().unwrap_or_default());
    let texts: ArrayRef = Arc::new(BinaryArray::from_iter_values(Vec::from_iter(texts)));
    let with_texts = |codes| Ok(Arc::new(DictionaryArray::try_new(codes, texts.clone())?) as ArrayRef);
    coded.into_iter().map(with_texts).collect::<Result<_>>().map(Some)
}
