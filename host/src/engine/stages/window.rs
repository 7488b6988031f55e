//! The two stages of a window.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Context, Data, Stage, coerce, misfit};
use crate::aggregate::{Events, Takes};
use crate::checkpoint::Piece;
use crate::job::Reduce;
use crate::table::{Batch, Column, Problem, Table, Time};
use crate::window::{Accumulate, Combine, Input};

/// About the most rows that a worker emits in a round, so that back pressure reaches the end of input too.
const ROWS_PER_ROUND: usize = 32_768;
/// A worker's early results stop at the window that takes them past this many rows.
const MOST_EARLY_ROWS: usize = 100_000;

/// Says when it is time for early results.
struct Pulse {
    every: Option<i64>,
    due: Time,
}

impl Pulse {
    fn is_due(&mut self, clock: Time) -> bool {
        let Some(every) = self.every.filter(|_| clock >= self.due) else { return false };
        std::mem::replace(&mut self.due, clock.plus(every)) != Time::START
    }
}

pub struct Accumulating {
    reduce: Arc<Reduce>,
    stage: Box<dyn Accumulate>,
    /// For each `min` and `max`.
    is_numeric: Vec<Option<bool>>,
    pulse: Pulse,
}

impl Accumulating {
    pub fn new(reduce: &Arc<Reduce>, is_in_cluster: bool) -> Self {
        // More often than early results are due, so that they are fresh.
        let pulse = Pulse { every: reduce.early.map(|every| every.0 / 5), due: Time::START };
        Self {
            reduce: reduce.clone(),
            // A network is slower than any table of keys.
            stage: reduce.window.accumulator(is_in_cluster),
            is_numeric: vec![None; reduce.values.len()],
            pulse,
        }
    }

    fn add(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (reduce, table, mut problems) = (&self.reduce, &batch.table, Vec::new());
        let mut values = Vec::new();
        for ((aggregate, column), is_numeric) in
            reduce.window.aggregates.iter().zip(&reduce.values).zip(&mut self.is_numeric)
        {
            let Some((column, name)) = column.map(|index| (&table.columns[index], &reduce.input[index].name)) else {
                values.push(None);
                continue;
            };
            values.push(Some(match aggregate.function.takes {
                Takes::Numbers => coerce::numbers(column, name, true, &mut problems),
                Takes::Comparables => comparables(column, name, is_numeric, &mut problems, context)?,
                Takes::Labels | Takes::Values => Cow::Borrowed(column),
            }));
        }
        if !problems.is_empty() {
            coerce::tidy(&mut problems);
            context.reject(&batch, &reduce.input, &problems)?;
            return self.add(batch.without(problems.iter().map(|problem| problem.index)), context);
        }
        let events = values.iter().map(|values| Events {
            values: values.as_deref(),
            times: &table.times,
            origins: &batch.origins,
        });
        let keys = reduce.keys.iter().map(|&key| &table.columns[key]).collect();
        self.stage.add(&Input { times: &table.times, keys, events: events.collect() });
        Ok(())
    }
}

/// The values for `min` or `max`. Which kind came first depends on the workers, so a mix fails the job even with
/// `--rejects`. Without that flag it is a problem like any other, which names its record.
fn comparables<'a>(
    column: &'a Column,
    name: &str,
    is_numeric: &mut Option<bool>,
    problems: &mut Vec<Problem>,
    context: &mut Context,
) -> Result<Cow<'a, Column>> {
    let (was_known, mut misfits) = (is_numeric.is_some(), Vec::new());
    let values = coerce::comparables(column, name, is_numeric, &mut misfits);
    if let Some(misfit) = misfits.first().filter(|_| context.board.plan.options.rejects.is_some()) {
        bail!("{}; {}", misfit.message, coerce::mixed_kinds(name));
    }
    problems.append(&mut misfits);
    if let Some(is_numeric) = is_numeric.filter(|_| !was_known) {
        context.report.numeric.push(((context.vertex, name.into()), is_numeric));
        context.report.warnings.extend(coerce::figures(&values).map(|text| {
            let warning = format!(
                "min and max compare field `{name}` letter by letter, since `{text:.80}` is not a number; \
                 to compare amounts, drop their unit with --let and replace"
            );
            (format!("compared as text {name}"), warning)
        }));
    }
    Ok(values)
}

impl Stage for Accumulating {
    fn accept(&mut self, data: Data, context: &mut Context) -> Result<()> {
        match data {
            Data::Rows(batch) if !batch.early => self.add(batch, context),
            _ => Ok(()),
        }
    }

    fn advance(&mut self, watermark: Time, clock: Time, context: &mut Context) -> Result<Time> {
        let up_to = if self.pulse.is_due(clock) { Time::END } else { watermark };
        context.output.extend(self.stage.ship(up_to).into_iter().map(Data::Partials));
        Ok(watermark)
    }

    fn flush(&mut self, context: &mut Context) {
        context.output.extend(self.stage.ship(Time::END).into_iter().map(Data::Partials));
    }

    fn size(&self) -> usize {
        self.stage.size()
    }

    fn save(&mut self) -> Result<Vec<Piece>> {
        Ok(vec![Piece::Numeric(self.is_numeric.clone())])
    }

    fn restore(&mut self, piece: Piece) -> Result<()> {
        let Piece::Numeric(saved) = piece else { return misfit() };
        self.is_numeric.iter_mut().zip(saved).for_each(|(own, saved)| *own = own.or(saved));
        Ok(())
    }
}

pub struct Combining {
    reduce: Arc<Reduce>,
    stage: Box<dyn Combine>,
    /// Every window that ends by this has been emitted.
    emitted: Time,
    has_backlog: bool,
    pulse: Pulse,
    has_changed: bool,
}

impl Combining {
    pub fn new(reduce: &Arc<Reduce>) -> Self {
        let pulse = Pulse { every: reduce.early.map(|every| every.0), due: Time::START };
        Self {
            reduce: reduce.clone(),
            stage: reduce.window.combiner(),
            emitted: Time::START,
            has_backlog: false,
            pulse,
            has_changed: false,
        }
    }

    fn give(&self, mut table: Table, early: bool, context: &mut Context) {
        if self.reduce.early.is_some() {
            table.columns.push(Column::of_booleans(std::iter::repeat_n(!early, table.len())));
        }
        context.give(Batch { early, ..Batch::of(table) });
    }

    /// The open windows, as a copy of the state gives them when its input ends.
    fn open_windows(&self, context: &mut Context) -> Table {
        let (mut copy, mut results) = (self.reduce.window.combiner(), self.reduce.window.results());
        copy.emit(self.emitted, usize::MAX, &mut results);
        self.stage.save().into_iter().for_each(|partials| copy.add(partials));
        if copy.emit(Time::END, MOST_EARLY_ROWS, &mut results) < Time::END {
            let warning =
                format!("a worker has over {MOST_EARLY_ROWS} open rows, so --early shows only the oldest windows");
            context.report.warnings.push(("early".into(), warning));
        }
        results
    }
}

impl Stage for Combining {
    fn accept(&mut self, data: Data, _: &mut Context) -> Result<()> {
        if let Data::Partials(partials) = data {
            self.stage.add(partials);
            self.has_changed = true;
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Time, clock: Time, context: &mut Context) -> Result<Time> {
        if watermark > self.emitted {
            let mut results = self.reduce.window.results();
            self.emitted = self.stage.emit(watermark, ROWS_PER_ROUND, &mut results);
            self.has_backlog = self.emitted < watermark;
            self.give(results, false, context);
        }
        // A rank depends on the rows of other workers too, so unchanged rows are left for the output to drop.
        if self.pulse.is_due(clock) && self.has_changed && !self.has_backlog {
            self.give(self.open_windows(context), true, context);
        }
        // Totals come at the end, with a time of zero.
        Ok(if self.reduce.window.shape.is_totals() && self.emitted < Time::END { Time::START } else { self.emitted })
    }

    /// Each checkpoint brings it another part of every open frame.
    fn flush(&mut self, _: &mut Context) {
        self.stage.compact();
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.stage.size()
    }

    fn save(&mut self) -> Result<Vec<Piece>> {
        Ok(std::iter::once(Piece::Emitted(self.emitted))
            .chain(self.stage.save().into_iter().map(Piece::Partials))
            .collect())
    }

    fn restore(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Emitted(time) if time > self.emitted => {
                self.emitted = self.stage.emit(time, usize::MAX, &mut self.reduce.window.results())
            }
            Piece::Emitted(_) => {}
            Piece::Partials(partials) => {
                self.stage.add(partials);
                self.has_changed = true;
            }
            _ => return misfit(),
        }
        Ok(())
    }
}
