//! From flags or a job file to a plan that is known to be valid. Flags are a job of one step.

mod explain;
mod file;
mod graph;
mod library;
mod needs;
mod options;
mod plan;
mod planner;
mod step;
mod survey;
mod topics;

use anyhow::{Result, bail};
pub use explain::Notation;
pub use file::json_schema;
pub use library::Library;
pub use options::{Options, PluginOptions, size};
pub use plan::{Dealing, Edge, Operation, Plan, Process, Read, Reduce, Route, Sink, Vertex};
use serde::{Deserialize, Serialize};
pub use step::{NamedStep, Step};
pub use survey::{Findings, Split, Supply, Survey, Surveyor};

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub steps: Vec<NamedStep>,
    pub options: Options,
}

impl Job {
    pub fn new(file: Option<&std::path::Path>, flags: Step, mut options: Options) -> Result<Self> {
        let mut steps = match file {
            None => vec![NamedStep { step: flags, ..NamedStep::default() }],
            Some(file) if flags == Step::default() => file::read(file)?,
            Some(file) => bail!(
                "{} is taken for a job file, whose steps cannot also be given as flags. If it is data, put --input before \
                 it; if the shell expanded a pattern, put that in quotes",
                file.display()
            ),
        };
        steps.iter().try_for_each(topics::check_keys)?;
        // Decided here, since the other nodes of a cluster have other folders.
        for output in steps.iter_mut().flat_map(|named| &mut named.step.output) {
            if !output.ends_with('/') && std::path::Path::new(output).is_dir() {
                output.push('/');
            }
        }
        let mut zones = steps.iter().filter_map(|named| Some((named, named.step.tz.as_ref()?)));
        if let Some((_, zone)) = zones.next() {
            if let Some((other, _)) = zones.find(|(_, other)| *other != zone) {
                bail!("{}: a job has one zone, and another step names {zone}", other.at("tz"));
            }
            options.tz.get_or_insert(zone.clone());
        }
        Ok(Self { steps, options })
    }
}
