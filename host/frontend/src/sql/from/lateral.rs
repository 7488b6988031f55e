//! A subquery in `FROM` that reads the tables before it.

use anyhow::Result;
use millrace_arithmetic::join::JoinKind;
use sqlparser::ast::{Expr, Query, TableAlias};

use super::Rows;
use crate::sql::Planner;
use crate::sql::dependent::{Cardinality, Dependent, Outer};
use crate::sql::expression::{bare, boolean, field, fields_of};
use crate::sql::join::Terms;
use crate::sql::relation::Relation;
use crate::sql::scope::{Column, Scope};
use crate::sql::source::start;

pub(super) struct Lateral {
    dependent: Dependent,
    /// The columns that can be worked out only once its rows have been joined, each with its field.
    after_join: Vec<(String, Expr)>,
}

impl Planner<'_, '_> {
    pub(super) fn lateral(
        &mut self,
        query: &Query,
        alias: Option<&TableAlias>,
        scope: &Scope,
    ) -> Result<(Rows, Scope<'static>)> {
        let mut dependent = self.dependent(query, Outer { scope, rows: None, needs_keys: false })?;
        let given_names = alias.map_or(&[][..], |alias| &alias.columns);
        if given_names.len() > dependent.columns.len() {
            return Err(self.source.error(start(query), "this subquery has fewer columns than it is given names for"));
        }
        let (mut columns, mut after_join) = (Vec::new(), Vec::new());
        for (index, (name, value)) in std::mem::take(&mut dependent.columns).into_iter().enumerate() {
            let name = given_names.get(index).map_or(name, |given| given.name.value.clone());
            let source = if matches!(dependent.cardinality, Cardinality::Total { .. })
                || !fields_of(&value).is_subset(&dependent.fields)
            {
                let source = self.fresh(&name);
                after_join.push((source.clone(), value));
                source
            } else {
                self.compute(&mut dependent.relation, &value, Some(&name))?
            };
            if after_join.last().is_none_or(|(last, _)| *last != source) {
                dependent.fields.insert(source.clone());
            }
            columns.push(Column::new(alias.map(|alias| alias.name.value.as_str()), &name, field(&source)));
        }
        Ok((Rows::Lateral(Lateral { dependent, after_join }.into()), Scope { columns, ..Scope::default() }))
    }

    pub(super) fn join_lateral(
        &mut self,
        left: &mut Relation,
        Lateral { dependent, after_join }: Lateral,
        mut terms: Terms,
    ) -> Result<()> {
        let Dependent { relation, fields, conditions, cardinality, .. } = dependent;
        terms.conditions.retain(|condition| *bare(condition) != boolean(true));
        let mut later = Vec::new();
        let place = terms.place;
        let is_total = matches!(cardinality, Cardinality::Total { .. });
        let is_possible = match terms.kind {
            JoinKind::Inner => true,
            JoinKind::Left => after_join.is_empty() || is_total && terms.conditions.is_empty(),
            _ => conditions.is_empty() && after_join.is_empty(),
        };
        self.source.refuse(
            self.source.find_before("LATERAL", place),
            [("LATERAL with this kind of join and this select list", !is_possible)],
        )?;
        if !after_join.is_empty() {
            later = std::mem::take(&mut terms.conditions);
        }
        if let Cardinality::Total { is_present } = cardinality {
            later.extend((terms.kind == JoinKind::Inner).then_some(*is_present));
            terms.kind = JoinKind::Left;
        }
        terms.conditions.extend(conditions);
        self.join(left, relation, &fields, terms)?;
        for (name, value) in after_join {
            let source = self.compute(left, &value, None)?;
            self.define(left, &name, &field(&source))?;
        }
        self.filter(left, later)
    }
}
