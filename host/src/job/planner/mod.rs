//! Works forward from the inputs: finds each node's fields and lays out the vertices that run it.

mod read;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::graph::{self, Node, Task, located};
use super::needs::needs;
use super::plan::{Edge, Operation, Plan, Process, Reduce, Route, Sink, Vertex};
use super::step::Routing;
use super::{Job, Library, Surveyor};
use crate::aggregate::{AggregateSpec, Takes};
use crate::console;
use crate::output::Target;
use crate::plugin::{Configured, Formatter, Needs, Processor};
use crate::table::{Field, FieldType, FieldUse, Order, field_index};
use crate::window::{Shape, Window};

/// The rows between two nodes.
#[derive(Clone, Default)]
struct Stream {
    /// The vertices that give them, each with the columns to take of it.
    from: Vec<(usize, Option<Vec<usize>>)>,
    schema: Vec<Field>,
    /// The order in which they are printed, if they are results.
    order: Option<Order>,
    /// The column that `--top` ranks by.
    rank: Option<usize>,
}

struct Planner<'a> {
    plan: Plan,
    library: &'a mut Library,
    surveyor: &'a mut Surveyor,
}

impl Plan {
    pub fn new(job: &Job, library: &mut Library, surveyor: &mut Surveyor) -> Result<Self> {
        let nodes = graph::build(&job.steps, library)?;
        let (reads, vertices, edges, identity, findings) = Default::default();
        let plan = Self {
            reads,
            vertices,
            edges,
            identity,
            findings,
            options: job.options.clone(),
            zone: library.zone.clone(),
        };
        let mut planner = Planner { plan, library, surveyor };
        let mut streams: Vec<Stream> = Vec::new();
        for (node, (need, needed)) in nodes.iter().zip(needs(&nodes)) {
            let input = union(node.inputs.iter().map(|&input| &streams[input]), need.all)
                .with_context(|| node.step.at("from"))?;
            let stream = match &node.task {
                Task::Read { feeds, extractor } => planner.read(node, feeds, extractor.as_ref(), &needed),
                Task::Process { plugin, needs, routing, label } => {
                    planner.process(node, input, plugin, needs, *routing, label)
                }
                Task::Reduce { shape, aggregates } => planner.reduce(node, input, shape, aggregates),
                Task::Top(limit) => planner.top(node, input, *limit),
                Task::Write { formatter, target } => planner.write(node, input, formatter, target),
            };
            streams.push(stream.map_err(|error| located(error, node.step, node.key))?);
        }
        planner.library.require_all_used(&job.steps)?;
        planner.plan.identity.push(("zone".into(), job.options.tz.clone().unwrap_or("UTC".into())));
        Ok(Self { findings: planner.surveyor.survey.findings.clone(), ..planner.plan })
    }
}

/// The fields that several streams have in common, which must be all of them if `all` are needed.
fn union<'a>(streams: impl Iterator<Item = &'a Stream> + Clone, all: bool) -> Result<Stream> {
    let mut union = streams.clone().next().cloned().unwrap_or_default();
    if streams.clone().count() < 2 {
        return Ok(union);
    }
    let is_shared = |field: &Field| streams.clone().all(|stream| field_index(&stream.schema, &field.name).is_ok());
    if let Some(field) = streams.clone().flat_map(|stream| &stream.schema).find(|field| all && !is_shared(field)) {
        bail!("only some of these steps have the field `{}`", field.name);
    }
    union.schema.retain(is_shared);
    union.from.clear();
    for stream in streams.clone() {
        let columns: Vec<usize> =
            union.schema.iter().map(|field| field_index(&stream.schema, &field.name)).collect::<Result<_>>()?;
        for (field, &column) in union.schema.iter_mut().zip(&columns) {
            field.ty = if field.ty == stream.schema[column].ty { field.ty } else { FieldType::Any };
        }
        union.from.extend(stream.from.iter().map(|(vertex, _)| (*vertex, Some(columns.clone()))));
    }
    let keys = key_columns(&None, &union.schema)?;
    union.order = streams.clone().all(|stream| stream.order.is_some()).then_some(Order { keys, top: None });
    Ok(Stream { rank: None, ..union })
}

fn key_columns(names: &Option<Vec<String>>, schema: &[Field]) -> Result<Vec<usize>> {
    match names {
        Some(names) => names.iter().map(|name| field_index(schema, name)).collect(),
        None => Ok((0..schema.len()).filter(|&column| schema[column].usage == FieldUse::Key).collect()),
    }
}

/// The schema with just these columns as its key.
fn with_keys(schema: &[Field], keys: &[usize]) -> Vec<Field> {
    let usage = |column, field: &Field| match field.usage {
        _ if keys.contains(&column) => FieldUse::Key,
        FieldUse::Key => FieldUse::Value,
        other => other,
    };
    schema.iter().enumerate().map(|(column, field)| Field { usage: usage(column, field), ..field.clone() }).collect()
}

impl Planner<'_> {
    /// Adds a vertex after a stream, which then comes from it.
    fn add(&mut self, node: &Node, stream: &mut Stream, route: Route, label: String, operation: Operation) {
        let to = self.plan.vertices.len();
        let runs_plugin = matches!(node.key, "plugin" | "input");
        let parallelism = node.step.step.parallelism.filter(|_| runs_plugin).map_or(usize::MAX, Into::into);
        let mut level = 0;
        for (from, columns) in std::mem::replace(&mut stream.from, vec![(to, None)]) {
            let before = &self.plan.vertices[from];
            let stays = route == Route::Isolated && parallelism >= before.parallelism
                || route == Route::AllToOne && before.is_single;
            level = level.max(before.level + usize::from(!stays));
            self.plan.edges.push(Edge { from, to, route: route.clone(), columns });
        }
        let (step, is_single) = (node.step.name.clone(), route == Route::AllToOne);
        self.plan.vertices.push(Vertex { step, label, operation, parallelism, is_single, level });
    }

    fn identify(&mut self, aspect: &str, value: String) {
        self.plan.identity.push((aspect.into(), value));
    }

    fn process(
        &mut self,
        node: &Node,
        mut stream: Stream,
        plugin: &Configured,
        needs: &Needs,
        routing: Option<Routing>,
        label: &str,
    ) -> Result<Stream> {
        let routing = routing.unwrap_or(if needs.keyed { Routing::Partitioned } else { Routing::Isolated });
        let uses_keys = needs.keyed || routing == Routing::Partitioned;
        let keys = if uses_keys { key_columns(&node.keys, &stream.schema)? } else { Vec::new() };
        if needs.keyed && keys.is_empty() && node.keys.is_none() {
            console::warn_once(&format!("`{label}` keeps state by key, but there is no --key, so all rows share one"));
        }
        let input = if uses_keys { with_keys(&stream.schema, &keys) } else { stream.schema.clone() };
        let named = needs.reads.fields.iter().map(|field| field_index(&input, &field.name));
        let mut reads: Vec<usize> = named.collect::<Result<_>>().with_context(|| format!("`{label}`"))?;
        for column in keys.iter().copied().filter(|_| needs.keyed).chain((0..input.len()).filter(|_| needs.reads.all)) {
            reads.extend((!reads.contains(&column)).then_some(column));
        }
        let fields: Vec<Field> = reads.iter().map(|&column| input[column].clone()).collect();
        let writes = Processor::open(plugin, needs, &fields)?.schema;

        let mut places = Vec::new();
        if needs.adds.is_none() {
            stream = Stream { from: stream.from, schema: writes, ..Stream::default() };
        } else {
            for field in writes {
                places.push(field_index(&stream.schema, &field.name).unwrap_or(stream.schema.len()));
                match stream.schema.iter_mut().find(|known| known.name == field.name) {
                    Some(known) => known.ty = field.ty,
                    None => stream.schema.push(field),
                }
            }
        }
        let route = match routing {
            Routing::Isolated => Route::Isolated,
            Routing::RoundRobin => Route::RoundRobin,
            Routing::Partitioned => Route::Partitioned(keys.clone()),
            Routing::Broadcast => Route::Broadcast,
            Routing::AllToOne => Route::AllToOne,
        };
        self.identify(
            "processor",
            format!("{label}{}", keys.iter().map(|&key| format!(" by {}", input[key].name)).collect::<String>()),
        );
        let process = Process { plugin: plugin.clone(), needs: needs.clone(), input, reads, fields, keys, places };
        let label = if node.key == "plugin" { format!("process with {label}") } else { label.into() };
        self.add(node, &mut stream, route, label, Operation::Process(process.into()));
        Ok(stream)
    }

    fn reduce(
        &mut self,
        node: &Node,
        mut stream: Stream,
        shape: &Shape,
        aggregates: &[AggregateSpec],
    ) -> Result<Stream> {
        let (step, input) = (&node.step.step, std::mem::take(&mut stream.schema));
        let keys = key_columns(&node.keys, &input)?;
        let values = aggregates
            .iter()
            .map(|aggregate| aggregate.field.as_ref().map(|field| field_index(&input, field)).transpose());
        let values: Vec<Option<usize>> = values.collect::<Result<_>>()?;

        let bounds = [("window_start", FieldUse::WindowStart), ("window_end", FieldUse::WindowEnd)];
        let bounds = bounds.into_iter().filter(|_| !shape.is_totals());
        stream.schema.extend(bounds.map(|(name, usage)| Field { usage, ..Field::time(name) }));
        let first_key = stream.schema.len();
        stream.schema.extend(keys.iter().map(|&key| input[key].clone().key()));
        stream.order = Some(Order { keys: (first_key..stream.schema.len()).collect(), top: None });
        stream.rank = matches!(shape, Shape::Frames(_)).then_some(stream.schema.len());
        for (aggregate, value) in aggregates.iter().zip(&values) {
            let is_kept = |ty: &FieldType| aggregate.function.takes == Takes::Values || *ty != FieldType::Text;
            let passed_on = value
                .map(|column| input[column].ty)
                .filter(|ty| aggregate.function.gives == FieldType::Any && is_kept(ty));
            stream.schema.push(Field::new(&aggregate.column, passed_on.unwrap_or(aggregate.function.gives)));
        }
        stream.schema.extend(step.early.map(|_| Field::new("final", FieldType::Boolean)));
        for (column, field) in stream.schema.iter().enumerate() {
            ensure!(
                field_index(&stream.schema, &field.name)? == column,
                "two columns would be named `{}`; name an aggregate, as in --agg total=sum:price",
                field.name
            );
        }

        let key_names: Vec<&str> = keys.iter().map(|&key| input[key].name.as_str()).collect();
        let window_text = step.window.clone().unwrap_or("totals".into())
            + &step.offset.as_ref().map_or(String::new(), |offset| format!(" offset {offset}"));
        let aggregate_text = if step.agg.is_empty() { "count".into() } else { step.agg.join(", ") };
        self.identify("window", window_text.clone() + if step.early.is_some() { " with early results" } else { "" });
        self.identify("key", key_names.join(", "));
        self.identify("aggregate", aggregate_text.clone());
        let by = if keys.is_empty() { String::new() } else { format!(" by {}", key_names.join(", ")) };

        let top = step.top.filter(|_| step.having.is_empty() && step.let_result.is_empty()).map(Into::into);
        let window =
            Arc::new(Window { shape: shape.clone(), key_count: keys.len(), aggregates: aggregates.into(), top });
        let reduce = Arc::new(Reduce { window, input, keys, values, early: step.early });
        self.add(
            node,
            &mut stream,
            Route::Isolated,
            format!("accumulate {aggregate_text}{by}"),
            Operation::Accumulate(reduce.clone()),
        );
        self.add(
            node,
            &mut stream,
            Route::Partitioned(Vec::new()),
            format!("combine {window_text}{by}"),
            Operation::Combine(reduce),
        );
        Ok(stream)
    }

    /// Sorts on every worker, and with `gather`, merges on one.
    fn sort(&mut self, node: &Node, stream: &mut Stream, order: &Order, gather: bool) {
        let [sort, merge] = order.top.map_or(["sort".into(), "merge".into()], |(limit, _)| {
            [format!("top {limit}"), format!("merge top {limit}")]
        });
        self.add(node, stream, Route::Isolated, sort, Operation::Order(order.clone()));
        if gather {
            self.add(node, stream, Route::AllToOne, merge, Operation::Order(order.clone()));
        }
    }

    fn top(&mut self, node: &Node, mut stream: Stream, limit: usize) -> Result<Stream> {
        let (Some(order), Some(rank)) = (&stream.order, stream.rank) else {
            bail!("--top ranks the results of one tumbling or sliding window, or totals; add --window or --agg");
        };
        let order = Order { keys: order.keys.clone(), top: Some((limit, rank)) };
        self.identify("top", limit.to_string());
        self.sort(node, &mut stream, &order, true);
        Ok(Stream { order: Some(order), ..stream })
    }

    fn write(&mut self, node: &Node, mut stream: Stream, formatter: &Configured, target: &Target) -> Result<Stream> {
        let schema = with_keys(&stream.schema, &key_columns(&node.keys, &stream.schema)?);
        Formatter::open(formatter, &schema, false)?;
        let gather = !matches!(target, Target::Folder(_));
        let is_sorted = |&(from, _): &(usize, _)| matches!(self.plan.vertices[from].operation, Operation::Order(_));
        if let Some(order) =
            stream.order.clone().filter(|_| stream.from.len() > 1 || !stream.from.iter().all(is_sorted))
        {
            self.sort(node, &mut stream, &order, gather);
        }
        self.identify("output", format!("{target} with {}", formatter.name));
        let kafka_properties = node.step.step.kafka_config.clone().map(Into::into);
        let overwrite = node.step.step.overwrite || self.plan.options.overwrite;
        let sink = Sink { formatter: formatter.clone(), schema, target: target.clone(), overwrite, kafka_properties };
        let route = if gather { Route::AllToOne } else { Route::Isolated };
        self.add(node, &mut stream, route, format!("format with {}", formatter.name), Operation::Write(sink.into()));
        Ok(stream)
    }
}
