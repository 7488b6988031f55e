//! The order in which tables are joined. It is that in which they are written, unless that would hold the largest in
//! memory, or pair a table with all the rows before it although a later one has an equality with those.

use std::collections::BTreeSet;
use std::ops::Range;

use millrace_arithmetic::join::JoinKind;
use sqlparser::ast::{BinaryOperator as Binary, Expr};

use super::{Item, Rows, owners};
use crate::sql::Source;
use crate::sql::expression::{bare, conjuncts};
use crate::sql::join_condition::common_to_branches;
use crate::sql::relation::Relation;
use crate::sql::scope::Scope;

/// A condition that reads several tables, by their indexes as written.
struct Link {
    tables: BTreeSet<usize>,
    is_equality: bool,
}

impl Item {
    fn can_move(&self) -> bool {
        matches!(self.rows, Rows::Table(_)) && self.terms.kind == JoinKind::Inner && self.as_of.is_none()
    }
}

/// The first table streams past the others, which are held. This one should, if it is not the first already.
fn largest(items: &[Item], source: &Source) -> Option<usize> {
    /// For less, rows may as well keep the order of the first table.
    const LEAST_SAVED: u64 = 1 << 20;
    // Only the first table can give fields that are not among its columns.
    let is_reached_into = |table: &Relation| table.path_roots.iter().any(|root| source.has_path_from(root));
    let bytes = |item: &Item| match &item.rows {
        Rows::Table(table) if item.can_move() && !table.is_live && !table.is_timed && !is_reached_into(table) => {
            table.scan.as_ref().filter(|scan| !scan.is_pipe).map(|scan| scan.bytes)
        }
        _ => None,
    };
    let sizes = Vec::from_iter(items.iter().map_while(bytes));
    let (index, &most) = sizes.iter().enumerate().max_by_key(|(_, bytes)| **bytes)?;
    (most >= sizes[0] + LEAST_SAVED).then_some(index)
}

/// `condition` is that of `WHERE`. If the script is given, the order depends on the files as they are now.
pub(super) fn reorder(items: &mut Vec<Item>, condition: Option<&Expr>, scope: &Scope, script: Option<&Source>) {
    if let Some(index) = script.and_then(|source| largest(items, source)) {
        items[..=index].rotate_right(1);
        let conditions = std::mem::take(&mut items[0].terms.conditions);
        items[index].terms.conditions.extend(conditions);
        place_conditions(items, 1..index + 1, scope);
    }
    let mut start = 1;
    while start < items.len() {
        let end = (start..items.len()).find(|&index| !items[index].can_move()).unwrap_or(items.len());
        reorder_run(items, start..end, condition, scope);
        start = end + 1;
    }
}

fn reorder_run(items: &mut Vec<Item>, run: Range<usize>, condition: Option<&Expr>, scope: &Scope) {
    let own = items[run.clone()].iter().flat_map(|item| item.terms.conditions.clone());
    let conditions = own.chain(condition.into_iter().flat_map(conjuncts));
    let link = |condition: Expr| {
        let is_equality =
            matches!(bare(&condition), Expr::BinaryOp { op: Binary::Eq, .. } | Expr::IsNotDistinctFrom(..));
        Some(Link { tables: owners(items, &condition, scope).filter(|tables| tables.len() > 1)?, is_equality })
    };
    let links = Vec::from_iter(
        conditions.flat_map(|condition| [common_to_branches(&condition), vec![condition]].concat()).filter_map(link),
    );
    let order = chosen_order(items, run.clone(), &links);
    if order.is_sorted() {
        return;
    }
    let mut moved = Vec::from_iter(items.drain(run.clone()).map(Some));
    items.splice(run.start..run.start, order.iter().filter_map(|index| moved[index - run.start].take()));
    place_conditions(items, run, scope);
}

/// Gives each condition of some inner joins to the first at which all its tables are there.
fn place_conditions(items: &mut [Item], run: Range<usize>, scope: &Scope) {
    let conditions =
        Vec::from_iter(items[run.clone()].iter_mut().flat_map(|item| std::mem::take(&mut item.terms.conditions)));
    for condition in conditions {
        let last = owners(items, &condition, scope).map_or(run.end - 1, |tables| tables.last().copied().unwrap_or(0));
        items[last.max(run.start)].terms.conditions.push(condition);
    }
}

fn chosen_order(items: &[Item], run: Range<usize>, links: &[Link]) -> Vec<usize> {
    let relation = |index: usize| if let Rows::Table(relation) = &items[index].rows { Some(relation) } else { None };
    let is_single = |index: usize| relation(index).is_some_and(|relation| relation.has_one_row_at_most);
    let is_timed = |index: &usize| relation(*index).is_some_and(|relation| relation.is_timed);
    let mut joined = BTreeSet::from_iter(0..run.start);
    let mut left = Vec::from_iter(run);
    let mut order = Vec::new();
    while let Some(&next) = left.first() {
        let links_of = |table: usize| {
            let joined = &joined;
            links.iter().filter(move |link| {
                link.tables.contains(&table)
                    && link.tables.iter().all(|other| *other == table || joined.contains(other))
            })
        };
        let has_equality = |table: &usize| links_of(*table).any(|link| link.is_equality);
        let may_be_bounded = links_of(next).any(|link| link.tables.iter().all(is_timed));
        let stays = is_single(next) || joined.iter().all(|&table| is_single(table)) || may_be_bounded;
        let at = if stays { 0 } else { left.iter().position(has_equality).unwrap_or(0) };
        joined.insert(left[at]);
        order.push(left.remove(at));
    }
    order
}
