//! Cuts bytes into records. A cutter keeps its place, so a record that arrives in pieces is scanned once.

mod lines;
mod wrapper;

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use memchr::{memchr, memchr2, memchr3};
use millrace_checkpoint::stored;
use millrace_data::{LONGEST_RECORD, Packed};
use millrace_sdk::{Framing, FramingDetails, LengthPrefix};
use serde::{Deserialize, Serialize};
use wrapper::InWrapper;

const MOST_RESCANNED: usize = 4096;

/// A stretch of the input.
pub struct Cut {
    pub length: usize,
    /// The record in it, unless it is only a separator or a blank line.
    pub record: Option<Range<usize>>,
    pub line_breaks: u64,
}

/// Where a cutter is between two records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Between {
    #[default]
    Records,
    /// In a JSON array.
    Elements,
    /// After a carriage return, to which a line feed may belong.
    HalvesOfLineBreak,
    /// In a JSON object that wraps the records.
    Tokens(InWrapper),
}

impl Between {
    pub fn store(self) -> stored::Between {
        match self {
            Self::Records => stored::Between::Records,
            Self::Elements => stored::Between::Elements,
            Self::HalvesOfLineBreak => stored::Between::HalvesOfLineBreak,
            Self::Tokens(position) => stored::Between::Tokens(position.store()),
        }
    }

    pub fn load(stored: stored::Between) -> Self {
        match stored {
            stored::Between::Records => Self::Records,
            stored::Between::Elements => Self::Elements,
            stored::Between::HalvesOfLineBreak => Self::HalvesOfLineBreak,
            stored::Between::Tokens(position) => Self::Tokens(InWrapper::load(position)),
        }
    }
}

pub struct Cutter {
    framing: Framing,
    escape: Option<u8>,
    comment: Option<String>,
    /// The names that lead to the records in a JSON wrapper; none if there is no wrapper.
    records_path: Vec<String>,
    /// One test that keeps the three fields above out of the usual way.
    has_details: bool,
    skips_holes: bool,
    pub between: Between,
    /// How far the unfinished record has been scanned, and what was found.
    scanned: usize,
    in_quotes: bool,
    depth: usize,
}

impl Cutter {
    /// In text, NUL bytes between records are passed over: they are the hole that a log gets when it is truncated
    /// under its writer.
    pub fn new(framing: Framing, details: &FramingDetails, is_text: bool, between: Between) -> Self {
        let mut cutter = Self {
            framing,
            escape: details.escape,
            comment: details.comment.clone(),
            records_path: details.records_path.iter().flat_map(|path| path.split('.')).map(Into::into).collect(),
            has_details: *details != FramingDetails::default(),
            skips_holes: false,
            between,
            scanned: 0,
            in_quotes: false,
            depth: 0,
        };
        cutter.skips_holes = is_text && cutter.counts_lines();
        cutter
    }

    pub fn counts_lines(&self) -> bool {
        !matches!(self.framing, Framing::FixedSize(_) | Framing::LengthPrefixed(_))
    }

    /// The lines at the start of `bytes` that need no thought, as most do, and their length in all.
    pub fn plain_lines(&mut self, bytes: &[u8], most: usize) -> (Packed, usize) {
        // The rest of a long record is not scanned again from its start.
        let is_plain =
            !self.has_details && !self.in_quotes && self.scanned < MOST_RESCANNED && self.between == Between::Records;
        let quoting = match self.framing {
            Framing::Lines if is_plain => None,
            Framing::QuotedLines { delimiter, quote } if is_plain => Some([delimiter, quote]),
            _ => return Default::default(),
        };
        let (spans, length) = lines::plain(&bytes[..bytes.len().min(LONGEST_RECORD)], quoting, most);
        if spans.is_empty() {
            return Default::default();
        }
        (self.scanned, self.depth) = (0, 0);
        (Packed::of_spans(bytes, &spans), length)
    }

    /// Cuts from the start of `bytes`. After `None`, the next call must bring the same bytes and more.
    #[inline]
    pub fn cut(&mut self, bytes: &[u8], at_end: bool) -> Result<Option<Cut>> {
        if bytes.is_empty() {
            return match self.between {
                Between::Elements if at_end => bail!("the JSON array has no closing `]`; the input may be cut short"),
                Between::Tokens(_) if at_end => bail!("the JSON around the records has no end; it may be cut short"),
                _ => Ok(None),
            };
        }
        if bytes[0] == 0 && self.skips_holes {
            return Ok(Some(hole(bytes)));
        }
        let cut = match self.framing {
            Framing::QuotedLines { delimiter, quote } if self.has_details => {
                self.escaped_line_or_comment(bytes, at_end, delimiter, quote)?
            }
            Framing::QuotedLines { delimiter, quote } => self.quoted_line(bytes, at_end, delimiter, quote, None)?,
            Framing::JsonValues if !self.records_path.is_empty() => self.wrapped_json(bytes, at_end)?,
            Framing::JsonValues => self.json_value(bytes, at_end),
            Framing::FixedSize(size) => sized(bytes, 0, size.into())?,
            Framing::LengthPrefixed(prefix) => {
                length(bytes, prefix)?.map_or(Ok(None), |(start, size)| sized(bytes, start, size))?
            }
            _ => self.line(bytes, at_end),
        };
        // An unfinished record may be followed by a carriage return, or led by its length.
        let size = cut.as_ref().map_or(bytes.len().saturating_sub(10), |cut| cut.record.as_ref().map_or(0, Range::len));
        if size > LONGEST_RECORD {
            bail!("a record is over the limit of 16 MiB{}", self.advice_on_long_record());
        }
        match cut {
            Some(_) => (self.scanned, self.in_quotes, self.depth) = (0, false, 0),
            None => ensure!(!at_end, "the input ends in the middle of a record"),
        }
        Ok(cut)
    }

    #[cold]
    fn advice_on_long_record(&self) -> &'static str {
        match self.framing {
            Framing::JsonValues if self.records_path.is_empty() => {
                "; if it wraps the events, name their array with --set json.records=PATH"
            }
            _ if self.in_quotes => "; a closing quote may be missing",
            _ => "",
        }
    }

    #[inline]
    fn line(&mut self, bytes: &[u8], at_end: bool) -> Option<Cut> {
        let found = memchr(b'\n', &bytes[self.scanned..]).map(|at| self.scanned + at);
        self.scanned = bytes.len();
        let end = found.or(at_end.then_some(bytes.len()))?;
        let line = bytes[..end].strip_suffix(b"\r").unwrap_or(&bytes[..end]);
        Some(Cut { length: (end + 1).min(bytes.len()), record: unless_blank(line), line_breaks: 1 })
    }

    #[inline(never)]
    fn escaped_line_or_comment(&mut self, bytes: &[u8], at_end: bool, delimiter: u8, quote: u8) -> Result<Option<Cut>> {
        let is_comment = self.comment.as_ref().is_some_and(|mark| bytes.starts_with(mark.as_bytes()));
        // No UTF-8 text has these bytes.
        let (delimiter, quote, escape) = if is_comment { (0xFE, 0xFF, None) } else { (delimiter, quote, self.escape) };
        self.quoted_line(bytes, at_end, delimiter, quote, escape)
    }

    #[inline(always)]
    fn quoted_line(
        &mut self,
        bytes: &[u8],
        at_end: bool,
        delimiter: u8,
        quote: u8,
        escape: Option<u8>,
    ) -> Result<Option<Cut>> {
        if matches!(self.between, Between::HalvesOfLineBreak) {
            self.between = Between::Records;
            if bytes[0] == b'\n' {
                return Ok(Some(Cut { length: 1, record: None, line_breaks: 0 }));
            }
        }
        let is_escaped = |at: usize| {
            escape.is_some_and(|escape| bytes[..at].iter().rev().take_while(|&&byte| byte == escape).count() % 2 == 1)
        };
        let end = loop {
            let rest = &bytes[self.scanned..];
            let found = if self.in_quotes { memchr(quote, rest) } else { memchr3(quote, b'\n', b'\r', rest) };
            let Some(at) = found.map(|at| self.scanned + at) else {
                self.scanned = bytes.len();
                ensure!(!(at_end && self.in_quotes), "a quoted cell has no closing quote{}", advice_on_quotes(bytes));
                if at_end { break bytes.len() } else { return Ok(None) }
            };
            if is_escaped(at) {
                self.scanned = at + 1;
                continue;
            }
            if bytes[at] != quote {
                break at;
            }
            // A quote opens only at the start of a cell, or right after one that closed, which doubles it.
            let opens = || {
                let before = bytes[..at].iter().rposition(|&byte| byte != b' ' || byte == delimiter);
                before.is_none_or(|before| bytes[before] == delimiter && !is_escaped(before))
            };
            let doubles = at > 0 && self.depth == at;
            self.depth = if self.in_quotes { at + 1 } else { 0 };
            self.in_quotes = !self.in_quotes && (doubles || opens());
            self.scanned = at + 1;
        };
        if bytes.get(end) == Some(&b'\r') {
            self.between = Between::HalvesOfLineBreak;
        }
        let inner_breaks = if self.scanned > 0 { line_feeds(&bytes[..end]) } else { 0 };
        Ok(Some(Cut {
            length: (end + 1).min(bytes.len()),
            record: unless_blank(&bytes[..end]),
            line_breaks: 1 + inner_breaks,
        }))
    }

    fn json_value(&mut self, bytes: &[u8], at_end: bool) -> Option<Cut> {
        let gap = bytes.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',').count();
        let separator = match (bytes[0], self.between) {
            (b'[', Between::Records) => Some((1, Between::Elements)),
            (b']', Between::Elements) => Some((1, Between::Records)),
            _ => (gap > 0).then_some((gap, self.between)),
        };
        if let Some((length, between)) = separator {
            self.between = between;
            return Some(Cut { length, record: None, line_breaks: line_feeds(&bytes[..length]) });
        }
        self.json_record(bytes, at_end)
    }

    #[inline]
    fn json_record(&mut self, bytes: &[u8], at_end: bool) -> Option<Cut> {
        let end = match bytes[0] {
            b'{' | b'[' | b'"' => self.json_end(bytes)?,
            _ => {
                let from = self.scanned.max(1);
                self.scanned = bytes.len();
                let found =
                    bytes[from..].iter().position(|byte| byte.is_ascii_whitespace() || b",[]{\"".contains(byte));
                found.map(|at| from + at).or(at_end.then_some(bytes.len()))?
            }
        };
        Some(Cut { length: end, record: Some(0..end), line_breaks: line_feeds(&bytes[..end]) })
    }

    /// The end of the object, array or string at the start of `bytes`.
    fn json_end(&mut self, bytes: &[u8]) -> Option<usize> {
        while self.scanned < bytes.len() {
            if self.in_quotes {
                let rest = &bytes[self.scanned..];
                self.scanned += memchr2(b'"', b'\\', rest).unwrap_or(rest.len() - 1);
            }
            self.scanned += 1;
            match (bytes[self.scanned - 1], self.in_quotes) {
                (b'\\', true) => self.scanned += 1,
                (b'"', _) => self.in_quotes = !self.in_quotes,
                (b'{' | b'[', false) => self.depth += 1,
                (b'}' | b']', false) => self.depth -= 1,
                _ => {}
            }
            if self.depth == 0 && !self.in_quotes {
                return Some(self.scanned);
            }
        }
        None
    }
}

#[cold]
fn hole(bytes: &[u8]) -> Cut {
    Cut { length: bytes.iter().take_while(|&&byte| byte == 0).count(), record: None, line_breaks: 0 }
}

#[cold]
fn advice_on_quotes(row: &[u8]) -> &'static str {
    match memchr::memmem::find(row, b"\\\"") {
        Some(_) => "; if a backslash escapes quotes in this file, add --set 'csv.escape=\\'",
        None => "",
    }
}

#[inline]
fn unless_blank(line: &[u8]) -> Option<Range<usize>> {
    (!line.iter().all(u8::is_ascii_whitespace)).then_some(0..line.len())
}

pub fn line_feeds(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

fn sized(bytes: &[u8], start: usize, size: u64) -> Result<Option<Cut>> {
    ensure!(size <= LONGEST_RECORD as u64, "a record of {size} bytes is over the limit of 16 MiB");
    let end = start + size as usize;
    Ok((end <= bytes.len()).then_some(Cut { length: end, record: Some(start..end), line_breaks: 0 }))
}

/// The length of the prefix at the start of `bytes`, and the length that it gives.
fn length(bytes: &[u8], prefix: LengthPrefix) -> Result<Option<(usize, u64)>> {
    Ok(match prefix {
        LengthPrefix::U8 => Some((1, bytes[0].into())),
        LengthPrefix::U16Be => bytes.first_chunk().map(|&prefix| (2, u16::from_be_bytes(prefix).into())),
        LengthPrefix::U16Le => bytes.first_chunk().map(|&prefix| (2, u16::from_le_bytes(prefix).into())),
        LengthPrefix::U32Be => bytes.first_chunk().map(|&prefix| (4, u32::from_be_bytes(prefix).into())),
        LengthPrefix::U32Le => bytes.first_chunk().map(|&prefix| (4, u32::from_le_bytes(prefix).into())),
        LengthPrefix::Varint => {
            let width = bytes.iter().take(9).position(|byte| byte & 0x80 == 0).map(|last| last + 1);
            ensure!(width.is_some() || bytes.len() < 9, "a record's length is over the limit of 16 MiB");
            width.map(|width| (width, bytes[..width].iter().rfold(0, |size, byte| size << 7 | u64::from(byte & 0x7F))))
        }
    })
}

#[cfg(test)]
#[path = "cut_tests.rs"]
mod tests;
