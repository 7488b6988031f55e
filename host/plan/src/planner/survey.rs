//! Tells a front end what some nodes give, so that it can resolve names before the job is whole.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use millrace_connector::Target;
use millrace_connector::file::{Location, locate_readable};
use millrace_data::{Field, FieldUse};
use millrace_operator::PathFields;
use millrace_plugin::PluginRegistry;

use super::Planner;
use super::stream::union;
use super::type_origin::{TypeOrigin, type_origin};
use crate::logical::{self, LogicalPlan};
use crate::needs::{Need, needs};
use crate::{Inputs, SavedInputs};

#[derive(Clone, Copy, PartialEq)]
pub enum FieldSearch {
    None,
    /// In the input that is there.
    Now,
    /// If need be, it waits for a first record.
    Patient,
    /// The nodes select their fields by name, and the job will not be run, so a pipe may be looked into too.
    Selected,
}

pub struct Survey {
    /// `None` if they were not looked for, or if they are those of a pipe, which can be read only once.
    pub fields: Option<Vec<Field>>,
    /// For each of those, if they were `Selected`.
    pub type_origins: Vec<TypeOrigin>,
    /// The names of the fields that are there too if they are asked for.
    pub unlisted: Vec<String>,
    /// For each reading step that was looked at, the names of its own fields.
    pub listed: BTreeMap<String, Vec<String>>,
    pub is_live: bool,
    pub is_timed: bool,
    /// Whether the plan shows which fields tell the rows apart.
    pub has_key: bool,
    pub has_pipe: bool,
    /// Of the local files that are read.
    pub bytes: u64,
    /// Whether a name such as `a.b` reaches into the field `a`.
    pub has_paths: bool,
    /// The fields that tell a row's time, each with its value minus that time if this is always the same.
    pub time_columns: Vec<(String, Option<i64>)>,
}

impl Survey {
    /// Of the union of some nodes.
    pub fn new(
        mut job: LogicalPlan,
        nodes: &[usize],
        search: FieldSearch,
        saved: &SavedInputs,
        registry: &mut PluginRegistry,
    ) -> Result<Self> {
        let nodes = job.keep_only_what_feeds(nodes);
        let all = search == FieldSearch::Selected || search != FieldSearch::None && !reads_pipe(&job);
        let inputs = Inputs::Inspect { workers: 1, may_wait: search == FieldSearch::Patient, saved };
        let mut planner = Planner {
            is_survey: true,
            needs_types: search == FieldSearch::Selected,
            ..Planner::new(&job, registry, inputs)
        };
        let streams = planner.plan_nodes(&needs(&job, &nodes, &Need::of_all(all)))?;
        let mut stream = union(nodes.iter().map(|&node| &streams[node]), false)?;
        // An extractor that has no record to look at may offer each whole, which is no field of a file.
        let reads = &planner.plan.catalog.reads;
        let reads_files = !reads.is_empty() && planner.plan.splits.iter().all(|split| split.kind.location().is_some());
        if reads_files && reads.values().all(|read| !read.has_start && read.sample.is_empty()) && saved.reads.is_empty()
        {
            let is_found = stream.schema.iter().filter(|field| field.usage != FieldUse::Time).count() > 1;
            stream.schema.pop_if(|field| field.name == "record" && !is_found);
        }
        let mut unlisted = Vec::new();
        if let [node] = nodes[..]
            && let logical::Operation::Read(read) = &job.nodes[node].operation
            && all
        {
            let has_own = |name: &str| stream.schema.iter().any(|field| field.name.eq_ignore_ascii_case(name));
            if read.inputs.iter().all(|input| !input.kind.paths().is_empty()) && !has_own(PathFields::FILENAME) {
                unlisted.push(PathFields::FILENAME.into());
            }
            unlisted.extend(reads.values().flat_map(|read| read.newer_fields.clone()));
        }
        let has_key = super::changing::unique_key(&stream).is_some();
        let files = BTreeSet::from_iter(
            planner.plan.splits.iter().filter_map(|split| split.kind.location()).map(Location::name),
        );
        let described = if search == FieldSearch::Selected { &stream.schema[..] } else { &[] };
        Ok(Self {
            type_origins: described
                .iter()
                .map(|field| type_origin(&job, &planner.plan.catalog, nodes[0], &field.name))
                .collect(),
            bytes: files.iter().filter_map(|name| std::fs::metadata(name).ok()).map(|file| file.len()).sum(),
            fields: all.then_some(stream.schema),
            unlisted,
            listed: reads
                .iter()
                .filter(|_| all)
                .map(|(step, read)| (step.clone(), read.fields.iter().map(|field| field.name.clone()).collect()))
                .collect(),
            is_live: stream.is_live,
            is_timed: stream.is_timed,
            has_key,
            has_pipe: stream.has_pipe,
            has_paths: stream.has_paths,
            time_columns: stream.time_columns,
        })
    }
}

fn reads_pipe(job: &LogicalPlan) -> bool {
    let inputs = job.nodes.iter().flat_map(|node| match &node.operation {
        logical::Operation::Read(read) => &read.inputs[..],
        _ => &[],
    });
    inputs
        .flat_map(|input| input.kind.paths())
        .filter(|path| Target::is_path(path))
        .any(|path| locate_readable(path).iter().any(Location::is_pipe))
}
