//! Topics as an input. Each partition is a split, and one client fetches for them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use millrace_connector::file::Location;
use millrace_connector::kafka::{Partition, Subscription};
use millrace_connector::{
    Discovery, EnumeratorContext, NewSplit, ReaderContext, Source, SplitEnumerator, SplitKind, SplitProgress,
    SplitReader,
};
use millrace_data::SplitId;
use millrace_remote::retry;
use parking_lot::Mutex;
use rdkafka::Offset;

use super::consumer::{Consumer, GO_ON, Place, place_of};
use super::fetcher::Fetcher;
use super::heads::{self, Heads};
use super::native::Description;
use super::reader::{Extent, PartitionReader};
use super::registry::Registry;

const DISCOVER_EVERY: Duration = Duration::from_secs(2);
/// A broker that has just started may not know of a topic yet.
const ABSENCES_OF_DELETED_TOPIC: u32 = 3;

pub fn source(subscription: &Subscription) -> Result<Box<dyn Source>> {
    let registry =
        subscription.registry.as_deref().map(|url| Registry::open(url, &subscription.topic)).transpose()?.map(Arc::new);
    Ok(Box::new(KafkaSource {
        subscription: subscription.clone(),
        registry,
        fetcher: Mutex::default(),
        extents: Mutex::default(),
    }))
}

/// Those of the partitions that have yet to be given a reader, which are asked for all at once.
type Extents = Mutex<Option<BTreeMap<Place, Extent>>>;

struct KafkaSource {
    subscription: Subscription,
    registry: Option<Arc<Registry>>,
    /// Started when it is first needed, since a node may get no partition.
    fetcher: Mutex<Option<Arc<Fetcher>>>,
    extents: Extents,
}

impl KafkaSource {
    fn fetcher(&self) -> Result<Arc<Fetcher>> {
        match &mut *self.fetcher.lock() {
            Some(fetcher) => Ok(fetcher.clone()),
            vacant => Ok(vacant.insert(Fetcher::start(&self.subscription).context(self.name())?).clone()),
        }
    }

    fn extent(&self, consumer: &Consumer, place: &Place) -> Result<Option<Extent>> {
        let mut extents = self.extents.lock();
        if extents.as_ref().is_none_or(|extents| !extents.contains_key(place)) {
            let topics = consumer.topics()?.ok_or_else(|| consumer.listener().silence())?;
            let each = || topics.iter().flat_map(|topic| (0..topic.partitions).map(move |number| (topic, number)));
            let places = Vec::from_iter(each().map(|(topic, number)| (topic.name.clone(), number)));
            let firsts = consumer.offsets(&places, Offset::Beginning)?;
            let extent = |((topic, _), place): ((&Description, i32), &Place)| {
                let first = *firsts.get(place).context("the broker did not say where a partition starts")?;
                Ok((place.clone(), Extent { topic_id: topic.id.clone(), first }))
            };
            *extents = Some(each().zip(&places).map(extent).collect::<Result<_>>()?);
        }
        Ok(extents.as_mut().and_then(|extents| extents.remove(place)))
    }
}

fn partition_of(split: &SplitKind) -> Option<&Partition> {
    if let SplitKind::Kafka(partition) = split { Some(partition) } else { None }
}

impl Source for KafkaSource {
    fn name(&self) -> String {
        self.subscription.topic.to_string()
    }

    fn is_open_ended(&self) -> bool {
        !self.subscription.stops_at_end
    }

    /// A pattern's topics may be deleted once they have been read, which only their reader can tell.
    fn lends_splits(&self) -> bool {
        self.is_open_ended() && !self.subscription.topic.is_pattern()
    }

    fn list(&self, _: usize, finished: Option<&[Location]>) -> Result<Vec<SplitKind>> {
        let may_be_none = self.subscription.topic.is_pattern() && (self.is_open_ended() || finished.is_some());
        let partitions = Consumer::open(&self.subscription).and_then(|consumer| consumer.partitions(may_be_none));
        Ok(partitions.context(self.name())?.into_iter().map(SplitKind::Kafka).collect())
    }

    fn default_extractors(&self, _: &[SplitKind]) -> Vec<(String, Option<String>)> {
        vec![(self.name(), Some("json".into()))]
    }

    fn sample(&self, splits: &[SplitKind], may_wait: bool) -> Result<Vec<u8>> {
        let partitions = Vec::from_iter(splits.iter().filter_map(partition_of).cloned());
        let values = Consumer::open(&self.subscription).and_then(|consumer| consumer.sample(&partitions, may_wait));
        let values = values.context(self.name())?;
        retry(|| heads::sample(&values, self.registry.as_deref()))
    }

    fn owns(&self, split: &SplitKind) -> bool {
        partition_of(split).is_some_and(|partition| self.subscription.topic.covers(&partition.topic))
    }

    fn reader(&self, split: &SplitKind, context: ReaderContext) -> Result<Box<dyn SplitReader>> {
        let Some(partition) = partition_of(split) else { bail!("{} is not a partition", split.name()) };
        let fetcher = self.fetcher()?;
        // A partition that is new while the job runs starts at zero, and nothing of it has expired yet.
        let now = if context.is_new {
            Some(Extent { topic_id: partition.topic_id.clone(), first: 0 })
        } else {
            self.extent(&fetcher.consumer, &place_of(partition)).context(self.name())?
        };
        let heads = Heads {
            split: split.name(),
            sample: context.sample.clone(),
            registry: self.registry.clone(),
            current: None,
        };
        Ok(Box::new(PartitionReader::open(fetcher, partition, now, heads, context)?))
    }

    fn enumerator(&self, context: EnumeratorContext) -> Result<Option<Box<dyn SplitEnumerator>>> {
        if !self.is_open_ended() {
            return Ok(None);
        }

        Ok(Some(Box::new(PartitionEnumerator {
            fetcher: self.fetcher()?,
            context,
            ids: None,
            absences: BTreeMap::new(),
            lost: BTreeSet::new(),
        })))
    }
}

struct PartitionEnumerator {
    fetcher: Arc<Fetcher>,
    context: EnumeratorContext,
    /// Those of the topics, as they were first seen in this run.
    ids: Option<BTreeMap<String, Option<String>>>,
    /// For each of those that is missing, in how many searches in a row.
    absences: BTreeMap<String, u32>,
    /// The splits whose partitions were gone when the run began.
    lost: BTreeSet<SplitId>,
}

impl PartitionEnumerator {
    /// Another node ends such a split without a word to this one, which would take a new partition for that split.
    fn require_lost_stay_so(&mut self, splits: &[SplitProgress], found: &[Description]) -> Result<()> {
        for progress in splits.iter().filter(|progress| !progress.is_done) {
            let Some(Partition { topic, number, .. }) = partition_of(&progress.split.kind) else { continue };
            if found.iter().any(|found| found.name == topic.name && *number < found.partitions) {
                ensure!(
                    !self.lost.contains(&progress.split.id),
                    "{topic} was made anew; the same command goes on with it"
                );
            } else if self.ids.is_none() {
                self.lost.insert(progress.split.id);
            }
        }
        Ok(())
    }

    /// A topic of a pattern may be deleted once it has been read. Of a partition that another node reads, that is not known.
    fn retire_missing(&mut self, found: &[Description], open: &BTreeSet<Place>) -> Result<()> {
        let wanted = &self.fetcher.consumer.subscription.topic;
        let Some(ids) = self.ids.as_mut().filter(|_| wanted.is_pattern()) else { return Ok(()) };
        for topic in found {
            if self.absences.remove(&topic.name).is_some_and(|absences| absences >= ABSENCES_OF_DELETED_TOPIC) {
                let is_new = ids.remove(&topic.name).is_some_and(|id| id.is_none() || id != topic.id);
                ensure!(is_new, "{} was taken for deleted, and is there again", wanted.named(&topic.name));
            }
        }
        for name in ids.keys().filter(|name| found.iter().all(|topic| topic.name != **name)) {
            let absences = self.absences.entry(name.clone()).or_default();
            *absences = absences.saturating_add(1);
            if *absences == ABSENCES_OF_DELETED_TOPIC {
                let read = self.fetcher.retire(name)?;
                let was_read = open.iter().all(|(topic, number)| topic != name || read.contains(number));
                ensure!(
                    was_read,
                    "{} was deleted, and may have had messages that the job had yet to read. {GO_ON}",
                    wanted.named(name)
                );
            }
        }
        Ok(())
    }
}

impl SplitEnumerator for PartitionEnumerator {
    fn discover(&mut self, splits: &[SplitProgress]) -> Result<Discovery> {
        let fetcher = self.fetcher.clone();
        let consumer = &fetcher.consumer;
        let mut discovery = Discovery::default();
        let wanted = &consumer.subscription.topic;
        let Some(topics) = consumer.topics().context(wanted.clone())? else {
            // Those that came while the job was down must be known before the others move the watermark.
            return if self.ids.is_some() {
                Ok(discovery)
            } else {
                Err(consumer.listener().silence().context(wanted.clone()))
            };
        };
        let open = splits.iter().filter(|known| !known.is_done).filter_map(|known| partition_of(&known.split.kind));
        let known = BTreeSet::from_iter(open.map(place_of));
        self.require_lost_stay_so(splits, &topics)?;
        self.retire_missing(&topics, &known)?;
        let ids = self.ids.get_or_insert_default();
        for found in topics {
            let topic = wanted.named(&found.name);
            let is_same = *ids.entry(found.name.clone()).or_insert(found.id.clone()) == found.id;
            ensure!(is_same, "{topic} was made anew, so any messages that the job had yet to read are gone. {GO_ON}");
            for number in (0..found.partitions).filter(|&number| !known.contains(&(found.name.clone(), number))) {
                let kind = SplitKind::Kafka(Partition {
                    topic: topic.clone(),
                    topic_id: found.id.clone(),
                    number,
                    start: Some(0),
                    end: None,
                });
                discovery.added.push(NewSplit { id: (self.context.new_id)()?, kind, position: None, is_done: false });
            }
        }
        Ok(discovery)
    }

    fn pause(&self) -> Duration {
        DISCOVER_EVERY
    }
}
