//! Flink's older spelling of a window: `GROUP BY TUMBLE(ts, …)`, with `TUMBLE_START(ts, …)` and its kin.

use anyhow::Result;
use sqlparser::ast::{Expr, Function, GroupByExpr, Select};

use super::Planner;
use super::bind::Names;
use super::expression::{arguments, enclosed, field, name_of};
use super::from::FromClause;
use super::source::start;
use super::window::{Window, last_millisecond};

const SHAPES: [&str; 3] = ["tumble", "hop", "session"];

pub struct GroupWindow {
    shape: &'static str,
    arguments: Vec<String>,
    /// The fields of its start and end.
    bounds: [String; 2],
}

/// The shape that a function's name starts with, and the rest of the name.
fn shape_and_part(function: &Function) -> Option<(&'static str, String)> {
    let name = name_of(function);
    let (shape, part) = SHAPES.iter().find_map(|&shape| Some((shape, name.strip_prefix(shape)?)))?;
    ["", "_start", "_end", "_rowtime", "_proctime"].contains(&part).then(|| (shape, part.into()))
}

/// In a form in which two spellings of one are the same.
fn spelled_arguments(function: &Function) -> Vec<String> {
    let spell = |argument: &Expr| match argument {
        Expr::Interval(written) if let Ok(interval) = sql_syntax::interval::Interval::of(written) => {
            format!("{} {}", interval.months, interval.fixed_part())
        }
        Expr::Identifier(name) => name.value.to_lowercase(),
        Expr::CompoundIdentifier(names) if let [_, name] = &names[..] => name.value.to_lowercase(),
        other => other.to_string(),
    };
    arguments(function).into_iter().map(spell).collect()
}

impl Planner<'_, '_> {
    /// If `GROUP BY` names a window, has the rows wait to be grouped by that.
    pub fn group_window(&mut self, select: &Select, from: &mut FromClause) -> Result<Option<GroupWindow>> {
        let GroupByExpr::Expressions(groups, _) = &select.group_by else { return Ok(None) };
        let as_window = |group: &'_ Expr| match group {
            Expr::Function(function) if !self.is_plugin_call(group) => {
                shape_and_part(function).filter(|(_, part)| part.is_empty()).map(|(shape, _)| (shape, function.clone()))
            }
            _ => None,
        };
        let Some((name, function)) = groups.iter().find_map(as_window) else { return Ok(None) };
        let place = start(&function.name);
        let clause = name.to_uppercase();
        let given = arguments(&function);
        let shape = if given.is_empty() { None } else { self.shape_of(&clause, &given[1..], place)? };
        let shape = shape.ok_or_else(|| {
            self.source
                .error(place, format!("{clause} takes a time and its lengths, as in TUMBLE(ts, INTERVAL '1' MINUTE)"))
        })?;
        self.assign_windows(&mut from.relation, std::mem::take(&mut from.windows))?;
        let time = self.bind_plain(given[0], Names::of(&from.scope), "a window")?;
        self.take_time_from(&mut from.relation, &time, &clause, true)?;
        let bounds = ["window_start", "window_end"].map(|name| self.fresh(name));
        from.windows.pending = Some(Window { shape, bounds: bounds.clone(), partition: None, place });
        Ok(Some(GroupWindow { shape: name, arguments: spelled_arguments(&function), bounds }))
    }

    /// What a call stands for, if it is of a window in `GROUP BY`. The window itself is its start.
    pub fn bound_of_group_window(&self, expression: &Expr, window: Option<&GroupWindow>) -> Result<Option<Expr>> {
        let Expr::Function(function) = expression else { return Ok(None) };
        let Some((shape, part)) =
            shape_and_part(function).filter(|_| !self.is_plugin_call(expression) && !self.names_aggregate(function))
        else {
            return Ok(None);
        };
        let Some(GroupWindow { bounds: [first, end], .. }) =
            window.filter(|window| window.shape == shape && window.arguments == spelled_arguments(function))
        else {
            let message = format!(
                "`{}` needs {}(…) with the same arguments in GROUP BY, and only one window can be there",
                name_of(function),
                shape.to_uppercase()
            );
            return Err(self.source.error(start(&function.name), message));
        };
        Ok(Some(match part.as_str() {
            "" | "_start" => field(first),
            "_end" => field(end),
            _ => enclosed(last_millisecond(end)),
        }))
    }
}
