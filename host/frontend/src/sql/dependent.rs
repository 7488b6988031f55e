//! A subquery that may read the query around it, as rows that can be joined to those of that query.
//!
//! What it does with several rows, such as grouping them, it must do for each outer row apart. So its rows get keys:
//! the inner sides of its equalities with outer rows, or else copies of all the outer values that it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use anyhow::Result;
use millrace_arithmetic::join::{JoinKind, LEFT, RIGHT};
use millrace_plan::logical::Rename;
use sqlparser::ast::{
    BinaryOperator as Binary, Distinct, Expr, Function, GroupByExpr, Query, Select, SelectItem, SetExpr, WindowType,
    visit_expressions_mut,
};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::bind::{Names, ReadsOuter, is_over};
use super::expression::{
    binary, boolean, call, call_of, case, enclosed, field, fields_of, has_part, null, number, replace, string,
};
use super::from::{FromClause, UNNEST};
use super::join::Terms;
use super::join_condition::Sides;
use super::relation::{Output, Relation};
use super::scope::Scope;
use super::select::Clauses;
use super::source::start;
use super::subquery::is_subquery;

/// The query around a subquery.
pub struct Outer<'o> {
    pub scope: &'o Scope<'o>,
    /// `None` if they have not been planned yet.
    pub rows: Option<&'o mut Relation>,
    /// The subquery's rows will be grouped, so its conditions must read nothing of them but keys.
    pub needs_keys: bool,
}

pub struct Dependent {
    pub relation: Relation,
    pub fields: BTreeSet<String>,
    /// Each with its name. They may read the outer row too.
    pub columns: Vec<(String, Expr)>,
    /// They tell the rows that belong to an outer row.
    pub conditions: Vec<Expr>,
    pub cardinality: Cardinality,
}

/// How many rows an outer row has.
pub enum Cardinality {
    Any,
    AtMostOne,
    /// It has totals even of no rows, which the columns give after a left join. `HAVING` may take them away.
    Total {
        is_present: Box<Expr>,
    },
}

/// A field of the subquery's rows, and the condition that ties it to the outer row.
struct Key {
    field: String,
    tie: Box<dyn Fn(Expr) -> Expr>,
}

impl Planner<'_, '_> {
    pub fn dependent(&mut self, query: &Query, outer: Outer) -> Result<Dependent> {
        let level = self.enclosing.len();
        self.enclosing.push(Scope { columns: outer.scope.columns.clone(), ..Scope::default() });
        let depth = self.common.len();
        let planned = self.plan_dependent(query, outer, level);
        self.common.truncate(depth);
        self.enclosing.truncate(level);
        planned
    }

    fn plan_dependent(&mut self, query: &Query, outer: Outer, level: usize) -> Result<Dependent> {
        let is_plain = |select: &&Select| !outer.needs_keys && (select.distinct.is_none() || outer.rows.is_some());
        if let Some(select) = self.plain_select(query).filter(is_plain) {
            let used = self.used.clone();
            match self.plain(select, outer.scope)? {
                Some(dependent) => return Ok(dependent),
                None => self.used = used,
            }
        }
        let (used, depth) = (self.used.clone(), self.common.len());
        match (self.independent(query), &*query.body) {
            (Err(error), SetExpr::Select(select))
                if error.downcast_ref().is_some_and(|read: &ReadsOuter| read.level == level) =>
            {
                self.used = used;
                self.common.truncate(depth);
                self.keyed(query, select, outer)
            }
            (planned, _) => planned,
        }
    }

    /// The one `SELECT` of a query that only joins and filters.
    fn plain_select<'q>(&self, query: &'q Query) -> Option<&'q Select> {
        let SetExpr::Select(select) = &*query.body else { return None };
        let is_bare = *query
            == Query {
                with: None,
                order_by: None,
                limit_clause: None,
                fetch: None,
                locks: Vec::new(),
                ..query.clone()
            };
        let looks_past_row = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                has_part(expr, |part| self.looks_past_row(part) || call_of(UNNEST, part).is_some())
            }
            _ => false,
        };
        let has_no_groups =
            select.group_by == GroupByExpr::Expressions(Vec::new(), Vec::new()) && select.having.is_none();
        let has_no_more = select.qualify.is_none() && !matches!(select.distinct, Some(Distinct::On(_)));
        (is_bare && has_no_groups && has_no_more && !select.projection.iter().any(looks_past_row)).then_some(select)
    }

    /// Its conditions can be those of the join, unless they have subqueries of their own. `DISTINCT` is left out,
    /// as it makes no difference to `EXISTS` and `IN`.
    fn plain(&mut self, select: &Select, outer: &Scope) -> Result<Option<Dependent>> {
        self.check_clauses(select)?;
        let from = self.from(select, Some(outer))?;
        let items = select.projection.iter().map(|item| self.items(item, Names::of(&from.scope)));
        let columns = items.collect::<Result<Vec<_>>>()?.concat();
        if from.correlated.iter().chain(columns.iter().map(|(_, value)| value)).any(|part| has_part(part, is_subquery))
        {
            return Ok(None);
        }
        let fields = from.scope.fields();
        Ok(Some(Dependent {
            relation: from.relation,
            fields,
            columns,
            conditions: from.correlated,
            cardinality: Cardinality::Any,
        }))
    }

    fn independent(&mut self, query: &Query) -> Result<Dependent> {
        let taken = self.used.clone();
        let mut output = self.query(query, false)?;
        self.set_apart(&mut output, Some("subquery"), &taken)?;
        Ok(Dependent::of(output))
    }

    fn keyed(&mut self, query: &Query, select: &Select, outer: Outer) -> Result<Dependent> {
        let place = start(query);
        let order = self.begin_query(query)?;
        self.check_clauses(select)?;
        let mut from = self.from(select, Some(outer.scope))?;
        let mut clauses = self.bind_clauses(select, order, &mut from)?;
        let (offset, limit) = self.stretch(query)?;
        let is_sliced = offset > 0 || limit.is_some();
        let has_totals = clauses.sets.iter().any(Vec::is_empty);
        let has_more = clauses.sets.len() > 1
            || offset > 0
            || limit == Some(0)
            || clauses.all().any(|part| has_part(part, is_over));
        self.source.refuse(
            place,
            [("This clause after totals, in a subquery that reads the query around it,", has_totals && has_more)],
        )?;
        let of_no_rows = has_totals.then(|| self.totals_of_no_rows(&mut clauses));

        let keys = match self.keys_by_equality(&mut from, &mut clauses)? {
            Some(keys) => keys,
            None => self.keys_by_value(&mut from, &mut clauses, outer.rows, place)?,
        };
        let width = clauses.items.len();
        add_keys(&mut clauses, &keys);
        let FromClause { relation, windows, correlated, .. } = from;
        let (mut output, sort) = self.apply_clauses(select, order, (relation, windows), clauses, false)?;
        if is_sliced && !has_totals {
            let partition = Vec::from_iter(output.columns[width..].iter().map(|key| field(&key.source)));
            let arrangement = self.arrange(&mut output.relation, &partition, &sort)?;
            self.keep_numbered(&mut output.relation, arrangement, offset, limit)?;
        }
        let renames = Vec::from_iter(output.columns.iter().map(|column| Rename {
            source: column.source.clone(),
            name: self.fresh(&format!("subquery.{}", column.name)),
        }));
        output.columns.iter_mut().zip(&renames).for_each(|(column, renamed)| column.source.clone_from(&renamed.name));
        self.rename(&mut output.relation, renames)?;
        let mut dependent = Dependent::of(output);
        let own_keys = dependent.columns.split_off(width);
        dependent.conditions =
            keys.iter().zip(own_keys).map(|(key, (_, own))| (key.tie)(own)).chain(correlated).collect();
        if limit.is_some_and(|limit| limit <= 1) {
            dependent.cardinality = Cardinality::AtMostOne;
        }
        if let Some(of_no_rows) = of_no_rows {
            let is_matched = Expr::IsNotNull(dependent.columns[width - 1].1.clone().into());
            for ((_, value), otherwise) in dependent.columns.iter_mut().zip(of_no_rows) {
                *value = case(is_matched.clone(), value.clone(), Some(otherwise));
            }
            dependent.cardinality = Cardinality::Total { is_present: dependent.columns.remove(width - 1).1.into() };
        }
        Ok(dependent)
    }

    /// Makes a last column of `HAVING`, without which the others are null. Returns what they all are for no rows.
    fn totals_of_no_rows(&self, clauses: &mut Clauses) -> Vec<Expr> {
        let is_present = match clauses.having.take() {
            None => boolean(true),
            Some(having) => {
                clauses.items.iter_mut().for_each(|(_, value)| *value = case(having.clone(), value.clone(), None));
                Expr::IsTrue(enclosed(having).into())
            }
        };
        clauses.items.push(("is present".into(), is_present));
        let mut of_no_rows = |part: &Expr| match part {
            Expr::Function(function) if self.is_aggregate(part) => {
                let counts = matches!(self.built_in(function), Some((_, "count" | "approx_count_distinct", _)));
                Ok::<_, std::convert::Infallible>(Some(if counts { number(0) } else { null() }))
            }
            _ => Ok(None),
        };
        let mut values = Vec::from_iter(clauses.items.iter().map(|(_, value)| value.clone()));
        values.iter_mut().for_each(|value| _ = replace(value, &mut of_no_rows));
        values
    }

    /// `None` if outer rows are read in any other way than by equalities. Conditions on those alone stay in `from`.
    fn keys_by_equality(&mut self, from: &mut FromClause, clauses: &mut Clauses) -> Result<Option<Vec<Key>>> {
        let is_inner = |name: &String| from.owns(name);
        let inner = from.correlated.iter().flat_map(fields_of).filter(is_inner).collect();
        let sides = Sides { right: &inner };
        let is_simple = |condition: &Expr| {
            !has_part(condition, is_subquery)
                && (sides.of(condition) == Some(LEFT) || sides.equality(condition).is_some())
        };
        if !from.correlated.iter().all(is_simple) || !clauses.all().all(|part| fields_of(part).iter().all(is_inner)) {
            return Ok(None);
        }
        let mut keys = Vec::new();
        for condition in std::mem::take(&mut from.correlated) {
            let Some(equality) = sides.equality(&condition) else {
                from.correlated.push(condition);
                continue;
            };
            let field = self.compute(&mut from.relation, &equality.operands[RIGHT], None)?;
            keys.push(Key {
                field,
                tie: Box::new(move |own| binary(equality.operands[LEFT].clone(), Binary::Eq, own)),
            });
        }
        Ok(Some(keys))
    }

    /// Joins the subquery's rows to each different set of the outer values that it reads, and has it read those copies.
    fn keys_by_value(
        &mut self,
        from: &mut FromClause,
        clauses: &mut Clauses,
        outer: Option<&mut Relation>,
        place: Location,
    ) -> Result<Vec<Key>> {
        let Some(outer) = outer else {
            let message = "a LATERAL subquery that groups, numbers or limits its rows can read the tables before it only in equalities of its WHERE";
            return Err(self.source.error(place, message));
        };
        let mut conditions = std::mem::take(&mut from.correlated);
        let read = BTreeSet::from_iter(
            conditions.iter_mut().chain(clauses.all()).flat_map(|part| fields_of(part)).filter(|name| !from.owns(name)),
        );
        let copies =
            BTreeMap::from_iter(read.into_iter().map(|name| (name.clone(), self.fresh(&format!("outer {name}")))));
        let mut relation = outer.branch();
        self.rename(
            &mut relation,
            copies.iter().map(|(source, name)| Rename { source: source.clone(), name: name.clone() }).collect(),
        )?;
        let columns = copies.values().map(|name| Rename { source: name.clone(), name: name.clone() }).collect();
        let mut values = Output { relation, columns };
        self.distinct(&mut values, place)?;
        for part in conditions.iter_mut().chain(clauses.all()) {
            _ = visit_expressions_mut(part, |part| {
                if let Expr::Identifier(name) = part
                    && let Some(copy) = copies.get(&name.value)
                {
                    name.value.clone_from(copy);
                }
                ControlFlow::<()>::Continue(())
            });
        }
        let later = conditions.extract_if(.., |condition| has_part(condition, is_subquery)).collect();
        let inner = std::mem::replace(&mut from.relation, values.relation);
        self.join(&mut from.relation, inner, &from.scope.fields(), Terms::new(JoinKind::Inner, conditions, place))?;
        from.relation.is_grouped = false;
        self.filter(&mut from.relation, later)?;
        let key = |(outer, copy): (String, String)| Key {
            field: copy,
            tie: Box::new(move |own| Expr::IsNotDistinctFrom(field(&outer).into(), own.into())),
        };
        Ok(copies.into_iter().map(key).collect())
    }

    /// Leaves each outer row one row at most, and makes it a bad record if it has had more.
    pub fn require_one_row(&mut self, dependent: &mut Dependent, place: Location) -> Result<()> {
        let keys = BTreeSet::from_iter(
            dependent.conditions.iter().flat_map(fields_of).filter(|name| dependent.fields.contains(name)),
        );
        let mut value = call("first", [dependent.columns[0].1.clone()]);
        let mut count = call("count", []);
        let groups = keys.iter().map(|key| field(key)).collect();
        self.group(&mut dependent.relation, Default::default(), groups, vec![&mut value, &mut count], false, place)?;
        dependent.fields = keys.into_iter().chain(fields_of(&value)).chain(fields_of(&count)).collect();
        let error = call("error", [string("a subquery as a value has more than one row")]);
        dependent.columns[0].1 = case(binary(count, Binary::Gt, number(1)), error, Some(value));
        Ok(())
    }
}

impl Dependent {
    fn of(Output { relation, columns }: Output) -> Self {
        Self {
            fields: columns.iter().map(|column| column.source.clone()).collect(),
            columns: columns.into_iter().map(|column| (column.name, field(&column.source))).collect(),
            conditions: Vec::new(),
            cardinality: if relation.has_one_row_at_most { Cardinality::AtMostOne } else { Cardinality::Any },
            relation,
        }
    }
}

impl FromClause<'_> {
    fn owns(&self, field: &str) -> bool {
        self.scope.owns(field)
            || self.windows.pending.iter().any(|window| window.bounds.iter().any(|bound| bound == field))
    }
}

/// Has every clause that takes rows together keep those of different keys apart, and selects the keys.
fn add_keys(clauses: &mut Clauses, keys: &[Key]) {
    let fields = Vec::from_iter(keys.iter().map(|key| field(&key.field)));
    for part in clauses.all() {
        _ = visit_expressions_mut(part, |part| {
            if let Expr::Function(Function { over: Some(WindowType::WindowSpec(window)), .. }) = part {
                window.partition_by.extend_from_slice(&fields);
            }
            ControlFlow::<()>::Continue(())
        });
    }
    clauses.sets.iter_mut().chain(&mut clauses.distinct_on).for_each(|set| set.extend_from_slice(&fields));
    clauses.items.extend(keys.iter().map(|key| key.field.clone()).zip(fields));
}
