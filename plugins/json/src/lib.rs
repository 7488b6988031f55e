mod head;
mod paths;
mod shape;
mod skim;

use std::collections::BTreeSet;

use millrace_sdk::{Event, Events, Extractor, Field, FieldType, NoOptions, Opened, Record, Request, Result, Value};
use plugin_shared::{digits, from_text, not_a_number, typed, unmarked};

use paths::{Found, Paths};
use skim::Skimmer;

const DEEPEST: usize = 128;
/// The field that holds each record whole, when every field is wanted and there is no head to name them.
const WHOLE_RECORD: &str = "record";

struct Json {
    fields: Vec<Field>,
    /// The events go to an output, so a string stays one unless it must be a number.
    passes_through: bool,
    paths: Paths,
    skimmer: Skimmer,
    found: Found,
    keeps_record: bool,
    /// When every field is wanted: those that came too late for the schema.
    left_out: Option<BTreeSet<String>>,
}

impl Extractor for Json {
    type Options = NoOptions;
    const RECORD_TYPE: &str = "json";

    fn open(_: NoOptions, request: &Request) -> Result<Opened<Self>> {
        let wanted = &request.wanted;
        let Some(framing) = head::framing(&request.head, request.complete) else {
            return Ok(Opened::needs_more());
        };
        let present = if wanted.all { head::names(&request.head) } else { Vec::new() };
        if wanted.all && present.is_empty() && !request.complete {
            return Ok(Opened::needs_more());
        }
        for Field { name, .. } in &wanted.fields {
            if let Some(path) = head::nested_path(&request.head, name) {
                millrace_sdk::warn!("the first records have no field `{name}`, but they have `{path}`");
            }
        }
        let mut schema = Vec::from_iter(wanted.schema(present.iter().map(String::as_str)).into_iter().map(from_text));
        let is_named = |name: &str| wanted.fields.iter().any(|field| field.name == name);
        let keeps_record = wanted.all && request.head.is_empty() && !is_named(WHOLE_RECORD);
        let json = Self {
            paths: Paths::new(schema.iter().map(|field| field.name.as_str())),
            skimmer: Skimmer::default(),
            found: Found::new(schema.len()),
            fields: schema.clone(),
            passes_through: wanted.all,
            keeps_record,
            left_out: (wanted.all && !keeps_record).then(BTreeSet::new),
        };
        schema.extend(keeps_record.then(|| Field::text(WHOLE_RECORD)));
        Ok(Opened::new(json, schema).framing(framing))
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let text = unmarked(record.text()?);
        if !self.skimmer.skim(text.as_bytes(), &self.paths, &mut self.found, self.left_out.is_none()) {
            self.parse(text)?;
        }
        let mut event = events.begin();
        for (index, field) in self.fields.iter().enumerate() {
            match self.found.get(text, index) {
                Some(raw) => add(&mut event, field, self.passes_through, raw, self.found.has_escapes)?,
                None => event.absent(),
            }
        }
        if self.keeps_record {
            event.add(text);
        }
        Ok(())
    }
}

impl Json {
    #[inline(never)]
    fn parse(&mut self, text: &str) -> Result<()> {
        if is_too_deep(text.as_bytes()) {
            return Err(format!("the JSON is nested over {DEEPEST} deep").into());
        }
        Ok(self.paths.find(text, &mut self.found, &mut |name| {
            if let Some(names) = &mut self.left_out
                && names.len() < 20
                && names.insert(name.into())
            {
                millrace_sdk::warn!("field `{name}` is left out, since none of the first records had it");
            }
        })?)
    }
}

#[inline(never)]
fn unescaped(field: &Field, string: &str) -> Result<String> {
    Ok(serde_json::from_str(string).map_err(|error| format!("field `{}`: {error}", field.name))?)
}

/// Adds a value, given as valid JSON, in the form that its field calls for.
#[inline(always)]
fn add(event: &mut Event, field: &Field, passes_through: bool, raw: &str, has_escapes: bool) -> Result<()> {
    let string = |event: &mut Event, text: &str| {
        event.add(if passes_through && field.ty == FieldType::Any { Value::Text(text) } else { typed(field, text)? });
        Ok::<_, String>(())
    };
    let number = |text: &str| Value::parse_number(text).ok_or_else(|| not_a_number(&field.name, text));
    match (raw.as_bytes()[0], field.ty) {
        (b'"', _) if has_escapes && raw.contains('\\') => string(event, &unescaped(field, raw)?)?,
        (b'"', FieldType::Text | FieldType::Time) => event.add(&raw[1..raw.len() - 1]),
        (b'"', _) => string(event, &raw[1..raw.len() - 1])?,
        (b'n', _) => event.add(Value::Null),
        (b't' | b'f', FieldType::Number) => event.add(u8::from(raw == "true")),
        (b't' | b'f', FieldType::Any) => event.add(raw == "true"),
        (_, FieldType::Number | FieldType::Any) if let Some(whole) = digits(raw) => event.add(whole),
        (_, FieldType::Number) | (b'-' | b'0'..=b'9', FieldType::Any) => event.add(number(raw)?),
        _ => event.add(raw),
    }
    Ok(())
}

/// serde_json passes over unwanted values of any depth, so the limit is checked here.
fn is_too_deep(json: &[u8]) -> bool {
    if json.len() <= 2 * DEEPEST || memchr::memchr2_iter(b'[', b'{', json).nth(DEEPEST).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0usize, false, json.iter());
    while let Some(byte) = bytes.next().filter(|_| depth <= DEEPEST) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > DEEPEST
}

millrace_sdk::export_extractor!(Json, name = "json");

#[cfg(test)]
mod tests {
    use super::*;

    fn extract(fields: &[Field], record: &str) -> Result<Vec<String>> {
        let mut request = Request::default();
        (request.wanted.fields, request.complete) = (fields.to_vec(), true);
        Ok(millrace_sdk::testing::extract_with::<Json>(NoOptions {}, &request, [record])?.remove(0))
    }

    #[test]
    fn dots_reach_into_objects_arrays_and_dotted_names() {
        let fields = ["a.b", "a.c.1", "d.e", "a.f.g", "missing"].map(Field::text);
        let record = r#"{"a": {"b": "x\ny", "c": [1, 2.50], "f.g": true}, "d\u002ee": {"z": 1}}"#;
        assert_eq!(extract(&fields, record).unwrap(), ["x\ny", "2.50", r#"{"z": 1}"#, "true", ""]);
    }

    #[test]
    fn numbers_may_be_in_strings() {
        assert_eq!(extract(&[Field::number("v")], r#"{"v": " 2.5"}"#).unwrap(), ["2.5"]);
        assert!(extract(&[Field::number("v")], r#"{"v": "many"}"#).unwrap_err().to_string().contains("`v`"));
    }

    #[test]
    fn depth_is_limited_but_brackets_in_strings_are_not() {
        let nested = |depth| format!(r#"{{"v": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(extract(&[], &nested(127)).is_ok());
        assert!(extract(&[], &nested(128)).is_err());
        assert!(extract(&[], &format!(r#"{{"v": "\"{}"}}"#, "[".repeat(500))).is_ok());
    }
}
