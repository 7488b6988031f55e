//! Each aggregate, from its definition.

use std::ops::RangeInclusive;

use super::Event;

pub const ALL: [&str; 24] = [
    "count",
    "count:value",
    "sum:value",
    "min:value",
    "max:value",
    "avg:value",
    "var:value",
    "stddev:value",
    "first:value",
    "last:value",
    "distinct:value",
    "p50:value",
    "p99:value",
    "median:value",
    "trend:value",
    "var_pop:value",
    "stddev_pop:value",
    "mode:value",
    "approx_count_distinct:value",
    "sum_distinct:value",
    "covar_pop=covar_pop:value,abs(value)",
    "covar_samp=covar_samp:value,abs(value)",
    "corr=corr:value,abs(value)",
    ARRAY,
];

pub const ARRAY: &str = "array_agg:value";

pub fn column(call: &str) -> String {
    call.split_once('=').map_or_else(|| call.replace(':', "_"), |(name, _)| name.into())
}

/// The results that the contract allows; `None` for null.
pub fn allowed(name: &str, events: &[Event]) -> Option<RangeInclusive<f64>> {
    let points: Vec<(f64, f64)> =
        events.iter().filter_map(|event| Some(((event.time - events[0].time) as f64 / 1000.0, event.value?))).collect();
    let (count, mut sorted) = (points.len() as f64, Vec::from_iter(points.iter().map(|point| point.1)));
    sorted.sort_by(f64::total_cmp);
    let sum = |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|&(time, value)| term(time, value)).sum::<f64>();
    let (mean_time, mean) = (sum(&|time, _| time) / count, sum(&|_, value| value) / count);
    let variance = (count > 1.0).then(|| sum(&|_, value| (value - mean).powi(2)) / (count - 1.0));
    let near = |exact: f64| exact - 1e-7 * (1.0 + exact.abs())..=exact + 1e-7 * (1.0 + exact.abs());
    let percentile = |share: f64| {
        let rank = share * (count - 1.0);
        let (low, high) = (sorted.get(rank.floor() as usize)?, sorted.get(rank.ceil() as usize)?);
        Some((low - low.abs() / 100.0).max(sorted[0])..=(high + high.abs() / 100.0).min(sorted[sorted.len() - 1]))
    };
    let mean_size = sum(&|_, value| value.abs()) / count;
    let squares = sum(&|_, value| (value - mean).powi(2));
    let products = sum(&|_, value| (value - mean) * (value.abs() - mean_size));
    let runs = || sorted.chunk_by(|a, b| a == b);
    let exact = match name.split([':', '=']).next().unwrap() {
        "count" if name == "count" => events.len() as f64,
        "count" => count,
        "distinct" | "approx_count_distinct" => runs().count() as f64,
        _ if points.is_empty() => return None,
        "sum" => sum(&|_, value| value),
        "min" => sorted[0],
        "max" => sorted[sorted.len() - 1],
        "avg" => mean,
        "var" => variance?,
        "stddev" => variance?.sqrt(),
        "var_pop" => squares / count,
        "stddev_pop" => (squares / count).sqrt(),
        "covar_pop" => products / count,
        "covar_samp" => variance.map(|_| products / (count - 1.0))?,
        "corr" if sorted.iter().all(|value| value.abs() == sorted[0].abs()) => return None,
        "corr" => products / (squares * sum(&|_, value| (value.abs() - mean_size).powi(2))).sqrt(),
        "mode" => runs().rev().max_by_key(|run| run.len())?[0],
        "sum_distinct" => runs().map(|run| run[0]).sum(),
        "first" => points[0].1,
        "last" => points[points.len() - 1].1,
        "median" => (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0,
        "p50" => return percentile(0.5),
        "p99" => return percentile(0.99),
        "trend" if points[0].0 == points[points.len() - 1].0 => return None,
        "trend" => sum(&|time, value| (time - mean_time) * (value - mean)) / sum(&|time, _| (time - mean_time).powi(2)),
        other => panic!("the model has no {other}"),
    };
    Some(near(exact))
}
