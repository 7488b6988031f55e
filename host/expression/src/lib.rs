//! Types and evaluates SQL expressions.
//!
//! An [`Expression`] is a tree that names its columns, and knows nothing of their types (`tree`). Given those,
//! [`Program::compile`] gives each part one type, and turns a chain of steps into a flat list of instructions (`bind`).
//! [`Program::run`] works each instruction out for a whole table (`evaluate`). What an instruction means for one value
//! is in `functions`; a loop in `evaluate` is only ever a faster way to the same result.

mod bind;
mod evaluate;
mod functions;
mod instruction;
mod program;
mod schedule;
mod tree;

pub use functions::time_patterns::from_either as reading_pattern;
pub use program::{Evaluated, Program, Step, StepMistake};
pub use tree::{Expression, function_names, function_usages, is_function, names_of_range, no_such_function};
