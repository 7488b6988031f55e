//! Lets one row of each key through, for a lookup whose table is joined since it is too large for memory.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use millrace_checkpoint::stored::state::RowDigest;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{KeyList, Table, Time, Value, changes, complete_rows};
use millrace_state::Storage;

use super::cold::{Keyed, Keys};
use super::{Context, Data, Layout, Operator, Port};

pub struct UniqueSpec {
    pub layout: Layout,
    /// The table's, for messages.
    pub name: String,
    /// For each column, whether its type is inferred from text, and so may widen to text between two equal rows.
    pub is_inferred: Vec<bool>,
}

pub struct Unique {
    spec: Arc<UniqueSpec>,
    keys: Keys,
    /// By the number of the key.
    digests: Vec<Option<u128>>,
}

/// The error of a table that has another row with this one's key.
pub(crate) fn different_rows(name: &str, table: &Table, keys: &[usize], row: usize) -> anyhow::Error {
    let key = Vec::from_iter(keys.iter().map(|&key| table.columns[key].get(row).to_string())).join(", ");
    anyhow!("{name} has different rows for `{key:.80}`, so an event would count twice; keep one, or use a join")
}

impl Unique {
    pub fn new(spec: &Arc<UniqueSpec>, storage: &Arc<Storage>) -> Self {
        Self { spec: spec.clone(), keys: Keys::new(storage), digests: Vec::new() }
    }
}

impl Keyed for Unique {
    type Stored = RowDigest;

    fn keys(&self) -> &Keys {
        &self.keys
    }

    fn keys_mut(&mut self) -> &mut Keys {
        &mut self.keys
    }

    fn store(&self, key: u32) -> Result<RowDigest> {
        Ok(RowDigest(self.digests[key as usize].expect("a key is numbered for a row")))
    }

    fn load(&mut self, states: Vec<(u32, Time, RowDigest)>) -> Result<()> {
        self.digests.resize(self.keys.recent.limit(), None);
        states.into_iter().for_each(|(key, _, RowDigest(digest))| self.digests[key as usize] = Some(digest));
        Ok(())
    }

    fn clear(&mut self) {
        self.digests = Vec::new();
    }
}

impl Operator for Unique {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        let Data::Rows(batch) = data else { return Ok(()) };
        let spec = self.spec.clone();
        let batch = batch.take(&complete_rows(&batch.table, &spec.layout.keys));
        let table = &batch.table;
        let numbers = self.intern(&KeyList::matching(table, &spec.layout.keys), &table.times)?;
        self.digests.resize(self.keys.recent.limit(), None);
        let (mut firsts, mut bytes) = (Vec::new(), Vec::new());
        for (row, number) in numbers.into_iter().enumerate() {
            bytes.clear();
            for (column, &is_inferred) in table.columns.iter().zip(&spec.is_inferred) {
                match column.get(row) {
                    value @ (Value::Null | Value::Text(_)) => changes::encode(value, &mut bytes),
                    value if is_inferred => changes::encode(Value::Text(&value.canonical().to_string()), &mut bytes),
                    value => changes::encode(value, &mut bytes),
                }
            }
            let digest = u128::from_le_bytes(blake3::hash(&bytes).as_bytes().as_chunks().0[0]);
            match self.digests[number as usize].replace(digest) {
                None => firsts.push(row as u32),
                Some(first) if first == digest => {}
                Some(_) => return Err(different_rows(&spec.name, table, &spec.layout.keys, row)),
            }
        }
        context.emit(batch.take(&firsts));
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, _: &mut Context) -> Result<Time> {
        if watermarks[0] == Time::END {
            self.clear();
            self.keys = Keys::new(self.keys.cold.spine.storage());
        }
        Ok(watermarks[0])
    }

    fn size(&self) -> usize {
        self.keys.recent.size() + size_of::<Option<u128>>() * self.digests.capacity()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.seal()?;
        self.evict()
    }

    fn tend(&mut self) -> Result<u64> {
        self.keys.cold.spine.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.save_keys(self.size(), state)
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.restore_keys(state, &self.spec.clone().layout, false, |_| {})
    }
}
