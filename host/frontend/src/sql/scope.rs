//! The columns that a query can name.

use std::collections::BTreeSet;

use sql_syntax::place::Mistake;
use sqlparser::ast::{Expr, Ident};

use super::expression::{as_field, call, field, fields_of, string};

const MOST_LISTED: usize = 30;

#[derive(Clone)]
pub struct Column {
    pub table: Option<String>,
    pub name: String,
    /// It is bound.
    pub value: Expr,
    /// `USING` has put another in its place, so only its table's name reaches it.
    pub is_hidden: bool,
    /// Whether its name with a path after it is a field too.
    pub has_paths: bool,
    /// Whether `*` stands for it.
    pub is_listed: bool,
    /// If it comes straight from an input: the node that reads that, and its field there.
    pub scanned: Option<(usize, String)>,
}

#[derive(Clone, Default)]
pub struct Scope<'o> {
    pub columns: Vec<Column>,
    /// Those of the query around it.
    pub outer: Option<&'o Scope<'o>>,
    /// Every name is a field's, as in the expressions of flags.
    pub is_open: bool,
}

/// Without quotes, a name is matched in any letter case.
#[inline]
pub fn is_named(written: &Ident, name: &str) -> bool {
    match written.quote_style {
        Some(_) => written.value == name,
        None if written.value.is_ascii() => written.value.eq_ignore_ascii_case(name),
        None => written.value.to_lowercase() == name.to_lowercase(),
    }
}

/// What to add to a message about a name that is none of these.
pub fn suggestion<'a>(written: &str, names: impl Iterator<Item = &'a str>, plural: &str) -> String {
    let (mut names, lower) = (Vec::from_iter(names), written.to_lowercase());
    names.dedup();
    let distance =
        |name: &&&str| strsim::damerau_levenshtein(&format!("{lower:.100}"), &format!("{:.100}", name.to_lowercase()));
    match names.iter().min_by_key(distance) {
        Some(nearest) if distance(&nearest) <= written.chars().count().div_ceil(3) => {
            format!("; did you mean `{nearest}`?")
        }
        Some(_) if names.len() > MOST_LISTED => format!("; the {plural} are: {}, …", names[..MOST_LISTED].join(", ")),
        Some(_) => format!("; the {plural} are: {}", names.join(", ")),
        None => String::new(),
    }
}

pub fn dotted(names: &[Ident]) -> String {
    Vec::from_iter(names.iter().map(|name| name.value.as_str())).join(".")
}

impl Column {
    pub fn new(table: Option<&str>, name: &str, value: Expr) -> Self {
        Self {
            table: table.map(Into::into),
            name: name.into(),
            value,
            is_hidden: false,
            has_paths: false,
            is_listed: true,
            scanned: None,
        }
    }

    pub fn has_at_path(&self, field: &str) -> bool {
        self.has_paths
            && as_field(&self.value).and_then(|root| field.strip_prefix(root)).is_some_and(|path| path.starts_with('.'))
    }

    fn at_path(&self, path: &[Ident]) -> Expr {
        match as_field(&self.value) {
            _ if path.is_empty() => self.value.clone(),
            Some(name) if self.has_paths => field(&format!("{name}.{}", dotted(path))),
            _ => call("json_extract", [self.value.clone(), string(&dotted(path))]),
        }
    }
}

impl Scope<'_> {
    pub fn has_table(&self, table: &Ident) -> bool {
        self.columns_of(Some(table)).next().is_some()
    }

    /// Whether a field is that of one of its own columns, or lies in one.
    pub fn owns(&self, field: &str) -> bool {
        self.columns.iter().any(|column| column.has_at_path(field) || fields_of(&column.value).contains(field))
    }

    /// Those of a table, or else all that can be named by themselves.
    pub fn columns_of(&self, table: Option<&Ident>) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(move |column| match table {
            Some(table) => column.table.as_ref().is_some_and(|own| is_named(table, own)),
            None => !column.is_hidden,
        })
    }

    /// Those that its columns read.
    pub fn fields(&self) -> BTreeSet<String> {
        self.columns.iter().flat_map(|column| fields_of(&column.value)).collect()
    }

    /// The value of `column`, `table.column`, or either with a path after it.
    pub fn find(&self, names: &[Ident]) -> Result<Option<Expr>, Mistake> {
        if self.is_open {
            return Ok(Some(field(&dotted(names))));
        }
        if let [table, rest @ ..] = names
            && !rest.is_empty()
            && self.has_table(table)
        {
            let in_table = self.find_in(Some(table), rest)?;
            // An element of an array is a table whose one column has its name.
            return if in_table.is_some() { Ok(in_table) } else { self.find_in(None, names) };
        }
        let names_outer_table = names.len() > 1 && self.outer.is_some_and(|outer| outer.has_table(&names[0]));
        match (self.find_in(None, names)?, self.outer) {
            (found, Some(outer)) if found.is_none() || names_outer_table => outer.find(names),
            (found, _) => Ok(found),
        }
    }

    /// A column's own name may have dots in it.
    fn find_in(&self, table: Option<&Ident>, names: &[Ident]) -> Result<Option<Expr>, Mistake> {
        for (start, path) in (1..=names.len()).rev().map(|length| names.split_at(length)) {
            let written = Ident { value: dotted(start), ..start[0].clone() };
            let mut found = Vec::from_iter(self.columns_of(table).filter(|column| is_named(&written, &column.name)));
            if found.iter().any(|column| column.is_listed) {
                found.retain(|column| column.is_listed);
            }
            if found.len() > 1 && found.iter().all(|column| column.table == found[0].table) {
                found.retain(|column| column.name == written.value);
            }
            match found[..] {
                [] => {}
                [column] => return Ok(Some(column.at_path(path))),
                [one, other, ..] => {
                    let advice = match (&one.table, &other.table) {
                        (Some(a), Some(b)) if a != b => format!("write {a}.{} or {b}.{}", one.name, other.name),
                        _ => "give the columns different names".into(),
                    };
                    return Err(Mistake::at(written.span.start, format!("`{}` is ambiguous; {advice}", written.value)));
                }
            }
        }
        Ok(None)
    }

    pub fn unknown(&self, names: &[Ident]) -> Mistake {
        let scopes = || std::iter::successors(Some(self), |scope| scope.outer);
        let (table, name) = match names {
            [table, name, ..] if scopes().any(|scope| scope.has_table(table)) => (Some(table), name),
            [table, _, ..] => {
                let tables = scopes().flat_map(|scope| &scope.columns).filter_map(|column| column.table.as_deref());
                let advice = suggestion(&table.value, tables, "tables here");
                return Mistake::at(
                    table.span.start,
                    format!("there is no table or column `{}` here{advice}", table.value),
                );
            }
            _ => (None, &names[0]),
        };
        let known = scopes()
            .flat_map(|scope| scope.columns_of(table))
            .filter(|column| column.is_listed)
            .map(|column| column.name.as_str());
        let mut advice = suggestion(&name.value, known, "columns");
        if scopes().flat_map(|scope| &scope.columns).any(|column| column.has_paths) {
            advice += " (one that the first records lack must be declared in CREATE TABLE)";
        }
        if name.quote_style == Some('"') {
            advice += " (text has 'single quotes')";
        }
        Mistake::at(name.span.start, format!("there is no column `{}`{advice}", name.value))
    }
}
