//! The partitions as checkpoints and the disk hold them.

use anyhow::{Context as _, Result};
use millrace_checkpoint::stored::state::{CallState, FrameState, FramedFields, FramedRow, FramedRows};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{EventOrder, Origin, OwnedValue, Time, Value, stored};

use super::Framed;
use super::partition::{Cursor, Row};
use crate::Layout;
use crate::cold::{Keyed, Keys};
use crate::ordered::InOrder;

impl Framed {
    pub(super) fn save_partitions(&mut self, state: &mut StateWriter) -> Result<()> {
        state.write_shared(&FramedFields(self.spec.input.iter().map(|field| field.name.clone()).collect()))?;
        let has_timers = !self.cold_waiting.spine.is_empty() || !self.cold_timers.spine.is_empty();
        if !has_timers && self.keys.cold.saves_whole(self.size()) {
            return self.save_whole(state);
        }
        self.seal_with_timers()?;
        self.keys.cold.spine.save(state);
        self.cold_waiting.spine.save(state);
        self.cold_timers.spine.save(state);
        Ok(())
    }

    pub(super) fn restore_partitions(&mut self, state: &StateReader, layout: &Layout) -> Result<()> {
        let Some(FramedFields(saved)) = state.read().next().transpose()? else { return Ok(()) };
        let place_of = |field: &millrace_data::Field| state.position_of(&field.name, saved.iter().map(String::as_str));
        let places = Vec::from_iter(self.spec.input.iter().map(place_of));
        let is_changed = !places.iter().copied().eq((0..saved.len()).map(Some));
        self.cold_waiting.restore(state)?;
        self.cold_timers.restore(state)?;
        self.restore_keys(state, layout, is_changed, |partition| {
            for row in &mut partition.rows {
                let values = Vec::from_iter(std::mem::take(&mut row.values).into_iter().map(OwnedValue::from));
                let own = places.iter().map(|place| place.and_then(|place| values.get(place)));
                let all = own.chain(values.iter().skip(saved.len()).map(Some));
                row.values = all.map(|value| value.map_or(stored::Value::Null, |value| value.get().into())).collect();
            }
        })
    }

    pub(super) fn seal_with_timers(&mut self) -> Result<()> {
        let changed = self.seal()?;
        let first_waiting = |key: u32| Some((self.partitions[key as usize].first_waiting()?, key));
        let waiting = Vec::from_iter(changed.into_iter().filter_map(first_waiting));
        let keys = self.keys.recent.list();
        self.cold_timers.seal_keys(keys, waiting.iter().copied().filter(|timer| self.timers.contains(timer)))?;
        self.cold_waiting.seal_keys(keys, waiting.into_iter())
    }

    pub(super) fn first_waiting_on_disk(&self) -> Option<Time> {
        self.cold_waiting.earliest().filter(|_| self.keys.cold.has_evicted())
    }

    /// Loads some of the keys on disk that may have rows to give, or that hold the output's watermark back. Answers
    /// whether there is more to do before the watermark moves on.
    pub(super) fn load_waiting(&mut self, watermark: Time) -> Result<bool> {
        if !self.keys.cold.has_evicted() {
            return Ok(false);
        }
        let mut due = None;
        if let Some(wait) = self.spec.wait().filter(|_| watermark < Time::END) {
            due = self.cold_timers.next_due_keys(watermark.plus(-wait))?;
        }
        if due.is_none() {
            let is_checked = std::mem::replace(&mut self.checked_at, watermark) == watermark;
            due = self.cold_waiting.next_due_keys(match watermark {
                Time::END => Time::END,
                _ if is_checked || !self.order.time_leads => Time::START,
                _ => self.first_waiting().map_or(watermark, |time| time.min(watermark)),
            })?;
        }
        let Some(keys) = due else { return Ok(false) };
        self.fetch(&keys)?;
        // Their timers are gone from the disk, so the next seal must set those that still hold.
        self.keys.recent.note_changes(&keys);
        Ok(true)
    }

    /// No row waits that is before the time.
    pub(super) fn expire_on_disk(&mut self, time: Time) {
        if !self.keys.cold.has_evicted() {
            self.cold_waiting.skip_before(time);
            self.cold_timers.skip_before(time);
        }
        if let Some(horizon) = self.spec.horizon {
            self.keys.cold.expire_before(time.plus(-horizon));
        }
    }
}

impl Keyed for Framed {
    type Stored = FramedRows;

    fn keys(&self) -> &Keys {
        &self.keys
    }

    fn keys_mut(&mut self) -> &mut Keys {
        &mut self.keys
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

    fn load(&mut self, partitions: Vec<(u32, Time, FramedRows)>) -> Result<()> {
        let load_row = |FramedRow { time, nanos, origin, group, position, values }| Row {
            order: EventOrder { time: Time(time), nanos, origin: Origin(origin) },
            group,
            position,
            values: values.into_iter().map(OwnedValue::from).collect(),
        };
        self.resize(self.keys.recent.limit());
        for (key, _, FramedRows { first, waiting, rows, frames }) in partitions {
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
                // The rows between what an aggregate has taken and its next frame may have been dropped.
                partition.cursors.push(Cursor { start, end: end.max(first), taken: end, found });
            }
            self.bytes_in_rows += partition.bytes_in_rows();
            self.note_waiting(key);
            self.ready.insert(key);
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.partitions = Vec::new();
        self.aggregates = self.spec.aggregates();
        self.waiting.clear();
        self.timers.clear();
        self.bytes_in_rows = 0;
    }
}
