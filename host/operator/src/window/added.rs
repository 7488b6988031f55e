//! An aggregate that was added to a running job is null wherever it has missed events.
//!
//! In windows, that goes by their starts. Totals number such changes instead, and their witness keeps for each key the
//! first at which that was held.

use millrace_checkpoint::StateReader;
use millrace_checkpoint::stored::state::AggregateProgress;
use millrace_data::{Table, Time, Value};

use super::WindowSpec;

pub struct Added {
    /// For each aggregate: it is null in the windows that start by this time, or for the keys that were held at this
    /// change. The witness has the number of the last change.
    partial_until: Vec<Option<i64>>,
}

/// How saved partial results become those of the job's aggregates.
pub struct Inheritance {
    pub saved_aggregates: usize,
    /// For each aggregate: its place among the saved ones, unless it is new.
    pub places: Vec<Option<usize>>,
    /// The number of the change, if totals have gained an aggregate.
    pub change: Option<i64>,
}

fn state_names(spec: &WindowSpec) -> impl Iterator<Item = String> {
    spec.calls.iter().cloned().chain(spec.witness().map(|witness| witness.call()))
}

impl Added {
    pub fn none(spec: &WindowSpec) -> Self {
        Self { partial_until: vec![None; spec.window.aggregates.len()] }
    }

    /// `newest` is the time of the newest event that was held, if any was.
    pub fn restore(
        spec: &WindowSpec,
        saved: &[AggregateProgress],
        newest: Option<i64>,
        state: &StateReader,
    ) -> (Self, Inheritance) {
        let saved_calls = saved.iter().map(|old| old.call.as_str());
        let places = Vec::from_iter(state_names(spec).map(|call| state.position_of(&call, saved_calls.clone())));
        let own_places = places[..spec.calls.len()].iter();
        let (partial_until, change) = match places.get(spec.calls.len()) {
            None => (own_places.map(|place| place.map_or(newest, |place| saved[place].partial_until)).collect(), None),
            Some(witness) => {
                let last = witness.and_then(|place| saved[place].partial_until);
                let next = last.unwrap_or(0) + 1;
                let until = |place: &Option<usize>| match place.map(|place| saved[place].partial_until) {
                    Some(until) if witness.is_some() => until,
                    // It was added when totals had no witness, so any key that is held may be from before.
                    Some(until) => until.and(Some(next)),
                    None => newest.and(Some(next)),
                };
                let mut all = Vec::from_iter(own_places.map(until));
                let change = all.contains(&Some(next)).then_some(next);
                all.push(change.or(last));
                (all, change)
            }
        };
        (Self { partial_until }, Inheritance { saved_aggregates: saved.len(), places, change })
    }

    pub fn store(&self, spec: &WindowSpec) -> Vec<AggregateProgress> {
        let aggregates = state_names(spec).zip(&self.partial_until);
        aggregates.map(|(call, &partial_until)| AggregateProgress { call, partial_until }).collect()
    }

    /// The windows that start by this time cannot be ranked by their first aggregate.
    pub fn unranked_until(&self) -> Option<Time> {
        self.partial_until[0].map(Time)
    }

    /// Also takes the witness out of the results.
    pub fn hide_partial_figures(&self, spec: &WindowSpec, results: &mut Table) {
        let witness = spec.witness().and_then(|_| results.columns.pop());
        let first = results.columns.len() - spec.calls.len();
        let (bounds_and_keys, aggregates) = results.columns.split_at_mut(first);
        for (column, until) in aggregates.iter_mut().zip(&self.partial_until) {
            let Some(until) = *until else { continue };
            let is_partial = |row| match &witness {
                Some(changes) => changes.get(row).as_f64().is_some_and(|change| change <= until as f64),
                None => bounds_and_keys[0].get(row).compare(Time(until).into()).is_le(),
            };
            if (0..column.len()).any(is_partial) {
                *column =
                    (0..column.len()).map(|row| if is_partial(row) { Value::Null } else { column.get(row) }).collect();
            }
        }
    }
}
