//! What workers send each other.

use serde::{Deserialize, Serialize};

use super::report::Report;
use crate::table::{Batch, Time};
use crate::window::Partials;

#[derive(Clone, Serialize, Deserialize)]
pub enum Data {
    Rows(Batch),
    Partials(Partials),
}

impl Data {
    pub fn len(&self) -> usize {
        match self {
            Self::Rows(batch) => batch.table.len(),
            Self::Partials(partials) => partials.len(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Message {
    Data {
        edge: usize,
        data: Data,
    },
    /// It takes effect when its round is complete.
    Watermark {
        edge: usize,
        sender: usize,
        time: Time,
    },
    /// Every worker sends every other one in each round, which is how they learn that it has begun.
    Status {
        sender: usize,
        status: Status,
        clock: Time,
        /// The bytes that its node has sent to others since it last said.
        sent: u64,
    },
    /// Goes to the job's first worker, before the status of its round.
    Report(Box<Report>),
    /// Carries the first worker's clock for early results through the levels, so that all act on it in the same round.
    Tick {
        clock: Time,
    },
}

/// A message with the worker that it is for.
pub type Envelope = (usize, Message);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The lowest watermark among the active splits of its node.
    pub slowest: Option<Time>,
    pub has_read_all: bool,
    pub has_finished: bool,
    /// It has results to emit that did not fit in a round, so no more should be read.
    pub has_backlog: bool,
    pub state_size: usize,
    /// From the first worker: read no more, and end the input.
    pub stop: bool,
    /// From the first worker: read no more for now, and copy the state once this round is complete.
    pub barrier: Option<u64>,
}
