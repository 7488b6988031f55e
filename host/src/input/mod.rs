//! Files and pipes, as chunks of records.

mod cut;
mod locate;
mod place;
mod reader;
mod rotation;
mod stream;
mod watch;

use std::sync::Arc;

pub use locate::{Location, input_in, locate};
pub use place::Place;
pub use reader::{FileReader, Next, Reading};
use serde::{Deserialize, Serialize};
pub use stream::Encoding;
pub use watch::Watcher;

use crate::plugin::Head;
use crate::table::{Packed, Time};

pub const LONGEST_RECORD: usize = 16 << 20;

/// Where a split goes on from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Bookmark {
    File(Place),
    Source { position: Vec<u8>, records: u64 },
    Kafka { offset: i64, records: u64 },
}

/// Consecutive records of one split.
pub struct Chunk {
    pub head: Arc<Head>,
    pub records: Packed,
    /// How many records of the split come before these.
    pub first: u64,
    /// The line on which each record starts if the split is text, or its offset if it is a partition.
    pub lines: Vec<u64>,
    /// For a partition: each message's timestamp, and how many messages among these had no value.
    pub stamps: Vec<Option<Time>>,
    pub tombstones: u32,
    /// The place after these records.
    pub bookmark: Bookmark,
}

impl Chunk {
    /// Records that are known by their numbers alone.
    pub fn new(head: Arc<Head>, records: Packed, first: u64, bookmark: Bookmark) -> Self {
        Self { head, records, first, lines: Vec::new(), stamps: Vec::new(), tombstones: 0, bookmark }
    }

    /// A record's line or offset, or else its number from 1, with the word for that.
    pub fn position(&self, record: usize) -> (&'static str, u64) {
        let unit = if matches!(self.bookmark, Bookmark::Kafka { .. }) { "offset" } else { "line" };
        self.lines.get(record).map_or(("record", self.first + record as u64 + 1), |&line| (unit, line))
    }
}
