//! The sink of each kind of target.

use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_arithmetic::changes::ChangeFormat;
use millrace_arithmetic::window::{Grid, Spacing};
use millrace_checkpoint::stored::spool;
use millrace_connector::file_set::{self, FileSetSink, TimeColumn};
use millrace_connector::kafka::{self, Publication};
use millrace_connector::postgres::{Identity, POSTGRES, TableSpec};
use millrace_connector::typed::COLUMNAR;
use millrace_connector::{
    ARROW, DiscardingSink, Format, LiveTableSpec, PARQUET, Sink, StdoutSink, Target, Webhook, plugin_sink,
};
use millrace_console::machine;
use millrace_data::{Field, field_index};
use millrace_plugin::{Formatter, Role};

use super::Planner;
use super::changing::OutputChanges;
use super::stream::{Results, Stream};
use crate::logical::Write;

pub struct Opened {
    pub sink: Arc<dyn Sink>,
    pub format: Format,
    /// That of its plugin, or of its own format.
    pub name: String,
}

impl Planner<'_> {
    pub(super) fn open_sink(
        &mut self,
        write: &Write,
        columns: Vec<Field>,
        stream: &Stream,
        changes: &OutputChanges,
    ) -> Result<Opened> {
        let schema = columns[..columns.len() - changes.hidden].to_vec();
        let (options, zone) = (self.step().plugin_options(), self.plan.zone.clone());
        let role = if matches!(write.target, Target::Plugin { .. }) { Role::Sink } else { Role::Formatter };
        let plugin = write.plugin.as_ref().map(|origin| self.registry.configure(origin, role, &options)).transpose()?;
        let threads = self.threads_of(&write.target);
        let format = match plugin.clone() {
            Some(formatter) if role == Role::Formatter && write.target != Target::Nowhere => {
                Formatter::open(&formatter, &schema, false)?;
                Format::plugin(formatter, schema.clone(), zone.clone(), threads)
            }
            _ => Format::Rows(schema.clone()),
        };
        let own_format = match &write.target {
            Target::Database(_) => "postgres",
            Target::Stdout => ARROW,
            Target::FileSet(set) if set.is_arrow() => ARROW,
            _ => PARQUET,
        };
        let name = plugin.as_ref().map_or(own_format.into(), |plugin| plugin.name.clone());
        let sink: Arc<dyn Sink> = match &write.target {
            Target::Stdout => match (&changes.table_order, plugin) {
                (Some(order), Some(formatter)) if formatter.plugin.origin == "table-format" => {
                    let format = Format::plugin(formatter, schema[..schema.len() - 1].into(), zone, 1);
                    Arc::new(StdoutSink { live_table: Some(LiveTableSpec { format, order: order.clone() }) })
                }
                (_, Some(_)) => Arc::new(StdoutSink::default()),
                (_, None) => COLUMNAR.driver()?.arrow_stdout(zone, stream.is_live || stream.has_pipe),
            },
            Target::Nowhere => Arc::new(DiscardingSink),
            Target::Files(files) => Arc::new(files.clone()),
            Target::FileSet(set) => {
                let formatter = plugin.map(|formatter| spool::Formatter {
                    origin: formatter.plugin.origin.clone(),
                    options: self.registry.chosen(&formatter.plugin, &options),
                });
                let (format, time_columns, is_live) =
                    (format.clone(), time_columns(stream), stream.is_live || stream.has_pipe);
                let sink =
                    FileSetSink::new(set, file_set::Rows { format, formatter, time_columns, zone, is_live, threads });
                Arc::new(sink.with_context(|| self.step().at("output"))?)
            }
            Target::Topic(topic) => {
                let needs_transactions = changes.needs_transactions && self.job.options.checkpoint.is_some();
                let publication = Publication {
                    is_exactly_once: write.kafka.is_exactly_once || needs_transactions,
                    has_tombstones: changes.has_deletes,
                    ..write.kafka.clone()
                };
                kafka::KAFKA.driver()?.sink(topic, &publication, &columns).with_context(|| self.step().at("output"))?
            }
            Target::Database(database) => {
                let identity = stream.results.as_ref().and_then(|results| identity(results, &schema));
                let primary_key = write
                    .primary_key
                    .iter()
                    .filter(|_| write.changes.is_none_or(|format| format == ChangeFormat::Upsert))
                    .map(|name| field_index(&schema, name))
                    .collect::<Result<_>>();
                let primary_key = primary_key.with_context(|| self.step().at("primary-key"))?;
                let OutputChanges { has_deletes, needs_transactions, is_whole_answer, .. } = *changes;
                let spec = TableSpec {
                    fields: schema,
                    identity,
                    primary_key,
                    has_deletes,
                    needs_transactions,
                    is_whole_answer,
                    zone,
                };
                POSTGRES.driver()?.sink(database, spec, self.job.tables_read().cloned().collect())
            }
            Target::Webhook(webhook) => {
                let poster = self.registry.with_defaults(Webhook::PLUGIN, Role::Sink, &[])?;
                Arc::new(webhook.sink(poster, format.clone(), name.clone()))
            }
            Target::Plugin { .. } => Arc::new(plugin_sink(plugin.context("a sink is a plugin")?, schema, zone)),
        };
        Ok(Opened { sink, format, name })
    }

    /// Those that each of an output's writers may keep busy.
    fn threads_of(&self, target: &Target) -> usize {
        let workers = self.job.options.workers.map_or_else(machine::cores, |workers| workers.get().into());
        if target.needs_order() { workers.min(self.step().parallelism.unwrap_or(usize::MAX)) } else { 1 }
    }
}

/// The start of a window is known best by its grid: an hour's file need not wait for a window that starts after it.
fn time_columns(stream: &Stream) -> Vec<(String, TimeColumn)> {
    let start =
        stream.results.as_ref().and_then(|results| Some((results.bounds.first()?.clone()?, results.grid.clone()?)));
    let by_offset =
        stream.time_columns.iter().filter_map(|(name, offset)| Some((name.clone(), TimeColumn::Offset((*offset)?))));
    let near = stream.near_times.iter().map(|(name, least)| (name.clone(), TimeColumn::Near(*least)));
    by_offset.chain(start.map(|(name, grid)| (name, TimeColumn::WindowStart(grid)))).chain(near).collect()
}

pub(super) fn identity(results: &Results, schema: &[Field]) -> Option<Identity> {
    let column = |name: &String| field_index(schema, name).ok();
    let keys: Vec<usize> = results.keys.iter().map(column).collect::<Option<_>>()?;
    let bounds = Vec::from_iter(results.bounds.iter().flatten().filter_map(column));
    let is_told = match &results.bounds[..] {
        [] => !keys.is_empty(),
        [_, end] if results.grid.as_ref().is_some_and(|grid| !grid.has_distinct_starts()) => {
            end.as_ref().and_then(column).is_some()
        }
        _ => !bounds.is_empty(),
    };
    is_told.then_some(Identity { keys, bounds, spacing: results.grid.as_ref().map_or(Spacing::Millis, Grid::spacing) })
}
