//! What blobs hold, each in bincode 1. These types never change; a new form is a new type with a higher version.

use millrace_data::stored::{Field, Keys, Value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub trait State: Serialize + DeserializeOwned {
    const KIND: &str;
    const VERSION: u32 = 1;
}

/// The sections of a run, which follow each other from the start of its file.
#[derive(Serialize, Deserialize)]
pub struct RunIndex {
    pub has_filters: bool,
    pub latest_expiry: i64,
    pub sections: Vec<RunSection>,
}

impl State for RunIndex {
    const KIND: &str = "run";
}

#[derive(Serialize, Deserialize)]
pub struct RunSection {
    /// The time and the hash of its first entry, and of its last.
    pub first: (i64, u64),
    pub last: (i64, u64),
    /// Offsets in the file.
    pub header_start: u64,
    pub end: u64,
}

/// The fields of the rows in the runs of a name.
#[derive(Serialize, Deserialize)]
pub struct RunFields {
    pub name: String,
    pub fields: Vec<Field>,
}

impl State for RunFields {
    const KIND: &str = "run-fields";
}

/// How far one worker's windows have come.
#[derive(Serialize, Deserialize)]
pub struct WindowProgress {
    /// Every window that ends by this has been emitted.
    pub emitted: i64,
    /// The windows that start by this time are those that start by the newest event that it holds.
    pub newest: Option<i64>,
    /// In the order of the states in [`WindowPartials`].
    pub aggregates: Vec<AggregateProgress>,
}

impl State for WindowProgress {
    const KIND: &str = "window-progress";
}

#[derive(Serialize, Deserialize)]
pub struct AggregateProgress {
    /// Its function and field.
    pub call: String,
    /// It was added to a running job, and has not seen all of the windows that start by this time.
    pub partial_until: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct WindowPartials {
    /// They take the keys in turn.
    pub spans: Vec<Span>,
    pub keys: Keys,
    /// For each aggregate, the state of each key, one after another, as a type of `aggregate::stored`.
    pub states: Vec<ByteBuf>,
}

impl State for WindowPartials {
    const KIND: &str = "window-partials";
}

/// For each call of a plugin's aggregate, what the plugin names the encoding of its states.
#[derive(Default, Serialize, Deserialize)]
pub struct AggregateForms(pub Vec<(String, String)>);

impl State for AggregateForms {
    const KIND: &str = "aggregate-forms";
}

/// The times of a frame or a session.
#[derive(Serialize, Deserialize)]
pub struct Span {
    pub start: i64,
    pub end: i64,
    pub keys: u32,
}

/// For each call of `min` or `max` that has had a value, whether its values are numbers.
#[derive(Serialize, Deserialize)]
pub struct ComparedKinds(pub Vec<(String, bool)>);

impl State for ComparedKinds {
    const KIND: &str = "compared-kinds";
}

#[derive(Serialize, Deserialize)]
pub struct Rows {
    pub fields: Vec<String>,
    pub rows: Vec<Row>,
}

impl State for Rows {
    const KIND: &str = "rows";
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub partition: u32,
    pub time: i64,
    pub values: Vec<Value>,
}

/// A keyed processor's groups of keys: for each, its number, its earliest timer and the plugin's bytes.
#[derive(Serialize, Deserialize)]
pub struct PluginGroups(pub Vec<(u64, Option<i64>, ByteBuf)>);

impl State for PluginGroups {
    const KIND: &str = "plugin-groups";
}

/// The pieces that a keyed processor saved by partition, whose keys have had no row since.
#[derive(Serialize, Deserialize)]
pub struct PluginState(pub Vec<(u32, ByteBuf)>);

impl State for PluginState {
    const KIND: &str = "plugin-state";
}

/// Rows that wait to be joined, or to be put in order.
#[derive(Serialize, Deserialize)]
pub struct HeldEvents {
    /// In a join: 0 or 1 for the left side and 2 or 3 for the right, the higher if they have had a match.
    pub group: u8,
    pub fields: Vec<String>,
    pub events: Vec<HeldEvent>,
}

impl State for HeldEvents {
    const KIND: &str = "held-events";
}

#[derive(Serialize, Deserialize)]
pub struct HeldEvent {
    pub partition: u32,
    pub time: i64,
    pub nanos: u32,
    pub origin: Option<u64>,
    pub values: Vec<Value>,
}

/// Some rows of a join have had the same key.
#[derive(Serialize, Deserialize)]
pub struct KeysHaveMet(pub bool);

impl State for KeysHaveMet {
    const KIND: &str = "keys-have-met";
}

/// How many rows have reached a limit.
#[derive(Serialize, Deserialize)]
pub struct RowsPassed(pub u64);

impl State for RowsPassed {
    const KIND: &str = "rows-passed";
}

/// That of a step that takes new times, and has no lag stated.
#[derive(Serialize, Deserialize)]
pub struct LearnedLag(pub i64);

impl State for LearnedLag {
    const KIND: &str = "learned-lag";
}

/// That of a step that takes new times.
#[derive(Serialize, Deserialize)]
pub struct Watermark(pub i64);

impl State for Watermark {
    const KIND: &str = "watermark";
}

/// Oldest first.
#[derive(Serialize, Deserialize)]
pub struct SeenKeyList(pub Vec<SeenKey>);

impl State for SeenKeyList {
    const KIND: &str = "seen-keys";
}

#[derive(Serialize, Deserialize)]
pub struct SeenKey {
    /// Encoded as in [`Keys`], but without the zeros at the end of a short key's code.
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    pub time: i64,
}

/// A hash of the values of a table's one row with a key.
#[derive(Serialize, Deserialize)]
pub struct RowDigest(pub u128);

impl KeyState for RowDigest {
    const KIND: &str = "row-digests";
}

pub trait KeyState: Serialize + DeserializeOwned {
    const KIND: &str;
}

#[derive(Serialize, Deserialize)]
pub struct KeyStates<S> {
    pub keys: Keys,
    /// Each with the time of its key's last row.
    pub states: Vec<(i64, S)>,
}

impl<S: KeyState> State for KeyStates<S> {
    const KIND: &str = S::KIND;
}

/// In an as-of join: the right row's time, and its values by field.
#[derive(Serialize, Deserialize)]
pub struct LatestRow(pub Option<(i64, Vec<(String, Value)>)>);

impl KeyState for LatestRow {
    const KIND: &str = "latest-rows";
}

#[derive(Serialize, Deserialize)]
pub struct OverState {
    pub rows: u64,
    pub peer_groups: u64,
    pub calls: Vec<CallState>,
}

impl KeyState for OverState {
    const KIND: &str = "over-states";
}

#[derive(Serialize, Deserialize)]
pub enum CallState {
    None,
    /// Oldest first.
    Values(Vec<Value>),
    /// Each row that will leave the frame, with its position, and then what never will, as types of `aggregate::stored`.
    Frame(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// The fields of the rows in each [`FramedRows`].
#[derive(Serialize, Deserialize)]
pub struct FramedFields(pub Vec<String>);

impl State for FramedFields {
    const KIND: &str = "framed-fields";
}

/// The rows of a key that wait for later ones, after those that their frames reach back to.
#[derive(Serialize, Deserialize)]
pub struct FramedRows {
    /// The numbers of the first of these rows, and of the first that waits.
    pub first: u64,
    pub waiting: u64,
    pub rows: Vec<FramedRow>,
    pub frames: Vec<FrameState>,
}

impl KeyState for FramedRows {
    const KIND: &str = "framed-rows";
}

#[derive(Serialize, Deserialize)]
pub struct FramedRow {
    pub time: i64,
    pub nanos: u32,
    pub origin: u64,
    pub group: u64,
    pub position: f64,
    /// Those of its fields, and then the arguments of each aggregate.
    pub values: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
pub struct FrameState {
    pub start: u64,
    pub end: u64,
    /// The value that a frame with no start has found, or the states of an aggregate.
    pub kept: CallState,
}

/// The rows that one key has now, where rows come and go.
#[derive(Serialize, Deserialize)]
pub struct CountedRows(pub Vec<CountedRow>);

impl KeyState for CountedRows {
    const KIND: &str = "counted-rows";
}

#[derive(Serialize, Deserialize)]
pub struct CountedRow {
    /// What it is ordered by, the row as runs have it, and the length of the first as four little-endian bytes.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub copies: i64,
    /// In a join: how many different rows it meets, and whether the watermark has yet to settle that.
    pub matches: i64,
    pub is_waiting: bool,
}

/// A group whose results change.
#[derive(Serialize, Deserialize)]
pub struct RunningGroup {
    /// Its key's values.
    pub key: ByteBuf,
    /// The windows that end by this have been given.
    pub closed_until: i64,
    /// The time of its timer.
    pub due: i64,
    /// The start, the end and the rows of each frame, or stretch of a session.
    pub parts: Vec<(i64, i64, i64)>,
    /// For each aggregate, the states of all the parts. Those that the job gained after its first row are left out.
    pub states: Vec<ByteBuf>,
    /// The start, the end and the aggregates' values of each result as it stands.
    pub given: Vec<(i64, i64, ByteBuf)>,
}

impl KeyState for RunningGroup {
    const KIND: &str = "running-group";
}

/// The highest time among the rows of an operator whose keys expire.
#[derive(Serialize, Deserialize)]
pub struct NewestTime(pub i64);

impl State for NewestTime {
    const KIND: &str = "newest-time";
}
