//! Works out instructions a column at a time.
//!
//! A loop over machine words does every row, and gives up if any would fail. The rows that matter are then done one by
//! one, which tells the bad ones from the others.

mod arithmetic;
mod cast;
mod compare;
mod kernels;
mod lanes;
mod operation;
mod vector;

use std::borrow::Cow;
use std::rc::Rc;

use millrace_data::{Column, OwnedValue, Problem, Table, Value};
use millrace_sdk::bulk;

pub use compare::ValueSet;
pub use vector::Truth;

use crate::functions::Scratch;
use crate::instruction::{Code, Operation, Slot};
use crate::program::Evaluated;
use crate::schedule::Task;
use operation::Rows;
use vector::Vector;

/// Dead rows are taken out once fewer than one row in this many is live. Until then, copying costs more than it saves.
const SPARSE: usize = 4;

pub struct Evaluation<'a> {
    code: &'a Code,
    table: &'a Table,
    /// The table's rows that vectors stand for, if not all.
    selection: Option<Vec<u32>>,
    /// Whether each of those has passed every filter so far, and not failed.
    live: Vec<bool>,
    live_count: usize,
    /// By slot.
    results: Vec<Option<Rc<Vector<'a>>>>,
    scratch: Scratch,
    problems: Vec<Problem>,
}

impl<'a> Evaluation<'a> {
    pub fn new(code: &'a Code, table: &'a Table) -> Self {
        Self {
            code,
            table,
            selection: None,
            live: vec![true; table.len()],
            live_count: table.len(),
            results: vec![None; code.instructions.len()],
            scratch: Scratch::new(&code.zone),
            problems: Vec::new(),
        }
    }

    /// `texts` has each step's expression.
    pub fn run(mut self, tasks: &[Task], outputs: &[(usize, Slot)], texts: &[String]) -> Evaluated {
        for task in tasks {
            match *task {
                Task::Compute { slot, step } => {
                    if self.live_count * SPARSE < self.live.len() {
                        self.drop_dead_rows();
                    }
                    self.results[slot.0] = Some(self.compute(slot, &texts[step]));
                }
                Task::Filter(slot) => self.filter(slot),
                Task::Release(slot) => self.results[slot.0] = None,
            }
        }
        if self.live_count < self.live.len() {
            self.drop_dead_rows();
        }
        let results = Vec::from_iter(outputs.iter().map(|&(_, slot)| self.results[slot.0].clone()));
        self.results.clear();
        let columns = outputs.iter().zip(results).map(|(&(field, slot), result)| (field, self.output(slot, result)));
        let computed = columns.collect();
        self.problems.sort_unstable_by_key(|problem| problem.index);
        Evaluated { kept: self.selection, computed, problems: self.problems }
    }

    fn result(&self, slot: Slot) -> Rc<Vector<'a>> {
        self.results[slot.0].clone().expect("a result is scheduled before its uses, and released after them")
    }

    fn input(&self, field: usize) -> Cow<'a, Column> {
        let column = &self.table.columns[field];
        self.selection.as_ref().map_or(Cow::Borrowed(column), |rows| Cow::Owned(column.take(rows)))
    }

    fn output(&self, slot: Slot, result: Option<Rc<Vector>>) -> Column {
        if let Operation::Input(field) = self.code[slot].operation {
            return self.input(field).into_owned();
        }
        Rc::unwrap_or_clone(result.expect("an output is never released")).into_column(self.live_count)
    }

    fn compute(&mut self, slot: Slot, text: &str) -> Rc<Vector<'a>> {
        let instruction = &self.code[slot];
        let operands = Vec::from_iter(instruction.operands.iter().map(|&operand| self.result(operand)));
        match &instruction.operation {
            Operation::Input(field) => return Vector::of(self.input(*field)).into(),
            Operation::Constant(index) => return Vector::Constant(self.code.constants[*index].get()).into(),
            Operation::Cast(target) if cast::is_needless(&operands[0], &target.0) => return operands[0].clone(),
            _ => {}
        }
        let guard = instruction.guard.map(|guard| self.result(guard));
        let guard = guard.as_ref().map(|guard| guard.truths(self.live.len()));
        let mut rows = Rows::new(&self.live, guard.as_deref(), &mut self.scratch);
        let result = rows.apply(self.code, &instruction.operation, &Vec::from_iter(operands.iter().map(Rc::as_ref)));
        let failures = rows.failures;
        if !instruction.is_lenient {
            for (row, cause) in failures {
                self.reject(row, format!("in `{text}`: {cause}"));
            }
        }
        result.into()
    }

    /// The row must be live.
    fn reject(&mut self, row: usize, message: String) {
        self.live[row] = false;
        self.live_count -= 1;
        self.problems.push(Problem { index: self.selection.as_ref().map_or(row as u32, |rows| rows[row]), message });
    }

    fn filter(&mut self, condition: Slot) {
        let condition = self.result(condition);
        let truths = condition.truths(self.live.len());
        // Counted in bytes, sixteen of which are added at once.
        const BLOCK: usize = 240;
        self.live_count = 0;
        for (live, truths) in self.live.chunks_mut(BLOCK).zip(truths.chunks(BLOCK)) {
            let mut count = 0u8;
            for (live, &truth) in live.iter_mut().zip(truths) {
                *live &= truth == Truth::True;
                count = count.wrapping_add(u8::from(*live));
            }
            self.live_count += usize::from(count);
        }
    }

    fn drop_dead_rows(&mut self) {
        let kept = live_rows(&self.live, self.live_count);
        for result in self.results.iter_mut().flatten() {
            *result = result.take(&kept).into();
        }
        self.live = vec![true; kept.len()];
        self.selection = Some(match &self.selection {
            Some(rows) => bulk::gather(rows, &kept),
            None => kept,
        });
    }
}

/// A block in which all rows are live, or none, takes one test.
fn live_rows(live: &[bool], count: usize) -> Vec<u32> {
    const BLOCK: usize = 32;
    let (mut rows, mut found) = (vec![0; count + BLOCK], 0);
    for (first, block) in (0..).step_by(BLOCK).zip(live.chunks(BLOCK)) {
        let slots = &mut rows[found..][..BLOCK];
        let in_block = usize::from(block.iter().map(|&is_live| u8::from(is_live)).fold(0, u8::wrapping_add));
        if in_block == BLOCK {
            slots.iter_mut().zip(first..).for_each(|(slot, row)| *slot = row);
        } else if in_block > 0 {
            let mut next = 0;
            for (&is_live, row) in block.iter().zip(first..) {
                slots[next % BLOCK] = row;
                next += usize::from(is_live);
            }
        }
        found += in_block;
    }
    rows.truncate(count);
    rows
}

/// The result of an operation on constants, unless it fails.
pub fn fold(code: &Code, operation: &Operation, constants: &[Value]) -> Option<OwnedValue> {
    let operands = Vec::from_iter(constants.iter().map(|&value| Vector::Constant(value)));
    let mut scratch = Scratch::new(&code.zone);
    let mut rows = Rows::new(&[true], None, &mut scratch);
    let result = rows.apply(code, operation, &Vec::from_iter(&operands));
    rows.failures.is_empty().then(|| result.get(0).into())
}
