mod head;
mod lenient;
mod paths;
mod shape;
mod skim;
mod values;
mod wrapper;

use head::Names;
use lenient::with_nulls;
use millrace_sdk::{
    Batch, Column, Event, Events, Extractor, Field, Framing, Opened, OptionSpec, OptionType, Record, Request, Result,
    Value,
};
use paths::{Found, Paths};
use plugin_shared::debezium::{self, Envelope, JsonChanges};
use plugin_shared::plain::Hopes;
use plugin_shared::{from_text, parts_of_time, unmarked};
use serde::Deserialize;
use serde_json::value::RawValue;
use skim::Skimmer;
use values::{ABSENT, unescaped};

const DEEPEST: usize = 128;
/// The field that holds each record whole, when every field is wanted and there is no head to name them.
const WHOLE_RECORD: &str = "record";

#[derive(Default, Deserialize)]
struct Options {
    records: Option<String>,
    envelope: Option<Envelope>,
}

struct Json {
    fields: Vec<Field>,
    /// The index of each time such as `date+clock`, and those of its parts in `found`.
    joined_times: Vec<(usize, Vec<usize>)>,

    paths: Paths,
    skimmer: Skimmer,
    found: Found,
    keeps_record: bool,
    /// Every field is wanted, so one that is not in the schema must not be passed over.
    refuses_others: bool,
    has_met_infinity: bool,
    /// Where the events are in each record, if a source brings whole wrappers. In a file, the host finds them.
    wrapped_at: Option<String>,
    /// If each record is a change.
    changes: Option<JsonChanges>,
    hopes: Hopes,
}

/// How a split is cut, and the names that its first records have if every field is wanted.
/// Answers `None` if a longer head would help.
fn read_head(request: &Request, records: Option<&str>) -> Result<Option<(Framing, Vec<String>)>> {
    let mended = with_nulls(&request.head);
    let head = mended.as_ref().map_or(&request.head, |mended| &mended.json);
    let (wanted, may_wait) = (&request.wanted, !request.complete);
    if let Some(path) = records {
        let mut names = Names::default();
        if wanted.all {
            let arrays = wrapper::arrays(head, false).into_iter();
            arrays.filter(|array| array.path == path).for_each(|array| names.merge(array.names));
        }
        let is_known = !wanted.all || names.whole_objects > 0 || !may_wait;
        return Ok(is_known.then_some((Framing::JsonValues, names.list)));
    }
    let Some(framing) = head::framing(head, request.complete) else { return Ok(None) };
    if !wrapper::check_for(head, request)? {
        return Ok(None);
    }
    let names = if wanted.all { Names::of(head).list } else { Vec::new() };
    if wanted.all && may_wait && (names.is_empty() || head::ends_in_first_object(head)) {
        return Ok(None);
    }
    for Field { name, .. } in &wanted.fields {
        if let Some(path) = head::nested_path(head, name) {
            millrace_sdk::warn!("the first records have no field `{name}`, but they have `{path}`");
        }
    }
    Ok(Some((framing, names)))
}

/// The same for changes, whose rows have the names.
fn read_head_of_changes(request: &Request, envelope: Envelope) -> Option<(Framing, Vec<String>)> {
    let framing = head::framing(&request.head, request.complete)?;
    let mut changes = JsonChanges::new(envelope);
    let records =
        serde_json::Deserializer::from_slice(&request.head).into_iter::<&RawValue>().map_while(|record| record.ok());
    let rows =
        records.take_while(|_| request.wanted.all).flat_map(|record| changes.rows(record.get()).unwrap_or_default());
    let names = Names::of(String::from_iter(rows).as_bytes()).list;
    (!request.wanted.all || request.complete || names.len() > 1).then_some((framing, names))
}

impl Extractor for Json {
    type Options = Options;
    const RECORD_TYPE: &str = "json";
    const HAS_PATHS: bool = true;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("records", OptionType::Text, "The path of the array whose elements are the events"),
        debezium::OPTION_SPEC,
    ];

    fn open(Options { records, envelope }: Options, request: &Request) -> Result<Opened<Self>> {
        let wanted = &request.wanted;
        let head = match envelope {
            Some(_) if records.is_some() => return Err("changes in Debezium's envelope have no `records`".into()),
            Some(envelope) => read_head_of_changes(request, envelope),
            None => read_head(request, records.as_deref())?,
        };
        let Some((framing, present)) = head else {
            return Ok(Opened::needs_more());
        };
        let mut schema = Vec::from_iter(wanted.schema(present.iter().map(String::as_str)).into_iter().map(from_text));
        let is_named = |name: &str| wanted.fields.iter().any(|field| field.name == name);
        let keeps_record = wanted.all && request.head.is_empty() && !is_named(WHOLE_RECORD);

        let json = Self {
            wrapped_at: records.clone().filter(|_| request.head.is_empty()),
            changes: envelope.map(JsonChanges::new),
            ..Self::new(&schema, wanted.all, keeps_record)
        };
        schema.extend(keeps_record.then(|| Field::text(WHOLE_RECORD)));
        let opened = Opened::new(json, schema).framing(framing);
        Ok(if let Some(path) = &records { opened.json_records(path) } else { opened })
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let text = unmarked(record.text()?);
        if let Some(changes) = &mut self.changes {
            return changes.rows(text)?.iter().try_for_each(|row| self.add_event(row, events));
        }
        if self.wrapped_at.is_some() { self.add_wrapped_events(text, events) } else { self.add_event(text, events) }
    }

    fn extract_batch(&mut self, batch: Batch, events: &mut Events) {
        match self.plain_columns(batch) {
            Some(columns) => events.set_columns(columns),
            None => batch.extract_each(self, events),
        }
    }
}

impl Json {
    fn new(fields: &[Field], wants_all: bool, keeps_record: bool) -> Self {
        let mut names = Vec::from_iter(fields.iter().map(|field| field.name.as_str()));
        let mut joined_times = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            if let Some(parts) = parts_of_time(field) {
                joined_times.push((index, Vec::from_iter(parts.map(|part| index_of(&mut names, part)))));
            }
        }
        Self {
            fields: fields.into(),
            joined_times,

            found: Found::new(names.len()),
            paths: Paths::new(names.into_iter()),
            skimmer: Skimmer::default(),
            keeps_record,
            refuses_others: wants_all && !keeps_record,
            has_met_infinity: false,
            wrapped_at: None,
            changes: None,
            hopes: Hopes::default(),
        }
    }

    /// The events of a batch in which each record is ordinary and good, and each field is in some record.
    #[inline(never)]
    fn plain_columns(&mut self, batch: Batch) -> Option<Vec<Column>> {
        let (records, rows) = (batch.records(), batch.records().len());
        if self.wrapped_at.is_some()
            || self.changes.is_some()
            || self.keeps_record
            || !self.joined_times.is_empty()
            || !self.hopes.try_again()
            || batch.text().is_none()
        {
            return None;
        }
        let (mut spans, mut start, mut has_escapes) = (vec![ABSENT; rows * self.fields.len()], 0, false);
        for (row, record) in records.iter().enumerate() {
            if !self.skimmer.skim(record, &self.paths, &mut self.found, !self.refuses_others) {
                return None;
            }
            has_escapes |= self.found.has_escapes;
            for index in 0..self.fields.len() {
                if let Some(place) = self.found.place(index) {
                    spans[index * rows + row] = [start + place.start, start + place.end].map(|at| at as u32);
                }
            }
            start += record.len();
        }
        let column = |(field, spans)| values::column(field, records.data(), spans, has_escapes);
        let columns: Option<_> = self.fields.iter().zip(spans.chunks(rows.max(1))).map(column).collect();
        columns.filter(|_| rows > 0).inspect(|_| self.hopes.fulfil())
    }

    #[inline(always)]
    fn add_event(&mut self, record: &str, events: &mut Events) -> Result<()> {
        if self.skimmer.skim(record.as_bytes(), &self.paths, &mut self.found, !self.refuses_others) {
            self.add_found(record, record, events)
        } else {
            self.add_unusual_event(record, events)
        }
    }

    /// The places in `found` are in `text`.
    #[inline(always)]
    fn add_found(&self, record: &str, text: &str, events: &mut Events) -> Result<()> {
        let mut event = events.begin();
        for (index, field) in self.fields.iter().enumerate() {
            match self.found.get(text, index) {
                Some(raw) => values::read(field, raw, self.found.has_escapes, |value| event.add(value))?,
                None if self.joined_times.is_empty() => event.absent(),
                None => self.add_joined_time(&mut event, text, index)?,
            }
        }
        if self.keeps_record {
            event.add(record);
        }
        Ok(())
    }

    /// Gives a field that the record does not mention its parts, if it has them.
    #[inline(never)]
    fn add_joined_time(&self, event: &mut Event, text: &str, index: usize) -> Result<()> {
        let parts = self.joined_times.iter().find(|(time, _)| *time == index).map(|(_, parts)| parts);
        let raw: Option<Vec<&str>> =
            parts.and_then(|parts| parts.iter().map(|&part| self.found.get(text, part)).collect());
        match raw {
            None => event.absent(),
            Some(raw) if raw.contains(&"null") => event.add(Value::Null),
            Some(raw) => {
                let plain =
                    |raw: &str| if raw.starts_with('"') { unescaped(&self.fields[index], raw) } else { Ok(raw.into()) };
                event.add(&raw.into_iter().map(plain).collect::<Result<Vec<_>>>()?.join(" "));
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn add_wrapped_events(&mut self, wrapper: &str, events: &mut Events) -> Result<()> {
        let path = self.wrapped_at.clone().unwrap_or_default();
        let (wrapper, mut found) = (self.mend(wrapper)?, Found::new(1));
        let appended = Paths::new([path.as_str()].into_iter()).find(&wrapper, &mut found, &mut |_| {})?;
        let text = wrapper + &appended;
        let array = found.get(&text, 0).and_then(|raw| serde_json::from_str::<Option<Vec<&RawValue>>>(raw).ok());
        let records = array.ok_or_else(|| format!("the record has no array at `{path}`"))?;
        records.into_iter().flatten().try_for_each(|record| self.add_event(record.get(), events))
    }

    #[inline(never)]
    fn add_unusual_event(&mut self, record: &str, events: &mut Events) -> Result<()> {
        if is_too_deep(record.as_bytes()) {
            return Err(format!("the JSON is nested over {DEEPEST} deep").into());
        }
        let json = self.mend(record)?;
        let mut other = None;
        let appended =
            self.paths.find(&json, &mut self.found, &mut |name| _ = other.get_or_insert_with(|| name.to_owned()))?;
        if let Some(name) = other.filter(|_| self.refuses_others) {
            return Err(format!(
                "the field `{name}` is new, and the job's columns were fixed without it; \
                 declare it, as with --type '{name}=TEXT', or select the others by name"
            )
            .into());
        }
        self.add_found(record, &(json + &appended), events)
    }

    /// A record as strict JSON.
    fn mend(&mut self, record: &str) -> Result<String> {
        let Some(mended) = with_nulls(record.as_bytes()) else { return Ok(record.into()) };
        if mended.had_infinity && !std::mem::replace(&mut self.has_met_infinity, true) {
            millrace_sdk::warn!("`Infinity` and `-Infinity` are read as null");
        }
        Ok(String::from_utf8(mended.json)?)
    }
}

/// The index of a name, which is added if it is new.
fn index_of<'a>(names: &mut Vec<&'a str>, name: &'a str) -> usize {
    names.iter().position(|known| *known == name).unwrap_or_else(|| {
        names.push(name);
        names.len() - 1
    })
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
        Ok(millrace_sdk::testing::extract_with::<Json>(Options::default(), &request, [record])?.remove(0))
    }

    #[test]
    fn dots_reach_into_objects_arrays_and_dotted_names() {
        let fields = ["a.b", "a.c.1", "d.e", "a.f.g", "missing"].map(Field::text);
        let record = r#"{"a": {"b": "x\ny", "c": [1, 2.50], "f.g": true}, "d\u002ee": {"z": 1}}"#;
        assert_eq!(extract(&fields, record).unwrap(), ["x\ny", "2.50", r#"{"z": 1}"#, "true", ""]);
    }

    #[test]
    fn each_record_of_a_source_may_wrap_its_events() {
        let mut request = Request::default();
        (request.wanted.fields, request.complete) = (vec![Field::number("v")], true);
        let extract = |records: &[&str]| {
            millrace_sdk::testing::extract_with::<Json>(
                Options { envelope: Default::default(), records: Some("a.b".into()) },
                &request,
                records,
            )
        };
        assert_eq!(extract(&[r#"{"a":{"b":[{"v":1},{"v":2}]}}"#, r#"{"a.b":[]}"#]).unwrap(), [["1"], ["2"]]);
        assert!(extract(&[r#"{"a":1}"#]).is_err());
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
