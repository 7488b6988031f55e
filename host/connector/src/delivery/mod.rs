//! An output that is delivered to from threads of its own, such as a plugin or a database.

mod task;

use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::stored::{Committable, Output};
use millrace_checkpoint::{BlobStore, Lease};
use millrace_data::{Batch, Problem, Table, Time};
use millrace_remote::Failure;
use parking_lot::Mutex;
use task::{Request, TaskHandle};

use super::{Distribution, Lanes, Recovery, RefusedRows, Share, Sink, SinkWriter, Staging, WriterContext};

/// It is called in the order that `wit/sink.wit` gives for a plugin. After a transient failure, the same call is made again.
pub trait Destination {
    /// Comes before the run's rows. Instance 0 begins before the others, and drops whatever earlier runs wrote and did not
    /// commit. `staging` is `None` without checkpoints.
    fn begin(&mut self, _instance: usize, _staging: Option<&Staging>) -> Result<(), Failure> {
        Ok(())
    }

    /// Asked of instance 0 once it has begun, if the sink has several writers: the fewest rows that are worth dealing
    /// to another. `None` if it must have them all.
    fn least_dealt(&self) -> Option<usize> {
        None
    }

    /// Answers with the rows that it refuses. It takes the others.
    fn write(&mut self, table: &Table) -> Result<Vec<Problem>, Failure>;

    /// `None` if the rows have been delivered already.
    fn prepare(&mut self) -> Result<Option<Committable>, Failure> {
        Ok(None)
    }

    /// Whether to write before its last transaction is committed would cost it that transaction's work.
    fn awaits_commit(&self) -> bool {
        false
    }

    /// `store` has the committable's blobs. Without checkpoints there are none.
    fn commit(&mut self, _committable: &Committable, _store: Option<&dyn BlobStore>) -> Result<(), Failure> {
        Ok(())
    }

    /// After the last row.
    fn finish(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}

/// What a destination holds before a job begins, where that would make the job's rows untrue.
pub trait Contents: Send + Sync {
    fn require_clearable(&self) -> Result<()>;
    fn require_none(&self) -> Result<()>;
    fn clear(&self) -> Result<()>;
}

type Opener = Arc<dyn Fn() -> Result<Box<dyn Destination>, Failure> + Send + Sync>;

/// Each committable that awaits its commit, with the instance that prepared it.
type Prepared = Arc<Mutex<Vec<(Committable, TaskHandle)>>>;

/// Each writer has an instance of the destination, which also commits what it has prepared.
pub struct DeliverySink {
    open: Opener,
    is_opened_at_start: bool,
    fixes_types: bool,
    takes_steps_whole: bool,
    contents: Option<Box<dyn Contents>>,
    distribution: Distribution,
    /// That of instance 0. It is started when it is first needed, since opening a destination may have effects.
    task: Mutex<Option<TaskHandle>>,
    prepared: Prepared,
}

impl DeliverySink {
    pub fn new(open: impl Fn() -> Result<Box<dyn Destination>, Failure> + Send + Sync + 'static) -> Self {
        Self {
            open: Arc::new(open),
            is_opened_at_start: false,
            fixes_types: false,
            takes_steps_whole: false,
            contents: None,
            distribution: Distribution::One,
            task: Mutex::default(),
            prepared: Prepared::default(),
        }
    }

    /// For a destination that needs no order, and of which any instance can commit what another has prepared.
    pub fn with_writers_per_node(self, writers_per_node: usize) -> Self {
        Self { distribution: Distribution::Dealt { writers_per_node }, ..self }
    }

    /// For a destination that changes nothing by being opened, and so can refuse a job before that begins.
    pub fn opened_at_start(self) -> Self {
        Self { is_opened_at_start: true, ..self }
    }

    /// For a destination whose columns keep the types that they are made with.
    pub fn with_fixed_types(self) -> Self {
        Self { fixes_types: true, ..self }
    }

    /// For a destination that shows all the rows of a table together, if it is to.
    pub fn with_whole_steps(self, takes_steps_whole: bool) -> Self {
        Self { takes_steps_whole, ..self }
    }

    pub fn with_contents(self, contents: Option<Box<dyn Contents>>) -> Self {
        Self { contents, ..self }
    }

    fn task(&self) -> Result<TaskHandle> {
        let mut task = self.task.lock();
        let started = task.take().map_or_else(|| TaskHandle::start(self.open.clone()), Ok)?;
        Ok(task.insert(started).clone())
    }
}

impl Sink for DeliverySink {
    fn fixes_types(&self) -> bool {
        self.fixes_types
    }

    fn require_usable(&self) -> Result<()> {
        if self.is_opened_at_start { self.task()?.ask(Request::Confirm) } else { Ok(()) }
    }

    fn require_replaceable(&self) -> Result<()> {
        self.contents.iter().try_for_each(|contents| contents.require_clearable())
    }

    fn require_unused(&self) -> Result<()> {
        self.contents.iter().try_for_each(|contents| contents.require_none())
    }

    fn begin(&self, _: usize, _: Option<&Lease>) -> Result<()> {
        self.contents.iter().try_for_each(|contents| contents.clear())
    }

    fn writer(&self, WriterContext { output, worker, staging, .. }: WriterContext) -> Result<Box<dyn SinkWriter>> {
        let task = if worker == 0 { self.task()? } else { TaskHandle::start(self.open.clone())? };
        task.send(Request::Begin { output, instance: worker, staging: staging.map(Box::new) })?;
        Ok(Box::new(DeliveryWriter {
            task,
            takes_steps_whole: self.takes_steps_whole,
            prepared: self.prepared.clone(),
        }))
    }

    fn distribution(&self) -> Distribution {
        self.distribution
    }

    /// The answer comes once instance 0 has begun, so no other is opened before that.
    fn lanes(&self) -> Result<Option<Lanes>> {
        Ok(self.task()?.ask(Request::LeastDealt)?.map(in_turn))
    }

    fn record(&self, state: &mut Output, prepared: Vec<Committable>) -> Result<()> {
        state.committables.extend(prepared);
        Ok(())
    }

    fn shares_commit(&self, state: &Output) -> bool {
        self.distribution != Distribution::One && !state.committables.is_empty()
    }

    /// A member's share is what its own writers have prepared.
    fn commit(&self, state: &mut Output, _: Share, store: &Arc<dyn BlobStore>) -> Result<()> {
        for committable in state.committables.drain(..) {
            let preparer = self.prepared.lock().extract_if(.., |(own, _)| *own == committable).next();
            if let Some((_, task)) = preparer {
                task.commit(committable, store.clone())?;
            }
        }
        Ok(())
    }

    fn recover(&self, state: &mut Output, recovery: Recovery, store: &Arc<dyn BlobStore>) -> Result<()> {
        if recovery.is_published {
            state.forget_committed();
        }
        state.committables.drain(..).try_for_each(|committable| self.task()?.commit(committable, store.clone()))
    }
}

/// Deals tables in turn, but leaves those of fewer than `least_rows` to the first writer.
fn in_turn(least_rows: usize) -> Lanes {
    let mut turn: u32 = 0;
    Box::new(move |table| {
        if table.len() < least_rows {
            return vec![0; table.len()];
        }
        let mut lanes = Vec::with_capacity(table.len());
        while lanes.len() < table.len() {
            lanes.resize(table.len().min(lanes.len() + Batch::ROWS), turn);
            turn = turn.wrapping_add(1);
        }
        lanes
    })
}

struct DeliveryWriter {
    task: TaskHandle,
    takes_steps_whole: bool,
    prepared: Prepared,
}

impl SinkWriter for DeliveryWriter {
    fn write(&mut self, table: Table) -> Result<()> {
        self.task.send(Request::Write(table))
    }

    fn takes_steps_whole(&self) -> bool {
        self.takes_steps_whole
    }

    /// With checkpoints, the last one sees to the last transaction.
    fn finish(&mut self) -> Result<()> {
        self.task.send(Request::Finish)?;
        self.flush()
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        let Some(committable) = self.task.ask(Request::Prepare)? else { return Ok(Vec::new()) };
        self.prepared.lock().push((committable.clone(), self.task.clone()));
        Ok(vec![committable])
    }

    fn flush(&mut self) -> Result<()> {
        self.task.ask(Request::Confirm)
    }

    fn take_refused(&mut self) -> Vec<RefusedRows> {
        self.task.take_refused()
    }

    fn advance(&mut self, _: Time) -> Result<()> {
        self.task.check()
    }
}
