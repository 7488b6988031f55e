//! The keys that have been seen, in little more room than their own bytes.
//!
//! They are logged in the order in which they come, which is that of their times, so the oldest are dropped from
//! the log's start. The set is cut into shards, so that it grows in small steps.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use anyhow::{Result, ensure};
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use millrace_data::time::Duration;
use millrace_data::{KeyList, PARTITIONS, Time};

const SHARDS: u32 = 256;
const PAGE: usize = 8 << 10;
/// In place of a length, it says that four bytes of that follow.
const LONG: u8 = u8::MAX;

/// Entries laid end to end: a length, a key and, if keys expire, a time. They lie in pages, so that it grows without
/// being copied. An address is a page's number and a place in it, and outlives the entries before it.
#[derive(Default)]
pub struct Log {
    /// One that is longer than [`PAGE`] has only one entry.
    pages: VecDeque<Vec<u8>>,
    /// The address of the first page.
    base: u32,
    /// How many of its bytes are of entries that have been dropped.
    dropped: usize,
}

impl Log {
    /// A key, and all that follows it in its page.
    #[inline]
    fn read(&self, address: u32) -> (&[u8], &[u8]) {
        let offset = address.wrapping_sub(self.base) as usize;
        match &self.pages[offset / PAGE][offset % PAGE..] {
            [LONG, a, b, c, d, rest @ ..] => rest.split_at(u32::from_le_bytes([*a, *b, *c, *d]) as usize),
            [length, rest @ ..] => rest.split_at(usize::from(*length)),
            [] => (&[], &[]),
        }
    }

    fn time_in(after_key: &[u8]) -> Time {
        Time(after_key.first_chunk().map_or(0, |&bytes| i64::from_le_bytes(bytes)))
    }

    fn append(&mut self, key: &[u8], time: Option<Time>) -> Result<u32> {
        let most = 5 + key.len() + size_of::<Time>();
        if self.pages.back().is_none_or(|page| page.len() + most > PAGE) {
            ensure!(self.pages.len() < u32::MAX as usize / PAGE, "there are too many values to tell duplicates by");
            // The first may well stay small.
            self.pages.push_back(Vec::with_capacity(if self.pages.is_empty() { most } else { most.max(PAGE) }));
        }
        let last = self.pages.len() - 1;
        let page = &mut self.pages[last];
        let address = self.base.wrapping_add((last * PAGE + page.len()) as u32);
        match u8::try_from(key.len()) {
            Ok(length) if length < LONG => page.push(length),
            _ => page.extend([LONG].into_iter().chain((key.len() as u32).to_le_bytes())),
        }
        page.extend_from_slice(key);
        if let Some(time) = time {
            page.extend(time.0.to_le_bytes());
        }
        Ok(address)
    }

    /// A copy of the entries from one on.
    fn copy_from(&self, address: u32) -> Self {
        let offset = address.wrapping_sub(self.base) as usize;
        Self { pages: self.pages.range(offset / PAGE..).cloned().collect(), base: 0, dropped: offset % PAGE }
    }

    /// Gives each key to `take`, with its time or else zero.
    pub fn drain(mut self, has_times: bool, mut take: impl FnMut(&[u8], Time)) {
        while let Some(address) = self.oldest() {
            let (key, rest) = self.read(address);
            take(key, if has_times { Self::time_in(rest) } else { Time(0) });
            self.drop_oldest(rest.len() - if has_times { size_of::<Time>() } else { 0 });
        }
    }

    /// The address of the oldest entry.
    fn oldest(&self) -> Option<u32> {
        (!self.pages.is_empty()).then(|| self.base.wrapping_add(self.dropped as u32))
    }

    /// Takes how many bytes follow that entry in its page.
    fn drop_oldest(&mut self, following: usize) {
        self.dropped = self.pages[0].len() - following;
        if following == 0 {
            self.pages.pop_front();
            (self.base, self.dropped) = (self.base.wrapping_add(PAGE as u32), 0);
        }
    }
}

#[derive(Default)]
struct Shard {
    log: Log,
    /// The address of each key's latest entry.
    index: HashTable<u32>,
    /// The address of the first entry that has come since the last seal.
    unsealed: Option<u32>,
}

fn shard_of(partition: u32) -> usize {
    (partition / (PARTITIONS / SHARDS)) as usize
}

pub struct SeenKeys {
    /// How long a key that is kept hides others; `None` for good.
    span: Option<Duration>,
    shards: Vec<Shard>,
    hasher: RandomState,
    expired_at: Time,
}

impl SeenKeys {
    pub fn new(span: Option<Duration>) -> Self {
        let shards = (0..SHARDS).map(|_| Shard::default()).collect();
        Self { span, shards, hasher: RandomState::default(), expired_at: Time::START }
    }

    /// Answers whether a key is not hidden at this time. If so, it hides others from now on.
    pub fn admit(&mut self, keys: &KeyList, index: usize, time: Time) -> Result<bool> {
        keys.with_trimmed(index as u32, |key| self.admit_bytes(keys.partition_of(keys.codes[index]), key, time))
    }

    /// The indexes of the keys that it does not have.
    pub fn missing(&self, keys: &KeyList) -> Vec<u32> {
        let is_missing = |&(index, partition): &(u32, u32)| {
            let Shard { log, index: addresses, .. } = &self.shards[shard_of(partition)];
            keys.with_trimmed(index, |key| {
                addresses.find(self.hasher.hash_one(key), |&address| log.read(address).0 == key).is_none()
            })
        };
        (0..).zip(keys.partitions()).filter(is_missing).map(|(index, _)| index).collect()
    }

    /// A copy of the keys that have come since this was last called. The logs are in the order of their partitions.
    pub fn seal(&mut self) -> Vec<Log> {
        self.shards.iter_mut().filter_map(|shard| Some(shard.log.copy_from(shard.unsealed.take()?))).collect()
    }

    /// The same for a key as [`shards`](Self::shards) gave it.
    pub fn admit_bytes(&mut self, partition: u32, key: &[u8], time: Time) -> Result<bool> {
        let Shard { log, index, unsealed } = &mut self.shards[shard_of(partition)];
        let (hash, logged_time) = (self.hasher.hash_one(key), self.span.and(Some(time)));
        match index.find_mut(hash, |&address| log.read(address).0 == key) {
            Some(address) if self.span.is_some_and(|span| Log::time_in(log.read(*address).1).plus(span.0) <= time) => {
                *address = log.append(key, logged_time)?;
                unsealed.get_or_insert(*address);
            }
            Some(_) => return Ok(false),
            None => {
                let address = log.append(key, logged_time)?;
                unsealed.get_or_insert(address);
                index.insert_unique(hash, address, |&address| self.hasher.hash_one(log.read(address).0));
            }
        }
        Ok(true)
    }

    /// Drops the keys that hide nothing from this time on.
    pub fn expire(&mut self, watermark: Time) {
        let Some(span) = self.span else { return };
        if std::mem::replace(&mut self.expired_at, watermark) == watermark {
            return;
        }
        for Shard { log, index, unsealed } in &mut self.shards {
            while let Some(address) = log.oldest() {
                let (key, rest) = log.read(address);
                if Log::time_in(rest).plus(span.0) > watermark {
                    break;
                }
                if let Ok(entry) = index.find_entry(self.hasher.hash_one(key), |&latest| latest == address) {
                    entry.remove();
                }
                log.drop_oldest(rest.len() - size_of::<Time>());
                if *unsealed == Some(address) {
                    *unsealed = log.oldest();
                }
            }
            if index.capacity() > 8 * index.len() + 64 {
                index.shrink_to(2 * index.len(), |&address| self.hasher.hash_one(log.read(address).0));
            }
        }
    }

    /// The keys of each shard with their times, oldest first. Each is its [code](KeyList) without zeros at its end, or
    /// longer.
    pub fn shards(&self) -> impl Iterator<Item = Vec<(&[u8], Time)>> {
        self.shards.iter().map(|Shard { log, index, .. }| {
            let mut addresses = Vec::from_iter(index.iter().copied());
            addresses.sort_unstable_by_key(|address| address.wrapping_sub(log.base));
            let entries = addresses.into_iter().map(|address| log.read(address));
            entries.map(|(key, rest)| (key, if self.span.is_some() { Log::time_in(rest) } else { Time(0) })).collect()
        })
    }

    pub fn size(&self) -> usize {
        let of_log = |log: &Log| log.pages.iter().map(Vec::capacity).sum::<usize>();
        self.shards.iter().map(|shard| of_log(&shard.log) + shard.index.allocation_size()).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn keys_of_any_length_hide_others_until_they_expire() {
        let (mut random, span) = (fastrand::Rng::with_seed(1), 3000);
        let (mut seen, mut kept) = (SeenKeys::new(Some(Duration(span))), BTreeMap::new());
        for time in 0..20_000 {
            let number = random.usize(..4000);
            let key = number.to_le_bytes().repeat([1, 3, 40, PAGE / 8 - 1, PAGE / 4][number % 5]);
            let is_new = kept.get(&number).is_none_or(|first| first + span <= time);
            assert_eq!(seen.admit_bytes(0, &key, Time(time)).unwrap(), is_new, "at {time}");
            kept.extend(is_new.then_some((number, time)));
            seen.expire(Time(time - time % 100));
        }
        seen.expire(Time(30_000));
        assert!(seen.size() < PAGE);
    }
}
