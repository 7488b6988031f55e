//! What every case works with: the binary, a scratch folder and the size of the run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::{Cost, Process};
use crate::rows::{self, Row};
use crate::settings::Settings;

/// Every contender gets this many threads.
pub const THREADS: u64 = 2;

/// Where a job's rows go, in the scratch folder.
pub const RESULTS: &str = "results.csv";

const STATS: &str = "stats.json";

/// The folder for all that the benchmark builds or generates.
pub fn home() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/bench")
}

pub struct Rig {
    pub runs: usize,
    pub settings: Settings,
    host: PathBuf,
    scratch: TempDir,
    /// The arguments that `--alone` has shown.
    shown: Mutex<HashSet<String>>,
}

/// One finished job.
pub struct Run {
    pub cost: Cost,
    stats: serde_json::Value,
}

impl Run {
    /// A number from `--stats`.
    pub fn stat(&self, name: &str) -> Result<f64> {
        self.stats[name].as_f64().with_context(|| format!("--stats has no `{name}`"))
    }
}

impl Rig {
    pub fn new(settings: Settings) -> Result<Self> {
        let host = match env::var_os("MILLRACE_HOST") {
            Some(path) => std::path::absolute(path)?,
            None => env::current_exe()?.with_file_name("host"),
        };
        fs::create_dir_all(home())?;
        let scratch = TempDir::with_prefix_in("scratch-", home())?;
        let rig = Self { runs: 1, settings, host, scratch, shown: Mutex::default() };
        rig.compile_plugins()?;
        Ok(rig)
    }

    /// Fills the cache of compiled code, as a user's first run does.
    fn compile_plugins(&self) -> Result<()> {
        fs::write(self.path("first.csv"), "n\n1\n")?;
        fs::write(self.path("first.jsonl"), "{\"n\":1}\n")?;
        for input in ["--plugin sequence --set sequence.events=1", "--input first.csv", "--input first.jsonl"] {
            let arguments = format!("run {input} --where n>=0 --agg sum:n --format csv");
            Process::start(self.unshown_host(&arguments).stdout(Stdio::null()))?.finish()?;
        }
        Ok(())
    }

    pub fn scaled(&self, count: u64) -> u64 {
        (count as f64 * self.settings.scale).ceil() as u64
    }

    pub fn scaled_seconds(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds * self.settings.scale)
    }

    /// Runs another contender than Millrace, if those take part.
    pub fn unless_alone<T>(&self, other: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        (!self.settings.alone).then(other).transpose()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// `host` with these arguments, which are split at spaces. It leaves the user's cache and secret alone.
    pub fn host(&self, arguments: &str) -> Command {
        if self.settings.alone && self.shown.lock().is_ok_and(|mut shown| shown.insert(arguments.to_owned())) {
            eprintln!("host {arguments}");
        }
        self.unshown_host(arguments)
    }

    fn unshown_host(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.host);
        command.args(arguments.split_whitespace()).current_dir(&self.scratch).stdin(Stdio::piped());
        command.env("XDG_CACHE_HOME", home().join("cache")).env("XDG_CONFIG_HOME", self.path("config"));
        command
    }

    /// Starts a job that writes to [`RESULTS`], on [`THREADS`] workers unless `flags` say otherwise.
    pub fn start(&self, flags: &str) -> Result<Process> {
        // Freeing the last job's results is no part of this one.
        _ = fs::remove_file(self.path(RESULTS));
        let workers = if flags.contains("--workers") { String::new() } else { format!("--workers {THREADS}") };
        Process::start(&mut self.host(&format!("run {flags} {workers} --output {RESULTS} --stats {STATS}")))
    }

    /// Waits for a job, which must have left nothing out.
    pub fn finish(&self, job: Process) -> Result<Run> {
        let run = Run { cost: job.finish()?, stats: serde_json::from_slice(&fs::read(self.path(STATS))?)? };
        ensure!(run.stat("late")? + run.stat("bad")? + run.stat("skipped")? == 0.0, "records were lost: {}", run.stats);
        Ok(run)
    }

    pub fn run(&self, flags: &str) -> Result<Run> {
        self.finish(self.start(flags)?)
    }

    /// One worker alone would not do: the threads that read and write would use the other core.
    pub fn run_on_one_core(&self, flags: &str) -> Result<Run> {
        let core = core_affinity::get_core_ids().into_iter().flatten().next().context("cannot list the cores")?;
        // A process inherits the cores of the thread that starts it.
        let pinned = || {
            ensure!(core_affinity::set_for_current(core), "cannot keep to one core");
            self.run(&format!("{flags} --workers 1"))
        };
        thread::scope(|scope| scope.spawn(pinned).join()).ok().context("the run panicked")?
    }

    /// Checks the last job's rows.
    pub fn check(&self, expected: &[Row]) -> Result<()> {
        rows::require_same(&rows::read(&self.path(RESULTS))?, expected)
    }

    pub fn run_and_check(&self, flags: &str, expected: &[Row]) -> Result<Run> {
        let run = self.run(flags)?;
        self.check(expected).with_context(|| format!("host run {flags}"))?;
        Ok(run)
    }
}
