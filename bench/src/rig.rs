//! What every case works with: the binary, a scratch folder and the size of the run.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::{Cost, Process};
use crate::rows::{self, Row};
use crate::settings::Settings;

/// Every contender gets this many threads.
pub const THREADS: u64 = 2;

/// Where a job's rows go, in the scratch folder.
pub const RESULTS: &str = "results.csv";

/// The same for a file from each worker.
pub const PARTS: &str = "results/";

const STATS: &str = "stats.json";

/// The folder for all that the benchmark builds or generates.
pub fn home() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/bench")
}

/// A folder of inputs, which is made once and kept. `make` is given it under another name.
pub fn kept_or_made(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = home().join("data").join(name);
    if !folder.exists() {
        eprintln!("making {}, once", folder.display());
        let unfinished = folder.with_added_extension("part");
        fs::create_dir_all(&unfinished)?;
        make(&unfinished)?;
        fs::rename(unfinished, &folder)?;
    }
    Ok(folder)
}

/// Reads a file, or those in a folder, so that the next to do so finds them in memory.
pub fn load(path: &Path) -> Result<()> {
    if path.is_dir() {
        return path.read_dir()?.try_for_each(|entry| load(&entry?.path()));
    }
    io::copy(&mut BufReader::with_capacity(1 << 20, File::open(path)?), &mut io::sink())?;
    Ok(())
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
    /// A number from `--stats`, by its path.
    pub fn stat(&self, name: &str) -> Result<f64> {
        self.stats
            .pointer(&format!("/{name}"))
            .and_then(serde_json::Value::as_f64)
            .with_context(|| format!("--stats has no `{name}`"))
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

    /// The same command in the cgroup that `--cgroup` names, if any.
    pub fn confined(&self, command: Command) -> Command {
        let Some(cgroup) = &self.settings.cgroup else { return command };
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]).arg(cgroup);
        shell.arg(command.get_program()).args(command.get_args()).current_dir(&self.scratch);
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell
    }

    /// Starts a job that writes to [`RESULTS`], on [`THREADS`] workers unless `flags` say otherwise.
    pub fn start(&self, flags: &str) -> Result<Process> {
        // Freeing the last job's results is no part of this one.
        _ = fs::remove_file(self.path(RESULTS));
        self.start_into(RESULTS, flags)
    }

    /// The same, for arguments that may have spaces.
    pub fn start_with(&self, arguments: &[String], workers: u64) -> Result<Process> {
        _ = fs::remove_file(self.path(RESULTS));
        let mut command = self.unshown_host(&format!("run --workers {workers} --output {RESULTS} --stats {STATS}"));
        if self.settings.alone {
            eprintln!("host run {arguments:?}");
        }
        Process::start(command.args(arguments))
    }

    pub fn start_into(&self, output: &str, flags: &str) -> Result<Process> {
        let workers = if flags.contains("--workers") { String::new() } else { format!("--workers {THREADS}") };
        Process::start(&mut self.host(&format!("run {flags} {workers} --output {output} --stats {STATS}")))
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

    pub fn run_into(&self, output: &str, flags: &str) -> Result<Run> {
        self.finish(self.start_into(output, flags)?)
    }

    /// Runs a job that writes CSV to [`PARTS`].
    pub fn run_in_parts(&self, flags: &str) -> Result<Run> {
        self.finish(self.start_in_parts(flags)?)
    }

    pub fn start_in_parts(&self, flags: &str) -> Result<Process> {
        _ = fs::remove_dir_all(self.path(PARTS));
        let arguments = format!("run {flags} --workers {THREADS} --format csv --output {PARTS} --stats {STATS}");
        Process::start(&mut self.host(&arguments))
    }

    /// One worker alone would not do: the threads that read and write would use the other core.
    pub fn run_on_one_core(&self, flags: &str) -> Result<Run> {
        Self::on_one_core(|| self.run(&format!("{flags} --workers 1")))
    }

    pub fn on_one_core(run: impl FnOnce() -> Result<Run> + Send) -> Result<Run> {
        let core = core_affinity::get_core_ids().into_iter().flatten().next().context("cannot list the cores")?;
        // A process inherits the cores of the thread that starts it.
        let pinned = || {
            ensure!(core_affinity::set_for_current(core), "cannot keep to one core");
            run()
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
