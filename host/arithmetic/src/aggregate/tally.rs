//! How often each value occurs, in order.

use std::collections::BTreeMap;

use millrace_data::OwnedValue;

use super::stored;

#[derive(Clone)]
pub struct Tally<T>(pub BTreeMap<T, u64>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> Tally<T> {
    pub fn add(&mut self, value: T, count: u64) {
        *self.0.entry(value).or_default() += count;
    }

    pub fn remove(&mut self, value: &T, count: u64) {
        match self.0.get_mut(value) {
            Some(held) if *held > count => *held -= count,
            _ => _ = self.0.remove(value),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (value, &count) in &other.0 {
            self.add(value.clone(), count);
        }
    }

    pub fn deduct(&mut self, other: &Self) {
        for (value, &count) in &other.0 {
            self.remove(value, count);
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The lowest value that has at least `rank` of the values at or below it.
    pub fn at_rank(&self, rank: u64) -> Option<&T> {
        let mut seen = 0;
        self.0.iter().find_map(|(value, count)| {
            seen += count;
            (seen >= rank).then_some(value)
        })
    }

    /// A tree's nodes hold eleven entries, and are about half full.
    pub fn heap_size(&self) -> usize {
        let entry = size_of::<T>() + size_of::<u64>();
        if self.0.is_empty() { 0 } else { entry * (11 + 2 * self.0.len()) }
    }
}

impl Tally<OwnedValue> {
    pub fn store(&self) -> stored::Tally {
        stored::Tally(self.0.iter().map(|(value, &count)| (value.get().into(), count)).collect())
    }

    pub fn load(stored: stored::Tally) -> Self {
        Self(stored.0.into_iter().map(|(value, count)| (value.into(), count)).collect())
    }
}
