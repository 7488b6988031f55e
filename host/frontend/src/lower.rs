//! Turns steps into a graph of single operations, with every plugin in its role.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use millrace_connector::SCHEMA_FORMATS;
use millrace_data::FieldUse;
use millrace_plan::logical::{Input, Node, Operation};
use millrace_plan::{FieldSearch, LogicalPlan};
use millrace_plugin::{Configured, Role};

use super::builder::Builder;
use super::chain::Chain;
use super::checks::{Fed, check_addresses, check_keys};
use super::sql::{self, Catalog};
use super::step::{self, NamedStep};
use super::{input, schemas};

const MOST_STEPS: usize = 256;

/// What a step gives to those that take from it.
#[derive(Clone)]
enum Flow {
    Records(Vec<Input>),
    Rows { nodes: Vec<usize>, keys: Option<Vec<String>> },
}

enum Progress {
    /// The steps that it takes from are being lowered, so to meet it again is a cycle.
    Started,
    Done(Flow),
}

/// The plugins of a step, by the role that each has there.
#[derive(Default)]
struct Roles {
    source: Option<Configured>,
    extractor: Option<Configured>,
    processors: Vec<Configured>,
    formatter: Option<Configured>,
    sink: Option<Configured>,
}

struct Lowering<'a> {
    /// The job's own, and after them those that its SQL adds.
    steps: Vec<Rc<NamedStep>>,
    /// The job's file, if it has one.
    file: Option<&'a Path>,
    builder: Builder<'a>,
    /// By step.
    flows: BTreeMap<usize, Progress>,
    /// The names of the steps that a join or a query takes, which must give a table.
    tables: &'a BTreeSet<String>,
}

pub fn plan<'a>(
    steps: Vec<NamedStep>,
    tables: &'a BTreeSet<String>,
    file: Option<&'a Path>,
    builder: Builder<'a>,
) -> Result<LogicalPlan> {
    ensure!(steps.len() <= MOST_STEPS, "{} steps are over the limit of {MOST_STEPS}", steps.len());
    let (mut lowering, own) =
        (Lowering { steps: Vec::new(), file, builder, flows: BTreeMap::new(), tables }, steps.len());
    // All are loaded before any is given a grant, which must fit only one.
    for step in steps {
        lowering.add_step(step)?;
    }
    for index in 0..own {
        lowering.flow_of(index)?;
    }
    lowering.builder.keep_current_where_asked();
    lowering.builder.correct_by_default();
    let mut job = lowering.builder.finish();
    // A side that is set aside would give wrong answers.
    let has_join = job.nodes.iter().any(|node| matches!(node.operation, Operation::Join(_)));
    for node in &mut job.nodes {
        if let Operation::Read(read) = &mut node.operation
            && has_join
            && !read.watermarks.is_idle_stated
        {
            read.watermarks.idle = None;
        }
    }
    // The options of a table that came to nothing have found no plugin.
    for (index, step) in job.steps.iter_mut().enumerate().skip(own) {
        if job.nodes.iter().all(|node| node.step != index)
            && job.callables.iter().all(|plugin| plugin.step != Some(index))
        {
            step.options.clear();
        }
    }
    Ok(job)
}

impl<'a> Catalog<'a> for Lowering<'a> {
    fn builder(&mut self) -> &mut Builder<'a> {
        &mut self.builder
    }

    fn step_names(&self) -> Vec<String> {
        self.steps.iter().map(|step| step.name().into()).collect()
    }

    fn rows_of(&mut self, name: &str, at: &str) -> Result<Vec<usize>> {
        match self.flow_named(name, at)? {
            Flow::Rows { nodes, .. } => Ok(nodes),
            Flow::Records(_) => bail!("{at}: `{name}` gives records, not a table"),
        }
    }

    fn add_step(&mut self, mut named: NamedStep) -> Result<usize> {
        ensure!(self.steps.len() < MOST_STEPS, "the job has over {MOST_STEPS} steps, tables and views");
        check_addresses(&named)?;
        if let Some(stand_ins) = &mut self.builder.files.stand_ins {
            stand_ins.apply(&mut named, self.builder.registry)?;
        }
        schemas::resolve(&mut named, self.builder.files)?;
        // Decided here, since the other nodes of a cluster have other folders.
        if let Some(output) =
            named.step.output.as_mut().filter(|output| !output.ends_with('/') && Path::new(output).is_dir())
        {
            output.push('/');
        }
        if named.step.tz.is_some() && !matches!(named.role, step::Role::Own) {
            bail!("{}: a job has one zone; give it with --tz", named.at("tz"));
        }
        for origin in &named.step.plugin {
            self.builder.load(origin, Some(self.steps.len())).map_err(|error| named.logical.locate(error, "plugin"))?;
        }
        self.builder.job.steps.push(named.logical.clone());
        self.steps.push(named.into());
        Ok(self.steps.len() - 1)
    }

    fn write(&mut self, step: usize, nodes: Vec<usize>) -> Result<()> {
        self.lower(step, Some(Flow::Rows { nodes, keys: None })).map(drop)
    }
}

impl Lowering<'_> {
    fn flow_named(&mut self, name: &str, at: &str) -> Result<Flow> {
        let Some(index) = self.steps.iter().position(|step| step.name() == name) else {
            bail!("{at}: there is no step `{name}`; the steps are: {}", self.step_names().join(", "));
        };
        ensure!(!matches!(self.flows.get(&index), Some(Progress::Started)), "{at}: taking from `{name}` makes a cycle");
        ensure!(!matches!(self.steps[index].role, step::Role::Planned), "{at}: `{name}` belongs to another step's SQL");
        self.flow_of(index)
    }

    fn flow_of(&mut self, index: usize) -> Result<Flow> {
        if let Some(Progress::Done(flow)) = self.flows.get(&index) {
            return Ok(flow.clone());
        }
        self.flows.insert(index, Progress::Started);
        let named = self.steps[index].clone();
        let input = match super::sql_source(&named, self.file)? {
            None => self.union(&named)?,
            Some(source) => {
                let folder = self.file.and_then(Path::parent).unwrap_or(Path::new(""));
                let early = if named.step.reduces() { None } else { named.step.early };
                match sql::lower(self, &source, folder, index, early, &named)? {
                    Some(nodes) => Some(Flow::Rows { nodes, keys: None }),
                    None => {
                        let (sql, plugin) = (named.step.sql.clone(), named.step.plugin.clone());
                        let has_no_other_keys = named.step == step::Step { sql, plugin, ..Default::default() };
                        let is_unused = has_no_other_keys && self.only_lends_plugins(&named)?;
                        ensure!(
                            is_unused && !self.is_taken(&named),
                            "{} has no SELECT, so it gives no rows to print or pass on",
                            source.name
                        );
                        return Ok(Flow::Records(Vec::new()));
                    }
                }
            }
        };
        let flow = self.lower(index, input)?;
        self.flows.insert(index, Progress::Done(flow.clone()));
        Ok(flow)
    }

    fn union(&mut self, named: &NamedStep) -> Result<Option<Flow>> {
        let (mut union, at) = (None, named.at("from"));
        for (position, name) in named.step.from.iter().enumerate() {
            ensure!(!named.step.from[..position].contains(name), "{at}: `{name}` is named twice");
            union = Some(match (union, self.flow_named(name, &at)?) {
                (None, flow) => flow,
                (Some(Flow::Records(inputs)), Flow::Records(more)) => Flow::Records([inputs, more].concat()),
                (Some(Flow::Rows { nodes, keys }), Flow::Rows { nodes: more, keys: other }) => {
                    let keys = match named.step.key {
                        None if keys != other => self.common_keys([(&nodes, keys), (&more, other)], &at)?,
                        _ => keys,
                    };
                    Flow::Rows { nodes: [nodes, more].concat(), keys }
                }
                _ => bail!(
                    "{at}: some of these steps give records and some a table; pass the records through an extractor first"
                ),
            });
        }
        // Steps that only pass things on could double the paths again and again.
        let paths = union.as_ref().map_or(0, |flow| match flow {
            Flow::Records(inputs) => inputs.len(),
            Flow::Rows { nodes, .. } => nodes.len(),
        });
        ensure!(paths <= MOST_STEPS, "{at}: {paths} paths meet here, over the limit of {MOST_STEPS}");
        Ok(union)
    }

    /// The keys of two sides of a union, either of which may leave them to its plugins.
    fn common_keys(&mut self, sides: [(&[usize], Option<Vec<String>>); 2], at: &str) -> Result<Option<Vec<String>>> {
        let [one, other] = sides.map(|(nodes, keys)| match keys {
            Some(keys) => anyhow::Ok(keys),
            None => {
                let fields = self.builder.survey(nodes, FieldSearch::Now)?.fields.unwrap_or_default();
                Ok(fields.into_iter().filter(|field| field.usage == FieldUse::Key).map(|field| field.name).collect())
            }
        });
        let (one, other) = (one?, other?);
        let (first, second) = (one.join(", "), other.join(", "));
        ensure!(one == other, "{at}: these steps have different keys, [{first}] and [{second}]; give this one a `key`");
        Ok(Some(one))
    }

    /// Gives each plugin of a step every role that it has and the step has room for.
    fn assign_roles(&mut self, named: &NamedStep, fed: Fed, is_last: bool) -> Result<Roles> {
        const FILLED: &str = "has a role that another plugin fills";
        let (step, mut roles) = (&named.step, Roles::default());
        for origin in &step.plugin {
            let plugin = self.builder.registry.load(origin)?;
            let obstacle = |role: &Role| match role {
                Role::Source if fed != Fed::Nothing || !step.input.is_empty() => {
                    Some("is a source, but the step already has an input")
                }
                Role::Source if roles.source.is_some() => Some(FILLED),
                Role::Extractor if fed == Fed::Rows => Some("is an extractor, which takes records, but is fed a table"),
                Role::Extractor if roles.extractor.is_some() => Some(FILLED),
                Role::Formatter if SCHEMA_FORMATS.contains(&origin.as_str()) => Some("writes only as a format"),
                Role::Formatter if step.format.is_some() => Some("is a formatter, but a format is named too"),
                Role::Formatter if !is_last && step.output.is_none() => {
                    Some("is a formatter, but the step has no output")
                }
                Role::Sink if step.output.is_some() || step.format.is_some() => {
                    Some("is a sink, but the step has an output or a format; give it a step of its own")
                }
                Role::Formatter | Role::Sink if roles.formatter.is_some() || roles.sink.is_some() => Some(FILLED),
                _ => None,
            };
            let open = Vec::from_iter(plugin.roles.keys().copied().filter(|role| obstacle(role).is_none()));
            if open.is_empty() {
                let cause = plugin.roles.keys().find_map(obstacle).unwrap_or_default();
                let advice =
                    if plugin.roles.contains_key(&Role::Extractor) { self.advice_on_extractor(named) } else { None };
                bail!("{}: {origin} {cause}{}", named.at("plugin"), advice.unwrap_or_default());
            }
            for role in open {
                let configured = self.builder.registry.configure(origin, role, &named.logical.plugin_options());
                let configured = configured.map_err(|error| named.logical.locate(error, "options"))?;
                match role {
                    Role::Source => roles.source = Some(configured),
                    Role::Extractor => roles.extractor = Some(configured),
                    Role::Processor => roles.processors.push(configured),
                    Role::Function | Role::Aggregate => {}
                    Role::Formatter => roles.formatter = Some(configured),
                    Role::Sink => roles.sink = Some(configured),
                }
            }
        }
        Ok(roles)
    }

    /// For a step that has an extractor, and whose records have been extracted before they reach it.
    fn advice_on_extractor(&self, named: &NamedStep) -> Option<String> {
        if named.step.sql.is_some() {
            return Some("; give it to a table, as in CREATE TABLE t WITH (input = 'a.txt', plugin = 'csv')".into());
        }
        let mut earlier = self.steps.iter().filter(|other| named.step.from.contains(&other.logical.name));
        earlier.find_map(|other| {
            let key = other.step.event_key()?;
            Some(format!("; `{key}` has step `{}` extract its own records, so move that key here", other.name()))
        })
    }

    /// Whether all its plugins are just functions and aggregates, for any step to call.
    fn only_lends_plugins(&mut self, named: &NamedStep) -> Result<bool> {
        named.step.plugin.iter().try_fold(true, |so_far, origin| {
            let plugin = self.builder.registry.load(origin)?;
            Ok(so_far && plugin.roles.keys().all(|role| matches!(role, Role::Function | Role::Aggregate)))
        })
    }

    fn must_give_table(&self, named: &NamedStep) -> bool {
        matches!(named.role, step::Role::Table(_)) || self.tables.contains(named.name())
    }

    fn is_taken(&self, named: &NamedStep) -> bool {
        self.must_give_table(named) || self.steps.iter().any(|other| other.step.from.contains(&named.logical.name))
    }

    fn lower(&mut self, index: usize, input: Option<Flow>) -> Result<Flow> {
        let named = &*self.steps[index].clone();
        let (step, is_last) = (&named.step, !self.is_taken(named));
        let joined = step.join.as_ref().map_or(Ok(Vec::new()), |join| self.rows_of(&join.with, &named.at("join")))?;
        let fed = match input {
            None => Fed::Nothing,
            Some(Flow::Records(_)) => Fed::Records,
            Some(Flow::Rows { .. }) => Fed::Rows,
        };
        let Roles { source, extractor, processors, formatter, sink } = self.assign_roles(named, fed, is_last)?;
        check_keys(named, fed, source.is_some(), !processors.is_empty())?;
        let writes = sink.is_some() || is_last || step.output.is_some() || step.format.is_some();
        ensure!(
            step.changes.is_none() || writes || fed != Fed::Rows,
            "{}: `changes` belongs in a step that reads or writes",
            named.at("changes")
        );
        let origin = |plugin: Configured| plugin.plugin.origin.clone();

        let own_inputs =
            || input::inputs(&self.steps, index, source.map(origin), &self.builder.registry.zone).map(Flow::Records);
        let (last, keys) = match input.map_or_else(own_inputs, Ok)? {
            Flow::Rows { nodes, keys } => (nodes, keys),
            Flow::Records(inputs)
                if !is_last
                    && !self.must_give_table(named)
                    && !step.needs_table()
                    && extractor.is_none()
                    && sink.is_none()
                    && processors.is_empty() =>
            {
                return Ok(Flow::Records(inputs));
            }
            Flow::Records(inputs) => {
                let read = input::read(&self.steps, named, inputs, extractor.map(origin));
                let mut read = read.map_err(|error| named.logical.locate(error, "input"))?;
                self.builder.declare_changes((index, named), writes, &mut read)?;
                let operation = Operation::Read(read);
                let node = Node::new(index, "input", Vec::new(), operation);
                (vec![self.builder.add(node)?], None)
            }
        };
        let keys = step.key.clone().or(keys);
        let mut chain = Chain { catalog: self, named, step: index, last, keys, newest: None };
        if fed == Fed::Rows {
            chain.unnest_and_retime()?;
        }
        chain.transform(processors, joined)?;
        let flow = Flow::Rows { nodes: chain.last.clone(), keys: chain.keys.clone() };
        if let Some(sink) = sink {
            chain.deliver(sink)?;
        } else if writes {
            chain.write(formatter.map(origin))?;
        }
        Ok(flow)
    }
}
