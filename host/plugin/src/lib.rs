//! Plugins: the only part of the host that knows wasmtime.

mod aggregate;
mod cache;
mod column;
mod convert;
mod extractor;
mod flags;
mod footprint;
mod formatter;
mod function;
mod grants;
mod holes;
mod http;
mod load;
mod log;
pub mod meter;
mod options;
mod processor;
mod registry;
mod runtime;
mod sandbox;
mod sink;
mod source;
mod types;

use std::fmt;
use std::sync::Arc;

pub use aggregate::Reducers;
pub use extractor::{Extracted, Extractor, Head};
pub use flags::{PluginOptions, size};
pub use formatter::{Formatted, Formatter};
pub use function::Function;
pub use grants::Grants;
pub use http::Origin;
pub use load::{Code, Plugin, bundled, register_bundled};
pub use options::{Ability, Description, Settings};
pub use processor::{Needs, Output, Processor, StatePiece, Transform};
pub use registry::{PluginRegistry, StepOptions};
pub use sandbox::Limits;
pub use sandbox::MemoryUse;
use serde::{Deserialize, Serialize};
pub use sink::SinkInstance;
pub use source::Source;

mod bindings {
    wasmtime::component::bindgen!({ path: "../../wit", world: "plugin", exports: { default: async } });

    pub use exports::millrace::plugin::{aggregate, extractor, formatter, function, processor, sink, source};
    pub use millrace::plugin::types;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
pub enum Role {
    Source,
    Extractor,
    Processor,
    Function,
    Aggregate,
    Formatter,
    Sink,
}

impl Role {
    pub const ALL: [Self; 7] =
        [Self::Source, Self::Extractor, Self::Processor, Self::Function, Self::Aggregate, Self::Formatter, Self::Sink];
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A plugin as one step of a job uses it.
#[derive(Clone)]
pub struct Configured {
    pub plugin: Arc<Plugin>,
    pub role: Role,
    /// What it calls itself in this role.
    pub name: String,
    pub settings: Settings,
    pub limits: Limits,
    pub grants: Grants,
}

impl Configured {
    fn description(&self) -> &Description {
        &self.plugin.roles[&self.role]
    }

    /// Whether a wanted name such as `a.b` reaches into the field `a`.
    pub fn has_paths(&self) -> bool {
        self.description().has(Ability::Paths)
    }

    pub fn is_stateless(&self) -> bool {
        self.description().has(Ability::Stateless)
    }

    pub fn is_parallel(&self) -> bool {
        self.description().has(Ability::Parallel)
    }

    /// Whether it takes this option in its role.
    pub fn has_option(&self, name: &str) -> bool {
        self.description().options.iter().any(|option| option.name == name)
    }
}
