//! The other systems that this process is waiting for now, and on behalf of which of its job's outputs.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A system that answers at the next try was not worth a word.
const BRIEF_OUTAGE: Duration = Duration::from_secs(1);
const BRIEF_CALL: Duration = Duration::from_secs(4);

type Slot = Arc<Mutex<Option<Wait>>>;

static ALL: Mutex<Vec<Weak<Mutex<Option<Wait>>>>> = Mutex::new(Vec::new());

thread_local! {
    /// The call to an output that this thread is in.
    static CALL: Slot = listed();
}

#[derive(Clone)]
pub struct Wait {
    pub since: Instant,
    /// The latest failure. `None` for a call that has yet to return.
    pub cause: Option<String>,
    /// Its index among the plan's.
    pub output: Option<usize>,
}

fn listed() -> Slot {
    let (slot, mut all) = (Slot::default(), ALL.lock());
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(&slot));
    slot
}

/// It is listed from its first cause until it is dropped.
#[derive(Default)]
pub struct Outage(Option<Slot>);

impl Outage {
    pub fn note(&mut self, cause: String) {
        let output = CALL.with(|call| call.lock().as_ref()?.output);
        let mut wait = self.0.get_or_insert_with(listed).lock();
        wait.get_or_insert_with(|| Wait { since: Instant::now(), cause: None, output }).cause = Some(cause);
    }
}

/// Has a call, and any outage that it meets, counted against an output.
pub fn on_behalf_of<T>(output: Option<usize>, call: impl FnOnce() -> T) -> T {
    if output.is_none() {
        return call();
    }
    let outer = CALL.with(|slot| slot.lock().replace(Wait { since: Instant::now(), cause: None, output }));
    let answer = call();
    CALL.with(|slot| *slot.lock() = outer);
    answer
}

/// Those that are worth a word: first those that have causes, and of either kind the longest.
pub fn outages() -> Vec<Wait> {
    let mut all = Vec::from_iter(ALL.lock().iter().filter_map(|slot| slot.upgrade()?.lock().clone()));
    all.retain(|wait| wait.since.elapsed() > if wait.cause.is_some() { BRIEF_OUTAGE } else { BRIEF_CALL });
    all.sort_by_key(|wait| (wait.cause.is_none(), wait.since));
    all
}
