//! The elements of an array as rows: `UNNEST`, and the series that stand for arrays.

use anyhow::Result;
use millrace_arithmetic::join::JoinKind;
use millrace_plan::logical::{Operation, Unnest};
use sqlparser::ast::{Expr, FunctionArg, TableAlias, TableFactor};

use super::Rows;
use crate::sql::Planner;
use crate::sql::bind::Names;
use crate::sql::expression::{as_argument, call, call_of, field, number, replace, text};
use crate::sql::relation::Relation;
use crate::sql::scope::{Column, Scope};
use crate::sql::source::start;

pub const UNNEST: &str = "unnest";
const SERIES: [&str; 2] = ["generate_series", "range"];

/// A table of elements, as it is written.
pub(super) struct Written<'q> {
    name: String,
    arrays: Vec<Expr>,
    alias: Option<&'q TableAlias>,
    with_ordinality: bool,
    with_offset: bool,
}

/// `None` for any other table.
pub(super) fn as_elements(factor: &TableFactor) -> Option<Written<'_>> {
    let (name, given, alias, with_ordinality): (_, &[FunctionArg], _, _) = match factor {
        TableFactor::UNNEST { alias, array_exprs, with_offset, with_ordinality, .. } => {
            return Some(Written {
                name: UNNEST.into(),
                arrays: array_exprs.clone(),
                alias: alias.as_ref(),
                with_ordinality: *with_ordinality,
                with_offset: *with_offset,
            });
        }
        TableFactor::Function { name, args, alias, with_ordinality, .. } => (name, args, alias, with_ordinality),
        TableFactor::Table { name, args: Some(args), alias, with_ordinality, sample: None, version: None, .. } => {
            (name, &args.args, alias, with_ordinality)
        }
        _ => return None,
    };
    let name = name.to_string().to_lowercase();
    let given: Vec<Expr> = given.iter().map(|argument| as_argument(argument).cloned()).collect::<Option<_>>()?;
    let arrays = match name.as_str() {
        UNNEST => given,
        series if SERIES.contains(&series) => vec![call(series, given)],
        _ => return None,
    };
    Some(Written { name, arrays, alias: alias.as_ref(), with_ordinality: *with_ordinality, with_offset: false })
}

impl Planner<'_, '_> {
    /// Several arrays are taken side by side. Several names for one array are for the members of its structs.
    pub(super) fn elements(
        &mut self,
        factor: &TableFactor,
        written: Written,
        kind: JoinKind,
        scope: &Scope,
    ) -> Result<(Rows, Scope<'static>)> {
        let place = self.source.find_before(&written.name, start(factor));
        let is_outer_of_right = !matches!(kind, JoinKind::Inner | JoinKind::Left);
        self.source.refuse(
            place,
            [("WITH OFFSET", written.with_offset), ("UNNEST in this kind of join", is_outer_of_right)],
        )?;
        let table = written.alias.map_or(written.name.clone(), |alias| alias.name.value.clone());
        let mut names = Vec::from_iter(
            written.alias.iter().flat_map(|alias| &alias.columns).map(|column| column.name.value.clone()),
        );
        let counter = match written.with_ordinality {
            true if names.len() > written.arrays.len() => names.pop(),
            true => Some("ordinality".into()),
            false => None,
        };
        if names.is_empty() {
            names.push(table.clone());
        }
        let array = match &written.arrays[..] {
            [array] => array.clone(),
            several if several.len() == names.len() => call("list_zip", several.to_vec()),
            _ => {
                return Err(self
                    .source
                    .error(place, "UNNEST takes arrays and a name for each, as in UNNEST(xs, ys) AS u (x, y)"));
            }
        };
        let array = self.bind_plain(&array, Names::of(scope), "UNNEST")?;
        let element = self.name_for_element(&names[0]);
        let mut columns = match &names[..] {
            [name] => vec![Column { has_paths: true, ..Column::new(Some(&table), name, field(&element)) }],
            _ => {
                let member = |(place, name): (u32, &String)| {
                    Column::new(Some(&table), name, call("struct_extract_at", [field(&element), number(place)]))
                };
                (1..).zip(&names).map(member).collect()
            }
        };
        let ordinality = counter.as_ref().map(|name| self.fresh(name));
        columns.extend(
            counter.iter().zip(&ordinality).map(|(name, source)| Column::new(Some(&table), name, field(source))),
        );
        Ok((Rows::Elements { array, element, ordinality }, Scope { columns, ..Scope::default() }))
    }

    /// No other field may seem to lie in it.
    fn name_for_element(&mut self, wish: &str) -> String {
        let is_in_it = |used: &String| used.strip_prefix(wish).is_some_and(|rest| rest.starts_with('.'));
        self.fresh(&if self.used.iter().any(is_in_it) { format!("element {wish}") } else { wish.into() })
    }

    pub fn unnest(
        &mut self,
        relation: &mut Relation,
        array: &Expr,
        element: String,
        ordinality: Option<String>,
        keeps_empty: bool,
    ) -> Result<()> {
        let array = self.compute(relation, array, None)?;
        if !relation.path_roots.is_empty() {
            relation.path_roots.insert(element.clone());
        }
        relation.has_one_row_at_most = false;
        self.append(relation, "sql", Operation::Unnest(Unnest { array, element, ordinality, keeps_empty })).map(drop)
    }

    /// Plans the calls of `unnest` in a select list, and puts their elements in their place.
    pub fn unnest_in_list(&mut self, relation: &mut Relation, mut expressions: Vec<&mut Expr>) -> Result<()> {
        if self.functions.contains_key(UNNEST) {
            return Ok(());
        }
        let mut arrays: Vec<Expr> = Vec::new();
        for expression in &mut expressions {
            replace(expression, &mut |part| match call_of(UNNEST, part).as_deref() {
                None => Ok(None),
                Some(&[array]) => {
                    arrays.extend((!arrays.iter().any(|known| text(known) == text(array))).then(|| array.clone()));
                    Ok(Some(part.clone()))
                }
                Some(_) => Err(self.source.error(start(part), "`unnest` takes one array here")),
            })?;
        }
        let array = match &arrays[..] {
            [] => return Ok(()),
            [array] => array.clone(),
            several => call("list_zip", several.to_vec()),
        };
        let element = self.name_for_element(UNNEST);
        self.unnest(relation, &array, element.clone(), None, false)?;
        let mut in_its_place = |part: &Expr| {
            let place =
                call_of(UNNEST, part).and_then(|given| arrays.iter().position(|array| text(array) == text(given[0])));
            anyhow::Ok(place.map(|place| {
                if arrays.len() == 1 {
                    field(&element)
                } else {
                    call("struct_extract_at", [field(&element), number(place + 1)])
                }
            }))
        };
        expressions.into_iter().try_for_each(|expression| replace(expression, &mut in_its_place))
    }
}
