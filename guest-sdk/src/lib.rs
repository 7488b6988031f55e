//! Write Millrace plugins in Rust.
//!
//! Each role is a trait and a macro. You write the code for one record or row; the SDK moves
//! them across the sandbox's boundary in columns. For speed, replace the role's batch form too.
//!
//! | Role | Trait | Macro | Batch form |
//! |---|---|---|---|
//! | source | [`Source`] | [`export_source!`] | [`Source::next_batch`] |
//! | extractor | [`Extractor`] | [`export_extractor!`] | [`Extractor::extract_batch`] |
//! | processor | [`Processor`] or [`KeyedProcessor`] | [`export_processor!`] | [`Processor::process_table`] |
//! | function | [`Function`] | [`export_function!`] | [`Function::call_batch`] |
//! | aggregate | [`Aggregate`] | [`export_aggregate!`] | [`Aggregate::add_batch`] |
//! | formatter | [`Formatter`] | [`export_formatter!`] | [`Formatter::write_table`] |
//! | sink | [`Sink`] | [`export_sink!`] | [`Sink::write_table`] |
//!
//! A crate may export several roles. Build it as a `cdylib` with
//! `cargo build --release --target wasm32-wasip2`, and try it natively with [`testing`].

#![deny(missing_docs)]

mod aggregate;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod bindings;
pub mod bulk;
mod data;
mod extractor;
mod formatter;
mod function;
#[cfg(feature = "http")]
pub mod http;
mod macros;
mod options;
mod processor;
mod sink;
mod source;
mod state;
pub mod testing;
#[cfg(test)]
mod tests;

pub use aggregate::Aggregate;
#[doc(hidden)]
#[doc(hidden)]
pub use data::Words;
pub use data::nested_order;
pub use data::{
    CivilTime, Column, ColumnParts, Date, Decimal, Field, FieldType, FieldUse, Kind, LocalTime, OwnedValue, Packed,
    PreciseTime, Problem, Row, Table, Time, TimeOfDay, Value, Wanted, Zone,
};
pub use extractor::{
    Batch, Event, Events, Extractor, Framing, FramingDetails, Layout, LengthPrefix, Opened, Record, Request,
};
pub use formatter::{Formatter, Output};
pub use function::{Answer, Answers, Argument, Function};
pub use options::{NoOptions, OptionSpec, OptionType, Setting, read_options};
pub use processor::{Input, Key, Keyed, KeyedProcessor, Plan, Processor, Rows};
pub use sink::{Passing, Sink};
pub use source::{Next, Records, Source, Splits};
pub use state::Saved;

/// Any error. Its text is what the user reads; `?` converts other errors and strings to it.
pub type Error = Box<dyn std::error::Error>;

/// The result of a plugin's method.
pub type Result<T, E = Error> = std::result::Result<T, E>;
