//! A job as format 1 knew it. The spellings here are those of checkpoints that exist, and never change.

use anyhow::Result;
use millrace_checkpoint::format1::{Part, Role, Sorter};
use millrace_connector::Format;
use millrace_plugin::PluginRegistry;

use crate::logical::{self, Input, InputKind, LogicalPlan};
use crate::{Operation, Plan, Vertex};

/// Format 1 counted all the topics of a step as one input.
fn feeds(read: &logical::Read) -> impl Iterator<Item = &[Input]> {
    read.inputs.chunk_by(|one, next| one.step == next.step && matches!(one.kind, InputKind::Topic(_)))
}

/// The name of each reading step, with those of the steps that give it records.
pub fn reading_steps(job: &LogicalPlan) -> Vec<(String, Vec<String>)> {
    let name = |step: usize| job.steps[step].name.clone();
    let reads = job.nodes.iter().filter_map(|node| match &node.operation {
        logical::Operation::Read(read) => Some((name(node.step), feeds(read).map(|feed| name(feed[0].step)).collect())),
        _ => None,
    });
    reads.collect()
}

pub fn outline(job: &LogicalPlan, plan: &Plan, registry: &mut PluginRegistry) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for vertices in plan.vertices.chunk_by(|one, next| one.node == next.node) {
        let (first, last) = (&vertices[0], &vertices[vertices.len() - 1]);
        let part = match (&job.nodes[first.node].operation, &last.operation) {
            (logical::Operation::Read(read), &Operation::Read(index)) => {
                let inputs: Vec<String> =
                    feeds(read).map(|feed| feed_text(feed, job, registry)).collect::<Result<_>>()?;
                let time = plan.reads[index].extract.time.clone().unwrap_or_default();
                Part { identity: vec![("input", inputs.join(", ")), ("time field", time)], role: Role::Read }
            }
            (logical::Operation::Compute(computations), _) => {
                let part = |computation: &logical::Computation| Part {
                    identity: vec![("processor", computation.label())],
                    role: Role::Process { operator: first.id.clone() },
                };
                parts.extend(computations.iter().map(part));
                continue;
            }
            (logical::Operation::Process(_), Operation::Process(spec)) => {
                let mut text = spec.plugin.name.clone();
                text.extend(spec.keys.iter().map(|&key| format!(" by {}", spec.input[key].name)));
                Part { identity: vec![("processor", text)], role: Role::Process { operator: first.id.clone() } }
            }
            (logical::Operation::Aggregate(aggregate), Operation::Combine(spec)) => {
                let window =
                    aggregate.label.clone() + if aggregate.early.is_some() { " with early results" } else { "" };
                let keys = Vec::from_iter(spec.keys.iter().map(|&key| spec.input[key].name.as_str())).join(", ");
                let texts = Vec::from_iter(aggregate.aggregates.iter().map(|one| one.text.as_str())).join(", ");
                let role = Role::Window {
                    accumulate: first.id.clone(),
                    combine: last.id.clone(),
                    shape: spec.window.shape.clone(),
                    calls: spec.calls.clone(),
                };
                Part { identity: vec![("window", window), ("key", keys), ("aggregate", texts)], role }
            }
            (logical::Operation::Top(limit), _) if let Some(sorter) = sorter(first) => {
                Part { identity: vec![("top", limit.to_string())], role: Role::Top(sorter) }
            }
            (_, &Operation::Write { output: index, .. }) if !matches!(plan.outputs[index].format, Format::Rows(_)) => {
                let output = &plan.outputs[index];
                let formatter = output.format_name.clone();
                let (address, columns) = (output.target.to_string(), output.columns());
                let identity = vec![("output", format!("{address} with {formatter}"))];
                Part { identity, role: Role::Output { sorter: sorter(first), address, columns, formatter } }
            }
            _ => anyhow::bail!("`{}` is not something that format 1 knew", first.title),
        };
        parts.push(part);
    }
    Ok(parts)
}

fn sorter(vertex: &Vertex) -> Option<Sorter> {
    let Operation::Sort(spec) = &vertex.operation else { return None };
    Some(Sorter { operator: vertex.id.clone(), fields: spec.fields.clone() })
}

fn feed_text(feed: &[Input], job: &LogicalPlan, registry: &mut PluginRegistry) -> Result<String> {
    let (mut texts, mut extent) = (Vec::new(), "");
    for input in feed {
        match &input.kind {
            InputKind::Files { paths, .. } => texts.extend(paths.iter().cloned()),
            InputKind::Topic(subscription) => {
                texts.push(subscription.topic.to_string());
                extent = if subscription.stops_at_end { " to its end" } else { "" };
            }
            InputKind::Database { .. } => texts.push("a database".into()),
            InputKind::Plugin(origin) => {
                let options = job.steps[input.step].plugin_options();
                let source = registry.configure(origin, millrace_plugin::Role::Source, &options)?;
                texts.push(format!("{} {:?}", source.name, registry.given(&source.plugin, &options)));
            }
        }
    }
    Ok(texts.join(", ") + extent)
}
