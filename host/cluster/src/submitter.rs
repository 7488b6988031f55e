//! `host run --nodes`: brings a job to the nodes, and watches them.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossbeam_channel::{Receiver, Sender, select_biased};
use millrace_checkpoint::{BlobStore, Objects, stored};
use millrace_console as console;
use millrace_plan::resume::StartPoint;
use millrace_plan::{InputCatalog, LogicalPlan};
use millrace_plugin::PluginRegistry;
use millrace_runtime::{Outcome, Publishers, Topology};
use parking_lot::Mutex;

use super::Secret;
use super::bridge::bridge;
use super::channel::{self, Channel, HEARTBEAT, Unreachable};
use super::protocol::{Assignment, Digest, Order, Purpose, Reply, receive, send};

/// The error of a node that has died, frozen or been cut off.
#[derive(Debug)]
pub struct Lost(pub String);

impl std::fmt::Display for Lost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "node {} was lost: it has stopped, or cannot be reached", self.0)
    }
}

impl std::error::Error for Lost {}

/// The error of a node that would not, or could not, begin.
#[derive(Debug)]
pub struct Refusal {
    pub node: String,
    cause: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "node {}: {}", self.node, self.cause)
    }
}

impl std::error::Error for Refusal {}

/// What it means that a node cannot be reached.
#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    /// It is a mistake.
    First,
    /// The job has a checkpoint, so the node is lost, unless it answers with a refusal.
    Resume,
    /// The job was running, so the node is lost.
    Restart,
}

/// Whether a node is there, and has the secret.
pub fn answers(address: &str, secret: &Secret) -> bool {
    Channel::dial(address, secret).is_ok()
}

struct Remote {
    address: String,
    id: Digest,
    control: Arc<Mutex<channel::Sender>>,
    replies: Receiver<Reply>,
    /// When it last said anything.
    heard: Arc<Mutex<Instant>>,
}

pub struct Nodes {
    remotes: Vec<Remote>,
    secret: Secret,
    /// Any node's failure goes here, at any time.
    outcome: (Sender<Outcome>, Receiver<Outcome>),
}

impl Nodes {
    /// Nodes save their state in `store`.
    pub fn connect(
        addresses: &[String],
        secret: Secret,
        attempt: Attempt,
        store: Option<Arc<dyn BlobStore>>,
        outcome: (Sender<Outcome>, Receiver<Outcome>),
    ) -> Result<Self> {
        super::stillness::watch();
        let mut remotes = Vec::new();
        for (index, address) in addresses.iter().enumerate() {
            ensure!(!addresses[..index].contains(address), "node {address} is named twice");
            let Channel { mut sender, receiver, socket } = match Channel::dial(address, &secret) {
                Err(error)
                    if attempt == Attempt::Restart || attempt == Attempt::Resume && error.is::<Unreachable>() =>
                {
                    return Err(Lost(address.clone()).into());
                }
                dialled => dialled.with_context(|| format!("node {address}"))?,
            };
            send(&mut sender, &Purpose::Control)?;
            let control = Arc::new(Mutex::new(sender));
            let beating = control.clone();
            thread::spawn(move || {
                while beating.lock().send(&[]).is_ok() {
                    thread::sleep(HEARTBEAT);
                }
            });
            let ((forward, replies), addresses, outcome) =
                (crossbeam_channel::unbounded(), addresses.to_vec(), outcome.0.clone());
            let heard = Arc::new(Mutex::new(Instant::now()));
            let (store, answering, hearing) = (store.clone(), control.clone(), heard.clone());
            thread::spawn(move || {
                let take = |reply| match reply {
                    Reply::Store(request) => {
                        let answer = Order::Stored(request.serve(store.as_deref()));
                        // A node that cannot be told is soon found to be lost.
                        _ = send(&mut *answering.lock(), &answer);
                    }
                    reply => _ = forward.send(reply),
                };
                let failure = listen(receiver, index, &addresses, &hearing, take);
                // An order to a frozen node would wait for ever.
                if failure.downcast_ref().is_some_and(|Lost(node)| *node == addresses[index]) {
                    _ = socket.shutdown(Shutdown::Both);
                }
                _ = outcome.send(Err(failure));
            });
            remotes.push(Remote { address: address.clone(), id: super::secret::random()?, control, replies, heard });
        }
        Ok(Self { remotes, secret, outcome })
    }

    fn reply_of(&self, remote: &Remote) -> Result<Reply> {
        let failure = select_biased! {
            recv(self.outcome.1) -> failure => failure?,
            recv(remote.replies) -> reply => match reply {
                Ok(reply) => return Ok(reply),
                Err(_) => self.outcome.1.recv()?,
            },
        };
        Err(failure.err().context("the job ended before it began")?)
    }

    fn order(&self, remote: &Remote, order: &Order) -> Result<()> {
        send(&mut *remote.control.lock(), order).map_err(|_| Lost(remote.address.clone()).into())
    }

    /// Each node's address, and how long it has been silent.
    pub fn silences(&self) -> impl Iterator<Item = (&str, Duration)> {
        self.remotes.iter().map(|remote| (remote.address.as_str(), remote.heard.lock().elapsed()))
    }

    pub fn fewest_cores(&self) -> Result<usize> {
        self.remotes.iter().try_fold(usize::MAX, |fewest, remote| match self.reply_of(remote)? {
            Reply::Cores(cores) => Ok(fewest.min(cores)),
            _ => bail!("node {} did not say how many cores it has", remote.address),
        })
    }

    /// Returns once every node has accepted the job.
    pub fn assign(
        &self,
        job: &LogicalPlan,
        registry: &PluginRegistry,
        catalog: &InputCatalog,
        start: &StartPoint,
        objects: &Objects,
        topology: Topology,
    ) -> Result<()> {
        let plugins: Vec<_> =
            registry.files.iter().map(|(origin, code)| (origin.clone(), blake3::hash(&code.wasm).into())).collect();
        for (member, remote) in (1..).zip(&self.remotes) {
            let assignment = Assignment {
                id: remote.id,
                job: job.clone(),
                catalog: catalog.clone(),
                start: start.clone(),
                objects: objects.clone(),
                topology: Topology { member, ..topology },
                later: self.remotes[member..].iter().map(|later| (later.address.clone(), later.id)).collect(),
                plugins: plugins.clone(),
            };
            self.order(remote, &Order::Assign(assignment.into()))?;
            let Reply::Lacks(origins) = self.reply_of(remote)? else {
                bail!("node {} did not ask for plugins", remote.address)
            };
            self.order(
                remote,
                &Order::Code(origins.iter().filter_map(|origin| registry.files.get(origin)).cloned().collect()),
            )?;
        }
        self.remotes.iter().try_for_each(|remote| self.reply_of(remote).map(drop))
    }

    /// Starts the nodes, and returns the sockets for this member's engine.
    pub fn start(&self) -> Result<Vec<Option<UnixStream>>> {
        let mut peers = vec![None];
        for remote in &self.remotes {
            self.order(remote, &Order::Start)?;
            let mut channel = Channel::dial(&remote.address, &self.secret).map_err(|_| Lost(remote.address.clone()))?;
            send(&mut channel.sender, &Purpose::Data { job: remote.id, from: 0 })?;
            let ((ours, engines), address, outcome) =
                (UnixStream::pair()?, remote.address.clone(), self.outcome.0.clone());
            bridge(channel, ours, move |socket| {
                std::mem::forget(socket);
                // A node that fails says why on its control channel, which should come first.
                thread::sleep(HEARTBEAT / 4);
                _ = outcome.send(Err(Lost(address).into()));
            })?;
            peers.push(Some(engines));
        }
        Ok(peers)
    }
}

impl Publishers for Nodes {
    fn start_commit(&self, output: usize, state: &stored::Output) -> Result<()> {
        let order = Order::Commit(output, state.clone().into());
        self.remotes.iter().try_for_each(|remote| self.order(remote, &order))
    }

    fn await_commit(&self) -> Result<()> {
        // If a node fails, its cause has become the job's outcome before its replies end.
        self.remotes.iter().try_for_each(|remote| match remote.replies.recv() {
            Ok(Reply::Committed) => Ok(()),
            _ => Err(Lost(remote.address.clone()).into()),
        })
    }
}

/// Hears one node until it fails.
fn listen(
    mut receiver: channel::Receiver,
    index: usize,
    addresses: &[String],
    heard: &Mutex<Instant>,
    take: impl Fn(Reply),
) -> anyhow::Error {
    let (address, mut is_ready) = (&addresses[index], false);
    loop {
        let reply = receive(&mut receiver);
        *heard.lock() = Instant::now();
        match reply {
            Ok(Reply::Alive) => {}
            Ok(Reply::Log(line)) => console::relay(address, &line),
            Ok(Reply::Failed(cause)) if !is_ready => return Refusal { node: address.clone(), cause }.into(),
            Ok(Reply::Failed(cause)) => return anyhow!("node {address}: {cause}"),
            Ok(Reply::Lost(member)) => {
                return Lost(addresses.get(member.wrapping_sub(1)).unwrap_or(address).clone()).into();
            }
            Ok(reply) => {
                is_ready |= matches!(reply, Reply::Ready);
                take(reply);
            }
            Err(_) => return Lost(address.clone()).into(),
        }
    }
}
