//! What the conditions of a join say of its two sides.

use std::collections::BTreeSet;

use millrace_arithmetic::join::{Bounds, LEFT, RIGHT};
use sql_syntax::parse::{Level, chain};
use sqlparser::ast::{BinaryOperator as Binary, Expr};

use super::expression::{as_count, bare, binary, conjuncts, fields_of, text};
use super::facts::{Facts, fixed_interval};

/// Tells the sides of expressions.
pub struct Sides<'a> {
    pub right: &'a BTreeSet<String>,
}

/// Of an expression of each side, with the left's first.
pub struct Comparison {
    pub operands: [Expr; 2],
    pub operator: Binary,
}

#[derive(Default)]
pub struct TimeBounds {
    /// In milliseconds.
    pub outer: Bounds,
    /// The same, for times that have no finer digits.
    pub in_whole_millis: Bounds,
    /// In nanoseconds, if they are all that the comparison says.
    pub exact: Option<Bounds>,
}

fn mirrored(operator: &Binary) -> Option<Binary> {
    Some(match operator {
        Binary::Eq => Binary::Eq,
        Binary::Lt => Binary::Gt,
        Binary::LtEq => Binary::GtEq,
        Binary::Gt => Binary::Lt,
        Binary::GtEq => Binary::LtEq,
        _ => return None,
    })
}

impl Sides<'_> {
    /// `None` if it reads both, or neither.
    pub fn of(&self, expression: &Expr) -> Option<usize> {
        let sides =
            BTreeSet::from_iter(fields_of(expression).iter().map(|name| usize::from(self.right.contains(name))));
        if sides.len() == 1 { sides.first().copied() } else { None }
    }

    /// The same condition, as comparisons of one side with the other where it can be.
    pub fn untangled(&self, condition: Expr) -> Vec<Expr> {
        if self.of(&condition).is_some() {
            return vec![condition];
        }
        match bare(&condition).clone() {
            Expr::Between { expr, negated: false, low, high } => {
                let ends = [binary((*expr).clone(), Binary::GtEq, *low), binary(*expr, Binary::LtEq, *high)];
                ends.into_iter().flat_map(|end| self.untangled(end)).collect()
            }
            Expr::BinaryOp { left, op, right } if fixed_interval(&right).is_some() && mirrored(&op).is_some() => {
                match chain(bare(&left), Level::Sum) {
                    (times, signs) if signs == [&Binary::Minus] => {
                        vec![binary(times[0].clone(), op, binary(times[1].clone(), Binary::Plus, *right))]
                    }
                    _ => vec![condition],
                }
            }
            _ => vec![condition],
        }
    }

    pub fn equality(&self, condition: &Expr) -> Option<Comparison> {
        self.comparison(condition).filter(|found| found.operator == Binary::Eq)
    }

    /// Takes `IS NOT DISTINCT FROM` for an equality.
    pub fn sameness(&self, condition: &Expr) -> Option<Comparison> {
        let Expr::IsNotDistinctFrom(one, other) = bare(condition) else { return None };
        self.equality(&binary((**one).clone(), Binary::Eq, (**other).clone()))
    }

    pub fn comparison(&self, condition: &Expr) -> Option<Comparison> {
        let Expr::BinaryOp { left, op, right } = bare(condition) else { return None };
        let (first, second, mirror) = (bare(left).clone(), bare(right).clone(), mirrored(op)?);
        match (self.of(left)?, self.of(right)?) {
            (LEFT, RIGHT) => Some(Comparison { operands: [first, second], operator: op.clone() }),
            (RIGHT, LEFT) => Some(Comparison { operands: [second, first], operator: mirror }),
            _ => None,
        }
    }
}

impl Comparison {
    /// One that holds wherever this does, with no constant added to its right side.
    pub fn loosened(self) -> Self {
        let [own, other] = &self.operands;
        let (terms, signs) = chain(bare(other), Level::Sum);
        let (&[field, shift], &[sign]) = (&terms[..], &signs[..]) else { return self };
        if fixed_interval(shift).is_none_or(|millis| millis < 0) && as_count(shift).is_none() {
            return self;
        }
        let (widens, back) = match sign {
            Binary::Plus => (matches!(self.operator, Binary::Lt | Binary::LtEq), Binary::Minus),
            _ => (matches!(self.operator, Binary::Gt | Binary::GtEq), Binary::Plus),
        };
        // This leaves room however the sums are rounded, and gives the left side the type that the sum had.
        let signs = [back.clone(), if widens { back } else { sign.clone() }];
        let own = signs.into_iter().fold(own.clone(), |own, sign| binary(own, sign, shift.clone()));
        Self { operands: [own, bare(field).clone()], operator: self.operator }
    }

    /// What it says of the right row's time minus the left's.
    pub fn bounds(&self, facts: [&Facts; 2]) -> Option<TimeBounds> {
        let left = facts[LEFT].link(&self.operands[LEFT])?;
        let right = facts[RIGHT].link(&self.operands[RIGHT])?;
        let in_least_units = match self.operator {
            Binary::Lt => Bounds { lowest: Some(1), highest: None },
            Binary::LtEq => Bounds { lowest: Some(0), highest: None },
            Binary::Gt => Bounds { lowest: None, highest: Some(-1) },
            Binary::GtEq => Bounds { lowest: None, highest: Some(0) },
            _ => Bounds::exactly(0),
        };
        // One time may be before another in the same millisecond.
        let or_level = in_least_units.around_both(Bounds::exactly(0));
        let shift = left.span.plus(right.span.negated());
        let is_exact = left.offset().is_some() && right.offset().is_some();
        Some(TimeBounds {
            outer: or_level.plus(shift),
            in_whole_millis: in_least_units.plus(shift),
            exact: is_exact.then(|| in_least_units.plus(shift.in_nanos())),
        })
    }
}

/// The conditions that every branch of an `OR` has, and that therefore hold wherever it does.
pub fn common_to_branches(condition: &Expr) -> Vec<Expr> {
    let (branches, _) = chain(bare(condition), Level::Or);
    let [first, others @ ..] = &Vec::from_iter(branches.into_iter().map(conjuncts))[..] else { return Vec::new() };
    let others = Vec::from_iter(others.iter().map(|branch| BTreeSet::from_iter(branch.iter().map(text))));
    first
        .iter()
        .filter(|term| !others.is_empty() && others.iter().all(|branch| branch.contains(&text(term))))
        .cloned()
        .collect()
}
