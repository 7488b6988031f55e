//! Puts fields in the place of the names in an expression, and refuses what could not be honoured.

use std::ops::ControlFlow;

use anyhow::Result;
use millrace_expression::{is_function, no_such_function};
use sql_syntax::place::Mistake;
use sql_syntax::sugar;
use sqlparser::ast::{
    AccessExpr, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    NamedWindowDefinition, NamedWindowExpr, NullTreatment, ObjectName, Subscript, WindowSpec, WindowType,
    visit_expressions,
};

use super::expression::{as_argument, call, enclosed, name_of, parts, string, text};
use super::from::UNNEST;
use super::group_window::GroupWindow;
use super::grouping_sets::GROUPING;
use super::scope::{Scope, dotted, is_named};
use super::source::start;
use super::{Planner, aggregate_call, over_call};

/// In letters.
const MOST_REPEATED: usize = 4 << 20;

/// Functions of other engines, and what does their work.
const ELSEWHERE: [(&[&str], &str); 3] = [
    (&["unnest", "explode"], "it goes in FROM, as in FROM t, UNNEST(t.array) AS element, or in the select list"),
    (
        &["random", "rand", "uuid", "gen_random_uuid"],
        "a job gives the same rows each time that it runs, so use hash(…) of a column",
    ),
    (&["cumulate"], "it goes in FROM, as in CUMULATE(t, ts, INTERVAL '1' HOUR, INTERVAL '1' DAY)"),
];

/// The words that SQL takes for calls without brackets.
const CLOCKS: [&str; 5] = ["current_timestamp", "current_date", "current_time", "localtimestamp", "localtime"];

/// A name of a column in a query around a subquery, where that was not expected.
#[derive(Debug)]
pub struct ReadsOuter {
    /// The index of that query among those that enclose it.
    pub level: usize,
    message: String,
}

impl std::fmt::Display for ReadsOuter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ReadsOuter {}

/// What an expression may name.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub scope: &'a Scope<'a>,
    /// Bound expressions of the select list. A column of the same name comes first, unless `aliases_win`.
    pub aliases: &'a [(String, Expr)],
    pub aliases_win: bool,
    pub windows: &'a [NamedWindowDefinition],
    pub group_window: Option<&'a GroupWindow>,
    pub may_unnest: bool,
}

impl<'a> Names<'a> {
    pub fn of(scope: &'a Scope<'a>) -> Self {
        Self { scope, aliases: &[], aliases_win: false, windows: &[], group_window: None, may_unnest: false }
    }
}

pub fn is_over(expression: &Expr) -> bool {
    matches!(expression, Expr::Function(function) if function.over.is_some())
}

/// The name of a column, with its table's or a path if it has those.
pub fn as_names(expression: &Expr) -> Option<Vec<Ident>> {
    match expression {
        Expr::Identifier(name) => Some(vec![name.clone()]),
        Expr::CompoundIdentifier(names) => Some(names.clone()),
        // SQL takes a few plain words, such as `user`, for calls.
        Expr::Function(Function { name, args: FunctionArguments::None, .. }) => {
            Some(vec![name.0.first()?.as_ident()?.clone()])
        }
        _ => None,
    }
}

/// The names before the first bracket of `t.a.b[1].c` find a column, and those after it are members, like `['c']`.
fn gather_path(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    let member = |access: &AccessExpr| {
        if let AccessExpr::Dot(Expr::Identifier(name)) = access { Some(name.clone()) } else { None }
    };
    if let Some(mut names) = as_names(root) {
        let path = Vec::from_iter(chain.iter().map_while(member));
        chain.drain(..path.len());
        names.extend(path);
        *root = Expr::CompoundIdentifier(names);
    }
    for access in chain {
        if let Some(name) = member(access) {
            *access = AccessExpr::Subscript(Subscript::Index { index: string(&name.value) });
        }
    }
}

impl Planner<'_, '_> {
    pub fn bind(&mut self, expression: &Expr, names: Names) -> Result<Expr> {
        let mut bound = expression.clone();
        self.bind_in_place(&mut bound, names)?;
        Ok(bound)
    }

    /// For a clause that is worked out row by row.
    pub fn bind_plain(&mut self, expression: &Expr, names: Names, clause: &str) -> Result<Expr> {
        let bound = self.bind(expression, names)?;
        self.refuse_calls(
            &bound,
            |part| self.is_aggregate(part),
            &format!("an aggregate cannot be in {clause}; filter groups with HAVING"),
        )?;
        self.refuse_calls(&bound, is_over, &format!("OVER cannot be in {clause}; use QUALIFY, or a subquery"))?;
        Ok(bound)
    }

    pub fn refuse_calls(&self, expression: &Expr, is_refused: impl Fn(&Expr) -> bool, message: &str) -> Result<()> {
        let found = visit_expressions(expression, |part| {
            if is_refused(part) { ControlFlow::Break(start(part)) } else { ControlFlow::Continue(()) }
        });
        found.break_value().map_or(Ok(()), |place| Err(self.source.error(place, message)))
    }

    fn bind_in_place(&mut self, expression: &mut Expr, mut names: Names) -> Result<()> {
        if let Expr::Function(clock @ Function { args: FunctionArguments::None, .. }) = expression
            && CLOCKS.contains(&name_of(clock).as_str())
            && !names.scope.is_open
            && !matches!(names.scope.find(&[Ident::new(name_of(clock))]), Ok(Some(_)))
        {
            *expression = call(&name_of(clock), []);
        }
        if let Some(written) = as_names(expression) {
            *expression = enclosed(self.resolve(&written, names)?);
            return Ok(());
        }
        if let Expr::Named { .. } = expression {
            return Err(self.unsupported(expression));
        }
        if !self.is_plugin_call(expression)
            && let Some(plain) = sugar::plain(expression).or_else(|| self.as_ordered_array(expression))
        {
            *expression = plain;
            return self.bind_in_place(expression, names);
        }
        if let Some(bound) = self.bound_of_group_window(expression, names.group_window)? {
            *expression = bound;
            return Ok(());
        }
        self.warn_of_flinks_answer(expression);
        if let Expr::CompoundFieldAccess { root, access_chain } = expression {
            gather_path(root, access_chain);
        }
        self.set_subquery_aside(expression, names.scope);
        if self.is_aggregate(expression) {
            names.aliases = &[];
        }
        if let Expr::Function(function) = expression {
            self.prepare_call(function, names)?;
        }
        if parts(expression).is_none() {
            return Err(self.unsupported(expression));
        }
        parts(expression).into_iter().flatten().try_for_each(|part| self.bind_in_place(part, names))
    }

    fn unsupported(&self, expression: &Expr) -> anyhow::Error {
        let shown = sql_syntax::place::shortened(&expression.to_string());
        let (place, first_word) = (start(expression), shown.split([' ', '(']).next().unwrap_or_default());
        let place = if place.line == 0 { self.source.find(first_word, place) } else { place };
        let is_access = matches!(expression, Expr::CompoundFieldAccess { .. } | Expr::JsonAccess { .. });
        let advice = if is_access { "; use json_extract(x, '$[0]')" } else { "" };
        self.source.error(place, format!("`{shown}` is not supported{advice}"))
    }

    fn resolve(&mut self, written: &[Ident], names: Names) -> Result<Expr> {
        let alias = names.aliases.iter().find(|(alias, _)| matches!(written, [name] if is_named(name, alias)));
        let level = self.enclosing.iter().rposition(|outer| matches!(outer.find(written), Ok(Some(_))));
        let scopes = || std::iter::successors(Some(names.scope), |scope| scope.outer);
        let names_outer_table = |level: &usize| {
            written.len() > 1
                && self.enclosing[*level].has_table(&written[0])
                && !scopes().any(|scope| scope.has_table(&written[0]))
        };
        if let Some(level) = level.filter(names_outer_table) {
            return Err(self.reads_outer(written, level));
        }
        let column = match alias {
            Some(_) if names.aliases_win => None,
            _ => names.scope.find(written).map_err(|mistake| self.source.explain(mistake))?,
        };
        let mut value = match (column, alias) {
            (Some(column), _) => column,
            (None, Some((_, value))) => self.repeat(value)?,
            (None, None) if let Some(level) = level => return Err(self.reads_outer(written, level)),
            (None, None) => return Err(self.source.explain(self.unknown(written, names.scope))),
        };
        if let Expr::Identifier(name) = &mut value {
            name.span = written[0].span;
        }
        Ok(value)
    }

    /// A name like that of a table nearby must not be offered for one that is further out.
    fn unknown(&self, written: &[Ident], own: &Scope) -> Mistake {
        let has_its_table = |scope: &&Scope| written.len() > 1 && scope.has_table(&written[0]);
        if std::iter::successors(Some(own), |scope| scope.outer).any(|scope| has_its_table(&scope)) {
            return own.unknown(written);
        }
        if self.tables_before.iter().any(|scope| has_its_table(&scope)) {
            let message = format!("to read the table `{}`, this subquery needs LATERAL before it", written[0].value);
            return Mistake::at(written[0].span.start, message);
        }
        self.enclosing.iter().rfind(has_its_table).unwrap_or(own).unknown(written)
    }

    fn reads_outer(&self, written: &[Ident], level: usize) -> anyhow::Error {
        let message = format!(
            "`{}` is a column of an outer query, which cannot be read here. A subquery of one SELECT can read the query \
             straight around it, in any clause but FROM",
            dotted(written)
        );
        ReadsOuter { level, message: self.source.error(written[0].span.start, message).to_string() }.into()
    }

    /// A copy of an expression of the select list. A short query could otherwise ask for very many of a long one.
    pub fn repeat(&mut self, expression: &Expr) -> Result<Expr> {
        self.repeated += text(expression).len();
        if self.repeated > MOST_REPEATED {
            return Err(self.source.error(
                start(expression),
                "this is named so often that the query would be over 4 MiB with it written out",
            ));
        }
        Ok(expression.clone())
    }

    /// Refuses a call's unknown clauses, and writes its name and its window in one spelling.
    fn prepare_call(&self, function: &mut Function, names: Names) -> Result<()> {
        let (place, name) = (start(&function.name), name_of(function));
        let is_plugin = self.functions.contains_key(&name);
        let is_aggregate = self.names_aggregate(function);
        let FunctionArguments::List(list) = &mut function.args else {
            return Err(self.unsupported(&Expr::Function(function.clone())));
        };
        let is_own = is_plugin || is_aggregate || name == UNNEST && names.may_unnest;
        if let Some((_, advice)) = ELSEWHERE.iter().find(|(names, _)| names.contains(&name.as_str()) && !is_own) {
            return Err(self.source.error(place, format!("`{name}` is not supported here; {advice}")));
        }
        let is_of_rows = over_call::is_named(&name);
        if !is_own && !is_of_rows && !GROUPING.contains(&name.as_str()) && !is_function(&name) {
            let plugins = self.functions.keys().chain(self.aggregates.iter().map(|plugin| &plugin.name));
            let others =
                aggregate_call::names().chain(over_call::USAGES.map(|(name, _)| name)).map(|name| -> &str { name });
            return Err(self.source.error(
                place,
                no_such_function(&function.name.to_string(), others.chain(plugins.map(String::as_str))),
            ));
        }
        if is_of_rows && !is_own && function.over.is_none() {
            return Err(self.source.error(place, format!("`{name}` needs OVER, as in {name}(…) OVER (ORDER BY ts)")));
        }
        let is_star = |argument: &FunctionArg| {
            name == "count" && matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Wildcard))
        };
        if let Some(argument) = list.args.iter().find(|argument| as_argument(argument).is_none() && !is_star(argument))
        {
            return Err(self.source.error(place, format!("`{argument}` is not supported as an argument of `{name}`")));
        }
        for clause in std::mem::take(&mut list.clauses) {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => function.null_treatment = Some(treatment),
                FunctionArgumentClause::OrderBy(_) if is_aggregate => list.clauses.push(clause),
                _ => return Err(self.source.error(place, format!("`{clause}` is not supported in a call"))),
            }
        }
        let may_skip_nulls = is_aggregate || function.over.is_some();
        self.source.refuse(
            place,
            [
                ("IGNORE NULLS", function.null_treatment == Some(NullTreatment::IgnoreNulls) && !may_skip_nulls),
                ("RESPECT NULLS", function.null_treatment == Some(NullTreatment::RespectNulls) && !may_skip_nulls),
                ("A second list of arguments", function.parameters != FunctionArguments::None),
            ],
        )?;
        function.name = ObjectName::from(vec![Ident::with_span(sqlparser::tokenizer::Span::new(place, place), name)]);
        if let Some(window) = &mut function.over {
            let own = match window {
                WindowType::NamedWindow(name) => based_on(name),
                WindowType::WindowSpec(spec) => spec.clone(),
            };
            *window = WindowType::WindowSpec(self.written_out(own, names.windows)?);
        }
        Ok(())
    }

    /// Gives a window the clauses of those that it builds on. Each may build only on one that is defined before it.
    fn written_out(&self, mut spec: WindowSpec, mut known: &[NamedWindowDefinition]) -> Result<WindowSpec> {
        while let Some(name) = spec.window_name.take() {
            let at = known.iter().position(|NamedWindowDefinition(own, _)| is_named(&name, &own.value));
            let at =
                at.ok_or_else(|| self.source.error(name.span.start, format!("there is no WINDOW `{}`", name.value)))?;
            let base = match &known[at].1 {
                NamedWindowExpr::NamedWindow(name) => based_on(name),
                NamedWindowExpr::WindowSpec(base) => base.clone(),
            };
            let is_given_twice = !spec.partition_by.is_empty()
                || !spec.order_by.is_empty() && !base.order_by.is_empty()
                || spec.window_frame.is_some() && base.window_frame.is_some();
            if is_given_twice {
                let message =
                    "a window that builds on another may only add an ORDER BY or a frame that the other lacks";
                return Err(self.source.error(name.span.start, message));
            }
            spec = WindowSpec {
                order_by: [base.order_by, spec.order_by].concat(),
                window_frame: spec.window_frame.or(base.window_frame),
                ..base
            };
            known = &known[..at];
        }
        Ok(spec)
    }
}

fn based_on(name: &Ident) -> WindowSpec {
    WindowSpec { window_name: Some(name.clone()), partition_by: Vec::new(), order_by: Vec::new(), window_frame: None }
}
