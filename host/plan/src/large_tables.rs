//! A table that is too large to look rows up in is read as a stream instead, and joined. A join can spill.

use std::fmt;

use crate::LogicalPlan;
use crate::logical::{Operation, Step};

/// The error of planning a job that can be planned once [this step's table is streamed](LogicalPlan::stream_table).
#[derive(Debug)]
pub struct MustStream(pub String);

impl fmt::Display for MustStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the table `{}` is too large to look rows up in; raise --max-state", self.0)
    }
}

impl std::error::Error for MustStream {}

impl LogicalPlan {
    /// The lookup in a table's node, if a join would give the same rows. A join searches no ranges.
    pub(crate) fn lookup_that_can_join(&self, table: usize) -> Option<usize> {
        self.nodes.iter().position(|node| {
            matches!(&node.operation, Operation::Lookup(join) if  !join.keys.is_empty()) && node.ports[1] == [table]
        })
    }

    /// Turns the lookups in a step's table into joins.
    pub fn stream_table(&mut self, step: &str) {
        for index in 0..self.nodes.len() {
            let (node, lookup) = (&self.nodes[index], self.lookup_that_can_join(index));
            let (Operation::Table(read), Some(lookup)) = (&node.operation, lookup) else { continue };
            if self.steps[node.step].name != step {
                continue;
            }
            // The job may read the table in other places too, and each reading needs a step of its own.
            let (mut read, own_step) = (read.clone(), self.steps.len());
            read.inputs.iter_mut().for_each(|input| input.step = own_step);
            let mut names = (1..).map(|number| format!("{step}#{number}"));
            let name = names.find(|name| self.steps.iter().all(|other| other.name != *name)).unwrap_or_default();
            self.steps.push(Step { name, ..self.steps[node.step].clone() });
            self.nodes[index].step = own_step;
            self.nodes[index].operation = Operation::Read(read);
            if let Operation::Lookup(join) = &self.nodes[lookup].operation {
                self.nodes[lookup].operation = Operation::Join(join.clone());
            }
        }
        self.streamed_tables.push(step.into());
    }
}
