//! Lists of keys, each encoded once.
//!
//! A key's values are encoded one after another, each as a tag and its bytes. Checkpoints hold this
//! encoding and depend on its partitions, so neither may change.

use std::cmp::Ordering;

use millrace_sdk::nested_order;
use serde::{Deserialize, Serialize};

use super::partition::{PARTITION_BITS, partition_of_hash};
use super::{Column, Date, Decimal, Kind, PreciseTime, Table, Time, TimeOfDay, Value, make_room};

/// The tag of a value is its [`Kind`], but that of short text, which is never empty, is this plus its length.
const SHORT_TEXT: u8 = 8;
const LONGEST_SHORT_TEXT: usize = 200;
/// The numbers of these kinds are tags of short text, so theirs come after those.
const DATE: u8 = 0xF0;
const TIME_OF_DAY: u8 = 0xF1;
const PRECISE_TIME: u8 = 0xF2;
const JSON: u8 = 0xF3;
/// A tag and a length.
const LONGEST_HEADER: usize = 5;
/// The low byte of a code that refers to a long key.
const LONG: u8 = 0xFF;

/// A list of keys. A key of up to 16 bytes is its own code, so most need no memory of their own.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyList {
    /// For a long key: `LONG`, its length from bit 8 and its start in `long` from bit 64.
    pub codes: Vec<u128>,
    #[serde(with = "serde_bytes")]
    pub long: Vec<u8>,
}

impl KeyList {
    /// The keys of some rows. Empty text is the null key, and 2.0 the key 2.
    pub fn of(columns: &[&Column], rows: &[u32]) -> Self {
        let mut keys = Self::default();
        keys.extend(columns, rows);
        keys
    }

    pub fn extend(&mut self, columns: &[&Column], rows: &[u32]) {
        if let [column] = columns
            && let Some(wholes) = column.words(Kind::Whole)
        {
            return self.codes.extend(rows.iter().map(|&row| code_of_whole(wholes[row as usize])));
        }
        self.codes.reserve(rows.len());
        if let [column] = columns
            && let Some(texts) = column.texts()
        {
            for &row in rows {
                let code = self.adopt_text(texts.get(row as usize));
                self.codes.push(code);
            }
            return;
        }
        let pieces = Vec::from_iter(columns.iter().map(|column| pieces_of(column, rows)));
        if let [pieces] = &pieces[..]
            && !pieces.contains(&Piece::LONG)
        {
            return self.codes.extend(pieces.iter().map(|piece| piece.0));
        }
        for (index, &row) in rows.iter().enumerate() {
            let length: usize = pieces.iter().map(|pieces| pieces[index].length()).sum();
            if length <= 16 {
                let joined = pieces.iter().rev().map(|pieces| pieces[index]);
                self.codes.push(
                    joined.fold(0, |later: u128, piece| later.unbounded_shl(8 * piece.length() as u32) | piece.0),
                );
                continue;
            }
            let start = self.long.len();
            make_room(&mut self.long, length + 16);
            for (pieces, column) in pieces.iter().zip(columns) {
                match pieces[index] {
                    Piece::LONG => encode(column.get(row as usize), &mut self.long),
                    piece => {
                        self.long.extend_from_slice(&piece.0.to_le_bytes());
                        self.long.truncate(self.long.len() - 16 + piece.length());
                    }
                }
            }
            self.codes.push(self.code_from(start));
        }
    }

    /// The keys of all the rows of a table.
    pub fn of_table(table: &Table, columns: &[usize]) -> Self {
        let columns: Vec<&Column> = columns.iter().map(|&column| &table.columns[column]).collect();
        Self::of(&columns, &Vec::from_iter(0..table.len() as u32))
    }

    pub fn len(&self) -> usize {
        self.codes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn size(&self) -> usize {
        16 * self.codes.capacity() + self.long.capacity()
    }

    fn store(&mut self, bytes: &[u8]) -> u128 {
        let start = self.long.len();
        make_room(&mut self.long, bytes.len());
        self.long.extend_from_slice(bytes);
        self.code_from(start)
    }

    /// That of the long key which was stored last.
    fn code_from(&self, start: usize) -> u128 {
        (start as u128) << 64 | ((self.long.len() - start) as u128) << 8 | u128::from(LONG)
    }

    /// The code in this list for a key of one text.
    #[inline]
    pub fn adopt_text(&mut self, text: &[u8]) -> u128 {
        code_of_text(text).unwrap_or_else(|| {
            let start = self.long.len();
            make_room(&mut self.long, LONGEST_HEADER + text.len());
            encode_text(text, &mut self.long);
            self.code_from(start)
        })
    }

    #[inline]
    pub fn long_bytes(&self, code: u128) -> Option<&[u8]> {
        (code as u8 == LONG).then(|| &self.long[(code >> 64) as usize..][..(code as u64 >> 8) as usize])
    }

    /// The code in this list for a key of another.
    #[inline]
    pub fn adopt(&mut self, other: &Self, code: u128) -> u128 {
        other.long_bytes(code).map_or(code, |bytes| self.store(bytes))
    }

    pub fn take(&self, indexes: &[u32]) -> Self {
        let (mut taken, codes) = (Self::default(), &self.codes[..]);
        let codes = indexes.iter().map(move |&index| codes[index as usize]);
        taken.codes =
            if self.long.is_empty() { codes.collect() } else { codes.map(|code| taken.adopt(self, code)).collect() };
        taken
    }

    #[inline]
    fn with_bytes<R>(&self, index: u32, take: impl FnOnce(&[u8]) -> R) -> R {
        let code = self.codes[index as usize];
        take(self.long_bytes(code).unwrap_or(&code.to_le_bytes()))
    }

    /// The whole of a key as bytes, which are equal only for equal keys.
    pub fn encoded(&self, index: u32) -> Vec<u8> {
        self.with_bytes(index, <[u8]>::to_vec)
    }

    pub fn partitions(&self) -> impl Iterator<Item = u32> {
        self.codes.iter().map(|&code| self.partition_of(code))
    }

    /// That of a key that is given as its bytes, with or without the zeros at the end of its code.
    #[inline]
    pub fn hash_of_encoded(bytes: &[u8]) -> u64 {
        short_code(bytes).map_or_else(|| hash_of_long(bytes), hash_of_short)
    }

    /// A list of one key that is given in that way.
    pub fn of_encoded(bytes: &[u8]) -> Self {
        let mut list = Self::default();
        list.push_encoded(bytes);
        list
    }

    #[inline]
    pub fn push_encoded(&mut self, bytes: &[u8]) {
        let code = short_code(bytes).unwrap_or_else(|| self.store(bytes));
        self.codes.push(code);
    }

    /// Calls `take` with a key's bytes, without the zeros at the end of a short key's code.
    #[inline]
    pub fn with_trimmed<R>(&self, index: u32, take: impl FnOnce(&[u8]) -> R) -> R {
        let code = self.codes[index as usize];
        let short = code.to_le_bytes();
        take(self.long_bytes(code).unwrap_or(&short[..short.len() - code.leading_zeros() as usize / 8]))
    }

    #[inline]
    pub fn partition_of(&self, code: u128) -> u32 {
        partition_of_hash(self.hash_of(code))
    }

    /// A key's hash, which is the same in every process and release. Its highest bits are the key's partition.
    #[inline]
    pub fn hash_of(&self, code: u128) -> u64 {
        self.long_bytes(code).map_or_else(|| hash_of_short(code), hash_of_long)
    }

    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.codes.iter().map(|&code| self.hash_of(code))
    }

    /// Appends some keys' values to the key columns.
    pub fn write(&self, indexes: &[u32], columns: &mut [Column]) {
        for &index in indexes {
            self.with_bytes(index, |mut bytes| columns.iter_mut().for_each(|column| column.push(decode(&mut bytes))));
        }
    }

    /// Compares two keys of `count` values each.
    #[inline]
    pub fn compare(&self, a: u32, b: u32, count: usize) -> Ordering {
        let codes = [a, b].map(|index| self.codes[index as usize]);
        if count == 1 && codes.iter().all(|&code| code as u8 == Kind::Whole as u8) {
            return ((codes[0] >> 8) as i64).cmp(&((codes[1] >> 8) as i64));
        }
        self.with_bytes(a, |mut a| {
            self.with_bytes(b, |mut b| {
                (0..count)
                    .map(|_| decode(&mut a).compare(decode(&mut b)))
                    .find(|order| order.is_ne())
                    .unwrap_or(Ordering::Equal)
            })
        })
    }
}

/// A value's encoding, from the low byte on.
#[derive(Clone, Copy, PartialEq)]
struct Piece(u128);

impl Piece {
    /// It stands for any that takes over 16 bytes.
    const LONG: Self = Self(LONG as u128);

    #[inline(always)]
    fn of_word(tag: u8, word: i64) -> Self {
        Self(u128::from(word as u64) << 8 | u128::from(tag))
    }

    #[inline(always)]
    fn of(value: Value, bytes: &mut Vec<u8>) -> Self {
        let code = match value {
            Value::Text(text) => code_of_text(text.as_bytes()),
            Value::Date(date) => return Self::of_word(DATE, (date.0 as u32).into()),
            Value::Time(time) => return Self::of_word(Kind::Time as u8, time.0),
            Value::Whole(whole) if let Ok(word) = i64::try_from(whole) => Some(code_of_whole(word)),
            _ => {
                bytes.clear();
                encode(value, bytes);
                short_code(bytes)
            }
        };
        code.map_or(Self::LONG, Self)
    }

    /// In bytes. That of a long one is only known to be over 16.
    #[inline(always)]
    fn length(self) -> usize {
        const FIXED: [u8; 256] = {
            let (mut lengths, mut tag) = ([9; 256], SHORT_TEXT + 1);
            while tag < SHORT_TEXT + 16 {
                lengths[tag as usize] = tag - SHORT_TEXT + 1;
                tag += 1;
            }
            (lengths[Kind::Null as usize], lengths[Kind::Boolean as usize]) = (1, 2);
            (lengths[DATE as usize], lengths[PRECISE_TIME as usize], lengths[LONG as usize]) = (5, 13, 17);
            (lengths[Kind::Bytes as usize], lengths[JSON as usize]) = (0, 0);
            lengths
        };
        match FIXED[usize::from(self.0 as u8)] {
            0 => LONGEST_HEADER + usize::from((self.0 >> 8) as u8),
            length => length.into(),
        }
    }
}

fn pieces_of(column: &Column, rows: &[u32]) -> Vec<Piece> {
    if let Some(wholes) = column.words(Kind::Whole) {
        return rows.iter().map(|&row| Piece(code_of_whole(wholes[row as usize]))).collect();
    }
    if let Some(texts) = column.texts() {
        return rows.iter().map(|&row| code_of_text(texts.get(row as usize)).map_or(Piece::LONG, Piece)).collect();
    }
    let mut bytes = Vec::new();
    match column.dictionary().filter(|(entries, _)| entries.len() < rows.len()) {
        Some((entries, codes)) => {
            let pieces = Vec::from_iter(entries.iter().map(|entry| Piece::of(entry, &mut bytes)));
            rows.iter().map(|&row| pieces[codes[row as usize] as usize]).collect()
        }
        None => rows.iter().map(|&row| Piece::of(column.get(row as usize), &mut bytes)).collect(),
    }
}

#[inline]
fn short_code(bytes: &[u8]) -> Option<u128> {
    let mut short = [0; 16];
    short.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(u128::from_le_bytes(short))
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x243F_6A88_85A3_08D3) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn hash_of_short(code: u128) -> u64 {
    mix(mix(0, code as u64), (code >> 64) as u64).rotate_right(PARTITION_BITS)
}

#[inline]
fn hash_of_long(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let last = (!rest.is_empty()).then(|| rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    words.iter().map(|&word| u64::from_be_bytes(word)).chain(last).fold(0, mix).rotate_right(PARTITION_BITS)
}

#[inline(always)]
pub fn code_of_whole(whole: i64) -> u128 {
    u128::from(whole as u64) << 8 | Kind::Whole as u128
}

/// The number, if a code is that of a key of one whole number, with at most some nulls after it.
#[inline(always)]
pub fn whole_of(code: u128) -> Option<i64> {
    (code as u8 == Kind::Whole as u8 && code >> 72 == 0).then_some((code >> 8) as i64)
}

/// A long key without its first tag and length. For a key of one text, that is the text.
#[inline(always)]
pub fn without_header(bytes: &[u8]) -> &[u8] {
    &bytes[if bytes[0] == Kind::Text as u8 { LONGEST_HEADER } else { 1 }..]
}

/// Whether a long key of one value is this text.
#[inline(always)]
pub fn is_long_text(bytes: &[u8], text: &[u8]) -> bool {
    ((SHORT_TEXT + 1..DATE).contains(&bytes[0]) || bytes[0] == Kind::Text as u8)
        && are_same(without_header(bytes), text)
}

/// Like `==`, but without a call for the usual lengths of a long key.
#[inline(always)]
pub fn are_same(a: &[u8], b: &[u8]) -> bool {
    let ends = |bytes: &[u8]| Some([*bytes.first_chunk()?, *bytes.last_chunk()?].map(u128::from_ne_bytes));
    match (ends(a), ends(b)) {
        _ if a.len() != b.len() => false,
        (Some(own), Some(other)) if a.len() <= 32 => (own[0] ^ other[0]) | (own[1] ^ other[1]) == 0,
        _ => a == b,
    }
}

/// The code of a key of one text, unless it is long. It comes from two reads that overlap.
#[inline(always)]
pub fn code_of_text(text: &[u8]) -> Option<u128> {
    let (start, end, width): (u64, u64, usize) = match text.len() {
        8..16 => (u64::from_le_bytes(*text.first_chunk()?), u64::from_le_bytes(*text.last_chunk()?), 8),
        4..8 => (u32::from_le_bytes(*text.first_chunk()?).into(), u32::from_le_bytes(*text.last_chunk()?).into(), 4),
        2..4 => (u16::from_le_bytes(*text.first_chunk()?).into(), u16::from_le_bytes(*text.last_chunk()?).into(), 2),
        1 => (text[0].into(), 0, 1),
        0 => return Some(Kind::Null as u128),
        _ => return None,
    };
    let bytes = u128::from(start) | u128::from(end) << (8 * (text.len() - width));
    Some(bytes << 8 | u128::from(SHORT_TEXT + text.len() as u8))
}

/// Appends a value as a key has it.
#[inline]
pub fn encode(value: Value, bytes: &mut Vec<u8>) {
    match value {
        Value::Text("") => encode_exactly(Value::Null, bytes),
        Value::Json(json) => encode_exactly(Value::Json(&nested_order::canonical(json)), bytes),
        other => encode_exactly(other.canonical(), bytes),
    }
}

/// Appends a value as it is, where a key would have the one form of all that are equal to it.
#[inline]
pub fn encode_exactly(value: Value, bytes: &mut Vec<u8>) {
    let mut put = |tag: u8, parts: &[&[u8]]| {
        bytes.push(tag);
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
    };
    let tag = value.kind() as u8;
    match value {
        Value::Null => put(tag, &[]),
        Value::Text("") => put(tag, &[&0u32.to_le_bytes()]),
        Value::Text(text) => encode_text(text.as_bytes(), bytes),
        Value::Bytes(string) => put(tag, &[&(string.len() as u32).to_le_bytes(), string]),
        Value::Boolean(truth) => put(tag, &[&[truth.into()]]),
        Value::Whole(whole) => put(tag, &[&whole.to_le_bytes()[..if tag == Kind::Wide as u8 { 16 } else { 8 }]]),
        Value::Float(float) => put(tag, &[&float.to_le_bytes()]),
        Value::Time(time) => put(tag, &[&time.0.to_le_bytes()]),
        Value::Decimal(decimal) => put(tag, &[&decimal.to_bytes()]),
        Value::Date(date) => put(DATE, &[&date.0.to_le_bytes()]),
        Value::TimeOfDay(time) => put(TIME_OF_DAY, &[&time.0.to_le_bytes()]),
        Value::PreciseTime(PreciseTime { time, nanos }) => {
            put(PRECISE_TIME, &[&time.0.to_le_bytes(), &nanos.to_le_bytes()])
        }
        Value::Json(json) => put(JSON, &[&(json.len() as u32).to_le_bytes(), json.as_bytes()]),
    }
}

#[inline]
fn encode_text(text: &[u8], bytes: &mut Vec<u8>) {
    if text.len() <= LONGEST_SHORT_TEXT {
        bytes.push(SHORT_TEXT + text.len() as u8);
    } else {
        bytes.push(Kind::Text as u8);
        bytes.extend((text.len() as u32).to_le_bytes());
    }
    bytes.extend_from_slice(text);
}

#[inline]
pub fn decode<'a>(bytes: &mut &'a [u8]) -> Value<'a> {
    fn fixed<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
        bytes.split_off(..N).and_then(|taken| taken.try_into().ok()).unwrap_or([0; N])
    }
    let [tag] = fixed(bytes);
    let length = match Kind::ALL[..=usize::from(SHORT_TEXT)].get(usize::from(tag)) {
        Some(Kind::Null) => return Value::Null,
        Some(Kind::Boolean) => return Value::Boolean(fixed(bytes) == [1]),
        Some(Kind::Whole) => return i64::from_le_bytes(fixed(bytes)).into(),
        Some(Kind::Wide) => return i128::from_le_bytes(fixed(bytes)).into(),
        Some(Kind::Float) => return f64::from_le_bytes(fixed(bytes)).into(),
        Some(Kind::Time) => return Time(i64::from_le_bytes(fixed(bytes))).into(),
        Some(Kind::Text | Kind::Bytes) => u32::from_le_bytes(fixed(bytes)) as usize,
        Some(Kind::Decimal) => return Decimal::from_bytes(&fixed::<17>(bytes)).into(),
        _ if tag == DATE => return Date(i32::from_le_bytes(fixed(bytes))).into(),
        _ if tag == TIME_OF_DAY => return TimeOfDay(i64::from_le_bytes(fixed(bytes))).into(),
        _ if tag == PRECISE_TIME => {
            let time = Time(i64::from_le_bytes(fixed(bytes)));
            return PreciseTime { time, nanos: u32::from_le_bytes(fixed(bytes)) }.into();
        }
        _ if tag == JSON => u32::from_le_bytes(fixed(bytes)) as usize,
        _ => usize::from(tag - SHORT_TEXT),
    };
    let string = bytes.split_off(..length).unwrap_or_default();
    match tag {
        _ if tag == Kind::Bytes as u8 => string.into(),
        JSON => str::from_utf8(string).map_or(Value::Null, Value::Json),
        _ => str::from_utf8(string).ok().into(),
    }
}

#[cfg(test)]
#[path = "key_tests.rs"]
mod tests;
