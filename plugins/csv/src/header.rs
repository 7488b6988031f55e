//! Finds the header and the delimiter.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use millrace_sdk::{Field, FieldType, FieldUse, Request, Result, Wanted};
use plugin_shared::from_text;

use crate::cells::Cells;
use crate::comments;
use crate::names::Names;
use crate::number::is_number;
use crate::options::{Dialect, Options};

/// The header is sought in this many rows, and the decimal mark in those that follow it.
const SEARCHED_ROWS: usize = 100;
const SAMPLED_ROWS: usize = 1000;
const NOT_UTF_8: &str = "the text is not UTF-8; name its encoding, as in --encoding windows-1252";
const FIELDS_COMMENT: &str = "the header is in a `#Fields` comment; add --set 'csv.comment=#'";

pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// Where the data starts.
    pub end: usize,
    /// The rows between the header and the data.
    pub skipped: Vec<Vec<String>>,
    /// The first rows of data.
    pub sample: Vec<Vec<String>>,
    /// Where each of them ends.
    ends: Vec<usize>,
    /// Whether a row may have empty cells after its last.
    pub allows_trailing: bool,
}

pub struct PlacedField {
    pub field: Field,
    pub cell: usize,
    /// All the cells of a time that has several.
    pub parts: Option<Vec<usize>>,
}

/// The head of a file, as it reads in one dialect.
struct Reading {
    dialect: Dialect,
    /// Each row that is not empty, with its end.
    rows: Vec<(Vec<String>, usize)>,
}

fn line_length(text: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', text).map_or(text.len(), |at| at + 1)
}

/// Whether a row has just one empty cell more than `width`.
fn has_trailing_delimiter(row: &[String], width: usize) -> bool {
    row.len() == width + 1 && row[width].is_empty()
}

impl Reading {
    fn new(head: &[u8], dialect: Dialect, comment: Option<&str>) -> Self {
        let (mut cells, mut rows, mut end) = (Cells::new(dialect), Vec::new(), 0);
        while end < head.len() && rows.len() < SAMPLED_ROWS {
            let rest = &head[end..];
            if comment.is_some_and(|mark| rest.starts_with(mark.as_bytes())) {
                end += line_length(rest);
                continue;
            }
            let Ok(length) = cells.split_quoted(rest) else {
                end += line_length(rest);
                continue;
            };
            end += length;
            let row: Vec<String> = (0..cells.len()).map(|index| cells.get("", index).into()).collect();
            if row.iter().any(|cell| !cell.is_empty()) {
                rows.push((row, end));
            }
        }
        Self { dialect, rows }
    }

    fn searched(&self) -> impl Iterator<Item = &Vec<String>> {
        self.rows.iter().take(SEARCHED_ROWS).map(|(row, _)| row)
    }

    /// How many rows have `width` cells. Any text is a table of one column, so that counts for nothing.
    fn agreement(&self, width: usize) -> usize {
        self.searched().filter(|row| width > 1 && row.len() == width).count()
    }

    /// How well the rows fit a header that is not one of them.
    fn fit(&self, width: usize) -> (usize, usize) {
        (self.agreement(width), self.searched().filter(|row| has_trailing_delimiter(row, width)).count())
    }

    /// The first row of the usual width that is more than a title, and how many rows have that width.
    fn likely_header(&self) -> (usize, usize) {
        let widths = BTreeSet::from_iter(self.searched().map(Vec::len));
        let width = widths.into_iter().max_by_key(|&width| (self.agreement(width), width)).unwrap_or(1);
        let is_header = |row: &Vec<String>| row.len() == width && row.iter().skip(1).any(|cell| !cell.is_empty());
        let agreement = self.agreement(width);
        let is_usual = 2 * agreement >= self.searched().count();
        match self.searched().position(is_header) {
            Some(row) if is_usual => (row - usize::from(self.lies_under_header(row)), agreement),
            _ => (0, 0),
        }
    }

    /// Whether a row is data, and either it or the header above it ends in a delimiter that the other lacks.
    fn lies_under_header(&self, row: usize) -> bool {
        let [.., (above, _), (cells, _)] = &self.rows[..=row] else { return false };
        let is_full = above.iter().take(cells.len()).all(|cell| !cell.is_empty());
        is_full
            && (has_trailing_delimiter(cells, above.len()) || has_trailing_delimiter(above, cells.len()))
            && (looks_like_data(cells) || cells.iter().any(|cell| is_number(cell)))
    }

    fn header(&self, names: Vec<String>, first_row: usize) -> Header {
        let end = first_row.checked_sub(1).map_or(0, |row| self.rows[row].1);
        let (sample, ends) = self.rows[first_row..].iter().cloned().unzip();
        Header { dialect: self.dialect, names, end, skipped: Vec::new(), sample, ends, allows_trailing: false }
    }
}

/// Whether a row starts with a number or a date, or holds a time of day, as a header seldom does.
fn looks_like_data(row: &[String]) -> bool {
    let is_figures = |cell: &str| {
        cell.starts_with(|letter: char| letter.is_ascii_digit())
            && cell.bytes().all(|byte| byte.is_ascii_digit() || b" +,-./:TZ".contains(&byte))
    };
    row.iter().enumerate().any(|(index, cell)| is_figures(cell) && (index == 0 || cell.contains(':')))
}

/// The length of the comments and blank lines with which `text` starts.
fn leading_comments(text: &[u8], mark: &str) -> usize {
    let lines = text.split_inclusive(|byte| b"\r\n".contains(byte));
    lines.take_while(|line| line.starts_with(mark.as_bytes()) || line.trim_ascii().is_empty()).map(<[u8]>::len).sum()
}

fn is_all_comments(text: &[u8], mark: &str) -> bool {
    leading_comments(text, mark) == text.len()
}

fn name_by_place(cell: usize) -> String {
    format!("column_{}", cell + 1)
}

/// The item with the highest score, the first of them in a tie.
fn best<T, S: Ord>(items: impl IntoIterator<Item = T>, score: impl Fn(&T) -> S) -> Option<T> {
    items.into_iter().min_by_key(|item| Reverse(score(item)))
}

impl Header {
    /// Answers `None` if a longer head would help.
    pub fn find(request: &Request, options: &Options) -> Result<Option<Self>> {
        let Some(mut header) = Self::find_names(request, options)? else { return Ok(None) };
        let skip = usize::from(options.skip);
        if header.sample.len() < skip && !request.complete {
            return Ok(None);
        }
        header.skip_rows(skip.min(header.sample.len()));
        header.settle_trailing_delimiters(options.trailing, &request.wanted);
        if let Some(mark) = options.comment()?
            && request.complete
            && header.sample.is_empty()
            && is_all_comments(&request.head[header.end..], mark)
        {
            header.end = request.head.len();
        }
        Ok(Some(header))
    }

    fn skip_rows(&mut self, rows: usize) {
        self.skipped = self.sample.drain(..rows).collect();
        self.end = self.ends.drain(..rows).next_back().unwrap_or(self.end);
    }

    /// An empty cell too many could also come of a delimiter in a cell, so it is let pass only where that is usual.
    fn settle_trailing_delimiters(&mut self, stated: Option<bool>, wanted: &Wanted) {
        let is_by_place = wanted.fields.iter().any(|field| field.name.starts_with("column_"));
        if let [_, .., last] = &self.names[..]
            && last.is_empty()
            && !is_by_place
        {
            let width = self.names.len() - 1;
            let is_unused = self.sample.iter().all(|row| row.get(width).is_none_or(String::is_empty));
            let is_left_off = self.sample.iter().any(|row| row.len() == width);
            if is_unused && (is_left_off || wanted.all && !self.sample.is_empty() || stated == Some(true)) {
                self.names.pop();
                self.allows_trailing = true;
                return;
            }
        }
        let trailing = self.sample.iter().filter(|row| has_trailing_delimiter(row, self.names.len())).count();
        self.allows_trailing = stated.unwrap_or(self.sample.is_empty() || 2 * trailing > self.sample.len());
    }

    fn find_names(request: &Request, options: &Options) -> Result<Option<Self>> {
        let (head, wanted, comment) = (&request.head, &request.wanted.fields, options.comment()?);
        let may_lack = request.wanted.may_lack;
        let whole_lines =
            if request.complete { head.len() } else { memchr::memrchr2(b'\n', b'\r', head).map_or(0, |at| at + 1) };
        let listed = comment.and_then(|mark| comments::leading_fields(&head[..whole_lines], mark));
        let read = |dialect| Reading::new(&head[..whole_lines], dialect, comment);
        let readings: Vec<Reading> = options.dialects(listed.is_some())?.into_iter().map(read).collect();
        let rows = readings.iter().map(|reading| reading.rows.len()).max().unwrap_or(0);
        let likeliest = best(&readings, |reading| reading.likely_header().1).ok_or("there is no delimiter")?;

        if let Some(columns) = &options.columns {
            let names: Vec<String> = columns.split(',').map(|name| name.trim().into()).collect();
            let reading = best(&readings, |reading| reading.fit(names.len())).unwrap_or(likeliest);
            return Ok((rows > 0 || request.complete).then(|| reading.header(names, 0)));
        }
        if let Some(list) = listed {
            let names = |reading: &Reading| comments::names(list, reading.dialect.delimiter);
            let score = |reading: &&Reading| (reading.fit(names(reading).len()), names(reading).len());
            let reading = best(&readings, score).unwrap_or(likeliest);
            let mut header = reading.header(names(reading), 0);
            header.end = comment.map_or(0, |mark| leading_comments(&head[..whole_lines], mark));
            return Ok((rows > 0 || request.complete).then_some(header));
        }
        if request.complete && comment.is_some_and(|mark| is_all_comments(head, mark)) {
            return Ok(Some(likeliest.header(Vec::new(), 0)));
        }
        if request.complete && str::from_utf8(head).is_ok_and(|text| text.trim().is_empty()) {
            return Ok(Some(likeliest.header(Vec::new(), 0)));
        }
        let held = |row: &[String]| {
            let names = Names::of(row);
            wanted.iter().filter(|field| names.holds(&field.name)).count()
        };
        let candidates =
            readings.iter().flat_map(|reading| (0..reading.searched().count()).map(move |row| (reading, row)));
        let closest = best(candidates, |&(reading, row)| {
            let (cells, end) = &reading.rows[row];
            let is_title = cells.len() == 1 && likeliest.likely_header().1 > 1;
            let is_comment = cells[0].strip_prefix("# ").is_some_and(|text| !text.is_empty());
            (held(cells), !is_title && !is_comment, Reverse(*end), cells.len())
        });
        let closest = closest.filter(|&(reading, row)| held(&reading.rows[row].0) > 0);
        let is_certain = match closest {
            Some((reading, row)) => {
                let is_likeliest = std::ptr::eq(reading, likeliest) && likeliest.likely_header().0 == row;
                held(&reading.rows[row].0) == wanted.len()
                    || may_lack && is_likeliest && likeliest.likely_header().1 > 1
            }
            None => (wanted.is_empty() || may_lack) && likeliest.likely_header().1 > 1,
        };
        // A file that is still being written may not have more rows for a long time.
        let (likely_row, agreement) = likeliest.likely_header();
        let is_regular = agreement > 1 && likely_row + agreement == rows;
        let is_plainly_a_table = whole_lines == head.len()
            && rows > 1
            && match closest {
                Some((reading, row)) => is_regular && std::ptr::eq(reading, likeliest) && row == likely_row,
                None => {
                    let ends_in_data = likeliest.rows.last().is_some_and(|(cells, _)| looks_like_data(cells));
                    is_regular || wanted.is_empty() || ends_in_data
                }
            };
        if !is_certain && !is_plainly_a_table && !request.complete && rows < SEARCHED_ROWS {
            return Ok(None);
        }
        let (reading, row) = closest.unwrap_or((likeliest, likeliest.likely_header().0));
        let is_garbled = str::from_utf8(&head[..whole_lines]).is_err() || head.contains(&0);
        let is_guessed =
            closest.is_none() && (may_lack || wanted.iter().all(|field| field.name.starts_with("column_")));
        let is_marked = reading.rows.get(row).is_some_and(|(names, _)| names[0].starts_with('#'));
        let has_unread_list = comment.is_none() && comments::leading_fields(&head[..whole_lines], "#").is_some();
        let has_own_header = closest.is_some()
            || reading.rows.get(row).is_some_and(|(names, _)| is_guessed && !names.iter().any(|name| is_number(name)));
        match reading.rows.get(row) {
            _ if has_unread_list && (is_marked || !has_own_header) => Err(FIELDS_COMMENT.into()),
            // The true header may be a row that could not be read.
            Some(&(_, end)) if is_guessed && str::from_utf8(&head[..end]).is_err() => Err(NOT_UTF_8.into()),
            Some((names, _)) if is_guessed && looks_like_data(names) => Err(format!(
                "the first row, `{:.80}`, looks like data; name the columns with --set csv.columns=A,B,…. \
                 If it is the header, use one of its fields, as in --agg count:FIELD",
                names.join(", ")
            )
            .into()),
            Some((names, _)) if is_certain || !is_garbled => {
                let filled = |row: &[String]| row.iter().filter(|cell| !cell.is_empty()).count();
                if reading.rows[..row].iter().any(|(above, _)| filled(above) >= filled(names)) {
                    let (split, header) = (&request.split, names.join(", "));
                    millrace_sdk::warn!(
                        "{split}: the header is taken to be `{header:.80}`, so full rows above it are not read"
                    );
                }
                Ok(Some(reading.header(names.clone(), row + 1)))
            }
            _ if is_garbled => Err(NOT_UTF_8.into()),
            _ => Err("there is no header; name the columns with --set csv.columns=A,B,…".into()),
        }
    }

    /// Those of the schema.
    pub fn fields(&self, wanted: &Wanted) -> Result<Vec<PlacedField>> {
        let names = Names::of(&self.names);
        let mut fields = Vec::new();
        for field in &wanted.fields {
            let parts = names.joined(&field.name).filter(|_| field.ty == FieldType::Time);
            let first = names.exactly(&field.name).next().filter(|_| wanted.all);
            let cell = match parts.as_ref().map(|cells| cells[0]).or(first) {
                Some(cell) => Ok(cell),
                None => self.cell_of(&field.name, &names),
            };
            if cell.is_err() && wanted.may_lack && field.usage != FieldUse::Time && names.alike(&field.name).is_empty()
            {
                continue;
            }
            let advice =
                if field.ty == FieldType::Time { ". A time in several columns is named as in DATE+TIME" } else { "" };
            let cell = cell.map_err(|error| format!("{error}{advice}"))?;
            fields.push(PlacedField { field: from_text(field.clone()), cell, parts });
        }
        if wanted.all {
            let taken_cells = HashSet::<usize>::from_iter(fields.iter().map(|placed| placed.cell));
            let mut taken_names = HashSet::<String>::from_iter(fields.iter().map(|placed| placed.field.name.clone()));
            for (cell, name) in self.names.iter().enumerate().filter(|(cell, _)| !taken_cells.contains(cell)) {
                let is_usable = !name.is_empty() && !taken_names.contains(name);
                let name = if is_usable { name.clone() } else { name_by_place(cell) };
                taken_names.insert(name.clone());
                fields.push(PlacedField { field: Field::new(name, FieldType::Any), cell, parts: None });
            }
            fields.sort_by_key(|placed| placed.cell);
        }
        Ok(fields)
    }

    fn cell_of(&self, name: &str, names: &Names) -> Result<usize> {
        match (&Vec::from_iter(names.exactly(name))[..], names.alike(name)) {
            ([cell], _) | ([], [cell]) => Ok(*cell),
            _ if self.names.is_empty() => Ok(0),
            ([], []) => (0..self.names.len()).find(|&cell| name_by_place(cell) == name).ok_or_else(|| {
                let advice = "If that is no header, name the columns with --set csv.columns=A,B,…";
                format!("there is no field `{name}`; the header has: {:.2000}. {advice}", self.names.join(", ")).into()
            }),
            (_, cells) => {
                let places = Vec::from_iter(cells.iter().copied().map(name_by_place)).join(" or ");
                Err(format!("the header has `{name}` more than once; ask for {places} instead").into())
            }
        }
    }
}
