//! Works forward from the inputs: finds each node's fields and lays out the vertices that run it.

mod changing;
mod columns;
mod compute;
mod join;
mod ordered;
mod output;
mod process;
mod ranges;
mod read;
mod reshape;
mod schema;
mod sink;
mod stream;
mod survey;
mod table;
mod type_origin;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use changing::correction_limit;
use millrace_checkpoint::stored::SignedOperator;
use millrace_checkpoint::stored::signature::Signature;
use millrace_connector::postgres::Pace;
use millrace_console as console;
use millrace_data::time::FormatAdvice;
use millrace_data::{Time, common_type};
use millrace_expression::StepMistake;
use millrace_operator::Port;
use millrace_plugin::{Configured, PluginRegistry, Role};
use stream::{Stream, union};
pub use survey::{FieldSearch, Survey};
pub use type_origin::TypeOrigin;

use super::description::Description;
use super::logical::{self, Computation, LogicalPlan, Node, Step};
use super::needs::{Carried, Need, NodeNeeds, needs};
use super::typing::{TypeError, Typing};
use super::{Edge, InputCatalog, Inputs, MustStream, Operation, Placement, Plan, Read, Route, Vertex};

/// Within a level, each vertex calls the next, so a longer chain is cut to spare the stack.
const LONGEST_CHAIN: usize = 256;

struct Planner<'a> {
    job: &'a LogicalPlan,
    registry: &'a mut PluginRegistry,
    inputs: Inputs<'a>,
    plan: Plan,
    description: Description,
    typing: Typing,
    /// The index of the node that is being planned.
    current: usize,
    /// Those that its next vertex runs.
    computations: Vec<&'a Computation>,
    /// By node.
    tables: BTreeMap<usize, table::TableAtRest>,
    /// For each database whose tables are followed.
    paces: BTreeMap<String, Pace>,
    /// The plan is only looked at, so nothing is said of it.
    is_survey: bool,
    /// A front end mostly asks only for names, which need no sample of values.
    needs_types: bool,
}

/// A vertex as a node asks for it.
struct NewVertex {
    /// What tells it from the other vertices of its step.
    role: String,
    label: String,
    operation: Operation,
}

impl Plan {
    pub fn new(job: &LogicalPlan, registry: &mut PluginRegistry, inputs: Inputs) -> Result<Self> {
        let mut planner = Planner::new(job, registry, inputs);
        // One that nothing calls may still have been given options and grants.
        for callable in &job.callables {
            planner.callable(callable.name(), callable.role())?;
        }
        let needs = needs(job, &[], &Need::default());
        planner.plan_nodes(&needs)?;
        planner.add_rejects();
        planner.plan.add_timing();
        planner.registry.require_flags_used()?;
        for step in &job.steps {
            planner.registry.require_options_used(&step.plugin_options()).with_context(|| step.at("options"))?;
        }
        Ok(Self {
            description: planner.description.into_job(job),
            shared_typing: planner.typing.into(),
            carried: Carried::new(job, needs),
            ..planner.plan
        })
    }
}

impl<'a> Planner<'a> {
    fn new(job: &'a LogicalPlan, registry: &'a mut PluginRegistry, inputs: Inputs<'a>) -> Self {
        let plan = Plan {
            reads: Vec::new(),
            outputs: Vec::new(),
            vertices: Vec::new(),
            edges: Vec::new(),
            options: job.options.clone(),
            zone: registry.zone.clone(),
            catalog: InputCatalog::default(),
            splits: Vec::new(),
            description: Default::default(),
            shared_typing: Default::default(),
            carried: Carried::default(),
        };
        let description = Description::new(&job.steps);
        Self {
            job,
            registry,
            inputs,
            plan,
            description,
            typing: Typing::default(),
            current: 0,
            computations: Vec::new(),
            tables: BTreeMap::new(),
            paces: BTreeMap::new(),
            is_survey: false,
            needs_types: true,
        }
    }

    /// Returns what each node gives.
    fn plan_nodes(&mut self, needs: &[NodeNeeds]) -> Result<Vec<Stream>> {
        let mut streams = Vec::new();
        for (index, needs) in needs.iter().enumerate() {
            self.current = index;
            streams.push(self.plan_node(&streams, needs)?);
        }
        Ok(streams)
    }

    /// Warns of the current node, once for the whole job.
    fn warn(&self, text: &str) {
        self.warn_at(&self.node().key, text);
    }

    fn warn_at(&self, key: &str, text: &str) {
        if matches!(self.inputs, Inputs::Inspect { .. }) && !self.is_survey {
            console::warn(&format!("{}: {text}", self.step().at(key)));
        }
    }

    /// The plugin of a function or an aggregate.
    fn callable(&mut self, name: &str, role: Role) -> Result<Configured> {
        let found = self.job.callables.iter().find(|callable| callable.name() == name && callable.role() == role);
        let callable = found.with_context(|| format!("the job has no {role} `{name}`"))?;
        let options = callable.step.map(|step| self.job.steps[step].plugin_options()).unwrap_or_default();
        self.registry.configure(&callable.origin, role, &options)
    }

    /// The reading steps whose rows are in a stream.
    fn reads_of(&self, stream: &Stream) -> Vec<&Read> {
        let upstream = self.plan.reads_of_vertices();
        let reads = BTreeSet::from_iter(stream.from.iter().flat_map(|(vertex, _)| &upstream[*vertex]));
        reads.into_iter().map(|&read| &self.plan.reads[read]).collect()
    }

    /// What `now()` gives for rows at rest. For live ones it is `None`, and follows the clock.
    fn now_for<'s>(&self, streams: impl IntoIterator<Item = &'s Stream>) -> Option<Time> {
        streams.into_iter().all(|stream| !stream.is_live && !stream.has_pipe).then_some(self.job.planned_at)
    }

    /// How the current step can be told the format of its times. One that a query takes from an expression has no key for it.
    fn advice_on_times(&self, is_of_query: bool) -> FormatAdvice {
        if is_of_query {
            FormatAdvice::Call
        } else {
            FormatAdvice::Key(self.step().spell_text("time-format", "{}").into())
        }
    }

    fn node(&self) -> &'a Node {
        &self.job.nodes[self.current]
    }

    fn step(&self) -> &'a Step {
        &self.job.steps[self.node().step]
    }

    /// `streams` has what each earlier node gives.
    fn plan_node(&mut self, streams: &[Stream], needs: &NodeNeeds) -> Result<Stream> {
        let (node, step) = (self.node(), self.step());
        let port = |port: usize| {
            let must_agree = needs.ports[port].all && !self.is_survey;
            union(node.ports[port].iter().map(|&input| &streams[input]), must_agree).with_context(|| step.at("from"))
        };
        let mut ports = (0..node.ports.len()).map(port).collect::<Result<Vec<_>>>()?.into_iter();
        let ([first, second], after) = (std::array::from_fn(|_| ports.next().unwrap_or_default()), &needs.output);
        let correct_for = correction_limit([&first, &second].into_iter());
        let stream = match &node.operation {
            logical::Operation::Read(read) => self.read(read, after),
            logical::Operation::Table(read) => self.table(read, after),
            logical::Operation::Compute(computations) => self.compute(first, computations, after),
            logical::Operation::Process(process) if after.can_do_without(process) => Ok(first),
            logical::Operation::Process(process) => self.process(first, process),
            logical::Operation::Select(columns) => self.select(first, columns, after),
            logical::Operation::Drop(names) => Ok(first.without(names)),
            logical::Operation::Unnest(unnest) => self.unnest(first, unnest, after),
            logical::Operation::Retime(retime) => self.retime(first, retime, &needs.ports[0]),
            logical::Operation::Assign(assign) => self.assign(first, assign, &needs.ports[0]),
            logical::Operation::Join(join) => self.join([first, second], join, after),
            logical::Operation::Lookup(join) => self.lookup([first, second], join, after),
            logical::Operation::Ordered(ordered) => self.ordered(first, ordered, needs),
            logical::Operation::Aggregate(aggregate) => self.window(first, aggregate),
            logical::Operation::Top(limit) => self.top(first, *limit),
            logical::Operation::Write(write) => self.write(first, write),
        };
        // A row that is late stays so through whatever only adds rows.
        let with_lateness = |stream: Stream| match stream.changes {
            None => Stream { correct_for: stream.correct_for.or(correct_for), ..stream },
            Some(_) => stream,
        };
        stream.map(|stream| self.with_types(with_lateness(stream))).map_err(|error| match error {
            _ if error.is::<MustStream>() => error,
            _ => step.locate(error, &node.key),
        })
    }

    fn describe(&mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) {
        self.description.add(self.node().step, name, values);
    }

    /// Says what the state of the last vertex means.
    fn sign(&mut self, mut signature: Signature) {
        if let [left, right] = &self.node().ports[..] {
            let reads = |port| self.job.upstream(port).filter(|node| node.read().is_some());
            let steps = |port| reads(port).map(|node| self.job.steps[node.step].name.clone()).collect();
            signature.sources = vec![steps(left), steps(right)];
        }
        let vertex = self.plan.vertices.last_mut().expect("a vertex is added before it is signed");
        vertex.is_signed = true;
        let id = vertex.id.clone();
        self.description.add_operator(self.node().step, SignedOperator { id, signature });
    }

    /// Adds a vertex after a stream, which then comes from it.
    fn append(&mut self, stream: &mut Stream, route: Route, vertex: NewVertex) -> Result<()> {
        stream.from = vec![(self.add_vertex(&[(stream, route)], vertex)?, None)];
        Ok(())
    }

    /// Gives a stream's fields the types of its vertices' columns.
    fn with_types(&self, mut stream: Stream) -> Stream {
        for (index, field) in stream.schema.iter_mut().enumerate() {
            let types = stream.from.iter().map(|(vertex, taken)| {
                self.typing.vertices[*vertex].output[taken.as_ref().map_or(index, |taken| taken[index])].clone()
            });
            if let Some(ty) = types.reduce(|one, other| common_type(&one, &other)) {
                field.ty = ty;
            }
        }
        stream
    }

    /// Points at the expression that a type is wrong in.
    fn explain(&self, error: TypeError) -> anyhow::Error {
        match (error, self.computations.first()) {
            (TypeError::Expression(StepMistake { step, mistake }), Some(_)) => {
                self.job.sources[self.computations[step].source].explain(mistake)
            }
            (other, _) => anyhow!(other.into_message()),
        }
    }

    /// Takes the stream of each port, with the route by which it comes. Returns the vertex's index.
    fn add_vertex(
        &mut self,
        ports: &[(&Stream, Route)],
        NewVertex { role, label, operation }: NewVertex,
    ) -> Result<usize> {
        let (to, step) = (self.plan.vertices.len(), self.step());
        let runs_plugin = ["plugin", "input"].contains(&self.node().key.as_str());
        let parallelism = if runs_plugin { step.parallelism.unwrap_or(usize::MAX) } else { usize::MAX };
        let mut level = 0;
        for (port, (stream, route)) in ports.iter().enumerate() {
            for (from, columns) in stream.from.iter().cloned() {
                let before = &self.plan.vertices[from];
                let stays = *route == Route::Isolated && parallelism >= before.parallelism
                    || *route == Route::AllToOne && before.placement == Placement::FirstWorker;
                let stays = stays && from / LONGEST_CHAIN == to / LONGEST_CHAIN;
                level = level.max(before.level + usize::from(!stays));
                self.plan.edges.push(Edge { from, to, port: Port(port), route: route.clone(), columns });
            }
        }
        self.typing.push(&operation, self.plan.edges_to(to), &self.plan.zone).map_err(|error| self.explain(error))?;
        let (shown_step, title) = match step.location {
            Some(_) => (step.name.clone(), format!("{label} in step `{}`", step.name)),
            None => (String::new(), label.clone()),
        };
        let is_gathered = ports.iter().any(|(_, route)| *route == Route::AllToOne);
        self.plan.vertices.push(Vertex {
            id: self.unused_id(&role),
            node: self.current,
            step: shown_step,
            label,
            title,
            works_in_steps: operation.is_changing() || ports.iter().any(|(stream, _)| stream.changes.is_some()),
            has_early: ports.iter().any(|(stream, _)| stream.has_early),
            operation,
            parallelism,
            placement: if is_gathered { Placement::FirstWorker } else { Placement::EveryMember },
            level,
            timing: Default::default(),
            is_signed: false,
        });
        Ok(to)
    }

    /// A role that a step has twice is numbered from its second.
    fn unused_id(&self, role: &str) -> String {
        let first = format!("{}/{role}", self.step().name);
        let is_twin = |vertex: &&Vertex| {
            vertex.id.strip_prefix(&first).is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
        };
        match self.plan.vertices.iter().filter(is_twin).count() {
            0 => first,
            twins => format!("{first}#{}", twins + 1),
        }
    }
}
