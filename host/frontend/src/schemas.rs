//! Reads the schemas that a step names, and gives them to the plugins that they are for, which can reach no file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use millrace_connector::SCHEMA_FORMATS;
use millrace_connector::kafka::{self, Topic};
use plugin_shared::schema::{INPUT_FILE, OUTPUT_FILE, SchemaFile};

use super::JobFiles;
use super::step::{LATEST, NamedStep, Step};

fn has_schema(format: &&String) -> bool {
    SCHEMA_FORMATS.contains(&format.as_str())
}

impl Step {
    /// The registry, if the messages that it reads name their schemas there.
    pub fn input_registry(&self) -> Option<String> {
        let needs_registry = self.schema.is_empty() && self.plugin.iter().any(|plugin| has_schema(&plugin));
        if needs_registry { self.schema_registry.clone() } else { None }
    }

    pub fn output_registry(&self) -> Option<String> {
        let needs_registry = self.format.as_ref().is_some_and(|format| has_schema(&format));
        if needs_registry { self.schema_registry.clone() } else { None }
    }
}

/// The files, and the format that the name of the last one shows.
fn read(paths: &[String], own: &mut JobFiles) -> Result<(Vec<SchemaFile>, Option<String>)> {
    let file = |path: &String| Ok(SchemaFile { name: path.clone(), text: own.text(path.as_ref())? });
    let is_proto =
        |path: &String| Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("proto"));
    let format = paths.last().map(|path| SCHEMA_FORMATS[usize::from(is_proto(path))].into());
    Ok((paths.iter().map(file).collect::<Result<_>>()?, format))
}

fn pass(named: &mut NamedStep, option: &str, files: &[SchemaFile]) -> Result<()> {
    for file in files {
        named.logical.options.push((option.into(), serde_json::to_string(file)?));
    }
    Ok(())
}

pub fn resolve(named: &mut NamedStep, own: &mut JobFiles) -> Result<()> {
    let (files, format) = read(&named.step.schema, own).with_context(|| named.at("schema"))?;
    pass(named, INPUT_FILE, &files)?;
    if named.step.plugin.iter().any(|plugin| has_schema(&plugin)) {
        let reads_topics = named.step.input.iter().all(|input| kafka::is_address(input));
        let has_registry = named.step.schema_registry.is_some() && reads_topics;
        ensure!(
            has_registry || !files.is_empty(),
            "{}: it needs --schema FILE, or for a topic, --schema-registry URL. An Avro container file needs no plugin",
            named.at("plugin")
        );
    } else {
        named.step.plugin.splice(..0, format);
    }
    resolve_output(named, own).with_context(|| named.at("output-schema"))?;
    let (step, is_registered) = (&named.step, named.step.output_registry().is_some());
    if step.schema_registry.is_some() && step.input_registry().is_none() && !is_registered {
        bail!(
            "{}: add --plugin avro or protobuf to read by it, or such a --format to write",
            named.at("schema-registry")
        );
    }
    if is_registered {
        named.logical.options.push(("registered".into(), "true".into()));
    }
    Ok(())
}

fn resolve_output(named: &mut NamedStep, own: &mut JobFiles) -> Result<()> {
    let (files, format) = if named.step.output_schema == [LATEST] {
        let registry = named.step.schema_registry.as_ref().context("the latest is that of a --schema-registry")?;
        let (id, latest) = kafka::KAFKA
            .driver()?
            .latest_schema(registry, &Topic::parse(named.step.output.as_deref().unwrap_or_default())?)?;
        named.schema_id = Some(id);
        (latest.files, Some(latest.kind.to_lowercase()))
    } else {
        read(&named.step.output_schema, own)?
    };
    named.step.format = named.step.format.take().or(format);
    ensure!(files.is_empty() || named.step.format.as_ref().filter(has_schema).is_some(), "it is for Avro and Protobuf");
    pass(named, OUTPUT_FILE, &files)
}
