//! Plans a processor, or the call of a function.

use anyhow::{Context, Result};
use millrace_checkpoint::stored::signature::Kind;
use millrace_console as console;
use millrace_data::changes::DIFF;
use millrace_data::{Field, FieldType, field_index};
use millrace_operator::ProcessSpec;
use millrace_plugin::{Needs, Role};

use super::changing::Changes;
use super::stream::{Stream, key_columns, with_keys};
use super::{NewVertex, Planner};
use crate::description::tight_expression;
use crate::logical::{Process, Processor, Routing};
use crate::{Operation, Route, signature};

impl Planner<'_> {
    pub(super) fn process(
        &mut self,
        mut stream: Stream,
        Process { processor, needs, routing, .. }: &Process,
    ) -> Result<Stream> {
        let (node, options) = (self.node(), self.step().plugin_options());
        let takes_changes = matches!(processor, Processor::Plugin(_))
            && needs.reads.fields.iter().any(|field| field.name == DIFF)
            && field_index(&stream.schema, DIFF).is_err()
            && self.job.may_change(&node.ports.concat());
        let (plugin, name) = match processor {
            Processor::Plugin(origin) => {
                let plugin = self.registry.configure(origin, Role::Processor, &options)?;
                if !takes_changes || needs.in_time_order {
                    let advice = format!("one that does reads the field `{DIFF}`, and asks for no order of time");
                    super::changing::refuse_changes(&stream, &format!("the processor `{}`", plugin.name), &advice)?;
                }
                (plugin.clone(), plugin.name)
            }

            Processor::Function { name, text } => (self.callable(name, Role::Function)?, format!("call {text}")),
        };
        let routing = routing.unwrap_or(if needs.keyed { Routing::Partitioned } else { Routing::Isolated });
        let uses_keys = needs.keyed || routing == Routing::Partitioned;
        let keys = if uses_keys { key_columns(&node.keys, &stream.schema)? } else { Vec::new() };
        if needs.keyed && keys.is_empty() && node.keys.is_none() {
            console::warn_once(&format!("`{name}` keeps state by key, but there is no --key, so all rows share one"));
        }
        let spelled = stream.spelled(&keys);
        let input = if uses_keys { with_keys(&stream.schema, &keys, &spelled) } else { stream.schema.clone() };
        let offered = [&input[..], &Vec::from_iter(takes_changes.then(|| Field::new(DIFF, FieldType::Whole)))].concat();
        let reads = columns_read(needs, &offered, &keys).with_context(|| format!("`{name}`"))?;
        let mut fields = Vec::from_iter(reads.iter().map(|&column| offered[column].clone()));
        for ((field, asked), column) in fields.iter_mut().zip(&needs.reads.fields).zip(&reads) {
            let is_kept =
                asked.ty == FieldType::Any || keys.contains(column) || asked.ty.is_number() && field.ty.is_number();
            if !is_kept {
                field.ty = if asked.ty.is_number() { FieldType::Number } else { asked.ty.clone() };
            }
        }
        let written = ProcessSpec::open(&plugin, needs, &fields)?.schema().to_vec();
        let route = match routing {
            Routing::Isolated => Route::Isolated,
            Routing::RoundRobin => Route::RoundRobin,
            Routing::Partitioned => Route::Partitioned(keys.clone()),
            Routing::Broadcast => Route::Broadcast,
            Routing::AllToOne => Route::AllToOne,
        };
        if needs.in_time_order {
            self.order_for_processor(&mut stream, &keys, route.clone(), &name)?;
        }
        let gives_changes = field_index(&written, DIFF)
            .ok()
            .filter(|_| takes_changes && needs.adds.is_none() && stream.changes.is_some());
        let changes = Changes::of_union([&stream].into_iter());
        let mut places = Vec::new();
        if needs.adds.is_some() {
            written.iter().for_each(|field| stream.forget(&field.name));
            // A processor may give several rows for one.
            if let Processor::Plugin(_) = processor {
                (stream.results, stream.changes) = (None, changes);
            }
            places.extend(written.iter().map(|field| place(field.clone(), &mut stream.schema)));
        } else {
            let Stream { from, is_live, has_pipe, is_timed, has_early, .. } = stream;
            stream =
                Stream { from, schema: written.clone(), is_live, has_pipe, is_timed, has_early, ..Stream::default() };
            if let Some(column) = gives_changes {
                stream.schema.remove(column);
                stream.changes = changes;
            }
        }
        if routing != Routing::Isolated {
            (stream.is_as_read, stream.is_in_order) = (false, false);
        }
        // Each worker gives its rows in order of time, so an output can have them all so.
        stream.is_in_order |= needs.in_time_order && stream.is_timed && route != Route::AllToOne;
        let (role, label) = match processor {
            Processor::Plugin(_) => {
                self.describe("processor", [&name]);
                stream.note_expression(name.clone());
                (format!("process-{name}"), format!("process with {name}"))
            }

            Processor::Function { text, .. } => {
                self.describe("call", [tight_expression(text)]);
                stream.note_expression(tight_expression(text));
                ("call".into(), name.clone())
            }
        };
        let signature = needs.keyed.then(|| signature::sign(Kind::Processor { name }, &input, &keys, &[]));
        let zone = self.plan.zone.clone();
        let spec = ProcessSpec {
            plugin,
            needs: needs.clone(),
            input,
            reads,
            fields,
            keys,
            spelled,
            written,
            places,
            takes_changes,
            gives_changes,
            zone,
        };
        self.append(&mut stream, route, NewVertex { role, label, operation: Operation::Process(spec.into()) })?;
        if let Some(signature) = signature {
            stream.has_early = false;
            self.sign(signature);
        }
        Ok(stream)
    }
}

/// The columns that cross into the plugin: those that it names, then its keys, then the rest if it wants all.
fn columns_read(needs: &Needs, input: &[Field], keys: &[usize]) -> Result<Vec<usize>> {
    let named = needs.reads.fields.iter().map(|field| field_index(input, &field.name));
    let mut reads: Vec<usize> = named.collect::<Result<_>>()?;
    let keys = if needs.keyed { keys } else { &[] };
    let rest = if needs.reads.all { 0..input.len() } else { 0..0 };
    for column in keys.iter().copied().chain(rest) {
        if !reads.contains(&column) {
            reads.push(column);
        }
    }
    Ok(reads)
}

/// Adds a field to a schema, in the place of any of its name, and returns its column.
fn place(field: Field, schema: &mut Vec<Field>) -> usize {
    match schema.iter().position(|known| known.name == field.name) {
        Some(column) => column,
        None => {
            schema.push(field);
            schema.len() - 1
        }
    }
}
