//! Parquet: the only part of the host that knows its library.

#[cfg(not(feature = "parquet"))]
mod absent;
#[cfg(feature = "parquet")]
mod dictionary;
#[cfg(feature = "parquet")]
mod read;
#[cfg(feature = "parquet")]
mod shape;
#[cfg(feature = "parquet")]
mod statistics;
#[cfg(all(test, feature = "parquet"))]
mod tests;
#[cfg(feature = "parquet")]
mod write;

#[cfg(not(feature = "parquet"))]
pub use absent::{open, write};
#[cfg(feature = "parquet")]
pub use {read::open, write::write};

pub fn require_built_in() -> anyhow::Result<()> {
    #[cfg(not(feature = "parquet"))]
    return Err(millrace_remote::absent("Parquet or Arrow"));
    #[cfg(feature = "parquet")]
    Ok(())
}
