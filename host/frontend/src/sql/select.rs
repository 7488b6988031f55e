//! One `SELECT`, clause by clause in the order in which they apply.

use anyhow::Result;
use millrace_plan::logical::{Operation, Ordered, OrderedTask, Read, Rename};
use sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, GroupByExpr, GroupByWithModifier, Ident, OrderByExpr, Select, SelectFlavor,
    SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::bind::{Names, as_names, is_over};
use super::expression::{as_count, as_field, call_of, conjuncts, field, fields_of, has_part, text};
use super::from::{FromClause, UNNEST};
use super::grouping_sets::is_grouping;
use super::query::Sort;
use super::relation::{Output, Relation};
use super::scope::{Scope, is_named};
use super::source::start;
use super::subquery::is_subquery;
use super::window::Windows;

const MOST_COLUMNS: usize = 10_000;

/// The bound expressions that come after `WHERE`.
pub struct Clauses {
    /// Each with its name.
    pub items: Vec<(String, Expr)>,
    /// Each set of expressions that the rows are grouped by. Empty unless they are grouped.
    pub sets: Vec<Vec<Expr>>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub distinct_on: Option<Vec<Expr>>,
    pub sort: Sort,
}

impl Clauses {
    /// Those that are worked out once the groups have been filtered.
    fn late(&mut self) -> impl Iterator<Item = &mut Expr> {
        let items = self.items.iter_mut().map(|(_, value)| value);
        let keys = self.distinct_on.iter_mut().flatten().chain(self.sort.iter_mut().map(|key| &mut key.field));
        items.chain(&mut self.qualify).chain(keys)
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Expr> {
        let items = self.items.iter_mut().map(|(_, value)| value);
        let keys = self
            .sets
            .iter_mut()
            .chain(&mut self.distinct_on)
            .flatten()
            .chain(self.sort.iter_mut().map(|key| &mut key.field));
        items.chain(&mut self.having).chain(&mut self.qualify).chain(keys)
    }
}

impl Planner<'_, '_> {
    pub fn check_clauses(&self, select: &Select) -> Result<()> {
        self.source.refuse(
            select.select_token.0.span.start,
            [
                ("TOP", select.top.is_some()),
                ("EXCLUDE", select.exclude.is_some()),
                ("INTO", select.into.is_some()),
                ("LATERAL VIEW", !select.lateral_views.is_empty()),
                ("PREWHERE", select.prewhere.is_some()),
                ("CONNECT BY", !select.connect_by.is_empty()),
                ("CLUSTER BY", !select.cluster_by.is_empty()),
                ("DISTRIBUTE BY", !select.distribute_by.is_empty()),
                ("SORT BY", !select.sort_by.is_empty()),
                ("AS STRUCT or VALUE", select.value_table_mode.is_some()),
                (
                    "SELECT with a modifier or a hint",
                    select.select_modifiers.is_some() || !select.optimizer_hints.is_empty(),
                ),
                ("FROM before SELECT", select.flavor != SelectFlavor::Standard),
            ],
        )
    }

    /// Also returns what to sort it by. `may_be_early` if its rows go straight to an output.
    pub fn select(&mut self, select: &Select, order: &[OrderByExpr], may_be_early: bool) -> Result<(Output, Sort)> {
        self.check_clauses(select)?;
        let mut from = self.from(select, None)?;
        let clauses = self.bind_clauses(select, order, &mut from)?;
        self.apply_clauses(select, order, (from.relation, from.windows), clauses, may_be_early)
    }

    /// All that follows `WHERE`.
    pub fn apply_clauses(
        &mut self,
        select: &Select,
        order: &[OrderByExpr],
        (mut relation, windows): (Relation, Windows),
        mut clauses: Clauses,
        may_be_early: bool,
    ) -> Result<(Output, Sort)> {
        let place = select.select_token.0.span.start;
        let is_distinct = select.distinct == Some(Distinct::Distinct);
        let mut sets = std::mem::take(&mut clauses.sets);
        if !sets.is_empty() {
            let mut having = clauses.having.take();
            let is_row_by_row = !is_distinct && clauses.distinct_on.is_none();
            let results = Vec::from_iter(clauses.late().chain(&mut having));
            let has = |test: fn(&Expr) -> bool| results.iter().any(|result| has_part(result, test));
            let is_last =
                is_row_by_row && !has(|part| is_over(part) || is_subquery(part) || call_of(UNNEST, part).is_some());
            if sets.len() > 1 || has(is_grouping) {
                self.group_by_sets(&mut relation, windows, sets, results, place)?;
            } else {
                self.group(&mut relation, windows, sets.remove(0), results, may_be_early && is_last, place)?;
            }
            self.filter(&mut relation, having.as_ref().map_or(Vec::new(), conjuncts))?;
        } else {
            self.assign_windows(&mut relation, windows)?;
        }
        self.functions_over_rows(&mut relation, clauses.late().collect())?;
        self.filter(&mut relation, clauses.qualify.as_ref().map_or(Vec::new(), conjuncts))?;
        self.unnest_in_list(&mut relation, clauses.late().collect())?;
        if let Some(keys) = &clauses.distinct_on {
            // The keys are the same in all the rows among which one is chosen.
            let mut sort = clauses.sort.clone();
            sort.retain(|key| keys.iter().all(|own| text(own) != text(&key.field)));
            let arrangement = self.arrange(&mut relation, keys, &sort)?;
            self.keep_numbered(&mut relation, arrangement, 0, Some(1))?;
        }

        let mut columns = Vec::new();
        for (name, value) in &clauses.items {
            columns.push(Rename { source: self.compute(&mut relation, value, Some(name))?, name: name.clone() });
        }
        relation.unlisted.clear();
        let mut output = Output { relation, columns };
        if is_distinct {
            self.distinct(&mut output, self.source.find("DISTINCT", place))?;
            for (key, written) in clauses.sort.iter_mut().zip(order) {
                let index = clauses.items.iter().position(|(_, value)| text(value) == text(&key.field));
                let index = index.ok_or_else(|| {
                    self.source.error(start(&written.expr), "with DISTINCT, ORDER BY takes only what is selected")
                })?;
                key.field = field(&output.columns[index].source);
            }
        }
        Ok((output, clauses.sort))
    }

    pub fn bind_clauses(&mut self, select: &Select, order: &[OrderByExpr], from: &mut FromClause) -> Result<Clauses> {
        let group_window = self.group_window(select, from)?;
        let scope = &from.scope;
        let names = Names { windows: &select.named_window, group_window: group_window.as_ref(), ..Names::of(scope) };
        let mut items = Vec::new();
        for item in &select.projection {
            items.extend(self.items(item, Names { may_unnest: true, ..names })?);
            if items.len() > MOST_COLUMNS {
                return Err(self.source.error(start(item), format!("the query has over {MOST_COLUMNS} columns")));
            }
        }
        let sets = self.groups(select, &items, Names { aliases: &items, ..names })?;

        // Where a column cannot be meant, since it is not grouped by, an alias of its name is.
        let is_grouped_column = |name: &str| {
            let column = sets.first().and_then(|_| scope.find(&[Ident::new(name)]).ok().flatten());
            column.is_some_and(|column| sets.iter().flatten().any(|group| text(group) == text(&column)))
        };
        let aliases = Vec::from_iter(items.iter().filter(|(name, _)| !is_grouped_column(name)).cloned());
        let is_grouped = !sets.is_empty()
            || select.having.is_some()
            || items.iter().any(|(_, value)| has_part(value, |part| self.is_aggregate(part)));
        let later = Names { aliases: &aliases, aliases_win: is_grouped, ..names };
        let having = select.having.as_ref().map(|having| self.bind(having, later)).transpose()?;
        if let Some(having) = &having {
            self.refuse_calls(having, is_over, "OVER cannot be in HAVING; use QUALIFY")?;
        }
        let qualify = select.qualify.as_ref().map(|qualify| self.bind(qualify, later)).transpose()?;
        let bind_key = |planner: &mut Self, key: &Expr| match planner.column_for(key, &items, |(name, _)| name)? {
            Some((_, value)) => planner.repeat(value),
            None => planner.bind(key, later),
        };
        let mut sort = Vec::new();
        for key in order {
            let bound = bind_key(self, &key.expr)?;
            sort.push(self.sort_key(key, bound)?);
        }
        let distinct_on = match &select.distinct {
            Some(Distinct::On(keys)) => Some(keys.iter().map(|key| bind_key(self, key)).collect::<Result<_>>()?),
            _ => None,
        };
        let mut clauses = Clauses { items, sets, having, qualify, distinct_on, sort };
        let needs_groups = is_grouped
            || clauses.late().any(|late| has_part(late, |part| self.is_aggregate(part) || is_grouping(part)));
        if needs_groups && clauses.sets.is_empty() {
            clauses.sets.push(Vec::new());
        }
        Ok(clauses)
    }

    /// What one entry of the select list stands for.
    pub fn items(&mut self, item: &SelectItem, names: Names) -> Result<Vec<(String, Expr)>> {
        let (name, expression) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (alias.value.clone(), expr),
            SelectItem::UnnamedExpr(expr) => (default_name(expr, names.scope, self.is_for_flink()), expr),
            SelectItem::Wildcard(options) => return self.wildcard(None, options, names.scope),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                if let [part] = &name.0[..] =>
            {
                return self.wildcard(part.as_ident(), options, names.scope);
            }
            other => return Err(self.source.error(start(other), format!("`{other}` is not supported"))),
        };
        Ok(vec![(name, self.bind(expression, names)?)])
    }

    fn wildcard(
        &mut self,
        table: Option<&Ident>,
        options: &WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<(String, Expr)>> {
        let place = options.wildcard_token.0.span.start;
        self.source.refuse(
            place,
            [
                ("ILIKE", options.opt_ilike.is_some()),
                ("REPLACE", options.opt_replace.is_some()),
                ("RENAME", options.opt_rename.is_some()),
                ("AS after *", options.opt_alias.is_some()),
            ],
        )?;
        let mut columns = Vec::from_iter(scope.columns_of(table).filter(|column| column.is_listed));
        if columns.is_empty()
            && let Some(table) = table
        {
            return Err(self.source.explain(scope.unknown(&[table.clone(), table.clone()])));
        }
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excepted = options
            .opt_except
            .iter()
            .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
        let excluded =
            excluded.iter().map(|name| Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident().cloned())));
        for names in excluded.chain(excepted.map(|name| vec![name.clone()])) {
            let (before, owner) = (columns.len(), names.len().checked_sub(2).map(|at| &names[at]));
            let is_owner =
                |own: &Option<String>| owner.is_none_or(|owner| own.as_ref().is_some_and(|own| is_named(owner, own)));
            columns.retain(|column| {
                !(is_owner(&column.table) && names.last().is_some_and(|name| is_named(name, &column.name)))
            });
            if columns.len() == before {
                return Err(self.source.explain(scope.unknown(&names)));
            }
        }
        if columns.is_empty() {
            return Err(self.source.error(place, "there is no column to select"));
        }
        for column in &columns {
            if let Some((node, field)) = column.scanned.clone()
                && let Operation::Read(read @ Read { listed: Some(_), .. }) = &mut self.node(node).operation
            {
                read.starred.push(field);
            }
        }
        let at_star = |mut value: Expr| {
            if let Expr::Identifier(name) = &mut value {
                name.span = options.wildcard_token.0.span;
            }
            value
        };
        Ok(columns.into_iter().map(|column| (column.name.clone(), at_star(column.value.clone()))).collect())
    }

    /// The sets to group by, which are none without `GROUP BY`.
    fn groups(&mut self, select: &Select, items: &[(String, Expr)], names: Names) -> Result<Vec<Vec<Expr>>> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
        let each = |keys: &[Expr]| keys.iter().map(|key| vec![key.clone()]).collect();
        let mut sets = match (&select.group_by, &modifiers[..]) {
            (GroupByExpr::All(_), []) => {
                let is_key =
                    |value: &&Expr| !has_part(value, |part| self.looks_past_row(part)) && !fields_of(value).is_empty();
                return Ok(vec![items.iter().map(|(_, value)| value).filter(is_key).cloned().collect()]);
            }
            (GroupByExpr::Expressions(written, _), []) if written.is_empty() => Vec::new(),
            (GroupByExpr::Expressions(written, _), []) => self.sets_of(written)?,
            (GroupByExpr::Expressions(written, _), [GroupByWithModifier::Rollup]) => {
                self.sets_of(&[Expr::Rollup(each(written))])?
            }
            (GroupByExpr::Expressions(written, _), [GroupByWithModifier::Cube]) => {
                self.sets_of(&[Expr::Cube(each(written))])?
            }
            (_, [.., modifier]) => {
                return Err(self
                    .source
                    .error(self.source.find("GROUP", start(select)), format!("{modifier} is not supported here")));
            }
        };
        for key in sets.iter_mut().flatten() {
            let numbered = if as_count(key).is_some() { self.column_for(key, items, |(name, _)| name)? } else { None };
            *key = match numbered {
                Some((_, value)) => self.repeat(value)?,
                None => self.bind(key, names)?,
            };
            let is_refused = |part: &Expr| self.looks_past_row(part) || call_of(UNNEST, part).is_some();
            self.refuse_calls(key, is_refused, "this cannot be in GROUP BY")?;
        }
        Ok(sets)
    }

    /// On live input, a row is given when it first comes, unless it can wait for its time to pass.
    pub fn distinct(&mut self, Output { relation, columns }: &mut Output, place: Location) -> Result<()> {
        let mut values = Vec::from_iter(columns.iter().map(|column| field(&column.source)));
        if relation.is_live && !self.may_change(relation) && !values.iter().any(|value| relation.can_be_time(value)) {
            let ordered = Ordered {
                partition: columns.iter().map(|column| column.source.clone()).collect(),
                time_leads: true,
                is_by_time: false,
                sort: Vec::new(),
                latest_first: false,
                has_no_watermark: !relation.is_timed,
                top: None,
                highest_rank: None,
                is_for_one_time: false,
                task: OrderedTask::Dedup { span: None, passes_nulls: false },
            };
            return self.append(relation, "sql", Operation::Ordered(ordered)).map(drop);
        }
        self.group(relation, Default::default(), values.clone(), values.iter_mut().collect(), false, place)?;
        for (column, value) in columns.iter_mut().zip(&values) {
            column.source = as_field(value).unwrap_or_default().into();
        }
        Ok(())
    }
}

/// A column keeps its name, and anything else is named as it is written. Flink names a path by its last part.
fn default_name(expression: &Expr, scope: &Scope, is_for_flink: bool) -> String {
    let Some(mut names) = as_names(super::expression::bare(expression)) else { return expression.to_string() };
    let is_element =
        |table: &Ident| scope.columns_of(Some(table)).any(|column| is_named(table, &column.name) && column.has_paths);
    if names.len() > 1 && scope.has_table(&names[0]) && !is_element(&names[0]) {
        names.remove(0);
    }
    if is_for_flink {
        names.drain(..names.len() - 1);
    }
    let spelled = scope.columns.iter().find(|column| names.len() == 1 && column.name == names[0].value);
    let spelled =
        spelled.or_else(|| scope.columns.iter().find(|column| names.len() == 1 && is_named(&names[0], &column.name)));
    spelled.map_or_else(
        || Vec::from_iter(names.iter().map(|name| name.value.as_str())).join("."),
        |column| column.name.clone(),
    )
}
