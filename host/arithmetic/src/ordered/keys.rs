//! Numbers keys, and finds those that have had no row for a while.

use millrace_data::{KeyList, KeyTable, Time};

/// Fewer keys than this are not worth a sweep.
const FEWEST_SWEPT: usize = 1024;

#[derive(Default)]
pub struct RecentKeys {
    table: KeyTable,
    /// The time of each key's last row; `None` for a number that is free.
    latest: Vec<Option<Time>>,
    /// Whether each key has had a row since it was last sealed.
    is_changed: Vec<bool>,
    in_use: usize,
    left_by_last_sweep: usize,
}

impl RecentKeys {
    /// The number of each key, given with its row's time.
    pub fn intern(&mut self, keys: &KeyList, times: &[Time]) -> Vec<u32> {
        let numbers = self.table.intern(keys);
        self.latest.resize(self.table.list.len(), None);
        self.is_changed.resize(self.table.list.len(), false);
        for (&number, &time) in numbers.iter().zip(times) {
            self.is_changed[number as usize] = true;
            self.in_use += usize::from(self.latest[number as usize].replace(time).is_none());
        }
        numbers
    }

    /// The indexes of the keys that have no number.
    pub fn missing(&self, keys: &KeyList) -> Vec<u32> {
        self.table.missing(keys)
    }

    /// For a key whose state has changed with no row.
    pub fn note_change(&mut self, number: u32) {
        self.is_changed[number as usize] = true;
    }

    /// The same for those of some keys that have numbers.
    pub fn note_changes(&mut self, keys: &KeyList) {
        self.table.find(keys).into_iter().flatten().for_each(|number| self.note_change(number));
    }

    /// The keys that have changed since this was last called, each with the time of its last row.
    pub fn take_changed(&mut self) -> Vec<(u32, Time)> {
        let changed = self.all().filter(|&(number, _)| self.is_changed[number as usize]).collect();
        self.is_changed.fill(false);
        changed
    }

    /// No number is this high.
    pub fn limit(&self) -> usize {
        self.latest.len()
    }

    /// Frees the keys that are stale, by their numbers and the times of their last rows, and returns those numbers.
    /// Since it looks at every key, it does so only once enough are new.
    pub fn sweep(&mut self, is_stale: impl Fn(u32, Time) -> bool) -> Vec<u32> {
        self.sweep_by_change(|number, latest, _| is_stale(number, latest))
    }

    /// The same, with whether each key has changed since it was last sealed.
    pub fn sweep_by_change(&mut self, is_stale: impl Fn(u32, Time, bool) -> bool) -> Vec<u32> {
        if self.in_use < FEWEST_SWEPT.max(2 * self.left_by_last_sweep).max(self.limit() / 4) {
            return Vec::new();
        }
        let is_stale = |&(number, latest): &(u32, Time)| is_stale(number, latest, self.is_changed[number as usize]);
        let stale = Vec::from_iter(self.all().filter(is_stale).map(|(number, _)| number));
        for &number in &stale {
            self.table.remove(number);
            self.latest[number as usize] = None;
        }
        self.in_use -= stale.len();
        self.left_by_last_sweep = self.in_use;
        stale
    }

    /// Each number that is in use, with the time of its last row.
    pub fn all(&self) -> impl Iterator<Item = (u32, Time)> {
        (0..).zip(&self.latest).filter_map(|(number, latest)| Some((number, (*latest)?)))
    }

    pub fn list(&self) -> &KeyList {
        &self.table.list
    }

    pub fn size(&self) -> usize {
        self.table.size() + self.latest.capacity() * size_of::<Option<Time>>()
    }
}
