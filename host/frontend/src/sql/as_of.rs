//! Joins that give each left row the nearest right row of its key, in their several spellings.

use std::collections::BTreeSet;

use anyhow::Result;
use millrace_arithmetic::join::{JoinKind, LEFT, RIGHT};
use millrace_arithmetic::ordered::SortKey;
use millrace_operator::{Edge, FramedFunction, OverFunction, Reading};
use millrace_plan::logical::Rename;
use sqlparser::ast::{BinaryOperator as Binary, Expr};

use super::Planner;
use super::expression::{binary, boolean, field, is_not_null, is_null, null, number};
use super::join::Terms;
use super::join_condition::{Comparison, Sides};
use super::relation::{Output, Relation};
use super::source::start;

/// How a join says which row is the nearest.
pub enum AsOf {
    /// By `MATCH_CONDITION`.
    Matched(Expr),
    /// By the inequality in its `ON`, as in DuckDB.
    InCondition,
    /// By `FOR SYSTEM_TIME AS OF` a time of the left side, as in Flink.
    Version(Expr),
}

pub struct AsOfTerms {
    pub spelling: AsOf,
    /// Whether the left rows that have no partner are kept.
    pub is_outer: bool,
    pub left_fields: BTreeSet<String>,
}

impl Planner<'_, '_> {
    /// The result takes the left's place.
    pub fn as_of_join(
        &mut self,
        left: &mut Relation,
        right: Relation,
        right_fields: &BTreeSet<String>,
        mut terms: Terms,
        AsOfTerms { spelling, is_outer, left_fields }: AsOfTerms,
    ) -> Result<()> {
        let sides = Sides { right: right_fields };
        let mut later = Vec::new();
        let takes_any_values = matches!(spelling, AsOf::InCondition);
        let nearest = match spelling {
            AsOf::Matched(condition) => condition,
            AsOf::InCondition => {
                let is_inequality =
                    |condition: &Expr| sides.comparison(condition).is_some_and(|found| found.operator != Binary::Eq);
                let at = terms.conditions.iter().position(is_inequality);
                let advice = "the ON of an ASOF JOIN needs an inequality between its sides, as in l.ts >= r.ts";
                terms.conditions.remove(at.ok_or_else(|| self.source.error(terms.place, advice))?)
            }
            AsOf::Version(time) => {
                let is_own_time =
                    |name: &&String| right.facts.of_field(name).is_some_and(|link| link.offset() == Some(0));
                let Some(version) = right_fields.iter().find(is_own_time) else {
                    if right.is_live {
                        return Err(self
                            .source
                            .error(terms.place, "FOR SYSTEM_TIME needs a table at rest, or one with a WATERMARK"));
                    }
                    // A table at rest has only one version.
                    let kind = if is_outer { JoinKind::Left } else { JoinKind::Inner };
                    return self.join(left, right, right_fields, Terms { kind, ..terms });
                };
                if !is_outer {
                    later.extend(terms.conditions.extract_if(.., |condition| sides.equality(condition).is_none()));
                }
                binary(time, Binary::GtEq, field(version))
            }
        };
        let Some(comparison) = sides.comparison(&nearest).filter(|found| found.operator != Binary::Eq) else {
            return Err(self
                .source
                .error(start(&nearest), "this must compare a time of each side, as in l.ts >= r.ts"));
        };
        if !is_outer {
            later.insert(0, is_not_null(comparison.operands[RIGHT].clone()));
        }
        let looks_back = matches!(comparison.operator, Binary::Gt | Binary::GtEq);
        let is_time = left.is_live
            || right.is_live
            || left.facts.link(&comparison.operands[LEFT]).is_some_and(|link| link.offset().is_some());
        if looks_back && (is_time || !takes_any_values) {
            self.join(left, right, right_fields, Terms { as_of: Some(nearest), ..terms })?;
        } else {
            *left = self.join_in_one_order([left.clone(), right], [&left_fields, right_fields], &terms, comparison)?;
        }
        self.filter(left, later)
    }

    /// Puts the rows of both sides in one order, in which each left row waits for the next right row of its key. Rows at
    /// rest go the other way, so that each takes the last right row and none waits.
    fn join_in_one_order(
        &mut self,
        relations: [Relation; 2],
        fields: [&BTreeSet<String>; 2],
        terms: &Terms,
        nearest: Comparison,
    ) -> Result<Relation> {
        let sides = Sides { right: fields[RIGHT] };
        let key_of = |condition: &Expr| {
            let message = "beside its inequality, this ASOF JOIN takes only equalities; filter the table in a subquery";
            sides.equality(condition).ok_or_else(|| self.source.error(start(condition), message))
        };
        let keys = terms.conditions.iter().map(key_of).collect::<Result<Vec<_>>>()?;
        let is_live = relations.iter().any(|relation| relation.is_live);
        let must_wait = is_live || relations.iter().any(|relation| self.may_change(relation));
        // Of rows that are level, the right's come second if they may be taken.
        let takes_level = matches!(nearest.operator, Binary::LtEq | Binary::GtEq);
        let mut outputs = Vec::new();
        for (side, mut relation) in relations.into_iter().enumerate() {
            let mut shared = vec![nearest.operands[side].clone()];
            shared.extend(keys.iter().map(|key| key.operands[side].clone()));
            if side == RIGHT {
                self.filter(&mut relation, shared.iter().cloned().map(is_not_null).collect())?;
            }
            if is_live {
                self.take_time_from(&mut relation, &shared[0], "ASOF JOIN", side == RIGHT)?;
            }
            let of_side = |own: usize| {
                fields[own].iter().map(move |name| (name.clone(), if own == side { field(name) } else { null() }))
            };
            let marks =
                [number(u8::from((side == RIGHT) == takes_level)), if side == RIGHT { boolean(true) } else { null() }];
            let own = marks.into_iter().chain(shared).map(|value| ("as of".to_owned(), value));
            let mut columns = Vec::new();
            for (name, value) in of_side(LEFT).chain(of_side(RIGHT)).chain(own) {
                columns.push(Rename { source: self.compute(&mut relation, &value, None)?, name });
            }
            outputs.push(Output { relation, columns });
        }
        let Output { mut relation, columns } = self.union([outputs.remove(0), outputs.remove(0)], terms.place)?;
        let (of_left, rest) = columns.split_at(fields[LEFT].len());
        let (of_right, [turn, marker, time, keys @ ..]) = rest.split_at(fields[RIGHT].len()) else {
            unreachable!("each side has these")
        };
        let is_descending = matches!(nearest.operator, Binary::Gt | Binary::GtEq);
        let sort = vec![
            SortKey {
                is_descending: is_descending == must_wait,
                nulls_come_first: !must_wait,
                field: field(&time.source),
            },
            SortKey { is_descending: !must_wait, ..SortKey::ascending(field(&turn.source)) },
        ];
        let partition = Vec::from_iter(keys.iter().map(|key| field(&key.source)));
        let mut arrangement = self.arrange(&mut relation, &partition, &sort)?;
        // Of right rows that are level, a look ahead takes the first, and a look back the last.
        arrangement.latest_first |= !must_wait && !is_descending;
        let mut joined = of_left.to_vec();
        let (mut next_rows, mut last_rows) = (Vec::new(), Vec::new());
        for column in of_right {
            let (field, marker) = (column.source.clone(), marker.source.clone());
            let source = self.fresh(&format!("nearest {}", column.name));
            if must_wait {
                let reading = Reading::FirstWith { field, marker };
                next_rows
                    .push((source.clone(), FramedFunction { reading, start: Edge::Rows(0), end: Edge::Unbounded }));
            } else {
                last_rows.push((source.clone(), OverFunction::LastWith { field, marker }));
            }
            joined.push(Rename { source, name: column.name.clone() });
        }
        if must_wait {
            self.add_framed(&mut relation, arrangement, next_rows)?;
        } else {
            self.add_over(&mut relation, arrangement, last_rows)?;
        }
        self.filter(&mut relation, vec![is_null(field(&marker.source))])?;
        self.rename(&mut relation, joined)?;
        relation.forget_times();
        Ok(relation)
    }
}
