//! The flags that change how cases run.

use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(Clone, clap::Args)]
pub struct Settings {
    /// How many turns each contender takes [default: the case's own number]
    #[arg(long, value_name = "N")]
    pub runs: Option<NonZeroUsize>,

    /// Multiply every case's events and durations by this
    #[arg(long, value_name = "F", default_value_t = 1.0)]
    pub scale: f64,

    /// Leave out the peers and the plain loop, and show Millrace's commands
    #[arg(long)]
    pub alone: bool,

    /// Have `warm-start` also time `host run FLAGS`, such as "--plugin parser.wasm --input sample.txt"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub warm_job: Option<String>,

    /// Keep `nexmark` or `everyday` to these queries, such as q3,q5
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub queries: Vec<String>,

    /// Have `spill` run each contender in this cgroup, whose limit of memory counts the page cache too
    #[arg(long, value_name = "DIR")]
    pub cgroup: Option<PathBuf>,

    /// For the JVM of Jet and Flink
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, default_value = "-XX:+UseParallelGC -Xmx6g")]
    pub java_flags: String,
}
