//! What the start of a file says about the rest.

use millrace_sdk::Framing;
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, Value};

/// Lines if the first value has one to itself, since a broken record then spoils only its own line.
/// Answers `None` if a longer head would help.
pub fn framing(head: &[u8], complete: bool) -> Option<Framing> {
    let head = head.trim_ascii_start();
    let line_end = memchr::memchr(b'\n', head);
    // A banner such as `[INFO] starting` opens no array of objects.
    if head.strip_prefix(b"[").is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphabetic)) {
        return Some(Framing::JsonValues);
    }
    let mut values = Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    let is_alone = match (values.next(), line_end) {
        (_, None) if !complete && head.len() < 1 << 15 => return None,
        (Some(Ok(_)), _) => head
            .get(values.byte_offset()..line_end.unwrap_or(head.len()))
            .is_some_and(|rest| rest.trim_ascii().is_empty()),
        (Some(Err(error)), _) => !error.is_eof(),
        (None, _) => true,
    };
    Some(if is_alone { Framing::Lines } else { Framing::JsonValues })
}

/// The names at the top of the records, in the order in which they first appear.
pub fn names(head: &[u8]) -> Vec<String> {
    let mut names = Vec::new();
    let mut reader = Deserializer::from_slice(head);
    // The head may end anywhere, so an error is its end.
    while reader.deserialize_any(Names(&mut names)).is_ok() {}
    if names.is_empty() {
        for line in head.split(|&byte| byte == b'\n') {
            _ = Deserializer::from_slice(line).deserialize_any(Names(&mut names));
        }
    }
    names
}

/// Where the first record nests a name that no record of the head has at its top.
pub fn nested_path(head: &[u8], name: &str) -> Option<String> {
    fn search(value: &Value, name: &str) -> Option<String> {
        value.as_object()?.iter().find_map(|(key, inner)| match inner.get(name) {
            Some(_) => Some(format!("{key}.{name}")),
            None => search(inner, name).map(|rest| format!("{key}.{rest}")),
        })
    }
    let first = &head[memchr::memchr(b'{', head)?..];
    let record: Value = Deserializer::from_slice(first).into_iter().next()?.ok()?;
    search(&record, name).filter(|_| !names(head).iter().any(|known| known == name))
}

struct Names<'a>(&'a mut Vec<String>);

impl<'de> Visitor<'de> for Names<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("objects")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if !self.0.contains(&name) {
                self.0.push(name);
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<(), A::Error> {
        while records.next_element_seed(Names(self.0))?.is_some() {}
        Ok(())
    }
}

impl<'de> serde::de::DeserializeSeed<'de> for Names<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, record: D) -> Result<(), D::Error> {
        record.deserialize_map(self)
    }
}
