//! Counts what the workers of a node spend on each other, which is what grows with their number.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }
}

#[derive(Default, Serialize)]
pub struct Traffic {
    pub(crate) rounds: Counter,
    /// Rows, watermarks and statuses, but not what timely sends of its own progress.
    pub(crate) messages: Counter,
    /// How often a worker has gone to sleep.
    pub(crate) sleeps: Counter,
    /// How often the table of splits has been locked.
    pub(crate) locks: Counter,
    /// The batches of rows or partial results among the messages, and their rows.
    pub(crate) batches: Counter,
    pub(crate) rows: Counter,
}
