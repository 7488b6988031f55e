//! Subqueries in expressions, each of which becomes a join.

use std::collections::BTreeSet;

use anyhow::Result;
use millrace_arithmetic::join::JoinKind;
use sqlparser::ast::{BinaryOperator as Binary, Expr, Ident, InTarget, Query, Spanned, UnaryOperator};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::dependent::{Cardinality, Dependent, Outer};
use super::expression::{
    all_of, any_of, bare, binary, boolean, call, call_of, case, enclosed, field, fields_of, has_part, is_null, not,
    null, replace,
};
use super::join::Terms;
use super::relation::Relation;
use super::scope::{Column, Scope};

#[derive(Clone)]
pub struct Subquery {
    query: Query,
    form: Form,
    is_negated: bool,
    /// Those of the query around it.
    columns: Vec<Column>,
    place: Location,
}

#[derive(Clone, PartialEq)]
enum Form {
    Value,
    Exists,
    /// Whether its operand compares so with any row. `IN` is `= ANY`.
    Any(Binary),
}

/// In a bound expression, a subquery is its number with its operands in a `row`, in a form that SQL here has no other
/// use for.
pub fn is_subquery(expression: &Expr) -> bool {
    matches!(expression, Expr::Named { .. })
}

fn opposite(operator: &Binary) -> Option<Binary> {
    let pairs = [[Binary::Eq, Binary::NotEq], [Binary::Lt, Binary::GtEq], [Binary::Gt, Binary::LtEq]];
    pairs
        .into_iter()
        .find_map(|[one, other]| if *operator == one { Some(other) } else { (*operator == other).then_some(one) })
}

/// Rows that each outer row is tested against.
#[derive(Clone)]
struct Probe {
    rows: Relation,
    fields: BTreeSet<String>,
    conditions: Vec<Expr>,
}

impl Planner<'_, '_> {
    /// If an expression is a subquery, keeps that for when its rows have been planned.
    pub fn set_subquery_aside(&mut self, expression: &mut Expr, scope: &Scope) {
        let (query, form, is_negated, operand) = match &*expression {
            Expr::Subquery(query) => (query, Form::Value, false, None),
            Expr::Exists { subquery, negated } => (subquery, Form::Exists, *negated, None),
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                (query, Form::Any(Binary::Eq), *negated, Some(expr))
            }
            Expr::AnyOp { left, compare_op, right, .. }
                if let Expr::Subquery(query) = bare(right)
                    && opposite(compare_op).is_some() =>
            {
                (query, Form::Any(compare_op.clone()), false, Some(left))
            }
            Expr::AllOp { left, compare_op, right }
                if let Expr::Subquery(query) = bare(right)
                    && let Some(opposite) = opposite(compare_op) =>
            {
                (query, Form::Any(opposite), true, Some(left))
            }
            _ => return,
        };
        let operands = match operand.map(|operand| &**operand) {
            None => Vec::new(),
            Some(Expr::Tuple(several)) => several.clone(),
            Some(single) => vec![single.clone()],
        };
        let span = query.span();
        let subquery =
            Subquery { query: (**query).clone(), form, is_negated, columns: scope.columns.clone(), place: span.start };
        *expression = Expr::Named {
            expr: call("row", operands).into(),
            name: Ident::with_span(span, self.subqueries.len().to_string()),
        };
        self.subqueries.push(subquery);
    }

    /// With its operands.
    fn subquery(&self, expression: &Expr) -> Option<(&Subquery, Vec<Expr>)> {
        let Expr::Named { expr, name } = expression else { return None };
        Some((
            self.subqueries.get(name.value.parse::<usize>().ok()?)?,
            call_of("row", expr)?.into_iter().cloned().collect(),
        ))
    }

    /// Whether a subquery in a condition has a name in it that the query around it gives to a field.
    pub fn subqueries_may_read(&self, condition: &Expr, field: &str) -> bool {
        has_part(condition, |part| {
            self.subquery(part).is_some_and(|(Subquery { query, columns, .. }, _)| {
                let text = query.to_string().to_lowercase();
                let mut of_field = columns.iter().filter(|column| fields_of(&column.value).contains(field));
                of_field.any(|column| text.contains(&column.name.to_lowercase()))
            })
        })
    }

    /// The `EXISTS` or `IN` that a condition is, with its operands.
    pub fn as_test(&self, condition: &Expr) -> Option<(Subquery, Vec<Expr>)> {
        if let Expr::UnaryOp { op: UnaryOperator::Not, expr } = bare(condition) {
            return self
                .as_test(expr)
                .map(|(test, operands)| (Subquery { is_negated: !test.is_negated, ..test }, operands));
        }
        let (test, operands) = self.subquery(bare(condition)).filter(|(subquery, _)| subquery.form != Form::Value)?;
        Some((test.clone(), operands))
    }

    /// Keeps the rows for which such a condition holds.
    pub fn apply_test(&mut self, relation: &mut Relation, condition: &Expr) -> Result<()> {
        let Some((test, operands)) = self.as_test(condition) else { return Ok(()) };
        let (mut dependent, operands) = self.plan_subquery(relation, &test, operands)?;
        if let Cardinality::Total { .. } = dependent.cardinality {
            let truth = self.truth_of(relation, &test, dependent, &operands)?;
            return self.filter(relation, vec![truth]);
        }
        let unknown = if test.is_negated { self.unknown_probe(&test, &mut dependent, &operands)? } else { None };
        let kind = if test.is_negated { JoinKind::Anti } else { JoinKind::Semi };
        for Probe { rows, fields, conditions } in [probe(&test, dependent, &operands)].into_iter().chain(unknown) {
            self.join(relation, rows, &fields, Terms::new(kind, conditions, test.place))?;
        }
        Ok(())
    }

    /// Also returns its operands, with their own subqueries joined.
    fn plan_subquery(
        &mut self,
        relation: &mut Relation,
        subquery: &Subquery,
        operands: Vec<Expr>,
    ) -> Result<(Dependent, Vec<Expr>)> {
        let operands = operands.into_iter().map(|operand| self.with_subqueries_joined(relation, operand));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        // What a grouped query has not kept cannot be read.
        let mut scope = Scope { columns: subquery.columns.clone(), ..Scope::default() };
        scope.columns.retain(|column| {
            !relation.is_grouped || fields_of(&column.value).iter().all(|name| relation.facts.0.contains_key(name))
        });
        let outer = Outer { scope: &scope, rows: Some(relation), needs_keys: subquery.form == Form::Value };
        let dependent = self.dependent(&subquery.query, outer)?;
        let message = match (&subquery.form, operands.len()) {
            (Form::Exists, _) => None,
            (Form::Any(operator), 2..) if *operator != Binary::Eq => {
                Some("a row of several values can only be IN a subquery".into())
            }
            (_, count) if dependent.columns.len() == count.max(1) => None,
            (_, ..2) => Some("this subquery must give one column".into()),
            (_, count) => Some(format!("this subquery must give {count} columns")),
        };
        message.map_or(Ok((dependent, operands)), |message: String| Err(self.source.error(subquery.place, message)))
    }

    /// The rows that make a comparison null where none makes it true. `None` for `EXISTS`, which is never null.
    fn unknown_probe(
        &mut self,
        test: &Subquery,
        dependent: &mut Dependent,
        operands: &[Expr],
    ) -> Result<Option<Probe>> {
        let Form::Any(operator) = &test.form else { return Ok(None) };
        let mut probe = Probe {
            rows: dependent.relation.branch(),
            fields: dependent.fields.clone(),
            conditions: dependent.conditions.clone(),
        };
        let values = Vec::from_iter(dependent.columns.iter().map(|(_, value)| value.clone()));
        let has_null = |parts: &[Expr]| any_of(parts.iter().cloned().map(is_null)).unwrap_or_else(null);
        let has_key =
            probe.conditions.is_empty() && values.iter().all(|value| fields_of(value).is_subset(&probe.fields));
        // A null operand may be unknown beside any row, and any other only beside a null. As a key, that is quick to find.
        if has_key {
            let is_for_null = self.fresh("is for null");
            let mut nulls = probe.rows.branch();
            self.filter(&mut nulls, vec![has_null(&values)])?;
            self.define(&mut nulls, &is_for_null, &boolean(false))?;
            self.define(&mut probe.rows, &is_for_null, &boolean(true))?;
            probe.rows.unite(nulls);
            let key = Expr::IsNotDistinctFrom(enclosed(has_null(operands)).into(), field(&is_for_null).into());
            probe.conditions.push(key);
            probe.fields.insert(is_for_null);
        }
        if !has_key || values.len() > 1 {
            probe.conditions.extend(all_of(comparisons(operator, operands, dependent)).map(is_null));
        }
        Ok(Some(probe))
    }

    /// Adds a field that says whether a row has a match. Those that have, and those that have not, are two branches.
    fn mark(
        &mut self,
        relation: &mut Relation,
        Probe { mut rows, fields, conditions }: Probe,
        place: Location,
    ) -> Result<Expr> {
        let name = self.fresh("has match");
        let mut unmatched = relation.branch();
        for (branch, kind) in [(&mut *relation, JoinKind::Semi), (&mut unmatched, JoinKind::Anti)] {
            self.join(branch, rows.branch(), &fields, Terms::new(kind, conditions.clone(), place))?;
            self.define(branch, &name, &boolean(kind == JoinKind::Semi))?;
        }
        relation.unite(unmatched);
        Ok(field(&name))
    }

    /// The value of an `EXISTS` or an `IN`.
    fn truth_of(
        &mut self,
        relation: &mut Relation,
        test: &Subquery,
        mut dependent: Dependent,
        operands: &[Expr],
    ) -> Result<Expr> {
        let truth = if let Cardinality::Total { is_present } = &dependent.cardinality {
            let compared = if let Form::Any(operator) = &test.form {
                comparisons(operator, operands, &dependent)
            } else {
                Vec::new()
            };
            let truth = all_of([(**is_present).clone()].into_iter().chain(compared)).unwrap_or_else(null);
            self.join_values(relation, dependent, test.place)?;
            truth
        } else {
            let unknown = self.unknown_probe(test, &mut dependent, operands)?;
            let has_match = self.mark(relation, probe(test, dependent, operands), test.place)?;
            match unknown {
                None => has_match,
                Some(unknown) => {
                    let is_unknown = self.mark(relation, unknown, test.place)?;
                    case(has_match, boolean(true), Some(case(not(is_unknown), boolean(false), None)))
                }
            }
        };
        Ok(enclosed(if test.is_negated { not(truth) } else { truth }))
    }

    fn join_values(&mut self, relation: &mut Relation, dependent: Dependent, place: Location) -> Result<()> {
        let terms = Terms::new(JoinKind::Left, dependent.conditions, place);
        self.join(relation, dependent.relation, &dependent.fields, terms)
    }

    /// Gives every row the value of each subquery in an expression, and puts that in its place.
    pub fn with_subqueries_joined(&mut self, relation: &mut Relation, mut expression: Expr) -> Result<Expr> {
        replace(&mut expression, &mut |part| {
            let Some((subquery, operands)) =
                self.subquery(part).map(|(subquery, operands)| (subquery.clone(), operands))
            else {
                return Ok(None);
            };
            let (mut dependent, operands) = self.plan_subquery(relation, &subquery, operands)?;
            let value = if subquery.form == Form::Value {
                if let Cardinality::Any = dependent.cardinality {
                    self.require_one_row(&mut dependent, subquery.place)?;
                }
                let (_, value) = dependent.columns.remove(0);
                self.join_values(relation, dependent, subquery.place)?;
                value
            } else {
                self.truth_of(relation, &subquery, dependent, &operands)?
            };
            // What totals of no rows are may have subqueries of its own.
            self.with_subqueries_joined(relation, value).map(Some)
        })?;
        Ok(expression)
    }
}

fn comparisons(operator: &Binary, operands: &[Expr], dependent: &Dependent) -> Vec<Expr> {
    let pairs = operands.iter().zip(&dependent.columns);
    pairs.map(|(operand, (_, value))| binary(operand.clone(), operator.clone(), value.clone())).collect()
}

/// The rows that make a test true.
fn probe(test: &Subquery, dependent: Dependent, operands: &[Expr]) -> Probe {
    let compared =
        if let Form::Any(operator) = &test.form { comparisons(operator, operands, &dependent) } else { Vec::new() };
    Probe { rows: dependent.relation, fields: dependent.fields, conditions: [dependent.conditions, compared].concat() }
}
