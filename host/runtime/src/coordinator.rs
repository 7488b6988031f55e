//! What only the job's first worker does: it keeps the accounts, directs the others and ends the job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use millrace_checkpoint::CheckpointFolder;
use millrace_connector::SinkWriter;
use millrace_console as console;
use millrace_data::{Column, Counts, Table, Time, Value};
use millrace_operator::{Compared, MeetingReport, Warning, mixed_kinds};

use super::checkpointer::{Accounts, Checkpointer, Step};
use super::clock::Interval;
use super::message::{Directive, Report, Status};
use super::stop::Stop;
use super::{Ending, RunningJob, misreading};

/// A live job warns of a field that this many events have lacked.
const PATIENT_EVENTS: u64 = 1000;
/// And of a join in which no rows have met for this long.
const PATIENCE_WITH_JOINS: Duration = Duration::from_secs(5);
const REVIEW_EVERY: Duration = Duration::from_millis(250);

pub struct Coordinator {
    job: Arc<RunningJob>,
    accounts: Accounts,
    rejects: Option<Box<dyn SinkWriter>>,
    checkpointer: Option<Checkpointer>,
    /// Whether each field of `min` and `max` holds numbers, by operator and field.
    is_numeric: BTreeMap<(String, String), bool>,
    /// By operator, each with when it last had news.
    meetings: BTreeMap<String, (MeetingReport, Instant)>,
    /// The topics of the warnings given.
    warned: BTreeSet<String>,
    reviews: Interval,
    /// The bytes that members have sent each other.
    exchanged: u64,
    stop: Stop,
    directive: Directive,
}

impl Coordinator {
    pub fn new(job: &Arc<RunningJob>, folder: Option<CheckpointFolder>) -> Result<Self> {
        let open_rejects = |output: usize| job.plan.outputs[output].sink.writer(job.writer_context(output, 0, 1));
        Ok(Self {
            job: job.clone(),
            accounts: Accounts { counts: job.start.counts, reads: job.start.reads.clone() },
            rejects: job.plan.rejects_output().map(open_rejects).transpose()?,
            checkpointer: folder.map(|folder| Checkpointer::new(job, folder)),
            is_numeric: BTreeMap::new(),
            meetings: BTreeMap::new(),
            warned: BTreeSet::new(),
            reviews: Interval::new(REVIEW_EVERY, job.clock.now()),
            exchanged: 0,
            stop: Stop::default(),
            directive: Directive::Run,
        })
    }

    pub fn count_exchanged(&mut self, bytes: u64) {
        self.exchanged += bytes;
    }

    pub fn take_report(
        &mut self,
        Report { diagnostics, reads, seen, ack, uploaded, metrics, results }: Report,
    ) -> Result<()> {
        self.accounts.counts += diagnostics.counts;
        for (read, counts) in reads {
            self.accounts.counts += counts;
            self.accounts.reads[read].counts += counts;
        }
        for (read, field) in seen {
            self.accounts.reads[read].seen.insert(field);
        }
        if metrics.is_some() || !diagnostics.samples.is_empty() || results.has_windows {
            self.job.update_overview(|overview| {
                overview.workers.extend(metrics.map(|metrics| (metrics.worker, metrics)));
                overview.excerpts.add(diagnostics.samples, results);
            });
        }
        for Compared { operator, field, is_numeric } in diagnostics.compared {
            let first = *self.is_numeric.entry((operator, field.clone())).or_insert(is_numeric);
            ensure!(first == is_numeric, mixed_kinds(&field));
        }
        for report in diagnostics.meetings {
            let now = self.job.clock.now();
            let (known, changed) = self.meetings.entry(report.operator.clone()).or_insert((report.clone(), now));
            known.merge(report);
            *changed = now;
        }
        diagnostics.warnings.into_iter().for_each(|warning| self.warn(warning));
        if let Some(writer) = &mut self.rejects
            && !diagnostics.rejects.is_empty()
        {
            let lines = Column::from_iter([Value::Bytes(&diagnostics.rejects)]);
            writer.write(Table { times: vec![Time(0)], columns: vec![lines] })?;
        }
        match (ack, &mut self.checkpointer) {
            (Some(ack), Some(checkpointer)) => checkpointer.take_ack(ack),
            (Some(ack), None) => self.stop.take_ack(&ack),
            (None, _) => {}
        }
        if let Some((runs, checkpointer)) = uploaded.zip(self.checkpointer.as_mut()) {
            checkpointer.take_runs(runs);
        }
        Ok(())
    }

    fn warn(&mut self, Warning { topic, text }: Warning) {
        if self.warned.insert(topic) {
            console::warn(&text);
        }
    }

    /// Until a row has left a join without a match, its rows may only be waiting for their partners.
    fn has_unmatched(&self, title: &str) -> bool {
        let workers = self.job.overview().workers;
        let mut uses = workers.values().flat_map(|worker| self.job.plan.vertices.iter().zip(&worker.vertices));
        uses.any(|(vertex, used)| vertex.title == title && used.unmatched.is_some_and(|rows| rows > 0))
    }

    /// Warns of each join in which no rows have met.
    fn warn_of_strangers(&mut self, has_ended: bool) {
        let settled = self.meetings.values().filter(|(report, changed)| {
            let is_quiet = !report.has_met && self.job.clock.since(*changed) >= PATIENCE_WITH_JOINS;
            has_ended || is_quiet && !self.warned.contains(&report.operator) && self.has_unmatched(&report.operator)
        });
        let warning = |(report, _): &(MeetingReport, _)| {
            Some(Warning { topic: report.operator.clone(), text: report.warning()? })
        };
        Vec::from_iter(settled.filter_map(warning)).into_iter().for_each(|warning| self.warn(warning));
    }

    /// The first sign that one of some steps reads the wrong thing.
    fn misreading(&self, is_judged: impl Fn(Counts) -> bool) -> Option<String> {
        let reads = self.job.plan.reads.iter().zip(&self.accounts.reads);
        reads.filter(|(_, progress)| is_judged(progress.counts)).find_map(|(read, progress)| misreading(read, progress))
    }

    /// Runs when all the input has been read.
    pub fn check_input(&self) -> Result<()> {
        let Counts { records, bad, .. } = self.accounts.counts;
        // A record may be read well, and be bad for a later operator.
        let is_all_bad = records > 0 && bad == records && self.job.plan.results().len() == 1;
        let none_usable = || {
            is_all_bad.then(|| {
                format!(
                    "the job could use none of the {}; the causes are in the rejects",
                    console::count(records, "record")
                )
            })
        };
        match self.misreading(|counts| counts.records > 0).or_else(none_usable) {
            Some(cause) if !self.stop.has_begun() => bail!(cause),
            _ => Ok(()),
        }
    }

    /// Warns a live job of what would end another, and brings the overview up to date.
    fn review(&mut self) {
        if self.job.splits.has_live_split() {
            if let Some(text) = self.misreading(|counts| counts.events >= PATIENT_EVENTS) {
                self.warn(Warning { topic: "misreading".into(), text });
            }
            self.warn_of_strangers(false);
        }
        self.publish();
    }

    pub fn publish(&self) {
        let watermark = self.job.splits.lowest_watermark().filter(|time| time.is_in_range());
        self.job.update_overview(|overview| {
            (overview.counts, overview.exchanged) = (self.accounts.counts, self.exchanged);
            overview.reads.clone_from(&self.accounts.reads);
            overview.watermark = overview.watermark.max(watermark);
        });
    }

    /// A barrier that it calls is put at `barrier_round`.
    pub fn direct(&mut self, statuses: &[Status], barrier_round: u64) -> Result<Directive> {
        if self.reviews.fire(self.job.clock.now()) {
            self.review();
        }
        let step = match &mut self.checkpointer {
            Some(checkpointer) => {
                checkpointer.step(statuses, barrier_round, &self.accounts, self.rejects.as_deref_mut())?
            }
            None => self.step_without_checkpoints(statuses, barrier_round),
        };
        match step {
            Step::Direct(directive) => self.directive = directive,
            // The directive stands, so nothing moves before the workers halt.
            Step::End(ending) => {
                if ending != Ending::Saved {
                    self.warn_of_strangers(true);
                }
                self.publish();
                self.job.end(Ok((ending, self.accounts.counts)));
            }
        }
        Ok(self.directive)
    }

    fn step_without_checkpoints(&mut self, statuses: &[Status], barrier_round: u64) -> Step {
        if statuses.iter().all(|status| status.has_finished) {
            return Step::End(if self.stop.has_begun() { Ending::Stopped } else { Ending::Finished });
        }
        let must_stop = self.job.is_interrupted() && !statuses.iter().all(|status| status.has_read_all);
        Step::Direct(if must_stop || self.stop.has_begun() {
            self.stop.step(statuses, barrier_round)
        } else {
            Directive::Run
        })
    }
}
