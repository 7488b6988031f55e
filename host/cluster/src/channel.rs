//! An encrypted connection whose two ends have proved that they hold the secret.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use snow::{HandshakeState, StatelessTransportState};

use super::Secret;

const NOISE: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// A handshake message is an ephemeral key and a tag.
const HANDSHAKE_BYTES: usize = 48;
const TAG_BYTES: usize = 16;
pub const LONGEST_FRAME: usize = u16::MAX as usize - TAG_BYTES;
/// Each end of a channel speaks this often, and is lost after a silence of `PATIENCE`.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
pub const PATIENCE: Duration = Duration::from_secs(6);
/// Members exchange bincode, so they must be built from the same source.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (build ", env!("MILLRACE_BUILD"), ")");

/// Marks the error of a member that is not there, as against one that refuses.
#[derive(Debug)]
pub struct Unreachable(&'static str);

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

/// Marks the error of a caller whose greeting was whole, and not made with the secret.
#[derive(Debug)]
pub struct WrongSecret;

impl std::fmt::Display for WrongSecret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it does not have this node's secret; give every member the same --secret-file")
    }
}

pub struct Sender {
    socket: TcpStream,
    cipher: Arc<StatelessTransportState>,
    nonce: u64,
    frame: Vec<u8>,
}

pub struct Receiver {
    socket: BufReader<TcpStream>,
    cipher: Arc<StatelessTransportState>,
    nonce: u64,
    sealed: Vec<u8>,
    opened: Vec<u8>,
    unread: std::ops::Range<usize>,
}

pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
    /// For shutting it down.
    pub socket: TcpStream,
}

impl Channel {
    pub fn dial(address: &str, secret: &Secret) -> Result<Self> {
        let mut attempt = Err(io::Error::other("the name has no address"));
        for address in address.to_socket_addrs().context("expected HOST:PORT")? {
            attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE / 2));
        }
        Self::open(attempt.context(Unreachable("cannot connect; is `host node` running there?"))?, secret, true)
    }

    pub fn accept(socket: TcpStream, secret: &Secret) -> Result<Self> {
        Self::open(socket, secret, false)
    }

    fn open(socket: TcpStream, secret: &Secret, is_dialling: bool) -> Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let builder = snow::Builder::new(NOISE.parse()?).psk(0, &secret.key)?;
        let mut noise = if is_dialling { builder.build_initiator()? } else { builder.build_responder()? };
        shake_hands(&mut noise, &socket).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => anyhow!(Unreachable("it does not answer")),
            io::ErrorKind::Other if !is_dialling => anyhow!(WrongSecret),
            _ => anyhow!(
                "it does not have the secret in {}; give every member the same --secret-file",
                secret.path.display()
            ),
        })?;
        let cipher = Arc::new(noise.into_stateless_transport_mode()?);
        let buffer = || vec![0; 2 + usize::from(u16::MAX)];
        let mut sender = Sender { socket: socket.try_clone()?, cipher: cipher.clone(), nonce: 0, frame: buffer() };
        let reader = BufReader::new(socket.try_clone()?);
        let mut receiver =
            Receiver { socket: reader, cipher, nonce: 0, sealed: buffer(), opened: buffer(), unread: 0..0 };
        // This first frame is the same in every release. It also shows that the handshake was no replay.
        sender.send(VERSION.as_bytes())?;
        let version = String::from_utf8_lossy(receiver.receive()?).into_owned();
        ensure!(
            version == VERSION,
            "it runs Millrace {version}, and this is {VERSION}; install the same one on every member"
        );
        Ok(Self { sender, receiver, socket })
    }
}

fn shake_hands(noise: &mut HandshakeState, mut socket: &TcpStream) -> io::Result<()> {
    let mut message = [0; HANDSHAKE_BYTES];
    while !noise.is_handshake_finished() {
        if noise.is_my_turn() {
            noise.write_message(&[], &mut message).map_err(io::Error::other)?;
            socket.write_all(&message)?;
        } else {
            socket.read_exact(&mut message)?;
            noise.read_message(&message, &mut []).map_err(io::Error::other)?;
        }
    }
    Ok(())
}

impl Sender {
    /// Sends one frame. An empty one is a heartbeat.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = self.cipher.write_message(self.nonce, bytes, &mut self.frame[2..]).map_err(io::Error::other)?;
        self.nonce += 1;
        self.frame[..2].copy_from_slice(&(length as u16).to_be_bytes());
        self.socket.write_all(&self.frame[..2 + length])
    }
}

impl Write for Sender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(LONGEST_FRAME);
        self.send(&bytes[..length]).map(|()| length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Receiver {
    pub fn receive(&mut self) -> io::Result<&[u8]> {
        let mut length = [0; 2];
        self.socket.read_exact(&mut length)?;
        let sealed = &mut self.sealed[..u16::from_be_bytes(length).into()];
        self.socket.read_exact(sealed)?;
        let length = self.cipher.read_message(self.nonce, sealed, &mut self.opened).map_err(io::Error::other)?;
        self.nonce += 1;
        Ok(&self.opened[..length])
    }
}

impl Read for Receiver {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            self.unread = 0..self.receive()?.len();
        }
        let length = (&self.opened[self.unread.clone()]).read(buffer)?;
        self.unread.start += length;
        Ok(length)
    }
}
