//! What one call with `OVER` asks for.

use anyhow::Result;
use millrace_arithmetic::aggregate::AggregateSpec;
use millrace_operator::{Edge, Frame, FramedFunction, OverFunction, Reading};
use sqlparser::ast::BinaryOperator::{Divide, Gt, LtEq, Minus, Modulo, Multiply, Plus};
use sqlparser::ast::{
    Expr, Function, Ident, NullTreatment, OrderBySort, Spanned, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowSpec, WindowType,
};

use super::Planner;
use super::expression::{arguments, as_count, binary, call, case, enclosed, name_of, number, text};
use super::facts::Facts;
use super::facts::fixed_interval;
use super::relation::Relation;
use super::source::start;

/// The functions that are no aggregates, each with its parameters.
pub const USAGES: [(&str, &str); 11] = [
    ("row_number", ""),
    ("rank", ""),
    ("dense_rank", ""),
    ("percent_rank", ""),
    ("cume_dist", ""),
    ("ntile", "groups"),
    ("lag", "x[, rows][, default]"),
    ("lead", "x[, rows][, default]"),
    ("first_value", "x"),
    ("last_value", "x"),
    ("nth_value", "x, place"),
];

pub fn is_named(name: &str) -> bool {
    USAGES.iter().any(|(known, _)| *known == name)
}

fn window_of(function: &Function) -> Option<&WindowSpec> {
    if let Some(WindowType::WindowSpec(window)) = &function.over { Some(window) } else { None }
}

pub fn ignores_nulls(function: &Function) -> bool {
    function.null_treatment == Some(NullTreatment::IgnoreNulls)
}

fn bounds(frame: &WindowFrame) -> [&WindowFrameBound; 2] {
    [&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow)]
}

pub fn has_frame_of_time(function: &Function) -> bool {
    let is_of_time = |bound: &WindowFrameBound| matches!(bound, WindowFrameBound::Preceding(Some(reach)) | WindowFrameBound::Following(Some(reach)) if fixed_interval(reach).is_some());
    window_of(function)
        .and_then(|window| window.window_frame.as_ref())
        .is_some_and(|frame| bounds(frame).into_iter().any(is_of_time))
}

/// No two rows have one processing time, though the clock may read the same for them. So they have no peers.
pub fn in_order_of_arrival(expression: &Expr, facts: &Facts) -> Option<Expr> {
    let Expr::Function(function) = expression else { return None };
    let mut window = window_of(function)?.clone();
    let [key] = &window.order_by[..] else { return None };
    let link = facts.link(&key.expr).filter(|link| link.is_clock && !has_frame_of_time(function))?;
    if link.offset().is_none() && key.options.sort != Some(OrderBySort::Desc) {
        window.order_by.clear();
    }
    let so_far = WindowFrame { units: WindowFrameUnits::Rows, ..WindowFrame::default() };
    window.window_frame = Some(WindowFrame { units: so_far.units, ..window.window_frame.unwrap_or(so_far) });
    let name = match name_of(function).as_str() {
        "rank" | "dense_rank" => vec![Ident::with_span(function.name.span(), "row_number")].into(),
        _ => function.name.clone(),
    };
    Some(Expr::Function(Function { name, over: Some(WindowType::WindowSpec(window)), ..function.clone() }))
}

/// Spells with simpler calls those that need the size of their partition, or that have a default. A null that is there
/// must not become that.
pub fn with_simpler_calls(expression: &Expr) -> Option<Expr> {
    let Expr::Function(function) = expression else { return None };
    let window = WindowSpec { window_frame: None, ..window_of(function)?.clone() };
    let over = |name: &str, given: &[&Expr], window: &WindowSpec| {
        let Expr::Function(plain) = call(name, given.iter().copied().cloned()) else { return number(0) };
        Expr::Function(Function {
            name: vec![Ident::with_span(function.name.span(), name)].into(),
            args: plain.args,
            over: Some(WindowType::WindowSpec(window.clone())),
            ..function.clone()
        })
    };
    let count = || over("count", &[], &WindowSpec { order_by: Vec::new(), ..window.clone() });
    let less_one = |value| binary(value, Minus, number(1));
    let name = name_of(function);
    Some(enclosed(match (name.as_str(), &arguments(function)[..]) {
        ("lag" | "lead", &[value, distance, default]) if ignores_nulls(function) => {
            call("coalesce", [over(&name, &[value, distance], &window), default.clone()])
        }
        ("lag", &[value, distance, default]) => {
            let own = window_of(function)?;
            case(
                binary(over("row_number", &[], own), Gt, distance.clone()),
                over("lag", &[value, distance], own),
                Some(default.clone()),
            )
        }
        ("lead", &[value, distance, default]) => {
            let has_row = binary(over("lead", &[&number(1), distance], &window), Gt, number(0));
            case(has_row, over("lead", &[value, distance], &window), Some(default.clone()))
        }
        ("percent_rank", []) => {
            binary(less_one(over("rank", &[], &window)), Divide, call("greatest", [less_one(count()), number(1)]))
        }
        ("cume_dist", []) => binary(over("count", &[], &window), Divide, count()),
        ("ntile", &[groups]) if as_count(groups).is_some_and(|groups| groups > 0) => {
            tile(less_one(over("row_number", &[], &window)), count(), groups.clone())
        }
        _ => return None,
    }))
}

/// The group of the row with this index. The first groups each take one of the rows that are left over.
fn tile(index: Expr, rows: Expr, groups: Expr) -> Expr {
    let quotient = |dividend, divisor| call("floor", [binary(dividend, Divide, divisor)]);
    let size = quotient(rows.clone(), groups.clone());
    let left_over = binary(rows, Modulo, groups);
    let larger = binary(size.clone(), Plus, number(1));
    let is_in_smaller = binary(binary(left_over.clone(), Multiply, larger.clone()), LtEq, index.clone());
    let earlier =
        case(is_in_smaller, quotient(binary(index.clone(), Minus, left_over), size), Some(quotient(index, larger)));
    binary(earlier, Plus, number(1))
}

impl Planner<'_, '_> {
    /// Whether it needs rows to be held: it may look at later ones, or its result depends on their order in its frame.
    pub fn is_framed(&self, function: &Function) -> bool {
        let is_plain = |frame: &WindowFrame| {
            let [start, end] = bounds(frame);
            frame.units != WindowFrameUnits::Groups
                && !matches!(start, WindowFrameBound::Following(_))
                && *end == WindowFrameBound::CurrentRow
        };
        match (name_of(function).as_str(), self.built_in(function)) {
            ("lag", _) => ignores_nulls(function),
            ("lead" | "nth_value", _)
            | (_, Some((_, "first" | "last" | "array_agg" | "array_concat_agg" | "string_agg", _))) => true,
            (_, Some(_)) => window_of(function)
                .and_then(|window| window.window_frame.as_ref())
                .is_some_and(|frame| !is_plain(frame)),
            _ => false,
        }
    }

    fn misused(&self, function: &Function) -> anyhow::Error {
        let name = name_of(function);
        let message = match USAGES.iter().find(|(known, _)| *known == name) {
            Some((_, "")) => format!("`{name}` takes no arguments"),
            Some((_, parameters)) => {
                format!("`{name}` takes ({parameters}), with each count a whole number that is written out")
            }
            None => format!("`{name}` is neither an aggregate nor a function over rows, so it takes no OVER"),
        };
        self.source.error(start(&function.name), message)
    }

    pub fn over_function(&mut self, relation: &mut Relation, function: &Function) -> Result<OverFunction> {
        if self.names_aggregate(function) {
            let frame = match self.edges(function)? {
                [Edge::Unbounded, Edge::Rows(_)] => Frame::Rows(None),
                [Edge::Rows(rows), _] => Frame::Rows(Some(rows.unsigned_abs())),
                [Edge::Range(distance), _] => Frame::Range(Some(distance.abs())),
                [Edge::Groups(_), _] => Frame::Range(Some(self.only_key(function).map(|()| 0.0)?)),
                [Edge::Unbounded, _] => Frame::Range(None),
            };
            let spec = self.aggregate_spec(relation, function)?;
            self.source.refuse(start(&function.name), [("OVER with a plugin's aggregate", spec.opaque.is_some())])?;
            return Ok(OverFunction::Aggregate(spec.into(), frame));
        }
        self.refuse_aggregate_clauses(function)?;
        Ok(match (name_of(function).as_str(), &arguments(function)[..]) {
            ("row_number", []) => OverFunction::RowNumber,
            ("rank", []) => OverFunction::Rank,
            ("dense_rank", []) => OverFunction::DenseRank,
            ("lag", &[value]) => OverFunction::Lag(self.compute(relation, value, None)?, 1),
            ("lag", &[value, rows]) if let Some(rows) = as_count(rows) => {
                OverFunction::Lag(self.compute(relation, value, None)?, rows as usize)
            }
            _ => return Err(self.misused(function)),
        })
    }

    pub fn framed_function(&mut self, relation: &mut Relation, function: &Function) -> Result<FramedFunction> {
        let name = name_of(function);
        let [mut start, mut end] = self.edges(function)?;
        let skips_nulls = ignores_nulls(function);
        if !is_named(&name) || name == "last_value" && skips_nulls {
            return Ok(FramedFunction {
                reading: Reading::Aggregate(self.aggregate_spec(relation, function)?.into()),
                start,
                end,
            });
        }
        self.refuse_aggregate_clauses(function)?;
        let (value, count) = match (name.as_str(), &arguments(function)[..]) {
            ("first_value" | "last_value" | "lead" | "lag", &[value]) => (value, Some(1)),
            ("lead" | "lag", &[value, rows]) => (value, as_count(rows).and_then(|rows| i64::try_from(rows).ok())),
            ("nth_value", &[value, place]) => {
                (value, as_count(place).and_then(|place| i64::try_from(place).ok()).filter(|&place| place > 0))
            }
            _ => return Err(self.misused(function)),
        };
        let count = count.ok_or_else(|| self.misused(function))?;
        self.source.refuse(
            super::source::start(&function.name),
            [("IGNORE NULLS with a count other than 1", skips_nulls && count != 1)],
        )?;
        let field = self.compute(relation, value, None)?;
        let reading = match name.as_str() {
            "lag" => {
                [start, end] = [Edge::Unbounded, Edge::Rows(-1)];
                Reading::Aggregate(AggregateSpec::new("last", Some(&field), None)?.into())
            }
            "lead" if skips_nulls => {
                [start, end] = [Edge::Rows(1), Edge::Unbounded];
                Reading::FirstWith { marker: field.clone(), field }
            }
            "lead" => {
                [start, end] = [Edge::Rows(count); 2];
                Reading::Nth(field, 1)
            }
            "last_value" => Reading::Last(field),
            _ if skips_nulls => Reading::FirstWith { marker: field.clone(), field },
            _ => Reading::Nth(field, count.unsigned_abs()),
        };
        Ok(FramedFunction { reading, start, end })
    }

    fn only_key(&self, function: &Function) -> Result<()> {
        if window_of(function).is_some_and(|window| window.order_by.len() == 1) {
            return Ok(());
        }
        Err(self.source.error(
            self.source.find("RANGE", start(&function.name)),
            "this RANGE needs exactly one expression in ORDER BY",
        ))
    }

    /// With no order, all the rows of a partition are peers.
    fn edges(&self, function: &Function) -> Result<[Edge; 2]> {
        let is_ordered = window_of(function).is_some_and(|window| !window.order_by.is_empty());
        let last_peer = if is_ordered { Edge::Groups(0) } else { Edge::Unbounded };
        let Some(frame) = window_of(function).and_then(|window| window.window_frame.as_ref()) else {
            return Ok([Edge::Unbounded, last_peer]);
        };
        let error = |message: &str| {
            self.source.error(self.source.find(&frame.units.to_string(), start(&function.name)), message)
        };
        let edge = |bound: &WindowFrameBound| {
            let (reach, sign) = match (bound, frame.units) {
                (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => return Ok(Edge::Rows(0)),
                (WindowFrameBound::CurrentRow, _) => return Ok(last_peer),
                (WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None), _) => {
                    return Ok(Edge::Unbounded);
                }
                (WindowFrameBound::Preceding(Some(reach)), _) => (reach, -1),
                (WindowFrameBound::Following(Some(reach)), _) => (reach, 1),
            };
            let count = as_count(reach).and_then(|count| i64::try_from(count).ok()).map(|count| sign * count);
            match frame.units {
                WindowFrameUnits::Rows => {
                    count.map(Edge::Rows).ok_or_else(|| error("ROWS takes a whole number, written out"))
                }
                WindowFrameUnits::Groups => count
                    .map(Edge::Groups)
                    .filter(|_| is_ordered)
                    .ok_or_else(|| error("GROUPS takes a whole number, written out, and needs ORDER BY")),
                WindowFrameUnits::Range => {
                    self.only_key(function)?;
                    let length = fixed_interval(reach).map(|millis| millis as f64).or_else(|| text(reach).parse().ok());
                    let length = length.filter(|length: &f64| length.is_finite() && *length >= 0.0);
                    length.map(|length| Edge::Range(sign as f64 * length)).ok_or_else(|| {
                        error("RANGE takes a number, or an interval without months, that is not negative")
                    })
                }
            }
        };
        match bounds(frame) {
            [WindowFrameBound::Following(None), _] | [_, WindowFrameBound::Preceding(None)] => {
                Err(error("this frame ends before it starts"))
            }
            [first, last] => Ok([edge(first)?, edge(last)?]),
        }
    }
}
