//! What stands around a `SELECT`: `WITH`, `ORDER BY` and `LIMIT`.

use anyhow::Result;
use millrace_arithmetic::ordered::SortKey;
use millrace_plan::logical::{Operation, Ordered, OrderedTask};
use sqlparser::ast::{Expr, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, SetExpr, With};

use super::Planner;
use super::expression::{as_count, field};
use super::relation::{Output, Relation};
use super::scope::is_named;
use super::source::start;

/// A sort key of bound expressions.
pub type Sort = Vec<SortKey<Expr>>;

impl Planner<'_, '_> {
    /// `is_outermost` if its rows go straight to an output.
    pub fn query(&mut self, query: &Query, is_outermost: bool) -> Result<Output> {
        let depth = self.common.len();
        let order = self.begin_query(query)?;
        let (offset, limit) = self.stretch(query)?;
        let is_sliced = !order.is_empty() || offset > 0 || limit.is_some();
        let (mut output, sort) = match &*query.body {
            SetExpr::Select(select) => self.select(select, order, is_outermost && !is_sliced)?,
            body => {
                let output = self.set(body)?;
                let column = |key: &OrderByExpr| {
                    let found = self.column_for(&key.expr, &output.columns, |column| &column.name)?;
                    let column = found.ok_or_else(|| {
                        self.source.error(start(&key.expr), "after a UNION, ORDER BY takes a column's name or number")
                    })?;
                    self.sort_key(key, field(&column.source))
                };
                let sort = order.iter().map(column).collect::<Result<_>>()?;
                (output, sort)
            }
        };
        if is_sliced {
            self.slice(&mut output.relation, &sort, (offset, limit))?;
        }
        self.common.truncate(depth);
        Ok(output)
    }

    /// Checks its clauses, and plans the tables of its `WITH`, which the caller must forget. Returns its `ORDER BY`.
    pub fn begin_query<'q>(&mut self, query: &'q Query) -> Result<&'q [OrderByExpr]> {
        let place = start(query);
        self.source.refuse(
            place,
            [
                ("FOR", !query.locks.is_empty() || query.for_clause.is_some()),
                ("SETTINGS", query.settings.is_some()),
                ("FORMAT", query.format_clause.is_some()),
                ("|>", !query.pipe_operators.is_empty()),
                ("INTERPOLATE", query.order_by.as_ref().is_some_and(|order| order.interpolate.is_some())),
            ],
        )?;
        if let Some(with) = &query.with {
            self.with(with)?;
        }
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(OrderByKind::Expressions(order)) => order,
            Some(OrderByKind::All(_)) => {
                return Err(self.source.error(self.source.find("ORDER", place), "ORDER BY ALL is not supported"));
            }
        };
        Ok(order)
    }

    fn with(&mut self, with: &With) -> Result<()> {
        self.source.refuse(with.with_token.0.span.start, [("RECURSIVE", with.recursive)])?;
        for table in &with.cte_tables {
            let mut output = self.query(&table.query, false)?;
            self.apply_alias(&mut output, &table.alias)?;
            // Others may come to use it.
            output.relation.numbering = None;
            output.relation.open_chain = None;
            self.common.push((table.alias.name.value.clone(), output));
        }
        Ok(())
    }

    /// The item of the select list that an expression gives the number or the name of, if it does.
    pub fn column_for<'c, C>(
        &self,
        key: &Expr,
        columns: &'c [C],
        name_of: impl Fn(&C) -> &String,
    ) -> Result<Option<&'c C>> {
        match (as_count(key), key) {
            (Some(number), _) => match columns.get((number as usize).wrapping_sub(1)) {
                None => Err(self
                    .source
                    .error(start(key), format!("there is no column {number}; the select list has {}", columns.len()))),
                column => Ok(column),
            },
            (None, Expr::Identifier(name)) => Ok(columns.iter().find(|column| is_named(name, name_of(column)))),
            _ => Ok(None),
        }
    }

    /// Nulls come last unless it says otherwise.
    pub fn sort_key(&self, key: &OrderByExpr, bound: Expr) -> Result<SortKey<Expr>> {
        let has_operator = matches!(key.options.sort, Some(OrderBySort::Using(_)));
        self.source.refuse(start(&key.expr), [("USING", has_operator), ("WITH FILL", key.with_fill.is_some())])?;
        let (is_descending, nulls_come_first) =
            (key.options.sort == Some(OrderBySort::Desc), key.options.nulls_first == Some(true));
        Ok(SortKey { field: bound, is_descending, nulls_come_first })
    }

    /// Gives the keys fields. Also answers whether the order is that of the rows' times, which on live input it
    /// makes it if it can.
    pub fn order(&mut self, relation: &mut Relation, sort: &Sort) -> Result<(Vec<SortKey<String>>, bool)> {
        let mut keys = Vec::new();
        for key in sort {
            let name = self.compute(relation, &key.field, None)?;
            keys.push(key.of(name));
        }
        let rising = keys.first().filter(|key| !key.is_descending);
        let Some((name, link)) = rising.and_then(|key| Some((&key.field, relation.facts.of_field(&key.field)?))) else {
            return Ok((keys, false));
        };
        let can_be_time = relation.is_live && !link.may_be_null && link.span.lowest.is_some();
        if can_be_time && !link.tells_time() {
            self.take_time_from(relation, &field(name), "ORDER BY", false)?;
        }
        Ok((keys, link.tells_time() || can_be_time))
    }

    /// How many rows are passed over, and the most that are given.
    pub fn stretch(&self, query: &Query) -> Result<(u64, Option<u64>)> {
        let place = start(query);
        let count = |expression: &Expr| {
            as_count(expression).ok_or_else(|| self.source.error(start(expression), "expected a whole number of rows"))
        };
        let (offset, limit) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                self.source.refuse(place, [("LIMIT BY", !limit_by.is_empty())])?;
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
        };
        let mut limit = limit.map(count).transpose()?;
        if let Some(fetch) = &query.fetch {
            self.source.refuse(
                place,
                [("TIES", fetch.with_ties), ("PERCENT", fetch.percent), ("FETCH with LIMIT", limit.is_some())],
            )?;
            limit = Some(fetch.quantity.as_ref().map_or(Ok(1), count)?);
        }
        Ok((offset.map_or(Ok(0), count)?, limit))
    }

    fn slice(&mut self, relation: &mut Relation, sort: &Sort, (offset, limit): (u64, Option<u64>)) -> Result<()> {
        let (mut keys, by_time) = self.order(relation, sort)?;
        if by_time {
            keys.remove(0);
        }
        let keeps_current = relation.is_live && !by_time && !keys.is_empty();
        let ordered = Ordered {
            partition: Vec::new(),
            time_leads: by_time || keys.is_empty(),
            is_by_time: by_time,
            sort: keys,
            latest_first: false,
            has_no_watermark: relation.is_live && !relation.is_timed,
            top: limit.map(|limit| offset.saturating_add(limit).try_into().unwrap_or(usize::MAX)),
            highest_rank: None,
            is_for_one_time: false,
            task: OrderedTask::Slice { offset, limit },
        };
        let node = self.append(relation, "sql", Operation::Ordered(ordered))?;
        self.node(node).keeps_current = keeps_current;
        relation.has_one_row_at_most |= limit.is_some_and(|limit| limit <= 1);
        Ok(())
    }
}
