//! What only the job's first worker does: it keeps the accounts, calls checkpoints and ends the job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::board::Board;
use super::message::Status;
use super::report::{Counts, Report};
use super::{Ending, waiting};
use crate::checkpoint::{Share, Snapshot, Store};
use crate::console;
use crate::output::Writer;
use crate::table::Time;

/// A live job warns of a field that this many records have lacked.
const PATIENT_RECORDS: u64 = 1000;

/// Where the job's own records go.
pub enum Records {
    Direct { rejects: Option<Writer> },
    Checkpointed(Store),
}

/// A checkpoint under way.
struct Barrier {
    round: u64,
    called: Instant,
    shares: Vec<Option<Share>>,
    /// The job ends with it.
    is_last: bool,
}

pub struct Leader {
    board: Arc<Board>,
    records: Records,
    counts: Counts,
    /// For each reading step.
    reads: Vec<Counts>,
    seen: BTreeSet<(usize, String)>,
    numeric: BTreeMap<(usize, String), bool>,
    /// The topics of the warnings given.
    warned: BTreeSet<String>,
    barrier: Option<Barrier>,
    next_checkpoint: Instant,
    next_look: Instant,
    pub exchanged: u64,
    is_stopping: bool,
    has_ended: bool,
}

impl Leader {
    pub fn new(board: &Arc<Board>, records: Records, resume: Option<&Snapshot>) -> Self {
        let fresh = || (Counts::default(), vec![Counts::default(); board.plan.reads.len()], BTreeSet::new());
        let (counts, reads, seen) =
            resume.map_or_else(fresh, |saved| (saved.counts, saved.reads.clone(), saved.seen.clone()));
        let (next_look, warned) = (Instant::now(), BTreeSet::new());
        // A topic's start may depend on when the job began, so it is saved at once.
        let has_topics = board.plan.reads.iter().flat_map(|read| &read.feeds).any(|feed| !feed.topics.is_empty());
        let next_checkpoint = next_look + board.plan.options.checkpoint_every.to_std() * u32::from(!has_topics);
        Self {
            board: board.clone(),
            records,
            counts,
            reads,
            seen,
            numeric: BTreeMap::new(),
            warned,
            barrier: None,
            next_checkpoint,
            next_look,
            exchanged: 0,
            is_stopping: false,
            has_ended: false,
        }
    }

    pub fn take(&mut self, mut report: Report) -> Result<()> {
        self.counts += report.counts;
        for (read, counts) in report.reads {
            self.counts += counts;
            self.reads[read] += counts;
        }
        if self.board.plan.options.ui.is_some() {
            let overview = &mut *self.board.overview.lock();
            overview.workers.extend(report.glance.map(|glance| (glance.worker, glance)));
            overview.add(report.samples, report.points);
        }
        self.seen.append(&mut report.seen);
        for (field, is_numeric) in report.numeric {
            let agrees = *self.numeric.entry(field.clone()).or_insert(is_numeric) == is_numeric;
            ensure!(agrees, super::stages::mixed_kinds(&field.1));
        }
        report.warnings.into_iter().for_each(|(topic, text)| self.warn(topic, &text));
        match &mut self.records {
            Records::Direct { rejects } => rejects.iter_mut().try_for_each(|file| file.write(&report.rejects))?,
            Records::Checkpointed(store) => {
                self.board.plan.options.rejects.iter().try_for_each(|path| store.stage(path, &report.rejects))?;
                report.staged.iter().try_for_each(|(path, bytes)| store.stage(path, bytes))?;
            }
        }
        self.barrier.iter_mut().for_each(|barrier| barrier.shares.extend(report.share.take()));
        Ok(())
    }

    fn warn(&mut self, topic: String, text: &str) {
        if self.warned.insert(topic) {
            console::warn(text);
        }
    }

    /// The first sign that a step reads the wrong thing, after at least that many records.
    fn misreading(&self, records: u64) -> Option<String> {
        self.board.plan.reads.iter().zip(&self.reads).enumerate().find_map(|(index, (read, counts))| {
            let (name, total) = (&read.extractor.name, console::count(counts.records, "record"));
            let is_unseen = |field: &&crate::table::Field| !self.seen.contains(&(index, field.name.clone()));
            match read.wanted.fields.iter().find(is_unseen) {
                _ if counts.records < records => None,
                _ if counts.bad == counts.records => {
                    Some(format!("plugin `{name}` could read none of the {total}; the causes are in the rejects"))
                }
                _ if counts.events == 0 && counts.skipped > 0 => {
                    Some(format!("plugin `{name}` matched none of the {total}; check its pattern or options"))
                }
                Some(field) if counts.events > 0 => Some(format!(
                    "none of the {total} has the field `{}`; check its spelling and letter case. \
                     In an expression, text has 'single quotes'",
                    field.name
                )),
                _ => None,
            }
        })
    }

    /// Runs when all the input has been read.
    pub fn check_input(&mut self) -> Result<()> {
        match self.misreading(1) {
            Some(cause) if !self.is_stopping => bail!(cause),
            _ => Ok(()),
        }
    }

    /// Tells the user of a live job what keeps results from coming, and returns why windows wait, if they do.
    fn look(&mut self) -> Option<String> {
        let is_live = self.board.lock().slots.iter().any(|slot| slot.rules.live);
        if let Some(cause) = self.misreading(PATIENT_RECORDS).filter(|_| is_live) {
            self.warn("misreading".into(), &cause);
        }
        if self.counts.late > 0 && is_live {
            self.warn(
                "late".into(),
                &format!(
                    "late events are being left out; a --lag of {} would have kept those so far",
                    self.counts.lag_needed
                ),
            );
        }
        let (topic, waiting) = waiting::cause(&self.board).filter(|_| self.counts.events > 0)?;
        self.warn(topic, &waiting);
        Some(waiting)
    }

    fn publish(&self, watermark: Option<Time>, waiting: Option<String>) {
        let overview = &mut *self.board.overview.lock();
        (overview.counts, overview.exchanged, overview.waiting) = (self.counts, self.exchanged, waiting);
        overview.watermark = overview.watermark.max(watermark.filter(|time| time.is_in_range()));
        if let Records::Checkpointed(store) = &self.records {
            overview.checkpoints.last = store.last;
        }
    }

    /// Returns whether the input should end, and the round of any barrier. A new one is put at `round`.
    pub fn direct(&mut self, statuses: &[Status], round: u64) -> Result<(bool, Option<u64>)> {
        let now = Instant::now();
        if now >= self.next_look && !self.has_ended {
            let waiting = self.look();
            self.publish(statuses.iter().filter_map(|status| status.slowest).min(), waiting);
            self.next_look = now + Duration::from_millis(250);
        }
        let is_interrupted = self.board.interrupted.load(Ordering::Relaxed);
        let has_finished = statuses.iter().all(|status| status.has_finished);
        match &mut self.records {
            _ if self.has_ended => {}
            Records::Direct { .. } => {
                self.is_stopping |= is_interrupted && !statuses.iter().all(|status| status.has_read_all);
                if has_finished {
                    self.end(if self.is_stopping { Ending::Stopped } else { Ending::Finished });
                }
            }
            Records::Checkpointed(store) => {
                let is_free = store.is_free()?;
                let is_due = is_free && now >= self.next_checkpoint;
                match self.barrier.take_if(|barrier| barrier.shares.len() == statuses.len()) {
                    Some(barrier) => self.save(barrier, round)?,
                    None if self.barrier.is_some() => {}
                    None if has_finished => {
                        let share = Share { splits: self.board.save(true), ..Share::default() };
                        self.commit(vec![share], Some(Ending::Finished))?
                    }
                    // With nothing left to read, finishing is the quickest way to save.
                    None if statuses.iter().all(|status| status.has_read_all) => {}
                    None if is_due || is_interrupted => {
                        self.barrier = Some(Barrier { round, called: now, shares: Vec::new(), is_last: is_interrupted })
                    }
                    None => {}
                }
            }
        }
        // A barrier that has passed, and is never lifted, keeps an ended job still.
        let held = self.barrier.as_ref().map(|barrier| barrier.round);
        Ok((self.is_stopping, held.or(self.has_ended.then_some(0))))
    }

    fn save(&mut self, barrier: Barrier, round: u64) -> Result<()> {
        match barrier.shares.into_iter().collect() {
            Some(shares) => {
                let mut overview = self.board.overview.lock();
                overview.checkpoints.longest_pause = overview.checkpoints.longest_pause.max(barrier.called.elapsed());
                drop(overview);
                self.commit(shares, barrier.is_last.then_some(Ending::Saved))
            }
            // Nothing is read meanwhile, so the backlog will clear.
            None => {
                self.barrier = Some(Barrier { round, shares: Vec::new(), ..barrier });
                Ok(())
            }
        }
    }

    fn commit(&mut self, shares: Vec<Share>, ending: Option<Ending>) -> Result<()> {
        let Records::Checkpointed(store) = &mut self.records else { return Ok(()) };
        let (counts, reads, seen) = (self.counts, self.reads.clone(), self.seen.clone());
        let is_finished = ending == Some(Ending::Finished);
        store.commit(Snapshot { counts, reads, seen, is_finished, ..Snapshot::gather(&self.board.plan, shares) })?;
        self.next_checkpoint = Instant::now() + self.board.plan.options.checkpoint_every.to_std();
        self.board.overview.lock().checkpoints.count += 1;
        if let Some(ending) = ending {
            store.wait()?;
            self.end(ending);
        }
        Ok(())
    }

    fn end(&mut self, ending: Ending) {
        self.has_ended = true;
        self.publish(None, None);
        self.board.end(Ok((ending, self.counts)));
    }
}
