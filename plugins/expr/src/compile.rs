//! Turns SQL into a tree, and finds the fields that it reads.

use millrace_sdk::{Field, FieldType, OwnedValue, Result, Value};
use regex::RegexBuilder;
use sqlparser::ast::{
    self, BinaryOperator as Binary, CeilFloorKind, DateTimeField, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, UnaryOperator,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::functions;
use crate::operators::{Arithmetic, Comparison, as_clock};
use crate::place;
use crate::tree::Node;

pub fn compile(text: &str) -> Result<(Node, Vec<Field>)> {
    let mut compiler = Compiler { text, reads: Vec::new() };
    let parsed = Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| {
        let expression = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| expression)
    });
    let expression = parsed.map_err(|error| place::of_syntax_error(text, &error))?;
    Ok((compiler.node(&expression, FieldType::Any)?, compiler.reads))
}

struct Compiler<'a> {
    text: &'a str,
    reads: Vec<Field>,
}

impl Compiler<'_> {
    /// `ty` is the type in which a field at this place is best extracted.
    fn node(&mut self, expression: &Expr, ty: FieldType) -> Result<Node> {
        use FieldType::{Any, Number, Text};
        Ok(match expression {
            Expr::Nested(inner) => self.node(inner, ty)?,
            Expr::Identifier(name) => self.field(name.value.clone(), ty),
            Expr::CompoundIdentifier(names) => {
                self.field(names.iter().map(|name| name.value.as_str()).collect::<Vec<_>>().join("."), ty)
            }
            Expr::Value(literal) => Node::Constant(self.literal(&literal.value)?),
            Expr::TypedString(typed) => Node::Constant(self.literal(&typed.value.value)?),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.node(expr, Any)?.negated(true),
            Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                let sign = Node::Constant(OwnedValue::Whole(if *op == UnaryOperator::Minus { -1 } else { 1 }));
                Node::Arithmetic(Arithmetic::Multiply, [sign, self.node(expr, Number)?].into())
            }
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::IsNull(inner) => Node::IsNull(self.node(inner, Any)?.into()),
            Expr::IsNotNull(inner) => Node::IsNull(self.node(inner, Any)?.into()).negated(true),
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) | Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                let test = self.node(inner, Any)?.negated(matches!(expression, Expr::IsFalse(_) | Expr::IsNotFalse(_)));
                let [yes, no] = [true, false].map(|truth| Node::Constant(OwnedValue::Boolean(truth)));
                Node::Case(vec![[test, yes]], no.into())
                    .negated(matches!(expression, Expr::IsNotTrue(_) | Expr::IsNotFalse(_)))
            }
            Expr::In { expr, target: ast::InTarget::List(list), negated, .. } => {
                let terms =
                    list.iter().map(|item| self.compare(expr, Comparison::Equal, item)).collect::<Result<_>>()?;
                Node::Logic { settled_by: true, terms }.negated(*negated)
            }
            Expr::Between { expr, negated, low, high } => {
                let terms =
                    vec![self.compare(expr, Comparison::AtLeast, low)?, self.compare(expr, Comparison::AtMost, high)?];
                Node::Logic { settled_by: false, terms }.negated(*negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| self.quoted(escape)).transpose()?;
                let regex = like_as_regex(&self.quoted(pattern)?, escape.and_then(|text| text.chars().next()));
                self.matches(expr, pattern, &regex, matches!(expression, Expr::ILike { .. }))?.negated(*negated)
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let results = conditions.iter().map(|arm| &arm.result).chain(else_result.as_deref());
                let (mut arms, ty) = (Vec::new(), type_beside(results));
                for arm in conditions {
                    let condition = match operand {
                        Some(operand) => self.compare(operand, Comparison::Equal, &arm.condition)?,
                        None => self.node(&arm.condition, Any)?,
                    };
                    arms.push([condition, self.node(&arm.result, ty)?]);
                }
                Node::Case(arms, else_result.as_ref().map_or(Ok(Node::NULL), |result| self.node(result, ty))?.into())
            }
            Expr::Cast { expr, data_type, kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, .. } => {
                match data_type.to_string().to_lowercase().as_str() {
                    "int" | "integer" | "bigint" => self.call("round", [&**expr])?,
                    "float" | "double" | "double precision" | "real" | "numeric" | "decimal" => {
                        let one = Node::Constant(OwnedValue::Float(1.0));
                        Node::Arithmetic(Arithmetic::Multiply, [one, self.node(expr, Number)?].into())
                    }
                    "text" | "varchar" | "string" => {
                        let parts = vec![self.node(expr, Text)?, Node::Constant(OwnedValue::Text("".into()))];
                        Node::Call(&functions::JOIN, parts)
                    }
                    _ => return Err(self.error(data_type, "a cast is to INTEGER, DOUBLE or TEXT")),
                }
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("ceil", [&**expr])?
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("floor", [&**expr])?
            }
            Expr::Extract { field, expr, .. } => self.call(&field.to_string(), [&**expr])?,
            Expr::Position { expr, r#in } => self.call("strpos", [&**r#in, expr])?,
            Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
                self.call("trim", [&**expr])?
            }
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("substr", [&**expr, from].into_iter().chain(substring_for.as_deref()))?
            }
            Expr::Function(function) => self.function(function, ty)?,
            other => return Err(self.error(other, &format!("`{other}` is not supported"))),
        })
    }

    fn binary(&mut self, left: &Expr, operator: &Binary, right: &Expr) -> Result<Node> {
        let mut both = |ty| Result::<_>::Ok([self.node(left, ty)?, self.node(right, ty)?]);
        let mut arithmetic = |operator| Ok(Node::Arithmetic(operator, both(FieldType::Number)?.into()));
        match operator {
            Binary::Plus => arithmetic(Arithmetic::Add),
            Binary::Minus => arithmetic(Arithmetic::Subtract),
            Binary::Multiply => arithmetic(Arithmetic::Multiply),
            Binary::Divide => arithmetic(Arithmetic::Divide),
            Binary::Modulo => arithmetic(Arithmetic::Remainder),
            Binary::And | Binary::Or => {
                Ok(Node::Logic { settled_by: *operator == Binary::Or, terms: both(FieldType::Any)?.into() })
            }
            Binary::StringConcat => Ok(Node::Call(&functions::JOIN, both(FieldType::Text)?.into())),
            Binary::Eq => self.compare(left, Comparison::Equal, right),
            Binary::NotEq => self.compare(left, Comparison::Unequal, right),
            Binary::Lt => self.compare(left, Comparison::Below, right),
            Binary::LtEq => self.compare(left, Comparison::AtMost, right),
            Binary::Gt => self.compare(left, Comparison::Above, right),
            Binary::GtEq => self.compare(left, Comparison::AtLeast, right),
            Binary::PGRegexMatch | Binary::PGRegexIMatch | Binary::PGRegexNotMatch | Binary::PGRegexNotIMatch => {
                let any_case = matches!(operator, Binary::PGRegexIMatch | Binary::PGRegexNotIMatch);
                let negated = matches!(operator, Binary::PGRegexNotMatch | Binary::PGRegexNotIMatch);
                Ok(self.matches(left, right, &self.quoted(right)?, any_case)?.negated(negated))
            }
            other => Err(self.error(other, &format!("the operator `{other}` is not supported"))),
        }
    }

    /// A field that must be before or after a date is read as a time, however it is spelled.
    fn compare(&mut self, left: &Expr, comparison: Comparison, right: &Expr) -> Result<Node> {
        let orders = !matches!(comparison, Comparison::Equal | Comparison::Unequal);
        let has_date = [left, right].into_iter().filter_map(text_in).any(|text| as_clock(text).is_some());
        let ty = if orders && has_date { FieldType::Time } else { type_beside([left, right]) };
        Ok(Node::Compare(comparison, [self.node(left, ty)?, self.node(right, ty)?].into()))
    }

    fn matches(&mut self, text: &Expr, written: &Expr, pattern: &str, any_case: bool) -> Result<Node> {
        let regex = RegexBuilder::new(pattern).case_insensitive(any_case).build().map_err(|error| {
            let cause = error.to_string();
            self.error(written, &format!("the pattern is wrong: {}", cause.rsplit("error: ").next().unwrap_or(&cause)))
        })?;
        Ok(Node::Matches(self.node(text, FieldType::Text)?.into(), regex))
    }

    fn function(&mut self, function: &ast::Function, ty: FieldType) -> Result<Node> {
        let name = function.name.to_string();
        let FunctionArguments::List(list) = &function.args else {
            // SQL takes a few plain words, such as `user`, for calls.
            return Ok(self.field(name, ty));
        };
        if function.over.is_some() || function.filter.is_some() || list.duplicate_treatment.is_some() {
            return Err(self.error(function, &format!("`{function}` is not supported; aggregates go in --agg")));
        }
        let arguments = list.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Ok(argument),
            other => Err(self.error(other, &format!("`{other}` is not an argument; aggregates go in --agg"))),
        });
        self.call(&name, arguments.collect::<Result<Vec<_>>>()?)
    }

    fn call<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e Expr>) -> Result<Node> {
        let arguments = Vec::from_iter(arguments);
        let Some(function) = functions::named(name) else {
            if ["count", "sum", "avg", "min", "max"].contains(&name.to_lowercase().as_str()) {
                let advice = "write it as --agg FUNCTION:FIELD, and use its column in --having or --let-result";
                return Err(self.error(&name, &format!("`{name}` is an aggregate; {advice}")));
            }
            let known = functions::ALL.iter().map(|function| function.name).collect::<Vec<_>>().join(", ");
            return Err(self.error(&name, &format!("there is no function `{name}`; the functions are: {known}")));
        };
        let types = function.takes.iter().chain(function.takes.last().into_iter().cycle());
        if !function.arity.contains(&arguments.len()) {
            let call = format!("{name}({})", Vec::from_iter(arguments.iter().map(ToString::to_string)).join(", "));
            let takes = match (*function.arity.start(), *function.arity.end()) {
                (1, 1) => "1 argument".into(),
                (least, usize::MAX) => format!("{least} or more arguments"),
                (least, most) if least < most => format!("{least} or {most} arguments"),
                (count, _) => format!("{count} arguments"),
            };
            return Err(self.error(&call, &format!("`{name}` takes {takes}, not {}", arguments.len())));
        }
        let chosen = (function.name == "coalesce").then(|| type_beside(arguments.iter().copied()));
        let nodes = arguments.into_iter().zip(types).map(|(argument, &ty)| self.node(argument, chosen.unwrap_or(ty)));
        Ok(Node::Call(function, nodes.collect::<Result<_>>()?))
    }

    fn field(&mut self, name: String, ty: FieldType) -> Node {
        let index = self.reads.iter().position(|field| field.name == name).unwrap_or_else(|| {
            self.reads.push(Field::new(name, ty));
            self.reads.len() - 1
        });
        // Text is also read as a number where it meets one, and a number never turns back into its text.
        let known = &mut self.reads[index].ty;
        *known = match (*known, ty) {
            (FieldType::Time, _) | (_, FieldType::Time) => FieldType::Time,
            (FieldType::Text, _) | (_, FieldType::Text) => FieldType::Text,
            (known, ty) if known == ty => ty,
            _ => FieldType::Any,
        };
        Node::Field(index)
    }

    fn literal(&self, literal: &ast::Value) -> Result<OwnedValue> {
        let value = match literal {
            ast::Value::Null => Some(Value::Null),
            ast::Value::Boolean(truth) => Some(Value::Boolean(*truth)),
            ast::Value::Number(digits, false) => Value::parse_number(digits),
            ast::Value::SingleQuotedString(text) => Some(Value::Text(text)),
            _ => None,
        };
        value.map(Into::into).ok_or_else(|| self.error(literal, &format!("`{literal}` is not a number or 'text'")))
    }

    fn quoted(&self, expression: &Expr) -> Result<String> {
        text_in(expression).map(Into::into).ok_or_else(|| self.error(expression, "expected text in single quotes"))
    }

    fn error(&self, part: &dyn std::fmt::Display, message: &str) -> millrace_sdk::Error {
        place::of_part(self.text, &part.to_string(), message).into()
    }
}

fn text_in(expression: &Expr) -> Option<&str> {
    let (Expr::Value(literal) | Expr::TypedString(ast::TypedString { value: literal, .. })) = expression else {
        return None;
    };
    if let ast::Value::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

/// A field that stands beside text is read as written, so that `1.10` is not `1.1`.
fn type_beside<'e>(expressions: impl IntoIterator<Item = &'e Expr>) -> FieldType {
    if expressions.into_iter().any(|expression| text_in(expression).is_some()) {
        FieldType::Text
    } else {
        FieldType::Any
    }
}

fn like_as_regex(pattern: &str, escape: Option<char>) -> String {
    let (mut regex, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == escape => regex += &regex::escape(&letters.next().unwrap_or(letter).to_string()),
            '%' => regex += ".*",
            '_' => regex += ".",
            _ => regex += &regex::escape(&letter.to_string()),
        }
    }
    format!("(?s)^{regex}$")
}
