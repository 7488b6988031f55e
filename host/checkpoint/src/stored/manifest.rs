//! The manifest: all that a checkpoint holds but its blobs.

use std::collections::BTreeMap;
use std::ops::Range;

use millrace_data::stored::{Counts, Field, FieldType};
use serde::{Deserialize, Serialize};

use super::signature::Signature;
use super::spool::Spool;
use super::topic::Transactions;
use super::{Committable, Split};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The one that it was read in. The file has it ahead of the manifest.
    #[serde(skip)]
    pub format: u32,
    /// Counts the job's checkpoints from 1.
    pub number: u64,
    pub taken: i64,
    /// For how many microseconds it stopped the input.
    #[serde(default)]
    pub pause: u64,
    /// The bytes of its state that the checkpoint before it did not have.
    #[serde(default)]
    pub written: u64,
    /// The run ended with it, so nothing has been written since.
    pub is_last: bool,
    /// If so, there is no state.
    pub is_finished: bool,
    pub job: Job,
    /// The steps that the run was told to reset. The next run does not reset them again for being told the same.
    #[serde(default)]
    pub resets: Vec<String>,
    #[serde(default)]
    pub lacking: Vec<LackingField>,
    pub counts: Counts,
    pub reads: Vec<Read>,
    /// The tables that rows are looked up in.
    #[serde(default)]
    pub tables: Vec<Table>,
    pub splits: Vec<Split>,
    /// No split has had this id or a higher one.
    pub next_split: u32,
    pub operators: Vec<Operator>,
    /// Those that the job no longer has too, since it may come back to them.
    pub outputs: Vec<Output>,
}

impl Manifest {
    /// The blobs of state and of staged output.
    pub fn blobs(&self) -> impl Iterator<Item = &BlobRef> {
        self.state_blobs().map(|blob| &blob.at).chain(self.outputs.iter().flat_map(Output::blobs))
    }

    pub fn state_blobs(&self) -> impl Iterator<Item = &Blob> {
        self.operators.iter().flat_map(|operator| &operator.blobs)
    }
}

/// A field that an operator came to hold by a change to the job, and that is null in any row which has waited since.
#[derive(Clone, Serialize, Deserialize)]
pub struct LackingField {
    pub operator: String,
    pub port: usize,
    pub name: String,
}

/// What a job means, in one spelling.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    /// The folder that relative paths started from.
    pub working_folder: String,
    pub steps: Vec<Step>,
    /// The steps whose tables are joined, for being too large to look rows up in. They stay so.
    #[serde(default)]
    pub streamed_tables: Vec<String>,
    /// Those of the plugins that were fetched, each under the digest of its address. The job keeps to them.
    #[serde(default)]
    pub digests: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub settings: Vec<Setting>,
    #[serde(default)]
    pub operators: Vec<SignedOperator>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SignedOperator {
    /// What the manifest files its blobs under. In another plan of the same job, it may have another.
    pub id: String,
    pub signature: Signature,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub values: Vec<String>,
}

/// A step that makes events of records.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Read {
    pub step: String,
    pub watermark: i64,
    /// The highest time among its events.
    #[serde(default)]
    pub newest: Option<i64>,
    pub counts: Counts,
    /// The wanted fields that some record has mentioned.
    pub seen: Vec<String>,
    /// Its sources that were searched for new splits, so that whatever they have besides is new.
    pub enumerated: Vec<String>,
    /// What its extractor was asked for, if that is known, and the fields that it answered with.
    pub wanted: Option<Wanted>,
    pub fields: Vec<Field>,
    /// The plugin or the format that it read with.
    #[serde(default)]
    pub extractor: Option<String>,
    /// The names that `*` stood for, if the job had to know them.
    #[serde(default)]
    pub listed: Option<Vec<String>>,
    /// The fields that come from its files' paths.
    #[serde(default)]
    pub path_fields: Vec<String>,
    /// Whether its late events correct their results.
    #[serde(default)]
    pub is_corrected: bool,
    /// Those of its events.
    #[serde(default)]
    pub columns: Vec<Column>,
    /// The first messages of its topics.
    #[serde(with = "hex")]
    pub sample: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub step: String,
    pub columns: Vec<Column>,
}

/// A column of an input, with the type that it has come to have.
#[derive(Clone, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: FieldType,
    /// Nothing fixes its type, so it may still widen.
    pub is_inferred: bool,
    /// It has had whole numbers that no float holds.
    pub has_long_wholes: bool,
    /// The type that the job gave it.
    pub declared: Option<FieldType>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub fields: Vec<Field>,
    pub all: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Operator {
    /// `STEP/ROLE`.
    pub id: String,
    pub inputs: Vec<String>,
    /// The highest time among the rows that it has given, if it has a signature.
    #[serde(default)]
    pub newest: Option<i64>,
    /// For each port, the time up to which it has missed rows, having been added or reset since they came.
    #[serde(default)]
    pub unseen: [Option<i64>; 2],
    pub blobs: Vec<Blob>,
}

impl Operator {
    pub fn step(&self) -> &str {
        self.id.rsplit_once('/').map_or("", |(step, _)| step)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Blob {
    /// With the version, it names a type in [`state`](super::state).
    pub kind: String,
    pub version: u32,
    /// The partitions of its keys; `None` if every worker needs it.
    pub partitions: Option<Range<u32>>,
    pub at: BlobRef,
    /// Set if it is the index of a run, which is all of its file that comes before it.
    #[serde(default)]
    pub run: Option<RunPart>,
}

/// The bytes of state that some blobs stand for. Several workers may each have a part of one run.
pub fn size_of_state<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> u64 {
    let size =
        |Blob { at, run, .. }: &'a Blob| ((&at.file, at.offset), at.length + if run.is_some() { at.offset } else { 0 });
    BTreeMap::from_iter(blobs.into_iter().map(size)).into_values().sum()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunPart {
    /// Tells the runs of one structure from the operator's others.
    pub name: String,
    /// The entries that expire before this time are gone.
    pub floor: i64,
}

/// A stretch of a file in the checkpoint's store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct BlobRef {
    pub file: String,
    pub offset: u64,
    pub length: u64,
    /// BLAKE3.
    #[serde(with = "hex")]
    pub hash: [u8; 32],
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Output {
    /// As `--output` takes it.
    pub address: String,
    pub columns: Vec<String>,
    pub files: Vec<OutputFile>,
    /// A file set has this instead.
    pub spool: Option<Spool>,
    /// And a topic that is written exactly once has this.
    pub transactions: Option<Transactions>,
    /// Any other sink has the transactions that it has yet to commit, oldest first.
    #[serde(default)]
    pub committables: Vec<Committable>,
}

impl Output {
    /// The rows that are staged for it.
    pub fn blobs(&self) -> impl Iterator<Item = &BlobRef> {
        let tails = self.files.iter().flat_map(|file| &file.tail).flat_map(|tail| &tail.blobs);
        let runs = self.spool.iter().flat_map(|spool| &spool.runs).map(|run| &run.blob);
        let messages = self.transactions.iter().flat_map(|topic| &topic.staged);
        tails.chain(runs).chain(messages).chain(self.committables.iter().flat_map(|one| &one.blobs))
    }

    /// Whether any run of the job has left something to go on from.
    pub fn is_begun(&self) -> bool {
        !self.files.is_empty() || self.spool.is_some() || self.transactions.is_some() || !self.committables.is_empty()
    }

    /// Whether the checkpoint may hold rows that have not reached it.
    pub fn is_owed(&self) -> bool {
        let has_messages = self.transactions.as_ref().is_some_and(|topic| !topic.staged.is_empty());
        let has_tails = self.files.iter().any(|file| file.tail.is_some());
        has_messages || has_tails || self.spool.is_some() || !self.committables.is_empty()
    }

    /// Takes it that the last commit was seen through.
    pub fn forget_committed(&mut self) {
        self.files.iter_mut().for_each(|file| file.tail = None);
        self.transactions.iter_mut().for_each(|topic| topic.staged.clear());
        self.committables.clear();
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OutputFile {
    /// In a folder, the worker whose name it has.
    pub part: usize,
    /// With the tail.
    pub length: u64,
    /// Its last bytes, which may not have reached it yet.
    pub tail: Option<Tail>,
    pub has_header: bool,
    /// It has had its footer.
    pub is_complete: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tail {
    pub start: u64,
    /// It goes before the blobs if they start the file.
    #[serde(with = "hex")]
    pub header: Vec<u8>,
    pub blobs: Vec<BlobRef>,
}
