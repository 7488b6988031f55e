//! For `host test`: files in place of a job's inputs, so that it reaches no server and comes to an end.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use millrace_connector::file::Location;
use millrace_connector::{Target, kafka};
use millrace_operator::Stamp;
use millrace_plugin::{Code, PluginRegistry, Role};

use super::step::{LATEST, NamedStep, ONE_ROW, Step};

pub struct StandIns {
    /// Each file, after the name of its table or its step.
    files: Vec<(String, String)>,
    /// The names that a file could have been given for.
    inputs: Vec<String>,
}

impl StandIns {
    pub fn new(files: Vec<(String, String)>) -> Self {
        Self { files, inputs: Vec::new() }
    }

    /// Once the job has been planned.
    pub fn require_used(&self) -> Result<()> {
        match self.files.iter().find(|(name, _)| !self.inputs.iter().any(|input| input.eq_ignore_ascii_case(name))) {
            Some((name, _)) => {
                bail!("--given {name}: the job reads no such input; it reads {}", self.inputs.join(", "))
            }
            None => Ok(()),
        }
    }

    fn files_for(&mut self, input: &str) -> Vec<String> {
        self.inputs.push(input.into());
        let own = self.files.iter().filter(|(name, _)| name.eq_ignore_ascii_case(input));
        own.map(|(_, file)| file.clone()).collect()
    }

    pub(crate) fn apply(&mut self, named: &mut NamedStep, registry: &mut PluginRegistry) -> Result<()> {
        drop_clock_keys(&mut named.step);
        if named.step.output_schema == [LATEST] {
            named.step.output_schema.clear();
        }
        if let Some(table) = &mut named.step.lookup {
            let name = Path::new(table).file_name().unwrap_or_default().to_string_lossy().into_owned();
            *table = self.files_for(&name).pop().unwrap_or(table.clone());
            ensure!(Target::is_path(table), "a test reaches no server; add --given {name}=FILE for the lookup");
        }
        let mut has_source = false;
        for origin in &named.step.plugin {
            has_source |= registry.load(origin)?.roles.contains_key(&Role::Source);
        }
        if named.step.input.is_empty() && !has_source || named.name() == ONE_ROW {
            return Ok(());
        }
        let files = self.files_for(named.name());
        let are_at_rest = |inputs: &[String]| inputs.iter().all(|input| Target::is_path(input) && input != "-");
        if !files.is_empty() {
            ensure!(are_at_rest(&files), "--given {} takes a local file", named.name());
            return read_instead(named, files, registry);
        }
        ensure!(
            !has_source && !named.step.follow && are_at_rest(&named.step.input),
            "a test reaches no server and waits for no input; add --given {}=FILE",
            named.name()
        );
        Ok(())
    }
}

/// What depends on the clock would differ from run to run.
fn drop_clock_keys(step: &mut Step) {
    if step.correct_for.is_some_and(|span| span.0 > 0) {
        // The late events would have corrected the results.
        step.lag = None;
    }
    if std::mem::take(&mut step.arrival_time) {
        step.time = Some(Stamp::Arrival.field().into());
    }
    *step = Step {
        idle: None,
        max_lull: None,
        wall_clock_lag: None,
        max_ahead: None,
        correct_for: None,
        early: None,
        ..step.clone()
    };
}

/// A file whose name shows its format is read as that, unless the step has an extractor of the user's own.
fn read_instead(named: &mut NamedStep, files: Vec<String>, registry: &mut PluginRegistry) -> Result<()> {
    let step = named.step.clone();
    let format = Location::File(files[0].clone().into()).extractor();
    let mut plugins = Vec::new();
    for origin in &step.plugin {
        let roles = &registry.load(origin)?.roles;
        let is_other_format = Code::is_bundled(origin) && roles.contains_key(&Role::Extractor) && format.is_some();
        let is_only_source = roles.keys().eq(&[Role::Source]);
        if !is_other_format && !is_only_source {
            plugins.push(origin.clone());
        }
    }
    let mut options = Vec::new();
    for origin in plugins.iter().map(String::as_str).chain(format.filter(|format| Code::is_bundled(format))) {
        options.extend(
            registry.load(origin)?.roles.values().flat_map(|role| &role.options).map(|option| option.name.clone()),
        );
    }
    named.logical.options.retain(|(option, _)| options.contains(option));
    let writes_topic = step.output.as_deref().is_some_and(kafka::is_address);
    named.step = Step {
        input: files,
        follow: false,
        plugin: plugins,
        time: if step.kafka_time { Some(Stamp::Message.field().into()) } else { step.time.clone() },
        schema: if format.is_some() { Vec::new() } else { step.schema.clone() },
        schema_registry: if writes_topic { step.output_registry() } else { None },
        primary_key: if step.reads_database() && step.output.is_none() { Vec::new() } else { step.primary_key.clone() },
        kafka_start: None,
        kafka_stop_at_end: false,
        kafka_time: false,
        kafka_fields: false,
        kafka_group: None,
        ..step
    };
    Ok(())
}
