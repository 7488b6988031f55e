//! A job goes on in a new process that takes this one's place, since timely can change neither its peers nor its graph.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, stdin};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use millrace_checkpoint::has_checkpoint_after;
use millrace_console as console;
use millrace_page::monitor::{Cause, Monitor, Past, is_output_stuck};
use millrace_page::ui::Token;
use millrace_plan::LogicalPlan;
use millrace_plugin::{Code, PluginRegistry};
use serde::{Deserialize, Serialize};

use super::reload::Stamps;
use super::signals;

/// Says that standard input has a handover. A job that has checkpoints never reads that itself.
const VARIABLE: &str = "MILLRACE_HANDOVER";

/// A job with its plugins, as they were when they were read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub job: LogicalPlan,
    pub plugins: Vec<Code>,
}

impl Version {
    pub fn of(job: LogicalPlan, registry: &PluginRegistry) -> Self {
        Self { job, plugins: registry.files.values().cloned().collect() }
    }

    /// Its plugins that an earlier version lacked, or had with other code.
    pub fn plugins_new_since(&self, earlier: &Self) -> Vec<String> {
        let is_new =
            |code: &&Code| earlier.plugins.iter().all(|old| old.origin != code.origin || old.wasm != code.wasm);
        self.plugins.iter().filter(is_new).map(|code| code.origin.clone()).collect()
    }

    pub fn registry(&self) -> Result<PluginRegistry> {
        let mut registry = self.job.options.registry()?;
        registry.files.extend(self.plugins.iter().map(|code| (code.origin.clone(), code.clone())));
        Ok(registry)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Handover {
    pub version: Version,
    /// If that is new, the one that goes on if it fails before it has saved a checkpoint.
    pub fallback: Option<Version>,
    /// That one was stuck, so to be stuck is no reason to go back.
    pub replaces_stuck: bool,
    pub past: Past,
    /// Where the status page was served, and with which token.
    pub page: Option<(SocketAddr, Token)>,
    /// The number of the checkpoint that the first process began at.
    pub began_at: Option<u64>,
    /// The job's files, as they were when they were last read.
    pub stamps: Stamps,
}

/// Fails if it has been replaced, since another build would not understand this one.
pub fn own_program() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    ensure!(program.exists(), "the program that runs this job has been replaced; stop the job, and start it again");
    Ok(program)
}

impl Handover {
    /// For a job's first process.
    pub fn first(version: Version) -> Self {
        let (fallback, past, page, began_at, stamps) = Default::default();
        Self { version, fallback, replaces_stuck: false, past, page, began_at, stamps }
    }

    pub fn receive() -> Result<Option<Self>> {
        let read = |_| bincode::deserialize_from(BufReader::new(stdin())).context("cannot take the job over");
        std::env::var_os(VARIABLE).map(read).transpose()
    }

    /// Returns only if it fails, or if the user has asked for the job to stop.
    pub fn pass(&self) -> Result<()> {
        let prepare = || {
            let mut again = Command::new(own_program()?);
            again.args(std::env::args_os().skip(1)).env(VARIABLE, "1").stdin(self.as_file()?);
            anyhow::Ok(again)
        };
        let again = prepare();
        signals::prepare_for_new_process();
        if signals::is_stopping() {
            console::line("stopped; the last checkpoint stands, and the same command resumes");
            return Ok(());
        }
        let error = again.map_or_else(|error| error, |mut again| again.exec().into());
        Err(error.context("cannot start the job again; the same command resumes it"))
    }

    fn as_file(&self) -> Result<File> {
        let mut writer = BufWriter::new(tempfile::tempfile()?);
        bincode::serialize_into(&mut writer, self)?;
        let mut file = writer.into_inner()?;
        file.rewind()?;
        Ok(file)
    }
}

/// What this process would hand over, as things stand.
pub struct ProcessState {
    pub handover: Handover,
    /// The number of the checkpoint that this process began at.
    pub checkpoint: Option<u64>,
    /// Once the job has begun.
    pub monitor: Option<Arc<Monitor>>,
    /// The job is stopping, to go on as this.
    pub next: Option<Version>,
}

impl ProcessState {
    /// Takes in what has happened in this process.
    pub fn settle(&mut self) {
        if let Some(monitor) = self.monitor.take() {
            self.handover.past = monitor.past();
        }
        if self.may_have_saved() {
            self.handover.fallback = None;
        }
    }

    /// If the store cannot be read, the job that was replaced must not be put on what may be another's checkpoint.
    pub fn may_have_saved(&self) -> bool {
        let store = self.handover.version.job.options.checkpoint.as_ref();
        store.zip(self.checkpoint).is_some_and(|(store, number)| has_checkpoint_after(store, number).unwrap_or(true))
    }

    /// Whether the job waits for another system, without which it cannot save.
    pub fn is_stuck(&self) -> bool {
        if self.monitor.is_some() { is_output_stuck() } else { !millrace_remote::outages().is_empty() }
    }

    pub fn go_on_as(&mut self, new: Version) -> Result<()> {
        self.handover.replaces_stuck = self.is_stuck();
        self.settle();
        let replaced = new.plugins_new_since(&self.handover.version);
        let old = std::mem::replace(&mut self.handover.version, new);
        // One that has saved nothing is no version to go back to.
        self.handover.fallback.get_or_insert(old);
        self.go_on_after(Cause::Reloaded(replaced))
    }

    pub fn go_on_after(&mut self, cause: Cause) -> Result<()> {
        self.handover.past.add(cause);
        self.handover.pass()
    }
}
