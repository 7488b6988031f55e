//! Writes messages to one topic.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use millrace_checkpoint::stored::topic::Message;
use millrace_connector::kafka::{Publication, Topic};
use millrace_remote::{Outage, wait};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};

use super::config::{Listener, PATIENCE, configure};
use super::rules::{TopicRules, likely_cause};

pub const PARTITIONER: &str = "murmur2_random";
const PAUSE: Duration = Duration::from_millis(2);
/// A wait for the broker that is longer than this is worth a warning.
const LONG: Duration = Duration::from_secs(2);
/// Java's client makes batches of this size, so every topic takes them.
const SAFE_BATCH: usize = 16 << 10;
const LARGEST_BATCH: usize = 1_000_000;

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            self.undelivered.lock().get_or_insert_with(|| error.clone());
        }
    }
}

/// The properties of a topic's producers, and the rules for its messages. It fails unless the topic is there.
pub fn properties(topic: &Topic, publication: &Publication) -> Result<(ClientConfig, TopicRules)> {
    // Keys go to the partitions that Java's client would choose, in order even through retries.
    let defaults =
        [("partitioner", PARTITIONER), ("enable.idempotence", "true"), ("queue.buffering.max.kbytes", "65536")];
    let mut config = configure(topic, publication.properties.as_deref(), &defaults)?;
    let partitions = count_partitions(&Producer::open(topic, &config)?)?;
    // A topic's limit is on batches, not on messages. Not every user may ask what it is.
    let settings = settings(topic, &config).unwrap_or_default();
    let limit: Option<usize> = settings.get("max.message.bytes").and_then(|bytes| bytes.parse().ok());
    let batch = limit.map_or(SAFE_BATCH, |limit| (limit - limit / 16).min(LARGEST_BATCH));
    for (name, bytes) in
        [("batch.size", batch), ("message.max.bytes", limit.unwrap_or(LARGEST_BATCH).clamp(1000, 1_000_000_000))]
    {
        if config.get(name).is_none() {
            config.set(name, bytes.max(1).to_string());
        }
    }
    let rules = TopicRules::new(&settings, &config, partitions);
    Ok((config, rules))
}

/// A broker that makes topics on demand takes a moment to.
fn count_partitions(Producer { client, topic, .. }: &Producer) -> Result<usize> {
    let started = Instant::now();
    loop {
        let answer =
            client.client().fetch_metadata(Some(&topic.name), PATIENCE).map_err(|_| client.context().silence())?;
        match answer.topics().first().map_or(Some(Code::UnknownTopicOrPartition), |found| found.error().map(Code::from))
        {
            None => return Ok(answer.topics()[0].partitions().len()),
            Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable) => {
                ensure!(started.elapsed() < PATIENCE / 2, "there is no such topic")
            }
            Some(code) => bail!("{code}"),
        }
        sleep(50 * PAUSE);
    }
}

fn settings(topic: &Topic, config: &ClientConfig) -> Option<BTreeMap<String, String>> {
    let admin: AdminClient<Listener> = config.create_with_context(Listener::default()).ok()?;
    let options = AdminOptions::new().request_timeout(Some(PATIENCE));
    let found = wait(topic, admin.describe_configs([&ResourceSpecifier::Topic(&topic.name)], &options));
    close(admin);
    Some(found.ok()?.pop()?.ok()?.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect())
}

/// Closing a client waits for the brokers, which a job that is failing must not.
pub fn close(client: impl Send + 'static) {
    std::thread::spawn(move || drop(client));
}

pub struct Producer {
    pub client: ManuallyDrop<ThreadedProducer<Listener>>,
    topic: Topic,
    /// That of a message with no key, unless it may be any.
    pub keyless_partition: Option<i32>,
}

impl Drop for Producer {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        close(unsafe { ManuallyDrop::take(&mut self.client) });
    }
}

impl Producer {
    pub fn open(topic: &Topic, config: &ClientConfig) -> Result<Self> {
        let client = ManuallyDrop::new(config.create_with_context(Listener::default())?);
        Ok(Self { client, topic: topic.clone(), keyless_partition: None })
    }

    /// Waits while the queue is full.
    pub fn send(&self, Message { key, value, is_tombstone, time, headers }: &Message) -> Result<()> {
        let with = |all: OwnedHeaders, &(key, value): &(&str, Option<&str>)| all.insert(Header { key, value });
        self.wait_until(|| {
            let headers = (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), with));
            let record = BaseRecord {
                key: *key,
                partition: self.keyless_partition.filter(|_| key.is_none()),
                timestamp: *time,
                headers,
                payload: (!is_tombstone).then_some(*value),
                ..BaseRecord::to(&self.topic.name)
            };
            match self.client.send(record) {
                Ok(()) => Ok(true),
                Err((KafkaError::MessageProduction(Code::QueueFull), _)) => Ok(false),
                Err((error, _)) => Err(anyhow::Error::new(error).context(format!("a row of {} bytes", value.len()))),
            }
        })
    }

    /// Fails if any message so far has been given up on.
    pub fn check(&self) -> Result<()> {
        let Some(error) = self.client.context().undelivered.lock().clone() else { return Ok(()) };
        Err(match error.rdkafka_error_code().and_then(likely_cause) {
            Some(cause) => anyhow::Error::new(error).context(cause),
            None => error.into(),
        })
    }

    /// Returns once the brokers have every message.
    pub fn flush(&self) -> Result<()> {
        self.wait_until(|| Ok(self.client.in_flight_count() == 0))?;
        self.check()
    }

    fn wait_until(&self, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        let (mut started, mut outage) = (None, Outage::default());
        while !is_done()? {
            self.check()?;
            if started.get_or_insert_with(Instant::now).elapsed() > LONG {
                self.client.context().warn(&self.topic);
                outage.note(format!("{} has yet to take the rows that were sent", self.topic));
            }
            sleep(PAUSE);
        }
        Ok(())
    }
}
