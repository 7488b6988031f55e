//! What the clients of other systems share: waiting, trying again, TLS, object stores and registries.

pub mod artifact;
mod outage;
mod retry;
pub mod s3;
pub mod tls;
mod wait;

pub use outage::{Outage, Wait, on_behalf_of, outages};
pub use retry::{Failure, Pauses, retry};
pub use wait::wait;

/// Sixteen hexadecimal digits by which another system can tell this process from any other.
pub fn unique_token() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// The error of a connector that was left out of the build.
pub fn absent(connector: &str) -> anyhow::Error {
    anyhow::anyhow!("this build of Millrace has no {connector} support; build it with its default features")
}
