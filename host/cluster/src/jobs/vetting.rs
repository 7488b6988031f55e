//! Asks a member whether it sees a job's store, before the job is stopped to take it in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Secret;
use crate::client::ask;
use crate::protocol::{Answer, Purpose, Request};

/// A folder may be mounted after its node has started.
const ASK_AGAIN: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub enum Fitness {
    Unknown,
    Fit,
    Unfit(String),
}

/// With when it last answered, unless it is being asked.
type Vetted = (Fitness, Option<Instant>);

pub struct Vetting {
    /// As the job names it.
    store: PathBuf,
    secret: Secret,
    members: Arc<Mutex<BTreeMap<String, Vetted>>>,
}

impl Vetting {
    pub fn new(store: &Path, secret: &Secret) -> Self {
        Self { store: store.into(), secret: secret.clone(), members: Arc::default() }
    }

    /// It never waits. A member that has the store sees this lease, or a later one.
    pub fn fitness(&self, member: &str, lease: u64) -> Fitness {
        let mut members = self.members.lock();
        let is_new = !members.contains_key(member);
        let (standing, answered) = members.entry(member.into()).or_insert((Fitness::Unknown, None));
        if is_new || answered.take_if(|when| *standing != Fitness::Fit && when.elapsed() > ASK_AGAIN).is_some() {
            let (member, secret, members) = (member.to_owned(), self.secret.clone(), self.members.clone());
            let request = Purpose::Request(Request::RequireStore(self.store.clone(), lease));
            thread::spawn(move || {
                // One that cannot be reached is found to be lost soon enough.
                let standing = match ask(&member, &secret, &request) {
                    Ok(Answer::Refused(cause)) => Fitness::Unfit(cause),
                    _ => Fitness::Fit,
                };
                members.lock().insert(member, (standing, Some(Instant::now())));
            });
        }
        standing.clone()
    }

    /// It may come back as another process, with other folders.
    pub fn forget(&self, member: &str) {
        self.members.lock().remove(member);
    }
}
