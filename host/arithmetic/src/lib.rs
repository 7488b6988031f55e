//! Aggregates, windows, watermarks and indexes, with no I/O, clock or threads.

pub mod aggregate;
pub mod changes;
pub mod join;
pub mod ordered;
pub mod watermark;
pub mod window;
