//! Sorts the rows of one batch by one word of each at a time. Only those that are still level get the next word, and
//! only those that no word tells apart are compared.

use std::ops::Range;

use millrace_data::{Column, Kind, Value, Words};

use super::order::{RowOrder, SortKey, Sortable};
use crate::aggregate::ordinal_of;

/// For fewer rows than this, a comparison is as quick.
const FEWEST_BY_WORDS: usize = 3;
/// Text that is still level after this many bytes is compared.
const MOST_TEXT_BYTES: usize = 70;
/// A word has this many bytes of a text, and one for how many more there are.
const TEXT_BYTES: usize = 7;

/// The first eight bytes, with zeros for any that are missing.
#[inline(always)]
pub fn leading_word(bytes: &[u8]) -> u64 {
    let padded = |half: Option<&[u8; 4]>| half.map(|&half| u64::from(u32::from_be_bytes(half)));
    match (bytes.first_chunk(), padded(bytes.first_chunk()).zip(padded(bytes.last_chunk()))) {
        (Some(&word), _) => u64::from_be_bytes(word),
        (_, Some((start, end))) => start << 32 | end << (8 * (8 - bytes.len())),
        _ => (0..).zip(bytes).fold(0, |word, (at, &byte)| word | u64::from(byte) << (56 - 8 * at)),
    }
}

#[inline(always)]
fn of_signed(number: i64) -> u64 {
    number as u64 ^ 1 << 63
}

struct Sorting<'a> {
    rows: &'a mut [u32],
    /// The stretches of rows that are level so far.
    level: Vec<Range<usize>>,
    words: Vec<u64>,
}

impl Sorting<'_> {
    /// Rows that have the same word keep their order.
    #[inline]
    fn by(&mut self, is_descending: bool, word_of: impl Fn(usize) -> u64) {
        let flip = if is_descending { u64::MAX } else { 0 };
        for stretch in std::mem::take(&mut self.level) {
            self.words.clear();
            self.words.extend(self.rows[stretch.clone()].iter().map(|&row| word_of(row as usize) ^ flip));
            self.sort_stretch(stretch);
        }
    }

    fn sort_stretch(&mut self, stretch: Range<usize>) {
        if !self.words.is_sorted() {
            sort_together(&mut self.words, &mut self.rows[stretch.clone()]);
        }
        let mut start = stretch.start;
        for same in self.words.chunk_by(|one, next| one == next) {
            if same.len() > 1 {
                self.level.push(start..start + same.len());
            }
            start += same.len();
        }
    }

    /// Answers whether the rows that are still level are equal in the column.
    fn by_column(&mut self, key: &SortKey<usize>, column: &Column) -> bool {
        if column.has(|kind| kind == Kind::Null) {
            self.by(key.nulls_come_first, |row| column.get(row).is_null().into());
        }
        if let Some(words) = column.as_words() {
            self.by(key.is_descending, |row| if words.is_null(row) { 0 } else { word_in_order(words, row) });
            return true;
        }
        if !column.has(|kind| !matches!(kind, Kind::Time | Kind::Null)) {
            let time = |row| column.get(row).as_time().unwrap_or_default();
            self.by(key.is_descending, |row| of_signed(time(row).time.0));
            self.by(key.is_descending, |row| time(row).nanos.into());
            return true;
        }
        if column.has(|kind| !matches!(kind, Kind::Text | Kind::Null)) {
            return false;
        }
        let text = |row| if let Value::Text(text) = column.get(row) { text.as_bytes() } else { &[] };
        let mut equal = Vec::new();
        for start in (0..MOST_TEXT_BYTES).step_by(TEXT_BYTES) {
            self.by(key.is_descending, |row| {
                let rest = &text(row)[start..];
                leading_word(rest) & !0xFF | rest.len().min(TEXT_BYTES + 1) as u64
            });
            let has_ended =
                |stretch: &mut Range<usize>| text(self.rows[stretch.start] as usize).len() <= start + TEXT_BYTES;
            equal.extend(self.level.extract_if(.., has_ended));
        }
        let are_all_equal = self.level.is_empty();
        self.level.append(&mut equal);
        are_all_equal
    }
}

#[inline(always)]
fn word_in_order(words: Words, row: usize) -> u64 {
    let word = words.words[row];
    match words.kind {
        Kind::Float if f64::from_bits(word as u64).is_nan() => u64::MAX,
        Kind::Float => ordinal_of(f64::from_bits(word as u64)),
        Kind::Boolean => (word != 0).into(),
        Kind::Date => of_signed((word as i32).into()),
        Kind::Null => 0,
        _ => of_signed(word),
    }
}

/// Sorts rows by their words, and then by their own numbers. Words that were equal are so afterwards, and no others.
fn sort_together(words: &mut [u64], rows: &mut [u32]) {
    let (lowest, highest) = words.iter().fold((u64::MAX, 0), |(low, high), &word| (low.min(word), high.max(word)));
    let unused = words.iter().fold(0, |bits, word| bits | (word - lowest)).trailing_zeros() % u64::BITS;
    let row_bits = u32::BITS - rows.iter().fold(1, |bits, row| bits | row).leading_zeros();
    if ((highest - lowest) >> unused).leading_zeros() >= row_bits {
        words
            .iter_mut()
            .zip(&*rows)
            .for_each(|(word, &row)| *word = (*word - lowest) >> unused << row_bits | u64::from(row));
        words.sort_unstable();
        for (word, row) in words.iter_mut().zip(rows) {
            (*row, *word) = ((*word & ((1 << row_bits) - 1)) as u32, *word >> row_bits);
        }
    } else {
        let mut both =
            Vec::from_iter(words.iter().zip(&*rows).map(|(&word, &row)| u128::from(word) << 64 | u128::from(row)));
        both.sort_unstable();
        for ((word, row), both) in words.iter_mut().zip(rows).zip(both) {
            (*word, *row) = ((both >> 64) as u64, both as u32);
        }
    }
}

impl RowOrder {
    /// Takes rows that ascend. Those that are equal stay so.
    pub(super) fn sort(&self, sortable: &Sortable, rows: &mut [u32]) {
        let (batch, level) = (&sortable.batch, Vec::from_iter(std::iter::once(0..rows.len())));
        let mut sorting = Sorting { rows, level, words: Vec::new() };
        let time = |row: usize| of_signed(batch.table.times[row].0);
        let nanos = |row: usize| batch.nanos.get(row).map_or(0, |&nanos| nanos.into());
        if sorting.rows.len() >= FEWEST_BY_WORDS {
            if self.time_leads {
                sorting.by(false, time);
            }
            if self.nanos_lead {
                sorting.by(false, nanos);
            }
            if self.keys.iter().all(|key| sorting.by_column(key, &batch.table.columns[key.field])) {
                sorting.by(self.latest_first, time);
                sorting.by(self.latest_first, nanos);
                sorting.by(self.latest_first, |row| batch.origins.get(row).unwrap_or_default().0);
            }
        }
        for stretch in sorting.level {
            sorting.rows[stretch].sort_by(|&a, &b| self.compare((sortable, a as usize), (sortable, b as usize)));
        }
    }
}

#[cfg(test)]
mod tests {
    use millrace_data::{Batch, Date, Decimal, Origin, Origins, PreciseTime, Table, Time};

    use super::*;

    #[test]
    fn rows_come_as_a_comparison_would_put_them() {
        let long = "x".repeat(MOST_TEXT_BYTES);
        let (longer, longest) = (format!("{long}a"), format!("{long}b"));
        let precise = |nanos| Value::from(PreciseTime { time: Time(3), nanos });
        let families = [
            Vec::from([i64::MIN, -1, 0, 1 << 53, (1 << 53) + 1, i64::MAX].map(Value::from)),
            Vec::from([f64::NEG_INFINITY, -0.5, -0.0, 0.0, 2.5, f64::NAN, -f64::NAN].map(Value::Float)),
            Vec::from(["", "\0", "a", "a\0", "abcde", "abcdefg", "abcdefg\0", "abcdefgh", "é"].map(Value::Text)),
            Vec::from([&long, &longer, &longest].map(Value::from)),
            Vec::from([-250, 0, 7].map(|units| Value::from(Decimal::new(units, 2)))),
            vec![Time(-1).into(), precise(0), precise(5), precise(6)],
            vec![Date(-1).into(), Date(9).into()],
            vec![1.into(), 1.0.into(), 0.5.into(), "a".into(), true.into()],
        ];
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.usize(..60);
            let mut column = || {
                let mut values = families[random.usize(..families.len())].clone();
                values.extend(random.bool().then_some(Value::Null));
                Column::from_iter((0..count).map(|_| values[random.usize(..values.len())]))
            };
            let columns = vec![column(), column(), column()];
            let key = |field| SortKey { field, is_descending: seed >> field & 1 == 1, nulls_come_first: seed % 5 < 2 };
            let order = RowOrder {
                keys: (0..random.usize(..4)).map(key).collect(),
                time_leads: random.bool(),
                nanos_lead: random.bool(),
                latest_first: random.bool(),
                compares_values: random.bool(),
            };
            let sortable = order.sortable(Batch {
                nanos: (0..count).map(|_| random.u32(..2)).collect(),
                origins: Origins::Each((0..count).map(|_| Origin(random.u64(..3))).collect()),
                ..Batch::of(Table { times: (0..count).map(|_| Time(random.i64(-1..1))).collect(), columns })
            });
            let mut expected = Vec::from_iter(0..count as u32);
            let mut found = expected.clone();
            expected.sort_by(|&a, &b| order.compare((&sortable, a as usize), (&sortable, b as usize)));
            order.sort(&sortable, &mut found);
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}
