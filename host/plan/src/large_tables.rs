//! A table that is too large to look rows up in is read as a stream instead, and joined. A join can spill.

use std::collections::HashSet;
use std::fmt;

use crate::LogicalPlan;
use crate::logical::{Join, Operation, Processor, Step};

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
    pub(crate) fn lookup_that_can_join(&self, table: usize) -> Option<(usize, &Join)> {
        let mut lookups = self.nodes.iter().enumerate().filter_map(|(index, node)| match &node.operation {
            Operation::Lookup(join) if node.ports[1] == [table] => Some((index, join)),
            _ => None,
        });
        // A lookup by flags promises the order of its input, which a join does not keep.
        lookups.find(|&(index, join)| !(join.keys.is_empty() || join.is_unique && self.order_counts_after(index)))
    }

    /// Whether the values that a later node gives may depend on the order of this one's rows.
    fn order_counts_after(&self, first: usize) -> bool {
        let mut reached = HashSet::from([first]);
        for (index, node) in self.nodes.iter().enumerate().skip(first + 1) {
            if node.ports.iter().flatten().any(|input| reached.contains(input)) {
                reached.insert(index);
            }
        }
        reached.into_iter().any(|index| match &self.nodes[index].operation {
            Operation::Process(process) => matches!(process.processor, Processor::Plugin(_)),
            Operation::Retime(_) | Operation::Ordered(_) => true,
            _ => false,
        })
    }

    /// Turns the lookups in a step's table into joins.
    pub fn stream_table(&mut self, step: &str) {
        for index in 0..self.nodes.len() {
            let (node, lookup) = (&self.nodes[index], self.lookup_that_can_join(index));
            let (Operation::Table(read), Some((lookup, join))) = (&node.operation, lookup) else { continue };
            if self.steps[node.step].name != step {
                continue;
            }
            // The job may read the table in other places too, and each reading needs a step of its own.
            let (mut read, join, own_step) = (read.clone(), join.clone(), self.steps.len());
            read.inputs.iter_mut().for_each(|input| input.step = own_step);
            let mut names = (1..).map(|number| format!("{step}#{number}"));
            let name = names.find(|name| self.steps.iter().all(|other| other.name != *name)).unwrap_or_default();
            self.steps.push(Step { name, ..self.steps[node.step].clone() });
            self.nodes[index].step = own_step;
            self.nodes[index].operation = Operation::Read(read);
            self.nodes[lookup].operation = Operation::Join(join);
        }
        self.streamed_tables.push(step.into());
    }
}
