//! A source plugin as an input.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use millrace_plugin::{self as plugin, Configured, Extractor, Head, Role};

use crate::file::Location;
use crate::{Chunk, Next, Polled, Position, ReaderContext, Source, SplitKind, SplitReader};

const BATCH_RECORDS: usize = 8192;

pub struct PluginSource(pub Configured);

impl Source for PluginSource {
    fn name(&self) -> String {
        self.0.name.clone()
    }

    fn list(&self, workers: usize, _: Option<&[Location]>) -> Result<Vec<SplitKind>> {
        let listing = plugin::Source::list(&self.0, workers)?;
        let split =
            |(name, start)| SplitKind::Plugin { name, start, is_live: listing.live, is_blocking: listing.blocking };
        Ok(listing.splits.into_iter().map(split).collect())
    }

    fn default_extractors(&self, _: &[SplitKind]) -> Vec<(String, Option<String>)> {
        let plugin = &self.0.plugin;
        let record_type = &plugin.roles[&Role::Source].record_type;
        let extractor = if plugin.roles.contains_key(&Role::Extractor) {
            Some(plugin.origin.clone())
        } else {
            ["num", "json", "csv"].contains(&record_type.as_str()).then(|| record_type.clone())
        };
        vec![(self.name(), extractor)]
    }

    fn owns(&self, split: &SplitKind) -> bool {
        let SplitKind::Plugin { name, .. } = split else { return false };
        name.strip_prefix(&self.0.name).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    }

    fn reader(&self, split: &SplitKind, context: ReaderContext) -> Result<Box<dyn SplitReader>> {
        let SplitKind::Plugin { name, start, .. } = split else { bail!("{} is not a source's split", split.name()) };
        let (start, records) = match context.position {
            Some(Position::Plugin { position, records }) => (position, records),
            _ => (start.clone(), 0),
        };
        Ok(Box::new(PluginReader { plugin: self.0.clone(), name: name.clone(), start, records, open: None }))
    }
}

struct PluginReader {
    plugin: Configured,
    name: String,
    start: Vec<u8>,
    records: u64,
    /// Started by the first poll, on the thread that will go on with it.
    open: Option<(plugin::Source, Arc<Head>)>,
}

impl SplitReader for PluginReader {
    fn poll(&mut self, extractor: &mut Extractor, most_records: usize) -> Result<Polled> {
        let (source, head) = match &mut self.open {
            Some(open) => open,
            vacant => {
                let head = extractor.read_head(&self.name, &[], true)?;
                let head = head.context("the extractor needs the start of a file")?;
                vacant.insert((plugin::Source::open(&self.plugin, &self.start)?, head))
            }
        };
        let most_records = most_records.min(BATCH_RECORDS).min(head.most_records());
        let batch = source.poll(most_records as u32).with_context(|| self.name.clone())?;
        let first = self.records;
        self.records += batch.records.len() as u64;
        let position = Position::Plugin { position: batch.position, records: self.records };
        let chunk = (self.records > first).then(|| Chunk::new(head.clone(), batch.records, first, position));
        let next = match batch.wait {
            Some(Duration::ZERO) => Next::More,
            Some(wait) => Next::Quiet(wait),
            None => Next::End,
        };
        Ok(Polled { chunk, next })
    }
}
