//! The partitions as a checkpoint holds them.

use anyhow::{Context as _, Result};
use millrace_checkpoint::stored::state::{CallState, FrameState, FramedFields, FramedRow, FramedRows};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{EventOrder, Origin, OwnedValue, Time, Value};

use super::Framed;
use super::partition::{Cursor, Row};
use crate::Layout;
use crate::ordered::key_states;

impl Framed {
    pub(super) fn save_partitions(&self, state: &mut StateWriter) -> Result<()> {
        state.write_shared(&FramedFields(self.spec.input.iter().map(|field| field.name.clone()).collect()))?;
        key_states::save(&self.keys, |key| self.store(key), state)
    }

    fn store(&self, key: u32) -> Result<FramedRows> {
        let partition = &self.partitions[key as usize];
        let store_row = |Row { order, group, position, values }: &Row| FramedRow {
            time: order.time.0,
            nanos: order.nanos,
            origin: order.origin.0,
            group: *group,
            position: *position,
            values: values.iter().map(|value| value.get().into()).collect(),
        };
        let mut frames = Vec::new();
        for (Cursor { start, end, taken, found }, aggregate) in partition.cursors.iter().zip(&self.aggregates) {
            frames.push(match aggregate {
                // The end is found again from there.
                Some(aggregate) => {
                    FrameState { start: *start, end: *taken, kept: CallState::Frame(aggregate.encode(key)?) }
                }
                None => FrameState {
                    start: *start,
                    end: *end,
                    kept: CallState::Values(found.iter().map(|value| value.get().into()).collect()),
                },
            });
        }
        Ok(FramedRows {
            first: partition.first,
            waiting: partition.waiting,
            rows: partition.rows.iter().map(store_row).collect(),
            frames,
        })
    }

    pub(super) fn restore_partitions(&mut self, state: &StateReader, layout: &Layout) -> Result<()> {
        let Some(FramedFields(saved)) = state.read().next().transpose()? else { return Ok(()) };
        let place_of = |field: &millrace_data::Field| state.position_of(&field.name, saved.iter().map(String::as_str));
        let places = Vec::from_iter(self.spec.input.iter().map(place_of));
        let load_row = |FramedRow { time, nanos, origin, group, position, values }| {
            let values = Vec::from_iter(values.into_iter().map(OwnedValue::from));
            let own = places.iter().map(|place| place.and_then(|place| values.get(place).cloned()).unwrap_or_default());
            let values = own.chain(values.iter().skip(saved.len()).cloned()).collect();
            Row { order: EventOrder { time: Time(time), nanos, origin: Origin(origin) }, group, position, values }
        };
        let mut keys = std::mem::take(&mut self.keys);
        key_states::restore(&mut keys, state, layout, |limit, partitions: Vec<(u32, FramedRows)>| {
            self.resize(limit);
            for (key, FramedRows { first, waiting, rows, frames }) in partitions {
                let partition = &mut self.partitions[key as usize];
                partition.first = first;
                partition.waiting = waiting;
                partition.rows = rows.into_iter().map(load_row).collect();
                let measured = self.order.keys.first().zip(partition.rows.front());
                partition.has_decimal_positions =
                    measured.is_some_and(|(key, row)| matches!(row.values[key.field].get(), Value::Decimal(_)));
                for (FrameState { start, end, kept }, aggregate) in frames.into_iter().zip(&mut self.aggregates) {
                    let mut found = None;
                    match (kept, aggregate) {
                        (CallState::Frame(bytes), Some(aggregate)) => {
                            aggregate.decode(key, &bytes).context("the rows of an OVER cannot be read")?
                        }
                        (CallState::Values(mut values), _) => found = values.pop().map(Into::into),
                        _ => {}
                    }
                    partition.cursors.push(Cursor { start, end, taken: end, found });
                }
                self.bytes_in_rows += partition.bytes_in_rows();
                self.note_waiting(key);
                self.ready.insert(key);
            }
            Ok(())
        })?;
        self.keys = keys;
        Ok(())
    }
}
