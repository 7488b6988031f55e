//! One aggregate of a job, as it is asked for.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use millrace_data::{Decimal, FieldType};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::opaque::{Declaration, Opaque};
use super::{FUNCTIONS, Function, Gives, OF_DISTINCT, OPAQUE, Second, Takes, WITNESS};

fn name_of<S: Serializer>(function: &&'static Function, serializer: S) -> Result<S::Ok, S::Error> {
    function.name.serialize(serializer)
}

fn by_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'static Function, D::Error> {
    Function::sent_as(&String::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("unknown aggregate"))
}

/// Serde would otherwise take the reference for one that it must borrow.
type Listed = &'static Function;

/// One `--agg`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AggregateSpec {
    /// As it was written.
    pub text: String,
    pub column: String,
    #[serde(serialize_with = "name_of", deserialize_with = "by_name")]
    pub function: Listed,
    pub parameter: f64,
    pub field: Option<String>,
    /// Its second field, such as what `arg_min` and `arg_max` choose by.
    pub rank: Option<String>,
    /// If it is a plugin's.
    pub opaque: Option<Opaque>,
}

impl AggregateSpec {
    /// `name` is in lower case. Its column is named after it and its field.
    pub fn new(name: &str, field: Option<&str>, rank: Option<&str>) -> Result<Self> {
        Self::of(name, None, field, rank)
    }

    /// The same, for a name that may be a plugin's.
    pub fn of(name: &str, plugin: Option<&Declaration>, field: Option<&str>, rank: Option<&str>) -> Result<Self> {
        let (function, parameter) = if plugin.is_some() { (&OPAQUE, 0.0) } else { function_named(name)? };
        let column = match field {
            Some(field) if !field.is_empty() => format!("{name}_{field}"),
            None if function.name == "count" => name.into(),
            _ => bail!("`{name}` needs a field, as in {name}:price"),
        };
        let has_rank = rank.is_some_and(|rank| !rank.is_empty());
        ensure!(
            has_rank == has_second_field(function, plugin) || function.collects(),
            "`{name}` needs two fields, as in {name}:qty,price"
        );
        let (field, rank, opaque) = (field.map(Into::into), rank.map(Into::into), plugin.cloned().map(Opaque::new));
        let spec = Self { text: String::new(), column, function, parameter, field, rank, opaque };
        Ok(Self { text: spec.call(), ..spec })
    }

    /// Tells the keys that were held when a job gained an aggregate from those that came later.
    pub fn witness() -> Self {
        let (text, column, parameter, field, rank, opaque) = Default::default();
        Self { text, column, function: &WITNESS, parameter, field, rank, opaque }
    }

    /// Reads `[COLUMN=]FUNCTION[:FIELD]`. A plugin's name hides one that is built in.
    pub fn parse(text: &str, plugins: &[Declaration]) -> Result<Self> {
        let (call, fields) = text.split_once(':').map_or((text, None), |(call, fields)| (call, Some(fields)));
        let (column, name) = call.split_once('=').map_or((None, call), |(column, name)| (Some(column.trim()), name));
        let name = name.trim().to_lowercase();
        let plugin = plugins.iter().find(|plugin| plugin.name == name.replace('-', "_"));
        let (name, function) = match plugin {
            Some(plugin) => (&plugin.name, &OPAQUE),
            None => (&name, function_named(&name)?.0),
        };
        let spec = match fields.and_then(split_fields) {
            Some((field, rank)) if has_second_field(function, plugin) => {
                Self::of(name, plugin, Some(field), Some(rank))?
            }
            _ => Self::of(name, plugin, fields, None)?,
        };
        ensure!(column != Some(""), "`{text}` has no name before its `=`");
        Ok(Self { text: text.into(), column: column.map_or(spec.column.clone(), Into::into), ..spec })
    }

    pub fn declared(&self) -> Option<&Declaration> {
        self.opaque.as_ref().map(|opaque| &opaque.declared)
    }

    /// What it takes of its field, and of its second.
    pub fn takes(&self) -> [Takes; 2] {
        let Some(declared) = self.declared() else {
            let second = match &self.function.second {
                Second::None => Takes::Anything,
                Second::Optional(takes) | Second::Required(takes) => takes.clone(),
            };
            return [self.function.takes.clone(), second];
        };
        [0, 1].map(|index| match declared.signature.parameters.get(index) {
            Some(FieldType::Whole | FieldType::Float | FieldType::Number) => Takes::Numbers,
            Some(FieldType::Any) | None => Takes::Anything,
            Some(asked) => Takes::Typed(asked.clone()),
        })
    }

    /// The type of its results, given that of its field.
    pub fn gives(&self, input: &FieldType) -> FieldType {
        if let Some(declared) = self.declared() {
            return declared.signature.gives.clone();
        }
        match (&self.function.gives, input) {
            (Gives::Always(ty), _) => ty.clone(),
            (Gives::Argument, _) => input.clone(),
            (Gives::Array, _) => FieldType::Array(input.clone().into()),
            (Gives::Total, FieldType::Null | FieldType::Whole | FieldType::Float | FieldType::Interval) => {
                input.clone()
            }
            (Gives::Total, FieldType::Boolean) => FieldType::Whole,
            (Gives::Total, &FieldType::Decimal { scale, .. }) => {
                FieldType::Decimal { precision: Decimal::MOST_DIGITS, scale }
            }
            (Gives::Total, _) => FieldType::Number,
        }
    }

    pub fn needs_time(&self) -> bool {
        self.declared().map_or(self.function.name == "trend", |declared| declared.needs_time)
    }

    /// The function and its fields in one spelling, whatever the column is named.
    pub fn call(&self) -> String {
        let mut call = self.declared().map_or(self.function.name, |declared| &declared.name).to_owned();
        if self.function.has_percentage() {
            call.insert_str(1, &self.parameter.to_string());
        }
        call.extend(self.field.iter().map(|field| format!(":{field}")));
        call.extend(self.rank.iter().map(|rank| format!(",{rank}")));
        call
    }
}

fn has_second_field(function: &Function, plugin: Option<&Declaration>) -> bool {
    plugin.map_or(!matches!(function.second, Second::None), |plugin| plugin.signature.parameters.len() == 2)
}

/// Whether it is another function, of distinct values.
fn is_variant(function: &Function) -> bool {
    function.name.strip_suffix(OF_DISTINCT).is_some_and(|base| Function::named(base).is_some())
}

/// Also returns its parameter.
fn function_named(name: &str) -> Result<(&'static Function, f64)> {
    let (base, suffix) = name.strip_suffix(OF_DISTINCT).map_or((name, ""), |base| (base, OF_DISTINCT));
    let percent = base.strip_prefix(['p', 'q']).and_then(|digits| digits.parse::<f64>().ok());
    let known =
        if percent.is_some() { Function::named(&format!("{}{suffix}", &name[..1])) } else { Function::named(name) };
    let function = known.filter(|function| function.has_percentage() == percent.is_some()).with_context(|| {
        let is_plain = |function: &&Function| !function.has_percentage() && !is_variant(function);
        let names = FUNCTIONS.iter().filter(is_plain).map(|function| function.name);
        let names = Vec::from_iter(names).join(", ");
        format!(
            "there is no aggregate `{name}`; write FUNCTION:FIELD with one of {names}, q90, p50, p99, sum_distinct, …"
        )
    })?;
    let letter = &name[..1];
    ensure!(
        percent.is_none_or(|percent| (0.0..=100.0).contains(&percent)),
        "`{name}` is not between {letter}0 and {letter}100"
    );
    Ok((function, percent.unwrap_or(if base == "median" { 50.0 } else { 0.0 })))
}

/// Cuts at the first comma outside brackets and quotes.
fn split_fields(text: &str) -> Option<(&str, &str)> {
    let (mut depth, mut quote) = (0, None);
    let comma = text.find(|letter| {
        match (quote, letter) {
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            _ => {}
        }
        letter == ',' && depth == 0 && quote.is_none()
    })?;
    Some((text[..comma].trim(), text[comma + 1..].trim()))
}

impl FromStr for AggregateSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, &[])
    }
}
