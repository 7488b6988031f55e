//! Aggregate functions. To add one, write a file that implements [`Aggregate`] and list it in [`FUNCTIONS`].

#![expect(refining_impl_trait_internal, reason = "most results are plain values")]

mod chosen;
mod collected;
mod count;
mod counts;
mod covariance;
mod distinct;
mod edge;
mod estimate;
mod exact;
mod extreme;
mod mode;
mod of_distinct;
pub mod opaque;
mod percentile;
mod quantile;
mod ranked_floats;
mod rolling;
mod running;
mod selection;
mod shards;
mod sliding;
mod spec;
mod spread;
mod states;
pub mod stored;
mod sum;
mod tally;
mod trend;
mod witness;

pub use collected::{MOST_COLLECTED, TOO_LONG};
use millrace_data::{Column, EventOrder, FieldType, OwnedValue, Value};
use of_distinct::OfDistinct;
use opaque::OpaqueStore;
pub(crate) use ranked_floats::ordinal_of;
pub use rolling::Rolling;
pub use running::{RunningStates, SlotGroups};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use sliding::Sliding;
pub use spec::AggregateSpec;
pub use states::{Event, Events, States};

pub const SHARDS: u16 = 1 << 12;

/// The state of one function over the events of one key, in a frame or a window.
trait Aggregate: Clone + Default + Send + Sync + 'static {
    type Stored: Serialize + DeserializeOwned;

    /// Whether [`deduct`](Self::deduct) undoes [`include`](Self::include) exactly.
    const DEDUCTS: bool = false;

    /// Whether a result may be as long as a record.
    const COLLECTS: bool = false;

    /// Whether it needs [several passes](Self::end_pass) over its shards.
    const SELECTS: bool = false;

    /// Whether it has a [`fetch`](Self::fetch).
    const FETCHES: bool = false;

    /// Takes a value that is not null.
    fn add(&mut self, value: Value, event: EventOrder);

    /// Starts to fetch the memory that adding a value will need, if that is not the state's own.
    #[inline(always)]
    fn fetch(&self, _value: Value) {}

    /// Takes one with the value to choose it by, if the function has a second field. Neither is null.
    fn add_ranked(&mut self, value: Value, _rank: Value, event: EventOrder) {
        self.add(value, event);
    }

    /// The order of merges must not matter, beyond the rounding of floats.
    fn merge(&mut self, other: &Self);

    /// Merges a part of a sliding window, which will be deducted later.
    fn include(&mut self, part: &Self) {
        self.merge(part);
    }

    fn deduct(&mut self, _part: &Self) {}

    /// `parameter` is the number in the function's name, as in `p99`.
    fn result(&self, parameter: f64) -> impl Outcome;

    /// How much work it is to merge this state into another, if that varies.
    fn merge_cost(&self) -> usize {
        0
    }

    fn heap_size(&self) -> usize {
        0
    }

    /// Cuts it into states that have no value in common, each with a number below [`SHARDS`] that depends on its values
    /// alone. It is then never in memory as a whole, unless it has `None`. One that [selects](Self::SELECTS) may be cut anyhow.
    fn shards(&self) -> Option<impl Iterator<Item = (u16, Self::Stored)>> {
        None::<std::iter::Empty<_>>
    }

    /// Learns that it will get no more values of the shards that it has had, and keeps only what its result needs.
    fn close_shards(&mut self) {}

    /// Follows the last shard, if any have been closed. Answers whether it needs them all again.
    fn end_pass(&mut self, _parameter: f64) -> bool {
        false
    }

    fn store(&self) -> Self::Stored;

    fn load(stored: Self::Stored) -> Self;
}

/// Appends a result, unless its column would outgrow what one can hold.
#[inline(always)]
fn push_result<A: Aggregate>(result: Value, results: &mut Column) {
    results.push(if A::COLLECTS && results.size() >= MOST_COLLECTED { TOO_LONG } else { result });
}

/// A result, which may have been put together just now.
trait Outcome {
    fn get(&self) -> Value<'_>;
}

impl Outcome for Value<'_> {
    #[inline(always)]
    fn get(&self) -> Value<'_> {
        *self
    }
}

impl Outcome for OwnedValue {
    fn get(&self) -> Value<'_> {
        OwnedValue::get(self)
    }
}

/// The values that a function takes.
#[derive(Clone, Debug, PartialEq)]
pub enum Takes {
    Anything,
    /// Anything, and it keeps the values to tell later ones from.
    Keys,
    /// Anything, and it gives one of them back.
    Values,
    /// Values that it puts in order.
    Comparables,
    Numbers,
    /// Values that have been given this type.
    Typed(FieldType),
}

/// The type of an aggregate's results.
#[derive(Debug)]
enum Gives {
    Always(FieldType),
    /// That of its values.
    Argument,
    /// An array of its values.
    Array,
    /// That of a sum of its values.
    Total,
}

/// Whether a function has a second field, and what it takes of that.
#[derive(Debug)]
enum Second {
    None,
    Optional(Takes),
    Required(Takes),
}

#[derive(Debug)]
pub struct Function {
    name: &'static str,
    takes: Takes,
    second: Second,
    gives: Gives,
    new: fn() -> Box<dyn states::Store>,
}

const fn function<A: Aggregate>(name: &'static str, takes: Takes, gives: Gives) -> Function {
    of_two::<A>(name, takes, Second::None, gives)
}

const fn of_two<A: Aggregate>(name: &'static str, takes: Takes, second: Second, gives: Gives) -> Function {
    Function { name, takes, second, gives, new: || Box::new(Vec::<A>::new()) }
}

const fn of_numbers<A: Aggregate>(name: &'static str) -> Function {
    function::<A>(name, Takes::Numbers, Gives::Always(FieldType::Float))
}

const fn of_pairs<A: Aggregate>(name: &'static str) -> Function {
    of_two::<A>(name, Takes::Numbers, Second::Required(Takes::Numbers), Gives::Always(FieldType::Float))
}

const CHOSEN_BY: Second = Second::Required(Takes::Comparables);
const ORDERED_BY: Second = Second::Optional(Takes::Comparables);
const SEPARATED_BY: Second = Second::Optional(TEXT);
const TEXT: Takes = Takes::Typed(FieldType::Text);

/// After the name of a function, it has that take each different value once.
pub const OF_DISTINCT: &str = "_distinct";

/// Checkpoints refer to these by name.
static FUNCTIONS: &[Function] = &[
    function::<count::Count>("count", Takes::Anything, Gives::Always(FieldType::Whole)),
    function::<sum::Sum>("sum", Takes::Numbers, Gives::Total),
    of_numbers::<sum::Average>("avg"),
    function::<extreme::Extreme<false>>("min", Takes::Comparables, Gives::Argument),
    function::<extreme::Extreme<true>>("max", Takes::Comparables, Gives::Argument),
    of_numbers::<spread::Spread<true, true>>("stddev"),
    of_numbers::<spread::Spread<false, true>>("var"),
    of_numbers::<spread::Spread<true, false>>("stddev_pop"),
    of_numbers::<spread::Spread<false, false>>("var_pop"),
    of_pairs::<covariance::Correlation>("corr"),
    of_pairs::<covariance::Covariance<true>>("covar_samp"),
    of_pairs::<covariance::Covariance<false>>("covar_pop"),
    function::<edge::Edge<false>>("first", Takes::Values, Gives::Argument),
    function::<edge::Edge<true>>("last", Takes::Values, Gives::Argument),
    function::<distinct::Distinct>("distinct", Takes::Keys, Gives::Always(FieldType::Whole)),
    function::<estimate::Estimate>("approx_count_distinct", Takes::Keys, Gives::Always(FieldType::Whole)),
    function::<mode::Mode>("mode", Takes::Comparables, Gives::Argument),
    of_numbers::<trend::Trend>("trend"),
    of_two::<chosen::Chosen<false>>("arg_min", Takes::Values, CHOSEN_BY, Gives::Argument),
    of_two::<chosen::Chosen<true>>("arg_max", Takes::Values, CHOSEN_BY, Gives::Argument),
    function::<extreme::Extreme<false>>("min_text", TEXT, Gives::Always(FieldType::Text)),
    function::<extreme::Extreme<true>>("max_text", TEXT, Gives::Always(FieldType::Text)),
    of_two::<collected::Array>("array_agg", Takes::Values, ORDERED_BY, Gives::Array),
    of_two::<collected::Concatenation>("array_concat_agg", Takes::Values, ORDERED_BY, Gives::Argument),
    of_two::<collected::Text>("string_agg", TEXT, SEPARATED_BY, Gives::Always(FieldType::Text)),
    of_numbers::<quantile::Quantile>("median"),
    of_numbers::<quantile::Quantile>("q"),
    of_numbers::<percentile::Percentile>("p"),
    function::<OfDistinct<exact::ExactSum<false>>>("sum_distinct", Takes::Numbers, Gives::Total),
    of_numbers::<OfDistinct<exact::ExactSum<true>>>("avg_distinct"),
    of_numbers::<OfDistinct<exact::ExactSpread<true, true>>>("stddev_distinct"),
    of_numbers::<OfDistinct<exact::ExactSpread<false, true>>>("var_distinct"),
    of_numbers::<OfDistinct<exact::ExactSpread<true, false>>>("stddev_pop_distinct"),
    of_numbers::<OfDistinct<exact::ExactSpread<false, false>>>("var_pop_distinct"),
    of_pairs::<OfDistinct<covariance::Correlation>>("corr_distinct"),
    of_pairs::<OfDistinct<covariance::Covariance<true>>>("covar_samp_distinct"),
    of_pairs::<OfDistinct<covariance::Covariance<false>>>("covar_pop_distinct"),
    of_two::<OfDistinct<collected::Array>>("array_agg_distinct", Takes::Comparables, ORDERED_BY, Gives::Array),
    of_two::<OfDistinct<collected::Concatenation>>(
        "array_concat_agg_distinct",
        Takes::Keys,
        ORDERED_BY,
        Gives::Argument,
    ),
    of_two::<OfDistinct<collected::Text>>("string_agg_distinct", TEXT, SEPARATED_BY, Gives::Always(FieldType::Text)),
    of_numbers::<OfDistinct<quantile::Quantile>>("median_distinct"),
    of_numbers::<OfDistinct<quantile::Quantile>>("q_distinct"),
    of_numbers::<OfDistinct<percentile::Percentile>>("p_distinct"),
];

/// No job can call it. Totals that are saved have it after their own aggregates.
static WITNESS: Function =
    function::<witness::Witness>("held at a change", Takes::Anything, Gives::Always(FieldType::Whole));

/// It stands for every plugin's aggregate, of which [`AggregateSpec::opaque`] says the rest.
static OPAQUE: Function = Function {
    name: "",
    takes: Takes::Anything,
    second: Second::None,
    gives: Gives::Argument,
    new: || Box::<OpaqueStore>::default(),
};

impl Function {
    fn sent_as(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().chain([&OPAQUE, &WITNESS]).find(|function| function.name == name)
    }

    fn named(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| function.name == name)
    }

    /// Whether its name is followed by a percentage.
    fn has_percentage(&self) -> bool {
        ["p", "q"].contains(&self.name.trim_end_matches(OF_DISTINCT))
    }

    /// Whether the order of events within a millisecond matters to it.
    pub fn needs_nanos(&self) -> bool {
        self.takes == Takes::Values || self.collects()
    }

    /// Whether its result holds all its values, and so may be [`TOO_LONG`].
    pub fn collects(&self) -> bool {
        matches!(self.second, Second::Optional(_))
    }
}
