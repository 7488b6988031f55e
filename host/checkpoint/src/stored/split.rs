//! Splits, and how far each has been read.

use std::path::PathBuf;

use millrace_data::stored::FieldType;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Split {
    pub id: u32,
    /// The step that makes events of its records, and the one that names it as an input.
    pub step: String,
    pub input_step: String,
    pub kind: SplitKind,
    pub watermark: i64,
    /// Under a stated lag, the time below which its events are late. Without one saved, that is its watermark.
    #[serde(default)]
    pub late_below: Option<i64>,
    #[serde(default)]
    pub learned_lag: i64,
    /// Its last time that had no year.
    pub yearless_time: Option<i64>,
    pub is_done: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SplitKind {
    File {
        path: PathBuf,
        offset: Option<FileOffset>,
    },
    /// A row group of a Parquet file, or else an Avro file.
    Typed {
        path: PathBuf,
        row_group: Option<u32>,
        stored_length: u64,
        /// The CRC-32 of the file's length as eight little-endian bytes, and its first and last 4 KiB.
        checksum: u32,
        rows: u64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        constants: Vec<Constant>,
    },
    Plugin {
        name: String,
        is_live: bool,
        is_blocking: bool,
        #[serde(with = "hex")]
        position: Vec<u8>,
        records: u64,
    },
    Kafka {
        brokers: String,
        topic: String,
        /// In hexadecimal.
        topic_id: Option<String>,
        partition: i32,
        /// `None` for the oldest message that there is.
        offset: Option<i64>,
        end: Option<i64>,
        records: u64,
    },
    Database {
        /// Without its user.
        address: String,
        /// `None` for a table at rest.
        replication: Option<Replication>,
        /// In the log, just after the last whole transaction that has been read. `None` until the snapshot has been.
        position: Option<u64>,
        /// How many changes of the next transaction have been read.
        changes: u64,
        records: u64,
    },
}

/// What a table is followed through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replication {
    pub slot: String,
    pub publication: String,
    /// It tells the table from a later one of that name.
    pub table_id: u32,
}

/// A column that has one value in all the rows of a file, which does not hold it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Constant {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: FieldType,
    pub text: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileOffset {
    /// In the text after unpacking and decoding.
    pub offset: u64,
    /// The CRC-32 of the text before the offset.
    pub checksum: u32,
    /// The same, as four big-endian bytes each, up to a series of offsets after the header. Each offset lies one byte
    /// beyond the one before, plus a quarter of that one's distance from the header, rounded down.
    pub header_end: u64,
    #[serde(with = "hex")]
    pub marks: Vec<u8>,
    pub lines: u64,
    pub records: u64,
    pub between: Between,
    pub stored_length: u64,
    /// The file's first bytes as they are stored, and some that are near the offset.
    pub first_at: u64,
    #[serde(with = "hex")]
    pub first: Vec<u8>,
    pub last_at: u64,
    #[serde(with = "hex")]
    pub last: Vec<u8>,
    /// The file is not to be read, and the offset serves only to know it again.
    pub is_passed_over: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Between {
    Records,
    Elements,
    HalvesOfLineBreak,
    Tokens(Wrapper),
}

/// A position in the JSON around an array of records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wrapper {
    pub open_on_path: u32,
    pub open_off_path: u32,
    pub names_matched: u8,
    pub in_records: bool,
    pub has_records: bool,
    pub in_list: bool,
}
