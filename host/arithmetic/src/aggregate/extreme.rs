use millrace_data::{EventOrder, OwnedValue, Value, heap_size};

use super::{Aggregate, stored};

/// `max` if `HIGHEST`, else `min`.
#[derive(Clone, Default)]
pub struct Extreme<const HIGHEST: bool>(OwnedValue);

impl<const HIGHEST: bool> Extreme<HIGHEST> {
    #[inline(always)]
    fn offer(&mut self, value: Value) {
        let loses = match (value, &self.0) {
            (Value::Whole(new), &OwnedValue::Whole(held)) => {
                if HIGHEST {
                    new <= held
                } else {
                    new >= held
                }
            }
            (Value::Float(new), &OwnedValue::Float(held)) => {
                if HIGHEST {
                    new <= held
                } else {
                    new >= held
                }
            }
            _ => false,
        };
        if !loses {
            self.offer_any(value);
        }
    }

    fn offer_any(&mut self, value: Value) {
        let held = self.0.get();
        let order = if HIGHEST { value.compare(held) } else { held.compare(value) };
        // Of 2 and 2.0, the same one must win in any order.
        let form = |value| match value {
            Value::Whole(_) => 0,
            Value::Decimal(decimal) => 1 + decimal.scale(),
            _ => u8::MAX,
        };
        if held.is_null() || order.is_gt() || order.is_eq() && form(value) < form(held) {
            self.0 = value.into();
        }
    }
}

impl<const HIGHEST: bool> Aggregate for Extreme<HIGHEST> {
    type Stored = stored::Extreme;

    #[inline(always)]
    fn add(&mut self, value: Value, _: EventOrder) {
        self.offer(value);
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        if !other.0.get().is_null() {
            self.offer(other.0.get());
        }
    }

    #[inline]
    fn result(&self, _: f64) -> Value<'_> {
        self.0.get()
    }

    fn heap_size(&self) -> usize {
        heap_size(&self.0)
    }

    fn store(&self) -> Self::Stored {
        stored::Extreme(self.0.get().into())
    }

    fn load(stored: Self::Stored) -> Self {
        Self(stored.0.into())
    }
}
