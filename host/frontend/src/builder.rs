//! A logical plan as it grows.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use millrace_arithmetic::aggregate::opaque::Declaration;
use millrace_data::Signature;
use millrace_expression::{self as expression, Expression};
use millrace_plan::logical::{Callable, CallableKind, Computation, Node, Operation, Source, Step};
use millrace_plan::{FieldSearch, LogicalPlan, SavedInputs, Survey};
use millrace_plugin::{PluginRegistry, Role};

const MOST_NODES: usize = 4096;

pub struct Builder<'a> {
    pub job: LogicalPlan,
    pub registry: &'a mut PluginRegistry,
    /// Whether it may wait for live input, to learn its fields.
    pub may_wait: bool,
    pub saved: &'a SavedInputs,
    pub files: &'a mut crate::JobFiles,
}

impl Builder<'_> {
    pub fn add(&mut self, node: Node) -> Result<usize> {
        ensure!(self.job.nodes.len() < MOST_NODES, "the job has over {MOST_NODES} operations");
        self.job.nodes.push(node);
        Ok(self.job.nodes.len() - 1)
    }

    pub fn step(&mut self, index: usize) -> &mut Step {
        &mut self.job.steps[index]
    }

    /// Loads a plugin. If it is a function or an aggregate, any step may call it from now on.
    pub fn load(&mut self, origin: &str, step: Option<usize>) -> Result<()> {
        let plugin = self.registry.load(origin)?;
        let function = plugin.roles.get(&Role::Function).zip(plugin.function.clone());
        let function =
            function.map(|(role, signature)| CallableKind::Function { name: role.callable_name(), signature });
        for kind in function.into_iter().chain(plugin.aggregate.clone().map(CallableKind::Aggregate)) {
            let new = Callable { origin: origin.into(), step, kind };
            match self.job.callables.iter().find(|known| known.name() == new.name()) {
                None => self.job.callables.push(new),
                Some(known) if known.role() != new.role() => {
                    bail!("`{}` names both a function and an aggregate; give one of them another name", new.name())
                }
                Some(known) => {
                    ensure!(known.origin == origin, "{} and {origin} are both `{}`", known.origin, new.name())
                }
            }
        }
        self.registry.require_clear_grants()
    }

    /// Those of plugins, by name.
    pub fn functions(&self) -> BTreeMap<String, Signature> {
        let function = |callable: &Callable| match &callable.kind {
            CallableKind::Function { name, signature } => Some((name.clone(), signature.clone())),
            CallableKind::Aggregate(_) => None,
        };
        self.job.callables.iter().filter_map(function).collect()
    }

    /// Those of plugins.
    pub fn aggregates(&self) -> Vec<Declaration> {
        let aggregate = |callable: &Callable| match &callable.kind {
            CallableKind::Aggregate(declared) => Some(declared.clone()),
            CallableKind::Function { .. } => None,
        };
        self.job.callables.iter().filter_map(aggregate).collect()
    }

    /// The expression of a flag or a key, which `at` names. With `adds_field`, it is written as `NAME=EXPRESSION`.
    pub fn computation(&mut self, (key, at): (&str, String), adds_field: bool, text: &str) -> Result<Computation> {
        let (name, written) = match text.split_once('=') {
            _ if !adds_field => (None, text),
            Some((name, written)) if !name.trim().is_empty() => (Some(name.trim().into()), written),
            _ => bail!("{at}: expected NAME=EXPRESSION, but found `{text}`"),
        };
        let source = Source { name: at, text: written.into(), is_script: false };
        let expression = Expression::parse(written).map_err(|mistake| source.explain(mistake))?;
        let step = match name {
            Some(name) => expression::Step::Let { name, expression },
            None => expression::Step::Filter(expression),
        };
        Ok(Computation {
            step,
            key: key.into(),
            text: text.into(),
            source: self.add_source(source),
            is_optional: false,
        })
    }

    /// Returns its index.
    pub fn add_source(&mut self, source: Source) -> usize {
        self.job.sources.push(source);
        self.job.sources.len() - 1
    }

    /// Adds to the end of a chain. Gives the computation back if the node is none.
    pub fn extend_chain(&mut self, node: Option<usize>, computation: Computation) -> Option<Computation> {
        match node.map(|node| &mut self.job.nodes[node].operation) {
            Some(Operation::Compute(chain)) => chain.push(computation),
            _ => return Some(computation),
        }
        None
    }

    /// What the union of some nodes gives.
    pub fn survey(&mut self, nodes: &[usize], search: FieldSearch) -> Result<Survey> {
        let search = if search == FieldSearch::Patient && !self.may_wait { FieldSearch::Now } else { search };
        let survey = Survey::new(self.job.clone(), nodes, search, self.saved, self.registry)?;
        for node in &mut self.job.nodes {
            if let (Operation::Read(read), Some(names)) =
                (&mut node.operation, survey.listed.get(&self.job.steps[node.step].name))
            {
                read.listed.get_or_insert_with(|| names.clone());
            }
        }
        Ok(survey)
    }

    /// Drops what reaches no output, such as a table that no query uses.
    pub fn finish(mut self) -> LogicalPlan {
        let outputs =
            self.job.nodes.iter().enumerate().filter(|(_, node)| matches!(node.operation, Operation::Write(_)));
        self.job.keep_only_what_feeds(&Vec::from_iter(outputs.map(|(index, _)| index)));
        self.job
    }
}

/// A name for a field that holds an expression's values. A `let` ends its name at the first `=`.
pub fn field_for(expression: &str) -> String {
    const LONGEST: usize = 120;
    let name = millrace_plan::tight_expression(expression).replace('=', "≡");
    match name.char_indices().nth(LONGEST) {
        None => name,
        Some((end, _)) => format!("{}…{:.8}", &name[..end], blake3::hash(name.as_bytes()).to_hex().as_str()),
    }
}
