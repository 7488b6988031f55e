//! Plans the ranking, sorting and writing of rows.

use std::mem::{replace, take};
use std::sync::Arc;

use anyhow::{Result, bail};
use millrace_arithmetic::ordered::{Order, Top};
use millrace_connector::file::FileSink;
use millrace_connector::{Distribution, Format, Target};
use millrace_data::FieldUse;
use millrace_operator::SortSpec;

use super::changing::OutputChanges;
use super::sink::Opened;
use super::stream::{Stream, key_columns, with_keys};
use super::{NewVertex, Planner};
use crate::description::{DESTINATION, OUTPUT};
use crate::logical::Write;
use crate::{Operation, Output, Placement, Route};

impl Planner<'_> {
    /// Sorts on every worker, and with `gather`, merges on one.
    fn sort(&mut self, stream: &mut Stream, order: &Order, gather: bool) -> Result<()> {
        let fields = stream.schema.iter().map(|field| field.name.clone()).collect();
        let spec = Arc::new(SortSpec { order: order.clone(), fields });
        let [sort, merge] = match order.top {
            Some(Top { limit, .. }) => [("top", format!("top {limit}")), ("merge-top", format!("merge top {limit}"))],
            None => [("sort", "sort".into()), ("merge", "merge".into())],
        }
        .map(|(role, label)| NewVertex { role: role.into(), label, operation: Operation::Sort(spec.clone()) });
        self.append(stream, Route::Isolated, sort)?;
        if gather { self.append(stream, Route::AllToOne, merge) } else { Ok(()) }
    }

    pub(super) fn top(&mut self, mut stream: Stream, limit: usize) -> Result<Stream> {
        let (Some(order), Some(column)) = (&stream.order, stream.rank) else {
            bail!("--top ranks the results of one tumbling or sliding window, or totals; add --window or --agg");
        };
        let order = Order { keys: order.keys.clone(), top: Some(Top { limit, column }) };
        self.describe("top", [limit]);
        if stream.changes.is_none() {
            self.sort(&mut stream, &order, true)?;
        }
        if stream.changes.is_some() || stream.has_early {
            self.changing_top(&mut stream, &order)?;
        }
        Ok(Stream { order: Some(order), ..stream })
    }

    fn is_sorted(&self, stream: &Stream) -> bool {
        let is_sort =
            |vertex: usize| matches!(self.plan.vertices[vertex].operation, Operation::Sort(_) | Operation::Ranked(_));
        matches!(stream.from[..], [(from, _)] if is_sort(from))
    }

    /// Answers whether the rows have an order, which they then reach the target in.
    fn put_in_order(&mut self, stream: &mut Stream, target: &Target) -> Result<bool> {
        if !self.is_sorted(stream)
            && let Some(order) = stream.order.clone()
        {
            self.sort(stream, &order, target.needs_order())?;
        } else if stream.is_in_order && target.needs_order() {
            self.merge_in_order(stream)?;
        } else {
            return Ok(self.is_sorted(stream));
        }
        Ok(true)
    }

    pub(super) fn write(&mut self, mut stream: Stream, write: &Write) -> Result<Stream> {
        let (step, target) = (self.step(), &write.target);
        let mut changes = OutputChanges::default();
        let encoding = self.encoding_of(&stream, write)?;
        if let Some(encoding) = encoding {
            if stream.changes.is_none() {
                self.put_in_order(&mut stream, target)?;
            }
            changes = self.changelog(&mut stream, write, encoding)?;
        }
        let keys = changes.key.clone().map_or_else(|| key_columns(&self.node().keys, &stream.schema), Ok)?;
        // The fields that `key` names are written as text, as they were in the input.
        let mut spelled =
            if self.node().keys.is_some() && changes.key.is_none() { stream.spelled(&keys) } else { Vec::new() };
        let schema = with_keys(&stream.schema, &keys, &spelled);
        let Opened { sink, mut format, name } = self.open_sink(write, schema, &stream, &changes)?;
        let is_file = matches!(target, Target::FileSet(_));
        let verb = if matches!(format, Format::Rows(_)) && !is_file { "deliver" } else { "format" };
        let mut label = format!("{verb} with {name}");
        if encoding.is_none()
            && !self.put_in_order(&mut stream, target)?
            && takes_encoded_rows(target, &format)
            && let Some(encoded) = format.after_encoding()?
        {
            let operation =
                Operation::Format { format: replace(&mut format, encoded).into(), spelled: take(&mut spelled) };
            let label = replace(&mut label, "write".into());
            self.append(&mut stream, Route::Isolated, NewVertex { role: "format".into(), label, operation })?;
        }
        self.describe(if target.path().is_some() { OUTPUT } else { DESTINATION }, [target]);
        self.describe("format", [&name]);
        let distribution = match sink.distribution() {
            // The changes of a step must reach the output together.
            Distribution::Dealt { .. } if encoding.is_some() || !format.has_independent_rows() => Distribution::One,
            declared => declared,
        };
        let operation = Operation::Write { output: self.plan.outputs.len(), spelled };
        self.add_writers(&mut stream, distribution, NewVertex { role: "write".into(), label, operation })?;
        self.plan.outputs.push(Output {
            step: step.name.clone(),
            target: target.clone(),
            sink,
            format,
            format_name: name,
            overwrite: write.overwrite,
        });
        Ok(Stream::default())
    }

    fn add_writers(&mut self, stream: &mut Stream, distribution: Distribution, vertex: NewVertex) -> Result<()> {
        let writers_per_node = match distribution {
            Distribution::One => return self.append(stream, Route::AllToOne, vertex),
            Distribution::EveryWorker => return self.append(stream, Route::Isolated, vertex),
            Distribution::Dealt { writers_per_node } => writers_per_node,
        };
        if stream.from.iter().any(|&(from, _)| self.plan.vertices[from].placement != Placement::FirstWorker) {
            let gather = NewVertex { role: "gather".into(), label: "gather".into(), operation: Operation::Gather };
            self.append(stream, Route::AllToOne, gather)?;
        }
        let index = self.add_vertex(&[(stream, Route::Dealt(self.plan.outputs.len()))], vertex)?;
        let parallelism = writers_per_node.min(self.step().parallelism.unwrap_or(usize::MAX));
        // Only a submitted job may write with a node's credentials.
        let placement = if self.job.options.lease.is_some() { Placement::EveryMember } else { Placement::FirstMember };
        let writers = &mut self.plan.vertices[index];
        writers.parallelism = parallelism;
        writers.placement = placement;
        Ok(())
    }

    pub(super) fn add_rejects(&mut self) {
        if let Some(path) = &self.job.options.rejects {
            let file = FileSink::Private(path.clone());
            let (target, sink) = (Target::Files(file.clone()), Arc::new(file));
            self.plan.outputs.push(Output {
                step: String::new(),
                target,
                sink,
                format: Format::RAW,
                format_name: String::new(),
                overwrite: true,
            });
        }
    }
}

/// Whether nothing needs the rows' values once they have been formatted. The status page draws those of windows.
fn takes_encoded_rows(target: &Target, format: &Format) -> bool {
    matches!(target, Target::Stdout | Target::Files(_))
        && format.schema().iter().all(|field| field.usage != FieldUse::WindowEnd)
}
