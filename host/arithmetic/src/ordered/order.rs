//! An order of rows that does not depend on how they arrive.

use std::cmp::Ordering;
use std::ops::Range;

use millrace_data::{Batch, Column, Kind, PreciseTime, Value};
use serde::{Deserialize, Serialize};

use super::sorting::leading_word;

/// The bits of a prefix that tell the kind of its value.
const RANK_BITS: u32 = 4;

/// `F` is a field's name, or its column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SortKey<F> {
    pub field: F,
    pub is_descending: bool,
    pub nulls_come_first: bool,
}

impl<F> SortKey<F> {
    pub fn ascending(field: F) -> Self {
        Self { field, is_descending: false, nulls_come_first: false }
    }

    pub fn of<G>(&self, field: G) -> SortKey<G> {
        let Self { is_descending, nulls_come_first, .. } = *self;
        SortKey { field, is_descending, nulls_come_first }
    }

    #[inline]
    fn compare(&self, a: Value, b: Value) -> Ordering {
        let (ordering, is_reversed) = match (a, b) {
            (Value::Null, _) | (_, Value::Null) => (a.is_null().cmp(&b.is_null()), self.nulls_come_first),
            _ => (a.compare(b), self.is_descending),
        };
        if is_reversed { ordering.reverse() } else { ordering }
    }

    /// A loop for each usual kind, in which the match on the kind is compiled away.
    fn prefixes(&self, column: &Column) -> Vec<u64> {
        if let Some((entries, codes)) = column.dictionary() {
            let prefixes = self.prefixes(entries);
            codes.iter().map(|&code| prefixes[code as usize]).collect()
        } else if let Some(wholes) = column.words(Kind::Whole) {
            wholes.iter().map(|&whole| self.prefix(whole.into())).collect()
        } else if let Some(floats) = column.words(Kind::Float) {
            floats.iter().map(|&bits| self.prefix(f64::from_bits(bits as u64).into())).collect()
        } else {
            column.iter().map(|value| self.prefix(value)).collect()
        }
    }

    /// A number that never falls as the values go on in order. Where two are the same, the values must decide.
    #[inline(always)]
    fn prefix(&self, value: Value) -> u64 {
        let of_signed = |number: i64| (number.saturating_mul(1 << RANK_BITS) as u64) ^ 1 << 63;
        let within_kind = match value {
            Value::Null => return if self.nulls_come_first { 0 } else { u64::MAX },
            Value::Boolean(truth) => u64::from(truth) << 63,
            Value::Time(time) | Value::PreciseTime(PreciseTime { time, .. }) => of_signed(time.0),
            Value::Date(date) => of_signed(date.0.into()),
            Value::TimeOfDay(time) => of_signed(time.0),
            Value::Text(text) => leading_word(text.as_bytes()),
            Value::Json(_) => 0,
            Value::Bytes(bytes) => leading_word(bytes),
            // Adding zero takes the sign from a zero.
            number => match number.as_f64().filter(|float| !float.is_nan()).map(|float| float + 0.0) {
                None => u64::MAX,
                Some(float) if float < 0.0 => !float.to_bits(),
                Some(float) => float.to_bits() | 1 << 63,
            },
        };
        let rising = u64::from(value.kind().rank()) << (64 - RANK_BITS) | within_kind >> RANK_BITS;
        if self.is_descending { !rising } else { rising }
    }
}

/// Peers are rows that are level in their keys, and in time if that leads. They go by time, split and position.
#[derive(Clone, Default)]
pub struct RowOrder {
    pub time_leads: bool,
    /// If it does, whether its digits below the millisecond come before the keys too.
    pub nanos_lead: bool,
    pub keys: Vec<SortKey<usize>>,
    /// Peers go the other way.
    pub latest_first: bool,
    /// Rows may share a split and a position without having come together, so their values must decide.
    pub compares_values: bool,
}

/// A batch with the values that it is sorted by.
pub struct Sortable {
    pub batch: Batch,

    /// Each row's [prefix](SortKey::prefix) in the first key, if there is one.
    prefixes: Vec<u64>,
}

impl Sortable {
    pub fn prefixes(&self) -> &[u64] {
        &self.prefixes
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let prefixes = rows.iter().map_while(|&row| self.prefixes.get(row as usize).copied()).collect();
        Self { batch: self.batch.take(rows), prefixes }
    }

    /// Takes rows with the same fields.
    pub fn append(&mut self, other: &Self) {
        self.batch.append(&other.batch);
        self.prefixes.extend(&other.prefixes);
    }

    pub fn size(&self) -> usize {
        self.batch.size() + size_of_val(&self.prefixes[..])
    }
}

pub type SortRow<'a> = (&'a Sortable, usize);

impl RowOrder {
    pub fn sortable(&self, batch: Batch) -> Sortable {
        let prefixes_of = |key: &SortKey<usize>| key.prefixes(&batch.table.columns[key.field]);
        Sortable { prefixes: self.keys.first().map_or(Vec::new(), prefixes_of), batch }
    }

    #[inline]
    pub fn sort_value<'a>(&self, (rows, row): SortRow<'a>, key: usize) -> Value<'a> {
        rows.batch.table.columns[self.keys[key].field].get(row)
    }

    /// Peers are equal.
    #[inline]
    pub fn rank(&self, a: SortRow, b: SortRow) -> Ordering {
        let mut ordering = Ordering::Equal;
        if self.time_leads {
            ordering = a.0.batch.table.times[a.1].cmp(&b.0.batch.table.times[b.1]);
        }
        if self.nanos_lead {
            ordering = ordering.then_with(|| a.0.batch.order_of(a.1).nanos.cmp(&b.0.batch.order_of(b.1).nanos));
        }
        if self.keys.is_empty() {
            return ordering;
        }
        ordering.then_with(|| a.0.prefixes[a.1].cmp(&b.0.prefixes[b.1])).then_with(|| self.rank_by_values(a, b))
    }

    #[inline(never)]
    fn rank_by_values(&self, a: SortRow, b: SortRow) -> Ordering {
        let compare =
            |(index, key): (usize, &SortKey<usize>)| key.compare(self.sort_value(a, index), self.sort_value(b, index));
        self.keys.iter().enumerate().map(compare).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    #[inline]
    pub fn compare(&self, a: SortRow, b: SortRow) -> Ordering {
        let by_values = || {
            let pairs = a.0.batch.table.row(a.1).exact_values().zip(b.0.batch.table.row(b.1).exact_values());
            pairs.map(|(a, b)| a.compare(b)).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
        };
        let by_arrival = || {
            let ordering = a.0.batch.order_of(a.1).cmp(&b.0.batch.order_of(b.1));
            if self.latest_first { ordering.reverse() } else { ordering }
        };
        let ordering = self.rank(a, b).then_with(by_arrival);
        if self.compares_values { ordering.then_with(by_values) } else { ordering }
    }

    /// Cuts rows that are in order into their groups of peers.
    pub fn peers(&self, rows: &Sortable) -> Vec<Range<usize>> {
        let mut groups: Vec<Range<usize>> = Vec::new();
        for row in 0..rows.batch.table.len() {
            match groups.last_mut() {
                Some(group) if self.rank((rows, row - 1), (rows, row)).is_eq() => group.end += 1,
                _ => groups.push(row..row + 1),
            }
        }
        groups
    }
}

#[cfg(test)]
mod tests {
    use millrace_data::{Date, Decimal, Time, TimeOfDay};

    use super::*;

    #[test]
    fn prefixes_never_contradict_the_order() {
        let mut values = vec![Value::Null, false.into(), true.into(), Decimal::parse("-0.10").unwrap().into()];
        values.extend([i128::MIN, -3, 0, 1 << 53, (1 << 53) + 1].map(Value::Whole));
        values.extend([f64::NEG_INFINITY, -0.1, -0.0, 0.0, 2.5, f64::INFINITY, f64::NAN, -f64::NAN].map(Value::Float));
        values.extend([-5, 0, 9].map(|millis| Value::Time(Time(millis))));
        values.extend([1, 999_999].map(|nanos| Value::from(PreciseTime { time: Time(0), nanos })));
        values.extend([-1, 0, 20_000].map(|days| Value::Date(Date(days))));
        values.extend([0, 86_399_999_999_999].map(|nanos| Value::TimeOfDay(TimeOfDay(nanos))));
        values.extend(["[9]", "[10]", "{}"].map(Value::Json));
        values.extend(["", "a", "a\0", "long text 1", "long text 2", "é"].map(Value::Text));
        for (is_descending, nulls_come_first) in [(false, false), (false, true), (true, false), (true, true)] {
            let key = SortKey { is_descending, nulls_come_first, ..SortKey::ascending(()) };
            for (a, b) in values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))) {
                assert!(
                    key.prefix(a) == key.prefix(b) || key.prefix(a).cmp(&key.prefix(b)) == key.compare(a, b),
                    "{a:?} {b:?}"
                );
            }
        }
    }
}
