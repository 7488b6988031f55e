//! Calls of plugins' functions. Each gets a field of its own, which the rest of its expression reads.
//!
//! A call in a branch is made only for the rows that take the branch, since it may fail for the others.

use anyhow::Result;
use millrace_console::count;
use millrace_data::{Field, FieldType, Wanted};
use millrace_plan::logical::{Operation, Process, Processor};
use millrace_plugin::Needs;
use sql_syntax::parse::Level;
use sqlparser::ast::{BinaryOperator as Binary, Expr, Function, FunctionArguments};

use super::Planner;
use super::expression::{all_of, arguments, bare, binary, case, enclosed, field, has_part, name_of, parts, text};

use super::relation::Relation;
use super::source::start;
use crate::builder::field_for;

/// What a part says of the rows for which the parts after it are worked out.
type LeavesOpen = fn(Box<Expr>) -> Expr;

fn leaves_open(expression: &Expr) -> Option<LeavesOpen> {
    match expression {
        Expr::BinaryOp { op, .. } if Level::of(op) == Some(Level::And) => Some(Expr::IsNotFalse),
        Expr::BinaryOp { op: Binary::Or, .. } => Some(Expr::IsNotTrue),
        Expr::Function(call) if ["coalesce", "ifnull"].contains(&name_of(call).as_str()) => Some(Expr::IsNull),
        _ => None,
    }
}

impl Planner<'_, '_> {
    pub fn is_plugin_call(&self, expression: &Expr) -> bool {
        matches!(expression, Expr::Function(call) if call.over.is_none() && self.functions.contains_key(&name_of(call)))
    }

    pub fn calls_plugin(&self, expression: &Expr) -> bool {
        !self.functions.is_empty() && has_part(expression, |part| self.is_plugin_call(part))
    }

    /// Plans each call of a plugin, and puts its field in its place.
    pub fn with_plugins_called(&mut self, relation: &mut Relation, mut expression: Expr) -> Result<Expr> {
        self.call_plugins(relation, &mut expression, &mut Vec::new())?;
        Ok(expression)
    }

    /// `guards` hold for the rows in which the expression is worked out.
    fn call_plugins(&mut self, relation: &mut Relation, expression: &mut Expr, guards: &mut Vec<Expr>) -> Result<()> {
        if !self.calls_plugin(expression) {
            return Ok(());
        }
        let (outer_guards, is_call, test) = (guards.len(), self.is_plugin_call(expression), leaves_open(expression));
        match expression {
            Expr::Function(call) if is_call => *expression = field(&self.field_of_call(relation, call, guards)?),
            Expr::Case { operand, conditions, else_result, .. } => {
                if let Some(operand) = operand.as_deref_mut() {
                    self.call_plugins(relation, operand, guards)?;
                }
                for arm in conditions {
                    self.call_plugins(relation, &mut arm.condition, guards)?;
                    let is_taken = match operand {
                        Some(operand) => binary((**operand).clone(), Binary::Eq, arm.condition.clone()),
                        None => arm.condition.clone(),
                    };
                    guards.push(Expr::IsTrue(enclosed(is_taken.clone()).into()));
                    self.call_plugins(relation, &mut arm.result, guards)?;
                    guards.pop();
                    guards.push(Expr::IsNotTrue(enclosed(is_taken).into()));
                }
                if let Some(result) = else_result.as_deref_mut() {
                    self.call_plugins(relation, result, guards)?;
                }
            }
            _ => {
                for part in parts(expression).into_iter().flatten() {
                    self.call_plugins(relation, part, guards)?;
                    guards.extend(test.map(|test| test(enclosed(part.clone()).into())));
                }
            }
        }
        guards.truncate(outer_guards);
        Ok(())
    }

    fn field_of_call(&mut self, relation: &mut Relation, call: &Function, guards: &[Expr]) -> Result<String> {
        let written = Expr::Function(call.clone());
        let guarded =
            text(&all_of(guards.to_vec()).map_or(written.clone(), |guard| case(guard, written.clone(), None)));
        if let Some(name) = relation.computed.get(&text(&written)).or(relation.computed.get(&guarded)) {
            return Ok(name.clone());
        }
        let name = self.fresh(&field_for(&text(&written)));
        self.add_call(relation, call, guards, &name, true)?;
        relation.computed.insert(guarded, name.clone());
        Ok(name)
    }

    /// For a call that is no aggregate, and would ignore them.
    pub fn refuse_aggregate_clauses(&self, call: &Function) -> Result<()> {
        let is_distinct = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
        let has_order = matches!(&call.args, FunctionArguments::List(list) if !list.clauses.is_empty());
        let clauses = [
            ("FILTER here", call.filter.is_some()),
            ("WITHIN GROUP", !call.within_group.is_empty()),
            ("DISTINCT here", is_distinct),
            ("ORDER BY here", has_order),
        ];
        self.source.refuse(start(&call.name), clauses)
    }

    /// Adds the field `name`, which is null in the rows that the guards keep out.
    pub fn add_call(
        &mut self,
        relation: &mut Relation,
        call: &Function,
        guards: &[Expr],
        name: &str,
        is_optional: bool,
    ) -> Result<()> {
        let (place, function, given) = (start(&call.name), name_of(call), arguments(call));
        let signature = self.functions[&function].clone();
        self.refuse_aggregate_clauses(call)?;
        if given.len() != signature.parameters.len() {
            let wanted = count(signature.parameters.len() as u64, "argument");
            return Err(self.source.error(place, format!("`{function}` takes {wanted}")));
        }
        let (guard, mut reads) = (all_of(guards.to_vec()), Vec::new());
        for (argument, ty) in given.into_iter().zip(&signature.parameters) {
            let argument = match (&guard, bare(argument)) {
                (None, _) | (_, Expr::Identifier(_) | Expr::Value(_)) => argument.clone(),
                (Some(guard), _) => case(guard.clone(), argument.clone(), None),
            };
            reads.push(Field::new(self.compute(relation, &argument, None)?, ty.clone()));
        }
        if let Some(guard) = &guard {
            reads.push(Field::new(self.compute(relation, guard, None)?, FieldType::Boolean));
        }
        let reads = Wanted { fields: reads, ..Wanted::default() };
        let needs = Needs { reads, adds: Some(vec![name.into()]), keyed: false, in_time_order: false };
        let processor = Processor::Function { name: function, text: text(&Expr::Function(call.clone())) };
        let numbering = relation.numbering.take();
        self.append(relation, "let", Operation::Process(Process { processor, needs, routing: None, is_optional }))?;
        relation.facts.0.insert(name.into(), None);
        relation.numbering = numbering;
        Ok(())
    }
}
