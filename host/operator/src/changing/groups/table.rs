//! The state of every group: its timeline, and the aggregates' states of each part of that.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::aggregate::RunningStates;
use millrace_arithmetic::changes::{Given, Part, Timeline};
use millrace_checkpoint::stored::state::RunningGroup;
use millrace_data::{KeyList, Time, Value, key};
use millrace_state::Storage;
use serde_bytes::ByteBuf;
use smallvec::SmallVec;

use super::GroupsSpec;
use crate::cold::{Keyed, Keys};

pub struct Group {
    /// The values of its key. Empty until it has had a row.
    pub key: SmallVec<[u8; 24]>,
    pub timeline: Timeline,
    /// The windows that end by this have been given.
    pub closed_until: Time,
    /// The end of the window that its earliest timer is for.
    pub due: Time,
    /// How many of the last aggregates the job gained after its first row. They are null in its results.
    pub missed: usize,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            key: SmallVec::new(),
            timeline: Timeline::default(),
            closed_until: Time::START,
            due: Time::END,
            missed: 0,
        }
    }
}

impl Group {
    fn is_vacant(&self) -> bool {
        self.timeline.parts.is_empty() && self.timeline.given.is_empty()
    }

    fn heap_size(&self) -> usize {
        let Timeline { parts, given } = &self.timeline;
        let spilled = |bytes: &SmallVec<[u8; 24]>| if bytes.spilled() { bytes.len() } else { 0 };
        let of_given = given.iter().map(|given| spilled(&given.values)).sum::<usize>();
        spilled(&self.key)
            + (parts.capacity() - 1) * size_of::<Part>()
            + (given.capacity() - 1) * size_of::<Given>()
            + of_given
    }
}

pub struct GroupTable {
    pub keys: Keys,
    /// By key number.
    pub groups: Vec<Group>,
    /// For each aggregate.
    pub states: Vec<RunningStates>,
    slots: usize,
    free_slots: Vec<u32>,
    /// A key expires by the highest time that any row had when it was last used, since that never falls.
    pub newest: Time,
    spec: Arc<GroupsSpec>,
}

fn new_states(spec: &GroupsSpec) -> Vec<RunningStates> {
    spec.windows.window.aggregates.iter().map(|aggregate| RunningStates::new(aggregate, spec.takes_changes)).collect()
}

/// Makes a result's values up to so many.
fn with_nulls(mut values: Vec<u8>, figures: usize) -> Vec<u8> {
    let mut rest = &values[..];
    let given = std::iter::from_fn(|| (!rest.is_empty()).then(|| key::decode(&mut rest))).count();
    (given..figures).for_each(|_| key::encode_exactly(Value::Null, &mut values));
    values
}

impl GroupTable {
    pub fn new(spec: &Arc<GroupsSpec>, storage: &Arc<Storage>) -> Self {
        Self {
            keys: Keys::new(storage),
            groups: Vec::new(),
            states: new_states(spec),
            slots: 0,
            free_slots: Vec::new(),
            newest: Time::START,
            spec: spec.clone(),
        }
    }

    /// The number of each key, which holds until it is next swept or spilled.
    pub fn number(&mut self, keys: &KeyList) -> Result<Vec<u32>> {
        let numbers = self.intern(keys, &vec![self.newest; keys.len()])?;
        self.groups.resize_with(self.keys.recent.limit(), Group::default);
        Ok(numbers)
    }

    /// Its states are there once [`make_room`](Self::make_room) has been called.
    pub fn new_part(&mut self, span: Range<Time>) -> Part {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots as u32 - 1
        });
        Part { span, slot, rows: 0 }
    }

    pub fn make_room(&mut self) {
        self.states.iter_mut().for_each(|states| states.resize(self.slots));
    }

    /// With `into`, that slot gains its states.
    pub fn free(&mut self, slot: u32, into: Option<u32>) {
        self.states.iter_mut().for_each(|states| states.clear(slot, into));
        self.free_slots.push(slot);
    }

    /// Forgets the groups that have no rows, and those that have had none since a time.
    pub fn sweep(&mut self, before: Time) {
        for key in self.keys.sweep(before, |key| self.groups[key as usize].is_vacant()) {
            for part in std::mem::take(&mut self.groups[key as usize]).timeline.parts {
                self.free(part.slot, None);
            }
        }
    }

    pub fn size(&self) -> usize {
        let of_groups = size_of_val(&self.groups[..]) + self.groups.iter().map(Group::heap_size).sum::<usize>();
        self.keys.recent.size() + of_groups + self.states.iter().map(RunningStates::size).sum::<usize>()
    }
}

impl Keyed for GroupTable {
    type Stored = RunningGroup;

    fn keys(&self) -> &Keys {
        &self.keys
    }

    fn keys_mut(&mut self) -> &mut Keys {
        &mut self.keys
    }

    fn store(&self, key: u32) -> Result<RunningGroup> {
        let Group { key, timeline: Timeline { parts, given }, closed_until, due, missed } = &self.groups[key as usize];
        let encode = |states: &RunningStates| {
            let mut bytes = Vec::new();
            parts.iter().try_for_each(|part| states.encode(part.slot, &mut bytes)).map(|()| ByteBuf::from(bytes))
        };
        let store = |Given { window, values }: &Given| (window.start.0, window.end.0, values.to_vec().into());
        Ok(RunningGroup {
            key: key.to_vec().into(),
            closed_until: closed_until.0,
            due: due.0,
            parts: parts.iter().map(|part| (part.span.start.0, part.span.end.0, part.rows)).collect(),
            states: self.states[..self.states.len() - missed].iter().map(encode).collect::<bincode::Result<_>>()?,
            given: given.iter().map(store).collect(),
        })
    }

    fn load(&mut self, saved: Vec<(u32, Time, RunningGroup)>) -> Result<()> {
        self.groups.resize_with(self.keys.recent.limit(), Group::default);
        let mut encoded = vec![(Vec::new(), Vec::new()); self.states.len()];
        for (number, _, RunningGroup { key, closed_until, due, parts, states, given }) in saved {
            let part = |(start, end, rows)| Part { rows, ..self.new_part(Time(start)..Time(end)) };
            let parts = SmallVec::from_iter(parts.into_iter().map(part));
            for ((slots, all), own) in encoded.iter_mut().zip(&states) {
                slots.extend(parts.iter().map(|part: &Part| part.slot));
                all.extend_from_slice(own);
            }
            let (figures, missed) = (self.states.len(), self.states.len().saturating_sub(states.len()));
            let load = |(start, end, values): (i64, i64, ByteBuf)| Given {
                window: Time(start)..Time(end),
                values: SmallVec::from_slice(&if missed > 0 {
                    with_nulls(values.into_vec(), figures)
                } else {
                    values.into_vec()
                }),
            };
            let timeline = Timeline { parts, given: given.into_iter().map(load).collect() };
            self.groups[number as usize] = Group {
                key: SmallVec::from_slice(&key),
                timeline,
                closed_until: Time(closed_until),
                due: Time(due),
                missed,
            };
        }
        self.make_room();
        Ok(self
            .states
            .iter_mut()
            .zip(&encoded)
            .try_for_each(|(states, (slots, encoded))| states.decode(slots, encoded))?)
    }

    fn clear(&mut self) {
        self.groups = Vec::new();
        self.states = new_states(&self.spec);
        self.slots = 0;
        self.free_slots = Vec::new();
    }

    fn is_vacant(&self, key: u32) -> bool {
        self.groups[key as usize].is_vacant()
    }
}
