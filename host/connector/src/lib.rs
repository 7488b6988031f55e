//! Where records come from and where rows go: a [`Source`] and a [`Sink`] for each kind of place.

#![cfg_attr(
    not(all(feature = "avro", feature = "kafka", feature = "parquet", feature = "postgres")),
    allow(
        dead_code,
        unused_imports,
        unused_variables,
        reason = "a connector that is left out leaves what serves it unused"
    )
)]

mod arrow;
#[cfg(feature = "avro")]
mod avro;
mod column_type;
mod delivery;
mod discard;
pub mod file;
pub mod file_set;
mod format;
pub mod kafka;
mod lake;
mod live_table;
mod name_pattern;
mod nested;
mod parquet;
mod plugin;
pub mod postgres;
mod sink;
mod source;
mod split;
mod staging;
mod stdout;
mod target;
pub mod typed;
mod webhook;

pub use arrow::ArrowStdoutSink;
pub use discard::DiscardingSink;
pub use format::{Format, RowEncoder, SCHEMA_FORMATS};
pub use live_table::LiveTableSpec;
pub use name_pattern::NamePattern;
pub use plugin::{PluginSource, plugin_sink};
pub use sink::{Commit, Recovery, RefusedRows, Sink, SinkWriter, WriterContext};
pub use source::{
    Chunk, Discovery, EnumeratorContext, FileUse, NewSplit, Next, Peek, Polled, ReaderContext, Records, Source,
    SplitEnumerator, SplitReader, Start, Waker,
};
pub use split::{Polling, Position, Split, SplitKind, SplitProgress};
pub use staging::Staging;
pub use stdout::{Closed, Stdout, StdoutSink};
pub use target::{ARROW, NOWHERE, PARQUET, Target, require_known_input, require_known_store};
pub use webhook::Webhook;
