//! What a job's store holds beside its checkpoint. Each record is sealed with the cluster's secret.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use millrace_checkpoint::SharedStore;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Snapshot, State, Status, Submission};
use crate::Secret;

const SUBMISSION: &str = "job";
/// The submission that ran before that one.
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
    /// What the job goes back to, if this submission fails before it has saved a checkpoint.
    #[serde(default)]
    pub before: Option<State>,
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

    /// The last, or the one before if that was refused.
    pub fn submission(&self, is_refused: bool) -> Result<Submission> {
        Submission::decode(&self.job(if is_refused { FALLBACK } else { SUBMISSION })?)
    }

    pub fn set_submission(&self, submission: &Submission) -> Result<()> {
        self.store.write(SUBMISSION, self.secret.seal(SUBMISSION, submission.encode()?)?, None)
    }

    pub fn keep_as_fallback(&self) -> Result<()> {
        self.store.write(FALLBACK, self.secret.seal(FALLBACK, self.job(SUBMISSION)?)?, None)
    }
}
