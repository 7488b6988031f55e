use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::table::{Origin, Time, Value};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Count(u64);

impl Aggregate for Count {
    const DEDUCTS: bool = true;

    #[inline]
    fn add(&mut self, _: Value, _: Time, _: Origin) {
        self.0 += 1;
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }

    #[inline]
    fn deduct(&mut self, other: &Self) {
        self.0 -= other.0;
    }

    #[inline]
    fn result(&self, _: f64) -> Value<'_> {
        self.0.into()
    }
}
