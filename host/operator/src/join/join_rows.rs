//! The rows of a join in memory and on disk, and the order in which they probe, expire and spill.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::join::{HeldRows, LEFT, Probe, RIGHT};
use millrace_data::{Batch, Time};
use millrace_state::Storage;

use super::JoinSpec;
use super::cold::ColdSide;
use super::cold_probe::ColdProbe;
use super::deferred::{Deferred, Replayed};
use super::pairs::Emitter;

pub struct JoinRows {
    pub held: HeldRows,
    pub cold: [ColdSide; 2],
    pub deferred: Deferred,
    /// Those of them that are next to probe, each batch with its side.
    replayed: Vec<(usize, Batch)>,
    /// Once those have, no row in memory can meet another.
    is_to_finish_held: bool,
    /// If so, no row is both on disk and in memory. Until then, the disk only mirrors the memory for checkpoints.
    pub has_evicted: bool,
    is_to_spill: bool,
    /// For each side: the disk has dropped rows that the memory has yet to give.
    is_mid_expiry: [bool; 2],

    /// The batches that have yet to probe, each with its side.
    pub waiting: VecDeque<(usize, Batch)>,
    cold_probe: Option<ColdProbe>,
    /// Those that have probed the disk and not yet the memory, each with whether its rows have had a match.
    probed: Vec<(usize, Batch, bool)>,
    probe: Option<Probe>,
    /// A left row that needs just one partner to pass a condition finds it soonest among them all. So no row probes
    /// until the right side is whole, or memory is short. The left ones then do.
    is_putting_off: bool,
    put_off: Vec<Probe>,
}

impl JoinRows {
    pub fn new(spec: &Arc<JoinSpec>, storage: &Arc<Storage>) -> Self {
        Self {
            held: HeldRows::new(spec.rules),
            cold: [LEFT, RIGHT].map(|side| ColdSide::new(spec, side, storage)),
            deferred: Deferred::new(spec, storage),
            replayed: Vec::new(),
            is_to_finish_held: false,
            has_evicted: false,
            is_to_spill: false,
            is_mid_expiry: [false; 2],
            waiting: VecDeque::new(),
            cold_probe: None,
            probed: Vec::new(),
            probe: None,
            is_putting_off: spec.may_put_off && spec.rules.kind.only_filters() && spec.condition.is_some(),
            put_off: Vec::new(),
        }
    }

    pub fn hold(&mut self, side: usize, batch: Batch, is_matched: bool, spec: &JoinSpec) -> Probe {
        let probe = self.held.insert(side, batch, &spec.sides[side].keys);
        if is_matched {
            self.held.note_all_matched(&probe);
        }
        probe
    }

    /// Does the next step of matching. Answers false if no rows are waiting.
    pub fn match_some(&mut self, have_ended: [bool; 2], emitter: &mut Emitter) -> Result<bool> {
        let spec = emitter.spec;
        self.is_putting_off &= !self.is_to_spill && !self.is_whole(RIGHT, have_ended);
        if self.probe.is_none() && !self.is_putting_off {
            self.probe = self.put_off.pop();
        }
        if let Some(probe) = &mut self.probe {
            emitter.give_pairs(&mut self.held, probe)?;
            self.probe.take_if(|probe| probe.is_done());
        } else if let Some((side, batch, is_matched)) = self.probed.pop() {
            self.probe = Some(self.hold(side, batch, is_matched, spec));
        } else if let Some(mut cold_probe) = self.cold_probe.take() {
            let side = cold_probe.side();
            if let Some(chunk) = cold_probe.chunk.as_mut().filter(|chunk| !chunk.probe.is_done()) {
                emitter.give_pairs(&mut chunk.held, &mut chunk.probe)?;
            } else if !cold_probe.read_chunk(&mut self.cold[1 - side], spec)? {
                self.probed
                    .extend(cold_probe.into_parts().into_iter().map(|(batch, is_matched)| (side, batch, is_matched)));
                return Ok(true);
            }
            self.cold_probe = Some(cold_probe);
        } else {
            if self.is_to_spill {
                self.spill(spec)?;
            }
            let Some((side, batch)) = self.next_batch(have_ended == [true; 2], emitter)? else { return Ok(false) };
            if batch.table.is_empty() {
                return Ok(true);
            }
            let is_other_whole = self.is_whole(1 - side, have_ended) && !self.has_evicted;
            if is_other_whole || self.is_putting_off {
                let batch = if is_other_whole { self.without_strangers(side, batch, emitter) } else { batch };
                match self.is_putting_off {
                    _ if batch.table.is_empty() => {}
                    true => {
                        let probe = self.hold(side, batch, false, spec);
                        self.put_off.extend((side == LEFT).then_some(probe));
                    }
                    false => self.probe = Some(self.held.insert_unindexed(side, batch, &spec.sides[side].keys)),
                }
                return Ok(true);
            }
            match if self.has_evicted { self.cold[1 - side].reader()? } else { None } {
                Some(reader) => {
                    self.cold_probe = Some(ColdProbe::new(side, self.with_waiting(side, batch), reader, spec))
                }
                None => self.probed.push((side, batch, false)),
            }
        }
        Ok(true)
    }

    /// Whether it has had all the rows of a side.
    fn is_whole(&self, side: usize, have_ended: [bool; 2]) -> bool {
        have_ended[side] && self.waiting.iter().all(|(own, _)| *own != side)
    }

    /// Takes rows that can meet only those that are in memory now, and leaves out those of no use.
    fn without_strangers(&self, side: usize, batch: Batch, emitter: &mut Emitter) -> Batch {
        let spec = emitter.spec;
        if spec.rules.kind.keeps_unmatched(side) {
            return batch;
        }
        let known = self.held.rows_with_known_keys(side, &batch.table, &spec.sides[side].keys);
        if spec.counts_unmatched(side) {
            emitter.meeting.unmatched += (batch.table.len() - known.len()) as u64;
        }
        if known.len() < batch.table.len() { batch.take(&known) } else { batch }
    }

    /// The next to probe, with its side. It may have no rows.
    fn next_batch(&mut self, has_ended: bool, emitter: &mut Emitter) -> Result<Option<(usize, Batch)>> {
        if let Some(next) = self.replayed.pop() {
            return Ok(Some(next));
        }
        if std::mem::take(&mut self.is_to_finish_held) {
            self.finish_held(emitter);
        }
        let defers = self.has_evicted && emitter.spec.may_defer;
        if defers {
            self.waiting.drain(..).for_each(|(side, batch)| self.deferred.push(side, batch));
        }
        if self.deferred.is_empty() || defers && !has_ended {
            return Ok(self.waiting.pop_front());
        }
        let Replayed { batches: [left, right], ends_hashes } = self.deferred.replay_some()?;
        // Reading is work too, even if it gives no pair.
        emitter.budget.spend_bytes(left.table.size() + right.table.size());
        self.is_to_finish_held = defers && ends_hashes;
        self.replayed.push((LEFT, left));
        Ok(Some((RIGHT, right)))
    }

    fn finish_held(&mut self, emitter: &mut Emitter) {
        let mut held = std::mem::replace(&mut self.held, HeldRows::new(emitter.spec.rules));
        for side in [LEFT, RIGHT] {
            while let mut rows = held.sides[side].expired(Time::END)
                && !rows.is_empty()
            {
                rows.retain(|&id| !held.sides[side].is_matched(id));
                emitter.give_unmatched(&held, side, rows);
            }
        }
    }

    /// Adds other batches of its side, since the more keys are looked up together, the more share a block.
    fn with_waiting(&mut self, side: usize, mut batch: Batch) -> Batch {
        let most = self.cold[side].chunk_bytes();
        self.waiting.retain(|(other, more)| {
            let is_added = *other == side && batch.size() + more.size() <= most;
            if is_added {
                batch.append(more);
            }
            !is_added
        });
        batch
    }

    /// Drops some of a side's rows that can meet no more. Answers false if there are none.
    pub fn expire_some(&mut self, side: usize, ports: [Time; 2], emitter: &mut Emitter) -> Result<bool> {
        let rules = emitter.spec.rules;
        // Once both have ended, all is dropped at once.
        if self.is_putting_off
            || !self.deferred.is_empty()
            || ports == [Time::END; 2] && !rules.kind.keeps_unmatched(side)
        {
            return Ok(false);
        }
        let before = rules.expiry(side, ports[1 - side]);
        if !self.has_evicted {
            self.cold[side].skip_before(before);
            self.is_mid_expiry[side] = self.expire_held(side, before, emitter);
            return Ok(self.is_mid_expiry[side]);
        }
        let Some(batch) = self.cold[side].expire_some(before)? else {
            return Ok(self.expire_held(side, before, emitter));
        };
        if !batch.table.is_empty() {
            let mut held = HeldRows::new(rules);
            let rows = held.insert_as_given(side, batch, &emitter.spec.sides[side].keys).rows().collect();
            emitter.give_unmatched(&held, side, rows);
        }
        Ok(true)
    }

    fn expire_held(&mut self, side: usize, before: Time, emitter: &mut Emitter) -> bool {
        let expired = self.held.sides[side].expired(before);
        let unmatched = expired.iter().copied().filter(|&id| !self.held.sides[side].is_matched(id)).collect();
        emitter.give_unmatched(&self.held, side, unmatched);
        self.held.forget(side, &expired);
        !expired.is_empty()
    }

    /// Moves all the rows on disk into memory.
    pub fn reload(&mut self, spec: &JoinSpec) -> Result<()> {
        for side in [LEFT, RIGHT] {
            let mut batches = Vec::new();
            self.cold[side].drain(|batch, is_matched| batches.push((batch, is_matched)))?;
            for (batch, is_matched) in batches {
                self.hold(side, batch, is_matched, spec);
            }
        }
        Ok(())
    }

    pub fn has_runs(&self) -> bool {
        !self.cold.iter().all(ColdSide::is_empty) || !self.deferred.is_empty()
    }

    pub fn seal(&mut self, spec: &JoinSpec) -> Result<()> {
        self.deferred.seal()?;
        let mut changed = Vec::new();
        for (held, cold) in self.held.sides.iter_mut().zip(&self.cold) {
            changed.push(held.seal(cold.tracks_matches()));
        }
        if self.has_evicted {
            self.held = HeldRows::new(spec.rules);
        }
        self.cold.iter_mut().zip(changed).try_for_each(|(cold, changed)| cold.seal(changed))
    }

    pub fn spill(&mut self, spec: &JoinSpec) -> Result<()> {
        // A probe under way would miss the rows that left the memory.
        let is_probing = self.cold_probe.is_some() || !self.probed.is_empty() || self.probe.is_some();
        self.is_to_spill = is_probing
            || self.is_putting_off
            || !self.put_off.is_empty()
            || self.is_mid_expiry.contains(&true)
            || self.cold.iter().any(ColdSide::is_expiring);
        if self.is_to_spill {
            return Ok(());
        }
        self.has_evicted = true;
        self.seal(spec)?;
        self.deferred.settle()?;
        self.cold.iter_mut().try_for_each(ColdSide::settle)
    }

    pub fn size(&self) -> usize {
        let waiting = self
            .waiting
            .iter()
            .chain(&self.replayed)
            .map(|(_, batch)| batch)
            .chain(self.probed.iter().map(|(_, batch, _)| batch));
        let cold = self.cold.iter().map(ColdSide::size).chain(self.cold_probe.iter().map(ColdProbe::size));
        self.held.size() + self.deferred.size() + waiting.map(Batch::size).chain(cold).sum::<usize>()
    }
}
