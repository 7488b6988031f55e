use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::table::{Origin, Time, Value};

/// Lifts the exponent of the smallest float above zero.
const BIAS: i32 = 330;

/// Counts of the values, each rounded to three digits. As in DDSketch, buckets grow with their
/// values, so the error is relative (0.5%) and order does not matter. With decimal buckets, a
/// median of 200 is also shown as 200.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Percentile(BTreeMap<i32, u64>);

/// Buckets order as their values do.
fn bucket(value: f64) -> i32 {
    if value == 0.0 {
        return 0;
    }
    let size = value.abs().min(f64::MAX);
    let exponent = size.log10().floor() as i32 - 2;
    // In two steps, since one power of ten may be out of a float's range.
    let digits = (size / 10f64.powi(exponent / 2) / 10f64.powi(exponent - exponent / 2)).round() as i32;
    (exponent + BIAS) * 900 + digits.max(100) - 100
}

fn value_of(bucket: i32) -> f64 {
    let (digits, exponent) = (bucket.abs() % 900 + 100, bucket.abs() / 900 - BIAS);
    f64::from(bucket.signum()) * format!("{digits}e{exponent}").parse::<f64>().unwrap_or_default().min(f64::MAX)
}

impl Aggregate for Percentile {
    const DEDUCTS: bool = true;

    fn add(&mut self, value: Value, _: Time, _: Origin) {
        let value = value.as_f64().unwrap_or_default();
        *self.0.entry(if value < 0.0 { -bucket(value) } else { bucket(value) }).or_default() += 1;
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&bucket, count)| *self.0.entry(bucket).or_default() += count);
    }

    fn deduct(&mut self, other: &Self) {
        for (bucket, count) in &other.0 {
            match self.0.get_mut(bucket) {
                Some(held) if *held > *count => *held -= count,
                _ => _ = self.0.remove(bucket),
            }
        }
    }

    /// The lowest value with at least `percent` of the values at or below it.
    fn result(&self, percent: f64) -> Value<'_> {
        let total: u64 = self.0.values().sum();
        let rank = ((percent * 1e6).round() as u128 * u128::from(total)).div_ceil(100_000_000);
        let mut seen = 0;
        let reached = self.0.iter().find(|&(_, &count)| {
            seen += u128::from(count);
            seen >= rank
        });
        reached.map(|(&bucket, _)| value_of(bucket)).into()
    }

    fn heap_size(&self) -> usize {
        if self.0.is_empty() { 0 } else { 150 + 24 * self.0.len() }
    }
}
