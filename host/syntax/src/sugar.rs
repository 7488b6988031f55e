//! Spells as plain calls and operators the forms that have a syntax of their own in some dialect.

use sqlparser::ast::{
    AccessExpr, BinaryOperator as Binary, CeilFloorKind, DataType, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, InTarget, Interval,
    JsonNullClause, NullTreatment, ObjectName, Spanned, Subscript, TimezoneInfo, Value,
};

use crate::tree::{
    all_of, any_of, arguments, as_argument, as_string, bare, binary, call, case, cast, is_not_null, is_null, name_of,
    not, number, string,
};

/// `None` if the expression is plain already, or has no plain spelling. Its parts may still have to be respelled.
pub fn plain(expression: &Expr) -> Option<Expr> {
    let mut plain = respelled(expression)?;
    // A mistake in the call is pointed at where the form was written.
    if let Expr::Function(function) = &mut plain {
        function.name = ObjectName::from(vec![Ident::with_span(expression.span(), name_of(function))]);
    }
    Some(plain)
}

fn respelled(expression: &Expr) -> Option<Expr> {
    let own = |part: &Expr| part.clone();
    Some(match expression {
        Expr::Value(literal) => match &literal.value {
            Value::EscapedStringLiteral(text) | Value::UnicodeStringLiteral(text) => string(text),
            Value::DollarQuotedString(quoted) => string(&quoted.value),
            _ => return None,
        },
        Expr::Array(array) => call("list_value", array.elem.clone()),
        Expr::Dictionary(members) => {
            call("named_struct", members.iter().flat_map(|member| [string(&member.key.value), own(&member.value)]))
        }
        Expr::Map(map) => call("map_of", map.entries.iter().flat_map(|entry| [own(&entry.key), own(&entry.value)])),
        Expr::IsUnknown(value) => is_null(own(value)),
        Expr::IsNotUnknown(value) => is_not_null(own(value)),
        Expr::IsJson { expr, kind: None, unique_keys: None, negated } => {
            unless(*negated, call("json_valid", [own(expr)]))
        }
        Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
            unless(*negated, call("similar_to", [own(expr), own(pattern)]))
        }
        Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
            call("overlay", [expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(|part| own(part)))
        }
        Expr::Substring { expr, substring_from: None, substring_for: Some(length), .. } => {
            call("substr", [own(expr), number(1), own(length)])
        }
        Expr::Floor { expr, field } => call("date_trunc", [unit_of(field)?, own(expr)]),
        Expr::Ceil { expr, field } => call("date_ceil", [unit_of(field)?, own(expr)]),
        // The first of two says in which zone a column's times were read from the clock.
        Expr::AtTimeZone { timestamp, time_zone }
            if let Expr::AtTimeZone { timestamp: inner, time_zone: origin } = bare(timestamp)
                && !is_in_zone(inner) =>
        {
            call("timezone", [own(time_zone), call("from_timezone", [own(origin), own(inner)])])
        }
        Expr::AtTimeZone { timestamp, time_zone } if is_in_no_zone(timestamp) => {
            call("from_timezone", [own(time_zone), own(timestamp)])
        }
        Expr::AtTimeZone { timestamp, time_zone } => call("timezone", [own(time_zone), own(timestamp)]),
        Expr::Interval(interval) => multiple_of_unit(interval)?,
        Expr::Cast { expr, data_type: DataType::Interval { fields: None, .. }, .. } => written_interval(expr)?,
        Expr::CompoundFieldAccess { root, access_chain } => slice(root, access_chain)?,
        Expr::BinaryOp { left, op: Binary::Arrow, right } => call("json_get", [own(left), own(right)]),
        Expr::BinaryOp { left, op: Binary::LongArrow, right } => call("json_get_string", [own(left), own(right)]),
        Expr::BinaryOp { left, op, right } => compare_rows(left, op, right)?,
        Expr::In { expr, target: InTarget::List(rows), negated, .. } if matches!(**expr, Expr::Tuple(_)) => {
            let tests = rows.iter().map(|row| compare_rows(expr, &Binary::Eq, row)).collect::<Option<Vec<_>>>()?;
            Expr::Nested(unless(*negated, any_of(tests)?).into())
        }
        Expr::AnyOp { left, compare_op: Binary::Eq, right, .. } if !is_query(right) => {
            call("equals_any", [own(left), own(right)])
        }
        Expr::AllOp { left, compare_op: Binary::NotEq, right } if !is_query(right) => {
            unless(true, call("equals_any", [own(left), own(right)]))
        }
        Expr::Function(function) => plain_aggregate(function).or_else(|| plain_call(function))?,
        _ => return None,
    })
}

fn is_query(expression: &Expr) -> bool {
    matches!(bare(expression), Expr::Subquery(_))
}

fn unless(is_negated: bool, condition: Expr) -> Expr {
    if is_negated { Expr::Nested(not(condition).into()) } else { condition }
}

fn unit_of(rounding: &CeilFloorKind) -> Option<Expr> {
    match rounding {
        CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) | CeilFloorKind::Scale(_) => None,
        CeilFloorKind::DateTimeField(unit) => Some(string(&unit.to_string().to_lowercase())),
    }
}

/// Whether a time is spelled as a clock's reading. `AT TIME ZONE` makes an instant of that, and the reverse.
fn is_in_no_zone(time: &Expr) -> bool {
    let has_none =
        |ty: &DataType| matches!(ty, DataType::Timestamp(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone));
    match bare(time) {
        Expr::TypedString(typed) => has_none(&typed.data_type),
        Expr::Cast { data_type, .. } => has_none(data_type),
        Expr::AtTimeZone { timestamp, .. } => !is_in_no_zone(timestamp),
        Expr::BinaryOp { left: time, op: Binary::Plus | Binary::Minus, .. }
        | Expr::Floor { expr: time, .. }
        | Expr::Ceil { expr: time, .. } => is_in_no_zone(time),
        Expr::Function(function) => match (name_of(function).as_str(), &arguments(function)[..]) {
            ("make_timestamp", _) => true,
            ("strptime", [_, pattern]) => {
                !["%z", "%:z", "%s"].iter().any(|offset| pattern.to_string().contains(offset))
            }
            ("date_trunc" | "time_bucket" | "date_bin", [_, time, ..]) => is_in_no_zone(time),
            ("timezone", [_, time]) => !is_in_no_zone(time),
            _ => false,
        },
        _ => false,
    }
}

/// Whether a time is spelled as an instant.
fn is_in_zone(time: &Expr) -> bool {
    match bare(time) {
        Expr::TypedString(_) | Expr::Cast { .. } | Expr::AtTimeZone { .. } => !is_in_no_zone(time),
        Expr::Function(function) => ["now", "current_timestamp", "to_timestamp"].contains(&name_of(function).as_str()),
        _ => false,
    }
}

/// Takes `'1 day'`, but no bare number, which is milliseconds.
fn written_interval(text: &Expr) -> Option<Expr> {
    as_string(text).filter(|text| text.contains([' ', ':']))?;
    let value = text.clone().into();
    Some(Expr::Interval(Interval {
        value,
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
}

/// Takes `INTERVAL (n) DAY`.
fn multiple_of_unit(interval: &Interval) -> Option<Expr> {
    let Expr::Nested(count) = &*interval.value else { return None };
    let unit = Expr::Interval(Interval { value: string("1").into(), ..interval.clone() });
    Some(Expr::Nested(binary((**count).clone(), Binary::Multiply, unit).into()))
}

/// Takes `xs[2:3]`, and whatever follows that.
fn slice(root: &Expr, chain: &[AccessExpr]) -> Option<Expr> {
    let (at, first, last) = chain.iter().enumerate().find_map(|(at, access)| match access {
        AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
            Some((at, lower_bound, upper_bound))
        }
        _ => None,
    })?;
    let accessed = |root: Expr, chain: &[AccessExpr]| match chain {
        [] => root,
        _ => Expr::CompoundFieldAccess { root: root.into(), access_chain: chain.into() },
    };
    let given = [accessed(root.clone(), &chain[..at]), first.clone().unwrap_or(number(1))];
    Some(accessed(call("array_slice", given.into_iter().chain(last.clone())), &chain[at + 1..]))
}

/// Takes `(a, b) = (c, d)` and its kin.
fn compare_rows(left: &Expr, operator: &Binary, right: &Expr) -> Option<Expr> {
    const LONGEST: usize = 32;
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return None };
    if left.len() != right.len() || left.len() > LONGEST {
        return None;
    }
    let compare = |at: usize, operator: &Binary| binary(left[at].clone(), operator.clone(), right[at].clone());
    let equal_before = |end: usize| (0..end).map(|at| compare(at, &Binary::Eq));
    let strict = match operator {
        Binary::Eq | Binary::NotEq => {
            return Some(Expr::Nested(unless(*operator == Binary::NotEq, all_of(equal_before(left.len()))?).into()));
        }
        Binary::Lt | Binary::LtEq => Binary::Lt,
        Binary::Gt | Binary::GtEq => Binary::Gt,
        _ => return None,
    };
    let decided_at =
        |at| all_of(equal_before(at).chain([compare(at, if at + 1 == left.len() { operator } else { &strict })]));
    Some(Expr::Nested(any_of((0..left.len()).filter_map(decided_at))?.into()))
}

fn plain_aggregate(function: &Function) -> Option<Expr> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let of = |name: &str, value: Expr| Function {
        name: vec![Ident::with_span(function.name.span(), name)].into(),
        args: FunctionArguments::List(FunctionArgumentList {
            args: vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(value))],
            ..list.clone()
        }),
        ..function.clone()
    };
    let object = |parts: [Expr; 2]| {
        let arrays = parts.map(|part| Expr::Function(of("array_agg", part)));
        list.duplicate_treatment.is_none().then(|| call("to_json", [call("map_from_arrays", arrays)]))
    };
    match (name_of(function).as_str(), &arguments(function)[..], &list.args[..]) {
        ("count", [Expr::Tuple(members)], _) => Some(Expr::Function(of("count", call("row", members.clone())))),
        ("json_object_agg" | "jsonb_object_agg" | "json_group_object", &[name, value], _) => {
            object([name.clone(), value.clone()])
        }
        ("json_objectagg", _, [member]) => object(named_argument(member, false)?),
        ("json_arrayagg", &[value], _) => {
            let array = Function { null_treatment: Some(NullTreatment::IgnoreNulls), ..of("array_agg", value.clone()) };
            Some(call("to_json", [Expr::Function(array)]))
        }
        _ => None,
    }
}

fn plain_call(function: &Function) -> Option<Expr> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let has_clauses = function.filter.is_some() || function.over.is_some() || !function.within_group.is_empty();
    if has_clauses || list.duplicate_treatment.is_some() {
        return None;
    }
    let name = name_of(function);
    let is_by_place = name != "struct_pack" && list.args.iter().all(|argument| as_argument(argument).is_some());
    if !is_by_place {
        let takes_nulls =
            matches!(list.clauses[..], [] | [FunctionArgumentClause::JsonNullClause(JsonNullClause::NullOnNull)]);
        let pairs = list
            .args
            .iter()
            .map(|argument| named_argument(argument, name == "struct_pack"))
            .collect::<Option<Vec<_>>>()?;
        return match name.as_str() {
            "struct_pack" if list.clauses.is_empty() => Some(call("named_struct", pairs.concat())),
            "json_object" if takes_nulls => Some(call("json_object", pairs.concat())),
            _ => None,
        };
    }
    let given = Vec::from_iter(arguments(function).into_iter().cloned());
    Some(match (name.as_str(), &given[..], &list.clauses[..]) {
        ("if", [condition, then, otherwise], []) => case(condition.clone(), then.clone(), Some(otherwise.clone())),
        ("timestampdiff" | "timestampadd", [Expr::Identifier(unit), rest @ ..], []) if unit.quote_style.is_none() => {
            call(&name, [string(&unit.value)].into_iter().chain(rest.iter().cloned()))
        }
        ("date_add", [time, interval @ Expr::Interval(_)], []) => {
            Expr::Nested(binary(time.clone(), Binary::Plus, interval.clone()).into())
        }
        ("timezone", [zone, time], []) if is_in_no_zone(time) => call("from_timezone", [zone.clone(), time.clone()]),
        ("date_trunc", [unit, time, zone], []) => {
            let local = call("timezone", [zone.clone(), call("coalesce", [time.clone()])]);
            call("from_timezone", [zone.clone(), call("date_trunc", [unit.clone(), local])])
        }
        ("date_bin" | "time_bucket", [length, rest @ ..], []) => {
            call(&name, [written_interval(length)?].into_iter().chain(rest.iter().cloned()))
        }
        ("array_length", [array, dimension], []) if *dimension == number(1) => call("cardinality", [array.clone()]),
        ("json_extract_path_text" | "jsonb_extract_path_text", [json, path @ .., last], []) => {
            let parent = path.iter().fold(json.clone(), |json, key| call("json_get", [json, key.clone()]));
            call("json_get_string", [parent, last.clone()])
        }
        ("json_array", _, [FunctionArgumentClause::JsonNullClause(nulls)]) => {
            call(if *nulls == JsonNullClause::NullOnNull { "json_build_array" } else { "json_array" }, given)
        }
        ("json_value", _, [FunctionArgumentClause::JsonReturningClause(returning)]) => {
            cast(call(&name, given), returning.data_type.clone())
        }
        _ => return None,
    })
}

/// Its name and its value. With `is_literal`, a word is the name itself, and no column.
fn named_argument(argument: &FunctionArg, is_literal: bool) -> Option<[Expr; 2]> {
    let (name, value) = match argument {
        FunctionArg::ExprNamed { name, arg: FunctionArgExpr::Expr(value), .. } => (name.clone(), value),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (Expr::Identifier(name.clone()), value),
        // The parser takes `:=` for an operator.
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: Binary::Assignment, right })) => {
            ((**left).clone(), &**right)
        }
        _ => return None,
    };
    match name {
        Expr::Identifier(word) if is_literal => Some([string(&word.value), value.clone()]),
        _ => Some([name, value.clone()]),
    }
}
