//! `UNION`, `INTERSECT` and `EXCEPT`.

use anyhow::Result;
use millrace_plan::logical::Rename;
use sqlparser::ast::{BinaryOperator as Binary, Expr, SetExpr, SetOperator, SetQuantifier};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::expression::{as_field, binary, call, field, null, number};
use super::facts::{Facts, TimeLink};
use super::relation::{Output, Relation};
use super::source::start;

const MOST_PATHS: usize = 256;

impl Planner<'_, '_> {
    pub fn set(&mut self, body: &SetExpr) -> Result<Output> {
        let SetExpr::SetOperation { left, op, set_quantifier, right } = body else {
            return match body {
                SetExpr::Select(select) => Ok(self.select(select, &[], false)?.0),
                SetExpr::Query(query) => self.query(query, false),
                SetExpr::Values(values) => self.values(values),
                other => {
                    let word = other.to_string().split(' ').next().unwrap_or_default().to_owned();
                    Err(self
                        .source
                        .error(self.source.find(&word, Location::empty()), format!("{word} is not supported")))
                }
            };
        };
        let place = self.source.find_before(&op.to_string(), start(&**right));
        let keeps_repeats = matches!(set_quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        let mut sides = [self.set(left)?, self.set(right)?];
        if matches!(set_quantifier, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName) {
            self.align_by_name(&mut sides)?;
        }
        let [left, right] = sides.each_ref().map(|side| side.columns.len());
        if left != right {
            return Err(self.source.error(place, format!("the sides of this {op} have {left} and {right} columns")));
        }
        if *op != SetOperator::Union {
            return self.compare_sides(sides, op, keeps_repeats, place);
        }
        let mut output = self.union(sides, place)?;
        if !keeps_repeats {
            self.distinct(&mut output, place)?;
        }
        Ok(output)
    }

    /// Gives both sides the columns of either, with null where one lacks them.
    fn align_by_name(&mut self, sides: &mut [Output; 2]) -> Result<()> {
        let mut names: Vec<String> = Vec::new();
        for column in sides.iter().flat_map(|side| &side.columns) {
            if !names.iter().any(|name| name.eq_ignore_ascii_case(&column.name)) {
                names.push(column.name.clone());
            }
        }
        for Output { relation, columns } in sides {
            let mut aligned = Vec::new();
            for name in &names {
                let own = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
                let source = self.compute(relation, &own.map_or_else(null, |own| field(&own.source)), None)?;
                aligned.push(Rename { source, name: name.clone() });
            }
            *columns = aligned;
        }
        Ok(())
    }

    /// Counts how often each side has each row, so that rows are equal just as they are in a `UNION`.
    fn compare_sides(
        &mut self,
        mut sides: [Output; 2],
        operator: &SetOperator,
        keeps_repeats: bool,
        place: Location,
    ) -> Result<Output> {
        for (side, marks) in sides.iter_mut().zip([[number(1), null()], [null(), number(1)]]) {
            for (mark, name) in marks.iter().zip(["in left", "in right"]) {
                let source = self.compute(&mut side.relation, mark, None)?;
                side.columns.push(Rename { source, name: name.into() });
            }
        }
        let Output { mut relation, mut columns } = self.union(sides, place)?;
        let marks = columns.split_off(columns.len() - 2);
        let [mut in_left, mut in_right] = [0, 1].map(|side| call("count", [field(&marks[side].source)]));
        let mut values = Vec::from_iter(columns.iter().map(|column| field(&column.source)));
        let groups = values.clone();
        let results = values.iter_mut().chain([&mut in_left, &mut in_right]).collect();
        self.group(&mut relation, Default::default(), groups, results, false, place)?;
        for (column, value) in columns.iter_mut().zip(&values) {
            column.source = as_field(value).unwrap_or_default().into();
        }
        let copies: Expr = match operator {
            SetOperator::Intersect => call("least", [in_left, in_right]),
            _ if keeps_repeats => binary(in_left, Binary::Minus, in_right),
            _ => binary(number(1), Binary::Minus, in_right),
        };
        self.filter(&mut relation, vec![binary(copies.clone(), Binary::Gt, number(0))])?;
        if keeps_repeats {
            let element = self.fresh("copy");
            self.unnest(&mut relation, &call("range", [copies]), element, None, false)?;
        }
        Ok(Output { relation, columns })
    }

    /// The sides must have as many columns.
    pub fn union(&mut self, sides: [Output; 2], place: Location) -> Result<Output> {
        let paths = sides.iter().map(|side| side.relation.paths).sum();
        if paths > MOST_PATHS {
            return Err(self.source.error(place, format!("{paths} paths meet here, over the limit of {MOST_PATHS}")));
        }
        let columns = Vec::from_iter(
            sides[0]
                .columns
                .iter()
                .map(|column| Rename { source: self.fresh(&column.name), name: column.name.clone() }),
        );
        let [left, right] = sides.map(|Output { mut relation, columns: own }| {
            let aligned = own
                .into_iter()
                .zip(&columns)
                .map(|(own, shared)| Rename { source: own.source, name: shared.source.clone() });
            self.rename(&mut relation, aligned.collect()).map(|()| relation)
        });
        let (left, right) = (left?, right?);
        let shared = |column: &Rename| {
            let [a, b] = [&left, &right].map(|side| side.facts.of_field(&column.source));
            let link = a.zip(b).map(|(a, b)| TimeLink {
                span: a.span.around_both(b.span),
                marks_time: a.offset().is_some() && a.offset() == b.offset(),
                may_be_null: a.may_be_null || b.may_be_null,
                is_clock: a.is_clock && b.is_clock,
            });
            (column.source.clone(), link)
        };
        let relation = Relation {
            nodes: [&left.nodes[..], &right.nodes].concat(),
            paths,
            facts: Facts(columns.iter().map(shared).collect()),
            is_live: left.is_live || right.is_live,
            is_timed: left.is_timed && right.is_timed,
            ..Relation::default()
        };
        Ok(Output { relation, columns })
    }
}
