//! Where records come from and where rows go: the contracts [`Source`] and [`Sink`], the connectors that need no large
//! library, and what a job says of those that do.

pub mod column_type;
pub mod delivery;
mod discard;
mod distribution;
pub mod file;
pub mod file_set;
mod format;
pub mod kafka;
mod lake;
mod live_table;
mod name_pattern;
pub mod nested;
mod plugin;
pub mod postgres;
mod registration;
mod sink;
mod source;
mod split;
pub mod staging;
mod stdout;
mod target;
pub mod typed;
mod webhook;

pub use discard::DiscardingSink;
pub use distribution::{Distribution, Lanes, LazyWriter, Share};
pub use format::{Encoder, Format, RowEncoder, SCHEMA_FORMATS};
pub use live_table::LiveTableSpec;
pub use name_pattern::NamePattern;
pub use plugin::{PluginSource, plugin_sink};
pub use registration::Registration;
pub use sink::{Recovery, RefusedRows, Sink, SinkWriter, WriterContext};
pub use source::{
    Chunk, Discovery, EnumeratorContext, FileUse, NewSplit, Next, Peek, Polled, ReaderContext, Records, Source,
    SplitEnumerator, SplitReader, Start, Waker,
};
pub use split::{Polling, Position, Split, SplitKind, SplitProgress};
pub use staging::Staging;
pub use stdout::{Closed, Stdout, StdoutSink};
pub use target::{ARROW, NOWHERE, PARQUET, Target, require_known_input, require_known_store};
pub use webhook::Webhook;
