//! Plans what chooses columns, or makes several rows of one.

use std::collections::HashMap;

use anyhow::Result;
use millrace_arithmetic::window::Shape;
use millrace_checkpoint::stored::signature::Applied;
use millrace_data::{Field, FieldType, FieldUse, field_index};
use millrace_operator::UnnestSpec;

use super::stream::Stream;
use super::window::{bound_fields, time_columns};
use super::{NewVertex, Planner};
use crate::logical::{Assign, Rename, Unnest};
use crate::needs::Need;
use crate::{Operation, Route};

impl Planner<'_> {
    /// It needs no vertex: the edges after it take just these columns.
    pub(super) fn select(&mut self, mut stream: Stream, columns: &[Rename], after: &Need) -> Result<Stream> {
        let places: HashMap<&str, usize> = stream.schema.iter().map(|field| field.name.as_str()).zip(0..).collect();
        let mut new_names: HashMap<&String, Vec<String>> = HashMap::new();
        let mut chosen = Vec::new();
        for Rename { source, name } in columns {
            new_names.entry(source).or_default().push(name.clone());
            match places.get(source.as_str()).map_or_else(|| field_index(&stream.schema, source), |&place| Ok(place)) {
                Ok(column) => chosen.push((column, name)),
                Err(error) if after.all || after.names(name) => return Err(error),
                Err(_) => {}
            }
        }
        if self.node().key == "select" {
            self.describe("select", columns.iter().map(|column| &column.name));
        }
        let renamed = |old: &String| new_names.get(old).cloned().unwrap_or_default();
        let time_columns =
            stream.time_columns.iter().flat_map(|(old, offset)| renamed(old).into_iter().map(|name| (name, *offset)));
        let time_columns = time_columns.collect();
        let near_times = stream
            .near_times
            .iter()
            .flat_map(|(old, least)| renamed(old).into_iter().map(|name| (name, *least)))
            .collect();
        let inferred = stream.inferred.iter().flat_map(renamed).collect();
        stream.results =
            stream.results.take().and_then(|results| results.renamed(|old| renamed(old).into_iter().next()));
        if let Some(changes) = &mut stream.changes {
            changes.rename(|old| renamed(old).into_iter().next());
            let moved = columns.iter().filter(|column| column.source != column.name);
            let alias =
                |Rename { source, name }: &Rename| Applied::Alias { name: name.clone(), source: source.clone() };
            changes.expressions.extend(moved.map(alias));
        }
        stream.project(&Vec::from_iter(chosen.iter().map(|&(column, _)| column)));
        stream.schema.iter_mut().zip(chosen).for_each(|(field, (_, name))| field.name = name.clone());
        Ok(Stream { time_columns, near_times, inferred, has_paths: false, ..stream })
    }

    pub(super) fn unnest(&mut self, mut stream: Stream, unnest: &Unnest, after: &Need) -> Result<Stream> {
        let (input, elements) = (stream.schema.clone(), after.elements_of(unnest));
        let is_kept = |column: &usize| after.includes(&input[*column]) && !unnest.covers(&input[*column].name);
        let kept = Vec::from_iter((0..input.len()).filter(is_kept));
        stream.schema = kept.iter().map(|&column| input[column].clone()).chain(elements.fields.clone()).collect();
        (stream.order, stream.rank) = (None, None);
        stream.forget_keys();
        stream.note_expression(format!("unnest {}", unnest.array));
        stream.inferred.extend(elements.fields.iter().map(|field| field.name.clone()));
        stream.schema.extend(unnest.ordinality.iter().map(|name| Field::new(name, FieldType::Whole)));
        let spec = UnnestSpec {
            array: field_index(&input, &unnest.array)?,
            input,
            kept,
            elements,
            has_ordinality: unnest.ordinality.is_some(),
            keeps_empty: unnest.keeps_empty,
        };
        self.describe("unnest", [&unnest.array]);
        let (label, operation) = (format!("unnest {}", unnest.array), Operation::Unnest(spec.into()));
        self.append(&mut stream, Route::Isolated, NewVertex { role: "unnest".into(), label, operation })?;
        Ok(stream)
    }

    pub(super) fn assign(&mut self, mut stream: Stream, assign: &Assign, need: &Need) -> Result<Stream> {
        let Shape::Frames(grid) = assign.shape.in_zone(&self.plan.zone)? else {
            anyhow::bail!("a session's bounds are known only once its rows have been grouped");
        };
        stream.keep(|field| need.includes(field));
        self.describe("windows of rows", [assign.shape]);
        let (label, operation) = (format!("put rows in {}", assign.shape), Operation::Assign(grid));
        self.append(&mut stream, Route::Isolated, NewVertex { role: "assign".into(), label, operation })?;
        stream.schema.iter_mut().for_each(|field| field.usage = FieldUse::Value);
        stream.schema.extend(bound_fields(&assign.bounds));
        let time_columns = time_columns(assign.shape, &assign.bounds, &self.plan.zone);
        stream.forget_keys();
        stream.note_expression(assign.shape.to_string());
        // A row now has the last millisecond of its window.
        let length = assign.shape.longest_length();
        let near_times = stream.least_offsets().map(|(name, least)| (name, least.saturating_sub(length))).collect();
        Ok(Stream { time_columns, near_times, is_in_order: false, order: None, rank: None, ..stream })
    }
}
