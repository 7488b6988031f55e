//! What planning must learn from the inputs: their splits and their fields. In a cluster the
//! submitter looks, and the nodes plan from its findings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::graph::Feed;
use crate::console;
use crate::input::{Encoding, FileReader, Location, Place, Reading, locate};
use crate::kafka::{self, Consumer, Partition, Subscription};
use crate::plugin::{Configured, Extractor, Head, Source};
use crate::table::{Field, Origin};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Supply {
    File(Location),
    Source { name: String, start: Vec<u8>, live: bool, blocking: bool },
    Kafka(Partition),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    /// The index of its reading step, and of its feed there.
    pub read: usize,
    pub feed: usize,
    pub supply: Supply,
}

impl Split {
    pub fn name(&self) -> String {
        match &self.supply {
            Supply::File(location) => location.name(),
            Supply::Source { name, .. } => name.clone(),
            Supply::Kafka(partition) => format!("{}, partition {}", partition.topic, partition.number),
        }
    }

    pub fn location(&self) -> Option<&Location> {
        match &self.supply {
            Supply::File(location) => Some(location),
            Supply::Source { .. } | Supply::Kafka(_) => None,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    /// A split's index here is its number in the job.
    pub splits: Vec<Split>,
    pub findings: Findings,
}

/// What the start of the input said of its fields. A job that resumes keeps them, and so its columns.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// For each reading step, the fields that its extractor gives.
    schemas: Vec<Vec<Field>>,
    /// The first messages, for the reading steps that want every field of a topic.
    samples: BTreeMap<usize, Vec<u8>>,
}

pub struct Surveyor {
    pub survey: Survey,
    /// The workers in the whole job; `None` if the survey is already made.
    workers: Option<usize>,
    /// Whether it may wait for input that has yet to come.
    may_wait: bool,
    /// The pipes that it has begun to read, by split.
    pub opened: BTreeMap<usize, FileReader>,
}

impl Surveyor {
    pub fn new(workers: usize, may_wait: bool) -> Self {
        Self { survey: Survey::default(), workers: Some(workers), may_wait, opened: BTreeMap::new() }
    }

    pub fn repeating(survey: Survey) -> Self {
        Self { survey, workers: None, may_wait: false, opened: BTreeMap::new() }
    }

    pub fn splits_of(&self, read: usize) -> impl Iterator<Item = (usize, &Split)> {
        self.survey.splits.iter().enumerate().filter(move |(_, split)| split.read == read)
    }

    /// `topics` has each feed's subscriptions.
    pub(super) fn list(&mut self, read: usize, feeds: &[Feed], topics: &[Vec<Subscription>]) -> Result<()> {
        let Some(workers) = self.workers else { return Ok(()) };
        let mut seen = BTreeSet::new();
        for (feed, Feed { step, source }) in feeds.iter().enumerate() {
            if let Some(source) = source {
                let listing = Source::list(source, workers)?;
                let (live, blocking) = (listing.live, listing.blocking);
                let supplies =
                    listing.splits.into_iter().map(|(name, start)| Supply::Source { name, start, live, blocking });
                self.survey.splits.extend(supplies.map(|supply| Split { read, feed, supply }));
            }
            for subscription in &topics[feed] {
                let topic = subscription.topic.to_string();
                ensure!(
                    seen.insert(Err(topic.clone())),
                    "{topic} is among the inputs twice, so its events would count twice"
                );
                let partitions =
                    Consumer::open(subscription).and_then(|consumer| consumer.partitions()).context(topic)?;
                self.survey.splits.extend(partitions.into_iter().map(Supply::Kafka).map(|supply| Split {
                    read,
                    feed,
                    supply,
                }));
            }
            for input in step.step.input.iter().filter(|input| !kafka::is_address(input)) {
                for location in locate(input, step.step.follow)? {
                    let is_read = |split: &Split| split.location() == Some(&location);
                    let is_spent = !matches!(location, Location::File(_)) && self.survey.splits.iter().any(is_read);
                    ensure!(!is_spent, "{} can be read only once, by one extractor", location.name());
                    let identity = location.path().and_then(|path| path.canonicalize().ok()).ok_or(location.name());
                    ensure!(
                        seen.insert(identity),
                        "{} is among the inputs twice, so its events would count twice",
                        location.name()
                    );
                    self.survey.splits.push(Split { read, feed, supply: Supply::File(location) });
                }
            }
        }
        let files = BTreeSet::from_iter(self.splits_of(read).filter_map(|(_, split)| split.location()));
        let has_twin = |file: &&&Location| {
            file.compression().is_some() && file.unpacked().is_some_and(|path| files.contains(&Location::File(path)))
        };
        if let Some(archive) = files.iter().find(has_twin) {
            console::warn(&format!("{} is read beside a file that may be its unpacked copy", archive.name()));
        }
        ensure!(self.survey.splits.len() <= Origin::SPLITS, "the job has over {} files", Origin::SPLITS);
        Ok(())
    }

    /// The plugin to extract with, if none is named.
    pub(super) fn default_extractor(&self, read: usize, feeds: &[Feed]) -> Result<String> {
        let of_source = |source: &Configured| {
            let roles = &source.plugin.roles;
            let record_type = &roles[&crate::plugin::Role::Source].record_type;
            let own = roles.contains_key(&crate::plugin::Role::Extractor).then(|| source.plugin.origin.clone());
            (source.name.clone(), own.or(["num", "json", "csv"].contains(&&**record_type).then(|| record_type.clone())))
        };
        let of_file = |location: &Location| (location.name(), location.extractor().map(String::from));
        let mut choices: Vec<_> = feeds.iter().flat_map(|feed| &feed.source).map(of_source).collect();
        choices.extend(self.splits_of(read).filter_map(|(_, split)| split.location()).map(of_file));
        let inputs = || feeds.iter().flat_map(|feed| &feed.step.step.input);
        choices.extend(
            inputs().filter(|input| kafka::is_address(input)).map(|topic| (topic.clone(), Some("json".into()))),
        );
        if choices.is_empty() {
            choices.extend(inputs().map(|input| of_file(&Location::File(input.into()))));
        }
        if let Some((name, _)) = choices.iter().find(|(_, choice)| choice.is_none()) {
            bail!(
                "{name} gives records, and nothing says how to make a table of them; add --plugin csv, json, regex or your own extractor"
            );
        }
        if let Some((other, _)) = choices.iter().find(|(_, choice)| *choice != choices[0].1) {
            bail!(
                "{} and {other} need different extractors; narrow the input with a pattern such as 'logs/*.csv'",
                choices[0].0
            );
        }
        choices.pop().and_then(|(_, choice)| choice).context("there is no input")
    }

    /// The first messages of a step's topics.
    pub(super) fn sample(&mut self, read: usize, topics: &[Vec<Subscription>]) -> Result<Vec<u8>> {
        for subscription in topics.iter().flatten().filter(|_| self.workers.is_some()) {
            let partitions = self.splits_of(read).filter_map(|(_, split)| match &split.supply {
                Supply::Kafka(partition) if partition.topic == subscription.topic => Some(partition.clone()),
                _ => None,
            });
            let partitions = Vec::from_iter(partitions);
            let wait = self.may_wait && self.survey.findings.samples.get(&read).is_none_or(Vec::is_empty);
            let sample = Consumer::open(subscription).and_then(|consumer| consumer.sample(&partitions, wait));
            self.survey.findings.samples.entry(read).or_default().extend(sample.context(subscription.topic.clone())?);
        }
        Ok(self.survey.findings.samples.get(&read).cloned().unwrap_or_default())
    }

    /// The fields of the first file that has any, or else those of the first messages or of an empty input.
    pub(super) fn schema(
        &mut self,
        read: usize,
        extractor: &mut Extractor,
        readings: &[Reading],
        needs_head: bool,
    ) -> Result<Vec<Field>> {
        if self.workers.is_some() {
            let head = match self.first_head(read, extractor, readings, needs_head && self.may_wait)? {
                Some(head) => Some(head),
                None => {
                    extractor.read_head("", self.survey.findings.samples.get(&read).map_or(&[], Vec::as_slice), true)?
                }
            };
            self.survey.findings.schemas.extend(head.map(|head| head.layout.schema.clone()));
        }
        self.survey.findings.schemas.get(read).cloned().context("the job's survey is incomplete")
    }

    fn first_head(
        &mut self,
        read: usize,
        extractor: &mut Extractor,
        readings: &[Reading],
        wait: bool,
    ) -> Result<Option<Arc<Head>>> {
        let mut files: Vec<(usize, &Split)> =
            self.survey.splits.iter().enumerate().filter(|(_, split)| split.read == read).collect();
        files.sort_by_key(|(_, split)| !matches!(split.location(), Some(Location::File(_))));
        loop {
            let mut may_grow = false;
            for &(number, split) in &files {
                let Some(location) = split.location().filter(|location| wait || matches!(location, Location::File(_)))
                else {
                    continue;
                };
                let mut reader = FileReader::new(location.clone(), readings[split.feed], Place::default());
                let head = reader.head(extractor)?;
                may_grow |= reader.follows();
                if !matches!(location, Location::File(_)) {
                    self.opened.insert(number, reader);
                }
                if head.is_some() {
                    return Ok(head);
                }
            }
            if !(wait && may_grow && self.opened.is_empty()) {
                return Ok(None);
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }
}

pub(super) fn reading(feed: &Feed, is_text: bool) -> Result<Reading> {
    let step = &feed.step.step;
    ensure!(is_text || step.encoding.is_none(), "{}: the extractor reads bytes, not text", feed.step.at("encoding"));
    let encoding = if is_text {
        Encoding::text(step.encoding.as_deref()).with_context(|| feed.step.at("encoding"))?
    } else {
        Encoding::Binary
    };
    Ok(Reading { encoding, follow: step.follow })
}
