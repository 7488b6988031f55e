//! What a job's store holds beside its checkpoint. Each record is sealed with the cluster's secret.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use millrace_checkpoint::SharedStore;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Snapshot, Status, Submission};
use crate::Secret;

const SUBMISSION: &str = "job";
/// The submission that the status is of, which a later one may have replaced as that.
const TAKEN_UP: &str = "taken-up";
/// The last one that stood.
const FALLBACK: &str = "fallback";
const PAGE: &str = "page";
const WISH: &str = "wish";
const STATUS: &str = "status";
const LOG: &str = "log";

/// What the user has last asked for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    pub name: String,
    /// Counts the job's submissions from 1.
    pub submission: u64,
    pub is_to_stop: bool,
}

#[derive(Clone)]
pub struct Records {
    pub path: PathBuf,
    pub store: SharedStore,
    secret: Secret,
}

impl Records {
    pub fn open(store: &Path, secret: &Secret) -> Result<Self> {
        Ok(Self { path: store.into(), store: SharedStore::open(store)?, secret: secret.clone() })
    }

    fn read_bytes(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.store.read(name)?.map(|sealed| self.secret.unseal(name, sealed)).transpose()
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.read_bytes(name)?.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    fn write(&self, name: &str, record: &impl Serialize, lease: Option<u64>) -> Result<()> {
        self.store.write(name, self.secret.seal(name, serde_json::to_vec(record)?)?, lease)
    }

    pub fn wish(&self) -> Result<Option<Wish>> {
        self.read(WISH)
    }

    pub fn set_wish(&self, wish: &Wish) -> Result<()> {
        self.write(WISH, wish, None)
    }

    pub fn status(&self) -> Result<Status> {
        Ok(self.read(STATUS)?.unwrap_or_default())
    }

    pub fn set_status(&self, status: &Status) -> Result<()> {
        self.write(STATUS, status, Some(status.lease))
    }

    pub fn log(&self) -> Result<Vec<String>> {
        Ok(self.read(LOG)?.unwrap_or_default())
    }

    pub fn set_log(&self, lines: &[String], lease: u64) -> Result<()> {
        self.write(LOG, &lines, Some(lease))
    }

    /// As of the end of its last run.
    pub fn page(&self) -> Result<Option<Snapshot>> {
        self.read(PAGE)
    }

    pub fn set_page(&self, page: &Snapshot, lease: u64) -> Result<()> {
        self.write(PAGE, page, Some(lease))
    }

    fn job(&self, name: &str) -> Result<Vec<u8>> {
        self.read_bytes(name)?.context("the store has no job")
    }

    /// The one that has been taken up, or if that was refused, the last that stood.
    pub fn submission(&self, is_refused: bool) -> Result<Submission> {
        let own = self.read_bytes(if is_refused { FALLBACK } else { TAKEN_UP })?;
        // A store of format 2 has only the submission itself.
        Submission::decode(&own.map_or_else(|| self.job(SUBMISSION), Ok)?)
    }

    pub fn set_submission(&self, submission: &Submission) -> Result<()> {
        self.write_job(SUBMISSION, submission.encode()?, None)
    }

    pub fn take_up_submission(&self, lease: u64) -> Result<()> {
        self.write_job(TAKEN_UP, self.job(SUBMISSION)?, Some(lease))
    }

    /// Keeps the one that has been taken up, and returns whether there is one. A store of format 2 has none.
    pub fn keep_as_fallback(&self, lease: u64) -> Result<bool> {
        let Some(job) = self.read_bytes(TAKEN_UP)? else { return Ok(false) };
        self.write_job(FALLBACK, job, Some(lease))?;
        Ok(true)
    }

    fn write_job(&self, name: &str, job: Vec<u8>, lease: Option<u64>) -> Result<()> {
        self.store.write(name, self.secret.seal(name, job)?, lease)
    }
}
