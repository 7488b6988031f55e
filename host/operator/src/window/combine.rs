//! Stage two: combines partial results into windows, and gives those that the watermark has closed.

use std::iter::repeat_n;
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::window::{Budget, Piece, Shape, Snapshot};
use millrace_checkpoint::stored::state::{AggregateForms, Span, WindowPartials, WindowProgress};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::changes::Sameness;
use millrace_data::{Batch, Column, KeyList, Table, Time};

use millrace_state::Storage;

use super::added::{Added, Inheritance};
use super::frames::Frames;
use super::migration::Migration;
use super::sessions::Sessions;
use super::stage::{Progress, Stage};
use super::{EarlyTimer, WindowSpec, keys_of};
use crate::arguments::require_exact;
use crate::types::{restore_empty_text, typed_keys};
use crate::{Context, Data, Operator, Port, Unseen};

/// About the most that a worker gives at once, so that back pressure reaches the end of input too.
const FINAL_BUDGET: Budget = Budget { rows: 32_768, bytes: 1 << 20 };
const EARLY_BUDGET: Budget = Budget { rows: 100_000, bytes: 32 << 20 };

pub struct Combine {
    spec: Arc<WindowSpec>,
    storage: Arc<Storage>,
    stage: Box<dyn Stage>,
    is_to_spill: bool,
    /// As the stage's memory says, the latest that any of its seals has had.
    newest_sealed: Option<Time>,
    /// Every window that ends by this has been emitted.
    emitted: Time,
    has_backlog: bool,
    early: EarlyTimer,
    /// The early results as they stand, each with the weight that takes it back.
    shown: Batch,
    added: Added,
    /// The windows that start by this time lack events that came before it began, and are not given.
    incomplete_until: Option<Time>,
}

impl Combine {
    pub fn new(spec: &Arc<WindowSpec>, storage: &Arc<Storage>) -> Result<Self> {
        Ok(Self {
            spec: spec.clone(),
            storage: storage.clone(),
            stage: new_stage(spec, Progress { emitted: Time::START, unranked_until: None }, storage)?,
            is_to_spill: false,
            newest_sealed: None,
            emitted: Time::START,
            has_backlog: false,
            early: EarlyTimer::new(spec.early),
            shown: Batch::default(),
            added: Added::none(spec),
            incomplete_until: None,
        })
    }

    fn progress(&self) -> Progress {
        Progress { emitted: self.emitted, unranked_until: self.added.unranked_until() }
    }

    fn newest(&self) -> Option<Time> {
        self.stage.memory().newest().max(self.newest_sealed.filter(|_| self.stage.has_runs()))
    }

    fn finished(&self, mut results: Table, is_final: bool, context: &Context) -> Result<Batch> {
        self.spec.window.check()?;
        if let Some(until) = self.incomplete_until {
            let is_complete = |&row: &u32| results.columns[0].get(row as usize).compare(until.into()).is_gt();
            results = results.take(&Vec::from_iter((0..results.len() as u32).filter(is_complete)));
        }
        self.added.hide_partial_figures(&self.spec, &mut results);
        let first_aggregate = results.columns.len() - self.spec.calls.len();
        for (column, aggregate) in results.columns[first_aggregate..].iter().zip(&self.spec.window.aggregates) {
            require_exact(column, aggregate)?;
        }
        restore_empty_text(&mut results, &context.types.output[..first_aggregate]);
        if self.spec.early.is_some() {
            results.columns.push(Column::of_booleans(repeat_n(is_final && !context.is_cut_short, results.len())));
        }
        Ok(Batch { nanos: self.spec.nanos_of(&results), ..Batch::of(results) })
    }

    /// Gives the changes from the early results that stand to these.
    fn show_early(&mut self, open: Batch, context: &mut Context) {
        let rows = open.table.len();
        let shown = std::mem::replace(&mut self.shown, Batch { weights: vec![-1; rows], ..open.clone() });
        let both =
            [shown, Batch { weights: vec![1; rows], ..open }].into_iter().filter(|batch| !batch.table.is_empty());
        if let Some(changes) = Batch::concatenated(both) {
            context.emit(changes.consolidated(Sameness::ValuesAndTime));
        }
    }

    /// They go before any final row of their windows does, which a late deletion would take with it.
    fn withdraw_early(&mut self, before: Time, context: &mut Context) {
        let times = &self.shown.table.times;
        let closed = Vec::from_iter((0..times.len() as u32).filter(|&row| times[row as usize] < before));
        if !closed.is_empty() && (before == Time::END || !self.spec.window.shape.is_totals()) {
            context.emit(self.shown.take(&closed));
            self.shown = std::mem::take(&mut self.shown).without(closed);
        }
    }

    /// The open windows, as a copy of the state gives them when its input ends.
    fn open_windows(&mut self, context: &mut Context) -> Result<Table> {
        let window = &self.spec.window;
        let (mut copy, mut results) = (window.combiner(), window.results());
        self.progress().apply(&mut *copy);
        let mut add = |piece: Piece| piece.decode(window).map(|partials| copy.restore(partials));
        if !self.stage.read_evicted(&mut add)? {
            context
                .diagnostics
                .warn("early", "the open windows are larger than --max-state allows, so --early shows none".into());
            return Ok(results);
        }
        Snapshot::of(window, self.stage.memory(), &mut add)?;
        if copy.emit(Time::END, EARLY_BUDGET, &mut results) < Time::END {
            let rows = EARLY_BUDGET.rows;
            let warning =
                format!("a worker has over {rows} open rows, or 32 MiB, so --early shows only the oldest windows");
            context.diagnostics.warn("early", warning);
        }
        Ok(results)
    }

    /// Files keys that were saved without types as they would be filed now.
    fn typed_keys(&self, keys: &KeyList) -> Result<KeyList> {
        let types = Vec::from_iter(self.spec.keys.iter().map(|&key| self.spec.input[key].ty.clone()));
        let rows = Vec::from_iter(0..keys.len() as u32);
        let table = typed_keys(keys, &types, &self.spec.zone)?;
        let columns = Vec::from_iter(table.columns.iter().zip(&types).map(|(column, ty)| keys_of(column, ty)));
        Ok(KeyList::of(&Vec::from_iter(columns.iter().map(|column| &**column)), &rows))
    }

    /// Takes in how far all the workers had come.
    fn restore_progress(&mut self, state: &StateReader) -> Result<Inheritance> {
        let (mut saved, mut newest) = (Vec::new(), None);
        for progress in state.read::<WindowProgress>() {
            let progress = progress?;
            self.emitted = self.emitted.max(Time(progress.emitted));
            newest = newest.max(progress.newest);
            saved = progress.aggregates;
        }
        let (added, inheritance) = Added::restore(&self.spec, &saved, newest, state);
        (self.added, self.newest_sealed) = (added, newest.map(Time));
        Ok(inheritance)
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

fn load(WindowPartials { spans, keys, states }: WindowPartials, migration: &Migration) -> Result<Piece> {
    Ok(Piece {
        spans: spans.iter().flat_map(|span| repeat_n(Time(span.start)..Time(span.end), span.keys as usize)).collect(),
        keys: keys.into(),
        states: migration.migrate_states(&states)?,
    })
}

fn new_stage(spec: &WindowSpec, progress: Progress, storage: &Arc<Storage>) -> Result<Box<dyn Stage>> {
    Ok(match &spec.window.shape {
        Shape::Frames(grid) => Box::new(Frames::new(&spec.window, grid, progress, storage)?),
        Shape::Sessions { gap } => Box::new(Sessions::new(&spec.window, *gap, progress.emitted, storage)?),
    })
}

impl Operator for Combine {
    fn accept(&mut self, _: Port, data: Data, _: &mut Context) -> Result<()> {
        if let Data::Partials(partials) = data {
            self.stage.add(partials)?;
        }
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], clock: Time, context: &mut Context) -> Result<Time> {
        if watermarks[0] > self.emitted {
            self.withdraw_early(watermarks[0], context);
            let mut results = self.spec.window.results();
            self.emitted = self.stage.emit(watermarks[0], FINAL_BUDGET, &mut results)?;
            self.has_backlog = self.emitted < watermarks[0];
            context.emit(self.finished(results, true, context)?);
        }
        if self.is_to_spill {
            self.spill()?;
        }

        if self.early.is_due(clock) && !self.has_backlog {
            let open = self.open_windows(context)?;
            self.show_early(self.finished(open, false, context)?, context);
        }
        // Totals come at the end, with a time of zero.
        let is_waiting_for_end = self.spec.window.shape.is_totals() && self.emitted < Time::END;
        Ok(if is_waiting_for_end { Time::START } else { self.emitted })
    }

    fn begin_after(&mut self, [unseen, _]: Unseen) {
        self.incomplete_until = self.spec.incomplete_until(unseen);
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.stage.memory().size() + self.shown.table.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.newest_sealed = self.newest();
        self.is_to_spill = !self.stage.spill()?;
        Ok(())
    }

    fn tend(&mut self) -> Result<u64> {
        self.stage.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        state.write_shared(&WindowProgress {
            emitted: self.emitted.0,
            newest: self.newest().map(|time| time.0),
            aggregates: self.added.store(&self.spec),
        })?;
        let aggregates = self.spec.calls.iter().zip(&self.spec.window.aggregates);
        let forms = aggregates.filter_map(|(call, spec)| Some((call.clone(), spec.declared()?.state_form.clone())));
        if let forms @ [_, ..] = &Vec::from_iter(forms)[..] {
            state.write_shared(&AggregateForms(forms.into()))?;
        }
        // Early results are made of all the state, again and again, so that stays in memory for as long as it fits.
        if self.stage.has_runs() || self.spec.early.is_none() && self.size() > self.storage.most_saved_whole() {
            self.newest_sealed = self.newest();
            return self.stage.save_runs(state);
        }
        // Each checkpoint brings it another part of every open frame.
        self.stage.memory_mut().compact();
        Snapshot::of(&self.spec.window, self.stage.memory(), &mut |piece| {
            let partitions = Vec::from_iter(piece.keys.partitions());
            state.write_keyed(&store(piece), partitions.into_iter())
        })?;
        self.spec.window.check()
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        // What was shown before must be known again, so that it can be taken back.
        self.early.make_due();
        let inheritance = self.restore_progress(state)?;
        self.stage = new_stage(&self.spec, self.progress(), &self.storage)?;
        let AggregateForms(forms) = state.read().next().transpose()?.unwrap_or_default();
        let migration = Migration::new(&self.spec, inheritance, &forms)?;
        self.stage.restore_runs(state, Some(&migration).filter(|migration| migration.changes_anything()))?;
        for blob in state.read::<WindowPartials>() {
            let mut piece = load(blob?, &migration)?;
            if state.is_untyped {
                piece.keys = self.typed_keys(&piece.keys)?;
            }
            let mut partials = piece.decode(&self.spec.window)?.within(&state.partitions);
            migration.note_change(&mut partials);
            self.stage.memory_mut().restore(partials);
        }
        self.spec.window.check()
    }
}
