//! A job as it is handed to a cluster, and as its store keeps it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use millrace_plan::LogicalPlan;
use millrace_plan::resume::Permissions;
use millrace_plugin::Code;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::channel::VERSION;

#[derive(Clone, Serialize, Deserialize)]
pub struct Submission {
    pub source: Source,
    pub plugins: Vec<Code>,
    /// What the source means. `None` if another build worked that out, since only it can read its plan.
    pub planned: Option<(LogicalPlan, Permissions)>,
}

/// What the user wrote, from which any later release can plan the job. It is stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// Of `host`, from its own name on.
    pub arguments: Vec<String>,
    /// By path: its job file and its schemas.
    pub files: BTreeMap<String, String>,
    /// The variables that those took from the submitter's environment.
    pub environment: BTreeMap<String, String>,
}

/// The build, the source, each plugin's origin and code, and that build's plan. This must never change.
type Stored = (String, String, Vec<(String, ByteBuf)>, ByteBuf);

impl Submission {
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let plugins = self.plugins.iter().map(|code| (code.origin.clone(), code.wasm.clone().into())).collect();
        let stored: Stored =
            (VERSION.into(), serde_json::to_string(&self.source)?, plugins, bincode::serialize(&self.planned)?.into());
        Ok(bincode::serialize(&stored)?)
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        // Stores of format 2 have the job's name in the place of its source.
        let (build, source): (String, String) = bincode::deserialize(bytes)?;
        let source = serde_json::from_str(&source).ok().with_context(|| {
            format!("it was submitted to Millrace {build}, which kept only its own plan of it; submit it again, and it resumes")
        })?;
        let (_, _, plugins, plan): Stored = bincode::deserialize(bytes)?;
        Ok(Self {
            source,
            plugins: plugins.into_iter().map(|(origin, wasm)| Code { origin, wasm: wasm.into_vec() }).collect(),
            planned: if build == VERSION { bincode::deserialize(&plan)? } else { None },
        })
    }
}
