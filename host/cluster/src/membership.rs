//! Who the members are, by gossip. Each counts its own heartbeats, and is alive while the others hear that count rise.
//!
//! Nothing depends on members agreeing: a wrong view costs a restart, and the store decides who may commit.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::channel::PATIENCE;
use super::history::History;
use super::jobs::Listed;

/// How many others a member calls in each turn.
const FAN_OUT: usize = 3;
/// A member that has gone silent is still called for this long, so that a cut in the network heals.
const REMEMBERED: Duration = Duration::from_secs(24 * 3600);
/// A node that cannot join tries every second. Fewer calls than this may be one that was just then stopping.
const PERSISTENT_CALLS: u32 = 3;
const MOST_LEADS: usize = 64;

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Pulse {
    /// When the process began, in milliseconds, so that a new one outranks the old.
    pub began: i64,
    pub count: u64,
    pub is_leaving: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Gossip {
    pub cluster: Option<String>,
    pub members: BTreeMap<String, Pulse>,
    pub jobs: BTreeMap<String, Listed>,
}

/// The cluster, as one node sees it.
#[derive(Serialize)]
pub struct Roster {
    pub name: Option<String>,
    pub own: String,
    pub members: Vec<String>,
    /// Those that have fallen silent without taking leave, each with the seconds since.
    pub lost: Vec<(String, u64)>,
    /// Why calls to or from other nodes keep failing.
    pub turned_away: Vec<String>,
    pub history: History,
}

pub struct Membership {
    pub cluster: Option<String>,
    /// `None` until it has learned by which of its addresses the others know it.
    pub address: Option<String>,
    pub pulse: Pulse,
    /// Each with when its count last rose.
    others: BTreeMap<String, (Pulse, Instant)>,
    /// Addresses that nobody has vouched for, each of which is tried once.
    leads: Vec<String>,
    /// By cause: when the last was, and how many have come in a row.
    failed_calls: BTreeMap<String, (Instant, u32)>,
    /// The other members, as of the last heartbeat.
    present: Vec<String>,
    history: History,
}

impl Membership {
    pub fn new(cluster: Option<String>, address: Option<String>, began: i64) -> Self {
        Self {
            cluster,
            address,
            pulse: Pulse { began, count: 0, is_leaving: false },
            others: BTreeMap::new(),
            leads: Vec::new(),
            failed_calls: BTreeMap::new(),
            present: Vec::new(),
            history: History::default(),
        }
    }

    pub fn roster(&self, own: String) -> Roster {
        let mut members = self.members();
        if !members.contains(&own) {
            members.push(own.clone());
        }
        let mut lost = Vec::new();
        for (address, (pulse, rose)) in &self.others {
            if !pulse.is_leaving && rose.elapsed() >= PATIENCE {
                lost.push((address.clone(), rose.elapsed().as_secs()));
            }
        }
        let persistent = self.failed_calls.iter().filter(|(_, (_, calls))| *calls >= PERSISTENT_CALLS);
        let turned_away = persistent.map(|(cause, _)| cause.clone()).collect();
        Roster { name: self.cluster.clone(), own, members, lost, turned_away, history: self.history.clone() }
    }

    pub fn has_met_none(&self) -> bool {
        self.others.is_empty()
    }

    pub fn note_failed_call(&mut self, cause: String) {
        if self.failed_calls.len() < MOST_LEADS || self.failed_calls.contains_key(&cause) {
            let calls = self.failed_calls.get(&cause).map_or(0, |&(_, calls)| calls).saturating_add(1);
            if calls == PERSISTENT_CALLS {
                self.history.add(&cause);
            }
            self.failed_calls.insert(cause, (Instant::now(), calls));
        }
    }

    fn note_comings_and_goings(&mut self) {
        let mut present = self.members();
        present.retain(|member| self.address.as_ref() != Some(member));
        for member in present.iter().filter(|member| !self.present.contains(member)) {
            self.history.add(&format!("{member} joined."));
        }
        for member in self.present.iter().filter(|member| !present.contains(member)) {
            let has_left = self.others.get(member).is_some_and(|(pulse, _)| pulse.is_leaving);
            self.history.add(&format!("{member} {}.", if has_left { "left" } else { "was lost" }));
        }
        self.present = present;
    }

    fn heard(&self) -> impl Iterator<Item = (&String, Pulse)> {
        let others = self.others.iter().filter(|(_, (_, rose))| rose.elapsed() < PATIENCE);
        others.map(|(address, &(pulse, _))| (address, pulse)).chain(self.address.iter().map(|own| (own, self.pulse)))
    }

    /// Those that can take work, this one among them, in order.
    pub fn members(&self) -> Vec<String> {
        let mut members =
            Vec::from_iter(self.heard().filter(|(_, pulse)| !pulse.is_leaving).map(|(address, _)| address.clone()));
        members.sort();
        members
    }

    pub fn gossip(&self, jobs: BTreeMap<String, Listed>) -> Gossip {
        let members = self.heard().map(|(address, pulse)| (address.clone(), pulse)).collect();
        Gossip { cluster: self.cluster.clone(), members, jobs }
    }

    /// A node that has no name for its cluster takes that of the one it joins.
    pub fn hear(&mut self, gossip: &Gossip) -> Result<()> {
        if let Some(theirs) = &gossip.cluster {
            let ours = self.cluster.get_or_insert_with(|| theirs.clone());
            ensure!(ours == theirs, "it is of the cluster `{theirs}`, and this node of `{ours}`");
        }
        for (address, &pulse) in gossip.members.iter().filter(|(address, _)| self.address.as_ref() != Some(address)) {
            // A clock may have been set back between two runs of a node.
            let is_news = |(known, rose): &(Pulse, Instant)| {
                pulse > *known || pulse.began != known.began && rose.elapsed() >= PATIENCE
            };
            if self.others.get(address).is_none_or(is_news) {
                self.others.insert(address.clone(), (pulse, Instant::now()));
            }
        }
        Ok(())
    }

    pub fn add_lead(&mut self, address: String) {
        let is_known = self.heard().any(|(known, _)| *known == address) || self.leads.contains(&address);
        if !is_known && self.leads.len() < MOST_LEADS {
            self.leads.push(address);
        }
    }

    /// Counts a heartbeat, and picks whom to tell: some that are alive, one that may be again, and the leads.
    pub fn beat(&mut self) -> Vec<String> {
        self.pulse.count += 1;
        self.note_comings_and_goings();
        self.failed_calls.retain(|_, (last, _)| last.elapsed() < PATIENCE);
        self.others.retain(|_, (_, rose)| rose.elapsed() < REMEMBERED);
        let (mut others, chance) = (Vec::from_iter(&self.others), RandomState::new());
        others.sort_by_key(|(address, _)| chance.hash_one(address));
        let (alive, silent): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|(_, (_, rose))| rose.elapsed() < PATIENCE);
        let picked = alive.into_iter().take(FAN_OUT).chain(silent.into_iter().take(1));
        picked.map(|(address, _)| address.clone()).chain(self.leads.drain(..)).collect()
    }
}
