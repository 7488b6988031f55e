//! Job files.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use millrace_plan::logical::Location;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::Variables;
use super::step::{NamedStep, Step};

/// A Millrace job: a graph of named steps.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobFile {
    steps: BTreeMap<String, Step>,
}

/// The same file, read for where its keys are.
#[derive(Deserialize)]
struct Spans {
    steps: BTreeMap<Spanned<String>, BTreeMap<Spanned<String>, IgnoredAny>>,
}

pub fn json_schema() -> String {
    format!("{:#}", schemars::schema_for!(JobFile).as_value())
}

pub fn read(path: &Path, text: &str, variables: &mut Variables) -> Result<Vec<NamedStep>> {
    let file = path.display().to_string();
    let text = &variables.fill_toml_outside_quotes(&file, text)?;
    let line = |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    let explain = |error: toml::de::Error| {
        anyhow!("{file}, line {}: {}", line(error.span().unwrap_or(0..0).start), error.message())
    };
    let mut table = DeTable::parse(text).map_err(explain)?;
    variables.fill_toml_strings(&file, text, table.get_mut())?;
    let JobFile { steps } = JobFile::deserialize(Deserializer::from(table)).map_err(explain)?;
    let spans: Spans = toml::from_str(text).map_err(explain)?;
    ensure!(!steps.is_empty(), "{file} has no steps");

    let folder = path.parent().unwrap_or(Path::new(""));
    let mut named = Vec::new();
    for ((name, mut step), (heading, keys)) in steps.into_iter().zip(spans.steps) {
        step.start_paths_from(folder);
        let lines_of_keys = keys.into_keys().map(|key| (key.get_ref().clone(), line(key.span().start))).collect();
        let location = Location {
            file: file.clone(),
            line: line(heading.span().start),
            lines_of_keys,
            is_sql: false,
            takes_flags: false,
        };
        named.push(NamedStep::new(name, step, Some(location)));
    }
    named.sort_by_key(|step| step.logical.location.as_ref().map(|location| location.line));
    for named in &named {
        if let Some(name) = &named.step.tz {
            millrace_data::time::zone(name).with_context(|| named.at("tz"))?;
        }
    }
    Ok(named)
}
