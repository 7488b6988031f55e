use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::rig::Rig;
use crate::turns::Turns;

const EVERY: Duration = Duration::from_secs(1);

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::main(rig);
    let expected = job.expected();
    let watched = || {
        let process = rig.start(&format!("{} --ui 127.0.0.1:0", job.flags()))?;
        let address = process.announced("status page at http://")?.trim_end_matches('/').parse()?;
        let (running, ended) = mpsc::channel();
        let watcher = thread::spawn(move || watch(address, &ended));
        let run = rig.finish(process)?;
        drop(running);
        watcher.join().expect("fetching does not panic")?;
        rig.check(&expected)?;
        Ok(run.cost)
    };
    let turns = Turns::take(rig.runs, [&|| Ok(rig.run_and_check(&job.flags(), &expected)?.cost), &watched])?;
    let name = "rate lost to `/metrics` and `/status` each second";
    Ok(vec![turns.figure(name, Unit::Percent, |[plain, watched]| 1.0 - plain.seconds / watched.seconds).at_most(0.02)])
}

fn watch(address: SocketAddr, ended: &Receiver<()>) -> Result<()> {
    let fetch_both = || ["/metrics", "/status"].into_iter().try_for_each(|path| fetch(address, path));
    fetch_both()?;
    let mut last = Ok(());
    while ended.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
        // A fetch may fail only because the job was ending.
        last?;
        last = fetch_both();
    }
    Ok(())
}

fn fetch(address: SocketAddr, path: &str) -> Result<()> {
    let (mut socket, mut response) = (TcpStream::connect(address)?, String::new());
    socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes())?;
    socket.read_to_string(&mut response).with_context(|| format!("cannot fetch {path}"))?;
    ensure!(response.starts_with("HTTP/1.1 200"), "{path} answered `{}`", response.lines().next().unwrap_or_default());
    Ok(())
}
