use millrace_data::{EventOrder, Value};

use super::Aggregate;

/// The number of the first change of its job at which a key was held. It takes no events.
#[derive(Clone, Default)]
pub struct Witness(Option<u32>);

impl Aggregate for Witness {
    type Stored = Option<u32>;

    fn add(&mut self, change: Value, _: EventOrder) {
        self.merge(&Self(change.as_f64().map(|change| change as u32)));
    }

    fn merge(&mut self, other: &Self) {
        self.0 = self.0.into_iter().chain(other.0).min();
    }

    fn result(&self, _: f64) -> Value<'_> {
        self.0.map_or(Value::Null, |change| i64::from(change).into())
    }

    fn store(&self) -> Self::Stored {
        self.0
    }

    fn load(stored: Self::Stored) -> Self {
        Self(stored)
    }
}
