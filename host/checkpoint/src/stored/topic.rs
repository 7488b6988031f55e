//! The messages that wait for a topic's transaction.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::BlobRef;

#[derive(Clone, Serialize, Deserialize)]
pub struct Transactions {
    /// The transactional id, and the name of the group whose offset for partition 0 is the last `number` committed.
    pub id: String,
    /// Counts the checkpoints that had messages, from 1.
    pub number: u64,
    /// The path of the client's properties, for a job that no longer has the output.
    pub properties: Option<PathBuf>,
    /// Frames, each after its length as eight bytes: a list of [`Message`]s, and if any is a tombstone, a list that says
    /// so for each.
    pub staged: Vec<BlobRef>,
}

#[derive(Serialize, Deserialize)]
pub struct Message<'a> {
    #[serde(borrow, with = "serde_bytes")]
    pub key: Option<&'a [u8]>,
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
    /// It has no value.
    #[serde(skip)]
    pub is_tombstone: bool,
    pub time: Option<i64>,
    #[serde(borrow)]
    pub headers: Vec<(&'a str, Option<&'a str>)>,
}
