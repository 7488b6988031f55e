//! Cuts bytes into records. A cutter keeps its place, so a record that arrives in pieces is scanned once.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use memchr::{memchr, memchr2, memchr3};
use millrace_sdk::{Framing, LengthPrefix};
use serde::{Deserialize, Serialize};

use super::LONGEST_RECORD;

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
}

pub struct Cutter {
    framing: Framing,
    pub between: Between,
    /// How far the unfinished record has been scanned, and what was found.
    scanned: usize,
    in_quotes: bool,
    depth: usize,
}

impl Cutter {
    pub fn new(framing: Framing, between: Between) -> Self {
        Self { framing, between, scanned: 0, in_quotes: false, depth: 0 }
    }

    pub fn counts_lines(&self) -> bool {
        !matches!(self.framing, Framing::FixedSize(_) | Framing::LengthPrefixed(_))
    }

    /// Cuts from the start of `bytes`. After `None`, the next call must bring the same bytes and more.
    #[inline]
    pub fn cut(&mut self, bytes: &[u8], at_end: bool) -> Result<Option<Cut>> {
        if bytes.is_empty() {
            ensure!(
                !at_end || self.between != Between::Elements,
                "the JSON array has no closing `]`; the input may be cut short"
            );
            return Ok(None);
        }
        let cut = match self.framing {
            Framing::QuotedLines { delimiter, quote } => self.quoted_line(bytes, at_end, delimiter, quote)?,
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
            bail!(
                "a record is over the limit of 16 MiB{}",
                if self.in_quotes { "; a closing quote may be missing" } else { "" }
            );
        }
        match cut {
            Some(_) => (self.scanned, self.in_quotes, self.depth) = (0, false, 0),
            None => ensure!(!at_end, "the input ends in the middle of a record"),
        }
        Ok(cut)
    }

    #[inline]
    fn line(&mut self, bytes: &[u8], at_end: bool) -> Option<Cut> {
        let found = memchr(b'\n', &bytes[self.scanned..]).map(|at| self.scanned + at);
        self.scanned = bytes.len();
        let end = found.or(at_end.then_some(bytes.len()))?;
        let line = bytes[..end].strip_suffix(b"\r").unwrap_or(&bytes[..end]);
        Some(Cut { length: (end + 1).min(bytes.len()), record: unless_blank(line), line_breaks: 1 })
    }

    #[inline]
    fn quoted_line(&mut self, bytes: &[u8], at_end: bool, delimiter: u8, quote: u8) -> Result<Option<Cut>> {
        if std::mem::take(&mut self.between) == Between::HalvesOfLineBreak && bytes[0] == b'\n' {
            return Ok(Some(Cut { length: 1, record: None, line_breaks: 0 }));
        }
        let end = loop {
            let rest = &bytes[self.scanned..];
            let found = if self.in_quotes { memchr(quote, rest) } else { memchr3(quote, b'\n', b'\r', rest) };
            let Some(at) = found.map(|at| self.scanned + at) else {
                self.scanned = bytes.len();
                ensure!(!(at_end && self.in_quotes), "a quoted cell has no closing quote");
                if at_end { break bytes.len() } else { return Ok(None) }
            };
            if bytes[at] != quote {
                break at;
            }
            // A quote opens only at the start of a cell, or right after one that closed, which doubles it.
            let opens = || {
                bytes[..at]
                    .iter()
                    .rfind(|&&byte| byte != b' ' || byte == delimiter)
                    .is_none_or(|&byte| byte == delimiter)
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
