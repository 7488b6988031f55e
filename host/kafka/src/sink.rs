//! A topic as an output: a message for each row, sent at once, or staged for a checkpoint's transaction.

use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_checkpoint::BlobStore;
use millrace_checkpoint::stored::topic::Transactions;
use millrace_checkpoint::stored::{Committable, Output};
use millrace_connector::kafka::{Publication, Topic};
use millrace_connector::{Distribution, Lanes, Recovery, Share, Sink, SinkWriter, WriterContext};
use millrace_data::Field;
use millrace_remote::retry;
use parking_lot::Mutex;
use rdkafka::ClientConfig;

use super::native::partition_of_key;
use super::producer::{self, PARTITIONER, Producer};
use super::rules::TopicRules;
use super::transactions::{self, Session};
use super::writer::{KafkaWriter, Layout, Outlet, cannot_write};

/// Each has a producer, with a queue of 64 MB.
const WRITERS_PER_NODE: usize = 4;

pub fn sink(topic: &Topic, publication: &Publication, fields: &[Field]) -> Result<Arc<dyn Sink>> {
    let layout = Layout::new(publication, fields)?;
    let (topic, publication) = (topic.clone(), publication.clone());
    Ok(Arc::new(KafkaSink { topic, publication, layout, config: Mutex::default(), session: Mutex::default() }))
}

struct KafkaSink {
    topic: Topic,
    publication: Publication,
    layout: Layout,
    config: Mutex<Option<(ClientConfig, TopicRules)>>,
    session: Mutex<Option<Session>>,
}

impl KafkaSink {
    fn config(&self) -> Result<(ClientConfig, TopicRules)> {
        let mut known = self.config.lock();
        let config = known.take().map_or_else(|| producer::properties(&self.topic, &self.publication), Ok);
        Ok(known.insert(config.with_context(|| cannot_write(&self.topic))?).clone())
    }

    /// A null among the keys is a key like the others, with a partition and so a writer of its own.
    fn keyless_partition(&self) -> Option<i32> {
        self.layout.has_keys().then_some(0)
    }

    fn publish(&self, state: &mut Transactions, store: &dyn BlobStore, mut may_be_done: bool) -> Result<()> {
        let (config, _) = self.config()?;
        let mut kept = self.session.lock();
        let mut attempt = || {
            let mut session = kept.take().map_or_else(|| Session::open(&self.topic, &config, state), Ok)?;
            session.producer.keyless_partition = self.keyless_partition();
            session.publish(state, store, std::mem::replace(&mut may_be_done, true))?;
            *kept = Some(session);
            Ok(())
        };
        retry(|| attempt().map_err(|error| transactions::failure(error).context(cannot_write(&self.topic))))?;
        state.staged.clear();
        Ok(())
    }
}

impl Sink for KafkaSink {
    fn writer(&self, WriterContext { format, worker, staging, .. }: WriterContext) -> Result<Box<dyn SinkWriter>> {
        let (mut config, rules) = self.config()?;
        let outlet = match staging.filter(|_| self.publication.is_exactly_once) {
            Some(staging) => Outlet::Checkpoints(staging.stager(worker)),
            None => {
                if config.get("message.timeout.ms").or(config.get("delivery.timeout.ms")).is_none() {
                    config.set("message.timeout.ms", "0");
                }
                let mut producer = Producer::open(&self.topic, &config)?;
                producer.keyless_partition = self.keyless_partition();
                Outlet::Topic(producer)
            }
        };
        Ok(Box::new(KafkaWriter::open(&self.topic, &self.publication, self.layout.clone(), format, rules, outlet)?))
    }

    fn distribution(&self) -> Distribution {
        if self.layout.has_keys() {
            Distribution::Dealt { writers_per_node: WRITERS_PER_NODE }
        } else {
            Distribution::One
        }
    }

    /// A lane is a partition, so each of those has its rows in the order that one writer would give.
    fn lanes(&self) -> Result<Option<Lanes>> {
        let (config, TopicRules { partitions, .. }) = self.config()?;
        if partitions == 1 || config.get("partitioner") != Some(PARTITIONER) {
            return Ok(None);
        }
        let layout = self.layout.clone();
        let lane = move |key: Option<Vec<u8>>| key.map_or(0, |key| partition_of_key(&key, partitions));
        Ok(Some(Box::new(move |table| layout.message_keys(table).into_iter().map(lane).collect())))
    }

    fn record(&self, state: &mut Output, prepared: Vec<Committable>) -> Result<()> {
        let staged = Vec::from_iter(prepared.into_iter().flat_map(|committable| committable.blobs));
        // Even the first checkpoint has the id, so that a copy of it is known for an old one.
        if self.publication.is_exactly_once {
            let id = || format!("millrace-{}", millrace_remote::unique_token());
            let (id, before) = state.transactions.take().map_or_else(|| (id(), 0), |before| (before.id, before.number));
            let (number, properties) = (before + u64::from(!staged.is_empty()), self.publication.properties.clone());
            state.transactions = Some(Transactions { id, number, properties, staged });
        }
        Ok(())
    }

    /// All writers' messages go in one transaction, so that readers see a checkpoint whole.
    fn commit(&self, state: &mut Output, _: Share, store: &Arc<dyn BlobStore>) -> Result<()> {
        if let Some(state) = state.transactions.as_mut().filter(|state| !state.staged.is_empty()) {
            self.publish(state, &**store, false)?;
        }
        Ok(())
    }

    fn recover(&self, state: &mut Output, recovery: Recovery, store: &Arc<dyn BlobStore>) -> Result<()> {
        let Some(state) = &mut state.transactions else { return Ok(()) };
        if recovery.is_published {
            state.staged.clear();
        }
        self.publish(state, &**store, true)
    }
}
