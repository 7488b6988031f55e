//! `ROLLUP`, `CUBE` and `GROUPING SETS`: the rows are grouped by each set, and the results united.

use std::collections::BTreeMap;

use anyhow::Result;
use millrace_plan::logical::Rename;
use sqlparser::ast::Expr;
use sqlparser::tokenizer::Location;

use super::Planner;
use super::expression::{arguments, name_of, null, number, replace, text};
use super::relation::{Output, Relation};
use super::source::start;
use super::window::Windows;
use crate::builder::field_for;

/// The names of the function that tells which expressions a row is not grouped by.
pub const GROUPING: [&str; 2] = ["grouping", "grouping_id"];
const MOST_SETS: usize = 256;

pub fn is_grouping(expression: &Expr) -> bool {
    matches!(expression, Expr::Function(function) if GROUPING.contains(&name_of(function).as_str()))
}

impl Planner<'_, '_> {
    /// The sets that the entries of a `GROUP BY` stand for together.
    pub fn sets_of(&self, entries: &[Expr]) -> Result<Vec<Vec<Expr>>> {
        let mut sets = vec![Vec::new()];
        for entry in entries {
            let own = match entry {
                Expr::Rollup(parts) => {
                    (0..=parts.len().min(MOST_SETS)).rev().map(|count| parts[..count].concat()).collect()
                }
                Expr::Cube(parts) => {
                    let chosen = |mask: usize| {
                        (0..).zip(parts).filter(move |(bit, _)| mask >> bit & 1 == 1).flat_map(|(_, part)| part.clone())
                    };
                    (0..1 << parts.len().min(MOST_SETS.ilog2() as usize + 1))
                        .rev()
                        .map(|mask| chosen(mask).collect())
                        .collect()
                }
                Expr::GroupingSets(own) => own.clone(),
                Expr::Tuple(together) => vec![together.clone()],
                single => vec![vec![single.clone()]],
            };
            if sets.len() * own.len() > MOST_SETS {
                return Err(self.source.error(start(entry), format!("this makes over {MOST_SETS} sets to group by")));
            }
            match &own[..] {
                [only] => sets.iter_mut().for_each(|set| set.extend_from_slice(only)),
                _ => sets = sets.iter().flat_map(|set| own.iter().map(|more| [&set[..], more].concat())).collect(),
            }
        }
        Ok(sets)
    }

    /// Like [`group`](Self::group).
    pub fn group_by_sets(
        &mut self,
        relation: &mut Relation,
        windows: Windows,
        sets: Vec<Vec<Expr>>,
        mut results: Vec<&mut Expr>,
        place: Location,
    ) -> Result<()> {
        let groups = BTreeMap::from_iter(sets.iter().flatten().map(|group| (text(group), group.clone())));
        let mut wanted = groups.clone();
        for call in self.aggregate_calls(&mut results)?.into_iter().map(Expr::Function) {
            wanted.insert(text(&call), call);
        }
        for result in &mut results {
            replace(result, &mut |part| {
                anyhow::Ok(is_grouping(part).then(|| wanted.entry(text(part)).or_insert(part.clone()).clone()))
            })?;
        }
        let mut united: Option<Output> = None;
        for set in sets {
            let is_in_set = |group: &Expr| set.iter().any(|own| text(own) == text(group));
            let in_this_set = |(name, value): (&String, &Expr)| match value {
                _ if groups.contains_key(name) => Ok(if is_in_set(value) { value.clone() } else { null() }),
                Expr::Function(function) if is_grouping(value) => arguments(function)
                    .into_iter()
                    .try_fold(0u128, |bits, group| {
                        if !groups.contains_key(&text(group)) {
                            return Err(self.source.error(start(group), "`grouping` takes only what is in GROUP BY"));
                        }
                        Ok(bits << 1 | u128::from(!is_in_set(group)))
                    })
                    .map(number),
                _ => Ok(value.clone()),
            };
            let mut values = wanted.iter().map(in_this_set).collect::<Result<Vec<_>>>()?;
            let mut branch = relation.branch();
            self.group(&mut branch, windows.clone(), set, values.iter_mut().collect(), false, place)?;
            let mut columns = Vec::new();
            for (name, value) in wanted.keys().zip(&values) {
                columns.push(Rename { source: self.compute(&mut branch, value, None)?, name: field_for(name) });
            }
            let own = Output { relation: branch, columns };
            united = Some(match united {
                Some(earlier) => self.union([earlier, own], place)?,
                None => own,
            });
        }
        let Some(Output { relation: grouped, columns }) = united else { return Ok(()) };
        *relation = Relation { is_grouped: true, ..grouped };
        let fields = wanted.into_keys().zip(columns).map(|(text, column)| (text, column.source)).collect();
        results.into_iter().try_for_each(|result| self.read_groups(result, &fields))
    }
}
