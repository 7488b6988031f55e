//! A field that an operator did not hold is null in the rows that wait in it. That will do for a column that is only
//! carried to an output.

use std::collections::BTreeSet;

use millrace_checkpoint::stored::signature::Kind;
use millrace_checkpoint::stored::{Job, SignedOperator};

use super::succession::Succession;
use crate::signature::further_fields;
use crate::{Operation, Plan};

pub struct FurtherField<'a> {
    pub step: &'a str,
    pub name: &'a str,
    /// The title of the vertex that holds it.
    pub holder: &'a str,
    /// That of one whose results its nulls would falsify.
    pub misled: Option<&'a str>,
}

pub fn further<'a>(plan: &'a Plan, saved: &'a Job) -> Vec<FurtherField<'a>> {
    let mut all = Vec::new();
    for step in &plan.description.steps {
        let Some(before) = saved.steps.iter().find(|before| before.name == step.name) else { continue };
        for (saved, now) in Succession::between(before, step).pairs {
            let Some(vertex) = plan.vertices.iter().position(|vertex| vertex.id == now.id) else { continue };
            for (port, name) in further_fields(&now.signature, &saved.signature) {
                let is_tested = tests(&plan.vertices[vertex].operation, port, name);
                let misled = if is_tested { Some(vertex) } else { computing_after(plan, vertex, now) };
                let title = |vertex: usize| plan.vertices[vertex].title.as_str();
                all.push(FurtherField { step: &step.name, name, holder: title(vertex), misled: misled.map(title) });
            }
        }
    }
    all
}

/// Whether a join's condition reads the field.
fn tests(operation: &Operation, port: usize, name: &str) -> bool {
    let Operation::Join(spec) = operation else { return false };
    let mut columns = spec.condition.iter().flat_map(|condition| &condition.columns);
    columns.any(|read| read.side == port && spec.sides[port].fields[read.column].name == name)
}

/// The first vertex after a holder that may make more of a further field than to pass it on.
fn computing_after(plan: &Plan, holder: usize, signed: &SignedOperator) -> Option<usize> {
    let mut reached = BTreeSet::from([holder]);
    for edge in &plan.edges {
        if reached.contains(&edge.from) {
            reached.insert(edge.to);
        }
    }
    let is_for_processor = matches!(signed.signature.kind, Kind::BeforeProcessor { .. });
    reached.into_iter().find(|&vertex| match &plan.vertices[vertex].operation {
        _ if vertex == holder => is_for_processor,
        Operation::Accumulate(_) | Operation::Process(_) => true,
        Operation::Join(spec) => spec.condition.is_some(),
        operation => operation.is_changing(),
    })
}
