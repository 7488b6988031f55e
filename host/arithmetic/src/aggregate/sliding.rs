//! One function's value for each key of a sliding window, at a cost that does not grow with its length.

use std::cmp::Ordering;

use millrace_data::{Column, OwnedValue, Value};

use super::states::{Store, typed};
use super::{Aggregate, Outcome, push_result};

/// Parts of frames enter and leave in the same order. Each is a state per slot, with the slot's key.
pub trait Sliding: Send {
    fn enter(&mut self, keys: &[u32], part: &dyn Store, key_count: usize);
    /// `inside` gives every part in the window, this one too, newest first.
    fn leave<'a>(
        &mut self,
        keys: &[u32],
        part: &dyn Store,
        inside: &mut dyn Iterator<Item = (&'a [u32], &'a dyn Store)>,
    );
    /// Every part leaves.
    fn reset(&mut self);
    fn results(&mut self, keys: &[u32], results: &mut Column);
    /// The `limit` keys with the highest results, in no order; in a tie, those that `by_key` puts first.
    fn top(&mut self, keys: &[u32], limit: usize, by_key: &dyn Fn(u32, u32) -> Ordering) -> Vec<u32>;
    fn size(&self) -> usize;
}

/// Where a merge can be undone, `back` is the whole window. Otherwise this is a queue made of two
/// stacks, shared by all keys: `back` covers the newer parts and `front` the older.
pub struct Stacks<A> {
    parameter: f64,
    back: Vec<A>,
    front: Vec<A>,
    /// For each state in the older parts, oldest on top: what its key's `front` is without it.
    undo: Vec<A>,
}

impl<A: Aggregate> Stacks<A> {
    pub fn new(parameter: f64) -> Self {
        Self { parameter, back: Vec::new(), front: Vec::new(), undo: Vec::new() }
    }

    #[inline(always)]
    fn with_result<R>(&self, key: u32, take: impl FnOnce(Value) -> R) -> R {
        let back = &self.back[key as usize];
        match self.front.get(key as usize).filter(|_| !A::DEDUCTS) {
            None => take(back.result(self.parameter).get()),
            Some(front) => {
                let mut whole = front.clone();
                whole.merge(back);
                take(whole.result(self.parameter).get())
            }
        }
    }
}

/// Spares the usual kind of result a call.
#[inline(always)]
fn compare(value: Value, other: &OwnedValue) -> Ordering {
    match (value, other) {
        (Value::Whole(a), OwnedValue::Whole(b)) => a.cmp(b),
        _ => value.compare(other.get()),
    }
}

impl<A: Aggregate> Sliding for Stacks<A> {
    fn enter(&mut self, keys: &[u32], part: &dyn Store, key_count: usize) {
        Store::resize(&mut self.back, key_count);
        for (&key, state) in keys.iter().zip(typed::<A>(part)) {
            self.back[key as usize].include(state);
        }
    }

    fn leave<'a>(
        &mut self,
        keys: &[u32],
        part: &dyn Store,
        inside: &mut dyn Iterator<Item = (&'a [u32], &'a dyn Store)>,
    ) {
        if A::DEDUCTS {
            return keys.iter().zip(typed::<A>(part)).for_each(|(&key, state)| self.back[key as usize].deduct(state));
        }
        if self.undo.is_empty() {
            Store::resize(&mut self.front, self.back.len());
            for (keys, part) in inside {
                for (&key, state) in keys.iter().zip(typed::<A>(part)).rev() {
                    self.undo.push(self.front[key as usize].clone());
                    self.front[key as usize].merge(state);
                    self.back[key as usize] = A::default();
                }
            }
        }
        keys.iter().for_each(|&key| self.front[key as usize] = self.undo.pop().unwrap_or_default());
    }

    fn reset(&mut self) {
        [&mut self.back, &mut self.front, &mut self.undo].into_iter().for_each(Vec::clear);
    }

    fn results(&mut self, keys: &[u32], results: &mut Column) {
        keys.iter().for_each(|&key| self.with_result(key, |value| push_result::<A>(value, results)));
    }

    fn top(&mut self, keys: &[u32], limit: usize, by_key: &dyn Fn(u32, u32) -> Ordering) -> Vec<u32> {
        let rank = |a: &(OwnedValue, u32), b: &(OwnedValue, u32)| b.0.cmp(&a.0).then_with(|| by_key(a.1, b.1));
        let mut best: Vec<(OwnedValue, u32)> = Vec::new();
        // A key that is no better than the last of the best so far cannot be among them.
        let mut bar: Option<(OwnedValue, u32)> = None;
        for &key in keys {
            self.with_result(key, |value| {
                if bar
                    .as_ref()
                    .is_none_or(|(last, other)| compare(value, last).then_with(|| by_key(*other, key)).is_gt())
                {
                    best.push((value.into(), key));
                }
            });
            if best.len() / 2 > limit {
                bar = Some(best.select_nth_unstable_by(limit - 1, rank).1.clone());
                best.truncate(limit);
            }
        }
        best.sort_unstable_by(rank);
        best.iter().take(limit).map(|&(_, key)| key).collect()
    }

    fn size(&self) -> usize {
        self.back.size() + self.front.size() + self.undo.size()
    }
}
