//! Entries that fall due at their times, and are each given once.

use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::StateReader;
use millrace_data::{KeyList, Time};
use millrace_state::{Access, Entries, Entry, Position, Reader, RunWriter, Spine, Storage};

/// An entry must expire at the time of its position.
pub struct Timers {
    pub spine: Spine,
    /// No entry in the spine is before this.
    earliest: Option<Time>,
    /// The rest of one millisecond's entries, which the spine has already dropped.
    unread: Option<(Time, Reader)>,
}

impl Timers {
    pub fn new(name: &'static str, storage: &Arc<Storage>) -> Self {
        Self { spine: Spine::new(name, Access::Scanned, storage), earliest: None, unread: None }
    }

    /// No entry is before this.
    pub fn earliest(&self) -> Option<Time> {
        self.earliest.into_iter().chain(self.unread.as_ref().map(|(time, _)| *time)).min()
    }

    /// If so, a checkpoint would lose entries.
    pub fn is_mid_time(&self) -> bool {
        self.unread.is_some()
    }

    /// `earliest` is the time of the first entry that `write` gives, if it gives any.
    pub fn seal(
        &mut self,
        earliest: Option<Time>,
        write: impl FnOnce(&mut RunWriter) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let Some(earliest) = earliest else { return Ok(()) };
        self.earliest = Some(self.earliest.map_or(earliest, |own| own.min(earliest)));
        self.spine.seal(write)
    }

    /// Sets timers that are only a time and a key, which is given by its index in a list.
    pub fn seal_keys(&mut self, keys: &KeyList, timers: impl Iterator<Item = (Time, u32)>) -> Result<()> {
        let mut entries = Entries::default();
        for (time, index) in timers {
            let position = Position { time, hash: keys.hash_of(keys.codes[index as usize]) };
            keys.with_trimmed(index, |key| entries.push(Entry { position, expiry: time, key, value: &[] }));
        }
        self.seal(entries.iter().map(|entry| entry.expiry).min(), move |writer| writer.push_all(&mut entries))
    }

    /// The keys of the [next few](Self::next_due) of those.
    pub fn next_due_keys(&mut self, before: Time) -> Result<Option<KeyList>> {
        let Some(due) = self.next_due(before)? else { return Ok(None) };
        let mut keys = KeyList::default();
        due.iter().for_each(|entry| keys.push_encoded(entry.key));
        Ok(Some(keys))
    }

    /// Drops the entries before a time unread.
    pub fn skip_before(&mut self, time: Time) {
        self.spine.expire_before(time);
        self.earliest.take_if(|_| self.spine.is_empty());
    }

    /// The next few of the entries before a time, which may be none. `None` if no more are due.
    pub fn next_due(&mut self, before: Time) -> Result<Option<Entries>> {
        if let Some((time, reader)) = self.unread.take() {
            return self.read(reader, time.plus(1)).map(Some);
        }
        if self.earliest.is_none_or(|earliest| earliest >= before) {
            return Ok(None);
        }
        let reader = self.reader()?;
        let due = self.read(reader, before)?;
        if let Some(last) = due.last_position() {
            self.spine.expire_before(last.time.plus(1));
        }
        self.find_earliest()?;
        Ok(Some(due))
    }

    fn reader(&mut self) -> Result<Reader> {
        let mut reader = self.spine.reader()?;
        reader.seek_unexpired(Position::LAST)?;
        Ok(reader)
    }

    fn read(&mut self, mut reader: Reader, before: Time) -> Result<Entries> {
        let mut due = Entries::default();
        while let Some(entry) = reader.peek().filter(|entry| entry.position.time < before) {
            if due.size() >= self.spine.storage().chunk_bytes() {
                let time = entry.position.time;
                if due.last_position().is_some_and(|last| last.time == time) {
                    self.unread = Some((time, reader));
                }
                break;
            }
            due.push(entry);
            reader.advance()?;
        }
        Ok(due)
    }

    fn find_earliest(&mut self) -> Result<()> {
        self.earliest = self.reader()?.peek().map(|entry| entry.position.time);
        Ok(())
    }

    pub fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.spine.restore(state)?;
        self.find_earliest()
    }
}
