//! How often each small value occurs. A large set misses the cache for every value, so unlike a library's table, this
//! one can be asked to fetch a value's place ahead of its use.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use hashbrown::DefaultHashBuilder;
use millrace_data::prefetch;

/// All sets have one random seed, and keep their values in the order of their hashes. A merge therefore goes through
/// both in the order of their memory.
static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

#[derive(Clone, Default)]
pub struct Counts<T> {
    /// It is probed linearly, and is at most three quarters full. A vacant place has the count 0.
    places: Box<[(T, u64)]>,
    len: usize,
}

impl<T: Copy + Default + Eq + Hash> Counts<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(&*self.places)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(T, u64)> {
        self.places.iter().filter(|(_, count)| *count > 0)
    }

    #[inline(always)]
    fn home(&self, value: T) -> usize {
        // One more multiplication carries the low bits, in which short values differ most, to the top.
        let hash = HASHER.hash_one(value).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((u128::from(hash) * self.places.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn after(&self, place: usize) -> usize {
        if place + 1 == self.places.len() { 0 } else { place + 1 }
    }

    /// Where a value is, or would be put.
    #[inline(always)]
    fn place_of(&self, value: T) -> usize {
        let mut place = self.home(value);
        while self.places[place].1 > 0 && self.places[place].0 != value {
            place = self.after(place);
        }
        place
    }

    #[inline(always)]
    pub fn fetch(&self, value: T) {
        self.places.get(self.home(value)).into_iter().for_each(prefetch);
    }

    fn has_room_for(&self, values: usize) -> bool {
        4 * values <= 3 * self.places.len()
    }

    #[inline(always)]
    pub fn add(&mut self, value: T, times: u64) {
        if !self.has_room_for(self.len + 1) {
            self.rebuild(self.len + 1);
        }
        let place = &mut self.places[self.place_of(value)];
        self.len += usize::from(place.1 == 0 && times > 0);
        *place = (value, place.1 + times);
    }

    #[inline(never)]
    fn rebuild(&mut self, values: usize) {
        let places = vec![Default::default(); (4 * values).div_ceil(3).next_power_of_two()].into();
        let old = std::mem::replace(self, Self { places, len: self.len });
        for &(value, count) in old.iter() {
            self.places[self.place_of(value)] = (value, count);
        }
    }

    /// Values that come in the order of their hashes would crowd at the start of a table that has yet to grow.
    pub fn reserve(&mut self, more: usize) {
        if !self.has_room_for(self.len + more) {
            self.rebuild(self.len + more);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.len == 0 {
            return self.clone_from(other);
        }
        self.reserve(other.len);
        other.iter().for_each(|&(value, count)| self.add(value, count));
    }

    pub fn deduct(&mut self, other: &Self) {
        for &(value, times) in other.iter().take(if self.len == 0 { 0 } else { usize::MAX }) {
            let place = self.place_of(value);
            match &mut self.places[place].1 {
                0 => {}
                count if *count > times => *count -= times,
                _ => self.remove(place),
            }
        }
        if self.places.len() > 8 * (self.len + other.len) {
            self.rebuild(self.len + other.len);
        }
    }

    /// The values that probed past the gap move back into it.
    fn remove(&mut self, mut gap: usize) {
        let (mask, mut next) = (self.places.len() - 1, self.after(gap));
        while self.places[next].1 > 0 {
            if next.wrapping_sub(self.home(self.places[next].0)) & mask >= next.wrapping_sub(gap) & mask {
                (self.places[gap], gap) = (self.places[next], next);
            }
            next = self.after(next);
        }
        self.places[gap].1 = 0;
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn counts_are_those_of_a_map_through_merges_and_deductions() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut counts, mut expected) = (Counts::default(), BTreeMap::<i64, u64>::new());
        for step in 0..3000 {
            let (mut part, is_added) = (Counts::default(), random.u8(..10) < [7, 2][step / 500 % 2]);
            for value in std::iter::repeat_with(|| random.i64(0..300)).take(step % 17) {
                part.add(value, 1);
                let count = expected.entry(value).or_default();
                *count = if is_added { *count + 1 } else { count.saturating_sub(1) };
            }
            if is_added {
                counts.merge(&part)
            } else {
                counts.deduct(&part)
            }
            expected.retain(|_, count| *count > 0);
            assert_eq!((BTreeMap::from_iter(counts.iter().copied()), counts.len()), (expected.clone(), expected.len()));
        }
    }
}
