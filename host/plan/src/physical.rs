//! The graph that runs: every field is an index, and every edge has its route.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_arithmetic::watermark::{Disorder, Rules};
use millrace_arithmetic::window::Grid;
use millrace_checkpoint::stored;
use millrace_connector::file::Location;
use millrace_connector::{Format, Sink, Source, Split, SplitKind, Target};
use millrace_data::time::{Duration, TimeZone};
use millrace_data::{Field, FieldUse};
use millrace_operator::{
    ChangelogSpec, ChangingJoinSpec, ComputeSpec, ExtractSpec, GroupsSpec, InputChangesSpec, JoinSpec, LookupSpec,
    OrderedSpec, Port, ProcessSpec, RankedSpec, RetimeSpec, SortSpec, Stamp, UniqueSpec, UnnestSpec, WindowSpec,
};

use super::logical::Lag;
use super::needs::Carried;
use super::timing::Timing;
use super::typing::SharedTyping;
use super::{InputCatalog, Options};

pub struct Plan {
    pub reads: Vec<Read>,
    /// The last is that of `--rejects`, if the job has one.
    pub outputs: Vec<Output>,
    /// Each comes after those that feed it.
    pub vertices: Vec<Vertex>,
    pub edges: Vec<Edge>,
    pub options: Options,
    pub zone: TimeZone,
    pub catalog: InputCatalog,
    /// Those that the inputs had, if planning looked at them.
    pub splits: Vec<Split>,
    pub description: stored::Job,
    pub(super) shared_typing: SharedTyping,
    pub(super) carried: Carried,
}

impl Plan {
    /// The outputs of steps.
    pub fn results(&self) -> &[Output] {
        &self.outputs[..self.rejects_output().unwrap_or(self.outputs.len())]
    }

    pub fn rejects_output(&self) -> Option<usize> {
        self.options.rejects.is_some().then(|| self.outputs.len() - 1)
    }

    /// The output that the status page draws: the first that has windows.
    pub fn charted_output(&self) -> Option<usize> {
        let is_bound = |field: &Field| matches!(field.usage, FieldUse::WindowStart | FieldUse::WindowEnd);
        self.results().iter().position(|output| output.format.schema().iter().any(is_bound))
    }

    /// The vertex that takes the first answer that changes, and its fields.
    pub fn changing_answer(&self) -> Option<(usize, &[Field])> {
        self.vertices.iter().enumerate().find_map(|(index, vertex)| match &vertex.operation {
            Operation::Changelog(spec) => Some((index, &spec.layout.fields[..])),
            _ => None,
        })
    }

    /// Whether a status page may ask for samples of its data.
    pub fn has_page(&self) -> bool {
        self.options.ui.is_some() || self.options.lease.is_some()
    }

    /// Where an output's rows can be seen before any changes among them have been spelled out.
    pub fn charted_vertex(&self, output: usize) -> Option<usize> {
        let write = self
            .vertices
            .iter()
            .position(|vertex| matches!(vertex.operation, Operation::Write { output: own, .. } if own == output))?;
        let mut before = self.edges_to(write).iter().map(|edge| edge.from);
        Some(before.find(|&from| matches!(self.vertices[from].operation, Operation::Changelog(_))).unwrap_or(write))
    }

    pub fn windows(&self) -> impl Iterator<Item = &Arc<WindowSpec>> {
        self.vertices.iter().filter_map(|vertex| match &vertex.operation {
            Operation::Combine(spec) => Some(spec),
            _ => None,
        })
    }

    pub fn edges_to(&self, vertex: usize) -> &[Edge] {
        let start = self.edges.partition_point(|edge| edge.to < vertex);
        &self.edges[start..self.edges.partition_point(|edge| edge.to <= vertex)]
    }

    /// Whether whoever extracts a chunk of a step may take its events through the stateless vertices that follow, before
    /// the chunk's turn has come. That pays where one worker passes all chunks on, and needs no event to be late.
    pub fn runs_ahead(&self, read: &Read) -> bool {
        read.affinity != Affinity::None
            && read.extract.stamp != Some(Stamp::Arrival)
            && read.extract.year.is_none()
            && !self.vertices[read.vertex].timing.output.any_timed()
    }

    pub fn source_of(&self, split: &Split) -> &dyn Source {
        &*self.reads[split.read].inputs[split.source].source
    }

    /// Whether other members may be given the splits that a reading step finds while it runs.
    pub fn lends_splits(&self, read: &Read) -> bool {
        self.options.shared_input && read.inputs.iter().any(|input| input.source.lends_splits())
    }

    /// Whether any member may read a split that the job starts with. Otherwise the submitter does.
    pub fn is_shared_among_members(&self, split: &Split) -> bool {
        // The changes in one file must not overtake those in another.
        if self.reads[split.read].extract.changes.is_some() && !matches!(split.kind, SplitKind::Kafka(_)) {
            return false;
        }
        let source = self.source_of(split);
        match split.kind.location() {
            None if matches!(split.kind, SplitKind::Database(_)) => false,
            None => matches!(split.kind, SplitKind::Plugin { .. }) || self.options.shared_input,
            Some(location) if location.is_pipe() || source.is_open_ended() && !source.lends_splits() => false,
            // Only a submitted job may read with a node's credentials.
            Some(Location::Object(_)) => {
                self.options.lease.is_some() && self.reads[split.read].affinity != Affinity::FirstWorker
            }
            Some(_) => self.options.shared_input,
        }
    }

    /// For each vertex, the reading steps whose rows reach it.
    pub fn reads_of_vertices(&self) -> Vec<BTreeSet<usize>> {
        let mut reads = vec![BTreeSet::new(); self.vertices.len()];
        for (index, read) in self.reads.iter().enumerate() {
            reads[read.vertex].insert(index);
        }
        for edge in &self.edges {
            let upstream = reads[edge.from].clone();
            reads[edge.to].extend(upstream);
        }
        reads
    }

    /// For each reading step, those whose rows come together with its own somewhere, itself among them.
    pub fn meetings(&self) -> Vec<Vec<usize>> {
        let meetings = BTreeSet::from_iter(self.reads_of_vertices());
        let met_by =
            |read| BTreeSet::from_iter(meetings.iter().filter(|reads| reads.contains(&read)).flatten().copied());
        (0..self.reads.len()).map(|read| Vec::from_iter(met_by(read))).collect()
    }
}

pub struct Vertex {
    /// `STEP/ROLE`. Its state is filed under this.
    pub id: String,
    /// The logical node that it serves.
    pub node: usize,
    /// The name of its step; empty for flags.
    pub step: String,
    pub label: String,
    /// Both of those, for a message.
    pub title: String,
    pub operation: Operation,
    /// The most workers of each node that run it.
    pub parallelism: usize,
    pub placement: Placement,
    /// The most times that rows change workers on their way to it.
    pub level: usize,
    pub timing: Timing,
    /// Whether its state has a signature.
    pub is_signed: bool,
    /// It takes or gives rows that come and go, and so takes the rows of each round together.
    pub works_in_steps: bool,
    /// Early results reach it.
    pub has_early: bool,
}

/// The members whose workers run a vertex.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    FirstWorker,
    FirstMember,
    EveryMember,
}

impl Vertex {
    /// Whether it keeps rows until the watermark has passed them.
    pub fn holds_rows(&self) -> bool {
        matches!(self.operation, Operation::Join(_) | Operation::Ordered(_))
            || matches!(&self.operation, Operation::ChangingJoin(spec) if spec.correct_for.is_some())
    }

    /// Whether it keeps nothing from one batch to the next, and gives all that comes of a batch at once.
    pub fn is_stateless(&self) -> bool {
        matches!(self.operation, Operation::Compute(_) | Operation::Format { .. })
    }

    pub fn awaits_watermark(&self) -> bool {
        self.holds_rows() || self.operation.closing_windows().is_some_and(|spec| !spec.window.shape.is_totals())
    }
}

pub enum Operation {
    /// An index into the plan's reads.
    Read(usize),
    Compute(Arc<ComputeSpec>),
    Process(Arc<ProcessSpec>),
    Unnest(Arc<UnnestSpec>),
    Retime(Arc<RetimeSpec>),
    Assign(Grid),
    Join(Arc<JoinSpec>),
    Lookup(Arc<LookupSpec>),
    Ordered(Arc<OrderedSpec>),
    Accumulate(Arc<WindowSpec>),
    Combine(Arc<WindowSpec>),
    Sort(Arc<SortSpec>),
    Gather,
    Unique(Arc<UniqueSpec>),
    InputChanges(Arc<InputChangesSpec>),
    Groups(Arc<GroupsSpec>),
    ChangingJoin(Arc<ChangingJoinSpec>),
    Ranked(Arc<RankedSpec>),
    Changelog(Arc<ChangelogSpec>),
    Format {
        format: Box<Format>,
        /// The columns that it takes as text.
        spelled: Vec<usize>,
    },
    Write {
        /// An index into the plan's outputs.
        output: usize,
        /// The columns that it takes as text.
        spelled: Vec<usize>,
    },
}

impl Operation {
    /// The one that it writes, as an index into the plan's.
    pub fn output(&self) -> Option<usize> {
        if let Self::Write { output, .. } = self { Some(*output) } else { None }
    }

    /// Its windows or totals, if it gives them when the watermark closes them.
    pub fn closing_windows(&self) -> Option<&Arc<WindowSpec>> {
        match self {
            Self::Combine(spec) => Some(spec),
            Self::Groups(spec) if spec.correct_for.is_some() => Some(&spec.windows),
            _ => None,
        }
    }

    pub fn is_changing(&self) -> bool {
        matches!(
            self,
            Self::InputChanges(_) | Self::Groups(_) | Self::ChangingJoin(_) | Self::Ranked(_) | Self::Changelog(_)
        )
    }
}

/// Edges are in the order of the vertices that they lead to.
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub port: Port,
    pub route: Route,
    /// The columns that it takes, unless those are all.
    pub columns: Option<Vec<usize>>,
}

#[derive(Clone, PartialEq)]
pub enum Route {
    Isolated,
    RoundRobin,
    /// By these columns. Partial results know their own keys.
    Partitioned(Vec<usize>),
    /// By these columns, as they are written.
    Matched(Vec<usize>),
    /// The same, but every worker gets a row that empties the table.
    Changes(Vec<usize>),
    Broadcast,
    AllToOne,
    /// By the lanes of an output, which is an index into the plan's.
    Dealt(usize),
}

impl Route {
    /// One that brings together the rows whose keys match.
    pub fn by_match(keys: &[usize]) -> Self {
        if keys.is_empty() { Self::AllToOne } else { Self::Matched(keys.into()) }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Isolated => "isolated",
            Self::RoundRobin => "round-robin",
            Self::Partitioned(_) | Self::Matched(_) | Self::Changes(_) => "partitioned",
            Self::Broadcast => "broadcast",
            Self::AllToOne => "all-to-one",
            Self::Dealt(_) => "dealt",
        }
    }

    pub fn stays_on_node(&self) -> bool {
        matches!(self, Self::Isolated | Self::RoundRobin)
    }
}

/// Which workers may pass on the events of a split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Affinity {
    #[default]
    None,
    /// One for each split, because the order of its events matters.
    PerSplit,
    /// The node's first, so that files are written out one after another.
    FirstWorker,
}

pub struct Read {
    /// What the filters straight after it ask of the ranges of its fields.
    pub range_test: Option<Arc<dyn millrace_connector::typed::RangeTest>>,
    pub step: String,
    pub vertex: usize,
    pub inputs: Vec<Input>,
    pub extract: ExtractSpec,
    /// What its extractor is shown as the start of a split that has none.
    pub sample: Arc<[u8]>,
    pub lag: Lag,
    /// Those of a live split, but for the lag.
    pub rules: Rules,
    pub affinity: Affinity,
    /// Whether any of its splits is, or will be.
    pub is_live: bool,
}

pub struct Input {
    /// The step that names it.
    pub step: String,
    pub source: Box<dyn Source>,
}

impl Read {
    pub fn is_open_ended(&self) -> bool {
        self.inputs.iter().any(|input| input.source.is_open_ended())
    }

    pub fn rules_for(&self, split: &Split) -> Rules {
        let is_live = self.inputs[split.source].source.is_open_ended()
            || match &split.kind {
                SplitKind::Plugin { is_live, .. } => *is_live,
                SplitKind::File(location) => location.is_pipe() && matches!(self.lag, Lag::Fixed(_)),
                SplitKind::Typed(_) | SplitKind::Kafka(_) | SplitKind::Database(_) => false,
            };
        self.rules_if(is_live)
    }

    pub fn rules_if(&self, is_live: bool) -> Rules {
        let live = is_live && self.extract.time.is_some();
        Rules { live, lag: self.lag_if(is_live), learns_lag: live && matches!(self.lag, Lag::Default), ..self.rules }
    }

    pub fn lag_if(&self, is_live: bool) -> Option<Duration> {
        match self.lag {
            _ if self.extract.time.is_none() => None,
            Lag::Fixed(lag) => Some(lag),
            Lag::Default if is_live => Some(Disorder::LEAST_LAG),
            Lag::Default | Lag::None => None,
        }
    }
}

pub struct Output {
    /// Empty for `--rejects`.
    pub step: String,
    pub target: Target,
    pub sink: Arc<dyn Sink>,
    pub format: Format,
    /// That of its plugin, or of its own format.
    pub format_name: String,
    pub overwrite: bool,
}

impl Output {
    pub fn columns(&self) -> Vec<String> {
        self.format.schema().iter().map(|field| field.name.clone()).collect()
    }
}
