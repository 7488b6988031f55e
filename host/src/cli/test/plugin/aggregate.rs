//! The contract of an aggregate: how its rows are added and its states merged makes no difference.

use anyhow::Result;
use millrace_arithmetic::aggregate::{AggregateSpec, Events, States};
use millrace_console::count;
use millrace_data::{Column, Origins, OwnedValue, Table, Value};
use millrace_operator::{Arguments, WindowSpec};

use super::{check, say};

/// Floats may be rounded in other places.
const TOLERANCE: f64 = 1e-9;

struct Sample<'a> {
    aggregate: &'a AggregateSpec,
    events: Events<'a>,
}

impl Sample<'_> {
    /// One state, of these rows in this order.
    fn of_rows(&self, rows: &[u32]) -> States {
        let mut state = States::new(self.aggregate);
        state.store.resize(1);
        state.store.add(&vec![0; rows.len()], rows, &self.events);
        state
    }

    fn merged(&self, states: impl IntoIterator<Item = States>) -> States {
        let mut merged = self.of_rows(&[]);
        states.into_iter().for_each(|state| merged.store.merge(&[0], &*state.store, 0));
        merged
    }

    fn by_halves(&self, rows: &[u32]) -> States {
        match rows.split_at(rows.len() / 2) {
            ([], _) => self.of_rows(rows),
            (first, second) => self.merged([first, second].map(|half| self.by_halves(half))),
        }
    }

    fn result(&self, state: &States) -> Result<OwnedValue> {
        let mut results = Column::default();
        state.store.results(&[0], 0.0, &mut results);
        self.aggregate.opaque.iter().try_for_each(|opaque| opaque.check())?;
        Ok(results.get(0).into())
    }
}

fn agree(one: &OwnedValue, other: &OwnedValue) -> bool {
    match (one.get(), other.get()) {
        (Value::Float(a), Value::Float(b)) if (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()).max(1.0) => true,
        _ => one == other,
    }
}

/// All the rows are taken as one group.
pub fn test(window: &WindowSpec, table: &Table) -> Result<()> {
    let all = window.window.aggregates.iter().zip(&window.arguments);
    all.filter(|(aggregate, _)| aggregate.opaque.is_some()).try_for_each(|(aggregate, arguments)| {
        let Arguments { value, rank, .. } = *arguments;
        let [values, ranks] = [value, rank].map(|column| column.map(|column| &table.columns[column]));
        let events = Events { values, ranks, times: &table.times, nanos: &[], origins: &Origins::None };
        test_one(&Sample { aggregate, events }, table.len())
    })
}

fn test_one(sample: &Sample, rows: usize) -> Result<()> {
    let forwards = Vec::from_iter(0..rows as u32);
    let backwards = Vec::from_iter(forwards.iter().rev().copied());
    let mut shuffled = forwards.clone();
    shuffled.sort_by_key(|row| *blake3::hash(&row.to_le_bytes()).as_bytes());
    let whole = sample.result(&sample.of_rows(&forwards))?;
    say(&format!("aggregate `{}`: {} in, giving {}", sample.aggregate.text, count(rows as u64, "row"), whole.get()))?;

    let singly = |rows: &[u32]| sample.merged(rows.chunks(1).map(|row| sample.of_rows(row)));
    let (odd, even): (Vec<u32>, Vec<u32>) = forwards.iter().partition(|&&row| row % 2 == 1);
    let interleaved = sample.merged([odd, even].map(|rows| sample.of_rows(&rows)));
    let merged =
        vec![singly(&forwards), singly(&backwards), singly(&shuffled), sample.by_halves(&forwards), interleaved];
    for (states, promise) in [
        (merged, "merging the states of parts, in any order, gives what adding all the rows does"),
        (vec![sample.of_rows(&backwards), sample.of_rows(&shuffled)], "rows may be added in any order"),
    ] {
        let results = states.iter().map(|state| sample.result(state)).collect::<Result<Vec<_>>>()?;
        let misfit = results.iter().find(|result| !agree(result, &whole));
        misfit.map_or(Ok(()), |other| say(&format!("  but in another way, giving {}", other.get())))?;
        check(misfit.is_none(), promise)?;
    }
    Ok(())
}
