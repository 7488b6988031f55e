//! The command line.

mod coordinator;
mod examples;
mod files;
mod fleet;
mod handover;
mod inspect;
mod job;
mod launch;
mod manual;
mod new;
mod progress;
mod push;
mod reload;
mod resume;
mod run;
mod shell;
mod signals;
mod slots;
mod summary;
mod test;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use job::JobArguments;
use millrace_cluster::{self as cluster, Discovery};
use millrace_connector::{Closed, Stdout};
use millrace_console::{self as console, Level};
use millrace_frontend as frontend;
use millrace_plan::Notation;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Millrace: event-time windows over streams, with sandboxed WebAssembly plugins
#[derive(Parser)]
#[command(version = cluster::VERSION, before_help = examples::HOST, after_help = EXIT_STATUS, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Also say what the job plans and how far it has come
    #[arg(short, long, global = true, help_heading = "Messages")]
    verbose: bool,

    /// Say only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose", help_heading = "Messages")]
    quiet: bool,

    /// The form of the messages on standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", help_heading = "Messages")]
    log: console::Format,
}

const EXIT_STATUS: &str = "Exit status: 0 done, 1 the job failed, 2 the command or the job file is wrong.";

#[derive(Subcommand)]
enum Command {
    /// Run a job, given as flags or as a file
    #[command(before_help = examples::RUN)]
    Run(run::Arguments),
    /// Run a query or a script of SQL, or with none, a shell
    #[command(before_help = examples::SQL)]
    #[command(mut_arg("file", |query| query.value_name("QUERY").allow_hyphen_values(true).help("The SQL, in which a quoted path is a table, or `-` to read it from standard input")))]
    #[command(mut_arg("sql", |flag| flag.hide(true).conflicts_with("file")))]
    #[command(mut_args(hidden_if_of_table))]
    Sql(run::Arguments),
    /// Show the graph that a job would run
    #[command(before_help = examples::EXPLAIN)]
    Explain {
        /// The notation to draw it in
        #[arg(long = "as", value_name = "NOTATION", default_value = "text")]
        notation: Notation,
        #[command(flatten)]
        run: run::Arguments,
    },
    /// List the bundled plugins
    #[command(before_help = examples::PLUGINS)]
    Plugins,
    /// List the functions that expressions and queries can call
    #[command(before_help = examples::FUNCTIONS)]
    Functions,
    /// Describe a plugin or a checkpoint
    #[command(before_help = examples::INSPECT)]
    Inspect {
        /// A bundled plugin, a .wasm file, a plugin's address or a checkpoint folder
        subject: String,
    },
    /// List the replication slots that jobs have made for a PostgreSQL table, or drop one
    #[command(before_help = examples::SLOTS)]
    Slots(slots::Arguments),
    /// Write a plugin project
    #[command(before_help = examples::NEW)]
    New(new::Arguments),
    /// Check a job's results on sample files, or a plugin against its role's contract
    #[command(before_help = examples::TEST)]
    #[command(mut_arg("file", test::as_subject))]
    Test(test::Arguments),
    /// Send a plugin to an OCI registry
    #[command(before_help = examples::PUSH)]
    Push(push::Arguments),
    /// Wait for jobs as a member of a cluster
    #[command(before_help = examples::NODE)]
    Node(fleet::NodeArguments),
    /// List the members of a cluster
    #[command(before_help = examples::NODES)]
    Nodes(Discovery),
    /// Hand a job to a cluster, which keeps it running
    #[command(before_help = examples::SUBMIT)]
    Submit(fleet::SubmitArguments),
    /// List the jobs that were submitted to a cluster
    #[command(before_help = examples::JOBS)]
    Jobs {
        /// How to list them
        #[arg(long, value_name = "FORMAT", default_value = "table")]
        format: fleet::Listing,
        #[command(flatten)]
        discovery: Discovery,
    },
    /// Print the latest messages of a submitted job
    #[command(before_help = examples::LOGS)]
    Logs {
        /// The job's name
        name: String,
        #[command(flatten)]
        discovery: Discovery,
    },
    /// Stop a submitted job with a checkpoint
    #[command(before_help = examples::STOP)]
    Stop {
        /// The job's name
        name: String,
        #[command(flatten)]
        discovery: Discovery,
    },
    /// Take a job that is not running off a cluster's list; its store stays
    #[command(before_help = examples::REMOVE)]
    Remove {
        /// The job's name
        name: String,
        #[command(flatten)]
        discovery: Discovery,
    },
    /// Print the JSON Schema of job files
    #[command(before_help = examples::SCHEMA)]
    Schema,
    /// Print a shell's completions
    #[command(before_help = examples::COMPLETIONS)]
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
    /// Writes the man pages of the release archive.
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// A node runs each job in a child process with this.
    #[command(hide = true)]
    Member,
    /// And with this, the coordinator of a job that was submitted.
    #[command(hide = true)]
    Coordinator,
}

/// In SQL, how an input is read is said of its table.
fn hidden_if_of_table(flag: clap::Arg) -> clap::Arg {
    let of_files = ["input", "input_changes", "follow", "arrival_time"];
    let of_clocks = ["idle", "max_lull", "wall_clock_lag"];
    let of_topics = ["kafka_start", "kafka_stop_at_end", "kafka_time", "kafka_fields", "kafka_group"];
    let is_of_table = [&of_files[..], &of_clocks, &of_topics].concat().contains(&flag.get_id().as_str());
    if is_of_table { flag.hide(true) } else { flag }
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

fn print(text: &str) -> Result<()> {
    Stdout::open()?.write(text.as_bytes())
}

/// Returns the exit status.
pub fn main() -> i32 {
    // A job may follow many files, and the usual soft limit is far below the hard one.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let Cli { command, verbose, quiet, log } = Cli::parse();
    let least = match (quiet, verbose) {
        (true, _) => Level::Warning,
        (_, true) => Level::Debug,
        _ => Level::Info,
    };
    console::configure(least, log);
    signals::stop_with_parent();
    let outcome = match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Sql(arguments) => run::sql(arguments),
        Command::Explain { notation, run } => run::explain(run, notation),
        Command::Plugins => inspect::list(),
        Command::Functions => print(&frontend::function_list()),
        Command::Inspect { subject } => inspect::describe(&subject),
        Command::New(arguments) => new::write(&arguments),
        Command::Test(arguments) => test::run(arguments),
        Command::Push(arguments) => push::run(arguments),
        Command::Node(arguments) => fleet::node(arguments),
        Command::Nodes(discovery) => fleet::nodes(&discovery),
        Command::Submit(arguments) => fleet::submit(arguments),
        Command::Jobs { format, discovery } => fleet::jobs(&discovery, format),
        Command::Logs { name, discovery } => fleet::logs(&discovery, &name),
        Command::Stop { name, discovery } => fleet::stop(&discovery, &name),
        Command::Remove { name, discovery } => fleet::remove(&discovery, &name),
        Command::Slots(arguments) => slots::run(arguments),
        Command::Schema => print(&(frontend::json_schema() + "\n")),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::ManPages { folder } => manual::write_man_pages(&folder),
        Command::Member => cluster::run_member(),
        Command::Coordinator => coordinator::run(),
    };
    match outcome {
        Err(error) if !error.is::<Closed>() => {
            console::say(Level::Error, &format!("{error:#}"), &[]);
            if error.is::<Mistake>() { 2 } else { 1 }
        }
        _ => 0,
    }
}
