//! Lines that lie among the rows and are not data: comments, and rows of units.

use millrace_sdk::{FieldType, Result};
use plugin_shared::truth_as_number;

use crate::cells::Cells;
use crate::comments;
use crate::header::{Header, PlacedField};
use crate::names::same_name;
use crate::number::is_number;
use crate::options::Options;

/// In a first row, these are missing values rather than units.
const USUAL_MARKERS: [&str; 9] = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"];

pub struct Asides {
    comment: Option<String>,
    /// The header, unless the user named the columns.
    names: Option<Vec<String>>,
    /// The rows that `skip` passed over. They come again where files were joined.
    skipped: Vec<Vec<String>>,
    /// A row that looks like units, and that the job cannot read.
    units: Option<Vec<String>>,
}

impl Asides {
    /// `None` if there can be none. Warns of lines that look like asides and will be read as data.
    pub fn new(split: &str, options: &Options, header: &Header, fields: &[PlacedField]) -> Option<Self> {
        let marked = header.sample.iter().filter(|row| row[0].starts_with('#')).count();
        if options.comment.is_none() && marked > 0 && 2 * marked <= header.sample.len() {
            millrace_sdk::warn!(
                "{split}: rows that start with `#` count as data; if they are comments, add --set 'csv.comment=#'"
            );
        }
        let is_header = |row: &Vec<String>| row.iter().zip(&header.names).all(|(cell, name)| same_name(cell, name));
        let mut units = row_of_units(&header.sample, &options.null).filter(|row| !is_header(row)).cloned();
        if let Some(row) = units.take_if(|row| is_readable(row, fields, &options.null)) {
            millrace_sdk::warn!(
                "{split}: the row `{:.80}` counts as data; {}",
                row.join(", "),
                advice(header.skipped.len())
            );
        }
        let has_any = options.comment.is_some() || !header.skipped.is_empty() || units.is_some();
        has_any.then(|| Self {
            comment: options.comment.clone(),
            names: options.columns.is_none().then(|| header.names.clone()),
            skipped: header.skipped.clone(),
            units,
        })
    }

    /// Splits a line into `cells`, and answers whether it is a row of data.
    #[inline(never)]
    pub fn split_unless_aside(&self, line: &str, cells: &mut Cells) -> Result<bool> {
        if self.is_comment(line, cells.dialect.delimiter)? {
            return Ok(false);
        }
        cells.split(line)?;
        Ok(!self.is_skipped_row(line, cells)?)
    }

    /// A comment is bad if it gives the rows after it other fields.
    fn is_comment(&self, line: &str, delimiter: u8) -> Result<bool> {
        let Some(comment) = self.comment.as_ref().and_then(|mark| line.strip_prefix(mark)) else { return Ok(false) };
        if let (Some(list), Some(names)) = (comments::fields_in(comment), &self.names) {
            let new = comments::names(list, delimiter);
            if new.len() != names.len() || !new.iter().zip(names).all(|(a, b)| same_name(a, b)) {
                return Err("the fields change here, so the rows below do not fit the header; \
                            split the file at this line, as `csplit` does"
                    .into());
            }
        }
        Ok(true)
    }

    /// A row of units is bad until the user has it skipped.
    fn is_skipped_row(&self, line: &str, cells: &Cells) -> Result<bool> {
        let is_this = |row: &Vec<String>| {
            row.len() == cells.len() && row.iter().enumerate().all(|(index, cell)| cell == cells.get(line, index))
        };
        if self.units.as_ref().is_some_and(is_this) {
            return Err(format!("this row has no numbers where the others do; {}", advice(self.skipped.len())).into());
        }
        Ok(self.skipped.iter().any(is_this))
    }
}

fn advice(skipped: usize) -> String {
    format!(
        "if it holds units, pass over it with --set csv.skip={}, and if missing values, name them with csv.null",
        skipped + 1
    )
}

/// The first row, if it has no figures of its own, and words above a column of numbers.
fn row_of_units<'a>(sample: &'a [Vec<String>], nulls: &[String]) -> Option<&'a Vec<String>> {
    let (first, others) = sample.split_first()?;
    let is_missing = |cell: &String| nulls.contains(cell) || USUAL_MARKERS.contains(&&*cell.to_ascii_lowercase());
    // A unit may have a digit, as `m3` does. A date, or a price with its sign, has little else.
    let is_figures = |cell: &String| {
        let digits = cell.bytes().filter(u8::is_ascii_digit).count();
        let is_value = is_number(cell) || truth_as_number(cell).is_some();
        is_value || digits > 2 || digits > 0 && !cell.contains(char::is_alphabetic)
    };
    let is_above_numbers = |column: usize| {
        let cells = others.iter().filter_map(|row| row.get(column)).filter(|cell| !is_missing(cell));
        let (numbers, words): (Vec<_>, Vec<_>) = cells.partition(|cell| is_number(cell));
        numbers.len() > words.len()
    };
    let is_unit = |(column, cell): (usize, &String)| !is_missing(cell) && is_above_numbers(column);
    (!first.iter().any(is_figures) && first.iter().enumerate().any(is_unit)).then_some(first)
}

/// Whether a row without figures can give the job its fields.
fn is_readable(row: &[String], fields: &[PlacedField], nulls: &[String]) -> bool {
    fields.iter().all(|PlacedField { field, cell, .. }| match field.ty {
        FieldType::Time => false,
        FieldType::Number => row.get(*cell).is_none_or(|cell| cell.is_empty() || nulls.contains(cell)),
        _ => true,
    })
}
