//! SIGHUP and `--watch`: reads a running job's file and plugins again, and stops the job once they have compiled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use crossbeam_channel::Receiver;
use millrace_console as console;
use millrace_page::monitor::is_output_stuck;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::handover::{Legacy, Version, own_program};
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
    pub legacy: Arc<Mutex<Legacy>>,
}

pub fn say_refused(cause: &anyhow::Error) {
    console::say(console::Level::Error, &format!("the job goes on as it was, since the new one fails: {cause:#}"), &[]);
}

impl Reloader {
    pub fn start(self) -> Result<()> {
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            let version = loop {
                let stamps = self.wait_for_cause();
                self.legacy.lock().handover.stamps = stamps;
                console::line("reading the job and its plugins again");
                match self.read() {
                    Ok(version) => break version,
                    Err(cause) => {
                        say_refused(&cause);
                        self.legacy.lock().monitor.iter().for_each(|monitor| monitor.note_unread(format!("{cause:#}")));
                    }
                }
            };
            self.legacy.lock().next = Some(version);
            if let Err(error) = self.stop_job() {
                console::say(console::Level::Error, &format!("{error:#}"), &[]);
                std::process::exit(1);
            }
        })?;
        Ok(())
    }

    /// A job that waits for another system cannot save, and the change may be just what it needs.
    fn stop_job(&self) -> Result<()> {
        for looks in 0.. {
            let mut legacy = self.legacy.lock();
            legacy.monitor.iter().for_each(|monitor| monitor.job.interrupt());
            let is_stuck =
                if legacy.monitor.is_some() { is_output_stuck() } else { !millrace_remote::outages().is_empty() };
            if let Some(version) =
                legacy.next.take_if(|_| is_stuck && looks >= PATIENT_LOOKS && !signals::is_stopping())
            {
                console::warn("the job is waiting for another system, so the new one goes on from the last checkpoint");
                legacy.go_on_as(version)?;
                std::process::exit(0);
            }
            drop(legacy);
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    /// Returns the files as they are then. One that is still being written is waited for.
    fn wait_for_cause(&self) -> Stamps {
        let read = self.legacy.lock().handover.stamps.clone();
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
