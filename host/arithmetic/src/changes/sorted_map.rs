//! A map in order, for the rows or values of one key. Most keys have few, for which a tree's node would be mostly empty.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Bound;

const MOST_IN_LIST: usize = 16;

/// At most one of the two has entries.
pub struct SortedMap<K, V> {
    list: Vec<(K, V)>,
    tree: BTreeMap<K, V>,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self { list: Vec::new(), tree: BTreeMap::new() }
    }
}

impl<K: Ord, V: Default> SortedMap<K, V> {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.tree.is_empty()
    }

    /// `change` gets the default for a new key, and answers whether the entry is to stay.
    pub fn update(&mut self, key: K, change: impl FnOnce(&mut V) -> bool) {
        if self.list.len() == MOST_IN_LIST {
            self.tree = std::mem::take(&mut self.list).into_iter().collect();
        }
        let mut new = V::default();
        if !self.tree.is_empty() {
            match self.tree.entry(key) {
                Entry::Occupied(mut entry) => _ = (!change(entry.get_mut())).then(|| entry.remove()),
                Entry::Vacant(entry) => _ = change(&mut new).then(|| entry.insert(new)),
            }
            return;
        }
        match self.list.binary_search_by(|(own, _)| own.cmp(&key)) {
            Ok(index) => _ = (!change(&mut self.list[index].1)).then(|| self.list.remove(index)),
            Err(index) if change(&mut new) => {
                if self.list.capacity() == 0 {
                    self.list.reserve_exact(1);
                }
                self.list.insert(index, (key, new));
            }
            Err(_) => {}
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.list.iter().map(|(key, value)| (key, value)).chain(&self.tree)
    }

    /// The entries from a key on.
    pub fn from<Q: Ord + ?Sized>(&mut self, first: &Q) -> impl Iterator<Item = (&K, &mut V)> + use<'_, K, V, Q>
    where
        K: Borrow<Q>,
    {
        let start = self.list.partition_point(|(key, _)| key.borrow() < first);
        let of_tree = self.tree.range_mut((Bound::Included(first), Bound::Unbounded));
        self.list[start..].iter_mut().map(|(key, value)| (&*key, value)).chain(of_tree)
    }

    pub fn pop_last(&mut self) -> Option<(K, V)> {
        self.list.pop().or_else(|| self.tree.pop_last())
    }

    pub fn len(&self) -> usize {
        self.list.len() + self.tree.len()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.list.into_iter().chain(self.tree)
    }
}
