//! The forms that operators' state takes on disk.

mod key_states;
mod keyed;
mod queue;
mod rows;
mod timers;

pub use key_states::{Keyed, Keys, decode_state};
pub use keyed::{ColdKeys, key_entry};
pub use queue::RowQueue;
pub use rows::{RowCodec, RowDecoder, RowMigration, is_marked, save_fields};
pub use timers::Timers;
