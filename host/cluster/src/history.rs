//! The latest things that have happened to a job or to a cluster.

use millrace_console::shortened;
use millrace_data::{Time, Value};
use serde::{Deserialize, Serialize};

const MOST_EVENTS: usize = 30;
const LONGEST_TEXT: usize = 2000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Event {
    time: String,
    text: String,
}

/// Newest first.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<Event>);

impl History {
    pub fn add(&mut self, text: &str) {
        self.0.insert(0, Event { time: Value::Time(Time::now()).to_string(), text: shortened(text, LONGEST_TEXT) });
        self.0.truncate(MOST_EVENTS);
    }
}
