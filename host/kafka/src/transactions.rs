//! Publishes each checkpoint's messages in one transaction, which also records its number as an offset of a group.
//!
//! librdkafka cannot take up a transaction after a crash, so a new session ends whatever an earlier one left open,
//! which also shuts that one out, and then reads from the group whether the transaction came through.

use anyhow::{Context, Result, anyhow, ensure};
use millrace_checkpoint::BlobStore;
use millrace_checkpoint::stored::topic::{Message, Transactions};
use millrace_connector::kafka::Topic;
use millrace_connector::staging::read_frames;
use millrace_console as console;
use millrace_remote::Failure;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::config::{Listener, PATIENCE};
use super::producer::{Producer, close};

/// Readers of committed messages wait this long for a transaction of a job that has crashed and not come back.
const TIMEOUT_MILLIS: &str = "300000";

pub struct Session {
    pub producer: Producer,
    group: ConsumerGroupMetadata,
    topic: Topic,
    /// The number of the last transaction, unless the group has none.
    committed: Option<u64>,
}

fn offsets(topic: &Topic, offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(&topic.name, 0, offset)?;
    Ok(list)
}

impl Session {
    pub fn open(topic: &Topic, config: &ClientConfig, state: &Transactions) -> Result<Self> {
        let mut own = config.clone();
        if own.get("transaction.timeout.ms").is_none() {
            own.set("transaction.timeout.ms", TIMEOUT_MILLIS);
        }
        let producer = Producer::open(topic, own.set("transactional.id", &state.id))?;
        producer.client.init_transactions(PATIENCE)?;

        let mut own = config.clone();
        own.set("group.id", &state.id).set("isolation.level", "read_committed").set("enable.auto.commit", "false");
        let consumer: BaseConsumer<Listener> = own.create_with_context(Listener::default())?;
        let (found, group) =
            (consumer.committed_offsets(offsets(topic, Offset::Invalid)?, PATIENCE), consumer.group_metadata());
        close(consumer);
        let found = found?;
        let found = found.find_partition(&topic.name, 0).context("the broker left out a partition")?;
        found.error()?;
        let committed = if let Offset::Offset(number) = found.offset() { Some(number as u64) } else { None };
        ensure!(
            committed.is_none_or(|committed| committed <= state.number),
            "a later checkpoint of this job has written to it; resume from that one, or give the output another topic"
        );
        Ok(Self { producer, group: group.context("a consumer has a group")?, topic: topic.clone(), committed })
    }

    /// Does nothing if it has been done. `may_be_done` says that an earlier run or session may have tried.
    pub fn publish(&mut self, state: &Transactions, store: &dyn BlobStore, may_be_done: bool) -> Result<()> {
        if state.staged.is_empty() || self.committed == Some(state.number) {
            return Ok(());
        }
        if may_be_done && self.committed.is_none() && state.number > 1 {
            console::warn(&format!(
                "the brokers have forgotten the group {}, so the last checkpoint's rows may be in {} twice",
                state.id, self.topic
            ));
        }
        let client = &self.producer.client;
        client.begin_transaction()?;
        read_frames(store, &state.staged, |frame| Ok(self.send_frame(frame)?))?;
        self.producer.flush()?;
        client.send_offsets_to_transaction(
            &offsets(&self.topic, Offset::Offset(state.number as i64))?,
            &self.group,
            PATIENCE,
        )?;
        client.commit_transaction(PATIENCE)?;
        self.committed = Some(state.number);
        Ok(())
    }

    fn send_frame(&self, frame: &[u8]) -> Result<()> {
        let mut messages: Vec<Message> = bincode::deserialize(frame)?;
        if let tombstones @ [_, ..] = &frame[bincode::serialized_size(&messages)? as usize..] {
            let marks: Vec<bool> = bincode::deserialize(tombstones)?;
            messages.iter_mut().zip(marks).for_each(|(message, mark)| message.is_tombstone = mark);
        }
        messages.iter().try_for_each(|message| self.producer.send(message))
    }
}

/// A new session can mend any failure of Kafka's but a refusal.
pub fn failure(error: anyhow::Error) -> Failure {
    let code = error.downcast_ref().map(|cause: &KafkaError| match cause {
        KafkaError::Transaction(cause) => cause.code(),
        other => other.rdkafka_error_code().unwrap_or(Code::InvalidArgument),
    });
    match code {
        Some(Code::TransactionalIdAuthorizationFailed | Code::GroupAuthorizationFailed) => Failure::Permanent(anyhow!(
            "{error:#}; the job needs the transactional ids and the groups that start with `millrace-`"
        )),
        None
        | Some(
            Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::Authentication
            | Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::InvalidTransactionTimeout
            | Code::InvalidArgument
            | Code::UnknownTopic
            | Code::UnsupportedFeature
            | Code::PolicyViolation,
        ) => Failure::Permanent(error),
        Some(_) => Failure::Transient(error),
    }
}
