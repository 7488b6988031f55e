//! What answers that change are worked out with.

mod sorted_map;
mod timeline;

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use sorted_map::SortedMap;
pub use timeline::{Given, Part, Timeline};

/// How an input or an output spells its changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeFormat {
    /// A column `diff` says how many copies of the row come or, below zero, go.
    Diff,
    /// A row replaces that of its key. A tombstone, or a `diff` below zero, deletes it.
    Upsert,
    /// Debezium's envelope, with `before`, `after` and `op`.
    Debezium,
}

impl ChangeFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::Diff => "diff",
            Self::Upsert => "upsert",
            Self::Debezium => "debezium",
        }
    }
}

impl FromStr for ChangeFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = [Self::Diff, Self::Upsert, Self::Debezium].into_iter().find(|format| format.name() == text);
        found.ok_or_else(|| format!("`{text}` is not diff, upsert or debezium"))
    }
}
