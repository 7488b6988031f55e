//! What an extractor is opened on for a partition: a sample of the topic, and the schemas that its messages name.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use millrace_data::Packed;
use millrace_plugin::{Extractor, Head};
use millrace_remote::Failure;
use plugin_shared::schema::{Registered, SchemaId, unframe};

use super::registry::Registry;

/// Past this many, a head starts again with only those that are needed.
const MOST_SCHEMAS: usize = 32;

/// Enough for the indexes of a Protobuf message's type.
const START_BYTES: usize = 16;

/// Each id of a schema, with how its first message goes on.
type Ids = BTreeMap<SchemaId, Vec<u8>>;

fn ids<'a>(values: impl Iterator<Item = &'a [u8]>) -> Ids {
    let mut ids = Ids::new();
    for (id, rest) in values.filter_map(unframe) {
        ids.entry(id).or_insert_with(|| rest[..rest.len().min(START_BYTES)].into());
    }
    ids
}

/// A line of JSON for each, and whether the registry has them all.
fn schemas(registry: &Registry, ids: &Ids) -> Result<(Vec<u8>, bool), Failure> {
    // All are asked for before any is waited for, so that they wait together.
    let answers = Vec::from_iter(ids.keys().map(|&id| registry.schema(id)));
    let mut lines = Vec::new();
    let mut has_all = true;
    for (answer, start) in answers.into_iter().zip(ids.values()) {
        let schema = Registered { start: start.clone(), ..Registered::clone(&*answer?) };
        has_all &= !schema.files.is_empty();
        serde_json::to_writer(&mut lines, &schema).context("a schema")?;
        lines.push(b'\n');
    }
    Ok((lines, has_all))
}

/// Some first values, a line each, or else their schemas.
pub fn sample(values: &[Vec<u8>], registry: Option<&Registry>) -> Result<Vec<u8>, Failure> {
    match registry {
        Some(registry) => Ok(schemas(registry, &ids(values.iter().map(Vec::as_slice)))?.0),
        None => Ok(values.iter().flat_map(|value| [value, &b"\n"[..]]).flatten().copied().collect()),
    }
}

pub struct Heads {
    pub split: String,
    pub sample: Arc<[u8]>,
    pub registry: Option<Arc<Registry>>,
    /// The last one, and the ids that it has schemas for.
    pub current: Option<(Arc<Head>, Ids)>,
}

impl Heads {
    /// The head by which these can be read.
    pub fn of(&mut self, values: &Packed, extractor: &mut Extractor) -> Result<Arc<Head>, Failure> {
        let mut needed = if self.registry.is_some() { ids(values.iter()) } else { Ids::new() };
        match &self.current {
            Some((head, known)) if needed.keys().all(|id| known.contains_key(id)) => return Ok(head.clone()),
            Some((_, known)) if known.len() < MOST_SCHEMAS => needed.extend(known.clone()),
            _ => {}
        }
        let (own, has_all) =
            self.registry.as_ref().map_or(Ok((Vec::new(), true)), |registry| schemas(registry, &needed))?;
        // One that is missing is asked for again with the next messages.
        if !has_all {
            needed.clear();
        }
        let head = extractor.read_head(&self.split, &[&self.sample, &own[..]].concat(), true)?;
        Ok(self.current.insert((head.context("the extractor needs the start of a file")?, needed)).0.clone())
    }
}
