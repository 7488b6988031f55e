//! Applies one operation to vectors.

use std::borrow::Cow;

use millrace_data::{Column, Value, as_written};

use super::lanes::{Lane, Lanes};
use super::vector::{Encoding, Truth, Vector, Words};
use super::{arithmetic, cast, compare, kernels};
use crate::functions::{self, Call, Outcome, Scratch, Searcher};
use crate::instruction::{Code, Operation};

/// The most bytes that one result may have for a whole table, well below what a column can hold.
const LARGEST_COLUMN: usize = 1 << 30;

/// The rows for which an operation is done.
pub struct Rows<'a> {
    live: &'a [bool],
    guard: Option<&'a [Truth]>,
    scratch: &'a mut Scratch,
    /// Each row that failed, with the cause. Its result is null.
    pub failures: Vec<(usize, String)>,
}

impl<'a> Rows<'a> {
    pub fn new(live: &'a [bool], guard: Option<&'a [Truth]>, scratch: &'a mut Scratch) -> Self {
        Self { live, guard, scratch, failures: Vec::new() }
    }

    fn len(&self) -> usize {
        self.live.len()
    }

    #[inline(always)]
    fn matters(&self, row: usize) -> bool {
        self.live[row] && self.guard.is_none_or(|guard| guard[row] == Truth::True)
    }

    pub fn apply(&mut self, code: &Code, operation: &Operation, operands: &[&Vector]) -> Vector<'static> {
        if let Some(result) = self.by_dictionary(code, operation, operands) {
            return result;
        }
        let rows = self.len();
        match operation {
            Operation::Input(_) | Operation::Constant(_) => unreachable!("an operand is not applied"),
            Operation::And => combine(&operands[0].truths(rows), &operands[1].truths(rows), Truth::min),
            Operation::Or => combine(&operands[0].truths(rows), &operands[1].truths(rows), Truth::max),
            Operation::Not => Vector::Truths(operands[0].truths(rows).iter().map(|truth| truth.opposite()).collect()),
            Operation::Is(sought) => {
                Vector::Truths(operands[0].truths(rows).iter().map(|truth| (truth == sought).into()).collect())
            }
            Operation::IsNull => Vector::Truths(operands[0].nulls(rows)),
            Operation::Merge => self.merge(operands),
            Operation::Call(function) if function.sees_null => self.each_row(operands, function.body),
            _ if operands.iter().any(|operand| operand.is_null()) => Vector::NULL,
            Operation::Compare(comparison) => compare::compare(*comparison, operands[0], operands[1], rows),
            Operation::In(set) => code.sets[*set].test(operands[0], rows),
            Operation::AsWritten => Vector::of(Cow::Owned(match operands[0] {
                Vector::Column(column) => as_written(column).into_owned(),
                other => as_written(&other.clone().into_column(rows)).into_owned(),
            })),
            Operation::Arithmetic(operator) => {
                let is_decimal =
                    |operand: &&Vector| matches!(operand, Vector::Words(Words { encoding: Encoding::Decimal(_), .. }));
                let needs_exact_form = operands.len() > 2 && operands.iter().any(is_decimal);
                let fast =
                    if needs_exact_form { None } else { arithmetic::calculate(*operator, operands[0], operands[1]) };
                fast.unwrap_or_else(|| self.each_known_row(operands, |call| operator.call(call)))
            }
            Operation::Cast(target) => cast::cast(operands[0], &target.0, &code.zone)
                .unwrap_or_else(|| self.each_known_row(operands, |call| functions::cast(call, &target.0))),
            Operation::Search(searcher) => self.search(&code.searchers[*searcher], operands),
            Operation::Call(function) => kernels::call(function.kernel, operands, &code.zone)
                .unwrap_or_else(|| self.each_known_row(operands, function.body)),
        }
    }

    /// Does each entry of a dictionary once, if the other operands are constants and no entry fails.
    fn by_dictionary(&mut self, code: &Code, operation: &Operation, operands: &[&Vector]) -> Option<Vector<'static>> {
        let mut varying = operands.iter().enumerate().filter(|(_, operand)| !matches!(operand, Vector::Constant(_)));
        let (Some((place, Vector::Column(column))), None) = (varying.next(), varying.next()) else { return None };
        let (entries, codes) = column.dictionary().filter(|(entries, codes)| 2 * entries.len() <= codes.len())?;
        let (all, entries) = (vec![true; entries.len()], Vector::Column(Cow::Borrowed(entries)));
        let mut operands = operands.to_vec();
        operands[place] = &entries;
        let mut rows = Rows::new(&all, None, self.scratch);
        let results = rows.apply(code, operation, &operands);
        if rows.failures.is_empty() { results.spread(codes) } else { None }
    }

    /// Like [`each_row`](Self::each_row), but a null operand makes the result null.
    #[inline(always)]
    fn each_known_row(&mut self, operands: &[&Vector], mut body: impl FnMut(&mut Call) -> Outcome) -> Vector<'static> {
        self.each_row(operands, |call| {
            if call.values.iter().any(|value| value.is_null()) { call.give(Value::Null) } else { body(call) }
        })
    }

    #[inline(always)]
    fn each_row(&mut self, operands: &[&Vector], mut body: impl FnMut(&mut Call) -> Outcome) -> Vector<'static> {
        let mut values = vec![Value::Null; operands.len()];
        self.collect(|row, results, scratch| {
            for (value, operand) in values.iter_mut().zip(operands) {
                *value = operand.get(row);
            }
            body(&mut Call { values: &values, results, scratch })
        })
    }

    /// `push` appends the value of a row that matters, or fails.
    #[inline(always)]
    fn collect(&mut self, mut push: impl FnMut(usize, &mut Column, &mut Scratch) -> Outcome) -> Vector<'static> {
        let mut results = Column::with_capacity(self.len());
        for row in 0..self.len() {
            if !self.matters(row) {
                results.push(Value::Null);
                continue;
            }
            let outcome = if results.size() < LARGEST_COLUMN {
                push(row, &mut results, self.scratch)
            } else {
                Err(format!("the results for one batch of records are over {} GiB", LARGEST_COLUMN >> 30))
            };
            if let Err(cause) = outcome {
                self.failures.push((row, cause));
                results.push(Value::Null);
            }
        }
        Vector::of(Cow::Owned(results))
    }

    fn search(&mut self, searcher: &Searcher, operands: &[&Vector]) -> Vector<'static> {
        if searcher.is_test() {
            let test = |row| match operands[0].get(row) {
                Value::Text(text) if self.matters(row) => searcher.is_match(text).into(),
                _ => Truth::Null,
            };
            return Vector::Truths((0..self.len()).map(test).collect());
        }
        let mut places = None;
        self.each_known_row(operands, |call| searcher.call(call, &mut places))
    }

    fn merge(&mut self, operands: &[&Vector]) -> Vector<'static> {
        let rows = self.len();
        let known = operands.as_chunks().0.iter().filter(|[_, values]| !values.is_null());
        let arms = Vec::from_iter(known.map(|&[condition, values]| Arm { taken: condition.truths(rows), values }));
        if let Some(merged) = merge_words(&arms, rows) {
            return merged;
        }
        let mut chosen = vec![u8::MAX; rows];
        for (index, arm) in (0..).zip(&arms) {
            for (chosen, &taken) in chosen.iter_mut().zip(&*arm.taken) {
                *chosen = if taken == Truth::True { index } else { *chosen };
            }
        }
        if let Some(merged) = merge_constants(&arms, &chosen) {
            return merged;
        }
        self.collect(|row, results, _| {
            results.push(arms.get(usize::from(chosen[row])).map_or(Value::Null, |arm| arm.values.get(row)));
            Ok(())
        })
    }
}

#[inline(always)]
fn combine(left: &[Truth], right: &[Truth], both: impl Fn(Truth, Truth) -> Truth) -> Vector<'static> {
    Vector::Truths(left.iter().zip(right).map(|(&left, &right)| both(left, right)).collect())
}

struct Arm<'a> {
    taken: Cow<'a, [Truth]>,
    values: &'a Vector<'a>,
}

/// `None` unless all the values are short texts that are written out.
fn merge_constants(arms: &[Arm], chosen: &[u8]) -> Option<Vector<'static>> {
    let constant = |arm: &Arm<'_>| if let Vector::Constant(Value::Text(_)) = arm.values { Some(()) } else { None };
    arms.iter().try_for_each(constant)?;
    let entries = Column::from_iter(arms.iter().map(|arm| arm.values.get(0)).chain([Value::Null]));
    let codes = Vec::from_iter(chosen.iter().map(|&arm| i64::from(arm).min(arms.len() as i64)));
    Vector::Column(Cow::Owned(entries)).spread(&codes)
}

/// `None` unless all the values are words of one encoding.
fn merge_words(arms: &[Arm], rows: usize) -> Option<Vector<'static>> {
    let all = arms.iter().map(|arm| Lanes::of(arm.values)).collect::<Option<Vec<_>>>()?;
    let encoding = all.first()?.encoding;
    if all.iter().any(|lanes| lanes.encoding != encoding) {
        return None;
    }
    let mut words = vec![0; rows];
    let mut valid = vec![false; rows];
    for (arm, lanes) in arms.iter().zip(&all) {
        match &lanes.lane {
            Lane::Each(each) => put(&mut words, &arm.taken, each.iter().copied()),
            Lane::Same(word) => put(&mut words, &arm.taken, std::iter::repeat(*word)),
        }
        match lanes.valid {
            Some(each) => put(&mut valid, &arm.taken, each.iter().copied()),
            None => put(&mut valid, &arm.taken, std::iter::repeat(true)),
        }
    }
    let is_complete = valid.iter().fold(true, |all, &is_valid| all & is_valid);
    Some(Vector::of_words(encoding, words, (!is_complete).then_some(valid)))
}

/// Without a branch, since which arm a row takes is hard to predict.
#[inline(always)]
fn put<T: Copy>(merged: &mut [T], taken: &[Truth], values: impl Iterator<Item = T>) {
    for ((merged, &taken), value) in merged.iter_mut().zip(taken).zip(values) {
        *merged = std::hint::select_unpredictable(taken == Truth::True, value, *merged);
    }
}
