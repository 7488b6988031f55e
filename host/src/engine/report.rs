//! What a worker has to tell the job's first: counts, rejected records, and its share of a checkpoint.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::overview::{Glance, MOST_SAMPLES, Point, Sample};
use crate::checkpoint::Share;
use crate::job::Options;
use crate::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub records: u64,
    /// Late ones too.
    pub events: u64,
    pub late: u64,
    pub bad: u64,
    pub skipped: u64,
    pub rows: u64,
    /// The lag that would have kept every late event.
    pub lag_needed: Duration,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.events += other.events;
        self.late += other.late;
        self.bad += other.bad;
        self.skipped += other.skipped;
        self.rows += other.rows;
        self.lag_needed = self.lag_needed.max(other.lag_needed);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub counts: Counts,
    /// For each reading step, its own share of the counts.
    pub reads: Vec<(usize, Counts)>,
    /// The wanted fields that a record has now mentioned, by reading step.
    pub seen: BTreeSet<(usize, String)>,
    /// The fields of `min` and `max` that have had their first value here, by vertex, and whether it was a number.
    pub numeric: Vec<((usize, String), bool)>,
    /// Each is shown once for its topic.
    pub warnings: Vec<(String, String)>,
    /// JSON Lines.
    #[serde(with = "serde_bytes")]
    pub rejects: Vec<u8>,
    /// With checkpoints, the bytes for each file wait for the next one.
    pub staged: Vec<(std::path::PathBuf, serde_bytes::ByteBuf)>,
    /// The answer to a barrier: `None` if a backlog is in the way.
    pub share: Option<Option<Share>>,
    pub glance: Option<Glance>,
    pub samples: Vec<Sample>,
    pub points: Vec<Point>,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        (self.counts == Counts::default() && self.reads.is_empty() && self.staged.is_empty())
            && (self.share.is_none() && self.glance.is_none() && self.numeric.is_empty() && self.warnings.is_empty())
    }

    /// Fails the job on a bad record, unless it keeps rejects.
    pub fn reject(&mut self, reject: &Reject, options: &Options) -> Result<()> {
        let Reject { split, unit, position, error, record, .. } = reject;
        let place = || position.map_or(split.clone(), |position| format!("{split}, {unit} {position}"));
        let excerpt = || format!("{:.200}", record.lines().next().unwrap_or_default());
        if options.ui.is_some() && self.samples.len() < MOST_SAMPLES {
            let (reason, error) = (reject.reason, format!("{error:.400}"));
            self.samples.push(Sample { reason, place: place(), error, record: excerpt() });
        }
        match (reject.reason, options.rejects.is_some()) {
            (_, true) => {
                serde_json::to_writer(&mut self.rejects, reject)?;
                self.rejects.push(b'\n');
            }
            (Reason::Late, false) => {}
            (Reason::Bad, false) => {
                bail!("{}: {error}\n    {}\nTo set bad records aside and go on, add --rejects FILE", place(), excerpt())
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Bad,
    Late,
}

#[derive(Serialize)]
pub struct Reject {
    pub reason: Reason,
    pub split: String,
    #[serde(skip)]
    pub unit: &'static str,
    pub position: Option<u64>,
    pub error: String,
    pub record: String,
    /// A record that is not UTF-8, whole and in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<String>,
}

impl Reject {
    pub fn of_record(reason: Reason, split: String, chunk: &crate::input::Chunk, index: usize, error: String) -> Self {
        let (record, (unit, position)) = (chunk.records.get(index), chunk.position(index));
        let bytes = str::from_utf8(record).is_err().then(|| crate::table::Value::Bytes(record).to_string());
        Self {
            reason,
            split,
            unit,
            position: Some(position),
            error,
            record: String::from_utf8_lossy(record).into(),
            bytes,
        }
    }
}
