//! An expression as it was written: it names its columns, and has no types yet.

mod calls;
mod from_sql;
mod implied;
mod time_calls;

use std::collections::HashSet;
use std::fmt;

use millrace_data::{FieldType, Time};
use serde::{Deserialize, Serialize};
use sql_syntax::place::{Mistake, Place};
use sqlparser::ast::Expr;

use crate::functions::{Arithmetic, Comparison, Search};
pub use calls::{function_names, function_usages, is_function, no_such_function};
use from_sql::Converter;
pub use implied::names_of_range;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expression {
    pub(crate) root: Node,
    text: String,
    /// What `now()` gives, unless that is the clock's time when each row comes.
    pub(crate) now: Option<Time>,
}

impl Expression {
    /// Reads a flag's expression, in which `a.b` is the column of that name.
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let root = Converter::of_flag(text).node(&sql_syntax::parse::expression(text)?)?;
        Ok(Self { root, text: text.trim().into(), now: None })
    }

    /// Takes part of a query, whose names must already be those of columns.
    pub fn from_sql(expr: &Expr) -> Result<Self, Mistake> {
        Ok(Self { root: Converter::of_query().node(expr)?, text: expr.to_string(), now: None })
    }

    pub fn column(name: &str) -> Self {
        Self { root: Node { form: Form::Column(name.into()), place: Place::Anywhere }, text: name.into(), now: None }
    }

    /// Like SQL's `CAST`, except that text which becomes `JSON` stays text, as it does in a column that widens.
    pub fn cast(self, ty: FieldType) -> Self {
        let text = format!("CAST({} AS {ty})", self.text);
        let place = self.root.place;
        Self { root: Node { form: Form::Cast(self.root.into(), ty, CastKind::Implicit), place }, text, ..self }
    }

    /// True where all the conditions are. Each guards those after it.
    pub fn all_of(conditions: Vec<Self>) -> Self {
        let is_alone = conditions.len() == 1;
        let mut terms = Vec::new();
        let mut texts = Vec::new();
        for Self { root, text, .. } in conditions {
            texts.push(if matches!(root.form, Form::Or(_)) && !is_alone { format!("({text})") } else { text });
            match root.form {
                Form::And(inner) => terms.extend(inner),
                _ => terms.push(root),
            }
        }
        let place = terms.first().map_or(Place::Anywhere, |first| first.place);
        Self { root: Node { form: Form::And(terms), place }, text: texts.join(" AND "), now: None }
    }

    /// The columns that it reads, each once, in order of first use.
    pub fn columns(&self) -> Vec<&str> {
        let mut columns = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![&self.root];
        while let Some(node) = pending.pop() {
            if let Form::Column(name) = &node.form
                && seen.insert(name)
            {
                columns.push(name.as_str());
            }
            pending.extend(node.form.parts().into_iter().rev());
        }
        columns
    }

    /// Whether it calls `now()`.
    pub fn reads_clock(&self) -> bool {
        let mut pending = vec![&self.root];
        while let Some(node) = pending.pop() {
            if matches!(&node.form, Form::Call(name, _) if name == "now") {
                return true;
            }
            pending.extend(node.form.parts());
        }
        false
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A chain of any length is one node, so the depth of a tree is that of its nesting, which is bounded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub form: Form,
    pub place: Place,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Form {
    Column(String),
    Null,
    Boolean(bool),
    /// Its digits, as written.
    Number(String),
    Text(String),
    /// As in `DATE '2024-03-01'`.
    Typed(FieldType, String),
    /// One with months stands only after a `+` or a `-`.
    Interval {
        months: i64,
        millis: i64,
    },
    /// A first operand, and what is done to it from left to right.
    Arithmetic {
        first: Box<Node>,
        steps: Vec<(Arithmetic, Node)>,
        /// A plain number may be added to a time. In a query it may not, since other databases take it for days.
        adds_milliseconds: bool,
    },
    And(Vec<Node>),
    Or(Vec<Node>),
    Not(Box<Node>),
    IsNull(Box<Node>),
    IsTrue(Box<Node>),
    Compare(Comparison, Box<[Node; 2]>),
    /// `IS NOT DISTINCT FROM`.
    Same(Box<[Node; 2]>),
    /// A value and its two bounds.
    Between(Box<[Node; 3]>),
    In(Box<Node>, Vec<Node>),
    Case {
        operand: Option<Box<Node>>,
        /// Each `WHEN` with its `THEN`.
        arms: Vec<[Node; 2]>,
        otherwise: Option<Box<Node>>,
    },
    Coalesce(Vec<Node>),
    NullIf(Box<[Node; 2]>),
    Cast(Box<Node>, FieldType, CastKind),
    Search(Box<Node>, Search),
    /// A nested value, and the indexes and names that lead into it.
    Subscript(Box<Node>, Vec<Node>),
    /// Reads a number as seconds since 1970, and anything else as a cast does.
    ToTimestamp(Box<Node>),
    /// A function by its own name, with as many arguments as it takes.
    Call(String, Vec<Node>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CastKind {
    /// The planner's.
    Implicit,
    Cast,
    TryCast,
}

impl Form {
    /// In the order in which they are written.
    fn parts(&self) -> Vec<&Node> {
        match self {
            Self::Column(_) | Self::Null | Self::Boolean(_) | Self::Number(_) | Self::Text(_) => Vec::new(),
            Self::Typed(..) | Self::Interval { .. } => Vec::new(),
            Self::Arithmetic { first, steps, .. } => {
                [&**first].into_iter().chain(steps.iter().map(|(_, operand)| operand)).collect()
            }
            Self::And(all) | Self::Or(all) | Self::Coalesce(all) | Self::Call(_, all) => all.iter().collect(),
            Self::Not(one) | Self::IsNull(one) | Self::IsTrue(one) => vec![one],
            Self::Cast(one, ..) | Self::Search(one, _) | Self::ToTimestamp(one) => vec![one],
            Self::Compare(_, pair) | Self::Same(pair) | Self::NullIf(pair) => pair.iter().collect(),
            Self::Between(three) => three.iter().collect(),
            Self::In(first, rest) | Self::Subscript(first, rest) => [&**first].into_iter().chain(rest).collect(),
            Self::Case { operand, arms, otherwise } => {
                operand.as_deref().into_iter().chain(arms.iter().flatten()).chain(otherwise.as_deref()).collect()
            }
        }
    }

    /// Whether it is a written interval, or a multiple of one.
    pub fn is_interval(&self) -> bool {
        match self {
            Self::Interval { .. } => true,
            Self::Arithmetic { steps, .. } if steps.iter().any(|(operator, _)| operator.is_sum()) => {
                self.parts().iter().all(|part| part.form.is_interval())
            }
            Self::Arithmetic { .. } => self.parts().iter().any(|part| part.form.is_interval()),
            _ => false,
        }
    }
}
