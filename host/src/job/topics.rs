//! What a step's `kafka-…` keys mean.

use anyhow::{Context, Result, anyhow, bail};

use super::NamedStep;
use crate::kafka::{self, Start, Subscription, Topic};
use crate::table::Value;
use crate::time::{TimeParser, TimeZone};

/// The field that holds a message's timestamp, when that is the event's time.
pub const TIME_FIELD: &str = "kafka_time";

pub fn subscriptions(named: &NamedStep, zone: &TimeZone) -> Result<Vec<Subscription>> {
    let step = &named.step;
    let start = match step.kafka_start.as_deref() {
        None | Some("earliest") => Start::Earliest,
        Some("latest") => Start::Latest,
        Some(time) => Start::At(TimeParser::new(Vec::new(), zone.clone()).read(Value::Text(time)).map_err(|_| {
            anyhow!(
                "{}: `{time}` is not earliest, latest or a time such as 2025-03-01T12:00:00Z",
                named.at("kafka-start")
            )
        })?),
    };
    let subscribe = |address: &String| {
        Ok(Subscription {
            topic: Topic::parse(address).with_context(|| named.at("input"))?,
            properties: step.kafka_config.clone().map(Into::into),
            group: step.kafka_group.clone(),
            start,
            stops_at_end: step.kafka_stop_at_end,
        })
    };
    step.input.iter().filter(|input| kafka::is_address(input)).map(subscribe).collect()
}

/// Refuses the keys that would have no effect, and addresses that are not well formed.
pub fn check_keys(named: &NamedStep) -> Result<()> {
    let step = &named.step;
    let topics = step.input.iter().filter(|input| kafka::is_address(input)).count();
    let output = step.output.as_deref().filter(|output| kafka::is_address(output));
    output.map(Topic::parse).transpose().with_context(|| named.at("output"))?;
    let faults = [
        (step.kafka_key().filter(|_| topics == 0), "this applies only to an input of Kafka topics"),
        (
            step.kafka_config.as_ref().filter(|_| topics == 0 && output.is_none()).map(|_| "kafka-config"),
            "the step has no Kafka topic",
        ),
        (
            step.file_key().filter(|_| topics > 0),
            "this applies only to files; a topic is followed unless --kafka-stop-at-end is given",
        ),
        (
            (topics > 0 && topics < step.input.len()).then_some("input"),
            "files and topics are read by separate steps of a job file",
        ),
    ];
    match faults.into_iter().find_map(|(key, cause)| Some((key?, cause))) {
        Some((key, cause)) => bail!("{}: {cause}", named.at(key)),
        None => Ok(()),
    }
}
