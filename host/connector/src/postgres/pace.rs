//! Has the readers of one database's tables pause at the same places in its log.
//!
//! Whether the job is at such a place is told from the positions of the chunks that it has taken. This only sees to it
//! that one comes soon: no reader goes beyond the last transaction that any has given, until all have come that far.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
struct State {
    /// How far each reader's chunks have come. `None` once it is gone.
    reached: Vec<Option<u64>>,
    /// Just after the last transaction that any has begun to give.
    given: u64,
}

#[derive(Clone, Default)]
pub struct Pace(Arc<(Mutex<State>, Condvar)>);

impl Pace {
    pub fn join(&self) -> Paced {
        let reached = &mut self.0.0.lock().reached;
        reached.push(Some(0));
        Paced { pace: self.clone(), index: reached.len() - 1, leads: false }
    }
}

/// One reader's part in it.
pub struct Paced {
    pace: Pace,
    index: usize,
    /// It is choosing the next place, which will be the end of its chunk.
    leads: bool,
}

impl Paced {
    pub fn has_company(&self) -> bool {
        self.pace.0.0.lock().reached.len() > 1
    }

    /// Takes the position of the reader's last chunk, which the job now has.
    pub fn note(&mut self, reached: u64, given: u64) {
        let (state, changed) = &*self.pace.0;
        let mut state = state.lock();
        (state.reached[self.index], state.given, self.leads) = (Some(reached), state.given.max(given), false);
        changed.notify_all();
    }

    /// Whether the reader may begin the transaction that commits at a position, if need be after waiting.
    pub fn admits(&mut self, commit: u64, patience: Duration) -> bool {
        let (state, changed) = &*self.pace.0;
        let mut state = state.lock();
        let must_wait = |state: &mut State| {
            commit >= state.given && state.reached.iter().flatten().any(|&reached| reached < state.given)
        };
        if !self.leads && state.reached.len() > 1 {
            changed.wait_while_for(&mut state, must_wait, patience);
            if must_wait(&mut state) {
                return false;
            }
        }
        if commit >= state.given {
            (state.given, self.leads) = (commit + 1, true);
            changed.notify_all();
        }
        true
    }
}

impl Drop for Paced {
    fn drop(&mut self) {
        self.pace.0.0.lock().reached[self.index] = None;
    }
}
