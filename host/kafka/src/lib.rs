//! Kafka topics as input and output: the only part of the host that knows librdkafka.

mod config;
mod consumer;
mod fetcher;
mod heads;
mod native;
mod producer;
mod queue;
mod reader;
mod registry;
mod rules;
mod sink;
mod source;
mod transactions;
mod writer;

use std::sync::Arc;

use anyhow::Result;
use millrace_connector::kafka::{Driver, KAFKA, Publication, Subscription, Topic};
use millrace_connector::{Sink, Source};
use millrace_data::Field;
use plugin_shared::schema::Registered;

pub fn register() {
    KAFKA.register(&Kafka);
}

struct Kafka;

impl Driver for Kafka {
    fn source(&self, subscription: &Subscription) -> Result<Box<dyn Source>> {
        source::source(subscription)
    }

    fn sink(&self, topic: &Topic, publication: &Publication, fields: &[Field]) -> Result<Arc<dyn Sink>> {
        sink::sink(topic, publication, fields)
    }

    fn latest_schema(&self, registry: &str, topic: &Topic) -> Result<(u32, Registered)> {
        registry::latest_schema(registry, topic)
    }
}
