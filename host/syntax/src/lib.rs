//! How SQL is parsed, in queries and in flags alike.

mod dialect;
pub mod interval;
pub mod parse;
pub mod place;
pub mod sugar;
pub mod tree;
pub mod types;
