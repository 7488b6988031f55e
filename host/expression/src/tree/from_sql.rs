//! Makes a tree of the parser's, and refuses what is wrong whatever the columns' types are.

use std::fmt::Display;

use millrace_data::time::TimeZone;
use millrace_data::{FieldType, Value};
use sql_syntax::interval::Interval;
use sql_syntax::parse::{Level, MOST_LEVELS, chain};
use sql_syntax::place::{self, Mistake, Place, shortened};
use sql_syntax::sugar;
pub use sql_syntax::tree::bare;
use sql_syntax::types::field_type;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator as Binary, CeilFloorKind, DateTimeField, Expr, Ident, Spanned, Subscript,
    TrimWhereField, UnaryOperator,
};

use super::{CastKind, Form, Node};
use crate::functions::{Arithmetic, Comparison, read_literal};

/// The parser allows less, but the planner puts queries' expressions together.
const DEEPEST: usize = 4 * MOST_LEVELS;

pub type Converted<T = Form> = Result<T, Mistake>;

pub struct Converter<'a> {
    /// The whole text, if it is a flag's.
    flag: Option<&'a str>,
    depth: usize,
}

impl<'a> Converter<'a> {
    pub fn of_flag(text: &'a str) -> Self {
        Self { flag: Some(text), depth: 0 }
    }

    pub fn of_query() -> Self {
        Self { flag: None, depth: 0 }
    }

    pub fn node(&mut self, expr: &Expr) -> Converted<Node> {
        let plain = sugar::plain(bare(expr));
        if let Some(plain) = &plain {
            return self.node(plain);
        }
        let expr = bare(expr);
        if self.depth == DEEPEST {
            return Err(Mistake::anywhere(format!("the expression is nested over {MOST_LEVELS} levels deep")));
        }
        self.depth += 1;
        let form = self.form(expr)?;
        self.depth -= 1;
        let own = match expr {
            Expr::Function(function) => function.name.span().start.into(),
            _ if form.parts().is_empty() => start(expr),
            _ => Place::Anywhere,
        };
        Ok(placed(form, own))
    }

    pub fn nodes<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Converted<Vec<Node>> {
        exprs.into_iter().map(|expr| self.node(expr)).collect()
    }

    pub fn boxed(&mut self, expr: &Expr) -> Converted<Box<Node>> {
        self.node(expr).map(Box::new)
    }

    pub fn pair(&mut self, left: &Expr, right: &Expr) -> Converted<Box<[Node; 2]>> {
        Ok([self.node(left)?, self.node(right)?].into())
    }

    fn form(&mut self, expr: &Expr) -> Converted {
        match expr {
            Expr::Identifier(name) => Ok(Form::Column(name.value.clone())),
            Expr::CompoundIdentifier(names) => Ok(dotted(names)),
            Expr::CompoundFieldAccess { root, access_chain } => self.subscript(expr, root, access_chain),
            Expr::Value(literal) => literal_form(literal),
            Expr::TypedString(typed) => self.typed(expr, typed),
            Expr::Interval(interval) => match self.interval(expr, interval)? {
                fixed @ Form::Interval { months: 0, .. } => Ok(fixed),
                _ => {
                    let advice = "months have no fixed length, so they can only be added to a time or taken from it";
                    Err(self.mistake(interval, expr, advice))
                }
            },
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.boxed(expr).map(Form::Not),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => self.signed(expr, "-1"),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => self.signed(expr, "1"),
            Expr::BinaryOp { left, op, right } => match Level::of(op) {
                Some(level) => self.chain(expr, level),
                None => self.binary(left, op, right),
            },
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Cast { expr: operand, data_type, kind, format: None } => {
                let ty = field_type(data_type).map_err(|message| self.mistake(data_type, expr, message))?;
                let is_strict = matches!(kind, ast::CastKind::Cast | ast::CastKind::DoubleColon);
                Ok(Form::Cast(self.boxed(operand)?, ty, if is_strict { CastKind::Cast } else { CastKind::TryCast }))
            }
            Expr::Function(function) => self.function(expr, function),
            _ => match self.test(expr)? {
                Some(test) => Ok(test),
                None => self.call_with_keywords(expr),
            },
        }
    }

    /// The tests that are written with keywords.
    fn test(&mut self, expr: &Expr) -> Converted<Option<Form>> {
        let (test, is_negated) = match expr {
            Expr::IsNull(inner) => (Form::IsNull(self.boxed(inner)?), false),
            Expr::IsNotNull(inner) => (Form::IsNull(self.boxed(inner)?), true),
            Expr::IsTrue(inner) => (Form::IsTrue(self.boxed(inner)?), false),
            Expr::IsNotTrue(inner) => (Form::IsTrue(self.boxed(inner)?), true),
            Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                let opposite = placed(Form::Not(self.boxed(inner)?), Place::Anywhere);
                (Form::IsTrue(opposite.into()), matches!(expr, Expr::IsNotFalse(_)))
            }
            Expr::IsDistinctFrom(left, right) => (Form::Same(self.pair(left, right)?), true),
            Expr::IsNotDistinctFrom(left, right) => (Form::Same(self.pair(left, right)?), false),
            Expr::In { expr, target: ast::InTarget::List(list), negated, .. } => {
                (Form::In(self.boxed(expr)?, self.nodes(list)?), *negated)
            }
            Expr::Between { expr, negated, low, high } => {
                (Form::Between([self.node(expr)?, self.node(low)?, self.node(high)?].into()), *negated)
            }
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                (self.like(text, pattern, escape_char.as_deref(), matches!(expr, Expr::ILike { .. }))?, *negated)
            }
            _ => return Ok(None),
        };
        Ok(Some(negated(test, is_negated)))
    }

    /// The functions that have a syntax of their own.
    fn call_with_keywords(&mut self, whole: &Expr) -> Converted {
        match whole {
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call(whole, "ceil", &[expr])
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call(whole, "floor", &[expr])
            }
            Expr::Extract { field, expr, .. } => self.part_of_time(whole, field.to_string().trim_matches('\''), expr),
            Expr::Position { expr, r#in } => self.call(whole, "strpos", &[r#in, expr]),
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let letters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(whole, name, &Vec::from_iter([&**expr].into_iter().chain(letters)))
            }
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call(whole, "substr", &Vec::from_iter([&**expr, from].into_iter().chain(substring_for.as_deref())))
            }
            _ => Err(self.unsupported(whole)),
        }
    }

    fn case(&mut self, operand: Option<&Expr>, arms: &[ast::CaseWhen], otherwise: Option<&Expr>) -> Converted {
        let operand = operand.map(|operand| self.boxed(operand)).transpose()?;
        let arms = arms.iter().map(|arm| Ok(*self.pair(&arm.condition, &arm.result)?)).collect::<Converted<_>>()?;
        let otherwise = otherwise.map(|otherwise| self.boxed(otherwise)).transpose()?;
        Ok(Form::Case { operand, arms, otherwise })
    }

    fn signed(&mut self, operand: &Expr, factor: &str) -> Converted {
        let factor = Node { form: Form::Number(factor.into()), place: Place::Anywhere };
        Ok(operation(self.node(operand)?, Arithmetic::Multiply, factor))
    }

    fn chain(&mut self, expr: &Expr, level: Level) -> Converted {
        let (operands, operators) = chain(expr, level);
        match level {
            Level::Or => return self.nodes(operands).map(Form::Or),
            Level::And => return self.nodes(operands).map(Form::And),
            Level::Join => return Ok(Form::Call("||".into(), self.nodes(operands)?)),
            Level::Sum | Level::Product => {}
        }
        let first = self.boxed(operands[0])?;
        let mut steps = Vec::new();
        for (operator, operand) in operators.into_iter().zip(&operands[1..]) {
            let operator = match operator {
                Binary::Plus => Arithmetic::Add,
                Binary::Minus => Arithmetic::Subtract,
                Binary::Multiply => Arithmetic::Multiply,
                Binary::Divide => Arithmetic::Divide,
                _ => Arithmetic::Remainder,
            };
            let node = match bare(operand) {
                Expr::Interval(interval) if operator.is_sum() => {
                    Node { form: self.interval(operand, interval)?, place: start(operand) }
                }
                _ => self.node(operand)?,
            };
            steps.push((operator, node));
        }
        Ok(Form::Arithmetic { first, steps, adds_milliseconds: self.flag.is_some() })
    }

    fn binary(&mut self, left: &Expr, operator: &Binary, right: &Expr) -> Converted {
        let comparison = match operator {
            Binary::Eq => Comparison::Equal,
            Binary::NotEq => Comparison::Unequal,
            Binary::Lt => Comparison::Below,
            Binary::LtEq => Comparison::AtMost,
            Binary::Gt => Comparison::Above,
            Binary::GtEq => Comparison::AtLeast,
            Binary::PGRegexMatch | Binary::PGRegexIMatch | Binary::PGRegexNotMatch | Binary::PGRegexNotIMatch => {
                let any_case = matches!(operator, Binary::PGRegexIMatch | Binary::PGRegexNotIMatch);
                let is_negated = matches!(operator, Binary::PGRegexNotMatch | Binary::PGRegexNotIMatch);
                return Ok(negated(self.matches(left, right, any_case)?, is_negated));
            }
            other => return Err(self.mistake(other, left, format!("the operator `{other}` is not supported"))),
        };
        Ok(Form::Compare(comparison, self.pair(left, right)?))
    }

    fn subscript(&mut self, whole: &Expr, root: &Expr, chain: &[AccessExpr]) -> Converted {
        let mut root = self.boxed(root)?;
        let mut keys = Vec::new();
        for access in chain {
            match (access, &mut root.form) {
                (AccessExpr::Dot(Expr::Identifier(name)), Form::Column(column))
                    if self.flag.is_some() && keys.is_empty() =>
                {
                    column.extend([".", &name.value]);
                }
                (AccessExpr::Dot(Expr::Identifier(name)), _) => {
                    keys.push(Node { form: Form::Text(name.value.clone()), place: name.span.start.into() });
                }
                (AccessExpr::Subscript(Subscript::Index { index }), _) => keys.push(self.node(index)?),
                _ => return Err(self.unsupported(whole)),
            }
        }
        Ok(Form::Subscript(root, keys))
    }

    fn interval(&self, whole: &Expr, written: &ast::Interval) -> Converted {
        let interval = Interval::of(written).map_err(|message| self.mistake(written, whole, message))?;
        Ok(Form::Interval { months: interval.months, millis: interval.fixed_part() })
    }

    fn typed(&self, whole: &Expr, typed: &ast::TypedString) -> Converted {
        let ty = field_type(&typed.data_type).map_err(|message| self.mistake(&typed.data_type, whole, message))?;
        let place = typed.value.span.start.into();
        match (literal_form(&typed.value)?, &ty) {
            (Form::Text(text), FieldType::Date | FieldType::Time | FieldType::TimeOfDay) => {
                // A name such as `CET` means something only in the job's zone, which is not known yet.
                let without_zone = text.trim_end_matches(|letter: char| letter.is_ascii_uppercase());
                read_literal(without_zone, &ty, &TimeZone::UTC).map_err(|message| Mistake { place, message })?;
                Ok(Form::Typed(ty, text))
            }
            (form, _) => Ok(Form::Cast(Node { form, place }.into(), ty, CastKind::Cast)),
        }
    }

    fn unsupported(&self, expr: &Expr) -> Mistake {
        self.mistake(expr, expr, format!("`{}` is not supported", shortened(&expr.to_string())))
    }

    /// Points at `part` in a flag. A query has the same words in many places, so there it points at what is `near`.
    pub fn mistake(&self, part: &dyn Display, near: &Expr, message: impl Into<String>) -> Mistake {
        let found = self.flag.and_then(|text| place::of_part(text, &part.to_string()));
        Mistake::at(found.unwrap_or_else(|| start(near)), message)
    }
}

/// A node with no place of its own has that of its first part that has one.
fn placed(form: Form, own: Place) -> Node {
    let of_parts = form.parts().into_iter().map(|part| part.place);
    let place = [own].into_iter().chain(of_parts).find(|&place| place != Place::Anywhere);
    Node { form, place: place.unwrap_or(Place::Anywhere) }
}

pub fn operation(left: Node, operator: Arithmetic, right: Node) -> Form {
    Form::Arithmetic { first: left.into(), steps: vec![(operator, right)], adds_milliseconds: false }
}

fn negated(form: Form, is_negated: bool) -> Form {
    if is_negated { Form::Not(placed(form, Place::Anywhere).into()) } else { form }
}

pub fn start(expr: &Expr) -> Place {
    expr.span().start.into()
}

fn dotted(names: &[Ident]) -> Form {
    Form::Column(Vec::from_iter(names.iter().map(|name| name.value.as_str())).join("."))
}

fn literal_form(literal: &ast::ValueWithSpan) -> Converted {
    match &literal.value {
        ast::Value::Null => Ok(Form::Null),
        ast::Value::Boolean(truth) => Ok(Form::Boolean(*truth)),
        ast::Value::Number(digits, false) if Value::parse_number(digits).is_some() => Ok(Form::Number(digits.clone())),
        ast::Value::SingleQuotedString(text) => Ok(Form::Text(text.clone())),
        other => Err(Mistake::at(literal.span.start, format!("`{other}` is not a number or 'text'"))),
    }
}
