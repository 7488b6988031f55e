//! What a message has beside its value, as fields of its events.

use std::collections::HashSet;

use millrace_data::{Column, Field, FieldType, Time, Value};
use plugin_shared::datum::Datum;
use serde_json::Value as Json;

const HEADERS: &str = "kafka_headers";
pub const TIME: &str = "kafka_time";

pub fn all() -> impl Iterator<Item = Field> {
    [
        Field::text("kafka_topic"),
        Field::new("kafka_partition", FieldType::Whole),
        Field::new("kafka_offset", FieldType::Whole),
        Field::new(TIME, FieldType::Time),
        Field::text("kafka_key"),
        Field::new(HEADERS, FieldType::Map(FieldType::Text.into())),
    ]
    .into_iter()
}

fn header_named(field: &str) -> Option<&str> {
    field.strip_prefix(HEADERS)?.strip_prefix('.')
}

/// `None` if it is not one of these.
pub fn named(name: &str) -> Option<Field> {
    all().find(|field| field.name == name).or_else(|| header_named(name).map(|_| Field::text(name)))
}

/// A key and headers. Bytes that are not UTF-8 are in hexadecimal.
#[derive(Default)]
pub struct Labels {
    pub key: Option<String>,
    pub headers: Vec<(String, Option<String>)>,
}

pub fn as_text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| hex::encode(bytes), Into::into)
}

/// The value of each column of a primary key in a message's key. That is an object with their names, or else as an
/// output writes it: the text of one column, or an array for several.
pub fn key_texts(key: &[u8], names: &[String]) -> Result<Vec<Option<String>>, String> {
    let text = |value: &Json| (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let members = |object: &Json| names.iter().map(|name| object.get(name).map(text)).collect::<Option<Vec<_>>>();
    let parsed = serde_json::from_slice(key).unwrap_or(Json::Null);
    match (&parsed, str::from_utf8(key)) {
        _ if let Some(texts) = members(&parsed).or_else(|| members(parsed.get("payload")?)) => Ok(texts),
        (Json::Array(values), _) if names.len() > 1 && values.len() == names.len() => {
            Ok(values.iter().map(text).collect())
        }
        (_, Ok(key)) if names.len() == 1 && !key.starts_with('\0') && !parsed.is_object() => {
            Ok(vec![(!key.is_empty()).then(|| key.into())])
        }
        _ => Err(format!(
            "the tombstone's key, `{:.80}`, does not tell {}; it must be text or JSON",
            as_text(key),
            names.join(", ")
        )),
    }
}

/// The messages of a chunk, each of which is a record.
#[derive(Default)]
pub struct Envelopes {
    pub topic: String,
    pub partition: i32,
    pub offsets: Vec<i64>,
    pub times: Vec<Option<Time>>,
    /// Empty unless the job has these fields.
    pub labels: Vec<Labels>,
    /// How many more among them had no value.
    pub tombstones: u32,
    /// If those are deletions, they are empty records instead. These are their indexes and their keys.
    pub deleted_keys: Vec<(u32, Vec<u8>)>,
}

impl Envelopes {
    /// A value for each message. Of several headers of one name, the last counts.
    pub fn column(&self, field: &str) -> Column {
        let each = |value| std::iter::repeat_n(value, self.offsets.len()).collect();
        fn text(text: &Option<String>) -> Value<'_> {
            text.as_deref().into()
        }
        let json = |labels: &Labels| {
            let mut last_of_each = Vec::new();
            let mut names = HashSet::new();
            for (name, value) in labels.headers.iter().rev().filter(|(name, _)| names.insert(name)) {
                last_of_each.push((name.clone(), text(value).into()));
            }
            last_of_each.reverse();
            Datum::Map(last_of_each).json()
        };
        match (field, header_named(field)) {
            (_, Some(wanted)) => {
                let found = self.labels.iter().map(|labels| labels.headers.iter().rfind(|(name, _)| name == wanted));
                found.map(|header| header.map_or(Value::Null, |(_, value)| text(value))).collect()
            }
            ("kafka_topic", _) => each(Value::Text(&self.topic)),
            ("kafka_partition", _) => each(self.partition.into()),
            ("kafka_offset", _) => Column::of_wholes(self.offsets.clone()),
            (TIME, _) => self.times.iter().map(|&time| time.into()).collect(),
            (HEADERS, _) => Vec::from_iter(self.labels.iter().map(json)).iter().map(|json| Value::Json(json)).collect(),
            _ => self.labels.iter().map(|labels| text(&labels.key)).collect(),
        }
    }
}
