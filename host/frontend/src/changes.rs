//! Which inputs are changes, and which answers are kept current or corrected without the job saying so in each place.

use anyhow::{Result, ensure};
use millrace_arithmetic::changes::ChangeFormat;
use millrace_connector::Target;
use millrace_connector::postgres::POSTGRES;
use millrace_data::time::Duration;
use millrace_operator::ChangesSpec;
use millrace_plan::FieldSearch;
use millrace_plan::logical::{Input, InputKind, Lag, Node, Operation, Read, Write};
use plugin_shared::debezium::{self, Envelope};

use super::builder::Builder;
use super::step::NamedStep;

const USUAL_CORRECTION: Duration = Duration::HOUR;

impl Builder<'_> {
    /// Tells a step's reading whether its records are changes. Unless it `writes`, its `changes` says so too.
    pub fn declare_changes(
        &mut self,
        (index, named): (usize, &NamedStep),
        writes: bool,
        read: &mut Read,
    ) -> Result<()> {
        let step = &named.step;
        let format = step.input_changes.or(step.changes.filter(|_| !writes));
        let key = if step.input_changes.is_some() { "input-changes" } else { "changes" };
        if let [input] = &read.inputs[..]
            && let InputKind::Database { table, follow } = &input.kind
        {
            ensure!(
                format.is_none(),
                "{}: a PostgreSQL table tells its changes itself; just `follow` it",
                named.at(key)
            );
            ensure!(
                read.extractor.is_none() && read.unnest.is_none(),
                "{}: a PostgreSQL table has rows, which need no extractor and are unnested in a later step",
                named.at("input")
            );
            // A snapshot that is cut short starts anew, so with checkpoints even one at rest must be able to take its rows back.
            if *follow || self.job.options.checkpoint.is_some() {
                let primary_key = if *follow { POSTGRES.driver()?.logged_key(table)? } else { Vec::new() };
                read.changes = Some(ChangesSpec { format: ChangeFormat::Debezium, primary_key });
            }
            return Ok(());
        }
        let Some(format) = format else { return Ok(()) };
        let primary_key = step.primary_key.clone();
        ensure!(
            format != ChangeFormat::Upsert || !primary_key.is_empty(),
            "{}: upserts replace rows by their key; declare a PRIMARY KEY, or give `primary-key`",
            named.at(key)
        );
        ensure!(read.unnest.is_none(), "{}: changes are unnested in a later step", named.at("unnest"));
        if format == ChangeFormat::Debezium {
            let is_csv = |input: &Input| matches!(&input.kind, InputKind::Files { paths, .. } if paths.iter().all(|path| path.ends_with(".csv")));
            ensure!(
                read.extractor.is_some() || !read.inputs.iter().any(is_csv),
                "{}: Debezium's envelope is read from JSON, Avro or Protobuf, and not from CSV",
                named.at(key)
            );
            let envelope = if primary_key.is_empty() { Envelope::DebeziumByRow } else { Envelope::DebeziumByKey };
            self.step(index).options.push((debezium::OPTION.into(), envelope.name().into()));
        }
        // A deletion may come after the row that takes its place, so weights go by whole rows.
        let primary_key = if format == ChangeFormat::Diff { Vec::new() } else { primary_key };
        read.changes = Some(ChangesSpec { format, primary_key });
        Ok(())
    }

    /// Each output, with the nodes that feed it.
    fn writes(&self) -> Vec<(Write, Vec<usize>)> {
        let write = |node: &Node| {
            if let Operation::Write(write) = &node.operation {
                Some((write.clone(), node.ports.concat()))
            } else {
                None
            }
        };
        self.job.nodes.iter().filter_map(write).collect()
    }

    /// Totals and joins that would wait for the end of live input are kept current for an output that asks for changes.
    pub fn keep_current_where_asked(&mut self) {
        for (_, inputs) in self.writes().into_iter().filter(|(write, _)| write.changes.is_some()) {
            let feeds = self.job.what_feeds(&inputs);
            for (node, _) in self.job.nodes.iter_mut().zip(feeds).filter(|(_, feeds)| *feeds) {
                node.keeps_current |= matches!(node.operation, Operation::Aggregate(_) | Operation::Join(_));
            }
        }
    }

    /// Has late events correct their results where no lag is stated, and every output that they reach can take that.
    pub fn correct_by_default(&mut self) {
        let is_candidate = |node: &Node| {
            let saved = self.saved.reads.iter().find(|saved| saved.step == self.job.steps[node.step].name);
            node.read().is_some_and(may_be_corrected) && saved.is_none_or(|saved| saved.is_corrected)
        };
        let mut candidates = Vec::from_iter(self.job.nodes.iter().map(is_candidate));
        let closing = Vec::from_iter((0..self.job.nodes.len()).filter(|&node| self.job.nodes[node].closes_by_time()));
        candidates.iter_mut().zip(self.job.what_feeds(&closing)).for_each(|(is_one, feeds)| *is_one &= feeds);
        self.set_correction(&candidates, Some(USUAL_CORRECTION));
        let mut refused = vec![false; candidates.len()];
        for (write, inputs) in self.writes() {
            let own = Vec::from_iter(
                self.job.what_feeds(&inputs).into_iter().zip(&candidates).map(|(feeds, is_one)| feeds && *is_one),
            );
            if own.contains(&true) && !self.takes_corrections(&write, &inputs) {
                refused.iter_mut().zip(own).for_each(|(is_refused, is_own)| *is_refused |= is_own);
            }
        }
        self.set_correction(&refused, None);
    }

    fn set_correction(&mut self, nodes: &[bool], span: Option<Duration>) {
        for (node, _) in self.job.nodes.iter_mut().zip(nodes).filter(|(_, is_chosen)| **is_chosen) {
            if let Operation::Read(read) = &mut node.operation {
                read.watermarks.correct_for = span;
            }
        }
    }

    fn takes_corrections(&mut self, write: &Write, inputs: &[usize]) -> bool {
        // Early results keep their pace, and an order over all time would have to keep every row.
        let is_in_the_way = |node: &Node| match &node.operation {
            Operation::Aggregate(aggregate) => aggregate.early.is_some(),
            Operation::Ordered(ordered) => {
                !ordered.is_for_one_time && !node.keeps_current && self.job.may_change(&node.ports.concat())
            }
            _ => false,
        };
        let is_asked = write.changes.is_some();
        if !is_asked && !matches!(write.target, Target::Database(_)) || self.job.upstream(inputs).any(is_in_the_way) {
            return false;
        }
        // Whatever else cannot take changes refuses to be planned.
        self.survey(inputs, FieldSearch::Now)
            .is_ok_and(|survey| is_asked || survey.has_key || !write.primary_key.is_empty())
    }
}

fn may_be_corrected(read: &Read) -> bool {
    let may_be_live = |kind: &InputKind| match kind {
        InputKind::Files { follow, .. } => *follow,
        InputKind::Topic(subscription) => !subscription.stops_at_end,
        InputKind::Plugin(_) => true,
        InputKind::Database { .. } => false,
    };
    let is_unstated = matches!(read.watermarks.lag, Lag::Default) && read.watermarks.correct_for.is_none();
    is_unstated && read.changes.is_none() && read.inputs.iter().any(|input| may_be_live(&input.kind))
}
