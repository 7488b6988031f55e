//! The command line.

mod inspect;
mod new;
mod run;
mod summary;
mod test;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cluster::{self, Policy, Secret};
use crate::console;
use crate::job::{self, Job, Library, Notation, Options, Plan, Step, Surveyor};
use crate::output::{Closed, Writer};

const EXAMPLES: &str = "\
Examples:
  host run --input trips.csv --time pickup --key borough --window tumbling:1d --agg count --agg sum:fare
  host run --input app.jsonl --follow --time at --where 'status >= 500' --window sliding:5m/1m
  host run --input app.log --plugin my_parser.wasm --window session:5m --format json
  host run --plugin generator --window sliding:30s/10s --agg sum:n --format line";

/// Millrace: event-time windows over streams, with sandboxed WebAssembly plugins
#[derive(Parser)]
#[command(version, before_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a job, given as flags or as a file
    #[command(before_help = EXAMPLES)]
    Run(run::Arguments),
    /// Show the graph that a job would run
    Explain {
        /// The notation to draw it in
        #[arg(long = "as", value_name = "NOTATION", default_value = "text")]
        notation: Notation,
        #[command(flatten)]
        run: run::Arguments,
    },
    /// List the bundled plugins
    Plugins,
    /// Describe a plugin or a checkpoint
    Inspect {
        /// A bundled plugin, a .wasm file or a checkpoint folder
        subject: String,
    },
    /// Write a plugin project
    New(new::Arguments),
    /// Try a plugin on a sample, and check it against its role's contract
    Test(test::Arguments),
    /// Wait for jobs as a member of a cluster
    Node {
        /// The address to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411")]
        listen: String,
        /// The secret that members share [default: one in your configuration folder]
        #[arg(long, value_name = "FILE")]
        secret_file: Option<PathBuf>,
        #[command(flatten)]
        policy: Policy,
    },
    /// Print the JSON Schema of job files
    Schema,
    /// A node runs each job in a child process with this.
    #[command(hide = true)]
    Member,
}

#[derive(Args)]
struct JobArguments {
    /// A job file, in place of the flags that describe a step
    #[arg(value_name = "JOB.toml")]
    file: Option<PathBuf>,
    #[command(flatten)]
    step: Step,
    #[command(flatten)]
    options: Options,
}

/// Marks an error as a mistake in the command or the job file.
#[derive(Debug)]
struct Mistake(anyhow::Error);

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Mistake {}

/// A planned job, with what was learned and loaded on the way.
struct Planned {
    plan: Plan,
    library: Library,
    surveyor: Surveyor,
}

impl Planned {
    fn new(job: &Job, mut surveyor: Surveyor) -> Result<Self> {
        let mut library = Library::new(&job.options.plugins, job.options.zone()?)?;
        Ok(Self { plan: Plan::new(job, &mut library, &mut surveyor)?, library, surveyor })
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

fn print(text: &str) -> Result<()> {
    Writer::create(None)?.write(text.as_bytes())
}

pub fn main() -> ExitCode {
    // A job may follow many files, and the usual soft limit is far below the hard one.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let outcome = match Cli::parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Explain { notation, run } => run::explain(run, notation),
        Command::Plugins => inspect::list(),
        Command::Inspect { subject } => inspect::describe(&subject),
        Command::New(arguments) => new::write(&arguments),
        Command::Test(arguments) => test::run(arguments),
        Command::Node { listen, secret_file, policy } => {
            Secret::load(secret_file.as_deref()).and_then(|secret| cluster::serve(&listen, secret, policy))
        }
        Command::Schema => print(&(job::json_schema() + "\n")),
        Command::Member => cluster::run_member(),
    };
    match outcome {
        Err(error) if !error.is::<Closed>() => {
            console::line(&format!("error: {error:#}"));
            ExitCode::from(if error.is::<Mistake>() { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}
