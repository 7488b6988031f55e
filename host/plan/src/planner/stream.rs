//! The rows between two nodes.

use anyhow::{Result, bail};
use millrace_arithmetic::ordered::{Order, Top};
use millrace_arithmetic::window::Grid;
use millrace_checkpoint::stored::signature::Applied;
use millrace_data::time::Duration;
use millrace_data::{Field, FieldType, FieldUse, common_type, field_index};

use super::changing::{Changes, correction_limit};

#[derive(Clone, Default)]
pub struct Stream {
    /// The vertices that give them, each with the columns to take of it.
    pub from: Vec<(usize, Option<Vec<usize>>)>,
    pub schema: Vec<Field>,
    /// The order in which they are printed, if they are results.
    pub order: Option<Order>,
    /// The column that `--top` ranks by.
    pub rank: Option<usize>,
    /// The fields whose types are inferred from text.
    pub inferred: Vec<String>,
    pub is_live: bool,
    pub has_pipe: bool,
    /// Whether a name such as `a.b` reaches into the field `a`.
    pub has_paths: bool,
    pub is_timed: bool,
    /// The fields that tell a row's time, each with its value minus that time if this is always the same.
    pub time_columns: Vec<(String, Option<i64>)>,
    /// The fields that only lie near it, each with the least that its value minus that time is likely to be.
    pub near_times: Vec<(String, i64)>,
    /// They have no times, and one worker passes them on in the order of the input.
    pub is_as_read: bool,
    /// Each worker gives its share in order of time.
    pub is_in_order: bool,
    /// Rows that have the same split and position come together, in their order.
    pub has_distinct_order: bool,
    /// If each row is the result of another window or key.
    pub results: Option<Results>,
    /// If they come and go.
    pub changes: Option<Changes>,
    /// They may be behind the watermark by this much, and are then to correct what has been given.
    pub correct_for: Option<Duration>,
    /// Early results come and go among them, which only an output takes.
    pub has_early: bool,
}

/// The fields that tell one result from another, by name.
#[derive(Clone)]
pub struct Results {
    pub keys: Vec<String>,
    /// Totals have none. Each is `None` once it has been left out or overwritten.
    pub bounds: Vec<Option<String>>,
    /// The windows, unless they are sessions, or the rows have been given other times.
    pub grid: Option<Grid>,
}

impl Results {
    /// `new_name` has none for a field that is gone. Without a key, nothing tells the rows apart.
    pub fn renamed(self, new_name: impl Fn(&String) -> Option<String>) -> Option<Self> {
        let bounds = self.bounds.iter().map(|bound| new_name(bound.as_ref()?)).collect();
        Some(Self { keys: self.keys.iter().map(new_name).collect::<Option<_>>()?, bounds, grid: self.grid })
    }
}

impl Stream {
    pub fn names(&self) -> Vec<String> {
        self.schema.iter().map(|field| field.name.clone()).collect()
    }

    /// Whether its rows have no times, so that their order is that in which they come.
    pub fn is_ordered_by_arrival(&self) -> bool {
        !self.is_timed && (self.is_as_read || self.is_live)
    }

    /// The least that each field's value minus its row's time is, for those that have such a bound.
    pub fn least_offsets(&self) -> impl Iterator<Item = (String, i64)> {
        let exact = self.time_columns.iter().filter_map(|(name, offset)| Some((name.clone(), (*offset)?)));
        exact.chain(self.near_times.clone())
    }

    /// Sets of fields in each of which no two rows agree.
    pub fn unique_keys(&self) -> Vec<Vec<String>> {
        let of_results = self.results.iter().filter_map(|results| {
            results.bounds.iter().cloned().chain(results.keys.iter().cloned().map(Some)).collect()
        });
        self.changes.iter().flat_map(|changes| changes.keys.clone()).chain(of_results).collect()
    }

    /// Takes it that a row may have become several.
    pub fn forget_keys(&mut self) {
        self.results = None;
        if let Some(changes) = &mut self.changes {
            changes.keys.clear();
            changes.may_delete = true;
        }
    }

    /// Takes it that the rows have passed an expression, which a row that is taken back must pass in the same way.
    pub fn note_expression(&mut self, text: impl Into<String>) {
        if let Some(changes) = &mut self.changes {
            changes.expressions.push(Applied::Expression(text.into()));
        }
    }

    /// Takes it that a field has been given other values.
    pub fn forget(&mut self, field: &str) {
        self.changes.iter_mut().for_each(|changes| changes.rename(|name| (name != field).then(|| name.clone())));
        self.time_columns.retain(|(name, _)| name != field);
        self.near_times.retain(|(name, _)| name != field);
        self.inferred.retain(|name| name != field);
        self.results =
            self.results.take().and_then(|results| results.renamed(|name| (name != field).then(|| name.clone())));
    }

    /// Those of some key columns that a plugin or an output is given as text, as they were in the input.
    pub fn spelled(&self, keys: &[usize]) -> Vec<usize> {
        keys.iter().copied().filter(|&key| self.inferred.contains(&self.schema[key].name)).collect()
    }

    /// Leaves just these columns, in this order.
    pub fn project(&mut self, columns: &[usize]) {
        if columns.iter().copied().eq(0..self.schema.len()) {
            return;
        }
        for (_, taken) in &mut self.from {
            *taken = Some(columns.iter().map(|&column| taken.as_ref().map_or(column, |taken| taken[column])).collect());
        }
        self.schema = columns.iter().map(|&column| self.schema[column].clone()).collect();
        let moved = |old: usize| columns.iter().position(|&column| column == old);
        self.rank = self.rank.and_then(moved);
        // Without its keys, results can still be put in some order that is always the same.
        self.order = self.order.take().map(|Order { keys, top }| Order {
            keys: keys.into_iter().map(moved).collect::<Option<_>>().unwrap_or_else(|| (0..columns.len()).collect()),
            top: top.and_then(|top| Some(Top { column: moved(top.column)?, ..top })),
        });
    }

    pub fn keep(&mut self, is_kept: impl Fn(&Field) -> bool) {
        self.project(&Vec::from_iter((0..self.schema.len()).filter(|&column| is_kept(&self.schema[column]))));
    }

    pub fn without(mut self, names: &[String]) -> Self {
        self.keep(|field| !names.contains(&field.name));
        self
    }
}

/// The fields that several streams have in common, which must be all of them if `all` are needed.
pub fn union<'a>(streams: impl Iterator<Item = &'a Stream> + Clone, all: bool) -> Result<Stream> {
    let mut union = streams.clone().next().cloned().unwrap_or_default();
    if streams.clone().count() < 2 {
        return Ok(union);
    }
    let is_shared = |field: &Field| streams.clone().all(|stream| field_index(&stream.schema, &field.name).is_ok());
    if let Some(field) = streams.clone().flat_map(|stream| &stream.schema).find(|field| all && !is_shared(field)) {
        bail!("only some of these steps have the field `{}`", field.name);
    }
    union.schema.retain(is_shared);
    union.from.clear();
    union.inferred = streams.clone().flat_map(|stream| stream.inferred.clone()).collect();
    for stream in streams.clone() {
        let columns: Vec<usize> =
            union.schema.iter().map(|field| field_index(&stream.schema, &field.name)).collect::<Result<_>>()?;
        for (field, &column) in union.schema.iter_mut().zip(&columns) {
            field.ty = common_type(&field.ty, &stream.schema[column].ty);
        }
        let mut shared = stream.clone();
        shared.project(&columns);
        union.from.extend(shared.from);
        union.is_live |= stream.is_live;
        union.has_pipe |= stream.has_pipe;
        union.has_paths &= stream.has_paths;
        union.is_timed |= stream.is_timed;
        union.time_columns.retain(|column| stream.time_columns.contains(column));
        union.near_times.retain(|column| stream.near_times.contains(column));
    }
    union.changes = Changes::of_union(streams.clone());
    union.correct_for = correction_limit(streams.clone());
    union.has_early = streams.clone().any(|stream| stream.has_early);
    if union.has_early && union.changes.is_some() {
        bail!("early results cannot be united with rows that change; leave out `early`");
    }
    let keys = key_columns(&None, &union.schema)?;
    union.order = streams.clone().all(|stream| stream.order.is_some()).then_some(Order { keys, top: None });
    Ok(Stream { rank: None, results: None, is_as_read: false, is_in_order: false, has_distinct_order: false, ..union })
}

pub fn key_columns(names: &Option<Vec<String>>, schema: &[Field]) -> Result<Vec<usize>> {
    match names {
        Some(names) => names.iter().map(|name| field_index(schema, name)).collect(),
        None => Ok((0..schema.len()).filter(|&column| schema[column].usage == FieldUse::Key).collect()),
    }
}

/// The schema with just these columns as its key, and those that are `spelled` as text.
pub fn with_keys(schema: &[Field], keys: &[usize], spelled: &[usize]) -> Vec<Field> {
    let usage = |column, field: &Field| match field.usage {
        _ if keys.contains(&column) => FieldUse::Key,
        FieldUse::Key => FieldUse::Value,
        other => other,
    };
    let mut keyed = Vec::from_iter(
        schema.iter().enumerate().map(|(column, field)| Field { usage: usage(column, field), ..field.clone() }),
    );
    spelled.iter().for_each(|&column| keyed[column].ty = FieldType::Text);
    keyed
}
