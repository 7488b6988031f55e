//! A running job's status page.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};

use crate::process::Process;

pub const FLAG: &str = "--ui 127.0.0.1:0";

pub fn address_of(job: &Process) -> Result<SocketAddr> {
    Ok(job.announced("status page at http://")?.trim_end_matches('/').parse()?)
}

pub fn fetch(address: SocketAddr, path: &str) -> Result<String> {
    let (mut socket, mut response) = (TcpStream::connect(address)?, String::new());
    socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes())?;
    socket.read_to_string(&mut response).with_context(|| format!("cannot fetch {path}"))?;
    ensure!(response.starts_with("HTTP/1.1 200"), "{path} answered `{}`", response.lines().next().unwrap_or_default());
    Ok(response)
}

pub fn records_read(address: SocketAddr) -> Result<f64> {
    let count = |line: &str| line.strip_prefix("millrace_records_total")?.rsplit(' ').next()?.parse::<f64>().ok();
    Ok(fetch(address, "/metrics")?.lines().filter_map(count).sum())
}
