//! Takes bound expressions apart, and prints them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sql_syntax::parse::{Level, chain};
pub use sql_syntax::tree::*;
use sqlparser::ast::{
    AccessExpr, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    InTarget, Subscript, Value, WindowType, visit_expressions, visit_expressions_mut,
};
use sqlparser::keywords::ALL_KEYWORDS;

/// The conditions that must all hold.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    match &chain(bare(condition), Level::And).0[..] {
        [only] => vec![(*only).clone()],
        several => several.iter().flat_map(|&part| conjuncts(part)).collect(),
    }
}

/// The fields that a bound expression reads.
pub fn fields_of(expression: &Expr) -> BTreeSet<String> {
    let mut fields = BTreeSet::new();
    _ = visit_expressions(expression, |part| {
        if let Expr::Identifier(name) = part {
            fields.insert(name.value.clone());
        }
        ControlFlow::<()>::Continue(())
    });
    fields
}

pub fn has_part(expression: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(expression, |part| if test(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

/// The parts of an expression; `None` for a form that is not supported. A chain's are its operands, since its tree is
/// not grouped as it is worked out.
pub fn parts(expression: &mut Expr) -> Option<Vec<&mut Expr>> {
    fn operands(expression: &mut Expr, level: Level) -> Vec<&mut Expr> {
        if !matches!(expression, Expr::BinaryOp { op, .. } if Level::of(op) == Some(level)) {
            return vec![expression];
        }
        let Expr::BinaryOp { left, right, .. } = expression else { return Vec::new() };
        operands(left, level).into_iter().chain(operands(right, level)).collect()
    }
    if let Expr::BinaryOp { op, .. } = expression
        && let Some(level) = Level::of(op)
    {
        return Some(operands(expression, level));
    }
    Some(match expression {
        Expr::Identifier(_) | Expr::Value(_) | Expr::TypedString(_) | Expr::Interval(_) => Vec::new(),
        Expr::Nested(expr)
        | Expr::UnaryOp { expr, .. }
        | Expr::IsNull(expr)
        | Expr::IsNotNull(expr)
        | Expr::IsTrue(expr)
        | Expr::IsNotTrue(expr)
        | Expr::IsFalse(expr)
        | Expr::IsNotFalse(expr)
        | Expr::Cast { expr, .. }
        | Expr::Ceil { expr, .. }
        | Expr::Floor { expr, .. }
        | Expr::Extract { expr, .. }
        | Expr::Named { expr, .. } => vec![expr],
        Expr::BinaryOp { left, right, .. }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right)
        | Expr::Position { expr: left, r#in: right }
        | Expr::Like { expr: left, pattern: right, .. }
        | Expr::ILike { expr: left, pattern: right, .. } => vec![left, right],
        Expr::Between { expr, low, high, .. } => vec![expr, low, high],
        Expr::In { expr, target: InTarget::List(list), .. } => [&mut **expr].into_iter().chain(list).collect(),
        Expr::Trim { expr, trim_what, trim_characters, .. } => [&mut **expr]
            .into_iter()
            .chain(trim_what.as_deref_mut())
            .chain(trim_characters.iter_mut().flatten())
            .collect(),
        Expr::Substring { expr, substring_from, substring_for, .. } => {
            [&mut **expr].into_iter().chain(substring_from.as_deref_mut()).chain(substring_for.as_deref_mut()).collect()
        }
        Expr::Case { operand, conditions, else_result, .. } => {
            let arms = conditions.iter_mut().flat_map(|arm| [&mut arm.condition, &mut arm.result]);
            operand.as_deref_mut().into_iter().chain(arms).chain(else_result.as_deref_mut()).collect()
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            let indexes = access_chain.iter_mut().map(|access| match access {
                AccessExpr::Subscript(Subscript::Index { index }) => Some(index),
                _ => None,
            });
            [Some(&mut **root)].into_iter().chain(indexes).collect::<Option<_>>()?
        }
        Expr::Function(function) => parts_of_call(function),
        _ => return None,
    })
}

fn parts_of_call(function: &mut Function) -> Vec<&mut Expr> {
    let mut parts = Vec::new();
    if let FunctionArguments::List(list) = &mut function.args {
        for argument in &mut list.args {
            if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) = argument {
                parts.push(expression);
            }
        }
        for clause in &mut list.clauses {
            if let FunctionArgumentClause::OrderBy(keys) = clause {
                parts.extend(keys.iter_mut().map(|key| &mut key.expr));
            }
        }
    }
    parts.extend(function.filter.as_deref_mut());
    parts.extend(function.within_group.iter_mut().map(|order| &mut order.expr));
    if let Some(WindowType::WindowSpec(window)) = &mut function.over {
        parts.extend(window.partition_by.iter_mut().chain(window.order_by.iter_mut().map(|order| &mut order.expr)));
    }
    parts
}

/// Replaces each outermost part of a bound expression for which `replace` gives something.
pub fn replace<E>(
    expression: &mut Expr,
    replace_part: &mut impl FnMut(&Expr) -> Result<Option<Expr>, E>,
) -> Result<(), E> {
    match replace_part(expression)? {
        Some(new) => *expression = new,
        None => parts(expression).into_iter().flatten().try_for_each(|part| replace(part, replace_part))?,
    }
    Ok(())
}

/// In a form that reads back the same. The parser's own printing does not always keep quotes within quotes.
pub fn text(expression: &Expr) -> String {
    let mut printable = bare(expression).clone();
    _ = visit_expressions_mut(&mut printable, |part| {
        match part {
            Expr::Identifier(name) => *name = Ident::new(spelled(&name.value)),
            Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => {
                literal.value = Value::Placeholder(format!("'{}'", text.replace('\'', "''")));
            }
            // Two minus signs would start a comment.
            Expr::UnaryOp { expr, .. } if matches!(**expr, Expr::UnaryOp { .. }) => **expr = Expr::Nested(expr.clone()),
            Expr::Nested(inner) if matches!(**inner, Expr::Identifier(_) | Expr::Nested(_)) => {
                *part = (**inner).clone()
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    printable.to_string()
}

/// A field's name, in quotes unless it can only be read as one.
fn spelled(name: &str) -> String {
    const HARMLESS_KEYWORDS: [&str; 14] = [
        "ID", "NAME", "KEY", "VALUE", "STATUS", "PATH", "URL", "LEVEL", "COUNT", "CHANNEL", "STATE", "TYPE", "METHOD",
        "REGION",
    ];
    let is_word = name.starts_with(char::is_alphabetic)
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let upper = name.to_uppercase();
    let is_keyword =
        ALL_KEYWORDS.binary_search(&upper.as_str()).is_ok() && !HARMLESS_KEYWORDS.contains(&upper.as_str());
    if is_word && !is_keyword { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
