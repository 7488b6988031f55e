//! What a job asks for, with fields by name. Every front end makes one, and it is what nodes receive.

use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_arithmetic::aggregate::AggregateSpec;
use millrace_arithmetic::aggregate::opaque::Declaration;
use millrace_arithmetic::changes::ChangeFormat;
use millrace_arithmetic::join::{JoinRules, Overlap};
use millrace_arithmetic::ordered::SortKey;
use millrace_arithmetic::window::ShapeSpec;
use millrace_connector::Target;
use millrace_connector::kafka::{Publication, Subscription};
use millrace_connector::postgres::Database;
use millrace_data::time::{Duration, Year};
use millrace_data::{FieldType, Signature, Time};
use millrace_expression as expression;
use millrace_operator::{ChangesSpec, ElementSpec, FramedFunction, OverFunction, Stamp};
use millrace_plugin::{Needs, Role, StepOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sql_syntax::place::{Mistake, Place};

use super::Options;

#[derive(Clone, Serialize, Deserialize)]
pub struct LogicalPlan {
    pub steps: Vec<Step>,
    /// Each comes after those that feed it.
    pub nodes: Vec<Node>,
    pub callables: Vec<Callable>,
    /// The texts that its expressions were written in.
    pub sources: Vec<Source>,
    pub options: Options,
    /// What `now()` gives for rows at rest.
    pub planned_at: Time,
    /// The steps whose tables are joined, for being too large to look rows up in.
    pub streamed_tables: Vec<String>,
    /// Those of the plugins that were fetched, each under the digest of its address.
    pub digests: BTreeMap<String, String>,
}

/// A script, or the expression of a flag.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// Such as its file's.
    pub name: String,
    /// With its secrets concealed.
    pub text: Arc<str>,
    pub is_script: bool,
}

impl Source {
    /// An error that points at its place.
    pub fn explain(&self, mistake: Mistake) -> anyhow::Error {
        let line = match mistake.place {
            Place::At(place) if self.is_script => format!(", line {}", place.line),
            Place::End if self.is_script => format!(", line {}", self.text.trim_end().lines().count().max(1)),
            _ => String::new(),
        };
        anyhow::anyhow!("{}{line}: {}", self.name, mistake.pointed_at(&self.text))
    }
}

/// A plugin that any step may call.
#[derive(Clone, Serialize, Deserialize)]
pub struct Callable {
    pub origin: String,
    /// The step that names it, and gives it its options.
    pub step: Option<usize>,
    pub kind: CallableKind,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum CallableKind {
    Function { name: String, signature: Signature },
    Aggregate(Declaration),
}

impl Callable {
    /// In lower case, with `_` for `-`.
    pub fn name(&self) -> &str {
        let (CallableKind::Function { name, .. } | CallableKind::Aggregate(Declaration { name, .. })) = &self.kind;
        name
    }

    pub fn role(&self) -> Role {
        match self.kind {
            CallableKind::Function { .. } => Role::Function,
            CallableKind::Aggregate(_) => Role::Aggregate,
        }
    }
}

/// A named part of a job. State is filed under its name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub from: Vec<String>,
    pub options: Vec<(String, String)>,
    /// The most workers of each node that run its plugins.
    pub parallelism: Option<usize>,
    /// `None` for flags.
    pub location: Option<Location>,
}

/// Where a step is defined.
#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub lines_of_keys: BTreeMap<String, usize>,
    pub is_sql: bool,
    /// It is a quoted path in a script, which has no keys of its own and takes those of the command.
    pub takes_flags: bool,
}

impl Step {
    /// The name of the one step of a job that is given as flags.
    pub const MAIN: &str = "main";

    /// Where a key was given, to start a message with.
    pub fn at(&self, key: &str) -> String {
        let Some(Location { file, line, lines_of_keys, .. }) = &self.location else { return format!("--{key}") };
        format!("{file}, line {}, step `{}`", lines_of_keys.get(key).unwrap_or(line), self.name)
    }

    /// A key with a value, as the user would give them to this step.
    pub fn spell(&self, key: &str, value: impl std::fmt::Display) -> String {
        match &self.location {
            None | Some(Location { takes_flags: true, .. }) => format!("--{key} {value}"),
            Some(Location { is_sql: true, .. }) => {
                format!("{} = '{value}' for table `{}`", key.replace('-', "_"), self.name)
            }
            Some(_) => format!("{key} = \"{value}\" in step `{}`", self.name),
        }
    }

    /// The same for a value that a shell would need in quotes.
    pub fn spell_text(&self, key: &str, value: &str) -> String {
        if self.location.as_ref().is_none_or(|location| location.takes_flags) {
            self.spell(key, format!("'{value}'"))
        } else {
            self.spell(key, value)
        }
    }

    /// Adds a job file's line to an error. With flags, the message names what it is about.
    pub fn locate(&self, error: anyhow::Error, key: &str) -> anyhow::Error {
        match &self.location {
            Some(Location { file, .. }) if !error.to_string().starts_with(&format!("{file}, line ")) => {
                error.context(self.at(key))
            }
            _ => error,
        }
    }

    pub fn plugin_options(&self) -> StepOptions {
        StepOptions { step: self.name.clone(), values: self.options.clone() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Node {
    /// An index into the plan's steps, and the key of that step that asks for this.
    pub step: usize,
    pub key: String,
    /// For each port, the nodes whose union it takes.
    pub ports: Vec<Vec<usize>>,
    /// The key fields; `None` leaves them to the plugins before it.
    pub keys: Option<Vec<String>>,
    pub operation: Operation,
    /// If it could answer only when live input ends, it gives its answer so far instead, and the changes to that.
    pub keeps_current: bool,
}

impl Node {
    pub fn new(step: usize, key: &str, ports: Vec<Vec<usize>>, operation: Operation) -> Self {
        Self { step, key: key.into(), ports, keys: None, operation, keeps_current: false }
    }

    pub fn read(&self) -> Option<&Read> {
        if let Operation::Read(read) = &self.operation { Some(read) } else { None }
    }

    /// Whether it is a window or a bounded join, whose results a late event may correct.
    pub fn closes_by_time(&self) -> bool {
        match &self.operation {
            Operation::Aggregate(aggregate) => aggregate.shape != ShapeSpec::Totals,
            Operation::Join(join) => join.rules.bounds != Default::default(),
            _ => false,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Operation {
    Read(Read),
    /// Files that are read whole, for one lookup.
    Table(Read),
    /// Each is applied to the rows that the one before leaves.
    Compute(Vec<Computation>),
    Process(Process),
    Select(Vec<Rename>),
    /// Leaves these fields out.
    Drop(Vec<String>),
    Unnest(Unnest),
    Retime(Retime),
    Assign(Assign),
    Join(Join),
    /// Its right side is a table.
    Lookup(Join),
    Ordered(Ordered),
    Aggregate(Aggregate),
    Top(usize),
    Write(Write),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Read {
    pub inputs: Vec<Input>,
    /// A plugin. Without one, the inputs decide.
    pub extractor: Option<String>,
    /// The fields that have a type, and must keep to it.
    pub declared: Vec<(String, FieldType)>,
    /// The names that the front end took its fields to have, if it had to know them.
    pub listed: Option<Vec<String>>,
    /// Those of them that a `*` stands for.
    pub starred: Vec<String>,
    /// A field whose elements are the events.
    pub unnest: Option<Unnest>,
    pub time: EventTime,
    pub watermarks: WatermarkSpec,
    /// If its records are changes to a table.
    pub changes: Option<ChangesSpec>,
}

impl Read {
    pub fn reads_database(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input.kind, InputKind::Database { .. }))
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.inputs
            .iter()
            .filter_map(|input| if let InputKind::Topic(topic) = &input.kind { Some(topic) } else { None })
    }

    /// Whether its events have the key, the headers and the place of their messages.
    pub fn has_message_fields(&self) -> bool {
        self.subscriptions().any(|subscription| subscription.has_fields)
    }

    pub fn type_of(&self, field: &str) -> Option<&FieldType> {
        self.declared.iter().find(|(name, _)| name == field).map(|(_, ty)| ty)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    /// The step that names it.
    pub step: usize,
    pub kind: InputKind,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum InputKind {
    Files { paths: Vec<String>, follow: bool, encoding: Option<String> },
    Topic(Subscription),
    Database { table: Database, follow: bool },
    Plugin(String),
}

impl InputKind {
    pub fn paths(&self) -> &[String] {
        if let Self::Files { paths, .. } = self { paths } else { &[] }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EventTime {
    /// `None` leaves it to the extractor.
    pub field: Option<String>,
    /// That field stays as it is. Otherwise it becomes a `TIMESTAMP`.
    pub keeps_type: bool,
    pub stamp: Option<Stamp>,
    /// The job says something of its times, so it must have them.
    pub is_required: bool,
    pub formats: Vec<String>,
    pub year: Option<Year>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WatermarkSpec {
    pub lag: Lag,
    /// The rest applies only to live input. `None` if no split is ever set aside.
    pub idle: Option<Duration>,
    pub is_idle_stated: bool,
    pub max_lull: Option<Duration>,
    pub wall_clock_lag: Option<Duration>,
    pub max_ahead: Duration,
    /// How long after a window has closed a late event corrects it. Zero turns off the default.
    pub correct_for: Option<Duration>,
    /// A key that was given and is one of those.
    pub clock_key: Option<String>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum Lag {
    /// Live input learns one, and input at rest has none.
    #[default]
    Default,
    /// There is no watermark until the end.
    None,
    Fixed(Duration),
}

/// A filter, or a field that is worked out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Computation {
    pub step: expression::Step,
    /// The key of its step that asks for it.
    pub key: String,
    /// As it is shown: the condition, or `NAME=EXPRESSION`.
    pub text: String,
    /// An index into the plan's sources.
    pub source: usize,
    /// It only adds a field, and need not run if nothing reads that.
    pub is_optional: bool,
}

impl Computation {
    /// The field that it adds or replaces.
    pub fn field(&self) -> Option<&String> {
        if let expression::Step::Let { name, .. } = &self.step { Some(name) } else { None }
    }

    pub fn reads(&self) -> Vec<&str> {
        let (expression::Step::Let { expression, .. } | expression::Step::Filter(expression)) = &self.step;
        expression.columns()
    }

    /// As in `where qty > 10`.
    pub fn label(&self) -> String {
        format!("{} {}", if self.field().is_some() { "let" } else { "where" }, self.text)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Process {
    pub processor: Processor,
    pub needs: Needs,
    pub routing: Option<Routing>,
    /// It only adds a field, and need not run if nothing reads that.
    pub is_optional: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Processor {
    Plugin(String),

    /// It reads its arguments, and may read one more field, which is true in the rows that it is to be called for.
    Function {
        name: String,
        text: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Routing {
    /// Rows stay on their worker.
    Isolated,
    /// Batches are dealt to the workers of their node.
    RoundRobin,
    /// Each row goes to the owner of its key.
    Partitioned,
    /// Every worker gets every row.
    Broadcast,
    /// One worker gets all the rows.
    AllToOne,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rename {
    pub source: String,
    pub name: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Unnest {
    pub array: String,
    /// The name of an element, which the names of its fields start with.
    pub element: String,
    /// The field that is to count the elements of each array, from 1.
    pub ordinality: Option<String>,
    /// A row with no elements is given once, with nulls.
    pub keeps_empty: bool,
}

impl Unnest {
    /// Whether a field is the element, or lies in it.
    pub fn covers(&self, name: &str) -> bool {
        ElementSpec::path_of(&self.element, name).is_some()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Retime {
    pub field: String,
    /// That field stays as it is. Otherwise it becomes a `TIMESTAMP`.
    pub keeps_type: bool,
    pub formats: Vec<String>,
    /// A row with no time there is left out. Otherwise it is bad.
    pub drops_nulls: bool,
    pub watermark: NewWatermark,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum NewWatermark {
    /// It follows the new times, and a row may be late for it.
    Lagging(Lag),
    /// No new time is less than this many milliseconds after its row's old one, if any such bound is known.
    Shifted(Option<i64>),
}

/// Gives a row for each window that a row is in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assign {
    pub shape: ShapeSpec,
    /// The names of the window's start and end.
    pub bounds: [String; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Join {
    pub rules: JoinRules,
    /// Each has its field on each side.
    pub keys: Vec<[String; 2]>,
    pub right: RightFields,
    /// A filter on the pairs.
    pub condition: Option<Computation>,
    /// In a lookup: a key must have only one row.
    pub is_unique: bool,
    /// In a lookup: what the condition implies, by which the rows of a key can be searched.
    pub overlap: Overlap<String>,
}

/// Tells which of a joined row's fields come from the right side. All others are the left's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RightFields {
    pub known: Vec<Rename>,
    /// If so, `PREFIX.NAME` is the right's field of any name, and a known one may be spelled in another letter case
    /// or have a path after it.
    pub prefix: Option<String>,
    /// The left's fields, as far as they are known.
    pub of_left: Vec<String>,
    /// The right side has no records to tell its fields by, so any that the left lacks may be its own.
    pub is_empty: bool,
}

impl RightFields {
    pub fn qualified(&self, source: &str) -> String {
        format!("{}.{source}", self.prefix.as_deref().unwrap_or("right"))
    }

    /// The right side's name for a field, if it is one of its own.
    pub fn source_of(&self, name: &str) -> Option<String> {
        if let Some(known) = self.known.iter().find(|known| known.name == name) {
            return Some(known.source.clone());
        }
        if self.of_left.iter().any(|left| left == name) {
            return None;
        }
        let prefix = self.prefix.as_ref()?;
        let within = |Rename { source, name: known }: &Rename| {
            let (start, path) = name.split_at_checked(known.len())?;
            let fits = start.eq_ignore_ascii_case(known) && (path.is_empty() || path.starts_with('.'));
            fits.then(|| format!("{source}{path}"))
        };
        let in_left = |left: &String| name.get(..left.len()).is_some_and(|start| start.eq_ignore_ascii_case(left));
        let is_own = self.known.iter().any(|known| known.source == name)
            || self.is_empty && !self.of_left.is_empty() && !self.of_left.iter().any(in_left);
        (self.known.iter().find_map(within))
            .or_else(|| Some(name.strip_prefix(prefix)?.strip_prefix('.')?.into()))
            .or(is_own.then(|| name.into()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ordered {
    pub partition: Vec<String>,
    /// Unless time leads the order, nothing is given before the end.
    pub time_leads: bool,
    /// If it does, whether it is a sort key of its own, with all its digits.
    pub is_by_time: bool,
    pub sort: Vec<SortKey<String>>,
    /// Of rows that are level, the one that came last is first.
    pub latest_first: bool,
    /// The input is live, and has no watermark to wait for.
    pub has_no_watermark: bool,
    /// No use is made of a key's rows after this many.
    pub top: Option<usize>,
    /// Nor of those whose rank is higher than this, if that is its only function.
    pub highest_rank: Option<u64>,
    /// All the rows of a key have one time.
    pub is_for_one_time: bool,
    pub task: OrderedTask,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum OrderedTask {
    Slice {
        offset: u64,
        limit: Option<u64>,
    },
    /// With `passes_nulls`, a row whose keys are all null is no duplicate.
    Dedup {
        span: Option<Duration>,
        passes_nulls: bool,
    },
    Over {
        /// Each with the name of the field that it adds.
        calls: Vec<(String, OverFunction)>,
        /// A key's state is of no more use this many milliseconds after its last row.
        horizon: Option<i64>,
    },
    Framed {
        calls: Vec<(String, FramedFunction)>,
        horizon: Option<i64>,
        /// All the rows of a key have one time.
        is_for_one_time: bool,
        /// Its first sort key is the rows' time, or a fixed length from that.
        is_by_exact_time: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Aggregate {
    pub shape: ShapeSpec,
    /// The shape as it was written.
    pub label: String,
    /// The names of a window's start and end.
    pub bounds: [String; 2],
    pub aggregates: Vec<AggregateSpec>,
    /// Totals of no rows are one row.
    pub has_row_for_none: bool,
    pub early: Option<Duration>,
    /// Only this many rows of each window are wanted: those highest in the first aggregate.
    pub top: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Write {
    /// The formatter, or the sink if the target is a plugin. Parquet, Arrow and a database have neither.
    pub plugin: Option<String>,
    pub target: Target,
    pub overwrite: bool,
    /// Empty unless the job declares one.
    pub primary_key: Vec<String>,
    /// How it is asked to take changes.
    pub changes: Option<ChangeFormat>,
    pub kafka: Publication,
}
