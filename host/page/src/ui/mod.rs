//! `--ui`: the status page, `/metrics` and `/healthz`, of a job or of a node. It only reads.

mod access;
mod address;
mod chart;
mod job;
mod layout;
mod listener;
mod metrics;
mod node;
mod server;

pub use access::Token;
pub use address::Address;
pub use job::JobPage;
pub use server::{Page, serve};

/// The layout of a graph recurses.
pub const STACK_BYTES: usize = 32 << 20;
