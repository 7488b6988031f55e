//! Starts the other engines, which `make peers` builds from `bench/peers`.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::job::{GAP, Job, Keys, TOP};
use crate::process::{Cost, Process};
use crate::rig::{PARTS, Rig, THREADS, home};

const NOT_BUILT: &str = "the peers are not built; run `make peers`";

/// What both engines' manuals ask for on a modular JDK.
const OPENED_PACKAGES: [&str; 7] = [
    "java.base/java.lang",
    "java.base/java.nio",
    "java.base/java.util",
    "java.base/jdk.internal.ref",
    "java.base/sun.nio.ch",
    "java.management/sun.management",
    "jdk.management/com.sun.management.internal",
];

/// Filters spare RocksDB most reads of keys that it lacks, and whole ones would thrash its small cache.
const ON_DISK: [&str; 5] = [
    "state.backend.rocksdb.memory.partitioned-index-filters=true",
    "state.backend.type=rocksdb",
    "state.backend.rocksdb.use-bloom-filter=true",
    "taskmanager.memory.managed.size=128m",
    "table.optimizer.agg-phase-strategy=ONE_PHASE",
];

#[derive(Clone, Copy)]
pub struct JavaPeer {
    pub name: &'static str,
}

pub const JET: JavaPeer = JavaPeer { name: "Jet" };
pub const FLINK: JavaPeer = JavaPeer { name: "Flink" };

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Fast,
    Live,
}

impl JavaPeer {
    /// `class` is what follows the peer's name in that of the main class.
    fn java(self, rig: &Rig, class: &str) -> Result<Command> {
        self.java_with(rig, class, &[])
    }

    fn java_with(self, rig: &Rig, class: &str, flags: &[&str]) -> Result<Command> {
        let folder = home().join(self.name.to_lowercase());
        let libraries = fs::read_to_string(folder.join("classpath")).context(NOT_BUILT)?;
        let mut command = Command::new(home().join("jdk/bin/java"));
        command.args(rig.settings.java_flags.split_whitespace()).args(flags);
        command.args(OPENED_PACKAGES.map(|package| format!("--add-opens={package}=ALL-UNNAMED")));
        // A killed JVM leaves its temporary files behind.
        command.arg("-XX:-UsePerfData").arg(format!("-Djava.io.tmpdir={}", rig.path("").display()));
        command.arg("-cp").arg(format!("{}:{libraries}", folder.join("classes").display()));
        command.arg(format!("millrace.{}{class}", self.name)).current_dir(rig.path(""));
        Ok(command)
    }

    /// Runs a query to warm up, and again to be timed, with its results in [`PARTS`]. The seconds are that job's alone.
    pub fn nexmark(self, rig: &Rig, query: &str, warm_up: &Path, events: &Path) -> Result<Cost> {
        _ = fs::remove_dir_all(rig.path(PARTS));
        let mut command = self.java(rig, "Nexmark")?;
        command.args([query, &THREADS.to_string()]).args([warm_up, events, &rig.path(PARTS)]);
        self_timed(rig, command)
    }

    /// Runs a script that writes to the topic `$OUTPUT`: once to warm up, and again, to this one, to be timed.
    pub fn script(self, rig: &Rig, script: &str, output: &str) -> Result<Cost> {
        let mut command = self.java(rig, "Script")?;
        command.args([script, &THREADS.to_string(), output]);
        self_timed(rig, command)
    }

    /// The same for a script whose state is in RocksDB, with little memory.
    pub fn script_on_disk(self, rig: &Rig, script: &str, output: &str) -> Result<Cost> {
        let mut command = self.java_with(rig, "Script", &["-Xmx320m"])?;
        command.args([script, &THREADS.to_string(), output]).args(ON_DISK);
        self_timed(rig, rig.confined(command))
    }

    /// A command that prints the job's rows until it is killed.
    pub fn command(self, rig: &Rig, job: &Job, pace: Pace) -> Result<Command> {
        let mut command = self.java(rig, "Peer")?;
        let Job { input, size, slide, keys, .. } = job;
        let workload = format!("{} {} {size} {slide} {TOP} {THREADS} {}", input.keys, input.rate, pace == Pace::Live);
        command.args(workload.split(' '));
        command.args([if *keys == Keys::Close { 1 } else { GAP }.to_string(), (*keys == Keys::Text).to_string()]);
        Ok(command)
    }
}

/// Runs a script of `bench/peers/python`.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(home().join("python/bin/python"));
    command.arg("-B").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/python").join(script));
    command
}

/// Has DuckDB run the query for this kind of `source`. The seconds are the query's alone.
pub fn duckdb(rig: &Rig, kind: &str, source: &Path, target: &Path) -> Result<Cost> {
    let mut command = python("totals.py");
    command.arg(kind).args([source, target]).arg(THREADS.to_string());
    self_timed(rig, command)
}

/// Runs a peer whose last line is the seconds that it took.
pub fn self_timed(rig: &Rig, mut command: Command) -> Result<Cost> {
    let printed = rig.path("seconds");
    command.current_dir(rig.path("")).stdout(File::create(&printed)?);
    let cost = Process::start(&mut command).context(NOT_BUILT)?.finish()?;
    Ok(Cost { seconds: fs::read_to_string(printed)?.lines().last().unwrap_or_default().parse()?, ..cost })
}
