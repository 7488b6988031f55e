//! Saves the rows that an operator holds, and restores them on any workers.

use anyhow::Result;
use millrace_checkpoint::stored::state::{HeldEvent, HeldEvents};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::TimeZone;
use millrace_data::{Batch, Field, FieldType, KeyList, Origin, Origins, OwnedValue, Table, Time, Value};

use super::types::{conform, typed_keys};

/// How an operator's rows are laid out.
pub struct Layout {
    pub fields: Vec<Field>,
    pub zone: TimeZone,
    pub keys: Vec<usize>,
    /// Lists the keys as the route to the operator does.
    pub list_keys: fn(&Table, &[usize]) -> KeyList,
}

impl Layout {
    pub fn matching(fields: Vec<Field>, keys: Vec<usize>, zone: TimeZone) -> Self {
        Self { fields, zone, keys, list_keys: KeyList::matching }
    }

    /// Saved keys as they are filed now.
    pub fn saved_keys(&self, keys: KeyList, state: &StateReader) -> Result<KeyList> {
        if !state.is_untyped {
            return Ok(keys);
        }
        let types = Vec::from_iter(self.keys.iter().map(|&key| self.fields[key].ty.clone()));
        Ok((self.list_keys)(&typed_keys(&keys, &types, &self.zone)?, &Vec::from_iter(0..types.len())))
    }

    pub fn keys_of(&self, table: &Table) -> KeyList {
        (self.list_keys)(table, &self.keys)
    }

    pub fn types(&self) -> Vec<FieldType> {
        self.fields.iter().map(|field| field.ty.clone()).collect()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().map(|field| &field.name)
    }

    /// `group` tells these rows from the operator's others.
    pub fn save(&self, group: u8, batches: impl Iterator<Item = Batch>, state: &mut StateWriter) -> Result<()> {
        let mut write = |blob: &HeldEvents| state.write_keyed(blob, blob.events.iter().map(|event| event.partition));
        let (mut blob, mut bytes) =
            (HeldEvents { group, fields: self.names().cloned().collect(), events: Vec::new() }, 0);
        for batch in batches.filter(|batch| !batch.table.is_empty()).flat_map(Batch::pieces) {
            for (row, partition) in self.keys_of(&batch.table).partitions().enumerate() {
                let (order, origin) = (batch.order_of(row), batch.origins.get(row).map(|origin| origin.0));
                let values = batch.table.row(row).exact_values().map(Into::into).collect();
                blob.events.push(HeldEvent { partition, time: order.time.0, nanos: order.nanos, origin, values });
            }
            bytes += batch.table.size();
            if Batch::is_full(blob.events.len(), bytes) {
                write(&blob)?;
                (blob.events, bytes) = (Vec::new(), 0);
            }
        }
        write(&blob)
    }

    fn load(&self, HeldEvents { fields, events, .. }: HeldEvents, state: &StateReader) -> Result<Batch> {
        let columns = SavedColumns::new(self.names(), &fields, state);
        let (mut table, mut nanos, mut origins) = (Table::new(self.fields.len()), Vec::new(), Vec::new());
        for event in events.into_iter().filter(|event| state.is_untyped || state.partitions.contains(&event.partition))
        {
            columns.push_row(&mut table, Time(event.time), event.values.into_iter().map(OwnedValue::from));
            nanos.push(event.nanos);
            origins.push(event.origin.map_or(Origin::NONE, Origin));
        }
        if nanos.iter().all(|&nanos| nanos == 0) {
            nanos = Vec::new();
        }
        conform(&mut table, &self.types(), &self.zone)?;
        let batch = Batch { table, origins: Origins::Each(origins), nanos, ..Batch::default() };
        if !state.is_untyped {
            return Ok(batch);
        }
        let keys = self.keys_of(&batch.table);
        let of_others = (0..).zip(keys.partitions()).filter(|(_, partition)| !state.partitions.contains(partition));
        Ok(batch.without(of_others.map(|(row, _)| row)))
    }
}

/// Where saved rows have each of the job's columns. They are found by name, since the job may have changed.
pub struct SavedColumns(Vec<Option<usize>>);

impl SavedColumns {
    pub fn new<'n>(names: impl Iterator<Item = &'n String>, saved: &[String], state: &StateReader) -> Self {
        Self(names.map(|name| state.position_of(name, saved.iter().map(String::as_str))).collect())
    }

    /// A column that was not saved is null.
    pub fn push_row(&self, table: &mut Table, time: Time, values: impl Iterator<Item = OwnedValue>) {
        let values = Vec::from_iter(values);
        let value = |column: &Option<usize>| column.and_then(|at| values.get(at)).map_or(Value::Null, OwnedValue::get);
        table.push(time, self.0.iter().map(value));
    }
}

/// Gives this worker's rows to `take`, each batch with its group.
pub fn restore<'a>(
    state: &StateReader,
    layout_of: impl Fn(u8) -> &'a Layout,
    mut take: impl FnMut(u8, Batch),
) -> Result<()> {
    for blob in state.read::<HeldEvents>() {
        let blob = blob?;
        let (group, batch) = (blob.group, layout_of(blob.group).load(blob, state)?);
        if !batch.table.is_empty() {
            take(group, batch);
        }
    }
    Ok(())
}
