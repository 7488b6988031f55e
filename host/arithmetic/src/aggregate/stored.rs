//! The states of aggregates as checkpoints hold them. These types never change; a new form is a new type.

use millrace_data::stored::Value;
use millrace_data::{self as data, Origin, Time};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Count(pub u64);

#[derive(Serialize, Deserialize)]
pub struct Sum {
    pub whole: i128,
    pub float: f64,
    pub lost: f64,
    pub count: u64,
    /// Bit 0: it has floats. Bit 1: its decimals have overflowed. The rest: 0 without decimals, or else one more than
    /// how many digits of `whole` follow the point.
    pub form: u8,
}

#[derive(Serialize, Deserialize)]
pub struct Extreme(pub Value);

#[derive(Serialize, Deserialize)]
pub struct Mean {
    pub base: f64,
    pub above_base: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Spread {
    pub count: f64,
    pub mean: Mean,
    pub squares: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Trend {
    pub count: f64,
    pub time: Mean,
    pub value: Mean,
    pub squares: f64,
    pub products: f64,
}

#[derive(Serialize, Deserialize)]
pub struct EventOrder {
    pub time: i64,
    pub nanos: u32,
    pub origin: u64,
}

impl From<data::EventOrder> for EventOrder {
    fn from(data::EventOrder { time, nanos, origin }: data::EventOrder) -> Self {
        Self { time: time.0, nanos, origin: origin.0 }
    }
}

impl From<EventOrder> for data::EventOrder {
    fn from(EventOrder { time, nanos, origin }: EventOrder) -> Self {
        Self { time: Time(time), nanos, origin: Origin(origin) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Chosen {
    pub value: Value,
    pub rank: Value,
    pub order: EventOrder,
}

#[derive(Serialize, Deserialize)]
pub struct Edge {
    pub order: Option<EventOrder>,
    pub value: Value,
}

/// Each value, with the number of times that it occurs.
#[derive(Serialize, Deserialize)]
pub struct Tally(pub Vec<(Value, u64)>);

/// Each value with that of its second field, and the number of times that they occur.
#[derive(Serialize, Deserialize)]
pub struct PairTally(pub Vec<(Value, Value, u64)>);

#[derive(Serialize, Deserialize)]
pub struct Collected(pub Vec<Chosen>);

#[derive(Serialize, Deserialize)]
pub struct Covariance {
    pub count: f64,
    pub means: [Mean; 2],
    pub squares: [f64; 2],
    pub products: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Estimate {
    pub hashes: Vec<u64>,
    #[serde(with = "serde_bytes")]
    pub registers: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct Percentile {
    pub buckets: Vec<(i32, u64)>,
    pub lowest: f64,
    pub highest: f64,
}

/// A plugin's, in its own encoding. That of no rows is empty.
#[derive(Serialize, Deserialize)]
pub struct Opaque(#[serde(with = "serde_bytes")] pub Vec<u8>);

/// Each list of floats adds up to its number exactly.
#[derive(Serialize, Deserialize)]
pub struct ExactFloats {
    pub count: u64,
    pub sum: Vec<f64>,
    pub squares: Vec<f64>,
    /// The values that are in neither.
    pub huge: Tally,
}

/// A value of a group whose rows may be taken back.
#[derive(Serialize, Deserialize)]
pub struct KeptValue {
    pub rank: Value,
    pub time: i64,
    pub nanos: u32,
    pub value: Value,
    pub copies: i64,
}
