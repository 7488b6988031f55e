//! What timely leaves to us: membership, shipping the job, security, and noticing a loss.
//!
//! The submitter has a control channel to each node, and every two members have a data channel,
//! which carries timely's own traffic. A node runs each job in a child process, since timely
//! cannot outlive the loss of a peer.

mod bridge;
mod channel;
mod child;
mod client;
mod history;
pub mod jobs;
mod member;
mod membership;
mod multicast;
mod node;
mod policy;
mod protocol;
mod requests;
mod secret;
mod session;
mod stillness;
mod store;
mod submitter;

pub use channel::VERSION;
pub use client::Discovery;
pub use member::run as run_member;
pub use membership::Roster;
pub use node::{NodeArguments, NodeView, serve};
pub use policy::Policy;
pub use protocol::{receive, send};
pub use secret::Secret;
pub use stillness::has_stood_still;
pub use submitter::{Attempt, Lost, Nodes, Refusal, answers};
