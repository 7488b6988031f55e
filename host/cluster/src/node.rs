//! `host node`: listens, keeps in touch with the other members, and hands over before it goes.

use std::collections::{BTreeSet, HashMap};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use millrace_console as console;
use millrace_data::Time;
use parking_lot::Mutex;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use super::channel::{Channel, HEARTBEAT, Unreachable, WrongSecret};
use super::jobs::{Catalog, Snapshot, Status};
use super::membership::{Gossip, Membership, Roster};
use super::multicast::Beacon;
use super::protocol::{Answer, Digest, Purpose, receive, send};
use super::session::Session;
use super::{Discovery, Policy, Secret};

/// Connections that have yet to prove the secret. More are turned away until these time out.
const MOST_STRANGERS: usize = 256;
const HANDOVER_PATIENCE: Duration = Duration::from_secs(80);

#[derive(clap::Args)]
#[group(skip)]
pub struct NodeArguments {
    /// The address to listen on [default: 127.0.0.1:7411; with --cluster, 0.0.0.0:7411]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The address by which other members reach this one [default: the one that it first meets them on]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    #[command(flatten)]
    discovery: Discovery,
    #[command(flatten)]
    policy: Policy,
}

pub(super) struct Node {
    pub secret: Secret,
    pub policy: Policy,
    pub plugins: Mutex<HashMap<Digest, Vec<u8>>>,
    pub sessions: Mutex<HashMap<Digest, Arc<Session>>>,
    pub catalog: Catalog,
    /// The jobs that a user has just asked this node to start or stop.
    pub claims: Mutex<BTreeSet<String>>,
    /// The latest of each job that it coordinates.
    pub pages: Mutex<HashMap<String, Snapshot>>,
    listens_on: SocketAddr,
    membership: Mutex<Membership>,
    strangers: AtomicUsize,
    /// For each job that runs here, whether it was submitted.
    places: Mutex<Vec<bool>>,
}

/// One of a node's `--max-jobs`.
pub(super) struct Place<'a>(&'a Node, bool);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut places = self.0.places.lock();
        if let Some(index) = places.iter().position(|&is_submitted| is_submitted == self.1) {
            places.swap_remove(index);
        }
    }
}

/// A node, for its status page.
#[derive(Clone)]
pub struct NodeView(Arc<Node>);

impl NodeView {
    pub fn roster(&self) -> Roster {
        let own = self.0.own_and_other_members().0;
        self.0.membership.lock().roster(own)
    }

    /// It reads every job's store.
    pub fn jobs(&self) -> Vec<(String, Status)> {
        self.0.jobs()
    }

    /// It may wait for another node.
    pub fn snapshot(&self, name: &str, status: &Status) -> Option<Snapshot> {
        self.0.snapshot(name, status)
    }
}

/// Returns once the node has left. `show` is called before it takes any job.
pub fn serve(
    NodeArguments { listen, advertise, discovery, policy }: NodeArguments,
    show: impl FnOnce(NodeView) -> Result<()>,
) -> Result<()> {
    let (secret, policy) = (discovery.secret()?, policy.anchored()?);
    let listen =
        listen.as_deref().unwrap_or(if discovery.cluster.is_some() { "0.0.0.0:7411" } else { "127.0.0.1:7411" });
    let listener = TcpListener::bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
    let (listens_on, mut signals) = (listener.local_addr()?, Signals::new([SIGTERM])?);
    // With --join, a name only keeps clusters apart.
    let name = discovery.cluster.as_ref().filter(|_| discovery.join.is_empty());
    let beacon = name.map(|name| Beacon::open(name, &secret).map(Arc::new)).transpose()?;
    let address = advertise.or((!listens_on.ip().is_unspecified()).then(|| listens_on.to_string()));
    let membership = Membership::new(discovery.cluster.clone(), address, Time::now().0).into();
    let (plugins, sessions, catalog, claims, pages, strangers, places) = Default::default();
    let node = Arc::new(Node {
        secret,
        policy,
        plugins,
        sessions,
        catalog,
        claims,
        pages,
        listens_on,
        membership,
        strangers,
        places,
    });
    show(NodeView(node.clone()))?;
    console::line(&format!("listening on {listens_on}"));
    node.load_jobs();

    if let Some((node, beacon)) = beacon.clone().map(|beacon| (node.clone(), beacon)) {
        thread::spawn(move || {
            loop {
                beacon
                    .hear(HEARTBEAT)
                    .into_iter()
                    .for_each(|address| node.membership.lock().add_lead(address.to_string()));
            }
        });
    }
    let (seeking, beating, accepting) = (node.clone(), node.clone(), node.clone());
    // A name may take long to look up, and heartbeats must not wait for that.
    every(HEARTBEAT, move || discovery.seeds().into_iter().for_each(|seed| seeking.membership.lock().add_lead(seed)));
    every(HEARTBEAT / 2, move || {
        if let Some(beacon) = &beacon {
            beacon.announce(listens_on.port());
        }
        beating.call_some();
    });
    thread::spawn(move || accepting.accept(&listener));
    signals.forever().next();
    node.leave();
    Ok(())
}

fn every(pause: Duration, mut work: impl FnMut() + Send + 'static) {
    thread::spawn(move || {
        loop {
            work();
            thread::sleep(pause);
        }
    });
}

impl Node {
    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        for socket in listener.incoming() {
            match socket {
                Ok(socket) if self.strangers.load(Ordering::Relaxed) < MOST_STRANGERS => {
                    self.strangers.fetch_add(1, Ordering::Relaxed);
                    let node = self.clone();
                    if thread::Builder::new().spawn(move || node.greet(socket)).is_err() {
                        self.strangers.fetch_sub(1, Ordering::Relaxed);
                    }
                }
                Ok(_) => {}
                // Out of files, perhaps, until a connection times out.
                Err(_) => thread::sleep(HEARTBEAT / 10),
            }
        }
    }

    fn greet(self: &Arc<Self>, socket: TcpStream) -> Result<()> {
        let peer = socket.peer_addr();
        let channel = Channel::accept(socket, &self.secret);
        self.strangers.fetch_sub(1, Ordering::Relaxed);
        if let (Err(error), Ok(peer)) = (&channel, &peer)
            && error.is::<WrongSecret>()
        {
            self.membership.lock().note_failed_call(format!("A caller at {}: {error}.", peer.ip()));
        }
        let (mut channel, peer) = (channel?, peer?);
        self.learn_own_address(&channel)?;
        match receive(&mut channel.receiver)? {
            Purpose::Control => self.serve_job(channel, peer),
            Purpose::Data { job, from } => {
                let session = self.sessions.lock().get(&job).cloned();
                session.context("there is no such job")?.connect(from, channel)
            }
            Purpose::Gossip(gossip) => {
                let heard = self.hear(gossip);
                send(&mut channel.sender, &self.gossip()).and(heard)
            }
            Purpose::Request(request) => {
                let answer = self.answer(request).unwrap_or_else(|error| Answer::Refused(format!("{error:#}")));
                send(&mut channel.sender, &answer)
            }
        }
    }

    pub(super) fn members(self: &Arc<Self>) -> Answer {
        // Another member may have just met a new one.
        self.spread_news();
        let membership = self.membership.lock();
        Answer::Members(membership.cluster.clone(), membership.members())
    }

    /// Loopback serves only until another machine is met.
    fn learn_own_address(&self, channel: &Channel) -> Result<()> {
        let (own, known) = (
            SocketAddr::new(channel.socket.local_addr()?.ip(), self.listens_on.port()),
            &mut self.membership.lock().address,
        );
        let is_local = |address: &String| address.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback());
        if self.listens_on.ip().is_unspecified() && known.as_ref().is_none_or(is_local) {
            *known = Some(own.to_string());
        }
        Ok(())
    }

    fn gossip(&self) -> Gossip {
        let jobs = self.catalog.all();
        self.membership.lock().gossip(jobs)
    }

    fn hear(self: &Arc<Self>, gossip: Gossip) -> Result<()> {
        self.membership.lock().hear(&gossip)?;
        gossip.jobs.into_iter().for_each(|(name, listed)| self.learn_of_job(&name, listed, false));
        Ok(())
    }

    /// Each on a thread of its own, since one that is frozen takes long not to answer.
    fn call(self: &Arc<Self>, addresses: Vec<String>) -> Vec<thread::JoinHandle<()>> {
        let call = |address: String| {
            let node = self.clone();
            thread::Builder::new().spawn(move || {
                if let Err(error) = node.exchange_gossip(&address) {
                    console::warn_once(&format!("node {address}: {error:#}"));
                    let mut membership = node.membership.lock();
                    // A member that was lost is shown as such, and one seed that answers is enough.
                    if !error.is::<Unreachable>() || membership.has_met_none() {
                        membership.note_failed_call(format!("Node {address}: {error}."));
                    }
                }
            })
        };
        addresses.into_iter().flat_map(call).collect()
    }

    fn call_some(self: &Arc<Self>) {
        let picked = self.membership.lock().beat();
        self.call(picked);
    }

    fn exchange_gossip(self: &Arc<Self>, address: &str) -> Result<()> {
        let mut channel = Channel::dial(address, &self.secret)?;
        self.learn_own_address(&channel)?;
        send(&mut channel.sender, &Purpose::Gossip(self.gossip()))?;
        self.hear(receive(&mut channel.receiver).ok().context("it hung up")?)
    }

    /// Gossips with every member at once, so that news outlives this one. It does not wait long for any.
    pub(super) fn spread_news(self: &Arc<Self>) {
        let (calls, started) = (self.call(self.own_and_other_members().1), Instant::now());
        while started.elapsed() < HEARTBEAT && !calls.iter().all(thread::JoinHandle::is_finished) {
            thread::sleep(HEARTBEAT / 200);
        }
    }

    pub(super) fn own_and_other_members(&self) -> (String, Vec<String>) {
        let membership = self.membership.lock();
        let (own, mut others) =
            (membership.address.clone().unwrap_or(self.listens_on.to_string()), membership.members());
        others.retain(|member| *member != own);
        (own, others)
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.membership.lock().pulse.is_leaving
    }

    pub(super) fn has_room(&self) -> bool {
        self.places.lock().len() < self.policy.max_jobs
    }

    pub(super) fn take_place(&self, is_submitted: bool) -> Option<Place<'_>> {
        let (is_leaving, mut places) = (self.is_leaving(), self.places.lock());
        if is_leaving || places.len() >= self.policy.max_jobs {
            return None;
        }
        places.push(is_submitted);
        Some(Place(self, is_submitted))
    }

    /// Submitted jobs save, and go on without this node.
    fn leave(self: &Arc<Self>) {
        self.membership.lock().pulse.is_leaving = true;
        self.spread_news();
        let started = Instant::now();
        while self.places.lock().contains(&true) && started.elapsed() < HANDOVER_PATIENCE {
            thread::sleep(HEARTBEAT / 20);
        }
        console::line("this node has left");
    }
}
