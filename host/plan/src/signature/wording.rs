//! Signatures in words, for messages.
//!
//! Format 2 stored these words in the place of signatures, and its upgrade compares them. So to reword one, first
//! copy this file for `resume::format2`.

use millrace_arithmetic::join::Bounds;
use millrace_arithmetic::window::ShapeSpec;
use millrace_checkpoint::stored::signature::{self as stored, Kind, OverFunction, Signature, Task, Work};
use millrace_checkpoint::stored::{Setting, Step};
use millrace_data::time::{Duration, Period};

use super::names;
use crate::description::add_setting;

const WINDOW: &str = "window";
const KEY: &str = "key";
/// Followed by the name of a processor.
const KEY_OF: &str = "key of ";
const JOIN: &str = "join";
const DEDUP: &str = "dedup";
const OVER: &str = "function over rows";
const ORDER: &str = "order";
const NEW_TIME: &str = "new time";
const CHANGING: &str = "operator on changes";
pub const HELD: &str = "set of held fields";

/// Whether a setting is one of those that signatures are put in.
pub fn is_of_state(name: &str) -> bool {
    [WINDOW, KEY, JOIN, DEDUP, OVER, ORDER, NEW_TIME, CHANGING, HELD].contains(&name) || name.starts_with(KEY_OF)
}

/// A step with its signatures among its settings.
pub fn with_settings(step: &Step) -> Step {
    let mut worded = step.clone();
    for Setting { name, values } in step.operators.iter().flat_map(|operator| settings(&operator.signature)) {
        add_setting(&mut worded.settings, &name, values);
    }
    worded
}

pub fn settings(signature: &Signature) -> Vec<Setting> {
    let keys = names(&signature.keys);
    let name = match &signature.kind {
        Kind::Totals | Kind::Windows { .. } | Kind::Cumulative { .. } | Kind::Sessions { .. } => WINDOW.into(),
        Kind::Join(_) => JOIN.into(),
        Kind::Ordered { task: Task::Slice { .. }, .. } | Kind::BeforeProcessor { .. } => ORDER.into(),
        Kind::Ordered { task: Task::Dedup { .. }, .. } => DEDUP.into(),
        Kind::Ordered { task: Task::Over(_) | Task::Framed(_), .. } => OVER.into(),
        Kind::Processor { name } => format!("{KEY_OF}{name}"),
        Kind::NewTime { .. } => NEW_TIME.into(),
        Kind::Changing(_) => CHANGING.into(),
        Kind::Unknown { setting, values } => return vec![Setting { name: setting.clone(), values: values.clone() }],
    };
    let mut settings = Vec::new();
    add_setting(&mut settings, &name, [summary(signature)]);
    if name == WINDOW {
        add_setting(&mut settings, KEY, keys);
    }
    for (fields, prefix) in signature.held.iter().zip(["", "right "]) {
        add_setting(&mut settings, HELD, names(fields).iter().map(|name| format!("{prefix}{name}")));
    }
    // Even rows without fields are held.
    add_setting(&mut settings, HELD, signature.held.first().map(|_| "their times"));
    settings
}

pub fn summary(signature: &Signature) -> String {
    summary_of(&signature.kind, &names(&signature.keys))
}

pub fn changing_summary(work: &Work, keys: &[impl AsRef<str>]) -> String {
    let keys = Vec::from_iter(keys.iter().map(AsRef::as_ref));
    let by = if keys.is_empty() { String::new() } else { format!(" by {}", keys.join(", ")) };
    match work {
        Work::Input(format) => format!("{format} input{by}"),
        Work::Groups { window, calls, .. } => format!("{} of {}{by}", summary_of(window, &keys), calls.join(", ")),
        Work::Join(join) => summary_of(&Kind::Join(join.clone()), &keys),
        Work::Ranked { order, .. } => match &**order {
            Kind::Ordered { task, order } => format!("keep {}{by} {}", task_text(task), order_text(order, "")),
            other => summary_of(other, &keys),
        },
        Work::Output { form, table } if table.is_empty() => format!("{form} output{by}"),
        Work::Output { form, table } => format!("{form} output to `{table}`{by}"),
    }
}

fn summary_of(kind: &Kind, keys: &[&str]) -> String {
    match kind {
        Kind::Changing(changing) => {
            let corrected =
                changing.correct_for.map_or(String::new(), |span| format!(", corrected for {}", Duration(span)));
            changing_summary(&changing.work, keys) + &corrected
        }
        Kind::Totals => ShapeSpec::Totals.to_string(),
        &Kind::Sessions { gap } => ShapeSpec::Sessions { gap: Duration(gap) }.to_string(),
        &Kind::Windows { size, slide, offset, ref zone } => {
            let shape = ShapeSpec::Sliding { size: period(size), slide: period(slide), offset };
            zone.as_ref().map_or(shape.to_string(), |zone| format!("{shape} in {zone}"))
        }
        &Kind::Cumulative { size, step, offset, ref zone } => {
            let shape = ShapeSpec::Cumulative { size: period(size), step: period(step), offset };
            zone.as_ref().map_or(shape.to_string(), |zone| format!("{shape} in {zone}"))
        }
        Kind::Join(join) => {
            let with = join.with.as_ref().map_or(String::new(), |step| format!(" with {step}"));
            format!("{} join{with}{}", join.kind, join_terms(keys, join, None))
        }
        Kind::Ordered { task, order } => {
            let by = if keys.is_empty() { String::new() } else { format!(" by {}", keys.join(", ")) };
            format!("{}{by} {}", task_text(task), order_text(order, "at the end, "))
        }
        Kind::BeforeProcessor { name } => format!("put in order of time for {name}"),
        Kind::Processor { .. } => keys.join(", "),
        Kind::NewTime { field } => field.clone(),
        Kind::Unknown { values, .. } => values.join(", "),
    }
}

/// As in ` on id = order_id, within 0s..15m`.
pub fn join_terms(left_keys: &[&str], join: &stored::Join, condition: Option<&str>) -> String {
    let sign = if join.nulls_meet { "is" } else { "=" };
    let keys =
        Vec::from_iter(left_keys.iter().zip(&join.right_keys).map(|(left, right)| format!("{left} {sign} {right}")));
    let bounds = Bounds { lowest: join.lowest, highest: join.highest };
    let on = (!keys.is_empty()).then(|| format!(" on {}", keys.join(", ")));
    let within = (bounds != Bounds::default()).then(|| format!(" within {bounds}"));
    Vec::from_iter([on, within, condition.map(|text| format!(" where {text}"))].into_iter().flatten()).join(",")
}

fn period(period: stored::Period) -> Period {
    match period {
        stored::Period::Millis(millis) => Period::Millis(millis),
        stored::Period::Days(days) => Period::Days(days),
        stored::Period::Weeks(weeks) => Period::Weeks(weeks),
        stored::Period::Months(months) => Period::Months(months),
    }
}

fn task_text(task: &Task) -> String {
    match task {
        Task::Slice { offset: 0 } => "rows".into(),
        Task::Slice { offset } => format!("rows from row {}", offset.saturating_add(1)),
        Task::Dedup { span: None } => "dedup".into(),
        &Task::Dedup { span: Some(span) } => format!("dedup for {}", Duration(span)),
        Task::Over(functions) => Vec::from_iter(functions.iter().map(function_text)).join(", "),
        Task::Framed(functions) => Vec::from_iter(functions.iter().map(framed_text)).join(", "),
    }
}

fn framed_text(stored::FramedFunction { reading, start, end }: &stored::FramedFunction) -> String {
    let edge = |edge: &stored::Edge, unbounded: &str| match edge {
        stored::Edge::Unbounded => unbounded.into(),
        stored::Edge::Rows(rows) => format!("row {rows:+}"),
        stored::Edge::Groups(groups) => format!("peers {groups:+}"),
        stored::Edge::Range(distance) => format!("distance {distance}"),
    };
    let reading = match reading {
        stored::Reading::Nth { field, place } => format!("nth:{field},{place}"),
        stored::Reading::Last { field } => format!("last:{field}"),
        stored::Reading::FirstWith { field, marker } => format!("first:{field} with {marker}"),
        stored::Reading::Aggregate { call } => call.clone(),
    };
    format!("{reading} from {} to {}", edge(start, "the start"), edge(end, "the end"))
}

fn function_text(function: &OverFunction) -> String {
    match function {
        OverFunction::RowNumber => "row_number".into(),
        OverFunction::Rank => "rank".into(),
        OverFunction::DenseRank => "dense_rank".into(),
        OverFunction::LastWith { field, marker } => format!("last:{field} with {marker}"),
        OverFunction::Lag { field, distance } => format!("lag:{field},{distance}"),
        OverFunction::Rows { call, back: None } => format!("{call} of all rows so far"),
        OverFunction::Rows { call, back: Some(rows) } => format!("{call} from {rows} rows back"),
        OverFunction::Range { call, back: None } => format!("{call} so far"),
        OverFunction::Range { call, back: Some(range) } => format!("{call} from {range} back"),
    }
}

/// `when` is said of an order that time does not lead.
fn order_text(order: &stored::Order, when: &str) -> String {
    let text = |key: &stored::SortKey| {
        let direction = if key.is_descending { " descending" } else { "" };
        format!("{}{direction}{}", key.field, if key.nulls_come_first { " nulls first" } else { "" })
    };
    let keys = Vec::from_iter(order.by.iter().map(text)).join(", ");
    let top = order.top.map_or(String::new(), |top| format!(", the first {top}"));
    match order.time_leads {
        true if keys.is_empty() => format!("in order of time{top}"),
        true => format!("in order of time, {keys}{top}"),
        false => format!("{when}in order of {keys}{top}"),
    }
}
