//! One line of the report.

use std::fmt;

pub const HEADER: &str = "| Case | Figure | Median | Range | Target | |\n|---|---|--:|--:|--:|---|";

pub const MILLRACE: &str = "Millrace";

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Count,
    Times,
    Percent,
    Milliseconds,
    Bytes,
    Megabytes,
    MegabytesPerSecond,
    MillionsPerSecond,
}

impl Unit {
    /// Three significant digits of `value`, which is a plain ratio or in seconds, bytes or events.
    pub fn show(self, value: f64) -> String {
        let (scaled, suffix) = match self {
            Self::Count => return format!("{value:.0}"),
            Self::Times => (value, "×"),
            Self::Percent => (value * 100.0, "%"),
            Self::Milliseconds => (value * 1e3, " ms"),
            Self::Bytes => (value, " B"),
            Self::Megabytes => (value / 1e6, " MB"),
            Self::MegabytesPerSecond => (value / 1e6, " MB/s"),
            Self::MillionsPerSecond => (value / 1e6, " M/s"),
        };
        let decimals = (2.0 - scaled.abs().log10().floor()).clamp(0.0, 3.0) as usize;
        format!("{scaled:.decimals$}{suffix}")
    }
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub struct Figure {
    name: String,
    pub unit: Unit,
    /// Whose bar this is, if it belongs in the chart.
    pub contender: Option<&'static str>,
    /// One from each turn, in rising order.
    samples: Vec<f64>,
    target: Option<Target>,
}

impl Figure {
    pub fn new(name: impl Into<String>, unit: Unit, mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self { name: name.into(), unit, contender: None, samples, target: None }
    }

    pub fn at_least(self, bound: impl Into<Option<f64>>) -> Self {
        Self { target: bound.into().map(Target::AtLeast), ..self }
    }

    pub fn at_most(self, bound: impl Into<Option<f64>>) -> Self {
        Self { target: bound.into().map(Target::AtMost), ..self }
    }

    pub fn bar_of(self, contender: &'static str) -> Self {
        Self { contender: Some(contender), ..self }
    }

    pub fn is_measured(&self) -> bool {
        !self.samples.is_empty()
    }

    pub fn median(&self) -> f64 {
        self.samples[(self.samples.len() - 1) / 2].midpoint(self.samples[self.samples.len() / 2])
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (median, show) = (self.median(), |value| self.unit.show(value));
        let range = match self.samples[..] {
            [lowest, .., highest] => format!("{} to {}", show(lowest), show(highest)),
            _ => "one run".into(),
        };
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let (target, verdict) = match self.target {
            Some(Target::AtLeast(bound)) => (format!("≥ {}", show(bound)), verdict(median >= bound)),
            Some(Target::AtMost(bound)) => (format!("≤ {}", show(bound)), verdict(median <= bound)),
            None => (String::new(), ""),
        };
        write!(f, "| {} | {} | {range} | {target} | {verdict} |", self.name, show(median))
    }
}

pub fn geometric_mean(name: &str, ratios: &[f64]) -> Figure {
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let name = format!("{name}, geometric mean of {}", ratios.len());
    Figure::new(name, Unit::Times, Vec::from_iter((!ratios.is_empty()).then_some(mean)))
}

/// By nearest rank, so p99.99 of under 10,000 values is the highest.
pub fn percentile(sorted: &[f64], percent: f64) -> f64 {
    sorted[(sorted.len() as f64 * percent / 100.0).ceil() as usize - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_decides_the_verdict() {
        let figure = || Figure::new("rate", Unit::Times, vec![30.0, 1.0, 2.0, 4.0]);
        assert_eq!(figure().at_least(5.0).to_string(), "| rate | 3.00× | 1.00× to 30.0× | ≥ 5.00× | **missed** |");
        assert_eq!(figure().at_most(3.0).to_string(), "| rate | 3.00× | 1.00× to 30.0× | ≤ 3.00× | met |");
    }
}
