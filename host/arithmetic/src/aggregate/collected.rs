//! The functions whose result holds all their values.

use millrace_data::{EventOrder, LONGEST_RECORD, OwnedValue, Value, heap_size};
use plugin_shared::datum::json::write_value;

use super::{Aggregate, stored};

/// It stands for a result that would be longer than a record may be.
pub const TOO_LONG: Value = Value::Boolean(false);

/// The most bytes in one worker's results for a window.
pub const MOST_COLLECTED: usize = 2 << 30;

/// `array_agg`. A second field gives the order, before that of the events.
pub type Array = Collected<ARRAY>;
/// The same, of the elements of arrays.
pub type Concatenation = Collected<CONCATENATION>;
/// `string_agg`. A second field is the separator before each value, in the place of a comma.
pub type Text = Collected<TEXT>;

const ARRAY: u8 = 0;
const CONCATENATION: u8 = 1;
const TEXT: u8 = 2;

#[derive(Clone)]
struct Item {
    value: OwnedValue,
    second: OwnedValue,
    order: EventOrder,
}

/// In no order, until the result is asked for.
#[derive(Clone, Default)]
pub struct Collected<const FORM: u8> {
    items: Vec<Item>,
    bytes: usize,
}

impl<const FORM: u8> Collected<FORM> {
    fn push(&mut self, item: Item) {
        self.bytes += heap_size(&item.value) + heap_size(&item.second);
        self.items.push(item);
    }

    fn in_order(&self) -> Vec<&Item> {
        let mut items = Vec::from_iter(&self.items);
        items.sort_by(|one, other| {
            let by_rank = if FORM == TEXT { std::cmp::Ordering::Equal } else { one.second.cmp(&other.second) };
            by_rank
                .then(one.order.cmp(&other.order))
                .then_with(|| (&one.value, &one.second).cmp(&(&other.value, &other.second)))
        });
        items
    }

    /// `is_first` if nothing has been written before it.
    fn write(Item { value, second, .. }: &Item, is_first: bool, text: &mut String) {
        let separator = match second.get() {
            _ if is_first => "",
            Value::Text(own) if FORM == TEXT => own,
            _ => ",",
        };
        match (FORM, value.get()) {
            (TEXT, Value::Text(own)) => text.extend([separator, own]),
            (CONCATENATION, Value::Json("[]")) => {}
            (CONCATENATION, Value::Json(array)) if array.starts_with('[') => {
                text.extend([separator, &array[1..array.len() - 1]])
            }
            (_, other) => {
                text.push_str(separator);
                write_value(other, text);
            }
        }
    }
}

impl<const FORM: u8> Aggregate for Collected<FORM> {
    type Stored = stored::Collected;

    const COLLECTS: bool = true;

    fn add(&mut self, value: Value, event: EventOrder) {
        self.add_ranked(value, Value::Null, event);
    }

    fn add_ranked(&mut self, value: Value, second: Value, order: EventOrder) {
        self.push(Item { value: value.into(), second: second.into(), order });
    }

    fn merge(&mut self, other: &Self) {
        self.items.extend_from_slice(&other.items);
        self.bytes += other.bytes;
    }

    fn result(&self, _: f64) -> OwnedValue {
        if self.items.is_empty() {
            return OwnedValue::Null;
        }
        let mut text = String::from(if FORM == TEXT { "" } else { "[" });
        for (index, item) in self.in_order().into_iter().enumerate() {
            Self::write(item, if FORM == TEXT { index == 0 } else { text.len() == 1 }, &mut text);
            if text.len() >= LONGEST_RECORD {
                return TOO_LONG.into();
            }
        }
        if FORM == TEXT { OwnedValue::Text(text.into()) } else { OwnedValue::Json((text + "]").into()) }
    }

    fn merge_cost(&self) -> usize {
        self.items.len()
    }

    fn heap_size(&self) -> usize {
        self.items.capacity() * size_of::<Item>() + self.bytes
    }

    fn store(&self) -> Self::Stored {
        let store = |item: &Item| stored::Chosen {
            value: item.value.get().into(),
            rank: item.second.get().into(),
            order: item.order.into(),
        };
        stored::Collected(self.items.iter().map(store).collect())
    }

    fn load(stored: Self::Stored) -> Self {
        let mut collected = Self::default();
        for stored::Chosen { value, rank, order } in stored.0 {
            collected.push(Item { value: value.into(), second: rank.into(), order: order.into() });
        }
        collected
    }
}
