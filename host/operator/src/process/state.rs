//! The state of a keyed processor. Its instance holds the groups of keys that have been used lately, and the host the rest.
//!
//! An instance never gives memory back, so to spill is to save what has changed and go on with a new one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use millrace_checkpoint::stored::state::{PluginGroups, PluginState};
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::{KeyList, Time, hashes_of, partition_of_hash};
use millrace_plugin::{MemoryUse, Output, Processor, StatePiece};
use millrace_state::{Access, Entries, Entry, Position, Spine, Storage};

use crate::cold::Timers;

/// It is set in the number of every group but those that stand for a whole partition.
const OF_KEY: u64 = 1;
/// The share of its free memory that an instance may fill. Its tables must still be able to double, and to be saved.
const FILLED_SHARE: usize = 3;
const WOKEN_AT_ONCE: usize = 2048;
/// Keys that come and are forgotten leave nothing in the instance, and only lengthen the list of those that it has had.
const MOST_LOADED: usize = 4 << 20;
/// About what a group costs in a map, beside its data.
const ENTRY_BYTES: usize = 64;

/// The group of each of some keys.
pub fn groups_of(keys: &KeyList) -> Vec<u64> {
    keys.hashes().map(|hash| hash | OF_KEY).collect()
}

pub struct KeyedState {
    /// An entry's hash is its group, and its value the plugin's bytes.
    spine: Spine,
    timers: Timers,
    /// What the instance has saved, and the spine lacks.
    unsealed: HashMap<u64, StatePiece>,
    unsealed_bytes: usize,
    /// By partition, what was saved before keys had groups of their own. Every instance gets all of it, and a key leaves
    /// it with its next row.
    inherited: BTreeMap<u32, Vec<Vec<u8>>>,
    /// The groups that are up to date in the instance, unless all are.
    loaded: Option<HashSet<u64>>,
    /// The instance's after its first rows, which is mostly not state.
    baseline: Option<MemoryUse>,
    /// What it has taken since.
    grown: usize,
}

impl KeyedState {
    pub fn new(storage: &Arc<Storage>) -> Self {
        Self {
            spine: Spine::new("groups", Access::Updated, storage),
            timers: Timers::new("timers", storage),
            unsealed: HashMap::new(),
            unsealed_bytes: 0,
            inherited: BTreeMap::new(),
            loaded: None,
            baseline: None,
            grown: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.grown + self.unsealed_bytes + self.loaded.as_ref().map_or(0, |loaded| size_of::<u64>() * loaded.capacity())
    }

    pub fn tend(&mut self) -> Result<u64> {
        Ok(self.spine.tend()? + self.timers.spine.tend()?)
    }

    /// Gives the instance those of some groups that are only on disk.
    pub fn load(&mut self, groups: &[u64], processor: &mut Processor) -> Result<()> {
        let Some(loaded) = &mut self.loaded else { return Ok(()) };
        let mut missing = Vec::from_iter(groups.iter().copied().filter(|&group| loaded.insert(group)));
        if missing.is_empty() {
            return Ok(());
        }
        missing.sort_unstable();
        let (mut reader, mut found, mut bytes) = (self.spine.reader()?, Vec::new(), 0);
        for group in missing {
            reader.find_newest(group, |entry| {
                bytes += entry.value.len();
                found.extend((!entry.value.is_empty()).then(|| (group, entry.value.to_vec())));
                Ok(false)
            })?;
            self.spine.storage().require_batch_fits(bytes)?;
        }
        processor.restore(found)
    }

    /// Follows each call to the instance, and spills if that is near its own limit.
    pub fn note_growth(&mut self, processor: &mut Processor) -> Result<()> {
        let baseline = *self.baseline.get_or_insert(processor.memory());
        self.grown = processor.memory().taken - baseline.taken;
        let has_loaded_many = self.loaded.as_ref().is_some_and(|loaded| loaded.len() > MOST_LOADED);
        if self.grown > baseline.left / FILLED_SHARE || has_loaded_many { self.spill(processor) } else { Ok(()) }
    }

    /// Runs the next few of the timers that are due on disk.
    pub fn wake_some(&mut self, watermark: Time, processor: &mut Processor) -> Result<Vec<Output>> {
        if self.loaded.is_none() {
            self.timers.skip_before(watermark);
            return Ok(Vec::new());
        }
        let Some(due) = self.timers.next_due(watermark)? else { return Ok(Vec::new()) };
        let mut outputs = Vec::new();
        for timers in Vec::from_iter(due.iter().map(|entry| entry.position)).chunks(WOKEN_AT_ONCE) {
            self.load(&Vec::from_iter(timers.iter().map(|timer| timer.hash)), processor)?;
            // Later timers wait for those that are still on disk. But at the end, none may fire a second time.
            let last = timers.last().filter(|_| watermark < Time::END);
            outputs.extend(processor.wake_before(last.map_or(watermark, |last| last.time.plus(1)))?);
            self.note_growth(processor)?;
        }
        Ok(outputs)
    }

    pub fn has_due_timers(&self, watermark: Time) -> bool {
        self.loaded.is_some() && self.timers.earliest().is_some_and(|earliest| earliest < watermark)
    }

    fn keep(&mut self, piece: StatePiece) {
        let size = |piece: &StatePiece| ENTRY_BYTES + piece.data.len();
        if let Some(before) = self.unsealed.remove(&piece.group) {
            self.unsealed_bytes -= size(&before);
        }
        if piece.group & OF_KEY == 0 && piece.data.is_empty() {
            self.inherited.remove(&partition_of_hash(piece.group));
        } else if piece.group & OF_KEY == 0 {
            self.inherited.insert(partition_of_hash(piece.group), vec![piece.data]);
        } else if !piece.data.is_empty() || !self.spine.is_empty() {
            self.unsealed_bytes += size(&piece);
            self.unsealed.insert(piece.group, piece);
        }
    }

    fn seal(&mut self) -> Result<()> {
        let pieces = std::mem::take(&mut self.unsealed);
        self.unsealed_bytes = 0;
        if pieces.is_empty() {
            return Ok(());
        }
        let mut timers = Entries::default();
        for (time, hash) in pieces.values().filter_map(|piece| Some((piece.timer?, piece.group))) {
            timers.push(Entry { position: Position { time, hash }, expiry: time, key: &[], value: &[] });
        }
        self.timers.seal(timers.iter().map(|entry| entry.expiry).min(), move |writer| writer.push_all(&mut timers))?;
        self.spine.seal(move |writer| {
            let mut pieces = Vec::from_iter(pieces.into_values());
            pieces.sort_unstable_by_key(|piece| piece.group);
            pieces.into_iter().try_for_each(|StatePiece { group, data, .. }| {
                writer.push(Entry { position: Position::of_hash(group), expiry: Time::END, key: &[], value: &data })
            })
        })
    }

    pub fn spill(&mut self, processor: &mut Processor) -> Result<()> {
        processor.save(|piece| self.keep(piece))?;
        self.seal()?;
        *processor = processor.fresh()?;
        self.spine.settle()?;
        self.loaded = (!self.spine.is_empty()).then(HashSet::new);
        self.baseline = None;
        self.grown = 0;
        self.load_inherited(processor)
    }

    fn load_inherited(&self, processor: &mut Processor) -> Result<()> {
        for (&partition, pieces) in &self.inherited {
            let group = *hashes_of(&(partition..partition + 1)).start();
            processor.restore(pieces.iter().map(|data| (group, data.clone())))?;
        }
        Ok(())
    }

    pub fn save(&mut self, processor: &mut Processor, state: &mut StateWriter) -> Result<()> {
        processor.save(|piece| self.keep(piece))?;
        for (&partition, pieces) in &self.inherited {
            let blob = PluginState(pieces.iter().map(|data| (partition, data.clone().into())).collect());
            state.write_keyed(&blob, [partition].into_iter())?;
        }
        if self.spine.is_empty() && self.unsealed_bytes <= self.spine.storage().most_saved_whole() {
            let store = |piece: &StatePiece| (piece.group, piece.timer.map(|time| time.0), piece.data.clone().into());
            let blob = PluginGroups(self.unsealed.values().map(store).collect());
            return state.write_keyed(&blob, self.unsealed.keys().copied().map(partition_of_hash));
        }
        self.seal()?;
        self.spine.save(state);
        self.timers.spine.save(state);
        Ok(())
    }

    pub fn restore(&mut self, processor: &mut Processor, state: &StateReader) -> Result<()> {
        self.spine.restore(state)?;
        self.timers.restore(state)?;
        self.migrate_runs(processor)?;
        for blob in state.read::<PluginState>() {
            for (partition, data) in blob?.0.into_iter().filter(|(partition, _)| state.partitions.contains(partition)) {
                self.inherited.entry(partition).or_default().push(data.into_vec());
            }
        }
        self.load_inherited(processor)?;
        for blob in state.read::<PluginGroups>() {
            let own = blob?.0.into_iter().filter(|&(group, ..)| state.partitions.contains(&partition_of_hash(group)));
            own.for_each(|(group, timer, data)| {
                self.keep(StatePiece { group, timer: timer.map(Time), data: data.into_vec() })
            });
        }
        self.loaded = (!self.spine.is_empty()).then(|| self.unsealed.keys().copied().collect());
        processor.restore(self.unsealed.values().map(|piece| (piece.group, piece.data.clone())))
    }

    /// All that is on disk is of one version of the state, since a later plugin may migrate only from the last.
    fn migrate_runs(&mut self, processor: &Processor) -> Result<()> {
        let mut reader = self.spine.reader()?;
        reader.seek(Position::FIRST, Position::LAST)?;
        while reader.peek().is_some_and(|entry| entry.value.is_empty()) {
            reader.advance()?;
        }
        if migrated(reader.peek().into_iter(), processor)?.is_empty() {
            return Ok(());
        }
        self.spine.rewrite(|entries, writer| {
            let changed = migrated(entries.iter(), processor)?;
            let value = |entry: &Entry| changed.get(&entry.position.hash);
            entries.iter().try_for_each(|entry| {
                writer.push(Entry { value: value(&entry).map_or(entry.value, |data| data), ..entry })
            })
        })
    }
}

/// The groups that the plugin changes in restoring them.
fn migrated<'a>(entries: impl Iterator<Item = Entry<'a>>, processor: &Processor) -> Result<HashMap<u64, Vec<u8>>> {
    let groups = Vec::from_iter(
        entries.filter(|entry| !entry.value.is_empty()).map(|entry| (entry.position.hash, entry.value.to_vec())),
    );
    let mut changed = HashMap::new();
    if !groups.is_empty() {
        let mut instance = processor.fresh()?;
        instance.restore(groups)?;
        instance.save(|piece| _ = changed.insert(piece.group, piece.data))?;
    }
    Ok(changed)
}
