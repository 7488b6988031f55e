//! A step's `join` and `lookup`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use millrace_arithmetic::join::{Bounds, JoinKind, JoinRules, LEFT, RIGHT};
use millrace_data::Field;
use millrace_data::time::Period;
use millrace_plan::logical::{Join, Node, Operation, Rename, RightFields};
use millrace_plan::{FieldSearch, Survey};

use super::Chain;
use crate::input;
use crate::step::JoinKeys;

/// The fields of `LEFT = RIGHT`, or of one name that both sides have.
pub fn key_fields(text: &str) -> [&str; 2] {
    let (left, right) = text.split_once('=').unwrap_or((text, text));
    [left.trim(), right.trim()]
}

/// Reads `0s..15m`, either end of which may be left out.
fn bounds(text: &str) -> Result<Bounds> {
    let (lowest, highest) =
        text.split_once("..").with_context(|| format!("`{text}` is not a range such as 0s..15m or -1m..1m"))?;
    let millis = |end: &str| {
        let fixed =
            |period: Period| period.fixed().ok().context("months have no fixed length; give the bounds in days");
        (!end.trim().is_empty()).then(|| fixed(end.trim().parse()?)).transpose()
    };
    let bounds = Bounds { lowest: millis(lowest)?, highest: millis(highest)? };
    ensure!(bounds.lowest.zip(bounds.highest).is_none_or(|(low, high)| low <= high), "`{text}` ends before it starts");
    Ok(bounds)
}

fn fields(survey: &Survey) -> &[Field] {
    survey.fields.as_deref().unwrap_or_default()
}

/// `name` is the right side's, which a field of it has in front where the left has one of the same name.
fn join_on(keys: &[String], name: &str, sides: &[Survey; 2], rules: JoinRules) -> Result<Join> {
    let of_left = Vec::from_iter(fields(&sides[LEFT]).iter().map(|field| field.name.clone()));
    let is_empty = sides[RIGHT].fields.as_ref().is_some_and(Vec::is_empty);
    let mut right = RightFields { known: Vec::new(), prefix: Some(name.into()), of_left, is_empty };
    for Field { name: source, .. } in fields(&sides[RIGHT]) {
        let is_taken = right.of_left.iter().any(|left| left.eq_ignore_ascii_case(source));
        let name = if is_taken { right.qualified(source) } else { source.clone() };
        ensure!(
            !right.of_left.contains(&name),
            "both sides have `{source}`, and the left has `{name}` too; leave one out with `select`, or join with a step of another name"
        );
        right.known.push(Rename { source: source.clone(), name });
    }
    let key = |text: &String| {
        let [left, other] = key_fields(text);
        ensure!(
            !left.is_empty() && !other.is_empty() && !other.contains('='),
            "`{text}` is not FIELD or FIELD = FIELD"
        );
        let other = other.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')).unwrap_or(other);
        // A header's letter case need not be matched.
        let spelled = |matches: fn(&str, &str) -> bool| right.known.iter().find(|known| matches(&known.source, other));
        let other = spelled(str::eq).or(spelled(str::eq_ignore_ascii_case)).map_or(other, |known| &known.source);
        Ok([left.into(), other.into()])
    };
    let keys = keys.iter().map(key).collect::<Result<_>>()?;
    Ok(Join { rules, keys, right, condition: None, is_unique: false, overlap: Default::default() })
}

impl Chain<'_, '_> {
    fn sides(&mut self, right: &[usize]) -> Result<[Survey; 2]> {
        Ok([
            self.catalog.builder().survey(&self.last, FieldSearch::Patient)?,
            self.catalog.builder().survey(right, FieldSearch::Patient)?,
        ])
    }

    /// `right` has the nodes of the step that it joins with.
    pub(super) fn join(&mut self, keys: &JoinKeys, right: Vec<usize>) -> Result<()> {
        let sides = self.sides(&right)?;
        let join = self.join_of(keys, &sides).map_err(|error| self.named.logical.locate(error, "join"))?;
        self.add_with("join", vec![right], Operation::Join(join))
    }

    fn join_of(&mut self, keys: &JoinKeys, sides: &[Survey; 2]) -> Result<Join> {
        let mut within = keys.within.as_deref().map(bounds).transpose()?;
        if keys.kind == JoinKind::AsOf {
            let within = within.get_or_insert_default();
            let highest = *within.highest.get_or_insert(0);
            ensure!(
                matches!(highest, 0 | -1),
                "an as-of join looks back, so `within` ends at 0s or -1ms, as in -5m..0s"
            );
            ensure!(
                keys.condition.is_none(),
                "an as-of join takes no `where`; filter the other step, or the joined rows"
            );
        }
        if within.is_some() && !sides.iter().all(|side| side.is_timed) {
            bail!("this join compares times, so both steps need a `time`");
        }
        ensure!(!keys.on.is_empty() || within.is_some(), "a join needs `on`, as in on = \"id = order_id\"");
        let rules = JoinRules::new(keys.kind, within.unwrap_or_default(), sides.each_ref().map(|side| side.is_timed));
        let at = self.named.at("join");
        let condition =
            keys.condition.as_ref().map(|text| self.builder().computation(("join", at), false, text)).transpose()?;
        Ok(Join { condition, ..join_on(&keys.on, &keys.with, sides, rules)? })
    }

    pub(super) fn lookup(&mut self, file: &str) -> Result<()> {
        let operation = Operation::Table(input::table(self.step, file, self.named.step.encoding.clone()));
        let node = Node::new(self.step, "lookup", Vec::new(), operation);
        let table = self.builder().add(node)?;
        let sides = [
            self.catalog.builder().survey(&self.last, FieldSearch::Patient)?,
            self.catalog.builder().survey(&[table], FieldSearch::Now)?,
        ];
        let file_name = Path::new(file).file_name().unwrap_or_default().to_string_lossy();
        let name = file_name.split('.').next().unwrap_or_default();
        let rules = JoinRules::new(JoinKind::Left, Bounds::default(), [true, false]);
        let mut join = join_on(&self.named.step.on, name, &sides, rules).with_context(|| self.named.at("on"))?;
        // A key that the events have under the same name would only be there twice.
        let repeats_key = |known: &Rename| {
            join.keys
                .iter()
                .any(|fields| fields[RIGHT] == known.source && fields[LEFT].eq_ignore_ascii_case(&known.source))
        };
        join.right.known.retain(|known| !repeats_key(known));
        self.add_with("lookup", vec![vec![table]], Operation::Lookup(Join { is_unique: true, ..join }))
    }
}
