//! What runs hold, and their order.

use millrace_data::{Time, partition_of_hash};

/// Entries are sorted by this, and then by their keys. State that is found by key leaves the time at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub time: Time,
    /// As `KeyList::hash_of` gives it, so its highest bits are the partition.
    pub hash: u64,
}

impl Position {
    pub const FIRST: Self = Self::first_at(Time::START);
    pub const LAST: Self = Self::last_at(Time::END);

    pub fn of_hash(hash: u64) -> Self {
        Self { time: Time(0), hash }
    }

    pub const fn first_at(time: Time) -> Self {
        Self { time, hash: 0 }
    }

    pub const fn last_at(time: Time) -> Self {
        Self { time, hash: u64::MAX }
    }

    pub fn partition(self) -> u32 {
        partition_of_hash(self.hash)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    pub position: Position,
    /// It is gone once its spine has expired all before a later time. A key's later entry must not expire sooner.
    pub expiry: Time,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

#[derive(Clone, Copy)]
struct Head {
    position: Position,
    expiry: Time,
    /// Its key and its value follow each other in the bytes.
    start: usize,
    key_length: usize,
    value_length: usize,
}

impl Head {
    fn entry(self, bytes: &[u8]) -> Entry<'_> {
        let (key, value) = bytes[self.start..][..self.key_length + self.value_length].split_at(self.key_length);
        Entry { position: self.position, expiry: self.expiry, key, value }
    }
}

/// A list of entries in memory.
#[derive(Default)]
pub struct Entries {
    heads: Vec<Head>,
    bytes: Vec<u8>,
}

impl Entries {
    pub fn push(&mut self, Entry { position, expiry, key, value }: Entry) {
        let start = self.bytes.len();
        self.heads.push(Head { position, expiry, start, key_length: key.len(), value_length: value.len() });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
    }

    pub fn len(&self) -> usize {
        self.heads.len()
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.heads[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> + Clone {
        self.heads.iter().map(|head| head.entry(&self.bytes))
    }

    pub fn last_position(&self) -> Option<Position> {
        self.heads.last().map(|head| head.position)
    }

    /// Puts them in the order of a run. Of two with one key, the one that expires later comes first.
    pub fn sort(&mut self) {
        let key = |head: &Head| head.entry(&self.bytes).key;
        self.heads.sort_unstable_by(|a, b| {
            a.position.cmp(&b.position).then_with(|| key(a).cmp(key(b))).then(b.expiry.cmp(&a.expiry))
        });
    }

    pub fn clear(&mut self) {
        self.heads.clear();
        self.bytes.clear();
    }
}
