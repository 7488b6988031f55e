//! Arrow: its arrays, which Parquet is read and written through too, and its IPC files and streams.

pub mod from_arrow;
mod messages;
mod plain;
mod read;
pub mod shape;
mod stdout;
pub mod to_arrow;
mod write;

pub use read::open;
pub use stdout::ArrowStdoutSink;
pub use write::Writer;
