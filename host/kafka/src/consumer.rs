//! Reads the partitions of some topics. Offsets are the job's own; the group only hears of them.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use millrace_connector::kafka::{Partition, Start, Subscription};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::config::{Listener, PATIENCE, configure};
use super::native::{self, Description, Event, Queue};

/// How much of a topic's start an extractor sees, to learn its fields.
const SAMPLE_BYTES: usize = 32 << 10;
pub const GO_ON: &str = "--allow-changes goes on without them, and keeps the job's state";

/// A topic's name, and the number of one of its partitions.
pub type Place = (String, i32);

pub fn place_of(partition: &Partition) -> Place {
    (partition.topic.name.clone(), partition.number)
}

impl ConsumerContext for Listener {}

pub struct Consumer {
    /// Closing it waits for the brokers, which a job that is failing must not.
    client: ManuallyDrop<BaseConsumer<Listener>>,
    events: Queue,
    pub subscription: Subscription,
}

impl Drop for Consumer {
    fn drop(&mut self) {
        _ = self.client.unassign();
    }
}

fn list(offsets: impl IntoIterator<Item = (Place, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, number), offset) in offsets {
        list.add_partition_offset(&topic, number, offset)?;
    }
    Ok(list)
}

impl Consumer {
    pub fn open(subscription: &Subscription) -> Result<Self> {
        Self::open_with(subscription, &[])
    }

    /// `overrides` are properties that count whatever the user's say.
    fn open_with(subscription: &Subscription, overrides: &[(&str, &str)]) -> Result<Self> {
        let defaults = [
            ("group.id", "millrace"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "5"),
            ("queued.max.messages.kbytes", "32768"),
        ];
        let mut config = configure(&subscription.topic, subscription.properties.as_deref(), &defaults)?;
        subscription.group.iter().for_each(|group| _ = config.set("group.id", group));
        // Nothing is passed over silently, and a partition is quiet only when the broker says so.
        config.set("auto.offset.reset", "error").set("enable.partition.eof", "true");
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        overrides.iter().for_each(|&(name, value)| _ = config.set(name, value));
        let client: ManuallyDrop<BaseConsumer<_>> = ManuallyDrop::new(config.create_with_context(Listener::default())?);
        // SAFETY: the client is never closed.
        let events = unsafe { Queue::of_consumer(client.client().native_ptr()) }.context("a consumer needs a group")?;
        Ok(Self { client, events, subscription: subscription.clone() })
    }

    pub fn listener(&self) -> &Listener {
        self.client.context()
    }

    /// The topics that it covers now. `None` if no broker answers.
    pub fn topics(&self) -> Result<Option<Vec<Description>>> {
        let wanted = &self.subscription.topic;
        let mut names = vec![wanted.name.clone()];
        if wanted.is_pattern() {
            let Ok(all) = self.client.fetch_metadata(None, PATIENCE) else { return Ok(None) };
            names = all.topics().iter().map(|topic| topic.name().into()).collect();
            names.retain(|name| wanted.covers(&wanted.named(name)));
        }
        let mut topics = native::describe(self.client.client(), &names, PATIENCE)?;
        topics.iter_mut().for_each(|topics| topics.sort_by(|one, other| one.name.cmp(&other.name)));
        Ok(topics)
    }

    /// Each partition, from where the job starts to where it stops. No other thread may be polling.
    pub fn partitions(&self, may_be_none: bool) -> Result<Vec<Partition>> {
        let Subscription { topic, start, stops_at_end, .. } = &self.subscription;
        let Some(topics) = self.topics()? else {
            // The events say why.
            while self.events.poll(Duration::from_millis(10), |event| self.note(&event)).is_some() {}
            return Err(self.listener().silence());
        };
        ensure!(may_be_none || !topics.is_empty(), "there is no such topic");
        let each = || topics.iter().flat_map(|found| (0..found.partitions).map(move |number| (found, number)));
        let places = Vec::from_iter(each().map(|(found, number)| (found.name.clone(), number)));
        let stable_ends = self.offsets(&places, Offset::End)?;
        // Committed messages may lie behind a transaction that is still open.
        let ends = match stops_at_end {
            true => Self::open_with(&self.subscription, &[("isolation.level", "read_uncommitted")])?
                .offsets(&places, Offset::End)?,
            false => stable_ends.clone(),
        };
        let starts = match start {
            Start::Earliest => self.offsets(&places, Offset::Beginning)?,
            Start::Latest => stable_ends,
            Start::At(time) => self.offsets(&places, Offset::Offset(time.0.max(0)))?,
        };
        let partition = |((found, number), place): ((&Description, i32), &Place)| {
            let end = *ends.get(place).context("the broker did not say where a partition ends")?;
            let (topic, start) = (topic.named(&found.name), Some(*starts.get(place).unwrap_or(&end)));
            Ok(Partition { topic, topic_id: found.id.clone(), number, start, end: stops_at_end.then_some(end) })
        };
        each().zip(&places).map(partition).collect()
    }

    /// The offset of each partition's start or end, or of its first message from a time, if it has one.
    /// While leaders are being chosen, brokers give all kinds of errors.
    pub fn offsets(&self, places: &[Place], at: Offset) -> Result<BTreeMap<Place, i64>> {
        let started = Instant::now();
        loop {
            match self.ask_offsets(places, at, PATIENCE) {
                Err(_) if started.elapsed() < PATIENCE => std::thread::sleep(PATIENCE / 50),
                answer => return answer,
            }
        }
    }

    /// One try of that.
    pub fn ask_offsets(&self, places: &[Place], at: Offset, patience: Duration) -> Result<BTreeMap<Place, i64>> {
        let mut offsets = BTreeMap::new();
        if !places.is_empty() {
            for found in self
                .client
                .offsets_for_times(list(places.iter().map(|place| (place.clone(), at)))?, patience)?
                .elements()
            {
                found.error()?;
                if let Offset::Offset(offset) = found.offset() {
                    offsets.insert((found.topic().into(), found.partition()), offset);
                }
            }
        }
        Ok(offsets)
    }

    pub fn assign(&self, place: Place, offset: i64) -> Result<()> {
        Ok(self.client.incremental_assign(&list([(place, Offset::Offset(offset))])?)?)
    }

    pub fn unassign(&self, place: Place) -> Result<()> {
        Ok(self.client.incremental_unassign(&list([(place, Offset::Invalid)])?)?)
    }

    pub fn high_watermark(&self, topic: &[u8], partition: i32) -> Option<i64> {
        native::high_watermark(self.client.client(), topic, partition)
    }

    /// Stops fetching a partition, or goes on after the last message that was polled.
    pub fn hold(&self, place: Place, is_held: bool) -> Result<()> {
        let list = list([(place, Offset::Invalid)])?;
        Ok(if is_held { self.client.pause(&list) } else { self.client.resume(&list) }?)
    }

    /// Tells the group how far the job has read. That is only for lag monitors, so a failure is none of the job's.
    pub fn commit(&self, offsets: Vec<(Place, i64)>) {
        let list = list(offsets.into_iter().map(|(place, offset)| (place, Offset::Offset(offset))));
        if let Some(list) = list.ok().filter(|list| list.count() > 0) {
            _ = self.client.commit(&list, CommitMode::Sync);
        }
    }

    fn note(&self, event: &Event) {
        if let Event::Error { code, reason, .. } = event {
            self.listener().error(KafkaError::Global(*code), reason);
        }
    }

    /// Hands on the next event that is no failure, and answers whether there was any.
    pub fn poll(&self, timeout: Duration, take: impl FnOnce(Event) -> Result<()>) -> Result<bool> {
        let taken = self.events.poll(timeout, |event| {
            self.note(&event);
            let Event::Error { code, reason, place } = &event else { return take(event) };
            match code {
                // The client tries again by itself. A group that it may not use costs only the lag monitors.
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut
                | Code::GroupAuthorizationFailed => {
                    self.listener().warn(&self.subscription.topic);
                    take(event)
                }
                // The search for new topics also finds those that are gone.
                Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition
                    if self.subscription.topic.is_pattern() && !self.subscription.stops_at_end =>
                {
                    Ok(())
                }
                Code::AutoOffsetReset => bail!(
                    "{place}messages that the job has yet to read are gone, as after retention or when a topic is \
                     made anew ({reason}). {GO_ON}"
                ),
                _ => Err(anyhow!("{place}{code}: {reason}")),
            }
        });
        taken.transpose().map(|taken| taken.is_some())
    }

    /// The first values of some partitions. With `wait`, a live topic that has none is waited for.
    pub fn sample(&self, partitions: &[Partition], wait: bool) -> Result<Vec<Vec<u8>>> {
        partitions.iter().try_for_each(|partition| self.assign(place_of(partition), partition.start.unwrap_or(0)))?;
        let (mut values, mut bytes, mut unread) = (Vec::new(), 0, Vec::from_iter(partitions.iter().map(place_of)));
        let waits = wait && !self.subscription.stops_at_end && !partitions.is_empty();
        while bytes < SAMPLE_BYTES && (!unread.is_empty() || waits && values.is_empty()) {
            self.poll(PATIENCE, |event| {
                match event {
                    Event::Message(message)
                        if let Some(value) =
                            message.value_for(&self.subscription).filter(|value| !value.is_empty()) =>
                    {
                        bytes += value.len();
                        values.push(value.into());
                    }
                    Event::End { topic, partition, .. } => {
                        unread.retain(|(name, number)| (name.as_bytes(), *number) != (topic, partition))
                    }
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(values)
    }
}
