//! Which rows of two inputs meet, and how long each must be held.

mod held;
mod overlap;
mod side;
mod table;

pub use held::{HeldRows, Needed, Probe};
use millrace_data::time::Duration;
use millrace_data::{PreciseTime, Time};
pub use overlap::Overlap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use side::{Change, ChangedRows, RowId, Side};
pub use table::LookupTable;

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JoinKind {
    /// Each pair of rows that match.
    #[default]
    Inner,
    /// Those, and the left rows that match none.
    Left,
    /// Those, and the right rows that match none.
    Right,
    /// Those, and all the rows that match none.
    Full,
    /// Each left row that has a match, once.
    Semi,
    /// Each left row that has none.
    Anti,
    /// Each left row, with the latest right row that is not after it, if there is one.
    AsOf,
}

impl JoinKind {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether the rows of a side that match none are given.
    pub fn keeps_unmatched(self, side: usize) -> bool {
        matches!((self, side), (Self::Full, _) | (Self::Left | Self::Anti | Self::AsOf, LEFT) | (Self::Right, RIGHT))
    }

    /// Whether it gives left rows alone.
    pub fn only_filters(self) -> bool {
        matches!(self, Self::Semi | Self::Anti)
    }
}

/// The least and the most that one time minus another may be, in milliseconds. In a join, it is the right's minus the left's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub lowest: Option<i64>,
    pub highest: Option<i64>,
}

impl Bounds {
    pub fn exactly(millis: i64) -> Self {
        Self { lowest: Some(millis), highest: Some(millis) }
    }

    pub fn only_value(self) -> Option<i64> {
        self.lowest.filter(|_| self.lowest == self.highest)
    }

    pub fn negated(self) -> Self {
        Self { lowest: self.highest.map(i64::saturating_neg), highest: self.lowest.map(i64::saturating_neg) }
    }

    /// Those of the other side's time minus this side's.
    pub fn seen_from(self, side: usize) -> Self {
        if side == LEFT { self } else { self.negated() }
    }

    /// Those of a sum.
    pub fn plus(self, other: Self) -> Self {
        let sum = |a: Option<i64>, b: Option<i64>| a?.checked_add(b?);
        Self { lowest: sum(self.lowest, other.lowest), highest: sum(self.highest, other.highest) }
    }

    pub fn around_both(self, other: Self) -> Self {
        Self {
            lowest: self.lowest.min(other.lowest),
            highest: self.negated().lowest.min(other.negated().lowest).map(i64::saturating_neg),
        }
    }

    pub fn within_both(self, other: Self) -> Self {
        Self { lowest: self.lowest.max(other.lowest), highest: self.highest.into_iter().chain(other.highest).min() }
    }

    pub fn in_nanos(self) -> Self {
        let scaled = |bound: Option<i64>| bound?.checked_mul(PreciseTime::NANOS.into());
        Self { lowest: scaled(self.lowest), highest: scaled(self.highest) }
    }

    fn contains(self, difference: i128) -> bool {
        self.lowest.is_none_or(|lowest| difference >= lowest.into())
            && self.highest.is_none_or(|highest| difference <= highest.into())
    }

    /// The first and the last time that a row at `time` can meet.
    fn around(self, time: Time) -> (Time, Time) {
        let shifted = |bound: Option<i64>, or| bound.map_or(or, |millis| time.plus(millis));
        (shifted(self.lowest, Time::START), shifted(self.highest, Time::END))
    }
}

impl std::fmt::Display for Bounds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let show = |bound: Option<i64>| match bound {
            Some(millis) => format!("{}{}", if millis < 0 { "-" } else { "" }, Duration(millis.saturating_abs())),
            None => String::new(),
        };
        write!(f, "{}..{}", show(self.lowest), show(self.highest))
    }
}

/// The time of a pair. A row that is given alone keeps its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PairTime {
    Left,
    Right,
    Later,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JoinRules {
    pub kind: JoinKind,
    pub bounds: Bounds,
    /// In nanoseconds. They decide for the pairs that lie in the first or the last millisecond of the bounds.
    pub exact_bounds: Bounds,
    pub time: PairTime,
    /// A null key is equal to another, as with `IS NOT DISTINCT FROM`.
    pub nulls_meet: bool,
}

impl JoinRules {
    /// `is_timed` tells for each side whether its rows have times.
    pub fn new(kind: JoinKind, bounds: Bounds, is_timed: [bool; 2]) -> Self {
        let time = match is_timed {
            _ if kind.only_filters() || bounds.highest.is_some() => PairTime::Left,
            [_, false] => PairTime::Left,
            [false, true] => PairTime::Right,
            [true, true] => PairTime::Later,
        };
        Self { kind, bounds, exact_bounds: bounds.in_nanos(), time, nulls_meet: false }
    }

    /// Those of some key columns in which a null keeps its row from meeting any.
    pub fn required<'k>(&self, keys: &'k [usize]) -> &'k [usize] {
        if self.nulls_meet { &[] } else { keys }
    }

    /// The first and the last time of the other side's rows that a row of this side can meet.
    pub fn reach(&self, side: usize, time: Time) -> (Time, Time) {
        self.bounds.seen_from(side).around(time)
    }

    /// Whether a row of this side meets another that is within its [reach](Self::reach).
    pub fn meets_exactly(&self, side: usize, own: PreciseTime, other: PreciseTime) -> bool {
        let (first, last) = self.reach(side, own.time);
        first < other.time && other.time < last
            || self.exact_bounds.seen_from(side).contains(other.as_nanos() - own.as_nanos())
    }

    /// The first time among the other side's rows that a row of this side can meet.
    pub fn earliest_match(&self, side: usize, time: Time) -> Time {
        self.reach(side, time).0
    }

    /// A side's rows can meet no more once they are before this, given the other side's watermark.
    pub fn expiry(&self, side: usize, other: Time) -> Time {
        match self.bounds.seen_from(side).highest {
            _ if other == Time::END => Time::END,
            Some(highest) if other > Time::START => other.plus(highest.saturating_neg()),
            _ => Time::START,
        }
    }

    /// The output's, once all that has expired has been given.
    pub fn watermark(&self, ports: [Time; 2]) -> Time {
        // No row of a side that is held or is still to come is before this.
        let oldest = |side: usize| ports[side].min(self.expiry(side, ports[1 - side]));
        let of_pairs = match self.time {
            PairTime::Left => oldest(LEFT),
            PairTime::Right => oldest(RIGHT),
            PairTime::Later => ports[LEFT].min(ports[RIGHT]),
        };
        [LEFT, RIGHT].into_iter().filter(|&side| self.kind.keeps_unmatched(side)).map(oldest).fold(of_pairs, Time::min)
    }

    /// Whether no watermark could show that a row which is to be given alone has no match.
    pub fn waits_for_ever(&self, is_live: [bool; 2]) -> bool {
        [LEFT, RIGHT]
            .into_iter()
            .any(|side| self.kind.keeps_unmatched(side) && self.holds_for_ever(side) && is_live[1 - side])
    }

    /// Whether a side's rows stay for as long as the other side goes on.
    pub fn holds_for_ever(&self, side: usize) -> bool {
        self.kind != JoinKind::AsOf && self.bounds.seen_from(side).highest.is_none()
    }
}
