//! Rows that come and go.

use crate::{Batch, KeyList, KeyTable, Value, key};

/// The column that has each row's weight, in an input or an output of changes.
pub const DIFF: &str = "diff";
/// The most that an input or a plugin may give, so that sums and products of weights stay far from overflowing.
pub const MOST_COPIES: u64 = 1 << 31;

/// The weight by which an input says that all its rows are gone.
pub const TRUNCATE: i64 = 0;

/// What PostgreSQL's log stands in for a large value that an update has left as it was. It is JSON, and neither text nor
/// `jsonb` can hold a NUL there.
pub const UNCHANGED_JSON: &str = r#"["\u0000unchanged"]"#;
pub const UNCHANGED_TEXT: &str = "\0unchanged value of an earlier row";
const UNCHANGED_IN_DEBEZIUM: &str = "__debezium_unavailable_value";
const UNCHANGED_IN_DEBEZIUM_AS_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

/// Whether a value of an update stands for the one that the row had before.
pub fn is_unchanged(value: Value) -> bool {
    match value {
        Value::Text(text) => [UNCHANGED_TEXT, UNCHANGED_IN_DEBEZIUM, UNCHANGED_IN_DEBEZIUM_AS_BASE64].contains(&text),
        Value::Bytes(bytes) => bytes == UNCHANGED_TEXT.as_bytes() || bytes == UNCHANGED_IN_DEBEZIUM.as_bytes(),
        Value::Json(json) => {
            let only_text = json.strip_prefix("[\"").and_then(|rest| rest.strip_suffix("\"]"));
            json == UNCHANGED_JSON || only_text == Some(UNCHANGED_IN_DEBEZIUM)
        }
        _ => false,
    }
}

/// Appends a value so that it is found again after its column has widened from whole numbers to floats.
#[inline]
pub fn encode(value: Value, bytes: &mut Vec<u8>) {
    key::encode_exactly(if let Value::Float(_) = value { value.canonical() } else { value }, bytes);
}

/// What makes two rows the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Sameness {
    /// An output shows no more than these.
    Values,
    ValuesAndTime,
}

impl Batch {
    /// A number for each row, which just the same rows share. Also returns how many numbers there are.
    pub fn number_rows(&self, sameness: Sameness) -> (Vec<u32>, usize) {
        let (mut rows, mut bytes) = (KeyList::default(), Vec::new());
        for row in 0..self.table.len() {
            bytes.clear();
            self.table.columns.iter().for_each(|column| encode(column.get(row), &mut bytes));
            if sameness == Sameness::ValuesAndTime {
                let order = self.order_of(row);
                key::encode_exactly(Value::Time(order.time), &mut bytes);
                bytes.extend((order.nanos > 0).then_some(order.nanos.to_le_bytes()).into_iter().flatten());
            }
            rows.push_encoded(&bytes);
        }
        let mut table = KeyTable::with_capacity(rows.len());
        (table.intern(&rows), table.list.len())
    }

    /// Each row once, where it first was, with the sum of its weights, unless that is zero.
    pub fn consolidated(self, sameness: Sameness) -> Self {
        let (numbers, count) = self.number_rows(sameness);
        if count == numbers.len() {
            return self;
        }
        let mut sums = vec![0i64; count];
        for (row, &number) in numbers.iter().enumerate() {
            sums[number as usize] = sums[number as usize].saturating_add(self.weight(row));
        }
        let first_with_sum = |(row, &number): (u32, &u32)| (row, std::mem::take(&mut sums[number as usize]));
        let (rows, weights): (Vec<u32>, _) =
            (0..).zip(&numbers).map(first_with_sum).filter(|&(_, sum)| sum != 0).unzip();
        Self { weights, ..self.take(&rows) }
    }

    /// The rows of several batches with the same fields.
    pub fn concatenated(batches: impl IntoIterator<Item = Self>) -> Option<Self> {
        batches.into_iter().reduce(|mut all, more| {
            all.append(&more);
            all
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Table, Time};

    #[test]
    fn only_the_same_rows_cancel() {
        let rows: [(i64, Value, i64); 6] = [
            (1, "".into(), 1),
            (1, Value::Null, -1),
            (1, 2.into(), 3),
            (1, 2.0.into(), -1),
            (1, "a".into(), 1),
            (2, "a".into(), -1),
        ];
        let mut batch = Batch::of(Table::new(1));
        for (time, value, weight) in rows {
            batch.table.push(Time(time), [value]);
            batch.weights.push(weight);
        }
        assert_eq!(batch.clone().consolidated(Sameness::ValuesAndTime).weights, [1, -1, 2, 1, -1]);
        assert_eq!(batch.consolidated(Sameness::Values).weights, [1, -1, 2]);
    }
}
