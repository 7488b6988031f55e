//! Files and pipes, as chunks of records.

mod cut;
mod locate;
mod reader;
mod stream;
mod watch;

use std::sync::Arc;

pub use locate::{Location, locate};
pub use reader::{FileReader, Next, Place, Reading};
use serde::{Deserialize, Serialize};
pub use stream::Encoding;
pub use watch::Watcher;

use crate::plugin::Head;
use crate::table::Packed;

pub const LONGEST_RECORD: usize = 16 << 20;

/// Where a split goes on from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Bookmark {
    File(Place),
    Source { position: Vec<u8>, records: u64 },
}

/// Consecutive records of one split.
pub struct Chunk {
    pub head: Arc<Head>,
    pub records: Packed,
    /// How many records of the split come before these.
    pub first: u64,
    /// The line on which each record starts, if the split is text.
    pub lines: Vec<u64>,
    /// The place after these records.
    pub bookmark: Bookmark,
}

impl Chunk {
    /// A record's line, or else its number from 1, with the word for that.
    pub fn position(&self, record: usize) -> (&'static str, u64) {
        self.lines.get(record).map_or(("record", self.first + record as u64 + 1), |&line| ("line", line))
    }
}
