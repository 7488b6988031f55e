//! SIGHUP and `--watch`: reads a running job's file and plugins again, and stops the job once they have compiled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use crossbeam_channel::Receiver;
use millrace_cluster::jobs::STUCK_TRIAL;
use millrace_console as console;
use millrace_page::monitor::{Cause, Finding};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::handover::{ProcessState, Version, own_program};
use super::{JobArguments, signals};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A job that is stuck is given this many to save, all the same.
const PATIENT_LOOKS: u32 = 4;

/// Some files, each with its length and the time of its last change, unless it is missing.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamps(BTreeMap<PathBuf, Option<(u64, SystemTime)>>);

impl Stamps {
    fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp = |path: &PathBuf| path.metadata().and_then(|about| Ok((about.len(), about.modified()?))).ok();
        Self(paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect())
    }

    /// Adds the files of a version that it does not have yet.
    pub fn with_files_of(self, arguments: &JobArguments, version: &Version) -> Self {
        let plugins = version.plugins.iter().map(|code| PathBuf::from(&code.origin));
        Self(Self::of(plugins.chain(arguments.file.clone())).0.into_iter().chain(self.0).collect())
    }

    fn now(&self) -> Self {
        Self::of(self.0.keys().cloned())
    }
}

pub struct Reloader {
    pub arguments: JobArguments,
    pub hangups: Receiver<()>,
    pub watches: bool,
    pub state: Arc<Mutex<ProcessState>>,
}

pub fn say_refused(cause: &anyhow::Error) {
    console::say(console::Level::Error, &format!("the job goes on as it was, since the new one fails: {cause:#}"), &[]);
}

/// Goes back to a healthy job if the one that has replaced it keeps waiting for another system.
fn watch_trial(state: &Mutex<ProcessState>) -> Result<()> {
    let mut unstuck = Instant::now();
    loop {
        std::thread::sleep(LOOK_EVERY);
        let mut state = state.lock();
        if state.handover.fallback.is_none() || state.handover.replaces_stuck || state.may_have_saved() {
            return Ok(());
        }
        if !state.is_stuck() || state.next.is_some() || signals::is_stopping() {
            unstuck = Instant::now();
        } else if unstuck.elapsed() > STUCK_TRIAL {
            let reason =
                Finding::before_start().map_or(String::new(), |finding| format!(". {}", finding.verdict().detail));
            let cause = anyhow!("it has been unable to go on for {STUCK_TRIAL:?}{reason}");
            state.settle();
            let Some(old) = state.handover.fallback.take() else { return Ok(()) };
            say_refused(&cause);
            state.handover.version = old;
            state.go_on_after(Cause::Refused(cause.to_string()))?;
            std::process::exit(0);
        }
    }
}

fn exit_on_error(outcome: Result<()>) {
    if let Err(error) = outcome {
        console::say(console::Level::Error, &format!("{error:#}"), &[]);
        std::process::exit(1);
    }
}

impl Reloader {
    pub fn start(self) -> Result<()> {
        let state = self.state.clone();
        std::thread::Builder::new().name("trial".into()).spawn(move || exit_on_error(watch_trial(&state)))?;
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            let version = loop {
                let stamps = self.wait_for_cause();
                self.state.lock().handover.stamps = stamps;
                console::line("reading the job and its plugins again");
                match self.read() {
                    Ok(version) => break version,
                    Err(cause) => {
                        say_refused(&cause);
                        self.state.lock().monitor.iter().for_each(|monitor| monitor.note_unread(format!("{cause:#}")));
                    }
                }
            };
            self.state.lock().next = Some(version);
            exit_on_error(self.stop_job());
        })?;
        Ok(())
    }

    /// A job that waits for another system cannot save, and the change may be just what it needs.
    fn stop_job(&self) -> Result<()> {
        for looks in 0.. {
            let mut state = self.state.lock();
            state.monitor.iter().for_each(|monitor| monitor.job.interrupt());
            let must_give_up = looks >= PATIENT_LOOKS && state.is_stuck() && !signals::is_stopping();
            if must_give_up && let Some(version) = state.next.take() {
                console::warn("the job is waiting for another system, so the new one goes on from the last checkpoint");
                state.go_on_as(version)?;
                std::process::exit(0);
            }
            drop(state);
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    /// Returns the files as they are then. One that is still being written is waited for.
    fn wait_for_cause(&self) -> Stamps {
        let read = self.state.lock().handover.stamps.clone();
        let mut last_seen = read.clone();
        while self.hangups.recv_timeout(LOOK_EVERY).is_err() {
            if self.watches {
                let before = std::mem::replace(&mut last_seen, read.now());
                if last_seen == before && last_seen != read {
                    break;
                }
            }
        }
        read.now()
    }

    fn read(&self) -> Result<Version> {
        own_program()?;
        let (job, registry) = self.arguments.clone().logical_plan(true, &mut Default::default())?;
        Ok(Version::of(job, &registry))
    }
}
