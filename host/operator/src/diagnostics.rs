//! What operators have to say beside their rows: counts, warnings and rejected records.

use anyhow::{Result, bail};
use millrace_connector::Chunk;
use millrace_console::shortened;
use millrace_data::time::Duration;
use millrace_data::{Counts, Value};
use serde::{Deserialize, Serialize};

use super::MeetingReport;

/// How many rejected records of each reason the status page shows.
pub const MOST_SAMPLES: usize = 10;
const LONGEST_EXCERPT: usize = 200;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RejectPolicy {
    /// There is a file for them. Otherwise a bad record fails the job.
    pub keeps_records: bool,
    pub keeps_samples: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Diagnostics {
    pub policy: RejectPolicy,
    pub counts: Counts,
    pub warnings: Vec<Warning>,
    pub compared: Vec<Compared>,
    pub meetings: Vec<MeetingReport>,
    /// JSON Lines.
    #[serde(with = "serde_bytes")]
    pub rejects: Vec<u8>,
    pub samples: Vec<Sample>,
}

/// Only the first of each topic is shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Warning {
    pub topic: String,
    pub text: String,
}

/// A field of `min` or `max` has had its first value on a worker. All workers must find the same kind.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compared {
    pub operator: String,
    pub field: String,
    pub is_numeric: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Bad,
    Late,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    pub reason: Reason,
    /// The split and the position in it.
    pub place: String,
    pub error: String,
    /// Its start.
    pub record: String,
}

impl Sample {
    /// Only the latest of each reason are kept.
    pub fn add_to(self, samples: &mut Vec<Self>) {
        let is_alike = |other: &Self| other.reason == self.reason;
        if samples.iter().filter(|other| is_alike(other)).count() >= MOST_SAMPLES
            && let Some(oldest) = samples.iter().position(is_alike)
        {
            samples.remove(oldest);
        }
        samples.push(self);
    }
}

/// The start of a record, with a space for each line break and the indentation after it.
fn on_one_line(record: &str) -> String {
    let mut lines = record.lines();
    let first = lines.next().unwrap_or_default();
    let letters = first.chars().chain(lines.flat_map(|line| " ".chars().chain(line.trim_start().chars())));
    shortened(&String::from_iter(letters.take(LONGEST_EXCERPT + 1)), LONGEST_EXCERPT)
}

/// A line of the file of rejects.
#[derive(Serialize)]
struct Reject {
    reason: Reason,
    split: String,
    #[serde(skip)]
    unit: &'static str,
    position: Option<u64>,
    error: String,
    record: String,
    /// A record that is not UTF-8, whole and in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<String>,
}

impl Diagnostics {
    /// All that has been said so far.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self { policy: self.policy, ..Self::default() })
    }

    pub fn append(&mut self, later: Self) {
        self.counts += later.counts;
        self.warnings.extend(later.warnings);
        self.compared.extend(later.compared);
        self.meetings.extend(later.meetings);
        self.rejects.extend(later.rejects);
        later.samples.into_iter().for_each(|sample| sample.add_to(&mut self.samples));
    }

    /// A rejected record is always counted too.
    pub fn is_empty(&self) -> bool {
        self.counts == Counts::default()
            && self.warnings.is_empty()
            && self.compared.is_empty()
            && self.meetings.is_empty()
    }

    pub fn warn(&mut self, topic: impl Into<String>, text: String) {
        self.warnings.push(Warning { topic: topic.into(), text });
    }

    /// Says that a longer lag has been learned for the events of some place.
    pub fn tell_of_lag(&mut self, place: &str, lag: Duration) {
        let text = format!(
            "the events of {place} are out of order, so results wait for a lag of {lag}; state one to choose it"
        );
        self.warn(format!("learned lag {lag}"), text);
    }

    pub fn reject_record(&mut self, reason: Reason, chunk: &Chunk, index: usize, error: String) -> Result<()> {
        let (record, (unit, position)) = (&*chunk.records.get(index), chunk.locate(index));
        self.reject(&Reject {
            reason,
            split: chunk.head.split.clone(),
            unit,
            position: Some(position),
            error,
            record: String::from_utf8_lossy(record).into(),
            bytes: str::from_utf8(record).is_err().then(|| Value::Bytes(record).to_string()),
        })
    }

    /// For a row whose record is no longer at hand. `number` is that record's, from 1.
    pub fn reject_row(
        &mut self,
        reason: Reason,
        split: String,
        number: Option<u64>,
        row: String,
        error: String,
    ) -> Result<()> {
        let unit = "record";
        self.reject(&Reject { reason, split, unit, position: number, error, record: row, bytes: None })
    }

    fn reject(&mut self, reject: &Reject) -> Result<()> {
        let Reject { reason, split, unit, position, error, record, .. } = reject;
        let place = || position.map_or(split.clone(), |position| format!("{split}, {unit} {position}"));
        let excerpt = || on_one_line(record);
        if self.policy.keeps_samples {
            let error = shortened(error, 2 * LONGEST_EXCERPT);
            Sample { reason: *reason, place: place(), error, record: excerpt() }.add_to(&mut self.samples);
        }
        if self.policy.keeps_records {
            serde_json::to_writer(&mut self.rejects, reject)?;
            self.rejects.push(b'\n');
        } else if *reason == Reason::Bad {
            bail!("{}: {error}\n    {}\nTo set bad records aside and go on, add --rejects FILE", place(), excerpt());
        }
        Ok(())
    }
}
