//! Adds a table's columns to the scope. `USING` and `NATURAL` merge those that both sides have.

use anyhow::Result;
use millrace_arithmetic::join::JoinKind;
use sqlparser::ast::{BinaryOperator as Binary, Expr, Ident, JoinConstraint};

use crate::sql::Planner;
use crate::sql::expression::{binary, call};
use crate::sql::scope::{Column, Scope, is_named};

impl Planner<'_, '_> {
    /// Returns the conditions of `USING` or `NATURAL`, whose columns then come once, and first.
    pub(super) fn add_columns(
        &self,
        scope: &mut Scope,
        mut own: Scope,
        constraint: Option<&JoinConstraint>,
        kind: JoinKind,
    ) -> Result<Vec<Expr>> {
        let names = match constraint {
            Some(JoinConstraint::Using(names)) => {
                Vec::from_iter(names.iter().filter_map(|name| name.0.last()?.as_ident().cloned()))
            }
            Some(JoinConstraint::Natural) => {
                let names =
                    scope.columns_of(None).filter(|column| column.is_listed).map(|column| Ident::new(&column.name));
                names
                    .filter(|name| own.columns.iter().any(|column| column.is_listed && is_named(name, &column.name)))
                    .collect()
            }
            Some(JoinConstraint::UsingAlias(_, alias)) => {
                return Err(self.source.error(alias.span.start, "a name for USING is not supported"));
            }
            Some(JoinConstraint::On(_) | JoinConstraint::None) | None => Vec::new(),
        };
        let (mut shared, mut conditions) = (Vec::new(), Vec::new());
        for name in names {
            let hide_in = |side: &mut Scope| {
                let written = std::slice::from_ref(&name);
                let value = side.find(written).and_then(|found| found.ok_or_else(|| side.unknown(written)));
                for column in side.columns.iter_mut().filter(|column| is_named(&name, &column.name)) {
                    column.is_hidden = true;
                }
                value.map_err(|mistake| self.source.explain(mistake))
            };
            let (left, right) = (hide_in(scope)?, hide_in(&mut own)?);
            conditions.push(binary(left.clone(), Binary::Eq, right.clone()));
            let value = match kind {
                JoinKind::Right => right,
                JoinKind::Full => call("coalesce", [left, right]),
                _ => left,
            };
            shared.push(Column::new(None, &name.value, value));
        }
        scope.columns = [shared, std::mem::take(&mut scope.columns), own.columns].concat();
        Ok(conditions)
    }
}
