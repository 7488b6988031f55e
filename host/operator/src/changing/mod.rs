//! Operators whose rows come and go.
//!
//! No edge ever takes a row back before it has given it, nor with another time. An operator works on what it has been given
//! when it advances, so the changes of one step meet before anything comes of them.

mod changelog;
mod due_keys;
mod groups;
mod input;
mod join;
mod keyed_rows;
mod ranked;

use anyhow::{Error, anyhow};
pub use changelog::{Changelog, ChangelogSpec, Encoding};
pub use groups::{Groups, GroupsSpec};
pub use input::{InputChanges, InputChangesSpec};
pub use join::{ChangingJoin, ChangingJoinSpec};
use millrace_data::time::Duration;
use millrace_data::{Batch, Origins, Time};
pub use ranked::{Cut, Ranked, RankedSpec, Ranking};

use crate::Data;

/// Its rows, unless there are none. With `is_identified_by_values`, they lose their places in the input, which a
/// row that is taken back would not have.
fn rows_of(data: Data, is_identified_by_values: bool) -> Option<Batch> {
    let Data::Rows(mut batch) = data else { return None };
    if is_identified_by_values {
        batch.origins = Origins::None;
    }
    batch.is_late = false;
    Some(batch).filter(|batch| !batch.table.is_empty())
}

/// A batch in which each row comes once needs no weights.
fn with_weights(batch: Batch, mut weights: Vec<i64>) -> Batch {
    if weights.iter().all(|&weight| weight == 1) {
        weights = Vec::new();
    }
    Batch { weights, ..batch }
}

/// No row comes or goes before this time any more.
fn settled_before(watermark: Time, correct_for: Option<Duration>) -> Time {
    match correct_for {
        _ if watermark == Time::END => Time::END,
        Some(span) if watermark > Time::START => watermark.plus(-span.0),
        _ => Time::START,
    }
}

/// What an operator promises. Without a limit to corrections, a row of any time may change until the end.
fn promise(watermark: Time, correct_for: Option<Duration>) -> Time {
    if correct_for.is_some() || watermark == Time::END { watermark } else { Time::START }
}

fn never_given() -> Error {
    anyhow!(
        "a row is taken back that never came; a plugin's function must always give the same result for the same arguments"
    )
}
