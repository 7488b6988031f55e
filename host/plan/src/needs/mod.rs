//! Works back from the outputs to what each node must give, so that extractors read nothing else.

mod carried;
mod join;

use std::collections::BTreeSet;

pub use carried::Carried;
pub use join::JoinNeeds;
use millrace_arithmetic::aggregate::AggregateSpec;
use millrace_arithmetic::changes::ChangeFormat;
use millrace_arithmetic::window::ShapeSpec;
use millrace_data::{Field, FieldType, FieldUse};
use millrace_operator::{ElementSpec, OverFunction, Reading};

use millrace_data::changes::DIFF;

use super::Affinity;
use super::logical::{
    Aggregate, Computation, Lag, LogicalPlan, NewWatermark, Node, Operation, Ordered, OrderedTask, Process, Read,
    Rename, Routing, Unnest,
};

/// Names, each once, in the order in which they came.
#[derive(Clone, Default)]
struct Names {
    list: Vec<String>,
    set: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct Need {
    fields: Names,
    /// Every other field too.
    pub all: bool,
    /// The fields that a plugin has made the key.
    default_keys: bool,
    /// The rows' times.
    pub times: bool,
    /// The order of times within a millisecond.
    pub nanos: bool,

    /// The order of the input, if it has no times.
    pub order: bool,
    pub affinity: Affinity,
}

impl Need {
    pub fn of_all(all: bool) -> Self {
        Self { all, ..Self::default() }
    }

    pub fn add(&mut self, name: &str) {
        if !self.names(name) {
            self.fields.set.insert(name.into());
            self.fields.list.push(name.into());
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.fields.list.iter()
    }

    fn add_keys(&mut self, keys: &Option<Vec<String>>) {
        self.default_keys |= keys.is_none();
        keys.iter().flatten().for_each(|key| self.add(key));
    }

    fn merge(&mut self, other: &Self) {
        other.fields().for_each(|name| self.add(name));
        self.all |= other.all;
        self.default_keys |= other.default_keys;
        self.times |= other.times;
        self.nanos |= other.nanos;

        self.order |= other.order;
        self.affinity = self.affinity.max(other.affinity);
    }

    /// What is left once these fields have been added.
    pub fn without(&self, is_added: impl Fn(&String) -> bool) -> Self {
        let mut need = Self { fields: Names::default(), ..*self };
        self.fields().filter(|name| !is_added(name)).for_each(|name| need.add(name));
        need
    }

    fn add_aggregate(&mut self, aggregate: &AggregateSpec) {
        self.times |= aggregate.needs_time();
        self.nanos |= aggregate.function.needs_nanos();
        aggregate.field.iter().chain(&aggregate.rank).for_each(|field| self.add(field));
    }

    /// What must be read, if the records are changes. Those of a key must keep their order, in files as in a partition.
    pub fn of_input(&self, read: &Read) -> Self {
        let mut need = self.clone();
        if let Some(changes) = &read.changes {
            changes.primary_key.iter().for_each(|key| need.add(key));
            if changes.format != ChangeFormat::Upsert {
                need.add(changes.weight_field());
            }
            need.affinity =
                if read.subscriptions().next().is_some() { Affinity::PerSplit } else { Affinity::FirstWorker };
        }
        need
    }

    /// What must be there to be unnested.
    pub fn before_unnest(&self, unnest: &Unnest) -> Self {
        let mut need = self.without(|name| unnest.covers(name) || unnest.ordinality.as_ref() == Some(name));
        need.add(&unnest.array);
        need
    }

    pub fn elements_of(&self, unnest: &Unnest) -> ElementSpec {
        let names = self.fields().filter(|name| unnest.covers(name));
        let mut fields = Vec::from_iter(names.map(|name| Field::new(name, FieldType::Any)));
        if self.all && !self.names(&unnest.element) {
            fields.insert(0, Field::new(&unnest.element, FieldType::Any));
        }
        ElementSpec { array: unnest.array.clone(), element: unnest.element.clone(), fields }
    }

    /// Whether nothing reads what a processor adds, and it need not run.
    pub fn can_do_without(&self, process: &Process) -> bool {
        process.is_optional && !self.all && !process.needs.adds.iter().flatten().any(|added| self.names(added))
    }

    /// An as-of join has a call for each field of its right side, read or not.
    pub fn without_idle_calls(&self, ordered: &Ordered) -> Ordered {
        let mut ordered = ordered.clone();
        if let OrderedTask::Over { calls, .. } = &mut ordered.task {
            calls.retain(|(name, call)| self.all || self.names(name) || !matches!(call, OverFunction::LastWith { .. }));
        }
        ordered
    }

    /// The computations that must run, and what they need.
    pub fn before_computations<'c>(&self, computations: &'c [Computation]) -> (Vec<&'c Computation>, Self) {
        let mut live = self.fields.set.clone();
        let mut running = Vec::new();
        for computation in computations.iter().rev() {
            let is_read = computation.field().is_none_or(|field| live.remove(field));
            if is_read || self.all || !computation.is_optional {
                live.extend(computation.reads().into_iter().map(Into::into));
                running.push(computation);
            }
        }
        running.reverse();
        let mut need = self.without(|name| !live.contains(name));
        running
            .iter()
            .flat_map(|computation| computation.reads())
            .filter(|name| live.contains(*name))
            .for_each(|name| need.add(name));
        (running, need)
    }

    pub fn names(&self, field: &str) -> bool {
        self.fields.set.contains(field)
    }

    pub fn includes(&self, field: &Field) -> bool {
        self.all || self.names(&field.name) || self.default_keys && field.usage == FieldUse::Key
    }
}

#[derive(Clone, Default)]
pub struct NodeNeeds {
    /// What the node needs on each of its ports.
    pub ports: Vec<Need>,
    /// What is needed of it.
    pub output: Need,
}

/// `need` is what is needed of the nodes `ends` besides.
pub fn needs(job: &LogicalPlan, ends: &[usize], need: &Need) -> Vec<NodeNeeds> {
    needs_by(job, ends, need, needs_of_ports)
}

fn needs_by(
    job: &LogicalPlan,
    ends: &[usize],
    need: &Need,
    of_ports: fn(&LogicalPlan, &Node, &Need) -> Vec<Need>,
) -> Vec<NodeNeeds> {
    let nodes = &job.nodes;
    let mut needs = vec![NodeNeeds::default(); nodes.len()];
    ends.iter().for_each(|&end| needs[end].output.merge(need));
    for (index, node) in nodes.iter().enumerate().rev() {
        let ports = of_ports(job, node, &needs[index].output);
        for (inputs, need) in node.ports.iter().zip(&ports) {
            inputs.iter().for_each(|&input| needs[input].output.merge(need));
        }
        needs[index].ports = ports;
    }
    needs
}

fn needs_of_ports(job: &LogicalPlan, node: &Node, after: &Need) -> Vec<Need> {
    match &node.operation {
        Operation::Read(_) | Operation::Table(_) => Vec::new(),
        Operation::Top(_) | Operation::Drop(_) => vec![after.clone()],
        Operation::Select(columns) => vec![need_of_select(columns, after)],
        Operation::Unnest(unnest) => vec![after.before_unnest(unnest)],
        Operation::Retime(retime) => {
            let order = matches!(retime.watermark, NewWatermark::Lagging(Lag::Fixed(_)));
            let mut need = Need { times: false, order, ..after.clone() };
            need.add(&retime.field);
            vec![need]
        }
        Operation::Assign(assign) => vec![Need { times: true, ..after.without(|name| assign.bounds.contains(name)) }],
        Operation::Join(join) => JoinNeeds::new(join, after, false).sides.into(),
        Operation::Lookup(join) => JoinNeeds::new(join, after, true).sides.into(),
        Operation::Ordered(ordered) => vec![need_of_order(&after.without_idle_calls(ordered), after)],
        Operation::Compute(computations) => vec![after.before_computations(computations).1],
        Operation::Process(process) if after.can_do_without(process) => vec![after.clone()],
        Operation::Process(process) => vec![need_of_processor(job, node, process, after)],
        Operation::Aggregate(aggregate) => vec![need_of_window(node, aggregate)],
        Operation::Write(write) => {
            let affinity = if write.target.needs_order() { Affinity::FirstWorker } else { Affinity::PerSplit };
            let mut need = Need { all: true, affinity, ..Need::default() };
            need.add_keys(&node.keys);
            vec![need]
        }
    }
}

fn need_of_select(columns: &[Rename], after: &Need) -> Need {
    let mut need = Need { all: false, ..after.without(|_| true) };
    for Rename { source, .. } in columns.iter().filter(|column| after.all || after.names(&column.name)) {
        need.add(source);
    }
    need
}

fn need_of_order(Ordered { partition, sort, time_leads, task, .. }: &Ordered, after: &Need) -> Need {
    let calls = if let OrderedTask::Over { calls, .. } = task { &calls[..] } else { &[] };
    let framed = if let OrderedTask::Framed { calls, .. } = task { &calls[..] } else { &[] };
    let added = Vec::from_iter(calls.iter().map(|(name, _)| name).chain(framed.iter().map(|(name, _)| name)));
    let mut need = after.without(|name| added.contains(&name));
    (need.nanos, need.order, need.affinity) = (true, *time_leads && sort.is_empty(), Affinity::None);
    need.times |= matches!(task, OrderedTask::Dedup { span: Some(_), .. });
    partition.iter().for_each(|field| need.add(field));
    sort.iter().for_each(|key| need.add(&key.field));
    for (_, function) in calls {
        match function {
            OverFunction::Lag(field, _) => need.add(field),
            OverFunction::LastWith { field, marker } => [field, marker].into_iter().for_each(|field| need.add(field)),
            OverFunction::Aggregate(aggregate, _) => need.add_aggregate(aggregate),
            OverFunction::RowNumber | OverFunction::Rank | OverFunction::DenseRank => {}
        }
    }
    for (_, function) in framed {
        match &function.reading {
            Reading::Nth(field, _) | Reading::Last(field) => need.add(field),
            Reading::FirstWith { field, marker } => [field, marker].into_iter().for_each(|field| need.add(field)),
            Reading::Aggregate(aggregate) => need.add_aggregate(aggregate),
        }
    }
    need
}

fn need_of_processor(job: &LogicalPlan, node: &Node, Process { needs, routing, .. }: &Process, after: &Need) -> Need {
    let mut need = Need { times: after.times, affinity: after.affinity, ..Need::default() };
    if let Some(adds) = &needs.adds {
        need = after.without(|name| adds.contains(name));
    }
    let is_weight = |name: &str| name == DIFF && job.may_change(&node.ports.concat());
    needs.reads.fields.iter().filter(|field| !is_weight(&field.name)).for_each(|field| need.add(&field.name));
    need.all |= needs.reads.all;
    if needs.keyed {
        need.affinity = need.affinity.max(Affinity::PerSplit);
    }
    if needs.in_time_order {
        (need.nanos, need.order) = (true, true);
    }
    if needs.keyed || *routing == Some(Routing::Partitioned) {
        need.add_keys(&node.keys);
    }
    need
}

fn need_of_window(node: &Node, Aggregate { shape, aggregates, .. }: &Aggregate) -> Need {
    let mut need = Need { times: *shape != ShapeSpec::Totals, ..Need::default() };
    need.add_keys(&node.keys);
    aggregates.iter().for_each(|aggregate| need.add_aggregate(aggregate));
    need
}
