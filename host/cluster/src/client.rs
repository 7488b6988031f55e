//! A cluster, as a user's command finds it and asks things of it.

use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use millrace_console::{self as console, count};

use super::Secret;
use super::channel::{Channel, HEARTBEAT, PATIENCE};
use super::jobs::{Status, Submission};
use super::multicast::Beacon;
use super::protocol::{Answer, Purpose, Request, receive, send};

/// An answer may wait for a store.
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);
const UNEXPECTED: &str = "the node gave another kind of answer";

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Discovery {
    /// Find the nodes of this name on the local network, by multicast
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub cluster: Option<String>,

    /// Find the nodes through any one of them, or through a DNS name that has several addresses
    #[arg(long, value_name = "ADDR,…", value_delimiter = ',', help_heading = "Cluster")]
    pub join: Vec<String>,

    /// The secret that members share [default: one in your configuration folder]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub secret_file: Option<PathBuf>,
}

impl Discovery {
    pub fn is_asked_for(&self) -> bool {
        self.cluster.is_some() || !self.join.is_empty()
    }

    pub fn secret(&self) -> Result<Secret> {
        Secret::load(self.secret_file.as_deref())
    }

    /// The addresses that `--join` has now. A name that has none stays as it is, and its error comes when it is called.
    pub(super) fn seeds(&self) -> Vec<String> {
        let resolve = |name: &String| match name.to_socket_addrs() {
            Ok(addresses) => addresses.map(|address| address.to_string()).collect(),
            Err(_) => vec![name.clone()],
        };
        self.join.iter().flat_map(resolve).collect()
    }

    pub fn find(&self) -> Result<Cluster> {
        let (secret, mut failure) = (self.secret()?, None);
        let mut try_node = |address: String| {
            let found = Cluster::through(&address, &secret, self.cluster.as_ref());
            found.map_err(|error| failure = Some(error.context(format!("node {address}")))).ok()
        };
        if let Some(cluster) = self.seeds().into_iter().find_map(&mut try_node) {
            return Ok(cluster);
        }
        if let (Some(name), []) = (&self.cluster, &self.join[..]) {
            let (beacon, started) = (Beacon::open(name, &secret)?, Instant::now());
            while started.elapsed() < PATIENCE {
                if let Some(cluster) = beacon.hear(HEARTBEAT).and_then(|address| try_node(address.to_string())) {
                    return Ok(cluster);
                }
            }
            failure.get_or_insert(anyhow!(
                "no node of the cluster `{name}` with this secret was heard; name one with --join"
            ));
        }
        Err(failure.context("name the cluster with --cluster NAME or --join ADDR")?)
    }
}

pub struct Cluster {
    secret: Secret,
    /// The node that was found, and then the others, any of which can answer.
    contacts: Vec<String>,
}

pub(crate) fn ask(address: &str, secret: &Secret, purpose: &Purpose) -> Result<Answer> {
    let mut channel = Channel::dial(address, secret)?;
    channel.socket.set_read_timeout(Some(ANSWER_PATIENCE))?;
    send(&mut channel.sender, purpose)?;
    receive(&mut channel.receiver).context("it does not answer; it may be waiting for a job's store")
}

impl Cluster {
    fn through(address: &str, secret: &Secret, name: Option<&String>) -> Result<Self> {
        let Answer::Members(cluster, members) = ask(address, secret, &Purpose::Request(Request::Members))? else {
            bail!(UNEXPECTED)
        };
        ensure!(name.is_none() || name == cluster.as_ref(), "it is of another cluster");
        Ok(Self { secret: secret.clone(), contacts: [vec![address.into()], members].concat() })
    }

    fn ask(&mut self, request: Request) -> Result<Answer> {
        let (purpose, mut tries) = (Purpose::Request(request), self.contacts.len());
        loop {
            match ask(&self.contacts[0], &self.secret, &purpose) {
                Ok(Answer::Refused(cause)) => bail!("{cause}"),
                Err(_) if tries > 1 => self.contacts.rotate_left(1),
                answer => return answer.with_context(|| format!("node {}", self.contacts[0])),
            }
            tries -= 1;
        }
    }

    /// Waits until there are at least so many.
    pub fn members(&mut self, least: usize) -> Result<Vec<String>> {
        loop {
            let Answer::Members(_, members) = self.ask(Request::Members)? else { bail!(UNEXPECTED) };
            if members.len() >= least {
                return Ok(members);
            }
            console::warn_once(&format!(
                "waiting for {}; the cluster has {}",
                count(least as u64, "node"),
                members.len()
            ));
            thread::sleep(HEARTBEAT / 4);
        }
    }

    pub fn jobs(&mut self) -> Result<Vec<(String, Status)>> {
        if let Answer::Jobs(jobs) = self.ask(Request::Jobs)? { Ok(jobs) } else { bail!(UNEXPECTED) }
    }

    pub fn log(&mut self, name: &str) -> Result<Vec<String>> {
        if let Answer::Log(lines) = self.ask(Request::Log(name.into()))? { Ok(lines) } else { bail!(UNEXPECTED) }
    }

    /// Returns the submission's id.
    pub fn submit(&mut self, name: &str, submission: Submission) -> Result<u64> {
        if let Answer::Accepted(id) = self.ask(Request::Submit(name.into(), submission.into()))? {
            Ok(id)
        } else {
            bail!(UNEXPECTED)
        }
    }

    /// Returns the id of the submission that is to stop.
    pub fn stop(&mut self, name: &str) -> Result<u64> {
        if let Answer::Accepted(id) = self.ask(Request::Stop(name.into()))? { Ok(id) } else { bail!(UNEXPECTED) }
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.ask(Request::Remove(name.into())).map(drop)
    }

    pub fn await_status(
        &mut self,
        name: &str,
        submission: u64,
        mut is_awaited: impl FnMut(&Status) -> bool,
    ) -> Result<Status> {
        loop {
            if let Some((_, status)) = self.jobs()?.into_iter().find(|(own, _)| own == name) {
                ensure!(status.submission <= submission, "`{name}` has been submitted again meanwhile");
                if status.submission == submission && is_awaited(&status) {
                    return Ok(status);
                }
            }
            thread::sleep(HEARTBEAT / 10);
        }
    }
}
