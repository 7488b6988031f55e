//! The shapes of windows: as a job states them, and as they lie in its zone.

use std::fmt;

use anyhow::{Result, bail, ensure};
use millrace_data::time::{Duration, Period, TimeZone};
use serde::{Deserialize, Serialize};

use super::Grid;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ShapeSpec {
    Totals,
    /// `offset` is in milliseconds.
    Sliding {
        size: Period,
        slide: Period,
        offset: i64,
    },
    Sessions {
        gap: Duration,
    },
    /// Windows that start together, and each end a step after the one before, up to the size.
    Cumulative {
        size: Period,
        step: Period,
        offset: i64,
    },
}

impl ShapeSpec {
    /// Reads the values of `--window` and `--offset`.
    pub fn parse(text: &str, offset: Option<&str>) -> Result<Self> {
        let shift = offset.map_or(Ok(0), |offset| offset.parse::<Period>()?.fixed())?;
        match text.split_once(':').map(|(kind, lengths)| (kind, lengths, lengths.split_once('/'))) {
            Some(("tumbling", size, None)) => Self::sliding(length(size)?, length(size)?, shift),
            Some(("sliding", _, Some((size, slide)))) => Self::sliding(length(size)?, length(slide)?, shift),
            Some(("cumulative", _, Some((size, step)))) => Self::cumulative(length(size)?, length(step)?, shift),
            Some(("session", _, None)) if offset.is_some() => bail!("sessions have no grid for --offset to shift"),
            Some(("session", gap, None)) => Ok(Self::Sessions { gap: Duration(length(gap)?.fixed()?) }),
            _ => bail!("`{text}` is not a window such as tumbling:1m, sliding:30s/10s, cumulative:1d/1h or session:5m"),
        }
    }

    /// Gives both lengths the unit of the slide, so that windows that are the same are equal.
    pub fn sliding(size: Period, slide: Period, offset: i64) -> Result<Self> {
        let (size, slide) = in_one_unit(size, slide)?;
        Ok(Self::Sliding { size, slide, offset })
    }

    pub fn cumulative(size: Period, step: Period, offset: i64) -> Result<Self> {
        let (size, step) = in_one_unit(size, step)?;
        Ok(Self::Cumulative { size, step, offset })
    }

    /// Whether its bounds depend on the zone.
    pub fn follows_calendar(self) -> bool {
        matches!(self, Self::Sliding { slide, .. } | Self::Cumulative { step: slide, .. } if !matches!(slide, Period::Millis(_)))
    }

    /// In milliseconds, if all its windows are equally long.
    pub fn fixed_length(self, zone: &TimeZone) -> Option<i64> {
        match self {
            Self::Sliding { size, .. } if !self.follows_calendar() || zone.to_fixed_offset().is_ok() => {
                size.fixed().ok()
            }
            _ => None,
        }
    }

    /// In milliseconds, which no window is longer than. For sessions, it is the length of the shortest.
    pub fn longest_length(self) -> i64 {
        match self {
            Self::Totals => i64::MAX,
            Self::Sessions { gap } => gap.0,
            Self::Cumulative { size, step, offset } => Self::Sliding { size, slide: step, offset }.longest_length(),
            Self::Sliding { size: Period::Millis(millis), .. } => millis,
            Self::Sliding { size: Period::Months(months), .. } => (31 * months + 1).saturating_mul(Duration::DAY.0),
            // The clocks may go back.
            Self::Sliding { size, .. } => {
                size.fixed().map_or(i64::MAX, |millis| millis.saturating_add(Duration::DAY.0))
            }
        }
    }

    pub fn in_zone(self, zone: &TimeZone) -> Result<Shape> {
        Ok(match self {
            Self::Totals => Shape::Frames(Grid::TOTALS),
            Self::Sliding { size, slide, offset } => Shape::Frames(Grid::new(size, slide, offset, zone)?),
            Self::Cumulative { size, step, offset } => Shape::Frames(Grid::cumulative(size, step, offset, zone)?),
            Self::Sessions { gap } => Shape::Sessions { gap },
        })
    }
}

fn in_one_unit(size: Period, slide: Period) -> Result<(Period, Period)> {
    Ok(match (size, slide) {
        (Period::Weeks(weeks), Period::Days(_)) => (Period::Days(7 * weeks), slide),
        (Period::Days(days), Period::Weeks(_)) if days % 7 == 0 => (Period::Weeks(days / 7), slide),
        (Period::Millis(_), _) | (_, Period::Millis(_)) => {
            (Period::Millis(size.fixed()?), Period::Millis(slide.fixed()?))
        }
        _ => (size, slide),
    })
}

fn length(text: &str) -> Result<Period> {
    let period: Period = text.parse()?;
    ensure!(period.is_positive(), "a window needs a length above zero, but `{text}` is not");
    Ok(period)
}

/// As `--window` spells it.
impl fmt::Display for ShapeSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, offset) = match *self {
            Self::Totals => ("totals".into(), 0),
            Self::Sessions { gap } => (format!("session:{gap}"), 0),
            Self::Sliding { size, slide, offset } if size == slide => (format!("tumbling:{size}"), offset),
            Self::Sliding { size, slide, offset } => (format!("sliding:{size}/{slide}"), offset),
            Self::Cumulative { size, step, offset } => (format!("cumulative:{size}/{step}"), offset),
        };
        match offset {
            0 => f.write_str(&shape),
            ..0 => write!(f, "{shape} offset -{}", Duration(-offset)),
            _ => write!(f, "{shape} offset {}", Duration(offset)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Shape {
    Frames(Grid),
    Sessions { gap: Duration },
}

impl Shape {
    pub fn is_totals(&self) -> bool {
        matches!(self, Self::Frames(grid) if grid.is_totals())
    }
}
