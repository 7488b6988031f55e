//! Calls of functions, and the patterns, units and formats that are written in them.

use sql_syntax::place::{Mistake, shortened};
use sql_syntax::tree::string;
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::from_sql::{Converted, Converter, bare, operation, start};
use super::{Form, time_calls};
use crate::functions::{self, Action, Arithmetic, Pattern, Search, Searcher};

/// The functions that are not simply called with the values of their arguments, each with its usage.
pub const SPECIAL_FORMS: &[(&[&str], &str)] = &[
    (&["coalesce", "ifnull", "nvl"], "(any, …)"),
    (&["nullif"], "(any, any)"),
    (&["if"], "(boolean, any, any)"),
    (&["mod"], "(number, number)"),
    (&["regexp_matches", "regexp_like", "regexp"], "(text, 'pattern') → BOOLEAN"),
    (&["similar_to"], "(text, 'pattern') → BOOLEAN"),
    (&["regexp_extract"], "(text, 'pattern'[, group]) → TEXT"),
    (&["regexp_replace"], "(text, 'pattern', 'by \\1'[, 'gi']) → TEXT"),
    (&["struct_pack"], "(name := any, …) → a struct"),
];

impl Converter<'_> {
    pub(super) fn function(&mut self, whole: &Expr, function: &ast::Function) -> Converted {
        let name = function.name.to_string();
        let list = match &function.args {
            FunctionArguments::List(list) => list,
            // SQL takes a few plain words, such as `user`, for calls.
            FunctionArguments::None => return Ok(Form::Column(name)),
            FunctionArguments::Subquery(_) => return Err(Mistake::at(start(whole), "a subquery is not supported")),
        };
        let has_clauses = function.filter.is_some() || !function.within_group.is_empty() || !list.clauses.is_empty();
        if has_clauses || function.over.is_some() || list.duplicate_treatment.is_some() {
            let message = format!("`{}` is not supported; aggregates go in --agg", shortened(&function.to_string()));
            return Err(Mistake::at(start(whole), message));
        }
        let arguments = list.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Ok(argument),
            other => Err(self.mistake(other, whole, format!("`{other}` is not an argument; aggregates go in --agg"))),
        });
        self.call(whole, &name, &arguments.collect::<Converted<Vec<_>>>()?)
    }

    pub(super) fn call(&mut self, whole: &Expr, name: &str, arguments: &[&Expr]) -> Converted {
        let refusal = |message: String| Mistake::at(start(whole), message);
        let miscounted = |takes: &str| refusal(format!("`{name}` takes {takes}, not {}", arguments.len()));
        let misshapen = |rest: &str| refusal(format!("`{name}` takes (text, 'pattern'{rest})"));
        match (name.to_lowercase().as_str(), arguments) {
            ("coalesce" | "ifnull" | "nvl", []) => Err(miscounted("1 or more arguments")),
            ("coalesce" | "ifnull" | "nvl", _) => self.nodes(arguments.iter().copied()).map(Form::Coalesce),
            ("nullif", [value, other]) => self.pair(value, other).map(Form::NullIf),
            ("mod", [left, right]) => Ok(operation(self.node(left)?, Arithmetic::Remainder, self.node(right)?)),
            ("nullif" | "mod", _) => Err(miscounted("2 arguments")),
            ("if", _) => Err(miscounted("3 arguments")),
            ("struct_pack", _) => Err(refusal(format!("`{name}` takes (name := value, …)"))),
            ("regexp_matches" | "regexp_like" | "regexp", [text, pattern]) => self.matches(text, pattern, false),
            ("similar_to", [text, pattern]) => self.matches(text, &string(&similar_as_regex(quoted(pattern)?)), false),
            ("regexp_matches" | "regexp_like" | "regexp" | "similar_to", _) => Err(misshapen("")),
            ("regexp_extract", [text, pattern]) => self.extract(text, pattern, None),
            ("regexp_extract", [text, pattern, group]) => self.extract(text, pattern, Some(group)),
            ("regexp_extract", _) => Err(misshapen("[, group]")),
            ("regexp_replace", [text, pattern, by]) => self.replace(text, pattern, by, None),
            ("regexp_replace", [text, pattern, by, flags]) => self.replace(text, pattern, by, Some(flags)),
            ("regexp_replace", _) => Err(misshapen(", 'replacement'[, 'flags']")),
            ("count" | "sum" | "avg" | "min" | "max", _) => {
                let advice = "write it as --agg FUNCTION:FIELD, and use its column in --having or --let-result";
                Err(refusal(format!("`{name}` is an aggregate; {advice}")))
            }
            (lower, _) if let Some(usage) = time_calls::usage_of(lower) => {
                self.call_on_times(whole, lower, arguments)?.ok_or_else(|| refusal(format!("`{name}` takes {usage}")))
            }
            (lower, _) => {
                let function = functions::named(lower).ok_or_else(|| refusal(no_such_function(name, [])))?;
                if !function.takes_count(arguments.len()) {
                    return Err(miscounted(&function.arity()));
                }
                check_written_argument(function.name, arguments)?;
                Ok(Form::Call(function.name.into(), self.nodes(arguments.iter().copied())?))
            }
        }
    }

    pub(super) fn like(&mut self, text: &Expr, pattern: &Expr, escape: Option<&Expr>, any_case: bool) -> Converted {
        let mut letter = None;
        if let Some(escape) = escape {
            let mut letters = quoted(escape)?.chars();
            letter = letters.next();
            if letters.next().is_some() {
                return Err(Mistake::at(start(escape), "an escape is one letter"));
            }
        }
        let like = Pattern::Like { pattern: quoted(pattern)?.into(), escape: letter };
        let search = Search { pattern: like, any_case, action: Action::Test };
        searcher(&search, pattern)?;
        Ok(Form::Search(self.boxed(text)?, search))
    }

    pub(super) fn matches(&mut self, text: &Expr, pattern: &Expr, any_case: bool) -> Converted {
        let (search, _) = regular(pattern, any_case)?;
        Ok(Form::Search(self.boxed(text)?, search))
    }

    fn extract(&mut self, text: &Expr, pattern: &Expr, written_group: Option<&Expr>) -> Converted {
        let (search, groups) = regular(pattern, false)?;
        let mut group = 0;
        if let Some(written) = written_group {
            let expected = "expected the number of one of the pattern's groups, or 0 for the whole match";
            let number = bare(written).to_string().parse().ok().filter(|&group| group < groups);
            group = number.ok_or_else(|| Mistake::at(start(written), expected))?;
        }
        Ok(Form::Search(self.boxed(text)?, Search { action: Action::Extract { group }, ..search }))
    }

    fn replace(&mut self, text: &Expr, pattern: &Expr, replacement: &Expr, flags: Option<&Expr>) -> Converted {
        let letters = flags.map_or(Ok(""), quoted)?;
        if let Some(flags) = flags
            && letters.contains(|letter| !"gi".contains(letter))
        {
            return Err(Mistake::at(start(flags), "the flags are g, for every match, and i, for any letter case"));
        }
        let (search, groups) = regular(pattern, letters.contains('i'))?;
        let action = Action::replace(quoted(replacement)?, groups, letters.contains('g'));
        let action = action.ok_or_else(|| Mistake::at(start(replacement), "the pattern has no such group"))?;
        Ok(Form::Search(self.boxed(text)?, Search { action, ..search }))
    }
}

/// Whether a name in lower case is that of a function that is built in.
pub fn is_function(name: &str) -> bool {
    function_names().any(|known| known == name)
}

pub fn function_names() -> impl Iterator<Item = &'static str> {
    let special = SPECIAL_FORMS.iter().chain(time_calls::FORMS).flat_map(|(names, _)| names.iter().copied());
    functions::names().chain(special)
}

/// Each heading, with a line for each of its functions.
pub fn function_usages() -> Vec<(&'static str, Vec<String>)> {
    let line = |(names, usage): &(&[&str], &str)| match names.split_at(1) {
        (own, []) => format!("{}{usage}", own[0]),
        (own, others) => format!("{}{usage}; also {}", own[0], others.join(", ")),
    };
    let mut usages = vec![("Choices and patterns", SPECIAL_FORMS.iter().map(line).collect())];
    usages.extend(functions::usages());
    usages.push(("Times, as other engines spell them", time_calls::FORMS.iter().map(line).collect()));
    usages
}

/// `others` are further names that may have been meant.
pub fn no_such_function<'a>(name: &str, others: impl IntoIterator<Item = &'a str>) -> String {
    let written = format!("{:.100}", name.to_lowercase());
    let distance = |known: &&str| strsim::damerau_levenshtein(&written, known);
    let mut known = Vec::from_iter(others);
    known.extend(function_names().map(|name| -> &'a str { name }));
    match known.into_iter().min_by_key(distance).filter(|nearest| distance(nearest) <= written.len().div_ceil(4)) {
        Some(nearest) => format!("there is no function `{name}`; did you mean `{nearest}`?"),
        None => format!(
            "there is no function `{name}`; `host functions` lists those that are built in, and --plugin adds your own"
        ),
    }
}

/// `SIMILAR TO` has the wildcards of `LIKE` among the signs of a regular expression, and matches the whole text.
fn similar_as_regex(pattern: &str) -> String {
    let mut regex = String::from("(?s)^(?:");
    let mut is_in_class = false;
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        is_in_class = letter == '[' || is_in_class && letter != ']';
        match letter {
            '\\' => regex.extend(['\\'].into_iter().chain(letters.next())),
            _ if is_in_class => regex.push(letter),
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '.' | '^' | '$' => regex.extend(['\\', letter]),
            _ => regex.push(letter),
        }
    }
    regex + ")$"
}

/// Refuses a unit, a format or a path that would make every record bad.
fn check_written_argument(function: &str, arguments: &[&Expr]) -> Converted<()> {
    type Check = fn(&str) -> Result<(), String>;
    let (argument, check): (_, Check) = match (function, arguments) {
        ("date_trunc" | "date_ceil" | "date_diff" | "timestampdiff" | "timestampadd", [unit, ..]) => {
            (unit, functions::check_unit)
        }
        ("timezone" | "from_timezone", [zone, _]) => (zone, functions::check_zone),
        ("strftime", [_, format]) => (format, functions::check_format),
        ("json_extract" | "json_extract_string" | "json_exists", [_, path]) => (path, functions::check_path),
        _ => return Ok(()),
    };
    quoted(argument).map_or(Ok(()), check).map_err(|message| Mistake::at(start(argument), message))
}

/// A test by a regular expression, and how many groups that has, the whole match among them.
fn regular(pattern: &Expr, any_case: bool) -> Converted<(Search, usize)> {
    let search = Search { pattern: Pattern::Regex(quoted(pattern)?.into()), any_case, action: Action::Test };
    let groups = searcher(&search, pattern)?.groups();
    Ok((search, groups))
}

fn searcher(search: &Search, written: &Expr) -> Converted<Searcher> {
    Searcher::new(search).map_err(|message| Mistake::at(start(written), message))
}

pub(super) fn quoted(expr: &Expr) -> Converted<&str> {
    match bare(expr) {
        Expr::Value(literal) if let ast::Value::SingleQuotedString(text) = &literal.value => Ok(text),
        _ => Err(Mistake::at(start(expr), "expected text in single quotes")),
    }
}
