//! Putting rows in order, and what is remembered of each key as they pass.

mod cutoffs;
mod keys;
mod order;
mod queue;
mod results;
mod seen;
mod sorting;

pub use cutoffs::Cutoffs;
pub use keys::RecentKeys;
pub use order::{RowOrder, SortKey};
pub use queue::{Feed, OrderedQueue};
pub use results::{Order, Top};
pub use seen::SeenKeys;
