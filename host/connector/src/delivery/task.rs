//! The thread that a destination is called on. It takes requests in turn, and tries again after a transient failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use crossbeam_channel::{Receiver, Sender, at, bounded, never, select};
use millrace_checkpoint::BlobStore;
use millrace_checkpoint::stored::Committable;
use millrace_data::{Batch, Table};
use millrace_remote::{Failure, on_behalf_of, retry};
use parking_lot::Mutex;

use super::{Destination, Opener};
use crate::{RefusedRows, Staging};

/// A worker waits once this many tables do.
const MOST_WAITING: usize = 4;
/// A table waits this long for others to go with it, since each write may cost a round trip.
const GATHER: Duration = Duration::from_millis(10);
/// Without checkpoints, a transaction is committed this long after its first row.
const LINGER: Duration = Duration::from_secs(1);
/// How long rows wait for a commit that their destination wants first. None comes if the barrier has failed.
const WAIT_FOR_COMMIT: Duration = Duration::from_secs(3);

pub enum Request {
    /// The run's rows are about to come. Without staging, the task commits them by itself.
    Begin {
        /// Its index among the job's.
        output: usize,
        instance: usize,
        staging: Option<Box<Staging>>,
    },
    LeastDealt(Sender<Option<usize>>),
    Write(Table),
    /// Answered with the transaction, if it has rows.
    Prepare(Sender<Option<Committable>>),
    Finish,
    /// Answered when all the requests before it have been carried out.
    Confirm(Sender<()>),
}

/// It has a channel of its own, so that it passes the rows that wait for it.
struct CommitRequest {
    committable: Committable,
    store: Arc<dyn BlobStore>,
    done: Sender<()>,
}

#[derive(Default)]
struct Outcomes {
    refused: Mutex<Vec<RefusedRows>>,
    failure: OnceLock<String>,
}

#[derive(Clone)]
pub struct TaskHandle {
    requests: Sender<Request>,
    commits: Sender<CommitRequest>,
    outcomes: Arc<Outcomes>,
}

impl TaskHandle {
    pub fn start(open: Opener) -> Result<Self> {
        let (request_sender, requests) = bounded(MOST_WAITING);
        let (commit_sender, commits) = bounded(0);
        let outcomes = Arc::new(Outcomes::default());
        let handle = Self { requests: request_sender, commits: commit_sender, outcomes: outcomes.clone() };
        thread::Builder::new().name("sink".into()).spawn(move || {
            let serve = || {
                let destination = retry(&*open)?;
                let outcomes = outcomes.clone();
                SinkTask {
                    destination,
                    output: None,
                    commits,
                    outcomes,
                    gathered: None,
                    commit_due: None,
                    commits_itself: false,
                }
                .serve(&requests)
            };
            let fault = || Err(anyhow!("a sink stopped on a fault in Millrace itself"));
            if let Err(error) = catch_unwind(AssertUnwindSafe(serve)).unwrap_or_else(|_| fault()) {
                _ = outcomes.failure.set(format!("{error:#}"));
            }
            // Whoever waits for an answer learns of the end when its request is dropped.
            requests.iter().for_each(drop);
        })?;
        Ok(handle)
    }

    pub fn check(&self) -> Result<()> {
        if self.outcomes.failure.get().is_some() { Err(self.failure()) } else { Ok(()) }
    }

    /// Only for a task that has stopped serving.
    fn failure(&self) -> Error {
        anyhow!("{}", self.outcomes.failure.wait())
    }

    pub fn send(&self, request: Request) -> Result<()> {
        self.requests.send(request).map_err(|_| self.failure())?;
        self.check()
    }

    /// Sends a request, and waits for its answer.
    pub fn ask<T>(&self, request: fn(Sender<T>) -> Request) -> Result<T> {
        let (answer, answered) = bounded(1);
        self.send(request(answer))?;
        answered.recv().map_err(|_| self.failure())
    }

    pub fn commit(&self, committable: Committable, store: Arc<dyn BlobStore>) -> Result<()> {
        let (done, answered) = bounded(1);
        self.commits.send(CommitRequest { committable, store, done }).map_err(|_| self.failure())?;
        answered.recv().map_err(|_| self.failure())
    }

    pub fn take_refused(&self) -> Vec<RefusedRows> {
        std::mem::take(&mut self.outcomes.refused.lock())
    }
}

struct SinkTask {
    destination: Box<dyn Destination>,
    output: Option<usize>,
    commits: Receiver<CommitRequest>,
    outcomes: Arc<Outcomes>,
    /// Rows that have yet to be written, and when they will be.
    gathered: Option<(Table, Instant)>,
    /// Set while the open transaction has rows: when it is committed, if the task does that itself.
    commit_due: Option<Instant>,
    commits_itself: bool,
}

impl SinkTask {
    fn serve(mut self, requests: &Receiver<Request>) -> Result<()> {
        loop {
            let write_due = self.gathered.as_ref().map_or_else(never, |&(_, due)| at(due));
            let commit_due = self.commit_due.filter(|_| self.commits_itself).map_or_else(never, at);
            select! {
                recv(requests) -> request => match request {
                    Ok(request) => self.carry_out(request)?,
                    Err(_) => return Ok(()),
                },
                recv(self.commits) -> request => match request {
                    Ok(request) => self.commit(request)?,
                    Err(_) => return Ok(()),
                },
                recv(write_due) -> _ => self.write_gathered()?,
                recv(commit_due) -> _ => self.commit_open()?,
            }
        }
    }

    fn call<T>(&mut self, call: impl Fn(&mut dyn Destination) -> Result<T, Failure>) -> Result<T> {
        on_behalf_of(self.output, || retry(|| call(&mut *self.destination)))
    }

    fn carry_out(&mut self, request: Request) -> Result<()> {
        if !matches!(request, Request::Write(_)) {
            self.write_gathered()?;
        }
        match request {
            Request::Begin { output, instance, staging } => {
                (self.output, self.commits_itself) = (Some(output), staging.is_none());
                self.call(|destination| destination.begin(instance, staging.as_deref()))?;
            }
            Request::LeastDealt(answer) => _ = answer.send(self.destination.least_dealt()),
            Request::Write(table) => self.gather(table)?,
            Request::Prepare(answer) => _ = answer.send(self.prepare()?),
            Request::Finish => {
                self.call(|destination| destination.finish())?;
                if self.commits_itself {
                    self.commit_open()?;
                }
            }
            Request::Confirm(answer) => _ = answer.send(()),
        }
        Ok(())
    }

    fn gather(&mut self, table: Table) -> Result<()> {
        let is_too_much = |(rows, _): &(Table, _)| {
            rows.len() + table.len() > Batch::ROWS || rows.size() + table.size() > Batch::BYTES
        };
        if self.gathered.as_ref().is_some_and(is_too_much) {
            self.write_gathered()?;
        }
        self.commit_due.get_or_insert_with(|| Instant::now() + LINGER);
        match &mut self.gathered {
            Some((rows, _)) => rows.append(&table),
            None => self.gathered = Some((table, Instant::now() + GATHER)),
        }
        Ok(())
    }

    fn write_gathered(&mut self) -> Result<()> {
        let Some((table, _)) = self.gathered.take() else { return Ok(()) };
        let deadline = Instant::now() + WAIT_FOR_COMMIT;
        while self.destination.awaits_commit()
            && let Ok(request) = self.commits.recv_deadline(deadline)
        {
            self.commit(request)?;
        }
        let problems = self.call(|destination| destination.write(&table))?;
        if !problems.is_empty() {
            self.outcomes.refused.lock().push(RefusedRows { table, problems });
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<Option<Committable>> {
        self.commit_due.take().map_or(Ok(None), |_| self.call(|destination| destination.prepare()))
    }

    fn commit(&mut self, CommitRequest { committable, store, done }: CommitRequest) -> Result<()> {
        self.call(|destination| destination.commit(&committable, Some(&*store)))?;
        _ = done.send(());
        Ok(())
    }

    fn commit_open(&mut self) -> Result<()> {
        self.write_gathered()?;
        self.prepare()?.map_or(Ok(()), |committable| self.call(|destination| destination.commit(&committable, None)))
    }
}
