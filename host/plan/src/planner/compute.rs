//! Plans a chain of filters and added columns, as one vertex.

use std::collections::HashMap;

use anyhow::Result;
use millrace_data::{Field, FieldType, field_index};
use millrace_expression::Step;
use millrace_operator::ComputeSpec;

use super::changing::refuse_changes;
use super::stream::Stream;
use super::{NewVertex, Planner};
use crate::description::tight_expression;
use crate::logical::Computation;
use crate::needs::Need;
use crate::{Operation, Route};

/// How many of a chain's steps its label shows.
const MOST_SHOWN: usize = 8;

pub const STEADY_ADVICE: &str = "now() would be another time when a row is taken back";

impl<'a> Planner<'a> {
    pub(super) fn compute(&mut self, mut stream: Stream, all: &'a [Computation], after: &Need) -> Result<Stream> {
        let (running, _) = after.before_computations(all);
        if running.is_empty() {
            return Ok(stream);
        }
        let input = stream.schema.clone();
        let mut places: HashMap<String, usize> = stream.names().into_iter().zip(0..).collect();
        for computation in &running {
            if let Some(missing) = computation.reads().into_iter().find(|name| !places.contains_key(*name)) {
                field_index(&stream.schema, missing)
                    .map_err(|error| error.context(format!("`{}`", computation.label())))?;
            }
            self.describe(&computation.key, [tight_expression(&computation.text)]);
            if computation.step.expression().reads_clock() {
                refuse_changes(&stream, &format!("`{}`", computation.label()), STEADY_ADVICE)?;
            }
            stream.note_expression(tight_expression(&computation.text));
            if let (Some(changes), Step::Filter(_)) = (&mut stream.changes, &computation.step) {
                changes.may_delete = true;
            }
            match computation.field() {
                Some(name) if places.contains_key(name) => stream.forget(name),
                Some(name) => {
                    places.insert(name.clone(), stream.schema.len());
                    stream.schema.push(Field::new(name, FieldType::Null));
                }
                None => {}
            }
        }
        // Results keep all their columns, since they are put in order by their keys whether those are written or not.
        let is_given = |&column: &usize| stream.order.is_some() || after.includes(&stream.schema[column]);
        let given = Vec::from_iter((0..stream.schema.len()).filter(is_given));
        let mut labels = Vec::from_iter(running.iter().take(MOST_SHOWN).map(|computation| computation.label()));
        if running.len() > MOST_SHOWN {
            labels.push(format!("and {} more", running.len() - MOST_SHOWN));
        }
        let now = self.now_for([&stream]);
        let steps = running.iter().map(|computation| computation.step.clone().at(now)).collect();
        self.skip_by_ranges(&stream, &input, &running);
        let operation = Operation::Compute(ComputeSpec { steps, input, given: given.clone() }.into());
        self.computations = running;
        self.append(
            &mut stream,
            Route::Isolated,
            NewVertex { role: "compute".into(), label: labels.join("; "), operation },
        )?;
        stream.schema = given.into_iter().map(|column| stream.schema[column].clone()).collect();
        Ok(stream)
    }
}
