//! Builds the nodes of a syntax tree, and reads the simple ones.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    BinaryOperator, CaseWhen, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, UnaryOperator, Value,
};

use crate::parse::balance;

pub fn field(name: &str) -> Expr {
    Expr::Identifier(Ident::new(name))
}

pub fn as_field(expression: &Expr) -> Option<&str> {
    if let Expr::Identifier(name) = bare(expression) { Some(&name.value) } else { None }
}

/// Without the brackets around it.
pub fn bare(expression: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expression { bare(inner) } else { expression }
}

/// In brackets, unless it needs none anywhere.
pub fn enclosed(expression: Expr) -> Expr {
    match expression {
        Expr::Identifier(_)
        | Expr::Value(_)
        | Expr::Nested(_)
        | Expr::Function(_)
        | Expr::Interval(_)
        | Expr::Case { .. } => expression,
        _ => Expr::Nested(expression.into()),
    }
}

pub fn number(whole: impl ToString) -> Expr {
    Expr::value(Value::Number(whole.to_string(), false))
}

pub fn as_count(expression: &Expr) -> Option<u64> {
    let Expr::Value(literal) = bare(expression) else { return None };
    if let Value::Number(digits, _) = &literal.value { digits.parse().ok() } else { None }
}

pub fn string(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub fn as_string(expression: &Expr) -> Option<&str> {
    let Expr::Value(literal) = bare(expression) else { return None };
    if let Value::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

pub fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: enclosed(left).into(), op, right: enclosed(right).into() }
}

pub fn cast(expression: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: expression.into(), data_type, format: None }
}

pub fn case(condition: Expr, result: Expr, otherwise: Option<Expr>) -> Expr {
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    let conditions = vec![CaseWhen { condition, result }];
    Expr::Case { case_token, end_token, operand: None, conditions, else_result: otherwise.map(Into::into) }
}

pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// In lower case.
pub fn name_of(function: &Function) -> String {
    function.name.to_string().to_lowercase()
}

/// Those that are plain expressions.
pub fn arguments(function: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &function.args else { return Vec::new() };
    list.args.iter().filter_map(as_argument).collect()
}

pub fn as_argument(argument: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) = argument { Some(expression) } else { None }
}

pub fn null() -> Expr {
    Expr::value(Value::Null)
}

pub fn boolean(truth: bool) -> Expr {
    Expr::value(Value::Boolean(truth))
}

pub fn not(condition: Expr) -> Expr {
    Expr::UnaryOp { op: UnaryOperator::Not, expr: enclosed(condition).into() }
}

pub fn is_null(value: Expr) -> Expr {
    Expr::IsNull(enclosed(value).into())
}

pub fn is_not_null(value: Expr) -> Expr {
    Expr::IsNotNull(enclosed(value).into())
}

/// True where they all are. Each is looked at only where those before it hold.
pub fn all_of(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    chained(BinaryOperator::And, conditions)
}

pub fn any_of(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    chained(BinaryOperator::Or, conditions)
}

fn chained(operator: BinaryOperator, operands: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    let operands = Vec::from_iter(operands.into_iter().map(enclosed));
    let operators = vec![operator; operands.len().checked_sub(1)?];
    Some(balance(operands, operators))
}

/// The arguments, if it is a call of this name.
pub fn call_of<'e>(name: &str, expression: &'e Expr) -> Option<Vec<&'e Expr>> {
    match bare(expression) {
        Expr::Function(function) if name_of(function) == name => Some(arguments(function)),
        _ => None,
    }
}
