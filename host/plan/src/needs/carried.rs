//! Tells the fields that are only carried to an output from those that something is worked out from.

use super::{Need, NodeNeeds, needs_by, needs_of_ports};
use crate::logical::{LogicalPlan, Node, Operation};

#[derive(Default)]
pub struct Carried {
    all: Vec<NodeNeeds>,
    /// What would be needed if the outputs took no columns.
    computed_with: Vec<NodeNeeds>,
}

impl Carried {
    /// Takes the needs of the whole job.
    pub fn new(job: &LogicalPlan, all: Vec<NodeNeeds>) -> Self {
        Self { all, computed_with: needs_by(job, &[], &Need::default(), computed_with) }
    }

    pub fn contains(&self, node: usize, port: usize, field: &str) -> bool {
        let has = |needs: &[NodeNeeds]| needs[node].ports.get(port).is_some_and(|need| need.all || need.names(field));
        has(&self.all) && !has(&self.computed_with)
    }
}

fn computed_with(job: &LogicalPlan, node: &Node, after: &Need) -> Vec<Need> {
    match &node.operation {
        Operation::Write(write) => {
            let mut need = Need::default();
            write.primary_key.iter().for_each(|key| need.add(key));
            vec![need]
        }
        Operation::Compute(computations) => {
            let mut need = after.clone();
            computations.iter().flat_map(|computation| computation.reads()).for_each(|field| need.add(field));
            vec![need]
        }
        Operation::Ordered(ordered) => vec![super::need_of_order(ordered, after)],
        Operation::Process(process) => vec![super::need_of_processor(job, node, process, after)],
        _ => needs_of_ports(job, node, after),
    }
}
