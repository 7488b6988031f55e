//! Finds the wanted fields in a record, and builds nothing for the rest.

use std::fmt;
use std::ops::Range;

use serde::de::{DeserializeSeed, Deserializer as _, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

/// The names wanted in one object or array.
pub struct Paths(Vec<Member>);

pub struct Member {
    name: String,
    outline: u32,
    pub field: Option<usize>,
    pub inner: Paths,
}

/// WebAssembly's `memcmp` goes a byte at a time.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    let ends = |name: &[u8]| Some((u32::from_ne_bytes(*name.first_chunk()?), u32::from_ne_bytes(*name.last_chunk()?)));
    a.len() == b.len() && if (4..=8).contains(&a.len()) { ends(a) == ends(b) } else { a == b }
}

/// Tells most names apart in one comparison.
#[inline(always)]
fn outline(name: &[u8]) -> u32 {
    match name {
        [] => 0,
        [first, ..] => u32::from_le_bytes([name.len() as u8, *first, name[name.len() / 2], name[name.len() - 1]]),
    }
}

pub struct Found {
    /// Counts the records, so that the places need no clearing between them.
    record: u64,
    /// Where each field's value is, and in which record.
    places: Vec<(Range<usize>, u64)>,
    /// Whether a string may have an escape.
    pub has_escapes: bool,
}

impl Found {
    pub fn new(fields: usize) -> Self {
        Self { record: 0, places: vec![(0..0, 0); fields], has_escapes: false }
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.record, self.has_escapes) = (self.record + 1, false);
    }

    #[inline]
    pub fn set(&mut self, field: usize, place: Range<usize>) {
        self.places[field] = (place, self.record);
    }

    #[inline(always)]
    pub fn get<'a>(&self, record: &'a str, field: usize) -> Option<&'a str> {
        let (place, found_in) = &self.places[field];
        if *found_in == self.record { record.get(place.clone()) } else { None }
    }
}

impl Paths {
    pub const NONE: &Self = &Self(Vec::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<&Member> {
        let outline = outline(name);
        self.0.iter().find(|member| member.outline == outline && is_same(member.name.as_bytes(), name))
    }

    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let mut paths = Self(Vec::new());
        names.enumerate().for_each(|(field, name)| paths.insert(name, field));
        paths
    }

    /// A dot either leads into a value or is part of the last name, as in `{"http.status": 200}`.
    fn insert(&mut self, path: &str, field: usize) {
        self.member(path).field = Some(field);
        if let Some((outer, inner)) = path.split_once('.') {
            self.member(outer).inner.insert(inner, field);
        }
    }

    fn member(&mut self, name: &str) -> &mut Member {
        let index = self.0.iter().position(|member| member.name == name).unwrap_or_else(|| {
            let outline = outline(name.as_bytes());
            self.0.push(Member { name: name.into(), outline, field: None, inner: Self(Vec::new()) });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// Checks that `record` is one JSON object, and tells `unwanted` of the other names at its top.
    pub fn find(&self, record: &str, found: &mut Found, unwanted: &mut dyn FnMut(&str)) -> Result<(), String> {
        found.clear();
        found.has_escapes = true;
        let mut reader = Deserializer::from_str(record);
        (reader.deserialize_map(Search { paths: self, record, found, unwanted }).and_then(|()| reader.end()))
            .map_err(|error| format!("invalid JSON: {}", error.to_string().replace("at line 1 column", "at column")))
    }
}

struct Search<'a> {
    paths: &'a Paths,
    record: &'a str,
    found: &'a mut Found,
    unwanted: &'a mut dyn FnMut(&str),
}

impl Search<'_> {
    #[inline]
    fn take<E: Error>(&mut self, member: &Member, value: &RawValue) -> Result<(), E> {
        let raw = value.get();
        if let Some(field) = member.field {
            let start = raw.as_ptr().addr() - self.record.as_ptr().addr();
            self.found.set(field, start..start + raw.len());
        }
        if !member.inner.0.is_empty() && raw.starts_with(['{', '[']) {
            let inner = Search { paths: &member.inner, record: self.record, found: self.found, unwanted: &mut |_| {} };
            Deserializer::from_str(raw).deserialize_any(inner).map_err(E::custom)?;
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(member) = map.next_key_seed(Name(self.paths, self.unwanted))? {
            match member {
                Some(member) => self.take(member, map.next_value()?)?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0usize;
        while let Some(value) = items.next_element()? {
            if let Some(member) = self.paths.0.iter().find(|member| member.name.parse() == Ok(index)) {
                self.take(member, value)?;
            }
            index += 1;
        }
        Ok(())
    }
}

/// Looks a name up without copying it.
struct Name<'a, 'b>(&'a Paths, &'b mut dyn FnMut(&str));

impl<'de, 'a> DeserializeSeed<'de> for Name<'a, '_> {
    type Value = Option<&'a Member>;

    #[inline]
    fn deserialize<D: serde::Deserializer<'de>>(self, name: D) -> Result<Self::Value, D::Error> {
        name.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Name<'a, '_> {
    type Value = Option<&'a Member>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    #[inline]
    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        let member = self.0.get(name.as_bytes());
        if member.is_none() {
            self.1(name);
        }
        Ok(member)
    }
}
