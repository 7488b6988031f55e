//! Calls of aggregates, in terms of the functions of `--agg`.

use anyhow::Result;
use millrace_arithmetic::aggregate::{AggregateSpec, OF_DISTINCT};
use sqlparser::ast::{
    DataType, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, NullTreatment, OrderByExpr, OrderBySort, Spanned,
};

use super::Planner;
use super::bind::is_over;
use super::expression::{
    arguments, as_string, bare, boolean, call, case, cast, is_not_null, name_of, number, string, text,
};
use super::relation::Relation;
use super::source::start;

/// An aggregate's names in SQL, its name in `--agg`, and its parameters.
type Listed = (&'static [&'static str], &'static str, &'static [&'static str]);

const VALUE: &[&str] = &["x"];
const PAIR: &[&str] = &["x", "y"];
const SHARE: &[&str] = &["x", "share"];

pub const FUNCTIONS: &[Listed] = &[
    (&["count"], "count", VALUE),
    (&["count_if"], "count", &["condition"]),
    (&["approx_count_distinct"], "approx_count_distinct", VALUE),
    (&["sum"], "sum", VALUE),
    (&["avg", "mean"], "avg", VALUE),
    (&["min"], "min", VALUE),
    (&["max"], "max", VALUE),
    (&["bool_and", "every"], "min", &["condition"]),
    (&["bool_or"], "max", &["condition"]),
    (&["stddev", "stddev_samp"], "stddev", VALUE),
    (&["stddev_pop"], "stddev_pop", VALUE),
    (&["variance", "var_samp"], "var", VALUE),
    (&["var_pop"], "var_pop", VALUE),
    (&["corr"], "corr", PAIR),
    (&["covar_samp"], "covar_samp", PAIR),
    (&["covar_pop"], "covar_pop", PAIR),
    (&["first", "any_value", "first_value"], "first", VALUE),
    (&["last", "last_value"], "last", VALUE),
    (&["arg_min", "min_by"], "arg_min", &["x", "by"]),
    (&["arg_max", "max_by"], "arg_max", &["x", "by"]),
    (&["trend"], "trend", VALUE),
    (&["mode"], "mode", VALUE),
    (&["median"], "median", VALUE),
    (&["quantile_cont", "percentile_cont"], "q", SHARE),
    (&["approx_quantile"], "p", SHARE),
    (&["array_agg", "list", "json_agg", "jsonb_agg"], "array_agg", VALUE),
    (&["array_concat_agg"], "array_concat_agg", &["array"]),
    (&["string_agg", "listagg", "group_concat"], "string_agg", &["x", "separator"]),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|(names, ..)| names.iter().copied())
}

fn listed(name: &str) -> Option<&'static Listed> {
    FUNCTIONS.iter().find(|(names, ..)| names.contains(&name))
}

/// The `ORDER BY` among its arguments, or in its `WITHIN GROUP`.
fn order_within(function: &Function) -> &[OrderByExpr] {
    let FunctionArguments::List(list) = &function.args else { return &[] };
    let own = list
        .clauses
        .iter()
        .find_map(|clause| if let FunctionArgumentClause::OrderBy(keys) = clause { Some(keys) } else { None });
    own.unwrap_or(&function.within_group)
}

/// A call, as `--agg` would have it.
struct Lowered {
    name: String,
    fields: Vec<Expr>,
}

impl Planner<'_, '_> {
    pub fn names_aggregate(&self, function: &Function) -> bool {
        let written = name_of(function);
        self.aggregates.iter().any(|plugin| plugin.name == written)
            || listed(&written).is_some() && !self.functions.contains_key(&written)
    }

    /// Whether it is a call that is worked out over a group.
    pub fn is_aggregate(&self, expression: &Expr) -> bool {
        matches!(expression, Expr::Function(function) if function.over.is_none() && self.names_aggregate(function))
    }

    /// Whether it is a call whose value depends on other rows.
    pub fn looks_past_row(&self, expression: &Expr) -> bool {
        self.is_aggregate(expression) || is_over(expression)
    }

    /// What a call is built in as. A plugin's name hides that, with all that is special about it.
    pub fn built_in(&self, function: &Function) -> Option<&'static Listed> {
        let written = name_of(function);
        listed(&written)
            .filter(|_| self.names_aggregate(function) && self.aggregates.iter().all(|plugin| plugin.name != written))
    }

    /// Spells `string_agg(x, ',' ORDER BY …)` with an array, since a state has room for an order or a separator.
    pub fn as_ordered_array(&self, expression: &Expr) -> Option<Expr> {
        let Expr::Function(function @ Function { args: FunctionArguments::List(list), .. }) = expression else {
            return None;
        };
        let (Some((_, "string_agg", _)), [_, ..]) = (self.built_in(function), order_within(function)) else {
            return None;
        };
        let (value, separator) = match arguments(function)[..] {
            [value] => (value, string(",")),
            [value, separator] => (value, separator.clone()),
            _ => return None,
        };
        let args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(cast(value.clone(), DataType::Text)))];
        let array = Function {
            name: vec![Ident::with_span(function.name.span(), "array_agg")].into(),
            args: FunctionArguments::List(FunctionArgumentList { args, ..list.clone() }),
            null_treatment: Some(NullTreatment::IgnoreNulls),
            ..function.clone()
        };
        Some(call("array_to_string", [Expr::Function(array), separator]))
    }

    /// Gives a call's arguments fields.
    pub fn aggregate_spec(&mut self, relation: &mut Relation, function: &Function) -> Result<AggregateSpec> {
        let plugin = self.aggregates.iter().find(|plugin| plugin.name == name_of(function)).cloned();
        let Lowered { name, mut fields } = match (&plugin, self.built_in(function)) {
            (_, Some(listed)) => self.lower_built_in(function, listed)?,
            (Some(plugin), _) => self.lower_plugins(function, plugin.signature.parameters.len())?,
            (None, None) => return Err(self.wrong_call(function, "is not an aggregate")),
        };
        for argument in fields.iter().chain(function.filter.as_deref()) {
            self.refuse_calls(
                argument,
                |part| self.looks_past_row(part),
                "this cannot be inside an aggregate; use a subquery",
            )?;
        }
        if let Some(filter) = &function.filter {
            let value = if fields.is_empty() { number(1) } else { fields.remove(0) };
            fields.insert(0, case((**filter).clone(), value, None));
        }
        let fields =
            fields.iter().map(|argument| self.compute(relation, argument, None)).collect::<Result<Vec<_>>>()?;
        let [field, second] = [0, 1].map(|index| fields.get(index).map(String::as_str));
        AggregateSpec::of(&name, plugin.as_ref(), field, second)
    }

    fn wrong_call(&self, function: &Function, message: &str) -> anyhow::Error {
        self.source.error(start(&function.name), format!("`{}` {message}", name_of(function)))
    }

    fn require_count(&self, function: &Function, given: &[Expr], wanted: usize) -> Result<()> {
        if given.len() == wanted {
            return Ok(());
        }
        Err(self.wrong_call(function, if wanted == 1 { "takes 1 argument" } else { "takes 2 arguments" }))
    }

    fn lower_plugins(&self, function: &Function, parameters: usize) -> Result<Lowered> {
        let fields = Vec::from_iter(arguments(function).into_iter().cloned());
        self.require_count(function, &fields, parameters)?;
        if is_distinct(function) {
            return Err(self
                .wrong_call(function, "is a plugin's, and takes no DISTINCT; select the distinct rows in a subquery"));
        }
        if !order_within(function).is_empty() || function.null_treatment.is_some() {
            return Err(self.wrong_call(function, "is a plugin's, and takes its values in no order and without nulls"));
        }
        Ok(Lowered { name: name_of(function), fields })
    }

    fn lower_built_in(&self, function: &Function, &(names, name, parameters): &Listed) -> Result<Lowered> {
        let mut fields = Vec::from_iter(arguments(function).into_iter().cloned());
        let mut order = order_within(function);
        let mut falls = false;
        match (name, &function.within_group[..]) {
            (_, []) | ("array_agg", _) => {}
            ("q" | "mode", [key]) => {
                fields.insert(0, key.expr.clone());
                falls = key.options.sort == Some(OrderBySort::Desc);
                order = &[];
            }
            _ => return Err(self.wrong_call(function, "takes no such WITHIN GROUP")),
        }
        if name == "string_agg" && fields.len() == 1 {
            fields.push(string(","));
        }
        let counts_rows = names == ["count"] && fields.is_empty() && !is_distinct(function);
        if !counts_rows {
            self.require_count(function, &fields, parameters.len())?;
        }
        if is_distinct(function) && name.starts_with("array_") {
            self.require_order_of_value(&fields[0], order)?;
        }
        let keeps_nulls = name == "array_agg" && function.null_treatment != Some(NullTreatment::IgnoreNulls);
        if function.null_treatment == Some(NullTreatment::RespectNulls) && !keeps_nulls {
            return Err(self.wrong_call(function, "passes over nulls, and so takes no RESPECT NULLS"));
        }
        let mut name = name.to_owned();
        match names[0] {
            "count_if" => fields[0] = case(fields[0].clone(), number(1), None),
            "bool_and" | "bool_or" => fields[0] = cast(fields[0].clone(), DataType::Boolean),
            "quantile_cont" | "approx_quantile" => {
                let share = text(&fields.remove(1)).parse::<f64>().ok().filter(|share| (0.0..=1.0).contains(share));
                let share = share.ok_or_else(|| self.wrong_call(function, "takes a share from 0 to 1, written out"))?;
                name += &((if falls { 1.0 - share } else { share } * 1e14).round() / 1e12).to_string();
            }
            "mode" if falls => {
                return Err(self.wrong_call(function, "gives the lowest of the commonest values, and takes no DESC"));
            }
            "string_agg" if as_string(&fields[1]).is_none() => {
                fields[1] = call("coalesce", [fields[1].clone(), string("")])
            }
            // An array of one null is not null itself, and so is not passed over.
            "array_agg" if keeps_nulls => {
                fields[0] = call("list_value", [fields[0].clone()]);
                name = "array_concat_agg".into();
            }
            _ => {}
        }
        let lowered = self.with_order(Lowered { name, fields }, order)?;
        if is_distinct(function) { self.of_distinct_values(function, lowered) } else { Ok(lowered) }
    }

    /// One value must not have two places.
    fn require_order_of_value(&self, value: &Expr, order: &[OrderByExpr]) -> Result<()> {
        let uncast = if let Expr::Cast { expr, data_type: DataType::Text, .. } = bare(value) { expr } else { value };
        match order.iter().find(|key| ![value, uncast].iter().any(|own| text(own) == text(&key.expr))) {
            Some(key) => {
                Err(self.source.error(start(&key.expr), "with DISTINCT, ORDER BY takes only the aggregate's own value"))
            }
            None => Ok(()),
        }
    }

    /// The results of most functions are the same in any order.
    fn with_order(&self, Lowered { name, mut fields }: Lowered, order: &[OrderByExpr]) -> Result<Lowered> {
        let mut keys = Vec::new();
        for key in order {
            let key = self.sort_key(key, key.expr.clone())?;
            keys.extend([key.field, boolean(key.is_descending), boolean(key.nulls_come_first)]);
        }
        let name = match name.as_str() {
            _ if keys.is_empty() => name,
            "array_agg" | "array_concat_agg" | "first" | "last" => {
                fields.push(call("sort_key", keys));
                name.replace("first", "arg_min").replace("last", "arg_max")
            }
            "arg_min" | "arg_max" => {
                let by = [fields[1].clone(), boolean(name == "arg_max"), boolean(false)];
                fields[1] = case(is_not_null(fields[1].clone()), call("sort_key", by.into_iter().chain(keys)), None);
                "arg_min".into()
            }
            _ => name,
        };
        Ok(Lowered { name, fields })
    }

    fn of_distinct_values(&self, function: &Function, Lowered { name, fields }: Lowered) -> Result<Lowered> {
        let name = match name.as_str() {
            "count" => "distinct".into(),
            "mode" => "min".into(),
            "min" | "max" | "first" | "last" | "arg_min" | "arg_max" | "approx_count_distinct" => name,
            "trend" => {
                return Err(self.wrong_call(function, "takes no DISTINCT, since each value has a time of its own"));
            }
            _ => name + OF_DISTINCT,
        };
        Ok(Lowered { name, fields })
    }
}

fn is_distinct(function: &Function) -> bool {
    matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
}
