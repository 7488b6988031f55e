//! The tables and joins of a `FROM` as they are written, made into one list.

use anyhow::Result;
use millrace_arithmetic::join::JoinKind;
use sqlparser::ast::{self, Expr, JoinConstraint, JoinOperator, TableFactor, TableWithJoins};
use sqlparser::tokenizer::Location;

use crate::sql::Planner;
use crate::sql::source::start;

/// A table as it is written, with what joins it.
pub(super) struct Written<'q> {
    pub factor: &'q TableFactor,
    pub join: Option<&'q ast::Join>,
}

pub(super) struct JoinClause<'q> {
    pub kind: JoinKind,
    pub constraint: Option<&'q JoinConstraint>,
    /// Its `MATCH_CONDITION`.
    pub as_of: Option<&'q Expr>,
    /// It is DuckDB's `ASOF`, whose inequality is among its conditions.
    pub is_as_of: bool,
}

impl Planner<'_, '_> {
    pub(super) fn flatten<'q>(&self, tables: &'q [TableWithJoins]) -> Result<Vec<Written<'q>>> {
        let mut written = Vec::new();
        for TableWithJoins { relation, joins } in tables {
            // Engines differ on whether the tables before the comma take part.
            let keeps_right = |join: &&ast::Join| {
                matches!(
                    join.join_operator,
                    JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_)
                )
            };
            if !written.is_empty()
                && let Some(join) = joins.iter().find(keeps_right)
            {
                return Err(self.source.error(
                    start(&join.relation),
                    "a RIGHT or FULL JOIN after a comma is not supported; write each JOIN out",
                ));
            }
            match relation {
                TableFactor::NestedJoin { table_with_joins, alias: None } if written.is_empty() => {
                    written = self.flatten(std::slice::from_ref(table_with_joins))?;
                }
                factor => written.push(Written { factor, join: None }),
            }
            written.extend(joins.iter().map(|join| Written { factor: &join.relation, join: Some(join) }));
        }
        Ok(written)
    }

    pub(super) fn join_clause<'q>(&self, join: Option<&'q ast::Join>, place: Location) -> Result<JoinClause<'q>> {
        let Some(join) = join else {
            return Ok(JoinClause { kind: JoinKind::Inner, constraint: None, as_of: None, is_as_of: false });
        };
        let (kind, constraint) = match &join.join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => (JoinKind::Inner, on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Right, on),
            JoinOperator::FullOuter(on) => (JoinKind::Full, on),
            JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (JoinKind::Semi, on),
            JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (JoinKind::Anti, on),
            JoinOperator::AsOf { match_condition, constraint } => {
                return Ok(JoinClause {
                    kind: JoinKind::AsOf,
                    constraint: Some(constraint),
                    as_of: Some(match_condition),
                    is_as_of: false,
                });
            }
            _ => {
                let name =
                    join.to_string().split(&join.relation.to_string()).next().unwrap_or_default().trim().to_owned();
                return Err(self.source.error(place, format!("{name} is not supported")));
            }
        };
        // The parser knows no such `ASOF`, so the statement has been read with `GLOBAL` in its place.
        if join.global && !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            return Err(self.source.error(place, "an ASOF JOIN is inner, or LEFT"));
        }
        Ok(JoinClause { kind, constraint: Some(constraint), as_of: None, is_as_of: join.global })
    }
}
