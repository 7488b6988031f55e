//! Tells which rows cannot be among the first few of their key, before they are held or sorted.

use millrace_data::{KeyTable, Table};
use millrace_sdk::bulk;

/// With keys, each has room for its rows from the start, so few must be wanted.
const MOST_PER_KEY: usize = 16;
const MOST_WITHOUT_KEYS: usize = 1 << 20;

pub struct Cutoffs {
    top: usize,
    key_columns: Vec<usize>,
    keys: KeyTable,
    /// For each key in turn, the lowest `top` prefixes that it has had, as a heap with the highest first.
    lowest: Vec<u64>,
}

/// Puts a lower value in the place of a heap's highest.
#[inline]
fn replace_highest(heap: &mut [u64], value: u64) {
    let mut place = 0;
    while let Some(child) =
        [2 * place + 1, 2 * place + 2].into_iter().filter(|&child| child < heap.len()).max_by_key(|&child| heap[child])
        && heap[child] > value
    {
        (heap[place], place) = (heap[child], child);
    }
    heap[place] = value;
}

impl Cutoffs {
    /// `None` if so many rows of each key are wanted that this would cost more than it saves.
    pub fn new(top: usize, key_columns: &[usize]) -> Option<Self> {
        let most = if key_columns.is_empty() { MOST_WITHOUT_KEYS } else { MOST_PER_KEY };
        let key_columns = key_columns.into();
        (1..=most).contains(&top).then(|| Self { top, key_columns, keys: KeyTable::default(), lowest: Vec::new() })
    }

    /// Takes some rows with their prefixes in the order, and returns those that are still in the running.
    pub fn contenders(&mut self, table: &Table, prefixes: &[u64]) -> Vec<u32> {
        let (top, numbers) = (self.top, self.keys.intern_matching(table, &self.key_columns));
        self.lowest.resize(top * self.keys.list.len(), u64::MAX);
        for (&key, &prefix) in numbers.iter().zip(prefixes) {
            let first = top * key as usize;
            if prefix < self.lowest[first] {
                replace_highest(&mut self.lowest[first..][..top], prefix);
            }
        }
        let mut cutoffs = numbers.iter().map(|&key| self.lowest[top * key as usize]);
        bulk::positions(prefixes, |&prefix| Some(prefix) <= cutoffs.next())
    }

    /// How many rows may be wanted in all.
    pub fn most_rows(&self) -> usize {
        self.lowest.len()
    }

    pub fn size(&self) -> usize {
        self.keys.size() + size_of::<u64>() * self.lowest.capacity()
    }
}
