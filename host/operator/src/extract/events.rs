//! From the columns that an extractor gave to a batch in the job's schema.

use std::borrow::Cow;
use std::collections::BTreeMap;

use millrace_arithmetic::changes::ChangeFormat;
use millrace_connector::Chunk;
use millrace_data::{Batch, Caster, Column, FieldType, Origin, Origins, SplitId, Table, Time, fits, time_range};

use super::raw::RawEvents;
use super::spec::{ExtractSpec, Stamp, TypeSource, find};
use super::times::{Horizon, read_nanos, read_other_times, read_times, refuse_times_ahead};
use crate::Warning;

/// A chunk that is ready for the late test, once [`carry_year`](Self::carry_year) has been called.
pub struct Events {
    pub split: SplitId,
    pub chunk: Chunk,
    pub batch: Batch,
    pub newest: Time,
    /// Their times are known never to fall.
    pub are_in_order: bool,
    /// The cause for each bad record.
    pub problems: BTreeMap<u32, String>,
    pub skipped: u32,
    /// The wanted fields that a record has mentioned for the first time.
    pub seen: Vec<String>,
    pub warnings: Vec<Warning>,
    /// Events whose times wait for the chunk before, and the parser for them.
    pub(super) deferred: Option<Box<(RawEvents, Caster)>>,
    pub(super) horizon: Option<Horizon>,
}

impl Events {
    /// Whether its batch has been made, and does not wait for [`carry_year`](Self::carry_year).
    pub fn has_batch(&self) -> bool {
        self.deferred.is_none()
    }

    /// Reads the times that follow from `--year`, if there are any. It must be called for a split's chunks in their
    /// order, each time with the same `previous`, in which it keeps the split's last time that had no year.
    pub fn carry_year(&mut self, spec: &ExtractSpec, previous: &mut Option<Time>) {
        if let Some(deferred) = self.deferred.take() {
            let (raw, mut caster) = *deferred;
            caster.parser.previous = *previous;
            self.fill(spec, raw, &mut caster);
            *previous = caster.parser.previous;
        }
    }

    /// Gives the events this time, if theirs is that of their arrival.
    pub fn note_arrival(&mut self, spec: &ExtractSpec, now: Time) {
        if spec.stamp != Some(Stamp::Arrival) {
            return;
        }
        let table = &mut self.batch.table;
        table.times.fill(now);
        (self.newest, self.are_in_order) = (now, true);
        if let Some(column) = find(&spec.schema, Stamp::Arrival.field()) {
            table.columns[column] = Column::of_times(table.times.iter().copied());
        }
    }

    /// Reads the events' times, and makes the batch of those whose records are good.
    pub(super) fn fill(&mut self, spec: &ExtractSpec, mut raw: RawEvents, caster: &mut Caster) {
        let time_column = spec.time.as_ref().and_then(|name| spec.schema.iter().position(|field| field.name == *name));
        let weights = spec.changes.as_ref().map_or(Vec::new(), |changes| changes.weights(&mut raw));
        let (times, nanos) = self.read_event_times(spec, &mut raw, (time_column, &weights), caster);
        apply_fixed_types(spec, &mut raw, (&times, &nanos, time_column), caster);
        if let Some(text) = caster.parser.repeated.take() {
            let warning =
                format!("local times such as `{text}` occur twice as the clocks go back; the earlier is taken");
            self.warnings.push(Warning { topic: "repeated time".into(), text: warning });
        }
        let first = Origins::From(Origin::new(self.split, self.chunk.first));
        let origins = raw.records.as_ref().map_or(first.clone(), |records| first.take(records));
        let table = Table { times, columns: std::mem::take(&mut raw.columns) };
        let nanos = if spec.keeps_nanos { nanos } else { Vec::new() };
        self.batch = Batch { table, origins, nanos, weights, ..Batch::default() };
        if raw.has_bad_rows {
            let bad_rows = (0..raw.rows).filter(|&row| raw.problems.contains_key(&raw.record_of(row)));
            self.batch = std::mem::take(&mut self.batch).without(bad_rows.map(|row| row as u32));
            (_, self.newest) = time_range(&self.batch.table.times);
        }
        if spec.changes.as_ref().is_some_and(|changes| changes.format != ChangeFormat::Debezium) {
            let idle =
                Vec::from_iter((0..).zip(&self.batch.weights).filter(|(_, weight)| **weight == 0).map(|(row, _)| row));
            self.batch = std::mem::take(&mut self.batch).without(idle);
        }
        self.problems = raw.problems;
    }

    /// Also returns the nanoseconds past each time, if anything has a use for them.
    fn read_event_times(
        &mut self,
        spec: &ExtractSpec,
        raw: &mut RawEvents,
        (time_column, weights): (Option<usize>, &[i64]),
        caster: &mut Caster,
    ) -> (Vec<Time>, Vec<u32>) {
        let mut misfits = Vec::new();
        let mut fail = |row: usize, cause: String| misfits.push((row, cause));
        let mut nanos = Vec::new();
        let written = raw.times.as_ref().or(time_column.map(|index| &raw.columns[index]));
        let times = match (spec.stamp, written) {
            (Some(Stamp::Message), _) => {
                let envelopes = self.chunk.envelopes.as_ref();
                let stamp = |row: usize| envelopes.and_then(|envelopes| envelopes.times[raw.record_of(row) as usize]);
                let stamps = (0..raw.rows).map(|row| stamp(row).into()).collect();
                read_times(&stamps, &mut caster.parser, &mut fail).0
            }
            (None, Some(written)) => {
                let (times, are_in_order) = read_times(written, &mut caster.parser, &mut fail);
                self.are_in_order = are_in_order;
                if spec.keeps_nanos || time_column.is_some_and(|index| spec.sources[index] == TypeSource::Fixed) {
                    nanos = read_nanos(written, &times, &caster.parser);
                }
                times
            }
            _ => vec![Time(0); raw.rows],
        };
        self.newest = match times.last() {
            Some(&last) if self.are_in_order => last,
            _ => time_range(&times).1,
        };
        if let Some(horizon) = self.horizon {
            refuse_times_ahead(&times, self.newest, horizon, &mut fail);
        }
        if let Some(changes) = &spec.changes {
            misfits.retain(|&(row, _)| !changes.may_lack_values(weights[row]));
        }
        let name = spec.time.as_deref().unwrap_or_default();
        misfits.into_iter().for_each(|(row, cause)| raw.note_bad_field(row, name, cause));
        (times, nanos)
    }
}

/// Takes the events' times, the nanoseconds past them, and the column that they were read from.
fn apply_fixed_types(
    spec: &ExtractSpec,
    raw: &mut RawEvents,
    (times, nanos, time_column): (&[Time], &[u32], Option<usize>),
    caster: &mut Caster,
) {
    for (index, field) in spec.schema.iter().enumerate().filter(|&(index, _)| spec.sources[index] == TypeSource::Fixed)
    {
        let mut misfits = Vec::new();
        let mut fail = |row: usize, cause: String| misfits.push((row, cause));
        if let Some(Cow::Owned(dates)) =
            spec.changes.as_ref().map(|changes| changes.read_days(&raw.columns[index], &field.ty))
        {
            raw.columns[index] = dates;
        }
        let written = &raw.columns[index];
        let cast = match field.ty {
            FieldType::Time if time_column == Some(index) && (spec.stamp.is_some() || !fits(written, &field.ty)) => {
                Cow::Owned(Column::of_precise_times(times.iter().map(|time| time.0).collect(), nanos.into()))
            }
            FieldType::Time if !fits(written, &field.ty) => {
                Cow::Owned(read_other_times(written, times, &mut caster.parser, &mut fail))
            }
            _ => caster.column(written, &field.ty, fail),
        };
        if let Cow::Owned(cast) = cast {
            raw.columns[index] = cast;
        }
        misfits.into_iter().for_each(|(row, cause)| raw.note_bad_field(row, &field.name, cause));
    }
}
