//! Parquet files.

mod dictionary;
mod interning;
mod read;
mod shape;
mod statistics;
#[cfg(test)]
mod tests;
mod write;

pub use read::open;
pub use write::write;
