//! From what a job asks for to what runs, and what a changed job keeps of its checkpoint.

mod catalog;
mod description;
mod explain;
mod large_tables;
pub mod logical;
mod needs;
mod options;
mod physical;
mod planner;
pub mod resume;
mod secrets;
mod signature;
mod timing;
mod typing;
mod upstream;

pub use catalog::{InputCatalog, Inputs, SavedInputs, awaits_first_record};
pub use description::tight_expression;
pub use explain::Notation;
pub use large_tables::MustStream;
pub use logical::LogicalPlan;
pub use options::Options;
pub use physical::{Affinity, Edge, Operation, Output, Placement, Plan, Read, Route, Vertex};
pub use planner::{FieldSearch, Survey, TypeOrigin};
pub use secrets::shown_of;
pub use signature::with_settings;
pub use typing::{Typing, Widened};
