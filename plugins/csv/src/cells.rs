//! Splits a row into cells.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use millrace_sdk::Result;
use plugin_shared::scan::{WIDTH, equal, marked};

pub struct Cells {
    pub delimiter: u8,
    /// Without them, a quote is a character like any other.
    quotes: bool,
    reader: Reader,
    /// Where each cell ends: in the row itself, or in `unquoted` if the row has quotes. One byte lies between cells.
    ends: Vec<usize>,
    unquoted: Option<String>,
}

impl Cells {
    pub fn new(delimiter: u8, quotes: bool) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self { delimiter, quotes, reader, ends: Vec::new(), unquoted: None }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn has_quotes(&self) -> bool {
        self.unquoted.is_some()
    }

    /// A cell of the row last split. Spaces around it are dropped, unless they are inside its quotes.
    #[inline(always)]
    pub fn get<'a>(&'a self, row: &'a str, index: usize) -> &'a str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        let cell = self.unquoted.as_deref().unwrap_or(row).get(start..self.ends[index]).unwrap_or_default();
        match cell.as_bytes() {
            [..=b' ', ..] | [.., ..=b' '] if self.unquoted.is_none() => cell.trim_ascii(),
            _ => cell,
        }
    }

    #[inline(always)]
    pub fn split(&mut self, row: &str) -> Result<()> {
        if self.unquoted.is_none() && split_like_last(row.as_bytes(), self.delimiter, &mut self.ends) {
            return Ok(());
        }
        self.split_any(row.as_bytes())
    }

    #[inline(never)]
    fn split_any(&mut self, row: &[u8]) -> Result<()> {
        if self.split_plain(row) {
            self.unquoted = None;
        } else if self.split_quoted(row)? < row.len() {
            return Err("the row has a line break outside quotes".into());
        }
        Ok(())
    }

    /// Answers false if the row has a quote.
    #[inline(always)]
    fn split_plain(&mut self, row: &[u8]) -> bool {
        self.ends.clear();
        find_ends(row, self.delimiter, |end| {
            self.ends.push(end);
            true
        })
    }

    /// Splits the first row of `text`, and returns its length with the first byte of its line break.
    #[inline(never)]
    pub fn split_quoted(&mut self, text: &[u8]) -> Result<usize> {
        self.ends.clear();
        let mut cells = self.unquoted.take().unwrap_or_default().into_bytes();
        cells.clear();
        let mut rest = text;
        loop {
            let padding = rest.iter().take_while(|&&byte| byte == b' ' && byte != self.delimiter).count();
            rest = &rest[padding..];
            if self.quotes && rest.first() == Some(&b'"') {
                rest = self.unquote(rest, &mut cells)?;
            } else {
                let end = memchr::memchr3(self.delimiter, b'\r', b'\n', rest).unwrap_or(rest.len());
                cells.extend_from_slice(rest[..end].trim_ascii());
                rest = &rest[end..];
            }
            self.ends.push(cells.len());
            cells.push(b' ');
            if rest.split_off_first() != Some(&self.delimiter) {
                self.unquoted = Some(String::from_utf8(cells)?);
                return Ok(text.len() - rest.len());
            }
        }
    }

    /// Appends the quoted cell at the start of `text`, and returns what follows it.
    fn unquote<'a>(&mut self, text: &'a [u8], cells: &mut Vec<u8>) -> Result<&'a [u8]> {
        self.reader.reset();
        let (mut buffer, mut end) = ([0; 256], 0);
        while end < text.len() {
            let (result, read, written) = self.reader.read_field(&text[end..], &mut buffer);
            cells.extend_from_slice(&buffer[..written]);
            end += read;
            if let ReadFieldResult::Field { .. } = result {
                end -= 1;
                break;
            }
        }
        // The reader forgives stray quotes, which may have swallowed whole rows.
        let cell = text[..end].trim_ascii_end();
        if !cell.ends_with(b"\"") || cell.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
            return Err("a quoted cell has no closing quote, or text after it; \
                        if quotes are plain text in this file, add --set csv.quotes=false"
                .into());
        }
        cells.truncate(cells.len() - (end - cell.len()));
        Ok(&text[end..])
    }
}

/// Splits a row that has no quote and as many cells as `ends`. It makes no calls, and so keeps its state in registers.
#[inline(never)]
fn split_like_last(row: &[u8], delimiter: u8, ends: &mut [usize]) -> bool {
    let mut places = ends.iter_mut();
    row.len() >= WIDTH
        && find_ends(row, delimiter, |end| places.next().map(|place| *place = end).is_some())
        && places.len() == 0
}

/// Gives the end of each cell to `take`. Answers false at a quote, or once `take` does.
#[inline(always)]
fn find_ends(row: &[u8], delimiter: u8, mut take: impl FnMut(usize) -> bool) -> bool {
    let mut at = 0;
    while at < row.len() {
        if marked(row, at, |block| equal(block, b'"')) != 0 {
            return false;
        }
        let mut delimiters = marked(row, at, |block| equal(block, delimiter));
        while delimiters != 0 {
            if !take(at + delimiters.trailing_zeros() as usize) {
                return false;
            }
            delimiters &= delimiters - 1;
        }
        at += WIDTH;
    }
    take(row.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(row: &str) -> Result<Vec<String>> {
        let mut cells = Cells::new(b',', true);
        cells.split(row)?;
        Ok((0..cells.len()).map(|index| cells.get(row, index).into()).collect())
    }

    #[test]
    fn quotes_keep_delimiters_spaces_and_line_breaks() {
        assert_eq!(split("a , \" b,\n\"\"c\"\"\" ,5\" nail,\"\",").unwrap(), ["a", " b,\n\"c\"", "5\" nail", "", ""]);
    }

    #[test]
    fn a_row_is_split_alike_after_any_other() {
        let rows = [
            "a,b",
            "a long first cell,b",
            "a long first cell,b,c",
            "a long first cell,\"b,c\"",
            "a long and only cell",
        ];
        for (before, row) in rows.into_iter().flat_map(|before| rows.map(|row| (before, row))) {
            let mut cells = Cells::new(b',', true);
            cells.split(before).and_then(|()| cells.split(row)).unwrap();
            assert_eq!(Vec::from_iter((0..cells.len()).map(|index| cells.get(row, index))), split(row).unwrap());
        }
    }

    #[test]
    fn stray_quotes_are_refused() {
        for row in ["\"a", "\"a\"b,c", "\"a\"\"", "1,\"a\n2,\"b"] {
            assert!(split(row).is_err(), "{row}");
        }
    }
}
