//! A column in the plugin interface and on the wire.

use serde::{Deserialize, Serialize};

use super::{Column, Kind, without_last_zeros};
use crate::{Decimal, Packed, PreciseTime};

/// A column as it crosses the plugin interface, unchecked.
#[doc(hidden)]
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnParts {
    pub kinds: Vec<u8>,
    pub words: Vec<i64>,
    pub data: Vec<u8>,
    pub ends: Vec<u32>,
    pub nanos: Vec<u32>,
}

impl From<Column> for ColumnParts {
    fn from(mut column: Column) -> Self {
        column.expand_dictionary();
        column.expand_decimals();
        if !column.strings.is_empty() {
            column.strings.pad(column.len());
        }
        column.kinds.extend(column.uniform);
        let kinds = column.kinds.into_iter().map(|kind| kind as u8).collect();
        Self { kinds, words: column.words, data: column.strings.data, ends: column.strings.ends, nanos: column.nanos }
    }
}

impl TryFrom<ColumnParts> for Column {
    type Error = String;

    fn try_from(ColumnParts { kinds, words, data, ends, nanos }: ColumnParts) -> Result<Self, String> {
        let strings = Packed::from_parts(data, ends)?;
        let rows = words.len().max(strings.len());
        let highest = kinds.iter().copied().max().unwrap_or(0);
        let highest = Kind::numbered(highest).ok_or_else(|| format!("{highest} is not a kind of value"))?;
        let kinds: Vec<Kind> = kinds.into_iter().map(|kind| Kind::numbered(kind).unwrap_or(highest)).collect();
        if rows == 0 && kinds.len() <= 1 {
            return Ok(Self::default());
        }
        let fits = |len: usize, needed: bool| len == rows || len == 0 && !needed;
        if nanos.len() > rows || nanos.iter().any(|&nanos| nanos >= PreciseTime::NANOS) {
            return Err("its nanoseconds are more than its rows, or than a millisecond".into());
        }
        let has_strings = kinds.iter().any(|kind| !kind.is_word());
        if kinds.len() != 1 && kinds.len() != rows
            || !fits(words.len(), kinds.iter().any(|kind| kind.is_word()))
            || !fits(strings.len(), has_strings)
        {
            let (kinds, words, strings) = (kinds.len(), words.len(), strings.len());
            return Err(format!("it has {kinds} kinds, {words} words and {strings} strings"));
        }
        if has_strings && !(kinds == [Kind::Text] && strings.is_text()) {
            check_strings(&kinds, &strings)?;
        }
        let mut column = Self { words, strings, nanos: without_last_zeros(nanos), ..Self::default() };
        column.set_kinds(kinds, rows);
        Ok(column)
    }
}

fn check_strings(kinds: &[Kind], strings: &Packed) -> Result<(), String> {
    for (row, (string, kind)) in strings.iter().zip(kinds.iter().cycle()).enumerate() {
        match kind {
            Kind::Text | Kind::Json if str::from_utf8(string).is_err() => {
                return Err(format!("row {row} is not valid UTF-8"));
            }
            Kind::Wide if string.len() != 16 => return Err(format!("the wide number in row {row} is not 16 bytes")),
            Kind::Decimal if !Decimal::from_bytes(string).is_some_and(|decimal| decimal.fits(Decimal::MOST_DIGITS)) => {
                return Err(format!("row {row} is not a decimal of up to 38 digits"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Columns are equal if their values are, however they hold them.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        let parts = |column: &Self| ColumnParts::from(Self::from_iter(column.iter()));
        parts(self) == parts(other)
    }
}
