//! Stage two: combines partial results into windows, and gives those that the watermark has closed.

use std::iter::repeat_n;
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::window::{self, Budget, Piece, Shape, Snapshot};
use millrace_checkpoint::stored::state::{AggregateForms, AggregateProgress, Span, WindowPartials, WindowProgress};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{Batch, Column, KeyList, Table, Time, Value};

use super::{EarlyTimer, WindowSpec, keys_of};
use crate::arguments::require_exact;
use crate::types::{restore_empty_text, typed_keys};
use crate::{Context, Data, Operator, Port, Unseen};

/// About the most that a worker gives at once, so that back pressure reaches the end of input too.
const FINAL_BUDGET: Budget = Budget { rows: 32_768, bytes: 1 << 20 };
const EARLY_BUDGET: Budget = Budget { rows: 100_000, bytes: 32 << 20 };

pub struct Combine {
    spec: Arc<WindowSpec>,
    stage: Box<dyn window::Combine>,
    /// Every window that ends by this has been emitted.
    emitted: Time,
    has_backlog: bool,
    early: EarlyTimer,
    /// For each aggregate that was added to a running job: it is null in the windows that start by this time.
    partial_until: Vec<Option<Time>>,
    /// The windows that start by this time lack events that came before it began, and are not given.
    incomplete_until: Option<Time>,
}

impl Combine {
    pub fn new(spec: &Arc<WindowSpec>) -> Self {
        Self {
            spec: spec.clone(),
            stage: spec.window.combiner(),
            emitted: Time::START,
            has_backlog: false,
            early: EarlyTimer::new(spec.early),
            partial_until: vec![None; spec.calls.len()],
            incomplete_until: None,
        }
    }

    /// An empty stage that has come as far as this one.
    fn stage_in_step(&self) -> Box<dyn window::Combine> {
        let mut stage = self.spec.window.combiner();
        stage.emit(self.emitted, Budget::UNLIMITED, &mut self.spec.window.results());
        if let Some(until) = self.partial_until[0] {
            stage.rank_only_after(until);
        }
        stage
    }

    fn hide_partial_figures(&self, results: &mut Table) {
        let first = results.columns.len() - self.partial_until.len();
        let (bounds_and_keys, aggregates) = results.columns.split_at_mut(first);
        let is_totals = self.spec.window.shape.is_totals();
        for (column, until) in aggregates.iter_mut().zip(&self.partial_until) {
            let Some(until) = *until else { continue };
            let is_partial = |row| is_totals || bounds_and_keys[0].get(row).compare(until.into()).is_le();
            if (0..column.len()).any(is_partial) {
                *column =
                    (0..column.len()).map(|row| if is_partial(row) { Value::Null } else { column.get(row) }).collect();
            }
        }
    }

    fn emit(&self, mut results: Table, is_final: bool, context: &mut Context) -> Result<()> {
        self.spec.window.check()?;
        if let Some(until) = self.incomplete_until {
            let is_complete = |&row: &u32| results.columns[0].get(row as usize).compare(until.into()).is_gt();
            results = results.take(&Vec::from_iter((0..results.len() as u32).filter(is_complete)));
        }
        self.hide_partial_figures(&mut results);
        let first_aggregate = results.columns.len() - self.spec.calls.len();
        for (column, aggregate) in results.columns[first_aggregate..].iter().zip(&self.spec.window.aggregates) {
            require_exact(column, aggregate)?;
        }
        restore_empty_text(&mut results, &context.types.output[..first_aggregate]);
        if self.spec.early.is_some() {
            results.columns.push(Column::of_booleans(repeat_n(is_final && !context.is_cut_short, results.len())));
        }
        let nanos_of = |column: usize| {
            results.columns[column].iter().map(|time| time.as_time().map_or(0, |time| time.nanos)).collect()
        };
        let nanos = self.spec.time_column.map_or(Vec::new(), nanos_of);
        context.emit(Batch { early: (!is_final).then_some(self.spec.early_source), nanos, ..Batch::of(results) });
        Ok(())
    }

    /// The open windows, as a copy of the state gives them when its input ends.
    fn open_windows(&self, context: &mut Context) -> Result<Table> {
        let window = &self.spec.window;
        let (mut copy, mut results) = (self.stage_in_step(), window.results());
        Snapshot::of(window, &*self.stage, &mut |piece| piece.decode(window).map(|partials| copy.restore(partials)))?;
        if copy.emit(Time::END, EARLY_BUDGET, &mut results) < Time::END {
            let rows = EARLY_BUDGET.rows;
            let warning =
                format!("a worker has over {rows} open rows, or 32 MiB, so --early shows only the oldest windows");
            context.diagnostics.warn("early", warning);
        }
        Ok(results)
    }

    /// Has each plugin bring its states up to date, if they were saved in another form.
    fn migrate(&self, piece: &mut Piece, forms: &[(String, String)]) -> Result<()> {
        for ((call, aggregate), states) in
            self.spec.calls.iter().zip(&self.spec.window.aggregates).zip(&mut piece.states)
        {
            match (forms.iter().find(|(saved, _)| saved == call), &aggregate.opaque) {
                (Some((_, form)), Some(opaque)) if *form != opaque.declared.state_form => {
                    *states = opaque.migrate(form, states)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Files keys that were saved without types as they would be filed now.
    fn typed_keys(&self, keys: &KeyList) -> Result<KeyList> {
        let types = Vec::from_iter(self.spec.keys.iter().map(|&key| self.spec.input[key].ty.clone()));
        let rows = Vec::from_iter(0..keys.len() as u32);
        let table = typed_keys(keys, &types, &self.spec.zone)?;
        let columns = Vec::from_iter(table.columns.iter().zip(&types).map(|(column, ty)| keys_of(column, ty)));
        Ok(KeyList::of(&Vec::from_iter(columns.iter().map(|column| &**column)), &rows))
    }

    /// Takes in how far all the workers had come. Returns the index of each aggregate among the saved ones.
    fn restore_progress(&mut self, state: &StateReader) -> Result<Vec<Option<usize>>> {
        let (mut saved, mut newest) = (Vec::new(), None);
        for progress in state.read::<WindowProgress>() {
            let progress = progress?;
            self.emitted = self.emitted.max(Time(progress.emitted));
            newest = newest.max(progress.newest);
            saved = progress.aggregates;
        }
        let saved_calls = saved.iter().map(|old| old.call.as_str());
        let indexes = Vec::from_iter(self.spec.calls.iter().map(|call| state.position_of(call, saved_calls.clone())));
        let until = |index: &Option<usize>| index.map_or(newest, |index| saved[index].partial_until).map(Time);
        self.partial_until = indexes.iter().map(until).collect();
        Ok(indexes)
    }
}

fn store(Piece { spans, keys, states }: Piece) -> WindowPartials {
    let span =
        |run: &[std::ops::Range<Time>]| Span { start: run[0].start.0, end: run[0].end.0, keys: run.len() as u32 };
    WindowPartials {
        spans: spans.chunk_by(|one, next| one == next).map(span).collect(),
        keys: keys.into(),
        states: states.into_iter().map(Into::into).collect(),
    }
}

/// `indexes` has the place of each aggregate among the saved ones, unless it is new.
fn load(WindowPartials { spans, keys, states }: WindowPartials, indexes: &[Option<usize>]) -> Piece {
    let states_at =
        |index: &Option<usize>| index.and_then(|index| states.get(index)).map_or(Vec::new(), |bytes| bytes.to_vec());
    Piece {
        spans: spans.iter().flat_map(|span| repeat_n(Time(span.start)..Time(span.end), span.keys as usize)).collect(),
        keys: keys.into(),
        states: indexes.iter().map(states_at).collect(),
    }
}

impl Operator for Combine {
    fn accept(&mut self, _: Port, data: Data, _: &mut Context) -> Result<()> {
        if let Data::Partials(partials) = data {
            self.stage.add(partials);
        }
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], clock: Time, context: &mut Context) -> Result<Time> {
        if watermarks[0] > self.emitted {
            let mut results = self.spec.window.results();
            self.emitted = self.stage.emit(watermarks[0], FINAL_BUDGET, &mut results);
            self.has_backlog = self.emitted < watermarks[0];
            self.emit(results, true, context)?;
        }
        // A rank depends on the rows of other workers too, so unchanged rows are left for the output to drop.
        if self.early.is_due(clock) && !self.has_backlog {
            self.emit(self.open_windows(context)?, false, context)?;
        }
        // Totals come at the end, with a time of zero.
        let is_waiting_for_end = self.spec.window.shape.is_totals() && self.emitted < Time::END;
        Ok(if is_waiting_for_end { Time::START } else { self.emitted })
    }

    fn begin_after(&mut self, [unseen, _]: Unseen) {
        self.incomplete_until = match &self.spec.window.shape {
            // Totals could never be complete, so they count from here on.
            shape if shape.is_totals() => None,
            Shape::Frames(_) => unseen,
            Shape::Sessions { gap } => unseen.map(|unseen| unseen.plus(gap.0 - 1)),
        };
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.stage.size()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        // Each checkpoint brings it another part of every open frame.
        self.stage.compact();
        let aggregate = |(call, until): (&String, &Option<Time>)| AggregateProgress {
            call: call.clone(),
            partial_until: until.map(|time| time.0),
        };
        state.write_shared(&WindowProgress {
            emitted: self.emitted.0,
            newest: self.stage.newest().map(|time| time.0),
            aggregates: self.spec.calls.iter().zip(&self.partial_until).map(aggregate).collect(),
        })?;
        let aggregates = self.spec.calls.iter().zip(&self.spec.window.aggregates);
        let forms = aggregates.filter_map(|(call, spec)| Some((call.clone(), spec.declared()?.state_form.clone())));
        if let forms @ [_, ..] = &Vec::from_iter(forms)[..] {
            state.write_shared(&AggregateForms(forms.into()))?;
        }
        Snapshot::of(&self.spec.window, &*self.stage, &mut |piece| {
            let partitions = Vec::from_iter(piece.keys.partitions());
            state.write_keyed(&store(piece), partitions.into_iter())
        })?;
        self.spec.window.check()
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        let indexes = self.restore_progress(state)?;
        self.stage = self.stage_in_step();
        let AggregateForms(forms) = state.read().next().transpose()?.unwrap_or_default();
        for blob in state.read::<WindowPartials>() {
            let mut piece = load(blob?, &indexes);
            if state.is_untyped {
                piece.keys = self.typed_keys(&piece.keys)?;
            }
            self.migrate(&mut piece, &forms)?;
            self.stage.restore(piece.decode(&self.spec.window)?.within(&state.partitions));
        }
        self.spec.window.check()
    }
}
