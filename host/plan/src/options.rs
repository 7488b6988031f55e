//! The flags that apply to a whole run, whether its steps come from flags or a file.

use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use millrace_data::time::{Duration, TimeZone};
use millrace_plugin::{PluginOptions, PluginRegistry, size};
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Options {
    /// The zone of times that name none, of days and of printed times [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, help_heading = "Time")]
    pub tz: Option<String>,

    /// Replace existing results
    #[arg(long, help_heading = "Output")]
    pub overwrite: bool,

    /// Go on past bad records, and write them and late ones here as JSON Lines
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub rejects: Option<PathBuf>,

    /// At the end, write the job's counts here as JSON
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub stats: Option<PathBuf>,

    #[command(flatten)]
    pub plugins: PluginOptions,

    /// Threads on each node [default: the cores of the smallest]
    #[arg(long, value_name = "N", help_heading = "Running")]
    pub workers: Option<NonZeroU16>,

    /// The memory that state may take on a node; the rest goes to disk [default: half the memory]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Running")]
    pub max_state: Option<u64>,

    /// Where that state goes [default: the user's cache folder]
    #[arg(long, value_name = "DIR", help_heading = "Running")]
    pub state_dir: Option<PathBuf>,

    /// Stop the job if its state outgrows this on a node's disk [default: nine tenths of the free space]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Running")]
    pub max_disk: Option<u64>,

    /// Save progress in this folder; the same command then resumes from it
    #[arg(long, value_name = "DIR", help_heading = "Running")]
    pub checkpoint: Option<PathBuf>,

    /// The lease on that store, if the job was submitted to a cluster.
    #[arg(skip)]
    pub lease: Option<u64>,

    /// How often to save
    #[arg(long, value_name = "DURATION", default_value = "10s", requires = "checkpoint", help_heading = "Running")]
    pub checkpoint_every: Duration,

    /// Serve a status page, /metrics and /healthz on this port of loopback, or at HOST:PORT
    #[arg(long, value_name = "ADDR", help_heading = "Running")]
    pub ui: Option<String>,

    /// Share the input files out among the nodes, which must all see them
    #[arg(long, help_heading = "Cluster")]
    pub shared_input: bool,
}

impl Options {
    pub fn default_max_state() -> u64 {
        millrace_console::machine::memory() / 2
    }

    /// Where state may spill, best first. A job whose home is read-only can still write beside its own checkpoints.
    pub fn state_folders(&self, keeps_checkpoints: bool) -> Vec<PathBuf> {
        if let Some(folder) = &self.state_dir {
            return vec![folder.clone()];
        }
        let of_checkpoints = self.checkpoint.clone().filter(|folder| keeps_checkpoints && folder.is_dir());
        dirs::cache_dir().map(|cache| cache.join("millrace-state")).into_iter().chain(of_checkpoints).collect()
    }

    pub fn registry(&self) -> Result<PluginRegistry> {
        PluginRegistry::new(&self.plugins, self.zone()?)
    }

    pub fn zone(&self) -> Result<TimeZone> {
        self.tz.as_deref().map_or(Ok(TimeZone::UTC), millrace_data::time::zone)
    }
}
