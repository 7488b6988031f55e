//! How a job differs from the saved one, whether that is permitted, and what state is then kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use millrace_checkpoint::stored::signature::Kind;
use millrace_checkpoint::stored::{Job, Manifest, Operator, Step};
use millrace_connector::file::resolve;

use super::held::NullField;
use super::paths::SavedPaths;
use super::succession::Succession;
use crate::Plan;
use crate::description::{AGGREGATE, FROM, INPUT, OUTPUT, TIME_FIELD, values_of};
use crate::signature::{HELD, is_of_state, retyped_key, with_settings};

#[derive(serde::Serialize, serde::Deserialize, clap::Args, Clone, Default)]
#[command(next_help_heading = "Running")]
pub struct Permissions {
    /// Resume a changed job, with all the state that still means the same
    #[arg(long, requires = "checkpoint")]
    pub allow_changes: bool,

    /// Drop a step's state, once, so that it may change in any way; a job of flags is the step `main`; repeatable
    #[arg(long, value_name = "STEP", requires = "checkpoint")]
    pub reset: Vec<String>,

    /// Those that an earlier process of this run has reset.
    #[arg(skip)]
    spent_resets: Vec<String>,
}

impl Permissions {
    /// From now on, `--reset` permits nothing.
    pub fn spend_resets(&mut self) {
        self.spent_resets.append(&mut self.reset);
    }

    pub fn all_resets(&self) -> Vec<String> {
        BTreeSet::from_iter(self.reset.iter().chain(&self.spent_resets).cloned()).into_iter().collect()
    }
}

struct Change {
    step: String,
    /// It follows the step's name in a message.
    text: String,
    /// The step's state would mean something else.
    needs_reset: bool,
}

pub struct Changes(Vec<Change>);

/// What a run does about the changes.
pub struct Outcome {
    pub operators: Vec<Operator>,
    /// The ids of the signed operators that go on.
    pub kept: BTreeSet<String>,
    /// The steps whose state is dropped.
    pub resets: BTreeSet<String>,
    pub report: Vec<String>,
}

fn step_named<'a>(job: &'a Job, name: &str) -> Option<&'a Step> {
    job.steps.iter().find(|step| step.name == name)
}

impl Changes {
    pub fn between(saved: &Job, now: &Job, paths: &SavedPaths) -> Self {
        let mut changes = Self(Vec::new());
        for step in &now.steps {
            match step_named(saved, &step.name) {
                Some(before) => changes.compare(before, step, paths),
                None => changes.add(&step.name, "is new".into()),
            }
        }
        for step in saved.steps.iter().filter(|step| step_named(now, &step.name).is_none()) {
            changes.add(&step.name, "is gone".into());
        }
        changes.follow_other_streams(saved, now);
        // In the same job, a type can only have widened in a way that keeps the state.
        if !changes.is_empty() {
            changes.compare_key_types(saved, now);
        }
        changes
    }

    /// Notes a change that leaves the step's state its meaning.
    pub fn add(&mut self, step: &str, text: String) {
        self.0.push(Change { step: step.into(), text, needs_reset: false });
    }

    pub fn add_needing_reset(&mut self, step: &str, text: String) {
        self.0.push(Change { step: step.into(), text, needs_reset: true });
    }

    pub fn refuse_misleading(&mut self, fields: &[NullField]) {
        for field in fields {
            let name = &field.lacking.name;
            if field.is_computed_with {
                let text =
                    format!("has rows that wait without `{name}` in `{}`, and would compute with it", field.holder);
                self.add_needing_reset(field.step, text);
            } else if field.is_new && self.is_empty() {
                self.add(field.step, format!("holds `{name}` too"));
            }
        }
    }

    pub fn lines(&self) -> Vec<String> {
        const MOST_SHOWN: usize = 20;
        let shown = self.0.iter().take(MOST_SHOWN).map(|change| format!("step `{}` {}", change.step, change.text));
        shown.chain((self.0.len() > MOST_SHOWN).then(|| format!("and {} more", self.0.len() - MOST_SHOWN))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn compare(&mut self, before: &Step, step: &Step, paths: &SavedPaths) {
        let succession = Succession::between(before, step);
        let [before, step] = &[before, step].map(with_settings);
        let mut compared = BTreeSet::new();
        let first_change = self.0.len();
        for name in step.settings.iter().chain(&before.settings).map(|setting| setting.name.as_str()) {
            let (then, now) = (values_of(before, name), values_of(step, name));
            let is_only_reordered = is_of_state(name) && name != HELD && succession.is_one_to_one();
            if !compared.insert(name) || is_only_reordered || is_same(name, then, now, paths) {
                continue;
            }
            let needs_reset = match name {
                FROM => takes_other_rows(then, now),
                TIME_FIELD => !then.is_empty() && !now.is_empty(),
                _ => false,
            };
            let show =
                |values: &[String]| if values.is_empty() { "none".into() } else { format!("`{}`", values.join(", ")) };
            let text = format!("has another {name}: it was {}, and is now {}", show(then), show(now));
            self.0.push(Change { step: step.name.clone(), text, needs_reset });
        }
        if succession.needs_reset() {
            if self.0.len() == first_change {
                self.add(&step.name, "would hold other fields in one of its operators".into());
            }
            self.0[first_change].needs_reset = true;
        }
    }

    fn compare_key_types(&mut self, saved: &Job, now: &Job) {
        for step in &now.steps {
            let Some(before) = step_named(saved, &step.name) else { continue };
            let pairs = Succession::between(before, step).pairs;
            if let Some((key, old, new)) =
                pairs.iter().find_map(|(saved, now)| retyped_key(&now.signature, &saved.signature))
            {
                let text = format!("has another type of key: `{key}` was {old}, and is now {new}");
                self.0.push(Change { step: step.name.clone(), text, needs_reset: true });
            }
        }
    }

    /// A step's state is of another stream, too, if a step before it takes other rows or other times than it did.
    fn follow_other_streams(&mut self, saved: &Job, now: &Job) {
        let is_diverted = |step: &&Step| {
            step_named(saved, &step.name).is_some_and(|before| {
                let times = [before, step].map(|step| values_of(step, TIME_FIELD));
                let has_other_time = times[0] != times[1] && times.iter().all(|time| !time.is_empty());
                has_other_time
                    || takes_other_rows(values_of(before, FROM), values_of(step, FROM))
                    || new_times(before) != new_times(step)
            })
        };
        let mut queue = Vec::from_iter(now.steps.iter().filter(is_diverted).map(|step| (&step.name, &step.name)));
        let mut reached = BTreeSet::from_iter(queue.iter().map(|&(name, _)| name));
        while let Some((name, cause)) = queue.pop() {
            for next in now.steps.iter().filter(|next| values_of(next, FROM).contains(name)) {
                if !reached.insert(&next.name) {
                    continue;
                }
                queue.push((&next.name, cause));
                if step_named(saved, &next.name).is_some_and(has_state) {
                    let text = format!("would get another stream, through step `{cause}`");
                    self.0.push(Change { step: next.name.clone(), text, needs_reset: true });
                }
            }
        }
    }

    /// Refuses the changes that are not permitted, with the flags that would permit them.
    pub fn apply(&self, plan: &Plan, saved: &Manifest, permissions: &Permissions) -> Result<Outcome> {
        let steps = Vec::from_iter(plan.description.steps.iter().map(|step| step.name.as_str()));
        for name in &permissions.reset {
            ensure!(
                steps.contains(&name.as_str()),
                "--reset: there is no step `{name}`; the steps are: {}",
                steps.join(", ")
            );
        }
        let is_permitted = |step: &String| permissions.reset.contains(step);
        // The same command, run again, must not drop what has been gathered since.
        let mut resets = BTreeSet::from_iter(
            permissions.reset.iter().filter(|step| !saved.resets.contains(step)).map(String::as_str),
        );
        let mut lacking = Vec::new();
        for change in self.0.iter().filter(|change| change.needs_reset) {
            if resets.insert(&change.step) && !is_permitted(&change.step) {
                lacking.push(format!("--reset {}", change.step));
            }
        }
        let needs_more = |change: &Change| !resets.contains(change.step.as_str()) && !is_permitted(&change.step);
        if !permissions.allow_changes && self.0.iter().any(needs_more) {
            lacking.insert(0, "--allow-changes".into());
        }
        let is_for_good = |step: &&Step| resets.contains(step.name.as_str()) && takes_rows_back_for_good(step);
        if let Some(step) = plan.description.steps.iter().find(is_for_good).filter(|_| !lacking.is_empty()) {
            bail!(
                "{self}\nIts state is untouched. Step `{}` could not take back the rows that have been given. Run the saved \
                 job, or start this one from the beginning, with a new checkpoint folder and an empty output",
                step.name
            );
        }
        let mut outcome = outcome(plan, saved, &resets);
        if !lacking.is_empty() {
            bail!(
                "{self}\nIts state is untouched. Run the saved job, give this one a new folder, or add {}. It would then have\n  {}",
                lacking.join(" "),
                outcome.report.join("\n  ")
            );
        }
        if self.is_empty() && resets.is_empty() {
            outcome.report.clear();
        }
        Ok(outcome)
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it was saved by a job that differs from this one")?;
        self.lines().iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

fn is_same(name: &str, then: &[String], now: &[String], paths: &SavedPaths) -> bool {
    let resolved = |paths: &mut dyn Iterator<Item = PathBuf>| BTreeSet::from_iter(paths.map(|path| resolve(&path)));
    match name {
        INPUT | OUTPUT => {
            resolved(&mut then.iter().map(|path| paths.relocate(path))) == resolved(&mut now.iter().map(PathBuf::from))
        }
        "topic" | HELD => BTreeSet::from_iter(then) == BTreeSet::from_iter(now),
        _ => then == now,
    }
}

/// To take fewer steps is like taking fewer inputs: what the others gave stays, and the stream goes on.
fn takes_other_rows(then: &[String], now: &[String]) -> bool {
    then.is_empty() != now.is_empty() || now.iter().any(|step| !then.contains(step))
}

fn new_times(step: &Step) -> Vec<&Kind> {
    let kinds = step.operators.iter().map(|operator| &operator.signature.kind);
    kinds.filter(|kind| matches!(kind, Kind::NewTime { .. })).collect()
}

/// Then not even a reset lets it change.
fn takes_rows_back_for_good(step: &Step) -> bool {
    let mut kinds = step.operators.iter().map(|operator| &operator.signature.kind);
    kinds.any(|kind| matches!(kind, Kind::Changing(changing) if changing.correct_for.is_none()))
}

fn has_state(step: &Step) -> bool {
    let mut signatures = step.operators.iter().map(|operator| &operator.signature);
    signatures.any(|signature| !signature.held.is_empty() || !matches!(signature.kind, Kind::NewTime { .. }))
}

/// The id that a saved operator of a step has now, if it is still there.
fn present_id<'a>(operator: &'a Operator, before: &'a Step, step: &'a Step, plan: &Plan) -> Option<&'a str> {
    let has_signature = |step: &Step| step.operators.iter().any(|signed| signed.id == operator.id);
    if has_signature(before) {
        let pairs = Succession::between(before, step).pairs;
        return pairs.iter().find(|(saved, _)| saved.id == operator.id).map(|(_, now)| now.id.as_str());
    }
    // The others hold only rows on their way to the step's one output.
    let is_there = !has_signature(step) && plan.vertices.iter().any(|vertex| vertex.id == operator.id);
    is_there.then_some(&operator.id)
}

fn outcome(plan: &Plan, saved: &Manifest, resets: &BTreeSet<&str>) -> Outcome {
    let (mut kept, mut began, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
    let mut kept_steps = BTreeMap::new();
    let mut has_new_aggregates = false;
    for step in &plan.description.steps {
        let title = format!("step `{}`", step.name);
        match step_named(&saved.job, &step.name) {
            None if !values_of(step, INPUT).is_empty() => began.push(format!("{title}, from the start of its input")),
            None => began.push(title),
            Some(_) if resets.contains(step.name.as_str()) => dropped.push(format!("the state of {title}")),
            Some(before) => {
                for call in calls_only_in(step, before) {
                    began.push(format!("aggregate `{call}` of {title}"));
                    has_new_aggregates = true;
                }
                dropped.extend(calls_only_in(before, step).map(|call| format!("aggregate `{call}` of {title}")));
                kept_steps.insert(step.name.as_str(), (before, step));
                kept.push(title);
            }
        }
    }
    let gone = saved.job.steps.iter().filter(|step| step_named(&plan.description, &step.name).is_none());
    dropped.extend(gone.map(|step| format!("step `{}`", step.name)));

    let mut operators = Vec::new();
    for operator in &saved.operators {
        let Some(&(before, step)) = kept_steps.get(operator.step()) else { continue };
        match present_id(operator, before, step, plan) {
            Some(id) => operators.push(Operator { id: id.into(), ..operator.clone() }),
            None if operator.blobs.is_empty() => {}
            None => dropped.push(format!("the state of `{}`", operator.id)),
        }
    }
    kept.push("how far their inputs were read".into());
    let lists =
        [("kept", kept), ("began", began), ("dropped", dropped)].into_iter().filter(|(_, list)| !list.is_empty());
    let mut report = Vec::from_iter(lists.map(|(verb, list)| format!("{verb}: {}", list.join(", "))));
    if has_new_aggregates {
        report.push(
            "a new aggregate is null in the windows that had started and the totals of keys already held, so a \
             condition on it leaves those rows out"
                .into(),
        );
    }
    let pairs = kept_steps.values().flat_map(|(before, step)| Succession::between(before, step).pairs);
    Outcome {
        operators,
        kept: pairs.map(|(_, now)| now.id.clone()).collect(),
        resets: resets.iter().map(ToString::to_string).collect(),
        report,
    }
}

/// The aggregates that one version of a step has and the other lacks, whatever their columns are named.
fn calls_only_in<'a>(step: &'a Step, other: &'a Step) -> impl Iterator<Item = &'a str> {
    let calls = |step: &'a Step| {
        values_of(step, AGGREGATE).iter().map(|value| {
            let function_end = value.find(':').unwrap_or(value.len());
            &value[value[..function_end].rfind('=').map_or(0, |at| at + 1)..]
        })
    };
    calls(step).filter(move |call| !calls(other).any(|known| known == *call))
}
