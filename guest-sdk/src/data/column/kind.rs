use serde::{Deserialize, Serialize};

/// How one value is stored in a [`Column`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Kind {
    /// A missing value.
    Null,
    /// True or false.
    Boolean,
    /// A whole number of 64 bits.
    Whole,
    /// A float.
    Float,
    /// A time.
    Time,
    /// Text.
    Text,
    /// Bytes.
    Bytes,
    /// A whole number past 64 bits.
    Wide,
    /// An exact decimal.
    Decimal,
    /// A day.
    Date,
    /// A time of day.
    TimeOfDay,
    /// An array or an object.
    Json,
}

impl Kind {
    /// Each is at the index of its number in the plugin interface.
    pub const ALL: [Kind; 12] = [
        Self::Null,
        Self::Boolean,
        Self::Whole,
        Self::Float,
        Self::Time,
        Self::Text,
        Self::Bytes,
        Self::Wide,
        Self::Decimal,
        Self::Date,
        Self::TimeOfDay,
        Self::Json,
    ];

    #[inline]
    pub(super) fn numbered(number: u8) -> Option<Self> {
        Self::ALL.get(usize::from(number)).copied()
    }

    /// The place of this kind's values in [`Value::compare`]. Numbers share one.
    #[inline]
    pub fn rank(self) -> u8 {
        match self {
            Self::Float | Self::Wide | Self::Decimal => Self::Whole as u8,
            other => other as u8,
        }
    }

    #[inline]
    pub(super) fn is_word(self) -> bool {
        self as u8 <= Self::Time as u8 || matches!(self, Self::Date | Self::TimeOfDay)
    }

    /// Its place in a set of kinds.
    #[inline(always)]
    pub(super) fn bit(self) -> u16 {
        1 << self as u8
    }
}
