//! Gives keys dense numbers.
//!
//! Every event is looked up here, so the table is made for it: an entry holds a short key itself, a block's entries
//! are fetched from memory ahead of their use, and whole numbers that are seen to lie close together skip the hash.

mod direct;
mod repeats;
mod sought;

use direct::{DirectIndex, VACANT};
use foldhash::quality::RandomState;
use repeats::Repeats;
use sought::{Print, Sought, Wholes};

use crate::{Column, KeyList, Kind, key, make_room};

/// New keys are added after this many lookups, while their entries are still at hand.
const BLOCK: usize = 256;
/// Fewer keys than this are quick in any table.
const FIRST_REVIEW: usize = 64;

/// Some rows of a batch.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub indexes: &'a [u32],
    /// The first of them, if they are known to follow each other.
    run: Option<usize>,
}

impl<'a> Rows<'a> {
    pub fn scattered(indexes: &'a [u32]) -> Self {
        Self { indexes, run: None }
    }

    pub fn consecutive(indexes: &'a [u32]) -> Self {
        Self { indexes, run: indexes.first().map(|&first| first as usize) }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Entry {
    print: Print,
    number: u32,
}

impl Entry {
    fn is_vacant(self) -> bool {
        self.print.low == 0
    }
}

/// A key's number is its index in `list`. The numbers of removed keys are used again.
pub struct KeyTable {
    pub list: KeyList,
    /// For the keys in its range.
    direct: DirectIndex,
    /// For all others. It is probed linearly. Its length is a power of two, and it is at most half full.
    table: Vec<Entry>,
    /// How many keys that has, and at how many it is next asked whether a direct index would serve.
    hashed: usize,
    next_review: usize,
    /// Seeded anew for each table, so that chosen keys cannot flood it.
    hasher: RandomState,
    free: Vec<u32>,
    /// How much of `list.long` belongs to removed keys.
    garbage: usize,
}

impl Default for KeyTable {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

fn table_length(keys: usize) -> usize {
    (2 * keys).next_power_of_two().max(2)
}

/// The indexes in a block of the keys that a quick look did not find. It has no branch to mispredict for each.
#[inline(never)]
fn vacancies<'a>(numbers: &[u32], indexes: &'a mut [u8; BLOCK]) -> &'a [u8] {
    let mut count = 0;
    if numbers.iter().fold(0, |bits, number| bits | number) == VACANT {
        for (index, &number) in numbers.iter().enumerate() {
            indexes[count % BLOCK] = index as u8;
            count += usize::from(number == VACANT);
        }
    }
    &indexes[..count]
}

impl KeyTable {
    pub fn with_capacity(keys: usize) -> Self {
        Self {
            list: KeyList { codes: Vec::with_capacity(keys + keys / 8), long: Vec::new() },
            direct: DirectIndex::default(),
            table: vec![Entry::default(); table_length(keys)],
            hashed: 0,
            next_review: FIRST_REVIEW,
            hasher: RandomState::default(),
            free: Vec::new(),
            garbage: 0,
        }
    }

    /// One that is ready for so many of these whole numbers, and for no other keys.
    pub fn for_some_of(wholes: &[i64], keys: usize) -> Self {
        match DirectIndex::around(wholes.iter().copied()) {
            Some(direct) => Self { direct, ..Self::default() },
            None => Self { next_review: usize::MAX, ..Self::with_capacity(keys) },
        }
    }

    /// The number of each key, adding those that are new.
    pub fn intern(&mut self, keys: &KeyList) -> Vec<u32> {
        self.intern_each(keys, &keys.codes)
    }

    /// The same for the keys of some rows.
    pub fn intern_rows(&mut self, columns: &[&Column], rows: Rows) -> Vec<u32> {
        match (columns, rows.run) {
            ([], _) if let Some(&first) = rows.indexes.first() => {
                vec![self.intern(&KeyList::of(&[], &[first]))[0]; rows.indexes.len()]
            }
            ([column], run) if let Some(wholes) = column.words(Kind::Whole) => match run {
                Some(first) => self.intern_each(&Wholes, &wholes[first..][..rows.indexes.len()]),
                None => {
                    self.intern_each(&Wholes, &Vec::from_iter(rows.indexes.iter().map(|&row| wholes[row as usize])))
                }
            },
            ([column], _) if let Some(texts) = column.texts() => self.intern_each(texts, rows.indexes),
            _ if let Some(repeats) = Repeats::among(columns, rows.indexes) => {
                repeats.spread(&self.intern(&KeyList::of(columns, &repeats.firsts)))
            }
            _ => self.intern(&KeyList::of(columns, rows.indexes)),
        }
    }

    fn intern_each<S: Sought>(&mut self, keys: &S, items: &[S::Item]) -> Vec<u32> {
        let (mut numbers, mut misses) = (vec![0; items.len()], [0; BLOCK]);
        let mut prints = [(Print::default(), 0); BLOCK];
        for (items, numbers) in items.chunks(BLOCK).zip(numbers.chunks_mut(BLOCK)) {
            let is_direct = self.direct.len() > 0;
            self.find_quickly(keys, items, &mut prints, numbers);
            for index in vacancies(numbers, &mut misses).iter().map(|&index| usize::from(index)) {
                numbers[index] = self.find_or_add(keys, items[index], (!is_direct).then_some(prints[index].0));
            }
        }
        numbers
    }

    /// The number of the key of each row of some columns, or `u32::MAX` for one that is not here.
    pub fn find_rows(&self, columns: &[&Column], rows: usize) -> Vec<u32> {
        let all = || Vec::from_iter(0..rows as u32);
        match columns {
            [column] if let Some(wholes) = column.words(Kind::Whole) => self.find_each(&Wholes, wholes),
            [column] if let Some(texts) = column.texts() => self.find_each(texts, &all()),
            _ if let Some(repeats) = Repeats::among(columns, &all()) => {
                let keys = KeyList::of(columns, &repeats.firsts);
                repeats.spread(&self.find_each(&keys, &keys.codes))
            }
            _ => {
                let keys = KeyList::of(columns, &all());
                self.find_each(&keys, &keys.codes)
            }
        }
    }

    /// The number of each key that is here.
    pub fn find(&self, keys: &KeyList) -> Vec<Option<u32>> {
        self.find_each(keys, &keys.codes).into_iter().map(|number| (number != VACANT).then_some(number)).collect()
    }

    /// The indexes of the keys that are not.
    pub fn missing(&self, keys: &KeyList) -> Vec<u32> {
        (0..).zip(self.find(keys)).filter(|(_, number)| number.is_none()).map(|(index, _)| index).collect()
    }

    fn find_each<S: Sought>(&self, keys: &S, items: &[S::Item]) -> Vec<u32> {
        let (mut numbers, mut misses) = (vec![0; items.len()], [0; BLOCK]);
        let mut prints = [(Print::default(), 0); BLOCK];
        for (items, numbers) in items.chunks(BLOCK).zip(numbers.chunks_mut(BLOCK)) {
            self.find_quickly(keys, items, &mut prints, numbers);
            if self.hashed == 0 {
                continue;
            }
            for index in vacancies(numbers, &mut misses).iter().map(|&index| usize::from(index)) {
                let print =
                    if self.direct.len() > 0 { keys.print(items[index], &self.hasher) } else { prints[index].0 };
                let entry = self.table[self.place_of(keys, items[index], print)];
                numbers[index] = if entry.is_vacant() { VACANT } else { entry.number };
            }
        }
        numbers
    }

    /// Finds most of a block's keys.
    #[inline(always)]
    fn find_quickly<S: Sought>(&self, keys: &S, items: &[S::Item], prints: &mut [(Print, u32)], numbers: &mut [u32]) {
        if self.direct.len() > 0 {
            return self.find_directly(keys, items, numbers);
        }
        self.fetch(keys, items, prints);
        self.find_near(prints, numbers);
        if S::MAY_BE_LONG {
            self.verify(keys, items, prints, numbers);
        }
    }

    /// Where a key is in the hash table, or would be put.
    #[inline(always)]
    fn place_of<S: Sought>(&self, keys: &S, item: S::Item, print: Print) -> usize {
        let is_same =
            |entry: Entry| !print.is_hashed() || keys.is(item, &self.list, self.list.codes[entry.number as usize]);
        self.probe(print, |entry| entry.is_vacant() || entry.print == print && is_same(entry))
    }

    /// Chooses the best index for the keys as they are, when no more will come.
    pub fn settle(&mut self) {
        if self.hashed > 0 {
            self.choose_index();
        }
    }

    #[inline(never)]
    fn find_directly<S: Sought>(&self, keys: &S, items: &[S::Item], numbers: &mut [u32]) {
        for (&item, number) in items.iter().zip(numbers) {
            *number = self.direct.get(keys.whole(item));
        }
    }

    /// Works out each key's print and place, and has that place fetched from memory.
    #[inline(never)]
    fn fetch<S: Sought>(&self, keys: &S, items: &[S::Item], prints: &mut [(Print, u32)]) {
        let (table, hasher) = (&self.table[..], self.hasher.clone());
        let Some(mask) = table.len().checked_sub(1) else { return };
        for (&item, slot) in items.iter().zip(prints) {
            let print = keys.print(item, &hasher);
            let place = print.place(&hasher) & mask;
            prefetch(&table[place]);
            *slot = (print, place as u32);
        }
    }

    /// Finds the prints that are in their first place or the next, as nearly all are.
    #[inline(never)]
    fn find_near(&self, prints: &[(Print, u32)], numbers: &mut [u32]) {
        let table = &self.table[..];
        let Some(mask) = table.len().checked_sub(1) else { return };
        for (&(print, place), number) in prints.iter().zip(numbers) {
            let place = place as usize;
            let entry = table[(place + usize::from(table[place & mask].print.low != print.low)) & mask];
            let differs = (entry.print.low ^ print.low) | u64::from(entry.print.high ^ print.high) != 0;
            *number = std::hint::select_unpredictable(differs, VACANT, entry.number);
        }
    }

    /// Takes back what was found by a hash alone, if it is another key. Each step fetches for the next.
    #[inline(never)]
    fn verify<S: Sought>(&self, keys: &S, items: &[S::Item], prints: &[(Print, u32)], numbers: &mut [u32]) {
        if !prints[..items.len()].iter().any(|(print, _)| print.is_hashed()) {
            return;
        }
        let mut codes = [0; BLOCK];
        for (code, &number) in codes.iter_mut().zip(&*numbers) {
            *code = self.list.codes.get(number as usize).copied().unwrap_or_default();
        }
        codes[..items.len()].iter().filter_map(|&code| self.list.long_bytes(code)?.first()).for_each(prefetch);
        for (((&item, (print, _)), &code), number) in items.iter().zip(prints).zip(&codes).zip(numbers) {
            if print.is_hashed() && !keys.is(item, &self.list, code) {
                *number = VACANT;
            }
        }
    }

    #[inline(always)]
    fn find_or_add<S: Sought>(&mut self, keys: &S, item: S::Item, print: Option<Print>) -> u32 {
        let vacancy = self.free.last().copied().unwrap_or(self.list.len() as u32);
        if let Some(slot) = self.direct.slot(keys.whole(item)) {
            if *slot != VACANT {
                return *slot;
            }
            *slot = vacancy;
        } else {
            let print = print.unwrap_or_else(|| keys.print(item, &self.hasher));
            let place = self.place_of(keys, item, print);
            if !self.table[place].is_vacant() {
                return self.table[place].number;
            }
            self.table[place] = Entry { print, number: vacancy };
            self.hashed += 1;
        }
        let code = keys.code_in(item, &mut self.list);
        match self.free.pop() {
            Some(number) => self.list.codes[number as usize] = code,
            None => {
                make_room(&mut self.list.codes, 1);
                self.list.codes.push(code);
            }
        }
        if self.hashed >= self.next_review || 2 * self.hashed > self.table.len() {
            self.reorganise();
        }
        vacancy
    }

    /// The first place, from that of a print on, whose entry passes a test.
    #[inline(always)]
    fn probe(&self, print: Print, test: impl Fn(Entry) -> bool) -> usize {
        let mask = self.table.len() - 1;
        let mut place = print.place(&self.hasher) & mask;
        while !test(self.table[place]) {
            place = (place + 1) & mask;
        }
        place
    }

    #[cold]
    fn reorganise(&mut self) {
        if self.hashed >= self.next_review {
            self.choose_index();
            // A review looks at every key, so it waits for a good share of new ones.
            self.next_review = FIRST_REVIEW.max(2 * self.hashed).max(self.hashed + self.list.len() / 8);
        }
        if 2 * self.hashed > self.table.len() {
            let old = std::mem::replace(&mut self.table, vec![Entry::default(); table_length(self.hashed)]);
            old.into_iter().filter(|entry| !entry.is_vacant()).for_each(|entry| self.put(entry));
        }
    }

    fn put(&mut self, entry: Entry) {
        let place = self.probe(entry.print, Entry::is_vacant);
        self.table[place] = entry;
    }

    /// Files every key anew if most are whole numbers that lie close together, or if that has ceased to be so.
    fn choose_index(&mut self) {
        let wholes = || self.list.codes.iter().filter_map(|&code| key::whole_of(code));
        let is_mostly_wholes = 2 * wholes().count() > self.list.len() - self.free.len();
        let direct = DirectIndex::around(wholes()).filter(|_| is_mostly_wholes);
        if direct.is_none() && self.direct.len() == 0 {
            return;
        }
        self.direct = direct.unwrap_or_default();
        let mut is_free = vec![false; self.list.len()];
        self.free.iter().for_each(|&number| is_free[number as usize] = true);
        let mut entries = Vec::new();
        for (number, &code) in (0..).zip(&self.list.codes).filter(|&(number, _)| !is_free[number as usize]) {
            match self.direct.slot(key::whole_of(code)) {
                Some(slot) => *slot = number,
                None => entries.push(Entry { print: Print::of_listed(&self.list, code, &self.hasher), number }),
            }
        }
        (self.table, self.hashed) = (vec![Entry::default(); table_length(entries.len())], entries.len());
        entries.into_iter().for_each(|entry| self.put(entry));
    }

    /// Removes many keys, with each step fetching from memory for the next.
    pub fn remove_all(&mut self, numbers: &[u32]) {
        for block in numbers.chunks(BLOCK) {
            let codes = || block.iter().map(|&number| &self.list.codes[number as usize]);
            codes().for_each(prefetch);
            codes().filter_map(|&code| self.list.long_bytes(code)?.last()).for_each(prefetch);
            for &code in codes() {
                let place = Print::of_listed(&self.list, code, &self.hasher).place(&self.hasher);
                prefetch(&self.table[place & (self.table.len() - 1)]);
            }
            block.iter().for_each(|&number| self.remove(number));
        }
    }

    pub fn remove(&mut self, number: u32) {
        let code = std::mem::take(&mut self.list.codes[number as usize]);
        self.free.push(number);
        if let Some(slot) = self.direct.slot(key::whole_of(code)) {
            *slot = VACANT;
            return;
        }
        let mask = self.table.len() - 1;
        let mut gap = self.probe(Print::of_listed(&self.list, code, &self.hasher), |entry| entry.number == number);
        // The entries that probed past the gap move back into it.
        let mut next = (gap + 1) & mask;
        while !self.table[next].is_vacant() {
            if next.wrapping_sub(self.table[next].print.place(&self.hasher)) & mask >= next.wrapping_sub(gap) & mask {
                self.table[gap] = self.table[next];
                gap = next;
            }
            next = (next + 1) & mask;
        }
        self.table[gap] = Entry::default();
        self.hashed -= 1;
        self.garbage += self.list.long_bytes(code).map_or(0, <[u8]>::len);
        if self.garbage > self.list.long.len() / 2 + self.list.len() {
            self.list = self.list.take(&Vec::from_iter(0..self.list.len() as u32));
            self.garbage = 0;
        }
    }

    /// Gives up every key, and keeps room for as many, of the same kind.
    pub fn take(&mut self) -> KeyList {
        let length = table_length(self.hashed);
        if self.table.len() > 2 * length {
            self.table = Vec::new();
        }
        self.table.fill(Entry::default());
        self.table.resize(self.table.len().max(length), Entry::default());
        if self.direct.suits(self.list.len() - self.hashed) {
            self.direct.clear();
        } else {
            self.direct = DirectIndex::default();
        }
        (self.free, self.garbage, self.hashed, self.next_review) = (Vec::new(), 0, 0, FIRST_REVIEW);
        let codes = Vec::with_capacity(self.list.len() * 9 / 8);
        std::mem::replace(&mut self.list, KeyList { codes, long: Vec::new() })
    }

    pub fn size(&self) -> usize {
        self.list.size() + size_of_val(&self.table[..]) + 4 * (self.direct.len() + self.free.capacity())
    }
}

#[inline(always)]
pub fn prefetch<T>(_entry: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_entry).cast());
    }
}

#[cfg(test)]
mod tests;
