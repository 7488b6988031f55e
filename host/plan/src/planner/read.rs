//! Plans a step that makes events of records.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use millrace_arithmetic::changes::ChangeFormat;
use millrace_arithmetic::watermark::Rules;
use millrace_connector::file::{Encoding, FileSource, Location};
use millrace_connector::kafka;
use millrace_connector::postgres::{Following, POSTGRES};
use millrace_connector::{PluginSource, Source, SplitKind};
use millrace_data::time::{Duration, Year};
use millrace_data::{Field, FieldType, FieldUse, Wanted, field_index};
use millrace_operator::{ExtractSpec, TypeSource};
use millrace_plugin::{Configured, Extractor, Role};
use plugin_shared::debezium;

use super::columns::{self, SavedColumns};
use super::schema::{Discovery, asked_for, with_time};
use super::stream::Stream;
use super::{NewVertex, Planner};
use crate::catalog::{Listing, ReadSchema};
use crate::description::{INPUT, SOURCE, TIME_FIELD};
use crate::logical::{self, EventTime, InputKind};
use crate::needs::Need;
use crate::physical::Input;
use crate::secrets::stored_option;
use crate::{Affinity, Inputs, Operation, Read};

impl Planner<'_> {
    pub(super) fn read(&mut self, logical: &logical::Read, needed: &Need) -> Result<Stream> {
        let (step, index) = (self.step(), self.plan.reads.len());
        let needed = &needed.of_input(logical);
        let inputs: Vec<Input> =
            logical.inputs.iter().map(|input| self.input(input, logical)).collect::<Result<_>>()?;
        let known = self.read_schema(logical, &inputs, needed)?;
        let extractor = self.extractor(&known.extractor)?;
        let extract = self.extract_spec(logical, &known, extractor, needed)?;
        let unnest = logical.unnest.as_ref().map_or(String::new(), |unnest| format!(", and unnest {}", unnest.array));
        let name = extract.extractor.as_ref().map_or(&known.extractor, |plugin| &plugin.name).clone();
        let label = format!("extract with {name}{unnest}");
        // In a cluster that shares the files, no worker has them all.
        let is_as_read =
            needed.order && logical.changes.is_none() && extract.time.is_none() && !self.job.options.shared_input;
        self.typing.reads.push(known.columns.iter().map(|column| column.widening.clone()).collect());
        let vertex =
            self.add_vertex(&[], NewVertex { role: "read".into(), label, operation: Operation::Read(index) })?;
        let logical::WatermarkSpec {
            lag,
            idle,
            is_idle_stated,
            max_lull,
            wall_clock_lag,
            max_ahead,
            correct_for,
            ref clock_key,
        } = logical.watermarks;
        let mut read = Read {
            step: step.name.clone(),
            vertex,
            inputs,
            extract,
            sample: known.sample.as_slice().into(),
            lag,
            rules: Rules {
                lag: None,
                learns_lag: false,
                gives_versions: false,
                live: true,
                idle,
                is_idle_stated,
                max_lull,
                wall_clock_lag,
                max_ahead,
                correct_for: None,
            },
            affinity: if is_as_read { Affinity::FirstWorker } else { needed.affinity },
            is_live: false,
            range_test: None,
        };
        let splits = || self.plan.splits.iter().filter(|split| split.read == index);
        let is_live = read.is_open_ended() || splits().any(|split| read.rules_for(split).live);
        let has_files = splits().all(|split| split.kind.location().is_some());
        if !is_live && let Some(key) = clock_key {
            self.warn_at(
                key,
                "this applies only to live input: --follow, a topic, a live source, or a pipe with --lag",
            );
        }
        let correct_for = correct_for
            .filter(|span| is_live && span.0 > 0 && read.extract.time.is_some() && logical.changes.is_none());
        read.rules.correct_for = correct_for;
        let is_time = |name: &String| {
            !logical.time.keeps_type
                || read.extract.schema.iter().any(|field| field.name == *name && field.ty == FieldType::Time)
        };
        let stream = Stream {
            from: vec![(vertex, None)],
            schema: read.extract.schema.clone(),
            inferred: inferred(&read.extract, &known),
            is_live: is_live || splits().any(|split| matches!(split.kind, SplitKind::Plugin { is_live: true, .. })),
            has_pipe: splits().any(|split| split.kind.location().is_some_and(Location::is_pipe)),
            has_paths: read.extract.extractor.as_ref().is_none_or(Configured::has_paths) && !logical.reads_database(),
            is_timed: read.extract.time.is_some(),
            time_columns: read
                .extract
                .time
                .iter()
                .filter(|name| is_time(name))
                .map(|name| (name.clone(), Some(0)))
                .collect(),
            is_as_read: is_as_read && (has_files || splits().count() == 1),
            has_distinct_order: true,
            correct_for,
            ..Stream::default()
        };
        read.is_live = stream.is_live || is_live;
        self.describe_read(&read, &name, is_live);
        self.describe("unnest", logical.unnest.as_ref().map(|unnest| &unnest.array));
        let types = logical.declared.iter().filter(|(name, _)| needed.names(name));
        self.describe("set of types", types.map(|(name, ty)| format!("{name} {ty}")));
        self.plan.reads.push(read);
        self.plan.catalog.reads.insert(step.name.clone(), known);
        match &logical.changes {
            Some(changes) => self.input_changes(stream, logical, changes),
            None => Ok(stream),
        }
    }

    fn read_schema(&mut self, read: &logical::Read, inputs: &[Input], needed: &Need) -> Result<ReadSchema> {
        let step = self.step();
        let (workers, may_wait, saved_inputs) = match self.inputs {
            Inputs::Known(catalog) => {
                return catalog.reads.get(&step.name).cloned().context("the job's catalog is incomplete");
            }
            Inputs::Inspect { workers, may_wait, saved } => (workers, may_wait, saved),
        };
        let saved = saved_inputs.reads.iter().find(|read| read.step == step.name);
        let listing = Listing::new(inputs, workers, saved.map(|_| &saved_inputs.finished_files[..]))?;
        listing.append_to(&mut self.plan.splits, self.plan.reads.len())?;
        let origin = self.extractor_origin(read, &listing, saved)?;
        let extractor = self.extractor(&origin)?;
        let discovery = Discovery { read, listing: &listing, extractor: extractor.as_ref(), saved, may_wait };
        let saved_columns = SavedColumns {
            columns: saved.map_or(&[], |saved| &saved.columns),
            has_declarations: !saved_inputs.is_untyped,
        };
        self.typed_schema(&discovery, origin, saved_columns, needed)
    }

    pub(super) fn typed_schema(
        &mut self,
        discovery: &Discovery,
        origin: String,
        saved: SavedColumns,
        needed: &Need,
    ) -> Result<ReadSchema> {
        let Discovery { read, listing, extractor, .. } = *discovery;
        let mut known = discovery.schema(origin, needed)?;
        let untyped = self.extract_spec(read, &known, extractor.cloned(), needed)?;
        known.columns = columns::known_columns(&untyped.schema, &untyped, read, saved);
        columns::ask_for_fixed_types(&mut known);
        if self.needs_types {
            let spec = self.extract_spec(read, &known, extractor.cloned(), needed)?;
            columns::sample(&mut known.columns, &spec, listing)?;
        }
        Ok(known)
    }

    /// The fields have the types of the schema's columns, once it has those.
    pub(super) fn extract_spec(
        &mut self,
        logical: &logical::Read,
        known: &ReadSchema,
        extractor: Option<Configured>,
        needed: &Need,
    ) -> Result<ExtractSpec> {
        let is_text = self.reads_text(extractor.as_ref(), &known.wanted, logical)?;
        let names = HashSet::<&String>::from_iter(known.fields.iter().map(|field| &field.name));
        let changes = &logical.changes;
        let is_weight = |field: &Field| changes.as_ref().is_some_and(|changes| changes.weight_field() == field.name);
        if let (Some(ChangeFormat::Debezium), false) =
            (changes.as_ref().map(|changes| changes.format), logical.reads_database())
        {
            ensure!(
                extractor.as_ref().is_some_and(|plugin| plugin.has_option(debezium::OPTION)),
                "Debezium's envelope is read from JSON, or from Avro messages"
            );
        }
        for field in known.wanted.fields.iter().filter(|field| !names.contains(&field.name) && !is_weight(field)) {
            field_index(&known.fields, &field.name).with_context(|| match &extractor {
                Some(plugin) => format!("plugin `{}`", plugin.name),
                None => "the first input".into(),
            })?;
        }
        let mut fields = known.fields.clone();
        fields.retain(|field| !is_weight(field));
        let unnest = logical.unnest.as_ref().map(|unnest| {
            let mut elements = with_time(needed, logical).elements_of(unnest);
            for field in &mut elements.fields {
                field.ty = logical.type_of(&field.name).map_or(FieldType::Any, asked_for);
            }
            let place = fields.iter().position(|field| field.name == unnest.array).unwrap_or(0);
            fields.splice(place..=place, elements.fields.clone());

            elements
        });
        let message_fields = message_fields(logical, needed);
        fields.retain(|field| message_fields.iter().all(|own| own.name != field.name));
        fields.extend(message_fields.iter().cloned());
        fields.extend(known.path_fields.iter().map(|name| Field::new(name, FieldType::Any)));
        let (mut schema, time) = events_schema(fields, &logical.time, needed)?;
        for (field, column) in schema.iter_mut().zip(&known.columns) {
            field.ty = column.widening.ty.clone();
        }
        let known_names = known
            .fields
            .iter()
            .map(|field| &field.name)
            .chain(&known.path_fields)
            .chain(logical.listed.iter().flatten())
            .chain(known.wanted.fields.iter().filter(|field| is_weight(field)).map(|field| &field.name));
        Ok(ExtractSpec {
            is_text,
            wanted: known.wanted.clone(),
            named: known.named,
            knows_marks: extractor.as_ref().is_some_and(|plugin| plugin.has_option("null")),
            schema,
            sources: known.columns.iter().map(|column| column.source).collect(),
            known_names: known.wanted.all.then(|| known_names.map(|name| name.to_lowercase()).collect()),
            declaration: self.step().spell("type", "{}"),
            path_fields: known.path_fields.clone(),
            message_fields,
            unnest,
            time,
            stamp: logical.time.stamp,
            time_formats: logical.time.formats.iter().map(|format| format.parse()).collect::<Result<_>>()?,
            advice: self.advice_on_times(false),
            year: self.year(logical.time.year, extractor.as_ref())?,
            zone: self.plan.zone.clone(),
            keeps_nanos: needed.nanos,
            changes: changes.clone(),
            extractor,
        })
    }

    fn input(&mut self, input: &logical::Input, read: &logical::Read) -> Result<Input> {
        let step = &self.job.steps[input.step];
        let mut settings = Vec::new();
        let source: Box<dyn Source> = match &input.kind {
            InputKind::Files { paths, follow, encoding } => {
                let known = Encoding::text(encoding.as_deref()).with_context(|| step.at("encoding"))?;
                settings.extend(paths.iter().map(|path| (INPUT, path.clone())));
                if *follow {
                    settings.push(("follow", "true".into()));
                }
                settings.extend(known.name().map(|name| ("encoding", name.into())));
                Box::new(FileSource::new(
                    paths.clone(),
                    *follow,
                    known,
                    read.extractor.is_none(),
                    self.plan.zone.clone(),
                ))
            }
            InputKind::Topic(subscription) => {
                let extent = if subscription.stops_at_end { " to its end" } else { "" };
                settings.push(("topic", format!("{}{extent}", subscription.topic)));
                let has_tombstones =
                    read.changes.as_ref().is_some_and(|changes| changes.format == ChangeFormat::Upsert);
                kafka::KAFKA.driver()?.source(&kafka::Subscription { has_tombstones, ..subscription.clone() })?
            }
            InputKind::Database { table, follow } => {
                settings.push(("table", format!("{table}{}", if *follow { ", followed" } else { "" })));
                let changes = read.changes.as_ref().filter(|_| *follow);
                let has_checkpoints = self.job.options.checkpoint.is_some();
                let pace = self.paces.entry(table.log()).or_default().clone();
                POSTGRES.driver()?.source(
                    table,
                    changes.map(|changes| Following {
                        primary_key: changes.primary_key.clone(),
                        has_checkpoints,
                        pace,
                    }),
                    self.plan.zone.clone(),
                )
            }
            InputKind::Plugin(origin) => {
                let plugin = self.registry.configure(origin, Role::Source, &step.plugin_options())?;
                let mut options = self.registry.chosen(&plugin.plugin, &step.plugin_options());
                options
                    .retain(|(name, _)| plugin.plugin.roles[&Role::Source].options.iter().any(|own| own.name == *name));
                options.sort_by(|one, other| one.0.cmp(&other.0));
                let options =
                    String::from_iter(options.iter().map(|(name, value)| format!(" {}", stored_option(name, value))));
                settings.push((SOURCE, format!("{}{options}", plugin.name)));
                Box::new(PluginSource(plugin))
            }
        };
        // Several steps may read the records of one.
        for (name, value) in settings {
            if !self.description.has(input.step, name, &value) {
                self.description.add(input.step, name, [value]);
            }
        }
        Ok(Input { step: step.name.clone(), source })
    }

    fn reads_text(&self, extractor: Option<&Configured>, wanted: &Wanted, read: &logical::Read) -> Result<bool> {
        let is_text = Extractor::new(extractor, wanted).reads_text()?;
        for input in &read.inputs {
            let has_encoding = matches!(input.kind, InputKind::Files { encoding: Some(_), .. });
            let at = || self.job.steps[input.step].at("encoding");
            ensure!(is_text || !has_encoding, "{}: the extractor reads bytes, not text", at());
        }
        Ok(is_text)
    }

    /// The step's `year`, for which the option `regex.year` is another spelling.
    fn year(&self, own: Option<Year>, extractor: Option<&Configured>) -> Result<Option<Year>> {
        let Some(extractor) = extractor else { return Ok(own) };
        let given = self.registry.given(&extractor.plugin, &self.step().plugin_options());
        let Some((_, text)) = given.iter().rfind(|(option, _)| extractor.name == "regex" && option == "year") else {
            return Ok(own);
        };
        let year = text.parse().map_err(anyhow::Error::msg).context("option `regex.year`")?;
        ensure!(own.is_none_or(|own| own == year), "{}: `regex.year` gives another", self.step().at("year"));
        Ok(Some(year))
    }

    /// Time formats and the extractor's options are left out, so that they can be mended without ceremony.
    fn describe_read(&mut self, read: &Read, extractor: &str, is_live: bool) {
        let or_none = |duration: Option<Duration>| duration.map_or("none".into(), |duration| duration.to_string());
        self.describe("extractor", [extractor]);
        self.describe(TIME_FIELD, &read.extract.time);
        self.describe("zone", [self.zone_name()]);
        self.describe("lag", read.lag_if(is_live));
        if is_live {
            self.describe("idle", [or_none(read.rules.idle)]);
            self.describe("max-lull", read.rules.max_lull);
            self.describe("wall-clock-lag", read.rules.wall_clock_lag);
            self.describe("max-ahead", [read.rules.max_ahead]);
        }
    }

    pub(super) fn zone_name(&self) -> String {
        let zone = &self.plan.zone;
        match (zone.iana_name(), zone.to_fixed_offset()) {
            (Some(name), _) => name.into(),
            (None, Ok(offset)) => offset.to_string(),
            (None, Err(_)) => self.job.options.tz.clone().unwrap_or_default(),
        }
    }
}

/// The fields whose types are inferred from text.
pub(super) fn inferred(extract: &ExtractSpec, known: &ReadSchema) -> Vec<String> {
    let stated = HashSet::<&String>::from_iter(
        known.fields.iter().filter(|field| field.ty != FieldType::Any).map(|field| &field.name),
    );
    let columns =
        known.columns.iter().filter(|column| column.source == TypeSource::Input && !stated.contains(&column.name));
    columns.filter(|_| extract.extractor.is_some()).map(|column| column.name.clone()).collect()
}

fn message_fields(read: &logical::Read, needed: &Need) -> Vec<Field> {
    if !read.has_message_fields() {
        return Vec::new();
    }
    let needed = with_time(needed, read);
    let mut fields = if needed.all { kafka::fields::all().collect() } else { Vec::new() };
    for named in needed.fields().filter_map(|name| kafka::fields::named(name)) {
        if !fields.contains(&named) {
            fields.push(named);
        }
    }
    fields
}

/// The fields of a step's tables, given those of its extractor, and the name of the one that holds the time.
fn events_schema(mut schema: Vec<Field>, time: &EventTime, needed: &Need) -> Result<(Vec<Field>, Option<String>)> {
    if let Some(stamp) = time.stamp {
        schema.retain(|field| field.name != stamp.field());
        schema.insert(0, Field::time(stamp.field()));
    }
    let extractors_own = || schema.iter().find(|field| field.usage == FieldUse::Time).map(|field| field.name.clone());
    let time_field = time.field.clone().or_else(extractors_own);
    ensure!(
        time_field.is_some() || !needed.times && !time.is_required,
        "the events need a time; name its field with --time"
    );
    schema.retain(|field| needed.includes(field));
    if let Some(field) = schema.iter_mut().find(|field| Some(&field.name) == time_field.as_ref()) {
        field.usage = FieldUse::Time;
    }
    Ok((schema, time_field))
}
