//! What feeds the nodes of a logical plan.

use millrace_connector::postgres::Database;

use super::logical::{InputKind, LogicalPlan, Node};

impl LogicalPlan {
    /// For each node, whether it is one of these, or its rows reach one.
    pub fn what_feeds(&self, ends: &[usize]) -> Vec<bool> {
        let mut feeds = vec![false; self.nodes.len()];
        ends.iter().for_each(|&end| feeds[end] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if feeds[index] {
                node.ports.iter().flatten().for_each(|&input| feeds[input] = true);
            }
        }
        feeds
    }

    /// Those nodes.
    pub fn upstream(&self, ends: &[usize]) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.iter().zip(self.what_feeds(ends)).filter(|(_, feeds)| *feeds).map(|(node, _)| node)
    }

    pub fn tables_read(&self) -> impl Iterator<Item = &Database> {
        let inputs = self.nodes.iter().filter_map(Node::read).flat_map(|read| &read.inputs);
        inputs.filter_map(|input| if let InputKind::Database { table, .. } = &input.kind { Some(table) } else { None })
    }

    /// Whether the rows of some nodes may come and go, if their input is live.
    pub fn may_change(&self, ends: &[usize]) -> bool {
        let is_corrected = |node: &Node| {
            self.upstream(&node.ports.concat()).filter_map(Node::read).any(|read| read.watermarks.correct_for.is_some())
        };
        self.upstream(ends).any(|node| {
            node.keeps_current
                || node.read().is_some_and(|read| read.changes.is_some())
                || node.closes_by_time() && is_corrected(node)
        })
    }

    /// Drops the nodes whose rows reach none of these. Returns their new indexes.
    pub fn keep_only_what_feeds(&mut self, ends: &[usize]) -> Vec<usize> {
        let is_kept = self.what_feeds(ends);
        let mut new_indexes = Vec::new();
        for (mut node, is_kept) in std::mem::take(&mut self.nodes).into_iter().zip(is_kept) {
            new_indexes.push(self.nodes.len());
            if is_kept {
                node.ports.iter_mut().flatten().for_each(|input| *input = new_indexes[*input]);
                self.nodes.push(node);
            }
        }
        ends.iter().map(|&end| new_indexes[end]).collect()
    }
}
