//! Kafka topics as input and output. This is what a job says of them, and the driver does the reading and writing.

pub mod fields;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_data::{Field, Time};
use plugin_shared::schema::Registered;
use serde::{Deserialize, Serialize};

use super::{Registration, Sink, Source};

const SCHEME: &str = "kafka://";

pub static KAFKA: Registration<&dyn Driver> = Registration::new("Kafka");

pub trait Driver: Sync {
    fn source(&self, subscription: &Subscription) -> Result<Box<dyn Source>>;

    fn sink(&self, topic: &Topic, publication: &Publication, fields: &[Field]) -> Result<Arc<dyn Sink>>;

    /// That of a topic's values in a registry, with its id.
    fn latest_schema(&self, registry: &str, topic: &Topic) -> Result<(u32, Registered)>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    /// `HOST:PORT`s, with commas between.
    pub brokers: String,
    /// That of an input may be a pattern.
    pub name: String,
}

pub fn is_address(text: &str) -> bool {
    text.starts_with(SCHEME)
}

impl Topic {
    pub fn parse(text: &str) -> Result<Self> {
        let is_plain = |text: &str, marks: &str| {
            !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
        };
        // The address is not repeated, in case someone has put a password in it.
        let (brokers, name) = (text.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/')))
            .filter(|(brokers, name)| is_plain(brokers, ".-_:,[]") && is_plain(name, ".-_*?[]!"))
            .context("a Kafka address is kafka://HOST:PORT[,HOST:PORT…]/TOPIC; credentials go in --kafka-config")?;
        glob::Pattern::new(name).with_context(|| format!("`{name}` is not a pattern such as orders-*"))?;
        Ok(Self { brokers: brokers.into(), name: name.into() })
    }

    pub fn is_pattern(&self) -> bool {
        self.name.contains(['*', '?', '['])
    }

    /// Kafka's own topics start with an underscore, which a pattern must spell out.
    pub fn covers(&self, other: &Self) -> bool {
        let is_hidden = other.name.starts_with('_') && !self.name.starts_with('_');
        let matches = glob::Pattern::new(&self.name).is_ok_and(|pattern| pattern.matches(&other.name));
        self.brokers == other.brokers && matches && !is_hidden
    }

    pub fn named(&self, name: &str) -> Self {
        Self { brokers: self.brokers.clone(), name: name.into() }
    }
}

impl std::fmt::Display for Topic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.brokers, self.name)
    }
}

/// Some topics, and how a step reads them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subscription {
    pub topic: Topic,
    pub properties: Option<PathBuf>,
    pub group: Option<String>,
    pub start: Start,
    pub stops_at_end: bool,
    /// Whether its events have the [`fields`] of their messages.
    pub has_fields: bool,
    /// Whether a message with no value deletes the row of its key. Otherwise it is passed over.
    pub has_tombstones: bool,
    /// The URL of the registry whose schemas its messages name. It may hold a password.
    pub registry: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Start {
    Earliest,
    Latest,
    At(Time),
}

/// How a step writes to a topic.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Publication {
    pub properties: Option<PathBuf>,
    pub is_exactly_once: bool,
    /// The rows' last column is no part of a message, but is below zero in those that have no value.
    pub has_tombstones: bool,
    /// Each `NAME: TEXT` or `NAME: {COLUMN}`.
    pub headers: Vec<String>,
    /// The column of each message's timestamp.
    pub timestamp: Option<String>,
    pub registry: Option<String>,
    /// The id that the schema has there, if it came from there.
    pub schema_id: Option<u32>,
}

/// The part of a partition that a job reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub topic: Topic,
    /// It tells the topic from a later one of that name. Old brokers have none.
    pub topic_id: Option<String>,
    pub number: i32,
    /// `None` for the oldest message that there is.
    pub start: Option<i64>,
    /// `None` if it is live.
    pub end: Option<i64>,
}
