//! Finds the header and the delimiter.

use std::cmp::Reverse;

use millrace_sdk::{Field, FieldType, Request, Result, Wanted};

use plugin_shared::from_text;

use crate::cells::Cells;

/// The header is sought in this many rows, and the decimal mark in those that follow it.
const SEARCHED_ROWS: usize = 100;
const SAMPLED_ROWS: usize = 1000;
const NOT_UTF_8: &str = "the text is not UTF-8; name its encoding, as in --encoding windows-1252";

pub struct Header {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// Where the data starts.
    pub end: usize,
    /// The first rows of data.
    pub sample: Vec<Vec<String>>,
}

/// The head of a file, as it reads under one delimiter.
struct Reading {
    delimiter: u8,
    /// Each row that is not empty, with its end.
    rows: Vec<(Vec<String>, usize)>,
}

impl Reading {
    fn new(head: &[u8], delimiter: u8, quotes: bool) -> Self {
        let (mut cells, mut rows, mut end) = (Cells::new(delimiter, quotes), Vec::new(), 0);
        while end < head.len() && rows.len() < SAMPLED_ROWS {
            let rest = &head[end..];
            let Ok(length) = cells.split_quoted(rest) else {
                end += memchr::memchr2(b'\n', b'\r', rest).map_or(rest.len(), |at| at + 1);
                continue;
            };
            end += length;
            let row: Vec<String> = (0..cells.len()).map(|index| cells.get("", index).into()).collect();
            if row.iter().any(|cell| !cell.is_empty()) {
                rows.push((row, end));
            }
        }
        Self { delimiter, rows }
    }

    fn searched(&self) -> impl Iterator<Item = &Vec<String>> {
        self.rows.iter().take(SEARCHED_ROWS).map(|(row, _)| row)
    }

    /// How many rows have `width` cells. Any text is a table of one column, so that counts for nothing.
    fn agreement(&self, width: usize) -> usize {
        self.searched().filter(|row| width > 1 && row.len() == width).count()
    }

    /// The first row of the usual width that is more than a title, and how many rows have that width.
    fn likely_header(&self) -> (usize, usize) {
        let width = self.searched().map(Vec::len).max_by_key(|&width| (self.agreement(width), width)).unwrap_or(1);
        let is_header = |row: &Vec<String>| row.len() == width && row.iter().skip(1).any(|cell| !cell.is_empty());
        let agreement = self.agreement(width);
        let is_usual = 2 * agreement >= self.searched().count();
        self.searched().position(is_header).filter(|_| is_usual).map_or((0, 0), |row| (row, agreement))
    }

    fn header(&self, names: Vec<String>, first_row: usize) -> Header {
        let end = first_row.checked_sub(1).map_or(0, |row| self.rows[row].1);
        let sample = self.rows[first_row..].iter().map(|(row, _)| row.clone()).collect();
        Header { delimiter: self.delimiter, names, end, sample }
    }
}

pub fn same_name(cell: &str, name: &str) -> bool {
    cell.trim().to_lowercase() == name.trim().to_lowercase()
}

/// The cells of the two columns that a name such as `date+time` joins.
fn joined(row: &[String], name: &str) -> Option<[usize; 2]> {
    let (first, second) = name.split_once('+').filter(|_| !row.iter().any(|cell| same_name(cell, name)))?;
    let [first, second] = [first, second].map(|part| row.iter().position(|cell| same_name(cell, part)));
    Some([first?, second?])
}

/// Whether a row starts with a number or a date, or holds a time of day, as a header seldom does.
fn looks_like_data(row: &[String]) -> bool {
    let is_figures = |cell: &str| {
        cell.starts_with(|letter: char| letter.is_ascii_digit())
            && cell.bytes().all(|byte| byte.is_ascii_digit() || b" +,-./:TZ".contains(&byte))
    };
    row.iter().enumerate().any(|(index, cell)| is_figures(cell) && (index == 0 || cell.contains(':')))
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
    pub fn find(request: &Request, delimiters: &[u8], quotes: bool, columns: Option<&str>) -> Result<Option<Self>> {
        let (head, wanted) = (&request.head, &request.wanted.fields);
        let whole_lines =
            if request.complete { head.len() } else { memchr::memrchr2(b'\n', b'\r', head).map_or(0, |at| at + 1) };
        let readings: Vec<Reading> =
            delimiters.iter().map(|&byte| Reading::new(&head[..whole_lines], byte, quotes)).collect();
        let rows = readings.iter().map(|reading| reading.rows.len()).max().unwrap_or(0);
        let likeliest = best(&readings, |reading| reading.likely_header().1).ok_or("there is no delimiter")?;

        if let Some(columns) = columns {
            let names: Vec<String> = columns.split(',').map(|name| name.trim().into()).collect();
            let reading = best(&readings, |reading| reading.agreement(names.len())).unwrap_or(likeliest);
            return Ok((rows > 0 || request.complete).then(|| reading.header(names, 0)));
        }
        if request.complete && str::from_utf8(head).is_ok_and(|text| text.trim().is_empty()) {
            return Ok(Some(likeliest.header(Vec::new(), 0)));
        }
        let holds =
            |row: &[String], name: &str| row.iter().any(|cell| same_name(cell, name)) || joined(row, name).is_some();
        let held = |row: &[String]| wanted.iter().filter(|field| holds(row, &field.name)).count();
        let candidates =
            readings.iter().flat_map(|reading| (0..reading.searched().count()).map(move |row| (reading, row)));
        let closest = best(candidates, |&(reading, row)| {
            let (cells, end) = &reading.rows[row];
            let is_title = cells.len() == 1 && likeliest.likely_header().1 > 1;
            (held(cells), !is_title, Reverse(*end), cells.len())
        });
        let closest = closest.filter(|&(reading, row)| held(&reading.rows[row].0) > 0);
        let is_certain = match closest {
            Some((reading, row)) => held(&reading.rows[row].0) == wanted.len(),
            None => wanted.is_empty() && likeliest.likely_header().1 > 1,
        };
        if !is_certain && !request.complete && rows < SEARCHED_ROWS {
            return Ok(None);
        }
        let (reading, row) = closest.unwrap_or((likeliest, likeliest.likely_header().0));
        let is_garbled = str::from_utf8(&head[..whole_lines]).is_err() || head.contains(&0);
        let is_guessed = closest.is_none() && wanted.iter().all(|field| field.name.starts_with("column_"));
        match reading.rows.get(row) {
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

    /// The schema, with the cell of each field.
    pub fn fields(&self, wanted: &Wanted) -> Result<Vec<(Field, usize)>> {
        let mut fields = Vec::new();
        for field in &wanted.fields {
            let cell = self.joined(field).map_or_else(|| self.cell_of(&field.name), |[date, _]| Ok(date));
            let advice =
                if field.ty == FieldType::Time { ". A date and a time in two columns are DATE+TIME" } else { "" };
            fields.push((from_text(field.clone()), cell.map_err(|error| format!("{error}{advice}"))?));
        }
        if wanted.all {
            for (cell, name) in self.names.iter().enumerate() {
                if fields.iter().all(|&(_, taken)| taken != cell) {
                    let is_usable = !name.is_empty() && fields.iter().all(|(field, _)| field.name != *name);
                    let name = if is_usable { name.clone() } else { name_by_place(cell) };
                    fields.push((Field::new(name, FieldType::Any), cell));
                }
            }
            fields.sort_by_key(|&(_, cell)| cell);
        }
        Ok(fields)
    }

    /// The cells of a time's date and of its time of day, if it has two.
    pub fn joined(&self, field: &Field) -> Option<[usize; 2]> {
        joined(&self.names, &field.name).filter(|_| field.ty == FieldType::Time)
    }

    fn cell_of(&self, name: &str) -> Result<usize> {
        let cells = |test: fn(&str, &str) -> bool| {
            Vec::from_iter((0..self.names.len()).filter(|&cell| test(&self.names[cell], name)))
        };
        match (&cells(|a, b| a == b)[..], &cells(same_name)[..]) {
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
