//! What members say to each other, and a node to its child.

use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use millrace_checkpoint::{Objects, stored};
use millrace_plan::resume::StartPoint;
use millrace_plan::{InputCatalog, LogicalPlan};
use millrace_plugin::Code;
use millrace_runtime::Topology;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Policy;
use super::jobs::{Snapshot, Status, Submission};
use super::membership::Gossip;
use super::store::{StoreReply, StoreRequest};

pub type Digest = [u8; 32];

/// The first message on a channel says what it is for.
#[derive(Serialize, Deserialize)]
pub enum Purpose {
    Control,
    Data {
        job: Digest,
        from: usize,
    },
    /// The node answers with its own.
    Gossip(Gossip),
    /// The node answers with an [`Answer`].
    Request(Request),
}

/// From a user's command to any node, or from a node.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Members,
    Jobs,
    /// Refused unless the node sees this lease, or a later one, in this store.
    RequireStore(PathBuf, u64),
    Status(String),
    Page(String),
    Log(String),
    Submit(String, Box<Submission>),
    Stop(String),
    Remove(String),
}

impl Request {
    /// The name of the job whose store it needs.
    pub fn job(&self) -> Option<&str> {
        match self {
            Self::Members | Self::Jobs | Self::RequireStore(..) => None,
            Self::Status(name) | Self::Page(name) | Self::Log(name) => Some(name),
            Self::Submit(name, _) | Self::Stop(name) | Self::Remove(name) => Some(name),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// With the cluster's name.
    Members(Option<String>, Vec<String>),
    Jobs(Vec<(String, Status)>),
    Status(Box<Status>),
    Page(Option<Snapshot>),
    Log(Vec<String>),
    Done,
    /// The submission that was made or told to stop.
    Accepted(u64),
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    /// Random, and different for each node.
    pub id: Digest,
    pub job: LogicalPlan,
    pub catalog: InputCatalog,
    pub start: StartPoint,
    /// Where its state is, if the store is a bucket.
    pub objects: Objects,
    pub topology: Topology,
    /// The address and the job's id of each member after this one, which this one dials.
    pub later: Vec<(String, Digest)>,
    /// The plugins that are not bundled, by origin and hash.
    pub plugins: Vec<(String, Digest)>,
}

/// From the submitter.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Assign(Box<Assignment>),
    Code(Vec<Code>),
    Start,
    Stored(StoreReply),
    /// The member is to commit its share of an output, which is given by its index.
    Commit(usize, Box<stored::Output>),
}

/// To the submitter.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Cores(usize),
    /// The origins of the plugins that the node does not have.
    Lacks(Vec<String>),
    Ready,
    Alive,
    Log(String),
    Failed(String),
    /// The data channel to this member broke.
    Lost(usize),
    Store(StoreRequest),
    Committed,
}

/// From a node to its child.
#[derive(Serialize, Deserialize)]
pub struct Work {
    pub assignment: Assignment,
    pub plugins: Vec<Code>,
    pub policy: Policy,
    /// Where to connect once for each other member, in order.
    pub socket: PathBuf,
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let mut bytes = vec![0; 8];
    bincode::serialize_into(&mut bytes, message)?;
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    to.write_all(&bytes)?;
    Ok(to.flush()?)
}

/// Memory grows with what really arrives, not with what the length claims.
pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    ensure!(from.take(length).read_to_end(&mut bytes)? as u64 == length, "the message is cut short");
    Ok(bincode::deserialize(&bytes)?)
}
