//! Totals that change may gain figures. Those are null for the keys that were held, so a row is taken back as it was
//! given, but for a null where it had no column. No other column that an output gains would be.

use std::collections::BTreeSet;

use millrace_checkpoint::stored::signature::Kind;
use millrace_checkpoint::stored::{Job, SignedOperator};

use super::succession::Succession;
use crate::signature::{Gain, gain};
use crate::{Operation, Plan};

/// The steps whose outputs of changes have other columns than their old ones and, after those, such figures.
pub fn steps_with_other_columns<'a>(plan: &'a Plan, saved: &'a Job) -> Vec<&'a str> {
    let mut pairs = Vec::new();
    for step in &plan.description.steps {
        let before = saved.steps.iter().filter(|before| before.name == step.name);
        pairs.extend(before.flat_map(|before| Succession::between(before, step).pairs).map(|pair| (&step.name, pair)));
    }
    let gain_of = |vertex: usize| {
        let (_, (saved, now)) = pairs.iter().find(|(_, (_, now))| now.id == plan.vertices[vertex].id)?;
        gain(&now.signature, &saved.signature)
    };
    let is_unfit = |&(saved, now): &(&SignedOperator, &SignedOperator)| {
        let Some(Gain::Columns(further)) = gain(&now.signature, &saved.signature) else { return false };
        let Some(output) = plan.vertices.iter().position(|vertex| vertex.id == now.id) else { return true };
        let has_figures = source_of(plan, output).and_then(gain_of) == Some(Gain::Aggregates(further));
        !has_figures || !starts_with_saved_columns(&plan.vertices[output].operation, saved)
    };
    pairs.iter().filter(|(_, pair)| is_unfit(pair)).map(|(step, _)| step.as_str()).collect()
}

/// The one vertex whose rows reach this one, through nothing but expressions.
fn source_of(plan: &Plan, vertex: usize) -> Option<usize> {
    let [edge] = plan.edges_to(vertex) else { return None };
    if let Operation::Compute(_) = plan.vertices[edge.from].operation {
        source_of(plan, edge.from)
    } else {
        Some(edge.from)
    }
}

fn starts_with_saved_columns(operation: &Operation, saved: &SignedOperator) -> bool {
    let (Operation::Changelog(spec), Kind::Changing(saved)) = (operation, &saved.signature.kind) else { return false };
    let saved = BTreeSet::from_iter(saved.fields.iter().flatten());
    saved == spec.layout.fields.iter().take(saved.len()).map(|field| &field.name).collect()
}
