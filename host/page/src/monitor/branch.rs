//! Why one output gets rows or does not: the first cause that fits, looking downstream from its inputs.

use std::collections::BTreeSet;

use indicatif::HumanCount;
use millrace_console::count;
use millrace_data::time::Duration;
use millrace_operator::{Reason, WindowSpec};
use millrace_plan::{Operation, Output};
use millrace_runtime::misreading;

use super::advice::Advice;
use super::diagnosis::{Because, Finding, State};
use super::history::Traffic;
use super::splits::OpenSplit;
use super::{LATELY, View, local_time};

/// So many in a row, with no good one between them, are no accident.
const RUN_OF_BAD: u64 = 3;
const RUN_OF_LATE: u64 = 5;
/// A pattern may well skip most of a log.
const RUN_OF_SKIPPED: u64 = 1000;

const FULLY_BUSY: f64 = 0.85;

fn filters(operation: &Operation) -> bool {
    matches!(operation, Operation::Compute(_) | Operation::Process(_) | Operation::Lookup(_))
}

fn joins(operation: &Operation) -> bool {
    matches!(operation, Operation::Join(_) | Operation::ChangingJoin(_))
}

/// An output, and all that feeds it.
pub struct Branch<'a> {
    view: &'a View<'a>,
    output: &'a Output,
    pub output_index: usize,
    write: usize,
    vertices: BTreeSet<usize>,
    reads: &'a BTreeSet<usize>,
    /// Those of them whose watermarks close its windows, or let its rows go.
    pub awaited_reads: BTreeSet<usize>,
}

impl View<'_> {
    pub fn branches(&self) -> Vec<Branch<'_>> {
        let branch = |write: usize| {
            let output_index = self.plan.vertices[write].operation.output()?;
            let mut vertices = BTreeSet::from([write]);
            for edge in self.plan.edges.iter().rev() {
                if vertices.contains(&edge.to) {
                    vertices.insert(edge.from);
                }
            }
            let reads_of = &self.monitor.reads_of;
            let waiting = vertices.iter().filter(|&&vertex| self.plan.vertices[vertex].awaits_watermark());
            let awaited_reads = waiting.flat_map(|&vertex| &reads_of[vertex]).copied().collect();
            let output = &self.plan.outputs[output_index];
            Some(Branch { view: self, output, output_index, write, vertices, reads: &reads_of[write], awaited_reads })
        };
        (0..self.plan.vertices.len()).filter_map(branch).collect()
    }
}

impl Branch<'_> {
    pub fn name(&self) -> String {
        format!("`{}` ({})", self.output.step, self.output.target)
    }

    /// `stuck` is another whose output takes no rows.
    pub fn finding(&self, stuck: Option<&Self>) -> Finding {
        let is_early = self.windows().any(|(_, spec)| spec.early.is_some());
        let rows = self.traffic(self.write).taken;
        let has_new_rows = rows.value > 0 && rows.is_moving();
        if let Some(finding) = self.reads.iter().find_map(|&read| self.lost_in_reading(read)) {
            return finding;
        }
        if let Some(other) = stuck.filter(|_| !has_new_rows && self.view.is_held_up()) {
            let detail = format!("The job goes no further until {} has taken its rows.", other.name());
            return State::Waiting.because("Another output holds it up", detail);
        }
        if let Some(finding) = self.piling_up() {
            return finding;
        }
        if has_new_rows {
            // Early results say nothing of whether a window will ever close.
            let held = if is_early { self.held_back() } else { None };
            return held.unwrap_or_else(|| self.flowing());
        }
        (self.draining().or_else(|| self.without_input()).or_else(|| self.filtered_out()).or_else(|| self.held_back()))
            .or_else(|| self.totals())
            .or_else(|| self.unmatched())
            .or_else(|| self.seldom())
            .or_else(|| self.awaiting_window())
            .unwrap_or_else(|| State::Waiting.because("No new rows", "The job is waiting for more input."))
    }

    fn traffic(&self, vertex: usize) -> Traffic {
        self.view.history.vertices[vertex]
    }

    fn windows(&self) -> impl Iterator<Item = (usize, &WindowSpec)> {
        self.vertices
            .iter()
            .filter_map(|&vertex| Some((vertex, &**self.view.plan.vertices[vertex].operation.closing_windows()?)))
    }

    fn lost_in_reading(&self, read: usize) -> Option<Finding> {
        let progress = self.view.overview.reads.get(read)?;
        let (now, then) = (progress.counts, self.view.history.reads[read].counts_then);
        if now.events == 0 && now.records > 0 {
            let cause = misreading(&self.view.plan.reads[read], progress).unwrap_or_default();
            let (bad, skipped) = (HumanCount(now.bad), HumanCount(now.skipped));
            let detail = format!("So far {bad} bad and {skipped} skipped: {cause}.{}", self.last_bad_record());
            let headline = "No record has given an event";
            return Some(match now.bad >= RUN_OF_BAD || now.records >= RUN_OF_SKIPPED {
                true => State::Trouble.because(headline, detail).warning_of(read),
                false => State::Waiting.because(headline, detail),
            });
        }
        let (bad, late) = (now.bad.saturating_sub(then.bad), now.late.saturating_sub(then.late));
        if now.events.saturating_sub(then.events) > late || !self.view.history.reads[read].records.is_moving() {
            return None;
        }
        if late >= RUN_OF_LATE {
            return Some(self.view.lateness(late, late));
        }
        if bad < RUN_OF_BAD {
            return None;
        }
        let (source, bad) = (self.sources([read].into_iter()), count(bad, "record"));
        let detail = format!("Since the last good one in {source}, {bad} could not be read.{}", self.last_bad_record());
        Some(State::Trouble.because("Every new record is bad", detail).warning_of(read))
    }

    fn last_bad_record(&self) -> String {
        let sample = self.view.overview.excerpts.samples.iter().rfind(|sample| sample.reason == Reason::Bad);
        sample.map_or(String::new(), |sample| format!(" The latest is {}: {}.", sample.place, sample.error))
    }

    fn flowing(&self) -> Finding {
        let options = &self.view.plan.options;
        let mut detail = format!("{} in this run.", count(self.traffic(self.write).taken.value, "row"));
        if options.checkpoint.is_some() && self.output.target.path().is_some() {
            detail += &format!(" Files get them with each checkpoint, every {}.", options.checkpoint_every);
        }
        State::Flowing.because("Results are coming out", detail)
    }

    /// Input at rest is always read as fast as the job goes, so only live input can pile up.
    fn piling_up(&self) -> Option<Finding> {
        let (_, busy) = self.view.limit().filter(|(vertex, _)| self.vertices.contains(vertex))?;
        let splits = self.view.splits_of(self.reads);
        let unread = splits.iter().find(|split| split.metrics.is_live && split.quiet().is_none())?;
        let detail = format!("{} has more than the job has been able to read.", self.view.name_of(unread));
        (busy > FULLY_BUSY).then(|| State::Waiting.because("A slow step holds the input back", detail))
    }

    fn draining(&self) -> Option<Finding> {
        let view = self.view;
        let may_get_more = self.reads.iter().any(|&read| view.plan.reads[read].is_open_ended());
        if may_get_more || !view.splits_of(self.reads).is_empty() {
            return None;
        }
        let are_others_read = view.overview.workers.values().any(|worker| worker.open_splits > 0);
        Some(match are_others_read {
            true => State::Flowing.because("Its input has ended", "Other inputs of the job go on."),
            false => State::Flowing
                .because("The job is finishing", "It has read all its input, and is working out the last results."),
        })
    }

    fn without_input(&self) -> Option<Finding> {
        if self.reads.iter().any(|&read| self.view.overview.reads[read].counts.records > 0) {
            return None;
        }
        let detail = match &self.view.splits_of(self.reads)[..] {
            [] => format!("{} has nothing to read yet.", self.sources(self.reads.iter().copied())),
            [only] => format!("{} has not given a record.", self.view.name_of(only)),
            _ => "No split has given a record.".into(),
        };
        Some(State::Waiting.because("No input yet", detail))
    }

    fn sources(&self, reads: impl Iterator<Item = usize>) -> String {
        let inputs = reads.flat_map(|read| &self.view.plan.reads[read].inputs);
        Vec::from_iter(inputs.map(|input| input.source.name())).join(", ")
    }

    /// The first vertex of a kind that has taken rows, and has given none.
    fn first_without_output(&self, is_of_kind: fn(&Operation) -> bool) -> Option<(usize, String)> {
        self.vertices.iter().find_map(|&index| {
            let (vertex, Traffic { taken, given }) = (&self.view.plan.vertices[index], self.traffic(index));
            let detail = || format!("`{}` has taken {} and given none.", vertex.title, count(taken.value, "row"));
            (is_of_kind(&vertex.operation) && taken.value > 0 && given.value == 0).then(|| (index, detail()))
        })
    }

    fn filtered_out(&self) -> Option<Finding> {
        let (_, detail) = self.first_without_output(filters)?;
        Some(State::Waiting.because("A step lets nothing through", detail))
    }

    fn unmatched(&self) -> Option<Finding> {
        let (vertex, detail) = self.first_without_output(joins)?;
        let mut uses = self.view.overview.workers.values().filter_map(|worker| worker.vertices.get(vertex));
        Some(match uses.any(|used| used.unmatched.is_some_and(|rows| rows > 0)) {
            true => State::Waiting.because("A join gives no rows", detail),
            false => State::Waiting.because("A join is waiting", detail + " Their partners may yet come."),
        })
    }

    /// A step that is there to catch rare rows is healthy while it is offered any.
    fn seldom(&self) -> Option<Finding> {
        self.vertices.iter().find_map(|&index| {
            let (vertex, Traffic { taken, given }) = (&self.view.plan.vertices[index], self.traffic(index));
            let is_choosy = filters(&vertex.operation) || joins(&vertex.operation);
            let pause = given.changed.elapsed().as_secs();
            let detail = || format!("`{}` takes rows, and last let one through {pause} s ago.", vertex.title);
            (is_choosy && taken.is_moving() && !given.is_moving() && given.value > 0)
                .then(|| State::Flowing.because("Results come now and then", detail()))
        })
    }

    fn held_back(&self) -> Option<Finding> {
        let (view, splits) = (self.view, self.view.splits_of(&self.awaited_reads));
        let is_empty = |&read: &usize| {
            let waits = view.plan.reads[read].is_open_ended() && view.plan.reads[read].rules.idle.is_none();
            waits && splits.iter().all(|split| split.metrics.read != read)
        };
        if let Some(read) = self.awaited_reads.iter().copied().find(is_empty) {
            let detail =
                format!("Windows are waiting on {}, which has nothing to read yet.", self.sources([read].into_iter()));
            let finding = State::Waiting.because("An empty input holds the watermark back", detail);
            let finding = finding.advising(view.advice_to_go_on_without(read));
            return Some(if view.history.reads[read].kept.is_moving() { finding } else { finding.warning_of(read) });
        }
        let slowest = splits.first()?;
        let (name, read) = (view.name_of(slowest), slowest.metrics.read);
        if !slowest.metrics.has_lag && slowest.metrics.learned_lag.is_none() {
            let advice = Advice::new("To have them as they close", view.setting(read, "lag", Duration::SECOND));
            let detail = format!("{name} has no watermark until it ends.");
            let finding = State::Waiting.because("Windows wait for the end of the input", detail);
            let finding = if view.plan.reads[read].extract.time.is_some() { finding.advising(advice) } else { finding };
            return Some(if slowest.is_silent() { finding.warning_of(name) } else { finding });
        }
        if !slowest.is_stuck() {
            return None;
        }
        let silence = slowest.quiet().unwrap_or_default();
        let detail = format!("Windows are waiting on {name}, which has had nothing to read for {silence:.0} s.");
        // Splits that pause together still do so one after another.
        let together = silence - LATELY.as_secs_f64() / 2.0;
        let has_paused = |split: &OpenSplit| split.is_silent() || split.quiet().is_some_and(|quiet| quiet > together);
        let finding = if !slowest.metrics.is_live {
            State::Waiting.because("The input has paused", detail)
        } else if splits.iter().all(has_paused) {
            let headline = if slowest.metrics.is_idle { "Every split is idle" } else { "The input has paused" };
            State::Waiting.because(headline, detail).advising(view.advice_on_pause(&self.awaited_reads, &splits))
        } else {
            State::Trouble
                .because("A silent split holds the watermark back", detail)
                .advising(view.advice_on_straggler(slowest))
        };
        Some(if silence > LATELY.as_secs_f64() { finding.warning_of(name) } else { finding })
    }

    /// Only where the output's own step has the window, and is sure to take it.
    fn advice_on_early_results(&self) -> Option<Advice> {
        let (vertex, spec) = self.windows().last()?;
        let step = self.view.monitor.step_of(vertex);
        let fits = step.name == self.output.step && spec.early.is_none() && !spec.has_row_for_none;
        fits.then(|| Advice::new("To see results sooner", step.spell("early", Duration::SECOND)))
    }

    fn totals(&self) -> Option<Finding> {
        self.windows().find(|(_, spec)| spec.window.shape.is_totals() && spec.early.is_none())?;
        let detail = "An aggregate without a window gives its results once.";
        Some(
            State::Waiting
                .because("Totals come at the end of the input", detail)
                .advising(self.advice_on_early_results()),
        )
    }

    /// Between one window and the next, a job whose events come and whose watermark moves is healthy.
    fn awaiting_window(&self) -> Option<Finding> {
        let (view, splits) = (self.view, self.view.splits_of(&self.awaited_reads));
        let slowest = splits.first()?;
        let Some(watermark) = slowest.metrics.watermark else {
            let detail = format!("{} has not given an event.", view.name_of(slowest));
            return Some(State::Waiting.because("There is no watermark yet", detail));
        };
        let is_healthy = view.history.reads[slowest.metrics.read].watermark.is_moving()
            && self.reads.iter().any(|&read| view.history.reads[read].kept.is_moving());
        if is_healthy && self.traffic(self.write).taken.value > 0 {
            return Some(self.flowing());
        }
        let detail = format!(
            "Rows come as the watermark passes them, or the end of their window. It is at {}.",
            local_time(&view.plan.zone, watermark)
        );
        let finding = match is_healthy {
            true => State::Flowing.because("The first results are on their way", detail),
            false => State::Waiting.because("The next window has yet to close", detail),
        };
        Some(finding.advising(self.advice_on_early_results()))
    }
}
