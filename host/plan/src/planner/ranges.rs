//! Lets a reader pass over the row groups of which the filters after it would keep no row.

use std::sync::Arc;

use millrace_connector::typed::RangeTest;
use millrace_data::{Column, Field, Table, Time, Value};
use millrace_expression::{Expression, Program, Step, names_of_range};

use super::Planner;
use super::stream::Stream;
use crate::Operation;
use crate::logical::{self, Computation};

struct Ranges {
    fields: Vec<Field>,
    /// It takes each field's lowest and highest values, and adds whether a row may pass.
    program: Program,
}

impl RangeTest for Ranges {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn may_pass(&self, ranges: &[Option<Column>]) -> bool {
        let ends = |range: &Option<Column>| {
            [0, 1].map(|end| range.as_ref().map_or(Column::of_nulls(1), |range| range.take(&[end])))
        };
        let verdict =
            self.program.run(&Table { times: vec![Time(0)], columns: ranges.iter().flat_map(ends).collect() });
        verdict.computed.iter().flat_map(|(_, column)| column.iter()).all(|verdict| verdict != Value::Boolean(false))
    }
}

impl Planner<'_> {
    /// The reading step whose rows, as they are stored, go to the current node and to no other.
    fn only_read_before(&self, stream: &Stream) -> Option<usize> {
        let (&[(vertex, _)], &[before]) = (&stream.from[..], &self.node().ports[0][..]) else { return None };
        let (Operation::Read(read), logical::Operation::Read(logical)) =
            (&self.plan.vertices[vertex].operation, &self.job.nodes[before].operation)
        else {
            return None;
        };
        let readers =
            self.job.nodes.iter().flat_map(|node| node.ports.iter().flatten()).filter(|&&node| node == before);
        let is_plain =
            logical.changes.is_none() && logical.unnest.is_none() && self.plan.reads[*read].extract.extractor.is_none();
        (is_plain && !stream.is_live && readers.count() == 1).then_some(*read)
    }

    /// `input` has the fields that the computations begin with.
    pub(super) fn skip_by_ranges(&mut self, stream: &Stream, input: &[Field], computations: &[&Computation]) {
        let Some(read) = self.only_read_before(stream) else { return };
        let path_fields = &self.plan.reads[read].extract.path_fields;
        let mut fields = Vec::from_iter(input.iter().filter(|field| !path_fields.contains(&field.name)).cloned());
        let mut tests = Vec::new();
        for computation in computations {
            match &computation.step {
                Step::Let { name, .. } => fields.retain(|field| field.name != *name),
                Step::Filter(condition) => tests.extend(condition.on_ranges(&fields)),
            }
        }
        if tests.is_empty() {
            return;
        }
        let test = Expression::all_of(tests);
        let is_tested =
            |field: &&Field| names_of_range(&field.name).iter().any(|end| test.columns().contains(&end.as_str()));
        let fields = Vec::from_iter(input.iter().filter(is_tested).cloned());
        let ends =
            fields.iter().flat_map(|field| names_of_range(&field.name).map(|end| Field::new(end, field.ty.clone())));
        let step = Step::Let { name: "may pass".into(), expression: test };
        // The filters themselves are about to be compiled, and will tell of any mistake.
        if let Ok(program) = Program::compile(&[step], &Vec::from_iter(ends), &self.plan.zone) {
            self.plan.reads[read].range_test = Some(Arc::new(Ranges { fields, program }));
        }
    }
}
