//! A connection that can stream a query's rows and the server's log. tokio-postgres has no replication mode.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use millrace_remote::Failure;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::connect::Connector;
use crate::errors::refusal;

/// How long a read waits, so that the reader can tend its slot meanwhile.
const PATIENCE: Duration = Duration::from_millis(200);
const READ_AT_ONCE: usize = 256 << 10;
const LARGEST_MESSAGE: usize = 256 << 20;
/// They decide how values are spelled, in a query's rows and in the log alike.
const SETTINGS: [(&str, &str); 6] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "iso_8601"),
    ("TimeZone", "UTC"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
];

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

pub struct Message {
    pub tag: u8,
    pub body: Bytes,
}

pub struct Wire {
    stream: Box<dyn Stream>,
    unread: BytesMut,
    block: Vec<u8>,
}

fn lost(error: impl Into<anyhow::Error>) -> Failure {
    Failure::Transient(error.into())
}

pub fn damaged() -> Failure {
    anyhow!("the server has sent a message that cannot be read").into()
}

fn open_tcp(connector: &Connector, config: &Config, host: &str, port: u16) -> Result<Box<dyn Stream>, Failure> {
    let mut attempts = (host, port)
        .to_socket_addrs()
        .map_err(lost)?
        .map(|address| TcpStream::connect_timeout(&address, connector.timeout));
    let first = attempts.next().with_context(|| format!("{host} has no address"))?;
    let mut tcp = first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error))).map_err(lost)?;
    tcp.set_nodelay(true).and(tcp.set_read_timeout(Some(connector.timeout))).map_err(lost)?;
    let mut answer = [b'N'];
    if config.get_ssl_mode() != SslMode::Disable {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        tcp.write_all(&request).and_then(|()| tcp.read_exact(&mut answer)).map_err(lost)?;
    }
    let socket = tcp.try_clone().map_err(lost)?;
    let stream: Box<dyn Stream> = match (answer, config.get_ssl_mode()) {
        ([b'S'], _) => Box::new(connector.tls.connect(host, tcp)?),
        (_, SslMode::Require) => return Err(anyhow!("the server does not support TLS").into()),
        _ => Box::new(tcp),
    };
    socket.set_read_timeout(Some(PATIENCE)).map_err(lost)?;
    Ok(stream)
}

impl Wire {
    pub fn connect(connector: &Connector, replicates: bool) -> Result<Self, Failure> {
        connector.with_first_host(|config| {
            let port = config.get_ports()[0];
            let stream: Box<dyn Stream> = match &config.get_hosts()[0] {
                Host::Tcp(host) => open_tcp(connector, config, host, port)?,
                Host::Unix(folder) => {
                    let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).map_err(lost)?;
                    socket.set_read_timeout(Some(PATIENCE)).map_err(lost)?;
                    Box::new(socket)
                }
            };
            let mut wire = Self { stream, unread: BytesMut::new(), block: vec![0; READ_AT_ONCE] };
            wire.log_in(config, replicates, connector.timeout)?;
            let settings = Vec::from_iter(SETTINGS.iter().map(|(name, value)| format!("SET {name} = '{value}'")));
            wire.query(&settings.join("; "))?;
            Ok(wire)
        })
    }

    fn log_in(&mut self, config: &Config, replicates: bool, timeout: Duration) -> Result<(), Failure> {
        let parameters = [
            ("user", config.get_user()),
            ("database", config.get_dbname()),
            ("application_name", config.get_application_name()),
            ("options", config.get_options()),
            ("replication", replicates.then_some("database")),
        ];
        let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
        self.send(|bytes| frontend::startup_message(given, bytes))?;
        let password = || config.get_password().context("the server asks for a password, and the address has none");
        let mut scram: Option<ScramSha256> = None;
        loop {
            let Message { tag, mut body } = self.receive_within(timeout)?;
            match (tag, body.try_get_u32()) {
                (b'Z', _) if scram.is_none() => return Ok(()),
                (b'Z', _) => return Err(anyhow!("the server has not shown that it knows the password").into()),
                (b'R', Ok(0)) => {}
                (b'R', Ok(3)) => {
                    let password = password()?;
                    self.send(|bytes| frontend::password_message(password, bytes))?
                }
                (b'R', Ok(5)) => {
                    let salt = *body.first_chunk().ok_or_else(damaged)?;
                    let hash = md5_hash(config.get_user().unwrap_or_default().as_bytes(), password()?, salt);
                    self.send(|bytes| frontend::password_message(hash.as_bytes(), bytes))?;
                }
                (b'R', Ok(10)) => {
                    let scram = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    self.send(|bytes| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), bytes))?;
                }
                (b'R', Ok(11)) => {
                    let scram = scram.as_mut().ok_or_else(damaged)?;
                    scram.update(&body).context("cannot log in")?;
                    self.send(|bytes| frontend::sasl_response(scram.message(), bytes))?;
                }
                (b'R', Ok(12)) => scram.take().ok_or_else(damaged)?.finish(&body).context("cannot log in")?,
                (b'R', _) => {
                    return Err(
                        anyhow!("the server asks for a kind of login other than a password or a certificate").into()
                    );
                }
                _ => {}
            }
        }
    }

    fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Failure> {
        let mut bytes = BytesMut::new();
        write(&mut bytes).context("the address or a name has a NUL in it")?;
        self.stream.write_all(&bytes).map_err(lost)
    }

    /// Its answer is left to be [received](Self::receive).
    pub fn start_query(&mut self, statements: &str) -> Result<(), Failure> {
        self.send(|bytes| frontend::query(statements, bytes))
    }

    /// Waits for however long it takes, and returns the rows.
    pub fn query(&mut self, statements: &str) -> Result<Vec<Vec<Option<String>>>, Failure> {
        self.start_query(statements)?;
        let mut rows = Vec::new();
        loop {
            match self.receive()? {
                Some(Message { tag: b'Z', .. }) => return Ok(rows),
                Some(Message { tag: b'D', body }) => {
                    let text = |cell: Option<&[u8]>| Some(String::from_utf8_lossy(cell?).into_owned());
                    rows.push(cells_of(&body).ok_or_else(damaged)?.into_iter().map(text).collect());
                }
                _ => {}
            }
        }
    }

    pub fn send_copy_data(&mut self, data: &[u8]) -> Result<(), Failure> {
        self.send(|bytes| {
            bytes.put_u8(b'd');
            bytes.put_u32(4 + data.len() as u32);
            bytes.put_slice(data);
            Ok(())
        })
    }

    /// Whether [`receive`](Self::receive) would not have to wait.
    pub fn has_message(&self) -> bool {
        self.next_length().is_some_and(|length| length < self.unread.len())
    }

    /// That of the next message, without its tag.
    fn next_length(&self) -> Option<usize> {
        Some(u32::from_be_bytes(*self.unread.get(1..)?.first_chunk()?) as usize)
    }

    fn receive_within(&mut self, timeout: Duration) -> Result<Message, Failure> {
        let tries = 0..=timeout.as_millis() / PATIENCE.as_millis();
        tries
            .into_iter()
            .find_map(|_| self.receive().transpose())
            .unwrap_or_else(|| Err(lost(anyhow!("the server does not answer"))))
    }

    /// `None` if nothing has come for a short while. The server's errors are failures.
    pub fn receive(&mut self) -> Result<Option<Message>, Failure> {
        while !self.has_message() {
            if self.next_length().is_some_and(|length| length > LARGEST_MESSAGE) {
                return Err(anyhow!("a row has over {} MiB", LARGEST_MESSAGE >> 20).into());
            }
            match self.stream.read(&mut self.block) {
                Ok(0) => return Err(lost(anyhow!("the server has closed the connection"))),
                Ok(length) => self.unread.extend_from_slice(&self.block[..length]),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(lost(error)),
            }
        }
        let length = self.next_length().filter(|&length| length >= 4).ok_or_else(damaged)?;
        let whole = self.unread.split_to(1 + length).freeze();
        let message = Message { tag: whole[0], body: whole.slice(5..) };
        if message.tag != b'E' {
            return Ok(Some(message));
        }
        let part = |kind: u8| {
            let mut parts = message.body.split(|&byte| byte == 0);
            parts.find_map(|part| part.strip_prefix(&[kind])).map(String::from_utf8_lossy)
        };
        Err(refusal(&part(b'C').unwrap_or_default(), &part(b'M').unwrap_or_default(), part(b'D').as_deref()))
    }
}

/// Those of a query's row. `None` if it is damaged.
pub fn cells_of(mut row: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    let count = row.try_get_u16().ok()?;
    let mut cell = || match usize::try_from(row.try_get_i32().ok()?) {
        Ok(length) => row.split_off(..length).map(Some),
        Err(_) => Some(None),
    };
    (0..count).map(|_| cell()).collect()
}
