//! A chain of steps, typed and ready to run.

use millrace_data::time::TimeZone;
use millrace_data::{Column, Field, Problem, Table, Time};
use serde::{Deserialize, Serialize};
use sql_syntax::place::{Mistake, shortened};

use crate::bind::Binder;
use crate::evaluate::Evaluation;
use crate::instruction::{Code, Slot};
use crate::schedule::{Task, schedule};
use crate::tree::Expression;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Adds a column, or replaces the one of that name.
    Let { name: String, expression: Expression },
    /// Keeps the rows for which a condition is true.
    Filter(Expression),
}

impl Step {
    pub fn expression(&self) -> &Expression {
        let (Self::Let { expression, .. } | Self::Filter(expression)) = self;
        expression
    }

    /// The same, with a fixed time for `now()`.
    pub fn at(mut self, now: Option<Time>) -> Self {
        let (Self::Let { expression, .. } | Self::Filter(expression)) = &mut self;
        expression.now = now;
        self
    }
}

#[derive(Debug)]
pub struct StepMistake {
    /// The index of the step.
    pub step: usize,
    pub mistake: Mistake,
}

/// A step sees the columns of those before it, and only the rows that passed them.
pub struct Program {
    fields: Vec<Field>,
    code: Code,
    tasks: Vec<Task>,
    /// The index of each field that a step sets, in order, with where its values are.
    outputs: Vec<(usize, Slot)>,
    /// The start of each step's expression, for messages.
    texts: Vec<String>,
    text_orderings: usize,
}

pub struct Evaluated {
    /// The rows that passed all filters and did not fail. `None` if all did.
    pub kept: Option<Vec<u32>>,
    /// The values of the kept rows for each field that a step sets, by its index in [`Program::fields`], ascending.
    pub computed: Vec<(usize, Column)>,
    /// One for each row that failed, ascending.
    pub problems: Vec<Problem>,
}

impl Program {
    pub fn compile(steps: &[Step], input: &[Field], zone: &TimeZone) -> Result<Self, StepMistake> {
        let mut binder = Binder::new(input, zone);
        for (index, step) in steps.iter().enumerate() {
            binder.add_step(index, step).map_err(|mistake| StepMistake { step: index, mistake })?;
        }
        let bound = binder.finish();
        Ok(Self {
            tasks: schedule(&bound.code, &bound.roots, &bound.outputs),
            fields: bound.fields,
            code: bound.code,
            outputs: bound.outputs,
            texts: steps.iter().map(|step| shortened(step.expression().text())).collect(),
            text_orderings: bound.text_orderings,
        })
    }

    /// The input's fields, with those that the steps replace or add.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// How many comparisons order text by its bytes. If a column's widening raises this, numbers or times have come to
    /// be ordered as text. A column that has had only nulls counts as text, since no row has been ordered by it.
    pub fn text_orderings(&self) -> usize {
        self.text_orderings
    }

    /// The table's columns must fit the types of the input's fields.
    pub fn run(&self, table: &Table) -> Evaluated {
        Evaluation::new(&self.code, table).run(&self.tasks, &self.outputs, &self.texts)
    }
}
