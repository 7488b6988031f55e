//! Plans what takes or gives rows that come and go.

mod groups;
mod input;
mod join;
mod output;
mod ranked;

use anyhow::{Result, bail};
use millrace_arithmetic::ordered::SortKey;
use millrace_checkpoint::stored::signature::{Applied, Changing, Kind, Work};
use millrace_data::Field;
use millrace_data::time::Duration;
pub use output::{OutputChanges, unique_key};

use super::Planner;
use super::stream::Stream;
use crate::signature;

/// What is known of rows that change.
#[derive(Clone, Default)]
pub struct Changes {
    /// Sets of fields in each of which no two rows agree. An empty one says that there is one row at most.
    pub keys: Vec<Vec<String>>,
    /// Otherwise a row goes only when another of its key takes its place.
    pub may_delete: bool,
    /// They have come from an input of changes, whose steps may outlast a checkpoint.
    pub is_of_input: bool,
    /// The expressions that they have passed since an operator last held them.
    pub expressions: Vec<Applied>,
    /// How a person would want them sorted.
    pub order: Vec<SortKey<String>>,
}

impl Changes {
    /// `new_name` has none for a field that is gone.
    pub fn rename(&mut self, new_name: impl Fn(&String) -> Option<String>) {
        self.keys = self.keys.iter().filter_map(|key| key.iter().map(&new_name).collect()).collect();
        self.order = self.order.iter().map_while(|key| Some(key.of(new_name(&key.field)?))).collect();
    }

    /// Those of an operator that holds the rows of some streams.
    fn after<'a>(inputs: impl IntoIterator<Item = &'a Stream>, keys: Vec<Vec<String>>) -> Self {
        let is_of_input = inputs.into_iter().flat_map(|input| &input.changes).any(|changes| changes.is_of_input);
        Self { keys, may_delete: true, is_of_input, ..Self::default() }
    }

    /// Those of a union, if any of its streams changes.
    pub fn of_union<'a>(streams: impl Iterator<Item = &'a Stream> + Clone) -> Option<Self> {
        let all = || streams.clone().flat_map(|stream| &stream.changes);
        let expressions = all().flat_map(|changes| changes.expressions.clone()).collect();
        all().next().map(|_| Self { expressions, ..Self::after(streams.clone(), Vec::new()) })
    }
}

/// How far behind the watermark the rows of some streams may come or go, if there is a limit.
pub fn correction_limit<'a>(streams: impl Iterator<Item = &'a Stream> + Clone) -> Option<Duration> {
    let has_no_limit = streams.clone().any(|stream| stream.changes.is_some() && stream.correct_for.is_none());
    if has_no_limit { None } else { streams.filter_map(|stream| stream.correct_for).max() }
}

/// `what` starts the message.
pub fn refuse_changes(stream: &Stream, what: &str, advice: &str) -> Result<()> {
    if stream.changes.is_some() {
        bail!("{what} cannot take rows that change; {advice}");
    }
    Ok(())
}

/// What the last vertex holds, and what that means.
struct Held<'a> {
    work: Work,
    /// For each port.
    inputs: &'a [&'a Stream],
    /// In the first.
    keys: &'a [usize],
    /// Its own.
    expression: Option<String>,
    correct_for: Option<Duration>,
}

impl Planner<'_> {
    fn sign_changing(&mut self, Held { work, inputs, keys, expression, correct_for }: Held) {
        let names = |fields: &[Field]| {
            let mut names = Vec::from_iter(fields.iter().map(|field| field.name.clone()));
            names.sort();
            names
        };
        let holds_rows = !matches!(work, Work::Groups { .. });
        let passed = inputs.iter().flat_map(|input| &input.changes).flat_map(|changes| changes.expressions.clone());
        let changing = Changing {
            work,
            fields: inputs.iter().filter(|_| holds_rows).map(|input| names(&input.schema)).collect(),
            expressions: passed.chain(expression.map(Applied::Expression)).collect(),
            correct_for: correct_for.map(|span| span.0),
        };
        self.sign(signature::sign(Kind::Changing(changing), &inputs[0].schema, keys, &[]));
    }
}
