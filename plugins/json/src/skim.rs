//! Finds the wanted fields of an ordinary record in one pass. It takes only what it can see is
//! valid JSON, and leaves the rest, with the wording of errors, to serde_json.

use plugin_shared::scan::{Block, below, equal, first_marked};

use crate::paths::{Found, Member, Paths, may_hold_json};
use crate::shape::{Leaf, Shape};

const DEEPEST: usize = 32;
const LONGEST_SHAPE: usize = 1 << 20;
/// Of the records that lack the known shape, one in this many gives the next. Learning one takes time.
const LEARN_EVERY: u32 = 32;

#[derive(Default)]
pub struct Skimmer {
    shape: Shape,
    misfits: u32,
}

impl Skimmer {
    /// Answers whether it has read the record. Without `allows_others`, all the names at its top must be wanted.
    #[inline]
    pub fn skim(&mut self, json: &[u8], paths: &Paths, found: &mut Found, allows_others: bool) -> bool {
        self.shape.read(json, found) || self.walk(json, paths, found, allows_others)
    }

    #[inline(never)]
    fn walk(&mut self, json: &[u8], paths: &Paths, found: &mut Found, allows_others: bool) -> bool {
        found.clear();
        let leaves = (self.misfits == 0 && json.len() <= LONGEST_SHAPE).then(Vec::new);
        self.misfits = (self.misfits + 1) % LEARN_EVERY;
        let mut walk = Walk { json, found, allows_others, leaves };
        let is_read = json.first() == Some(&b'{') && walk.object(0, paths, 0) == Some(json.len());
        if let Some(leaves) = walk.leaves.filter(|_| is_read) {
            self.shape = Shape::of(json, &leaves);
        }
        is_read
    }
}

struct Walk<'a> {
    json: &'a [u8],
    found: &'a mut Found,
    allows_others: bool,
    /// While the record's shape is being learnt.
    leaves: Option<Vec<Leaf>>,
}

/// Each method, like the functions below, takes the index of something and returns the index after it.
impl Walk<'_> {
    fn object(&mut self, open: usize, paths: &Paths, depth: usize) -> Option<usize> {
        let json = self.json;
        let (mut at, mut byte) = token(json, open + 1)?;
        if byte == b'}' {
            return Some(at + 1);
        }
        loop {
            // A name with an escape ends early here, and so not in a quote.
            let end = first_marked(json, at + 1, ends_plain_text);
            let (colon, after_name) = token(json, end + 1)?;
            if byte != b'"' || json[end] != b'"' || after_name != b':' {
                return None;
            }
            let member = paths.get(&json[at + 1..end]);
            if member.is_none() && depth == 0 && !self.allows_others {
                return None;
            }
            let end = self.value(token(json, colon + 1)?, member, depth)?;
            (at, byte) = match token(json, end)? {
                (comma, b',') => token(json, comma + 1)?,
                (close, last) => return (last == b'}').then_some(close + 1),
            };
        }
    }

    fn array(&mut self, open: usize, depth: usize) -> Option<usize> {
        let mut next = token(self.json, open + 1)?;
        if next.1 == b']' {
            return Some(next.0 + 1);
        }
        loop {
            next = match token(self.json, self.value(next, None, depth)?)? {
                (comma, b',') => token(self.json, comma + 1)?,
                (close, last) => return (last == b']').then_some(close + 1),
            };
        }
    }

    #[inline(always)]
    fn value(&mut self, (at, first): (usize, u8), member: Option<&Member>, depth: usize) -> Option<usize> {
        let (field, inner) = member.map_or((None, Paths::NONE), |member| (member.field, &member.inner));
        // An array's length varies, so a shape leaves it open, as it does an object that is wanted whole.
        let is_leaf = inner.is_empty() && (first != b'{' || field.is_some());
        let earlier_leaves = self.leaves.as_ref().map_or(0, Vec::len);
        let end = match first {
            b'{' if depth < DEEPEST => self.object(at, inner, depth + 1)?,
            b'[' if depth < DEEPEST && inner.is_empty() => self.array(at, depth + 1)?,
            b'"' if !inner.is_empty() && may_hold_json(&self.json[at + 1..]) => return None,
            _ => scalar(self.json, at, &mut self.found.has_escapes)?,
        };
        if let Some(field) = field {
            self.found.set(field, at..end);
        }
        match &mut self.leaves {
            Some(leaves) if is_leaf => {
                leaves.truncate(earlier_leaves);
                leaves.push((at..end, field));
            }
            // A shape has no place for an object that is wanted both whole and in part, or for a string to look into.
            Some(_) if field.is_some() || !matches!(first, b'{' | b'[') => self.leaves = None,
            _ => {}
        }
        Some(end)
    }
}

/// An array or an object in which nothing is wanted.
#[inline(never)]
pub fn nested(json: &[u8], at: usize, found: &mut Found) -> Option<usize> {
    let first = *json.get(at).filter(|first| matches!(first, b'[' | b'{'))?;
    Walk { json, found, allows_others: true, leaves: None }.value((at, first), None, 1)
}

/// A string, a number, a boolean or null.
#[inline(always)]
pub fn scalar(json: &[u8], at: usize, has_escapes: &mut bool) -> Option<usize> {
    let first = *json.get(at)?;
    if first == b'"' {
        let end = first_marked(json, at + 1, ends_plain_text);
        if *json.get(end)? == b'"' {
            return Some(end + 1);
        }
        *has_escapes = true;
        return escapes(json, end);
    }
    if first.is_ascii_digit() { number(json, at, first) } else { other_scalar(json, at) }
}

#[inline(always)]
fn other_scalar(json: &[u8], at: usize) -> Option<usize> {
    match json[at..] {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
        [b'-', digit @ b'0'..=b'9', ..] => number(json, at + 1, digit),
        _ => None,
    }
}

/// The rest of a string, from its first escape.
#[inline(always)]
fn escapes(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let length = match &json[at..] {
            [b'"', ..] => return Some(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        at = first_marked(json, at + length, ends_plain_text);
    }
}

#[inline(always)]
fn ends_plain_text(block: Block) -> Block {
    equal(block, b'"') | equal(block, b'\\') | below(block, b' ')
}

/// The next byte that is not a space, with its index.
#[inline(always)]
fn token(json: &[u8], mut at: usize) -> Option<(usize, u8)> {
    let mut byte = *json.get(at)?;
    while byte <= b' ' && matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
        byte = *json.get(at)?;
    }
    Some((at, byte))
}

/// A number from its first digit. Something must follow it, as in any object.
#[inline(always)]
fn number(json: &[u8], at: usize, first: u8) -> Option<usize> {
    let digits =
        |from| Some(first_marked(json, from, |block| !below(block - Block::splat(b'0'), 10))).filter(|&end| end > from);
    let mut end = if first == b'0' { at + 1 } else { digits(at)? };
    if *json.get(end)? == b'.' {
        end = digits(end + 1)?;
    }
    if matches!(json.get(end)?, b'e' | b'E') {
        end = digits(end + 1 + usize::from(matches!(json.get(end + 1)?, b'+' | b'-')))?;
    }
    Some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORDS: [&str; 4] = [
        r#"{"a":"2024-03-01T10:00:00.000Z","b":{"c":-0.5e+10,"d":[1,[],{"c":null}]},"long-name-1":true}"#,
        "{ \"a\" : \"x\\n\\u00e9\\\"\" ,\n\t\"long-name-2\" : 10 , \"b\" : { } , \"a\" : false }",
        r#"{"b.c":12345678901234567890,"long-name-1":0,"e":["é"]}"#,
        r#"{"a":1}"#,
    ];

    #[test]
    fn what_it_takes_serde_json_reads_alike() {
        let names = ["a", "b.c", "e", "long-name-1"];
        let (paths, mut random) = (Paths::new(names.into_iter()), fastrand::Rng::with_seed(1));
        let (mut skimmed, mut parsed) = (Found::new(names.len()), Found::new(names.len()));
        let mut by_shape = 0;
        let mut agrees = |neighbour: &str, record: &str| {
            let mut skimmer = Skimmer::default();
            assert!(skimmer.skim(neighbour.as_bytes(), &paths, &mut skimmed, true));
            let is_taken = skimmer.skim(record.as_bytes(), &paths, &mut skimmed, true);
            by_shape += usize::from(skimmer.misfits == 1);
            if is_taken {
                assert_eq!(paths.find(record, &mut parsed, &mut |_| {}).as_deref(), Ok(""), "{record}");
                assert!((0..names.len()).all(|at| skimmed.get(record, at) == parsed.get(record, at)), "{record}");
                assert_eq!(skimmed.has_escapes, record.contains('\\'), "{record}");
            }
        };
        let signs = Vec::from_iter("{}[]\",:\\ \n\u{1}\u{c}-+.eE019utnab".chars());
        for _ in 0..200_000 {
            let neighbour = RECORDS[random.usize(..RECORDS.len())];
            let mut record = Vec::from_iter(neighbour.chars());
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..record.len());
                let sign = random.bool().then(|| signs[random.usize(..signs.len())]);
                record.splice(at..at + random.usize(..2), sign);
            }
            agrees(neighbour, &String::from_iter(record));
        }
        assert!(by_shape > 10_000);
    }
}
