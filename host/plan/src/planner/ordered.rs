//! Plans what depends on the order of rows.

use anyhow::{Result, ensure};
use millrace_arithmetic::aggregate::{AggregateSpec, Takes};
use millrace_arithmetic::ordered::RowOrder;
use millrace_arithmetic::watermark::Disorder;
use millrace_checkpoint::stored::signature::Kind;

use millrace_data::{Field, FieldType, FieldUse, KeyList, field_index};
use millrace_operator::{
    Arguments, Edge, FramedCall, FramedSpec, Layout, OrderedSpec, OverCall, OverFunction, OverSpec, Reading,
    RetimeSpec, Task,
};

use super::stream::{Results, Stream, with_keys};
use super::window::arguments_of;
use super::{NewVertex, Planner};

use crate::logical::{self, Lag, NewWatermark, OrderedTask};
use crate::needs::{Need, NodeNeeds};
use crate::{Operation, Route, signature};

impl Planner<'_> {
    pub(super) fn ordered(
        &mut self,
        mut stream: Stream,
        ordered: &logical::Ordered,
        needs: &NodeNeeds,
    ) -> Result<Stream> {
        let (need, after) = (&needs.ports[0], &needs.output);
        let ordered = &after.without_idle_calls(ordered);
        stream.keep(|field| need.includes(field));
        let column = |name: &String| field_index(&stream.schema, name);
        let keys: Vec<usize> = ordered.partition.iter().map(column).collect::<Result<_>>()?;
        let sort = ordered.sort.iter().map(|key| Ok(key.of(column(&key.field)?))).collect::<Result<_>>()?;

        let (mut added, mut looks_at_peers) = (Vec::new(), false);
        let mut may_wait_for_ever = false;
        let (role, task) = match &ordered.task {
            &OrderedTask::Slice { offset, limit } => ("order", Task::Slice { offset, limit }),
            &OrderedTask::Dedup { span, passes_nulls } => {
                if stream.is_live && span.is_none() && stream.changes.is_none() {
                    self.warn("every different value will be held for ever, since the input is live. To forget them in time, use dedup-for, or group by a window");
                }
                ("dedup", Task::Dedup { span, passes_nulls })
            }
            OrderedTask::Over { calls, horizon, .. } => {
                let mut planned = Vec::new();
                for (name, function) in calls {
                    let arguments = over_arguments(function, &stream.schema)?;
                    planned.push(OverCall { function: function.clone(), arguments });
                    added.push(Field::new(name, FieldType::Null));
                    looks_at_peers |= function.looks_at_peers();
                }
                ("over", Task::Over(OverSpec { input: stream.schema.clone(), calls: planned, horizon: *horizon }))
            }
            &OrderedTask::Framed { ref calls, horizon, is_for_one_time, is_by_exact_time } => {
                let mut planned = Vec::new();
                for (name, function) in calls {
                    let arguments = framed_arguments(&function.reading, &stream.schema)?;
                    planned.push(FramedCall { function: function.clone(), arguments });
                    added.push(Field::new(name, FieldType::Null));
                    looks_at_peers |= [function.start, function.end].iter().any(|edge| matches!(edge, Edge::Groups(_)));
                }
                let spec = FramedSpec {
                    input: stream.schema.clone(),
                    calls: planned,
                    is_for_one_time,
                    is_by_time: is_by_exact_time,
                    horizon,
                };
                may_wait_for_ever = (stream.is_live || stream.has_pipe) && !spec.gives_rows_in_time();
                ("frames", Task::Framed(spec))
            }
        };

        let keeps_current = stream.changes.is_some() || stream.is_live && self.node().keeps_current;
        let comes_in_order = ordered.has_no_watermark || stream.is_ordered_by_arrival();
        let arrives_in_order = comes_in_order && ordered.time_leads && ordered.sort.is_empty() && !looks_at_peers;
        let held = if arrives_in_order { &[][..] } else { &[&stream.schema[..]] };
        let signature = signature::sign(signature::of_ordered(ordered), &stream.schema, &keys, held);
        let label = signature::summary(&signature);
        // One worker keeps the order of the input, and such input is passed on by one anyway.
        let route = if arrives_in_order { Route::AllToOne } else { Route::by_match(&keys) };
        let order = RowOrder {
            time_leads: ordered.time_leads,
            nanos_lead: ordered.is_by_time,
            keys: sort,
            latest_first: ordered.latest_first,
            compares_values: !stream.has_distinct_order,
        };
        let spec = OrderedSpec {
            layout: Layout::matching(stream.schema.clone(), keys, self.plan.zone.clone()),
            spelled: Vec::new(),
            order,
            arrives_in_order,
            top: ordered.top,
            task,
        };
        if keeps_current {
            stream = self.changing_order(stream, ordered, spec)?;
            stream.schema.extend(added);
            return Ok(stream);
        }
        // Rows that have waited leave out of their order. One that waits for ever must not hold the others back.
        let keeps_order = !matches!(spec.task, Task::Framed(_));
        stream.is_in_order = ordered.time_leads && (route != Route::AllToOne || !keeps_order) && !may_wait_for_ever;
        (stream.order, stream.rank, stream.is_as_read) = (None, None, arrives_in_order && keeps_order);
        self.append(
            &mut stream,
            route,
            NewVertex { role: role.into(), label, operation: Operation::Ordered(spec.into()) },
        )?;
        self.sign(signature);
        stream.schema.extend(added);
        Ok(Stream { has_early: false, ..stream })
    }

    /// Has one worker take all the rows in order of time.
    fn gather_in_order(&mut self, stream: &mut Stream, role: &str, label: String, task: Task) -> Result<()> {
        let spec = OrderedSpec {
            layout: Layout::matching(stream.schema.clone(), Vec::new(), self.plan.zone.clone()),
            spelled: Vec::new(),
            order: RowOrder {
                time_leads: true,
                nanos_lead: false,
                latest_first: false,
                keys: Vec::new(),
                compares_values: !stream.has_distinct_order,
            },
            arrives_in_order: stream.is_ordered_by_arrival(),
            top: None,
            task,
        };
        self.append(
            stream,
            Route::AllToOne,
            NewVertex { role: role.into(), label, operation: Operation::Ordered(spec.into()) },
        )
    }

    /// Gives a keyed processor the rows of each key in order of time. `route` is that by which it takes them.
    pub(super) fn order_for_processor(
        &mut self,
        stream: &mut Stream,
        keys: &[usize],
        route: Route,
        name: &str,
    ) -> Result<()> {
        let spelled = stream.spelled(keys);
        let signature = signature::sign(Kind::BeforeProcessor { name: name.into() }, &[], &[], &[&stream.schema]);
        let label = signature::summary(&signature);
        let spec = OrderedSpec {
            layout: Layout {
                fields: with_keys(&stream.schema, keys, &spelled),
                zone: self.plan.zone.clone(),
                keys: keys.into(),
                list_keys: KeyList::of_table,
            },
            spelled,
            order: RowOrder {
                time_leads: true,
                nanos_lead: false,
                latest_first: false,
                keys: Vec::new(),
                compares_values: !stream.has_distinct_order,
            },
            arrives_in_order: stream.is_ordered_by_arrival(),
            top: None,
            task: Task::Slice { offset: 0, limit: None },
        };
        let vertex = NewVertex { role: format!("order-{name}"), label, operation: Operation::Ordered(spec.into()) };
        self.append(stream, route, vertex)?;
        self.sign(signature);
        Ok(())
    }

    pub(super) fn merge_in_order(&mut self, stream: &mut Stream) -> Result<()> {
        self.gather_in_order(
            stream,
            "merge-rows",
            "merge in order of time".into(),
            Task::Slice { offset: 0, limit: None },
        )
    }

    pub(super) fn retime(&mut self, mut stream: Stream, retime: &logical::Retime, need: &Need) -> Result<Stream> {
        stream.keep(|field| need.includes(field));
        let (lag, least_shift) = match retime.watermark {
            NewWatermark::Shifted(least) => (None, least),
            // Nothing waits for a watermark on rows that may change at any time.
            NewWatermark::Lagging(_) if stream.changes.is_some() => (None, None),
            NewWatermark::Lagging(Lag::Fixed(lag)) => (Some(lag), None),
            NewWatermark::Lagging(Lag::Default) if stream.is_live => (Some(Disorder::LEAST_LAG), None),
            NewWatermark::Lagging(Lag::Default | Lag::None) => (None, None),
        };
        let column = field_index(&stream.schema, &retime.field)?;
        let mut formats: Vec<_> = retime.formats.iter().map(|format| format.parse()).collect::<Result<_>>()?;
        // An input's formats are for all its times.
        formats.extend(self.reads_of(&stream).iter().flat_map(|read| read.extract.time_formats.clone()));
        let spec = RetimeSpec {
            input: stream.schema.clone(),
            column,
            keeps_type: retime.keeps_type,
            formats,
            zone: self.plan.zone.clone(),
            advice: self.advice_on_times(retime.keeps_type),
            drops_nulls: retime.drops_nulls,
            least_shift,
        };
        let held = if lag.is_some() { &[&stream.schema[..]][..] } else { &[] };
        let signature = signature::sign(Kind::NewTime { field: retime.field.clone() }, &[], &[], held);
        self.describe("lag", lag);
        let label = format!("take the time from {}", retime.field);
        if let Some(lag) = lag {
            let lag = matches!(retime.watermark, NewWatermark::Lagging(Lag::Fixed(_))).then_some(lag);
            self.gather_in_order(
                &mut stream,
                "time",
                format!("{label}, lag {}", lag.map_or("learned".into(), |lag| lag.to_string())),
                Task::Retime { spec: spec.into(), lag },
            )?;
            stream.has_early = false;
        } else {
            self.append(
                &mut stream,
                Route::Isolated,
                NewVertex { role: "time".into(), label, operation: Operation::Retime(spec.into()) },
            )?;
        }
        self.sign(signature);
        stream.note_expression(format!("time {}", retime.field));
        if least_shift.is_none() && stream.changes.is_some() {
            stream.correct_for = None;
        }
        for field in stream.schema.iter_mut().filter(|field| field.usage != FieldUse::Key) {
            field.usage = FieldUse::Value;
        }
        stream.schema[column].usage = FieldUse::Time;
        let is_time = !retime.keeps_type || stream.schema[column].ty == FieldType::Time;
        let time_columns = Vec::from_iter(is_time.then(|| (retime.field.clone(), Some(0))));
        if !retime.keeps_type {
            stream.inferred.retain(|name| *name != retime.field);
        }
        Ok(Stream {
            is_timed: true,
            time_columns,
            near_times: Vec::new(),
            results: stream.results.clone().map(|results| Results { grid: None, ..results }),
            is_as_read: false,
            is_in_order: false,
            order: None,
            rank: None,
            ..stream
        })
    }
}

fn over_arguments(function: &OverFunction, input: &[Field]) -> Result<Arguments> {
    let none = Arguments { takes: [Takes::Values, Takes::Values], value: None, rank: None };
    Ok(match function {
        OverFunction::RowNumber | OverFunction::Rank | OverFunction::DenseRank => none,
        OverFunction::Lag(field, _) => Arguments { value: Some(field_index(input, field)?), ..none },
        OverFunction::LastWith { field, marker } => {
            Arguments { value: Some(field_index(input, field)?), rank: Some(field_index(input, marker)?), ..none }
        }
        OverFunction::Aggregate(aggregate, _) => arguments_over_rows(aggregate, input)?,
    })
}

fn framed_arguments(reading: &Reading, input: &[Field]) -> Result<Arguments> {
    let (field, marker) = match reading {
        Reading::Nth(field, _) | Reading::Last(field) => (field, None),
        Reading::FirstWith { field, marker } => (field, Some(field_index(input, marker)?)),
        Reading::Aggregate(aggregate) => return arguments_over_rows(aggregate, input),
    };
    Ok(Arguments { takes: [Takes::Values, Takes::Values], value: Some(field_index(input, field)?), rank: marker })
}

fn arguments_over_rows(aggregate: &AggregateSpec, input: &[Field]) -> Result<Arguments> {
    ensure!(aggregate.opaque.is_none(), "a plugin's aggregate is not supported with OVER; use a window");
    arguments_of(aggregate, input)
}
