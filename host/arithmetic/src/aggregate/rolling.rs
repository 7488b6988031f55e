//! One function's value over the latest rows of each key, at a cost that does not grow with their number.

use std::collections::VecDeque;

use millrace_data::Column;

use super::{Aggregate, Event, Outcome, push_result};

/// Each row has a position, and those of a key never fall.
pub trait Rolling {
    fn resize(&mut self, keys: usize);
    /// Without a position, the row never leaves.
    fn push(&mut self, key: u32, position: Option<f64>, event: Event);
    fn drop_before(&mut self, key: u32, position: f64);
    fn result(&self, key: u32, results: &mut Column);
    fn clear(&mut self, key: u32);
    fn encode(&self, key: u32) -> bincode::Result<Vec<u8>>;
    fn decode(&mut self, key: u32, bytes: &[u8]) -> bincode::Result<()>;
    fn size(&self) -> usize;
}

/// Where a merge can be undone, `back` is the whole frame. Otherwise the rows are a queue made of two stacks.
#[derive(Default)]
struct Frame<A> {
    /// Each row that will leave, oldest first.
    rows: VecDeque<(f64, A)>,
    /// For each of the older rows, oldest on top: it with the later ones of those.
    front: Vec<A>,
    back: A,
}

impl<A: Aggregate> Frame<A> {
    fn push(&mut self, position: f64, row: A) {
        self.back.include(&row);
        self.rows.push_back((position, row));
    }

    fn pop(&mut self) {
        if !A::DEDUCTS && self.front.is_empty() {
            let mut later = A::default();
            for (_, row) in self.rows.iter().rev() {
                later.merge(row);
                self.front.push(later.clone());
            }
            self.back = A::default();
        }
        self.front.pop();
        if let Some((_, row)) = self.rows.pop_front() {
            self.back.deduct(&row);
        }
    }
}

pub struct Frames<A> {
    parameter: f64,
    frames: Vec<Frame<A>>,
}

impl<A> Frames<A> {
    pub fn new(parameter: f64) -> Self {
        Self { parameter, frames: Vec::new() }
    }
}

/// The rows that will leave, and if there are none, what has been gathered for good.
type StoredFrame<A> = (Vec<(f64, <A as Aggregate>::Stored)>, Option<<A as Aggregate>::Stored>);

impl<A: Aggregate> Rolling for Frames<A> {
    fn resize(&mut self, keys: usize) {
        self.frames.resize_with(keys, Frame::default);
    }

    fn push(&mut self, key: u32, position: Option<f64>, event: Event) {
        let frame = &mut self.frames[key as usize];
        let Some(position) = position else { return event.add_to(&mut frame.back) };
        let mut alone = A::default();
        event.add_to(&mut alone);
        frame.push(position, alone);
    }

    fn drop_before(&mut self, key: u32, position: f64) {
        let frame = &mut self.frames[key as usize];
        while frame.rows.front().is_some_and(|(oldest, _)| *oldest < position) {
            frame.pop();
        }
    }

    fn result(&self, key: u32, results: &mut Column) {
        let frame = &self.frames[key as usize];
        let Some(older) = frame.front.last() else {
            return push_result::<A>(frame.back.result(self.parameter).get(), results);
        };
        let mut whole = older.clone();
        whole.merge(&frame.back);
        push_result::<A>(whole.result(self.parameter).get(), results);
    }

    fn clear(&mut self, key: u32) {
        self.frames[key as usize] = Frame::default();
    }

    fn encode(&self, key: u32) -> bincode::Result<Vec<u8>> {
        let Frame { rows, back, .. } = &self.frames[key as usize];
        let stored: StoredFrame<A> = (
            rows.iter().map(|(position, row)| (*position, row.store())).collect(),
            rows.is_empty().then(|| back.store()),
        );
        bincode::serialize(&stored)
    }

    fn decode(&mut self, key: u32, bytes: &[u8]) -> bincode::Result<()> {
        let (rows, back): StoredFrame<A> = bincode::deserialize(bytes)?;
        let frame = &mut self.frames[key as usize];
        frame.back = back.map(A::load).unwrap_or_default();
        rows.into_iter().for_each(|(position, row)| frame.push(position, A::load(row)));
        Ok(())
    }

    fn size(&self) -> usize {
        let heap = |Frame { rows, front, back }: &Frame<A>| {
            let states = rows.iter().map(|(_, row)| row).chain(front).chain([back]);
            (rows.capacity() + front.capacity()) * size_of::<(f64, A)>() + states.map(A::heap_size).sum::<usize>()
        };
        self.frames.capacity() * size_of::<Frame<A>>() + self.frames.iter().map(heap).sum::<usize>()
    }
}
