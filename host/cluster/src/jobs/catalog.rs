//! The names and stores of the cluster's jobs, and what users ask of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use millrace_console as console;
use millrace_data::Time;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::records::{Records, Wish};
use super::{Snapshot, Status, Submission, watcher};
use crate::node::Node;
use crate::protocol::Answer;

/// Under the node's root, so that it outlasts a restart of every node. It has a file for each job.
const FOLDER: &str = ".millrace/jobs";
const LONGEST_NAME: usize = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub store: PathBuf,
    /// When it was last submitted, stopped or removed. The latest counts.
    pub changed: i64,
    /// It is still told of, so that a node which was away does not bring it back.
    #[serde(default)]
    pub is_removed: bool,
}

#[derive(Default)]
pub struct Catalog {
    jobs: Mutex<BTreeMap<String, Listed>>,
    /// A wish is read and then replaced.
    wishing: Mutex<()>,
}

fn is_name(name: &str) -> bool {
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    is_plain && (1..=LONGEST_NAME).contains(&name.len())
}

impl Catalog {
    pub fn all(&self) -> BTreeMap<String, Listed> {
        self.jobs.lock().clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.all().into_iter().filter(|(_, listed)| !listed.is_removed).map(|(name, _)| name).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<Listed> {
        self.jobs.lock().get(name).filter(|listed| !listed.is_removed).cloned()
    }
}

impl Node {
    pub(crate) fn load_jobs(self: &Arc<Self>) {
        for entry in fs::read_dir(self.policy.root.join(FOLDER)).into_iter().flatten().flatten() {
            if let Some(listed) = fs::read(entry.path()).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
                self.learn_of_job(&entry.file_name().to_string_lossy(), listed, false);
            }
        }
    }

    /// `is_first` says that no other node knows of the change yet.
    pub(crate) fn learn_of_job(self: &Arc<Self>, name: &str, listed: Listed, is_first: bool) {
        let mut jobs = self.catalog.jobs.lock();
        if !is_name(name) || jobs.get(name).is_some_and(|known| known.changed >= listed.changed) {
            return;
        }
        let is_new = jobs.insert(name.into(), listed.clone()).is_none();
        drop(jobs);
        if is_first {
            self.claims.lock().insert(name.into());
        }
        if is_new {
            watcher::start(self.clone(), name.into());
        }
        let folder = self.policy.root.join(FOLDER);
        let keep = || {
            millrace_checkpoint::private::create_folder(&folder)?;
            let draft = tempfile::NamedTempFile::new_in(&folder)?;
            serde_json::to_writer(&draft, &listed)?;
            draft.as_file().sync_all()?;
            anyhow::Ok(draft.persist(folder.join(name))?)
        };
        if let Err(error) = keep() {
            console::warn(&format!(
                "cannot note job `{name}` in {}, so this node forgets it if it restarts: {error}",
                folder.display()
            ));
        }
    }

    pub(super) fn records(&self, name: &str) -> Result<Records> {
        let listed = self.catalog.get(name).with_context(|| format!("there is no job `{name}`"))?;
        Records::open(&self.policy.admit_store(&listed.store)?, &self.secret)
    }

    pub(crate) fn status(&self, name: &str) -> Result<Status> {
        let records = self.records(name)?;
        let (status, wish) = (records.status()?, records.wish()?.context("its store is gone")?);
        let is_taken_up = status.submission == wish.submission;
        Ok(if is_taken_up { status } else { status.before(wish.submission) })
    }

    /// The live one if this node coordinates the job, and otherwise that of its last run.
    pub(crate) fn page(&self, name: &str) -> Result<Option<Snapshot>> {
        let live = self.pages.lock().get(name).cloned();
        live.map_or_else(|| self.records(name)?.page(), |page| Ok(Some(page)))
    }

    pub(crate) fn log(&self, name: &str) -> Result<Answer> {
        self.records(name)?.log().map(Answer::Log)
    }

    pub(crate) fn submit(self: &Arc<Self>, name: &str, submission: &Submission) -> Result<Answer> {
        let (job, _) = submission.planned.as_ref().context("it has no plan")?;
        let _alone = self.catalog.wishing.lock();
        ensure!(is_name(name), "a job's name has up to {LONGEST_NAME} letters, digits, `-` and `_`");
        let store = job.options.checkpoint.clone().context("a submitted job needs --checkpoint")?;
        self.policy.admit_whole(&mut job.clone()).context("the node refuses the job")?;
        // A job whose store cannot be read just now may well be running.
        let is_gone = self.records(name).is_ok_and(|records| matches!(records.wish(), Ok(None)));
        let has_ended = self.status(name).is_ok_and(|status| status.state.has_ended());
        let is_running = self.catalog.get(name).is_some() && !is_gone && !has_ended;
        if let Some(other) = self.catalog.get(name).filter(|_| is_running) {
            ensure!(
                other.store == store,
                "`{name}` is running, with the store {}; stop it first",
                other.store.display()
            );
        }
        ensure!(is_running || self.has_room(), "the node runs as many jobs as its --max-jobs allows");
        let records = Records::open(&self.policy.admit_store(&store)?, &self.secret)?;
        let before = records.wish()?;
        if let Some(other) = before.as_ref().filter(|before| before.name != name) {
            anyhow::bail!("{} is the store of the job `{}`", store.display(), other.name);
        }
        let wish = Wish {
            name: name.into(),
            submission: before.as_ref().map_or(0, |before| before.submission) + 1,
            is_to_stop: false,
        };
        records.set_submission(submission)?;
        self.make_wish(&records, &wish, store)
    }

    pub(crate) fn stop(self: &Arc<Self>, name: &str) -> Result<Answer> {
        let _alone = self.catalog.wishing.lock();
        let records = self.records(name)?;
        let wish = Wish { is_to_stop: true, ..records.wish()?.context("its store is gone")? };
        self.make_wish(&records, &wish, self.catalog.get(name).context("it is not listed")?.store)
    }

    pub(crate) fn remove(self: &Arc<Self>, name: &str) -> Result<Answer> {
        let _alone = self.catalog.wishing.lock();
        let listed = self.catalog.get(name).with_context(|| format!("there is no job `{name}`"))?;
        // One that this node may not reach, or whose store is gone, can never be stopped. Its supervisor stops it, if it has one.
        if self.records(name).map_or(Ok(None), |records| records.wish())?.is_some() {
            ensure!(
                self.status(name)?.state.has_ended(),
                "`{name}` is running; stop it first, with `host stop {name}`"
            );
        }
        self.announce(name, listed.store, true);
        Ok(Answer::Done)
    }

    fn make_wish(self: &Arc<Self>, records: &Records, wish: &Wish, store: PathBuf) -> Result<Answer> {
        records.set_wish(wish)?;
        self.announce(&wish.name, store, false);
        Ok(Answer::Accepted(wish.submission))
    }

    fn announce(self: &Arc<Self>, name: &str, store: PathBuf, is_removed: bool) {
        let changed = Time::now().0.max(self.catalog.all().get(name).map_or(0, |listed| listed.changed + 1));
        self.learn_of_job(name, Listed { store, changed, is_removed }, true);
        self.spread_news();
    }
}
