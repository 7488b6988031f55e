//! `FROM` and `WHERE`: the tables of a query, joined from the left, with each condition applied as early as it may be.

mod lateral;
mod order;
mod pushdown;
mod table;
mod unnest;
mod using;
mod written;

use std::collections::BTreeSet;

use anyhow::Result;
use millrace_arithmetic::join::{JoinKind, RIGHT};
use pushdown::push_down;
use sqlparser::ast::{
    BinaryOperator as Binary, Expr, Ident, JoinConstraint, Select, TableFactor, TableVersion, TableWithJoins,
};
use sqlparser::tokenizer::Location;
pub use table::{default_alias, scope_of};
pub use unnest::UNNEST;
use written::{JoinClause, Written};

use super::Planner;
use super::as_of::{AsOf, AsOfTerms};
use super::bind::Names;
use super::expression::{bare, boolean, conjuncts, fields_of, has_part};
use super::join::Terms;
use super::relation::Relation;
use super::scope::{Column, Scope};
use super::source::start;
use super::subquery::is_subquery;
use super::window::Windows;

pub struct FromClause<'o> {
    pub relation: Relation,
    pub scope: Scope<'o>,
    pub windows: Windows,
    /// The conditions that read the query around it.
    pub correlated: Vec<Expr>,
}

/// A table, and how it joins those before it.
struct Item {
    rows: Rows,
    /// Its fields. An element's have its name in front.
    fields: BTreeSet<String>,
    terms: Terms,
    as_of: Option<AsOfTerms>,
    /// The conditions that apply to it before the join, and to all the rows after it.
    before: Vec<Expr>,
    after: Vec<Expr>,
}

enum Rows {
    Table(Relation),
    Elements { array: Expr, element: String, ordinality: Option<String> },
    Lateral(Box<lateral::Lateral>),
}

#[derive(Clone, Copy, PartialEq)]
enum TablePosition {
    /// Its window may wait to be grouped by.
    Only,
    First,
    /// Its fields will stand beside those of earlier tables, or of the query around it.
    AfterOthers,
}

impl Planner<'_, '_> {
    /// With `outer`, it is that of a subquery which may read the query around it.
    pub fn from<'o>(&mut self, select: &Select, outer: Option<&'o Scope<'o>>) -> Result<FromClause<'o>> {
        self.joined(&select.from, select.selection.as_ref(), outer, outer.is_some())
    }

    /// `is_beside_others` if its fields will stand beside those of other tables.
    fn joined<'o>(
        &mut self,
        tables: &[TableWithJoins],
        condition: Option<&Expr>,
        outer: Option<&'o Scope<'o>>,
        is_beside_others: bool,
    ) -> Result<FromClause<'o>> {
        let (written, mut scope) = (self.flatten(tables)?, Scope::default());
        let (mut items, mut windows) = (Vec::new(), Windows::default());
        for table in &written {
            let position = if is_beside_others || !items.is_empty() {
                TablePosition::AfterOthers
            } else if written.len() == 1 {
                TablePosition::Only
            } else {
                TablePosition::First
            };
            items.push(self.item(table, position, &mut scope, outer, &mut windows)?);
        }
        if items.is_empty() {
            items.push(Item::new(
                Rows::Table(self.one_row()?),
                BTreeSet::new(),
                Terms::new(JoinKind::Inner, Vec::new(), Location::empty()),
            ));
        }
        scope.outer = outer;
        let condition =
            condition.map(|condition| self.bind_plain(condition, Names::of(&scope), "WHERE")).transpose()?;
        let mut correlated = if outer.is_some() { self.take_correlated(&mut items, &scope)? } else { Vec::new() };
        // A job must resume with the plan that it was saved with.
        let by_size = self.catalog.builder().job.options.checkpoint.is_none();
        order::reorder(&mut items, condition.as_ref(), &scope, by_size.then_some(self.source));
        let mut last = Vec::new();
        for condition in condition.iter().flat_map(conjuncts) {
            let fields = fields_of(&condition);
            let owners = owners(&items, &condition, &scope);
            let mut bounds = windows.pending.iter().flat_map(|window| &window.bounds);
            let reads_bounds =
                bounds.any(|bound| fields.contains(bound) || self.subqueries_may_read(&condition, bound));
            match owners {
                None => correlated.push(condition),
                Some(_) if reads_bounds => windows.conditions.push(condition),
                Some(_) if has_part(&condition, is_subquery) => last.push(condition),
                Some(owners) => last.extend(push_down(&mut items, condition, &owners)),
            }
        }
        let mut relation = self.join_all(items)?;
        self.filter(&mut relation, last)?;
        Ok(FromClause { relation, scope, windows, correlated })
    }

    /// Takes out the conditions of joins that read the query around them.
    fn take_correlated(&self, items: &mut [Item], scope: &Scope) -> Result<Vec<Expr>> {
        let mut correlated = Vec::new();
        for index in 0..items.len() {
            let conditions = std::mem::take(&mut items[index].terms.conditions);
            let (own, outer): (Vec<_>, Vec<_>) =
                conditions.into_iter().partition(|condition| owners(&items[..=index], condition, scope).is_some());
            let is_as_where = items[index].terms.kind == JoinKind::Inner
                && items[index..].iter().all(|item| !item.terms.kind.keeps_unmatched(RIGHT));
            if let Some(condition) = outer.first().filter(|_| !is_as_where) {
                return Err(self.source.error(
                    start(condition),
                    "the condition of this join cannot read the query around it; only an inner join's can",
                ));
            }
            items[index].terms.conditions = own;
            correlated.extend(outer);
        }
        Ok(correlated)
    }

    /// Plans a table, and adds its columns to the scope.
    fn item(
        &mut self,
        written: &Written,
        position: TablePosition,
        scope: &mut Scope,
        outer: Option<&Scope>,
        windows: &mut Windows,
    ) -> Result<Item> {
        let place = start(written.factor);
        let JoinClause { kind, constraint, as_of, is_as_of } = self.join_clause(written.join, place)?;
        let (rows, own) = match written.factor {
            factor if let Some(elements) = unnest::as_elements(factor) => {
                self.elements(factor, elements, kind, scope)?
            }
            TableFactor::Derived { lateral: true, subquery, alias, sample: None } if !scope.columns.is_empty() => {
                self.lateral(subquery, alias.as_ref(), scope)?
            }
            factor @ TableFactor::Derived { .. } => {
                self.tables_before.push(Scope { columns: scope.columns.clone(), ..Scope::default() });
                let rows = self.table_rows(factor, position, windows);
                self.tables_before.pop();
                rows?
            }
            factor => self.table_rows(factor, position, windows)?,
        };
        if let Some(table) = own
            .columns
            .first()
            .and_then(|column| column.table.as_ref())
            .filter(|table| scope.has_table(&Ident::new(*table)))
        {
            return Err(self
                .source
                .error(place, format!("two tables here are named `{table}`; give one another name with AS")));
        }
        let fields = own.fields();
        let version = self.version_of(written, kind, scope)?;
        let looks_ahead =
            |condition: &Expr| matches!(bare(condition), Expr::BinaryOp { op: Binary::Lt | Binary::LtEq, .. });
        if is_as_of || as_of.is_some_and(looks_ahead) {
            // Such a join may pass on only the fields that are known by now.
            scope.columns.iter_mut().for_each(|column| column.has_paths = false);
        }
        let before = scope.clone();
        let mut conditions = self.add_columns(scope, own, constraint, kind)?;
        if let (true, Some(Expr::BinaryOp { op, .. })) = (is_as_of, conditions.last_mut()) {
            *op = Binary::GtEq;
        }
        let with_outer = Scope { columns: scope.columns.clone(), outer, is_open: false };
        if let Some(JoinConstraint::On(condition)) = constraint {
            conditions = conjuncts(&self.bind_plain(condition, Names::of(&with_outer), "ON")?);
        }
        let spelling = match (as_of, version) {
            (Some(condition), _) => {
                Some(AsOf::Matched(self.bind_plain(condition, Names::of(scope), "MATCH_CONDITION")?))
            }
            (None, Some(time)) => Some(AsOf::Version(time)),
            (None, None) => is_as_of.then_some(AsOf::InCondition),
        };

        let as_of = spelling.map(|spelling| AsOfTerms {
            spelling,
            is_outer: kind != JoinKind::Inner,
            left_fields: before.fields(),
        });
        self.source.refuse(
            place,
            [("An ASOF JOIN with this kind of table", as_of.is_some() && !matches!(rows, Rows::Table(_)))],
        )?;
        if kind.only_filters() {
            *scope = before;
        }
        let terms = Terms::new(if as_of.is_some() { JoinKind::AsOf } else { kind }, conditions, place);
        Ok(Item { as_of, ..Item::new(rows, fields, terms) })
    }

    /// The time of a table's `FOR SYSTEM_TIME AS OF`.
    fn version_of(&mut self, written: &Written, kind: JoinKind, scope: &Scope) -> Result<Option<Expr>> {
        let TableFactor::Table { name, version: Some(TableVersion::ForSystemTimeAsOf(time)), .. } = written.factor
        else {
            return Ok(None);
        };
        let place = self.source.find("FOR", start(name));
        if scope.columns.is_empty() || !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            return Err(self.source.error(place, "FOR SYSTEM_TIME goes on the right side of a JOIN or a LEFT JOIN"));
        }
        // Flink takes each earlier answer of a view for a version, but here a view has only its final rows.
        if name.0.first().and_then(|part| part.as_ident()).is_some_and(|name| self.is_view(name)) {
            return Err(self.source.error(
                place,
                "FOR SYSTEM_TIME takes no view; name the table itself, each of whose rows is a version of its key",
            ));
        }
        self.bind_plain(time, Names::of(scope), "FOR SYSTEM_TIME").map(Some)
    }

    fn join_all(&mut self, items: Vec<Item>) -> Result<Relation> {
        let mut joined: Option<Relation> = None;
        for Item { rows, fields, mut terms, as_of, before, mut after } in items {
            if terms.kind == JoinKind::Inner {
                after.extend(terms.conditions.extract_if(.., |condition| has_part(condition, is_subquery)));
            }
            let mut relation = match (joined, rows) {
                (None, Rows::Table(mut first)) => {
                    first.is_grouped = false;
                    self.filter(&mut first, before)?;
                    first
                }
                (Some(mut left), Rows::Table(mut right)) => {
                    // The join itself knows best where these go, unless they would then decide who is unmatched.
                    if terms.kind == JoinKind::Inner {
                        terms.conditions.extend(before)
                    } else {
                        self.filter(&mut right, before)?
                    }
                    match as_of {
                        Some(as_of) => self.as_of_join(&mut left, right, &fields, terms, as_of)?,
                        None => self.join(&mut left, right, &fields, terms)?,
                    }
                    left
                }
                (left, Rows::Lateral(lateral)) => {
                    let mut left = left.map_or_else(|| self.one_row(), Ok)?;
                    after.extend(before);
                    self.join_lateral(&mut left, *lateral, terms)?;
                    left
                }
                (left, Rows::Elements { array, element, ordinality }) => {
                    let mut left = left.map_or_else(|| self.one_row(), Ok)?;
                    let keeps_empty = terms.kind == JoinKind::Left;
                    if keeps_empty {
                        terms.conditions.retain(|condition| *bare(condition) != boolean(true));
                        self.source.refuse(
                            terms.place,
                            [("LEFT JOIN UNNEST with a condition other than ON true", !terms.conditions.is_empty())],
                        )?;
                    }
                    self.unnest(&mut left, &array, element, ordinality, keeps_empty)?;
                    after.splice(..0, terms.conditions.into_iter().chain(before));
                    left
                }
            };
            self.filter(&mut relation, after)?;
            joined = Some(relation);
        }
        Ok(joined.unwrap_or_default())
    }
}

impl Item {
    fn new(rows: Rows, fields: BTreeSet<String>, terms: Terms) -> Self {
        Self { rows, fields, terms, as_of: None, before: Vec::new(), after: Vec::new() }
    }

    fn has(&self, name: &str, scope: &Scope) -> bool {
        let is_root = |column: &Column| column.has_at_path(name) && fields_of(&column.value).is_subset(&self.fields);
        self.fields.contains(name) || scope.columns.iter().any(is_root)
    }
}

/// The indexes of the items that a condition reads. `None` if it also reads the query around them.
fn owners(items: &[Item], condition: &Expr, scope: &Scope) -> Option<BTreeSet<usize>> {
    fields_of(condition).iter().map(|name| items.iter().rposition(|item| item.has(name, scope))).collect()
}
