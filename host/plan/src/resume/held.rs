//! A field that an operator did not hold is null in the rows that wait in it. That will do for a column that is only
//! carried to an output.

use millrace_checkpoint::stored::{LackingField, Manifest};

use super::succession::Succession;
use crate::Plan;
use crate::signature::further_fields;

pub struct NullField<'a> {
    pub step: &'a str,
    pub lacking: LackingField,
    /// The title of the vertex that holds it.
    pub holder: &'a str,
    /// Whether this change has added it, and not an earlier one.
    pub is_new: bool,
    /// Whether anything is worked out from it, which its nulls would falsify.
    pub is_computed_with: bool,
}

pub fn null_fields<'a>(plan: &'a Plan, saved: &'a Manifest) -> Vec<NullField<'a>> {
    let mut all = Vec::new();
    for step in &plan.description.steps {
        let Some(before) = saved.job.steps.iter().find(|before| before.name == step.name) else { continue };
        for (old, now) in Succession::between(before, step).pairs {
            let Some(vertex) = plan.vertices.iter().find(|vertex| vertex.id == now.id) else { continue };
            let new = further_fields(&now.signature, &old.signature).into_iter().map(|(port, name)| (port, name, true));
            let earlier = saved.lacking.iter().filter(|field| field.operator == old.id);
            let earlier = earlier.map(|field| (field.port, field.name.as_str(), false));
            for (port, name, is_new) in new.chain(earlier) {
                if now.signature.held[port].iter().any(|held| held.name == name) {
                    all.push(NullField {
                        step: &step.name,
                        lacking: LackingField { operator: now.id.clone(), port, name: name.into() },
                        holder: &vertex.title,
                        is_new,
                        is_computed_with: !plan.carried.contains(vertex.node, port, name),
                    });
                }
            }
        }
    }
    all
}
