//! The processor role.

use anyhow::{Result, ensure};
use millrace_data::time::TimeZone;
use millrace_data::{Field, Problem, Table, Time, Wanted, partition_of_hash};
use serde::{Deserialize, Serialize};
use wasmtime::component::ResourceAny;

use super::bindings::processor as wit;
use super::sandbox::{MemoryUse, Sandbox};
use super::{Configured, convert};

/// The most that one call may give, in all its pieces. Each counts as at least `PIECE_BYTES`, so that they end.
const MOST_BYTES: usize = 1 << 30;
const PIECE_BYTES: usize = 64 << 10;
const RESTORED_AT_ONCE: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Needs {
    pub reads: Wanted,
    /// If present, each output row extends an input row with these fields.
    pub adds: Option<Vec<String>>,
    pub keyed: bool,
    /// It is keyed, and takes the rows of each key in order of time.
    pub in_time_order: bool,
}

#[derive(Debug, PartialEq)]
pub struct Output {
    /// Without times, if its rows extend input rows.
    pub table: Table,
    pub origins: Option<Vec<u32>>,
    pub problems: Vec<Problem>,
}

/// As `wit/processor.wit` describes it. The highest bits of a group are its partition.
pub struct StatePiece {
    pub group: u64,
    pub timer: Option<Time>,
    pub data: Vec<u8>,
}

/// An instance that turns tables into tables.
pub trait Transform {
    /// The fields that it returns.
    fn schema(&self) -> &[Field];

    /// `groups` has that of each row, if it keeps state by key.
    fn process(&mut self, table: Table, groups: Vec<u64>, zone: &TimeZone) -> Result<Vec<Output>>;

    fn advance(&mut self, watermark: Time) -> Result<Vec<Output>>;

    /// Its promise about the rows to come.
    fn watermark(&self) -> Time;

    /// Itself, if it keeps state by key.
    fn keyed(&mut self) -> Option<&mut Processor> {
        None
    }
}

pub struct Processor {
    configured: Configured,
    needs: Needs,
    input: Vec<Field>,
    sandbox: Sandbox,
    guest: wit::Guest,
    operator: ResourceAny,
    extends: bool,
    /// Whether it has had rows or state of each partition.
    partitions: Vec<bool>,
    schema: Vec<Field>,
    watermark: Time,
    /// The earliest of the rows that it was given below that, which it may pass on.
    earliest_behind: Time,
}

fn start(configured: &Configured) -> Result<(Sandbox, wit::Guest)> {
    let mut sandbox = Sandbox::of(configured)?;
    let guest =
        sandbox.bind(|store, instance| wit::GuestIndices::new(&configured.plugin.pre)?.load(store, instance))?;
    Ok((sandbox, guest))
}

impl Processor {
    pub fn plan(configured: &Configured) -> Result<Needs> {
        let (mut sandbox, guest) = start(configured)?;
        let needs = sandbox.try_call(async |store| guest.call_plan(store, &configured.settings.lower()).await)?;
        let reads = convert::lift_wanted(needs.reads).map_err(|cause| sandbox.malformed(cause))?;
        Ok(Needs { reads, adds: needs.adds, keyed: needs.keyed, in_time_order: needs.keyed && needs.in_time_order })
    }

    pub fn open(configured: &Configured, needs: &Needs, fields: &[Field]) -> Result<Self> {
        let (mut sandbox, guest) = start(configured)?;
        let (settings, input) = (configured.settings.lower(), convert::lower_schema(fields));
        let (operator, schema) =
            sandbox.try_call(async |store| guest.operator().call_open(store, &settings, &input).await)?;
        let schema = convert::lift_schema(schema).map_err(|cause| sandbox.malformed(cause))?;
        if needs.adds.as_ref().is_some_and(|adds| !adds.iter().eq(schema.iter().map(|field| &field.name))) {
            return Err(sandbox.malformed("its fields are not those that its plan adds"));
        }
        let extends = needs.adds.is_some();
        Ok(Self {
            configured: configured.clone(),
            needs: needs.clone(),
            input: fields.into(),
            sandbox,
            guest,
            operator,
            extends,
            partitions: Vec::new(),
            schema,
            watermark: Time::START,
            earliest_behind: Time::END,
        })
    }

    /// Another instance, which has no state.
    pub fn fresh(&self) -> Result<Self> {
        let fresh = Self::open(&self.configured, &self.needs, &self.input)?;
        Ok(Self { watermark: self.watermark, earliest_behind: self.earliest_behind, ..fresh })
    }

    pub fn memory(&self) -> MemoryUse {
        self.sandbox.memory()
    }

    /// Runs the timers that are before a watermark, but makes no promise, since others have yet to be restored.
    pub fn wake_before(&mut self, watermark: Time) -> Result<Vec<Output>> {
        let promised = self.watermark;
        let outputs = self.advance(watermark);
        self.watermark = promised;
        outputs
    }

    /// Gives `take` a copy of each group that has changed since it was saved or restored.
    pub fn save(&mut self, mut take: impl FnMut(StatePiece)) -> Result<()> {
        let mut bytes = 0;
        loop {
            let pieces =
                self.sandbox.try_call(async |store| self.guest.operator().call_save(store, self.operator).await)?;
            if pieces.is_empty() {
                return Ok(());
            }
            bytes += PIECE_BYTES.max(pieces.iter().map(|piece| size_of_val(piece) + piece.data.len()).sum());
            ensure!(bytes <= 4 * MOST_BYTES, "plugin `{}` saves over 4 GiB", self.sandbox.name);
            for wit::StatePiece { group, timer, data } in pieces {
                // After a restart, such state would not meet its keys again.
                if self.partitions.get(partition_of_hash(group) as usize) != Some(&true) {
                    return Err(self.sandbox.malformed("it saves a group that it was never given"));
                }
                take(StatePiece { group, timer: timer.map(Time), data });
            }
        }
    }

    /// Takes some groups, each with its data.
    pub fn restore(&mut self, groups: impl IntoIterator<Item = (u64, Vec<u8>)>) -> Result<()> {
        let mut groups = groups.into_iter().peekable();
        while groups.peek().is_some() {
            let (mut pieces, mut bytes) = (Vec::new(), 0);
            while let Some((group, data)) = groups.next_if(|_| bytes < RESTORED_AT_ONCE) {
                self.entrust(group);
                bytes += data.len();
                pieces.push(wit::StatePiece { group, timer: None, data });
            }
            self.sandbox
                .try_call(async |store| self.guest.operator().call_restore(store, self.operator, &pieces).await)?;
        }
        Ok(())
    }

    fn entrust(&mut self, group: u64) {
        let partition = partition_of_hash(group);
        self.partitions.resize(self.partitions.len().max(partition as usize + 1), false);
        self.partitions[partition as usize] = true;
    }

    fn gather(&mut self, mut piece: wit::Output, inputs: usize) -> Result<Vec<Output>> {
        let (mut outputs, mut bytes) = (Vec::new(), 0);
        loop {
            let (more, watermark) = (piece.more, Time(piece.watermark));
            let output = self.lift(piece, inputs).map_err(|cause| self.sandbox.malformed(cause))?;
            if let Some(time) = output.table.times.iter().find(|&&time| time < self.watermark.min(self.earliest_behind))
            {
                let [time, promised] = [*time, self.watermark].map(millrace_data::Value::Time);
                anyhow::bail!(
                    "plugin `{}` emitted a row at {time}, below its own watermark of {promised}",
                    self.sandbox.name
                );
            }
            // Only the input's watermark lets the output's move.
            if inputs == 0 {
                self.watermark = self.watermark.max(watermark);
            }
            let extras = output.origins.as_ref().map_or(0, |origins| 4 * origins.len());
            bytes += PIECE_BYTES.max(
                output.table.size()
                    + extras
                    + output.problems.iter().map(|problem| problem.message.len()).sum::<usize>(),
            );
            ensure!(
                bytes <= MOST_BYTES,
                "plugin `{}` returns over 1 GiB for one batch or watermark",
                self.sandbox.name
            );
            outputs.push(output);
            if !more {
                return Ok(outputs);
            }
            piece =
                self.sandbox.try_call(async |store| self.guest.operator().call_resume(store, self.operator).await)?;
        }
    }

    fn lift(&self, output: wit::Output, inputs: usize) -> Result<Output> {
        let times = if self.extends { Vec::new() } else { convert::lift_times(output.table.times)? };
        let rows = if self.extends { output.origins.len() } else { times.len() };
        let origins = (self.extends || !output.origins.is_empty()).then_some(output.origins);
        if let Some(origins) = &origins {
            convert::check_origins(origins, rows, inputs)?;
        }
        convert::check_weights(&output.table.weights, rows)?;
        let columns = convert::lift_columns(output.table.columns, &self.schema, rows, false)?;
        Ok(Output {
            table: Table { times, columns },
            origins,
            problems: convert::lift_problems(output.problems, inputs)?,
        })
    }
}

impl Transform for Processor {
    fn schema(&self) -> &[Field] {
        &self.schema
    }

    fn process(&mut self, table: Table, groups: Vec<u64>, zone: &TimeZone) -> Result<Vec<Output>> {
        let rows = table.len();
        let (earliest, _) = millrace_data::time_range(&table.times);
        if earliest < self.watermark {
            self.earliest_behind = self.earliest_behind.min(earliest);
        }
        groups.iter().for_each(|&group| self.entrust(group));
        let input =
            wit::Input { offsets: convert::lower_zone(zone, &table), table: convert::lower_table(table), groups };
        let first = self
            .sandbox
            .try_call(async |store| self.guest.operator().call_process(store, self.operator, &input).await)?;
        self.gather(first, rows)
    }

    fn advance(&mut self, watermark: Time) -> Result<Vec<Output>> {
        let first = self
            .sandbox
            .try_call(async |store| self.guest.operator().call_advance(store, self.operator, watermark.0).await)?;
        let outputs = self.gather(first, 0)?;
        // No more can come after the end, whatever it promises.
        self.watermark = if watermark == Time::END { watermark } else { self.watermark.min(watermark) };
        Ok(outputs)
    }

    fn watermark(&self) -> Time {
        self.watermark
    }

    fn keyed(&mut self) -> Option<&mut Self> {
        self.needs.keyed.then_some(self)
    }
}
