//! Finds the wanted fields in a record, and builds nothing for the rest.

use std::fmt;
use std::ops::Range;

use serde::de::{DeserializeSeed, Deserializer as _, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

/// The names wanted in one object or array.
pub struct Paths(Vec<Member>);

struct Member {
    name: String,
    field: Option<usize>,
    inner: Paths,
}

/// Where each field's value is in the record; empty if it has none.
pub struct Found(Vec<Range<usize>>);

impl Found {
    pub fn new(fields: usize) -> Self {
        Self(vec![0..0; fields])
    }

    #[inline]
    pub fn get<'a>(&self, record: &'a str, field: usize) -> Option<&'a str> {
        Some(&record[self.0[field].clone()]).filter(|raw| !raw.is_empty())
    }
}

impl Paths {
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
            self.0.push(Member { name: name.into(), field: None, inner: Self(Vec::new()) });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// Checks that `record` is one JSON object, and tells `unwanted` of the other names at its top.
    pub fn find(&self, record: &str, found: &mut Found, unwanted: &mut dyn FnMut(&str)) -> Result<(), String> {
        found.0.fill(0..0);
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
            self.found.0[field] = start..start + raw.len();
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
        let member = self.0.0.iter().find(|member| member.name == name);
        if member.is_none() {
            self.1(name);
        }
        Ok(member)
    }
}
