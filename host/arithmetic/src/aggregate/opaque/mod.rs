//! Aggregates whose states are only bytes here, as a plugin's are. A call is dear, so work is saved up for many groups.
//!
//! Windows have no way to fail, so a failure is kept, and whoever passes on states or results must ask for it.

mod sliding;
mod store;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use millrace_data::{Column, Packed, Signature, Table};
use serde::{Deserialize, Serialize};
pub use store::OpaqueStore;

use super::stored;

/// About the most bytes of states, and of rows, that one call gets.
const CALL_BYTES: usize = 4 << 20;

/// Groups, numbered from 0, with the states that they start from.
#[derive(Default)]
pub struct Groups {
    pub count: u32,
    pub states: Packed,
    /// The group of each state.
    pub owners: Vec<u32>,
}

impl Groups {
    /// The state of no rows has no bytes, and is left out.
    #[inline]
    fn push(&mut self, owner: u32, state: &[u8]) {
        if !state.is_empty() {
            self.states.push(state);
            self.owners.push(owner);
        }
    }

    fn size(&self) -> usize {
        self.states.data().len() + 8 * self.owners.len()
    }
}

pub struct Rows {
    /// It has times only if the aggregate needs them.
    pub table: Table,
    /// The group of each row.
    pub owners: Vec<u32>,
    pub are_retracted: bool,
}

/// Each answer has an entry for each group or state.
pub trait Reducer: Send + Sync {
    fn update(&self, groups: Groups, rows: Vec<Rows>) -> Result<Packed>;
    fn results(&self, groups: Groups) -> Result<Column>;
    fn migrate(&self, form: &str, states: Packed) -> Result<Packed>;
}

/// What an aggregate says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    pub signature: Signature,
    pub needs_time: bool,
    pub retracts: bool,
    /// Names the encoding of its states.
    pub state_form: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Opaque {
    pub declared: Declaration,
    /// Each node has its own, from when the job is planned.
    #[serde(skip)]
    calls: Option<Arc<Calls>>,
}

impl std::fmt::Debug for Opaque {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.declared.fmt(f)
    }
}

impl Opaque {
    pub fn new(declared: Declaration) -> Self {
        Self { declared, calls: None }
    }

    pub fn connect(&mut self, reducer: Box<dyn Reducer>) {
        // Until a state has been seen, few groups are trusted to fit in a call.
        let (needs_time, typical_state) = (self.declared.needs_time, AtomicUsize::new(CALL_BYTES / 256));
        self.calls = Some(Arc::new(Calls {
            reducer,
            needs_time,
            retracts: self.declared.retracts,
            typical_state,
            failure: OnceLock::new(),
        }));
    }

    pub(super) fn store(&self) -> OpaqueStore {
        OpaqueStore::new(self.calls.clone())
    }

    /// Fails if any call has, after which no state or result is right.
    pub fn check(&self) -> Result<()> {
        self.calls.as_ref().and_then(|calls| calls.failure.get()).map_or(Ok(()), |cause| Err(anyhow!("{cause}")))
    }

    /// Takes and gives stored states, one after another. `form` is the one that they were saved with.
    pub fn migrate(&self, form: &str, mut saved: &[u8]) -> Result<Vec<u8>> {
        let calls = self.calls.as_ref().ok_or_else(|| anyhow!("`{}` has not been planned", self.declared.name))?;
        let (mut old, mut count) = (Groups::default(), 0);
        while !saved.is_empty() {
            let stored::Opaque(state) = bincode::deserialize_from(&mut saved)?;
            old.push(count, &state);
            count += 1;
        }
        let (migrated, mut new) = (calls.reducer.migrate(form, old.states)?, vec![Vec::new(); count as usize]);
        old.owners.iter().zip(migrated.iter()).for_each(|(&owner, state)| new[owner as usize] = state.into());
        let mut bytes = Vec::new();
        new.into_iter().try_for_each(|state| bincode::serialize_into(&mut bytes, &stored::Opaque(state)))?;
        Ok(bytes)
    }
}

struct Calls {
    reducer: Box<dyn Reducer>,
    needs_time: bool,
    retracts: bool,
    /// The mean bytes of the states that it last gave.
    typical_state: AtomicUsize,
    failure: OnceLock<String>,
}

impl Calls {
    fn attempt<T>(&self, call: impl FnOnce(&dyn Reducer) -> Result<T>) -> Option<T> {
        let outcome = self.failure.get().is_none().then(|| call(&*self.reducer))?;
        outcome.map_err(|error| self.failure.set(format!("{error:#}"))).ok()
    }

    /// With what it takes to pass one.
    fn typical_state(&self) -> usize {
        self.typical_state.load(Relaxed) + 8
    }

    fn update(&self, groups: Groups, rows: Vec<Rows>) -> Option<Packed> {
        let states = self.attempt(|reducer| reducer.update(groups, rows))?;
        self.typical_state.store(states.data().len() / states.len().max(1), Relaxed);
        Some(states)
    }

    /// Appends the result of each group, which is given as the states to merge.
    fn results<'a, const N: usize>(&self, groups: impl Iterator<Item = [&'a [u8]; N]>, results: &mut Column) {
        let mut call = |groups: Groups| {
            let count = groups.count as usize;
            results.append(&self.attempt(|reducer| reducer.results(groups)).unwrap_or_else(|| Column::of_nulls(count)));
        };
        let mut gathered = Groups::default();
        for states in groups {
            states.iter().for_each(|state| gathered.push(gathered.count, state));
            gathered.count += 1;
            if gathered.size() >= CALL_BYTES {
                call(std::mem::take(&mut gathered));
            }
        }
        if gathered.count > 0 {
            call(gathered);
        }
    }
}
