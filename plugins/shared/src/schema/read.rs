//! Messages as events.

use std::collections::BTreeMap;

use millrace_sdk::{
    Event, Events, Extractor, Field, FieldType, Framing, LengthPrefix, Opened, OptionSpec, OptionType, Record, Request,
    Result,
};
use serde::Deserialize;

use super::{INPUT_FILE, Registered, Schema, SchemaId, parse_files, unframe};
use crate::datum::Datum;
use crate::datum::json::type_at;
use crate::debezium::{self, Envelope};
use crate::logical::{either_type, misfit};

#[derive(Deserialize)]
pub struct Options {
    #[serde(default)]
    input_file: Vec<String>,
    message: Option<String>,
    #[serde(default)]
    framed: bool,
    envelope: Option<Envelope>,
}

pub struct SchemaExtractor<S> {
    /// The schema that the job gives. Without one, each message names its own.
    given: Option<S>,
    is_framed: bool,
    /// For an id that cannot be used, the cause.
    registered: BTreeMap<SchemaId, Result<S, String>>,
    fields: Vec<Field>,
    /// Every field is wanted, and no message has had one that came too late for that.
    misses_none: bool,
    /// If each message is a change.
    envelope: Option<Envelope>,
}

fn parse_registered<S: Schema>(
    Registered { id, kind, files, .. }: &Registered,
    message: Option<&str>,
) -> Result<S, String> {
    match files[..] {
        [] => Err(format!("the registry has no schema {id}")),
        _ if kind != S::KIND => Err(format!("schema {id} is of type {kind}, not {}", S::KIND)),
        _ => S::parse(files, message).map_err(|cause| format!("schema {id} cannot be read: {cause}")),
    }
}

/// A field has the type that it has in `record`, which unites the schemas. Nothing is known of any other.
fn fields(request: &Request, record: &FieldType) -> Vec<Field> {
    let stored = if let FieldType::Struct(stored) = record { &stored[..] } else { &[] };
    let mut fields = request.wanted.schema(stored.iter().map(|field| field.name.as_str()));
    for field in &mut fields {
        field.ty = type_at(record, &field.name).unwrap_or(FieldType::Any);
    }
    fields
}

impl<S: Schema> Extractor for SchemaExtractor<S> {
    type Options = Options;
    const READS_TEXT: bool = false;
    const HAS_PATHS: bool = true;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new(
            "message",
            OptionType::Text,
            "Of a schema's several types, the one to use [default: the first]",
        ),
        OptionSpec::new("framed", OptionType::Boolean, "With --schema, pass over the id that each message starts with"),
        OptionSpec::new(INPUT_FILE, OptionType::Text, "What the host has read for --schema").repeatable(),
        debezium::OPTION_SPEC,
    ];

    fn open(Options { input_file, message, framed, envelope }: Options, request: &Request) -> Result<Opened<Self>> {
        let (files, message) = (parse_files(&input_file)?, message.as_deref());
        let given = (!files.is_empty()).then(|| S::parse(&files, message)).transpose()?;
        let mut registered = BTreeMap::new();
        let mut record = FieldType::Struct(given.as_ref().map_or(Vec::new(), |given| given.fields(&[])));
        for schema in
            serde_json::Deserializer::from_slice(if given.is_some() { &[] } else { &request.head }).into_iter()
        {
            let schema: Registered = schema?;
            let parsed = parse_registered::<S>(&schema, message);
            if let Ok(parsed) = &parsed {
                record = either_type(&record, &FieldType::Struct(parsed.fields(&schema.start)));
            }
            registered.insert(schema.id, parsed);
        }
        if envelope.is_some() {
            let Some(FieldType::Struct(mut row)) = type_at(&record, "after").or(Some(FieldType::Struct(Vec::new())))
            else {
                return Err(debezium::NO_ENVELOPE.into());
            };
            row.push(Field::new(debezium::WEIGHT, FieldType::Whole));
            record = FieldType::Struct(row);
        }
        let fields = fields(request, &record);
        let extractor = Self {
            is_framed: framed || given.is_none(),
            given,
            registered,
            fields: fields.clone(),
            misses_none: request.wanted.all,
            envelope,
        };
        Ok(Opened::new(extractor, fields).framing(Framing::LengthPrefixed(LengthPrefix::Varint)))
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let (id, bytes) = match self.is_framed {
            true => unframe(record.bytes()).ok_or("it does not start with a zero and a schema's id")?,
            false => (SchemaId::Number(0), record.bytes()),
        };
        let schema = match &self.given {
            Some(given) => given,
            None => self.registered.get(&id).ok_or("its schema is unknown")?.as_ref().map_err(String::as_str)?,
        };
        let datum = schema.decode(bytes, self.is_framed).map_err(|cause| {
            let may_be_framed = !self.is_framed && unframe(bytes).is_some();
            let advice = if may_be_framed { "; if it starts with an id, give --schema-registry" } else { "" };
            format!("it does not fit its schema: {cause}{advice}")
        })?;
        let Some(envelope) = self.envelope else { return self.add_event(&datum, events) };
        let row = |name: &str| datum.at(name).filter(|row| !row.is_null());
        for (row, weight) in
            envelope.rows(&row("op").ok_or(debezium::NO_ENVELOPE)?.to_text(), row("before"), row("after"))?
        {
            let mut members = row.map_or(Ok(Vec::new()), Datum::to_members)?;
            members.push((debezium::WEIGHT.into(), weight.into()));
            self.add_event(&Datum::Record(members), events)?;
        }
        Ok(())
    }
}

impl<S> SchemaExtractor<S> {
    fn add_event(&mut self, datum: &Datum, events: &mut Events) -> Result<()> {
        if let (Datum::Record(members), true) = (datum, self.misses_none)
            && let Some((name, _)) =
                members.iter().find(|(name, _)| self.fields.iter().all(|field| field.name != *name))
        {
            millrace_sdk::warn!("field `{name}` is left out, since the first messages' type does not have it");
            self.misses_none = false;
        }
        let mut event = events.begin();
        for field in &self.fields {
            match datum.at(&field.name) {
                Some(found) => add(&mut event, field, found)?,
                None => event.absent(),
            }
        }
        Ok(())
    }
}

fn add(event: &mut Event, field: &Field, datum: &Datum) -> Result<()> {
    let flat = datum.flat();
    let value = flat.get();
    // The host reads a clock's text in the job's zone.
    let is_clock = matches!(datum, Datum::Clock(_)) && field.ty == FieldType::Time;
    let cause = match (misfit(value, &field.ty), field.ty.admits(value.kind()) || is_clock) {
        (Some(cause), _) => cause,
        (None, false) => format!("`{:.80}` is not of the type {}", value.to_string(), field.ty),
        (None, true) => {
            event.add(value);
            return Ok(());
        }
    };
    Err(format!("field `{}`: {cause}", field.name).into())
}
