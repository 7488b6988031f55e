//! Arrow: its arrays, which Parquet is read and written through too, and its IPC files and streams.

#[cfg(not(feature = "parquet"))]
mod absent;
#[cfg(feature = "parquet")]
pub mod from_arrow;
#[cfg(feature = "parquet")]
mod messages;
#[cfg(feature = "parquet")]
mod plain;
#[cfg(feature = "parquet")]
mod read;
#[cfg(feature = "parquet")]
pub mod shape;
mod stdout;
#[cfg(feature = "parquet")]
pub mod to_arrow;
#[cfg(feature = "parquet")]
mod write;

#[cfg(not(feature = "parquet"))]
pub use absent::{Writer, open};
pub use stdout::ArrowStdoutSink;
#[cfg(feature = "parquet")]
pub use {read::open, write::Writer};

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// It ends with an index of its batches.
    File,
    Stream,
}

impl Framing {
    /// What a file with this extension, in lower case, is written as. Either is read under any of them.
    pub fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "arrow" | "feather" | "ipc" => Some(Self::File),
            "arrows" => Some(Self::Stream),
            _ => None,
        }
    }

    pub fn of_name(name: &str) -> Option<Self> {
        Self::of_extension(&name.rsplit_once('.')?.1.to_lowercase())
    }
}
