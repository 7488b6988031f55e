use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::figure::{Figure, Unit};
use crate::job::Job;
use crate::page;
use crate::rig::Rig;
use crate::turns::Turns;

const EVERY: Duration = Duration::from_secs(1);

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let job = Job::main(rig);
    let expected = job.expected();
    let watched = || {
        let process = rig.start(&format!("{} {}", job.flags(), page::FLAG))?;
        let address = page::address_of(&process)?;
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
    let fetch_both = || ["/metrics", "/status"].into_iter().try_for_each(|path| page::fetch(address, path).map(drop));
    fetch_both()?;
    let mut last = Ok(());
    while ended.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
        // A fetch may fail only because the job was ending.
        last?;
        last = fetch_both();
    }
    Ok(())
}
