//! An expression, ready to evaluate.

use millrace_sdk::OwnedValue;
use regex::Regex;

use crate::functions::Function;
use crate::operators::{Arithmetic, Comparison};

#[derive(Clone)]
pub enum Node {
    /// The field at this index of the input.
    Field(usize),
    Constant(OwnedValue),
    Arithmetic(Arithmetic, Box<[Node; 2]>),
    Compare(Comparison, Box<[Node; 2]>),
    /// `AND` if the value that settles it is false, `OR` if that is true.
    Logic {
        settled_by: bool,
        terms: Vec<Node>,
    },
    Not(Box<Node>),
    IsNull(Box<Node>),
    Matches(Box<Node>, Regex),
    /// Conditions with their results, and the result if none holds.
    Case(Vec<[Node; 2]>, Box<Node>),
    Call(&'static Function, Vec<Node>),
}

impl Node {
    pub const NULL: Node = Node::Constant(OwnedValue::Null);

    pub fn negated(self, negated: bool) -> Self {
        if negated { Self::Not(self.into()) } else { self }
    }
}
