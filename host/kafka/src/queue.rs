//! The messages of one partition that have been fetched and not yet read.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use millrace_connector::Waker;
use millrace_connector::kafka::Subscription;
use millrace_connector::kafka::fields::{Envelopes, Labels, as_text};
use millrace_data::{Batch, Packed};

use super::native::Message;

/// How much a reader takes at once.
const BLOCK_BYTES: usize = 1 << 20;
/// About what a message costs beside its bytes.
const MESSAGE_BYTES: usize = 32;

/// Consecutive messages.
#[derive(Default)]
pub struct Block {
    pub values: Packed,
    pub envelopes: Envelopes,
    /// The offset to go on from, which is past any marks of transactions that follow them.
    pub next: i64,
    bytes: usize,
}

pub struct Queue {
    blocks: VecDeque<Block>,
    pub bytes: usize,
    /// The offset after all that has been fetched, and the one at which to stop.
    pub next: i64,
    end: Option<i64>,
    /// Where the broker last said that its committed messages end.
    stable_end: Option<i64>,
    pub is_caught_up: bool,
    /// Set while the broker has more and gives none, as it does until an open transaction has ended: since when, and at which offset.
    pub held_up: Option<(Instant, i64)>,
    pub is_paused: bool,
    /// Its reader may end once it has taken the rest.
    pub is_closed: bool,
    pub has_news: bool,
    /// Its reader has taken all, and more is to come.
    pub is_awaited: bool,
    pub waker: Waker,
}

impl Queue {
    pub fn new(next: i64, end: Option<i64>, waker: Waker) -> Self {
        let is_caught_up = end.is_some_and(|end| next >= end);
        Self {
            blocks: VecDeque::new(),
            bytes: 0,
            next,
            end,
            stable_end: None,
            is_caught_up,
            held_up: None,
            is_paused: is_caught_up,
            is_closed: false,
            has_news: false,
            is_awaited: false,
            waker,
        }
    }

    /// The block that takes what comes before `next`.
    fn advance(&mut self, next: i64) -> &mut Block {
        if self.blocks.back().is_none_or(|block| block.bytes >= BLOCK_BYTES || block.values.len() >= Batch::ROWS) {
            self.blocks.push_back(Block::default());
        }
        let last = self.blocks.len() - 1;
        (self.next, self.blocks[last].next) = (next, next);
        &mut self.blocks[last]
    }

    /// Returns the bytes that it has grown by.
    pub fn push(&mut self, message: &Message, subscription: &Subscription) -> usize {
        let (offset, value) = (message.offset(), message.value_for(subscription));
        let value = value.as_deref();
        if let Some(end) = self.end.filter(|&end| offset >= end) {
            self.reach_end(end);
            return 0;
        }
        (self.is_caught_up, self.has_news, self.is_awaited) = (self.end == Some(offset + 1), true, false);
        let (block, mut bytes) = (self.advance(offset + 1), MESSAGE_BYTES + value.map_or(0, <[u8]>::len));
        if value.is_none() && subscription.has_tombstones {
            let key = message.key().unwrap_or_default();
            bytes += key.len();
            block.envelopes.deleted_keys.push((block.values.len() as u32, key.into()));
        }
        if let Some(value) = value.or(subscription.has_tombstones.then_some(&[])) {
            block.values.push(value);
            block.envelopes.offsets.push(offset);
            block.envelopes.times.push(message.time());
            if subscription.has_fields {
                let headers =
                    Vec::from_iter(message.headers().map(|(name, value)| (as_text(name), value.map(as_text))));
                let labels = Labels { key: message.key().map(as_text), headers };
                let texts =
                    labels.headers.iter().flat_map(|(name, value)| value.iter().chain([name])).chain(&labels.key);
                bytes += texts.map(|text| MESSAGE_BYTES + text.len()).sum::<usize>();
                block.envelopes.labels.push(labels);
            }
        } else {
            block.envelopes.tombstones += 1;
        }
        block.bytes += bytes;
        self.bytes += bytes;
        bytes
    }

    /// There are no more messages before this offset.
    pub fn reach_end(&mut self, offset: i64) {
        self.stable_end = Some(offset);
        let offset = self.end.map_or(offset, |end| end.min(offset));
        if offset > self.next {
            self.advance(offset);
        }
        // A replica that is behind may know of no more, short of where the job is to stop.
        (self.is_caught_up, self.has_news, self.is_awaited) = (self.end.is_none_or(|end| offset == end), true, false);
    }

    /// Takes the offset after the partition's last message, committed or not.
    pub fn note_high_watermark(&mut self, high: Option<i64>) {
        let is_behind = high.is_some_and(|high| high > self.next);
        self.has_news |= is_behind != self.held_up.is_some();
        let since =
            self.held_up.filter(|&(_, offset)| offset == self.next).map_or_else(Instant::now, |(since, _)| since);
        self.held_up = is_behind.then_some((since, self.next));
    }

    pub fn has_waited_for_transaction(&self, patience: Duration) -> bool {
        self.stable_end == Some(self.next) && self.held_up.is_some_and(|(since, _)| since.elapsed() > patience)
    }

    /// Ends it where it is, since its topic has been deleted.
    pub fn retire(&mut self) {
        self.end = Some(self.next);
        self.is_caught_up = true;
        self.is_paused = true;
    }

    pub fn is_spent(&self) -> bool {
        self.is_caught_up && self.end.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn take(&mut self, most: usize) -> Option<Block> {
        let first = self.blocks.front_mut()?;
        let block = if first.values.len() > most { first.split_off_front(most) } else { self.blocks.pop_front()? };
        self.bytes -= block.bytes;
        Some(block)
    }
}

impl Block {
    fn split_off_front(&mut self, count: usize) -> Self {
        let (values, rest) = (self.values.iter().take(count).collect(), self.values.iter().skip(count).collect());
        let Envelopes { offsets, times, labels, deleted_keys, .. } = &mut self.envelopes;
        let bytes = self.bytes * count / offsets.len();
        let envelopes = Envelopes {
            offsets: offsets.drain(..count).collect(),
            times: times.drain(..count).collect(),
            labels: labels.drain(..count.min(labels.len())).collect(),
            deleted_keys: deleted_keys.extract_if(.., |(record, _)| (*record as usize) < count).collect(),
            ..Envelopes::default()
        };
        deleted_keys.iter_mut().for_each(|(record, _)| *record -= count as u32);
        (self.values, self.bytes) = (rest, self.bytes - bytes);
        Self { values, envelopes, next: offsets[0], bytes }
    }
}
