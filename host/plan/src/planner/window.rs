//! Plans the two stages of a window.

use std::sync::Arc;

use anyhow::{Result, ensure};
use millrace_arithmetic::aggregate::AggregateSpec;
use millrace_arithmetic::ordered::Order;
use millrace_arithmetic::window::{Shape, ShapeSpec, Window};
use millrace_data::time::TimeZone;
use millrace_data::{Field, FieldType, FieldUse, field_index};
use millrace_operator::{Arguments, WindowSpec};
use millrace_plugin::{Reducers, Role};

use super::stream::{Results, Stream, key_columns};
use super::{NewVertex, Planner};
use crate::description::AGGREGATE;
use crate::logical::Aggregate;
use crate::{Operation, Route, signature};

impl Planner<'_> {
    pub(super) fn window(&mut self, stream: Stream, aggregate: &Aggregate) -> Result<Stream> {
        let Aggregate { shape, label, bounds, aggregates, has_row_for_none, early, top } = aggregate;
        let (rows, input) = (stream.clone(), stream.schema.clone());
        let keys = key_columns(&self.node().keys, &input)?;
        let arguments = aggregates.iter().map(|aggregate| arguments_of(aggregate, &input));
        let arguments: Vec<Arguments> = arguments.collect::<Result<_>>()?;
        let calls = aggregates.iter().map(state_name).collect();
        let inferred =
            keys.iter().map(|&key| &input[key].name).filter(|name| stream.inferred.contains(name)).cloned().collect();
        let is_exact_time = |&key: &usize| stream.time_columns.contains(&(input[key].name.clone(), Some(0)));
        let is_by_instant = shape.fixed_length(&self.plan.zone) == Some(1);
        let time_column = keys.iter().position(is_exact_time).filter(|_| is_by_instant).map(|key| bounds.len() + key);
        let (time_columns, is_timed) = (time_columns(*shape, bounds, &self.plan.zone), *shape != ShapeSpec::Totals);
        let Stream { from, is_live, has_pipe, .. } = stream;
        let mut stream = Stream { from, is_live, has_pipe, is_timed, time_columns, inferred, ..Stream::default() };
        if is_timed {
            // A session may be any longer, and its row then goes in a file of its own.
            stream.near_times.push((bounds[0].clone(), -shape.longest_length()));
        }
        let shape = shape.in_zone(&self.plan.zone)?;

        if is_timed {
            stream.schema.extend(bound_fields(bounds));
        }
        let first_key = stream.schema.len();
        stream.schema.extend(keys.iter().map(|&key| input[key].clone().key()));
        stream.order = Some(Order { keys: (first_key..stream.schema.len()).collect(), top: None });
        stream.results = Some(Results {
            keys: stream.names().split_off(first_key),
            bounds: bounds[..first_key].iter().cloned().map(Some).collect(),
            grid: if let (Shape::Frames(grid), true) = (&shape, is_timed) { Some(grid.clone()) } else { None },
        });
        stream.rank = matches!(shape, Shape::Frames(_)).then_some(stream.schema.len());
        stream.schema.extend(aggregates.iter().map(|aggregate| Field::new(&aggregate.column, FieldType::Null)));
        if early.is_some() {
            stream.schema.push(Field::new("final", FieldType::Boolean));
        }
        require_distinct_names(&stream.schema)?;

        let mut connected = aggregates.clone();
        for opaque in connected.iter_mut().flat_map(|aggregate| &mut aggregate.opaque) {
            opaque.connect(Box::new(Reducers::open(self.callable(&opaque.declared.name, Role::Aggregate)?)?));
        }
        let groups_change = self.groups_change(&rows, aggregate);
        if shape.is_totals() && self.job.options.checkpoint.is_some() && !groups_change {
            connected.push(AggregateSpec::witness());
        }
        let window = Arc::new(Window { shape, key_count: keys.len(), aggregates: connected, top: *top });

        let spec = Arc::new(WindowSpec {
            window,
            input,
            keys,
            arguments,
            has_row_for_none: *has_row_for_none,
            time_column,
            zone: self.plan.zone.clone(),
            calls,
            early: *early,
        });
        let key_names = Vec::from_iter(spec.keys.iter().map(|&key| spec.input[key].name.as_str()));
        let columns = aggregates.iter().zip(&spec.calls);
        self.describe(AGGREGATE, columns.map(|(aggregate, call)| format!("{}={call}", aggregate.column)));
        self.describe("early", early);

        let by = if key_names.is_empty() { String::new() } else { format!(" by {}", key_names.join(", ")) };
        let texts = Vec::from_iter(aggregates.iter().map(|aggregate| aggregate.text.as_str())).join(", ");
        if groups_change {
            return self.changing_groups(&rows, stream, (aggregate, spec), format!("{label} of {texts}{by}"));
        }
        let stage = |role: &str, what: &str, operation| NewVertex {
            role: role.into(),
            label: format!("{role} {what}{by}"),
            operation,
        };
        self.append(&mut stream, Route::Isolated, stage("accumulate", &texts, Operation::Accumulate(spec.clone())))?;
        self.append(
            &mut stream,
            Route::Partitioned(Vec::new()),
            stage("combine", label, Operation::Combine(spec.clone())),
        )?;
        let kind = signature::of_window(aggregate.shape, self.zone_name());
        self.sign(signature::sign(kind, &spec.input, &spec.keys, &[]));
        Ok(Stream { has_early: early.is_some(), ..stream })
    }
}

pub fn bound_fields([start, end]: &[String; 2]) -> [Field; 2] {
    [(start, FieldUse::WindowStart), (end, FieldUse::WindowEnd)]
        .map(|(name, usage)| Field { usage, ..Field::time(name) })
}

/// A result's time is the last millisecond of its window.
pub fn time_columns(shape: ShapeSpec, [start, end]: &[String; 2], zone: &TimeZone) -> Vec<(String, Option<i64>)> {
    match shape {
        ShapeSpec::Totals => Vec::new(),
        ShapeSpec::Sessions { .. } | ShapeSpec::Cumulative { .. } => vec![(end.clone(), Some(1))],
        ShapeSpec::Sliding { .. } => {
            vec![(start.clone(), shape.fixed_length(zone).map(|length| 1 - length)), (end.clone(), Some(1))]
        }
    }
}

pub fn arguments_of(aggregate: &AggregateSpec, input: &[Field]) -> Result<Arguments> {
    let column = |field: &Option<String>| field.as_ref().map(|field| field_index(input, field)).transpose();
    Ok(Arguments { takes: aggregate.takes(), value: column(&aggregate.field)?, rank: column(&aggregate.rank)? })
}

/// The name under which an aggregate's state is saved. A plugin may have the name of a function that is built in.
fn state_name(aggregate: &AggregateSpec) -> String {
    aggregate.call() + if aggregate.opaque.is_some() { " of a plugin" } else { "" }
}

fn require_distinct_names(schema: &[Field]) -> Result<()> {
    for (column, field) in schema.iter().enumerate() {
        ensure!(
            field_index(schema, &field.name)? == column,
            "two columns would be named `{}`; name an aggregate, as in --agg total=sum:price",
            field.name
        );
    }
    Ok(())
}
