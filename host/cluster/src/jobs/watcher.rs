//! Watches one job's store, and takes the job up when nobody has it.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_console as console;

use super::Status;
use super::supervisor::Supervisor;
use crate::channel::{HEARTBEAT, PATIENCE};
use crate::node::Node;

/// By then, the other members have given the silent one up too.
const LEASE_TIME: Duration = PATIENCE.saturating_add(HEARTBEAT);
/// A job that has ended is looked at only this often, unless there is word of a change.
const REST: Duration = Duration::from_secs(60);

struct Watcher {
    node: Arc<Node>,
    name: String,
    /// The lease and the status, and since when they have been so.
    seen: Option<((u64, Status), Instant)>,
}

pub fn start(node: Arc<Node>, name: String) {
    thread::spawn(move || {
        let mut watcher = Watcher { node, name, seen: None };
        loop {
            let listed = watcher.node.catalog.get(&watcher.name);
            let pause = watcher.look().unwrap_or_else(|error| {
                console::warn_once(&format!("this node cannot take up job `{}`: {error:#}", watcher.name));
                HEARTBEAT
            });
            let started = Instant::now();
            while started.elapsed() < pause && watcher.node.catalog.get(&watcher.name) == listed {
                thread::sleep(HEARTBEAT / 20);
            }
        }
    });
}

impl Watcher {
    /// Returns how long to wait before the next look.
    fn look(&mut self) -> Result<Duration> {
        if self.node.catalog.get(&self.name).is_none() {
            return Ok(REST);
        }
        let (records, is_claimed) = (self.node.records(&self.name)?, self.node.claims.lock().remove(&self.name));
        // Its folder may be mounted at any moment.
        let Some(wish) = records.wish()? else { return Ok(PATIENCE) };
        let (lease, status) = (records.store.lease()?, records.status()?);
        if status.submission == wish.submission && status.state.has_ended() {
            return Ok(REST);
        }
        let now = (lease, status.clone());
        self.seen.take_if(|(before, _)| *before != now);
        let still_for = self.seen.get_or_insert_with(|| (now, Instant::now())).1.elapsed();
        let is_free = status.lease == lease && status.nodes.is_empty();
        // The node that was asked goes first, so that the user hears of its refusal.
        let is_due = if is_free { is_claimed || still_for > HEARTBEAT / 4 } else { still_for > LEASE_TIME };
        if is_due
            && let Some(_place) = self.node.take_place(true)
            && let Some(lease) = records.store.take_lease_after(lease)?
        {
            console::line(&format!("this node coordinates job `{}`", self.name));
            let cause = (!is_free).then(|| {
                format!("its coordinator, {}, was lost", status.nodes.first().map_or("a node", String::as_str))
            });
            let supervised = Supervisor::new(&self.node, records, Status { lease, ..status })?.run(cause);
            console::line(&format!("this node no longer coordinates job `{}`", self.name));
            self.seen = None;
            supervised?;
        }
        Ok(HEARTBEAT / 2)
    }
}
