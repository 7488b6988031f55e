use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::table::{Origin, OwnedValue, Time, Value};

/// `last` if `LAST`, else `first`: by time, then split, then position.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Edge<const LAST: bool> {
    place: Option<(Time, Origin)>,
    value: OwnedValue,
}

impl<const LAST: bool> Aggregate for Edge<LAST> {
    #[inline]
    fn add(&mut self, value: Value, time: Time, origin: Origin) {
        // Results and the events of one record share a place. Their values decide, so that the order of arrival does not.
        let order = |held| (time, origin).cmp(&held).then_with(|| value.compare(self.value.get()));
        if self.place.is_none_or(|held| order(held).is_gt() == LAST) {
            *self = Self { place: Some((time, origin)), value: value.into() };
        }
    }

    fn merge(&mut self, other: &Self) {
        if let Some((time, origin)) = other.place {
            self.add(other.value.get(), time, origin);
        }
    }

    fn result(&self, _: f64) -> Value<'_> {
        self.value.get()
    }

    fn heap_size(&self) -> usize {
        super::extreme::heap_size(&self.value)
    }
}
