use millrace_data::{EventOrder, Value};

use super::{Aggregate, stored};

#[derive(Clone, Default)]
pub struct Count(u64);

impl Aggregate for Count {
    type Stored = stored::Count;

    const DEDUCTS: bool = true;

    #[inline]
    fn add(&mut self, _: Value, _: EventOrder) {
        self.0 += 1;
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }

    #[inline]
    fn deduct(&mut self, other: &Self) {
        self.0 = self.0.saturating_sub(other.0);
    }

    #[inline]
    fn result(&self, _: f64) -> Value<'_> {
        self.0.into()
    }

    fn store(&self) -> Self::Stored {
        stored::Count(self.0)
    }

    fn load(stored: Self::Stored) -> Self {
        Self(stored.0)
    }
}
