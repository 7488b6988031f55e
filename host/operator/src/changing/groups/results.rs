//! Works out the results that may have changed, and gives the difference from those that stand.

use std::ops::Range;

use anyhow::Result;
use millrace_arithmetic::aggregate::SlotGroups;
use millrace_arithmetic::changes::Given;
use millrace_data::{Batch, Column, Table, Time, Value, key};
use smallvec::SmallVec;

use super::GroupsSpec;
use super::table::GroupTable;
use crate::arguments::require_exact;
use crate::changing::with_weights;

struct Review {
    key: u32,
    window: Range<Time>,
    /// Whether it is to have a result.
    is_there: bool,
}

/// The windows that are to be looked at, each once.
#[derive(Default)]
pub struct Reviews {
    reviews: Vec<Review>,
    /// For those that are to have results.
    slots: SlotGroups,
}

impl Reviews {
    pub fn keep(&mut self, key: u32, window: Range<Time>, slots: impl Iterator<Item = u32>) {
        self.slots.push(slots);
        self.reviews.push(Review { key, window, is_there: true });
    }

    pub fn remove(&mut self, key: u32, window: Range<Time>) {
        self.reviews.push(Review { key, window, is_there: false });
    }

    pub fn is_full(&self) -> bool {
        self.reviews.len().max(self.slots.slot_count() / 4) >= Batch::ROWS
    }

    /// The windows that end by `final_until` are marked so, if results have such a mark.
    pub fn changes(self, table: &mut GroupTable, spec: &GroupsSpec, final_until: Time) -> Result<Batch> {
        let windows = &spec.windows;
        let results = Vec::from_iter(table.states.iter().map(|states| states.results(&self.slots)));
        windows.window.check()?;
        results.iter().zip(&windows.window.aggregates).try_for_each(|(column, spec)| require_exact(column, spec))?;
        let mut old = windows.window.results();
        old.columns.extend(windows.early.map(|_| Column::default()));
        let (mut new, mut values, mut row) = (old.clone(), Vec::new(), 0);
        // What is no longer a session goes first, so that those which stand never overlap.
        let (there, gone): (Vec<_>, Vec<_>) = self.reviews.into_iter().partition(|review| review.is_there);
        for Review { key, window, is_there } in gone.into_iter().chain(there) {
            let group = &mut table.groups[key as usize];
            values.clear();
            if is_there {
                let whole = results[..results.len() - group.missed].iter().map(|column| column.get(row));
                let figures = whole.chain(std::iter::repeat_n(Value::Null, group.missed));
                figures.for_each(|figure| key::encode_exactly(figure, &mut values));
                if windows.early.is_some() {
                    key::encode_exactly((window.end <= final_until).into(), &mut values);
                }
                row += 1;
            }
            let found = group.timeline.find_given(&window);
            let given = &mut group.timeline.given;
            let push = |rows: &mut Table, values: &[u8]| push_result(rows, spec, &window, &group.key, values);
            match found {
                Ok(index) if !is_there => push(&mut old, &given.remove(index).values),
                Ok(index) if given[index].values[..] != values => {
                    push(&mut old, &std::mem::replace(&mut given[index].values, SmallVec::from_slice(&values)));
                    push(&mut new, &values);
                }
                Err(index) if is_there => {
                    push(&mut new, &values);
                    given.insert(index, Given { window, values: SmallVec::from_slice(&values) });
                }
                _ => {}
            }
        }
        let weights = [vec![-1; old.len()], vec![1; new.len()]].concat();
        old.append(&new);
        Ok(with_weights(Batch { nanos: windows.nanos_of(&old), ..Batch::of(old) }, weights))
    }
}

fn push_result(rows: &mut Table, spec: &GroupsSpec, window: &Range<Time>, mut key: &[u8], mut values: &[u8]) {
    let is_totals = spec.windows.window.shape.is_totals();
    let bounds = [window.start, window.end].map(Value::Time).into_iter().filter(|_| !is_totals);
    let keys = spec.windows.keys.iter().map(move |_| key::decode(&mut key));
    let figures = std::iter::from_fn(move || (!values.is_empty()).then(|| key::decode(&mut values)));
    rows.push(if is_totals { Time(0) } else { window.end.plus(-1) }, bounds.chain(keys).chain(figures));
}
