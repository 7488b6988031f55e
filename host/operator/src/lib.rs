//! What each kind of vertex does with its rows and watermarks. An operator knows nothing of threads or rounds.

mod arguments;
mod changing;
mod coerce;
mod cold;
mod compute;
mod diagnostics;
mod elements;
mod extract;
mod fan_out;
mod format;
mod gather;
mod join;
mod ordered;
mod process;
mod retime;
mod rows;
mod sort;
mod table_source;
mod types;
mod unique;
mod window;
mod write;

use anyhow::Result;
pub use arguments::Arguments;
pub use changing::{
    Changelog, ChangelogSpec, ChangingJoin, ChangingJoinSpec, Cut, Encoding, Groups, GroupsSpec, InputChanges,
    InputChangesSpec, Ranked, RankedSpec, Ranking,
};
pub use coerce::mixed_kinds;
pub use compute::{Compute, ComputeSpec};
pub use diagnostics::{Compared, Diagnostics, MOST_SAMPLES, Reason, RejectPolicy, Sample, Warning};
pub use elements::ElementSpec;
pub use extract::{
    ChangesSpec, Events, Extract, ExtractSpec, Horizon, InputTypes, PathFields, Sampler, Stamp, TypeSource, Widening,
};
pub use fan_out::{Assign, FanOut, Lookup, LookupSpec, Unnest, UnnestSpec};
pub use format::FormatRows;
pub use gather::Gather;
use join::Meeting;
pub use join::{ConditionSpec, Join, JoinSpec, MeetingReport, SideColumn};
use millrace_arithmetic::window::Partials;
use millrace_checkpoint::stored::Committable;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_connector::Chunk;
use millrace_data::time::{Duration, TimeZone};
use millrace_data::{Batch, Field, Problem, SplitId, Time, Value, time_range};
pub use ordered::{
    AsOfSpec, Edge, Frame, FramedCall, FramedFunction, FramedSpec, Ordered, OrderedSpec, OverCall, OverFunction,
    OverSpec, Reading, Task,
};
pub use process::{Process, ProcessSpec, groups_of};
pub use retime::{Retime, RetimeSpec};
pub use rows::Layout;
use serde::{Deserialize, Serialize};
pub use sort::{Sort, SortSpec};
pub use table_source::{TableSource, TableTooLarge};
pub use types::{VertexTypes, conform};
pub use unique::{Unique, UniqueSpec};
pub use window::{Accumulate, Combine, WindowSpec};
pub use write::Write;

/// One of an operator's inputs, counted from 0. The streams of a union share one.
#[derive(Clone, Copy, PartialEq)]
pub struct Port(pub usize);

#[derive(Clone, Serialize, Deserialize)]
pub enum Data {
    Rows(Batch),
    Partials(Partials),
}

impl Data {
    pub fn len(&self) -> usize {
        match self {
            Self::Rows(batch) => batch.table.len(),
            Self::Partials(partials) => partials.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its rows, for an operator that takes no changes. The only ones that can reach it are early results, which it must
    /// not count beside the final ones.
    fn final_rows(self) -> Option<Batch> {
        match self {
            Self::Rows(batch) if batch.weights.is_empty() && !batch.table.is_empty() => Some(batch),
            _ => None,
        }
    }
}

/// What an operator has done in one round. The rest of its work is a backlog, which holds the input back.
#[derive(Default)]
struct RoundBudget {
    rows: usize,
    bytes: usize,
}

impl RoundBudget {
    const ROWS: usize = 1 << 17;
    const BYTES: usize = 8 << 20;

    fn spend_rows(&mut self, rows: usize) {
        self.rows += rows;
    }

    fn spend_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// For a batch that may be full.
    fn spend_batch(&mut self) {
        self.bytes += Self::BYTES / 2;
    }

    fn is_spent(&self) -> bool {
        self.rows >= Self::ROWS || self.bytes >= Self::BYTES
    }
}

pub trait Operator {
    /// Rows come in no order of time. They may be below their port's watermark if they are
    /// [late](Batch::is_late), or if that is only a [guess](Context::guess).
    fn accept(&mut self, port: Port, data: Data, context: &mut Context) -> Result<()>;

    /// Takes the watermark of each port, moved or not, and returns the output's. `clock` times early results.
    fn advance(&mut self, watermarks: &[Time], clock: Time, context: &mut Context) -> Result<Time>;

    /// Readies it for a checkpoint: it gives up what it holds only to save on exchanges.
    fn flush(&mut self, _context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Whether it has results that it will give when it next advances, even if no watermark has moved.
    fn has_backlog(&self) -> bool {
        false
    }

    /// The bytes of its state in memory.
    fn size(&self) -> usize {
        0
    }

    /// Whether it does anything when it is asked to [spill](Self::spill).
    fn can_spill(&self) -> bool {
        false
    }

    /// Frees its memory, now or as soon as the work that it is in the middle of allows.
    fn spill(&mut self) -> Result<()> {
        Ok(())
    }

    /// Sees to the merges of its state on disk, and returns the bytes of that.
    fn tend(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// If it joins, how many rows have gone without a match.
    fn unmatched(&self) -> Option<u64> {
        None
    }

    fn save(&mut self, _state: &mut StateWriter) -> Result<()> {
        Ok(())
    }

    /// The state may be that of other workers, and of the job before it was changed.
    fn restore(&mut self, _state: &StateReader) -> Result<()> {
        Ok(())
    }

    /// On each port, it has missed rows up to this time, and must give no row that depends on those.
    fn begin_after(&mut self, _unseen: Unseen) {}

    /// What it has written that is to be committed with the checkpoint under way.
    fn prepare(&mut self) -> Result<Vec<Committable>> {
        Ok(Vec::new())
    }
}

/// For each port, the highest time among the rows that came before an operator was added or reset.
pub type Unseen = [Option<Time>; 2];

/// A watermark that follows from no rule of the user's, so that a row below it cannot just be left out.
#[derive(Clone, Copy)]
pub struct Guess<'a> {
    pub watermark: Time,
    /// The lag that it came of.
    pub lag: &'a dyn Fn() -> Duration,
}

/// The surroundings of one call to an operator.
pub struct Context<'a> {
    /// What the operator is, for a message.
    pub title: &'a str,
    /// As they now are. The rows that it is given fit them.
    pub types: &'a VertexTypes,
    pub zone: &'a TimeZone,
    /// The records that the rows came from, while they are still on the worker that read them.
    pub chunk: Option<&'a Chunk>,
    pub split_name: &'a dyn Fn(SplitId) -> String,
    /// That of the port on which rows come.
    pub guess: Option<Guess<'a>>,
    /// Whether time matters to any operator after it.
    pub is_time_used: bool,
    /// The job is stopping with no checkpoint, so what it gives from now on lacks some of its input.
    pub is_cut_short: bool,
    /// What it has been given is only a part of a step, whose changes must not be seen apart.
    pub is_step_open: bool,
    /// The rows that have weights are early results.
    pub has_early: bool,
    pub diagnostics: &'a mut Diagnostics,
    pub output: Vec<Data>,
}

impl Context<'_> {
    fn emit(&mut self, batch: Batch) {
        self.output.push(Data::Rows(batch));
    }

    /// Reports rows as bad, with their records if those are still at hand.
    fn reject(&mut self, batch: &Batch, schema: &[Field], problems: &[Problem]) -> Result<()> {
        // An early result comes again as a final one.
        if self.has_early && !batch.weights.is_empty() {
            return Ok(());
        }
        // A row that is taken back was reported when it came.
        for Problem { index, message } in problems.iter().filter(|problem| batch.weight(problem.index as usize) > 0) {
            self.diagnostics.counts.bad += 1;
            self.report(Reason::Bad, batch, schema, *index as usize, message.clone())?;
        }
        Ok(())
    }

    /// Reports the rows that have problems, and returns the others.
    fn without_bad(&mut self, batch: Batch, schema: &[Field], mut problems: Vec<Problem>) -> Result<Batch> {
        problems.sort_by_key(|problem| problem.index);
        problems.dedup_by_key(|problem| problem.index);
        self.reject(&batch, schema, &problems)?;
        Ok(batch.without(problems.iter().map(|problem| problem.index)))
    }

    /// Reports as bad the rows that would change what has been given already, and returns the others. `earliest_open`
    /// gives the earliest time that is still welcome under a watermark.
    fn without_too_late(
        &mut self,
        batch: Batch,
        schema: &[Field],
        earliest_open: impl Fn(Time) -> Time,
    ) -> Result<Batch> {
        let Some(guess) = self.guess.filter(|guess| guess.watermark > Time::START) else { return Ok(batch) };
        let earliest = earliest_open(guess.watermark);
        if time_range(&batch.table.times).0 >= earliest {
            return Ok(batch);
        }
        let lag = (guess.lag)();
        let problem = |(index, time): (u32, &Time)| {
            let needed = Duration(guess.watermark.0 - time.0 + lag.0);
            let message = format!(
                "the event comes too late for `{}`, which has given its results up to {}; a lag of {needed} would have kept it",
                self.title,
                Value::Time(guess.watermark),
            );
            Problem { index, message }
        };
        let problems = (0..).zip(&batch.table.times).filter(|(_, time)| **time < earliest).map(problem).collect();
        self.without_bad(batch, schema, problems)
    }

    /// Reports a row as late, with the lag that would have kept it.
    fn reject_late(&mut self, batch: &Batch, schema: &[Field], row: usize, lag: Duration) -> Result<()> {
        let counts = &mut self.diagnostics.counts;
        (counts.late, counts.lag_needed) = (counts.late + 1, counts.lag_needed.max(lag));
        let error = format!("the row is late for `{}`; a lag of {lag} would have kept it", self.title);
        self.report(Reason::Late, batch, schema, row, error)
    }

    fn report(&mut self, reason: Reason, batch: &Batch, schema: &[Field], row: usize, error: String) -> Result<()> {
        let origin = batch.origins.get(row);
        if let (Some(origin), Some(chunk)) = (origin, self.chunk) {
            return self.diagnostics.reject_record(reason, chunk, (origin.record() - chunk.first) as usize, error);
        }
        let split = origin.map_or_else(|| self.title.into(), |origin| (self.split_name)(origin.split()));
        let values = schema.iter().zip(batch.table.row(row).exact_values());
        let record = serde_json::Value::from_iter(values.map(|(field, value)| (&field.name, value.to_string())));
        self.diagnostics.reject_row(reason, split, origin.map(|origin| origin.record() + 1), record.to_string(), error)
    }
}

#[cfg(test)]
mod tests;
