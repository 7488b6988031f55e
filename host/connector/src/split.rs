//! Splits: the parts of an input that are each read in order.

use millrace_arithmetic::watermark::SplitMarks;
use millrace_checkpoint::stored;
use millrace_data::time::Duration;
use millrace_data::{SplitId, Time};
use serde::{Deserialize, Serialize};

use super::file::{FileOffset, Location};
use super::kafka::{Partition, Topic};
use super::postgres::{LogPosition, TableSplit};
use super::typed::{Constant, TypedPart};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SplitKind {
    File(Location),
    Typed(TypedPart),
    Plugin { name: String, start: Vec<u8>, is_live: bool, is_blocking: bool },
    Kafka(Partition),
    Database(TableSplit),
}

/// Which thread polls a split.
#[derive(Clone, Copy, PartialEq)]
pub enum Polling {
    /// One of a few that serve all such splits. A poll may wait for a disk, but not for data.
    Pooled,
    /// One of its own, since a poll waits for data.
    Blocking,
    /// The worker that extracts its records, since a poll only computes.
    Inline,
}

impl SplitKind {
    pub fn name(&self) -> String {
        match self {
            Self::File(location) => location.name(),
            Self::Typed(part) => part.name(),
            Self::Plugin { name, .. } => name.clone(),
            Self::Kafka(partition) => format!("{}, partition {}", partition.topic, partition.number),
            Self::Database(table) => table.address.clone(),
        }
    }

    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::File(location) | Self::Typed(TypedPart { location, .. }) => Some(location),
            Self::Plugin { .. } | Self::Kafka(_) | Self::Database(_) => None,
        }
    }

    pub fn location_mut(&mut self) -> Option<&mut Location> {
        match self {
            Self::File(location) | Self::Typed(TypedPart { location, .. }) => Some(location),
            Self::Plugin { .. } | Self::Kafka(_) | Self::Database(_) => None,
        }
    }

    /// How many bytes it takes as it is stored, if that can be told at once.
    pub fn stored_length(&self) -> Option<u64> {
        match self {
            Self::Typed(part) => Some(part.stored_length),
            _ => Some(self.location()?.path()?.metadata().ok()?.len()),
        }
    }

    pub fn polling(&self) -> Polling {
        match self {
            Self::File(Location::File(_) | Location::Object(_)) | Self::Typed(_) | Self::Kafka(_) => Polling::Pooled,
            Self::File(_) | Self::Database(_) | Self::Plugin { is_blocking: true, .. } => Polling::Blocking,
            Self::Plugin { .. } => Polling::Inline,
        }
    }

    /// Those of a row group, or of a file on this machine.
    pub fn stored_bytes(&self) -> Option<u64> {
        match self {
            Self::Typed(part) => Some(part.stored_length),
            Self::File(Location::File(path)) => Some(std::fs::metadata(path).ok()?.len()),
            _ => None,
        }
    }

    /// Whether splits that are level are read in turn. Otherwise each is read as far as it goes before the next.
    pub fn takes_turns(&self) -> bool {
        matches!(self, Self::Kafka(_))
    }

    /// The split that was saved, and where it goes on from.
    pub fn load(saved: &stored::SplitKind) -> (Self, Option<Position>) {
        match saved.clone() {
            stored::SplitKind::File { path, offset } => {
                (Self::File(Location::at_rest(path)), offset.map(|offset| Position::File(FileOffset::load(offset))))
            }
            stored::SplitKind::Typed { path, row_group, stored_length, checksum, rows, constants } => {
                let constants = constants.iter().map(Constant::load).collect();
                let part =
                    TypedPart { location: Location::at_rest(path), row_group, stored_length, checksum, constants };
                (Self::Typed(part), Some(Position::Row(rows)))
            }
            stored::SplitKind::Plugin { name, is_live, is_blocking, position, records } => {
                let kind = Self::Plugin { name, start: Vec::new(), is_live, is_blocking };
                (kind, Some(Position::Plugin { position, records }))
            }
            stored::SplitKind::Database { address, replication, position, changes, records } => (
                Self::Database(TableSplit { address, replication }),
                Some(Position::Database(LogPosition {
                    after: position,
                    changes,
                    records,
                    given: position.unwrap_or(0),
                })),
            ),
            stored::SplitKind::Kafka { brokers, topic, topic_id, partition, offset, end, records } => {
                let partition = Partition {
                    topic: Topic { brokers, name: topic },
                    topic_id: topic_id.clone(),
                    number: partition,
                    start: offset,
                    end,
                };
                (Self::Kafka(partition), offset.map(|offset| Position::Kafka { offset, records, topic_id }))
            }
        }
    }

    fn store(&self, position: Option<&Position>) -> stored::SplitKind {
        match self.clone() {
            Self::File(location) => {
                let offset = if let Some(Position::File(offset)) = position { Some(offset.store()) } else { None };
                stored::SplitKind::File { path: location.spelling().into(), offset }
            }
            Self::Typed(TypedPart { location, row_group, stored_length, checksum, constants }) => {
                let constants = constants.iter().map(Constant::store).collect();
                let rows = if let Some(&Position::Row(rows)) = position { rows } else { 0 };
                stored::SplitKind::Typed {
                    path: location.spelling().into(),
                    row_group,
                    stored_length,
                    checksum,
                    rows,
                    constants,
                }
            }
            Self::Plugin { name, start, is_live, is_blocking } => {
                let (position, records) = match position {
                    Some(Position::Plugin { position, records }) => (position.clone(), *records),
                    _ => (start, 0),
                };
                stored::SplitKind::Plugin { name, is_live, is_blocking, position, records }
            }
            Self::Database(TableSplit { address, replication }) => {
                let LogPosition { after, changes, records, .. } =
                    if let Some(&Position::Database(own)) = position { own } else { LogPosition::default() };
                stored::SplitKind::Database { address, replication, position: after, changes, records }
            }
            Self::Kafka(Partition { topic, topic_id, number, start, end }) => {
                let (offset, records, topic_id) = match position {
                    Some(Position::Kafka { offset, records, topic_id }) => (Some(*offset), *records, topic_id.clone()),
                    _ => (start, 0, topic_id),
                };
                let Topic { brokers, name } = topic;
                stored::SplitKind::Kafka { brokers, topic: name, topic_id, partition: number, offset, end, records }
            }
        }
    }
}

/// Where a split goes on from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Position {
    File(FileOffset),
    /// In a typed file.
    Row(u64),
    Plugin {
        position: Vec<u8>,
        records: u64,
    },
    Kafka {
        offset: i64,
        records: u64,
        topic_id: Option<String>,
    },
    Database(LogPosition),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub id: SplitId,
    /// The index of its reading step, and of its source there.
    pub read: usize,
    pub source: usize,
    pub kind: SplitKind,
}

/// A split, as far as its events have been passed on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SplitProgress {
    pub split: Split,
    pub position: Option<Position>,
    pub marks: SplitMarks,
    /// Its last time that had no year, which the next one follows under `--year`.
    pub yearless_time: Option<Time>,
    pub is_done: bool,
}

impl SplitProgress {
    pub fn unread(split: Split) -> Self {
        Self { split, position: None, marks: SplitMarks::default(), yearless_time: None, is_done: false }
    }

    pub fn file_offset(&self) -> Option<&FileOffset> {
        if let Some(Position::File(offset)) = &self.position { Some(offset) } else { None }
    }

    pub fn store(&self, step: &str, input_step: &str) -> stored::Split {
        stored::Split {
            id: self.split.id.0,
            step: step.into(),
            input_step: input_step.into(),
            kind: self.split.kind.store(self.position.as_ref()),
            watermark: self.marks.watermark.0,
            late_below: self.marks.late_below.map(|time| time.0),
            learned_lag: self.marks.learned_lag.0,
            yearless_time: self.yearless_time.map(|time| time.0),
            is_done: self.is_done,
        }
    }

    pub fn load(saved: &stored::Split, read: usize, source: usize) -> Self {
        let (kind, position) = SplitKind::load(&saved.kind);
        Self {
            split: Split { id: SplitId(saved.id), read, source, kind },
            position,
            marks: SplitMarks {
                watermark: Time(saved.watermark),
                late_below: saved.late_below.map(Time),
                learned_lag: Duration(saved.learned_lag),
            },
            yearless_time: saved.yearless_time.map(Time),
            is_done: saved.is_done,
        }
    }
}
