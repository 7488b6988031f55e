//! Which rows each operator has missed, since it was added or reset after they came.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use millrace_arithmetic::window::Shape;
use millrace_checkpoint::stored;
use millrace_data::Time;
use millrace_operator::Unseen;
use serde::{Deserialize, Serialize};

use super::ReadProgress;
use crate::{Operation, Plan};

/// What a vertex has had and given before this run.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct VertexProgress {
    /// No row that it has given, or has left out for lack of input, has a higher time.
    pub newest: Option<Time>,
    pub unseen: Unseen,
}

/// `kept` has the ids of the signed operators that go on, and `saved` their state. Without `has_newest`, that does not
/// say what they have given.
pub fn progress_of_vertices(
    plan: &Plan,
    reads: &[ReadProgress],
    (kept, saved): (&BTreeSet<String>, &[stored::Operator]),
    has_newest: bool,
) -> Vec<VertexProgress> {
    let mut all: Vec<VertexProgress> = Vec::new();
    // For each vertex, the time up to which some of its rows will never come.
    let mut gaps: Vec<Option<Time>> = Vec::new();
    for (index, vertex) in plan.vertices.iter().enumerate() {
        let (mut before, mut lacking) = (Unseen::default(), Unseen::default());
        for edge in plan.edges_to(index) {
            before[edge.port.0] = before[edge.port.0].max(all[edge.from].newest);
            lacking[edge.port.0] = lacking[edge.port.0].max(gaps[edge.from]);
        }
        let own = saved.iter().find(|operator| operator.id == vertex.id);
        let is_kept = kept.contains(&vertex.id);
        let unseen = match own {
            _ if !vertex.is_signed => lacking,
            Some(own) if is_kept => [0, 1].map(|port| lacking[port].max(own.unseen[port].map(Time))),
            None if is_kept => lacking,
            _ => before,
        };
        let gap = reach(&vertex.operation, unseen);
        let given = match vertex.operation {
            Operation::Read(read) => reads[read].newest,
            _ if is_kept && has_newest => own.and_then(|own| own.newest).map(Time),
            _ => reach(&vertex.operation, before),
        };
        gaps.push(gap);
        all.push(VertexProgress { newest: given.max(gap), unseen });
    }
    all
}

/// The highest time among the results that depend on the rows up to some times.
fn reach(operation: &Operation, [first, second]: Unseen) -> Option<Time> {
    let latest = first.max(second)?;
    if latest == Time::END {
        return Some(latest);
    }
    Some(match operation {
        Operation::Assign(grid) => grid.end_of_last_window(latest).plus(-1),
        _ if let Some(spec) = operation.closing_windows() => match &spec.window.shape {
            shape if shape.is_totals() => return None,
            Shape::Frames(grid) => grid.end_of_last_window(latest).plus(-1),
            // That of a lone event just within reach of the last one. A session may go on for any longer.
            Shape::Sessions { gap } => latest.plus(2 * gap.0),
        },
        Operation::Join(spec) => {
            let through = |side: usize, unseen: Option<Time>| {
                Some(unseen?.plus(spec.rules.bounds.seen_from(side).highest.unwrap_or(0).max(0)))
            };
            through(0, first).max(through(1, second))?
        }
        Operation::Ordered(spec) => latest.plus(spec.memory_span().unwrap_or(0)),
        Operation::Retime(spec) => latest.plus(spec.least_shift.unwrap_or(0).max(0)),
        _ => latest,
    })
}

/// Refuses if an operator that takes rows back would begin after some have come. Windows of events leave those out.
pub fn require_changes_seen(plan: &Plan, progress: &[VertexProgress], kept: &BTreeSet<String>) -> Result<()> {
    for (vertex, progress) in plan.vertices.iter().zip(progress) {
        let may_begin =
            matches!(&vertex.operation, Operation::Groups(spec) if spec.correct_for.is_some() && !spec.takes_changes);
        let begins = vertex.operation.is_changing() && vertex.is_signed && !kept.contains(&vertex.id);
        ensure!(
            !begins || may_begin || progress.unseen == [None; 2],
            "`{}` is new or has changed, and could not take back the rows that have been given. Run the saved job, or start this one from the beginning, with a new checkpoint folder and an empty output",
            vertex.title
        );
    }
    Ok(())
}

/// What the operators that begin with this run leave out, for the user.
pub fn report(plan: &Plan, progress: &[VertexProgress], kept: &BTreeSet<String>) -> Vec<String> {
    let begun = plan.vertices.iter().zip(progress).filter(|(vertex, _)| vertex.is_signed && !kept.contains(&vertex.id));
    let line = |(vertex, progress): (&crate::Vertex, &VertexProgress)| {
        let unseen = progress.unseen[0].max(progress.unseen[1])?;
        let has_limit = match &vertex.operation {
            operation if let Some(spec) = operation.closing_windows() => !spec.window.shape.is_totals(),
            Operation::Ordered(spec) => spec.memory_span().is_some() || progress.unseen[1].is_some(),
            Operation::Join(_) => true,
            _ => false,
        };
        let events = match unseen.is_in_range() && unseen != Time(0) {
            true => format!("the events up to {}", millrace_data::Value::Time(unseen)),
            false => "the events so far".into(),
        };
        let outcome = if has_limit { "gives no row that depends on them" } else { "goes by later ones alone" };
        Some(format!("`{}` has not seen {events}, and {outcome}", vertex.title))
    };
    begun.filter_map(line).collect()
}
