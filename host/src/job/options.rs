//! The flags that apply to a whole run, whether its steps come from flags or a file.

use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use serde::{Deserialize, Serialize};

use crate::plugin::Limits;
use crate::time::{Duration, TimeZone};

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

    /// Stop the job if its windows outgrow this on a node [default: half the memory]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Running")]
    pub max_state: Option<u64>,

    /// Save progress in this folder; the same command then resumes from it
    #[arg(long, value_name = "DIR", help_heading = "Running")]
    pub checkpoint: Option<PathBuf>,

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
        let machine = rustix::system::sysinfo();
        machine.totalram * u64::from(machine.mem_unit) / 2
    }
    pub fn zone(&self) -> Result<TimeZone> {
        self.tz.as_deref().map_or(Ok(TimeZone::UTC), crate::time::zone)
    }
}

#[derive(Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "Plugins")]
pub struct PluginOptions {
    /// Set a plugin's option; repeatable
    #[arg(long, value_name = "PLUGIN.OPTION=VALUE")]
    pub set: Vec<String>,

    /// The memory of each instance of a plugin
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "256MiB")]
    pub plugin_memory: u64,

    /// The time for each call to a plugin
    #[arg(long, value_name = "DURATION", default_value_t = Limits::DEFAULT.timeout)]
    pub plugin_timeout: Duration,

    /// Let a plugin read a folder; repeatable
    #[arg(long, value_name = "PLUGIN=DIR", value_parser = grant)]
    pub allow_read: Vec<(String, String)>,

    /// Let a plugin read and write a folder; repeatable
    #[arg(long, value_name = "PLUGIN=DIR", value_parser = grant)]
    pub allow_write: Vec<(String, String)>,

    /// Let a plugin see an environment variable; repeatable
    #[arg(long, value_name = "PLUGIN=NAME", value_parser = grant)]
    pub allow_env: Vec<(String, String)>,

    /// Let a plugin connect to an address over TCP; repeatable
    #[arg(long, value_name = "PLUGIN=HOST:PORT", value_parser = grant)]
    pub allow_net: Vec<(String, String)>,
}

impl PluginOptions {
    pub fn limits(&self) -> Limits {
        Limits { memory: ByteSize(self.plugin_memory), timeout: self.plugin_timeout }
    }
}

pub fn size(text: &str) -> Result<u64, String> {
    text.parse::<ByteSize>().map(|size| size.as_u64()).map_err(|_| "expected a size such as 512MiB or 2GB".into())
}

fn grant(text: &str) -> Result<(String, String), &'static str> {
    let (plugin, what) = text.split_once('=').ok_or("expected the plugin's name, `=` and what it may use")?;
    Ok((plugin.into(), what.into()))
}
