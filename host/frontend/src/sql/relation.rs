//! Rows on their way through a query, and the operations that add nodes after them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use millrace_expression::{Expression, Step};
use millrace_operator::OverFunction;
use millrace_plan::Survey;
use millrace_plan::logical::{Computation, NewWatermark, Node, Operation, OrderedTask, Rename, Retime};
use sql_syntax::place::{Mistake, Place};
use sqlparser::ast::{BinaryOperator as Binary, Expr};

use super::Planner;
use super::expression::{as_count, as_field, bare, has_part, text};
use super::facts::{Facts, TimeLink};
use super::source::start;
use super::subquery::is_subquery;
use super::table::is_time;
use crate::builder::field_for;

#[derive(Clone, Default)]
pub struct Relation {
    /// It is their union, which is reached by this many paths.
    pub nodes: Vec<usize>,
    pub paths: usize,
    pub facts: Facts,
    pub is_live: bool,
    /// Its rows have times, and if it is live, a watermark that moves.
    pub is_timed: bool,
    pub has_one_row_at_most: bool,
    /// If so, it has no fields but those that it has facts of.
    pub is_grouped: bool,
    /// The fields, such as `a`, that a name such as `a.b` reaches into. They come straight from an extractor.
    pub path_roots: BTreeSet<String>,
    /// If it is no more than what a node reads.
    pub scan: Option<Scan>,
    /// A node that only numbers or ranks rows, and its field, if nothing but this depends on them.
    pub numbering: Option<(usize, String)>,
    /// Its last node, if that is a chain of expressions that nothing else takes from.
    pub open_chain: Option<usize>,
    /// The columns of a table that `*` leaves out.
    pub unlisted: Vec<Rename>,
    /// The fields that hold expressions, by their text.
    pub computed: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Scan {
    pub node: usize,
    pub is_pipe: bool,
    /// Of its local files.
    pub bytes: u64,
    /// The fields that are stated to be numbers.
    pub numbers: BTreeSet<String>,
    /// What the node calls the fields that have been renamed.
    pub sources: BTreeMap<String, String>,
}

impl Scan {
    pub fn source_of(&self, field: &str) -> String {
        self.sources.get(field).map_or(field, String::as_str).into()
    }
}

/// What a query or a table gives.
#[derive(Clone)]
pub struct Output {
    pub relation: Relation,
    /// Names may repeat.
    pub columns: Vec<Rename>,
}

impl Relation {
    pub fn surveyed(nodes: Vec<usize>, survey: &Survey) -> Self {
        let mut facts = Facts::default();
        for field in survey.fields.iter().flatten() {
            facts.0.insert(field.name.clone(), None);
        }
        for (name, offset) in &survey.time_columns {
            let link =
                offset.map_or(TimeLink { marks_time: true, ..TimeLink::within(Default::default()) }, TimeLink::exact);
            facts.0.insert(name.clone(), Some(link));
        }
        let Survey { is_live, is_timed, .. } = *survey;
        Self { paths: nodes.len(), nodes, facts, is_live, is_timed, ..Self::default() }
    }

    /// Another branch from the same rows. From now on, neither may change the nodes that they share.
    pub fn branch(&mut self) -> Self {
        self.open_chain = None;
        self.numbering = None;
        self.clone()
    }

    /// Takes back the rows of a branch that has come to have the same fields.
    pub fn unite(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        self.has_one_row_at_most = false;
        self.computed.retain(|text, name| other.computed.get(text) == Some(name));
        (self.scan, self.numbering, self.open_chain) = (None, None, None);
        if !other.is_timed {
            self.forget_times();
        }
    }

    /// Whether a watermark follows an expression, so that rows can be grouped by it as time passes.
    pub fn can_be_time(&self, expression: &Expr) -> bool {
        self.facts.link(expression).is_some_and(|link| !link.may_be_null && link.span.lowest.is_some())
    }

    pub fn forget_times(&mut self) {
        self.is_timed = false;
        self.facts.0.values_mut().for_each(|link| *link = None);
    }
}

/// The most rows of a key that pass a condition on their number.
fn limit_on(number: &str, condition: &Expr) -> Option<usize> {
    let Expr::BinaryOp { left, op, right } = bare(condition) else { return None };
    let is_number = |side: &Expr| as_field(side) == Some(number);
    let limit = match op {
        Binary::Eq | Binary::LtEq if is_number(left) => as_count(right)?,
        Binary::Eq | Binary::GtEq if is_number(right) => as_count(left)?,
        Binary::Lt if is_number(left) => as_count(right)?.saturating_sub(1),
        Binary::Gt if is_number(right) => as_count(left)?.saturating_sub(1),
        _ => return None,
    };
    limit.try_into().ok()
}

impl Planner<'_, '_> {
    pub fn node(&mut self, index: usize) -> &mut Node {
        &mut self.catalog.builder().job.nodes[index]
    }

    /// Adds a node that takes a relation on its first port, which then comes from it.
    pub fn append(&mut self, relation: &mut Relation, key: &str, operation: Operation) -> Result<usize> {
        let ports = vec![relation.nodes.clone()];
        let node = self.catalog.builder().add(Node::new(self.step, key, ports, operation))?;
        (relation.nodes, relation.scan, relation.numbering) = (vec![node], None, None);
        relation.open_chain = None;
        Ok(node)
    }

    pub fn may_change(&mut self, relation: &Relation) -> bool {
        relation.is_live && self.catalog.builder().job.may_change(&relation.nodes)
    }

    /// A name that no field has had in this step.
    pub fn fresh(&mut self, wish: &str) -> String {
        let mut names = std::iter::once(wish.to_owned()).chain((2..).map(|number| format!("{wish}#{number}")));
        let name = names.find(|name| !self.used.contains(name)).unwrap_or_default();
        self.used.insert(name.clone());
        name
    }

    fn expression(&self, bound: &Expr) -> Result<Expression> {
        Expression::from_sql(bound).map_err(|Mistake { place, message }| {
            let message = message.replace("name a part of it with --let", "name a part of it in a subquery");
            if place == Place::Anywhere {
                self.source.error(start(bound), message)
            } else {
                self.source.explain(Mistake { place, message })
            }
        })
    }

    fn add_computation(&mut self, relation: &mut Relation, computation: Computation) -> Result<()> {
        if let Some(first) = self.catalog.builder().extend_chain(relation.open_chain, computation) {
            let key = first.key.clone();
            relation.open_chain = Some(self.append(relation, &key, Operation::Compute(vec![first]))?);
        }
        Ok(())
    }

    /// The field that holds an expression, which is added if need be, and named `wish` if that is free.
    pub fn compute(&mut self, relation: &mut Relation, expression: &Expr, wish: Option<&str>) -> Result<String> {
        let expression = self.with_subqueries_joined(relation, expression.clone())?;
        let expression = self.with_plugins_called(relation, expression)?;
        if let Some(name) = as_field(&expression) {
            return Ok(name.into());
        }
        let text = text(&expression);
        if let Some(name) = relation.computed.get(&text) {
            return Ok(name.clone());
        }
        let name = self.fresh(
            &wish
                .filter(|wish| field_for(wish) == *wish && !wish.is_empty())
                .map_or_else(|| field_for(&text), Into::into),
        );
        self.define(relation, &name, &expression)?;
        relation.computed.insert(text, name.clone());
        Ok(name)
    }

    /// Adds a field of this name, for an expression that has no subquery and calls no plugin.
    pub fn define(&mut self, relation: &mut Relation, name: &str, expression: &Expr) -> Result<()> {
        let computation = Computation {
            step: Step::Let { name: name.into(), expression: self.expression(expression)? },
            key: "let".into(),
            text: format!("{name}={}", text(expression)),
            source: self.source_index,
            is_optional: true,
        };
        let numbering = relation.numbering.take();
        self.add_computation(relation, computation)?;
        relation.facts.0.insert(name.into(), relation.facts.link(expression));
        relation.numbering = numbering;
        Ok(())
    }

    /// A filter for the rows that meet all of some conditions.
    pub fn condition(&self, conditions: &[Expr]) -> Result<Computation> {
        let spelled = |condition: &Expr| match bare(condition) {
            either @ Expr::BinaryOp { op: Binary::Or, .. } if conditions.len() > 1 => format!("({})", text(either)),
            other => text(other),
        };
        let expressions = conditions.iter().map(|condition| self.expression(condition)).collect::<Result<_>>()?;
        Ok(Computation {
            step: Step::Filter(Expression::all_of(expressions)),
            key: "where".into(),
            text: Vec::from_iter(conditions.iter().map(spelled)).join(" AND "),
            source: self.source_index,
            is_optional: false,
        })
    }

    fn keep_rows(&mut self, relation: &mut Relation, conditions: &[Expr]) -> Result<()> {
        relation.numbering = None;
        self.add_computation(relation, self.condition(conditions)?)
    }

    /// Keeps the rows that meet all the conditions.
    pub fn filter(&mut self, relation: &mut Relation, conditions: Vec<Expr>) -> Result<()> {
        let (mut tests, plain): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|condition| self.as_test(condition).is_some());
        if let Some((node, number)) = relation.numbering.clone()
            && let Some(limit) = plain.iter().filter_map(|condition| limit_on(&number, condition)).min()
            && let Operation::Ordered(ordered) = &mut self.node(node).operation
        {
            match &ordered.task {
                OrderedTask::Over { calls, .. } if matches!(calls[..], [(_, OverFunction::RowNumber)]) => {
                    ordered.top = Some(limit)
                }
                _ => ordered.highest_rank = Some(limit as u64),
            }
        }
        // A test only takes rows away, so fewer are joined to subqueries' values. A job must resume with the plan that
        // it was saved with.
        if self.catalog.builder().job.options.checkpoint.is_none()
            && plain.iter().all(|condition| has_part(condition, is_subquery))
            && !plain.is_empty()
        {
            tests.drain(..).try_for_each(|test| self.apply_test(relation, &test))?;
        }
        // A plugin is called only for the rows that meet the other conditions.
        let (calling, plain): (Vec<_>, Vec<_>) = plain.into_iter().partition(|condition| self.calls_plugin(condition));
        if !plain.is_empty() {
            let joined = plain.into_iter().map(|condition| self.with_subqueries_joined(relation, condition));
            let plain = joined.collect::<Result<Vec<_>>>()?;
            self.keep_rows(relation, &plain)?;
        }
        for condition in calling {
            let condition = self.with_subqueries_joined(relation, condition)?;
            let condition = self.with_plugins_called(relation, condition)?;
            self.keep_rows(relation, &[condition])?;
        }
        tests.iter().try_for_each(|test| self.apply_test(relation, test))
    }

    /// Leaves just these fields, under new names.
    pub fn rename(&mut self, relation: &mut Relation, columns: Vec<Rename>) -> Result<()> {
        let facts =
            columns.iter().map(|column| (column.name.clone(), relation.facts.of_field(&column.source))).collect();
        let scan = relation.scan.take().map(|scan| {
            let sources = columns.iter().map(|column| (column.name.clone(), scan.source_of(&column.source))).collect();
            Scan { sources, ..scan }
        });
        self.append(relation, "sql", Operation::Select(columns))?;
        (relation.facts, relation.scan) = (Facts(facts), scan);
        relation.path_roots.clear();
        relation.computed.clear();
        Ok(())
    }

    /// Makes an expression the rows' time. `clause` names what needs that, and `drops_nulls` says whether it has no
    /// use for the rows in which it is null.
    pub fn take_time_from(
        &mut self,
        relation: &mut Relation,
        time: &Expr,
        clause: &str,
        drops_nulls: bool,
    ) -> Result<String> {
        let name = self.compute(relation, time, None)?;
        let link = relation.facts.of_field(&name);
        if link.and_then(TimeLink::offset) != Some(0) && !self.read_time_from(relation, &name) {
            let least = link.and_then(|link| link.span.lowest);
            if relation.is_live && least.is_none() && !self.may_change(relation) {
                let advice = "Use the `time` of its table, a window's bound, or a time from a join that has bounds";
                let message = format!(
                    "{clause} could never answer on live input, since no watermark follows this time. {advice}"
                );
                return Err(self.source.error(start(time), message));
            }
            let retime = Retime {
                field: name.clone(),
                keeps_type: true,
                formats: Vec::new(),
                drops_nulls,
                watermark: NewWatermark::Shifted(least),
            };
            self.append(relation, "sql", Operation::Retime(retime))?;
            for own in relation.facts.0.values_mut() {
                *own = own.zip(link).map(|(own, new)| own.shifted(new.span.negated()));
            }
        }
        relation.facts.0.insert(name.clone(), Some(TimeLink::exact(0)));
        relation.is_timed = true;
        Ok(name)
    }

    /// Has a table that names no time take it from a field, which keeps its type. Answers whether its time is that field.
    fn read_time_from(&mut self, relation: &Relation, name: &str) -> bool {
        if relation.is_timed {
            return false;
        }
        let Some(scan) = &relation.scan else { return false };
        let (source, Operation::Read(read)) = (scan.source_of(name), &mut self.node(scan.node).operation) else {
            return false;
        };
        if scan.numbers.contains(&source) || read.type_of(&source).is_some_and(|ty| !is_time(ty)) {
            return false;
        }
        read.time.keeps_type |= read.time.field.is_none();
        *read.time.field.get_or_insert(source.clone()) == source
    }
}
