//! Aggregate functions. To add one, write a file that implements [`Aggregate`] and list it in [`FUNCTIONS`].

mod count;
mod distinct;
mod edge;
mod extreme;
mod percentile;
mod sliding;
mod spread;
mod states;
mod sum;
mod trend;

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use sliding::Sliding;
pub use states::{Events, States};

use crate::table::{FieldType, Origin, Time, Value};

/// The state of one function over the events of one key, in a frame or a window.
trait Aggregate: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Whether [`deduct`](Self::deduct) undoes a merge exactly.
    const DEDUCTS: bool = false;

    /// Takes a value that is not null.
    fn add(&mut self, value: Value, time: Time, origin: Origin);

    /// The order of merges must not matter, beyond the rounding of floats.
    fn merge(&mut self, other: &Self);

    fn deduct(&mut self, _other: &Self) {}

    /// `parameter` is the number in the function's name, as in `p99`.
    fn result(&self, parameter: f64) -> Value<'_>;

    fn heap_size(&self) -> usize {
        0
    }
}

/// The values that a function takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Takes {
    /// Anything: it only tells values apart.
    Labels,
    /// Anything, and it gives one of them back.
    Values,
    /// Values that can be put in order: numbers, or else text.
    Comparables,
    Numbers,
}

#[derive(Debug)]
pub struct Function {
    name: &'static str,
    pub takes: Takes,
    pub gives: FieldType,
    new: fn() -> Box<dyn states::Store>,
}

const fn function<A: Aggregate>(name: &'static str, takes: Takes, gives: FieldType) -> Function {
    Function { name, takes, gives, new: || Box::new(Vec::<A>::new()) }
}

/// Checkpoints refer to these by name.
static FUNCTIONS: &[Function] = &[
    function::<count::Count>("count", Takes::Labels, FieldType::Whole),
    function::<sum::Sum>("sum", Takes::Numbers, FieldType::Number),
    function::<sum::Average>("avg", Takes::Numbers, FieldType::Float),
    function::<extreme::Extreme<false>>("min", Takes::Comparables, FieldType::Any),
    function::<extreme::Extreme<true>>("max", Takes::Comparables, FieldType::Any),
    function::<spread::Spread<true>>("stddev", Takes::Numbers, FieldType::Float),
    function::<spread::Spread<false>>("var", Takes::Numbers, FieldType::Float),
    function::<edge::Edge<false>>("first", Takes::Values, FieldType::Any),
    function::<edge::Edge<true>>("last", Takes::Values, FieldType::Any),
    function::<distinct::Distinct>("distinct", Takes::Labels, FieldType::Whole),
    function::<trend::Trend>("trend", Takes::Numbers, FieldType::Float),
    function::<percentile::Percentile>("p", Takes::Numbers, FieldType::Float),
];

impl Function {
    fn named(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| function.name == name)
    }

    pub fn needs_time(&self) -> bool {
        self.name == "trend"
    }
}

/// One `--agg`.
#[derive(Clone, Debug)]
pub struct AggregateSpec {
    pub column: String,
    pub function: &'static Function,
    pub parameter: f64,
    pub field: Option<String>,
}

impl FromStr for AggregateSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (call, field) = text.split_once(':').map_or((text, None), |(call, field)| (call, Some(field)));
        let (column, name) = call.split_once('=').map_or((None, call), |(column, name)| (Some(column.trim()), name));
        let name = name.trim().to_lowercase();
        let percent = name.strip_prefix('p').and_then(|digits| digits.parse::<f64>().ok());
        let known = Function::named(if percent.is_some() { "p" } else { &name }).filter(|_| name != "p");
        let function = known.with_context(|| {
            let names: Vec<&str> = FUNCTIONS.iter().map(|function| function.name).collect();
            format!("there is no aggregate `{name}`; write FUNCTION:FIELD with one of {}50, p99, …", names.join(", "))
        })?;
        ensure!(percent.is_none_or(|percent| (0.0..=100.0).contains(&percent)), "`{name}` is not between p0 and p100");
        ensure!(column != Some(""), "`{text}` has no name before its `=`");
        let default = match field {
            Some(field) if !field.is_empty() => format!("{name}_{field}"),
            None if name == "count" => name,
            _ => bail!("`{name}` needs a field, as in {name}:price"),
        };
        let (column, field) = (column.map_or(default, Into::into), field.map(Into::into));
        Ok(Self { column, function, parameter: percent.unwrap_or(0.0), field })
    }
}
