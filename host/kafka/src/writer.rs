//! Makes a message of each row.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context, Result, bail, ensure};
use millrace_checkpoint::stored::Committable;
use millrace_checkpoint::stored::topic::Message;
use millrace_connector::Encoder;
use millrace_connector::kafka::{Publication, Topic};
use millrace_connector::staging::Stager;
use millrace_connector::{Format, RefusedRows, SinkWriter};
use millrace_data::time::{TimeZone, start_of};
use millrace_data::{Field, FieldUse, Packed, PreciseTime, Problem, Table, Time, Value, field_index, select};
use plugin_shared::schema::frame;

use super::producer::Producer;
use super::registry::Registry;
use super::rules::TopicRules;

pub fn cannot_write(topic: &Topic) -> String {
    format!("cannot write to {topic}")
}

#[derive(Clone)]
enum HeaderValue {
    Text(String),
    Column(usize),
}

/// The columns that make each part of a message but its value.
#[derive(Clone)]
pub struct Layout {
    keys: Vec<usize>,
    headers: Vec<(String, HeaderValue)>,
    timestamp: Option<usize>,
    /// It is below zero in a tombstone.
    weight: Option<usize>,
}

impl Layout {
    pub fn new(publication: &Publication, fields: &[Field]) -> Result<Self> {
        let header = |text: &String| {
            let (name, value) = text.split_once(':').context("a header is written `NAME: TEXT` or `NAME: {COLUMN}`")?;
            let value = match value.trim().strip_prefix('{').and_then(|inside| inside.strip_suffix('}')) {
                Some(column) => HeaderValue::Column(field_index(fields, column).context("a header names a column")?),
                None => HeaderValue::Text(value.trim().into()),
            };
            Ok((name.trim().into(), value))
        };
        let timestamp = publication.timestamp.as_ref().map(|name| field_index(fields, name).context("the timestamp"));
        Ok(Self {
            keys: (0..fields.len()).filter(|&column| fields[column].usage == FieldUse::Key).collect(),
            headers: publication.headers.iter().map(header).collect::<Result<_>>()?,
            timestamp: timestamp.transpose()?,
            weight: publication.has_tombstones.then(|| fields.len() - 1),
        })
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn message_keys(&self, table: &Table) -> Vec<Option<Vec<u8>>> {
        table.rows().map(|row| message_key(self.keys.iter().map(|&key| row.exact(key)))).collect()
    }
}

pub enum Outlet {
    Topic(Producer),
    Checkpoints(Stager),
}

/// The cause for each row that is refused.
type Refusals = BTreeMap<u32, String>;

pub struct KafkaWriter {
    topic: Topic,
    layout: Layout,
    rules: TopicRules,
    format: Format,
    encoder: Encoder,
    /// Whether the encoder has given its header, which for a format with a schema is that.
    has_begun: bool,
    registry: Option<Registry>,
    schema_id: Option<u32>,
    outlet: Outlet,
    refused: Vec<RefusedRows>,
}

impl KafkaWriter {
    pub fn open(
        topic: &Topic,
        publication: &Publication,
        layout: Layout,
        format: Format,
        rules: TopicRules,
        outlet: Outlet,
    ) -> Result<Self> {
        Ok(Self {
            topic: topic.clone(),
            layout,
            rules,
            encoder: format.open(false)?,
            format,
            has_begun: false,
            registry: publication.registry.as_deref().map(|url| Registry::open(url, topic)).transpose()?,
            schema_id: publication.schema_id,
            outlet,
            refused: Vec::new(),
        })
    }

    /// The inner error is that of a row that does not fit its schema.
    fn encode(&mut self, table: Table) -> Result<Result<Packed>> {
        let (header, rows) = match self.encoder.encode(table) {
            Err(misfit) if !self.format.writes_lines() => {
                if !self.has_begun {
                    self.encoder = self.format.open(false)?;
                }
                return Ok(Err(misfit));
            }
            encoded => encoded?.into_rows(),
        };
        self.has_begun = true;
        if let (Some(registry), None) = (&self.registry, self.schema_id) {
            let schema = serde_json::from_slice(&header).context("the formatter gave no schema")?;
            self.schema_id = Some(registry.register(&self.topic, &schema)?);
        }
        Ok(Ok(match self.schema_id {
            Some(id) => Vec::from_iter(rows.iter().map(|row| frame(id, row))).iter().map(Vec::as_slice).collect(),
            None => rows,
        }))
    }

    /// A row that is refused has an empty value.
    fn values(&mut self, table: &Table, refusals: &mut Refusals) -> Result<Packed> {
        if let Ok(values) = self.encode(table.clone())? {
            return Ok(values);
        }
        let mut values = Packed::default();
        for row in 0..table.len() as u32 {
            match self.encode(table.take(&[row]))? {
                Ok(value) => values.push(value.get(0)),
                Err(misfit) => {
                    refusals.insert(row, format!("{misfit:#}"));
                    values.push(&[]);
                }
            }
        }
        Ok(values)
    }

    fn send(&mut self, messages: &[Message]) -> Result<()> {
        match &mut self.outlet {
            Outlet::Topic(producer) => messages.iter().try_for_each(|message| producer.send(message)),
            Outlet::Checkpoints(stager) if messages.iter().any(|message| message.is_tombstone) => {
                stager.write_frame(&(messages, Vec::from_iter(messages.iter().map(|message| message.is_tombstone))))
            }
            Outlet::Checkpoints(stager) => stager.write_frame(messages),
        }
    }

    fn with_producer(&self, call: fn(&Producer) -> Result<()>) -> Result<()> {
        let Outlet::Topic(producer) = &self.outlet else { return Ok(()) };
        call(producer).with_context(|| cannot_write(&self.topic))
    }
}

impl SinkWriter for KafkaWriter {
    fn write(&mut self, table: Table) -> Result<()> {
        let mut refusals = Refusals::new();
        let written = select(table.clone(), &Vec::from_iter(0..self.format.schema().len()));
        let values = self.values(&written, &mut refusals)?;
        let Layout { headers, timestamp, weight, .. } = self.layout.clone();
        let keys = self.layout.message_keys(&table);
        let texts = |(_, value): &(String, HeaderValue)| match value {
            HeaderValue::Text(text) => vec![Some(text.clone()); table.len()],
            &HeaderValue::Column(column) => table.columns[column].iter().map(text_of).collect(),
        };
        let texts = Vec::from_iter(headers.iter().map(texts));
        let is_text = self.format.writes_lines();
        let zone = self.format.zone();
        let now = Time::now();
        let message_of = |row: usize| {
            let is_tombstone = weight.is_some_and(|weight| table.columns[weight].get(row).compare(0.into()).is_lt());
            let value = if is_tombstone { &[] } else { values.get(row) };
            let message = Message {
                // A compacted topic refuses a message with no key.
                key: keys[row].as_deref().or(weight.map(|_| &[][..])),
                value: if is_text { without_line_break(value) } else { value },
                is_tombstone,
                time: timestamp.map_or(Ok(None), |column| message_time(table.columns[column].get(row), &zone))?,
                headers: headers
                    .iter()
                    .zip(&texts)
                    .map(|((name, _), texts)| (name.as_str(), texts[row].as_deref()))
                    .collect(),
            };
            self.rules.refusal(&message, now).map_or(Ok(message), |cause| bail!(cause))
        };
        let mut messages = Vec::with_capacity(table.len());
        for row in 0..table.len() as u32 {
            if let Entry::Vacant(refusal) = refusals.entry(row) {
                match message_of(row as usize) {
                    Ok(message) => messages.push(message),
                    Err(cause) => _ = refusal.insert(cause.to_string()),
                }
            }
        }
        self.send(&messages).with_context(|| cannot_write(&self.topic))?;
        if !refusals.is_empty() {
            let problems = refusals.into_iter().map(|(index, message)| Problem { index, message }).collect();
            self.refused.push(RefusedRows { table, problems });
        }
        Ok(())
    }

    fn take_refused(&mut self) -> Vec<RefusedRows> {
        std::mem::take(&mut self.refused)
    }

    /// A footer belongs to no message.
    fn finish(&mut self) -> Result<()> {
        self.encoder.finish()?;
        self.with_producer(Producer::flush)
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        self.with_producer(Producer::flush)?;
        let Outlet::Checkpoints(stager) = &mut self.outlet else { return Ok(Vec::new()) };
        Ok(Vec::from_iter(stager.seal()?.map(|blob| Committable { blobs: vec![blob], ..Committable::default() })))
    }

    fn advance(&mut self, _: Time) -> Result<()> {
        self.with_producer(Producer::check)
    }
}

/// Only text has a line break to lose.
fn without_line_break(row: &[u8]) -> &[u8] {
    match row.strip_suffix(b"\n") {
        Some(line) if str::from_utf8(line).is_ok() => line.strip_suffix(b"\r").unwrap_or(line),
        _ => row,
    }
}

fn text_of(value: Value) -> Option<String> {
    (!value.is_null()).then(|| value.to_string())
}

/// One key as it is, or several as a JSON array of texts.
fn message_key<'a>(mut values: impl ExactSizeIterator<Item = Value<'a>>) -> Option<Vec<u8>> {
    if values.len() > 1 {
        return Some(serde_json::Value::from_iter(values.map(text_of)).to_string().into());
    }
    match values.next()? {
        Value::Bytes(bytes) => Some(bytes.into()),
        value => text_of(value).map(Into::into),
    }
}

/// Without one, a message has the time at which it is sent.
fn message_time(value: Value, zone: &TimeZone) -> Result<Option<i64>> {
    let time = match value {
        Value::Null => return Ok(None),
        Value::Time(time) | Value::PreciseTime(PreciseTime { time, .. }) => time,
        Value::Date(date) => start_of(date, zone),
        _ => bail!("`{value:.80}` is no time, and so no timestamp; CAST the column AS TIMESTAMP"),
    };
    // The client takes zero for the time of sending.
    ensure!(time.0 > 0, "a message's timestamp must be after the start of 1970, and {value} is not");
    Ok(Some(time.0))
}
