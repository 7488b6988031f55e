//! What an operator's state means. A job that resumes finds its state by this, whatever its plan looks like.

use millrace_data::stored::Field;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub kind: Kind,
    /// In a join, those of the left side.
    pub keys: Vec<Field>,
    /// For each of its ports, the fields of the rows that wait in it. Empty if no rows do.
    pub held: Vec<Vec<Field>>,
    /// For each side of a join, the reading steps whose rows reach it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Vec<String>>,
}

/// Lengths are in milliseconds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Totals,
    Windows {
        size: Period,
        slide: Period,
        offset: i64,
        /// If they follow the calendar.
        zone: Option<String>,
    },
    Sessions {
        gap: i64,
    },
    Cumulative {
        size: Period,
        step: Period,
        offset: i64,
        zone: Option<String>,
    },
    Join(Join),
    Ordered {
        task: Task,
        order: Order,
    },
    /// The rows that wait for a processor which takes them in order of time.
    BeforeProcessor {
        name: String,
    },
    Processor {
        name: String,
    },
    NewTime {
        field: String,
    },
    /// An operator whose rows come and go.
    Changing(Changing),
    /// A setting of format 2 that no operator of the job stands for. It is never written.
    Unknown {
        setting: String,
        values: Vec<String>,
    },
}

/// A row must be taken back just as it was given, so all of this must stay the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Changing {
    pub work: Work,
    /// For each port, the names of the fields that it keeps, in their order by name.
    pub fields: Vec<Vec<String>>,
    /// What its rows have passed since they began to change, and its own expression.
    pub expressions: Vec<Applied>,
    /// How long its windows are kept after they close.
    pub correct_for: Option<i64>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Applied {
    Expression(String),
    Alias { name: String, source: String },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// As `--changes` spells it.
    Input(String),
    Groups {
        window: Box<Kind>,
        calls: Vec<String>,
        takes_changes: bool,
    },
    Join(Join),
    Ranked {
        order: Box<Kind>,
        takes_changes: bool,
    },
    Output {
        form: String,
        /// Empty unless it is in a database.
        table: String,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Millis(i64),
    Days(i64),
    Weeks(i64),
    Months(i64),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// As a job file spells it.
    pub kind: String,
    /// The step of its right side, in a job file.
    pub with: Option<String>,
    pub right_keys: Vec<String>,
    /// The least and the most that the right's time minus the left's may be.
    pub lowest: Option<i64>,
    pub highest: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nulls_meet: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Slice { offset: u64 },
    Dedup { span: Option<i64> },
    Over(Vec<OverFunction>),
    Framed(Vec<FramedFunction>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FramedFunction {
    pub reading: Reading,
    pub start: Edge,
    pub end: Edge,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Nth { field: String, place: u64 },
    Last { field: String },
    FirstWith { field: String, marker: String },
    Aggregate { call: String },
}

/// From the row itself. A range is in digits.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    Unbounded,
    Rows(i64),
    Groups(i64),
    Range(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OverFunction {
    RowNumber,
    Rank,
    DenseRank,
    Lag {
        field: String,
        distance: usize,
    },
    LastWith {
        field: String,
        marker: String,
    },
    /// `call` is as `--agg` spells it.
    Rows {
        call: String,
        back: Option<u64>,
    },
    /// `back` is in digits, which JSON keeps exactly.
    Range {
        call: String,
        back: Option<String>,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub time_leads: bool,
    pub by: Vec<SortKey>,
    /// Only this many rows of each key are kept.
    pub top: Option<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SortKey {
    pub field: String,
    pub is_descending: bool,
    pub nulls_come_first: bool,
}
